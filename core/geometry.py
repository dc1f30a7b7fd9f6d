"""Directions, boxes, the pinhole camera and targets. docs/conventions.md has the conventions.

World vectors are x right, y up, z forward, as seen from pan 0, tilt 0. Formulas that call
`get_namespace` also accept an array in place of each float.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vptz.core.elementwise import Values, get_namespace

MIN_DEPTH = 1e-12  # a vector with at most this depth is behind the camera

Vector = tuple[float, float, float]
Point = tuple[float, float]
Direction = tuple[float, float]  # pan, tilt


class Box(NamedTuple):
    """An axis-aligned rectangle in pixels: the top-left corner, the width and the height."""

    x: float
    y: float
    w: float
    h: float

    @classmethod
    def around(cls, centre: Point, w: float, h: float) -> "Box":
        """Create a box of width `w` and height `h` centred on the pixel `centre`."""
        return cls(centre[0] - w / 2, centre[1] - h / 2, w, h)

    @property
    def centre(self) -> Point:
        """The (x, y) of the centre."""
        return self.x + self.w / 2, self.y + self.h / 2

    @property
    def area(self) -> float:
        return self.w * self.h

    @property
    def corners(self) -> tuple[Point, Point, Point, Point]:
        """Clockwise from the top left."""
        right, bottom = self.x + self.w, self.y + self.h
        return (self.x, self.y), (right, self.y), (right, bottom), (self.x, bottom)

    def get_warp_matrix(self, width: int, height: int) -> np.ndarray:
        """Return the cv2.warpAffine matrix that scales an image of that size onto this box."""
        scale_x, scale_y = self.w / width, self.h / height
        # OpenCV's pixel centres are at integer coordinates.
        x, y = self.x + (scale_x - 1) / 2, self.y + (scale_y - 1) / 2
        return np.array([[scale_x, 0, x], [0, scale_y, y]])

    def compute_overlap(self, other: "Box") -> float:
        """Return the intersection over union."""
        w = min(self.x + self.w, other.x + other.w) - max(self.x, other.x)
        h = min(self.y + self.h, other.y + other.h) - max(self.y, other.y)
        if w <= 0 or h <= 0:
            return 0.0
        return min(1.0, w * h / (self.area + other.area - w * h))


def wrap_pan(pan: Values) -> Values:
    """Return the equivalent angle in (-180, 180]."""
    xp = get_namespace(pan)
    wrapped = xp.remainder(pan, 360)
    return xp.where(wrapped == -180, 180.0, wrapped)


def compute_unit_vector(pan: float, tilt: float) -> Vector:
    xp = get_namespace(pan)
    pan, tilt = xp.radians(pan), xp.radians(tilt)
    radius = xp.cos(tilt)
    return radius * xp.sin(pan), xp.sin(tilt), radius * xp.cos(pan)


def compute_axes(pan: float, tilt: float) -> tuple[Vector, Vector, Vector]:
    """Return the right, up and forward world vectors of a camera with that orientation."""
    return (
        compute_unit_vector(pan + 90, 0),
        compute_unit_vector(pan, tilt + 90),
        compute_unit_vector(pan, tilt),
    )


def compute_direction(vector: Vector) -> Direction:
    x, y, z = vector
    xp = get_namespace(x)
    return wrap_pan(xp.degrees(xp.atan2(x, z))), xp.degrees(xp.atan2(y, xp.hypot(x, z)))


def compute_dot_product(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def compute_angle(a: Vector, b: Vector) -> float:
    """Return the angle in degrees. Unlike the arc cosine, this is accurate for small angles."""
    cross = (a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0])
    xp = get_namespace(cross[0])
    return xp.degrees(xp.atan2(xp.hypot(*cross), compute_dot_product(a, b)))


@dataclass(frozen=True)
class Camera:
    """A pinhole camera at the sphere's centre. `fov` is vertical; there is no roll."""

    pan: float = 0.0
    tilt: float = 0.0
    fov: float = 90.0
    width: int = 640
    height: int = 480

    @classmethod
    def from_hfov(cls, width: int, height: int, hfov: float) -> "Camera":
        """Create the camera whose view equals a flat frame of that size and horizontal fov."""
        half_height = math.tan(math.radians(hfov) / 2) * height / width
        return cls(0.0, 0.0, 2 * math.degrees(math.atan(half_height)), width, height)

    @cached_property
    def focal(self) -> float:
        """The focal length in pixels."""
        xp = get_namespace(self.fov)
        return self.height / 2 / xp.tan(xp.radians(self.fov) / 2)

    @property
    def hfov(self) -> float:
        """The horizontal field of view."""
        xp = get_namespace(self.fov)
        return 2 * xp.degrees(xp.atan(self.width / 2 / self.focal))

    @cached_property
    def axes(self) -> tuple[Vector, Vector, Vector]:
        return compute_axes(self.pan, self.tilt)

    @property
    def centre(self) -> Point:
        """The (x, y) of the image's centre."""
        return self.width / 2, self.height / 2

    @property
    def matrix(self) -> np.ndarray:
        """The 3x3 matrix from world vectors to homogeneous pixels."""
        x, y = self.centre
        return np.array([[self.focal, 0, x], [0, -self.focal, y], [0, 0, 1]]) @ np.array(self.axes)

    def compute_ray(self, x: float, y: float) -> Vector:
        """Return the world vector through a pixel. It is not normalised."""
        right, up, forward = self.axes
        u, v = (x - self.width / 2) / self.focal, (self.height / 2 - y) / self.focal
        return (
            forward[0] + u * right[0] + v * up[0],
            forward[1] + v * up[1],
            forward[2] + u * right[2] + v * up[2],
        )

    def project_vector(self, vector: Vector) -> Point | None:
        """Return the pixel of a world vector, or None if it is behind the camera."""
        x, y, is_in_front = project_to_image(self, vector)
        return (x, y) if is_in_front else None

    def to_direction(self, x: float, y: float) -> Direction:
        """Return the (pan, tilt) of the pixel (x, y), in degrees."""
        return compute_direction(self.compute_ray(x, y))

    def to_pixel(self, pan: float, tilt: float) -> Point | None:
        """Return the pixel of the direction (pan, tilt), or None if it is behind the camera."""
        return self.project_vector(compute_unit_vector(pan, tilt))

    def contains_pixel(self, pixel: Point | None) -> bool:
        if pixel is None:
            return False
        x, y = pixel
        return (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)

    def homography_to(self, other: "Camera") -> np.ndarray:
        """Return the 3x3 matrix that maps this camera's pixels to those of `other`.

        OpenCV's pixel coordinates are 0.5 less than these.
        """
        return other.matrix @ np.linalg.inv(self.matrix)


