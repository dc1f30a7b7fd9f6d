"""The likelihood of a box, given the predicted motion."""

import math
from typing import NamedTuple

from vptz.trackers.common.motion_filter import MotionState, compute_angular_offset
from vptz.trackers.pursuit.sampling import TangentBox

_MOTION_WEIGHT = 1.4  # relative to the appearance score
_OUTLIER_LOG_ODDS = -6.0  # of motion that the filter does not model, such as a throw
_POSITION_STD = 0.13  # of a detection's centre, in target sizes
_LOG_HEIGHT_STD = 0.09


class MotionPrior(NamedTuple):
    """The predicted distribution of the target's direction and height."""

    motion: MotionState
    height: float  # at the last reliable detection
    height_age: float  # seconds since that detection

    def compute_score(self, box: TangentBox) -> float:
        """Return the heavy-tailed log likelihood of `box`, which is at most 0."""
        offsets = compute_angular_offset(self.motion.direction, box.direction)
        squared_distance = (math.log(box.h / self.height) / self._compute_height_std()) ** 2
        log_area = 0.0
        stds = self.motion.position_std
        for offset, std, side in zip(offsets, stds, box.angular_sides, strict=True):
            total_std = math.hypot(std, _POSITION_STD * side)
            squared_distance += (offset / total_std) ** 2
            log_area += math.log(max(total_std / side, 1))
        log_distance = math.log1p(squared_distance / 4)
        log_likelihood = max(-2.5 * log_distance, _OUTLIER_LOG_ODDS - 0.5 * log_distance)
        return _MOTION_WEIGHT * (log_likelihood - 0.5 * min(log_area, 4))

    def _compute_height_std(self) -> float:
        """Assume equal radial and lateral speeds: 1 radian of travel changes log height by 1."""
        travel = math.radians(math.hypot(*self.motion.velocity, 1) * self.height_age)
        return math.hypot(_LOG_HEIGHT_STD, travel, math.radians(self.motion.position_std[0]))
