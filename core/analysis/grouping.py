"""Grouping of runs into leaderboards, each with one condition and one complete task grid."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from vptz.core.analysis.leaderboard import (
    ExperimentCondition,
    Leaderboard,
    RunIndex,
    TaskGrid,
    TaskKey,
    collect_exclusion_reasons,
)
from vptz.core.analysis.runs import PipelineKey, ScoredRun
from vptz.core.metrics import Metric

# A grid that compares no new set of pipelines is kept only if this fraction of its runs is new.
MIN_NEW_RUN_FRACTION = 0.25


def build_leaderboards(
    runs: Iterable[ScoredRun],
    rank_metric: Metric | None = None,
    custom_metrics: Sequence[Metric] = (),
) -> list[Leaderboard]:
    """Return the leaderboards in descending order of size, with those of the oracle last."""
    indexes: dict[ExperimentCondition, RunIndex] = defaultdict(dict)
    for run in runs:
        if not run.interactive_note:
            spec = run.metadata.spec
            tasks = indexes[ExperimentCondition.from_run(run)].setdefault(run.pipeline, {})
            tasks.setdefault((run.sequence, spec.settings.comm_delay), []).append(run)
    leaderboards = [
        Leaderboard(condition, _select_complete(index, grid), grid, rank_metric, custom_metrics)
        for condition, index in indexes.items()
        for grid in _select_grids(index)
    ]
    return sorted(
        leaderboards,
        key=lambda entry: (
            bool(entry.condition.oracle),
            -len(entry.pipelines) * len(entry.sequences) * len(entry.delays),
        ),
    )


def _select_grids(index: RunIndex) -> Iterator[TaskGrid]:
    """Yield grids by size, skipping the near-duplicates that a few missing runs produce."""
    rankable = _drop_excluded_tasks(index)
    task_sets = [*index.values(), _find_shared_tasks(index)]
    task_sets += [*rankable.values(), _find_shared_tasks(rankable)]
    grids = dict.fromkeys(grid for tasks in task_sets if tasks for grid in _generate_grids(tasks))
    complete = {grid: _select_complete(index, grid) for grid in grids}
    covered_runs: set[ScoredRun] = set()
    compared_sets: list[set[PipelineKey]] = []
    ranked_sets: list[set[PipelineKey]] = []
    for grid in sorted(grids, key=lambda grid: -len(complete[grid]) * len(grid[0]) * len(grid[1])):
        compared, ranked = set(complete[grid]), set(_select_complete(rankable, grid))
        runs = {run for key in compared for task in product(*grid) for run in index[key][task]}
        new_runs = runs - covered_runs
        if (
            not any(compared <= previous for previous in compared_sets)
            or not any(ranked <= previous for previous in ranked_sets)
            or len(new_runs) >= MIN_NEW_RUN_FRACTION * len(runs)
            or any(run.failed for run in new_runs)
        ):
            covered_runs |= runs
            compared_sets.append(compared)
            ranked_sets.append(ranked)
            yield grid


def _drop_excluded_tasks(index: RunIndex) -> RunIndex:
    """Keep the tasks on which each pipeline may be ranked. A pipeline with none is omitted."""
    rankable = {
        pipeline: {
            task: runs for task, runs in tasks.items() if not collect_exclusion_reasons(runs)
        }
        for pipeline, tasks in index.items()
    }
    return {pipeline: tasks for pipeline, tasks in rankable.items() if tasks}


def _find_shared_tasks(index: RunIndex) -> set[TaskKey]:
    """Intersect the pipelines' tasks, skipping a pipeline that would empty the intersection."""
    shared: set[TaskKey] = set()
    for tasks in sorted(index.values(), key=len, reverse=True):
        shared = tasks.keys() & (shared or tasks) or shared
    return shared


def _generate_grids(tasks: Iterable[TaskKey]) -> Iterator[TaskGrid]:
    """Yield the sequences common to all delays, and those of each, with the delays they span."""
    by_delay = defaultdict(set)
    for sequence, delay in tasks:
        by_delay[delay].add(sequence)
    sequence_sets = [by_delay[delay] for delay in sorted(by_delay)]
    for sequences in filter(None, [set.intersection(*sequence_sets), *sequence_sets]):
        delays = (delay for delay in by_delay if sequences <= by_delay[delay])
        yield frozenset(sequences), frozenset(delays)


def _select_complete(index: RunIndex, grid: TaskGrid) -> RunIndex:
    """Keep the pipelines that ran every task of `grid`."""
    required = set(product(*grid))
    return {pipeline: tasks for pipeline, tasks in index.items() if required <= tasks.keys()}
