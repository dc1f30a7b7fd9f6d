"""Search one view: at the predicted box and at candidates, then in a wider region."""

import math
from typing import NamedTuple

import numpy as np

from vptz.core.geometry import Box, Point
from vptz.trackers.pursuit.appearance.descriptor import ColourDescriptor
from vptz.trackers.pursuit.appearance.model import RELIABLE_CONFIDENCE, AppearanceModel
from vptz.trackers.pursuit.appearance.shape import ShapeMatch
from vptz.trackers.pursuit.background import BackgroundModel
from vptz.trackers.pursuit.distractors import DistractorTracks
from vptz.trackers.pursuit.motion_prior import MotionPrior
from vptz.trackers.pursuit.sampling import PyramidView, TangentBox
from vptz.trackers.pursuit.search_region import Candidate, SearchRegion

# Total scores (log odds) to accept a detection, to skip the wide search, and to stop searching.
_ACCEPT_SCORE, _SKIP_WIDE_SCORE, _EARLY_EXIT_SCORE = 1.8, 7.0, 10.5
_PRUNING_MARGIN = 1.5  # added to a candidate's estimated score
_GATE_SCORE = -8.0  # below this motion score, appearance below the running mean is penalised
_MIN_WIDE_STD = 2.2  # target sizes
_SHAPE_WEIGHT, _MIN_SHAPE_SCORE = 6.0, -8.0  # log odds per unit of log peak, and the lowest
_MATCH_OFFSET, _MATCH_LOG_HEIGHT = (0.25, 0.2), 0.15  # between a detection and its shape match
# At a background reliability of 0 and 1. Any pedestrian gives a shape peak of about 0.2, so the
# shape counts for less where foreground and colours can tell objects apart.
_NEUTRAL_PEAKS, _MIN_FOLLOW_QUALITIES = (0.13, 0.25), (0.3, 0.7)
_MIN_FOLLOW_MOTION_SCORE = -3.0  # with a reliable background
_MIN_KEEP_QUALITY, _MAX_KEEP_DEFICIT, _KEEP_OFFSET = 0.4, 4.0, (0.4, 0.3)


class Detection(NamedTuple):
    box: TangentBox
    descriptor: ColourDescriptor
    shape: ShapeMatch | None  # the shape filter's peak at the same position and size
    appearance_score: float  # log odds
    motion_score: float
    total_score: float
    region: SearchRegion

    @property
    def shape_quality(self) -> float:
        return self.shape.quality if self.shape else 0.0


