"""Fixed-size patches around a box, and their gradient, colour and foreground features."""

from typing import NamedTuple

import cv2
import numpy as np

from vptz.core.geometry import Point
from vptz.trackers.pursuit.appearance.colours import (
    BIN_COUNT,
    PixelClassifier,
    convert_to_bins,
    convert_to_opponent,
)
from vptz.trackers.pursuit.appearance.gradients import build_pooling_matrix
from vptz.trackers.pursuit.sampling import PixelGrid, PyramidView, TangentBox

CELL_SIZE = 2  # pixels per side
ROWS, COLUMNS = 24, 30  # cells per patch
TARGET_CELLS = 12  # per side of the target
TARGET_PIXELS = TARGET_CELLS * CELL_SIZE
PATCH_SIZE = COLUMNS * CELL_SIZE, ROWS * CELL_SIZE
_BACKGROUND_WEIGHT = 0.28
# Doubled gradient angles make the orientation channels independent of the edge's polarity.
_ANGLES = np.arange(4, dtype=np.float32) * np.pi / 2
_ORIENTATIONS = np.stack([np.cos(_ANGLES) - 0.2, -np.cos(_ANGLES) - 0.2, 2 * np.sin(_ANGLES)], 1)
_LIGHTNESS_CENTRES = np.array([40, 125, 210], np.float32)[:, None, None]
_COLOUR_GAIN = 0.72
_MASK_GAIN = 0.6
_KERNEL_3X3 = np.ones((3, 3), np.uint8)


