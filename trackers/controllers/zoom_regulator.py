"""Zoom-rate control with hysteresis. An "extent" is tan(vertical angle / 2)."""

import math

from vptz.core.geometry import Camera

_START_ERROR, _STOP_ERROR = 0.2, 0.03  # of ln(fov); the hysteresis prevents hunting
_MAX_RATE = 0.6  # 1/s
_RATE_TIME_CONSTANT = 0.15  # s
_ERROR_TIME_CONSTANT = 5.0  # s
_ERROR_MARGIN = 3.0  # the view's half height covers this many RMS framing errors


class ZoomRegulator:
    """Holds the target's height at `size` view heights, as far as the framing error allows."""

    def __init__(self, size: float, initial_fov: float) -> None:
        self._size, self._initial_fov = size, initial_fov
        self._mean_squared_error = self._rate = 0.0
        self._is_zooming = False

    def add_framing_error(self, error: float, elapsed: float) -> None:
        weight = elapsed / (elapsed + _ERROR_TIME_CONSTANT)
        self._mean_squared_error += weight * (error**2 - self._mean_squared_error)

    def compute_rate(
        self, camera: Camera, target_height: float | None, latency: float, elapsed: float
    ) -> float:
        """Return the zoom rate. `target_height` is in degrees, or None for a lost target."""
        if target_height is None:
            desired_fov = max(self._initial_fov, camera.fov)
        else:
            extent = math.tan(math.radians(target_height) / 2) / self._size
            min_fov = 2 * _ERROR_MARGIN * math.sqrt(self._mean_squared_error)
            desired_fov = max(2 * math.degrees(math.atan(extent)), min(min_fov, self._initial_fov))
        error = math.log(camera.fov / desired_fov)
        self._is_zooming = abs(error) > (_STOP_ERROR if self._is_zooming else _START_ERROR)
        if not self._is_zooming:
            self._rate = 0.0
            return 0.0
        # An integrator with a delay does not overshoot if gain * delay < 1/e.
        gain = 1 / (math.e * (latency + elapsed + _RATE_TIME_CONSTANT))
        rate = min(max(gain * error, -_MAX_RATE), _MAX_RATE)
        self._rate += (rate - self._rate) * elapsed / (elapsed + _RATE_TIME_CONSTANT)
        return self._rate
