#version 330 core
// Projects a person into a region of the panorama. Each instance is one time sample of the exposure,
// with subpixel jitter, in its own strip. The mean of the strips gives antialiasing and motion blur.
#include "synthetic/lighting.glsl"
#include "synthetic/panorama.glsl"
uniform vec4 region;  // x, y, width and height, in the panorama's pixels
uniform int sample_count;
in vec3 position, displacement, normal;
in vec2 uv;
out vec3 ambient, shadow_coords;
out vec2 panorama_uv, atlas_uv;
out float camera_distance, sun_cosine;

void main() {
    float sample_time = (float(gl_InstanceID) + 0.5) / float(sample_count) - 0.5;
    vec3 point = position + displacement * sample_time, unit_normal = normalize(normal);
    panorama_uv = ray_to_uv(point - camera_position);
    camera_distance = distance(point, camera_position);
    ambient = get_ambient_light(point, unit_normal) * (0.72 + 0.2 * min(point.y, 1.6));
    ambient *= 0.7 + 0.4 * abs(dot(unit_normal, camera_position - point)) / camera_distance;
    shadow_coords = to_shadow_coords(point, unit_normal);
    sun_cosine = dot(unit_normal, sun_direction);
    atlas_uv = uv;

    panorama_uv.x -= round(panorama_uv.x - (region.x + region.z / 2.0) / panorama_size.x);
    vec2 jitter = vec2(sample_time, fract(sample_time * 2.0 + 0.625) - 0.5) * min(float(sample_count - 1), 1.0);
    vec2 region_uv = (panorama_uv * panorama_size + jitter - region.xy) / region.zw;
    region_uv.y = (region_uv.y + float(gl_InstanceID)) / float(sample_count);
    gl_Position = vec4(region_uv * 2.0 - 1.0, camera_distance / 50.0 - 1.0, 1.0);
}
