"""Refine a detection's box by template alignment and by the sides of the foreground silhouette."""

import math
import statistics
from typing import NamedTuple

import cv2
import numpy as np

from vptz.trackers.pursuit.appearance.patch import (
    TARGET_CELLS,
    TARGET_PIXELS,
    FeaturePatch,
    get_target_slices,
)
from vptz.trackers.pursuit.sampling import TangentBox

_MARGIN = 3  # template cells on each side of the target
_ROWS, _COLUMNS = get_target_slices(_MARGIN)
_AXIS = (np.arange(TARGET_CELLS + 2 * _MARGIN) - (TARGET_CELLS - 1) / 2 - _MARGIN) / TARGET_CELLS
_TAPER = np.pad(np.clip((0.75 - np.abs(_AXIS[1:-1])) * 5, 0, 1), 1)
_X, _Y = np.meshgrid(_AXIS, _AXIS[1:-1])
# Per-cell weights of the four Jacobian columns and of the residual in `_align_template`.
_JACOBIAN = TARGET_CELLS / 4, TARGET_CELLS / 4, _X * TARGET_CELLS / 4, _Y * TARGET_CELLS / 4
_TERMS = np.stack(np.broadcast_arrays(*_JACOBIAN, 1))
_WEIGHTS = (_TERMS * np.sqrt(_TAPER[1:-1, None] * _TAPER)).astype(np.float32).reshape(5, 1, -1)
_DAMPING = np.eye(4, dtype=np.float32)
_WARMUP_UPDATES = 6  # averaged into the anchor template, before the box can drift
_ANCHOR_WEIGHT = 0.55
_TEMPLATE_TIME_CONSTANT = 3.0  # seconds
_EDGE_THRESHOLD = 0.25  # relative to the maximum of the column profile
_EDGE_CLEARANCE = TARGET_PIXELS // 8  # columns below the threshold that must follow an edge
_EDGE_RANGE = range(round(0.15 * TARGET_PIXELS), round(1.05 * TARGET_PIXELS))
_DEFAULT_PADDING = 0.02  # between the silhouette and an annotated box's side, in box widths
# Of the template and the silhouette; vertical estimates have gain 1. A tall figure is centred on
# its silhouette, because the templates would preserve an offset of the first box.
_SHIFT_GAINS, _FIGURE_SHIFT_GAINS, _MAX_FIGURE_ASPECT = (0.7, 0.55), (0.28, 0.7), 0.55
_TEMPLATE_WIDTH_GAIN, _SILHOUETTE_WIDTH_GAIN = 0.55, 0.4
_HEIGHT_TO_WIDTH_GAIN = 0.45
_MIN_SIDE, _MAX_SIDE = 1e-7, 50.0  # at distance 1; keeps a diverging box finite
_FULL_GAIN_GROWTH = 0.33  # plausible change of log size at which the size gain is 1
_MAX_SIZE_GAIN = 1.3  # one Gauss-Newton step underestimates a large change
_ASPECT_TIME_CONSTANT = 1.4  # seconds, of the return to the initial aspect ratio
_ASPECT_HEIGHT_SHARE = 0.32  # fraction of that correction that is applied to the height


class Refinement(NamedTuple):
    box: TangentBox
    is_centred: bool  # between both sides of an upright figure's silhouette


