"""The equirectangular projection, of the full sphere or of a crop."""

import math
from dataclasses import dataclass

import numpy as np

from vptz.core.geometry import Camera
from vptz.core.projections.base import Parameters
from vptz.core.projections.panorama import LEVEL, Panorama
from vptz.core.projections.regions import Frustum, TextureRegion

Coverage = tuple[float, float, float, float]  # the minimum and maximum pan, then tilt, in degrees
FULL_SPHERE = -180.0, 180.0, -90.0, 90.0
POLES = np.array([[0, 0], [1, -1], [0, 0]])


@dataclass(frozen=True)
class Equirectangular(Panorama):
    name = "equirectangular"
    shader = "projections/equirectangular.glsl"
    coverage: Coverage = FULL_SPHERE

    @property
    def is_wrapped(self) -> bool:
        return self._crop[2] >= 1

    @property
    def _crop(self) -> tuple[float, float, float, float]:
        """The left, top, width and height of `coverage`, as fractions of the sphere."""
        left, right, bottom, top = self.coverage
        return (left / 360 + 0.5) % 1, 0.5 - top / 180, (right - left) / 360, (top - bottom) / 180

    def get_parameters(self) -> Parameters:
        return {} if self == EQUIRECTANGULAR else super().get_parameters()

    def get_pixels_per_radian(self, width: int, height: int) -> float:
        return max(width / self._crop[2] / math.tau, height / self._crop[3] / math.pi)

    def get_shader_constants(self, width: int, height: int) -> dict[str, tuple[float, ...]]:
        constants = super().get_shader_constants(width, height)
        return constants if self.coverage == FULL_SPHERE else {**constants, "CROP": self._crop}

    def compute_regions(self, camera: Camera) -> tuple[TextureRegion, ...]:
        if self.orientation == LEVEL:
            region = TextureRegion.from_camera(camera)
        else:
            region = _compute_sphere_region(Frustum(camera, self.rotation))
        if self.coverage == FULL_SPHERE:
            return (region,)
        left, top, width, height = self._crop
        rows = max((region.top - top) / height, 0), min((region.bottom - top) / height, 1)
        spans = (
            (max((region.left - start) / width, 0), min((region.right - start) / width, 1))
            for start in (left - 2, left - 1, left, left + 1)
        )
        return tuple(
            TextureRegion(*span, *rows) for span in spans if span[0] < span[1] and rows[0] < rows[1]
        )

    def project_to_frame(self, directions: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        left, top, width, height = self._crop
        u, v = _project_to_sphere(directions)
        points = np.array([(u - left) % 1 / width, (v - top) / height])
        return np.where((abs(points - 0.5) <= 0.5).all(axis=0), points, np.nan)


EQUIRECTANGULAR = Equirectangular()


def _project_to_sphere(directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    x, y, z = directions
    return 0.5 + np.arctan2(x, z) / math.tau, 0.5 - np.arctan2(y, np.hypot(x, z)) / math.pi


def _compute_sphere_region(frustum: Frustum) -> TextureRegion:
    """Return the bounds of a view that may have any roll."""
    u, v = _project_to_sphere(frustum.sample_border())
    has_zenith, has_nadir = frustum.contains_directions(POLES)
    margin = frustum.tolerance / math.pi
    top = 0.0 if has_zenith else max(float(v.min()) - margin, 0.0)
    bottom = 1.0 if has_nadir else min(float(v.max()) + margin, 1.0)
    if (pole_distance := min(top, 1 - bottom)) < 0.01:
        return TextureRegion(top=top, bottom=bottom)
    centre = 0.5 + math.atan2(frustum.forward[0], frustum.forward[2]) / math.tau
    offsets = (u - centre + 0.5) % 1 - 0.5
    margin = min(frustum.tolerance / math.sin(pole_distance * math.pi) / math.tau, 0.5)
    left, right = centre + float(offsets.min()), centre + float(offsets.max())
    return TextureRegion(left - margin, right + margin, top, bottom)
