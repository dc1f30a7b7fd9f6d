"""Conversion of annotation tools' tracks to sequences: interpolation, rotation and absence."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vptz.core.datasets.numeric_table import NumericTable
from vptz.core.datasets.pixel_boxes import (
    build_pixel_sequence,
    get_packed_size,
    mark_unlisted_frames_absent,
)
from vptz.core.datasets.record_validation import MAX_PIXEL_COORDINATE
from vptz.core.datasets.scenario_builder import ScenarioBuilder
from vptz.core.errors import InputError
from vptz.core.ground_truth import TargetSequence
from vptz.core.limits import MAX_GROUND_TRUTH_ROWS, MAX_SEQUENCES

MAX_CATEGORY_LENGTH = 100


class LabelTrack(NamedTuple):
    identity: int
    category: str
    frames: np.ndarray  # increasing frame indices
    boxes: np.ndarray  # x, y, w, h in frame pixels
    labelled_frames: np.ndarray  # increasing; the target is absent in those that have no box


def interpolate_shapes(
    key_frames: np.ndarray, key_shapes: np.ndarray, frames: np.ndarray
) -> np.ndarray:
    """Interpolate rows of (x, y, w, h, rotation) linearly, rotating by the smaller angle."""
    columns = *key_shapes.T[:4], np.unwrap(key_shapes[:, 4], period=360)
    return np.column_stack([np.interp(frames, key_frames, column) for column in columns])


def compute_rotated_bounds(shapes: np.ndarray, pivot: float) -> np.ndarray:
    """Return the bounds (x, y, w, h) of rows of (x, y, w, h, clockwise rotation in degrees).

    `pivot` is 0 for a rotation about the top left corner, and 0.5 for one about the centre.
    """
    x, y, w, h, rotation = shapes.T
    cosine, sine = np.cos(np.radians(rotation)), np.sin(np.radians(rotation))
    centre_x = x + pivot * w + (0.5 - pivot) * (w * cosine - h * sine)
    centre_y = y + pivot * h + (0.5 - pivot) * (w * sine + h * cosine)
    width, height = abs(w * cosine) + abs(h * sine), abs(w * sine) + abs(h * cosine)
    return np.column_stack([centre_x - width / 2, centre_y - height / 2, width, height])


def check_coordinates(location: str, values: np.ndarray) -> None:
    if not (abs(values) <= MAX_PIXEL_COORDINATE).all():
        raise InputError(
            f"{location}: a value is not a number up to {MAX_PIXEL_COORDINATE:,.0f}; correct it"
        )


def build_track_sequences(
    path: Path, tracks: Iterable[LabelTrack], builder: ScenarioBuilder
) -> list[TargetSequence]:
    """Return a sequence named CATEGORY-IDENTITY for each track that has a box."""
    sequences: list[TargetSequence] = []
    row_count = 0
    for track in tracks:
        row_count += len(track.frames)
        if row_count > MAX_GROUND_TRUTH_ROWS or len(sequences) == MAX_SEQUENCES:
            raise InputError(
                f"{path} has over {MAX_GROUND_TRUTH_ROWS:,} boxes or {MAX_SEQUENCES:,} tracks, "
                "the limits; split it"
            )
        boxes = track.boxes.round(6) + 0.0  # so that equal boxes have one fingerprint in any format
        if (eye := builder.frame_source.tags.eye) and eye.index:  # it is the second half
            boxes[:, eye.axis] -= get_packed_size(builder.frame_source)[eye.axis] / 2
        if not (boxes[:, 2:] > 0).all(axis=1).any():
            continue
        printable = "".join(c if c.isprintable() else " " for c in track.category)
        category = " ".join(printable.split())[:MAX_CATEGORY_LENGTH]
        name = f"{category or 'id'}-{track.identity}"
        locations = np.broadcast_to(np.array(f"track {name}", object), len(boxes))
        table = NumericTable(path, (), np.column_stack([track.frames, boxes]), locations)
        sequence = build_pixel_sequence(name, table, builder, first_frame=0)
        sequence = mark_unlisted_frames_absent(sequence, track.frames, track.labelled_frames)
        sequences.append(replace(sequence, category=category))
    if not sequences:
        raise InputError(f"{path} has no track with a box; annotate a target, and export it again")
    return sequences
