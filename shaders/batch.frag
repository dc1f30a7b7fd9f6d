#version 330 core
// Each fragment holds four consecutive RGBA8 pixels, which is faster on software OpenGL than one.
// Rays are computed from integer pixel coordinates, not interpolated, so that a view's pixels do not
// depend on the position of its tile.
#include "defines"
#include "hdr.glsl"
#include "frame_sampling.glsl"
#include "projection"
#include "pixel_sampling.glsl"

uniform vec2 view_centre;  // in pixels
uniform float tile_height;  // in fragments
uniform sampler2D exposure_poses;  // a row per tile, with `angles` and `focal_length` for each pose

flat in vec4 angles;  // the sines of pan and tilt, then their cosines
flat in float focal_length;  // in pixels
flat in float tile, layer, sample_count, exposure_count;
flat in vec3 gain, offset;
out uvec4 pixels;

// Returns the colours of `pixel` and of the three pixels to its right.
mat4x3 sample_pixels(vec2 pixel, vec4 pose, float focal) {
    vec3 forward = focal * vec3(pose.w * pose.x, pose.y, pose.w * pose.z);
    vec3 ray_dx = vec3(pose.z, 0.0, -pose.x);
    vec3 ray_dy = vec3(pose.y * pose.x, -pose.w, pose.y * pose.z);
    vec3 ray = forward + pixel.y * ray_dy + pixel.x * ray_dx;
#define SAMPLE_COLUMN(index) sample_pixel(ray + index * ray_dx, ray_dx, ray_dy, int(sample_count))
    SUM_PASSES(mat4x3, colors, mat4x3(SAMPLE_COLUMN(0.0), SAMPLE_COLUMN(1.0), SAMPLE_COLUMN(2.0), SAMPLE_COLUMN(3.0)));
    return colors;
}

uint pack_color(vec3 color) {
#if HAS_LIGHTING
    color = clamp(color * gain + offset, 0.0, 1.0);
#endif
    ivec3 levels = ivec3(color * 255.0 + 0.5);
    return uint(levels.r | levels.g << 8 | levels.b << 16) | 0xff000000u;
}

void main() {
    frame_layer = layer;
    // Four adjacent fragments hold a block of 4x4 pixels, one row each. llvmpipe shades 4x2 fragments
    // at a time, so it loads from eight rows of the frame at once, and their cache misses overlap.
    vec2 fragment = floor(gl_FragCoord.xy) - vec2(0.0, tile * tile_height);
    float row = mod(fragment.x, 4.0);
    vec2 pixel = vec2(fragment.x - row, 4.0 * fragment.y + row) + 0.5 - view_centre;
#if HAS_BLUR
    mat4x3 colors = mat4x3(0.0);
    for (int index = 0; index < int(exposure_count); index++) {
        vec4 pose = texelFetch(exposure_poses, ivec2(2 * index, tile), 0);
        float focal = texelFetch(exposure_poses, ivec2(2 * index + 1, tile), 0).r;
        colors += sample_pixels(pixel, pose, focal);
    }
    colors /= exposure_count;
#else
    mat4x3 colors = sample_pixels(pixel, angles, focal_length);
#endif
    pixels = uvec4(pack_color(colors[0]), pack_color(colors[1]), pack_color(colors[2]), pack_color(colors[3]));
}
