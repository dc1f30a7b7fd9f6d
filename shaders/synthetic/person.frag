#version 330 core
#include "synthetic/lighting.glsl"
uniform sampler2D atlas, distances;
in vec3 ambient, shadow_coords;
in vec2 panorama_uv, atlas_uv;
in float camera_distance, sun_cosine;
out vec4 out_colour;  // premultiplied

void main() {
    vec3 albedo = texture(atlas, atlas_uv).rgb;
    vec3 light = ambient + sun_colour * max(sun_cosine, 0.0) * texture(shadow_map, shadow_coords);
    float visibility = step(camera_distance, textureLod(distances, panorama_uv, 0.0).r);
    out_colour = vec4(apply_tone_curve(albedo * albedo * light), 1.0) * visibility;
}
