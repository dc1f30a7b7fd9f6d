"""The data of a finished run, as stored in run.json and steps.csv."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from vptz.core.geometry import Box, Camera
from vptz.core.projections import EQUIRECTANGULAR, Flat, Parameters, Projection
from vptz.core.projections.storage import restore_panorama
from vptz.core.results.command_log import LoggedCommand
from vptz.core.results.provenance import find_source_file, hash_input_files
from vptz.core.results.schema import FORMAT_VERSION, compute_run_id
from vptz.core.runtime.component_spec import (
    ORACLE_NAME,
    OWN_CONTROLLER,
    ComponentSpec,
    PipelineSpec,
)
from vptz.core.runtime.messages import RunFailure
from vptz.core.scenario import Scenario, SourceSpec
from vptz.core.simulation.episode import Episode, Step
from vptz.core.simulation.identity import IdentitySwitch, find_identity_switches, hash_sequences
from vptz.core.simulation.run_metrics import Metrics, compute_run_metrics, sample_poses
from vptz.core.simulation.settings import RunSettings
from vptz.core.versions import get_library_versions

NETWORK_CLIENT = "network client"  # the tracker `target` of a run that `vptz serve` stored


@dataclass(frozen=True)
class ComponentRecord:
    """The description of a tracker or controller. Loading it executes no code."""

    label: str
    target: str = ""  # the registry name of a built-in component, or else the class path
    arguments: dict[str, Any] = field(default_factory=dict, compare=False)
    object_digest: str = ""  # of the pickle, for an object passed to the Python API
    source_file: str = ""  # empty for a built-in or installed class
    input_files: dict[str, str] = field(default_factory=dict)  # SHA-256 by path
    state_digest: str = ""  # of an API object's state, which excludes its class's code
    constructor_digest: str = ""  # of the `__init__` methods that produced that state

    @classmethod
    def from_spec(cls, spec: ComponentSpec) -> "ComponentRecord":
        digest = hashlib.sha256(spec.pickled).hexdigest() if spec.pickled else ""
        files = find_source_file(spec), hash_input_files(spec)
        state = spec.state_digest, spec.constructor_digest
        return cls(
            spec.label, spec.registry_name or spec.target, spec.arguments, digest, *files, *state
        )

    @property
    def class_name(self) -> str:
        """The name of the user's class, without the adapter that may wrap it."""
        return str(self.arguments.get("target", self.target)).rpartition(":")[2]

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: value for name, value in self.arguments.items() if name != "target"}


def describe_components(pipeline: PipelineSpec) -> tuple[ComponentRecord, ComponentRecord]:
    """Return the records of the tracker and the controller."""
    controller = (
        ComponentRecord.from_spec(pipeline.controller)
        if pipeline.controller
        else ComponentRecord(OWN_CONTROLLER)
    )
    return ComponentRecord.from_spec(pipeline.tracker), controller


