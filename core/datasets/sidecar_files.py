"""Sidecar files: the scenario files that the annotation editor saves beside a bare video."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from vptz.core.datasets.frame_numbers import CONSECUTIVE, WITH_GAPS, remove_missing_frames
from vptz.core.datasets.ground_truth_files import read_ground_truth
from vptz.core.datasets.scenario_builder import ScenarioBuilder
from vptz.core.datasets.scenario_toml import FILE_NAME, read_listing
from vptz.core.errors import InputError
from vptz.core.limits import MAX_SETTINGS_BYTES
from vptz.core.scenario import SourceSpec
from vptz.core.text_files import read_text, read_toml, resolve_relative_path


def list_sidecar_paths(video_path: Path) -> list[Path]:
    """Return the possible scenario files of `video_path`, in order of preference."""
    directory = video_path if video_path.is_dir() else video_path.parent
    return [directory / FILE_NAME, directory / f"{video_path.stem}.toml"]


def find_sidecar(video_path: Path, source_spec: SourceSpec) -> Path | None:
    """Return the scenario file of `video_path`, unless `source_spec` conflicts with it.

    A file that is not valid TOML is returned too, so that opening it reports the syntax error.
    """
    if source_spec.ground_truth:
        return None
    has_projection = source_spec.projection or source_spec.hfov
    is_flat = source_spec.projection in (None, "flat") if has_projection else None
    paths = list_sidecar_paths(video_path)
    valid_paths = (path for path in paths if is_scenario_file_of(path, video_path, is_flat))
    malformed_paths = (path for path in paths if _is_malformed_sidecar(path, video_path))
    return next(valid_paths, None) or next(malformed_paths, None)


def add_external_ground_truth(source_spec: SourceSpec, builder: ScenarioBuilder) -> None:
    """Add the sequences of `source_spec.ground_truth` to `builder`.

    A nearby scenario file that lists that file supplies `filled_by` and the frame numbering.
    """
    path, source = Path(source_spec.ground_truth or ""), Path(source_spec.source)
    video_path = builder.frame_source.path
    scenario_files = [source, source / FILE_NAME, *list_sidecar_paths(video_path)]
    for directory in dict.fromkeys([path.parent, path.parent.parent, video_path.parent]):
        scenario_files += sorted(directory.glob("*.toml"))
    filled_by: list[str] = []
    numbering = ""
    for scenario_file in dict.fromkeys(scenario_files):
        if _contains_file_name(scenario_file, path) and (
            listing := read_listing(scenario_file, path)
        ):
            filled_by += listing.filled_by
            if is_scenario_file_of(scenario_file, video_path):
                numbering = numbering or listing.frame_numbering
    if numbering == CONSECUTIVE:
        builder.frame_source = remove_missing_frames(builder.frame_source)
    has_numbering = numbering in (CONSECUTIVE, WITH_GAPS)
    for sequence in read_ground_truth(path, builder, [] if has_numbering else None):
        builder.add_sequence(replace(sequence, filled_by=tuple(dict.fromkeys(filled_by))))


def _contains_file_name(scenario_file: Path, path: Path) -> bool:
    """Whether `scenario_file` is a readable .toml file that contains the name of `path`."""
    with suppress(InputError, OSError):
        if scenario_file.suffix.lower() == ".toml":
            return path.name.lower() in read_text(scenario_file, MAX_SETTINGS_BYTES).lower()
    return False


def _is_malformed_sidecar(path: Path, video_path: Path) -> bool:
    """Whether `path` is meant for `video_path`, but is not TOML or lacks the video key."""
    is_named_after_video = path.name != FILE_NAME and path.is_file()
    if not (is_named_after_video or _contains_file_name(path, video_path)):
        return False
    try:
        keys = {key.lower() for key in read_toml(path)}
    except (InputError, OSError):
        return True
    return "sequences" in keys and "video" not in keys


def is_scenario_file_of(scenario_file: Path, video_path: Path, is_flat: bool | None = None) -> bool:
    """Whether `scenario_file` refers to `video_path` and, unless None, matches `is_flat`."""
    try:
        referenced_path, has_flat_projection = read_video_keys(scenario_file)
        return referenced_path.samefile(video_path) and is_flat in (None, has_flat_projection)
    except (InputError, OSError, ValueError):
        return False


def read_video_keys(scenario_file: Path) -> tuple[Path, bool]:
    """Return the scenario file's video path, and whether its projection is flat."""
    values = {key.lower(): value for key, value in read_toml(scenario_file).items()}
    if not values.get("video"):
        raise InputError(f'{scenario_file}: video is missing; add video = "..."')
    referenced_path = resolve_relative_path(scenario_file.parent, str(values["video"]))
    return referenced_path, str(values.get("projection")).strip().lower() == "flat"
