"""Track the objects near the target that resemble it, so that they are not mistaken for it."""

from typing import NamedTuple

import numpy as np

from vptz.trackers.common.motion_filter import MotionState
from vptz.trackers.pursuit.motion_prior import MotionPrior
from vptz.trackers.pursuit.sampling import TangentBox
from vptz.trackers.pursuit.search_region import Candidate

_MIN_SIMILARITY = 0.3  # to the target, to start a track
_MIN_OFFSET = 0.8, 0.7  # widths or heights from the target, to start or update a track
_MEASUREMENT_STD = 0.12  # of a candidate's centre, in target sizes
_ASSOCIATION_SCORE = -4.0  # minimum motion score of a track's next position
_MIN_HIT_COUNT = 3  # before a track excludes detections
_TIMEOUT = 1.0  # seconds without a hit, after which a track is dropped
_MOTION_MARGIN, _SIMILARITY_MARGIN = 2.0, 0.12
_SIMILARITY_RATE = 0.2


class _Track(NamedTuple):
    motion: MotionState
    similarity: float  # running mean of the colour similarity to the target
    hit_count: int

    def compute_score(self, box: TangentBox, time: float) -> float:
        return MotionPrior(self.motion.predict_state(time), box.h, 0).compute_score(box)


class DistractorTracks:
    """A motion filter per distractor. Tracks start only while the target is detected elsewhere."""

    def __init__(self, speed_std: float) -> None:
        self._speed_std = speed_std
        self._tracks: list[_Track] = []

    def __len__(self) -> int:
        return len(self._tracks)

    def matches_detection(
        self, box: TangentBox, similarity: float, motion_score: float, time: float
    ) -> bool:
        """Return whether a track fits a detection better than the target's `motion_score`."""
        min_score = max(motion_score + _MOTION_MARGIN, _ASSOCIATION_SCORE)
        return min_score < 0 and any(
            track.hit_count >= _MIN_HIT_COUNT
            and similarity < track.similarity + _SIMILARITY_MARGIN
            and track.compute_score(box, time) > min_score
            for track in self._tracks
        )

    def transform_directions(self, matrix: np.ndarray) -> None:
        self._tracks = [
            track._replace(motion=track.motion.transform_direction(matrix))
            for track in self._tracks
        ]

    def update(
        self,
        candidates: list[Candidate],
        target: TangentBox | None,
        may_add_tracks: bool,
        time: float,
    ) -> None:
        """Assign `candidates` to tracks greedily. `target` is None if it was not detected."""
        others = [c for c in candidates if not (target and target.is_near(c.box, *_MIN_OFFSET))]
        tracks = []
        for track in self._tracks:
            scores = [track.compute_score(other.box, time) for other in others]
            if scores and max(scores) > _ASSOCIATION_SCORE:
                box, descriptor = others.pop(scores.index(max(scores)))
                std = _MEASUREMENT_STD * box.angular_size
                change = _SIMILARITY_RATE * (descriptor.target_similarity - track.similarity)
                motion = track.motion.apply_measurement(box.direction, time, std)
                tracks.append(_Track(motion, track.similarity + change, track.hit_count + 1))
            elif time - track.motion.time < _TIMEOUT:
                tracks.append(track)
        for box, descriptor in others if may_add_tracks else ():
            if descriptor.target_similarity > _MIN_SIMILARITY:
                motion = MotionState.create_stationary(box.direction, time, self._speed_std)
                tracks.append(_Track(motion, descriptor.target_similarity, 1))
        self._tracks = tracks
