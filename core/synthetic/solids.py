"""Primitive meshes, and the builder that instantiates them as solids.

Lengths are in metres, and the floor is at y = 0. A primitive is a triangle list that fills the unit
cube whose bottom face is centred on the origin. A vertex has a position, a normal, texture
coordinates and, for each of u and v, the weights of the solid's three sizes that give its length.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partialmethod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from vptz.core.geometry import Vector
from vptz.core.synthetic.textures import MATERIALS, parse_colour

X, Y, Z = np.eye(3)


def _triangulate_grid(grid: np.ndarray) -> np.ndarray:
    a, b, c, d = grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=2).reshape(-1, grid.shape[-1])


def _build_quad(
    centre: np.ndarray, right: np.ndarray, down: np.ndarray, normal: np.ndarray
) -> np.ndarray:
    vertices = [
        [*(centre + (u - 0.5) * right + (v - 0.5) * down), *normal, u, v, *abs(right), *abs(down)]
        for v, u in itertools.product((0, 1), repeat=2)
    ]
    return _triangulate_grid(np.reshape(vertices, (2, 2, -1)))


def _build_box() -> np.ndarray:
    faces = (-Z, X, -Y), (Z, -X, -Y), (X, Z, -Y), (-X, -Z, -Y), (Y, X, -Z), (-Y, X, Z)
    return np.concatenate(
        [_build_quad((Y + normal) / 2, right, down, normal) for normal, right, down in faces]
    )


def _revolve_profile(profile: list[tuple[float, float, float]], segment_count: int) -> np.ndarray:
    """Revolve `profile` about y. Its rows are (radius, y, normal elevation), top to bottom."""
    vertices = []
    u_values = np.linspace(0, 1, segment_count + 1)
    for (radius, y, elevation), u in itertools.product(profile, u_values):
        radial = np.sin(2 * np.pi * u) * X - np.cos(2 * np.pi * u) * Z
        normal = radial * np.cos(elevation) + Y * np.sin(elevation)
        vertices.append([*(radial * radius + Y * y), *normal, u, 1 - y + radius, *(np.pi * X), *Y])
    return _triangulate_grid(np.reshape(vertices, (len(profile), segment_count + 1, -1)))


def _build_cylinder() -> np.ndarray:
    up = np.pi / 2
    return _revolve_profile([(0, 1, up), (0.5, 1, up), (0.5, 1, 0), (0.5, 0, 0), (0, 0, -up)], 16)


def _build_cone() -> np.ndarray:
    return _revolve_profile([(0, 1, 1), (0.5, 0, 1), (0.5, 0, -1.5), (0, 0, -1.5)], 8)


def _build_sphere() -> np.ndarray:
    elevations = np.linspace(np.pi / 2, -np.pi / 2, 7)
    profile = [(np.cos(angle) / 2, (1 + np.sin(angle)) / 2, angle) for angle in elevations]
    return _revolve_profile(profile, 10)


def _build_foliage(leaf_count: int = 260) -> np.ndarray:
    """Return random triangles, densest near the surface of a sphere."""
    rng = np.random.default_rng(0)
    radial = rng.normal(size=(leaf_count, 1, 3))
    radial /= np.linalg.norm(radial, axis=2, keepdims=True)
    centres = Y / 2 + radial * rng.uniform(0.15, 0.48, (leaf_count, 1, 1))
    corners = centres + rng.uniform(-0.075, 0.075, (leaf_count, 3, 3))
    normals = radial + Y / 2 + rng.normal(0, 0.5, radial.shape)
    uv = rng.random((leaf_count, 1, 2))
    attributes = np.concatenate([normals, uv, np.tile([*X, *Y], (leaf_count, 1, 1))], axis=2)
    vertices = np.concatenate([corners, attributes.repeat(3, axis=1)], axis=2)
    return vertices.reshape(leaf_count * 3, -1)


# In draw order: boxes occlude least and cover the largest area, so they are drawn last.
PRIMITIVES = {
    "foliage": _build_foliage,
    "ball": _build_sphere,
    "cone": _build_cone,
    "cylinder": _build_cylinder,
    "box": _build_box,
}


class Solid(NamedTuple):
    shape: str
    base: Vector  # centre of the bottom face
    size: Vector
    yaw: float  # radians about y, clockwise from above
    pitch: float  # radians; positive tilts the top towards +z
    colour: Vector
    layer: int  # index into the texture array
    tile_size: float
    gloss: float
    emission: float


class SolidBuilder:
    """Collects solids, which are specified in a prop's local coordinates (front towards -z)."""

    def __init__(self, rng: Generator) -> None:
        self.rng = rng
        self.solids: list[Solid] = []
        self.layers: dict[tuple[str, int], int] = {}  # (material, variant) -> texture layer
        self._use_counts: Counter[str] = Counter()
        self._origin, self._yaw = (0.0, 0.0, 0.0), 0.0

    @contextmanager
    def push_transform(self, offset: Vector, yaw: float = 0) -> Iterator[None]:
        """Move the local origin by `offset` and rotate it by `yaw` degrees, within the block."""
        previous = self._origin, self._yaw
        self._origin, self._yaw = self._to_world(offset), self._yaw + math.radians(yaw)
        yield
        self._origin, self._yaw = previous

    def add_solid(
        self,
        shape: str,
        base: Vector,
        size: Vector,
        colour: str = "#ffffff",
        material: str = "plain",
        *,
        yaw: float = 0,
        pitch: float = 0,
        emission: float = 0,
        brightness: float = 1,
    ) -> None:
        properties = MATERIALS[material]
        self._use_counts[material] += 1
        variant = material, self._use_counts[material] % properties.variant_count
        layer = self.layers.setdefault(variant, len(self.layers))
        yaw, pitch = self._yaw + math.radians(yaw), math.radians(pitch)
        red, green, blue = parse_colour(colour) * brightness
        geometry = shape, self._to_world(base), size, yaw, pitch
        surface = (red, green, blue), layer, properties.tile_size, properties.gloss, emission
        self.solids.append(Solid(*geometry, *surface))

    add_box = partialmethod(add_solid, "box")
    add_cylinder = partialmethod(add_solid, "cylinder")

    def _to_world(self, point: Vector) -> Vector:
        (x, y, z), (origin_x, origin_y, origin_z) = point, self._origin
        cos, sin = math.cos(self._yaw), math.sin(self._yaw)
        return origin_x + cos * x + sin * z, origin_y + y, origin_z - sin * x + cos * z
