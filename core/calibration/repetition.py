"""Repeats a measurement of a latency until its median is reliable."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from vptz.core.errors import InputError

MAX_STANDARD_ERROR = 0.012  # seconds; about a third of a frame at 30 fps
MAX_SAMPLE_COUNT = 30
_QUARTILE_RANGE_TO_ERROR = 0.93  # times the square root of the count, for a normal distribution


def refine_latency(name: str, samples: Sequence[float], measure: Callable[[], float]) -> float:
    """Return the median of `samples` and of as many results of `measure` as its accuracy needs."""
    values = list(samples)
    while True:
        lower, median, upper = np.percentile(values, (25, 50, 75)).tolist()
        effective_count = max(len(values) - 4, 1)  # the quartiles of a few values are too close
        standard_error = _QUARTILE_RANGE_TO_ERROR * (upper - lower) / math.sqrt(effective_count)
        if standard_error <= MAX_STANDARD_ERROR:
            return median
        if len(values) >= MAX_SAMPLE_COUNT:
            raise InputError(
                f"{len(values)} measurements of the {name} latency disagree ({min(values):.2f} to "
                f"{max(values):.2f} s); reduce the load on the network, the camera and this "
                "machine, and calibrate again"
            )
        values.append(measure())
