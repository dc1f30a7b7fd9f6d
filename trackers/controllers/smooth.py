"""A self-tuning velocity controller: latency compensation and velocity feed-forward."""

import math
from dataclasses import dataclass
from typing import Annotated

from vptz.core.geometry import Box, Camera, compute_angle
from vptz.core.interfaces import Velocity, View
from vptz.core.runtime.parameters import Range
from vptz.trackers.controllers.axis_filter import MotionModel
from vptz.trackers.controllers.motor_estimator import MotorEstimator
from vptz.trackers.controllers.pan_reversal import PanReversal
from vptz.trackers.controllers.target_estimator import (
    TargetEstimator,
    compute_distance,
    get_pan_scale,
)
from vptz.trackers.controllers.zoom_regulator import ZoomRegulator

_DEFAULT_BANDWIDTH = 3.35  # rad/s, at smoothness 0.5
_TILT_BANDWIDTH_RATIO = 0.73  # most vertical motion is gait, which is not worth following
_BANDWIDTH_RATIO = 6.0  # between smoothness 0 and 1
_ACCELERATION_PER_BANDWIDTH = 28.0  # deg/s; limits the commanded acceleration
_EDGE_GAIN = 0.5  # relative increase of that limit for a target at the edge of the view
_BRAKING_RATE = 3.0  # 1/s; a fast camera may brake harder, to keep the target in view
_INTERVAL_WEIGHT = 0.2  # of the latest frame interval in the mean
_SIZE_TIME_CONSTANT = 0.7  # s
_SETTLING_TIME = 0.4  # s; the loop's lag behind a ramp without feed-forward
_COAST_TIMEOUT = 1.5  # s without a box until the camera brakes
_STOP_SPEED = 0.5  # deg/s; below it, a braking axis is commanded to stop


