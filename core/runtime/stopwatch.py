"""Wall time of a tracker's call, excluding the run queue delay that other programs cause."""

import os
import sys
import time
from pathlib import Path
from typing import Self

_SCHEDULER_STATS = Path("/proc/thread-self/schedstat")  # Linux only
_HAS_STATS = _SCHEDULER_STATS.exists()


class Stopwatch:
    """Sleeping, waiting for a GPU and contention with the tracker's own work all count."""

    elapsed_time = 0.0

    def __enter__(self) -> Self:
        self._start_queue_delay = _read_run_queue_delay()
        self._start_child_cpu = _get_child_cpu_seconds()
        self._start_process_cpu = time.process_time()
        self._start_thread_cpu = time.thread_time()
        self._start_time = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        wall_time = time.perf_counter() - self._start_time
        cpu_time = time.thread_time() - self._start_thread_cpu
        other_threads_cpu = max(time.process_time() - self._start_process_cpu - cpu_time, 0)
        queue_delay = _read_run_queue_delay() - self._start_queue_delay
        # The other threads cannot have delayed this one for longer than they ran.
        external_delay = max(queue_delay - other_threads_cpu, 0)
        if self._start_child_cpu is None or self._start_child_cpu != _get_child_cpu_seconds():
            external_delay = 0  # a child process may have caused all of the delay
        self.elapsed_time = max(wall_time - external_delay, min(cpu_time, wall_time))


def _read_run_queue_delay() -> float:
    return int(_SCHEDULER_STATS.read_bytes().split()[1]) / 1e9 if _HAS_STATS else 0.0


def _get_child_cpu_seconds() -> float | None:
    """CPU time of the reaped child processes, or None while an unreaped one exists."""
    if sys.platform == "linux":
        import resource

        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            return usage.ru_utime + usage.ru_stime
    return None
