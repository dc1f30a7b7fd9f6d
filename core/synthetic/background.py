"""Render the static background once: six cube faces, resampled to an equirectangular image."""

import math
from typing import NamedTuple

import cv2
import moderngl
import numpy as np
from numpy.random import Generator

from vptz.core.geometry import Camera
from vptz.core.synthetic.schema import SceneSpec
from vptz.core.synthetic.shading import (
    SceneLighting,
    bind_texture,
    create_fullscreen_pass,
    create_program,
    create_texture,
    read_pixels,
    set_uniforms,
)
from vptz.core.synthetic.solids import PRIMITIVES, Solid, SolidBuilder
from vptz.core.synthetic.textures import MATERIALS, TEXTURE_SHAPE, generate_noise, to_uint8
from vptz.core.synthetic.world import SyntheticWorld

CUBE_FACE_DIRECTIONS = (0, 0), (90, 0), (180, 0), (-90, 0), (0, 90), (0, -90)
FACE_ZOOM = 0.99  # adds a margin, so that filtering never samples the adjacent face
MAX_FACE_SIZE = 2730  # three faces fit the width of an 8192-pixel texture
NEAR_PLANE, FAR_PLANE = 0.2, 400.0
TEXTURE_RANGE = 1.5  # the texture value that is stored as 255


class BakedBackground(NamedTuple):
    image: np.ndarray  # RGBA; alpha is the fraction of the pixel value that remains in shadow
    distances: np.ndarray  # metres


def bake_background(
    context: moderngl.Context, world: SyntheticWorld, lighting: SceneLighting
) -> BakedBackground:
    """Render the background and the shadow map; bind the `background` and `distances` samplers."""
    scene, builder = world.scene, world.builder
    _upload_materials(context, builder, world.create_rng("surfaces"))
    context.enable_only(moderngl.DEPTH_TEST)
    lighting.shadow_map.use()
    lighting.shadow_map.clear()
    program = create_program(context, "solid", "depth", view_projection=lighting.world_to_shadow.T)
    for batch in _create_batches(context, builder, program):
        batch.render()
    faces = _render_cube_faces(context, scene, builder, lighting)
    context.enable_only(moderngl.NOTHING)
    background = _resample_to_panorama(context, scene.width)
    for attachment in (*faces.color_attachments, faces.depth_attachment, faces):
        attachment.release()
    _apply_ambient_occlusion(context, background.image)
    bind_texture("background", create_texture(context, background.image))
    return background


def _upload_materials(context: moderngl.Context, builder: SolidBuilder, rng: Generator) -> None:
    layers = np.zeros((len(builder.layers), *TEXTURE_SHAPE, 4), np.uint8)
    for (material, _), layer in builder.layers.items():
        layers[layer, ..., :3] = to_uint8(MATERIALS[material].paint(rng) / TEXTURE_RANGE)
    materials = context.texture_array((*TEXTURE_SHAPE, len(layers)), 4, layers)
    materials.build_mipmaps()
    materials.filter = moderngl.LINEAR_MIPMAP_NEAREST, moderngl.LINEAR
    bind_texture("materials", materials)
    noise = generate_noise(rng, (512, 512), 6, 6, 7)
    bind_texture("noise_map", create_texture(context, to_uint8(0.5 + 0.13 * noise)))


def _create_batches(
    context: moderngl.Context, builder: SolidBuilder, program: moderngl.Program
) -> list[moderngl.VertexArray]:
    """Return one instanced vertex array per primitive in use."""
    batches = []
    for name, build_primitive in PRIMITIVES.items():
        solids = [solid for solid in builder.solids if solid.shape == name]
        if not solids:
            continue
        # Small solids usually occlude large ones, so drawing them first reduces overdraw.
        solids.sort(key=_get_largest_face_area)
        vertices = context.buffer(build_primitive().astype("f4"))
        instances = context.buffer(np.array([_pack_instance(solid) for solid in solids], "f4"))
        content = [
            (vertices, "3f 3f 2f 3f 3f", "position", "normal", "uv", "u_weights", "v_weights"),
            (instances, "3f 3f 2f 3f 4f/i", "base", "size", "angles", "colour", "material"),
        ]
        batch = context.vertex_array(program, content, skip_errors=True)
        batch.instances = len(solids)
        batches.append(batch)
    return batches


