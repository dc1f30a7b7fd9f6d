"""Measures the memory that a batch uses while it runs."""

import contextlib
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import psutil

HIGH_WATER_FRACTION = 0.9  # of the limit; the rest covers growth between two samples
MAX_GROWTH_RATE = 2e9  # bytes per second and core, assumed in scheduling the next sample
MIN_SAMPLE_INTERVAL, MAX_SAMPLE_INTERVAL = 0.01, 0.5  # seconds
MIN_SCAN_INTERVAL = 0.1  # seconds
OVERHEAD_FRACTION = 0.02  # of one core, for each of sampling and scanning


@dataclass(frozen=True)
class MemoryLimit:
    """For a batch's process and its trackers' processes together."""

    byte_count: int = sys.maxsize
    is_partial: bool = False  # other workers have the rest, so a run that exceeds it is deferred
    explicit_limit_gb: float | None = None  # the user's `memory`; a run that exceeds it fails


class MemoryMonitor:
    """Samples RSS, which is cheap. Scans for new processes and shared pages less often."""

    def __init__(self, limit: int, cores: int, list_root_pids: Callable[[], Iterable[int]]) -> None:
        self.high_water_bytes = HIGH_WATER_FRACTION * limit
        self.next_sample_time = 0.0
        self.last_usage = 0
        self._cores, self._list_root_pids = cores, list_root_pids
        self._shared_bytes: dict[psutil.Process, int] = {}  # RSS minus PSS, at the last scan
        self._next_scan_time = 0.0

    def schedule_scan(self) -> None:
        """Call it when a runtime has started, so that the next sample includes its processes."""
        self._next_scan_time = 0.0

    def sample_usage(self) -> int:
        """Estimated bytes in use, or 0 if no sample is due."""
        if time.monotonic() < self.next_sample_time:
            return 0
        if time.monotonic() >= self._next_scan_time:
            self._scan_processes()
        start = time.thread_time()
        usage = self._sum_usage()
        min_interval = max(MIN_SAMPLE_INTERVAL, (time.thread_time() - start) / OVERHEAD_FRACTION)
        interval = (self.high_water_bytes - usage) / (MAX_GROWTH_RATE * self._cores)
        interval = min(max(interval, min_interval), MAX_SAMPLE_INTERVAL)
        self.next_sample_time = time.monotonic() + interval
        return usage

    def measure_usage(self) -> int:
        """Bytes in use now. It is exact if it is above `high_water_bytes`."""
        self._scan_processes()
        return self._sum_usage()

    def _sum_usage(self) -> int:
        self.last_usage = sum(
            max(_read_rss(p) - shared, 0) for p, shared in self._shared_bytes.items()
        )
        return self.last_usage

    def _scan_processes(self) -> None:
        start = time.thread_time()
        processes = [psutil.Process(), *_list_process_trees(self._list_root_pids())]
        self._shared_bytes = dict.fromkeys(processes, 0)
        if self._sum_usage() > self.high_water_bytes:  # reading PSS walks the page tables
            self._shared_bytes = {process: _read_shared_bytes(process) for process in processes}
        interval = max(MIN_SCAN_INTERVAL, (time.thread_time() - start) / OVERHEAD_FRACTION)
        self._next_scan_time = time.monotonic() + interval


def measure_own_usage() -> int:
    process = psutil.Process()
    return _read_rss(process) - _read_shared_bytes(process)


def _list_process_trees(root_pids: Iterable[int]) -> list[psutil.Process]:
    children: dict[int, list[psutil.Process]] = defaultdict(list)
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            children[process.ppid()].append(process)
    roots = set(root_pids)
    found = [process for process in children[psutil.Process().pid] if process.pid in roots]
    for process in found:  # breadth-first: the list grows during the iteration
        found += children.pop(process.pid, [])
    return found


def _read_rss(process: psutil.Process) -> int:
    with contextlib.suppress(psutil.Error):
        return process.memory_info().rss
    return 0


def _read_shared_bytes(process: psutil.Process) -> int:
    """RSS minus PSS. Only Linux has PSS, and only there are runtimes forked."""
    if sys.platform == "linux":
        with contextlib.suppress(psutil.Error):
            memory = process.memory_full_info()
            return max(memory.rss - memory.pss, 0)
    return 0
