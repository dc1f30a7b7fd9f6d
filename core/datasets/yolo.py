"""A directory of YOLO labels: a file per frame, with rows of `class cx cy w h [conf] id`."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from vptz.core.datasets.cell_parser import NumberParser, iter_lines, split_row
from vptz.core.datasets.frame_numbers import remove_missing_frames
from vptz.core.datasets.label_tracks import LabelTrack, build_track_sequences
from vptz.core.datasets.pixel_boxes import MAX_NORMALISED_VALUE, get_packed_size
from vptz.core.datasets.scenario_builder import ScenarioBuilder, list_entries
from vptz.core.errors import InputError
from vptz.core.ground_truth import TargetSequence
from vptz.core.limits import MAX_GROUND_TRUTH_ROWS, MAX_SETTINGS_BYTES
from vptz.core.text_files import read_text
from vptz.core.video.image_sequence import ImageSequence

NUMBERED_STEM = re.compile(r"(.*?)([0-9]{1,20})")
CLASS_FILE_NAMES = "classes.txt", "obj.names", "data.yaml", "dataset.yaml"
YAML_NAMES = re.compile(r"^names[ \t]*:\s*(\[[^\]]*|\{[^}]*|.*(?:\n[ \t-].*)*)", re.MULTILINE)
YAML_ITEM = re.compile(r"""(?:([0-9]{1,9})[ \t]*:[ \t]*)?("[^"\n]*"|'[^'\n]*'|\w[^,\n#]*)|#.*""")
# The columns of a parsed row. The last two of the seven label values are NaN if a row lacks them.
FRAME, LINE, CLASS = range(3)
MIN_VALUE_COUNT, MAX_VALUE_COUNT = 5, 7


def read_yolo(directory: Path, builder: ScenarioBuilder) -> list[TargetSequence]:
    paths = list_label_files(directory)
    if not paths:
        raise InputError(f"{directory} has no YOLO label files; give a directory of NAME_1.txt ...")
    paths_by_frame = _match_files_to_frames(directory, paths, builder)
    tracks = _iter_tracks(directory, paths_by_frame, builder)
    return build_track_sequences(directory, tracks, builder)


def list_label_files(directory: Path) -> list[Path]:
    """Return the numbered .txt files of `directory`, or else of its labels/ or labels/SUBSET/."""
    entries = list_entries(directory)
    if "labels" in entries and entries["labels"].is_dir():
        entries = list_entries(entries["labels"])
    paths = list(entries.values())
    if not any(map(_is_label_file, paths)):
        paths = [
            path for item in filter(Path.is_dir, paths) for path in list_entries(item).values()
        ]
    return list(filter(_is_label_file, paths))


