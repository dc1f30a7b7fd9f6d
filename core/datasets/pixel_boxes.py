"""Conversion of boxes in frame pixels to a sequence, under any projection."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from vptz.core.datasets.numeric_table import NumericTable
from vptz.core.datasets.record_validation import build_sequence
from vptz.core.datasets.scenario_builder import ScenarioBuilder
from vptz.core.ground_truth import TargetSequence
from vptz.core.projections import EQUIRECTANGULAR, Panorama
from vptz.core.video.frame_source import FrameSource

MAX_NORMALISED_VALUE = 1.5  # over 1, because a box may extend past the frame
GRID_SIDE = 96  # a multiple of 2 and 3, so that no cell spans two lenses or cube faces
OUTLINE_ANGLES = np.radians(np.arange(0, 360, 30))
SEARCH_STEPS = np.radians(4 * 0.7 ** np.arange(20))
MAX_CENTRE_ERROR = 0.01  # of the frame size
CHUNK_SIZE = 2**14  # boxes converted at a time


def get_packed_size(frame_source: FrameSource) -> tuple[int, int]:
    """Return the frame size that other programs see, which includes both eyes of stereo footage."""
    width, height, eye = frame_source.width, frame_source.height, frame_source.tags.eye
    return (width, height) if eye is None else (width * (2 - eye.axis), height * (1 + eye.axis))


def build_pixel_sequence(
    name: str, table: NumericTable, builder: ScenarioBuilder, first_frame: int = 1
) -> TargetSequence:
    """Build a sequence from rows of frame, x, y, w, h. A box may cross the seam."""
    projection, size = builder.projection, (builder.frame_source.width, builder.frame_source.height)
    if isinstance(projection, Panorama):
        (frame, x, y, w, h), (width, height) = table.values.T, size
        is_outside = (abs(x) > 2 * width) | (abs(y + h / 2 - height / 2) > height / 2)
        has_size = (w > 0) & (h > 0)
        if projection == EQUIRECTANGULAR:
            pan = ((x + w / 2) % width / width - 0.5) * 360
            tilt = (0.5 - (y + h / 2) / height) * 180
            angular_width = w / width * 360 * abs(np.cos(np.radians(tilt)))
            records = np.column_stack([pan, tilt, angular_width, h / height * 180])
        else:
            records = table.values[:, 1:].copy()
            rows = np.flatnonzero(has_size & np.isfinite(x + y))
            for chunk in np.split(rows, range(CHUNK_SIZE, len(rows), CHUNK_SIZE)):
                records[chunk] = _unproject_boxes(projection, size, records[chunk] / (size * 2))
            is_outside[rows] |= np.isnan(records[rows, 0])
        table.reject_rows(
            has_size & is_outside,
            f"the box at {{1}}, {{2}} is outside the {width}x{height} panorama; give its pixels, "
            "or angles under the header frame,pan,tilt,width,height",
        )
        table = table.replace_columns(frame, records)
    return build_sequence(name, table, builder.frame_count, projection, first_frame)


def mark_unlisted_frames_absent(
    sequence: TargetSequence, own_frames: np.ndarray, labelled_frames: np.ndarray
) -> TargetSequence:
    """Apply the rule of multi-target formats: a labelled frame lists every visible target.

    Each gap in `own_frames` is absent from the first to the last of `labelled_frames` in it.
    """
    starts = np.r_[0, labelled_frames.searchsorted(own_frames, "right")]
    stops = np.r_[labelled_frames.searchsorted(own_frames), len(labelled_frames)]
    indices = np.column_stack([starts, stops - 1])[starts < stops]
    spans = np.vstack([sequence.absent_spans, labelled_frames[indices].astype(np.int64)])
    return replace(sequence, absent_spans=spans[spans[:, 0].argsort()])


def _unproject_boxes(projection: Panorama, size: tuple[int, int], boxes: np.ndarray) -> np.ndarray:
    """Return the angular bounds of the ellipse in each normalised box; NaN outside the footage.

    The box's corners would overstate the size wherever the footage shows the target rotated.
    """
    offsets = np.array([np.r_[0, np.cos(OUTLINE_ANGLES)], np.r_[0, np.sin(OUTLINE_ANGLES)]])
    points = boxes.T[:2, :, None] + boxes.T[2:, :, None] * (1 + offsets[:, None]) / 2
    if projection.is_wrapped:
        points[0] %= 1
    rays, errors = _unproject_points(projection, size, points.reshape(2, -1))
    rays = (projection.rotation.T @ rays).reshape(3, len(boxes), len(offsets.T))
    x, y, z = forward = rays[:, :, 0]
    pan, tilt = np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))
    right = np.array([np.cos(pan), 0 * pan, -np.sin(pan)])
    axes = np.array([right, np.cross(forward, right, axis=0), forward])
    local_rays = np.einsum("aib,ibp->abp", axes, rays)
    sizes = np.ptp(np.arctan2(local_rays[:2], local_rays[2]), axis=2)
    records = np.degrees([pan, tilt, *sizes]).T.round(3)
    records[:, 2:] = records[:, 2:].clip(0.001)
    records[errors[:: len(offsets.T)] > MAX_CENTRE_ERROR] = np.nan
    return records


def _unproject_points(
    projection: Panorama, size: tuple[int, int], points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Invert `project_to_frame` by a pattern search, which tolerates its discontinuities."""

    def measure_errors(directions: np.ndarray) -> np.ndarray:
        differences = projection.project_to_frame(directions, size) - points
        return np.nan_to_num(np.hypot(*differences), nan=np.inf)

    rays = _build_direction_grid(projection, size)[:, _get_cell_indices(points)]
    errors = measure_errors(rays)
    for step in SEARCH_STEPS:
        for offset in np.vstack([np.eye(3), -np.eye(3)]) * step:
            candidates = rays + offset[:, None]
            candidates /= np.linalg.norm(candidates, axis=0)
            is_better = (candidate_errors := measure_errors(candidates)) < errors
            rays, errors = np.where(is_better, candidates, rays), np.fmin(errors, candidate_errors)
    return rays, errors


@lru_cache(maxsize=1)
def _build_direction_grid(projection: Panorama, size: tuple[int, int]) -> np.ndarray:
    """Return a direction for each cell of the frame; an empty cell has its nearest neighbour's."""
    pan, tilt = np.radians(np.mgrid[-179.75:180:0.5, -89.75:90:0.5]).reshape(2, -1)
    rays = np.array([np.cos(tilt) * np.sin(pan), np.sin(tilt), np.cos(tilt) * np.cos(pan)])
    points = projection.project_to_frame(rays, size)
    is_visible = np.isfinite(points).all(axis=0)
    cells, indices = np.unique(_get_cell_indices(points[:, is_visible]), return_index=True)
    if not len(cells):
        return rays[:, : GRID_SIDE**2]
    rows, columns = np.divmod(cells, GRID_SIDE)
    nearest = [
        ((rows - row) ** 2 + (columns - np.arange(GRID_SIDE)[:, None]) ** 2).argmin(axis=1)
        for row in range(GRID_SIDE)
    ]
    return rays[:, is_visible][:, indices[np.concatenate(nearest)]]


def _get_cell_indices(points: np.ndarray) -> np.ndarray:
    columns, rows = (points * GRID_SIDE).clip(0, GRID_SIDE - 1).astype(np.int64)
    return rows * GRID_SIDE + columns
