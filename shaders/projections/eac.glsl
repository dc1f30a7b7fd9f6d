// An equi-angular cubemap: left, front and right above down, back and up, which are rotated.
// Each row is a continuous strip with PADDING around it, so filtering crosses no seam.
#include "projections/panorama.glsl"

vec3 sample_direction(vec3 world_direction) {
    const vec2 padding = vec2(PADDING);
    vec3 direction = rotate_to_source(world_direction), magnitude = abs(direction);
    bool is_x = magnitude.x >= max(magnitude.y, magnitude.z);
    bool is_z = !is_x && magnitude.z > magnitude.y;
    bool is_top = is_x || (is_z && direction.z > 0.0);
    // The strip's axes: to its right, downwards, and towards its central face.
    vec3 local = is_top ? vec3(direction.x, -direction.y, direction.z) : vec3(direction.y, -direction.x, -direction.z);
    float side = local.x > 0.0 ? 1.0 : -1.0;
    vec2 position = vec2(is_z ? local.x : -side * local.z, local.y)
        * (1.0 / max(magnitude.x, max(magnitude.y, magnitude.z)));
    vec2 angles = vec2(approximate_atan(position.x) + (is_z ? 0.0 : side), approximate_atan(position.y));
    vec2 face_size = vec2((1.0 - 2.0 * padding.x) / 3.0, 0.5 - 2.0 * padding.y);
    return sample_frame(vec2(0.5, is_top ? 0.25 : 0.75) + angles * face_size);
}
