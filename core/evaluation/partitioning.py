"""Partitions jobs into batches that fit the available cores and memory."""

import itertools
import logging
import math
from collections.abc import Mapping

from vptz.core.evaluation.batch import READER_BYTES, RunBatch
from vptz.core.evaluation.selection import RunJob
from vptz.core.scenario import Scenario

logger = logging.getLogger(__name__)

MAX_RUNS_PER_BATCH = 64  # each runtime uses three file descriptors, and macOS allows 256
MAX_CORES_PER_BATCH = 8  # one thread renders a batch's views, and cannot saturate more cores
MIN_RUNS_PER_CORE = 4  # with fewer, runs rarely need the same frame at the same time
SIMULATOR_BYTES = 200 * 10**6  # a process with its libraries and an OpenGL context
BUFFERED_FRAME_COUNT = 16  # reference frames, the reader's minimum cache and the texture


def partition_jobs(
    jobs: Mapping[Scenario, list[RunJob]],
    core_count: int,
    budget: int,
    runtime_bytes: int,
    max_batch_size: int,
) -> tuple[list[RunBatch], int]:
    """Return the batches, longest first, and the number of workers. `budget` is in bytes."""
    all_jobs = list(itertools.chain(*jobs.values()))
    view_bytes = max(job.spec.settings.width * job.spec.settings.height for job in all_jobs) * 4
    run_bytes = runtime_bytes + 3 * view_bytes
    frame_bytes = max(s.frame_source.width * s.frame_source.height for s in jobs) * 3 // 2
    batch_bytes = SIMULATOR_BYTES + READER_BYTES + BUFFERED_FRAME_COUNT * frame_bytes

    largest_batch_size = min(max_batch_size, max(map(len, jobs.values())))
    useful_core_count = largest_batch_size // MIN_RUNS_PER_CORE
    cores_per_batch = max(1, min(core_count, MAX_CORES_PER_BATCH, useful_core_count))
    max_worker_count = (budget - SIMULATOR_BYTES) // (batch_bytes + cores_per_batch * run_bytes)
    worker_count = math.ceil(core_count / cores_per_batch)
    worker_count = max(1, min(worker_count, max_worker_count, len(all_jobs)))
    batch_size = max(1, min(max_batch_size, (budget // worker_count - batch_bytes) // run_bytes))
    batch_size = min(batch_size, math.ceil(len(all_jobs) / worker_count))

    batches = [
        RunBatch(
            scenario.frame_source, scenario.projection, chunk, max(1, core_count // worker_count)
        )
        for scenario, scenario_jobs in jobs.items()
        for chunk in _group_adjacent_jobs(scenario_jobs, batch_size)
    ]
    batches.sort(key=lambda batch: -sum(job.frame_count for job in batch.jobs))
    worker_count = min(worker_count, len(batches))
    logger.debug(
        "%d runs in %d batches on %d workers (%d cores, a budget of %d MB, %d MB per run)",
        *(len(all_jobs), len(batches), worker_count, core_count, budget / 1e6, run_bytes / 1e6),
    )
    return batches, worker_count


def _group_adjacent_jobs(jobs: list[RunJob], max_size: int) -> list[list[RunJob]]:
    """Split `jobs` into groups of equal size whose frame ranges are adjacent."""
    ordered = sorted(
        jobs, key=lambda job: (job.episode.initial_state.frame, job.episode.last_frame)
    )
    size = math.ceil(len(jobs) / math.ceil(len(jobs) / max_size))
    return [ordered[start : start + size] for start in range(0, len(jobs), size)]
