"""The two scale estimators of the STC trackers. Neither changes the context window's size."""

import math
from collections import deque

import cv2
import numpy as np

from vptz.core.geometry import Box
from vptz.trackers.common.image_ops import extract_grey_patch
from vptz.trackers.stc.context import interpolate_peak

_MAX_SCALE = 3

_PEAK_FRAME_COUNT = 5
_GROWTH_LEARNING_RATE = 0.25

_TEMPLATE_SIDE = 32  # pixels
_TEMPLATE_LEARNING_RATE = 0.04
_SCALE_STEP = 1.04
_SCALE_GAIN = 0.5
_MIN_CORRELATION = 0.3


class ScaleEstimator:
    def __init__(self) -> None:
        self.scale = 1.0  # relative to the initial size

    def _multiply_scale(self, factor: float) -> float:
        """Apply `factor` within the limits, and return the factor that was applied."""
        previous_scale = self.scale
        self.scale = min(max(previous_scale * factor, 1 / _MAX_SCALE), _MAX_SCALE)
        return self.scale / previous_scale


class PeakScaleEstimator(ScaleEstimator):
    """Estimates scale from the growth of the confidence peak (Zhang et al. 2014, equation 15)."""

    def __init__(self) -> None:
        super().__init__()
        self._growth = 1.0  # per frame
        self._peaks: deque[float] = deque(maxlen=_PEAK_FRAME_COUNT + 1)

    def update_scale(self, peak: float) -> float:
        """Return the factor by which the size changes in this frame."""
        if peak <= 0:
            return 1.0
        self._peaks.append(peak)
        if len(self._peaks) > _PEAK_FRAME_COUNT:
            # A geometric mean: the arithmetic mean of noisy ratios is biased towards growth.
            mean_growth = math.sqrt(peak / self._peaks[0]) ** (1 / _PEAK_FRAME_COUNT)
            self._growth += _GROWTH_LEARNING_RATE * (mean_growth - self._growth)
        return self._multiply_scale(self._growth)


class TemplateScaleEstimator(ScaleEstimator):
    """Estimates scale by correlating a running template with the image at three sizes."""

    def __init__(self, image: np.ndarray, box: Box) -> None:
        super().__init__()
        self._template = _extract_normalised_patch(image, box, 1.0)

    def update_scale(self, image: np.ndarray, box: Box) -> float:
        """Return the factor by which the size of `box` changes in this frame."""
        patches = [_extract_normalised_patch(image, box, _SCALE_STEP**step) for step in (-1, 0, 1)]
        scores = [float(np.vdot(patch, self._template)) for patch in patches]
        best_index = scores.index(max(scores))
        offset = interpolate_peak(*scores) if best_index == 1 else best_index - 1
        is_match = scores[best_index] > _MIN_CORRELATION * cv2.norm(self._template)
        self._template += _TEMPLATE_LEARNING_RATE * (patches[best_index] - self._template)
        return self._multiply_scale(_SCALE_STEP ** (_SCALE_GAIN * offset)) if is_match else 1.0


def _extract_normalised_patch(image: np.ndarray, box: Box, factor: float) -> np.ndarray:
    """Return the grey patch of `box`, with zero mean and unit norm unless it is constant."""
    region = Box.around(box.centre, box.w * factor, box.h * factor)
    supersampled = extract_grey_patch(image, region, (2 * _TEMPLATE_SIDE,) * 2)
    patch = cv2.resize(supersampled, (_TEMPLATE_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    centred = patch - np.float32(cv2.mean(patch)[0])
    return centred / max(cv2.norm(centred), 1.0)
