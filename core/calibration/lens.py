"""Measures the field of view and the degrees per unit of position, from still images.

A rotation moves the edges of an image further than its centre, by an amount that depends only on
the field of view. That determines each rotation in degrees, whatever units the camera reports.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from vptz.core.calibration.least_squares import fit_parameters
from vptz.core.errors import InputError
from vptz.core.geometry import Camera, compute_axes

MIN_FEATURE_COUNT = 40
MIN_MATCH_COUNT = 15
MAX_FOCAL_ERROR = 0.025  # relative standard error
MAX_RESIDUAL = 0.004  # of the image's width
MAX_UNIT_DEVIATION = 0.1  # a measured scale within this of a known one is replaced by it
TEXTURE_HINT = "point the camera at a lit, textured scene with few people, and calibrate again"
_LOG_FOCAL, _PAN_SCALE, _TILT_SCALE, _TILT_OFFSET, _DISTORTION = range(5)


class Still(NamedTuple):
    position: np.ndarray
    image: np.ndarray


class LensGeometry(NamedTuple):
    """A pan is `pan_scale` times its position; a tilt is also increased by `tilt_offset`."""

    camera: Camera  # of the widest zoom, with the stills' size
    pan_scale: float
    tilt_scale: float
    tilt_offset: float

    def get_camera(self, position: np.ndarray) -> Camera:
        tilt = self.tilt_scale * position[1] + self.tilt_offset
        return replace(self.camera, pan=self.pan_scale * position[0], tilt=tilt)


class _Pair(NamedTuple):
    positions: tuple[np.ndarray, np.ndarray]
    points: tuple[np.ndarray, np.ndarray]  # N x 2, in image widths from the centre; y is up


def check_texture(image: np.ndarray) -> None:
    if len(_detect_features(image)[0]) < MIN_FEATURE_COUNT:
        raise InputError(f"the image has too little detail to measure its motion; {TEXTURE_HINT}")


def fit_geometry(stills: Sequence[Still], known_scales: tuple[bool, bool]) -> LensGeometry:
    """Fit all overlapping pairs of `stills`.

    `known_scales` says for pan and tilt whether a unit of position should be one degree.
    """
    height, width = stills[0].image.shape
    features = [_detect_features(still.image) for still in stills]
    pairs = []
    for i, j in itertools.combinations(range(len(stills)), 2):
        if points := _match_images(stills[i].image, stills[j].image, features[i], features[j]):
            first, second = ((p + 0.5 - (width / 2, height / 2)) / (width, -width) for p in points)
            pairs.append(_Pair((stills[i].position, stills[j].position), (first, second)))
    parameters = _estimate_parameters(pairs, stills[0].position)
    is_free = np.ones(5, bool)
    parameters, focal_error, residual = _refine_parameters(pairs, parameters, is_free, width)
    for index, is_known in zip((_PAN_SCALE, _TILT_SCALE), known_scales, strict=True):
        if is_known and abs(abs(parameters[index]) - 1) < max(MAX_UNIT_DEVIATION, 3 * focal_error):
            parameters[index], is_free[index] = math.copysign(1, parameters[index]), False
    if not is_free.all():
        parameters, focal_error, residual = _refine_parameters(pairs, parameters, is_free, width)
    if not (focal_error < MAX_FOCAL_ERROR and residual < MAX_RESIDUAL):
        raise InputError(
            f"the images do not determine the field of view (standard error {focal_error:.0%}, "
            f"residual {residual * width:.1f} pixels); {TEXTURE_HINT}"
        )
    fov = 2 * math.degrees(math.atan(height / width / 2 / math.exp(parameters[_LOG_FOCAL])))
    return LensGeometry(Camera(0, 0, fov, width, height), *parameters[1:4].tolist())


def _detect_features(image: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    detector = cv2.SIFT.create(600, contrastThreshold=0.01)
    keypoints, descriptors = detector.detectAndCompute(image, None)
    return np.array([keypoint.pt for keypoint in keypoints]), descriptors


def _match_images(
    first: np.ndarray, second: np.ndarray, first_features: tuple, second_features: tuple
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return corresponding pixels of the static scene, or None if the images do not overlap."""
    if min(len(first_features[0]), len(second_features[0])) < MIN_MATCH_COUNT:
        return None
    candidates = cv2.BFMatcher().knnMatch(first_features[1], second_features[1], 2)
    matches = [best for best, other in candidates if best.distance < 0.75 * other.distance]
    source = first_features[0][[match.queryIdx for match in matches]]
    target = second_features[0][[match.trainIdx for match in matches]]
    has_moved = np.hypot(*(target - source).T) > 3  # a text overlay does not
    if has_moved.sum() < MIN_MATCH_COUNT:
        return None
    threshold = 0.006 * first.shape[1]  # allows for lens distortion
    homography, is_inlier = cv2.findHomography(
        source[has_moved], target[has_moved], cv2.RANSAC, threshold
    )
    if homography is None or is_inlier.sum() < MIN_MATCH_COUNT:
        return None
    # Optical flow between the aligned images gives more points than SIFT, and more accurate ones.
    size, flags = first.shape[::-1], cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    aligned = cv2.warpPerspective(second, homography, size, flags=flags)
    overlap = cv2.warpPerspective(np.ones_like(second), homography, size, flags=flags)
    mask = cv2.erode(overlap, np.ones((21, 21), np.uint8), borderValue=0)
    corners = cv2.goodFeaturesToTrack(first, 300, 0.003, first.shape[1] / 50, mask=mask)
    if corners is None:
        return None
    gain = cv2.mean(first, mask)[0] / max(cv2.mean(aligned, mask)[0], 1)  # automatic exposure
    moved, is_found, _ = cv2.calcOpticalFlowPyrLK(
        first, cv2.convertScaleAbs(aligned, alpha=gain), corners, corners.copy(), maxLevel=0
    )
    is_static = is_found.ravel().astype(bool)
    is_static &= np.hypot(*(moved - corners).reshape(-1, 2).T) < threshold
    if is_static.sum() < MIN_MATCH_COUNT:
        return None
    points = corners[is_static], cv2.perspectiveTransform(moved[is_static], homography)
    return points[0].reshape(-1, 2).astype(float), points[1].reshape(-1, 2).astype(float)