class BoxRefiner:
    def __init__(self, patch: FeaturePatch) -> None:
        self._anchor_template = self._recent_template = _extract_template(patch)
        self._update_count = 1
        self._initial_aspect = patch.box.w / patch.box.h
        self._paddings = [_DEFAULT_PADDING]

    def update(self, patch: FeaturePatch, elapsed: float) -> None:
        template, anchor = _extract_template(patch), self._anchor_template
        self._update_count += 1
        if self._update_count <= _WARMUP_UPDATES:
            self._anchor_template = anchor + (template - anchor) / self._update_count
            self._recent_template = self._anchor_template
        else:
            recent, rate = self._recent_template, elapsed / _TEMPLATE_TIME_CONSTANT
            self._recent_template = recent + rate * (template - recent)

    def set_anchor(self, patch: FeaturePatch) -> None:
        """Replace the anchor template with that of the ground-truth `patch`."""
        self._anchor_template = _extract_template(patch)
        self._update_count = max(self._update_count, _WARMUP_UPDATES)

    def refine_box(
        self, patch: FeaturePatch, box: TangentBox, gain: float, elapsed: float, max_growth: float
    ) -> Refinement:
        """Refine `box`, which is near the centre of `patch`.

        The size gain rises with `max_growth`, the plausible change of log size since the last
        detection.
        """
        reference = cv2.addWeighted(
            self._anchor_template, _ANCHOR_WEIGHT, self._recent_template, 1 - _ANCHOR_WEIGHT, 0
        )
        template_x, template_y, template_dw, template_dh = _align_template(patch, reference)
        silhouette_x, silhouette_dw = self._measure_silhouette(patch)

        x, y = patch.box.compute_offset(box)
        is_centred = silhouette_dw != 0 and self._initial_aspect < _MAX_FIGURE_ASPECT
        template_gain, silhouette_gain = _FIGURE_SHIFT_GAINS if is_centred else _SHIFT_GAINS
        shift = template_gain * (template_x - x)
        if silhouette_x is not None:
            shift += silhouette_gain * (silhouette_x - x)
        centred = patch.box.move_by(x + gain**0.5 * shift, y + gain**0.5 * (template_y - y))

        size_gain = min(gain * (max_growth / _FULL_GAIN_GROWTH) ** 0.5, _MAX_SIZE_GAIN)
        measured_dw = _TEMPLATE_WIDTH_GAIN * template_dw + _SILHOUETTE_WIDTH_GAIN * silhouette_dw
        dh = template_dh * size_gain
        dw = _HEIGHT_TO_WIDTH_GAIN * dh + size_gain * measured_dw
        aspect_error = math.log(patch.box.w / patch.box.h / self._initial_aspect) + dw - dh
        correction = -math.expm1(-elapsed / _ASPECT_TIME_CONSTANT) * aspect_error
        w = patch.box.w * math.exp(dw - (1 - _ASPECT_HEIGHT_SHARE) * correction)
        h = patch.box.h * math.exp(dh + _ASPECT_HEIGHT_SHARE * correction)
        w, h = min(max(w, _MIN_SIDE), _MAX_SIDE), min(max(h, _MIN_SIDE), _MAX_SIDE)
        return Refinement(TangentBox(centred.direction, w, h, box.roll), is_centred)

    def _measure_silhouette(self, patch: FeaturePatch) -> tuple[float | None, float]:
        """Return the shift (None if no edge is found) and width change that fit the silhouette."""
        rows, columns = get_target_slices(in_pixels=True)
        probability = patch.classifier.classify_foreground(patch.bins[rows])
        mask = (3 * patch.foreground[rows] - 1.5).clip(0, 1) * (4 * probability - 1.1).clip(0, 1)
        column_sums = mask.sum(axis=0)
        profile = (column_sums / max(column_sums[columns].max(), 0.3 * TARGET_PIXELS)).tolist()
        centre = len(profile) // 2
        edges = _find_edge(profile[centre - 1 :: -1]), _find_edge(profile[centre:])
        valid_edges = [edge for edge in edges if edge is not None]
        if not valid_edges:
            return None, 0.0
        if len(self._paddings) <= _WARMUP_UPDATES + 1:
            self._paddings.append(0.5 - statistics.fmean(valid_edges))
        padding = min(max(statistics.median(self._paddings), -0.08), 0.12)
        left, right = (0 if edge is None else edge + padding - 0.5 for edge in edges)
        return (right - left) / 2, left + right if len(valid_edges) == 2 else 0.0


def _extract_template(patch: FeaturePatch) -> np.ndarray:
    """Return the features around the target, with one row per channel."""
    features = patch.features[:, _ROWS, _COLUMNS]
    return features.reshape(len(features), -1)


def _align_template(patch: FeaturePatch, reference: np.ndarray) -> list[float]:
    """Return one Gauss-Newton step: shift right and down, and change of log width and height."""
    template, stride = _extract_template(patch), len(_AXIS)
    total = template + reference
    dx = total[:, stride + 1 : 1 - stride] - total[:, stride - 1 : -1 - stride]
    dy = total[:, 2 * stride :] - total[:, : -2 * stride]
    residual = (reference - template)[:, stride:-stride]
    terms = (np.array([dx, dy, dx, dy, residual]) * _WEIGHTS).reshape(5, -1)
    normal_equations = terms[:4].dot(terms.T)
    step = cv2.solve(normal_equations[:, :4] + _DAMPING, normal_equations[:, 4:])[1]
    return [min(max(value, -0.2), 0.2) for value in step.ravel().tolist()]


def _find_edge(profile: list[float]) -> float | None:
    """Return the edge of a `profile` that starts at the box centre, in target widths, or None."""
    indices = [
        index
        for index in _EDGE_RANGE
        if profile[index - 1] >= _EDGE_THRESHOLD > max(profile[index : index + _EDGE_CLEARANCE])
    ]
    if not indices:
        return None
    edge = min(indices, key=lambda index: abs(index - TARGET_PIXELS / 2))
    inside, outside = profile[edge - 1 : edge + 1]
    return (edge - 0.5 + (inside - _EDGE_THRESHOLD) / (inside - outside)) / TARGET_PIXELS
