"""Validation of ground-truth rows, and their conversion to a target sequence."""

import numpy as np

from vptz.core.datasets.numeric_table import NumericTable
from vptz.core.errors import InputError
from vptz.core.ground_truth import TargetSequence, compute_spans
from vptz.core.projections import Projection

MAX_PIXEL_COORDINATE = 1e7


def build_sequence(
    name: str, table: NumericTable, frame_count: int, projection: Projection, first_frame: int = 0
) -> TargetSequence:
    """Build a sequence from rows of a frame number and a record.

    A zero size marks the target as absent, and an empty record leaves the frame unannotated.
    `first_frame` is the number that frame index 0 has.
    """
    frame_numbers = table.values[:, 0]
    is_integer = frame_numbers == np.floor(frame_numbers)
    table.reject_rows(~is_integer, "the frame is {0}; give an integer")
    table.reject_rows(
        frame_numbers < first_frame, f"the frame is {{0}}; count frames from {first_frame}"
    )
    table = table.select_rows(frame_numbers.argsort(kind="stable"))
    is_duplicate = np.diff(table.values[:, 0], prepend=-1) == 0
    table.reject_rows(is_duplicate, "frame {0} is duplicated; keep one row for it")

    records = table.values[:, 1:]
    table.reject_rows((records[:, 2:] < 0).any(axis=1), "the size is negative; correct it")
    is_missing = np.isnan(records)
    table.reject_rows(
        is_missing.any(axis=1) & np.nan_to_num(records).any(axis=1),
        "a value is missing; fill it in",
    )
    absent_frames = table.values[(records[:, 2:] == 0).any(axis=1), 0] - first_frame
    table = table.select_rows((records[:, 2:] > 0).all(axis=1))
    if not len(table.values):
        raise InputError(f"{table.path} annotates no frame of {name}; add rows with a size")

    frame_numbers, records = table.values[:, 0], table.values[:, 1:].copy()
    last_frame = frame_count - 1 + first_frame
    table.reject_rows(
        frame_numbers > last_frame,
        f"frame {{0}} is past the last frame, {last_frame}; check that the video is complete and "
        f"that frames count from {first_frame}",
    )
    if projection.is_flat:
        table.reject_rows(
            (abs(records) > MAX_PIXEL_COORDINATE).any(axis=1),
            f"a box value exceeds {MAX_PIXEL_COORDINATE:,.0f}; give pixels",
        )
    else:
        pan = records[:, 0]
        table.reject_rows(
            abs(pan) > 720, "the pan is {1}; give degrees from -180 to 180, or 0 to 360"
        )
        table.reject_rows(abs(records[:, 1]) > 90, "the tilt is {2}; give degrees from -90 to 90")
        table.reject_rows(
            (records[:, 2:] >= 180).any(axis=1), "the size is {3} by {4}; give degrees under 180"
        )
        pan -= 360 * np.ceil((pan - 180) / 360)
    return TargetSequence(
        name,
        frame_numbers.astype(np.int64) - first_frame,
        records,
        projection=projection,
        absent_spans=compute_spans(absent_frames[absent_frames < frame_count]),
    )
