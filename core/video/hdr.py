"""Tone mapping from PQ and HLG (ITU-R BT.2100) to SDR. shaders/hdr.glsl is the GPU version."""

from typing import NamedTuple

import cv2
import numpy as np

PQ, HLG = 16, 18  # transfer characteristics in ITU-T H.273
REFERENCE_WHITE_NITS = 203.0  # ITU-R BT.2408
KNEE = 0.6  # luminance relative to reference white, above which highlights are compressed
# The chromaticities of red, green and blue, by H.273's code for the color primaries.
BT709, BT2020 = 1, 9
CHROMATICITIES = {
    BT709: ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06)),
    BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    12: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),
}
D65 = 0.3127, 0.3290


class HdrEncoding(NamedTuple):
    transfer: int
    primaries: int


def compute_gamut_matrix(primaries: int) -> np.ndarray:
    """Return the matrix from linear RGB with `primaries` (BT.2020 if unknown) to BT.709."""
    source = CHROMATICITIES.get(primaries, CHROMATICITIES[BT2020])
    return np.linalg.solve(_compute_xyz_matrix(CHROMATICITIES[BT709]), _compute_xyz_matrix(source))


def apply_tone_mapping(rgb: np.ndarray, encoding: HdrEncoding) -> np.ndarray:
    """Convert an 8-bit HDR image to 8-bit SDR."""
    signal = np.linspace(0, 1, 256, dtype=np.float32)
    if encoding.transfer == PQ:
        power = signal ** (1 / 78.84375)
        ratio = (power - 0.8359375).clip(min=0) / (18.8515625 - 18.6875 * power)
        nits = cv2.LUT(rgb, 10000 * ratio ** (1 / 0.1593017578125))
    else:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = cv2.LUT(rgb, np.where(signal <= 0.5, signal**2 / 3, upper))
        luminance = cv2.transform(scene, np.array([[0.2627, 0.678, 0.0593]]))
        nits = 1000 * scene * luminance[..., None] ** 0.2
    matrix = compute_gamut_matrix(encoding.primaries) / REFERENCE_WHITE_NITS
    linear = cv2.transform(nits, matrix).clip(min=0)
    peak = np.maximum.reduce(cv2.split(linear)).clip(min=KNEE)
    compressed = 1 - (1 - KNEE) ** 2 / (peak + 1 - 2 * KNEE)
    return cv2.convertScaleAbs((linear * (compressed / peak)[..., None]) ** (1 / 2.4), alpha=255)


def _compute_xyz_matrix(chromaticities: tuple[tuple[float, float], ...]) -> np.ndarray:
    *primaries, white = (np.array([x, y, 1 - x - y]) / y for x, y in (*chromaticities, D65))
    matrix = np.column_stack(primaries)
    return matrix * np.linalg.solve(matrix, white)
