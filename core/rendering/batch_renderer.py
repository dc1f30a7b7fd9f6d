"""Draws many views into the tiles of an atlas with instancing, and reads them back at once."""

from collections.abc import Callable, Iterable
from typing import Literal

import cv2
import moderngl
import numpy as np

from vptz.core.rendering.context import SOFTWARE_RENDERER
from vptz.core.rendering.textures import FrameTextures, check_texture_size
from vptz.core.rendering.view_batch import Selection, ViewBatch

MAX_ATLAS_BYTES = 16 * 2**20  # unless one view is larger
PIXELS_PER_TEXEL = 4  # see batch.frag
TEXEL_BYTES = 4 * PIXELS_PER_TEXEL
TEXEL = np.dtype((np.void, TEXEL_BYTES))
POSE_TEXTURE_UNIT = 2
COLOR_CONVERSIONS = {"rgb": cv2.COLOR_RGBA2RGB, "bgr": cv2.COLOR_RGBA2BGR}
# The columns of an instance, which batch.vert reads as four vectors.
POSE, TILE, LAYER, SAMPLE_COUNT = slice(0, 5), 5, 6, 7
GAIN, EXPOSURE_COUNT, OFFSET = slice(8, 11), 11, slice(12, 15)
INSTANCE_LAYOUT = "4f 4f 4f 4f /i", "in_angles", "in_view", "in_gain", "in_offset"

ChannelOrder = Literal["rgb", "bgr"]
# Textures, the views that sample them, and those views' layers.
TextureGroup = tuple[FrameTextures, Selection, np.ndarray | int]
# Runs with the context current. Each group is drawn before the next is requested.
TextureProvider = Callable[[ViewBatch], Iterable[TextureGroup]]


