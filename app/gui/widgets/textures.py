"""Render targets that panels display, redrawn only when their content changes."""

from dataclasses import replace
from typing import Any

import moderngl
import numpy as np
from imgui_bundle import imgui

from vptz.core.geometry import Camera
from vptz.core.projections import Projection
from vptz.core.rendering.context import load_program
from vptz.core.rendering.renderer import Renderer
from vptz.core.video.frame_source import Frame

PixelSize = tuple[int, int]
OVERVIEW_SHADERS = "map.frag", "globe.frag"


class RenderTarget:
    """A texture and its framebuffer. The owner compares `content_key` to skip redrawing."""

    def __init__(self) -> None:
        self.content_key: Any = None
        self.texture: moderngl.Texture | None = None
        self._framebuffer: moderngl.Framebuffer | None = None

    def get_framebuffer(self, context: moderngl.Context, size: PixelSize) -> moderngl.Framebuffer:
        if self._framebuffer is None or self._framebuffer.size != size:
            self.release()
            self.texture = context.texture(size, 4)
            self.texture.repeat_x = self.texture.repeat_y = False
            self._framebuffer = context.framebuffer(self.texture)
        return self._framebuffer

    def release(self) -> None:
        if self.texture and self._framebuffer:
            self.texture.release()
            self._framebuffer.release()
        self.texture = self._framebuffer = self.content_key = None


class TextureRenderer:
    """Draws into render targets, in the window's OpenGL context."""

    renderer: Renderer

    def attach_context(self, context: moderngl.Context) -> None:
        self.context, self.renderer = context, Renderer(context)
        corners = context.buffer(np.array([-1, -1, 3, -1, -1, 3], "f4"))
        self._quads = {
            name: context.vertex_array(load_program(context, "fill.vert", name), corners, "corner")
            for name in OVERVIEW_SHADERS
        }
        # Drivers compile shaders on first use, which would otherwise stall input later.
        source, target = RenderTarget(), RenderTarget()
        self.upload_pixels(source, np.zeros((3, 3, 4), np.uint8))
        for name in OVERVIEW_SHADERS:
            self.run_shader(target, (3, 3), name, source)
        source.release()
        target.release()

    def render_view(
        self,
        render_target: RenderTarget,
        frame: Frame,
        projection: Projection,
        camera: Camera,
        size: PixelSize,
        antialias: bool,
    ) -> None:
        self.renderer.upload_frame(frame, projection)
        resized_camera = replace(camera, width=size[0], height=size[1])
        self.renderer.draw_view(
            resized_camera, render_target.get_framebuffer(self.context, size), antialias
        )

    def run_shader(
        self,
        render_target: RenderTarget,
        size: PixelSize,
        shader: str,
        source: RenderTarget,
        **uniforms: Any,
    ) -> None:
        """Run a fragment shader that samples `source`, over all of `render_target`."""
        quad = self._quads[shader]
        for name, value in uniforms.items():
            quad.program[name] = tuple(np.ravel(value, order="F")) if np.ndim(value) else value
        render_target.get_framebuffer(self.context, size).use()
        assert source.texture
        source.texture.use(0)
        self.context.enable_only(moderngl.NOTHING)
        quad.render()

    def upload_pixels(self, render_target: RenderTarget, rgba: np.ndarray) -> None:
        render_target.get_framebuffer(self.context, (rgba.shape[1], rgba.shape[0]))
        assert render_target.texture
        render_target.texture.write(np.ascontiguousarray(rgba))

    def read_window(self) -> np.ndarray:
        """Return the window as RGB. Valid only between drawing and the buffer swap."""
        width, height = to_device_pixels(*imgui.get_io().display_size)
        pixels = self.context.screen.read((0, 0, width, height))
        return np.frombuffer(pixels, np.uint8).reshape(height, width, 3)[::-1]


def to_device_pixels(width: float, height: float) -> PixelSize:
    """Convert imgui units to framebuffer pixels, which differ on HiDPI displays."""
    scale = imgui.get_io().display_framebuffer_scale
    return max(1, round(width * scale.x)), max(1, round(height * scale.y))
