"""Closed-form motor kinematics: the camera's pose as a function of time.

Each axis is a sequence of constant-acceleration segments. The pose and the velocity at time `t`
depend only on commands applied strictly before `t`, so a command never changes a frame that was
exposed at the same instant, even with infinite speeds.

A `Trajectory` whose initial pose and times are arrays is a batch of independent cameras.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from vptz.core.camera.profile import CameraProfile
from vptz.core.elementwise import Values, get_namespace
from vptz.core.geometry import Camera, wrap_pan
from vptz.core.interfaces import Command, Velocity

AxisName = Literal["pan", "tilt", "zoom"]
AXIS_NAMES: tuple[AxisName, ...] = "pan", "tilt", "zoom"


# The start time, position, velocity and acceleration. It lasts until the next segment starts.
Segment = tuple[Values, Values, Values, Values]

_get_start_time = itemgetter(0)


@dataclass
class _Axis:
    """One motor. Its stopping position stays within [min_position, max_position] at all times."""

    max_speed: Values
    max_acceleration: Values
    min_position: Values
    max_position: Values
    segments: Any  # a list of `Segment`, by start time

    def get_segment(self, time: Values) -> Segment:
        return self.segments[self._find_segment_index(time)]

    def get_state(self, time: Values) -> tuple[Values, Values]:
        """Return the position and the velocity at `time`."""
        return self._evaluate_segment(self.get_segment(time), time)

    def sample_states(self, times: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return `get_state` at each of `times`."""
        times, table = np.asarray(times, float), np.array(self.segments, float)
        return self._evaluate_segment(table[np.searchsorted(table[1:, 0], times)].T, times)

    def copy_since(self, time: Values) -> "_Axis":
        limits = self.max_speed, self.max_acceleration, self.min_position, self.max_position
        return type(self)(*limits, self._get_segments_since(time))

    def apply_rate(self, time: Values, rate: Values) -> None:
        """A rate is a move to the end stop ahead, with `abs(rate)` as the speed limit."""
        xp, acceleration = get_namespace(time), self.max_acceleration
        position, velocity = self.get_state(time)
        stopping_position = position + velocity * abs(velocity) / (2 * acceleration)
        end_stop = xp.where(rate > 0, self.max_position, self.min_position)
        target = xp.where(rate == 0, stopping_position, end_stop)
        speed = xp.minimum(abs(rate), self.max_speed)
        self._append_plan(_plan_move(time, position, velocity, target, speed, acceleration))

    def apply_move(
        self, time: Values, target: Values, speed: Values, acceleration: Values
    ) -> Values:
        """Replace the motion after `time` with a move to `target`, and return its end time."""
        plan = _plan_move(time, *self.get_state(time), target, speed, acceleration)
        self._append_plan(plan)
        return plan[-1][0]

    def _evaluate_segment(self, segment: Any, time: Values) -> tuple[Values, Values]:
        xp = get_namespace(time)
        start_time, position, velocity, acceleration = segment
        elapsed = xp.maximum(time - start_time, 0.0)
        position = position + (velocity + acceleration * elapsed / 2) * elapsed
        position = xp.clip(position, self.min_position, self.max_position)  # rounding error
        return position, velocity + acceleration * elapsed

    def _find_segment_index(self, time: Values) -> Values:
        return bisect_left(self.segments, time, lo=1, key=_get_start_time) - 1

    def _get_segments_since(self, time: Values) -> Any:
        return self.segments[self._find_segment_index(time) :]

    def _append_plan(self, plan: tuple[Segment, ...]) -> None:
        del self.segments[self._find_segment_index(plan[0][0]) + 1 :]
        end_times = plan[1][0], plan[2][0], plan[3][0], math.inf
        for segment, end_time in zip(plan, end_times, strict=True):
            if segment[0] < end_time:
                self.segments.append(segment)