@dataclass(frozen=True)
class RunSpec:
    """The inputs of a run that are known before it starts."""

    scenario: str
    sequence: str
    attributes: tuple[str, ...]
    tracker: ComponentRecord
    controller: ComponentRecord
    settings: RunSettings
    source_spec: SourceSpec
    name_in_source: str  # the scenario's name without a disambiguating suffix
    footage_fingerprint: str
    ground_truth_fingerprint: str
    last_frame: int
    # The frame and the record of a first box that the user drew, in place of ground truth.
    drawn_box: tuple[int, tuple[float, float, float, float]] | None = None
    note: str = ""  # how it differs from a standard run, for example a branch
    flat_camera: Camera | None = None  # the camera that recorded flat video
    in_process: bool = False  # such a run may have been profiled, so it is never reused
    source_notes: tuple[str, ...] = ()  # assumptions made when the source was opened
    unranked_reason: str = ""  # non-empty if the run is marked and excluded from rankings
    cache_key: str = ""  # a digest of the footage's modification times and of vptz's code
    sweep_id: str = ""  # shared by a sweep and its resumptions
    panorama: Parameters = field(default_factory=dict)  # empty for a level, full sphere
    targets_fingerprint: str = ""  # of all the scenario's sequences, for the identity metrics

    def __post_init__(self) -> None:
        if self.panorama:
            restore_panorama(self.panorama)  # a damaged record is rejected when it is loaded

    @classmethod
    def from_episode(
        cls,
        scenario: Scenario,
        episode: Episode,
        pipeline: PipelineSpec | None,
        fingerprints: tuple[str, str] | None = None,
        note: str = "",
        components: tuple[ComponentRecord, ComponentRecord] | None = None,
    ) -> "RunSpec":
        """`fingerprints` are those of the frame source and the ground truth, if already known.

        `components` describe the tracker and the controller, and are required without `pipeline`.
        """
        sequence, drawn = episode.sequence, None
        if sequence not in scenario.sequences:
            drawn = sequence.first_frame, tuple(sequence.records[0].tolist())
        if components is None:
            assert pipeline
            components = describe_components(pipeline)
        tracker, controller = components
        return cls(
            scenario.name,
            sequence.name,
            sequence.attributes,
            tracker,
            controller,
            episode.settings,
            scenario.source_spec,
            scenario.name,
            *(fingerprints or (scenario.get_footage_fingerprint(), sequence.compute_fingerprint())),
            episode.last_frame,
            drawn,
            note,
            scenario.projection.flat_camera,
            source_notes=scenario.notes,
            panorama=scenario.projection.get_parameters(),
            targets_fingerprint=hash_sequences(scenario.sequences),
            unranked_reason=_get_unranked_reason(tracker, sequence.filled_by),
        )

    @property
    def projection(self) -> Projection:
        if self.panorama:
            return restore_panorama(self.panorama)
        return Flat(self.flat_camera) if self.flat_camera else EQUIRECTANGULAR

    @property
    def is_network_run(self) -> bool:
        """Whether a client steered `vptz serve`. Such a run has commands and no steps."""
        return self.tracker.target == NETWORK_CLIENT

    @cached_property
    def id(self) -> str:
        """Equal for equal names and settings."""
        names = self.scenario, self.sequence, self.tracker.label, self.controller.label
        return compute_run_id(names, self.settings, self.drawn_box, self.note)


@dataclass(frozen=True)
class RunMetadata:
    """The content of run.json."""

    format: int
    run_id: str
    status: Literal["ok", "failed"]
    spec: RunSpec
    first_frame: int
    first_box: Box
    metrics: Metrics
    failure: RunFailure | None
    failed_at: int | None  # the frame index
    code_digests: dict[str, str]  # SHA-256 by file
    versions: dict[str, str]
    renderer: str
    # The SHA-256 of each CSV file by name, once stored.
    table_digests: dict[str, str] = field(default_factory=dict, compare=False)
    switches: tuple[IdentitySwitch, ...] = ()


@dataclass(frozen=True)
class RunRecord:
    metadata: RunMetadata
    steps: list[Step]
    # Rows of (frame, time, pan, tilt, fov). None for a run stored by version 0.4.0 or earlier.
    poses: np.ndarray | None = field(default=None, compare=False)
    # For a network run only: its requests, and rows of the target's (frame, pan, tilt, in_view).
    commands: list[LoggedCommand] | None = None
    targets: np.ndarray | None = field(default=None, compare=False)


def make_record(
    spec: RunSpec,
    episode: Episode,
    steps: list[Step],
    renderer: str,
    code_digests: Mapping[str, str] | None = None,
    failure: RunFailure | None = None,
    failed_at: int | None = None,
    runtime_versions: Mapping[str, str] | None = None,
) -> RunRecord:
    poses, switches = sample_poses(episode, steps), tuple(find_identity_switches(episode, steps))
    metadata = RunMetadata(
        format=FORMAT_VERSION,
        run_id=spec.id,
        status="failed" if failure else "ok",
        spec=spec,
        first_frame=episode.initial_state.frame,
        first_box=episode.initial_state.box,
        metrics=compute_run_metrics(episode, steps, failed_at, poses, switches),
        failure=failure and replace(failure, is_input_error=False),
        failed_at=failed_at,
        code_digests=dict(sorted((code_digests or {}).items())),
        versions={**(runtime_versions or {}), **get_library_versions()},
        renderer=renderer,
        switches=switches,
    )
    return RunRecord(metadata, steps, poses)


def _get_unranked_reason(tracker: ComponentRecord, filled_by: tuple[str, ...]) -> str:
    """A tracker's score against its own output is meaningless, whatever its parameters were."""
    if tracker.target == ORACLE_NAME:
        return "the oracle reads the ground truth"

    def normalize_name(label: str) -> str:
        return label.partition("(")[0].rpartition(":")[2].replace("-", "").strip().casefold()

    names = {normalize_name(tracker.label), normalize_name(tracker.class_name)}
    is_filler = not names.isdisjoint(map(normalize_name, filled_by))
    return "this tracker generated part of the ground truth" if is_filler else ""
