"""Run a sweep from start to end, for the command and the Python API."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from vptz.core.errors import InputError
from vptz.core.evaluation.experiment import Experiment
from vptz.core.evaluation.resources import ResourceLimits
from vptz.core.files import get_absolute_path
from vptz.core.progress import ProgressCallback, ignore_progress
from vptz.core.runtime.factory import RuntimeFactory
from vptz.core.scenario import Scenario, SourceSpec

if TYPE_CHECKING:
    from vptz.core.evaluation.reuse import ReusePolicy
    from vptz.core.evaluation.scheduler import SweepResult
    from vptz.core.results.custom_metrics import CustomMetricSet

MAX_PRELOADED_PIPELINES = 8


def run_sweep(
    sources: Sequence[SourceSpec | Scenario],
    experiment: Experiment,
    resources: ResourceLimits,
    out: Path | None,
    report_progress: ProgressCallback = ignore_progress,
    fresh: bool = False,
    reuse: bool = False,
    custom_metrics: "CustomMetricSet | None" = None,
) -> "SweepResult":
    """Run the sweep, and store it in `out` if given. Raise InputError if nothing can run."""
    if fresh and reuse:
        raise InputError("`fresh` and `reuse` contradict each other; give only one")
    if custom_metrics and out is None:  # they are computed from stored runs
        with TemporaryDirectory() as directory:
            arguments = sources, experiment, resources, Path(directory), report_progress
            return run_sweep(*arguments, custom_metrics=custom_metrics)
    policy: ReusePolicy = "all" if reuse else "default"
    if fresh or resources.in_process:  # a debugger or profiler needs the tracker to run
        policy = "none"
    # Absolute, because an in-process tracker may change the working directory.
    output_directory = get_absolute_path(out) if out else None
    with RuntimeFactory(resources.timeout, resources.in_process) as runtime_factory:
        for pipeline in experiment.list_pipelines(is_flat=False)[:MAX_PRELOADED_PIPELINES]:
            runtime_factory.preload_pipeline(pipeline)  # their imports overlap with those below
        from vptz.core.evaluation.execution import execute_plan
        from vptz.core.evaluation.planning import SweepPlan
        from vptz.core.evaluation.scheduler import SweepResult

        result = SweepResult()
        plan = SweepPlan(sources, experiment, runtime_factory, result, report_progress)
        if plan.run_count:
            execute_plan(
                plan,
                resources,
                runtime_factory,
                output_directory,
                policy,
                result,
                report_progress,
                custom_metrics,
            )
    if not result.runs:
        raise InputError(result.problems[0])
    return result
