"""Conversion of FFmpeg frames, without copying their planes where possible."""

import math
import re
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np
from av import VideoFrame
from av.filter import Graph
from av.video.plane import VideoPlane
from av.video.reformatter import Interpolation

from vptz.core.video.frame_source import Frame
from vptz.core.video.hdr import HLG, PQ, HdrEncoding
from vptz.core.video.tags import Orientation, StereoEye, Tags

# The weights of red and blue in luma, by ITU-T H.273's code. FFmpeg takes the rest as BT.601.
LUMA_WEIGHTS = {
    1: (0.2126, 0.0722),
    4: (0.30, 0.11),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
    10: (0.2627, 0.0593),
}
BT601 = 0.299, 0.114
FULL_RANGE = 2
MIN_DEINTERLACED_SIDE = 12  # yadif needs 3 samples a side in every plane
# FFmpeg's default conversion rounds down by up to 3 levels.
ACCURATE_INTERPOLATION = (
    Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
)
PLANAR_YUV = re.compile(r"yuv[aj]?(4\d\d)p(?:(\d+)le)?")
# Formats with interleaved chroma, which hardware decoders output. P010 and its relatives store
# samples in the most significant bits.
NV_SUBSAMPLING = {"nv12": "420", "nv21": "420", "nv16": "422", "nv24": "444", "nv42": "444"}
V_FIRST_FORMATS = {"nv21", "nv42"}
HIGH_DEPTH_SEMI_PLANAR = re.compile(r"p([024])(1[026])le")
SEMI_PLANAR_SUBSAMPLING = {"0": "420", "2": "422", "4": "444"}
CHROMA_STEPS = {"444": (1, 1), "440": (1, 2), "422": (2, 1), "420": (2, 2), "411": (4, 1)}
# These codecs center each chroma sample; the others co-site it with the left luma sample.
CENTERED_CHROMA_CODECS = {"mjpeg", "mpeg1video", "h261", "h263", "theora", "vp8", "webp"}


def convert_frame(av_frame: VideoFrame, codec: str, tags: Tags) -> Frame:
    """Return `av_frame` deinterlaced, cropped to the left eye and in display orientation."""
    parity = "auto" if av_frame.interlaced_frame else tags.field_parity
    frame = _wrap_planes(_apply_deinterlacing(av_frame, parity) if parity else av_frame, codec)
    if av_frame.color_trc in (PQ, HLG):
        frame = replace(frame, hdr=HdrEncoding(av_frame.color_trc, av_frame.color_primaries))
    if tags.eye:
        frame = _crop_to_eye(frame, tags.eye)
    return (
        frame if tags.orientation == Orientation() else _apply_orientation(frame, tags.orientation)
    )


def _apply_deinterlacing(av_frame: VideoFrame, parity: str) -> VideoFrame:
    """Keep the first field. The filter receives one frame only, so seeking has no effect on it."""
    if min(av_frame.width, av_frame.height) < MIN_DEINTERLACED_SIDE:
        return av_frame
    graph = Graph()
    graph.threads = 1
    source = graph.add_buffer(
        width=av_frame.width, height=av_frame.height, format=av_frame.format, time_base=Fraction(1)
    )
    yadif = graph.add("yadif", f"parity={parity}")
    graph.link_nodes(source, yadif, graph.add("buffersink")).configure()
    graph.vpush(av_frame)
    graph.vpush(None)
    return graph.vpull()


def _parse_yuv_format(name: str) -> tuple[str, int, bool] | None:
    """Return the chroma subsampling, the bit depth and whether U and V share a plane."""
    if (planar := PLANAR_YUV.fullmatch(name)) and planar[1] in CHROMA_STEPS:
        return planar[1], int(planar[2] or 8), False
    if semi_planar := HIGH_DEPTH_SEMI_PLANAR.fullmatch(name):
        return SEMI_PLANAR_SUBSAMPLING[semi_planar[1]], int(semi_planar[2]), True
    return (NV_SUBSAMPLING[name], 8, True) if name in NV_SUBSAMPLING else None