def _is_label_file(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and any(map(str.isdigit, path.stem))


def _match_files_to_frames(
    directory: Path, paths: list[Path], builder: ScenarioBuilder
) -> dict[int, Path]:
    source = remove_missing_frames(builder.frame_source)
    files = source.files if isinstance(source, ImageSequence) else ()
    indices = {Path(file).stem.lower(): index for index, file in enumerate(files)}
    if any(path.stem.lower() in indices for path in paths):
        builder.frame_source = source
        frames = [(indices[stem], path) for path in paths if (stem := path.stem.lower()) in indices]
        if unmatched_count := len(paths) - len(frames):
            builder.notes.append(f"label files without an image, skipped: {unmatched_count}")
    else:
        frames = _parse_frame_numbers(directory, paths, builder)
    paths_by_frame: dict[int, Path] = {}
    for frame, path in frames:
        if paths_by_frame.setdefault(frame, path) != path:
            raise InputError(f"{path} and {paths_by_frame[frame]} label one frame; keep one")
    return dict(sorted(paths_by_frame.items()))


def _parse_frame_numbers(
    directory: Path, paths: list[Path], builder: ScenarioBuilder
) -> list[tuple[int, Path]]:
    """Ultralytics names files VIDEO_1.txt onward, and CVAT frame_000000.txt onward."""
    video_path = builder.frame_source.path
    video_prefix = f"{video_path.stem.lower()}_"
    series: dict[str, list[tuple[str, Path]]] = {}
    for path in paths:
        if match := NUMBERED_STEM.fullmatch(path.stem.lower()):
            series.setdefault(match[1], []).append((match[2], path))
    if video_prefix not in series and len(series) != 1:
        raise InputError(
            f"{directory} has no single series of labels for {video_path.name}; name the files "
            f"{video_path.stem}_1.txt onward, or after the images"
        )
    prefix = video_prefix if video_prefix in series else next(iter(series))
    digits = [text for text, _ in series[prefix]]
    numbers, is_padded = list(map(int, digits)), any(text[0] == "0" for text in digits)
    is_ultralytics = prefix.endswith("_") and not is_padded
    is_cvat = prefix == "frame_" and len(digits[0]) == 6 and max(numbers) < builder.frame_count
    if min(numbers) == 0 or is_cvat:
        first_number = 0
    elif is_ultralytics or max(numbers) >= builder.frame_count or min(numbers) == 1:
        first_number = 1
    else:
        raise InputError(
            f"{directory}: the file numbers may count from 0 or 1; add an empty label file for "
            "the first frame"
        )
    builder.notes.append(
        f"the files of {directory.name} are YOLO labels, frames from {first_number}"
    )
    frames = [(int(text) - first_number, path) for text, path in series[prefix]]
    if (last := max(frames))[0] >= builder.frame_count:
        raise InputError(
            f"{last[1]} is past the last of the {builder.frame_count} frames of {video_path}; "
            "open the video that was labelled"
        )
    return frames


def _read_rows(paths_by_frame: dict[int, Path]) -> np.ndarray:
    values, column_count = array("d"), CLASS + MAX_VALUE_COUNT
    for frame, path in paths_by_frame.items():
        parser = NumberParser(path)
        for line_number, line in iter_lines(read_text(path, MAX_SETTINGS_BYTES)):
            numbers = parser.parse_numbers(line_number, split_row(line))
            is_valid = MIN_VALUE_COUNT <= len(numbers) <= MAX_VALUE_COUNT
            if not is_valid or any(map(math.isnan, numbers)) or numbers[0] % 1 or numbers[0] < 0:
                raise InputError(
                    f"{path}, line {line_number}: not a YOLO box; give class cx cy w h id"
                )
            padding = [math.nan] * (MAX_VALUE_COUNT - len(numbers))
            values.extend([frame, line_number, *numbers, *padding])
        if len(values) > MAX_GROUND_TRUTH_ROWS * column_count:
            raise InputError(
                f"{path.parent} has over {MAX_GROUND_TRUTH_ROWS:,} rows, the limit; split it"
            )
    return np.array(values).reshape(-1, column_count)


def _find_identity_column(rows: np.ndarray) -> int | None:
    """The ID is last in Ultralytics' and CVAT's rows, and second in FairMOT's."""
    for column in CLASS + 6, CLASS + 5, CLASS + 1:
        values = rows[~np.isnan(rows[:, column]), column]
        is_possible = column > CLASS + 1 or not np.isnan(rows[:, CLASS + 5]).any()
        if is_possible and len(values) and not (values % 1).any():
            return column
    return None


def _iter_tracks(
    directory: Path, paths_by_frame: dict[int, Path], builder: ScenarioBuilder
) -> Iterator[LabelTrack]:
    def reject_rows(is_invalid: np.ndarray | np.bool_, message: str) -> None:
        if is_invalid.any():
            frame, line_number = rows[is_invalid.argmax(), :CLASS].astype(int).tolist()
            raise InputError(f"{paths_by_frame[frame]}, line {line_number}: {message}")

    if not len(rows := _read_rows(paths_by_frame)):
        return
    identity_column = _find_identity_column(rows)
    box_start = CLASS + (2 if identity_column == CLASS + 1 else 1)
    duplicate_message = "this track ID occurs twice; give each object its own ID"
    if identity_column is None:
        identity_column = CLASS
        duplicate_message = "a class has two boxes, but no track IDs; give class cx cy w h id"
        builder.notes.append(f"{directory.name} has no track IDs, so each class is one target")
    is_untracked = ~(rows[:, identity_column] >= 0)
    if is_untracked.any():
        builder.notes.append(f"boxes without a track ID, skipped: {is_untracked.sum()}")
    # A box without an ID may be any target, so its frame proves no absence.
    labelled_frames = np.setdiff1d(list(paths_by_frame), rows[is_untracked, FRAME].astype(np.int64))
    rows = rows[~is_untracked]
    rows = rows[rows[:, identity_column].argsort(kind="stable")]
    boxes = rows[:, box_start : box_start + 4].copy()
    reject_rows(
        (abs(boxes) > MAX_NORMALISED_VALUE).any(axis=1) | (boxes[:, 2:] < 0).any(axis=1),
        "the box is not normalised; give its centre and size as fractions of the frame size",
    )
    keys = rows[:, [FRAME, identity_column]]
    reject_rows((np.diff(keys, axis=0, prepend=-1) == 0).all(axis=1), duplicate_message)
    boxes[:, :2] -= boxes[:, 2:] / 2
    boxes *= get_packed_size(builder.frame_source) * 2
    class_names = _read_class_names(next(iter(paths_by_frame.values())).parent)
    identities, starts = np.unique(keys[:, 1], return_index=True)
    for identity, start, stop in zip(identities, starts, [*starts[1:], None], strict=False):
        class_index = int(Counter(rows[start:stop, CLASS].tolist()).most_common(1)[0][0])
        category = class_names.get(class_index, f"class{class_index}")
        frames = rows[start:stop, FRAME].astype(np.int64)
        yield LabelTrack(int(identity), category, frames, boxes[start:stop], labelled_frames)


def _read_class_names(label_directory: Path) -> dict[int, str]:
    """Read the nearest class list, up to the dataset's root above labels/SUBSET/."""
    level_count = 2 if label_directory.parent.name.lower() == "labels" else 1
    directories = label_directory, *label_directory.parents[:level_count]
    paths = (directory / name for directory in directories for name in CLASS_FILE_NAMES)
    if (path := next(filter(Path.is_file, paths), None)) is None:
        return {}
    text = read_text(path, MAX_SETTINGS_BYTES)
    if path.suffix != ".yaml":
        return dict(enumerate(text.strip().splitlines()))
    names = YAML_NAMES.search(text)
    items = [item for item in YAML_ITEM.findall(names[1] if names else "") if item[1]]
    return {int(key or index): name.strip("\"' ") for index, (key, name) in enumerate(items)}
