// Ordinary video on the plane that faces pan 0, tilt 0.

const vec3 intrinsics = vec3(INTRINSICS);  // width, height and focal length, in pixels

vec3 sample_direction(vec3 direction) {
    vec2 pixel = 0.5 * intrinsics.xy + vec2(direction.x, -direction.y) * intrinsics.z / max(direction.z, 1e-9);
    // Rounding removes the rasterizer's error, so that an identity view is bit-exact.
    vec2 uv = floor(pixel * 32.0 + 0.5) / 32.0 / intrinsics.xy;
    bool is_inside = direction.z > 0.0 && uv == clamp(uv, 0.0, 1.0);
    return is_inside ? sample_frame(uv) : vec3(0.0);
}
