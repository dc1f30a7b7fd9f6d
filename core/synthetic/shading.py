"""OpenGL helpers and lighting shared by the render passes. Row 0 of an image is its top."""

from typing import Any

import moderngl
import numpy as np

from vptz.core.geometry import Camera
from vptz.core.rendering.context import load_program, read_shader_source
from vptz.core.synthetic.schema import SCENE_RADIUS, LightSpec, SceneSpec

# Sampler names by texture unit. A texture stays bound to its unit for the life of the context.
TEXTURE_UNITS = (
    "materials", "shadow_map", "ambient_map", "noise_map", "cube_faces", "cube_depth",
    "distances", "background", "atlas",
)  # fmt: skip
SHADER_INCLUDES = "synthetic/lighting.glsl", "synthetic/panorama.glsl"


def set_uniforms(program: moderngl.Program, **values: Any) -> None:
    """Set the uniforms in `values`, ignoring those that are inactive in `program`."""
    for name, value in values.items():
        uniform = program.get(name, None)
        if isinstance(uniform, moderngl.Uniform):
            if isinstance(value, np.ndarray):
                uniform.write(value.astype("f4").tobytes())
            else:
                uniform.value = value


def create_program(
    context: moderngl.Context, vertex: str, fragment: str, **uniforms: Any
) -> moderngl.Program:
    context.includes.update({name: read_shader_source(name) for name in SHADER_INCLUDES})
    program = load_program(context, f"synthetic/{vertex}.vert", f"synthetic/{fragment}.frag")
    set_uniforms(program, **{name: unit for unit, name in enumerate(TEXTURE_UNITS)}, **uniforms)
    return program


def create_fullscreen_pass(
    context: moderngl.Context, fragment: str, **uniforms: Any
) -> moderngl.VertexArray:
    """Return a vertex array that runs the `fragment` shader once per viewport pixel."""
    triangle = context.vertex_array(create_program(context, "fullscreen", fragment, **uniforms), [])
    triangle.vertices = 3
    return triangle


def create_texture(context: moderngl.Context, image: np.ndarray) -> moderngl.Texture:
    height, width, channels = np.atleast_3d(image).shape
    data_type = "f1" if image.dtype == np.uint8 else "f4"
    return context.texture((width, height), channels, np.ascontiguousarray(image), dtype=data_type)


def bind_texture(name: str, texture: moderngl.Texture | moderngl.TextureArray) -> None:
    texture.use(TEXTURE_UNITS.index(name))


def read_pixels(framebuffer: moderngl.Framebuffer, attachment: int = 0) -> np.ndarray:
    """Return the viewport as an RGBA uint8 array."""
    *_, width, height = framebuffer.viewport
    image = np.empty((height, width, 4), np.uint8)
    framebuffer.read_into(image, framebuffer.viewport, 4, attachment)
    return image


SHADOW_MAP_SIZE = 2048
AMBIENT_MAP_SIZE = 256
LUMA_WEIGHTS = np.array([0.2126, 0.7152, 0.0722])


def compute_ambient_light(light: LightSpec, x: np.ndarray, z: np.ndarray) -> np.ndarray:
    colour = np.tile(light.ambient, (*x.shape, 1))
    for pool in light.pools:
        squared_distance = (x - pool.at[0]) ** 2 + (z - pool.at[1]) ** 2
        weight = np.exp(-((squared_distance / pool.radius**2) ** 1.5))
        colour = colour * (1 + weight[..., None] * (np.array(pool.gain) - 1))
    return colour


class SceneLighting:
    """Sun and ambient light. Render the solids into `shadow_map` before any lit pass."""

    def __init__(self, context: moderngl.Context, scene: SceneSpec) -> None:
        self._light = light = scene.light
        right, up, self.sun_direction = np.array(Camera(light.sun_pan, light.sun_tilt).axes)
        self.world_to_shadow = np.diag([1.0, 1, 1, 1])
        self.world_to_shadow[:3, :3] = np.array([right, up, -self.sun_direction / 2]) / SCENE_RADIUS
        self._depth_texture = context.depth_texture((SHADOW_MAP_SIZE, SHADOW_MAP_SIZE))
        self._depth_texture.repeat_x = self._depth_texture.repeat_y = False
        self._depth_texture.filter = moderngl.LINEAR, moderngl.LINEAR
        self.shadow_map = context.framebuffer(depth_attachment=self._depth_texture)
        self._depth_values: np.ndarray | None = None
        coordinates = np.linspace(-SCENE_RADIUS, SCENE_RADIUS, AMBIENT_MAP_SIZE)
        x, z = np.meshgrid(coordinates, coordinates)
        ambient = create_texture(context, compute_ambient_light(light, x, z).astype("f4"))
        ambient.repeat_x = ambient.repeat_y = False
        bind_texture("ambient_map", ambient)
        bind_texture("shadow_map", self._depth_texture)
        self.uniforms = {
            "camera_position": (0, scene.camera_height, 0),
            "scene_radius": SCENE_RADIUS,
            "sun_direction": self.sun_direction,
            "sun_colour": light.sun,
            "world_to_shadow": self.world_to_shadow.T,
            "bounce": light.bounce,
            "sky_brightness": light.sky,
        }

    def compute_mean_luminance(self, points: np.ndarray) -> float:
        """Return the mean luminance at `points`. A sphere averages 1/4 of the direct sunlight."""
        if self._depth_values is None:
            depth_values = np.frombuffer(self._depth_texture.read(), "f4")
            self._depth_values = depth_values.reshape(SHADOW_MAP_SIZE, -1)
        x, y, depth = (points @ self.world_to_shadow[:3, :3].T / 2 + 0.5).T
        texels = np.array([y, x]) * SHADOW_MAP_SIZE
        rows, columns = texels.clip(0, SHADOW_MAP_SIZE - 1).astype(int)
        sunlit_fraction = np.mean(depth <= self._depth_values[rows, columns])
        ambient = compute_ambient_light(self._light, points[:1, 0], points[:1, 2])[0]
        return float(LUMA_WEIGHTS @ (ambient + sunlit_fraction * np.array(self._light.sun) / 4))
