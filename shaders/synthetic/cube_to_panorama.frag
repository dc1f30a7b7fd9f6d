#version 330 core
// Resamples a 3x2 atlas of cube faces (front, right, back; left, up, down) to a panorama.
#include "synthetic/panorama.glsl"
uniform sampler2D cube_faces, cube_depth;
uniform float zoom, near, far;
in vec2 viewport_uv;
layout(location = 0) out vec4 out_colour;
layout(location = 1) out float camera_distance;

void main() {
    vec3 ray = uv_to_ray(viewport_uv), magnitude = abs(ray);
    float major_axis = max(magnitude.x, max(magnitude.y, magnitude.z));
    vec4 face;  // xy: coordinates on the face; zw: its column and row in the atlas
    if (magnitude.y == major_axis) face = ray.y > 0.0 ? vec4(ray.x, -ray.z, 1, 1) : vec4(ray.x, ray.z, 2, 1);
    else if (magnitude.x == major_axis) face = ray.x > 0.0 ? vec4(-ray.z, ray.y, 1, 0) : vec4(ray.z, ray.y, 0, 1);
    else face = ray.z > 0.0 ? vec4(ray.x, ray.y, 0, 0) : vec4(-ray.x, ray.y, 2, 0);
    vec2 uv = (face.xy / major_axis * zoom * 0.5 + 0.5 + face.zw) / vec2(3, 2);
    vec2 offset = 0.22 * PI / panorama_size.x / major_axis / vec2(3, 2);
    out_colour = 0.25 * (textureLod(cube_faces, uv + offset * vec2(1.4, 0.6), 0.0)
        + textureLod(cube_faces, uv - offset * vec2(1.4, 0.6), 0.0)
        + textureLod(cube_faces, uv + offset * vec2(-0.6, 1.4), 0.0)
        + textureLod(cube_faces, uv - offset * vec2(-0.6, 1.4), 0.0));
    camera_distance = near * far / (far - textureLod(cube_depth, uv, 0.0).r * (far - near)) / major_axis;
}
