"""Measures the magnification between images of one direction at successive zoom positions."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from vptz.core.driving.frame_buffer import fit_size

IMAGE_SIZE = 320, 320
MAX_MAGNIFICATION = 6.0  # of one step
MIN_CORRELATION = 0.85
MIN_CONTRAST = 1.0  # grey levels
MIN_PEAK_RATIO = 1.5  # of the mismatch at PEAK_WIDTH from the best scale, to that at the best
PEAK_WIDTH = 0.1
SEARCH_RADIUS = 6  # pixels; a real lens zooms about a point near the centre
LINEAR_TOLERANCE = 0.02  # relative; a zoom is linear in ln(fov) if most steps agree this closely
MIN_LINEAR_FRACTION = 0.6


class ZoomCurve(NamedTuple):
    fovs: np.ndarray  # at equally spaced zoom positions
    is_linear: bool  # in ln(fov)
    missing_count: int  # of steps that are interpolated


def fit_zoom_curve(rates: np.ndarray, max_fov: float) -> ZoomCurve | None:
    """Combine measurements of d ln(focal length) / d zoom: a row per direction, NaN if unknown.

    Returns None if fewer than half of the steps are known.
    """
    is_known, steps = ~np.isnan(rates).all(axis=0), np.arange(rates.shape[1])
    if is_known.mean() < 0.5:
        return None
    median_rates = np.interp(steps, steps[is_known], np.nanmedian(rates[:, is_known], axis=0))
    scales = np.exp(np.cumsum([0, *median_rates / len(steps)]))
    fovs = 2 * np.degrees(np.arctan(math.tan(math.radians(max_fov / 2)) / scales))
    # A person in the view can bias a step, so agreement between steps takes precedence.
    fov_rates = rates * -np.diff(np.log(fovs)) * len(steps) / np.maximum(median_rates, 1e-9)
    rate = float(np.nanmedian(fov_rates))
    is_consistent = (np.abs(fov_rates - rate) <= LINEAR_TOLERANCE * rate).any(axis=0)
    if is_consistent.mean() >= MIN_LINEAR_FRACTION:
        return ZoomCurve(max_fov * np.exp(-rate * np.linspace(0, 1, len(fovs))), True, 0)
    return ZoomCurve(fovs, False, int((~is_known).sum()))


def list_detail_points(image: np.ndarray, count: int) -> list[tuple[float, float]]:
    """Return the pixels whose small and large neighbourhoods both have the most corner detail."""
    response, width = np.sqrt(cv2.cornerMinEigenVal(image, 3).clip(0)), image.shape[1]
    scores = np.prod([cv2.GaussianBlur(response, (0, 0), width / n) for n in (80, 30)], axis=0)
    mask = np.zeros_like(image)
    top, left = (side // 8 for side in image.shape)  # the margins may have a text overlay
    mask[top:-top, left:-left] = 1
    points = []
    for _ in range(count):
        x, y = cv2.minMaxLoc(scores, mask)[3]
        cv2.circle(mask, (x, y), width // 6, (0,), cv2.FILLED)
        points.append((x + 0.5, y + 0.5))
    return points


def measure_magnification(wide: np.ndarray, narrow: np.ndarray) -> float | None:
    """Return the ratio of the two focal lengths, or None if the images do not determine it.

    It compares intensities, because an image at a long focal length may have no sharp feature.
    """
    size = fit_size((wide.shape[1], wide.shape[0]), IMAGE_SIZE)
    wide, narrow = (
        cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        for image in (wide, narrow)
    )
    if narrow.std() < MIN_CONTRAST:
        return None

    def compute_mismatch(log_scale: float) -> float:
        return 1 - _correlate_scaled(wide, narrow, math.exp(log_scale))

    best = min(np.arange(0, math.log(MAX_MAGNIFICATION), 0.03), key=compute_mismatch)
    best = min(best + np.arange(-0.024, 0.025, 0.002), key=compute_mismatch)
    mismatch = compute_mismatch(best)
    neighbour_mismatch = min(compute_mismatch(best + side) for side in (-PEAK_WIDTH, PEAK_WIDTH))
    if mismatch > 1 - MIN_CORRELATION or neighbour_mismatch < MIN_PEAK_RATIO * mismatch + 0.002:
        return None
    return math.exp(best)


def _correlate_scaled(wide: np.ndarray, narrow: np.ndarray, scale: float) -> float:
    """Enlarge the centre of `wide` by `scale`, and return its best correlation with `narrow`."""
    height, width = wide.shape
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), 0, scale)
    enlarged = cv2.warpAffine(
        wide, matrix, (width, height), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    template = narrow[SEARCH_RADIUS:-SEARCH_RADIUS, SEARCH_RADIUS:-SEARCH_RADIUS]
    return float(cv2.matchTemplate(enlarged, template, cv2.TM_CCOEFF_NORMED).max())
