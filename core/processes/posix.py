"""The parent and child sides of a child process on Linux and macOS.

Each child is a process group of two: a worker, which executes the code, and its supervisor. The
supervisor reports the worker's exit status, and kills the group when the control socket to the
parent closes. Thus a worker that is blocked in native code ends even if the parent gets SIGKILL.
On Linux the supervisor is a subreaper, and also kills descendants that left the group.
"""

import contextlib
import faulthandler
import mmap
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from multiprocessing import Pipe, reduction
from multiprocessing.connection import Connection, wait

from vptz.core.processes import orphans

assert sys.platform != "win32"

_HANDLE_COUNT = 3  # connection, control socket, shared memory
_SUPERVISED_FLAG = "supervised"
_DUMP_STACK_SIGNAL = signal.SIGUSR2  # the worker dumps its stack trace and terminates


class PosixProcessHandle:
    def __init__(self, memory_size: int) -> None:
        self.connection, child_connection = Pipe()
        self._control_socket, child_control_socket = socket.socketpair()
        memory_file = _create_anonymous_file()
        os.ftruncate(memory_file, memory_size)
        self.memory = mmap.mmap(memory_file, memory_size)
        self._child_descriptors = [
            os.dup(child_connection.fileno()),
            child_control_socket.detach(),
            memory_file,
        ]
        child_connection.close()
        self.process: subprocess.Popen | None = None

    def spawn_process(self, command: list[str], environment: dict[str, str]) -> None:
        self.process = subprocess.Popen(
            [*command, *map(str, self._child_descriptors)],
            env=environment,
            stdin=subprocess.DEVNULL,
            pass_fds=self._child_descriptors,
            process_group=0,  # Ctrl-C signals only the parent, which terminates its children
        )
        self._close_child_descriptors()

    def send_handles(self, connection: Connection) -> None:
        for handle in self._child_descriptors:
            reduction.send_handle(connection, handle, 0)
        self._close_child_descriptors()

    def _close_child_descriptors(self) -> None:
        while self._child_descriptors:
            os.close(self._child_descriptors.pop())

    def read_exit_report(self) -> tuple[str, str]:
        report = b""
        with contextlib.suppress(OSError):
            while wait([self._control_socket], 1) and (chunk := self._control_socket.recv(65536)):
                report += chunk
        stack, _, status_text = report.decode(errors="replace").partition("\0")
        if not status_text:
            return "was killed", stack
        status = int(status_text)
        if status < 0:
            return f"was killed by signal {-status} ({signal.strsignal(-status)})", stack
        return f"exited with status {status}", stack

    def terminate_with_stack(self) -> str:
        with contextlib.suppress(OSError):
            self._control_socket.send(b"?")
        return self.read_exit_report()[1]

    def terminate_process(self, grace_period: float) -> None:
        self._close_child_descriptors()
        wait([self._control_socket], grace_period)
        with self._control_socket, contextlib.suppress(OSError):
            self._control_socket.settimeout(5)
            self._control_socket.shutdown(socket.SHUT_WR)
            while self._control_socket.recv(16):
                pass
        if self.process:
            self.process.kill()
            self.process.wait()


def attach_to_parent(handles: list[str] | list[int]) -> tuple[Connection, mmap.mmap]:
    """Open the child's endpoints. Returns in the worker; the supervisor never returns."""
    connection, control_socket, memory_file = map(int, handles[:_HANDLE_COUNT])
    if _SUPERVISED_FLAG not in handles:
        if sys.platform == "linux":
            orphans.set_subreaper(True)
        if worker_pid := os.fork():
            os.close(connection)
            _supervise_worker(worker_pid, control_socket)
        if sys.platform == "darwin":  # its OpenGL and Metal are unsafe between a fork and an exec
            os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:], _SUPERVISED_FLAG])
    faulthandler.enable(control_socket, all_threads=False)
    faulthandler.unregister(_DUMP_STACK_SIGNAL)  # a fork inherits its parent's control socket
    faulthandler.register(_DUMP_STACK_SIGNAL, control_socket, all_threads=False, chain=True)
    for handle in (connection, control_socket):
        os.set_inheritable(handle, False)
    memory = mmap.mmap(memory_file, 0)
    os.close(memory_file)
    return Connection(connection), memory


def fork_child(connection: Connection) -> tuple[Connection, mmap.mmap] | None:
    """Serve one fork request. Return the endpoints in the fork, and None in this process."""
    handles = [reduction.recv_handle(connection) for _ in range(_HANDLE_COUNT)]
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the forks
    if os.fork():
        for handle in handles:
            os.close(handle)
        return None
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)
    connection.close()
    return attach_to_parent(handles)


def _supervise_worker(worker_pid: int, control_socket: int) -> None:
    def kill_on_disconnect() -> None:
        with contextlib.suppress(OSError):
            while os.read(control_socket, 1):
                os.kill(worker_pid, _DUMP_STACK_SIGNAL)
        with contextlib.suppress(ProcessLookupError):
            os.kill(worker_pid, signal.SIGKILL)

    try:
        if sys.platform == "linux":
            orphans.mark_as_supervisor()
        threading.Thread(target=kill_on_disconnect).start()
        while (wait_result := os.wait())[0] != worker_pid:  # reaps adopted orphans
            pass
        with contextlib.suppress(OSError):  # the parent may be dead
            os.write(control_socket, b"\0%d" % os.waitstatus_to_exitcode(wait_result[1]))
        if sys.platform == "linux":
            orphans.kill_descendants()
    finally:
        os.killpg(0, signal.SIGKILL)


def _create_anonymous_file() -> int:
    """Unlike /dev/shm, an anonymous file has no small container quota and needs no cleanup."""
    if hasattr(os, "memfd_create"):
        return os.memfd_create("vptz")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
