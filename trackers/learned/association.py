"""Multi-object association on the sphere, where tracks do not depend on the camera's pose."""

import itertools
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from vptz.core.geometry import Box, Camera, Direction, compute_angle
from vptz.trackers.common.motion_filter import MotionState, compute_angular_offset
from vptz.trackers.learned.appearance import normalize_vector

MAX_TRACK_AGE = 2.0  # seconds without a detection, after which a prediction is not used
SPEED_STD = 3.0  # prior of an object's speed, in object sizes per second
POSITION_STD = 0.15  # of a detection's centre, in object sizes
LOG_SIZE_STD = 0.2  # of a detection's height
MAX_SQUARED_DISTANCE = 16.0  # Mahalanobis gate
MAX_WEAK_SQUARED_DISTANCE = 6.0  # the gate for a low score, or for another class
MAX_SIZE_RATIO = 2.5
MIN_SIMILARITY = 0.5  # between a track and its next detection
APPEARANCE_WEIGHT = 25.0  # cost per unit of dissimilarity
CLASS_CHANGE_COST = 4.0
UPDATE_RATE = 0.3  # of a track's moving averages


@dataclass(frozen=True, eq=False)
class Observation:
    """A detection in world coordinates. Angles are in degrees."""

    box: Box  # in the view where it was detected
    direction: Direction
    width: float
    height: float
    score: float
    label: Hashable
    descriptor: np.ndarray

    @classmethod
    def from_box(
        cls, camera: Camera, box: Box, score: float, label: Hashable, descriptor: np.ndarray
    ) -> Self:
        (x, y), ray = box.centre, camera.compute_ray
        width = max(compute_angle(ray(box.x, y), ray(box.x + box.w, y)), 1e-6)
        height = max(compute_angle(ray(x, box.y), ray(x, box.y + box.h)), 1e-6)
        return cls(box, camera.to_direction(x, y), width, height, score, label, descriptor)

    @property
    def size(self) -> float:
        return math.sqrt(self.width * self.height)


class Track:
    def __init__(self, track_id: int, observation: Observation, time: float) -> None:
        self.id, self.observation = track_id, observation  # the latest observation
        self.label, self.descriptor = observation.label, observation.descriptor
        self.height = observation.height
        self.motion = MotionState.create_stationary(
            observation.direction, time, SPEED_STD * observation.size
        )
        self.is_confirmed = False  # by a second detection
        self.miss_count = 0  # consecutive updates without a detection

    def is_expired(self, time: float) -> bool:
        """One miss does not count, because a slow detector's step may exceed the maximum age."""
        return self.miss_count > 1 and time - self.motion.time > MAX_TRACK_AGE

    def compute_cost(
        self, prediction: MotionState, observation: Observation, is_weak: bool
    ) -> float:
        """Return a negative log-likelihood, or infinity if `observation` is outside the gate."""
        noise = POSITION_STD * self.observation.size
        x_std, y_std = (math.hypot(std, noise) for std in prediction.position_std)
        x, y = compute_angular_offset(prediction.direction, observation.direction)
        squared_distance = (x / x_std) ** 2 + (y / y_std) ** 2
        log_ratio = math.log(observation.height / self.height)
        similarity = float(self.descriptor @ observation.descriptor)
        is_other_class = self.label != observation.label
        gate = MAX_WEAK_SQUARED_DISTANCE if is_weak or is_other_class else MAX_SQUARED_DISTANCE
        if (
            squared_distance > gate
            or abs(log_ratio) > math.log(MAX_SIZE_RATIO)
            or similarity < MIN_SIMILARITY
            or (is_other_class and self.miss_count > 1)
        ):
            return math.inf
        return (
            (squared_distance + (log_ratio / LOG_SIZE_STD) ** 2) / 2
            + math.log(x_std * y_std / noise**2)  # an uncertain track explains any position less
            + APPEARANCE_WEIGHT * (1 - similarity)
            + CLASS_CHANGE_COST * is_other_class
        )

    def add_observation(self, observation: Observation, time: float) -> None:
        std = POSITION_STD * observation.size
        self.motion = self.motion.apply_measurement(observation.direction, time, std)
        self.descriptor = normalize_vector(
            self.descriptor + UPDATE_RATE * (observation.descriptor - self.descriptor)
        )
        self.height += UPDATE_RATE * (observation.height - self.height)
        self.observation, self.is_confirmed, self.miss_count = observation, True, 0


class TrackSet:
    """Tracks every object, so that another object's detection is not free for the target."""

    def __init__(self, threshold: float) -> None:
        self.tracks: list[Track] = []
        self._threshold = threshold
        self._ids = itertools.count(1)

    def create_track(self, observation: Observation, time: float) -> Track:
        self.tracks.append(track := Track(next(self._ids), observation, time))
        return track

    def update_tracks(self, observations: list[Observation], time: float) -> None:
        """A score below the threshold can continue a track, but not start one, as in ByteTrack."""
        self.tracks = [track for track in self.tracks if not track.is_expired(time)]
        for track in self.tracks:
            track.miss_count += 1
        strong = [item for item in observations if item.score >= self._threshold]
        weak = [item for item in observations if item.score < self._threshold]
        unmatched = _match_greedily(self.tracks, strong, time, is_weak=False)
        _match_greedily((t for t in self.tracks if t.miss_count == 1), weak, time, is_weak=True)
        # A track with a single detection is usually a duplicate or a false positive.
        self.tracks = [t for t in self.tracks if t.is_confirmed or not t.miss_count]
        for observation in unmatched:
            self.create_track(observation, time)


def _match_greedily(
    tracks: Iterable[Track], observations: list[Observation], time: float, is_weak: bool
) -> list[Observation]:
    """Assign pairs in order of increasing cost, and return the unmatched observations."""
    pairs = []
    for track in tracks:
        prediction = track.motion.predict_state(time)
        pairs += [(track.compute_cost(prediction, o, is_weak), track, o) for o in observations]
    unmatched = dict.fromkeys(observations)
    for cost, track, observation in sorted(pairs, key=lambda pair: pair[0]):
        if cost < math.inf and track.miss_count and observation in unmatched:
            track.add_observation(observation, time)
            del unmatched[observation]
    return list(unmatched)