class _AxisBatch(_Axis):
    """One motor of each of N cameras. `segments` is a 4 x S x N array; some have no duration."""

    def get_segment(self, time: Values) -> Segment:
        camera_count = len(time)
        indices = self._find_segment_index(time) * camera_count + np.arange(camera_count)
        return self.segments.reshape(4, -1).take(indices, axis=1)

    def _find_segment_index(self, time: Values) -> Values:
        has_started = self.segments[0, 1:] < time
        count_type = np.min_scalar_type(len(has_started))  # a narrow sum is several times faster
        return has_started.view(np.uint8).sum(axis=0, dtype=count_type).astype(np.intp)

    def _get_segments_since(self, time: Values) -> Any:
        return np.ascontiguousarray(self.segments[:, self._find_segment_index(time).min() :])

    def _append_plan(self, plan: tuple[Segment, ...]) -> None:
        _, count, camera_count = self.segments.shape
        segments = np.empty((4, count + len(plan), camera_count))
        np.minimum(self.segments[0], plan[0][0], out=segments[0, :count])  # ends the replaced ones
        segments[1:, :count] = self.segments[1:]
        for index, segment in enumerate(plan, count):
            for field, values in enumerate(segment):
                segments[field, index] = values
        self.segments = segments


def _create_stationary_axis(
    speed: Values, acceleration: Values, limits: tuple, time: Values, position: Values
) -> _Axis:
    """The limits are extended to include `position`, to keep the pose continuous."""
    xp = get_namespace(time)
    low, high = xp.minimum(limits[0], position), xp.maximum(limits[1], position)
    if isinstance(time, np.ndarray):
        segments = np.zeros((4, 1, len(time)))
        segments[0], segments[1] = time, position
        return _AxisBatch(speed, acceleration, low, high, segments)
    return _Axis(speed, acceleration, low, high, [(time, position, 0.0, 0.0)])


def _plan_move(
    time: Values,
    position: Values,
    velocity: Values,
    target: Values,
    speed: Values,
    acceleration: Values,
) -> tuple[Segment, ...]:
    """Return the time-optimal move to `target`: a ramp, a cruise, braking and rest.

    Each of the first three may have no duration. `velocity` may exceed `speed` or point away from
    `target`. `target`, `speed` and `acceleration` may be infinite. With `speed` 0, `target` must
    be the stopping position.
    """
    xp = get_namespace(time)
    # Signed distance from the stopping position under full braking to the target.
    remainder = target - position - velocity * abs(velocity) / (2 * acceleration)
    has_remainder = remainder != 0
    sign = xp.copysign(1.0, xp.where(has_remainder, remainder, velocity))
    approach_speed = xp.maximum(sign * velocity, 0.0) * (acceleration < math.inf)
    distance = xp.where(has_remainder, abs(remainder), 1.0)  # infinity times 0 is invalid
    peak_speed = xp.sqrt(acceleration * distance + approach_speed**2)
    peak_speed = xp.minimum(xp.where(has_remainder, peak_speed, approach_speed), speed)
    peak_speed = xp.where(peak_speed == math.inf, 0.0, peak_speed)  # an instant move only rests
    peak_velocity = sign * peak_speed

    velocity_change = peak_velocity - velocity
    ramp_duration, braking_duration = abs(velocity_change) / acceleration, peak_speed / acceleration
    cruise_position = position + (velocity + peak_velocity) / 2 * ramp_duration
    braking_position = target - peak_velocity * braking_duration / 2
    has_cruise = (peak_speed == speed) & (speed > 0)
    cruise_distance = xp.where(has_cruise, braking_position - cruise_position, 0.0)
    cruise_duration = xp.maximum(cruise_distance / xp.where(has_cruise, peak_velocity, 1.0), 0.0)
    cruise_time = time + ramp_duration
    braking_time = cruise_time + cruise_duration
    return (
        (time, position, velocity, xp.copysign(acceleration, velocity_change)),
        (cruise_time, cruise_position, peak_velocity, 0.0),
        (braking_time, braking_position, peak_velocity, -sign * acceleration),
        (braking_time + braking_duration, target, 0.0, 0.0),
    )


