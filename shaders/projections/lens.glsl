// An equidistant lens. LENS_FOV is in turns. MAX_RADIUS keeps filtering off the black surround.
#include "projections/panorama.glsl"

// Returns the angle from the lens's plane towards its axis, in half turns.
float compute_elevation(vec3 direction) {
    return approximate_atan(direction.z / (length(direction.xy) + length(direction)));
}

// Returns frame coordinates, and the distance from the centre in radii of `circle`.
// `lateral` is a direction's x and y in the lens's axes, and `circle` is its centre and its two radii.
vec3 project_to_lens(vec2 lateral, float elevation, vec4 circle) {
    float radius = (0.5 - elevation) * (1.0 / LENS_FOV);
    float scale = min(radius, MAX_RADIUS) * (1.0 / (length(lateral) + 1e-20));
    return vec3(circle.xy + lateral * scale * circle.zw * vec2(1.0, -1.0), radius);
}
