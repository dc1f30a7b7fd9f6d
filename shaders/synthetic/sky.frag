#version 330 core
#include "synthetic/lighting.glsl"
uniform sampler2D noise_map;
uniform mat3 axes;
uniform float zoom;
in vec2 viewport_uv;
out vec4 out_colour;

void main() {
    vec3 ray = normalize(axes * vec3((viewport_uv * 2.0 - 1.0) / zoom, 1.0));
    float elevation = max(ray.y, 0.0), sun_cosine = max(dot(ray, sun_direction), 0.0);
    vec3 light = mix(vec3(0.62, 0.8, 1.1), vec3(0.13, 0.3, 0.85), sqrt(elevation));
    float cloud = textureLod(noise_map, ray.xz / (elevation + 0.3) * 0.2, 0.0).r;
    light = mix(light, vec3(2.6 - 1.9 * cloud), smoothstep(0.52, 0.85, cloud));
    light += 0.6 * pow(sun_cosine, 24.0) + 12.0 * pow(sun_cosine, 900.0);
    out_colour = vec4(apply_tone_curve(light * sky_brightness), 1.0);
}
