"""Colour quantisation, and a histogram-based classifier of target pixels."""

import cv2
import numpy as np

# Bins form saturation rings around grey. Illumination changes the lightness of a saturated colour
# but not its hue, so the outer rings have more hue bins and fewer lightness bins.
_RING_EDGES = 0.05, 0.13, 0.26
_HUE_COUNTS, _LIGHTNESS_COUNTS = np.array([1, 6, 16, 20]), np.array([12, 10, 5, 5])
BIN_COUNT = int(_HUE_COUNTS @ _LIGHTNESS_COUNTS)
_LIGHTNESS_OFFSET = 45  # reduces the saturation of dark pixels, whose hue is mainly noise
_GAMMA_TABLE = (255 * np.linspace(0, 1, 256) ** 0.6).astype(np.uint8)  # separates dark colours
_GAIN = 1.6  # of the two chroma channels
_BGR_TO_OPPONENT = np.array(
    [[0.2, 0.5, 0.3, 0], [0, -_GAIN, _GAIN, 128], [-_GAIN, _GAIN / 2, _GAIN / 2, 128]]
)
_TARGET_TIME_CONSTANT, _SURROUND_TIME_CONSTANT = 5.0, 1.0  # seconds
_PSEUDOCOUNTS = np.array([[8e-4], [2.5e-4]], np.float32)  # per bin: surround, surround foreground


def convert_to_opponent(bgr: np.ndarray) -> np.ndarray:
    """Return lightness, red-green and yellow-blue channels. Neutral chroma is 128."""
    return cv2.transform(cv2.LUT(bgr, _GAMMA_TABLE), _BGR_TO_OPPONENT)


def _build_bin_table() -> np.ndarray:
    """Return the bin index of each opponent colour in 5-6-5 bit packing."""
    packed = np.arange(2**16, dtype=np.uint16).view(np.uint8).reshape(1, -1, 2)
    centres = cv2.cvtColor(packed, cv2.COLOR_BGR5652BGR)[0] + np.array([3.5, 1.5, 3.5], np.float32)
    lightness, red, yellow = centres.T
    red, yellow = (red - 128) * 0.75**0.5 / _GAIN, (yellow - 128) / _GAIN
    ring = np.searchsorted(_RING_EDGES, np.hypot(red, yellow) / (lightness + _LIGHTNESS_OFFSET))
    hue = (np.arctan2(red, yellow) / (2 * np.pi) + 0.02) % 1
    hue_count, lightness_count = _HUE_COUNTS[ring], _LIGHTNESS_COUNTS[ring]
    hue_index = (hue * hue_count).astype(int) % hue_count
    index_in_ring = hue_index * lightness_count + lightness * lightness_count // 256
    ring_sizes = _HUE_COUNTS * _LIGHTNESS_COUNTS
    return ((np.cumsum(ring_sizes) - ring_sizes)[ring] + index_in_ring).astype(np.uint8)


_BIN_TABLE = _build_bin_table()


def convert_to_bins(opponent: np.ndarray) -> np.ndarray:
    """Return the bin index of each pixel of an opponent-colour image."""
    return _BIN_TABLE.take(cv2.cvtColor(opponent, cv2.COLOR_BGR2BGR565).view(np.uint16)[..., 0])


class PixelClassifier:
    """Separates target pixels from surrounding pixels by colour.

    `histograms` has three rows: the target, its surround, and the foreground in the surround. The
    first two sum to 1, and the last to that foreground's area in target areas.
    """

    def __init__(self, histograms: np.ndarray) -> None:
        self._histograms, self._update_count = histograms, 0
        self.update(histograms, 0)

    def update(self, histograms: np.ndarray, elapsed: float) -> None:
        self._update_count += 1
        target_rate = max(elapsed / _TARGET_TIME_CONSTANT, 0.5 / self._update_count)
        surround_rate = elapsed / _SURROUND_TIME_CONSTANT
        rates = np.array([[target_rate], [surround_rate], [surround_rate]], np.float32)
        self._histograms = self._histograms + rates * (histograms - self._histograms)
        target = self._histograms[0]
        posteriors = target / (target + self._histograms[1:] + _PSEUDOCOUNTS)
        self._posterior, self._foreground_posterior = posteriors

    def classify_pixels(self, bins: np.ndarray) -> np.ndarray:
        """Return P(target | colour) for each pixel."""
        return self._posterior.take(bins)

    def classify_foreground(self, bins: np.ndarray) -> np.ndarray:
        """Return P(target | colour, foreground) for each pixel."""
        return self._foreground_posterior.take(bins)