@dataclass
class Smooth:
    """Follows the predicted target motion, and estimates the camera's latency and motor limits."""

    smoothness: Annotated[
        float, "0 minimises the framing error, 1 the acceleration", Range(0, 1)
    ] = 0.5
    headroom: Annotated[
        float, "space above the box, in view heights; 0 centres the box", Range(0, 0.5)
    ] = 0.0
    size: Annotated[
        float, "desired box height, in view heights; 0 disables zooming", Range(0, 1)
    ] = 0.0

    def start(self, view: View, box: Box) -> None:
        camera, box = view.camera, Box(*box)
        self._time, self._mean_interval = view.time, 0.0
        self._position = camera.pan, camera.tilt  # the pan is unwrapped
        self._bandwidth = _DEFAULT_BANDWIDTH * _BANDWIDTH_RATIO ** (0.5 - self.smoothness)
        self._max_acceleration = _ACCELERATION_PER_BANDWIDTH * self._bandwidth
        self._motors = MotorEstimator(view.time, self._position, self._max_acceleration)
        self._target_height = _measure_height(camera, box)
        position = self._measure_position(camera, box)
        self._target = TargetEstimator(view.time, position, self._target_height)
        self._zoom = ZoomRegulator(self.size, camera.fov)
        self._fov, self._measured_zoom_rate = camera.fov, 0.0
        self._reversal, self._is_holding = PanReversal(position[0]), False

    def steer(self, view: View, box: Box | None, confidence: float) -> Velocity | None:
        camera, elapsed = view.camera, view.time - self._time
        if elapsed <= 0:
            return None
        self._time = view.time
        weight = _INTERVAL_WEIGHT if self._mean_interval else 1.0
        self._mean_interval += weight * (elapsed - self._mean_interval)
        self._position = self._unwrap_pan(camera.pan), camera.tilt
        self._fov, self._measured_zoom_rate = camera.fov, math.log(self._fov / camera.fov) / elapsed
        box = box if confidence else None  # a tracker's own extrapolation is no measurement
        position = None if box is None else self._measure_position(camera, Box(*box))
        self._motors.add_pose(view.time, self._position, position)
        self._target.advance_time(view.time)
        if box is not None and position is not None:
            position = self._motors.correct_position(position)
            self._update_target(camera, Box(*box), position, confidence, elapsed)
        measurement_age = view.time - self._target.measurement_time
        self._reversal.update_destination(
            self._position[0],
            self._motors.limits[0].stall_direction,
            self._target.filters[0].position,
            measurement_age,
        )

        is_lost = measurement_age > _COAST_TIMEOUT
        pan_rate, tilt_rate = self._compute_rates(camera, is_lost)
        self._motors.add_command(pan_rate, tilt_rate)
        zoom_rate, latency = 0.0, self._motors.latency
        if self.size:
            height = None if is_lost else self._target_height
            zoom_rate = self._zoom.compute_rate(camera, height, latency, elapsed)
        view.debug.number("loop latency", latency)
        view.debug.number("pan acceleration limit", self._motors.get_acceleration(0))
        return Velocity(pan_rate, tilt_rate, zoom_rate)

    def _unwrap_pan(self, pan: float) -> float:
        """Return the equivalent of `pan` that is nearest to the camera's unwrapped pan."""
        return pan + 360 * round((self._position[0] - pan) / 360)

    def _measure_position(self, camera: Camera, box: Box) -> tuple[float, float]:
        pan, tilt = camera.to_direction(*box.centre)
        return self._unwrap_pan(pan), tilt

    def _update_target(
        self,
        camera: Camera,
        box: Box,
        position: tuple[float, float],
        confidence: float,
        elapsed: float,
    ) -> None:
        self._reversal.add_detection(position[0], confidence)
        if self._reversal.destination:
            return
        height = _measure_height(camera, box)
        if self._time - elapsed - self._target.measurement_time > _COAST_TIMEOUT:
            self._target, self._is_holding = TargetEstimator(self._time, position, height), False
            return
        weight = elapsed / (elapsed + _SIZE_TIME_CONSTANT)
        self._target_height += weight * (height - self._target_height)
        size = math.degrees(math.sqrt(max(box.area, 0)) / camera.focal)
        self._target.apply_measurement(position, size, height, confidence, camera.fov)
        if self.size and not self._target.is_stationary:
            aim = position[0], position[1] + self._get_tilt_offset(camera)
            self._zoom.add_framing_error(compute_distance(aim, self._position), elapsed)

    def _get_tilt_offset(self, camera: Camera) -> float:
        """Return the angle from the target's centre up to the optical axis, in degrees."""
        if not self.headroom:
            return 0.0
        # During a zoom, aim for the field of view at the time when the tilt will have settled.
        horizon = self._motors.latency + _SETTLING_TIME
        magnification = math.exp(min(max(self._measured_zoom_rate * horizon, -1.0), 1.0))
        top = (0.5 - self.headroom) * camera.height / camera.focal / magnification
        top_angle = math.degrees(math.atan(top))
        return self._target_height / 2 - top_angle

    def _compute_rates(self, camera: Camera, is_lost: bool) -> tuple[float, float]:
        target, motors = self._target, self._motors
        (pan, pan_velocity), (tilt, tilt_velocity) = motors.predict_axis(0), motors.predict_axis(1)
        tilt -= self._get_tilt_offset(camera)
        if self._reversal.destination:
            target_pan = target.filters[0].predict_state(motors.latency)[0]
            goal = self._reversal.compute_goal(pan, target_pan, camera.hfov)
            pan_state, tilt_state = (goal, 0.0, 0.0), (tilt, 0.0, 0.0)
        elif is_lost:
            pan_state, tilt_state = (pan, 0.0, 0.0), (tilt, 0.0, 0.0)
        elif target.is_stationary:
            pan_state, tilt_state = ((position, 0.0, 0.0) for position in target.mean_position)
        else:
            pan_state, tilt_state = (axis.predict_state(motors.latency) for axis in target.filters)

        if not self._reversal.destination and (is_lost or target.is_stationary):
            distance = compute_distance((pan_state[0], tilt_state[0]), (pan, tilt))
            speed = math.hypot(pan_velocity, tilt_velocity)
            max_distance = target.still_tolerance * (1.5 if self._is_holding else 0.5)
            self._is_holding = distance <= max_distance and speed < _STOP_SPEED
        else:
            self._is_holding = False
        if self._is_holding:
            return 0.0, 0.0

        # A pan error's squared cost scales with cos²(tilt), the bandwidth with its fourth root.
        pan_bandwidth = self._bandwidth * math.sqrt(get_pan_scale(target.filters[1].position))
        tilt_bandwidth = self._bandwidth * _TILT_BANDWIDTH_RATIO
        return (
            self._compute_axis_rate(0, pan, pan_velocity, pan_state, pan_bandwidth, camera.hfov),
            self._compute_axis_rate(1, tilt, tilt_velocity, tilt_state, tilt_bandwidth, camera.fov),
        )

    def _compute_axis_rate(
        self,
        axis: int,
        position: float,
        velocity: float,
        target_state: tuple[float, float, float],
        bandwidth: float,
        fov: float,
    ) -> float:
        """Return the rate of a critically damped loop with natural frequency `bandwidth`."""
        error, target_velocity, target_acceleration = target_state[0] - position, *target_state[1:]
        # Pole placement in discrete time keeps the loop stable at any frame rate.
        pole = math.exp(-bandwidth * self._mean_interval)
        velocity_gain = 1 - pole**2
        position_gain = (1 - pole) ** 2 / self._mean_interval
        max_acceleration = self._max_acceleration
        if not self._reversal.destination:
            max_acceleration *= 1 + _EDGE_GAIN * min((2 * error / fov) ** 2, 1.0)
        # The motor must be able to brake within the error, at half the acceleration limit.
        braking_limit = min(self._motors.get_acceleration(axis), 2 * max_acceleration)
        max_approach_speed = math.sqrt(braking_limit * abs(error))
        approach_velocity = math.copysign(
            min(abs(error) * position_gain / velocity_gain, max_approach_speed), error
        )
        model = self._target.filters[axis].model
        velocity_weight, acceleration_weight = _compute_feedforward_weights(model, bandwidth)
        feedforward = velocity_weight * target_velocity + acceleration_weight * target_acceleration
        change = velocity_gain * (approach_velocity + feedforward - velocity)
        if change * velocity < 0:
            max_acceleration = max(max_acceleration, _BRAKING_RATE * abs(velocity))
        max_change = max_acceleration * self._mean_interval
        return velocity + min(max(change, -max_change), max_change)


def _compute_feedforward_weights(model: MotionModel, bandwidth: float) -> tuple[float, float]:
    """Return the preview weights of the target's decaying velocity and acceleration."""
    velocity_rate, acceleration_rate = model.velocity_decay_rate, model.acceleration_decay_rate
    velocity_weight = bandwidth * (velocity_rate / 2 + bandwidth) / (velocity_rate + bandwidth) ** 2
    acceleration_weight = (
        bandwidth * (acceleration_rate / 2 + bandwidth) / (acceleration_rate + bandwidth) ** 2
    )
    return velocity_weight, (velocity_weight - acceleration_weight) / (
        acceleration_rate - velocity_rate
    )


def _measure_height(camera: Camera, box: Box) -> float:
    """Return the box's height in degrees, at least one pixel's."""
    x = box.centre[0]
    return compute_angle(
        camera.compute_ray(x, box.y), camera.compute_ray(x, box.y + max(box.h, 1.0))
    )
