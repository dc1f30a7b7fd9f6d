"""Measures an axis's range, speed, acceleration and command latency from the status."""

import math
from collections.abc import Callable
from statistics import median
from typing import NamedTuple

import numpy as np

from vptz.core.calibration.least_squares import fit_parameters
from vptz.core.calibration.rig import (
    AXIS_NAMES,
    POSITION_TOLERANCES,
    ZOOM,
    CameraRig,
    DropoutError,
    Motion,
)
from vptz.core.camera.profile import MAX_SPEED_STEPS
from vptz.core.errors import InputError
from vptz.core.network.visca.messages import TILT_STEP_COUNT

FULL_TURN = 375.0  # with a margin; a pan that travels this far has no end stops
MIN_RANGE = 2.0
SWEEP_COUNT = 3
CRUISE_TIME = 1.2  # seconds of constant speed in a sweep, if the range allows it
MAX_NONLINEARITY = 0.2  # relative; a larger error of a proportional speed needs a table
MIN_FRACTION = 0.05  # of the maximum rate
STEP_COUNTS = MAX_SPEED_STEPS, TILT_STEP_COUNT
MIN_CRUISE_TIME = 0.25  # a shorter time at the maximum speed does not determine that speed
MIN_RAMP_TIME = 0.015  # a faster acceleration is reported as infinite
FITTED_TRAVEL = 0.7  # of a sweep; real cameras brake differently than they accelerate
MIN_SAMPLE_COUNT = 4
MAX_TIMING_RESIDUAL = 0.05  # seconds


class SweepFit(NamedTuple):
    latency: float
    speed: float
    acceleration: float
    cruise_time: float


class AxisDynamics(NamedTuple):
    """In the rig's nominal units."""

    limits: tuple[float, float] | None  # the positions reached; None if it turns endlessly
    speed: float
    acceleration: float
    latencies: list[float]
    measure_latency: Callable[[], float]  # moves the axis
    is_mirrored: bool  # its position moves against velocity commands
    speed_steps: tuple[float, ...]  # of each VISCA speed byte; empty if they are linear

    def find_fraction(self, speed: float) -> float:
        """Return the fraction of the maximum rate that gives about `speed`."""
        steps = [0, *(self.speed_steps or [self.speed])]
        return max(float(np.interp(speed, steps, np.linspace(0, 1, len(steps)))), MIN_FRACTION)


def measure_axis(rig: CameraRig, axis: int) -> AxisDynamics:
    """Find both end stops, and fit sweeps between them."""
    sweeper = _Sweeper(rig, axis)
    motion = rig.retry_on_dropout(sweeper.find_limits)
    fits = [fit] if (fit := fit_sweep(motion, axis)) else []
    while len(fits) < SWEEP_COUNT:
        fits.append(sweeper.measure_sweep(1.0, fits[0] if fits else None))
    fit = SweepFit(*map(median, zip(*fits, strict=True)))
    speed, acceleration = fit.speed, fit.acceleration
    speed_steps: tuple[float, ...] = ()
    # If the range is too short to cruise at the maximum speed, a slower sweep determines it.
    fraction = 0.5 if fit.cruise_time > 0.05 else 0.25
    linear_speed = sweeper.measure_sweep(fraction, fit).speed / fraction
    if fit.cruise_time < MIN_CRUISE_TIME and linear_speed > (1 - MAX_NONLINEARITY) * speed:
        speed = linear_speed
    elif abs(linear_speed / speed - 1) > MAX_NONLINEARITY:
        speed_steps = _measure_speed_steps(sweeper, fit, STEP_COUNTS[axis])
    if speed / acceleration < MIN_RAMP_TIME:
        acceleration = math.inf
    return AxisDynamics(
        sweeper.limits,
        speed,
        acceleration,
        [fit.latency for fit in fits],
        lambda: sweeper.measure_sweep(1.0, fit).latency,
        sweeper.is_mirrored,
        speed_steps,
    )


def _measure_speed_steps(sweeper: "_Sweeper", fit: SweepFit, count: int) -> tuple[float, ...]:
    """Measure every fourth step, and interpolate the others geometrically."""
    steps = [1, *range(4, count, 4)]
    speeds = [sweeper.measure_sweep(step / count, fit).speed for step in steps]
    log_speeds = np.log(np.maximum.accumulate(np.minimum([*speeds, fit.speed], fit.speed)))
    table = np.exp(np.interp(range(1, count + 1), [*steps, count], log_speeds))
    return tuple(np.maximum.accumulate(table).tolist())


