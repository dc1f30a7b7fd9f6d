"""CamShift, the baseline of Chen et al. 2015, without additions so that scores stay comparable."""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np

from vptz.core.geometry import Box
from vptz.core.interfaces import View
from vptz.core.runtime.parameters import Range
from vptz.trackers.common.image_ops import clip_to_image

_CHANNELS = [0, 1]  # hue and saturation
_RANGES = [0, 180, 0, 256]
_SAMPLE_FRACTION = 0.7  # of the initial box's sides
_MAX_SCALE = 3


@dataclass
class Camshift:
    """Mean shift on the back-projection of a fixed hue-saturation histogram (Chen et al. 2015)."""

    bins: Annotated[int, "number of histogram bins for hue and for saturation", Range(2, 180)] = 16
    min_saturation: Annotated[int, "minimum saturation of a histogram sample", Range(0, 255)] = 25
    floor: Annotated[int, "back-projection values up to this are set to 0", Range(0, 255)] = 35
    iterations: Annotated[int, "maximum mean-shift iterations per frame", Range(1, 100)] = 15

    def start(self, view: View, box: Box) -> None:
        self._initial_box = self._box = box = Box(*box)
        sample_box = Box.around(box.centre, box.w * _SAMPLE_FRACTION, box.h * _SAMPLE_FRACTION)
        x, y, w, h = clip_to_image(sample_box, view.image)
        hsv = cv2.cvtColor(view.image[y : y + h, x : x + w], cv2.COLOR_BGR2HSV)
        mask = (hsv[..., 1] >= self.min_saturation).astype(np.uint8)
        counts = cv2.calcHist([hsv], _CHANNELS, mask, [self.bins] * 2, _RANGES)
        self._histogram = counts * (255 / max(float(counts.max()), 1))

    def update(self, view: View) -> Box:
        hsv = cv2.cvtColor(view.image, cv2.COLOR_BGR2HSV)
        back_projection = cv2.calcBackProject([hsv], _CHANNELS, self._histogram, _RANGES, 1)
        _, back_projection = cv2.threshold(back_projection, self.floor, 0, cv2.THRESH_TOZERO)
        search_window = clip_to_image(self._box, view.image)
        criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, self.iterations, 1
        result = Box(*cv2.CamShift(back_projection, search_window, criteria)[1])
        if result.area > 0:
            w = _clamp_side(result.w, self._initial_box.w)
            h = _clamp_side(result.h, self._initial_box.h)
            self._box = Box.around(result.centre, w, h)
        view.debug.heatmap("confidence map", back_projection)
        view.debug.box("search window", search_window)
        return self._box


def _clamp_side(side: float, initial_side: float) -> float:
    return min(max(side, initial_side / _MAX_SCALE), initial_side * _MAX_SCALE)
