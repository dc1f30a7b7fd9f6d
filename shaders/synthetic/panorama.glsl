// Conversion between rays and equirectangular coordinates in [0, 1], with v = 0 at the top.
const float PI = 3.14159265;
uniform vec2 panorama_size;  // pixels

vec3 uv_to_ray(vec2 panorama_uv) {
    float pan = (panorama_uv.x - 0.5) * 2.0 * PI, tilt = (0.5 - panorama_uv.y) * PI;
    return vec3(cos(tilt) * sin(pan), sin(tilt), cos(tilt) * cos(pan));
}

vec2 ray_to_uv(vec3 ray) {
    return vec2(0.5 + atan(ray.x, ray.z) / (2.0 * PI), 0.5 - atan(ray.y, length(ray.xz)) / PI);
}
