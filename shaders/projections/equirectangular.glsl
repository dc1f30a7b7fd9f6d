// An equirectangular panorama. CROP is defined for a partial one: its left, top, width and height,
// as fractions of the sphere.
#include "projections/panorama.glsl"

vec3 sample_direction(vec3 world_direction) {
    vec3 direction = rotate_to_source(world_direction);
    float horizontal_length = length(direction.xz);
    float pan = approximate_atan(direction.x / (horizontal_length + abs(direction.z) + 1e-20));
    float tilt = approximate_atan(direction.y / (horizontal_length + length(direction)));
    float rear_u = (pan < 0.0 ? 0.0 : 1.0) - 0.5 * pan;
    vec2 uv = vec2(direction.z < 0.0 ? rear_u : 0.5 + 0.5 * pan, 0.5 - tilt);
#ifdef CROP
    const vec4 crop = vec4(CROP);
    uv = vec2(fract(uv.x - crop.x), uv.y - crop.y) * (1.0 / crop.zw);
    bool is_inside = max(uv.x, uv.y) <= 1.00001 && uv.y >= -0.00001;
    return sample_frame(uv) * float(is_inside);
#else
    return sample_frame(uv);
#endif
}
