"""Frames as layers of texture arrays, and the shader macros that describe their format."""

import math

import cv2
import moderngl
import numpy as np
from numpy.lib.stride_tricks import as_strided

from vptz.core.errors import InputError
from vptz.core.projections import FULL_FRAME, Projection, TextureRegion
from vptz.core.rendering.context import SOFTWARE_RENDERER, load_program
from vptz.core.video import hdr
from vptz.core.video.frame_source import Frame

PACKED_COMPONENTS = 4
LUMA_STEP = 3  # columns per packed luma texel
MARGIN_SAMPLES = 3  # for filtering, chroma siting and rounding
BAND_TEXELS = 2**17  # per write, so that the staging arrays stay in the CPU's cache
MAX_SAMPLES = 6  # per pixel axis, when antialiasing


class FrameTextures:
    """Luma and chroma textures for `layer_count` frames that have the format of `frame`.

    Their context must be current.
    """

    def __init__(
        self, context: moderngl.Context, frame: Frame, projection: Projection, layer_count: int = 1
    ) -> None:
        check_texture_size(context, "the frame", *frame.size)
        self.format = get_frame_format(frame, projection)
        self.layer_count, self.nbytes = layer_count, layer_count * get_texture_bytes(context, frame)
        self._context, self._shader = context, projection.shader
        self._texels_per_radian = projection.get_pixels_per_radian(*frame.size)
        self._planes = (
            _PlaneTexture(context, frame.planes[:1], projection.is_wrapped, layer_count),
            _PlaneTexture(context, frame.planes[1:], projection.is_wrapped, layer_count),
        )
        self._defines = self._build_defines(frame, projection)
        self.program_key = repr((self._shader, self._defines))

    def upload_frame(
        self, layer: int, frame: Frame, regions: tuple[TextureRegion, ...] = FULL_FRAME
    ) -> None:
        luma, chroma = self._planes
        for region in regions:
            luma.upload_region(layer, frame.planes[:1], region)
            chroma.upload_region(layer, frame.planes[1:], region)

    def bind_units(self) -> None:
        for unit, plane in enumerate(self._planes):
            plane.texture.use(unit)

    def load_program(self, vertex: str, fragment: str, **flags: int) -> moderngl.Program:
        """Compile a program that samples any textures with this `program_key`."""
        aliases = {"projection": self._shader}
        program = load_program(self._context, vertex, fragment, aliases, **flags, **self._defines)
        program["luma"], program["chroma"] = 0, 1
        return program

    def compute_sample_counts(self, focal_lengths: np.ndarray | float) -> np.ndarray:
        """Return the samples per axis that cover every texel under a view's central pixel."""
        texel_counts = np.ceil(self._texels_per_radian / focal_lengths - 1e-9)
        return np.minimum(texel_counts + 1, MAX_SAMPLES)

    def release(self) -> None:
        for plane in self._planes:
            plane.texture.release()

    def _build_defines(self, frame: Frame, projection: Projection) -> dict[str, int | str]:
        """Return the format as macros. Uniforms are 10% slower on software OpenGL."""
        vectors = {
            # Rounding gives exact zeros, whose terms the compiler removes.
            "TO_RGB": frame.rgb_matrix.round(9).T.ravel().tolist(),
            "LUMA_SIZE": frame.size,
            "CHROMA_SIZE": frame.planes[1].shape[::-1],
            "CHROMA_TRANSFORM": (*frame.chroma_scale, *frame.chroma_offset),
            **projection.get_shader_constants(*frame.size),
        }
        flags = {
            "IS_HDR": 0,
            "IS_WRAPPED": int(projection.is_wrapped),
            "IS_PACKED": int(has_packed_texels(self._context, frame.planes[0])),
        }
        if encoding := frame.hdr:
            matrix = hdr.compute_gamut_matrix(encoding.primaries) / hdr.REFERENCE_WHITE_NITS
            vectors |= {"NITS_TO_BT709": matrix.T.ravel().tolist(), "KNEE": (hdr.KNEE,)}
            flags |= {"IS_HDR": 1, "IS_PQ": int(encoding.transfer == hdr.PQ)}
        literals = {
            name: ", ".join(f"{value:.9e}" for value in values) for name, values in vectors.items()
        }
        return {**flags, **literals}


def get_frame_format(frame: Frame, projection: Projection) -> tuple:
    """Return a value that is equal for frames that can share textures and a program."""
    layout = [(samples.shape, samples.dtype) for samples in frame.planes]
    colors = frame.rgb_matrix.tobytes(), frame.hdr
    return projection, layout, colors, frame.chroma_scale, frame.chroma_offset


def check_texture_size(context: moderngl.Context, subject: str, width: int, height: int) -> None:
    if max(width, height) > (max_size := context.info["GL_MAX_TEXTURE_SIZE"]):
        raise InputError(
            f"{subject} is {width}x{height}, but the maximum texture size of "
            f"{context.info['GL_RENDERER']} is {max_size}x{max_size}; scale it down"
        )


