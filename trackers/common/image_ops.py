"""Clip boxes to integer pixel rectangles, and resample images."""

import cv2
import numpy as np

from vptz.core.geometry import Box

Rect = tuple[int, int, int, int]
_INVERSE_WARP = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


def clip_to_image(box: Box, image: np.ndarray, min_size: int = 1) -> Rect:
    """Round `box` and clip it to `image`. Sides grow to `min_size` if the image is that large."""
    x, w = _clip_interval(box.x, box.w, image.shape[1], min_size)
    y, h = _clip_interval(box.y, box.h, image.shape[0], min_size)
    return x, y, w, h


def _clip_interval(start: float, length: float, limit: int, min_length: int) -> tuple[int, int]:
    low, high = max(0, round(start)), min(limit, round(start + length))
    length = min(max(high - low, min_length), limit)
    return min(max((low + high - length) // 2, 0), limit - length), length


def warp_perspective(
    image: np.ndarray, output_to_input: np.ndarray, size: tuple[int, int], border_mode: int
) -> np.ndarray:
    """Resample `image` to `size` (width, height) through the homography `output_to_input`."""
    # With Intel IPP, OpenCV 5.1 hangs if a corner of the image maps to the line at infinity.
    uses_ipp = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)  # thread-local
    try:
        return cv2.warpPerspective(image, output_to_input, size, None, _INVERSE_WARP, border_mode)
    finally:
        cv2.ipp.setUseIPP(uses_ipp)


def extract_grey_patch(image: np.ndarray, box: Box, size: tuple[int, int]) -> np.ndarray:
    """Resample `box` to `size` (width, height) with replicated borders, in O(`size`) time."""
    matrix = box.get_warp_matrix(*size)
    patch = cv2.warpAffine(image, matrix, size, None, _INVERSE_WARP, cv2.BORDER_REPLICATE)
    return patch if patch.ndim == 2 else cv2.cvtColor(patch, cv2.COLOR_BGR2GRAY)
