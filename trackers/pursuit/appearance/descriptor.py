"""Re-identification by foreground colour histograms in horizontal bands around the box."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vptz.trackers.pursuit.appearance.colours import BIN_COUNT

# In target heights below the box centre. Four bands cover the box; the others cover context that
# moves with it, such as the head above a torso or the shirt below a head.
BAND_EDGES = -1, -0.5, -0.25, 0, 0.25, 0.5, 0.8, 1.2, 1.7
_BAND_COUNT = len(BAND_EDGES) - 1
_ROWS, _COLUMNS = 4, 8  # samples per band
_SAMPLE_ROW, _SAMPLE_COLUMN = np.divmod(np.arange(_BAND_COUNT * _ROWS * _COLUMNS), _COLUMNS)
_Y = np.interp((_SAMPLE_ROW + 0.5) / _ROWS, range(len(BAND_EDGES)), BAND_EDGES)
_X = ((_SAMPLE_COLUMN + 0.5) / _COLUMNS - 0.5) * 0.9
_BAND_OFFSETS = _SAMPLE_ROW // _ROWS * BIN_COUNT
_SAMPLE_WEIGHTS = (np.cos(2.7 * _X) ** 2).astype(np.float32)
_INSIDE_WEIGHTS = np.where(np.abs(_Y) < 0.5, 2 / len(_Y), 0).astype(np.float32)
_SAMPLE_POINTS = np.stack([np.ones_like(_X), _X, _Y], 1).astype(np.float32)
_BACKGROUND_WEIGHT = 0.06
_CONCAVITY = 7.0  # penalises one mismatched band more than several partial matches
_LONG_TERM_TIME, _SHORT_TERM_TIME, _DISTRACTOR_TIME = 40.0, 0.8, 6.0  # time constants, seconds
_SHORT_TERM_WEIGHT = 0.3  # in the target's reference histogram
_WARMUP_UPDATES = 8  # averaged with equal weights
_ANCHOR_WEIGHT = 0.5  # of the first view in the long-term histogram
_MIN_SIMILARITY, _INITIAL_SIMILARITY = 0.35, 0.6  # for max_distractor_similarity
_SIMILARITY_DECAY = 0.025  # per second
_DISTRACTOR_PRIOR_WEIGHT = 0.05


class ColourDescriptor(NamedTuple):
    """The band histograms of a box, and their similarities (0 to 1) to the identity model."""

    histogram: np.ndarray  # bands x bins
    foreground_fraction: float
    target_similarity: float
    distractor_similarity: float


def compute_sample_points(boxes: Sequence[Sequence[float]], roll: float = 0.0) -> np.ndarray:
    """Return a cv2.remap map with one row of samples per (centre x, centre y, w, h) box."""
    cos, sin = math.cos(roll), math.sin(roll)
    matrices = [((x, y), (w * cos, w * sin), (-h * sin, h * cos)) for x, y, w, h in boxes]
    return _SAMPLE_POINTS @ np.array(matrices, np.float32)


class IdentityModel:
    """Short-term and long-term band histograms of the target, and one of the distractors."""

    def __init__(self) -> None:
        self._histograms = np.zeros((3, _BAND_COUNT, BIN_COUNT), np.float32)  # in that order
        self._update_count, self._distractor_weight = 0, 0.0
        self.max_distractor_similarity = _INITIAL_SIMILARITY  # to the target
        self._refresh_references()

    def compute_descriptors(
        self, bins: np.ndarray, foreground: np.ndarray
    ) -> list[ColourDescriptor]:
        """Describe one box per row of samples. Bands are compared by Bhattacharyya coefficient."""
        box_count, size = len(bins), _BAND_COUNT * BIN_COUNT
        weights = (foreground * foreground + _BACKGROUND_WEIGHT) * _SAMPLE_WEIGHTS
        weights /= np.add.reduce(weights, 1, keepdims=True)
        indices = bins + _BAND_OFFSETS + np.arange(0, box_count * size, size)[:, None]
        counts = np.bincount(indices.ravel(), weights.ravel(), box_count * size)
        histograms = counts.astype(np.float32).reshape(box_count, _BAND_COUNT, BIN_COUNT)
        roots = np.sqrt(histograms)
        products = np.vecdot(self._reference_roots, roots)
        norms = self._reference_norms * np.sqrt(np.vecdot(roots, roots))
        band_scores = np.log1p(_CONCAVITY * products / norms)
        similarities = (np.vecdot(norms, band_scores) / math.log1p(_CONCAVITY)) ** 2
        fractions = foreground.dot(_INSIDE_WEIGHTS).tolist()
        return list(map(ColourDescriptor, histograms, fractions, *similarities.tolist()))

    def update_target(self, target: ColourDescriptor, elapsed: float, is_reliable: bool) -> None:
        """Unreliable detections update only the short-term histogram, to follow the lighting."""
        short_term, long_term, _ = self._histograms
        time_constant = _SHORT_TERM_TIME if is_reliable else 2 * _SHORT_TERM_TIME
        short_term += -math.expm1(-elapsed / time_constant) * (target.histogram - short_term)
        if is_reliable:
            self._update_count += 1
            is_warmup = self._update_count <= _WARMUP_UPDATES
            rate = 1 / self._update_count if is_warmup else elapsed / _LONG_TERM_TIME
            long_term += rate * (target.histogram - long_term)
        self._refresh_references()

    def set_anchor(self, target: ColourDescriptor) -> None:
        """Blend the descriptor of the ground-truth box into the long-term histogram."""
        long_term = self._histograms[1]
        long_term += _ANCHOR_WEIGHT * (target.histogram - long_term)
        self._refresh_references()

    def update_distractors(self, distractors: list[ColourDescriptor], elapsed: float) -> None:
        """Accumulate other foreground objects, weighted by their similarity to the target."""
        decayed = self.max_distractor_similarity - _SIMILARITY_DECAY * elapsed
        similarities = (distractor.target_similarity for distractor in distractors)
        self.max_distractor_similarity = max(decayed, _MIN_SIMILARITY, *similarities)
        if not distractors:
            return
        decay = math.exp(-elapsed / _DISTRACTOR_TIME)
        self._distractor_weight *= decay
        self._histograms[2] *= decay
        for distractor in distractors:
            weight = elapsed * distractor.target_similarity**3
            self._distractor_weight += weight
            self._histograms[2] += weight * distractor.histogram
        self._refresh_references()

    def _refresh_references(self) -> None:
        target_weights = [_SHORT_TERM_WEIGHT, 1 - _SHORT_TERM_WEIGHT, 0]
        distractor_weights = [0, 0, 1 / (self._distractor_weight + _DISTRACTOR_PRIOR_WEIGHT)]
        weights = np.array([target_weights, distractor_weights], np.float32)
        references = weights.dot(self._histograms.reshape(3, -1))
        self._reference_roots = roots = np.sqrt(references).reshape(2, 1, _BAND_COUNT, BIN_COUNT)
        self._reference_norms = np.sqrt(np.vecdot(roots, roots)) + 1e-9
