"""Fast compressive tracking: random Haar-like features and a naive Bayes classifier."""

from dataclasses import dataclass
from typing import Annotated

import cv2
import numpy as np

from vptz.core.geometry import Box, Point
from vptz.core.interfaces import View
from vptz.core.runtime.parameters import Range
from vptz.trackers.common.egomotion import TrackState
from vptz.trackers.common.image_ops import extract_grey_patch

# Distances are in cells. A cell is a pixel of the first view, unless the target exceeds _MAX_CELLS.
_POSITIVE_RADIUS = 4
_NEGATIVE_RADII = 8, 30
_NEGATIVE_SAMPLE_COUNT = 50
_RECTANGLE_COUNT_RANGE = 2, 4  # per feature, inclusive
_MIN_CELLS, _MAX_CELLS = 4, 400  # per side of the target


class HaarFeatures:
    """A sparse random projection: each feature is a signed sum of a few rectangle sums."""

    def __init__(
        self, size: tuple[int, int], max_offset: int, feature_count: int, rng: np.random.Generator
    ) -> None:
        """Draw features for a target of `size` cells, up to `max_offset` cells off centre."""
        self._patch_size = size[0] + 2 * max_offset, size[1] + 2 * max_offset
        counts = rng.integers(*_RECTANGLE_COUNT_RANGE, feature_count, endpoint=True)
        rectangle_count = int(counts.sum())
        left, top = (rng.integers(0, side - 2, rectangle_count) for side in size)
        right, bottom = rng.integers(left + 1, size[0]), rng.integers(top + 1, size[1])
        self.rectangles = np.stack([left, top, right, bottom], axis=1)
        signs = rng.choice([-1, 1], rectangle_count)
        self.weights = (signs / np.sqrt(counts).repeat(counts)).astype(np.float32)
        self.start_indices = counts.cumsum() - counts  # of each feature's rectangles
        self._strides = np.array([1, self._patch_size[0] + 1])
        corners = self.rectangles[:, [[0, 1], [2, 1], [0, 3], [2, 3]]] + max_offset
        self._corners = (corners @ self._strides).T

    def compute_integral(self, image: np.ndarray, centre: Point, cell_size: float) -> np.ndarray:
        columns, rows = self._patch_size
        window = Box.around(centre, columns * cell_size, rows * cell_size)
        return cv2.integral(extract_grey_patch(image, window, self._patch_size)).ravel()

    def compute_features(self, integral: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Return one row of features for each (x, y) offset of the target."""
        indices = (offsets @ self._strides)[:, None]
        a, b, c, d = (integral.take(indices + corner) for corner in self._corners)
        # Not a matrix product: BLAS threads stall for milliseconds on a busy machine.
        terms = (a - b - c + d).astype(np.float32) * self.weights
        return np.add.reduceat(terms, self.start_indices, 1)


@dataclass(frozen=True)
class DiagonalGaussian:
    """An independent normal distribution for each feature."""

    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def from_samples(cls, values: np.ndarray) -> "DiagonalGaussian":
        return cls(values.mean(axis=0), values.var(axis=0) + 1)  # positive for a uniform patch

    def blend_with(self, other: "DiagonalGaussian", weight: float) -> "DiagonalGaussian":
        """Return the moments of the mixture in which this distribution has `weight`."""
        between_variance = weight * (1 - weight) * (self.mean - other.mean) ** 2
        variance = weight * self.variance + (1 - weight) * other.variance + between_variance
        return DiagonalGaussian(weight * self.mean + (1 - weight) * other.mean, variance)

    def compute_log_likelihood(self, values: np.ndarray) -> np.ndarray:
        terms = (values - self.mean) ** 2 / self.variance + np.log(self.variance)
        return -0.5 * terms.sum(axis=1)


@dataclass(kw_only=True)
class Ct:
    """Classifies compressed Haar-like features, searching coarse to fine (Zhang et al. 2014)."""

    features: Annotated[int, "number of compressed features", Range(1, 1000)] = 100
    memory: Annotated[float, "weight of the old classifier in an update", Range(0, 1)] = 0.85
    search: Annotated[int, "radius of the coarse search, in pixels", Range(1, 100)] = 25
    stride: Annotated[int, "step of the coarse search, in pixels", Range(1, 20)] = 4
    refine: Annotated[int, "radius of the fine search, in pixels", Range(0, 50)] = 10
    seed: int = 0

    def start(self, view: View, box: Box) -> None:
        box = Box(*map(float, box))
        self._track = TrackState(view.camera, box)
        self._rng = np.random.default_rng(self.seed)
        cell_size = max(1.0, box.w / _MAX_CELLS, box.h / _MAX_CELLS)
        self._relative_cell_size = cell_size / box.w
        columns, rows = (max(round(side / cell_size), _MIN_CELLS) for side in (box.w, box.h))
        max_offset = self.search + self.refine + _NEGATIVE_RADII[1]
        self._haar = HaarFeatures((columns, rows), max_offset, self.features, self._rng)
        self._coarse_offsets = _make_annulus(0, self.search, self.stride)
        self._fine_offsets = _make_annulus(0, self.refine)
        self._positive_offsets = _make_annulus(0, _POSITIVE_RADIUS - 0.01)
        self._negative_offsets = _make_annulus(*_NEGATIVE_RADII)
        integral = self._haar.compute_integral(view.image, box.centre, cell_size)
        self._target, self._background = self._fit_classes(integral, np.zeros(2, int))

    def update(self, view: View) -> Box | None:
        track = self._track.transform_to(view.camera)
        if track is None:
            return None
        centre, cell_size = track.box.centre, track.box.w * self._relative_cell_size
        integral = self._haar.compute_integral(view.image, centre, cell_size)
        coarse_scores = self._score_offsets(integral, self._coarse_offsets)
        offsets = self._coarse_offsets[coarse_scores.argmax()] + self._fine_offsets
        scores = self._score_offsets(integral, offsets)
        best_offset = offsets[scores.argmax()]
        x, y = (centre + best_offset * cell_size).tolist()
        self._track = track.move_to((x, y))
        target, background = self._fit_classes(integral, best_offset)
        self._target = self._target.blend_with(target, self.memory)
        self._background = self._background.blend_with(background, self.memory)
        if view.debug:
            self._publish_debug(view, centre, cell_size, coarse_scores)
            view.debug.number("score", scores.max())
        return self._track.box

    def _score_offsets(self, integral: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        values = self._haar.compute_features(integral, offsets)
        target_likelihood = self._target.compute_log_likelihood(values)
        return target_likelihood - self._background.compute_log_likelihood(values)

    def _fit_classes(self, integral: np.ndarray, offset: np.ndarray) -> list[DiagonalGaussian]:
        """Fit the target and background distributions to samples around `offset`."""
        negatives = self._rng.choice(self._negative_offsets, _NEGATIVE_SAMPLE_COUNT, replace=False)
        return [
            DiagonalGaussian.from_samples(self._haar.compute_features(integral, offset + offsets))
            for offsets in (self._positive_offsets, negatives)
        ]

    def _publish_debug(
        self, view: View, centre: Point, cell_size: float, scores: np.ndarray
    ) -> None:
        radius = self.search // self.stride
        grid = np.full((2 * radius + 1, 2 * radius + 1), scores.min())
        x, y = (self._coarse_offsets // self.stride + radius).T
        grid[y, x] = scores
        side = len(grid) * self.stride * cell_size
        view.debug.heatmap("confidence map", grid, Box.around(centre, side, side))
        view.debug.box("search window", Box.around(centre, side, side))
        view.debug.number("updated", True)


def _make_annulus(inner: float, outer: float, stride: int = 1) -> np.ndarray:
    """Return the offsets between two radii, nearest first so that ties favour no motion."""
    radius = int(outer // stride)
    offsets = np.mgrid[-radius : radius + 1, -radius : radius + 1].reshape(2, -1).T * stride
    distances = np.hypot(*offsets.T)
    order = distances.argsort(kind="stable")
    return offsets[order[(inner <= distances[order]) & (distances[order] <= outer)]]
