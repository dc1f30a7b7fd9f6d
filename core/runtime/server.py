"""Entry points of a runtime's child process, which has no OpenGL and few imports."""

import atexit
import bdb
import contextlib
import gc
import mmap
import os
import sys
from multiprocessing.connection import Connection

import cv2
import psutil

from vptz.core.runtime import module_digests
from vptz.core.runtime.messages import Reply, RunFailure
from vptz.core.runtime.request_handler import RequestHandler


def serve_run(
    connection: Connection, memory: mmap.mmap, handler: RequestHandler | None = None
) -> None:
    """Handle requests until the connection closes."""
    handler = handler or _create_handler()
    handler.memory = memory
    with contextlib.suppress(EOFError, ConnectionError), contextlib.closing(handler):
        while True:
            try:
                reply = handler.handle_request(connection.recv())
            except bdb.BdbQuit:
                reply = Reply(RunFailure("pdb has no stdin in a subprocess; use `in_process=True`"))
            connection.send(reply)


def serve_forks(connection: Connection, _memory: mmap.mmap) -> None:
    """Import a pipeline, report whether forking is safe, then fork one runtime per run."""
    if sys.platform == "win32":
        raise NotImplementedError("Windows cannot fork")
    from vptz.core.processes import posix

    handler = _create_handler()
    with contextlib.suppress(EOFError, ConnectionError):
        pipeline = connection.recv()
        process = psutil.Process()
        descriptor_count = process.num_fds()
        try:
            handler.preload_pipeline(pipeline)
            # Only a full exit finalizes module globals.
            needs_full_exit = module_digests.has_finalizers()
        except BaseException:  # each run's runtime repeats the import and reports the error
            connection.send(False)
            return
        # A fork would lose the threads that an import started, and would share its child
        # processes, sockets and file offsets.
        supervisor = psutil.Process(process.ppid())  # it adopts daemons that an import starts
        has_child_processes = len(supervisor.children(recursive=True)) > 1
        has_shared_state = has_child_processes or process.num_fds() > descriptor_count
        connection.send(process.num_threads() == 1 and not has_shared_state)
        gc.freeze()  # otherwise garbage collection dirties every copy-on-write page
        while (endpoints := posix.fork_child(connection)) is None:
            pass
        descriptor_count = psutil.Process().num_fds()
        serve_run(*endpoints, handler)
        if not needs_full_exit:
            _try_fast_exit(descriptor_count)


def _try_fast_exit(descriptor_count: int) -> None:
    """Skip interpreter finalization, which is slow in a fork, unless a file or thread is open."""
    gc.collect()
    process = psutil.Process()
    if process.num_fds() <= descriptor_count and process.num_threads() == 1:
        atexit._run_exitfuncs()
        if process.num_fds() <= descriptor_count:
            sys.stdout.flush()  # the tracker may have wrapped it
            os._exit(0)


def _create_handler() -> RequestHandler:
    cv2.setNumThreads(int(os.environ["OPENCV_FOR_THREADS_NUM"]))
    sys.dont_write_bytecode = True  # cached bytecode misses a second edit within one second
    return RequestHandler(None)
