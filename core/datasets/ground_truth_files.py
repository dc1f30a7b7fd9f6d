"""Format detection and reading for ground-truth files."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from vptz.core.datasets.benchmark_conventions import (
    find_absent_rows,
    find_excluded_rows,
    get_annotated_range,
)
from vptz.core.datasets.cvat import read_cvat
from vptz.core.datasets.frame_numbers import (
    convert_file_numbers,
    reject_ambiguous_indices,
    remove_missing_frames,
)
from vptz.core.datasets.headers import (
    BOX_COLUMNS,
    CORNER_COLUMNS,
    FRAME_CORNER_COLUMNS,
    MOT_COLUMNS,
)
from vptz.core.datasets.litiv_ground_truth import YAML_SUFFIXES, read_litiv_ground_truth
from vptz.core.datasets.masks import MASK_ROW_SUFFIXES
from vptz.core.datasets.numeric_table import NumericTable, read_table
from vptz.core.datasets.pixel_boxes import (
    MAX_NORMALISED_VALUE,
    build_pixel_sequence,
    mark_unlisted_frames_absent,
)
from vptz.core.datasets.record_validation import build_sequence
from vptz.core.datasets.scenario_builder import ScenarioBuilder
from vptz.core.datasets.yolo import read_yolo
from vptz.core.errors import InputError
from vptz.core.ground_truth import TargetSequence
from vptz.core.limits import MAX_SEQUENCES
from vptz.core.projections import EQUIRECTANGULAR

ANGLE_COLUMNS = "frame", "pan", "tilt", "width", "height"
PIXEL_COLUMNS = "frame", "x", "y", "width", "height"
NATIVE_HEADERS = {False: "frame,pan,tilt,width,height", True: "frame,x,y,w,h"}  # by is_flat
EXPORT_SUFFIXES = ".xml", ".json"  # of CVAT and Label Studio
RECTANGLE_TOLERANCE = 2  # pixels; covers the rounding of a rotated rectangle's corners


def read_ground_truth(
    path: Path, builder: ScenarioBuilder, index_tables: list[NumericTable] | None = None
) -> list[TargetSequence]:
    """Read the sequences in `path`, and append any assumptions to `builder.notes`.

    With `index_tables`, a native table is appended to it, and the caller validates its numbering.
    """
    if path.is_dir():
        return read_yolo(path, builder)
    if path.suffix.lower() == ".xml":
        return read_cvat(path, builder)
    if path.suffix.lower() == ".json":
        from vptz.core.datasets.label_studio import read_label_studio  # slow to import

        return read_label_studio(path, builder)
    is_flat = builder.projection.is_flat
    is_yaml = path.suffix.lower() in YAML_SUFFIXES
    if is_yaml:
        table = read_litiv_ground_truth(path, builder.frame_count)
    else:
        table = read_table(
            path, [ANGLE_COLUMNS, PIXEL_COLUMNS], remedy=f"start it with {NATIVE_HEADERS[is_flat]}"
        )
    if table.header == FRAME_CORNER_COLUMNS:
        table = _convert_corners(table, PIXEL_COLUMNS)
    column_count = table.values.shape[1]
    if table.header != ANGLE_COLUMNS and column_count in (5, 6) and not is_yaml:
        reject_normalised_boxes(table, table.values[:, 1:5])  # YOLO's rows start with a class
    if table.header == (PIXEL_COLUMNS if is_flat else ANGLE_COLUMNS):
        if index_tables is None:
            reject_ambiguous_indices(table, builder.frame_source)
        else:
            index_tables.append(table)
    if table.header == ANGLE_COLUMNS or is_yaml:
        if is_flat:
            raise InputError(
                f"{path} has angles, but the video is flat; use {NATIVE_HEADERS[is_flat]}"
            )
        return [build_sequence(path.stem, table, builder.frame_count, EQUIRECTANGULAR)]
    if table.header == PIXEL_COLUMNS and is_flat:
        return [build_sequence(path.stem, table, builder.frame_count, builder.projection)]
    if column_count == len(PIXEL_COLUMNS):
        remedy = f"for the native format, start the file with {NATIVE_HEADERS[is_flat]}"
        if table.header:
            remedy = 'if the video is not a panorama, set `projection="flat"`'
        table.reject_rows(
            table.values[:, 0] == 0, f"frame 0, but frames of pixel boxes count from 1; {remedy}"
        )
        unit = "pixels" if is_flat else "the panorama's pixels"
        builder.notes.append(f"{path.name} is read as frame,x,y,w,h in {unit}, frames from 1")
        return [build_pixel_sequence(path.stem, convert_file_numbers(table, builder), builder)]
    if column_count == len(BOX_COLUMNS) or (
        column_count == 8 and not is_mot_table(table, builder.frame_count)
    ):
        return [build_per_frame_sequence(path.stem, table, builder)]
    return _build_mot_sequences(table, builder)


def build_per_frame_sequence(
    name: str, table: NumericTable, builder: ScenarioBuilder
) -> TargetSequence:
    """Build a sequence from OTB-style rows (x,y,w,h or a polygon) that have no frame column."""
    path = table.path
    row_count, column_count = table.values.shape
    if column_count not in (4, 8):
        raise InputError(
            f"{path}, line {table.lines[0]}: {column_count} cells; give x,y,w,h or four corners"
        )
    frames = _match_rows_to_frames(table, builder)
    if table.header == CORNER_COLUMNS:
        table = _convert_corners(table, BOX_COLUMNS)
    boxes = table.values.copy()
    if column_count == 8:
        corners = boxes.reshape(-1, 4, 2)
        boxes = np.hstack([corners.min(axis=1), np.ptp(corners, axis=1)])
    reject_normalised_boxes(table, boxes)
    is_absent = find_absent_rows(path, row_count, builder.notes)
    excluded = find_excluded_rows(path, row_count, builder.notes) | is_absent
    is_absent |= ~np.nan_to_num(boxes).any(axis=1)
    has_negative_size = (boxes[:, 2:] < 0).any(axis=1) & ~excluded
    if has_negative_size.any() and not table.header:
        builder.notes.append(
            f"rows of {path.name} with a negative size, left unannotated: "
            f"{has_negative_size.sum()}, such as line {table.lines[has_negative_size][0]}"
        )
        excluded |= has_negative_size
    boxes[excluded] = np.nan
    boxes[is_absent] = 0
    if path.name.lower().startswith("groundtruth_rect"):
        boxes[np.nan_to_num(boxes).any(axis=1), :2] -= 1
    table = table.replace_columns(np.array(frames) + 1, boxes)
    sequence = build_pixel_sequence(name, table, builder)
    has_mask = (
        table.starts_with_mask and not excluded[0] and path.suffix.lower() in MASK_ROW_SUFFIXES
    )
    return replace(sequence, mask=path) if has_mask else sequence


def _match_rows_to_frames(table: NumericTable, builder: ScenarioBuilder) -> range:
    """Return the rows' frame indices. One row per existing file implies no missing frame."""
    row_count = len(table.values)
    frames = get_annotated_range(
        table.path, builder.frame_source.path, row_count, builder.frame_count
    )
    if len(frames) == row_count:
        return frames
    existing_frames = remove_missing_frames(builder.frame_source)
    if len(existing_frames.timestamps) == row_count and not builder.sequences:
        builder.frame_source = existing_frames
        return range(row_count)
    raise InputError(
        f"{table.path} has {row_count} rows, but {builder.frame_source.path} has "
        f"{builder.frame_count} "
        "frames; give a row for each frame"
    )


