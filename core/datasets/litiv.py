"""The LITIV virtual PTZ dataset: a root directory, a test set or a scenario directory."""

import math
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from vptz.core.datasets.litiv_ground_truth import YAML_SUFFIXES, read_litiv_ground_truth
from vptz.core.datasets.opencv_yaml import YamlDocument
from vptz.core.datasets.record_validation import build_sequence
from vptz.core.datasets.scenario_builder import (
    SECONDARY_SUFFIXES,
    ScenarioBuilder,
    ScenarioCandidate,
    collect_problems,
    filter_videos,
    list_entries,
)
from vptz.core.errors import InputError
from vptz.core.limits import MAX_SETTINGS_BYTES
from vptz.core.projections import EQUIRECTANGULAR
from vptz.core.scenario import SourceSpec
from vptz.core.text_files import resolve_relative_path
from vptz.core.video.frame_files import expand_frame_pattern, get_natural_sort_key
from vptz.core.video.image_sequence import open_images
from vptz.core.video.loader import open_frame_source

DEFAULT_FPS = 16.0
ATTRIBUTE_CODES = {
    "articulated_objects": "AO",
    "cluttered_background": "CB",
    "distractors": "DIS",
    "fast_motion": "FM",
    "illumination_variation": "IV",
    "low_resolution": "LR",
    "occlusion": "OCC",
}


@dataclass(frozen=True)
class LitivTestCase:
    """An entry of a test set. Equality compares only the ground-truth path and the frame range."""

    name: str = field(compare=False)
    video_path: Path = field(compare=False)
    ground_truth_path: Path
    mask: Path | None = field(default=None, compare=False)
    first_frame: float = 0
    last_frame: float = math.inf
    attributes: tuple[str, ...] = field(default=(), compare=False)


def find_in_root(
    test_set_directory: Path, problems: list[str], selected_file: Path | None = None
) -> list[ScenarioCandidate]:
    """Return candidates for the tests of `selected_file`, else of all.yml, else of every set."""
    files = {file.stem.lower(): file for file in _list_yaml_files(test_set_directory)}
    selected_files = [files["all"]] if "all" in files else list(files.values())
    if selected_file:
        selected_files = [selected_file]
    test_sets = {}
    attribute_files = [files[name] for name in ATTRIBUTE_CODES if name in files]
    for file in dict.fromkeys(selected_files + attribute_files):
        with collect_problems(problems):
            test_sets[file] = _read_test_set(file)
    attributes: dict[LitivTestCase | tuple[str, Path], set[str]] = defaultdict(set)
    for file, tests in test_sets.items():
        if code := ATTRIBUTE_CODES.get(file.stem.lower()):
            for test in tests:
                attributes[test].add(code)
                attributes[test.name, test.ground_truth_path].add(code)
    tests_by_video: dict[Path, dict[tuple[str, LitivTestCase], LitivTestCase]] = defaultdict(dict)
    for file in selected_files:
        for test in test_sets.get(file, ()):
            codes = tuple(sorted(attributes[test.name, test.ground_truth_path] or attributes[test]))
            tests_by_video[test.video_path][test.name, test] = replace(test, attributes=codes)
    candidates = [
        _create_candidate(video_path, list(tests.values()))
        for video_path, tests in tests_by_video.items()
    ]
    return sorted(candidates, key=lambda candidate: get_natural_sort_key(candidate.name))


def find_in_scenario(
    directory: Path, entries: dict[str, Path], problems: list[str]
) -> list[ScenarioCandidate]:
    """Use the scenario's tests in the root's test sets or, if there are none, every file in gt/."""
    ground_truth_paths = _list_yaml_files(entries["gt"])
    if ground_truth_paths and (directory.parent / "testsets").is_dir():
        candidates = find_in_root(directory.parent / "testsets", problems)
        if matching := [candidate for candidate in candidates if candidate.path == directory]:
            return matching
    video_path = directory / "frames" / "%06d.jpg"
    tests = [LitivTestCase(path.stem, video_path, path) for path in ground_truth_paths]
    return [_create_candidate(video_path, tests)] if tests else []


def _list_yaml_files(directory: Path) -> list[Path]:
    entries = list_entries(directory) if directory.is_dir() else {}
    names = sorted(
        (name for name in entries if name.endswith(YAML_SUFFIXES)), key=get_natural_sort_key
    )
    return [entries[name] for name in names]


def _read_test_set(path: Path) -> list[LitivTestCase]:
    root, tests = path.parent.parent, []
    for entry in YamlDocument(path, MAX_SETTINGS_BYTES).iter_entries("test_set"):
        video_path, ground_truth_path, mask = (
            resolve_relative_path(root, entry.get_string(f"input_{key}_path", default).lstrip("/"))
            for key, default in (("scenario", None), ("gtseq", None), ("target_mask", ""))
        )
        name = entry.get_string("test_name", ground_truth_path.stem)
        first_frame = entry.get_number("init_frame_idx", "0")
        last_frame = entry.get_number("last_frame_idx", "-1")
        frame_range = first_frame, last_frame if last_frame >= 0 else math.inf
        tests.append(LitivTestCase(name, video_path, ground_truth_path, mask, *frame_range))
    if not tests:
        raise InputError(f"{path} has no test_set; if it is ground truth, pass it with `truth`")
    return tests


def _create_candidate(video_path: Path, tests: list[LitivTestCase]) -> ScenarioCandidate:
    is_frame_pattern = "%" in video_path.name and video_path.parent.name.lower() == "frames"
    directory = video_path.parent.parent if is_frame_pattern else video_path.parent
    open_frames = partial(_open_frames, video_path, directory)
    return ScenarioCandidate(directory.name, directory, open_frames, partial(_add_sequences, tests))


def _open_frames(video_path: Path, directory: Path, source_spec: SourceSpec) -> ScenarioBuilder:
    fps = source_spec.fps or DEFAULT_FPS
    if names := expand_frame_pattern(video_path):
        return ScenarioBuilder(
            open_images(video_path.parent, names, fps, stereo=source_spec.stereo)
        )
    if not video_path.exists() and directory.is_dir():
        # The dataset is distributed as videos or as frames, regardless of the test set's path.
        entries = list_entries(directory)
        videos = [v for v in filter_videos(entries) if v.suffix.lower() not in SECONDARY_SUFFIXES]
        video_path = videos[0] if len(videos) == 1 else entries.get("frames", video_path)
    return ScenarioBuilder(open_frame_source(video_path, fps, source_spec.stereo))


def _add_sequences(tests: list[LitivTestCase], builder: ScenarioBuilder) -> None:
    for test in tests:
        with collect_problems(builder.problems):
            table = read_litiv_ground_truth(test.ground_truth_path, builder.frame_count)
            frames = table.values[:, 0]
            table = table.select_rows((frames >= test.first_frame) & (frames <= test.last_frame))
            sequence = build_sequence(test.name, table, builder.frame_count, EQUIRECTANGULAR)
            mask = test.mask if test.mask and test.mask.is_file() else None
            builder.add_sequence(replace(sequence, attributes=test.attributes, mask=mask))