class BatchRenderer:
    """The context must be current for the constructor and `release`, and for no other method."""

    def __init__(self, context: moderngl.Context) -> None:
        self._context = context
        self._max_texture_size: int = context.info["GL_MAX_TEXTURE_SIZE"]
        self._instance_buffer = context.buffer(reserve=64, dynamic=True)
        self._vertex_arrays: dict[tuple, moderngl.VertexArray] = {}
        self._atlas: moderngl.Framebuffer | None = None
        self._texels = self._pixels = np.empty(0, TEXEL)  # staging arrays
        # A GPU copies the atlas to a pixel buffer while the CPU continues. Software OpenGL cannot.
        self.reads_asynchronously = not SOFTWARE_RENDERER.search(context.info["GL_RENDERER"])
        self._pixel_buffer = context.buffer(reserve=TEXEL_BYTES, dynamic=True)

    def render_images(
        self,
        views: ViewBatch,
        provide_textures: TextureProvider,
        out: np.ndarray | None = None,
        channel_order: ChannelOrder = "bgr",
        order: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return N x height x width x 3 bytes. `order` lists the views in drawing order."""
        (width, height), view_count = views.size, len(views.frames)
        if out is None:
            out = np.empty((view_count, height, width, 3), np.uint8)
        capacity, conversion = self.get_capacity(views.size), COLOR_CONVERSIONS[channel_order]

        def convert_tiles(tiles: np.ndarray, selection: Selection) -> None:
            rows = self._unpack_views(tiles, views.size).reshape(-1, width, 4)
            if isinstance(selection, slice) and out.flags.c_contiguous:
                cv2.cvtColor(rows, conversion, out[selection].reshape(-1, width, 3))
            else:
                out[selection] = cv2.cvtColor(rows, conversion).reshape(-1, height, width, 3)

        pending: tuple[np.ndarray, Selection] | None = None
        for start in range(0, view_count, capacity):
            chunk = slice(start, start + capacity)
            selection = chunk if order is None else order[chunk]
            with self._context:
                self._draw_atlas(views.select_views(selection), provide_textures)
            if pending:  # converted while the GPU draws the next atlas
                convert_tiles(*pending)
            with self._context:
                pending = self._read_atlas(views.size), selection
        if pending:
            convert_tiles(*pending)
        return out

    def render_rgba(
        self,
        views: ViewBatch,
        provide_textures: TextureProvider,
        buffers: list[np.ndarray],
        on_idle: Callable[[], None],
    ) -> None:
        """Render at most `get_capacity` views, each into its height x width x 4 buffer.

        `on_idle` is called while the GPU draws.
        """
        with self._context:  # exiting the context flushes the draw calls
            self._draw_atlas(views, provide_textures)
        on_idle()
        with self._context:
            tiles = self._read_atlas(views.size)
        for index, buffer in enumerate(buffers):
            tile = tiles[index : index + 1]
            if buffer.nbytes == tile.nbytes and buffer.flags.c_contiguous:  # there is no padding
                _unpack_tiles(tile, buffer)
            else:
                buffer[:] = self._unpack_views(tile, views.size)[0]

    def get_capacity(self, size: tuple[int, int]) -> int:
        """Return the number of views of `size` that fit in the atlas."""
        tile_width, tile_height = _get_tile_size(size)
        tile_bytes = tile_width * tile_height * TEXEL_BYTES
        return max(1, min(MAX_ATLAS_BYTES // tile_bytes, self._max_texture_size // tile_height))

    def release(self) -> None:
        self._release_atlas()
        for vertex_array in self._vertex_arrays.values():
            vertex_array.program.release()
            vertex_array.release()
        self._instance_buffer.release()
        self._pixel_buffer.release()

    def _draw_atlas(self, views: ViewBatch, provide_textures: TextureProvider) -> None:
        self._bind_atlas(views)
        instances = _build_instances(views)
        pose_texture = self._upload_exposure_poses(views)
        try:
            for textures, selection, layers in provide_textures(views):
                group = instances[selection]
                group[:, LAYER] = layers
                if views.antialias:
                    focal_lengths = _compute_focal_lengths(views.poses[selection], views.size)
                    group[:, SAMPLE_COUNT] = textures.compute_sample_counts(focal_lengths)
                self._draw_instances(views, textures, group)
        finally:
            if pose_texture:
                pose_texture.release()
        if self.reads_asynchronously:
            self._start_transfer()

    def _start_transfer(self) -> None:
        assert self._atlas
        *_, width, height = viewport = self._atlas.viewport
        if self._pixel_buffer.size < width * height * TEXEL_BYTES:
            self._pixel_buffer.orphan(width * height * TEXEL_BYTES)
        self._atlas.read_into(self._pixel_buffer, viewport, components=4, dtype="u4")

    def _draw_instances(
        self, views: ViewBatch, textures: FrameTextures, instances: np.ndarray
    ) -> None:
        vertex_array = self._get_vertex_array(views, textures)
        program, (width, height) = vertex_array.program, views.size
        program["tile_count"] = len(views.frames)
        program["tile_height"] = _get_tile_size(views.size)[1]
        program["view_centre"] = width / 2, height / 2
        self._instance_buffer.orphan(instances.nbytes)
        self._instance_buffer.write(instances)
        textures.bind_units()
        vertex_array.render(moderngl.TRIANGLE_STRIP, vertices=4, instances=len(instances))

    def _get_vertex_array(self, views: ViewBatch, textures: FrameTextures) -> moderngl.VertexArray:
        has_blur, has_lighting = views.exposure_poses is not None, views.lighting is not None
        key = textures.program_key, views.antialias, has_blur, has_lighting
        if key not in self._vertex_arrays:
            program = textures.load_program(
                "batch.vert",
                "batch.frag",
                ANTIALIAS=int(views.antialias),
                HAS_BLUR=int(has_blur),
                HAS_LIGHTING=int(has_lighting),
            )
            if has_blur:
                program["exposure_poses"] = POSE_TEXTURE_UNIT
            # The compiler removes the attributes that a variant does not use.
            self._vertex_arrays[key] = self._context.vertex_array(
                program, [(self._instance_buffer, *INSTANCE_LAYOUT)], skip_errors=True
            )
        return self._vertex_arrays[key]

    def _upload_exposure_poses(self, views: ViewBatch) -> moderngl.Texture | None:
        if views.exposure_poses is None:
            return None
        view_count, pose_count, _ = views.exposure_poses.shape
        texels = np.zeros((view_count, pose_count, 8), np.float32)
        _encode_poses(views.exposure_poses, views.size, texels[..., POSE])
        texture = self._context.texture((2 * pose_count, view_count), 4, texels, dtype="f4")
        texture.use(POSE_TEXTURE_UNIT)
        return texture

    def _bind_atlas(self, views: ViewBatch) -> None:
        width, tile_height = _get_tile_size(views.size)
        height = tile_height * len(views.frames)
        if self._atlas is None or self._atlas.width != width or self._atlas.height < height:
            check_texture_size(self._context, "the view", *views.size)
            self._release_atlas()
            renderbuffer = self._context.renderbuffer((width, height), dtype="u4")
            self._atlas = self._context.framebuffer(renderbuffer)
        self._atlas.viewport = 0, 0, width, height
        self._atlas.use()
        self._context.enable_only(moderngl.NOTHING)

    def _read_atlas(self, size: tuple[int, int]) -> np.ndarray:
        """Return the texels of the drawn tiles, which are valid until the next call."""
        assert self._atlas
        *_, width, height = viewport = self._atlas.viewport
        if len(self._texels) < width * height:
            self._texels, self._pixels = np.empty((2, width * height), TEXEL)
        texels = self._texels[: width * height]
        if self.reads_asynchronously:
            self._pixel_buffer.read_into(texels.view(np.uint8), texels.nbytes)
        else:
            self._atlas.read_into(texels.view(np.uint8), viewport, components=4, dtype="u4")
        return texels.reshape(-1, _get_tile_size(size)[1], width)

    def _unpack_views(self, tiles: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return N x height x width x RGBA, which is valid until the next call."""
        tile_count, _, tile_width = tiles.shape
        padded = self._pixels[: tiles.size].view(np.uint8).reshape(tile_count, -1, tile_width, 4)
        _unpack_tiles(tiles, padded)
        return padded[:, : size[1], : size[0]]

    def _release_atlas(self) -> None:
        if self._atlas:
            self._atlas.color_attachments[0].release()
            self._atlas.release()
            self._atlas = None


def _unpack_tiles(tiles: np.ndarray, rgba: np.ndarray) -> None:
    """Copy the blocks of batch.frag to `rgba`, a contiguous array of the same byte count."""
    blocks = tiles.reshape(-1, tiles.shape[-1] // PIXELS_PER_TEXEL, PIXELS_PER_TEXEL)
    rows = blocks.swapaxes(1, 2)
    np.copyto(rgba.reshape(-1).view(TEXEL).reshape(rows.shape), rows)


def _get_tile_size(view_size: tuple[int, int]) -> tuple[int, int]:
    """Return the size in texels. A block of 4x4 pixels is stored in 4x1 texels."""
    column_count, row_count = (-(-side // PIXELS_PER_TEXEL) for side in view_size)
    return column_count * PIXELS_PER_TEXEL, row_count


def _build_instances(views: ViewBatch) -> np.ndarray:
    instances = np.zeros((len(views.frames), 16), np.float32)
    _encode_poses(views.poses, views.size, instances[:, POSE])
    instances[:, TILE] = np.arange(len(instances))
    if views.lighting is not None:
        instances[:, GAIN], instances[:, OFFSET] = views.lighting[:, 0], views.lighting[:, 1] / 255
    if views.exposure_counts is not None:
        instances[:, EXPOSURE_COUNT] = views.exposure_counts
    return instances


def _encode_poses(poses: np.ndarray, size: tuple[int, int], out: np.ndarray) -> None:
    """Write `angles` and `focal_length` of batch.frag. A GPU's own sine is too inaccurate."""
    angles = np.radians(poses[..., :2])
    out[..., 0:2], out[..., 2:4] = np.sin(angles), np.cos(angles)
    out[..., 4] = _compute_focal_lengths(poses, size)


def _compute_focal_lengths(poses: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return size[1] / 2 / np.tan(poses[..., 2] * (np.pi / 360))
