"""Boxes on the sphere, and images with pixel-to-direction maps for resampling between cameras."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from vptz.core.geometry import (
    Box,
    Camera,
    Direction,
    Point,
    Target,
    Vector,
    compute_direction,
    compute_dot_product,
)
from vptz.core.interfaces import View
from vptz.trackers.common.image_ops import warp_perspective
from vptz.trackers.common.motion_filter import get_tangent_axes


class TangentBox(NamedTuple):
    """A rectangle of size `w` x `h`, tangent to the unit sphere at `direction`.

    It is rotated clockwise by `roll` radians. Offsets are along its own axes.
    """

    direction: Direction
    w: float
    h: float
    roll: float = 0.0

    @classmethod
    def from_pixels(cls, box: Box, camera: Camera) -> "TangentBox":
        estimate = cls(camera.to_direction(*box.centre), box.w / camera.focal, box.h / camera.focal)
        projected = estimate.to_pixels(camera) or box
        return estimate.scale_by(box.w / projected.w, box.h / projected.h)

    @property
    def axes(self) -> tuple[Vector, Vector, Vector]:
        """The box's right, up and forward unit vectors."""
        (rx, _, rz), (ux, uy, uz), forward = get_tangent_axes(*self.direction)
        cos, sin = math.cos(self.roll), math.sin(self.roll)
        right = cos * rx - sin * ux, -sin * uy, cos * rz - sin * uz
        return right, (sin * rx + cos * ux, cos * uy, sin * rz + cos * uz), forward

    @property
    def angular_sides(self) -> Point:
        """The width and height in degrees of the upright box around the inscribed ellipse."""
        # A small roll may as well shrink the bounds, if the target was tilted in its first box.
        angle = self.roll - math.sin(4 * self.roll) / 4
        cos, sin = math.cos(angle), math.sin(angle)
        w, h = math.hypot(self.w * cos, self.h * sin), math.hypot(self.w * sin, self.h * cos)
        return 2 * math.degrees(math.atan(w / 2)), 2 * math.degrees(math.atan(h / 2))

    @property
    def angular_size(self) -> float:
        """The geometric mean of the width and height, in degrees."""
        return math.sqrt(math.prod(self.angular_sides))

    def compute_offset(self, other: "TangentBox") -> Point:
        """Return the arguments of `move_by` that centre this box on `other`."""
        right, up, forward = self.axes
        ray = get_tangent_axes(*other.direction)[2]
        if (depth := compute_dot_product(ray, forward)) <= 0:
            return math.inf, math.inf
        return compute_dot_product(ray, right) / (depth * self.w), -compute_dot_product(ray, up) / (
            depth * self.h
        )

    def is_near(self, other: "TangentBox", max_widths: float, max_heights: float) -> bool:
        x, y = self.compute_offset(other)
        return abs(x) < max_widths and abs(y) < max_heights

    def to_pixels(self, camera: Camera) -> Box | None:
        return Target.from_angles(*self.direction, *self.angular_sides).project_box(camera)

    def estimate_pixels(self, camera: Camera) -> tuple[float, float, float, float]:
        """Return the approximate (centre x, centre y, w, h) in pixels, before the roll."""
        ray = get_tangent_axes(*self.direction)[2]
        x, y = camera.project_vector(ray) or (-camera.width, -camera.height)
        u, v = (x - camera.width / 2) / camera.focal, (y - camera.height / 2) / camera.focal
        scale = math.hypot(1, u, v) * camera.focal
        return x, y, self.w * scale * math.hypot(1, u), self.h * scale * math.hypot(1, v)

    def scale_by(self, x: float, y: float) -> "TangentBox":
        return TangentBox(self.direction, self.w * x, self.h * y, self.roll)

    def move_by(self, x: float, y: float) -> "TangentBox":
        """Return the box moved right by `x` widths and down by `y` heights."""
        (rx, ry, rz), (ux, uy, uz), (fx, fy, fz) = self.axes
        x, y = x * self.w, y * self.h
        ray = fx + x * rx - y * ux, fy + x * ry - y * uy, fz + x * rz - y * uz
        return TangentBox(compute_direction(ray), self.w, self.h, self.roll)

    def make_grid(self, size: tuple[int, int], box_size: Point) -> "PixelGrid":
        """Return a centred grid of `size` pixels, in which the box has `box_size`."""
        return PixelGrid.from_axes(self.axes, size, self.w / box_size[0], self.h / box_size[1])


