"""The interface between the `detect` tracker and an object detector."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

MIN_SCORE = 0.1  # the built-in detectors omit detections below it


class Detection(NamedTuple):
    """One detected object.

    Args:
        box: (x, y, w, h) in the image's pixels.
        score: The detector's confidence, in [0, 1].
        label: The object's class, as a name or a number.
        embedding: An appearance vector for re-identification, compared by cosine similarity.
            Without it, colour histograms are compared.
    """

    box: Sequence[float]
    score: float = 1.0
    label: Hashable = 0
    embedding: np.ndarray | None = None


class Detector(Protocol):
    """Finds the objects in an image. A detector need not inherit from this class."""

    def detect(self, image: np.ndarray) -> Iterable[Detection]:
        """Return the objects in `image` (height x width x 3, BGR, uint8), or equivalent tuples."""
