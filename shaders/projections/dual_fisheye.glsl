// Two fisheye lenses: the rear one in the frame's left half, and the front one in its right half.
// They are blended within BLEND_ELEVATION, in half turns, of the plane between them.
#include "projections/lens.glsl"
#ifdef BLEND_ELEVATION
#define HAS_SECOND_PASS
#endif

const mat2x4 circles = mat2x4(CIRCLES);
// Whether a circle extends past its half of the frame. The compiler removes the tests for it otherwise.
const vec4 extents = abs(vec4(circles[0].xy, circles[1].xy) - vec4(0.25, 0.5, 0.75, 0.5))
    + vec4(circles[0].zw, circles[1].zw);
const bool is_cropped = any(greaterThan(extents, vec4(0.25, 0.5, 0.25, 0.5)));

// Returns frame coordinates, and 1 if the lens has a pixel there or else 0.
vec3 locate_in_lens(vec3 direction, float elevation, bool is_front) {
    float side = is_front ? 1.0 : -1.0;
    vec4 circle = is_front ? circles[1] : circles[0];
    vec3 point = project_to_lens(direction.xy, side * elevation, circle * vec4(1.0, 1.0, side, 1.0));
    bool is_in_frame = abs(point.y - 0.5) <= 0.5 && abs(point.x - 0.5 - 0.25 * side) <= 0.25;
    return vec3(point.xy, float(point.z <= 1.00001 && (is_in_frame || !is_cropped)));
}

vec3 sample_direction(vec3 world_direction) {
    vec3 direction = rotate_to_source(world_direction);
    float elevation = compute_elevation(direction);
    bool is_front = (direction.z >= 0.0) != is_second_pass;
    vec3 point = locate_in_lens(direction, elevation, is_front);
    float weight = point.z;
#ifdef BLEND_ELEVATION
    needs_second_pass = needs_second_pass || abs(elevation) < BLEND_ELEVATION;
    float share = clamp(0.5 + (is_front ? elevation : -elevation) * (0.5 / BLEND_ELEVATION), 0.0, 1.0);
    weight *= share;
    if (is_cropped) {
        weight /= max(weight + (1.0 - share) * locate_in_lens(direction, elevation, !is_front).z, 1e-9);
    }
#endif
    return weight * clamp(sample_frame(point.xy), 0.0, 1.0);
}
