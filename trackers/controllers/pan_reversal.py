"""Pan moves from one end stop towards the other, which is assumed to be symmetric to it."""

import math

_MIN_END_STOP = 135.0  # degrees; with less range, a target does not cross the dead zone
_MIN_CONFIDENCE = 0.5  # of a detection that starts or ends a reversal
_MAX_PREDICTION_AGE = 1.5  # s without a measurement; an older prediction starts no reversal
_SEARCH_DELAY = 3.0  # s without a measurement until a search starts


class PanReversal:
    """Follows a target across the dead zone, and searches once for a target lost at an end stop.

    Pans are unwrapped, in degrees. `destination` is the opposite end stop, or None when inactive.
    """

    def __init__(self, target_pan: float) -> None:
        self.destination: float | None = None
        self._detected_pan = target_pan
        self._has_searched = False  # since the last detection

    def add_detection(self, target_pan: float, confidence: float) -> None:
        """End the reversal, unless the target is still visible across the dead zone."""
        if confidence < _MIN_CONFIDENCE:
            return
        if self.destination and not self._has_searched and target_pan / self.destination < -1:
            return
        self.destination, self._detected_pan, self._has_searched = None, target_pan, False

    def update_destination(
        self, pan: float, stall_direction: float, target_pan: float, measurement_age: float
    ) -> None:
        """`target_pan` is the filter's estimate, last corrected `measurement_age` seconds ago."""
        is_at_end_stop = stall_direction * pan >= _MIN_END_STOP
        if self.destination:
            remaining = self.destination - pan
            if remaining * stall_direction <= 0 and abs(remaining) >= 1:
                return
            self.destination, is_at_end_stop = None, abs(pan) >= _MIN_END_STOP
        if not is_at_end_stop:
            return
        if measurement_age <= _MAX_PREDICTION_AGE:
            was_beyond_stop = stall_direction * self._detected_pan > abs(pan)
            if was_beyond_stop and stall_direction * target_pan > 360 - abs(pan):
                self.destination = -pan
        elif measurement_age > _SEARCH_DELAY and not self._has_searched:
            self.destination, self._has_searched = -pan, True

    def compute_goal(self, pan: float, target_pan: float, hfov: float) -> float:
        """Brake for the predicted `target_pan`; past it, or in a search, advance slowly."""
        assert self.destination
        sign = math.copysign(1.0, self.destination)
        goal = sign * pan + hfov / 2
        if not self._has_searched:
            goal = max(goal, sign * target_pan + 360)
        return sign * min(goal, abs(self.destination))
