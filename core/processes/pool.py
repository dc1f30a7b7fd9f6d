"""Runs jobs on several child processes and streams back what they yield."""

import contextlib
import mmap
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from multiprocessing.connection import Connection, wait
from typing import Any

from vptz.core.debug_log import configure_debug_log
from vptz.core.errors import InputError
from vptz.core.processes.child import ChildProcess


class WorkerCrashError(RuntimeError):
    """A worker process crashed or was killed."""


def stream_jobs(
    function: Callable[[Any], Iterator[Any]],
    jobs: Iterable[Any],
    worker_count: int,
    environment: Mapping[str, str] | None = None,
) -> Generator[tuple[int, Any], None, None]:
    """Yield (job index, value) for each value of each `function(job)`.

    A job's exception is raised here. Closing the generator kills the workers.
    """
    pending_jobs = deque(enumerate(jobs))
    active_jobs: dict[Any, tuple[ChildProcess, int]] = {}

    def assign_job(child: ChildProcess) -> None:
        if not pending_jobs:
            child.close()
            return
        index, job = pending_jobs.popleft()
        active_jobs[child.connection] = child, index
        child.connection.send((function, job))

    try:
        child_count = min(worker_count, len(pending_jobs))
        entry = f"{__name__}:serve_jobs"
        children = [ChildProcess().spawn_process(entry, environment) for _ in range(child_count)]
        for child in children:
            assign_job(child)
        while active_jobs:
            for connection in wait(list(active_jobs)):
                child, index = active_jobs[connection]
                kind, value = _receive_message(child)
                if kind == "value":
                    yield index, value
                elif kind == "error":
                    raise value
                else:
                    assign_job(active_jobs.pop(connection)[0])
    finally:
        for child, _ in active_jobs.values():
            child.close(grace_period=0)


def _receive_message(child: ChildProcess) -> tuple[str, Any]:
    try:
        return child.connection.recv()
    except (EOFError, OSError):
        raise WorkerCrashError(f"a worker process {child.read_exit_report()[0]}") from None


def serve_jobs(connection: Connection, _memory: mmap.mmap) -> None:
    configure_debug_log()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            function, job = connection.recv()
            try:
                for value in function(job):
                    connection.send(("value", value))
            except (InputError, OSError) as error:
                connection.send(("error", error))
            except Exception:
                connection.send(("error", RuntimeError(traceback.format_exc())))
            else:
                connection.send(("done", None))
