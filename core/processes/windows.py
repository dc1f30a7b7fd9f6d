"""The parent and child sides of a child process on Windows, which cannot fork."""

import atexit
import contextlib
import faulthandler
import mmap
import os
import secrets
import subprocess
import sys
import threading

import psutil

assert sys.platform == "win32"

from multiprocessing.connection import Pipe, PipeConnection  # noqa: E402


class WindowsProcessHandle:
    def __init__(self, memory_size: int) -> None:
        self.connection, self._child_connection = Pipe()
        self._tag = f"vptz-{secrets.token_hex(8)}"
        self.memory = mmap.mmap(-1, memory_size, tagname=self._tag)

    def spawn_process(self, command: list[str], environment: dict[str, str]) -> None:
        # The child copies the handle from this process, since a virtual environment's
        # python.exe is only a launcher and need not pass handles on.
        arguments = [os.getpid(), self._child_connection.fileno(), self._tag, len(self.memory)]
        self.process = subprocess.Popen(
            [*command, *map(str, arguments)],
            env=environment,
            stdin=subprocess.DEVNULL,
            creationflags=subprocess.CREATE_NEW_PROCESS_GROUP,
        )
        threading.Thread(target=self._disconnect_on_exit, daemon=True).start()

    def _disconnect_on_exit(self) -> None:
        self.process.wait()
        self._child_connection.close()

    def read_exit_report(self) -> tuple[str, str]:
        return f"exited with status {self.process.poll()}", ""

    def terminate_with_stack(self) -> str:
        _kill_tree(self.process.pid)
        return ""

    def terminate_process(self, grace_period: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(grace_period)
        if self.process.poll() is None:
            _kill_tree(self.process.pid)


def attach_to_parent(arguments: list[str]) -> tuple[PipeConnection, mmap.mmap]:
    """Open the child's endpoints."""
    import _winapi

    parent_pid, handle, tag, size = arguments
    faulthandler.enable()
    atexit.register(_kill_children)
    threading.Thread(target=_terminate_with_parent, args=(int(parent_pid),), daemon=True).start()
    parent_process = _winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, int(parent_pid))
    duplicate = _winapi.DuplicateHandle(
        parent_process,
        int(handle),
        _winapi.GetCurrentProcess(),
        0,
        False,
        _winapi.DUPLICATE_SAME_ACCESS,
    )
    return PipeConnection(duplicate), mmap.mmap(-1, int(size), tagname=tag)


def _terminate_with_parent(parent_pid: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        psutil.Process(parent_pid).wait()
    _kill_tree(os.getpid())


def _kill_children() -> None:
    """Windows would leave the programs that a tracker started running."""
    for child in psutil.Process().children():
        _kill_tree(child.pid)


def _kill_tree(pid: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in [*root.children(recursive=True), root]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