class PixelGrid(NamedTuple):
    """The homography between pixels (integer centres, as in OpenCV) and world directions."""

    to_world: np.ndarray
    from_world: np.ndarray
    size: tuple[int, int]
    pitch: float  # side of a pixel at distance 1

    @classmethod
    def from_matrix(cls, to_world: np.ndarray, size: tuple[int, int], pitch: float) -> "PixelGrid":
        return cls(to_world, cv2.invert(to_world)[1], size, pitch)

    @classmethod
    def from_axes(
        cls, axes: tuple[Vector, ...], size: tuple[int, int], dx: float, dy: float
    ) -> "PixelGrid":
        """Centre the grid on the forward axis, with pixels of `dx` x `dy` at distance 1."""
        left, top = dx * (1 - size[0]) / 2, dy * (size[1] - 1) / 2
        rows = [(dx * r, -dy * u, left * r + top * u + f) for r, u, f in zip(*axes, strict=True)]
        return cls.from_matrix(np.array(rows), size, math.sqrt(dx * dy))

    def crop_to(self, x: int, y: int, w: int, h: int, step: int = 1) -> "PixelGrid":
        """Return `w` x `h` pixels starting at (`x`, `y`), each `step` times as large."""
        left, top = x + (step - 1) / 2, y + (step - 1) / 2
        rows = [(step * a, step * b, left * a + top * b + c) for a, b, c in self.to_world.tolist()]
        return PixelGrid.from_matrix(np.array(rows), (w, h), self.pitch * step)

    def resample_image(
        self, image: np.ndarray, source: "PixelGrid", border_mode: int = cv2.BORDER_CONSTANT
    ) -> np.ndarray:
        """Warp `image` from the `source` grid to this grid."""
        return warp_perspective(image, source.from_world.dot(self.to_world), self.size, border_mode)


class ImagePyramid:
    """An image pyramid with a grid for each level. Levels are computed lazily."""

    def __init__(self, image: np.ndarray, grid: PixelGrid) -> None:
        self._levels = [(image, grid)]

    def get_level(self, index: int) -> tuple[np.ndarray, PixelGrid]:
        """Return the image halved `index` times, or the coarsest level if it is too small."""
        while len(self._levels) <= index and min(self._levels[-1][1].size) >= 8:
            image, grid = self._levels[-1]
            w, h = grid.size[0] // 2, grid.size[1] // 2
            halved = cv2.resize(image[: 2 * h, : 2 * w], (w, h), interpolation=cv2.INTER_AREA)
            self._levels.append((halved, grid.crop_to(0, 0, w, h, 2)))
        return self._levels[min(index, len(self._levels) - 1)]

    def get_level_within(self, pixel_count: int) -> tuple[np.ndarray, PixelGrid]:
        """Return the finest level with at most `pixel_count` pixels."""
        ratio = math.prod(self._levels[0][1].size) / pixel_count
        return self.get_level(max(math.ceil(math.log(ratio, 4)), 0))

    def transform_directions(self, matrix: np.ndarray) -> None:
        """Apply the 3x3 `matrix` to the world direction of each pixel."""
        self._levels = [
            (image, PixelGrid.from_matrix(matrix @ grid.to_world, grid.size, grid.pitch))
            for image, grid in self._levels
        ]

    def resample_to(self, grid: PixelGrid, border_mode: int = cv2.BORDER_CONSTANT) -> np.ndarray:
        octaves = math.log2(grid.pitch / self._levels[0][1].pitch)
        return grid.resample_image(*self.get_level(max(math.floor(octaves + 0.3), 0)), border_mode)


class PyramidView(NamedTuple):
    """A view whose image is an `ImagePyramid`."""

    pyramid: ImagePyramid
    camera: Camera
    time: float

    @classmethod
    def from_view(cls, view: View) -> "PyramidView":
        camera, pitch = view.camera, 1 / view.camera.focal
        grid = PixelGrid.from_axes(camera.axes, (camera.width, camera.height), pitch, pitch)
        return cls(ImagePyramid(view.image, grid), camera, view.time)
