"""Kills descendants that left their process group or lost their parent. Linux only.

Run as a module, it is the watchdog for trackers that run in the caller's process.
"""

import contextlib
import ctypes
import os
import select
import subprocess
import sys
from collections.abc import Iterator

SUPERVISOR_NAME = "vptz-supervisor"  # Linux truncates process names to 15 bytes
POLL_INTERVAL = 0.1  # seconds
EXIT_GRACE_PERIOD = 0.3  # seconds, for multiprocessing's resource tracker to remove its semaphores

_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER, _PR_GET_CHILD_SUBREAPER = 15, 36, 37


def set_subreaper(enabled: bool) -> bool:
    """Orphaned descendants become a subreaper's children. Returns the previous setting."""
    previous = ctypes.c_int()
    _call_prctl(_PR_GET_CHILD_SUBREAPER, ctypes.byref(previous))
    _call_prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(enabled))
    return bool(previous.value)


def mark_as_supervisor() -> None:
    _call_prctl(_PR_SET_NAME, SUPERVISOR_NAME.encode())


def kill_descendants() -> None:
    """Call in a subreaper. Other supervisors are skipped: each has its own control socket."""
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:  # the usual case, which needs no scan of /proc
        return
    import psutil

    skipped: set[psutil.Process] = set()
    while children := set(psutil.Process().children()) - skipped:
        for child in children:
            skipped.add(child)
            with contextlib.suppress(psutil.Error):
                if child.name() != SUPERVISOR_NAME:
                    child.kill()
                    os.waitpid(child.pid, 0)  # its children are now this process's children


@contextlib.contextmanager
def watch_descendants() -> Iterator[None]:
    """Processes started in this context are killed when this process ends, even by SIGKILL."""
    command = [sys.executable, "-P", __file__, str(os.getpid())]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, bufsize=0, stdin=pipe, stdout=pipe, start_new_session=True
    ) as launcher:
        assert launcher.stdin and launcher.stdout
        launcher.wait()
        was_subreaper = set_subreaper(True)
        try:
            yield
        finally:
            with contextlib.suppress(BrokenPipeError):
                launcher.stdin.write(b"\n")
            launcher.stdout.read()  # EOF follows the watchdog's last scan
            set_subreaper(was_subreaper)


def _run_watchdog(owner_pid: int) -> None:
    import psutil

    def list_descendants(process: psutil.Process) -> set[psutil.Process]:
        with contextlib.suppress(psutil.Error):
            return set(process.children(recursive=True))
        return set()

    def is_alive(process: psutil.Process) -> bool:
        with contextlib.suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    owner = psutil.Process(owner_pid)
    existing = list_descendants(owner)
    if os.fork():  # the watchdog must not count as a tracker's child process
        os._exit(0)
    existing.add(psutil.Process())
    started: set[psutil.Process] = set()
    is_stopped = False
    while not is_stopped and is_alive(owner):
        is_stopped = bool(select.select([sys.stdin], [], [], POLL_INTERVAL)[0])
        started = set(filter(is_alive, started | (list_descendants(owner) - existing)))
    os.close(sys.stdout.fileno())
    while started and is_alive(owner):
        started = set(psutil.wait_procs(started, POLL_INTERVAL)[1])
    started = started.union(*map(list_descendants, started))
    for process in psutil.wait_procs(started, EXIT_GRACE_PERIOD)[1]:
        with contextlib.suppress(psutil.Error):
            process.kill()
    os._exit(0)


def _call_prctl(option: int, argument: object) -> None:
    unused = ctypes.c_ulong(0)
    ctypes.CDLL(None).prctl(option, argument, unused, unused, unused)


if __name__ == "__main__":
    _run_watchdog(int(sys.argv[1]))
