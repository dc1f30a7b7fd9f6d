// The lighting model shared by the background and the people.
uniform vec3 camera_position, sun_direction, sun_colour;
uniform mat4 world_to_shadow;
uniform float scene_radius, bounce, sky_brightness;
uniform sampler2DShadow shadow_map;
uniform sampler2D ambient_map;

vec3 get_ambient_light(vec3 point, vec3 normal) {
    vec3 from_above = textureLod(ambient_map, point.xz / (2.0 * scene_radius) + 0.5, 0.0).rgb;
    vec3 from_below = dot(from_above, vec3(0.33)) * bounce * vec3(1.12, 1.0, 0.85);
    return mix(from_below, from_above, 0.55 + 0.45 * normal.y) * (1.0 + 0.22 * dot(normal, sun_direction));
}

vec3 to_shadow_coords(vec3 point, vec3 normal) {
    return (world_to_shadow * vec4(point + 0.05 * normal + 0.04 * sun_direction, 1.0)).xyz * 0.5 + 0.5;
}

// Camera response: highlight roll-off, then gamma 2 encoding.
vec3 apply_tone_curve(vec3 light) {
    return sqrt(light * inversesqrt(1.0 + light * light));
}