def get_texture_bytes(context: moderngl.Context, frame: Frame) -> int:
    """Return the size of one layer of the textures that hold `frame`."""
    if not has_packed_texels(context, frame.planes[0]):
        return frame.nbytes
    luma, chroma, _ = frame.planes
    sizes = _get_texture_size(luma, LUMA_STEP), _get_texture_size(chroma, 1)
    return sum(map(math.prod, sizes)) * PACKED_COMPONENTS


def has_packed_texels(context: moderngl.Context, samples: np.ndarray) -> bool:
    """Packing is faster only for 8-bit samples on software OpenGL, and it takes more memory."""
    return samples.dtype == np.uint8 and bool(SOFTWARE_RENDERER.search(context.info["GL_RENDERER"]))


def _get_texture_size(samples: np.ndarray, column_step: int) -> tuple[int, int]:
    height, width = samples.shape
    return math.ceil(width / column_step), height


class _PlaneTexture:
    """The texture array of one plane, or of two interleaved planes.

    A packed texel also has the following samples of its row; see frame_sampling.glsl.
    """

    def __init__(
        self,
        context: moderngl.Context,
        planes: tuple[np.ndarray, ...],
        is_wrapped: bool,
        layer_count: int,
    ) -> None:
        self._is_packed, self._is_wrapped = has_packed_texels(context, planes[0]), is_wrapped
        self._height, self._width = planes[0].shape
        self._column_step = LUMA_STEP if self._is_packed and len(planes) == 1 else 1
        size = *_get_texture_size(planes[0], self._column_step), layer_count
        components = PACKED_COMPONENTS if self._is_packed else len(planes)
        dtype = "f1" if planes[0].dtype == np.uint8 else "nu2"
        self.texture = context.texture_array(size, components, dtype=dtype)
        self.texture.filter = (moderngl.NEAREST if self._is_packed else moderngl.LINEAR,) * 2
        self.texture.repeat_x, self.texture.repeat_y = is_wrapped and not self._is_packed, False
        # Staging arrays. Copying a texel as one integer is faster than copying its components.
        self._samples, self._texels = np.empty(
            (2, max(BAND_TEXELS, size[0])), f"u{components * planes[0].itemsize}"
        )

    def upload_region(
        self, layer: int, planes: tuple[np.ndarray, ...], region: TextureRegion
    ) -> None:
        width, step = self._width, self._column_step
        top, bottom = _compute_sample_range(region.top, region.bottom, self._height)
        rows = slice(max(top, 0), min(bottom, self._height))
        left, right = _compute_sample_range(region.left, region.right, width)
        if right - left >= width:
            spans = [(0, width)]
        else:
            wrap_offsets = (-width, 0, width)
            spans = [(max(left + offset, 0), min(right + offset, width)) for offset in wrap_offsets]
        for columns in (range(a // step, math.ceil(b / step)) for a, b in spans if a < b):
            band_height = max(BAND_TEXELS // len(columns), 1)
            for row in range(rows.start, rows.stop, band_height):
                band = slice(row, min(row + band_height, rows.stop))
                texels = self._build_texels([plane[band] for plane in planes], columns)
                box = columns.start, row, layer, len(columns), len(texels), 1
                self.texture.write(texels, box, alignment=1)

    def _build_texels(self, planes: list[np.ndarray], columns: range) -> np.ndarray:
        """Return `columns` of the texture rows that hold `planes`, valid until the next call."""
        step, row_count = self._column_step, len(planes[0])
        start, stop = columns.start * step, columns.stop * step + self._is_packed
        samples = np.ndarray((row_count, stop - start, len(planes)), planes[0].dtype, self._samples)
        _interleave_planes(
            [plane[:, start:stop] for plane in planes], samples[:, : self._width - start]
        )
        if not self._is_packed:
            return samples
        for column in range(self._width, stop):  # past the right edge
            source = column % self._width if self._is_wrapped else self._width - 1
            for component, plane in enumerate(planes):
                samples[:, column - start, component] = plane[:, source]
        texels = self._texels[: row_count * len(columns)].reshape(row_count, -1)
        strides = samples.strides[0], step * samples.strides[1]
        texels[:] = np.ndarray(texels.shape, texels.dtype, samples, strides=strides)
        return texels


def _interleave_planes(planes: list[np.ndarray], out: np.ndarray) -> None:
    first, last, item_size = planes[0], planes[-1], out.itemsize
    has_stride = first.strides == last.strides and first.strides[1] == out.strides[1]
    if len(planes) == 1:
        out[..., 0] = first
    elif has_stride and last.ctypes.data - first.ctypes.data == item_size:  # NV12 or P010
        out[:] = as_strided(first, out.shape, (*first.strides, item_size))
    else:
        # cv2.merge is several times slower on cropped rows than this copy and the merge together.
        cv2.merge([np.ascontiguousarray(plane) for plane in planes], out)


def _compute_sample_range(start: float, stop: float, sample_count: int) -> tuple[int, int]:
    return (
        math.floor(start * sample_count) - MARGIN_SAMPLES,
        math.ceil(stop * sample_count) + MARGIN_SAMPLES,
    )
