"""The context model of STC and AU-STC. Equation numbers are those of Feng et al. 2017."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from vptz.core.geometry import Box, Point
from vptz.trackers.common.image_ops import extract_grey_patch

_MIN_CELLS, _MAX_CELLS = 16, 256  # per side of the grid
_PEAK_RADIUS = 5  # the sidelobe excludes the 11x11 cells around the peak (Bolme et al. 2010)


@dataclass
class ConfidenceMap:
    """The confidence that the target is centred on each cell of `window`."""

    values: np.ndarray
    window: Box

    def __post_init__(self) -> None:
        minimum, self.peak, _, self._peak_cell = cv2.minMaxLoc(self.values)
        if minimum == self.peak:  # a constant map gives zero displacement
            self._peak_cell = self.values.shape[1] // 2, self.values.shape[0] // 2

    @cached_property
    def centred_values(self) -> np.ndarray:
        """The values, shifted cyclically to put the peak at the centre."""
        (rows, columns), (x, y) = self.values.shape, self._peak_cell
        return np.roll(self.values, (rows // 2 - y, columns // 2 - x), axis=(0, 1))

    @property
    def position(self) -> Point:
        """The peak in view pixels (equation 9), with sub-cell interpolation."""
        value_at, window = self.values.item, self.window
        (rows, columns), (x, y) = self.values.shape, self._peak_cell
        dx = interpolate_peak(value_at(y, x - 1), self.peak, value_at(y, (x + 1) % columns))
        dy = interpolate_peak(value_at(y - 1, x), self.peak, value_at((y + 1) % rows, x))
        cell_size = window.w / columns
        return window.x + (x + dx + 0.5) * cell_size, window.y + (y + dy + 0.5) * cell_size

    @cached_property
    def psr(self) -> float:
        """The peak-to-sidelobe ratio."""
        sidelobe = np.ones(self.values.shape, np.uint8)
        y, x = (side // 2 - _PEAK_RADIUS for side in self.values.shape)
        sidelobe[y : y + 2 * _PEAK_RADIUS + 1, x : x + 2 * _PEAK_RADIUS + 1] = 0
        mean, std = (value.item() for value in cv2.meanStdDev(self.centred_values, mask=sidelobe))
        return (self.peak - mean) / std if std else 0.0

    def compute_sccm(self, other: "ConfidenceMap") -> float:
        """Return the sum of squared differences between the peak-aligned maps (equation 11)."""
        return cv2.norm(self.centred_values, other.centred_values, cv2.NORM_L2SQR)


class ContextModel:
    """The spatio-temporal context model, on a grid whose shape is fixed at initialisation.

    A cell is one pixel unless the context's area exceeds `cells` squared. Larger contexts get
    larger cells, which bounds the cost per frame.
    """

    def __init__(
        self, box: Box, extent: float, cells: int, alpha: float, beta: float, ridge: float
    ) -> None:
        sides = box.w * extent, box.h * extent
        self._cell_size = max(1.0, math.sqrt(sides[0] * sides[1]) / cells, max(sides) / _MAX_CELLS)
        self._columns, self._rows = columns, rows = [
            cv2.getOptimalDFTSize(max(round(side / self._cell_size), _MIN_CELLS)) for side in sides
        ]
        x, y = np.arange(columns) - columns // 2, np.arange(rows) - rows // 2
        self._squared_radii = (x**2 + y[:, None] ** 2).astype(np.float32)
        self._hann_window = np.outer(_make_hann_window(y), _make_hann_window(x)).astype(np.float32)
        label = np.exp(-((np.sqrt(self._squared_radii) / alpha) ** beta))  # equation 4
        self._label_spectrum = _compute_spectrum(label)
        self._sigma = max((box.w + box.h) / 2 / self._cell_size, 1.0)
        self._ridge = ridge
        self._filter = np.zeros_like(self._label_spectrum)
        self.set_target_scale(1.0)

    def apply_zoom(self, factor: float) -> None:
        """Scale the cells by the camera's zoom `factor`, so that they cover the same angle."""
        self._cell_size *= factor

    def set_target_scale(self, scale: float) -> None:
        """Compute the weights of equation 3 for a target of `scale` times its initial size."""
        gaussian = cv2.exp(self._squared_radii * (-0.5 / (self._sigma * scale) ** 2))
        weights = self._hann_window * gaussian
        self._weights = weights / weights.sum()

    def get_window(self, centre: Point) -> Box:
        """Return the box that the grid covers when its central cell is at `centre`."""
        size, columns, rows = self._cell_size, self._columns, self._rows
        x, y = centre[0] - (columns // 2 + 0.5) * size, centre[1] - (rows // 2 + 0.5) * size
        return Box(x, y, columns * size, rows * size)

    def compute_prior(self, image: np.ndarray, centre: Point) -> np.ndarray:
        """Return the spectrum of the context prior (equation 3) of the zero-mean patch."""
        size, window = (self._columns, self._rows), self.get_window(centre)
        if self._cell_size > 1:  # 2x2 supersampling reduces aliasing
            supersampled = extract_grey_patch(image, window, (2 * size[0], 2 * size[1]))
            patch = cv2.resize(supersampled, size, interpolation=cv2.INTER_AREA)
        else:
            patch = extract_grey_patch(image, window, size)
        return _compute_spectrum((patch - np.float32(cv2.mean(patch)[0])) * self._weights)

    def compute_confidence(self, prior: np.ndarray, centre: Point) -> ConfidenceMap:
        """Evaluate equation 8."""
        product = (self._filter * prior).view(np.float32).reshape(self._rows, self._columns, 2)
        values = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
        return ConfidenceMap(values, self.get_window(centre))

    def search_at(self, image: np.ndarray, centre: Point) -> ConfidenceMap:
        return self.compute_confidence(self.compute_prior(image, centre), centre)

    def update_filter(self, prior: np.ndarray, rate: float) -> None:
        """Apply equations 6 and 7, regularising the division at frequencies with low power."""
        conjugate = prior.conj()
        power = (prior * conjugate).real
        noise_power = cv2.norm(self._weights, cv2.NORM_L2SQR)  # of one grey level of white noise
        gain = rate / (power + (self._ridge * float(power.mean()) + noise_power))
        self._filter *= 1 - rate
        self._filter += self._label_spectrum * conjugate * gain


def _compute_spectrum(values: np.ndarray) -> np.ndarray:
    return cv2.dft(values, flags=cv2.DFT_COMPLEX_OUTPUT).view(np.complex64)[..., 0]


def _make_hann_window(offsets: np.ndarray) -> np.ndarray:
    return np.cos(np.pi * offsets / len(offsets)) ** 2


def interpolate_peak(before: float, peak: float, after: float) -> float:
    """Return the offset from `peak` of the vertex of the parabola through three samples."""
    curvature = 2 * peak - before - after
    return (after - before) / (2 * curvature) if curvature > 0 else 0.0