def _wrap_planes(av_frame: VideoFrame, codec: str) -> Frame:
    yuv = _parse_yuv_format(av_frame.format.name)
    if not yuv:
        # PyAV caches the scaler, and a forked child would deadlock on its thread pool.
        converted = av_frame.reformat(
            format="gbrp", interpolation=ACCURATE_INTERPOLATION, threads=1
        )
        g, b, r = (_get_samples(plane, 8) for plane in converted.planes)
        return Frame((r, g, b), np.eye(3, 4))
    subsampling, bit_depth, is_interleaved = yuv
    y = _get_samples(av_frame.planes[0], bit_depth)
    if is_interleaved:
        pairs = _get_samples(av_frame.planes[1], bit_depth, components=2)
        u_index = int(av_frame.format.name in V_FIRST_FORMATS)
        u, v = pairs[:, u_index::2], pairs[:, 1 - u_index :: 2]
    else:
        u, v = (_get_samples(plane, bit_depth) for plane in av_frame.planes[1:3])
    step_x, step_y = CHROMA_STEPS[subsampling]
    rows, columns = u.shape
    shift = 0.0 if codec in CENTERED_CHROMA_CODECS else (1 - 1 / step_x) / 2
    is_full_range = av_frame.color_range == FULL_RANGE or "j" in av_frame.format.name
    padding_bits = 8 * y.itemsize - bit_depth if is_interleaved else 0
    return Frame(
        (y, u, v),
        _compute_rgb_matrix(int(av_frame.colorspace), is_full_range, bit_depth, padding_bits),
        chroma_scale=(av_frame.width / step_x / columns, av_frame.height / step_y / rows),
        chroma_offset=(shift / columns, 0.0),
    )


def _crop_to_eye(frame: Frame, eye: StereoEye) -> Frame:
    axis, (luma, *chroma) = eye.axis, frame.planes
    length, chroma_length = luma.shape[1 - axis], chroma[0].shape[1 - axis]
    eye_length = max(length // 2, 1)
    start = eye.index * (length - eye_length)
    scale, offset = list(frame.chroma_scale), list(frame.chroma_offset)
    step = round(length / scale[axis] / chroma_length)  # luma samples per chroma sample
    chroma_start, chroma_stop = start // step, math.ceil((start + eye_length) / step)
    chroma_count = chroma_stop - chroma_start
    scale[axis] = eye_length / step / chroma_count
    offset[axis] = (offset[axis] * chroma_length + start / step - chroma_start) / chroma_count

    def crop_plane(plane: np.ndarray, first: int, count: int) -> np.ndarray:
        return plane[first : first + count] if axis else plane[:, first : first + count]

    u, v = (crop_plane(plane, chroma_start, chroma_count) for plane in chroma)
    planes = crop_plane(luma, start, eye_length), u, v
    return Frame(planes, frame.rgb_matrix, (scale[0], scale[1]), (offset[0], offset[1]), frame.hdr)


def _apply_orientation(frame: Frame, orientation: Orientation) -> Frame:
    planes, scale, offset = list(frame.planes), frame.chroma_scale, frame.chroma_offset
    if orientation.transpose:
        planes, scale, offset = [plane.T for plane in planes], scale[::-1], offset[::-1]
    if orientation.flip_x:
        planes, offset = [plane[:, ::-1] for plane in planes], (1 - scale[0] - offset[0], offset[1])
    if orientation.flip_y:
        planes, offset = [plane[::-1] for plane in planes], (offset[0], 1 - scale[1] - offset[1])
    y, u, v = map(np.ascontiguousarray, planes)
    return Frame((y, u, v), frame.rgb_matrix, scale, offset, frame.hdr)


def _get_samples(plane: VideoPlane, bit_depth: int, components: int = 1) -> np.ndarray:
    dtype = np.dtype(np.uint8 if bit_depth == 8 else np.uint16)
    strides = plane.line_size, dtype.itemsize
    shape = plane.height, plane.width * components
    return np.ndarray(shape, dtype, memoryview(plane), strides=strides)


@cache
def _compute_rgb_matrix(
    matrix: int, is_full_range: bool, bit_depth: int, padding_bits: int
) -> np.ndarray:
    red, blue = LUMA_WEIGHTS.get(matrix, BT601)
    green = 1 - red - blue
    rgb_to_yuv = np.array([red, green, blue]) * [[1], [-1], [-1]]
    rgb_to_yuv += [[0, 0, 0], [0, 0, 1], [1, 0, 0]]
    rgb_to_yuv /= [[1], [2 * (1 - blue)], [2 * (1 - red)]]
    depth_scale = 2 ** (bit_depth - 8)
    code_offsets = np.array([0 if is_full_range else 16, 128, 128]) * depth_scale
    code_ranges = (
        np.full(3, 2**bit_depth - 1) if is_full_range else np.array([219, 224, 224]) * depth_scale
    )
    codes_to_rgb = np.linalg.inv(rgb_to_yuv) / code_ranges
    max_code = 255 if bit_depth == 8 else 65535 / 2**padding_bits
    return np.column_stack([codes_to_rgb * max_code, -codes_to_rgb @ code_offsets])
