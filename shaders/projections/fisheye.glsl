// One fisheye lens. Directions outside its field of view or outside the frame are black.
#include "projections/lens.glsl"

vec3 sample_direction(vec3 world_direction) {
    vec3 direction = rotate_to_source(world_direction);
    vec3 point = project_to_lens(direction.xy, compute_elevation(direction), vec4(CIRCLES));
    bool is_inside = max(point.x, max(point.y, point.z)) <= 1.0 && min(point.x, point.y) >= 0.0;
    return sample_frame(point.xy) * float(is_inside);
}
