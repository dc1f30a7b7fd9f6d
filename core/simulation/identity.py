"""Identity switches, time to re-acquire and false positives. docs/conventions.md defines them."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from functools import wraps
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from vptz.core.geometry import Box, Camera, Target, compute_direction
from vptz.core.ground_truth import TargetSequence
from vptz.core.metrics import EPSILON, LOST_OVERLAP, SUCCESS_OVERLAP, compute_mean
from vptz.core.simulation.episode import Episode, Step

MIN_SWITCH_DURATION = 0.5  # seconds of video
# Two sequences are nested if this much of the smaller box is inside the larger, this often.
NESTED_AREA_FRACTION, NESTED_FRAME_FRACTION = 0.7, 0.9
_BODY_PART_NAME = re.compile(r"(.+)[-_](body|torso|head)(?:-[0-9]+)?")

Value = TypeVar("Value")


class IdentitySwitch(NamedTuple):
    frame: int  # of the first step whose box matches the other target
    confirmed_at: float  # the time of the step at which the match has lasted MIN_SWITCH_DURATION
    target: str  # the name of the other target's sequence
    box: Box  # the other target's, in the view of `frame`


class _Match(NamedTuple):
    switch: IdentitySwitch
    sequence: TargetSequence
    end_time: float  # the timestamp of its last matching step


def compute_identity_metrics(
    episode: Episode,
    steps: list[Step],
    failed_at: int | None,
    switches: Sequence[IdentitySwitch] | None = None,
) -> dict[str, float | None]:
    """`switches` is from `find_identity_switches`, if it is already known."""
    switches = find_identity_switches(episode, steps) if switches is None else switches
    is_known = any(step.score for step in steps) and any(
        not is_same_identity(episode.sequence, other)
        for other in _list_concurrent_sequences(episode)
    )
    absent_steps = [step for step in steps if _is_target_absent(episode, step)]
    return {
        "id_switches": len(switches) if is_known else None,
        "reacquire_time": compute_mean(_iter_reacquire_times(episode, steps, failed_at)),
        "false_positive_rate": compute_mean(not step.lost for step in absent_steps),
    }


def is_target_lost(step: Step) -> bool:
    return step.score is not None and (not step.score.in_view or step.score.overlap < LOST_OVERLAP)


def is_on_target(step: Step) -> bool:
    score = step.score
    return bool(score and score.in_view and score.overlap > SUCCESS_OVERLAP and not step.lost)


def find_identity_switches(episode: Episode, steps: Sequence[Step]) -> list[IdentitySwitch]:
    """Return the switches in order. A return to the run's own target is not one."""
    if not (others := _list_concurrent_sequences(episode)):
        return []
    steps = [step for step in steps if step.score or _is_target_absent(episode, step)]
    is_missed = [
        not (step.lost or (step.score and step.score.overlap >= LOST_OVERLAP)) for step in steps
    ]
    if not any(is_missed):
        return []
    misses = _MissedSteps([step for step, flag in zip(steps, is_missed, strict=True) if flag])
    # Consecutive misses share a streak index.
    streak_indices = np.cumsum(np.logical_not(is_missed))[is_missed]
    matches = [
        match
        for other in others
        if misses.has_candidate(other)
        for match in _iter_sustained_matches(misses, streak_indices, other, episode.timestamps)
        if not is_same_identity(episode.sequence, other)
    ]
    on_target_frames = np.array([step.frame for step in steps if is_on_target(step)])
    switches, previous = [], None
    for match in sorted(matches, key=lambda match: (match.switch.frame, match.switch.target)):
        if previous and match.end_time < previous.end_time + MIN_SWITCH_DURATION:
            continue  # the box matches two overlapping targets, so it keeps its identity
        if (
            previous is None
            or not is_same_identity(previous.sequence, match.sequence)
            or np.ptp(on_target_frames.searchsorted([previous.switch.frame, match.switch.frame]))
        ):
            switches.append(match.switch)
        previous = match
    return switches


