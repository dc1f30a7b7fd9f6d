"""The target's motion in motor coordinates (unwrapped pan, tilt), from noisy measurements."""

import math
from collections.abc import Sequence

from vptz.trackers.controllers.axis_filter import PAN_MODEL, TILT_MODEL, AxisFilter

_INITIAL_NOISE_VARIANCE = 0.1  # deg²
_NOISE_PRIOR_COUNT = 8  # the initial variance's weight, in samples
_NOISE_TIME_CONSTANT = 2.0  # s
_NOISE_INFLATION = 3.0  # a filter that is optimal for the position passes too much acceleration
_SWAY_DENSITY = 0.003  # √s; gait and box jitter as white noise, relative to the target's size
_MIN_NOISE_DENSITY = 2e-5  # deg² s
_MIN_NOISE_STD, _MIN_NOISE_FOV_RATIO = 0.3, 0.01  # degrees, view heights; the lower applies

_GROWTH_TIME_CONSTANT = 0.25  # s; low-pass filter of the target's log height
_MAX_GROWTH_RATE = 1.0  # 1/s

_STILL_TIME = 2.5  # s within the tolerance until the target counts as stationary
_STILL_TIME_CONSTANT = 0.15  # s; low-pass filter of the measurements
_STILL_NOISE_TOLERANCE = 4.3  # standard deviations of the filtered measurement
_STILL_SIZE_TOLERANCE = 0.01  # target sizes
# Just after the start, one measurement this far from the first position counts as motion.
_STARTUP_TIME, _STARTUP_TOLERANCE = 0.5, 1.2  # s, degrees


class NoiseEstimator:
    """The variance of white measurement noise, from the error of linear extrapolation."""

    def __init__(self, time: float, position: float) -> None:
        self.variance = _INITIAL_NOISE_VARIANCE
        self._time, self._position = time, position
        self._slope = self._interval = 0.0
        self._sample_count = 0

    def add_measurement(self, time: float, position: float, scale: float) -> None:
        """`scale` converts the axis's degrees to degrees of arc."""
        interval = time - self._time
        slope = (position - self._position) / interval
        if self._sample_count:
            ratio, residual = interval / self._interval, (slope - self._slope) * interval * scale
            sample = residual**2 / (1 + ratio**2 + (1 + ratio) ** 2)
            min_weight = interval / (interval + _NOISE_TIME_CONSTANT)
            weight = max(min_weight, 1 / (self._sample_count + _NOISE_PRIOR_COUNT))
            self.variance += weight * (min(sample, 9 * self.variance + 1e-3) - self.variance)
        self._time, self._position, self._slope, self._interval = time, position, slope, interval
        self._sample_count += 1


class TargetEstimator:
    """Filters both axes, and detects a stationary target. The target starts as stationary."""

    def __init__(self, time: float, position: tuple[float, float], height: float) -> None:
        self.filters = (
            AxisFilter(PAN_MODEL, position[0], _INITIAL_NOISE_VARIANCE),
            AxisFilter(TILT_MODEL, position[1], _INITIAL_NOISE_VARIANCE),
        )
        self._log_height = math.log(height)
        self.measurement_time = self._time = self._start_time = time
        self.mean_position = list(position)  # since the target last moved
        self.still_tolerance = 0.0  # degrees of arc
        self._noise = NoiseEstimator(time, position[0]), NoiseEstimator(time, position[1])
        self._start_position, self._filtered_position = position, list(position)
        self._still_duration, self._still_count = _STILL_TIME, 1
        self._interval = 0.0

    @property
    def is_stationary(self) -> bool:
        return self._still_duration >= _STILL_TIME

    def advance_time(self, time: float) -> None:
        self._interval, self._time = time - self._time, time
        for axis_filter in self.filters:
            axis_filter.advance_time(self._interval)

    def apply_measurement(
        self,
        position: tuple[float, float],
        size: float,
        height: float,
        confidence: float,
        fov: float,
    ) -> None:
        """Add a measurement at the current time. `size` is the root of the area; all in degrees."""
        growth_rate = self._update_growth_rate(height)
        self.measurement_time, scales = self._time, (get_pan_scale(position[1]), 1.0)
        # Without this floor, a precise tracker would make the camera follow every small motion.
        min_variance = min(_MIN_NOISE_STD, _MIN_NOISE_FOV_RATIO * fov) ** 2
        sway_variance = ((_SWAY_DENSITY * size) ** 2 + _MIN_NOISE_DENSITY) / self._interval
        for axis, scale in enumerate(scales):
            noise = self._noise[axis]
            noise.add_measurement(self._time, position[axis], scale)
            variance = _NOISE_INFLATION * max(noise.variance, min_variance) + sway_variance
            variance /= max(confidence, 0.2) * scale**2
            axis_filter = self.filters[axis]
            axis_filter.growth_rate = growth_rate
            axis_filter.apply_measurement(position[axis], variance, size / 2 / scale)
            # Adapting to a long pause would slow the response to the next motion.
            if not self.is_stationary:
                axis_filter.adapt_process_noise()
        self._detect_motion(position, size)

    def _update_growth_rate(self, height: float) -> float:
        """Return the derivative of the low-pass filtered log height."""
        elapsed = self._time - self.measurement_time
        rate = (math.log(height) - self._log_height) / (elapsed + _GROWTH_TIME_CONSTANT)
        self._log_height += rate * elapsed
        return min(max(rate, -_MAX_GROWTH_RATE), _MAX_GROWTH_RATE)

    def _detect_motion(self, position: tuple[float, float], size: float) -> None:
        """Compare the low-pass filtered position with the mean since the last motion."""
        weight = self._interval / (self._interval + _STILL_TIME_CONSTANT)
        filtered, mean = self._filtered_position, self.mean_position
        self._still_count += 1
        for axis in (0, 1):
            filtered[axis] += weight * (position[axis] - filtered[axis])
            mean[axis] += (filtered[axis] - mean[axis]) / self._still_count
        variance = (self._noise[0].variance + self._noise[1].variance) / 2 * weight / (2 - weight)
        self.still_tolerance = (
            _STILL_NOISE_TOLERANCE * math.sqrt(variance) + _STILL_SIZE_TOLERANCE * size
        )
        is_moving = compute_distance(filtered, mean) > self.still_tolerance
        if self._time - self._start_time < _STARTUP_TIME:
            is_moving |= compute_distance(position, self._start_position) > _STARTUP_TOLERANCE
        if is_moving:
            self.mean_position, self._still_duration, self._still_count = filtered.copy(), 0.0, 1
        else:
            self._still_duration += self._interval


def compute_distance(a: Sequence[float], b: Sequence[float]) -> float:
    """Return the degrees of arc between two nearby (unwrapped pan, tilt) positions."""
    return math.hypot((a[0] - b[0]) * get_pan_scale(a[1]), a[1] - b[1])


def get_pan_scale(tilt: float) -> float:
    """Return the degrees of arc per degree of pan at `tilt`, with a floor near the poles."""
    return max(math.cos(math.radians(tilt)), 0.05)