def _convert_corners(table: NumericTable, header: tuple[str, ...]) -> NumericTable:
    """Replace the last two columns, x2 and y2, with the width and height."""
    values = table.values.copy()
    values[:, -2:] -= values[:, -4:-2]
    return replace(table, header=header, values=values)


def reject_normalised_boxes(table: NumericTable, boxes: np.ndarray) -> None:
    sized_boxes = boxes[(boxes[:, 2:] > 0).all(axis=1)]
    if (abs(sized_boxes) <= MAX_NORMALISED_VALUE).all() and (sized_boxes % 1).any():
        raise InputError(
            f"{table.path}: the boxes are normalised (fractions of the frame size, as in YOLO), "
            "which needs a directory with a file per frame; pass that directory with `truth`, or "
            "give the top left corner and the size in pixels"
        )


def is_mot_table(table: NumericTable, frame_count: int) -> bool:
    """Distinguish eight-column MOT rows from polygons, or raise if the rows fit both."""
    if table.header:
        return table.header == MOT_COLUMNS
    rows = table.values[np.nan_to_num(table.values).any(axis=1)]
    if len(table.values) == frame_count and _is_rectangular(rows):
        return False
    has_class_names = np.isnan(rows[:, 7]).all()
    if has_class_names or (abs(rows[:, 6]) <= 1).all():  # a flag or a confidence
        return True
    keys = rows[:, :2]
    has_valid_keys = not (keys % 1).any() and (keys >= (1, 0)).all()
    fits_video = has_valid_keys and keys[:, 0].max() <= frame_count
    if fits_video and len(np.unique(keys, axis=0)) == len(keys) and not _is_rectangular(rows):
        raise InputError(
            f"{table.path}: the eight columns may be MOT rows or polygons; start the file "
            "with frame,id,x,y,w,h,conf,class or x1,y1,x2,y2,x3,y3,x4,y4"
        )
    return False


