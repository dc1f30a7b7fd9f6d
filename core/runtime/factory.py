"""Creates one runtime per run."""

import contextlib
import logging
import sys
from functools import partial
from typing import Self

import psutil

from vptz.core.processes.child import ChildProcess
from vptz.core.processes.orphans import watch_descendants
from vptz.core.runtime.component_spec import PipelineSpec
from vptz.core.runtime.tracker_runtime import (
    DEFAULT_TIMEOUT,
    RUNTIME_ENVIRONMENT,
    InProcessRuntime,
    PooledRuntime,
    TrackerRuntime,
    get_min_load_timeout,
    start_runtime_process,
)

logger = logging.getLogger(__name__)

CAN_FORK = sys.platform == "linux"  # macOS system libraries are not fork-safe
MIN_POOLED_MEMORY = 3840 * 2160 * 4  # bytes; a later run of the process may have a larger view


class RuntimeFactory:
    """Creates tracker processes by forking a preloaded parent process, where that is safe.

    CUDA cannot be forked, so the process of a tracker that declares `reuses_process` is kept for
    its next run if it has opened a GPU, or if it could not be forked.

    A parent keeps the code that it imported, so create a new factory after a source edit.
    """

    def __init__(self, timeout: float = DEFAULT_TIMEOUT, in_process: bool = False) -> None:
        self.timeout = timeout
        self.in_process = in_process
        self._parents: dict[tuple, ChildProcess] = {}
        self._is_forkable: dict[tuple, bool] = {}
        self._spawned: list[ChildProcess] = []  # runtimes that were not forked from a parent
        self._idle: dict[tuple, ChildProcess] = {}  # at most one per code key
        self._is_closed = False
        self._watchdog: contextlib.ExitStack | None = None
        self._preexisting_children: set[psutil.Process] = set()  # not started by the in-process run

    def preload_pipeline(self, pipeline: PipelineSpec) -> None:
        """Start importing the pipeline in a parent process, without blocking."""
        if CAN_FORK and not self.in_process and _get_code_key(pipeline) not in self._parents:
            parent = ChildProcess().spawn_process(
                "vptz.core.runtime.server:serve_forks", RUNTIME_ENVIRONMENT
            )
            parent.connection.send(pipeline)
            self._parents[_get_code_key(pipeline)] = parent

    def create_runtime(self, pipeline: PipelineSpec, width: int, height: int) -> TrackerRuntime:
        if self.in_process:
            if sys.platform == "linux" and self._watchdog is None:
                self._watchdog = contextlib.ExitStack()
                self._watchdog.enter_context(watch_descendants())
            self._preexisting_children = set(psutil.Process().children())
            return InProcessRuntime(width, height)
        key, memory_size = _get_code_key(pipeline), width * height * 4
        child = self._take_idle_process(key, memory_size)
        child = child or self._start_process(pipeline, memory_size)
        return PooledRuntime(width, height, self.timeout, child, partial(self._keep_process, key))

    def list_root_pids(self) -> list[int]:
        """List the processes from which all runtimes and their child processes descend."""
        if self.in_process:
            return [
                child.pid for child in set(psutil.Process().children()) - self._preexisting_children
            ]
        return [pid for child in (*self._parents.values(), *self._spawned) if (pid := child.pid)]

    def release_parents(self, keep: PipelineSpec | None = None) -> None:
        """Free the memory of the imported code, except that of `keep`. It reloads on demand."""
        kept_keys = {_get_code_key(keep)} if keep else set()
        for key in self._idle.keys() - kept_keys:
            self._idle.pop(key).close()
        for key in self._parents.keys() - kept_keys:
            self._parents.pop(key).close(grace_period=0)
            self._is_forkable.pop(key, None)

    def _start_process(self, pipeline: PipelineSpec, memory_size: int) -> ChildProcess:
        if pipeline.tracker.loads_large_model:
            memory_size = max(memory_size, MIN_POOLED_MEMORY)
        if self._can_fork(pipeline):
            with contextlib.suppress(ConnectionError):  # the parent process was killed
                return start_runtime_process(memory_size, self._parents[_get_code_key(pipeline)])
        child = start_runtime_process(memory_size)
        self._spawned = [other for other in self._spawned if other.pid] + [child]
        return child

    def _take_idle_process(self, key: tuple, memory_size: int) -> ChildProcess | None:
        if child := self._idle.pop(key, None):
            with contextlib.suppress(OSError):
                # An idle process sends nothing, so a readable connection means that it has exited.
                if len(child.memory) >= memory_size and not child.connection.poll():
                    return child
            child.close()
        return None

    def _keep_process(self, key: tuple, child: ChildProcess) -> None:
        if self._is_closed or self._idle.setdefault(key, child) is not child:
            child.close()

    def _can_fork(self, pipeline: PipelineSpec) -> bool:
        self.preload_pipeline(pipeline)
        key = _get_code_key(pipeline)
        if key in self._parents and key not in self._is_forkable:
            parent = self._parents[key]
            self._is_forkable[key] = False
            with contextlib.suppress(EOFError, OSError):
                is_ready = parent.connection.poll(get_min_load_timeout(pipeline))
                self._is_forkable[key] = is_ready and parent.connection.recv()
            if self._is_forkable[key]:
                logger.debug("forking the runtimes of %s", pipeline.tracker.label)
            else:
                logger.debug(
                    "spawning the runtimes of %s: its import failed, timed out, or left a thread, "
                    "a child process or a file descriptor open",
                    pipeline.tracker.label,
                )
                parent.close(grace_period=0)
        return self._is_forkable.get(key, False)

    def close(self) -> None:
        self._is_closed = True
        self.release_parents()
        if self._watchdog:
            self._watchdog.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _get_code_key(pipeline: PipelineSpec) -> tuple:
    specs = filter(None, (pipeline.tracker, pipeline.controller))
    return tuple(
        (spec.target, spec.adapter_target, spec.pickled, repr(spec.model_arguments))
        for spec in specs
    )
