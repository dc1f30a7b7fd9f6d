"""A correlation filter and a template on gradient features."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from vptz.trackers.pursuit.appearance.correlation import CorrelationFilter, find_peaks
from vptz.trackers.pursuit.appearance.gradients import compute_features
from vptz.trackers.pursuit.appearance.shape_template import TemplateAligner
from vptz.trackers.pursuit.sampling import PyramidView, TangentBox

_PATCH_CELLS, _TARGET_CELLS = 26, 10  # per side; the target's is the geometric mean of its sides
_CELL_SIZE = 3  # pixels per side
_MAX_ASPECT = 2.5  # a longer target gets rectangular cells
_RIDGE = 0.1
_UPDATE_INTERVAL, _MAX_ELAPSED = 0.09, 0.4  # seconds
_VIEWS_PER_UPDATE = 3  # at least, after the first updates
_TIME_CONSTANT_RATIO = 0.4  # the filter adapts faster than the one on colours
_TEMPLATE_TIME, _MEAN_PEAK_TIME = 3.0, 2.5  # time constants, seconds
_INITIAL_MEAN_PEAK = 0.3
_SHIFT_GAIN, _STRETCH_GAIN, _ROLL_GAIN = 0.3, 0.3, 1.3  # the scale has gain 1
_MIN_SIZE_GAIN = 0.15


class ShapeMatch(NamedTuple):
    box: TangentBox
    peak: float  # the filter's response
    quality: float  # `peak` divided by its running mean


class ShapeModel:
    def __init__(self, view: PyramidView, box: TangentBox, time_constant: float) -> None:
        stretch = math.sqrt(min(max(box.w / box.h, 1 / _MAX_ASPECT), _MAX_ASPECT))
        columns, rows = (2 * round(_TARGET_CELLS / 2 * side) for side in (stretch, 1 / stretch))
        self._cells = columns, rows
        features = self._sample_features(view, box)
        self._filter = CorrelationFilter(features, (rows + 2, columns + 2), _RIDGE)
        self._aligner = TemplateAligner(view, box)
        self._time_constant = _TIME_CONSTANT_RATIO * time_constant
        self._update_count, self._update_time, self._view_count = 1, view.time, 0
        self._mean_peak, self._peak_count = _INITIAL_MEAN_PEAK, 0

    def find_matches(self, view: PyramidView, box: TangentBox) -> list[ShapeMatch]:
        """Return the filter's peaks within about one target size of `box`, highest first."""
        response = self._filter.compute_response(self._sample_features(view, box))
        (columns, rows), matches = self._cells, []
        for x, y, peak in find_peaks(response):
            matches.append(
                ShapeMatch(box.move_by(x / columns, y / rows), peak, peak / self._mean_peak)
            )
        return matches

    def refine_box(self, view: PyramidView, box: TangentBox, confidence: float) -> TangentBox:
        """Align `box` with the template. A low `confidence` slows changes of size."""
        change, gain = self._aligner.estimate_alignment(view, box), max(confidence, _MIN_SIZE_GAIN)
        roll = box.roll + _ROLL_GAIN * change.roll
        scale = math.exp(gain * change.log_scale)
        stretch = math.exp(gain * _STRETCH_GAIN * change.log_stretch)
        box = box.move_by(_SHIFT_GAIN * change.x, _SHIFT_GAIN * change.y)
        return box.scale_by(scale * stretch, scale / stretch)._replace(roll=roll)

    def update_mean_peak(self, peak: float, elapsed: float) -> None:
        self._peak_count += 1
        rate = max(min(elapsed / _MEAN_PEAK_TIME, 0.25), 1 / self._peak_count)
        self._mean_peak += rate * (peak - self._mean_peak)

    def update(self, view: PyramidView, box: TangentBox) -> None:
        """Train the filter if an update is due, and the template on every second update."""
        self._view_count += 1
        elapsed = min(view.time - self._update_time, _MAX_ELAPSED)
        min_view_count = min(self._update_count, _VIEWS_PER_UPDATE)
        if elapsed < _UPDATE_INTERVAL or self._view_count < min_view_count:
            return
        self._update_time, self._view_count = view.time, 0
        self._update_count += 1
        rate = max(-math.expm1(-elapsed / self._time_constant), 1 / (self._update_count + 2))
        self._filter.update(self._sample_features(view, box), rate)
        if self._update_count % 2:
            self._aligner.update(view, box, 2 * elapsed / _TEMPLATE_TIME)

    def _sample_features(self, view: PyramidView, box: TangentBox) -> np.ndarray:
        box_size = self._cells[0] * _CELL_SIZE, self._cells[1] * _CELL_SIZE
        grid = box.make_grid((_PATCH_CELLS * _CELL_SIZE,) * 2, box_size)
        return compute_features(view.pyramid.resample_to(grid, cv2.BORDER_REPLICATE), _CELL_SIZE)[
            :, 0
        ]
