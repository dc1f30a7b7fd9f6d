"""Loading of scenarios from a source specification."""

from dataclasses import replace
from pathlib import Path

from vptz.core.datasets.discovery import find_scenarios
from vptz.core.datasets.projection_builder import build_panorama, list_tagged_options
from vptz.core.datasets.projection_options import PANORAMA_OPTION_NAMES, validate_options
from vptz.core.datasets.scenario_builder import HFOV_RANGE, ScenarioCandidate, collect_problems
from vptz.core.datasets.sidecar_files import add_external_ground_truth
from vptz.core.errors import InputError, ProjectionError
from vptz.core.files import get_absolute_path
from vptz.core.progress import ProgressCallback, ignore_progress
from vptz.core.scenario import Scenario, ScenarioCollection, SourceSpec
from vptz.core.video.loader import check_fps

BUILT_IN_SOURCES = "demo", "suite"


def open_scenarios(
    source_spec: SourceSpec, progress: ProgressCallback = ignore_progress
) -> ScenarioCollection:
    """Open every scenario of `source_spec`. Raise InputError if none opens."""
    return _open_collection(source_spec, None, progress)


def reopen_scenario(source_spec: SourceSpec, name: str) -> Scenario:
    """Open only the scenario `name` of `source_spec`."""
    return _open_collection(source_spec, name, ignore_progress).select_scenario()


def _open_collection(
    source_spec: SourceSpec, selected_name: str | None, progress: ProgressCallback
) -> ScenarioCollection:
    source_spec = _normalize_source_spec(source_spec)
    collection = ScenarioCollection()
    candidates = _find_candidates(source_spec, collection.problems, progress)
    if source_spec.ground_truth and len(candidates) > 1:
        raise InputError(
            f"{source_spec.source} holds {len(candidates)} scenarios; open one to use `truth`"
        )
    if selected_name is not None and candidates:
        candidates = [candidate for candidate in candidates if candidate.name == selected_name]
        collection.problems = []
    projection_error = None
    for index, candidate in enumerate(candidates):
        progress(f"Opening {candidate.name}", index / len(candidates))
        with collect_problems(collection.problems):
            try:
                # A stored run is reopened as it was evaluated, without the projection check.
                scenario = _build_scenario(
                    candidate,
                    source_spec,
                    collection.problems,
                    check_projection=selected_name is None,
                )
            except ProjectionError as error:
                projection_error = error
                raise
            collection.scenarios.append(scenario)
    if projection_error and len(candidates) == 1:
        raise projection_error  # the window offers its options
    if not collection.scenarios:
        not_found_message = (
            f"{source_spec.source} has no scenario {selected_name}; `vptz info` lists its scenarios"
        )
        raise InputError(collection.problems[0] if collection.problems else not_found_message)
    if any(scenario.sequences for scenario in collection.scenarios):
        collection.problems += [
            f"{scenario.frame_source.path} has no ground truth; annotate it in `vptz view`"
            for scenario in collection.scenarios
            if not scenario.sequences
        ]
    return collection


def _normalize_source_spec(source_spec: SourceSpec) -> SourceSpec:
    """Validate the options, and return a copy with absolute paths."""
    check_fps(source_spec.fps)
    minimum, maximum = HFOV_RANGE
    if source_spec.hfov is not None and not minimum <= source_spec.hfov <= maximum:
        raise InputError(
            f"`hfov` must be in [{minimum:g}, {maximum:g}] degrees, got {source_spec.hfov:g}"
        )
    source_spec = validate_options(source_spec)
    source = (
        source_spec.source
        if source_spec.source in BUILT_IN_SOURCES
        else str(get_absolute_path(source_spec.source))
    )
    ground_truth = (
        str(get_absolute_path(source_spec.ground_truth)) if source_spec.ground_truth else None
    )
    return replace(source_spec, source=source, ground_truth=ground_truth)


def _find_candidates(
    source_spec: SourceSpec, problems: list[str], progress: ProgressCallback
) -> list[ScenarioCandidate]:
    path, candidates = Path(source_spec.source), []
    if source_spec.source in BUILT_IN_SOURCES:
        from vptz.core.synthetic.builtin import get_builtin_directory

        path = get_builtin_directory(source_spec.source, progress)
    with collect_problems(problems):
        candidates = find_scenarios(path, problems, source_spec)
    if source_spec.source in BUILT_IN_SOURCES and len(candidates) == 1:
        return [replace(candidates[0], name=source_spec.source)]  # not the cache directory's name
    return candidates


def _build_scenario(
    candidate: ScenarioCandidate,
    source_spec: SourceSpec,
    problems: list[str],
    check_projection: bool,
) -> Scenario:
    builder = candidate.open_frames(source_spec)
    options = builder.source_spec or source_spec
    if builder.projection.is_flat:
        builder.notes += [
            f"`{name}` is ignored: the scenario is flat"
            for name in PANORAMA_OPTION_NAMES
            if getattr(options, name) is not None
        ]
    else:
        builder.projection = build_panorama(
            options, builder.frame_source, builder.notes, check_projection
        )
    projection = builder.projection.name
    if source_spec.projection not in (None, projection):
        builder.notes.append(f"`projection` is ignored: the scenario's projection is {projection}")
    timestamps = builder.frame_source.timestamps
    if source_spec.fps and abs(timestamps[-1] * source_spec.fps - (len(timestamps) - 1)) > 0.5:
        builder.notes.append("`fps` is ignored: a video has its own timestamps")
    if source_spec.ground_truth:
        add_external_ground_truth(source_spec, builder)
    else:
        candidate.add_sequences(builder)
    if builder.problems and not builder.sequences:
        problems += builder.problems[:-1]
        raise InputError(builder.problems[-1])
    problems += builder.problems
    tagged_options = list_tagged_options(builder.frame_source, builder.projection.is_flat)
    remedies = [f'`{k}="{v}"`' for k, v in tagged_options.items() if getattr(options, k) is None]
    if remedies and builder.sequences:
        builder.notes.append(
            "the ground truth is read on the footage as tagged; if it was made for vptz 0.4.0, "
            f"which ignored tags, set {' and '.join(remedies)}"
        )
    notes = tuple(dict.fromkeys([*builder.frame_source.notes, *builder.notes]))
    sequences = tuple(
        replace(sequence, projection=builder.projection) for sequence in builder.sequences.values()
    )
    return Scenario(
        candidate.name, source_spec, builder.frame_source, sequences, builder.projection, notes
    )
