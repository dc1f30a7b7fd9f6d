"""The `vptz evaluate` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from vptz.app.cli import options
from vptz.app.cli.source_options import SourceOptions, add_source_options
from vptz.core.text_format import format_as_options, format_count

if TYPE_CHECKING:
    from vptz.core.evaluation.scheduler import SweepResult

EXIT_RUNS_FAILED = 1

RepeatedOption = list[str] | None


@add_source_options
def evaluate_trackers(
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help=options.SOURCE_HELP)],
    tracker: Annotated[
        RepeatedOption,
        Option(
            metavar="[LABEL=]NAME",
            help="Tracker: a built-in name or file.py:Class, with optional parameters. A list "
            "gives one run per value: 'stc(rho=[0.05,0.1])'. Repeatable.",
        ),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Result directory.")] = Path("results"),
    controller: Annotated[
        RepeatedOption,
        Option(
            metavar="NAME",
            help="Controller: recenter, fixed, predictive, zoom, pid, smooth or file.py:Class. "
            "Repeatable.",
        ),
    ] = None,
    metric: options.CustomMetrics = None,
    comm_delay: Annotated[
        RepeatedOption,
        Option(metavar="SECONDS,...", help="Communication delays, one run each.  [default: 0]"),
    ] = None,
    processing_delay: options.ProcessingDelay = None,
    protocol: Annotated[
        Literal["chen2015"] | None,
        Option(help="Use the camera, view and delays of Chen et al. (2015)."),
    ] = None,
    camera: options.CameraProfile = None,
    fov: options.Fov = None,
    size: options.Size = None,
    antialias: options.Antialias = False,
    sequence: Annotated[
        RepeatedOption,
        Option(
            metavar="[SCENARIO/]NAME", help="Run only this sequence; * is a wildcard. Repeatable."
        ),
    ] = None,
    attribute: Annotated[
        RepeatedOption,
        Option(metavar="NAME", help="Run only sequences with this attribute. Repeatable."),
    ] = None,
    seed: Annotated[int, Option(help="Random seed of the first repetition.")] = 0,
    repeat: Annotated[int, Option(help="Number of repetitions, with consecutive seeds.")] = 1,
    jobs: Annotated[int | None, Option(help="Number of CPU cores.  [default: all]")] = None,
    memory: Annotated[
        float | None, Option(metavar="GB", help="Memory limit.  [default: half of the free memory]")
    ] = None,
    timeout: options.Timeout = 60.0,
    in_process: options.InProcess = False,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on the cluster of this Dask scheduler.")
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Reuse no stored run.")] = False,
    reuse: Annotated[
        bool,
        Option("--reuse", help="Reuse stored runs of user code too, unless a known input changed."),
    ] = False,
    *,
    source_options: SourceOptions,
) -> None:
    """Evaluate trackers on scenarios.

    Runs every combination of sequence, tracker, controller, communication delay and seed, stores
    the runs and prints their metrics. Repeating an interrupted command resumes it. The exit status
    is 1 if a run or a custom metric fails.
    """
    from vptz.core.camera.profile import load_profile
    from vptz.core.console import show_progress
    from vptz.core.evaluation.experiment import Experiment
    from vptz.core.evaluation.resources import ResourceLimits
    from vptz.core.evaluation.sweep import run_sweep
    from vptz.core.scenario import SourceSpec
    from vptz.core.simulation.settings import RunOptions
    from vptz.trackers.registry import (
        get_default_pipeline,
        parse_controller_specs,
        parse_tracker_specs,
    )

    delays = [part for text in comm_delay or () for part in text.split(",")]
    experiment = Experiment(
        trackers=[spec for text in tracker or () for spec in parse_tracker_specs(text)],
        controllers=[spec for text in controller or () for spec in parse_controller_specs(text)],
        comm_delays=tuple(options.parse_seconds("--comm-delay", part) for part in delays),
        get_default_pipeline=get_default_pipeline,
        options=RunOptions(
            load_profile(camera or "paper"),
            fov,
            options.parse_size(size),
            processing_delay=options.parse_processing_delay(processing_delay),
            antialias=antialias,
            seed=seed,
        ),
        repeat=repeat,
        sequences=sequence or (),
        attributes=attribute or (),
    ).apply_protocol(protocol)
    resources = ResourceLimits(jobs, memory, timeout, in_process, scheduler)
    source_specs = [SourceSpec(source, **source_options) for source in sources]
    custom_metrics = None
    if metric:
        from vptz.core.results.custom_metrics import CustomMetricSet  # slow to import

        custom_metrics = CustomMetricSet((None, text) for text in metric)
    try:
        with show_progress(plain=in_process) as on_progress:
            result = run_sweep(
                source_specs, experiment, resources, out, on_progress, fresh, reuse, custom_metrics
            )
    except KeyboardInterrupt:
        message = f"vptz: interrupted; the finished runs are in {out}"
        if not in_process:
            message += f"; run the same command{' without --fresh' if fresh else ''} to resume"
        print(message, file=sys.stderr)
        raise
    _print_summary(result, out)


def _print_summary(result: "SweepResult", output_directory: Path) -> None:
    from vptz.app.terminal_tables import print_results
    from vptz.core.console import print_sweep_messages

    print_sweep_messages(result, format_as_options)
    print_results(result.runs, result.custom_metrics)
    reused = f" ({result.reused_count} reused)" if result.reused_count else ""
    runs = format_count(len(result.runs), "run") + reused
    print(f"\n{runs} in {output_directory}. Next: vptz report or vptz view on that directory.")
    if result.problems or any(run.failure for run in result.runs):
        raise Exit(EXIT_RUNS_FAILED)