def compute_zoom_speed(profile: CameraProfile) -> Values:
    """Return the maximum of `Velocity.zoom_rate`, which is infinite for an instant zoom."""
    zoom_range = math.log(profile.fov_limits[1] / profile.fov_limits[0])
    has_zoom_time = get_namespace(profile.zoom_time).any(profile.zoom_time)
    return zoom_range / profile.zoom_time if zoom_range and has_zoom_time else math.inf


class Trajectory:
    """The motion of a camera's three motors under a sequence of commands.

    The pan axis is unwrapped. The zoom axis is ln(starting fov / fov), so its velocity is
    `Velocity.zoom_rate`.

    Args:
        profile: The speed, acceleration and position limits.
        camera: The initial pose. Its fov is the starting fov of `profile.widens_past_start`.
        time: The camera is at rest until this time, in seconds.
    """

    def __init__(self, profile: CameraProfile, camera: Camera, time: float) -> None:
        self.profile, self._initial_camera = profile, camera
        self.last_command_time = time
        self._is_zooming_by_rate = False
        xp, (min_fov, max_fov) = get_namespace(time), profile.fov_limits
        max_fov = xp.maximum(max_fov, camera.fov) if profile.widens_past_start else camera.fov
        self._min_fov, self._max_fov = xp.minimum(min_fov, camera.fov), max_fov
        self._pan = _create_stationary_axis(
            profile.pan_speed,
            profile.pan_acceleration,
            profile.pan_limits or (-math.inf, math.inf),
            time,
            self._unwrap_pan(camera.pan, camera.pan),
        )
        self._tilt = _create_stationary_axis(
            profile.tilt_speed, profile.tilt_acceleration, profile.tilt_limits, time, camera.tilt
        )
        zoom_limits = xp.log(camera.fov / max_fov), xp.log(camera.fov / min_fov)
        zoom_speed = compute_zoom_speed(profile)
        self._zoom = _create_stationary_axis(zoom_speed, math.inf, zoom_limits, time, 0.0)

    def apply_command(self, time: float, command: Command) -> None:
        """Replace the command in force from `time` on. The command's values must be finite."""
        if get_namespace(time).any(time < self.last_command_time):
            raise ValueError(f"time must be at least {self.last_command_time}, got {time}")
        self.last_command_time = time
        if isinstance(command, Velocity):
            self._pan.apply_rate(time, command.pan_rate)
            self._tilt.apply_rate(time, command.tilt_rate)
            self._zoom.apply_rate(time, command.zoom_rate)
            self._is_zooming_by_rate = True
            return
        target = self.profile.clamp_pose(self._initial_camera, command, self._initial_camera.fov)
        self._move_axis(time, "pan", target, self.profile.pan_acceleration)
        self._move_axis(time, "tilt", target, self.profile.tilt_acceleration)
        if len(command) > 2:
            self._move_axis(time, "zoom", target, math.inf)
        elif self._is_zooming_by_rate:
            self._zoom.apply_rate(time, 0.0)
        self._is_zooming_by_rate = False

    def append_constant_speed_move(self, time: float, axis_name: AxisName, target: Camera) -> float:
        """Move one axis to its value in `target` at the profile's speed, without acceleration.

        The move starts at `time` and replaces that axis's later motion. `target` must be within
        the profile's limits. Returns the time at which the move ends.
        """
        return self._move_axis(time, axis_name, target, math.inf)

    def apply_axis_move(
        self, time: float, axis_name: AxisName, value: float, speed: float = math.inf
    ) -> None:
        """From `time` on, move one axis to a pan, tilt or fov, at up to `speed` (above 0)."""
        axis, start = self._get_axis(axis_name), self._initial_camera
        target = self.profile.clamp_pose(start, (value, value, value), start.fov)
        position = self._get_axis_position(time, axis_name, target)
        axis.apply_move(time, position, min(speed, axis.max_speed), axis.max_acceleration)

    def apply_axis_rate(
        self, time: float, axis_name: AxisName, rate: float, timeout: float | None = None
    ) -> None:
        """From `time` on, move one axis at `rate`; brake after `timeout` seconds, if given."""
        axis = self._get_axis(axis_name)
        axis.apply_rate(time, rate)
        if timeout is not None:
            axis.apply_rate(time + timeout, 0.0)

    def get_max_speed(self, axis_name: AxisName) -> float:
        """Return an axis's speed limit, in the units of `Velocity`."""
        return self._get_axis(axis_name).max_speed

    def is_axis_moving(self, time: float, axis_name: AxisName) -> bool:
        _, _, velocity, acceleration = self._get_axis(axis_name).get_segment(time)
        return bool(velocity or acceleration)

    def get_camera(self, time: float) -> Camera:
        """Return the pose at `time`, with pan in (-180, 180]."""
        pan, tilt, fov = self.get_pose(time)
        initial = self._initial_camera
        return Camera(wrap_pan(pan), tilt, fov, initial.width, initial.height)

    def get_pose(self, time: Values) -> tuple[Values, Values, Values]:
        """Return the unwrapped pan, the tilt and the fov at `time`."""
        return *self.get_angles(time), self._convert_zoom_to_fov(self._zoom.get_state(time)[0])

    def get_angles(self, time: Values) -> tuple[Values, Values]:
        """Return the unwrapped pan and the tilt at `time`."""
        return self._pan.get_state(time)[0], self._tilt.get_state(time)[0]

    def get_velocities(self, time: Values) -> list[Values]:
        """Return the pan, tilt and zoom rates at `time`, in the units of `Velocity`."""
        return [axis.get_state(time)[1] for axis in self._get_axes()]

    def sample_poses(self, times: ArrayLike) -> np.ndarray:
        """Return an N x 3 array of unwrapped pan, tilt and fov, in degrees, for N `times`."""
        pan, tilt, zoom = (axis.sample_states(times)[0] for axis in self._get_axes())
        return np.column_stack([pan, tilt, self._convert_zoom_to_fov(zoom)])

    def sample_velocities(self, times: ArrayLike) -> np.ndarray:
        """Return an N x 3 array of pan, tilt and zoom rates, in the units of `Velocity`."""
        return np.column_stack([axis.sample_states(times)[1] for axis in self._get_axes()])

    def copy_since(self, time: float) -> "Trajectory":
        """Return an independent copy that is valid from `time` on; earlier segments are dropped."""
        result = object.__new__(Trajectory)  # several times faster than copy.copy
        vars(result).update(vars(self))
        result._pan, result._tilt, result._zoom = [
            axis.copy_since(time) for axis in self._get_axes()
        ]
        return result

    def _convert_zoom_to_fov(self, zoom: Values) -> Values:
        xp = get_namespace(zoom)
        return xp.clip(self._initial_camera.fov * xp.exp(-zoom), self._min_fov, self._max_fov)

    def _get_axes(self) -> tuple[_Axis, _Axis, _Axis]:
        return self._pan, self._tilt, self._zoom

    def _get_axis(self, axis_name: AxisName) -> _Axis:
        return self._get_axes()[AXIS_NAMES.index(axis_name)]

    def _move_axis(
        self, time: float, axis_name: AxisName, target: Camera, acceleration: float
    ) -> float:
        axis, position = self._get_axis(axis_name), self._get_axis_position(time, axis_name, target)
        return axis.apply_move(time, position, axis.max_speed, acceleration)

    def _get_axis_position(self, time: float, axis_name: AxisName, target: Camera) -> float:
        if axis_name == "pan":
            return self._unwrap_pan(target.pan, self._pan.get_state(time)[0])
        if axis_name == "tilt":
            return target.tilt
        return get_namespace(time).log(self._initial_camera.fov / target.fov)

    def _unwrap_pan(self, pan: float, current_position: float) -> float:
        """Return the axis position of `pan`: between the end stops, or else the nearest one."""
        if self.profile.pan_limits:
            return self.profile.to_axis_angle(wrap_pan(pan))
        offset = wrap_pan(pan - current_position)
        return pan + 360 * get_namespace(offset).rint((current_position + offset - pan) / 360)
