"""Runtime clients: render into the view buffer, submit a request, then poll for the reply."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.connection import wait
from pathlib import Path
from typing import Protocol

import numpy as np

from vptz.core.processes.child import ChildProcess
from vptz.core.runtime import module_digests
from vptz.core.runtime.component_spec import PipelineSpec, imported_files
from vptz.core.runtime.interpreter_state import isolate_interpreter_state
from vptz.core.runtime.messages import LoadRequest, PipelineDescription, Reply, Request, RunFailure

DEFAULT_TIMEOUT = 60.0  # seconds per request
MIN_LOAD_TIMEOUT = 60.0  # importing a deep-learning library is slow
LARGE_MODEL_LOAD_TIMEOUT = 900.0  # the first load downloads the model

# Defaults that limit a tracker to one thread and make set iteration order deterministic.
RUNTIME_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "PYTHONHASHSEED": "0",
    # Otherwise glibc unmaps each step's arrays, and page faults inflate the processing time.
    "MALLOC_TRIM_THRESHOLD_": str(64 * 2**20),
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
}


class TrackerRuntime(Protocol):
    view_buffer: np.ndarray  # height x width x RGBA; read-only while a request is pending

    def submit_request(self, request: Request) -> None: ...

    def poll(self) -> Reply | None:
        """Return the reply, or None while it is pending. Close the runtime after a failure."""

    def close(self) -> None: ...


class SubprocessRuntime:
    """Runs the tracker in a child process, so that a crash or a hang cannot affect the caller."""

    def __init__(
        self,
        width: int,
        height: int,
        timeout: float = DEFAULT_TIMEOUT,
        child: ChildProcess | None = None,
    ) -> None:
        """`child` is an idle process from `start_runtime_process`; the default is a new one."""
        self.child = child or start_runtime_process(width * height * 4)
        self.view_buffer = np.ndarray((height, width, 4), np.uint8, self.child.memory)
        self.deadline: float | None = None  # None unless a request is pending
        self._timeout = self._request_timeout = timeout

    def submit_request(self, request: Request) -> None:
        min_timeout = (
            get_min_load_timeout(request.pipeline) if isinstance(request, LoadRequest) else 0
        )
        self._request_timeout = max(self._timeout, min_timeout)
        self.deadline = time.monotonic() + self._request_timeout
        with contextlib.suppress(ConnectionError):  # `poll` reports the exit status
            self.child.connection.send(request)

    def poll(self) -> Reply | None:
        if self.deadline is None:
            return None
        try:
            if self.child.connection.poll():
                self.deadline = None
                return self.child.connection.recv()
        except (EOFError, OSError):
            cause, stack = self.child.read_exit_report()
            return Reply(RunFailure(f"the tracker's process {cause}", stack))
        if time.monotonic() < self.deadline:
            return None
        timeout = self._request_timeout
        message = f"the tracker timed out after {timeout:g} s; if it is slow, increase `timeout`"
        return Reply(RunFailure(message, self.child.terminate_with_stack()))

    def close(self) -> None:
        if self.deadline is None:
            self.child.close()
        else:
            self.child.close(grace_period=0)


class PooledRuntime(SubprocessRuntime):
    """Passes its process to `release` on closing, if it can serve another run.

    A process that failed, is busy or ran components that may leave state is terminated. So is a
    fork that has not opened a GPU, because another fork is as fast.
    """

    def __init__(
        self,
        width: int,
        height: int,
        timeout: float,
        child: ChildProcess,
        release: Callable[[ChildProcess], None],
    ) -> None:
        super().__init__(width, height, timeout, child)
        self._shared_buffer, self._release = self.view_buffer, release
        self._is_reusable = self._is_released = False

    def submit_request(self, request: Request) -> None:
        if self.view_buffer is not self._shared_buffer:
            self._shared_buffer[:] = self.view_buffer
        super().submit_request(request)

    def poll(self) -> Reply | None:
        reply = super().poll()
        match reply and reply.result:
            case PipelineDescription(is_reusable=True, on_gpu=on_gpu) if on_gpu or self.child.pid:
                self._is_reusable = True
                # The caller may read this buffer while the next run writes the shared memory.
                self.view_buffer = self._shared_buffer.copy()
            case RunFailure():
                self._is_reusable = False
        return reply

    def close(self) -> None:
        if not self._is_reusable or self.deadline is not None:
            super().close()
        elif not self._is_released:
            self._is_released = True
            self._release(self.child)


class InProcessRuntime:
    """Runs the tracker in this process, for pdb and profilers. Requests block, with no timeout."""

    def __init__(self, width: int, height: int) -> None:
        from vptz.core.runtime.request_handler import RequestHandler

        module_digests.clear_source_digests()
        imported_files.clear()
        self.view_buffer = np.zeros((height, width, 4), np.uint8)
        self._handler = RequestHandler(self.view_buffer)
        self._reply: Reply | None = None
        self._working_directory = Path.cwd()
        self._isolation = contextlib.ExitStack()

    def submit_request(self, request: Request) -> None:
        if isinstance(request, LoadRequest):
            directories = request.pipeline.tracker.list_import_directories()
            self._isolation.enter_context(isolate_interpreter_state(directories))
        with self._enter_working_directory():
            self._reply = self._handler.handle_request(request)

    def poll(self) -> Reply | None:
        reply, self._reply = self._reply, None
        return reply

    def close(self) -> None:
        with self._isolation, self._enter_working_directory():
            self._handler.close()

    @contextlib.contextmanager
    def _enter_working_directory(self) -> Iterator[None]:
        """A tracker's os.chdir persists between its calls, and does not affect the caller."""
        with contextlib.ExitStack() as stack:
            stack.callback(os.chdir, Path.cwd())
            with contextlib.suppress(FileNotFoundError):  # the tracker may have removed it
                os.chdir(self._working_directory)
            yield
            with contextlib.suppress(FileNotFoundError):
                self._working_directory = Path.cwd()


