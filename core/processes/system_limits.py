"""The cores and memory available to this process, within its affinity and cgroup limits."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

PROCESS_CGROUP_FILE = Path("/proc/self/cgroup")  # Linux only
CGROUP_ROOT = Path("/sys/fs/cgroup")


def get_usable_core_count() -> int:
    affinity_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    quotas = (_read_fields(cgroup / "cpu.max") for cgroup in _iter_cgroups())
    core_limits = [int(quota[0]) / int(quota[1]) for quota in quotas if quota and quota[0] != "max"]
    return math.ceil(min([affinity_count or os.cpu_count() or 1, *core_limits]))


def get_free_memory() -> int:
    """Return the available memory in bytes. The page cache counts as available."""
    free_bytes = psutil.virtual_memory().available
    for cgroup in _iter_cgroups():
        if (limit := _read_fields(cgroup / "memory.max")) and limit != ["max"]:
            fields = _read_fields(cgroup / "memory.stat")
            used_bytes = sum(int(fields[fields.index(key) + 1]) for key in ("anon", "shmem"))
            free_bytes = min(free_bytes, max(int(limit[0]) - used_bytes, 0))
    return free_bytes


def _iter_cgroups() -> Iterator[Path]:
    """Yield the directories of this process's cgroup (version 2) and of its ancestors."""
    for line in _read_fields(PROCESS_CGROUP_FILE):
        if line.startswith("0::/"):
            leaf = Path(line.removeprefix("0::/"))
            yield from (CGROUP_ROOT / cgroup for cgroup in (leaf, *leaf.parents))


def _read_fields(file: Path) -> list[str]:
    return file.read_text().split() if file.exists() else []
