"""Choice of the paths that a scenario's annotation is saved to."""

import re
from itertools import count
from pathlib import Path

from vptz.core.datasets.discovery import find_scenarios
from vptz.core.datasets.loader import BUILT_IN_SOURCES
from vptz.core.datasets.scenario_builder import list_entries
from vptz.core.datasets.scenario_toml import FILE_NAME
from vptz.core.datasets.sidecar_files import (
    find_sidecar,
    is_scenario_file_of,
    list_sidecar_paths,
)
from vptz.core.errors import InputError
from vptz.core.scenario import Scenario

MAX_SEARCHED_DIRECTORIES = 20
RESERVED_STEM = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)  # by Windows


def find_scenario_file(scenario: Scenario) -> Path | None:
    """Return the file that defines the sequences; None for a built-in, which is only cached."""
    source = Path(scenario.source_spec.source)
    if scenario.source_spec.source in BUILT_IN_SOURCES or scenario.source_spec.ground_truth:
        return None
    if not source.is_dir():
        is_scenario_file = source.suffix.lower() == ".toml"
        return source if is_scenario_file else find_sidecar(source, scenario.source_spec)
    candidates = find_scenarios(source, [], scenario.source_spec)
    path = next(
        (candidate.path for candidate in candidates if candidate.name == scenario.name), None
    )
    if path is None:
        return None
    scenario_file = list_entries(path).get(FILE_NAME) if path.is_dir() else None
    return scenario_file or find_sidecar(path, scenario.source_spec)


def is_opened_through_sidecar(scenario: Scenario, scenario_file: Path | None) -> bool:
    """Whether the source is a video or images, and `scenario_file` is its sidecar file."""
    is_standalone = Path(scenario.source_spec.source).suffix.lower() != ".toml"
    return is_standalone and scenario_file in list_sidecar_paths(scenario.frame_source.path)


def find_existing_sidecar(scenario: Scenario) -> Path | None:
    """Return the adjacent scenario file of a frame source that was opened without one."""
    return next(
        (path for path in _list_candidate_paths(scenario) if matches_scenario(path, scenario)),
        None,
    )


def choose_sidecar_path(scenario: Scenario) -> Path | None:
    """Return an unused sidecar path; None for a dataset, whose directories are not modified."""
    paths = _list_candidate_paths(scenario)
    if paths and _contains_other_scenarios(paths[0].parent, scenario.frame_source.path):
        del paths[0]  # a scenario.toml would exclude the other scenarios from discovery
    return next((path for path in paths if not path.exists()), None)


def matches_scenario(path: Path, scenario: Scenario) -> bool:
    """Whether the scenario file at `path` has the frame source and projection of `scenario`."""
    return is_scenario_file_of(path, scenario.frame_source.path, scenario.projection.is_flat)


def choose_ground_truth_path(directory: Path, name: str, pending_paths: list[Path]) -> Path:
    """Return an unused CSV path whose name is valid on every operating system."""
    stem = "-".join(re.findall(r"\w+", name))[:50] or "target"
    stem += "-boxes" * bool(RESERVED_STEM.fullmatch(stem))
    existing_paths = directory.iterdir() if directory.is_dir() else ()
    used_names = {path.name.casefold() for path in (*existing_paths, *pending_paths)}
    names = (f"{stem}-{number}.csv" if number > 1 else f"{stem}.csv" for number in count(1))
    return directory / next(name for name in names if name.casefold() not in used_names)


def _list_candidate_paths(scenario: Scenario) -> list[Path]:
    source_spec, source_path = scenario.source_spec, scenario.frame_source.path
    is_standalone = source_spec.source not in BUILT_IN_SOURCES and (
        source_spec.ground_truth or not scenario.sequences
    )
    if not (
        is_standalone and source_path.is_relative_to(source_spec.source) and source_path.exists()
    ):
        return []
    return list_sidecar_paths(source_path)


def _contains_other_scenarios(directory: Path, source_path: Path) -> bool:
    if sum(path.is_dir() for path in list_entries(directory).values()) > MAX_SEARCHED_DIRECTORIES:
        return True
    try:
        return any(candidate.path != source_path for candidate in find_scenarios(directory, []))
    except InputError:
        return False