def _is_rectangular(polygons: np.ndarray) -> bool:
    """Whether the diagonals of each polygon have the same midpoint and length."""
    a, b, c, d = polygons.reshape(-1, 4, 2).transpose(1, 0, 2)
    length_error = np.hypot(*(a - c).T) - np.hypot(*(b - d).T)
    errors = np.column_stack([a + c - b - d, length_error])
    return bool((abs(errors) <= RECTANGLE_TOLERANCE).all())


def _build_mot_sequences(table: NumericTable, builder: ScenarioBuilder) -> list[TargetSequence]:
    if table.values.shape[1] < 6:
        header = NATIVE_HEADERS[builder.projection.is_flat]
        raise InputError(f"{table.path} has too few columns; start it with {header}")
    reject_normalised_boxes(table, table.values[:, 2:6])
    identities = table.values[:, 1]
    table.reject_rows(
        ~(identities >= 0) | (identities != np.floor(identities)),
        "read as MOT rows (frame,id,x,y,w,h), the identity is {1}; give a non-negative integer",
    )
    table = convert_file_numbers(table, builder)
    all_rows = table.values[np.lexsort(table.values[:, :2].T), :2]  # by identity, then frame
    if table.values.shape[1] > 6:
        table = table.select_rows(table.values[:, 6] != 0)
    table = table.select_rows(table.values[:, 1].argsort(kind="stable"))
    identities, starts = np.unique(table.values[:, 1], return_index=True)
    if not 0 < len(identities) <= MAX_SEQUENCES:
        raise InputError(
            f"{table.path} has {len(identities):,} identities that are not ignored; "
            f"give from 1 to {MAX_SEQUENCES:,}"
        )
    builder.notes.append(f"{table.path.name} is read as MOT rows, frames and pixels from 1")
    table = table.replace_columns(table.values[:, 0], table.values[:, 2:6] - (1, 1, 0, 0))
    groups = np.split(np.arange(len(table.values)), starts[1:])
    frames, all_identities = all_rows[:, 0] - 1, all_rows[:, 1].copy()
    labelled_frames = np.unique(frames[(frames >= 0) & (frames < builder.frame_count)])
    sequences = []
    for identity, rows in zip(identities, groups, strict=True):
        sequence = build_pixel_sequence(f"id-{identity:.0f}", table.select_rows(rows), builder)
        own_frames = frames[slice(*all_identities.searchsorted([identity, identity + 1]))]
        sequences.append(mark_unlisted_frames_absent(sequence, own_frames, labelled_frames))
    return sequences
