"""Tracking by detection: the target is one of the tracks that follow a detector's output."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

from vptz.core.errors import InputError
from vptz.core.files import get_absolute_path
from vptz.core.geometry import Box, Target
from vptz.core.interfaces import View
from vptz.core.runtime.component_spec import load_target, resolve_class_path
from vptz.core.runtime.output_validation import InvalidOutputError
from vptz.core.runtime.parameters import Range
from vptz.trackers.learned import hub
from vptz.trackers.learned.appearance import Gallery, compute_colour_descriptor, normalize_vector
from vptz.trackers.learned.association import UPDATE_RATE, Observation, Track, TrackSet
from vptz.trackers.learned.detection import Detection, Detector
from vptz.trackers.learned.hub_detector import HubDetector, load_hub_model
from vptz.trackers.learned.libraries import Device
from vptz.trackers.learned.onnx_detector import Layout, OnnxDetector, load_onnx_model

MAX_DETECTIONS = 100  # per view, by score
DUPLICATE_OVERLAP = 0.7  # between two detections of one class
MIN_SAME_OBJECT_OVERLAP = 0.4  # between the initial box and its detection
MIN_PART_COVERAGE = 0.8  # of the initial box by a detection, for a part such as a head
MIN_PART_AREA = 0.03  # relative to that detection
SWITCH_MARGIN = 0.1  # of similarity, by which another track must exceed the target's
COASTING_CONFIDENCE = 0.3

_WHOLE_BOX = Box(0, 0, 1, 1)


class DetectionTracker:
    """Follows one of a detector's objects, and re-identifies it by appearance."""

    def __init__(
        self,
        model: Annotated[
            str | Detector, "Hugging Face name or directory, file.onnx, or file.py:Class"
        ] = hub.DETR_MODEL,
        threshold: Annotated[float, "minimum score that starts a track", Range(0, 1)] = 0.5,
        similarity: Annotated[float, "minimum similarity to re-identify", Range(0, 1)] = 0.85,
        coast: Annotated[float, "seconds of prediction without a detection", Range(0, 10)] = 0.5,
        input_size: Annotated[int, "side of the network's input; 0: its own", Range(0, 4096)] = 0,
        layout: Annotated[Layout, "of an ONNX network's output"] = "auto",
        device: Device = "auto",
    ) -> None:
        self._threshold, self._min_similarity, self._coast = threshold, similarity, coast
        self._detector = _create_detector(model, input_size, layout, device)
        self.reuses_process = type(self._detector) in (HubDetector, OnnxDetector)
        self.runtime_versions = getattr(self._detector, "runtime_versions", {})
        self.confidence = 1.0

    @staticmethod
    def preload_model(model: str = hub.DETR_MODEL) -> None:
        if class_path := resolve_class_path(model):
            load_target(class_path)
        elif model.lower().endswith(".onnx"):
            load_onnx_model(get_absolute_path(model), "cpu")
        else:
            load_hub_model(model)

    def start(self, view: View, box: Box) -> None:
        self._track_set = TrackSet(self._threshold)
        self._similarities: dict[Track, float] = {}  # to the gallery, as a moving average
        self._other_objects: set[Track] = set()  # detected together with the target
        self._gallery: Gallery | None = None
        self._relative_box = _WHOLE_BOX  # the output, relative to the target's detection
        # Until a detection matches it, the target is this fixed region of the sphere.
        self._initial_region = Target.from_box(view.camera, box)
        self._target: Track | None = None
        self._track_objects(view)

    def update(self, view: View) -> Box | None:
        self._track_objects(view)
        self.confidence, target = 0.0, self._target
        if target is None:
            return None
        observation, box = target.observation, None
        if not target.miss_count:
            self.confidence, box = observation.score, observation.box
        elif view.time - target.motion.time <= self._coast:
            direction = target.motion.predict_direction(view.time)
            region = Target.from_angles(*direction, observation.width, observation.height)
            if region.is_in_view(view.camera):
                self.confidence, box = COASTING_CONFIDENCE, region.project_box(view.camera)
        x, y, w, h = self._relative_box
        return box and Box(box.x + x * box.w, box.y + y * box.h, w * box.w, h * box.h)

    def _track_objects(self, view: View) -> None:
        observations = list(self._iter_observations(view))
        self._track_set.update_tracks(observations, view.time)
        if self._target is None:
            self._acquire_target(view, observations)
        visible = [track for track in self._track_set.tracks if not track.miss_count]
        if self._target:
            self._identify_target(visible, view.time)
        view.debug.number("detections", len(observations))
        view.debug.labelled_boxes(
            "tracks",
            [track.observation.box for track in visible],
            [
                f"{'target' if track is self._target else track.id}: {track.label}"
                for track in visible
            ],
        )
        if self._target and self._target in visible:
            view.debug.number("similarity", self._similarities[self._target])

    def _iter_observations(self, view: View) -> Iterator[Observation]:
        detections = [
            _validate_detection(item) for item in self._detector.detect(view.image.copy())
        ]
        accepted: list[tuple[Box, Any]] = []
        for values, score, label, embedding in sorted(detections, key=lambda item: -item.score):
            box = Box(*values)
            overlaps = (box.compute_overlap(other) for other, kind in accepted if kind == label)
            if min(box.w, box.h) <= 0 or max(overlaps, default=0) > DUPLICATE_OVERLAP:
                continue
            descriptor = (
                compute_colour_descriptor(view.image, box)
                if embedding is None
                else normalize_vector(embedding)
            )
            yield Observation.from_box(view.camera, box, score, label, descriptor)
            accepted.append((box, label))
            if len(accepted) == MAX_DETECTIONS:
                return

    def _acquire_target(self, view: View, observations: list[Observation]) -> None:
        """Select the detection that equals the initial region, or that has it as a part."""
        region = self._initial_region.project_box(view.camera)
        if region is None:
            return
        matches = [item for item in observations if _is_match(region, item.box)]
        if not matches:
            return
        best = max(matches, key=lambda item: region.compute_overlap(item.box) * (1 + item.score))
        if region.compute_overlap(best.box) < MIN_SAME_OBJECT_OVERLAP:
            x, y, w, h = best.box
            self._relative_box = Box(
                (region.x - x) / w, (region.y - y) / h, region.w / w, region.h / h
            )
        tracks = (track for track in self._track_set.tracks if track.observation is best)
        self._target = next(tracks, None) or self._track_set.create_track(best, view.time)
        self._target.is_confirmed = True
        self._gallery = Gallery(best.descriptor, view.time)

    def _identify_target(self, visible: list[Track], time: float) -> None:
        """Re-identify a lost target, or undo an identity switch, then update the gallery."""
        target, gallery, similarities = self._target, self._gallery, self._similarities
        assert target and gallery
        for track in visible:
            value = gallery.compute_similarity(track.observation.descriptor)
            average = similarities.get(track, value)
            similarities[track] = average + UPDATE_RATE * (value - average)
        is_verified = similarities[target] >= self._min_similarity
        if not is_verified:  # it may be the wrong object, so what was seen with it proves nothing
            self._other_objects.clear()
        candidates = [
            track
            for track in visible
            if track.is_confirmed
            and track.label == target.label
            and track not in self._other_objects
            and similarities[track] >= self._min_similarity
        ]
        if best := max(candidates, key=similarities.__getitem__, default=None):
            is_better = similarities[best] > similarities[target] + SWITCH_MARGIN
            if target.miss_count or (is_better and not is_verified):
                if is_verified and target in self._track_set.tracks:  # one object, two tracks
                    self._track_set.tracks.remove(target)
                self._target = target = best
        descriptor, box = target.observation.descriptor, target.observation.box
        if not target.miss_count and gallery.compute_similarity(descriptor) >= self._min_similarity:
            # An overlapping detection may be a duplicate of the target.
            self._other_objects.update(
                track for track in visible if not box.compute_overlap(track.observation.box)
            )
            gallery.add_sample(descriptor, time)
        current = {target, *self._track_set.tracks}
        self._other_objects &= current
        self._similarities = {track: similarities[track] for track in current & similarities.keys()}


