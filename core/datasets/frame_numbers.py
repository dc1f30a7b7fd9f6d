"""Matching the frame numbers in ground truth to the numbers in frame file names."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from vptz.core.datasets.numeric_table import NumericTable
from vptz.core.datasets.scenario_builder import ScenarioBuilder
from vptz.core.errors import InputError
from vptz.core.video.frame_files import MISSING_FILES_NOTE, parse_file_numbers, parse_series
from vptz.core.video.frame_source import FrameSource
from vptz.core.video.image_sequence import ImageSequence

# The scenario file's key that states whether a missing frame file has a frame index.
NUMBERING_KEY = "frame_numbering"
CONSECUTIVE, WITH_GAPS = "consecutive", "with-gaps"


def get_file_numbers(frame_source: FrameSource) -> range:
    """Return the number in each frame's file name; empty unless the names form a series."""
    files = frame_source.files if isinstance(frame_source, ImageSequence) else ()
    series = parse_series([Path(file).name for file in files])
    return series.numbers if series and len(series.numbers) == len(files) else range(0)


def remove_missing_frames(frame_source: FrameSource) -> FrameSource:
    """Drop the missing files, for ground truth that refers to existing files by order or name."""
    if not isinstance(frame_source, ImageSequence):
        return frame_source
    files = tuple(file for file in frame_source.files if Path(file).exists())
    notes = tuple(note for note in frame_source.notes if not note.startswith(MISSING_FILES_NOTE))
    return replace(frame_source, files=files, notes=notes)


def _list_file_numbers(frame_source: FrameSource) -> np.ndarray:
    """Return the number in each frame's file name, even if irregular.

    The result is empty if the names have none, or count from 0 or 1 in steps of 1.
    """
    files = frame_source.files if isinstance(frame_source, ImageSequence) else ()
    numbers = parse_file_numbers([Path(file).name for file in files])
    is_ordinary = numbers and numbers[0] <= 1 and _is_contiguous(numbers)
    return np.array([] if is_ordinary else numbers, np.int64)


def _is_contiguous(numbers: list[int] | np.ndarray) -> bool:
    return bool(numbers[-1] - numbers[0] == len(numbers) - 1)


def convert_file_numbers(table: NumericTable, builder: ScenarioBuilder) -> NumericTable:
    """Convert column 0 from file numbers, if it holds those, to frame indices plus 1."""
    numbers, frames = _list_file_numbers(builder.frame_source), table.values[:, 0]
    if not len(numbers) or not len(frames):
        return table
    if (np.isin(frames, numbers) | (frames > numbers[-1])).all():
        table.reject_rows(
            frames > numbers[-1], f"frame {{0}} is past the last file, {numbers[-1]}; add its file"
        )
        builder.notes.append(f"the frames in {table.path.name} are the numbers in the file names")
        return table.replace_columns(numbers.searchsorted(frames) + 1.0, table.values[:, 1:])
    spans_all_files = (frames.min(), frames.max()) == (1, len(numbers))
    if _is_contiguous(numbers) and frames.max() >= numbers[0] > frames.min():
        if not spans_all_files:
            raise InputError(
                f"{table.path} starts at frame {frames.min():g}, but the files in "
                f"{builder.frame_source.path} start at {numbers[0]}; restore the earlier files, "
                "or renumber the files from 1"
            )
        builder.notes.append(f"frame 1 of {table.path.name} is the first file, number {numbers[0]}")
    return table


def reject_ambiguous_indices(
    table: NumericTable, frame_source: FrameSource, is_from_editor: bool = False
) -> None:
    """Raise if the frame indices in `table` may be file numbers, or may count deleted files.

    `is_from_editor` rules out file numbers, because the annotation editor writes indices.
    """
    numbers, frames = _list_file_numbers(frame_source), table.values[:, 0]
    if not len(numbers) or not len(frames):
        return
    first_number = numbers[0]
    remedy = "renumber the frames from 0"
    if _is_contiguous(numbers):
        remedy = f"subtract {first_number} from each frame if they are file numbers"
        spans_all_files = (frames.min(), frames.max()) == (0, len(numbers) - 1)
        if first_number == 2:  # a series rarely starts at 2, so file 1 was probably deleted
            is_ambiguous = not (is_from_editor and spans_all_files)
        else:
            is_ambiguous = not is_from_editor and frames.min() >= first_number - 1
    else:
        offsets = (0, 1) if first_number == 1 else (0,)
        fits_numbers = any(np.isin(frames + offset, numbers).all() for offset in offsets)
        is_ambiguous = not is_from_editor and fits_numbers and frames.max() > 1
    if is_ambiguous:
        raise InputError(
            f"{table.path}: the frames are ambiguous, because the files in {frame_source.path} "
            f"are numbered {first_number}, {numbers[1]}, ...; restore any deleted files, {remedy} "
            f'or, if frame 0 is file {first_number}, put {NUMBERING_KEY} = "{WITH_GAPS}" at the '
            "top of a scenario.toml that lists the ground truth"
        )


def get_frame_numbering(frame_source: FrameSource) -> str | None:
    """Return the value of NUMBERING_KEY, or None if the frame indices are unambiguous."""
    files = frame_source.files if isinstance(frame_source, ImageSequence) else ()
    if not get_file_numbers(frame_source) and parse_series([Path(file).name for file in files]):
        return CONSECUTIVE
    is_ordinary = not len(_list_file_numbers(frame_source))
    return None if is_ordinary and not find_missing_indices(frame_source) else WITH_GAPS


def infer_frame_numbering(
    scenario_file: Path, tables: list[NumericTable], builder: ScenarioBuilder
) -> None:
    """Decide whether the frame indices in `tables` count missing files, or raise if ambiguous.

    Version 0.4.0 did not count them, but a file may also have been deleted after annotation.
    """
    missing_indices = find_missing_indices(builder.frame_source) if tables else []
    if not missing_indices or not builder.sequences:
        return
    last_index = max(sequence.last_frame for sequence in builder.sequences.values())
    table_frames = np.concatenate([table.values[:, 0] for table in tables])
    last_table_index = np.nanmax(table_frames, initial=0)
    if last_index < missing_indices[0]:
        builder.frame_source = remove_missing_frames(builder.frame_source)
    elif missing_indices[0] <= last_table_index < builder.frame_count - len(missing_indices):
        number = get_file_numbers(builder.frame_source)[missing_indices[0]]
        raise InputError(
            f"{scenario_file}: frame file number {number} is missing from "
            f"{builder.frame_source.path}, "
            f'so later frame indices are ambiguous; add {NUMBERING_KEY} = "{CONSECUTIVE}" as the '
            f'first line if vptz 0.4.0 annotated the frames without that file, else "{WITH_GAPS}"'
        )


def find_missing_indices(frame_source: FrameSource) -> list[int]:
    has_gaps = any(note.startswith(MISSING_FILES_NOTE) for note in frame_source.notes)
    files = frame_source.files if has_gaps and isinstance(frame_source, ImageSequence) else ()
    return [index for index, file in enumerate(files) if not Path(file).exists()]
