#version 330 core
#include "overview.glsl"
// The unit sphere from outside. The near hemisphere is culled, except within the camera's view.

uniform vec3 eye;
uniform mat3 rays;  // from target coordinates to the ray direction
uniform mat3 plane;  // from a direction to normalized coordinates in a flat frame

vec3 sample_direction(vec3 direction) {
    vec3 on_plane = plane * direction;
    vec2 angles = vec2(0.5 * atan(direction.x, direction.z), -asin(clamp(direction.y, -1.0, 1.0)));
    vec3 texel = textureLod(thumbnail, is_flat ? on_plane.xy / on_plane.z : 0.5 + angles / PI, 0.0).rgb;
    return is_flat && !is_inside(on_plane) ? vec3(0.0) : texel;
}

void main() {
    vec3 ray = normalize(rays * vec3(uv, 1.0));
    float closest_t = -dot(eye, ray);
    float half_chord_squared = 1.0 - dot(eye, eye) + closest_t * closest_t;
    float coverage = clamp(0.5 + half_chord_squared / max(fwidth(half_chord_squared), 1e-9), 0.0, 1.0);
    float half_chord = sqrt(max(half_chord_squared, 0.0));
    vec3 hit_point = eye + (closest_t - half_chord) * ray;
    if (get_brightness(hit_point) < 1.0) hit_point += 2.0 * half_chord * ray;
    vec3 shaded = sample_direction(hit_point) * get_brightness(hit_point) * mix(0.6, 1.0, sqrt(half_chord));
    float rim = 1.0 - half_chord;  // a highlight that indicates the culled hemisphere
    color = vec4(mix(shaded, vec3(0.6, 0.75, 1.0), 0.35 * rim * rim * rim), coverage);
}