def _is_match(region: Box, box: Box) -> bool:
    overlap = region.compute_overlap(box)
    intersection = overlap * (region.area + box.area) / (1 + overlap)
    is_part = intersection >= MIN_PART_COVERAGE * region.area and overlap >= MIN_PART_AREA
    return overlap >= MIN_SAME_OBJECT_OVERLAP or is_part


def _create_detector(model: Any, input_size: int, layout: Layout, device: str) -> Detector:
    if isinstance(model, str) and not resolve_class_path(model):
        if model.lower().endswith(".onnx"):
            return OnnxDetector(model, input_size, device, layout)
        return HubDetector(model, input_size, device)
    detector = load_target(resolve_class_path(model)) if isinstance(model, str) else model
    if isinstance(detector, type) or (callable(detector) and not hasattr(detector, "detect")):
        detector = detector()
    if not callable(getattr(detector, "detect", None)):
        raise InputError(f"model {model!r} has no detect method; a Detector needs detect(image)")
    return detector


def _validate_detection(value: Any) -> Detection:
    try:
        box, score, label, embedding = Detection(*value)
        numbers = [*Box(*map(float, box)), float(score)]
        if all(map(math.isfinite, numbers)):
            label = label.item() if hasattr(label, "item") else label  # a NumPy or PyTorch scalar
            return Detection(numbers[:4], numbers[4], label, embedding)
    except (TypeError, ValueError):
        pass
    raise InvalidOutputError(
        f"detect returned the item {' '.join(repr(value).split())[:100]}; return "
        "Detection((x, y, w, h), score, label) with finite numbers"
    )
