"""Execute a sweep's plan against a result directory."""

import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from vptz.core.errors import InputError
from vptz.core.evaluation.journal import JournalEntry, SweepJournal
from vptz.core.evaluation.planning import SweepPlan
from vptz.core.evaluation.resources import ResourceLimits
from vptz.core.evaluation.reuse import ReusePolicy, RunCache
from vptz.core.evaluation.scheduler import SweepResult, run_jobs
from vptz.core.evaluation.selection import RunJob
from vptz.core.progress import ProgressCallback
from vptz.core.results.custom_metrics import CustomMetricSet
from vptz.core.results.custom_values import (
    collect_custom_metrics,
    load_custom_values,
    merge_custom_values,
)
from vptz.core.results.naming import NameRegistry
from vptz.core.results.store import ResultStore, get_summary_sort_key
from vptz.core.runtime.factory import RuntimeFactory
from vptz.core.scenario import Scenario

JOBS_PER_CHUNK = 10_000  # bounds the planning time and memory before the first run starts


def execute_plan(
    plan: SweepPlan,
    resources: ResourceLimits,
    runtime_factory: RuntimeFactory,
    output_directory: Path | None,
    policy: ReusePolicy,
    result: SweepResult,
    report_progress: ProgressCallback,
    custom_metrics: CustomMetricSet | None = None,
) -> None:
    """Reuse or execute each run of `plan`, and add the results to `result`."""
    store = ResultStore(output_directory) if output_directory else None
    with _open_store(plan, store, policy, result) as (sweep_id, cache):
        jobs = plan.iter_jobs(sweep_id, result.problems)
        while chunk := list(itertools.islice(jobs, JOBS_PER_CHUNK)):
            pending: dict[Scenario, list[RunJob]] = {}
            for scenario, probe, job in chunk:
                metadata = cache and cache.find_run(
                    job.spec, probe.code_digests, job.pipeline.has_known_inputs, probe.versions
                )
                if metadata:
                    result.runs.append(metadata)
                    result.reused_count += 1
                else:
                    pending.setdefault(scenario, []).append(job)
            if pending:
                report_chunk_progress = _scale_progress(
                    report_progress, plan, result, sum(map(len, pending.values()))
                )
                run_jobs(
                    pending,
                    resources,
                    plan.probes,
                    runtime_factory,
                    store,
                    result,
                    report_chunk_progress,
                )
        if store and custom_metrics:
            _compute_custom_metrics(store, custom_metrics, result, report_progress)
    if store:
        run_directories = (store.get_run_directory(run.run_id) for run in result.runs)
        values = list(map(load_custom_values, run_directories))
        result.custom_metrics = collect_custom_metrics(values)
        result.runs = list(map(merge_custom_values, result.runs, values))
    if cache and cache.resumed_count:
        result.notes.append(
            f"resumed an interrupted sweep, and reused its finished runs ({cache.resumed_count}); "
            "`fresh=True` starts again"
        )
    result.notes += _describe_unscored_runs(result)
    result.problems += _describe_source_changes(result)
    result.problems = list(dict.fromkeys(result.problems))
    result.runs.sort(key=get_summary_sort_key)


@contextmanager
def _open_store(
    plan: SweepPlan, store: ResultStore | None, policy: ReusePolicy, result: SweepResult
) -> Iterator[tuple[str, RunCache | None]]:
    """Reserve the plan's names, and yield the sweep's ID and the reusable runs."""
    if store is None:
        plan.assign_names(NameRegistry(), JournalEntry(""))
        yield "", None
        return
    store.check_writable()
    with store.lock_directory():
        stored_runs = list(store.load_all_metadata().values())
        names = NameRegistry(metadata.spec for metadata in stored_runs)
        journal = SweepJournal(store.journal_directory, plan.describe_command())
        if policy == "none":
            journal.restart()
        journal.register_running_sweeps(names)
        plan.assign_names(names, journal.entry)
        journal.write_entry()
    is_complete = False
    try:
        yield journal.entry.sweep_id, RunCache(store, stored_runs, policy)
        is_complete = True
    finally:
        journal.close(is_complete)
        _update_summary(store, result)


def _compute_custom_metrics(
    store: ResultStore,
    custom_metrics: CustomMetricSet,
    result: SweepResult,
    report_progress: ProgressCallback,
) -> None:
    """Cover the runs of earlier sweeps too, so that one version of the code fills each column."""
    run_directories = store.load_all_metadata()
    for index, run_directory in enumerate(run_directories):
        report_progress("Computing custom metrics", index / len(run_directories))
        try:
            store.update_custom_values(run_directory, custom_metrics.compute_values)
        except InputError as error:
            result.problems.append(str(error))
    result.problems += custom_metrics.describe_failures()


def _update_summary(store: ResultStore, result: SweepResult) -> None:
    try:
        if result.runs:
            store.write_summary()
    except PermissionError:  # on Windows, a spreadsheet locks the file that it shows
        result.problems.append(
            f"{store.path / 'summary.csv'} is out of date, because it cannot be replaced; close "
            "the program that has it open, and run the same command with `reuse=True`"
        )
    if store.superseded_paths:
        result.notes.append(
            f"{store.superseded_paths[0].parent} keeps the earlier runs or files that this "
            f"sweep replaced ({len(store.superseded_paths)})"
        )


def _scale_progress(
    report_progress: ProgressCallback, plan: SweepPlan, result: SweepResult, job_count: int
) -> ProgressCallback:
    """Convert the progress of `job_count` jobs to that of all runs that were not reused."""
    executed_count = len(result.runs) - result.reused_count
    total_count = plan.run_count - result.reused_count

    def report_chunk_progress(text: str, fraction: float) -> None:
        if text.endswith(" runs"):
            text = f"{len(result.runs)} of {plan.run_count} runs"
        report_progress(text, (executed_count + fraction * job_count) / total_count)

    return report_chunk_progress


def _describe_source_changes(result: SweepResult) -> Iterator[str]:
    code_versions = {entry for metadata in result.runs for entry in metadata.code_digests.items()}
    for file, count in sorted(Counter(file for file, _ in code_versions).items()):
        if count > 1:
            yield f"{file} changed during the sweep, so the means mix versions; evaluate again"


def _describe_unscored_runs(result: SweepResult) -> Iterator[str]:
    unscored_ids = [
        run.run_id for run in result.runs if run.status == "ok" and not run.metrics["steps"]
    ]
    if unscored_ids:
        yield (
            f"no step is scored in {len(unscored_ids)} of the runs, such as {unscored_ids[0]}, "
            "because the delays skip every annotated frame; only their live metrics have values"
        )
