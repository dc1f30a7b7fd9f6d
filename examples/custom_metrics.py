"""Custom metrics: a function and a class.

vptz evaluate demo --tracker camshift --metric examples/custom_metrics.py:centred_fraction
vptz report results --metric examples/custom_metrics.py:PeakSpeed --rank-by PeakSpeed
"""

import numpy as np


def centred_fraction(run):
    """The fraction of scored steps with the target within 5% of the view's height of its centre."""
    is_scored = ~np.isnan(run.steps["in_view"])
    if not is_scored.any():
        return None
    distances = run.steps["tce"][is_scored]  # NaN, which compares false, if it is out of view
    return np.mean(distances <= 0.05 * run.settings["height"])


centred_fraction.direction = "higher"


class PeakSpeed:
    """The camera's highest speed between two frames."""

    label = "peak speed"
    unit = "deg/s"
    direction = "lower"

    def __call__(self, run):
        time, pan, tilt = (run.poses[name] for name in ("time", "pan", "tilt"))
        if len(time) < 2:
            return None
        return np.max(np.hypot(np.diff(pan), np.diff(tilt)) / np.diff(time))