def is_same_identity(first: TargetSequence, second: TargetSequence) -> bool:
    """Whether the two are parts of one object, by their names or because their boxes are nested."""
    a, b = (_BODY_PART_NAME.fullmatch(sequence.name) for sequence in (first, second))
    if first.name == second.name or (a and b and a[1] == b[1] and a[2] != b[2]):
        return True
    if a and b and a[1] != b[1]:
        return False
    _, *indices = np.intersect1d(first.frames, second.frames, True, return_indices=True)
    if not len(indices[0]):
        return False
    targets = _create_targets(first, indices[0]), _create_targets(second, indices[1])
    cameras = Camera(*compute_direction(targets[0].centre))
    (first_boxes, _), (second_boxes, is_valid) = (target.fit_box(cameras) for target in targets)
    min_areas = NESTED_AREA_FRACTION * np.minimum(first_boxes.area, second_boxes.area)
    is_nested = is_valid & (_compute_intersections(first_boxes, second_boxes) >= min_areas)
    return bool(is_nested.mean() >= NESTED_FRAME_FRACTION)


def hash_sequences(sequences: Sequence[TargetSequence]) -> str:
    """Hash the ground truth that only these metrics read: every target, with its absences."""
    return hashlib.sha256(b"".join(sorted(map(_hash_sequence, sequences)))).hexdigest()


