#version 330 core
#include "synthetic/lighting.glsl"
uniform sampler2DArray materials;
uniform sampler2D noise_map;
uniform float texture_range;
in vec3 point, surface_normal;
in vec2 material_uv;
flat in vec3 tint, surface;
out vec4 out_colour;  // alpha: the fraction of the value that remains in shadow

void main() {
    vec3 normal = normalize(surface_normal), view = normalize(camera_position - point);
    float dirt = textureLod(noise_map, (point.xz + point.y * vec2(0.45, 0.3)) / 17.0, 0.0).r;
    vec3 albedo = tint * texture(materials, vec3(material_uv, surface.x), -1.3).rgb * texture_range;
    albedo *= albedo * (0.8 + 0.4 * dirt);

    vec3 ambient = get_ambient_light(point, normal);
    float fresnel = 1.0 - abs(dot(normal, view));
    fresnel *= fresnel;
    float specular = surface.y * (0.03 + 0.4 * fresnel * fresnel) * 2.0 * dirt;
    vec3 unlit = albedo * (ambient + surface.z) + specular * ambient;

    vec3 shadow_coords = to_shadow_coords(point, normal);
    vec3 offset = vec3(0.45, 0.3, 0.0) / float(textureSize(shadow_map, 0).x);
    float sun_visibility = 0.5 * (texture(shadow_map, shadow_coords + offset) + texture(shadow_map, shadow_coords - offset));
    if (max(abs(shadow_coords.x - 0.5), abs(shadow_coords.y - 0.5)) > 0.5) sun_visibility = 1.0;
    vec3 lit = apply_tone_curve(unlit + albedo * sun_colour * sun_visibility * max(dot(normal, sun_direction), 0.0));
    out_colour = vec4(lit, (apply_tone_curve(unlit).g + 0.001) / (lit.g + 0.001));
}
