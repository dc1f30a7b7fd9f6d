"""Reverse an identity switch, with a copy of the appearance model from before the switch."""

import copy
import math

from vptz.core.geometry import Box
from vptz.trackers.pursuit.appearance.model import AppearanceModel
from vptz.trackers.pursuit.background import BackgroundModel
from vptz.trackers.pursuit.sampling import PyramidView, TangentBox
from vptz.trackers.pursuit.search_region import SearchRegion

_CHECK_INTERVAL, _INTERVAL_GROWTH = 0.3, 0.15  # seconds, and seconds per second of age
_MAX_AGE = 30.0  # seconds
_CONFIRMATION_RATIO = 0.83  # of the mean score
_ALTERNATIVE_DEFICIT, _MAX_REFERENCE_SCORE = 2.5, 16.0  # below the capped mean score
_ALTERNATIVE_MARGIN = 4.0  # log odds above the tracked object's score
_REQUIRED_CHECK_COUNT = 2  # consecutive checks with the same result
_CANDIDATE_COUNT, _CORRELATED_COUNT = 6, 2
_MIN_ALTERNATIVE_OFFSET = 0.7, 0.7  # widths or heights from the tracked object
_MAX_PIXELS = 32_000


class Checkpoint:
    """The model when the detections became unreliable, which a later switch cannot contaminate."""

    def __init__(self, model: AppearanceModel, box: TangentBox, time: float) -> None:
        self.model, self._box = copy.deepcopy(model), box
        self._min_alternative_score = (
            min(model.mean_score, _MAX_REFERENCE_SCORE) - _ALTERNATIVE_DEFICIT
        )
        self._time, self._next_check_time = time, time + _CHECK_INTERVAL
        self._confirmation_count = self._alternative_count = 0

    @property
    def is_obsolete(self) -> bool:
        """Whether the tracked object is confirmed to be the target, or the copy is too old."""
        is_expired = self._next_check_time - self._time > _MAX_AGE
        return is_expired or self._confirmation_count >= _REQUIRED_CHECK_COUNT

    def find_original(
        self, region: SearchRegion, box: TangentBox, background: BackgroundModel
    ) -> TangentBox | None:
        """Return another object if it repeatedly matches the copy far better than `box` does."""
        if (time := region.view.time) < self._next_check_time:
            return None
        self._next_check_time = time + _CHECK_INTERVAL
        score, _ = self._match_near(region, box)
        if score > _CONFIRMATION_RATIO * self.model.mean_score:
            self._confirmation_count, self._alternative_count = self._confirmation_count + 1, 0
            return None
        self._confirmation_count = 0
        alternative_score, alternative = self._find_alternative(region.view, box, background)
        if alternative_score < max(score + _ALTERNATIVE_MARGIN, self._min_alternative_score):
            self._next_check_time += _INTERVAL_GROWTH * (time - self._time)
            self._alternative_count = 0
            return None
        self._alternative_count += 1
        return alternative if self._alternative_count >= _REQUIRED_CHECK_COUNT else None

    def _match_near(self, region: SearchRegion, box: TangentBox) -> tuple[float, TangentBox]:
        """Return the appearance score and the box of the correlation peak nearest to `box`."""
        peaks = self.model.find_peaks(region.get_patch(box), [box])
        box, peak = min(peaks, key=lambda peak: math.hypot(*box.compute_offset(peak[0])))
        (descriptor,) = region.compute_descriptors([box], self.model.identity)
        return self.model.compute_score(peak, descriptor, region.has_background(box)), box

    def _find_alternative(
        self, view: PyramidView, box: TangentBox, background: BackgroundModel
    ) -> tuple[float, TangentBox]:
        """Return the highest appearance score in the whole view away from `box`, and its box."""
        camera, model, size = view.camera, self.model, self._box
        std = camera.width, camera.height
        centred = Box.around(camera.centre, size.w * camera.focal, size.h * camera.focal)
        region = SearchRegion(view, centred, std, background, model.classifier, _MAX_PIXELS)
        query = size, camera.centre, std, _CANDIDATE_COUNT, model.identity
        estimates = [
            (model.estimate_score(descriptor), other)
            for other, descriptor in region.find_candidates(*query)
            if not box.is_near(other, *_MIN_ALTERNATIVE_OFFSET)
        ]
        matches = (
            self._match_near(region, model.find_peaks(region.get_patch(other), [other])[0][0])
            for estimate, other in sorted(estimates, reverse=True)[:_CORRELATED_COUNT]
            if estimate > 0.4 * self._min_alternative_score
        )
        alternatives = (
            match for match in matches if not box.is_near(match[1], *_MIN_ALTERNATIVE_OFFSET)
        )
        return max(alternatives, default=(-math.inf, box))
