"""Combine the boxes that the appearance model and the shape model estimate for a detection."""

import math

import numpy as np

from vptz.trackers.pursuit.appearance.box_refinement import Refinement
from vptz.trackers.pursuit.sampling import TangentBox
from vptz.trackers.pursuit.search import Detection

# Each pair of tuples defines a weight of the shape model, by linear interpolation.
_PEAKS, _PEAK_WEIGHTS = (0.1, 0.35), (0.0, 0.45)
_INTERVALS, _MIN_SIZE_WEIGHTS = (0.1, 0.3), (0.45, 0.1)  # by the seconds between views
_ROLL_WEIGHTS, _RIGID_PEAKS = (0.8, 0.2), (0.14, 0.27)  # by the interval, times 0 to 1 by the peak
_MIN_APPEARANCE_SHARE = 0.1  # of its weight, which it keeps without a background model
_SHAPE_RANGE = 0.15  # change of log height beyond which the shape template is not linear
_SILHOUETTE_PRIORITY = 0.8
_UPRIGHT_TIME, _MAX_UPRIGHT_ERROR = 0.8, 0.2  # seconds and radians, of the return to roll 0


def fuse_boxes(
    detection: Detection,
    refinement: Refinement,
    shape_box: TangentBox,
    background_reliability: float,
    elapsed: float,
) -> TangentBox:
    """Favour `shape_box` for a strong shape peak, a poor background model or a short `elapsed`."""
    box, weight, roll_weight = refinement.box, 0.0, 0.0
    size_weight = float(np.interp(elapsed, _INTERVALS, _MIN_SIZE_WEIGHTS))
    share = _MIN_APPEARANCE_SHARE + (1 - _MIN_APPEARANCE_SHARE) * background_reliability
    if detection.shape:
        weight = 1 - share * (1 - float(np.interp(detection.shape.peak, _PEAKS, _PEAK_WEIGHTS)))
        rigidity = np.interp(detection.shape.peak, _RIGID_PEAKS, (0, 1))
        roll_weight = float(rigidity * np.interp(elapsed, _INTERVALS, _ROLL_WEIGHTS))
    size_weight = max(1 - share * (1 - size_weight), weight)
    linearity = math.exp(-((math.log(box.h / detection.box.h) / _SHAPE_RANGE) ** 2))
    weight, size_weight = weight * linearity, size_weight * linearity

    x, y = box.compute_offset(shape_box)
    if refinement.is_centred:
        x *= 1 - _SILHOUETTE_PRIORITY * background_reliability
    scales = (shape_box.w / box.w) ** size_weight, (shape_box.h / box.h) ** size_weight
    roll = box.roll + roll_weight * (shape_box.roll - box.roll)
    tilt = min(max(math.remainder(roll, math.tau), -_MAX_UPRIGHT_ERROR), _MAX_UPRIGHT_ERROR)
    roll -= min(elapsed / _UPRIGHT_TIME, 1) * tilt
    return box.move_by(weight * x, weight * y).scale_by(*scales)._replace(roll=roll)
