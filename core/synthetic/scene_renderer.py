"""Render frames by compositing people and their shadows over the baked background."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import moderngl
import numpy as np

from vptz.core.synthetic.animation import Actor, BodyPose
from vptz.core.synthetic.background import bake_background
from vptz.core.synthetic.shading import (
    SceneLighting,
    bind_texture,
    create_fullscreen_pass,
    create_program,
    create_texture,
    read_pixels,
    set_uniforms,
)
from vptz.core.synthetic.world import SyntheticWorld

CONTACT_RADIUS = 0.7  # metres; radius of the contact shadow under a person
SHADOW_RESOLUTION = 0.024  # metres; sufficient for soft shadows
BLUR_SIGMA = 0.5  # pixels; matches the sharpness of the background
_UNIT_CIRCLE = np.array([(np.cos(angle), 0, np.sin(angle)) for angle in np.arange(8) * np.pi / 4])


class PanoramaRegion(NamedTuple):
    """A pixel rectangle with even coordinates. It may wrap around the right edge."""

    x: int
    y: int
    width: int
    height: int

    def split_at_seam(self, panorama_width: int) -> Iterator[tuple[tuple[slice, slice], slice]]:
        """Yield the panorama slices and the region's column slice for each side of the seam."""
        rows = slice(self.y, self.y + self.height)
        left_width = min(self.width, panorama_width - self.x)
        yield (rows, slice(self.x, self.x + left_width)), slice(0, left_width)
        if left_width < self.width:
            yield (rows, slice(0, self.width - left_width)), slice(left_width, None)


