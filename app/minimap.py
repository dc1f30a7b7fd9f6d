"""The overview map of the GUI and of exported clips: its thumbnail and the curves drawn on it.

A curve is an array of world vectors. Map coordinates run from 0 to 1 across the level sphere,
or across the frame of flat video.
"""

import math
from functools import lru_cache
from itertools import pairwise

import cv2
import numpy as np

from vptz.core.geometry import Camera, Direction, Vector
from vptz.core.ground_truth import TargetSequence
from vptz.core.projections import EQUIRECTANGULAR, Panorama, Projection
from vptz.core.video.frame_source import Frame
from vptz.core.video.hdr import apply_tone_mapping

MAX_PATH_POINTS = 400


def create_map_image(frame: Frame, projection: Projection, size: tuple[int, int]) -> np.ndarray:
    """Return the RGB map at `size`: a level equirectangular image, or the frame of flat video."""
    if not isinstance(projection, Panorama) or projection == EQUIRECTANGULAR:
        return create_thumbnail(frame, size)
    scale = min(size[0] / math.tau / projection.get_pixels_per_radian(*frame.size), 1)
    # Multiples of 6 keep the edges of cube faces and of lens halves between pixels.
    width, height = (6 * math.ceil(side * scale / 6) for side in frame.size)
    coordinates = _compute_remap_coordinates(projection, (width, height), size)
    return cv2.remap(create_thumbnail(frame, (width, height)), *coordinates, cv2.INTER_LINEAR)


@lru_cache(maxsize=4)
def _compute_remap_coordinates(
    panorama: Panorama, source_size: tuple[int, int], size: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    pan = ((np.arange(size[0], dtype="f4") + 0.5) / size[0] - 0.5) * math.tau
    tilt = (0.5 - (np.arange(size[1], dtype="f4")[:, None] + 0.5) / size[1]) * math.pi
    vectors = np.cos(tilt) * np.sin(pan), np.sin(tilt), np.cos(tilt) * np.cos(pan)
    directions = panorama.rotation.astype("f4") @ np.reshape(np.broadcast_arrays(*vectors), (3, -1))
    x, y = (
        np.nan_to_num((values * side - 0.5).clip(0, side - 1), nan=-9).reshape(size[::-1])
        for values, side in zip(
            panorama.project_to_frame(directions, source_size), source_size, strict=True
        )
    )
    return x.astype("f4"), y.astype("f4")


def create_thumbnail(frame: Frame, size: tuple[int, int]) -> np.ndarray:
    """Return `frame` as RGB at `size`. The cost depends on `size`, not on the frame's size."""
    samples = cv2.merge([_resize_channel(channel, size) for channel in frame.planes])
    max_value = np.iinfo(frame.planes[0].dtype).max
    rgb = cv2.transform(samples, frame.rgb_matrix * (1, 1, 1, max_value))
    rgb = cv2.convertScaleAbs(rgb, alpha=255 / max_value)
    return apply_tone_mapping(rgb, frame.hdr) if frame.hdr else rgb


def _resize_channel(channel: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if channel.shape[1] > 2 * size[0]:  # two passes average four samples per output pixel
        channel = cv2.resize(channel, (2 * size[0], 2 * size[1]))
    return cv2.resize(channel, size)


@lru_cache(maxsize=256)  # the map and sphere panels request the same polygons
def sample_polygon(corners: tuple[Vector, ...], points_per_side: int) -> np.ndarray:
    """Return unit vectors along the closed great-circle polygon through `corners`."""
    starts = np.array(corners)
    starts /= np.linalg.norm(starts, axis=1, keepdims=True)
    fractions = np.linspace(0, 1, points_per_side, endpoint=False)[:, None, None]
    sides = starts + fractions * (np.roll(starts, -1, axis=0) - starts)
    points = np.vstack([sides.swapaxes(0, 1).reshape(-1, 3), starts[:1]])
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def get_footprint(camera: Camera) -> np.ndarray:
    """Return the border of the camera's view as a curve."""
    w, h = camera.width, camera.height
    return sample_polygon(
        tuple(camera.compute_ray(x, y) for x, y in ((0, 0), (w, 0), (w, h), (0, h))), 40
    )


@lru_cache(maxsize=16)
def get_target_path(sequence: TargetSequence) -> np.ndarray:
    row_count = len(sequence.frames)
    rows = np.linspace(0, row_count - 1, min(row_count, MAX_PATH_POINTS)).astype(int)
    return np.array([sequence.get_target_by_index(row).centre for row in rows])


def project_to_map(vectors: np.ndarray, projection: Projection) -> np.ndarray:
    """Return map coordinates. For flat video, vectors behind the source camera give NaN."""
    if projection.is_flat:
        pixels = vectors @ projection.default_camera.matrix.T
        depth = np.where(pixels[:, 2:] > 1e-3, pixels[:, 2:], np.nan)
        return (
            pixels[:, :2]
            / depth
            / (projection.default_camera.width, projection.default_camera.height)
        )
    x, y, z = vectors.T
    return 0.5 + np.column_stack([np.arctan2(x, z) / 2, -np.arctan2(y, np.hypot(x, z))]) / np.pi


def map_to_direction(u: float, v: float, projection: Projection) -> Direction:
    if projection.is_flat:
        return projection.default_camera.to_direction(
            u * projection.default_camera.width, v * projection.default_camera.height
        )
    return (u - 0.5) * 360, (0.5 - v) * 180


def project_polylines(vectors: np.ndarray, projection: Projection) -> list[np.ndarray]:
    """Project a curve to polylines on the map. Each extends past the seam and needs clipping."""
    points = project_to_map(vectors, projection)
    if projection.is_flat:
        valid_slices = np.ma.clump_unmasked(np.ma.masked_invalid(points[:, 0]))
        polylines = [points[valid_slice] for valid_slice in valid_slices]
    elif np.ptp(points[:, 0]) < 0.5:  # the curve cannot cross the seam
        polylines = [points]
    else:
        points[:, 0] = np.unwrap(points[:, 0], period=1)
        turns = np.floor(points[:, 0])
        boundaries = [0, *np.flatnonzero(np.diff(turns)) + 1, len(points)]
        polylines = [
            points[max(first - 1, 0) : last + 1] - (turns[first], 0)
            for first, last in pairwise(boundaries)
            if first < last
        ]
    return [polyline for polyline in polylines if len(polyline) > 1]
