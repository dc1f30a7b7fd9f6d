"""Discovery of the scenarios under a path, without decoding any frame."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from vptz.core.datasets import flat_benchmarks, litiv, scenario_toml, vot360
from vptz.core.datasets.benchmark_conventions import GROUND_TRUTH_NAME
from vptz.core.datasets.ground_truth_files import EXPORT_SUFFIXES, read_ground_truth
from vptz.core.datasets.label_exports import LabelledVideo, find_labelled_videos
from vptz.core.datasets.litiv_ground_truth import YAML_SUFFIXES
from vptz.core.datasets.scenario_builder import (
    SECONDARY_SUFFIXES,
    ScenarioBuilder,
    ScenarioCandidate,
    collect_problems,
    filter_videos,
    list_entries,
    make_unique_name,
)
from vptz.core.datasets.sidecar_files import find_sidecar, read_video_keys
from vptz.core.errors import InputError
from vptz.core.limits import MAX_SEARCH_DEPTH
from vptz.core.projections.equirectangular import FULL_SPHERE
from vptz.core.scenario import SourceSpec
from vptz.core.video.frame_files import (
    DIGITS,
    get_natural_sort_key,
    is_image_name,
    list_frame_files,
)
from vptz.core.video.loader import open_frame_source


def find_scenarios(
    path: Path, problems: list[str], source_spec: SourceSpec | None = None
) -> list[ScenarioCandidate]:
    """Return the candidates under `path`, with unique names, and append errors to `problems`.

    With `source_spec`, a bare video uses its sidecar scenario file.
    """
    search = _ScenarioSearch(problems, source_spec)
    if path.is_dir():
        candidates = search.search_root(path)
    elif path.is_file():
        candidates = search.search_file(path)
    else:
        raise InputError(f"{path}: no such file or directory; check the path, or use demo")
    if not candidates and not problems:
        raise InputError(
            f"{path} holds no scenario.toml, known dataset, video or frames; check the path"
        )
    return _make_names_unique(candidates)


@dataclass
class _ScenarioSearch:
    problems: list[str]
    source_spec: SourceSpec | None
    scenario_files: list[Path] = field(default_factory=list)
    # Videos and directories of frames that belong to no dataset, with the message for each.
    unannotated_videos: dict[Path, str] = field(default_factory=dict)

    def search_file(self, path: Path) -> list[ScenarioCandidate]:
        suffix = path.suffix.lower()
        if suffix == ".toml":
            return [scenario_toml.create_candidate(path)]
        if suffix in YAML_SUFFIXES:
            return litiv.find_in_root(path.parent, self.problems, selected_file=path)
        if path.name.lower() == "label.json" or GROUND_TRUTH_NAME.fullmatch(path.name):
            return self._find_data_set(path.parent, list_entries(path.parent))
        if suffix in EXPORT_SUFFIXES:
            labelled_videos = find_labelled_videos(path.parent, list_entries(path.parent))
            if matches := [video for video in labelled_videos if video.label_path == path]:
                return list(map(_create_labelled_candidate, matches))
        if suffix in (".csv", ".txt", ".tsv", *EXPORT_SUFFIXES):
            raise InputError(
                f"{path} is not a video; open the video, and pass this file with `truth`"
            )
        return [self._create_video_candidate(path.stem, path)]

    def search_root(self, root: Path) -> list[ScenarioCandidate]:
        entries = list_entries(root)
        if candidates := self._find_data_set(root, entries):
            return candidates
        candidates, entries = self._search_label_exports(root, entries)
        candidates += self._search_subdirectories(entries, MAX_SEARCH_DEPTH)
        if candidates:
            candidates += self._search_videos(root, entries)
        elif _has_frames(root, entries):
            return [self._create_video_candidate(root.name, root)]
        else:
            candidates = [
                self._create_video_candidate(name, video)
                for video, name in _get_video_names(entries).items()
            ]
        self._report_unannotated_videos()
        return candidates

    def _find_data_set(self, directory: Path, entries: dict[str, Path]) -> list[ScenarioCandidate]:
        if scenario_toml.FILE_NAME in entries:
            self.scenario_files.append(entries[scenario_toml.FILE_NAME])
            return [scenario_toml.create_candidate(entries[scenario_toml.FILE_NAME])]
        if "testsets" in entries or directory.name.lower() == "testsets":
            return litiv.find_in_root(entries.get("testsets", directory), self.problems)
        if "label.json" in entries:
            return [vot360.create_candidate(directory, entries)]
        if "data_seq" in entries and "anno" in entries:
            return flat_benchmarks.find_uav123(entries, self.problems)
        candidate = flat_benchmarks.find_otb(directory, entries) or flat_benchmarks.find_mot(
            directory, entries
        )
        if candidate:
            return [candidate]
        return litiv.find_in_scenario(directory, entries, self.problems) if "gt" in entries else []

    def _search_label_exports(
        self, directory: Path, entries: dict[str, Path]
    ) -> tuple[list[ScenarioCandidate], dict[str, Path]]:
        """Return the labelled footage, and the other entries. A sidecar file takes precedence."""
        videos = [
            video
            for video in find_labelled_videos(directory, entries)
            if not (self.source_spec and find_sidecar(video.video_path, self.source_spec))
        ]
        used_paths = {
            path for video in videos for path in (video.video_path, video.video_path.parent)
        }
        other_entries = {name: path for name, path in entries.items() if path not in used_paths}
        return list(map(_create_labelled_candidate, videos)), other_entries

    def _search_subdirectories(
        self, entries: dict[str, Path], depth: int
    ) -> list[ScenarioCandidate]:
        candidates = []
        for name in sorted(entries, key=get_natural_sort_key):
            with collect_problems(self.problems):
                if entries[name].is_dir() and not _is_symlink_cycle(entries[name]):
                    candidates += self._search_directory(entries[name], depth - 1)
        return candidates

    def _search_directory(self, directory: Path, depth: int) -> list[ScenarioCandidate]:
        entries = list_entries(directory)
        if candidates := self._find_data_set(directory, entries):
            return candidates
        is_result_directory = "summary.csv" in entries and "runs" in entries
        if is_result_directory or "pyvenv.cfg" in entries or directory.name == "node_modules":
            return []
        candidates, entries = self._search_label_exports(directory, entries)
        candidates += self._search_videos(directory, entries)
        if depth:
            return candidates + self._search_subdirectories(entries, depth)
        if any(path.is_dir() for path in entries.values()):
            self.problems.append(
                f"{directory} is {MAX_SEARCH_DEPTH} levels deep, the limit, so its subdirectories "
                "are not searched; open it directly"
            )
        return candidates

    def _search_videos(self, directory: Path, entries: dict[str, Path]) -> list[ScenarioCandidate]:
        """Among other scenarios, a video or frame directory needs a sidecar file to be listed."""
        if _has_frames(directory, entries):
            frame_names = list_frame_files(directory)[0]
            is_series = len(frame_names) > 1 and all(map(DIGITS.search, frame_names))
            names = {directory: directory.name} if is_series else {}
        else:
            names = _get_video_names(entries)
        candidates = []
        for video_path, name in names.items():
            if self.source_spec and find_sidecar(video_path, self.source_spec):
                candidates.append(self._create_video_candidate(name, video_path))
            else:
                self._add_unannotated_video(video_path)
        return candidates

    def _add_unannotated_video(self, video_path: Path) -> None:
        self.unannotated_videos.setdefault(
            video_path, f"{video_path} has no ground truth; add it, or open this path with `truth`"
        )

    def _report_unannotated_videos(self) -> None:
        """Report the unannotated videos, except those that a scenario file elsewhere refers to."""
        referenced_paths = set()
        for path in self.scenario_files if self.unannotated_videos else ():
            with suppress(InputError, OSError, ValueError):  # reported when the scenario is opened
                referenced_paths.add(read_video_keys(path)[0].resolve())
        for video_path, problem in self.unannotated_videos.items():
            if video_path.resolve() not in referenced_paths:
                self.problems.append(problem)

    def _create_video_candidate(self, name: str, video_path: Path) -> ScenarioCandidate:
        """Keep `name` even with a sidecar file, because stored runs refer to it."""
        if self.source_spec and (sidecar := find_sidecar(video_path, self.source_spec)):
            return replace(scenario_toml.create_candidate(sidecar), name=name, path=video_path)
        return ScenarioCandidate(name, video_path, partial(_open_bare_video, video_path))


def _create_labelled_candidate(video: LabelledVideo) -> ScenarioCandidate:
    def add_sequences(builder: ScenarioBuilder) -> None:
        for sequence in read_ground_truth(video.label_path, builder):
            builder.add_sequence(sequence)

    open_frames = partial(_open_bare_video, video.video_path)
    return ScenarioCandidate(video.name, video.video_path, open_frames, add_sequences)


def _is_symlink_cycle(directory: Path) -> bool:
    return directory.is_symlink() and any(map(directory.samefile, directory.parents))


def _get_video_names(entries: dict[str, Path]) -> dict[Path, str]:
    """Name each video by its stem. A preview that shares its stem keeps its suffix."""
    videos = filter_videos(entries)
    stem_counts = Counter(video.stem for video in videos)
    return {
        video: video.name
        if stem_counts[video.stem] > 1 and video.suffix.lower() in SECONDARY_SUFFIXES
        else video.stem
        for video in videos
    }


def _has_frames(directory: Path, entries: dict[str, Path]) -> bool:
    """Frames take precedence over a video made of them, but one thumbnail per video does not."""
    if not any(map(is_image_name, entries)):
        return False
    video_count = len(filter_videos(entries))
    return (
        not video_count
        or sum(is_image_name(path.name) for path in directory.iterdir()) > video_count
    )


def _open_bare_video(path: Path, source_spec: SourceSpec) -> ScenarioBuilder:
    fps = source_spec.fps or flat_benchmarks.read_frame_directory_fps(path)
    frame_source = open_frame_source(path, fps, source_spec.stereo, source_spec.projection)
    if source_spec.projection == "flat" or (source_spec.hfov and not source_spec.projection):
        return ScenarioBuilder.from_flat_source(frame_source, source_spec.hfov)
    builder = ScenarioBuilder(frame_source)
    tags = frame_source.tags.spherical
    is_full_sphere = tags.projection in (None, "equirectangular") and tags.coverage == FULL_SPHERE
    is_stated = source_spec.projection or source_spec.coverage
    if is_full_sphere and not is_stated and frame_source.width != 2 * frame_source.height:
        builder.notes.append(
            f"{frame_source.width}x{frame_source.height} is not 2:1, so it is stretched over "
            'the whole sphere; if it is not a panorama, set `projection="flat"`, and if it is a '
            "partial one, `coverage`"
        )
    return builder


def _make_names_unique(candidates: list[ScenarioCandidate]) -> list[ScenarioCandidate]:
    """Prefix duplicate names with the parent directory's name, then append a number."""
    name_counts = Counter(candidate.name for candidate in candidates)
    candidates_by_name: dict[str, ScenarioCandidate] = {}
    for candidate in candidates:
        stem = candidate.name or "scenario"
        if name_counts[candidate.name] > 1:
            stem = f"{candidate.path.parent.name}-{stem}"
        name = make_unique_name(stem, candidates_by_name)
        candidates_by_name[name] = replace(candidate, name=name)
    return list(candidates_by_name.values())
