"""The parent's interface to a child process."""

import os
import sys
import threading
from collections.abc import Mapping

if sys.platform == "win32":
    from vptz.core.processes.windows import WindowsProcessHandle as ProcessHandle
else:
    from vptz.core.processes.posix import PosixProcessHandle as ProcessHandle

DEFAULT_GRACE_PERIOD = 2.0  # seconds
_CLOSE_THREAD_NAME = "vptz-close-child"


class ChildProcess:
    """Runs a function `entry(connection, memory)`, with `memory` shared between the two sides.

    Unlike multiprocessing's spawn, it does not re-execute the user's unguarded main script.
    """

    def __init__(self, memory_size: int = 1) -> None:
        self._handle = ProcessHandle(memory_size)
        self.connection = self._handle.connection
        self.memory = self._handle.memory

    @property
    def pid(self) -> int | None:
        """None if it was forked from another child, or has been reaped."""
        process = self._handle.process
        return process.pid if process and process.returncode is None else None

    def spawn_process(
        self, entry: str, default_environment: Mapping[str, str] | None = None
    ) -> "ChildProcess":
        """Start `entry` (module:function). `os.environ` overrides `default_environment`."""
        environment = {
            **(default_environment or {}),
            **os.environ,
            "VPTZ_PATH": os.pathsep.join(sys.path),
        }
        # -P keeps a user's numpy.py in the working directory from shadowing the library.
        command = [sys.executable, "-P", "-u", "-m", "vptz.core.processes.child_entry_point", entry]
        self._handle.spawn_process(command, environment)
        return self

    def fork_from_parent(self, parent: "ChildProcess") -> "ChildProcess":
        """Start as a fork of `parent`, which must be calling `posix.fork_child`."""
        if sys.platform == "win32":
            raise NotImplementedError("Windows cannot fork")
        self._handle.send_handles(parent.connection)
        return self

    def read_exit_report(self) -> tuple[str, str]:
        """After an unexpected disconnect, return the exit cause and the stack trace, if any."""
        return self._handle.read_exit_report()

    def terminate_with_stack(self) -> str:
        """Terminate the process, and return its Python stack trace, if available."""
        return self._handle.terminate_with_stack()

    def close(self, grace_period: float = DEFAULT_GRACE_PERIOD) -> None:
        """Disconnect without blocking. The child is killed after `grace_period` seconds."""
        if not self.connection.closed:
            self.connection.close()
            # Python waits for this thread before it exits.
            threading.Thread(
                target=self._handle.terminate_process,
                args=(grace_period,),
                name=_CLOSE_THREAD_NAME,
                daemon=False,
            ).start()


def wait_for_closed_children() -> None:
    """Blocks until every child that has been closed has exited."""
    for thread in threading.enumerate():
        if thread.name == _CLOSE_THREAD_NAME and thread.is_alive():
            thread.join()
