#version 330 core
// One instance per view: a rectangle that covers its tile. The tiles form one column.

uniform float tile_count;

// The columns of `_build_instances` in batch_renderer.py.
in vec4 in_angles, in_view, in_gain, in_offset;
flat out vec4 angles;
flat out float focal_length, tile, layer, sample_count, exposure_count;
flat out vec3 gain, offset;

void main() {
    angles = in_angles;
    focal_length = in_view.x;
    tile = in_view.y;
    layer = in_view.z;
    sample_count = in_view.w;
    gain = in_gain.rgb;
    exposure_count = in_gain.w;
    offset = in_offset.rgb;
    vec2 corner = vec2(gl_VertexID & 1, (tile + float(gl_VertexID >> 1)) / tile_count);
    gl_Position = vec4(2.0 * corner - 1.0, 0.0, 1.0);
}
