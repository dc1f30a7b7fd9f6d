"""Extrapolate the size and roll of the box. The motion filter extrapolates its direction."""

import math

from vptz.trackers.pursuit.sampling import TangentBox

_APPROACH_TIME, _MAX_APPROACH_GAIN = 0.25, 0.7  # time constant in seconds, and gain per view
_GROWTH_DEAD_ZONE = 0.04  # of log size per view; a smaller change is mainly noise
_MAX_GROWTH = 2.0  # per view
_ROLL_RATE_GAIN, _ROLL_RATE_TIME = 0.3, 0.3  # gain per view, and decay time in seconds


class BoxDynamics:
    def __init__(self) -> None:
        self._approach_rate = 0.0  # fraction of the current distance per second
        self._roll_rate = 0.0  # radians per second

    def predict_box(self, box: TangentBox, elapsed: float) -> TangentBox:
        """At a constant speed the distance, which is 1 / size, changes linearly."""
        log_growth = -math.log(max(1 - self._approach_rate * elapsed, 1 / _MAX_GROWTH))
        growth = math.exp(math.copysign(max(abs(log_growth) - _GROWTH_DEAD_ZONE, 0), log_growth))
        return box.scale_by(growth, growth)._replace(roll=box.roll + self._roll_rate * elapsed)

    def update(self, previous: TangentBox, box: TangentBox, elapsed: float) -> None:
        """Measure the rates between two consecutive reliable boxes, `elapsed` > 0 seconds apart."""
        gain = min(elapsed / _APPROACH_TIME, _MAX_APPROACH_GAIN)
        self._approach_rate += gain * ((box.h / previous.h - 1) / elapsed - self._approach_rate)
        self._roll_rate += _ROLL_RATE_GAIN * (
            (box.roll - previous.roll) / elapsed - self._roll_rate
        )
        self._roll_rate *= math.exp(-elapsed / _ROLL_RATE_TIME)