def measure_zoom_time(rig: CameraRig) -> float | None:
    """Return the seconds from the widest zoom to the narrowest, or None if it does not zoom."""
    if rig.read_position()[ZOOM] > POSITION_TOLERANCES[ZOOM]:
        rig.sweep_axis(ZOOM, -1)
    motion = rig.sweep_axis(ZOOM, 1)
    if abs(motion.travel[ZOOM]) < 0.1:
        return None
    progress = (motion.positions[:, ZOOM] - motion.positions[0, ZOOM]) / motion.travel[ZOOM]
    is_moving = (progress > 0.02) & (progress < 0.98)
    if len(set(progress[is_moving])) < 2:
        return 0.0
    return float(np.polyfit(progress[is_moving], motion.times[is_moving] - motion.times[0], 1)[0])


def fit_sweep(motion: Motion, axis: int) -> SweepFit | None:
    """Fit a trapezoidal velocity to a move from rest to rest. Return None if it does not fit."""
    distance = abs(float(motion.travel[axis]))
    travel = np.abs(motion.positions[:, axis] - motion.positions[0, axis])
    # A camera may update its status less often than it is polled.
    is_used = (np.diff(travel, prepend=0) > 0) & (travel < FITTED_TRAVEL * distance)
    times, travel = motion.times[is_used] - motion.command_time, travel[is_used]
    if len(times) < MIN_SAMPLE_COUNT:
        return None

    def compute_residuals(parameters: np.ndarray) -> np.ndarray:
        speed, acceleration = np.exp(parameters[1:].clip(-20, 20))
        return parameters[0] + _compute_travel_times(travel, distance, speed, acceleration) - times

    middle = len(times) // 2
    speed = (travel[-1] - travel[middle]) / max(times[-1] - times[middle], 1e-3)
    ramp_time = max(2 * (times[-1] - travel[-1] / speed - times[0]), MIN_RAMP_TIME)
    fit = fit_parameters(compute_residuals, [times[0], *np.log([speed, speed / ramp_time])], 5e-4)
    if fit.residual > MAX_TIMING_RESIDUAL:
        return None
    speed, acceleration = np.exp(fit.parameters[1:].clip(-20, 20)).tolist()
    speed = min(speed, math.sqrt(distance * acceleration))
    cruise_time = distance / speed - speed / acceleration
    return SweepFit(float(fit.parameters[0]), speed, acceleration, cruise_time)


def _compute_travel_times(
    travel: np.ndarray, distance: float, speed: float, acceleration: float
) -> np.ndarray:
    """Return when a trapezoidal move over `distance` reaches each value of `travel`."""
    speed = min(speed, math.sqrt(distance * acceleration))
    ramp_time = speed / acceleration
    ramp_distance = speed * ramp_time / 2
    return np.select(
        [travel < ramp_distance, travel > distance - ramp_distance],
        [
            np.sqrt(2 * travel / acceleration),
            distance / speed + ramp_time - np.sqrt(2 * (distance - travel) / acceleration),
        ],
        travel / speed + ramp_time / 2,
    )


class _Sweeper:
    def __init__(self, rig: CameraRig, axis: int) -> None:
        self.limits: tuple[float, float] | None = None
        self.is_mirrored = False
        self._rig, self._axis = rig, axis

    def find_limits(self) -> Motion:
        """Set `limits` and `is_mirrored`, and return a sweep over the whole range."""
        ends = []
        for sign in (1, -1):
            motion = self._rig.sweep_axis(self._axis, sign, FULL_TURN)
            self.is_mirrored = bool(motion.travel[self._axis] * sign < 0)
            if motion.is_stopped_early:
                return motion
            ends.append(float(self._rig.read_position()[self._axis]))
        if abs(motion.travel[self._axis]) < MIN_RANGE:
            raise InputError(
                f"the camera's reported {AXIS_NAMES[self._axis]} does not change when it is "
                "commanded to move; calibration needs a camera that reports its position"
            )
        self.limits = min(ends), max(ends)
        return motion

    def measure_sweep(self, fraction: float, full_speed_fit: SweepFit | None) -> SweepFit:
        """Sweep towards the farther end stop, and for only as long as the fit needs."""
        max_time = math.inf
        if full_speed_fit:
            ramp_time = fraction * full_speed_fit.speed / full_speed_fit.acceleration
            max_time = ramp_time + CRUISE_TIME

        def measure_once() -> SweepFit:
            is_past_centre = self._rig.read_position()[self._axis] > sum(self.limits or ()) / 2
            sign = -1 if is_past_centre != self.is_mirrored else 1
            max_travel = math.inf if self.limits else FULL_TURN
            motion = self._rig.sweep_axis(self._axis, sign * fraction, max_travel, max_time)
            if fit := fit_sweep(motion, self._axis):
                return fit
            raise DropoutError(f"the status does not follow the {AXIS_NAMES[self._axis]} motion")

        return self._rig.retry_on_dropout(measure_once)
