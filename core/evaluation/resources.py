"""The resource limits that a user sets for a sweep."""

from dataclasses import dataclass

import psutil

from vptz.core.errors import InputError
from vptz.core.processes.system_limits import get_free_memory, get_usable_core_count
from vptz.core.runtime.tracker_runtime import DEFAULT_TIMEOUT


@dataclass(frozen=True)
class ResourceLimits:
    jobs: int | None = None  # core count; None uses all cores
    memory: float | None = None  # gigabytes; None uses half of the free memory
    timeout: float = DEFAULT_TIMEOUT
    in_process: bool = False
    scheduler: str | None = None  # a Dask cluster's address

    def __post_init__(self) -> None:
        for name in ("jobs", "memory", "timeout"):
            if (value := getattr(self, name)) is not None and not value > 0:
                raise InputError(f"`{name}` must be greater than 0, got {value:g}")
        if self.in_process and self.scheduler:
            raise InputError("`in_process=True` cannot run on a cluster; omit `scheduler`")

    def get_core_count(self, is_timed: bool) -> int:
        """Timed runs are limited to physical cores, since hyperthreads would slow each other."""
        usable_count = get_usable_core_count()
        physical_count = min(usable_count, psutil.cpu_count(logical=False) or usable_count)
        if is_timed:
            return min(self.jobs or physical_count, physical_count)
        return self.jobs or usable_count

    def get_memory_budget(self) -> int:
        return int(min(self.memory, 1e6) * 1e9) if self.memory else get_free_memory() // 2
