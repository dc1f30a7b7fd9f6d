#version 330 core
// The gain that the shadow of one person, approximated by capsules, applies to a background region.
#include "synthetic/panorama.glsl"
const int CAPSULE_COUNT = 11;
uniform sampler2D distances, background;
uniform vec3 camera_position, sun_direction;
uniform vec4 region;
uniform vec4 capsules[2 * CAPSULE_COUNT];  // two endpoints per capsule: x, y, z, radius
uniform vec3 contact_disc;  // x, z and radius of the contact shadow
in vec2 viewport_uv;
out vec4 gain;

void main() {
    vec2 panorama_uv = (region.xy + viewport_uv * region.zw) / panorama_size;
    vec3 point = camera_position + uv_to_ray(panorama_uv) * textureLod(distances, panorama_uv, 0.0).r;
    float sun_visibility = 1.0, contact = 0.0;
    for (int i = 0; i < CAPSULE_COUNT; i++) {
        vec3 start = capsules[2 * i].xyz - point, axis = capsules[2 * i + 1].xyz - capsules[2 * i].xyz;
        float radius = capsules[2 * i].w, height = dot(start, sun_direction);
        vec3 a = start - sun_direction * height, b = axis - sun_direction * dot(axis, sun_direction);
        float ray_distance = length(a + b * clamp(-dot(a, b) / (dot(b, b) + 1e-6), 0.0, 1.0)) - radius;
        sun_visibility = min(sun_visibility, height < 0.0 ? 1.0 : 0.5 + ray_distance / (0.03 + 0.03 * height));
        vec3 end = start + axis;
        contact += radius * radius / (dot(end, end) + 0.01);
    }
    float contact_weight = 1.0 - smoothstep(0.0, contact_disc.z, length(vec3(point.xz - contact_disc.xy, 2.0 * point.y)));
    float shadow_gain = mix(textureLod(background, panorama_uv, 0.0).a, 1.0, max(sun_visibility, 0.0));
    gain = vec4(shadow_gain * (1.0 - contact_weight * min(0.12 + 0.9 * contact, 0.5)));
}
