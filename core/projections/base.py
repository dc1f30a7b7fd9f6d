"""The interface of a projection, and flat video."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from vptz.core.geometry import Box, Camera, Target
from vptz.core.projections.regions import FULL_FRAME, TextureRegion

Parameters = dict[str, str | float | tuple[float, ...]]


class Projection(ABC):
    """The geometry of a source."""

    name: ClassVar[str]
    shader: ClassVar[str]  # the file in shaders/ that defines sample_direction()

    @property
    def is_wrapped(self) -> bool:
        """Whether the frame's left and right edges are adjacent."""
        return False

    def get_parameters(self) -> Parameters:
        """Return what results store. It is empty for flat video and for a level, full sphere."""
        return {}

    def extend_fingerprint(self, frame_fingerprint: str) -> str:
        """Return the fingerprint of the footage as this projection shows it."""
        if not (parameters := self.get_parameters()):
            return frame_fingerprint
        text = json.dumps([frame_fingerprint, parameters], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def get_shader_constants(self, width: int, height: int) -> dict[str, tuple[float, ...]]:
        """Return the macros of `shader` for a frame of that size. Each is a list of floats."""
        return {}

    def compute_regions(self, camera: Camera) -> tuple[TextureRegion, ...]:
        """Return the regions of the frame that the view of `camera` samples. There may be none."""
        return FULL_FRAME

    @property
    def flat_camera(self) -> Camera | None:
        """The pinhole camera that recorded flat video; None for a panorama."""
        return None

    @property
    def is_flat(self) -> bool:
        return self.flat_camera is not None

    @property
    def default_camera(self) -> Camera:
        """The virtual camera whose fov and size apply when the user sets none."""
        return self.flat_camera or Camera()

    @abstractmethod
    def create_target(self, record: Sequence[float]) -> Target:
        """Convert a ground truth record to a rectangle in the world."""

    @abstractmethod
    def get_pixels_per_radian(self, width: int, height: int) -> float:
        """Return the resolution of a frame of that size, at pan 0 and tilt 0."""


@dataclass(frozen=True)
class Flat(Projection):
    """Ordinary video on the plane that faces pan 0, tilt 0. Records are (x, y, w, h) in pixels."""

    name = "flat"
    shader = "projections/flat.glsl"
    camera: Camera

    def get_shader_constants(self, width: int, height: int) -> dict[str, tuple[float, ...]]:
        return {"INTRINSICS": (self.camera.width, self.camera.height, self.camera.focal)}

    @property
    def flat_camera(self) -> Camera:
        return self.camera

    def create_target(self, record: Sequence[float]) -> Target:
        return Target.from_box(self.camera, Box(*record))

    def get_pixels_per_radian(self, width: int, height: int) -> float:
        return self.camera.focal
