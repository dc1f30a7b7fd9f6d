"""Appearance vectors for re-identification. Their dot product is their similarity."""

from collections import deque

import cv2
import numpy as np

from vptz.core.geometry import Box
from vptz.trackers.common.image_ops import clip_to_image

STRIPE_COUNT = 4  # horizontal stripes, so that a red shirt differs from red trousers
GALLERY_SIZE = 12
GALLERY_INTERVAL = 0.5  # seconds between samples

_PATCH_WIDTH, _PATCH_HEIGHT = 12, 32
_BIN_COUNT = 8  # per channel
_CHROMA_SCALE = 25.0  # in Lab units; bins are narrowest near grey, where most clothing is
# The sides of a box are mostly background.
_COLUMN_WEIGHTS = np.hanning(_PATCH_WIDTH + 2)[1:-1, None] ** 2


def compute_colour_descriptor(image: np.ndarray, box: Box) -> np.ndarray:
    """Return the square root of a Lab histogram per stripe, with unit length."""
    x, y, w, h = clip_to_image(box, image)
    size = _PATCH_WIDTH, _PATCH_HEIGHT
    patch = cv2.resize(image[y : y + h, x : x + w], size, interpolation=cv2.INTER_AREA)
    lab = cv2.cvtColor(patch, cv2.COLOR_BGR2Lab).astype(np.float32)
    lab[..., 0] = np.sqrt(lab[..., 0] / 255)
    lab[..., 1:] = np.tanh((lab[..., 1:] - 128) / _CHROMA_SCALE) / 2 + 0.5
    # Each pixel is shared linearly between the two nearest bins of each channel.
    weights = np.maximum(1 - abs(lab[..., None] * (_BIN_COUNT - 1) - np.arange(_BIN_COUNT)), 0)
    weights[:, :, 0] *= _COLUMN_WEIGHTS
    lightness, a, b = weights.reshape(STRIPE_COUNT, -1, 3, _BIN_COUNT).transpose(2, 0, 1, 3)
    chroma = (a[..., None] * b[..., None, :]).reshape(STRIPE_COUNT, -1, _BIN_COUNT**2)
    return normalize_vector(np.sqrt(lightness.transpose(0, 2, 1) @ chroma))


def normalize_vector(values: np.ndarray) -> np.ndarray:
    vector = np.asarray(values, np.float32).ravel()
    return vector / max(float(np.linalg.norm(vector)), 1e-12)


class Gallery:
    """The target's first appearance, which is never replaced, and its recent ones."""

    def __init__(self, descriptor: np.ndarray, time: float) -> None:
        self._first = self._latest = descriptor
        self._last_time = time
        self._recent: deque[np.ndarray] = deque(maxlen=GALLERY_SIZE)

    def add_sample(self, descriptor: np.ndarray, time: float) -> None:
        self._latest = descriptor  # follows a gradual change, such as a turn
        if time - self._last_time >= GALLERY_INTERVAL:
            self._recent.append(descriptor)
            self._last_time = time

    def compute_similarity(self, descriptor: np.ndarray) -> float:
        samples = self._first, self._latest, *self._recent
        return max(float(sample @ descriptor) for sample in samples)
