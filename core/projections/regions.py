"""The parts of a frame that a view samples."""

from typing import NamedTuple

import numpy as np

from vptz.core.geometry import Camera

SAMPLES_PER_SIDE = 128
_STEPS = np.linspace(-1, 1, SAMPLES_PER_SIDE, endpoint=False)
_ONES = np.ones(SAMPLES_PER_SIDE)
# The border of a view, clockwise from a corner, as the columns (right, up, forward).
_BORDER = np.array(
    [
        np.r_[_STEPS, _ONES, -_STEPS, -_ONES],
        np.r_[_ONES, -_STEPS, -_ONES, _STEPS],
        np.tile(_ONES, 4),
    ]
)


class TextureRegion(NamedTuple):
    """Bounds as fractions of the frame size. `left` and `right` may cross the seam."""

    left: float = 0.0
    right: float = 1.0
    top: float = 0.0
    bottom: float = 1.0

    @classmethod
    def from_camera(cls, camera: Camera) -> "TextureRegion":
        """Return the bounding region of the view of `camera` in a panorama."""
        if abs(camera.tilt) > 90:
            return cls()
        half_fov = camera.fov / 2
        corners = [camera.to_direction(camera.width, y) for y in (0, camera.height)]
        tilts = [camera.tilt + half_fov, camera.tilt - half_fov, *(tilt for _, tilt in corners)]
        top, bottom = max(0.5 - max(tilts) / 180, 0), min(0.5 - min(tilts) / 180, 1)
        if abs(camera.tilt) + half_fov > 89.9:  # the view contains or nearly contains a pole
            return cls(top=top, bottom=bottom)
        center = (camera.pan / 360 + 0.5) % 1
        half_width = max((pan - camera.pan) % 360 for pan, _ in corners) / 360
        return cls(center - half_width, center + half_width, top, bottom)


FULL_FRAME = (TextureRegion(),)


class Frustum:
    """A camera's view, in the axes of the recording camera."""

    def __init__(self, camera: Camera, rotation: np.ndarray) -> None:
        self._axes = rotation @ np.array(camera.axes).T  # the columns are right, up and forward
        self._extent = camera.width / 2 / camera.focal, camera.height / 2 / camera.focal
        # Every direction on the border is within this angle of a sample, in radians.
        self.tolerance = max(self._extent) / SAMPLES_PER_SIDE

    @property
    def forward(self) -> np.ndarray:
        return self._axes[:, 2]

    def sample_border(self) -> np.ndarray:
        """Return directions as columns. Every SAMPLES_PER_SIDE-th one is a corner."""
        return (self._axes * (*self._extent, 1)) @ _BORDER

    def contains_directions(self, directions: np.ndarray) -> np.ndarray:
        """Return a mask with an element for each column of `directions`."""
        right, up, forward = self._axes.T @ directions
        return np.maximum(abs(right) / self._extent[0], abs(up) / self._extent[1]) <= forward
