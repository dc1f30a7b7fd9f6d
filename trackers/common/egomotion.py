"""Compensate a tracker's state for the camera's own pan, tilt and zoom."""

from dataclasses import dataclass

import cv2
import numpy as np

from vptz.core.geometry import Box, Camera, Point
from vptz.trackers.common.image_ops import warp_perspective

_FROM_OPENCV = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
_TO_OPENCV = np.linalg.inv(_FROM_OPENCV)


@dataclass(frozen=True)
class Egomotion:
    """The mapping of static scene content from the `source` camera to the `destination` camera.

    Points and boxes behind `destination` map to None. Equal cameras give the exact identity.
    """

    source: Camera
    destination: Camera

    @property
    def zoom_factor(self) -> float:
        return self.destination.focal / self.source.focal

    @property
    def homography(self) -> np.ndarray:
        """The mapping in OpenCV's convention, where pixel centres have integer coordinates."""
        return _TO_OPENCV @ self.source.homography_to(self.destination) @ _FROM_OPENCV

    def transform_point(self, point: Point) -> Point | None:
        if self.source == self.destination:
            return point
        return self.destination.project_vector(self.source.compute_ray(*point))

    def transform_box(self, box: Box) -> Box | None:
        """Transform the centre of `box`, and scale its size by `zoom_factor` only.

        Perspective also stretches an off-centre box. Trackers rarely measure that stretch, so
        removing it at each recentring would shrink the box at every step.
        """
        if self.source == self.destination:
            return box
        centre, zoom = self.transform_point(box.centre), self.zoom_factor
        return None if centre is None else Box.around(centre, box.w * zoom, box.h * zoom)

    def warp_image(self, image: np.ndarray) -> np.ndarray:
        """Warp the source camera's `image`. Pixels outside its field of view are black."""
        if self.source == self.destination:
            return image
        width, height = self.destination.width, self.destination.height
        inverse = Egomotion(self.destination, self.source)
        to_source = inverse.homography
        warped = warp_perspective(image, to_source, (width, height), cv2.BORDER_CONSTANT)
        # A homography also maps directions behind the camera, mirrored: mask them.
        if not all(map(inverse.transform_point, Box(0, 0, width, height).corners)):
            a, b, c = to_source[2]
            warped[a * np.arange(width) + b * np.arange(height)[:, None] + c <= 0] = 0
        return warped


@dataclass(frozen=True)
class TrackState:
    """The target's box and its last displacement, in the pixels of `camera`."""

    camera: Camera
    box: Box
    displacement: Point = (0.0, 0.0)

    def transform_to(self, camera: Camera) -> "TrackState | None":
        """Return this state in the pixels of `camera`, or None if the box is outside its view."""
        egomotion = Egomotion(self.camera, camera)
        box = egomotion.transform_box(self.box)
        if box is None or not box.compute_overlap(Box(0, 0, camera.width, camera.height)):
            return None
        (x, y), (dx, dy) = self.box.centre, self.displacement
        previous_x, previous_y = egomotion.transform_point((x - dx, y - dy)) or box.centre
        return TrackState(camera, box, (box.centre[0] - previous_x, box.centre[1] - previous_y))

    def move_to(self, centre: Point) -> "TrackState":
        """Centre the box on `centre`, clamped to keep a quarter of each side inside the view."""
        box, (old_x, old_y) = self.box, self.box.centre
        x = min(max(centre[0], -box.w / 4), self.camera.width + box.w / 4)
        y = min(max(centre[1], -box.h / 4), self.camera.height + box.h / 4)
        return TrackState(self.camera, Box.around((x, y), box.w, box.h), (x - old_x, y - old_y))

    def scale_by(self, factor: float) -> "TrackState":
        box = Box.around(self.box.centre, self.box.w * factor, self.box.h * factor)
        return TrackState(self.camera, box, self.displacement)
