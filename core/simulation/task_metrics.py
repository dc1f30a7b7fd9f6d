"""The camera metrics of `run_metrics.py` as running sums, whose memory does not grow with time."""

import math

from vptz.core.camera.timing_model import TimingModel
from vptz.core.elementwise import Values, get_namespace
from vptz.core.simulation.run_metrics import MIN_REVERSAL_SPEED

_RMS_NAMES = {2: "rms_acceleration", 3: "rms_jerk"}  # by the order of the derivative
# The metrics that need no tracker box.
METRIC_NAMES = (
    *("tce", "tce_deg", "tf", "live_tf", "target_px", "framing_error_deg"),
    *(*_RMS_NAMES.values(), "reversal_rate"),
)


class RunningMetrics:
    """Accumulates one episode, or a batch. `pan` and `tilt` are the first frame's, unwrapped."""

    def __init__(self, pan: Values, tilt: Values) -> None:
        zero = pan * 0.0
        self._sums = dict.fromkeys(METRIC_NAMES, zero)
        self._counts = dict.fromkeys(METRIC_NAMES, zero)
        # The latest angles, velocity and acceleration, each as pan + 1j * tilt.
        self._derivatives = [pan + 1j * tilt, zero * 1j, zero * 1j]
        self._pan_direction = zero

    def add_sample(self, name: str, value: Values, weight: Values) -> None:
        """Add a finite `value` to a weighted mean."""
        self._sums[name] = self._sums[name] + value * weight
        self._counts[name] = self._counts[name] + weight

    def add_pose(
        self, timing: TimingModel, frame: Values, pan: Values, tilt: Values, is_active: Values
    ) -> None:
        """Add the pose of the next `frame`, in the episodes for which `is_active` is true."""
        xp, time, value = get_namespace(frame), timing.get_frame_time(frame), pan + 1j * tilt
        for order, previous in enumerate(self._derivatives, 1):
            self._derivatives[order - 1] = xp.where(is_active, value, previous)
            earlier_frame = frame - order
            interval = time - timing.get_frame_time(xp.maximum(earlier_frame, timing.first_frame))
            value = (value - previous) * (order / interval)
            if order == 1:
                self._add_pan_rate(value.real, interval, is_active)
            else:
                is_defined = is_active & (earlier_frame >= timing.first_frame)
                self.add_sample(_RMS_NAMES[order], value.real**2 + value.imag**2, is_defined)

    def compute_values(self) -> dict[str, Values]:
        """Return each metric; it is NaN if it has no sample."""
        xp = get_namespace(self._pan_direction)
        means = {
            name: self._sums[name] / xp.where(count > 0, count, math.nan)
            for name, count in self._counts.items()
        }
        return means | {name: xp.sqrt(means[name]) for name in _RMS_NAMES.values()}

    def _add_pan_rate(self, rate: Values, interval: Values, is_active: Values) -> None:
        is_moving = is_active & (abs(rate) > MIN_REVERSAL_SPEED)
        is_reversal = is_moving & (rate * self._pan_direction < 0)
        self._pan_direction = get_namespace(rate).where(is_moving, rate, self._pan_direction)
        self.add_sample("reversal_rate", 60 * is_reversal / interval, interval * is_active)
