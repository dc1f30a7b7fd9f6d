// A 3x2 cubemap: right, left and up above down, front and back.
#include "projections/panorama.glsl"
#ifdef BLENDS_EDGES
#define HAS_SECOND_PASS
#endif

const vec2 GRID = vec2(3.0, 2.0), frame_size = vec2(FRAME_SIZE);

// Returns the frame coordinates of the first and the last texel centres of `cell`, in a plane of `size`.
vec4 compute_bounds(vec2 cell, vec2 size) {
    const vec4 corners = vec4(0.0, 0.0, 1.0, 1.0), inset = vec4(0.5, 0.5, -0.5, -0.5);
    // `size` is constant, so the compiler keeps one branch. Most faces have a whole number of texels.
    if (ivec2(size) % ivec2(GRID) == ivec2(0)) {
        return cell.xyxy * (1.0 / GRID.xyxy) + (corners / GRID.xyxy + inset / size.xyxy);
    }
    // The bias keeps an exact quotient from rounding up.
    return (ceil((cell.xyxy + corners) * (size / GRID).xyxy - 0.1) + inset) * (1.0 / size.xyxy);
}

// Samples the face of the largest component of `priority`, without filtering across its edges.
vec3 sample_face(vec3 direction, vec3 priority) {
    bool is_x = priority.x >= max(priority.y, priority.z), is_y = priority.y >= priority.z;
    float depth = is_x ? direction.x : is_y ? direction.y : direction.z;
    // Dividing by the signed depth mirrors the face on the negative side.
    float flipped_y = depth > 0.0 ? -direction.y : direction.y;
    vec2 position = is_x ? vec2(-direction.z, flipped_y)
        : is_y ? vec2(depth > 0.0 ? direction.x : -direction.x, direction.z)
        : vec2(direction.x, flipped_y);
    float index = (is_x ? 0.0 : is_y ? 2.0 : 4.0) + float(depth < 0.0);
    vec2 cell = index > 2.5 ? vec2(index - 3.0, 1.0) : vec2(index, 0.0);
    vec2 uv = (cell + 0.5) * (1.0 / GRID) + position * (1.0 / depth) * (0.5 / GRID - vec2(PADDING));
    vec4 luma_bounds = compute_bounds(cell, frame_size);
    vec4 chroma_bounds = compute_bounds(cell, vec2(CHROMA_SIZE)) - vec4(CHROMA_TRANSFORM).zwzw;
    return sample_planes(clamp(uv, luma_bounds.xy, luma_bounds.zw), clamp(uv, chroma_bounds.xy, chroma_bounds.zw));
}

vec3 sample_direction(vec3 world_direction) {
    vec3 direction = rotate_to_source(world_direction), priority = abs(direction);
#ifdef BLENDS_EDGES
    // Within half a texel of an edge, bilinear filtering needs a texel of the adjacent face.
    float largest = max(priority.x, max(priority.y, priority.z));
    // Only one component is removed, because two are equal exactly on an edge.
    vec3 other_priority = priority * (priority.x == largest ? vec3(0.0, 1.0, 1.0)
        : priority.y == largest ? vec3(1.0, 0.0, 1.0) : vec3(1.0, 1.0, 0.0));
    float second = max(min(priority.x, priority.y), min(max(priority.x, priority.y), priority.z));
    float other_weight = max(0.5 - (1.0 - second / largest) * (frame_size.x / 6.0), 0.0);
    needs_second_pass = needs_second_pass || other_weight > 0.0;
    vec3 color = clamp(sample_face(direction, is_second_pass ? other_priority : priority), 0.0, 1.0);
    return color * (is_second_pass ? other_weight : 1.0 - other_weight);
#else
    return sample_face(direction, priority);
#endif
}
