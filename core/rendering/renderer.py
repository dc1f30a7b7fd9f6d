"""Owns an OpenGL context's rendering state, and draws a frame on a sphere for display."""

import math
from functools import lru_cache
from typing import Self

import moderngl
import numpy as np
from pyrr import matrix44

from vptz.core.geometry import Camera, compute_unit_vector
from vptz.core.interfaces import ViewRequest
from vptz.core.projections import EQUIRECTANGULAR, Projection
from vptz.core.rendering.batch_renderer import BatchRenderer
from vptz.core.rendering.context import create_headless_context, get_uniform
from vptz.core.rendering.frame_cache import CurrentFrame
from vptz.core.rendering.textures import FrameTextures
from vptz.core.rendering.view_batch import ViewBatch
from vptz.core.video.frame_source import Frame


class Renderer:
    """Renders views of the uploaded frame, in `context` or in its own headless context.

    Framebuffers are written top row first, the order that images and imgui use.
    """

    def __init__(self, context: moderngl.Context | None = None) -> None:
        self._owns_context = context is None
        self.context = context or create_headless_context()
        self._vertex_arrays: dict[tuple, moderngl.VertexArray] = {}
        with self.context:
            # Longitude and latitude are computed per fragment, so a coarse mesh is exact.
            self._mesh = self.context.buffer(build_sphere_mesh(4, 2))
            self.name: str = self.context.info["GL_RENDERER"]
            self.max_texture_size: int = self.context.info["GL_MAX_TEXTURE_SIZE"]
            self.current_frame = CurrentFrame(self.context)
            self.batch_renderer = BatchRenderer(self.context)

    def upload_frame(self, frame: Frame, projection: Projection = EQUIRECTANGULAR) -> None:
        """Set the frame to render, and its projection."""
        with self.context:
            self.current_frame.set_frame(frame, projection)

    def draw_view(
        self, camera: Camera, target: moderngl.Framebuffer, antialias: bool = False
    ) -> None:
        """Draw the view of `camera` into `target`, which remains bound."""
        with self.context:
            textures = self.current_frame.upload_regions(camera)
            vertex_array = self._get_vertex_array(textures, antialias)
            program = vertex_array.program
            get_uniform(program, "view_projection").write(compute_view_projection(camera))
            if antialias:
                program["sample_count"] = int(textures.compute_sample_counts(camera.focal))
            textures.bind_units()
            target.use()
            self.context.enable_only(moderngl.NOTHING)
            vertex_array.render()

    def render(self, camera: Camera, antialias: bool = False) -> np.ndarray:
        """Return the view of `camera` as a new BGR array."""
        views = ViewBatch.from_requests([ViewRequest(0, camera, antialias)])
        return self.batch_renderer.render_images(
            views, lambda _: [(self.current_frame.upload_regions(camera), slice(None), 0)]
        )[0]

    def release(self) -> None:
        with self.context:
            for vertex_array in self._vertex_arrays.values():
                vertex_array.program.release()
                vertex_array.release()
            self.batch_renderer.release()
            self.current_frame.release()
            self._mesh.release()
        if self._owns_context:
            self.context.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def _get_vertex_array(self, textures: FrameTextures, antialias: bool) -> moderngl.VertexArray:
        key = textures.program_key, antialias
        if key not in self._vertex_arrays:
            program = textures.load_program("sphere.vert", "view.frag", ANTIALIAS=int(antialias))
            self._vertex_arrays[key] = self.context.vertex_array(program, self._mesh, "position")
        return self._vertex_arrays[key]


def build_sphere_mesh(column_count: int, row_count: int) -> np.ndarray:
    """Return the unit sphere as float32 vertices, three per triangle."""
    cell = (0, 0), (1, 0), (1, 1), (0, 0), (1, 1), (0, 1)
    vertices = [
        compute_unit_vector(
            (column + right) % column_count * 360 / column_count, (row + up) * 180 / row_count - 90
        )
        for column in range(column_count)
        for row in range(row_count)
        for right, up in cell
    ]
    return np.array(vertices).round(12).astype("f4")  # rounding merges the pole vertices


def compute_view_projection(camera: Camera) -> np.ndarray:
    """Return the world-to-clip matrix for row vectors, the convention of pyrr."""
    right, up, forward = camera.axes
    view = np.identity(4)
    view[:3, :3] = np.array([right, up, forward]).T * (1, -1, -1)  # top row first; looking down -z
    return (view @ _compute_projection_matrix(camera.fov, camera.width / camera.height)).astype(
        "f4"
    )


@lru_cache(maxsize=16)
def _compute_projection_matrix(fov: float, aspect: float) -> np.ndarray:
    # The near plane's corners must stay inside the mesh, however wide the view.
    near = 0.4 / math.hypot(1, math.tan(math.radians(fov) / 2) * math.hypot(1, aspect))
    return matrix44.create_perspective_projection(fov, aspect, near, 2.0)
