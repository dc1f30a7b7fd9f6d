"""Flat benchmarks: OTB and its relatives (LaSOT, GOT-10k, VOT, UAV123), and MOT Challenge."""

import re
from functools import partial
from pathlib import Path

from vptz.core.datasets.benchmark_conventions import GROUND_TRUTH_NAME, is_uav123_10fps
from vptz.core.datasets.ground_truth_files import (
    build_per_frame_sequence,
    is_mot_table,
    read_ground_truth,
    reject_normalised_boxes,
)
from vptz.core.datasets.headers import BOX_COLUMNS
from vptz.core.datasets.numeric_table import read_table
from vptz.core.datasets.scenario_builder import (
    ScenarioBuilder,
    ScenarioCandidate,
    collect_problems,
    list_entries,
)
from vptz.core.errors import InputError
from vptz.core.limits import FPS_RANGE, MAX_SETTINGS_BYTES
from vptz.core.scenario import SourceSpec
from vptz.core.text_files import read_text, resolve_relative_path
from vptz.core.video.frame_files import get_natural_sort_key
from vptz.core.video.loader import open_frame_source

FRAME_DIRECTORY_NAMES = "img", "color", "img1"
# By metadata file (MOT Challenge, GOT-10k, VOT), the key of the frame rate.
FPS_KEYS = {"seqinfo.ini": "frameRate", "meta_info.ini": "anno_fps", "sequence": "fps"}


def find_otb(directory: Path, entries: dict[str, Path]) -> ScenarioCandidate | None:
    ground_truth_paths = [entries[name] for name in entries if GROUND_TRUTH_NAME.fullmatch(name)]
    if not ground_truth_paths:
        return None
    names = {
        path: "-".join([directory.name, *re.findall("[0-9]+", path.name)])
        for path in ground_truth_paths
    }
    open_frames = partial(_open_frames, directory, entries)
    return ScenarioCandidate(
        directory.name, directory, open_frames, partial(_add_otb_sequences, names)
    )


def find_mot(directory: Path, entries: dict[str, Path]) -> ScenarioCandidate | None:
    if "gt" not in entries or not ("img1" in entries or "seqinfo.ini" in entries):
        return None

    def add_sequences(builder: ScenarioBuilder) -> None:
        for sequence in read_ground_truth(entries["gt"] / "gt.txt", builder):
            builder.add_sequence(sequence)

    return ScenarioCandidate(
        directory.name, directory, partial(_open_frames, directory, entries), add_sequences
    )


def find_uav123(entries: dict[str, Path], problems: list[str]) -> list[ScenarioCandidate]:
    """Return a candidate per data_seq/SET/NAME, annotated by anno/SET/NAME[_N].txt."""
    candidates = []
    for subset in filter(Path.is_dir, list_entries(entries["data_seq"]).values()):
        annotation_directory = entries["anno"] / subset.name
        ground_truth_paths = sorted(
            annotation_directory.glob("*.txt"), key=lambda path: get_natural_sort_key(path.name)
        )
        fps = 10.0 if is_uav123_10fps(subset) else 30.0
        for directory in filter(Path.is_dir, list_entries(subset).values()):
            names = {
                path: path.stem
                for path in ground_truth_paths
                if re.sub("_[0-9]+$", "", path.stem) == directory.name
            }
            if names:
                open_frames = partial(_open_frames, directory, {}, default_fps=fps)
                add_sequences = partial(_add_otb_sequences, names)
                candidates.append(
                    ScenarioCandidate(directory.name, directory, open_frames, add_sequences)
                )
            else:
                problems.append(
                    f"{directory} has no ground truth; add it to {annotation_directory}"
                )
    return sorted(candidates, key=lambda candidate: get_natural_sort_key(candidate.name))


def read_frame_directory_fps(path: Path) -> float | None:
    """Return the frame rate that a benchmark states for the frame directory `path`, if any."""
    for directory in (path, path.parent) if path.is_dir() else ():
        entries = {name: directory / name for name in FPS_KEYS if (directory / name).is_file()}
        entries |= {name: directory / name for name in FRAME_DIRECTORY_NAMES if name == path.name}
        is_described = path in (directory, _find_frame_directory(directory, entries))
        if is_described and (fps := _read_fps(entries)):
            return fps
    return None


def _open_frames(
    directory: Path,
    entries: dict[str, Path],
    source_spec: SourceSpec,
    default_fps: float | None = None,
) -> ScenarioBuilder:
    fps = source_spec.fps or _read_fps(entries) or default_fps
    return ScenarioBuilder.from_flat_source(
        open_frame_source(_find_frame_directory(directory, entries), fps, source_spec.stereo),
        source_spec.hfov,
    )


def _find_frame_directory(directory: Path, entries: dict[str, Path]) -> Path:
    configured_name = _read_setting(entries.get("seqinfo.ini"), "imDir")
    if configured_name and (path := resolve_relative_path(directory, configured_name)).is_dir():
        return path
    return next((entries[name] for name in FRAME_DIRECTORY_NAMES if name in entries), directory)


def _read_fps(entries: dict[str, Path]) -> float | None:
    for name, key in FPS_KEYS.items():
        if text := _read_setting(entries.get(name), key):
            match = re.fullmatch(r"([0-9]+(?:[.,][0-9]*)?) *(?:hz|fps)?", text, re.IGNORECASE)
            if match and FPS_RANGE[0] <= (fps := float(match[1].replace(",", "."))) <= FPS_RANGE[1]:
                return fps
            raise InputError(
                f"{entries[name]}: {key} is {text[:30]!r}, not a frame rate; "
                "correct it, or set `fps`"
            )
    return None


def _read_setting(path: Path | None, key: str) -> str | None:
    """Return the value of `key = value` or `key: value`, without quotes or a trailing comment."""
    text = read_text(path, MAX_SETTINGS_BYTES) if path and path.is_file() else ""
    match = re.search(
        rf"^[^\S\n]*+{key}[^\S\n]*+[=:]([^#;\n]*)", text, re.IGNORECASE | re.MULTILINE
    )
    return match[1].strip().strip("\"'") if match else None


def _add_otb_sequences(names_by_path: dict[Path, str], builder: ScenarioBuilder) -> None:
    for path, name in names_by_path.items():
        with collect_problems(builder.problems):
            if len(names_by_path) > 1 and not read_text(path).strip():
                continue  # OTB's Human4 has an empty file for its first target
            table = read_table(path, [BOX_COLUMNS], remedy="give a row of x,y,w,h for each frame")
            if table.values.shape[1] == 8 and is_mot_table(table, builder.frame_count):
                reject_normalised_boxes(table, table.values[:, 2:6])
                raise InputError(f"{path} has MOT rows, not polygons; pass it with `truth`")
            builder.add_sequence(build_per_frame_sequence(name, table, builder))