def _pack_instance(solid: Solid) -> tuple[float, ...]:
    material = solid.layer, solid.tile_size, solid.gloss, solid.emission
    return *solid.base, *solid.size, solid.yaw, solid.pitch, *solid.colour, *material


def _get_largest_face_area(solid: Solid) -> float:
    return math.prod(sorted(solid.size)[1:])


def _render_cube_faces(
    context: moderngl.Context, scene: SceneSpec, builder: SolidBuilder, lighting: SceneLighting
) -> moderngl.Framebuffer:
    face_size = min(round(scene.width / math.pi * scene.samples**0.5 * 0.8), MAX_FACE_SIZE)
    size = 3 * face_size, 2 * face_size
    colour, depth = context.texture(size, 4), context.depth_texture(size)
    depth.compare_func, depth.filter = "", (moderngl.NEAREST, moderngl.NEAREST)
    framebuffer = context.framebuffer(colour, depth)
    framebuffer.use()
    framebuffer.clear()
    program = create_program(
        context, "solid", "solid", texture_range=TEXTURE_RANGE, **lighting.uniforms
    )
    batches = _create_batches(context, builder, program)
    sky = create_fullscreen_pass(context, "sky", zoom=FACE_ZOOM, **lighting.uniforms)
    depth_range = FAR_PLANE - NEAR_PLANE
    projection = np.diag([FACE_ZOOM, FACE_ZOOM, (FAR_PLANE + NEAR_PLANE) / depth_range, 0])
    projection[2, 3], projection[3, 2] = -2 * FAR_PLANE * NEAR_PLANE / depth_range, 1
    for index, direction in enumerate(CUBE_FACE_DIRECTIONS):
        axes = np.array(Camera(*direction).axes)
        view = np.eye(4)
        view[:3, :3], view[:3, 3] = axes, -axes[:, 1] * scene.camera_height
        row, column = divmod(index, 3)
        framebuffer.viewport = column * face_size, row * face_size, face_size, face_size
        set_uniforms(program, view_projection=(projection @ view).T)
        set_uniforms(sky.program, axes=axes)
        for batch in (*batches, sky):
            batch.render()
    bind_texture("cube_faces", colour)
    bind_texture("cube_depth", depth)
    return framebuffer


def _resample_to_panorama(context: moderngl.Context, width: int) -> BakedBackground:
    size = width, width // 2
    distances = context.texture(size, 1, dtype="f4")
    distances.filter, distances.repeat_y = (moderngl.NEAREST, moderngl.NEAREST), False
    framebuffer = context.framebuffer([context.texture(size, 4), distances])
    framebuffer.use()
    uniforms = {"panorama_size": size, "zoom": FACE_ZOOM, "near": NEAR_PLANE, "far": FAR_PLANE}
    create_fullscreen_pass(context, "cube_to_panorama", **uniforms).render()
    bind_texture("distances", distances)
    distance_map = np.frombuffer(distances.read(), "f4").reshape(size[::-1])
    return BakedBackground(read_pixels(framebuffer), distance_map)


def _apply_ambient_occlusion(context: moderngl.Context, image: np.ndarray) -> None:
    """Darken `image` in place, weighted by alpha so that direct sunlight is unaffected."""
    height, width, _ = image.shape
    framebuffer = context.simple_framebuffer((width // 2, height // 2))
    framebuffer.use()
    create_fullscreen_pass(context, "ambient_occlusion", panorama_size=(width, height)).render()
    occlusion = cv2.extractChannel(read_pixels(framebuffer), 0)
    occlusion = cv2.resize(cv2.blur(occlusion, (4, 4)), (width, height))
    gain = 255 - cv2.multiply(occlusion, cv2.extractChannel(image, 3), scale=1 / 255)
    cv2.multiply(image, cv2.merge([gain, gain, gain, np.full_like(gain, 255)]), image, 1 / 255)
