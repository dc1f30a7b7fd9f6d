"""Executes batches on this machine, in this process or in worker processes."""

import os
from collections.abc import Generator, Iterator
from functools import cache, partial
from pathlib import Path

from vptz.core.errors import InputError
from vptz.core.evaluation.batch import BatchEvent, RunBatch, run_batch
from vptz.core.processes.pool import WorkerCrashError, stream_jobs
from vptz.core.rendering.renderer import Renderer
from vptz.core.runtime.factory import RuntimeFactory

BatchEventStream = Generator[tuple[int, BatchEvent], None, None]  # (batch index, event)


def run_in_main_process(
    batches: list[RunBatch], runtime_factory: RuntimeFactory
) -> BatchEventStream:
    with Renderer() as renderer:
        for index, batch in enumerate(batches):
            for event in run_batch(batch, renderer, runtime_factory):
                yield index, event


def run_on_workers(
    batches: list[RunBatch], worker_count: int, timeout: float, directory: Path
) -> BatchEventStream:
    """Each worker uses the specified working directory, if it exists."""
    # Software OpenGL defaults to one thread per core in every worker. 0 disables its threads.
    environment = {"LP_NUM_THREADS": str(batches[0].cores if batches[0].cores > 1 else 0)}
    try:
        yield from stream_jobs(
            partial(_run_worker_batch, timeout, directory), batches, worker_count, environment
        )
    except WorkerCrashError as error:
        remedy = "run the same command to resume, with a lower `memory` if memory ran out"
        raise InputError(f"{error}; {remedy}") from None


def _run_worker_batch(timeout: float, directory: Path, batch: RunBatch) -> Iterator[BatchEvent]:
    if directory.is_dir():  # it may be absent on a cluster node
        os.chdir(directory)
    return run_batch(batch, *_get_worker_context(timeout))


@cache
def _get_worker_context(timeout: float) -> tuple[Renderer, RuntimeFactory]:
    """Cached for the lifetime of the worker."""
    return Renderer(), RuntimeFactory(timeout)
