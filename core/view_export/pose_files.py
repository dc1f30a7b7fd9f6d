"""Reading given poses, and writing the table of exported views, which is a valid pose file."""

import csv
import io
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from vptz.core.datasets.cell_parser import (
    NumberParser,
    iter_lines,
    normalize_column_name,
    split_cells,
)
from vptz.core.datasets.numeric_table import MAX_PREAMBLE_LINES, SEPARATORS
from vptz.core.errors import InputError
from vptz.core.simulation.settings import create_camera
from vptz.core.text_files import escape_formula, read_text
from vptz.core.view_export.labelled_frames import (
    TRAIN,
    VALIDATION,
    LabelledFrames,
    MotionBlur,
    PlannedView,
)
from vptz.core.view_export.settings import MAX_BLUR, MAX_VIEW_COUNT, ExportSettings

NUMBER_COLUMNS = "frame", "pan", "tilt", "fov", "blur", "blur_angle"
REQUIRED_COLUMNS = NUMBER_COLUMNS[:3]


def format_view_table(views: Mapping[str, PlannedView], sources: list[LabelledFrames]) -> str:
    """`views` is keyed by the image's relative path."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["image", "split", "scenario", *NUMBER_COLUMNS, "boxes"])
    for image_path, view in views.items():
        name, camera = _format_name(sources[view.scenario_index]), view.camera
        numbers = view.frame, camera.pan, camera.tilt, camera.fov, *view.blur, len(view.labels)
        writer.writerow([image_path, view.split, name, *numbers])
    return text.getvalue()


def read_pose_file(
    path: Path, sources: list[LabelledFrames], settings: ExportSettings, notes: list[str]
) -> list[PlannedView]:
    indices_by_name = {_format_name(source): index for index, source in enumerate(sources)}
    views, parser = [], NumberParser(path)
    for line_number, cells in _iter_rows(path):
        numbers = parser.parse_numbers(line_number, [cells.get(n, "") for n in NUMBER_COLUMNS])
        name, split = cells.get("scenario"), cells.get("split", "").lower() or TRAIN
        try:
            if name not in indices_by_name and (name or len(sources) > 1):
                raise InputError(f"scenario must be one of {', '.join(indices_by_name)[:200]}")
            if split not in (TRAIN, VALIDATION):
                raise InputError(f"split must be {TRAIN} or {VALIDATION}, got {split[:30]}")
            index = indices_by_name.get(name or "", 0)
            views.append(_create_view(index, split, sources[index], numbers, settings))
        except InputError as error:
            raise InputError(f"{path}, line {line_number}: {error}") from None
    if not views:
        raise InputError(f"{path} has no poses; add a row under its header")
    if validation_share := settings.get_validation_share():
        specified_count, views = len(views), _split_views(views, sources, validation_share)
        if dropped_count := specified_count - len(views):
            notes.append(f"poses dropped, because they adjoin the validation set: {dropped_count}")
    return views


def _format_name(source: LabelledFrames) -> str:
    return escape_formula(" ".join(source.scenario.name.split()))


def _iter_rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    text = read_text(path)
    if text.count("\n") > MAX_VIEW_COUNT + MAX_PREAMBLE_LINES:
        raise InputError(f"{path} has over {MAX_VIEW_COUNT:,} rows, the limit; split it")
    for header_line, header in islice(iter_lines(text), MAX_PREAMBLE_LINES):
        for separator in SEPARATORS:
            names = list(map(normalize_column_name, split_cells(header, separator)))
            if set(REQUIRED_COLUMNS) <= set(names):
                for line_number, line in iter_lines(text, header_line):
                    if any((cells := split_cells(line, separator))[len(names) :]):
                        raise InputError(
                            f"{path}, line {line_number}: more cells than the header has; "
                            "give each column one value"
                        )
                    yield line_number, dict(zip(names, cells, strict=False))
                return
    raise InputError(f"{path} has no header of poses; start it with frame,pan,tilt,fov")


def _create_view(
    index: int, split: str, source: LabelledFrames, numbers: list[float], settings: ExportSettings
) -> PlannedView:
    frame_number, pan, tilt, fov = numbers[:4]
    blur, frame_count = MotionBlur(*np.nan_to_num(numbers[4:]).tolist()), len(source.is_complete)
    if not (frame_number.is_integer() and 0 <= frame_number < frame_count):
        raise InputError(
            f"frame must be an integer in [0, {frame_count - 1}], got {frame_number:g}"
        )
    if not 0 <= blur.length <= MAX_BLUR:
        raise InputError(f"blur must be in [0, {MAX_BLUR:g}] pixels, got {blur.length:g}")
    frame = int(frame_number)
    if not (source.is_complete[frame] or settings.allow_unannotated):
        raise InputError(
            f"a target is unannotated in frame {frame}; select the others with `sequence`, or "
            "treat it as background with `allow_unannotated`"
        )
    camera = create_camera(
        source.scenario.projection, pan, tilt, None if math.isnan(fov) else fov, settings.size
    )
    if (labels := source.compute_labels(frame, camera)) is None:
        raise InputError("a target extends behind the camera, so it has no box; change the pose")
    return PlannedView(index, split, frame, camera, blur, labels)


def _split_views(
    views: list[PlannedView], sources: list[LabelledFrames], validation_share: float
) -> list[PlannedView]:
    splits: dict[tuple[int, int], str] = {}
    for index, source in enumerate(sources):
        frames = np.unique([v.frame for v in views if v.scenario_index == index]).astype(np.int64)
        for name, members in source.split_frames(frames, validation_share).items():
            splits |= {(index, frame): name for frame in members.tolist()}
    return [
        replace(view, split=split)
        for view in views
        if (split := splits.get((view.scenario_index, view.frame)))
    ]
