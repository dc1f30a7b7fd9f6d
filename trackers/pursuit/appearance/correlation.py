"""A multi-channel correlation filter whose support is limited to the target's box."""

from functools import cache

import cv2
import numpy as np

Shape = tuple[int, int]  # rows and columns, both even

_INITIAL_ITERATIONS, _UPDATE_ITERATIONS = 12, 2  # of conjugate gradients
_LABEL_SIGMA = 0.9  # cells
_SUPPRESSION_KERNEL = np.ones((5, 5), np.uint8)  # a peak is the maximum of these cells


class _PartialDft:
    """The 2-D real DFT between the specified rows and columns of a patch and its spectrum.

    At this size, matrix products are faster than an FFT. The channel axis comes first.
    """

    def __init__(self, shape: Shape, rows: np.ndarray, columns: np.ndarray) -> None:
        (height, width), self.indices = shape, (rows, columns)
        vertical = np.exp(-2j * np.pi * np.outer(np.arange(height), rows) / height) / height**0.5
        frequencies = np.arange(width // 2 + 1)  # the rest follow by Hermitian symmetry
        horizontal = np.exp(-2j * np.pi * np.outer(frequencies, columns) / width) / width**0.5
        multiplicity = np.where(2 * frequencies % width, 2, 1).repeat(2)
        self._forward_y = vertical.astype(np.complex64)
        self._inverse_y = vertical.conj().T.astype(np.complex64)
        # Real and imaginary parts are interleaved, so real input needs no conversion.
        self._forward_x = horizontal.T.astype(np.complex64, order="C").view(np.float32)
        self._inverse_x = np.ascontiguousarray((self._forward_x * multiplicity).T, np.float32)

    def __deepcopy__(self, _: object) -> "_PartialDft":
        return self  # immutable

    def to_spectrum(self, values: np.ndarray) -> np.ndarray:
        rows = values.reshape(-1, values.shape[-1]).dot(self._forward_x).view(np.complex64)
        return self._forward_y @ rows.reshape(*values.shape[:-1], -1)

    def to_spatial(self, spectrum: np.ndarray) -> np.ndarray:
        rows = (self._inverse_y @ spectrum).view(np.float32)
        return rows.reshape(-1, rows.shape[-1]).dot(self._inverse_x).reshape(*rows.shape[:-1], -1)


@cache
def _create_transforms(shape: Shape, support: Shape) -> tuple[_PartialDft, ...]:
    """Return the DFTs of a patch, of the centred taps, and of the response's valid shifts."""
    taps = (np.arange((n - k) // 2, (n + k) // 2) for n, k in zip(shape, support, strict=True))
    # At a larger shift, over 3 rows or columns of taps would wrap around.
    limits = ((n - k) // 2 + 3 for n, k in zip(shape, support, strict=True))
    shifts = (np.arange(-limit, limit + 1) for limit in limits)
    return tuple(_PartialDft(shape, *axes) for axes in (map(np.arange, shape), taps, shifts))


class CorrelationFilter:
    """Ridge regression over all cyclic shifts of all training patches, by conjugate gradients.

    The patches are accumulated in one channels x channels matrix per frequency, so the cost does
    not depend on their number.
    """

    def __init__(self, features: np.ndarray, support: Shape, ridge: float) -> None:
        """`features` is channels x rows x columns, with the target in the central `support`."""
        transforms = _create_transforms(features.shape[1:], support)
        self._patch_dft, self._tap_dft, self._response_dft = transforms
        y, x = np.ix_(*self._response_dft.indices)
        label = np.exp(-(x**2 + y**2) / (2 * _LABEL_SIGMA**2), dtype=np.float32)
        self._label, self._ridge = self._response_dft.to_spectrum(label).conj(), ridge
        spectrum = self._patch_dft.to_spectrum(features)
        self._autocorrelation = _compute_outer_product(spectrum)
        self._cross_correlation = spectrum * self._label
        self._taps = np.zeros_like(self._tap_dft.to_spatial(spectrum))
        self._filter = np.zeros_like(spectrum)
        self._fit_taps(_INITIAL_ITERATIONS)

    def compute_response(self, features: np.ndarray) -> np.ndarray:
        """Return the response for each shift of `features`: about 1 at the target, else 0."""
        products = self._filter.conj() * self._patch_dft.to_spectrum(features)
        return self._response_dft.to_spatial(np.add.reduce(products))

    def update(self, features: np.ndarray, rate: float) -> None:
        spectrum = self._patch_dft.to_spectrum(features)
        self._autocorrelation *= 1 - rate
        self._autocorrelation += _compute_outer_product(spectrum * rate**0.5)
        self._cross_correlation += rate * (spectrum * self._label - self._cross_correlation)
        self._fit_taps(_UPDATE_ITERATIONS)

    def _apply_autocorrelation(self, spectrum: np.ndarray) -> np.ndarray:
        return np.add.reduce(self._autocorrelation * spectrum[:, None])

    def _fit_taps(self, iteration_count: int) -> None:
        """Run preconditioned conjugate gradients, starting from the current taps."""
        mean_power = self._autocorrelation.trace().real / len(self._autocorrelation)
        preconditioner = 1 / (mean_power + self._ridge)
        error_spectrum = self._cross_correlation - self._apply_autocorrelation(self._filter)
        residual = self._tap_dft.to_spatial(error_spectrum) - self._ridge * self._taps
        direction, previous_norm = np.zeros_like(residual), 1.0
        for _ in range(iteration_count):
            preconditioned = self._tap_dft.to_spatial(
                preconditioner * self._tap_dft.to_spectrum(residual)
            )
            norm = float(np.vdot(residual, preconditioned))
            if norm < 1e-12:
                break
            direction, previous_norm = preconditioned + norm / previous_norm * direction, norm
            product_spectrum = self._apply_autocorrelation(self._tap_dft.to_spectrum(direction))
            product = self._tap_dft.to_spatial(product_spectrum) + self._ridge * direction
            step = norm / float(np.vdot(direction, product))
            self._taps += step * direction
            residual -= step * product
        self._filter = self._tap_dft.to_spectrum(self._taps)


def _compute_outer_product(spectrum: np.ndarray) -> np.ndarray:
    return spectrum.conj()[:, None] * spectrum


def find_peaks(response: np.ndarray, max_count: int = 3) -> list[tuple[float, float, float]]:
    """Return the highest peaks as (right, down, value), in cells from the patch centre."""
    inner = response[1:-1, 1:-1]
    local_maxima = cv2.dilate(response, _SUPPRESSION_KERNEL)[1:-1, 1:-1]
    rows, columns = np.nonzero((inner >= local_maxima) & (inner > max(0.4 * inner.max(), 0)))
    cells = zip(inner[rows, columns].tolist(), rows.tolist(), columns.tolist(), strict=True)
    peaks = []
    for value, row, column in sorted(cells, reverse=True)[:max_count]:
        dx = _interpolate_peak(*response[row + 1, column : column + 3].tolist())
        dy = _interpolate_peak(*response[row : row + 3, column + 1].tolist())
        peaks.append((column - inner.shape[1] // 2 + dx, row - inner.shape[0] // 2 + dy, value))
    return peaks


def sample_response(response: np.ndarray, x: float, y: float) -> float:
    """Return the maximum within a cell of the shift (`x`, `y`): at least 0, and 0 out of range."""
    rows, columns = response.shape
    if not (abs(x) < columns // 2 - 1 and abs(y) < rows // 2 - 1):
        return 0.0
    row, column = round(y) + rows // 2, round(x) + columns // 2
    return max(float(response[row - 1 : row + 2, column - 1 : column + 2].max()), 0.0)


def _interpolate_peak(before: float, peak: float, after: float) -> float:
    return (after - before) / (2 * (2 * peak - before - after) + 1e-9)
