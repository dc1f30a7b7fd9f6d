"""The Python equivalent of `vptz evaluate`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from vptz import arguments
from vptz.components import create_component_specs
from vptz.core.console import print_sweep_messages, show_progress
from vptz.core.evaluation.experiment import Experiment
from vptz.core.evaluation.resources import ResourceLimits
from vptz.core.evaluation.sweep import run_sweep
from vptz.core.results.custom_metrics import CustomMetricSet
from vptz.core.results.tables import build_summary_row
from vptz.core.runtime.tracker_runtime import DEFAULT_TIMEOUT
from vptz.core.simulation.settings import ProcessingDelay
from vptz.scenario import Scenario, Source
from vptz.trackers.registry import get_default_pipeline, parse_controller_specs, parse_tracker_specs


def evaluate(
    sources: Source | Iterable[Source],
    trackers: Any,
    *,
    controllers: Any = None,
    metrics: Any = None,
    out: arguments.PathLike | None = None,
    comm_delay: float | Iterable[float] | None = None,
    processing_delay: ProcessingDelay | None = None,
    protocol: str | None = None,
    camera: arguments.PathLike | None = None,
    fov: float | None = None,
    size: tuple[int, int] | None = None,
    antialias: bool = False,
    sequences: str | Iterable[str] = (),
    attributes: str | Iterable[str] = (),
    seed: int = 0,
    repeat: int = 1,
    jobs: int | None = None,
    memory: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    in_process: bool = False,
    scheduler: str | None = None,
    fresh: bool = False,
    reuse: bool = False,
) -> list[dict[str, Any]]:
    """Run every combination of sequence, tracker, controller, communication delay and seed.

    Args:
        sources: One source or several: paths, "demo", "suite", or open `Scenario` objects.
        trackers: One tracker, a list, or a dict by label. Each is a name as on the command line, a
            class, a factory function, or an instance, which is copied for each run.
        controllers: Controllers, in the same forms. Default: each tracker's default controller.
        metrics: Custom metrics: one, a list, or a dict by column name. Each is a name as on the
            command line, a function of a `RunData`, or a class whose `__call__` is one. They are
            computed for every run in `out`.
        out: The result directory. Default: nothing is stored.
        comm_delay: One communication delay or several, in seconds. Default: 0.
        processing_delay: The processing time charged for each step, in seconds, or "measured".
            Default: "measured", or 0 on flat video.
        protocol: "chen2015" sets the camera, the view and the delays of Chen et al. (2015).
        camera: A stop-and-go profile ("paper", "ideal", "conference", "dome"), a streaming
            profile ("ptzoptics-pt20x", "sony-evi-d100", "ip-dome"), or a TOML file.
        fov: The initial vertical field of view, in degrees. Default: 90, or the whole frame of
            flat video.
        size: The view's (width, height), in pixels. Default: (640, 480), or the frame size of
            flat video.
        antialias: Whether to supersample each view.
        sequences: Names of the sequences to run: `name` or `scenario/name`, with `*` as a
            wildcard. Default: all.
        attributes: Run only the sequences that have at least one of these attributes.
        seed: The first run's seed for `random`, NumPy, OpenCV, PyTorch and any `seed` parameter.
        repeat: The number of runs of each combination, with consecutive seeds.
        jobs: The number of CPU cores to use. Default: all.
        memory: The memory limit, in gigabytes. Default: half of the free memory.
        timeout: The time limit of one tracker call, in seconds.
        in_process: Whether to run trackers in this process, for debuggers and profilers. This
            disables `timeout` and the reuse of stored runs.
        scheduler: The address of a Dask scheduler, to run on its cluster.
        fresh: Whether to run everything again, reusing no run stored in `out`.
        reuse: Whether to reuse stored runs of user code too, unless a known input has changed.

    Returns:
        One dict per run, with the columns of summary.csv. If a tracker fails, its traceback is
        printed and the run's `status` is "failed".

    Raises:
        InputError: If an argument or a source is invalid.
    """
    core_sources = [
        source.core_scenario
        if isinstance(source, Scenario)
        else arguments.create_source_spec(source)
        for source in arguments.to_list(sources)
    ]
    delays = tuple(
        arguments.to_float("comm_delay", delay) for delay in arguments.to_list(comm_delay)
    )
    options = arguments.create_run_options(camera, fov, size, 0, processing_delay, antialias, seed)
    custom_metrics = CustomMetricSet(
        metrics.items()
        if isinstance(metrics, Mapping)
        else ((None, metric) for metric in arguments.to_list(metrics))
    )
    resources = ResourceLimits(jobs, memory, timeout, in_process, scheduler)
    with (
        create_component_specs(trackers, parse_tracker_specs, in_process) as tracker_specs,
        create_component_specs(controllers, parse_controller_specs, in_process) as controller_specs,
        show_progress(plain=in_process) as on_progress,
    ):
        experiment = Experiment(
            trackers=tracker_specs,
            controllers=controller_specs,
            get_default_pipeline=get_default_pipeline,
            options=options,
            comm_delays=delays,
            repeat=arguments.to_int("repeat", repeat),
            sequences=arguments.to_list(sequences),
            attributes=arguments.to_list(attributes),
        ).apply_protocol(protocol)
        output_directory = None if out is None else Path(out)
        result = run_sweep(
            core_sources,
            experiment,
            resources,
            output_directory,
            on_progress,
            fresh,
            reuse,
            custom_metrics,
        )
    print_sweep_messages(result)
    custom_names = [metric.name for metric in result.custom_metrics]
    return [build_summary_row(metadata, custom_names) for metadata in result.runs]
