"""Equidistant fisheye projections: one lens, or two back to back."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from vptz.core.geometry import Camera
from vptz.core.projections.panorama import Panorama, compute_rotation
from vptz.core.projections.regions import Frustum, TextureRegion

DEFAULT_LENS_FOV = 180.0
PITCHES_BY_MOUNT = {"ceiling": 90.0, "wall": 0.0, "floor": -90.0}
MAX_BLEND_DEGREES = 2.5  # to each side; a wider band doubles more of a near object
BLEND_FRACTION = 0.8  # of the overlap, because a lens is dark and blurred at its rim
MAX_BOUNDED_ANGLE = math.radians(150)  # from the axis; the tangential scale diverges at 180°


@dataclass(frozen=True)
class LensPanorama(Panorama):
    # For each lens, the signs that convert the camera's axes to its own.
    lens_signs: ClassVar[np.ndarray]
    lens_fov: float = DEFAULT_LENS_FOV  # across a lens circle, in degrees
    # For each lens, the x and y of its centre and of its radius, as fractions of the frame size.
    circles: tuple[float, ...] = ()

    @property
    def lens_count(self) -> int:
        return len(self.lens_signs)

    @property
    def sampled_fov(self) -> float:
        """The part of `lens_fov` that views show."""
        return self.lens_fov

    def get_circle(self, lens_index: int) -> tuple[float, ...]:
        return self.circles[4 * lens_index : 4 * lens_index + 4]

    def get_pixels_per_radian(self, width: int, height: int) -> float:
        radius = max(self.circles[2] * width, self.circles[3] * height)
        return radius / math.radians(self.lens_fov / 2)

    def get_shader_constants(self, width: int, height: int) -> dict[str, tuple[float, ...]]:
        return super().get_shader_constants(width, height) | {
            "CIRCLES": self.circles,
            "LENS_FOV": (self.lens_fov / 360,),
            "MAX_RADIUS": (self._compute_max_radius(width, height),),
        }

    def compute_regions(self, camera: Camera) -> tuple[TextureRegion, ...]:
        """A view's bounds in a lens are on its border, or at an extreme point of the circle."""
        frustum = Frustum(camera, self.rotation)
        border, max_angle = frustum.sample_border(), math.radians(self.lens_fov / 2)
        outer_angle = math.radians(self.sampled_fov / 2) + frustum.tolerance
        extreme_points = _EXTREME_POINTS * (self.sampled_fov / self.lens_fov)
        is_visible = frustum.contains_directions(self._extreme_directions).reshape(-1, 4)
        regions = []
        for index, signs in enumerate(self.lens_signs):
            points, margin = extreme_points, 0.0
            if outer_angle < MAX_BOUNDED_ANGLE:
                points, radii = self._project_to_lens(border * signs[:, None])
                points = points[:, radii <= outer_angle / max_angle]
                points = np.hstack([points, extreme_points[:, is_visible[index]]])
                margin = frustum.tolerance * outer_angle / math.sin(outer_angle) / max_angle
            if points.size:
                x, y, radius_x, radius_y = self.get_circle(index)
                (left, top), (right, bottom) = points.min(1).tolist(), points.max(1).tolist()
                left, right = x + (left - margin) * radius_x, x + (right + margin) * radius_x
                top, bottom = y + (top - margin) * radius_y, y + (bottom + margin) * radius_y
                if max(left, top) < 1 and min(right, bottom) > 0:
                    region = max(left, 0), min(right, 1), max(top, 0), min(bottom, 1)
                    regions.append(TextureRegion(*region))
        return tuple(regions)

    def project_to_frame(self, directions: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        indices = (directions[2] >= 0) * (self.lens_count - 1)
        signs = self.lens_signs.T.astype(directions.dtype)[:, indices]
        points, radii = self._project_to_lens(directions * signs)
        points /= np.maximum(radii / self._compute_max_radius(*size), 1)
        circles = np.array(self.circles, directions.dtype).reshape(-1, 4).T[:, indices]
        points = circles[:2] + points * circles[2:]
        is_inside = (radii <= 1.00001) & (abs(points - 0.5) <= 0.5).all(axis=0)
        return np.where(is_inside, points, np.nan)

    @cached_property
    def _extreme_directions(self) -> np.ndarray:
        """The directions of the extreme points of each lens's sampled circle, as columns."""
        angle = math.radians(self.sampled_fov / 2)
        x, y = _EXTREME_POINTS * math.sin(angle)
        local = np.array([x, -y, np.full(4, math.cos(angle))])
        return np.hstack([local * signs[:, None] for signs in self.lens_signs])

    def _project_to_lens(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the points in the unit circle, with y downwards, and their radii."""
        x, y, z = directions
        lateral_length = np.hypot(x, y)
        radii = np.arctan2(lateral_length, z) / math.radians(self.lens_fov / 2)
        return np.array([x, -y]) * (radii / (lateral_length + 1e-20)), radii

    def _compute_max_radius(self, width: int, height: int) -> float:
        """Return the radius of the outermost texel centres inside the circle."""
        return max(1 - 1 / min(self.circles[2] * width, self.circles[3] * height), 0.5)


_EXTREME_POINTS = np.array([[-1.0, 1.0, 0.0, 0.0], [0.0, 0.0, -1.0, 1.0]])


@dataclass(frozen=True)
class Fisheye(LensPanorama):
    name = "fisheye"
    shader = "projections/fisheye.glsl"
    lens_signs = np.array([[1.0, 1.0, 1.0]])
    circles: tuple[float, ...] = (0.5, 0.5, 0.5, 0.5)
    mount: str = "ceiling"

    @cached_property
    def rotation(self) -> np.ndarray:
        mount_rotation = compute_rotation(0, PITCHES_BY_MOUNT[self.mount], 0)
        return mount_rotation @ compute_rotation(*self.orientation)


@dataclass(frozen=True)
class DualFisheye(LensPanorama):
    """The left lens faces pan 180, and the right lens faces pan 0."""

    name = "dual-fisheye"
    shader = "projections/dual_fisheye.glsl"
    lens_signs = np.array([[-1.0, 1.0, -1.0], [1.0, 1.0, 1.0]])
    circles: tuple[float, ...] = (0.25, 0.5, 0.25, 0.5, 0.75, 0.5, 0.25, 0.5)

    @property
    def sampled_fov(self) -> float:
        overlap = min(BLEND_FRACTION * (self.lens_fov - 180), 2 * MAX_BLEND_DEGREES)
        return min(self.lens_fov, 180 + overlap)

    def get_shader_constants(self, width: int, height: int) -> dict[str, tuple[float, ...]]:
        constants = super().get_shader_constants(width, height)
        angle = self.sampled_fov / 2 - 90
        return constants | ({"BLEND_ELEVATION": (angle / 180,)} if angle > 0 else {})