class TargetSearch:
    """The search of one view, which keeps its `region`, `candidates` and `detections`."""

    def __init__(
        self,
        view: PyramidView,
        prior: MotionPrior,
        model: AppearanceModel,
        background: BackgroundModel,
        distractors: DistractorTracks,
    ) -> None:
        self._view, self._prior, self._model, self._background = view, prior, model, background
        self._distractors = distractors
        self._neutral_peak = float(np.interp(background.reliability, (0, 1), _NEUTRAL_PEAKS))
        self._shape_matches: list[ShapeMatch] = []
        self._searched_boxes: list[TangentBox] = []
        self._best_score = -math.inf
        self.detections: list[Detection] = []
        self.candidates: list[Candidate] = []

    def find_target(
        self,
        predicted: TangentBox,
        scale: float,
        max_candidates: int,
        force_candidates: bool,
        use_shape: bool,
    ) -> Detection | None:
        """Return the best detection, or None if none is accepted.

        Candidates have `scale` times the last reliable height. They are skipped after a high score
        at `predicted`, unless `force_candidates` is set.
        """
        camera, prior = self._view.camera, self._prior
        view_box, box = Box(0, 0, camera.width, camera.height), predicted.to_pixels(camera)
        x, y = (math.radians(min(std, 60)) * camera.focal for std in prior.motion.position_std)
        in_view = True
        if box is None or not box.compute_overlap(view_box):
            box = Box.around(camera.centre, predicted.w * camera.focal, predicted.h * camera.focal)
            x, y, in_view = view_box.w, view_box.h, False
        scale *= prior.height / predicted.h
        size = predicted.scale_by(scale, scale)
        blob_std = math.hypot(x, box.w / 2), math.hypot(y, box.h / 2)
        query = size, box.centre, blob_std, max_candidates, self._model.identity

        self._set_region(box, (x, y))
        if in_view:
            self._detect_at(predicted, use_shape)
        if force_candidates or self._best_score < _EARLY_EXIT_SCORE:
            self._evaluate_candidates(self.region.find_candidates(*query))
        if self._best_score < _SKIP_WIDE_SCORE and self.region.bounds.area < 0.6 * view_box.area:
            wide_std = max(2 * x, _MIN_WIDE_STD * box.w), max(2 * y, _MIN_WIDE_STD * box.h)
            self._set_region(box, wide_std)
            self._evaluate_candidates(self.region.find_candidates(*query))
        return self._select_best() if self._best_score > _ACCEPT_SCORE else self._select_by_shape()

    def _select_best(self) -> Detection:
        """An unreliable detection yields to a nearby shape match, which keeps the box's size."""
        best = max(self.detections, key=lambda detection: detection.total_score)
        if (
            best.shape
            or self._model.compute_confidence(best.appearance_score) > RELIABLE_CONFIDENCE
        ):
            return best
        alternatives = (
            detection
            for detection in self.detections
            if detection.shape_quality > _MIN_KEEP_QUALITY
            and detection.box.is_near(best.box, *_KEEP_OFFSET)
            and detection.appearance_score > best.appearance_score - _MAX_KEEP_DEFICIT
        )
        return max(alternatives, key=lambda detection: detection.total_score, default=best)

    def _select_by_shape(self) -> Detection | None:
        """Follow the shape alone, through a change of colours by lighting or by turning."""
        reliability = self._background.reliability
        min_quality = np.interp(reliability, (0, 1), _MIN_FOLLOW_QUALITIES)
        matched = (
            detection
            for detection in self.detections
            if detection.shape
            and detection.shape.quality > min_quality
            and detection.shape.peak > 0.7 * self._neutral_peak
            and (reliability < 0.5 or detection.motion_score > _MIN_FOLLOW_MOTION_SCORE)
        )
        return max(
            matched, key=lambda d: 20 * math.log(d.shape_quality) + d.motion_score, default=None
        )

    def _set_region(self, box: Box, std: Point) -> None:
        self.region = SearchRegion(self._view, box, std, self._background, self._model.classifier)

    def _evaluate_candidates(self, candidates: list[Candidate]) -> None:
        """Run the costly correlation filter only on candidates that may beat the best score."""
        self.candidates = candidates
        estimates = [
            (self._model.estimate_score(descriptor) + self._prior.compute_score(box), box)
            for box, descriptor in candidates
        ]
        for estimate, box in sorted(estimates, reverse=True):
            if estimate + _PRUNING_MARGIN > max(self._best_score, _ACCEPT_SCORE):
                self._detect_at(box, use_shape=self._background.reliability < 0.5)

    def _detect_at(self, search_box: TangentBox, use_shape: bool) -> None:
        """Add a detection for each correlation peak, unless a similar box has been searched."""
        for searched in self._searched_boxes:
            if searched.w == search_box.w and searched.is_near(search_box, 0.6, 0.35):
                return
        self._searched_boxes.append(search_box)
        region, model = self.region, self._model
        matches = model.shape.find_matches(self._view, search_box) if use_shape else []
        self._shape_matches += matches
        extra_boxes = [match.box for match in matches if match.quality > _MIN_FOLLOW_QUALITIES[0]]
        if not (peaks := model.find_peaks(region.get_patch(search_box), extra_boxes)):
            return
        descriptors = region.compute_descriptors([box for box, _ in peaks], model.identity)
        for (box, peak), descriptor in zip(peaks, descriptors, strict=True):
            motion_score, similarity = self._prior.compute_score(box), descriptor.target_similarity
            if self._distractors.matches_detection(box, similarity, motion_score, self._view.time):
                continue
            score = model.compute_score(peak, descriptor, region.has_background(box))
            total = score + motion_score
            if motion_score < _GATE_SCORE:
                total -= model.compute_penalty(score)
            match = self._find_shape_match(box)
            total += self._compute_shape_score(match.peak if match else 0.0)
            self._best_score = max(self._best_score, total)
            detection = Detection(box, descriptor, match, score, motion_score, total, region)
            self.detections.append(detection)

    def _compute_shape_score(self, peak: float) -> float:
        """A low `peak` is penalised only without a background model to confirm the colours."""
        min_score = _MIN_SHAPE_SCORE * (1 - self._background.reliability)
        return max(_SHAPE_WEIGHT * math.log(max(peak, 1e-3) / self._neutral_peak), min_score)

    def _find_shape_match(self, box: TangentBox) -> ShapeMatch | None:
        for match in self._shape_matches:
            is_same_size = abs(math.log(match.box.h / box.h)) < _MATCH_LOG_HEIGHT
            if is_same_size and match.box.is_near(box, *_MATCH_OFFSET):
                return match
        return None
