"""The per-view loop of `pursuit`: predict, search, refine the box, and update the models."""

import math
from dataclasses import dataclass
from itertools import cycle
from typing import Annotated

import numpy as np

from vptz.core.geometry import Box
from vptz.core.interfaces import View
from vptz.core.runtime.parameters import Range
from vptz.trackers.common.motion_filter import MotionState
from vptz.trackers.pursuit.appearance.model import RELIABLE_CONFIDENCE
from vptz.trackers.pursuit.background import BackgroundModel
from vptz.trackers.pursuit.box_dynamics import BoxDynamics
from vptz.trackers.pursuit.distractors import DistractorTracks
from vptz.trackers.pursuit.fusion import fuse_boxes
from vptz.trackers.pursuit.initialisation import ModelInitialiser
from vptz.trackers.pursuit.motion_prior import MotionPrior
from vptz.trackers.pursuit.recovery import Checkpoint
from vptz.trackers.pursuit.sampling import PyramidView, TangentBox
from vptz.trackers.pursuit.search import Detection, TargetSearch

_MEASUREMENT_STD = 0.07  # of the box centre at confidence 1, in target sizes
_SEARCH_SCALES = 1, 1.25, 1, 0.8  # cycled; raised to the seconds without a detection, up to 2
_DISTRACTOR_INTERVAL = 0.5  # seconds between distractor updates
_MIN_DISTRACTOR_DISTANCE = 0.9  # target widths
_REFINEMENT_TOLERANCE = 0.04  # a larger change of log height triggers a second refinement
_DISTRACTOR_CONFIDENCE = 0.4  # minimum to update the distractor histogram
_MAX_SHAPE_INTERVAL = 0.28  # seconds between views; beyond it the shape changes too much to help
_MANOEUVRE_QUALITY = 0.6  # of a shape match that may raise the process noise
_SHAPE_UPDATE_QUALITIES = 0.35, 0.8  # at a background reliability of 0 and 1
_COLOUR_UPDATE_SCORE = 7.0  # total score above which an unreliable detection updates colours
_COLOUR_INTERVAL, _MAX_COLOUR_ELAPSED = 0.15, 0.6  # seconds
_APPROACH_SPEED = 7.0  # target widths per second towards the camera, as for a walker's head
_UNREPORTED_ZOOM_RATE = 0.6  # change of log size per second, for a hand-held camera


