#version 330 core
// Screen-space ambient occlusion from the distance map. A surface is concave where the samples on
// both sides of a pixel are nearer than a plane through that pixel would be.
#include "synthetic/panorama.glsl"
uniform sampler2D distances;
in vec2 viewport_uv;
out vec4 occlusion;
const int PAIR_COUNT = 6;

void main() {
    float centre_distance = textureLod(distances, viewport_uv, 0.0).r;
    ivec2 cell = ivec2(gl_FragCoord.xy) & 3;  // interleaved sampling; a 4x4 blur removes the pattern
    float radius_jitter = float((cell.x * 4 + cell.y) * 7 % 16) / 16.0;
    float start_angle = float(cell.x + cell.y * 4) * PI / 16.0;
    vec2 direction = vec2(cos(start_angle), sin(start_angle));
    vec2 uv_per_radian = vec2(0.5 / max(sin(viewport_uv.y * PI), 0.2), 1.0) / PI;
    float total = 0.0;
    for (int pair = 0; pair < PAIR_COUNT; pair++) {
        float fraction = (float(pair) + radius_jitter) / float(PAIR_COUNT);
        float angle = min((0.06 + 0.9 * fraction * fraction) / centre_distance, 0.3);
        float radius = angle * centre_distance;
        vec2 offset = direction * angle * uv_per_radian;
        vec2 side_distances = vec2(
            textureLod(distances, viewport_uv + offset, 0.0).r,
            textureLod(distances, viewport_uv - offset, 0.0).r);
        vec2 ratios = centre_distance / side_distances;
        float concavity = (0.5 * (ratios.x + ratios.y) - 1.0 + 0.5 * angle * angle) / angle;
        float depth_step = centre_distance - min(side_distances.x, side_distances.y);
        total += clamp(concavity * 1.3 - 0.08, 0.0, 1.0) * (1.0 - smoothstep(0.4, 0.8 + 3.0 * radius, depth_step));
        direction = mat2(-0.737, 0.675, -0.675, -0.737) * direction;
    }
    bool is_valid = centre_distance < 100.0 && sin(viewport_uv.y * PI) > 0.35;  // excludes the sky and the poles
    occlusion = vec4(is_valid ? 0.62 * total / float(PAIR_COUNT) : 0.0);
}