def get_target_slices(margin: int = 0, in_pixels: bool = False) -> tuple[slice, slice]:
    """Return the target's rows and columns in a patch, extended by `margin` cells on each side."""
    unit, side = CELL_SIZE if in_pixels else 1, TARGET_CELLS + 2 * margin
    rows, columns = (slice((n - side) // 2 * unit, (n + side) // 2 * unit) for n in (ROWS, COLUMNS))
    return rows, columns


_POOL_ROWS = build_pooling_matrix(ROWS, CELL_SIZE)
_POOL_COLUMNS = build_pooling_matrix(COLUMNS, CELL_SIZE).T.copy()


def _compute_features(
    opponent: np.ndarray, foreground: np.ndarray, target_probability: np.ndarray
) -> np.ndarray:
    """Return 11 x ROWS x COLUMNS values: 4 orientations, 3 lightnesses, 2 chromas and 2 masks."""
    layers = np.empty((5 + len(_ANGLES), *foreground.shape), np.float32)
    layers[:3] = opponent.transpose(2, 0, 1)
    layers[3], layers[4] = foreground, foreground * target_probability
    dx, dy = cv2.Sobel(layers[0], -1, 1, 0, ksize=1), cv2.Sobel(layers[0], -1, 0, 1, ksize=1)
    tensor = np.array([dx * dx, dy * dy, dx * dy])
    magnitude = np.sqrt(tensor[0] + tensor[1] + 1e-6)  # cv2.magnitude is not deterministic
    contrast = cv2.blur(magnitude, (2 * CELL_SIZE + 3,) * 2) + 6
    tensor *= _compute_weights(cv2.dilate(foreground, _KERNEL_3X3)) / (contrast * magnitude)
    np.maximum(_ORIENTATIONS @ tensor.reshape(3, -1), 0, out=layers[5:].reshape(len(_ANGLES), -1))
    pooled_rows = (_POOL_ROWS @ layers).reshape(-1, PATCH_SIZE[0])
    cells = (pooled_rows @ _POOL_COLUMNS).reshape(-1, ROWS, COLUMNS)
    lightness = np.maximum(1 - np.abs(cells[0] - _LIGHTNESS_CENTRES) / 85, 0)
    colour = np.concatenate([lightness, np.tanh((cells[1:3] - 128) / 35)])
    colour *= _COLOUR_GAIN * _compute_weights(cells[3])
    return np.concatenate([np.sqrt(cells[5:] + 0.01) - 0.1, colour, _MASK_GAIN * cells[3:5]])


def _compute_weights(foreground: np.ndarray) -> np.ndarray:
    return _BACKGROUND_WEIGHT + (1 - _BACKGROUND_WEIGHT) * foreground


_MIN_WARP, _MAX_WARP = 0.03, 0.25  # changes of position and size, in target sizes
_MAX_ROLL_ERROR = 0.1  # radians
_HANN = np.hanning(TARGET_PIXELS + 2 * CELL_SIZE + 2).astype(np.float32)
_TAPER = _HANN[CELL_SIZE + 1 : -CELL_SIZE - 1]
_KERNEL = (np.sqrt(_TAPER)[:, None] * _TAPER).ravel()  # weights the target histogram to the centre
_INDICES = np.arange(PATCH_SIZE[0] * PATCH_SIZE[1]).reshape(PATCH_SIZE[::-1])
_TARGET_INDICES = _INDICES[get_target_slices(in_pixels=True)].ravel()
_SURROUND_INDICES = np.setdiff1d(_INDICES[::2, ::2], _TARGET_INDICES)  # subsampled by 4


class FeaturePatch(NamedTuple):
    box: TangentBox
    bins: np.ndarray  # colour bin of each pixel
    foreground: np.ndarray  # foreground probability of each pixel
    features: np.ndarray
    classifier: PixelClassifier

    @classmethod
    def from_image(
        cls, box: TangentBox, image: np.ndarray, foreground: np.ndarray, classifier: PixelClassifier
    ) -> "FeaturePatch":
        opponent = convert_to_opponent(image)
        bins = convert_to_bins(opponent)
        features = _compute_features(opponent, foreground, classifier.classify_pixels(bins))
        return cls(box, bins, foreground, features, classifier)

    def warp_to(self, box: TangentBox) -> "FeaturePatch | None":
        """Approximate the patch of `box` at a third of the cost. None if `box` is too far."""
        x, y = self.box.compute_offset(box)
        scale_x, scale_y = scale = box.w / self.box.w, box.h / self.box.h
        change = max(abs(y), abs(scale_x - 1), abs(scale_y - 1))
        if abs(box.roll - self.box.roll) > _MAX_ROLL_ERROR:
            return None
        if max(abs(x), change) < _MIN_WARP:
            return self
        if max(abs(x) / 2, change) >= _MAX_WARP:  # the horizontal padding is larger
            return None
        shift = x * TARGET_PIXELS, y * TARGET_PIXELS
        bins = _warp_image(self.bins, shift, scale, cv2.INTER_NEAREST)
        foreground = _warp_image(self.foreground, shift, scale, cv2.INTER_LINEAR)
        vertical = _build_warp_matrix(ROWS, y * TARGET_CELLS, scale_y)
        horizontal = _build_warp_matrix(COLUMNS, x * TARGET_CELLS, scale_x)
        features = vertical @ self.features @ horizontal.T
        return FeaturePatch(box, bins, foreground, features, self.classifier)

    def compute_histograms(self) -> np.ndarray:
        """Return the three histograms that `PixelClassifier` takes."""
        return _compute_histograms(self.bins, self.foreground)


def sample_patch_image(view: PyramidView, box: TangentBox) -> tuple[np.ndarray, PixelGrid]:
    grid = box.make_grid(PATCH_SIZE, (TARGET_PIXELS, TARGET_PIXELS))
    return view.pyramid.resample_to(grid, cv2.BORDER_REPLICATE), grid


def create_initial_classifier(view: PyramidView, box: TangentBox) -> PixelClassifier:
    """Train a classifier without a background model, treating every pixel as foreground."""
    bins = convert_to_bins(convert_to_opponent(sample_patch_image(view, box)[0]))
    return PixelClassifier(_compute_histograms(bins, np.ones(bins.shape, np.float32)))


def _warp_image(image: np.ndarray, shift: Point, scale: Point, interpolation: int) -> np.ndarray:
    """Resample the region that is `shift` pixels off centre and `scale` times the image's size."""
    (x, y), (scale_x, scale_y), (h, w) = shift, scale, image.shape
    left, top = x + (1 - scale_x) * (w - 1) / 2, y + (1 - scale_y) * (h - 1) / 2
    matrix = np.array([[scale_x, 0, left], [0, scale_y, top]])
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, (w, h), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def _build_warp_matrix(size: int, shift: float, scale: float) -> np.ndarray:
    """Warp an identity matrix, to get the matrix that warps one axis of all channels at once."""
    return _warp_image(np.eye(size, dtype=np.float32), (0, shift), (1, scale), cv2.INTER_CUBIC)


def _compute_histograms(bins: np.ndarray, foreground: np.ndarray) -> np.ndarray:
    target_bins, surround_bins = bins.take(_TARGET_INDICES), bins.take(_SURROUND_INDICES)
    weights = foreground.take(_TARGET_INDICES) + 0.05
    surround_weights = foreground.take(_SURROUND_INDICES) ** 2 + 0.02
    histograms = (
        np.bincount(target_bins, weights * (_KERNEL / weights.dot(_KERNEL)), BIN_COUNT),
        np.bincount(surround_bins, None, BIN_COUNT) / len(surround_bins),
        np.bincount(surround_bins, surround_weights, BIN_COUNT) * (4 / weights.sum()),
    )
    return np.array(histograms, np.float32)