class _MissedSteps:
    """The steps whose box misses the run's own target, as arrays."""

    def __init__(self, steps: list[Step]) -> None:
        self.steps, self.frames = steps, np.array([step.frame for step in steps])
        self._size = steps[0].camera.width, steps[0].camera.height
        self._poses = np.array([(s.camera.pan, s.camera.tilt, s.camera.fov) for s in steps])
        self._boxes = np.array([step.box for step in steps], float)
        boxes = Target.from_box(self._get_cameras(slice(None)), Box(*self._boxes.T))
        self._centres = _normalize_vectors(boxes.centre)
        cosines = [(self._centres * _normalize_vectors(c)).sum(axis=1) for c in boxes.corners]
        self._min_cosines = np.min(cosines, axis=0)

    def has_candidate(self, other: TargetSequence) -> bool:
        """A match needs the other's centre within the box's circumcircle, which is fast to test."""
        indices, other_indices = self._find_shared_frames(other)
        cosines = np.einsum("ij,ij->i", self._centres[indices], _get_centres(other)[other_indices])
        return bool((cosines >= self._min_cosines[indices]).any())

    def compute_overlaps(self, other: TargetSequence) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the steps in which `other` is annotated, and its overlap and box in each."""
        indices, other_indices = self._find_shared_frames(other)
        true_boxes, is_valid = _create_targets(other, other_indices).fit_box(
            self._get_cameras(indices)
        )
        boxes = Box(*self._boxes[indices].T)
        intersections = _compute_intersections(boxes, true_boxes) * is_valid
        overlaps = intersections / (boxes.area + true_boxes.area - intersections)
        return indices, overlaps, np.column_stack(true_boxes)

    def _find_shared_frames(self, other: TargetSequence) -> tuple[np.ndarray, np.ndarray]:
        other_indices = np.minimum(other.frames.searchsorted(self.frames), len(other.frames) - 1)
        (indices,) = (other.frames[other_indices] == self.frames).nonzero()
        return indices, other_indices[indices]

    def _get_cameras(self, indices: np.ndarray | slice) -> Camera:
        pan, tilt, fov = self._poses[indices].T
        return Camera(pan, tilt, fov, *self._size)


def _iter_sustained_matches(
    misses: _MissedSteps, streak_indices: np.ndarray, other: TargetSequence, timestamps: np.ndarray
) -> Iterator[_Match]:
    """Yield each contact with `other` whose matching steps span MIN_SWITCH_DURATION."""
    indices, overlaps, boxes = misses.compute_overlaps(other)
    frames = misses.frames[indices]
    # A contact ends with its streak, or when the box also misses the other target.
    contact_indices = streak_indices[indices] + np.cumsum(overlaps < LOST_OVERLAP)
    (matched,) = (overlaps > SUCCESS_OVERLAP).nonzero()
    for contact in np.split(matched, np.flatnonzero(np.diff(contact_indices[matched])) + 1):
        times = timestamps[frames[contact]]
        confirmed = contact[times - times[:1] >= MIN_SWITCH_DURATION - EPSILON]
        if len(confirmed):
            confirmed_at = misses.steps[indices[confirmed[0]]].now
            box = Box(*boxes[contact[0]].tolist())
            switch = IdentitySwitch(int(frames[contact[0]]), confirmed_at, other.name, box)
            yield _Match(switch, other, float(times[-1]))


def _iter_reacquire_times(
    episode: Episode, steps: list[Step], failed_at: int | None
) -> Iterator[float]:
    """Yield, for each loss, the time for which the target was present but not tracked."""
    lost_frame, losses = None, []
    for step in steps:
        if lost_frame is None and (is_target_lost(step) or _is_target_absent(episode, step)):
            lost_frame = step.frame
        elif lost_frame is not None and is_on_target(step):
            losses.append((lost_frame, step.frame))
            lost_frame = None
    if (lost_frame := failed_at if lost_frame is None else lost_frame) is not None:
        losses.append((lost_frame, episode.last_frame + 1))
    for start, end in losses if len(episode.sequence.frames) > 1 else ():
        spans = (episode.sequence.absent_spans + np.array([0, 1])).clip(start, end).tolist()
        present_time, *absent_times = (
            episode.get_frame_time(last) - episode.get_frame_time(first)
            for first, last in [(start, end), *spans]
        )
        yield max(present_time - sum(absent_times), 0.0)


def _is_target_absent(episode: Episode, step: Step) -> bool:
    return step.score is None and episode.sequence.is_absent(step.frame)


def _list_concurrent_sequences(episode: Episode) -> list[TargetSequence]:
    first_frame, name = episode.frames.start, episode.sequence.name
    return [
        other
        for other in episode.scenario_sequences
        if other.name != name
        and other.last_frame > first_frame
        and other.first_frame <= episode.last_frame
    ]


def _create_targets(sequence: TargetSequence, indices: np.ndarray | slice) -> Target:
    """Return a target whose coordinates are arrays."""
    return sequence.projection.create_target(list(sequence.records[indices].T))


def _compute_intersections(a: Box, b: Box) -> np.ndarray:
    widths = np.minimum(a.x + a.w, b.x + b.w) - np.maximum(a.x, b.x)
    heights = np.minimum(a.y + a.h, b.y + b.h) - np.maximum(a.y, b.y)
    return np.maximum(widths, 0) * np.maximum(heights, 0)


def _normalize_vectors(components: Sequence[float]) -> np.ndarray:
    vectors = np.column_stack(components)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _cache_by_sequence(
    function: Callable[[TargetSequence], Value],
) -> Callable[[TargetSequence], Value]:
    """All runs of a scenario read every sequence. The cache does not keep a sequence alive."""
    values: WeakKeyDictionary[TargetSequence, Value] = WeakKeyDictionary()

    @wraps(function)
    def get_value(sequence: TargetSequence) -> Value:
        if sequence not in values:
            values[sequence] = function(sequence)
        return values[sequence]

    return get_value


@_cache_by_sequence
def _get_centres(sequence: TargetSequence) -> np.ndarray:
    return _normalize_vectors(_create_targets(sequence, slice(None)).centre)


@_cache_by_sequence
def _hash_sequence(sequence: TargetSequence) -> bytes:
    arrays = sequence.frames, sequence.records, sequence.absent_spans
    digest = hashlib.sha256(ascii((sequence.name, [len(array) for array in arrays])).encode())
    for array in arrays:
        digest.update(array.astype("<f8").tobytes())
    return digest.digest()
