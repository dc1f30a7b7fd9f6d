"""Measurement of fisheye lens circles on a black surround."""

from contextlib import closing, suppress

import numpy as np

from vptz.core.errors import FrameError
from vptz.core.video.frame_source import Frame, FrameSource
from vptz.core.video.layout_detection import BLANK, MIN_CONTRAST, find_lens_circle, get_luma
from vptz.core.video.layout_validation import decode_sample_frame

RAY_COUNT = 360
SEARCH_RANGE = 0.93, 1.07  # in approximate radii
# A circle this close to the default is the default: the difference is a mask's soft edge.
TOLERANCE_PIXELS, TOLERANCE_FRACTION = 2.5, 0.01


def measure_lens_circles(frame_source: FrameSource, defaults: np.ndarray) -> np.ndarray | None:
    """Return a row per lens like `defaults`: the x and y of the centre and the radius, in pixels.

    Return None if a lens shows no circle, or if all agree with `defaults`.
    """
    layout = frame_source.first_frame_layout
    frame = decode_sample_frame(frame_source) if layout == BLANK else _decode_first(frame_source)
    if frame is None:
        return None
    plane, gain = get_luma(frame)
    rows, left = [], 0
    for part in np.array_split(plane, len(defaults), axis=1):
        height, width = part.shape
        estimate = find_lens_circle(part, gain, width * frame_source.tags.pixel_aspect / height)
        if estimate is None:
            return None
        circle = np.multiply(estimate, (width, height, width, height))
        if abs(circle[2] * frame_source.tags.pixel_aspect / circle[3] - 1) < 0.02:
            circle[2] = circle[3] / frame_source.tags.pixel_aspect  # the grid's size is rounded
        if (refined := _refine_circle(part, gain, circle)) is None:
            return None
        rows.append(refined + np.array([left, 0, 0, 0]))
        left += width
    circles = np.array(rows)
    circles[:, 2:] = circles[:, 2:].mean(axis=0)  # the lenses of one camera are alike
    tolerance = max(TOLERANCE_PIXELS, TOLERANCE_FRACTION * defaults[0, 3])
    tolerances = np.array([tolerance / 2, tolerance / 2, tolerance, tolerance])
    return None if (abs(circles - defaults) <= tolerances).all() else circles.round(1)


def _decode_first(frame_source: FrameSource) -> Frame | None:
    with closing(frame_source.create_decoder(threads=1)) as decoder, suppress(FrameError):
        return next(decoder.advance_to(0))[1]
    return None


def _refine_circle(plane: np.ndarray, gain: float, circle: np.ndarray) -> np.ndarray | None:
    """Fit a shift and a scale of `circle` to the rim's position along radial rays."""
    angles = np.linspace(0, 2 * np.pi, RAY_COUNT, endpoint=False)
    rays = np.column_stack([np.cos(angles), np.sin(angles)])
    radii = np.arange(*SEARCH_RANGE, 0.5 / circle[2:].max())
    points = np.floor(circle[:2] + rays[:, None] * radii[:, None] * circle[2:]).astype(int)
    is_in_frame = ((points >= 0) & (points < plane.shape[::-1])).all(axis=(1, 2))
    if is_in_frame.sum() < RAY_COUNT // 8:
        return None
    rays, points = rays[is_in_frame], points[is_in_frame]
    levels = plane[points[..., 1], points[..., 0]] * gain
    levels -= np.median(levels[:, -1])
    # Half of the contrast is independent of the rim's blur.
    thresholds = np.maximum(np.median(levels[:, : len(radii) // 4], axis=1) / 2, MIN_CONTRAST / 2)
    is_bright = levels > thresholds[:, None]
    is_inlier = is_usable = is_bright.any(axis=1) & ~is_bright[:, -1]
    rim = radii[::-1][is_bright[:, ::-1].argmax(axis=1)] + 0.25 / circle[2:].max()
    design = np.column_stack([rays, np.ones(len(rays))])
    for tolerance in 0.03, 0.015, 0.008, 0.004, 0.004:  # dark objects at the rim are outliers
        solution = np.linalg.lstsq(design[is_inlier], rim[is_inlier], rcond=None)[0]
        is_inlier = is_usable & (abs(design @ solution - rim) < max(tolerance, 1 / circle[3]))
        if is_inlier.sum() < len(rays) / 3:
            return None
    return np.r_[circle[:2] + solution[:2] * circle[2:], solution[2] * circle[2:]]
