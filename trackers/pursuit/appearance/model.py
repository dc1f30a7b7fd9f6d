"""The combined appearance model, and the score that it assigns to a detection."""

import math
from collections.abc import Iterable

from vptz.trackers.pursuit.appearance.box_refinement import BoxRefiner
from vptz.trackers.pursuit.appearance.colours import PixelClassifier
from vptz.trackers.pursuit.appearance.correlation import (
    CorrelationFilter,
    find_peaks,
    sample_response,
)
from vptz.trackers.pursuit.appearance.descriptor import ColourDescriptor, IdentityModel
from vptz.trackers.pursuit.appearance.patch import TARGET_CELLS, FeaturePatch
from vptz.trackers.pursuit.appearance.shape import ShapeModel
from vptz.trackers.pursuit.sampling import TangentBox

RELIABLE_CONFIDENCE = 0.68
# Log odds per unit, from a logistic regression on detections, then tuned on complete runs.
_PEAK_WEIGHT, _FOREGROUND_WEIGHT = 3.8, 5.2
_TARGET_WEIGHT, _DISTRACTOR_WEIGHT, _MARGIN_WEIGHT = 18.0, 7.5, 20.0
_ASSUMED_PEAK = 0.45  # of a candidate, before correlation
_SAME_PEAK_OFFSET = 0.25, 0.2  # widths and heights
_UNCOVERED_FACTOR = 0.3  # discounts foreground that is estimated from colour alone
_MEAN_SCORE_TIME = 2.5  # time constant of the mean score, in seconds
_MAX_REFERENCE_SCORE = 13.0  # gives confidence 1 regardless of the mean score
_CONFIDENCE_RANGE = 9.0  # score deficit that corresponds to confidence 0
_UPDATE_INTERVAL_STEP, _MAX_UPDATE_INTERVAL = 0.08, 0.6  # seconds; grows with each update
_MATURE_UPDATE_COUNT = 3
_FILTER_SUPPORT, _FILTER_RIDGE = (TARGET_CELLS + 2, TARGET_CELLS + 2), 0.04


class AppearanceModel:
    def __init__(
        self, patch: FeaturePatch, shape: ShapeModel, time: float, time_constant: float
    ) -> None:
        self.shape = shape
        self.filter = CorrelationFilter(patch.features, _FILTER_SUPPORT, _FILTER_RIDGE)
        self.box_refiner = BoxRefiner(patch)
        self.classifier = PixelClassifier(patch.compute_histograms())
        self.identity = IdentityModel()
        self._time_constant, self._update_count, self._update_time = time_constant, 1, time
        self.mean_score, self._score_count = _MAX_REFERENCE_SCORE, 1

    @property
    def is_mature(self) -> bool:
        """Whether the model has seen enough views to recognise the target in another pose."""
        return self._update_count > _MATURE_UPDATE_COUNT

    def find_peaks(
        self, patch: FeaturePatch, extra_boxes: Iterable[TangentBox] = ()
    ) -> list[tuple[TangentBox, float]]:
        """Return the filter's peaks, highest first, then its response at other `extra_boxes`."""
        response = self.filter.compute_response(patch.features)
        peaks = [
            (patch.box.move_by(x / TARGET_CELLS, y / TARGET_CELLS), value)
            for x, y, value in find_peaks(response)
        ]
        for box in extra_boxes:
            if not any(box.is_near(other, *_SAME_PEAK_OFFSET) for other, _ in peaks):
                x, y = patch.box.compute_offset(box)
                peaks.append((box, sample_response(response, x * TARGET_CELLS, y * TARGET_CELLS)))
        return peaks

    def estimate_score(self, descriptor: ColourDescriptor) -> float:
        return self.compute_score(_ASSUMED_PEAK, descriptor)

    def compute_score(
        self, peak: float, descriptor: ColourDescriptor, has_background: bool = True
    ) -> float:
        """Return the log odds of a detection. The filter's `peak` is about 1 for an exact match."""
        similarity = descriptor.target_similarity
        foreground_factor = 1 if has_background else _UNCOVERED_FACTOR
        return (
            _PEAK_WEIGHT * math.log(peak + 0.1)
            + _FOREGROUND_WEIGHT * descriptor.foreground_fraction * foreground_factor
            + _TARGET_WEIGHT * similarity
            - _DISTRACTOR_WEIGHT * descriptor.distractor_similarity
            + _MARGIN_WEIGHT * max(similarity - self.identity.max_distractor_similarity, 0)
        )

    def compute_confidence(self, score: float) -> float:
        """Rate `score` against the running mean, as AU-STC does with its reliability."""
        deficit = min(self.mean_score, _MAX_REFERENCE_SCORE) - score
        return min(max(1 - deficit / _CONFIDENCE_RANGE, 0.05), 1.0)

    def compute_penalty(self, score: float) -> float:
        """Return the log-odds penalty for a `score` below the running mean."""
        return 0.6 * min(max(self.mean_score - score, 0), 8)

    def update_mean_score(self, score: float, elapsed: float) -> None:
        self._score_count += 1
        rate = max(min(elapsed / _MEAN_SCORE_TIME, 0.25), 1 / self._score_count)
        self.mean_score += rate * (score - self.mean_score)

    def needs_update(self, time: float) -> bool:
        interval = min(_UPDATE_INTERVAL_STEP * (self._update_count + 1), _MAX_UPDATE_INTERVAL)
        return time - self._update_time > interval

    def update(self, patch: FeaturePatch, time: float) -> None:
        elapsed = min(time - self._update_time, 1.2 * _MAX_UPDATE_INTERVAL)
        self._update_time = time
        self._update_count += 1
        rate = max(-math.expm1(-elapsed / self._time_constant), 1 / (self._update_count + 1))
        self.filter.update(patch.features, rate)
        self.box_refiner.update(patch, elapsed)
        self.classifier.update(patch.compute_histograms(), elapsed)
