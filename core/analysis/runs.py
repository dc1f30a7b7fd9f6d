"""Loading of result directories for analysis: scoring, versioning and deduplication of runs."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Literal, NamedTuple

from vptz.core.analysis.litiv import compute_litiv_metrics
from vptz.core.analysis.redaction import redact_labels, redact_message
from vptz.core.analysis.trace import RunTrace, compute_trace
from vptz.core.errors import InputError
from vptz.core.metrics import IDENTITY_METRICS
from vptz.core.progress import ProgressCallback
from vptz.core.results.custom_metrics import CustomMetricSet
from vptz.core.results.custom_values import CustomValues, load_custom_values, merge_custom_values
from vptz.core.results.record import RunMetadata, RunRecord
from vptz.core.results.run_files import load_record
from vptz.core.results.store import ResultStore, get_summary_sort_key, is_result_directory
from vptz.core.runtime.component_spec import ORACLE_NAME, OWN_CONTROLLER
from vptz.core.simulation.run_metrics import Metrics

MAX_RUNS = 100_000

Scoring = Literal["standard", "litiv"]
# By kind of input and file name, because directories differ between machines.
InputDigests = dict[tuple[str, str], set[str]]


class PipelineKey(NamedTuple):
    """A tracker and controller, which a leaderboard ranks. The labels hold no paths."""

    tracker: str
    controller: str
    version: int = 0  # counts from 1 if different code or inputs ran under these labels

    def format_label(self, include_controller: bool = True) -> str:
        label = self.tracker
        if include_controller and self.controller != OWN_CONTROLLER:
            label += f" + {self.controller}"
        return f"{label} (version {self.version})" if self.version else label


class SequenceKey(NamedTuple):
    """Identifies a sequence by content, because scenarios are moved and names are reused."""

    name: str
    video_fingerprint: str
    ground_truth_fingerprint: str
    last_frame: int


@dataclass(frozen=True, eq=False)
class ScoredRun:
    directory: Path
    metadata: RunMetadata
    metrics: Metrics  # under the selected scoring, with the custom metrics
    trace: RunTrace
    pipeline: PipelineKey
    output_digest: bytes  # covers every step and the crash, if any
    reproducible_output: str  # the part of the output that measured delays cannot change
    custom_values: CustomValues = field(default_factory=dict)
    custom_value_errors: Sequence[str] = ()  # from reading the stored values

    @property
    def sequence(self) -> SequenceKey:
        spec = self.metadata.spec
        fingerprints = spec.footage_fingerprint, spec.ground_truth_fingerprint
        return SequenceKey(spec.sequence, *fingerprints, spec.last_frame)

    @property
    def failed(self) -> bool:
        return self.metadata.status == "failed"

    @property
    def is_oracle(self) -> bool:
        """Such a run is compared only with other runs of the same oracle."""
        return self.metadata.spec.tracker.target == ORACLE_NAME

    @cached_property
    def exclusion_reason(self) -> str:
        """Non-empty if the run appears in tables, marked, but must not be ranked."""
        reason = "" if self.is_oracle else self.metadata.spec.unranked_reason
        return reason and self.redact_message(reason)

    @property
    def interactive_note(self) -> str:
        """Non-empty for an interactive run, such as a debugger branch, which is in no table."""
        spec = self.metadata.spec
        return spec.note or ("a drawn box, with no ground truth" if spec.drawn_box else "")

    def redact_message(self, message: str) -> str:
        paths = (
            str(self.directory),
            self.metadata.spec.source_spec.source,
            *self.metadata.code_digests,
        )
        return redact_message(message, paths)


def load_runs(
    directories: Sequence[Path],
    scoring: Scoring,
    errors: list[str],
    progress: ProgressCallback,
    custom_metrics: CustomMetricSet | None = None,
) -> list[ScoredRun]:
    """Return each distinct run once. Append a message to `errors` for each unreadable run."""
    directories = list(dict.fromkeys(map(_resolve_result_directory, directories)))
    run_count = sum(1 for directory in directories for _ in (directory / "runs").iterdir())
    if run_count > MAX_RUNS:
        raise InputError(f"found {run_count:,} runs; report on {MAX_RUNS:,} or fewer at a time")
    runs: list[ScoredRun] = []
    for directory in directories:
        for steps_file in sorted(directory.glob("runs/*/steps.csv")):
            if not (metadata_file := steps_file.with_name("run.json")).exists():
                errors.append(f"{metadata_file} is missing; evaluate it again")
        for run_directory, metadata in ResultStore(directory).load_all_metadata(errors).items():
            progress("Loading runs", len(runs) / run_count)
            try:
                record = load_record(run_directory, metadata)
                runs.append(_score_run(run_directory, record, scoring, custom_metrics))
            except InputError as error:
                errors.append(str(error))
    if not runs:
        raise InputError(errors[0])
    unique_runs: dict[tuple, ScoredRun] = {}
    for run in _redact_pipelines(_assign_versions(_omit_incomparable_metrics(runs))):
        key = run.metadata.run_id, run.pipeline, run.sequence, run.output_digest
        copies = unique_runs.get(key, run), run
        unique_runs[key] = max(copies, key=lambda copy: (copy.exclusion_reason, len(copy.metrics)))
    return sorted(
        unique_runs.values(), key=lambda run: (run.pipeline, get_summary_sort_key(run.metadata))
    )


def collect_source_notes(runs: list[ScoredRun]) -> dict[str, list[str]]:
    """Return the distinct source notes of each scenario that has any."""
    notes: dict[str, dict[str, None]] = defaultdict(dict)
    for run in runs:
        for note in run.metadata.spec.source_notes:
            notes[run.metadata.spec.scenario][note] = None
    return {scenario: list(notes[scenario]) for scenario in sorted(notes)}


def _resolve_result_directory(directory: Path) -> Path:
    remedy = "specify the output directory of `vptz evaluate`"
    if not directory.exists():
        raise InputError(f"{directory}: no such directory; {remedy}")
    if not is_result_directory(directory):
        raise InputError(f"{directory} contains no runs/ID/run.json; {remedy}")
    return directory.resolve()


def _score_run(
    directory: Path, record: RunRecord, scoring: Scoring, custom_metrics: CustomMetricSet | None
) -> ScoredRun:
    metadata, steps = record.metadata, record.steps
    custom_value_errors: list[str] = []
    custom_values = load_custom_values(directory, custom_value_errors)
    if custom_metrics:
        custom_values |= custom_metrics.compute_values(record)
    metrics = merge_custom_values(metadata, custom_values).metrics
    if scoring == "litiv":
        metrics |= compute_litiv_metrics(steps)
    # Timings that did not advance the simulated clock are not part of the output.
    digest = hashlib.sha256(repr(metadata.failed_at).encode())
    for step in steps:
        digest.update(repr((step.now, step.output[:2], step.processing_delay)).encode())
    for command in record.commands or ():
        digest.update(repr(command).encode())
    pipeline = PipelineKey(metadata.spec.tracker.label, metadata.spec.controller.label)
    is_timed = metadata.spec.settings.processing_delay == "measured" or metadata.spec.is_network_run
    output = repr([step.box for step in steps[:1]]) if is_timed else digest.hexdigest()
    trace = compute_trace(record)
    return ScoredRun(
        directory,
        metadata,
        metrics,
        trace,
        pipeline,
        digest.digest(),
        output,
        custom_values,
        custom_value_errors,
    )


def _omit_incomparable_metrics(runs: list[ScoredRun]) -> list[ScoredRun]:
    """Omit the identity metrics on a sequence whose runs had different sets of other targets."""
    fingerprints: dict[SequenceKey, set[str]] = defaultdict(set)
    for run in runs:
        fingerprints[run.sequence] |= {run.metadata.spec.targets_fingerprint} - {""}
    names = {metric.name for metric in IDENTITY_METRICS}
    return [
        replace(run, metrics={name: v for name, v in run.metrics.items() if name not in names})
        if len(fingerprints[run.sequence]) > 1
        else run
        for run in runs
    ]


def _redact_pipelines(runs: list[ScoredRun]) -> Iterator[ScoredRun]:
    trackers = redact_labels(run.pipeline.tracker for run in runs)
    controllers = redact_labels(run.pipeline.controller for run in runs)
    for run in runs:
        tracker, controller, version = run.pipeline
        pipeline = PipelineKey(trackers[tracker], controllers[controller], version)
        yield replace(run, pipeline=pipeline)


def _assign_versions(runs: list[ScoredRun]) -> list[ScoredRun]:
    """Number the versions of each pipeline that ran with different code or input files."""
    versions: dict[PipelineKey, list[InputDigests]] = defaultdict(list)
    conflicts = _find_conflicting_outputs(runs)
    numbers = []
    for run in runs:
        digests = (
            _collect_input_digests(run.metadata) | conflicts[run.directory.parent, run.pipeline]
        )
        numbers.append(_register_version(digests, versions[run.pipeline]))
    return [
        replace(run, pipeline=run.pipeline._replace(version=number))
        if len(versions[run.pipeline]) > 1
        else run
        for run, number in zip(runs, numbers, strict=True)
    ]


def _find_conflicting_outputs(
    runs: list[ScoredRun],
) -> dict[tuple[Path, PipelineKey], InputDigests]:
    """Return, by directory and pipeline, the outputs that differ between copies of one run.

    They reveal a changed input that is not recorded, such as a hard-coded weights file.
    """
    copies = defaultdict(list)
    for run in runs:
        if not run.failed:
            copies[repr((run.metadata.run_id, run.sequence, run.metadata.renderer))].append(run)
    conflicts: dict[tuple[Path, PipelineKey], InputDigests] = defaultdict(dict)
    for key, run_copies in copies.items():
        if len({run.reproducible_output for run in run_copies}) > 1:
            for run in run_copies:
                conflicts[run.directory.parent, run.pipeline]["output", key] = {
                    run.reproducible_output
                }
    return conflicts


def _collect_input_digests(metadata: RunMetadata) -> InputDigests:
    tracker, controller = metadata.spec.tracker, metadata.spec.controller
    files = {
        "code": metadata.code_digests,
        "tracker": tracker.input_files,
        "controller": controller.input_files,
    }
    digests: InputDigests = defaultdict(set)
    for kind, digests_by_path in files.items():
        for path, digest in digests_by_path.items():
            digests[kind, PureWindowsPath(path).name].add(digest)  # splits at either separator
    for kind, component in ("tracker", tracker), ("controller", controller):
        class_name = component.target.rpartition(":")[2]
        digests["object", kind] = {f"{class_name} {component.object_digest}"}
    return digests


def _register_version(digests: InputDigests, versions: list[InputDigests]) -> int:
    """Merge `digests` into the first compatible version, or append one; return its number.

    A subset is compatible, because a run may import only some of a version's files.
    """
    for number, version in enumerate(versions, start=1):
        shared_keys = digests.keys() & version.keys()
        if all(digests[key] <= version[key] or digests[key] >= version[key] for key in shared_keys):
            for key, values in digests.items():
                version[key] = version.get(key, set()) | values
            return number
    versions.append(dict(digests))
    return len(versions)
