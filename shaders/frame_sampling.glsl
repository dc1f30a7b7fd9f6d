// Samples the frame's planes bilinearly. The renderer defines the upper-case macros.

uniform sampler2DArray luma, chroma;
float frame_layer = 0.0;  // main() may select another frame of the arrays
// For a projection that blends two samples; see pixel_sampling.glsl.
bool is_second_pass = false, needs_second_pass = false;

// LOD 0 is explicit because derivatives jump at the seam.
#define LOOK_UP(plane, uv) textureLod(plane, vec3(uv, frame_layer), 0.0)

#if IS_PACKED

// The texels of a row overlap by one column, so one texel has both horizontal neighbours of any
// position: a luma texel is four samples, and a chroma texel is two (U, V) pairs. On software OpenGL,
// two unfiltered RGBA lookups are faster than one filtered lookup, which loads four texels.

// Returns the texels above and below `uv`, and the `offset` of `uv` from the upper one's first sample.
// `size` is the plane's, and `column_step` is the number of columns per texel.
mat2x4 load_texels(sampler2DArray plane, vec2 size, float column_step, vec2 uv, out vec2 offset) {
    vec2 texture_size = vec2(ceil(size.x / column_step - 0.1), size.y);
#if IS_WRAPPED
    vec2 position = vec2(fract(uv.x - 0.5 / size.x) * size.x, uv.y * size.y - 0.5);
#else
    // Rounding to a GPU's subtexel precision makes a lookup at a sample's centre exact.
    vec2 position = roundEven(uv * (256.0 * size) - 128.0) * (1.0 / 256.0);
    position.x = clamp(position.x, 0.0, size.x - 1.0);
#endif
    vec2 texel = floor(position * vec2(1.0 / column_step, 1.0));
    texel.x = min(texel.x, texture_size.x - 1.0);
    offset = position - texel * vec2(column_step, 1.0);
    vec2 centre = texel * (1.0 / texture_size) + 0.5 / texture_size;
    return mat2x4(LOOK_UP(plane, centre), LOOK_UP(plane, centre + vec2(0.0, 1.0 / size.y)));
}

vec2 select_pair(vec4 texel, float column) {
    return mix(mix(texel.zw, texel.yz, bvec2(column < 2.0)), texel.xy, bvec2(column < 1.0));
}

float sample_luma(vec2 uv) {
    vec2 offset;
    mat2x4 rows = load_texels(luma, vec2(LUMA_SIZE), 3.0, uv, offset);
    float column = min(floor(offset.x), 2.0);
    vec2 pair = mix(select_pair(rows[0], column), select_pair(rows[1], column), offset.y);
    return mix(pair.x, pair.y, offset.x - column);
}

vec2 sample_chroma(vec2 uv) {
    vec2 offset;
    mat2x4 rows = load_texels(chroma, vec2(CHROMA_SIZE), 1.0, uv, offset);
    vec4 pairs = mix(rows[0], rows[1], offset.y);
    return mix(pairs.xy, pairs.zw, offset.x);
}

#else

#define sample_luma(uv) LOOK_UP(luma, uv).r
#define sample_chroma(uv) LOOK_UP(chroma, uv).rg

#endif

// Both arguments are frame coordinates. They differ where a projection clamps them to a cube face.
vec3 sample_planes(vec2 luma_uv, vec2 chroma_uv) {
    const vec4 transform = vec4(CHROMA_TRANSFORM);  // a scale and an offset
    vec2 chroma_sample = sample_chroma(chroma_uv * transform.xy + transform.zw);
    return tone_map(mat4x3(TO_RGB) * vec4(sample_luma(luma_uv), chroma_sample, 1.0));
}

vec3 sample_frame(vec2 uv) {
    return sample_planes(uv, uv);
}
