"""Online identification of the loop latency and the motor limits, from poses and commands.

A bank of motor models, one per axis and candidate acceleration, executes each command at the
timestamp of the frame that caused it. The real camera repeats that motion one loop latency later.
The estimate is the pair of latency and acceleration whose delayed motion fits the poses best.
"""

import math
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass

import numpy as np

from vptz.trackers.controllers.pose_offset_estimator import PoseOffsetEstimator

_MAX_LATENCY = 1.5  # s
_LATENCIES = _MAX_LATENCY * np.linspace(0, 1, 48) ** 1.6  # s; candidates, 20 ms apart near 0.1 s
_ACCELERATIONS = np.array([20, 35, 55, 85, 130, 200, 320, 550, 1000, 1e4])  # deg/s²; candidates
_PRIOR_LATENCY, _PRIOR_ACCELERATION = 0.25, 200.0
# A low acceleration can imitate a latency between two candidates, so it needs more evidence.
_LATENCY_PRIOR_WEIGHT, _ACCELERATION_PRIOR_WEIGHT = 0.02, 0.5
_MIN_FIT_INTERVAL = 0.12  # s; a shorter interval adds cost and mostly measures pose rounding
_RESIDUAL_TIME_CONSTANT = 0.4  # s
_RESIDUAL_SCALE = 0.15  # degrees; the loss is quadratic below it and logarithmic above
_LOSS_TIME_CONSTANT = 10.0  # s
_STALL_DISTANCE = 2.5  # degrees of predicted motion without a pose change
_STALL_TIME = 0.22  # s without a pose change
_SATURATION_TIME = 0.22  # s at the peak speed, below the commanded speed
_SPEED_TOLERANCE = 0.06  # relative
_MIN_SPEED_LIMIT = 2.0  # deg/s
_ROLLBACK_INTERVAL_COUNT = 5  # fit intervals with motion that are discarded when a limit is found

_PRIOR_LOSS = (
    _LATENCY_PRIOR_WEIGHT * np.log((_LATENCIES[:, None, None] + 0.1) / (_PRIOR_LATENCY + 0.1)) ** 2
    + _ACCELERATION_PRIOR_WEIGHT * np.log(_ACCELERATIONS / _PRIOR_ACCELERATION).clip(max=0.5) ** 2
)
_POSITION, _VELOCITY, _RATE = range(3)  # rows of a model state


