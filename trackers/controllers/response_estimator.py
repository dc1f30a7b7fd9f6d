"""How a camera responds to pose commands, as far as the poses of its views show it."""

import math
from collections import deque

import numpy as np

from vptz.core.geometry import Camera, compute_unit_vector, wrap_pan
from vptz.core.interfaces import PoseCommand

_PAN_TOLERANCE = 1e-6  # degrees; a larger pan error means that the camera missed the command
_PAN_LIMIT_COUNT = 2
_LAGS = np.linspace(0, 2, 81)  # s; candidates
_LOSS_TIME_CONSTANT = 3.0  # s
_RESIDUAL_SCALE = math.radians(0.5)  # the loss is quadratic below it and logarithmic above


class ResponseEstimator:
    """Detects pan limits and a streaming camera, and estimates a streaming camera's lag.

    A stop-and-go camera misses a commanded pan only at one of its two pan limits. A camera that
    misses it at more positions delivers views while it moves, so it is streaming.
    """

    def __init__(self, time: float, camera: Camera) -> None:
        self.lag = 0.0  # s from a view until the pose reaches its command; streaming only
        self.is_moving = False
        self._time, self._camera = time, camera
        self._missed_pans: set[float] = set()
        self._commanded_pan: float | None = None
        self._goals = deque([(time, *camera.axes[2])])  # the command in force after each view
        self._loss = np.zeros(len(_LAGS))

    @property
    def has_pan_limits(self) -> bool:
        return bool(self._missed_pans)

    @property
    def is_streaming(self) -> bool:
        return len(self._missed_pans) > _PAN_LIMIT_COUNT

    @property
    def goal(self) -> tuple[float, float, float]:
        """The unit vector of the command in force."""
        return self._goals[-1][1:]

    def add_view(self, time: float, camera: Camera) -> None:
        if self._commanded_pan is not None and not self.is_streaming:
            pan_error = abs(wrap_pan(self._commanded_pan - camera.pan))
            if pan_error > _PAN_TOLERANCE:
                self._missed_pans.add(camera.pan)
        # A constant pan may be a pan limit, which would count as evidence for a long lag.
        if self.is_streaming and camera.pan != self._camera.pan:
            self._fit_lag(time, camera)
        self.is_moving = (camera.pan, camera.tilt) != (self._camera.pan, self._camera.tilt)
        self._time, self._camera = time, camera

    def add_command(self, command: PoseCommand | None) -> None:
        """Record the response to the latest view."""
        self._commanded_pan = command[0] if command else None
        goal = compute_unit_vector(*command[:2]) if command else self.goal
        self._goals.append((self._time, *goal))
        while self._goals[1][0] < self._time - _LAGS[-1]:
            self._goals.popleft()

    def _fit_lag(self, time: float, camera: Camera) -> None:
        """Select the delay of the commands that reproduces the poses best."""
        times, *components = np.array(self._goals).T
        squared_residuals = sum(
            (np.interp(time - _LAGS, times, commanded) - observed) ** 2
            for commanded, observed in zip(components, camera.axes[2], strict=True)
        )
        self._loss *= math.exp(-max(time - self._time, 0.0) / _LOSS_TIME_CONSTANT)
        self._loss += np.log(squared_residuals + _RESIDUAL_SCALE**2)
        self.lag = float(_LAGS[self._loss.argmin()])
