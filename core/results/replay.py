"""Recompute a stored run on its scenario, without executing the tracker's code."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from vptz.core.datasets.loader import BUILT_IN_SOURCES, open_scenarios, reopen_scenario
from vptz.core.datasets.projection_options import (
    PANORAMA_OPTION_NAMES,
    UNTAGGED_SPHERE,
    UNTAGGED_STEREO,
)
from vptz.core.datasets.scenario_builder import convert_to_stored_pixels
from vptz.core.errors import InputError
from vptz.core.ground_truth import TargetSequence
from vptz.core.metrics import IDENTITY_METRICS
from vptz.core.projections import EQUIRECTANGULAR
from vptz.core.results.network_run import FRAME_COUNT_KEYS, attach_commands, compute_network_metrics
from vptz.core.results.record import RunRecord, RunSpec
from vptz.core.results.tables import build_step_row
from vptz.core.scenario import Scenario
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.identity import hash_sequences
from vptz.core.simulation.run_metrics import compute_run_metrics, sample_poses

TOLERANCE = 1e-7  # math libraries differ in the last digits of trigonometric functions
_REMEDY = "restore it, or evaluate again"


def reopen_run(spec: RunSpec, scenario: Scenario | None = None) -> tuple[Scenario, Episode]:
    """Rebuild a run's episode. Raise InputError if its video or ground truth has changed.

    Pass `scenario` if it is already open, or has moved.
    """
    scenario = scenario or reopen_scenario(spec.source_spec, spec.name_in_source)
    scenario = undo_unused_tags(spec, scenario)
    frame_source, source = scenario.frame_source, spec.source_spec.source
    # Generated video differs between encoders and OpenGL drivers; its ground truth identifies it.
    is_generated = source in BUILT_IN_SOURCES and source == scenario.source_spec.source
    fingerprint = spec.projection.extend_fingerprint(frame_source.get_fingerprint())
    if not is_generated and fingerprint != spec.footage_fingerprint:
        raise InputError(f"{frame_source.path} is not the video that this run used; {_REMEDY}")
    projection = spec.projection
    sequence = next((s for s in scenario.sequences if s.name == spec.sequence), None)
    if spec.drawn_box:
        frames, records = np.array([spec.drawn_box[0]]), np.array([spec.drawn_box[1]])
        sequence = TargetSequence(spec.sequence, frames, records, projection=projection)
    elif sequence and _ignores_pixel_aspect(spec, scenario):
        sequence = replace(convert_to_stored_pixels(sequence, frame_source), projection=projection)
    if sequence is None or sequence.compute_fingerprint() != spec.ground_truth_fingerprint:
        raise InputError(f"{source}: the ground truth of {spec.sequence} has changed; {_REMEDY}")
    sequences = () if _ignores_pixel_aspect(spec, scenario) else scenario.sequences
    if projection != scenario.projection:
        scenario = replace(scenario, projection=projection)
    timestamps = frame_source.timestamps
    return scenario, Episode(sequence, timestamps, spec.settings, spec.last_frame, sequences)


def has_changed_targets(spec: RunSpec, episode: Episode) -> bool:
    """Whether the scenario's other targets, or its absences, differ from those of the run."""
    return spec.targets_fingerprint not in ("", hash_sequences(episode.scenario_sequences))


def undo_unused_tags(spec: RunSpec, scenario: Scenario) -> Scenario:
    """Reopen `scenario` without the tags that the run ignored, as one of version 0.4.0 did."""
    frame_source, options = scenario.frame_source, dict[str, Any]()
    if spec.projection == EQUIRECTANGULAR and scenario.projection.get_parameters():
        options |= dict.fromkeys(PANORAMA_OPTION_NAMES) | UNTAGGED_SPHERE
    if frame_source.tags.eye:
        fingerprint = spec.projection.extend_fingerprint(frame_source.get_fingerprint())
        options |= UNTAGGED_STEREO if fingerprint != spec.footage_fingerprint else {}
    if not options:
        return scenario
    return reopen_scenario(replace(scenario.source_spec, **options), scenario.name)


def reopen_moved_run(spec: RunSpec, source: str) -> tuple[Scenario, Episode]:
    """Like `reopen_run`, for a scenario that is now at `source` and may have been renamed."""
    collection = open_scenarios(replace(spec.source_spec, source=source))
    name = spec.name_in_source if len(collection.scenarios) > 1 else None
    return reopen_run(spec, collection.select_scenario(name))


def find_mismatches(record: RunRecord, episode: Episode) -> Iterator[str]:
    """Recompute the run from its tracker outputs, and yield each difference from `record`."""
    if record.commands is not None:
        yield from _find_network_mismatches(record, attach_commands(episode, record))
        return
    metadata = record.metadata
    steps, state = episode.replay_outputs([step.output for step in record.steps])
    for index, (stored, recomputed) in enumerate(zip(record.steps, steps, strict=False)):
        yield from _compare_rows(
            f"step {index}", build_step_row(stored), build_step_row(recomputed)
        )
    if len(steps) < len(record.steps):
        yield f"the run ends after {len(steps)} steps, but {len(record.steps)} are recorded"
    elif metadata.status == "ok" and not episode.is_over(state):
        yield f"the record ends before frame {state.frame}, but the last is {episode.last_frame}"
    poses = sample_poses(episode, steps)
    yield from _compare_poses(record, poses)
    metrics = compute_run_metrics(episode, steps, metadata.failed_at, poses)
    if has_changed_targets(metadata.spec, episode):
        metrics |= {metric.name: metadata.metrics.get(metric.name) for metric in IDENTITY_METRICS}
    yield from _compare_rows("metrics", metadata.metrics, metrics)


def _find_network_mismatches(record: RunRecord, episode: Episode) -> Iterator[str]:
    stored_metrics, poses = record.metadata.metrics, sample_poses(episode, [])
    yield from _compare_poses(record, poses)
    metrics = compute_network_metrics(episode, poses, has_failed=bool(record.metadata.failure))
    metrics |= {key: stored_metrics.get(key) for key in FRAME_COUNT_KEYS}
    yield from _compare_rows("metrics", stored_metrics, metrics)


def _compare_poses(record: RunRecord, poses: np.ndarray) -> Iterator[str]:
    if record.poses is not None:
        differences = np.abs((record.poses - poses + 180) % 360 - 180).max(axis=1)
        for frame in poses[differences > TOLERANCE, 0]:
            yield f"poses.csv: the pose of frame {frame:.0f} differs from the recomputed one"


def _ignores_pixel_aspect(spec: RunSpec, scenario: Scenario) -> bool:
    """True for a run of version 0.4.0 on non-square pixels, which it displayed as square."""
    if spec.flat_camera is None or not scenario.projection.is_flat:
        return False
    display_width = scenario.projection.default_camera.width
    return display_width != spec.flat_camera.width == scenario.frame_source.width


def _compare_rows(
    location: str, stored: Mapping[str, Any], recomputed: Mapping[str, Any]
) -> Iterator[str]:
    for name, old in stored.items():
        new = recomputed.get(name)
        if old != new and (
            old is None or new is None or not math.isclose(old, new, abs_tol=TOLERANCE)
        ):
            yield f"{location}: {name} is recorded as {old}, but recomputed as {new}"
