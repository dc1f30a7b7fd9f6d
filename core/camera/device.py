"""The interface of a PTZ camera's motors, whether simulated or reached over a network.

Pan and tilt are in degrees, as in `Camera`. Zoom is a position from 0 (widest) to 1, linear in
ln(fov). Times are those of `time.monotonic`.
"""

import math
from typing import NamedTuple, Protocol

from vptz.core.camera.profile import CameraProfile


class DeviceError(Exception):
    """The device is unreachable or did not execute a command. The message is one line."""


class AxisRates(NamedTuple):
    """Pan and tilt rates in degrees per second, and a fraction of the maximum zoom speed.

    Positive is right, up and in. None leaves that axis's current motion unchanged.
    """

    pan: float | None = None
    tilt: float | None = None
    zoom: float | None = None


class AxisPositions(NamedTuple):
    """The target of a move. None leaves that axis's current motion unchanged."""

    pan: float | None = None
    tilt: float | None = None
    zoom: float | None = None


class DeviceStatus(NamedTuple):
    """The motors' state at `time`. An axis is moving from the moment that it accepts a command."""

    time: float
    pan: float
    tilt: float
    zoom: float
    is_pan_tilt_moving: bool | None  # None if the device does not report it
    is_zoom_moving: bool | None


class CameraDevice(Protocol):
    """A camera's motors. Methods are thread-safe, and return once the command is accepted.

    They raise DeviceError on failure. Positions and rates are clamped to the profile's limits.
    """

    @property
    def profile(self) -> CameraProfile:
        """The limits and speeds that relate the protocol's units to degrees."""

    def get_status(self) -> DeviceStatus: ...

    def move_absolute(self, target: AxisPositions, speed: AxisRates | None = None) -> None:
        """Move to `target`, at up to `speed`; an axis with no speed uses its maximum."""

    def move_continuous(self, rates: AxisRates, timeout: float | None = None) -> None:
        """Move at `rates` until the next command, or for `timeout` seconds if supported."""

    def stop(self, pan_tilt: bool = True, zoom: bool = True) -> None: ...

    def close(self) -> None:
        """Release the connection. It does not stop the motors."""


def convert_zoom_to_fov(profile: CameraProfile, zoom: float) -> float:
    narrowest, widest = profile.fov_limits
    return widest * (narrowest / widest) ** zoom


def convert_fov_to_zoom(profile: CameraProfile, fov: float) -> float:
    narrowest, widest = profile.fov_limits
    return math.log(fov / widest) / math.log(narrowest / widest) if narrowest < widest else 0.0


def validate_finite(*values: float | None) -> None:
    if not all(value is None or math.isfinite(value) for value in values):
        raise DeviceError("positions, speeds and timeouts must be finite")