def _estimate_parameters(pairs: Sequence[_Pair], position: np.ndarray) -> np.ndarray:
    """Return initial parameters for a horizontal field of view of 53 degrees."""
    moves = np.array([pair.positions[1][:2] - pair.positions[0][:2] for pair in pairs])
    moves = (moves.reshape(-1, 2) + 180) % 360 - 180
    if len(pairs) < 3 or np.linalg.matrix_rank(moves, 0.5) < 2:
        raise InputError(f"the images of different directions do not match; {TEXTURE_HINT}")
    shifts = np.array([np.median(pair.points[0] - pair.points[1], axis=0) for pair in pairs])
    pan_scale, tilt_scale = np.degrees(np.diag(np.linalg.lstsq(moves, shifts)[0]))
    return np.array([0.0, pan_scale, tilt_scale, -tilt_scale * position[1], 0.0])


def _refine_parameters(
    pairs: Sequence[_Pair], parameters: np.ndarray, is_free: np.ndarray, width: int
) -> tuple[np.ndarray, float, float]:
    """Return the parameters, the focal length's relative standard error, and the residual."""

    def insert_values(values: np.ndarray) -> np.ndarray:
        result = parameters.copy()
        result[is_free] = values
        return result

    def compute_residuals(values: np.ndarray) -> np.ndarray:
        return np.concatenate([_compute_pair_errors(pair, insert_values(values)) for pair in pairs])

    fit = fit_parameters(compute_residuals, parameters[is_free], 0.03 / width)
    return insert_values(fit.parameters), float(fit.standard_errors[_LOG_FOCAL]), fit.residual


def _compute_pair_errors(pair: _Pair, parameters: np.ndarray) -> np.ndarray:
    """Return the difference between the directions of matched points, in image widths."""
    log_focal, pan_scale, tilt_scale, tilt_offset, distortion = parameters
    focal, rays = math.exp(min(max(log_focal, -5), 5)), []
    for position, points in zip(pair.positions, pair.points, strict=True):
        pan = pan_scale * math.remainder(position[0] - pair.positions[0][0], 360)
        axes = np.array(compute_axes(pan, tilt_scale * position[1] + tilt_offset))
        undistorted = points * (1 + distortion * (points**2).sum(axis=1, keepdims=True))
        vectors = np.column_stack([undistorted, np.full(len(points), focal)])
        rays.append((vectors, axes))
    (source, source_axes), (target, target_axes) = rays
    projected = source @ source_axes @ target_axes.T
    errors = focal * projected[:, :2] / np.maximum(projected[:, 2:], 1e-3) - target[:, :2]
    return (errors / (1 + distortion * (pair.points[1] ** 2).sum(axis=1, keepdims=True))).ravel()
