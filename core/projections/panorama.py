"""The base class of projections that cover the sphere or part of it, and their rotations."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from vptz.core.geometry import Target, compute_axes
from vptz.core.projections.base import Parameters, Projection

Angles = tuple[float, float, float]  # yaw, pitch and roll, in degrees
LEVEL = 0.0, 0.0, 0.0


def compute_rotation(yaw: float, pitch: float, roll: float) -> np.ndarray:
    """Return the matrix that turns the forward axis right by `yaw`, then up by `pitch`.

    A positive `roll` then turns the up axis to the right. These are the angles of FFmpeg's v360.
    """
    cosine, sine = math.cos(math.radians(roll)), math.sin(math.radians(roll))
    return np.array(compute_axes(yaw, pitch)).T @ [[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]]


def invert_angles(angles: Angles) -> Angles:
    """Return the angles of the inverse rotation, rounded to a millionth of a degree."""
    inverse = compute_rotation(*angles).T
    x, y, z = inverse[:, 2]
    yaw, pitch = math.degrees(math.atan2(x, z)), math.degrees(math.atan2(y, math.hypot(x, z)))
    cosine, sine, _ = (compute_rotation(yaw, pitch, 0).T @ inverse)[0]
    roll = math.degrees(math.atan2(sine, cosine))
    return round(yaw, 6) + 0.0, round(pitch, 6) + 0.0, round(roll, 6) + 0.0  # no negative zero


@dataclass(frozen=True)
class Panorama(Projection):
    """Records are (pan, tilt, width, height) in degrees, whatever the frame's layout.

    Results store the fields of subclasses by name, so those names are frozen.
    """

    orientation: Angles = LEVEL  # the direction in the footage that becomes pan 0, tilt 0

    @cached_property
    def rotation(self) -> np.ndarray:
        """The matrix from world vectors to the axes of the recording camera."""
        return compute_rotation(*self.orientation)

    def create_target(self, record: Sequence[float]) -> Target:
        return Target.from_angles(*record)

    def get_parameters(self) -> Parameters:
        return {"projection": self.name, **asdict(self)}

    def get_shader_constants(self, width: int, height: int) -> dict[str, tuple[float, ...]]:
        rotation = self.rotation.round(12)  # exact zeros let the compiler drop terms
        return {} if (rotation == np.eye(3)).all() else {"ROTATION": tuple(rotation.ravel())}

    @abstractmethod
    def project_to_frame(self, directions: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return the frame coordinates, from 0 to 1, of the columns of `directions`.

        Those are in the recording camera's axes, and the result is NaN where a frame of `size` has
        no pixel. This is the shader's mapping without its blending, for maps drawn on the CPU.
        """
