#version 330 core
#include "defines"
#include "hdr.glsl"
#include "frame_sampling.glsl"
#include "projection"
#include "pixel_sampling.glsl"

uniform int sample_count;
in vec3 direction;
out vec4 color;

void main() {
    // The ray that ends on the image plane is linear in the pixel; `direction` is not.
    vec3 ray = direction * gl_FragCoord.w;
    vec3 ray_dx = dFdx(ray), ray_dy = dFdy(ray);
    SUM_PASSES(vec3, sum, sample_pixel(ray, ray_dx, ray_dy, sample_count));
    color = vec4(sum, 1.0);
}
