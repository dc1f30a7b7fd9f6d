"""Schedules a sweep's jobs locally or on a cluster, and stores each run as it finishes."""

import contextlib
import itertools
import logging
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from vptz.core.evaluation import cluster
from vptz.core.evaluation.batch import BatchFailed, RunBatch, RunDeferred, RunFinished
from vptz.core.evaluation.memory import MemoryLimit, measure_own_usage
from vptz.core.evaluation.partitioning import MAX_RUNS_PER_BATCH, SIMULATOR_BYTES, partition_jobs
from vptz.core.evaluation.probe import ProbeResult
from vptz.core.evaluation.resources import ResourceLimits
from vptz.core.evaluation.selection import RunJob
from vptz.core.evaluation.workers import BatchEventStream, run_in_main_process, run_on_workers
from vptz.core.metrics import Metric
from vptz.core.processes.child import wait_for_closed_children
from vptz.core.progress import ProgressCallback
from vptz.core.results.record import RunMetadata
from vptz.core.results.store import ResultStore
from vptz.core.runtime.factory import RuntimeFactory
from vptz.core.scenario import Scenario

logger = logging.getLogger(__name__)

MAX_RUNS_PER_CLUSTER_BATCH = 16  # a batch's results arrive together, so a crash loses this many
MIN_SUMMARY_INTERVAL = 10.0  # seconds


@dataclass
class SweepResult:
    runs: list[RunMetadata] = field(default_factory=list)  # includes the reused runs
    reused_count: int = 0
    problems: list[str] = field(default_factory=list)  # one message per input that could not run
    notes: list[str] = field(default_factory=list)
    custom_metrics: list[Metric] = field(default_factory=list)  # their values are in `runs`


def run_jobs(
    jobs: Mapping[Scenario, list[RunJob]],
    resources: ResourceLimits,
    probes: list[ProbeResult],
    runtime_factory: RuntimeFactory,
    store: ResultStore | None,
    result: SweepResult,
    report_progress: ProgressCallback,
) -> None:
    budget = resources.get_memory_budget()
    runtime_bytes = max(probe.memory_bytes for probe in probes)
    limit = MemoryLimit(budget, explicit_limit_gb=resources.memory)
    # Runs that shared a GPU would fill its memory, and slow each other's timed calls.
    on_gpu = any(probe.on_gpu for probe in probes)
    with contextlib.ExitStack() as stack:
        if resources.scheduler:
            client = stack.enter_context(cluster.connect_to_scheduler(resources.scheduler))
            # Workers may still be in a job queue.
            while not (thread_count := sum(client.nthreads().values())):
                report_progress("waiting for the cluster's first worker", 0)
                time.sleep(0.5)
            run_count = sum(map(len, jobs.values()))
            max_batch_size = 1 if on_gpu else MAX_RUNS_PER_CLUSTER_BATCH
            max_batch_size = max(1, min(max_batch_size, run_count // (2 * thread_count)))
            batches, _ = partition_jobs(jobs, 1, budget, runtime_bytes, max_batch_size)
            batches = [replace(batch, memory_limit=limit) for batch in batches]
            events = cluster.run_on_cluster(client, batches, resources.timeout)
        elif resources.in_process:  # one at a time, as they would share global state
            batches, _ = partition_jobs(jobs, 1, budget, runtime_bytes, max_batch_size=1)
            events = _run_locally(batches, 1, limit, runtime_factory)
        else:
            all_jobs = itertools.chain(*jobs.values())
            is_timed = any(job.spec.settings.processing_delay == "measured" for job in all_jobs)
            core_count = 1 if on_gpu and not resources.jobs else resources.get_core_count(is_timed)
            max_batch_size = 1 if on_gpu else MAX_RUNS_PER_BATCH
            batches, worker_count = partition_jobs(
                jobs, core_count, budget, runtime_bytes, max_batch_size
            )
            if core_count == 1 and on_gpu:  # one run at a time, which may decode on every core
                cores = resources.get_core_count(is_timed)
                batches = [replace(batch, cores=cores) for batch in batches]
            batches = [replace(batch, defers_gpu_runs=not resources.jobs) for batch in batches]
            events = _run_locally(batches, worker_count, limit, runtime_factory)
        with contextlib.closing(events):
            _collect_results(events, batches, store, result, report_progress)


def _run_locally(
    batches: list[RunBatch], worker_count: int, limit: MemoryLimit, runtime_factory: RuntimeFactory
) -> BatchEventStream:
    """Workers split `limit` evenly. Runs that exceed a share restart on half as many workers."""
    # What a Python caller had allocated before the sweep does not count.
    own_bytes = measure_own_usage()
    byte_count = limit.byte_count + max(own_bytes - SIMULATOR_BYTES, 0)
    first_index = 0
    while batches:
        if worker_count > 1:
            runtime_factory.release_parents()  # each worker has its own
            share = MemoryLimit((byte_count - own_bytes) // worker_count, is_partial=True)
            batches = [replace(batch, memory_limit=share) for batch in batches]
            events = run_on_workers(batches, worker_count, runtime_factory.timeout, Path.cwd())
        else:
            total_limit = replace(limit, byte_count=byte_count)
            batches = [
                replace(batch, memory_limit=total_limit, defers_gpu_runs=False) for batch in batches
            ]
            events = run_in_main_process(batches, runtime_factory)
        deferred: list[RunBatch] = []
        with contextlib.closing(events):
            for index, event in events:
                if isinstance(event, RunDeferred):
                    worker_count = 1 if event.on_gpu else worker_count
                    job = batches[index].jobs[event.job_index]
                    cause = "opened a GPU" if event.on_gpu else "exceeded its worker's memory"
                    logger.debug("deferring %s, which %s", job.spec.id, cause)
                    deferred.append(replace(batches[index], jobs=[job]))
                else:
                    yield first_index + index, event
        first_index += len(batches)
        batches, worker_count = deferred, min(worker_count // 2, len(deferred))
        if batches:
            wait_for_closed_children()


def _collect_results(
    events: BatchEventStream,
    batches: list[RunBatch],
    store: ResultStore | None,
    result: SweepResult,
    report_progress: ProgressCallback,
) -> None:
    run_count = len(result.runs) + sum(len(batch.jobs) for batch in batches)
    frame_count = sum(job.frame_count for batch in batches for job in batch.jobs)
    frames_by_batch: Counter[int] = Counter()
    completed_frames = 0
    next_summary_time = time.monotonic() + MIN_SUMMARY_INTERVAL
    for index, event in events:
        if isinstance(event, BatchFailed):
            result.problems.append(event.message)
        elif isinstance(event, RunFinished):
            if store:
                store.save_run(event.metadata.run_id, event.files)
            result.runs.append(event.metadata)
            if store and (start := time.monotonic()) >= next_summary_time:
                with contextlib.suppress(PermissionError):  # a spreadsheet may have it open
                    store.write_summary()
                # The interval grows with the write time, which limits the overhead to 2%.
                write_time = time.monotonic() - start
                next_summary_time = start + max(MIN_SUMMARY_INTERVAL, 50 * write_time)
        elif not isinstance(event, RunDeferred):
            completed_frames += event.frame_count - frames_by_batch[index]
            frames_by_batch[index] = event.frame_count
        fraction = completed_frames / frame_count
        report_progress(f"{len(result.runs)} of {run_count} runs", fraction)