@dataclass
class Pursuit:
    """Tracks on the sphere through delay, camera motion, occlusion and distractors."""

    memory: Annotated[float, "correlation filter time constant, in seconds", Range(0.1, 600)] = 5.5
    coast: Annotated[float, "seconds to output the predicted box when lost", Range(0, 60)] = 1.0
    leads: Annotated[int, "maximum candidate positions per search region", Range(0, 20)] = 3

    def start(self, view: View, box: Box) -> None:
        box = Box.around(Box(*box).centre, max(box[2], 1), max(box[3], 1))
        pyramid_view = PyramidView.from_view(view)
        self._background = BackgroundModel(pyramid_view, box)
        initialiser = ModelInitialiser(pyramid_view, box, self.memory)
        self._initialiser: ModelInitialiser | None = initialiser
        self._model = initialiser.create_model(self._background)
        self._speed_std = min(2.4 * max(initialiser.box.angular_size, view.camera.fov / 10), 70)
        self._start_track(initialiser.box, view.time)
        self._search_scales = cycle(_SEARCH_SCALES)
        self._last_time = self._distractor_time = self._colour_time = view.time
        self.confidence = 1.0

    def _start_track(self, box: TangentBox, time: float) -> None:
        self._box, self._reliable_height, self._reliable_time = box, box.h, time
        self._motion = MotionState.create_stationary(box.direction, time, self._speed_std)
        self._dynamics, self._distractors = BoxDynamics(), DistractorTracks(self._speed_std)
        self._checkpoint: Checkpoint | None = None

    def update(self, view: View) -> Box | None:
        pyramid_view, time = PyramidView.from_view(view), view.time
        self._register_background(pyramid_view)

        elapsed, previous_box = max(time - self._last_time, 0.0), self._box
        self._uses_shape = elapsed < _MAX_SHAPE_INTERVAL or self._background.reliability < 1
        search, detection = self._search_view(pyramid_view, elapsed)
        was_reliable = self.confidence > RELIABLE_CONFIDENCE
        self.confidence = (
            self._model.compute_confidence(detection.appearance_score) if detection else 0.0
        )
        is_reliable = self.confidence > RELIABLE_CONFIDENCE
        if not is_reliable:
            self._dynamics = BoxDynamics()
            if self._model.is_mature and not self._checkpoint:
                self._checkpoint = Checkpoint(self._model, self._box, time)
        if detection:
            self._accept_detection(detection, time, elapsed)
            self._update_model(detection, search, time)
        if was_reliable and is_reliable and elapsed > 0:
            self._dynamics.update(previous_box, self._box, elapsed)
        # After a possible identity switch, a new distractor track might be the target.
        may_add_tracks = is_reliable and not self._checkpoint and self._background.reliability > 0.5
        target = self._box if detection else None
        self._distractors.update(search.candidates, target, may_add_tracks, time)
        if detection and self._checkpoint:
            self._verify_identity(self._checkpoint, detection)

        box, self._last_time = self._box.to_pixels(view.camera), time
        if view.debug:
            _publish_debug(view, search, self._background)
        self._background.update_keyframes(pyramid_view, box)
        return box if time - self._motion.time <= self.coast else None

    def _register_background(self, view: PyramidView) -> None:
        if (shake := self._background.compensate_shake(view, self._box)) is not None:
            self._initialiser = None
            if self._background.reliability > 0:
                self._motion = self._motion.transform_direction(shake)
                self._distractors.transform_directions(shake)
        elif self._initialiser:
            self._model = self._initialiser.rebuild_model(self._model, view)
        self._background.measure_reliability(view, self._box)

    def _search_view(
        self, view: PyramidView, elapsed: float
    ) -> tuple[TargetSearch, Detection | None]:
        """Move the box to the predicted direction, and search around it."""
        predicted = self._motion.predict_state(view.time)
        prior = MotionPrior(predicted, self._reliable_height, view.time - self._reliable_time)
        self._box = self._box._replace(direction=predicted.direction)
        search = TargetSearch(view, prior, self._model, self._background, self._distractors)
        scale = next(self._search_scales) ** min(self._last_time - self._motion.time, 2)
        is_histogram_due = view.time - self._distractor_time > _DISTRACTOR_INTERVAL
        force_candidates = is_histogram_due or len(self._distractors) > 0
        box = self._dynamics.predict_box(self._box, elapsed)
        return search, search.find_target(
            box, scale, self.leads, force_candidates, self._uses_shape
        )

    def _accept_detection(self, detection: Detection, time: float, elapsed: float) -> None:
        box = self._refine_box(detection, time, elapsed)
        std = _MEASUREMENT_STD * box.angular_size
        if detection.shape_quality > _MANOEUVRE_QUALITY and self._motion.time == self._last_time:
            self._motion = self._motion.adapt_to_manoeuvre(box.direction, time, std)
        else:
            std /= max(self.confidence, 0.6) ** 2
        self._box, self._motion = box, self._motion.apply_measurement(box.direction, time, std)
        self._model.update_mean_score(detection.appearance_score, elapsed)
        if detection.shape:
            self._model.shape.update_mean_peak(detection.shape.peak, elapsed)

    def _refine_box(self, detection: Detection, time: float, elapsed: float) -> TangentBox:
        box, region, refiner = detection.box, detection.region, self._model.box_refiner
        max_growth = max(time - self._motion.time, 0.0) * self._estimate_growth_rate(box)
        for _ in range(2):
            patch = region.get_patch(box)
            refinement = refiner.refine_box(patch, box, self.confidence, elapsed, max_growth)
            box = refinement.box
            if abs(math.log(box.h / detection.box.h)) < _REFINEMENT_TOLERANCE:
                break
        if not self._uses_shape:
            return box
        shape_box = (detection.shape or detection).box
        shape_box = self._model.shape.refine_box(region.view, shape_box, self.confidence)
        return fuse_boxes(detection, refinement, shape_box, self._background.reliability, elapsed)

    def _estimate_growth_rate(self, box: TangentBox) -> float:
        """Return the plausible change of log size per second: low for a small, slow target."""
        motion = self._motion
        angular_speed = math.radians(math.hypot(*motion.velocity, motion.axes[0].process_noise))
        zoom_rate = _UNREPORTED_ZOOM_RATE if self._background.may_shake else 0
        return math.hypot(angular_speed, _APPROACH_SPEED * box.w) + zoom_rate

    def _update_model(self, detection: Detection, search: TargetSearch, time: float) -> None:
        box, model = self._box, self._model
        is_reliable = self.confidence > RELIABLE_CONFIDENCE
        is_probable = is_reliable or detection.total_score > _COLOUR_UPDATE_SCORE
        if is_probable and (elapsed := time - self._colour_time) > _COLOUR_INTERVAL:
            self._colour_time, elapsed = time, min(elapsed, _MAX_COLOUR_ELAPSED)
            model.identity.update_target(detection.descriptor, elapsed, is_reliable)
        if search.candidates and self.confidence > _DISTRACTOR_CONFIDENCE:
            self._update_distractors(search, time)
        min_quality = np.interp(self._background.reliability, (0, 1), _SHAPE_UPDATE_QUALITIES)
        if is_reliable or detection.shape_quality > min_quality:
            self._reliable_height, self._reliable_time = box.h, time
            if self._uses_shape:
                model.shape.update(detection.region.view, box)
        if is_reliable and model.needs_update(time):
            model.update(detection.region.get_patch(box), time)
        if self._initialiser and self._initialiser.can_anchor(box):
            self._initialiser.set_anchors(model, detection.region.view, box)
            self._initialiser = None

    def _update_distractors(self, search: TargetSearch, time: float) -> None:
        if (elapsed := time - self._distractor_time) > _DISTRACTOR_INTERVAL:
            self._distractor_time, elapsed = time, min(elapsed, 2 * _DISTRACTOR_INTERVAL)
            distractors = [
                descriptor
                for box, descriptor in search.candidates
                if not self._box.is_near(box, _MIN_DISTRACTOR_DISTANCE, math.inf)
            ]
            self._model.identity.update_distractors(distractors, elapsed)

    def _verify_identity(self, checkpoint: Checkpoint, detection: Detection) -> None:
        if original := checkpoint.find_original(detection.region, self._box, self._background):
            self._model = checkpoint.model
            self._start_track(original, detection.region.view.time)
        elif checkpoint.is_obsolete:
            self._checkpoint = None


def _publish_debug(view: View, search: TargetSearch, background: BackgroundModel) -> None:
    camera, debug = view.camera, view.debug
    debug.number("background reliability", background.reliability)
    debug.heatmap("foreground", search.region.foreground, search.region.bounds)
    debug.box("search window", search.region.bounds)
    ranked = sorted(search.detections, key=lambda detection: -detection.total_score)
    for rank, detection in enumerate(ranked[:2], 1):
        debug.number(f"detection {rank} score", detection.total_score)
        debug.number(f"detection {rank} similarity", detection.descriptor.target_similarity)
        debug.number(f"detection {rank} shape", detection.shape_quality)
        if box := detection.box.to_pixels(camera):
            debug.box(f"detection {rank}", box)
    centres = (camera.to_pixel(*candidate.box.direction) for candidate in search.candidates)
    debug.points("candidates", filter(None, centres))