def start_runtime_process(memory_size: int, parent: ChildProcess | None = None) -> ChildProcess:
    """Fork the preloaded `parent`, or else start a new interpreter."""
    child = ChildProcess(memory_size)
    if parent:
        return child.fork_from_parent(parent)
    return child.spawn_process("vptz.core.runtime.server:serve_run", RUNTIME_ENVIRONMENT)


def get_min_load_timeout(pipeline: PipelineSpec) -> float:
    return LARGE_MODEL_LOAD_TIMEOUT if pipeline.tracker.loads_large_model else MIN_LOAD_TIMEOUT


def load_pipeline(runtime: TrackerRuntime, pipeline: PipelineSpec, seed: int = 0) -> Reply:
    """Construct the pipeline in the runtime, without starting it, and wait for the reply.

    The reply's result is the pipeline's description or a failure.
    """
    runtime.submit_request(LoadRequest(pipeline, seed))
    while (reply := runtime.poll()) is None:
        wait_for_replies([runtime])
    return reply


def wait_for_replies(
    runtimes: Iterable[TrackerRuntime], timeout: float = 1.0
) -> list[TrackerRuntime]:
    """Wait up to `timeout` seconds on busy runtimes. Return those that replied or timed out."""
    runtimes = list(runtimes)
    children = [runtime for runtime in runtimes if isinstance(runtime, SubprocessRuntime)]
    if len(children) < len(runtimes):
        return runtimes
    deadlines = {runtime: runtime.deadline or 0 for runtime in children}
    wait_time = min([timeout, *(deadline - time.monotonic() for deadline in deadlines.values())])
    ready = wait([runtime.child.connection for runtime in children], max(wait_time, 0))
    now = time.monotonic()
    return [
        runtime
        for runtime in children
        if runtime.child.connection in ready or now >= deadlines[runtime]
    ]
