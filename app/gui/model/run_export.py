"""Export runs: as records in a result directory, or as `vptz evaluate` command lines."""

import math
import shlex
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from vptz.app.gui.model.components import format_component, get_run_pipeline
from vptz.app.gui.model.debug_run import DebugRun, LiveRun, ReplayedRun
from vptz.app.gui.model.session import Session
from vptz.core.annotation.saving import save_snapshot
from vptz.core.errors import InputError
from vptz.core.files import get_absolute_path
from vptz.core.results.record import RunRecord, RunSpec, make_record
from vptz.core.results.store import ResultStore
from vptz.core.runtime.component_spec import ComponentSpec
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.settings import RunOptions
from vptz.core.text_format import format_count

SNAPSHOT_DIRECTORY = "annotations"  # in a result directory: ground truth that was unsaved

_join_arguments = subprocess.list2cmdline if sys.platform == "win32" else shlex.join


def save_runs(
    session: Session,
    runs: Sequence[DebugRun],
    directory: Path,
    on_saved: Callable[[], object] = lambda: None,
) -> None:
    """Save the steps computed so far. `on_saved` is called only if all runs were written."""
    builders, step_counts = [], {}
    for run in runs:
        snapshot_directory = None
        if isinstance(run, LiveRun):
            step_counts[run] = len(run.steps) if run.pending_state else math.inf
            if not session.has_saved_ground_truth(run):
                snapshot_directory = get_absolute_path(directory) / SNAPSHOT_DIRECTORY
        renderer_name = session.player.renderer.name
        builders.append(create_record_builder(run, renderer_name, snapshot_directory))

    def write_records(_: object) -> str:
        store = ResultStore(directory)
        store.check_writable()
        run_count = len({store.add_record(build_record()) for build_record in builders})
        return f"Saved {format_count(run_count, 'run')} in {directory}"

    def mark_saved(message: str) -> None:
        for run, step_count in step_counts.items():
            run.saved_step_count = max(run.saved_step_count, step_count)
        on_saved()
        session.notifier.show_info(message)

    session.start_job("Saving", write_records, mark_saved)


def create_record_builder(
    run: DebugRun, renderer_name: str, snapshot_directory: Path | None = None
) -> Callable[[], RunRecord]:
    """Return a function that builds the record of the run so far. It is slow; call it on a thread.

    With `snapshot_directory`, the run's ground truth is written there and the record refers to it.
    """
    if isinstance(run, ReplayedRun):
        return lambda: run.record
    assert isinstance(run, LiveRun)
    simulation, episode, steps = run.simulation, run.episode, list(run.steps)
    outcome = dict(simulation.code_digests), simulation.failure, simulation.failed_at
    versions = simulation.description.versions if simulation.description else None
    notes = [run.history.note]
    if not simulation.is_finished:
        last_frame = steps[-1].frame if steps else episode.initial_state.frame
        episode = Episode(
            episode.sequence,
            episode.timestamps,
            episode.settings,
            last_frame,
            episode.scenario_sequences,
        )
        notes.append(f"cut short at frame {last_frame}")
    if episode.settings.processing_delay == "measured" and not run.is_manual:
        notes.append("timed in the window")  # the time includes computing debug layers
    note = "; ".join(filter(None, notes))

    def build_record() -> RunRecord:
        spec = RunSpec.from_episode(run.scenario, episode, simulation.pipeline, note=note)
        if snapshot_directory:
            source_spec = save_snapshot(run.scenario, episode.sequence, snapshot_directory)
            spec = replace(
                spec, source_spec=source_spec, name_in_source=Path(source_spec.source).parent.name
            )
        return make_record(spec, episode, steps, renderer_name, *outcome, versions)

    return build_record


def format_evaluate_commands(runs: Sequence[DebugRun]) -> str:
    """Return one command per line. Runs that differ only in their tracker share a command."""
    trackers_by_arguments: dict[tuple[str, ...], dict[str, None]] = {}
    for run in runs:
        if not run.is_drawn and not run.is_manual:
            pipeline = get_run_pipeline(run)
            tracker = format_component(pipeline.tracker)
            arguments = tuple(_get_evaluate_arguments(run, pipeline.controller))
            trackers_by_arguments.setdefault(arguments, {})[tracker] = None
    if not trackers_by_arguments:
        raise InputError("`vptz evaluate` needs a tracker and ground truth; run one on a sequence")
    commands = []
    for (source, *options), trackers in trackers_by_arguments.items():
        tracker_options = [argument for text in trackers for argument in ("--tracker", text)]
        commands.append(_join_arguments(["vptz", "evaluate", source, *tracker_options, *options]))
    return "\n".join(commands)


def _get_evaluate_arguments(run: DebugRun, controller: ComponentSpec | None) -> list[str]:
    """Return the source, followed by the options that differ from their defaults."""
    scenario, settings = run.scenario, run.episode.settings
    defaults = RunOptions(settings.profile).to_settings(scenario.projection)
    source_options = asdict(scenario.source_spec)
    arguments = [source_options.pop("source")]
    source_options["truth"] = source_options.pop("ground_truth")
    options = source_options | {
        "sequence": f"{scenario.name}/{run.episode.sequence.name}",
        "controller": controller and format_component(controller),
        "camera": None if settings.profile.name == "paper" else settings.profile.name,
    }
    for name in ("fov", "comm_delay", "processing_delay", "seed"):
        if getattr(settings, name) != getattr(defaults, name):
            options[name] = getattr(settings, name)
    if (settings.width, settings.height) != (defaults.width, defaults.height):
        options["size"] = f"{settings.width}x{settings.height}"
    for name, value in options.items():
        if value is not None:
            text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
            arguments += [f"--{name.replace('_', '-')}", text]
    if settings.antialias:
        arguments.append("--antialias")
    return arguments