def _advance_models(
    states: np.ndarray, elapsed: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and velocities of `states` (3 x ... x acceleration) after `elapsed`."""
    position, velocity, rate = states
    max_change = _ACCELERATIONS * elapsed
    change = np.minimum(np.maximum(rate - velocity, -max_change), max_change)
    velocity = velocity + change
    return position + velocity * elapsed - change * np.abs(change) / (2 * _ACCELERATIONS), velocity


@dataclass
class AxisLimits:
    """The speed limit and the end stop of one axis, as far as the poses have shown them."""

    speed_limit: float = math.inf
    stall_direction: float = 0.0  # +1 or -1 while the axis is at an end stop
    _peak_speed: float = 0.0
    _saturation_time: float = 0.0
    _stationary_time: float = 0.0
    _missing_distance: float = 0.0

    def add_interval(self, elapsed: float, observed: float, predicted: float, rate: float) -> bool:
        """Compare the `observed` displacement with the `predicted` one and the commanded `rate`.

        Returns whether a new limit was found.
        """
        was_stalled, had_speed_limit = bool(self.stall_direction), self.speed_limit < math.inf
        if observed:
            self.stall_direction = self._stationary_time = self._missing_distance = 0.0
        else:
            self._stationary_time += elapsed
            self._missing_distance += predicted
            if (
                self._stationary_time > _STALL_TIME
                and abs(self._missing_distance) > _STALL_DISTANCE
            ):
                self.stall_direction = math.copysign(1.0, self._missing_distance)
                self._missing_distance = 0.0

        speed = abs(observed) / elapsed
        is_at_peak = abs(speed - self._peak_speed) < _SPEED_TOLERANCE * speed
        is_below_rate = rate * observed > 0 and abs(rate) > (1 + 2 * _SPEED_TOLERANCE) * speed
        is_saturated = is_at_peak and is_below_rate and speed > _MIN_SPEED_LIMIT
        self._saturation_time = self._saturation_time + elapsed if is_saturated else 0.0
        self._peak_speed = max(self._peak_speed, speed)
        if self._saturation_time > _SATURATION_TIME:
            self.speed_limit = speed
        elif speed > (1 + _SPEED_TOLERANCE) * self.speed_limit:
            self.speed_limit = math.inf
        has_stalled = bool(self.stall_direction) and not was_stalled
        return has_stalled or (self.speed_limit < math.inf and not had_speed_limit)

    def clamp_rate(self, rate: float) -> float:
        if rate * self.stall_direction > 0:
            return 0.0
        return min(max(rate, -self.speed_limit), self.speed_limit)


class MotorEstimator:
    """Predicts the camera's state at the time when the next command takes effect.

    Positions are (unwrapped pan, tilt) in degrees, and times are exposure timestamps. Call
    `add_pose`, then `predict_axis`, then `add_command`, once per frame.
    """

    def __init__(self, time: float, position: tuple[float, float], max_acceleration: float) -> None:
        self.limits = AxisLimits(), AxisLimits()
        self._position = self._fit_position = position
        self._fit_time = time
        self._pose_offset = PoseOffsetEstimator(_LATENCIES, max_acceleration)
        # One model state (3 x axis x acceleration) per command; the models start at rest.
        self._times = [time - _MAX_LATENCY - 1, time]
        self._states = np.zeros((2, 3, 2, len(_ACCELERATIONS)))
        shape = len(_LATENCIES), 2, len(_ACCELERATIONS)
        self._fit_predictions, self._residuals, self._loss = np.zeros((3, *shape))
        self._loss_histories = [
            deque([self._loss[:, axis]], _ROLLBACK_INTERVAL_COUNT) for axis in (0, 1)
        ]
        self._limit_times = [-math.inf, -math.inf]  # when each axis last met an unmodelled limit
        self._select_model()

    @property
    def latency(self) -> float:
        """The seconds from an exposure until the command that it causes takes effect."""
        return min(max(self._pose_latency + self._pose_offset.offset, 0.0), _MAX_LATENCY)

    def add_pose(
        self, time: float, position: tuple[float, float], target: tuple[float, float] | None
    ) -> None:
        """`target` is the target's position as measured with this pose, or None."""
        self._position = position
        expired_count = bisect_right(self._times, time - _MAX_LATENCY) - 1
        state = self._states[-1:].copy()
        state[0, _POSITION], state[0, _VELOCITY] = _advance_models(state[0], time - self._times[-1])
        self._states = np.concatenate([self._states[expired_count:], state])
        self._times = [*self._times[expired_count:], time]
        if time - self._fit_time >= _MIN_FIT_INTERVAL:
            self._fit_models(time, target)

    def add_command(self, pan_rate: float, tilt_rate: float) -> None:
        self._states[-1, _RATE, 0] = self.limits[0].clamp_rate(pan_rate)
        self._states[-1, _RATE, 1] = self.limits[1].clamp_rate(tilt_rate)

    def get_acceleration(self, axis: int) -> float:
        return float(_ACCELERATIONS[self._acceleration_indices[axis]])

    def predict_axis(self, axis: int) -> tuple[float, float]:
        """Return the position and the velocity at the time when the next command takes effect."""
        position, velocity, _ = self._states[-1, :, axis, self._acceleration_indices[axis]].tolist()
        pending = position - self._get_model_position(axis, self._pose_latency)
        return self._position[axis] + pending, velocity

    def correct_position(self, position: tuple[float, float]) -> tuple[float, float]:
        """Remove the effect of a pose time offset from a position measured with the latest pose."""
        if not self._pose_offset.offset:
            return position
        pan, tilt = (
            position[axis]
            + self._get_model_position(axis, self.latency)
            - self._get_model_position(axis, self._pose_latency)
            for axis in (0, 1)
        )
        return pan, tilt

    def _get_model_position(self, axis: int, latency: float) -> float:
        past_time = self._times[-1] - latency
        index = bisect_right(self._times, past_time) - 1
        position, velocity, rate = self._states[
            index, :, axis, self._acceleration_indices[axis]
        ].tolist()
        # The scalar form of _advance_models, which is ten times slower on one element.
        elapsed, acceleration = past_time - self._times[index], self.get_acceleration(axis)
        change = min(max(rate - velocity, -acceleration * elapsed), acceleration * elapsed)
        return position + (velocity + change) * elapsed - change * abs(change) / (2 * acceleration)

    def _fit_models(self, time: float, target: tuple[float, float] | None) -> None:
        elapsed, times = time - self._fit_time, np.array(self._times)
        past_times = time - _LATENCIES
        indices = times.searchsorted(past_times, "right") - 1
        states = self._states[indices].swapaxes(0, 1)
        predictions, _ = _advance_models(states, (past_times - times[indices])[:, None, None])
        predicted = predictions - self._fit_predictions
        observed = np.subtract(self._position, self._fit_position)
        self._residuals *= math.exp(-elapsed / _RESIDUAL_TIME_CONSTANT)
        self._residuals += observed[:, None] - predicted
        self._fit_time, self._fit_position = time, self._position
        self._fit_predictions = predictions
        loss = self._loss * math.exp(-elapsed / _LOSS_TIME_CONSTANT)
        loss += np.log(self._residuals**2 + _RESIDUAL_SCALE**2)
        for axis, limits in enumerate(self.limits):
            index = self._latency_index, axis, self._acceleration_indices[axis]
            rate, displacement = states[_RATE].item(index), observed.item(axis)
            if limits.add_interval(elapsed, displacement, predicted.item(index), rate):
                self._limit_times[axis] = time
                velocities = self._states[-1, _VELOCITY, axis]
                velocities[:] = [limits.clamp_rate(velocity) for velocity in velocities]
            if time - self._limit_times[axis] <= self._pose_latency + _MIN_FIT_INTERVAL:
                # The models ignored the limit, so their recent residuals are no evidence.
                loss[:, axis], self._residuals[:, axis] = self._loss_histories[axis][0], 0.0
                self._loss_histories[axis].extend([loss[:, axis]] * _ROLLBACK_INTERVAL_COUNT)
                target = None
            elif displacement:
                self._loss_histories[axis].append(loss[:, axis])
        self._loss = loss
        self._select_model()
        displacements = predicted[:, (0, 1), self._acceleration_indices]
        self._pose_offset.add_interval(elapsed, target, displacements, self._latency_index)

    def _select_model(self) -> None:
        """The axes share the latency, and each has its own acceleration."""
        loss = self._loss + _PRIOR_LOSS
        self._latency_index = int(loss.min(axis=2).sum(axis=1).argmin())
        self._acceleration_indices: list[int] = loss[self._latency_index].argmin(axis=1).tolist()
        self._pose_latency = float(_LATENCIES[self._latency_index])