def project_to_image(camera: Camera, vector: Vector) -> tuple[Values, Values, Values]:
    """Return a pixel's x and y, and whether it is valid: `vector` is in front of `camera`."""
    (rx, ry, rz), (ux, uy, uz), (fx, fy, fz) = camera.axes
    x, y, z = vector
    depth = x * fx + y * fy + z * fz
    is_in_front = depth > MIN_DEPTH
    scale = camera.focal / (depth * is_in_front + (depth <= MIN_DEPTH))  # the divisor is 1 behind
    return (
        camera.width / 2 + (x * rx + y * ry + z * rz) * scale,
        camera.height / 2 - (x * ux + y * uy + z * uz) * scale,
        is_in_front,
    )


@dataclass(frozen=True)
class Target:
    """A rectangle in the world: its centre, and its corners clockwise from the top left."""

    centre: Vector
    corners: tuple[Vector, ...]

    @classmethod
    def from_box(cls, camera: Camera, box: Box) -> "Target":
        return cls(
            camera.compute_ray(*box.centre),
            tuple(camera.compute_ray(*point) for point in box.corners),
        )

    @classmethod
    def from_angles(cls, pan: float, tilt: float, width: float, height: float) -> "Target":
        """Create a target from its direction and angular size, in degrees."""
        xp = get_namespace(width)
        (rx, _, rz), (ux, uy, uz), (x, y, z) = compute_axes(pan, tilt)
        w, h = xp.tan(xp.radians(width) / 2), xp.tan(xp.radians(height) / 2)
        offsets = (-w, h), (w, h), (w, -h), (-w, -h)
        corners = [(x + u * rx + v * ux, y + v * uy, z + u * rz + v * uz) for u, v in offsets]
        return cls((x, y, z), tuple(corners))

    @property
    def direction(self) -> Direction:
        return compute_direction(self.centre)

    def is_in_view(self, camera: Camera) -> bool:
        x, y, is_in_front = project_to_image(camera, self.centre)
        return is_in_front & camera.contains_pixel((x, y))

    def project_box(self, camera: Camera) -> Box | None:
        """Return the unclipped axis-aligned box in `camera`; None if a corner is behind it."""
        box, is_in_front = self.fit_box(camera)
        return box if is_in_front else None

    def fit_box(self, camera: Camera) -> tuple[Box, Values]:
        """Return the box of `project_box`, and whether it is valid: every corner is in front."""
        a, b, c, d = [project_to_image(camera, corner) for corner in self.corners]
        xp = get_namespace(a[0])
        # Near a pole the shape may be rotated by 90 degrees, so try both side assignments.
        boxes = []
        for p, q, r, s in ((a, b, c, d), (b, c, d, a)):
            x0, x1 = (p[0] + s[0]) / 2, (q[0] + r[0]) / 2
            y0, y1 = (p[1] + q[1]) / 2, (s[1] + r[1]) / 2
            boxes.append((xp.minimum(x0, x1), xp.minimum(y0, y1), abs(x1 - x0), abs(y1 - y0)))
        first, second = boxes
        box = xp.where(second[2] * second[3] > first[2] * first[3], second, first)
        return Box(*box), a[2] & b[2] & c[2] & d[2]
