"""A PID controller from the angular error to a velocity command."""

import math
from dataclasses import dataclass
from typing import Annotated

from vptz.core.geometry import Box, wrap_pan
from vptz.core.interfaces import Velocity, View
from vptz.core.runtime.parameters import Range

DERIVATIVE_TIME_CONSTANT = 0.1  # s; low-pass filter of the error's derivative
VELOCITY_TIME_CONSTANT = 0.2  # s; low-pass filter of the camera's measured velocity
INTEGRAL_MARGIN = 10.0  # deg/s by which the integral term may exceed the measured speed
COAST_TIME_CONSTANT = 0.5  # s; decay of the integral term without a box
COAST_TIMEOUT = 1.5  # s without a box until the command is zero


@dataclass
class _AxisState:
    integral_term: float = 0.0  # deg/s
    error: float | None = None  # degrees; None if the previous frame had no box
    error_rate: float = 0.0
    camera_velocity: float = 0.0


@dataclass
class Pid:
    """Commands a velocity from the pan and tilt errors; the gains need tuning for each camera."""

    kp: Annotated[float, "proportional gain, in 1/s", Range(0, 100)] = 2.0
    ki: Annotated[float, "integral gain, in 1/s²", Range(0, 1000)] = 1.0
    kd: Annotated[float, "derivative gain, dimensionless", Range(0, 10)] = 0.0

    def start(self, view: View, box: Box) -> None:
        self._pan, self._tilt = _AxisState(), _AxisState()
        self._last_camera = view.camera
        self._last_time = self._last_detection_time = view.time

    def steer(self, view: View, box: Box | None, confidence: float) -> Velocity | None:
        camera, elapsed = view.camera, view.time - self._last_time
        if elapsed <= 0:
            return None
        displacements = (
            wrap_pan(camera.pan - self._last_camera.pan),
            camera.tilt - self._last_camera.tilt,
        )
        self._last_camera, self._last_time = camera, view.time
        weight = elapsed / (elapsed + VELOCITY_TIME_CONSTANT)
        for axis, displacement in zip((self._pan, self._tilt), displacements, strict=True):
            axis.camera_velocity += weight * (displacement / elapsed - axis.camera_velocity)
        if box is None:
            return self._coast(elapsed)
        self._last_detection_time = view.time
        pan, tilt = camera.to_direction(*Box(*box).centre)
        return Velocity(
            self._update_axis(self._pan, wrap_pan(pan - camera.pan), elapsed),
            self._update_axis(self._tilt, tilt - camera.tilt, elapsed),
        )

    def _update_axis(self, axis: _AxisState, error: float, elapsed: float) -> float:
        # Anti-windup: in steady state the integral term equals the camera's velocity, so a larger
        # value means that the motor is saturated or at an end stop.
        limit = abs(axis.camera_velocity) + INTEGRAL_MARGIN
        axis.integral_term = min(max(axis.integral_term + self.ki * error * elapsed, -limit), limit)
        if axis.error is not None:
            weight = elapsed / (elapsed + DERIVATIVE_TIME_CONSTANT)
            axis.error_rate += weight * ((error - axis.error) / elapsed - axis.error_rate)
        axis.error = error
        return self.kp * error + axis.integral_term + self.kd * axis.error_rate

    def _coast(self, elapsed: float) -> Velocity:
        """Command the decaying integral term, which approximates the target's last velocity."""
        has_timed_out = self._last_time - self._last_detection_time > COAST_TIMEOUT
        decay = 0.0 if has_timed_out else math.exp(-elapsed / COAST_TIME_CONSTANT)
        for axis in (self._pan, self._tilt):
            axis.integral_term *= decay
            axis.error, axis.error_rate = None, 0.0
        return Velocity(self._pan.integral_term, self._tilt.integral_term)