def project_to_panorama(rays: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return pixel (x, y). x is unwrapped across the seam, relative to the first ray."""
    x, y, z = rays.T
    pans = np.arctan2(x, z)
    pans = pans[0] + (pans - pans[0] + np.pi) % (2 * np.pi) - np.pi
    tilts = np.arctan2(y, np.hypot(x, z))
    return (pans / (2 * np.pi) + 0.5) * width, (0.25 - tilts / (2 * np.pi)) * width


def get_bounding_region(rays: np.ndarray, width: int) -> PanoramaRegion:
    x, y = project_to_panorama(rays, width)
    left, right = int(x.min() // 2) * 2 - 2, int(x.max() // 2) * 2 + 4
    top, bottom = max(int(y.min() // 2) * 2 - 2, 0), min(int(y.max() // 2) * 2 + 4, width // 2)
    return PanoramaRegion(left % width, top, min(right - left, width), bottom - top)


class SceneRenderer:
    """Renders into `image`. Requires exclusive use of `context`, which must be current."""

    def __init__(self, context: moderngl.Context, world: SyntheticWorld) -> None:
        scene = world.scene
        self._context, self._width, self._sample_count = context, scene.width, scene.samples
        self.camera_position = np.array([0, scene.camera_height, 0], "f4")
        self.lighting = SceneLighting(context, scene)
        self.background = bake_background(context, world, self.lighting)
        self.image = self.background.image.copy()  # RGBA; alpha is unused
        self.dirty_regions: list[PanoramaRegion] = []  # where `image` differs from the background
        uniforms = self.lighting.uniforms | {"panorama_size": (scene.width, scene.width // 2)}
        self._shadow_pass = create_fullscreen_pass(context, "shadow", **uniforms)
        self._program = create_program(
            context, "person", "person", sample_count=scene.samples, **uniforms
        )
        self._gpu_meshes = [self._upload_actor(actor) for actor in world.actors]
        self._framebuffers: dict[tuple[int, ...], moderngl.Framebuffer] = {}

    def render_frame(self, poses: list[BodyPose]) -> None:
        for region in self.dirty_regions:
            for slices, _ in region.split_at_seam(self._width):
                self.image[slices] = self.background.image[slices]
        self._context.enable_only(moderngl.NOTHING)
        self.dirty_regions = [self._draw_shadow(pose) for pose in poses]
        self._context.enable_only(moderngl.DEPTH_TEST | moderngl.CULL_FACE)
        self._context.front_face = "cw"
        for index in np.argsort([-np.hypot(*pose.ground_position) for pose in poses]):
            self.dirty_regions.append(self._draw_person(poses[index], *self._gpu_meshes[index]))

    def _upload_actor(
        self, actor: Actor
    ) -> tuple[moderngl.VertexArray, moderngl.Buffer, moderngl.Texture]:
        context, mesh = self._context, actor.mesh
        vertex_buffer = context.buffer(reserve=3 * mesh.points.nbytes, dynamic=True)
        content = [
            (vertex_buffer, "3f 3f 3f", "position", "displacement", "normal"),
            (context.buffer(mesh.uv), "2f", "uv"),
        ]
        index_buffer = context.buffer(mesh.triangles.astype("i4"))
        vertex_array = context.vertex_array(self._program, content, index_buffer)
        atlas = create_texture(context, cv2.cvtColor(actor.texture, cv2.COLOR_RGB2RGBA))
        atlas.build_mipmaps(max_level=2)
        atlas.filter = moderngl.LINEAR_MIPMAP_NEAREST, moderngl.LINEAR
        return vertex_array, vertex_buffer, atlas

    def _bind_framebuffer(self, width: int, height: int) -> moderngl.Framebuffer:
        """Bind a cached power-of-two framebuffer: clearing a large one costs more than the draw."""
        size = 1 << width.bit_length(), 1 << height.bit_length()
        if size not in self._framebuffers:
            self._framebuffers[size] = self._context.simple_framebuffer(size)
        framebuffer = self._framebuffers[size]
        framebuffer.viewport = 0, 0, width, height
        framebuffer.use()
        return framebuffer

    def _draw_shadow(self, pose: BodyPose) -> PanoramaRegion:
        endpoints, sun = pose.capsules.reshape(-1, 4)[:, :3], self.lighting.sun_direction
        projected = endpoints - sun * endpoints[:, 1:2] / sun[1]
        ground_position = np.insert(pose.ground_position, 1, 0)
        outline = [
            endpoints,
            ground_position + 1.1 * CONTACT_RADIUS * _UNIT_CIRCLE,
            (projected[:, None] + 0.25 * _UNIT_CIRCLE).reshape(-1, 3),
        ]
        region = get_bounding_region(np.concatenate(outline) - self.camera_position, self._width)
        pixels_per_metre = self._width / (2 * np.pi * np.hypot(*pose.ground_position))
        downscale = max(2, int(SHADOW_RESOLUTION * pixels_per_metre))
        framebuffer = self._bind_framebuffer(
            region.width // downscale + 1, region.height // downscale + 1
        )
        set_uniforms(
            self._shadow_pass.program,
            region=region,
            capsules=pose.capsules,
            contact_disc=(*pose.ground_position, CONTACT_RADIUS),
        )
        self._shadow_pass.render()
        gain = cv2.resize(read_pixels(framebuffer), region[2:])
        for slices, columns in region.split_at_seam(self._width):
            cv2.multiply(self.image[slices], gain[:, columns], self.image[slices], 1 / 255)
        return region

    def _draw_person(
        self,
        pose: BodyPose,
        vertex_array: moderngl.VertexArray,
        vertex_buffer: moderngl.Buffer,
        atlas: moderngl.Texture,
    ) -> PanoramaRegion:
        half_displacement = pose.displacement / 2
        swept = np.concatenate([pose.points - half_displacement, pose.points + half_displacement])
        region = get_bounding_region(swept - self.camera_position, self._width)
        framebuffer = self._bind_framebuffer(region.width, region.height * self._sample_count)
        framebuffer.clear()
        vertex_buffer.write(np.hstack([pose.points, pose.displacement, pose.normals]))
        bind_texture("atlas", atlas)
        set_uniforms(self._program, region=region)
        vertex_array.render(instances=self._sample_count)
        samples = read_pixels(framebuffer).reshape(self._sample_count, region.height, -1, 4)
        total = samples.sum(axis=0, dtype="u2")
        mean = cv2.convertScaleAbs(total, alpha=1 / self._sample_count)
        sprite = cv2.GaussianBlur(mean, (3, 3), BLUR_SIGMA)
        transparency = cv2.cvtColor(255 - sprite[..., 3], cv2.COLOR_GRAY2RGBA)
        for slices, columns in region.split_at_seam(self._width):
            attenuated = cv2.multiply(self.image[slices], transparency[:, columns], scale=1 / 255)
            cv2.add(attenuated, sprite[:, columns], self.image[slices])
        return region
