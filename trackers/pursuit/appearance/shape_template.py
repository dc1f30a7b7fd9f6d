"""Estimate small changes of position, size, aspect ratio and roll by linear regression."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from vptz.trackers.pursuit.appearance.gradients import compute_features
from vptz.trackers.pursuit.sampling import PyramidView, TangentBox

_CELL_SIZE = 4  # pixels per side
_TILE_SIDE, _TARGET_SIDE = 40, 28  # pixels of a template, and of the target in it
_SOURCE_SIDE, _SOURCE_TARGET_SIDE = 64, 34  # the same for the image that tiles are sampled from
_AXIS = (np.arange(_TILE_SIDE) - (_TILE_SIDE - 1) / 2) / _TARGET_SIDE
_TAPER = np.clip(3 - 4 * np.abs(_AXIS.reshape(-1, _CELL_SIZE).mean(axis=1)), 0, 1)
_WEIGHTS = np.sqrt(_TAPER[:, None] * _TAPER).astype(np.float32)
_STEPS = np.array([0.06, 0.06, 0.08, 0.08, 0.12])  # finite differences, in the order of Alignment
_RIDGE = 1e-3
_ANCHOR_WEIGHT = 0.3  # of the first view, which limits drift


class Alignment(NamedTuple):
    """The change that aligns a box with the target."""

    x: float  # widths to the right
    y: float  # heights down
    log_scale: float
    log_stretch: float  # added to the log width and subtracted from the log height
    roll: float  # radians, clockwise


def _build_sampling_map(change: Alignment, aspect: float) -> np.ndarray:
    x, y = np.meshgrid(
        _AXIS * math.exp(change.log_scale + change.log_stretch),
        _AXIS * math.exp(change.log_scale - change.log_stretch),
    )
    cos, sin = math.cos(change.roll), math.sin(change.roll)
    points = change.x + x * cos - y * sin / aspect, change.y + y * cos + x * sin * aspect
    return (np.dstack(points) * _SOURCE_TARGET_SIDE + (_SOURCE_SIDE - 1) / 2).astype(np.float32)


class TemplateAligner:
    """A running mean of the target's features, and of their derivative for each kind of change.

    The template is itself a regressor, so a poor match gives a small change instead of a bias.
    """

    def __init__(self, view: PyramidView, box: TangentBox) -> None:
        changes = np.vstack([np.zeros_like(_STEPS), np.diag(_STEPS), -np.diag(_STEPS)])
        self._maps = np.array([_build_sampling_map(Alignment(*c), box.w / box.h) for c in changes])
        self._basis = self._anchor = self._compute_basis(view, box)
        self._fit_regressor()

    def update(self, view: PyramidView, box: TangentBox, rate: float) -> None:
        self._basis = self._basis + rate * (self._compute_basis(view, box) - self._basis)
        self._fit_regressor()

    def estimate_alignment(self, view: PyramidView, box: TangentBox) -> Alignment:
        (features,) = _sample_tiles(view, box, self._maps[:1])
        coefficients = self._regressor @ features
        return Alignment(*(-_STEPS * coefficients[1:]).tolist())

    def _compute_basis(self, view: PyramidView, box: TangentBox) -> np.ndarray:
        tiles = _sample_tiles(view, box, self._maps)
        forward, backward = np.split(tiles[1:], 2)
        return np.vstack([tiles[:1], (forward - backward) / 2])

    def _fit_regressor(self) -> None:
        basis = self._basis + _ANCHOR_WEIGHT * (self._anchor - self._basis)
        gram = basis @ basis.T + _RIDGE * np.eye(len(basis), dtype=np.float32)
        self._regressor = np.linalg.inv(gram) @ basis


def _sample_tiles(view: PyramidView, box: TangentBox, maps: np.ndarray) -> np.ndarray:
    """Return one row of zero-mean, tapered features for each of the sampling `maps`."""
    grid = box.make_grid((_SOURCE_SIDE,) * 2, (_SOURCE_TARGET_SIDE,) * 2)
    source = view.pyramid.resample_to(grid, cv2.BORDER_REPLICATE)
    points = maps.reshape(-1, _TILE_SIDE, 2)
    tiles = cv2.remap(source, points, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    features = compute_features(tiles, _CELL_SIZE, len(maps))
    features -= features.mean(axis=(2, 3), keepdims=True)
    return (features * _WEIGHTS).swapaxes(0, 1).reshape(len(maps), -1)
