"""The relay process between a runtime and a TraX program.

The program starts inside a supervised child process, so it is terminated with its runtime, even
if it hangs and the runtime gets SIGKILL.
"""

import contextlib
import mmap
import os
import socket
import subprocess
import sys
import threading
from collections import deque
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import IO, NamedTuple

import psutil

PREFIX = b"@@TRAX:"
QUIT_TIMEOUT = 1.0  # seconds
MAX_OUTPUT_LINES = 40


class ProgramExit(NamedTuple):
    cause: str
    output: str  # the last lines of stdout and stderr


class _TraxProgram:
    def __init__(self, command: str | list[str], use_socket: bool) -> None:
        self._messages: SimpleQueue[bytes | None] = SimpleQueue()
        self._output: deque[bytes] = deque(maxlen=MAX_OUTPUT_LINES)
        self._readers: list[threading.Thread] = []
        environment = {k: v for k, v in os.environ.items() if not k.startswith("TRAX_")}
        environment["TRAX"] = "1"  # VOT's wrappers fall back on files without it
        listener = socket.create_server(("127.0.0.1", 0)) if use_socket else None
        if listener:
            environment["TRAX_SOCKET"] = str(listener.getsockname()[1])
        pipe = subprocess.PIPE
        self._process = process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env=environment
        )
        assert process.stdin and process.stdout and process.stderr
        self._requests = process.stdin
        self._start_reader(process.stderr, has_messages=False)
        self._start_reader(process.stdout, has_messages=not listener)
        if listener:
            self._accept_connection(listener)

    def send_request(self, request: bytes) -> None:
        with contextlib.suppress(OSError):  # `receive_message` reports the exit status
            self._requests.write(request)
            self._requests.flush()

    def receive_message(self) -> str | ProgramExit:
        if (message := self._messages.get()) is not None:
            return message.decode(errors="replace")
        return self.quit_program()

    def quit_program(self) -> ProgramExit:
        descendants = _list_descendants()  # list them now, before they are orphaned
        self.send_request(PREFIX + b"quit\n")
        try:
            status = self._process.wait(QUIT_TIMEOUT)
            cause = (
                f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
            )
        except subprocess.TimeoutExpired:
            cause = "disconnected"
        _kill_processes(descendants)
        for reader in self._readers:
            reader.join(0.2)
        return ProgramExit(cause, b"".join(self._output.copy()).decode(errors="replace"))

    def _accept_connection(self, listener: socket.socket) -> None:
        with listener:
            listener.settimeout(0.1)
            while self._process.poll() is None:
                with contextlib.suppress(TimeoutError):
                    connection, _ = listener.accept()
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._requests = connection.makefile("wb")
                    self._start_reader(connection.makefile("rb"), has_messages=True)
                    return
        self._messages.put(None)

    def _start_reader(self, stream: IO[bytes], has_messages: bool) -> None:
        def forward_lines() -> None:
            with contextlib.suppress(ConnectionError):
                for line in stream:
                    printed, _, message = (
                        line.partition(PREFIX) if has_messages else (line, b"", b"")
                    )
                    if printed:
                        self._output.append(printed)
                        sys.stderr.buffer.write(printed)
                    if message:
                        self._messages.put(message)
            if has_messages:
                self._messages.put(None)

        self._readers.append(threading.Thread(target=forward_lines, daemon=True))
        self._readers[-1].start()


def _list_descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _kill_processes(processes: list[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def serve_relay(connection: Connection, _memory: mmap.mmap) -> None:
    """Relay the program's hello, then its reply to each request. A None request quits it."""
    with contextlib.suppress(EOFError, ConnectionError):
        connection.send(_relay_messages(connection))
    _kill_processes(_list_descendants())


def _relay_messages(connection: Connection) -> ProgramExit:
    command, use_socket = connection.recv()
    try:
        program = _TraxProgram(command, use_socket)
    except OSError as error:
        return ProgramExit(f"did not start ({error.strerror})", "")
    while isinstance(reply := program.receive_message(), str):
        connection.send(reply)
        if (request := connection.recv()) is None:
            return program.quit_program()
        program.send_request(request)
    return reply
