"""Cubemaps in a 3x2 grid: the ordinary one, and the equi-angular one (EAC)."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from vptz.core.geometry import Camera
from vptz.core.projections.panorama import Panorama
from vptz.core.projections.regions import SAMPLES_PER_SIDE, Frustum, TextureRegion

EAC_PADDING_PIXELS = 2
_RIGHT, _UP, _FRONT = np.eye(3)
_LEFT, _DOWN, _BACK = -np.eye(3)


@dataclass(frozen=True)
class Cubemap(Panorama):
    name = "cubemap"
    shader = "projections/cubemap.glsl"
    # For each face in reading order, the directions of its x axis, its y axis and its centre.
    faces: ClassVar[np.ndarray] = np.array(
        [
            (_BACK, _DOWN, _RIGHT),
            (_FRONT, _DOWN, _LEFT),
            (_RIGHT, _FRONT, _UP),
            (_RIGHT, _BACK, _DOWN),
            (_RIGHT, _DOWN, _FRONT),
            (_LEFT, _DOWN, _BACK),
        ]
    )
    padding: tuple[float, float] = (0.0, 0.0)  # as fractions of the frame's width and height

    def get_pixels_per_radian(self, width: int, height: int) -> float:
        return max(width / 6, height / 4)

    def get_shader_constants(self, width: int, height: int) -> dict[str, tuple[float, ...]]:
        constants = super().get_shader_constants(width, height)
        constants |= {"FRAME_SIZE": (width, height), "PADDING": self.padding}
        return constants if any(self.padding) else {**constants, "BLENDS_EDGES": ()}

    def compute_regions(self, camera: Camera) -> tuple[TextureRegion, ...]:
        corners = Frustum(camera, self.rotation).sample_border()[:, ::SAMPLES_PER_SIDE]
        regions = []
        for index, polygon in enumerate((self.faces @ corners).swapaxes(1, 2).tolist()):
            if points := _clip_to_face(polygon):
                xs, ys = zip(*points, strict=True)
                left, top = self._convert_face_point(index, min(xs), min(ys))
                right, bottom = self._convert_face_point(index, max(xs), max(ys))
                regions.append(TextureRegion(*map(float, (left, right, top, bottom))))
        return tuple(regions)

    def project_to_frame(self, directions: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        indices = (self.faces[:, 2].astype(directions.dtype) @ directions).argmax(axis=0)
        points = np.empty((2, len(indices)), directions.dtype)
        limit = 1 - max(3 / size[0], 2 / size[1])  # the centre of a face's outermost texel
        for index, axes in enumerate(self.faces):
            columns = np.flatnonzero(indices == index)
            x, y, depth = axes @ directions[:, columns]
            x, y = (x / depth).clip(-limit, limit), (y / depth).clip(-limit, limit)
            points[:, columns] = self._convert_face_point(index, x, y)
        return points

    def _convert_face_point(
        self, index: int, x: float | np.ndarray, y: float | np.ndarray
    ) -> tuple:
        """Return the frame coordinates of a point on face `index`, where both run from -1 to 1."""
        return (
            (index % 3 + 0.5) / 3 + x * (1 / 6 - self.padding[0]),
            (index // 3 + 0.5) / 2 + y * (1 / 4 - self.padding[1]),
        )


@dataclass(frozen=True)
class EquiAngularCubemap(Cubemap):
    """`padding` surrounds each row of three faces, which is continuous."""

    name = "eac"
    shader = "projections/eac.glsl"
    faces = np.array(
        [
            (_FRONT, _DOWN, _LEFT),
            (_RIGHT, _DOWN, _FRONT),
            (_BACK, _DOWN, _RIGHT),
            (_BACK, _LEFT, _DOWN),
            (_UP, _LEFT, _BACK),
            (_FRONT, _LEFT, _UP),
        ]
    )

    def get_pixels_per_radian(self, width: int, height: int) -> float:
        return max(width / 3, height / 2) / (math.pi / 2)

    def _convert_face_point(
        self, index: int, x: float | np.ndarray, y: float | np.ndarray
    ) -> tuple:
        x, y = np.arctan(x) * (2 / math.pi), np.arctan(y) * (2 / math.pi)
        return (
            0.5 + (index % 3 - 1 + x) * (1 - 2 * self.padding[0]) / 3,
            (index // 3 + 0.5) / 2 + y * (1 / 2 - 2 * self.padding[1]),
        )


def _clip_to_face(polygon: list[list[float]]) -> list[tuple[float, float]]:
    """Return the face coordinates of the part of `polygon` on a face (Sutherland-Hodgman).

    The vertices are in the face's axes. The face is enlarged to include the texels that blending
    reads across an edge, for faces of 50 pixels or more.
    """
    for axis, sign in (0, 1), (0, -1), (1, 1), (1, -1):
        distances = [1.02 * vertex[2] - sign * vertex[axis] for vertex in polygon]
        if max(distances) <= 0:
            return []
        if min(distances) > 0:
            continue
        clipped = []
        for index, (vertex, distance) in enumerate(zip(polygon, distances, strict=True)):
            if (distance > 0) != (distances[index - 1] > 0):
                fraction = distance / (distance - distances[index - 1])
                pairs = zip(vertex, polygon[index - 1], strict=True)
                clipped.append([start + fraction * (end - start) for start, end in pairs])
            if distance > 0:
                clipped.append(vertex)
        polygon = clipped
    return [(min(max(x / z, -1), 1), min(max(y / z, -1), 1)) for x, y, z in polygon]
