"""The clients of a network camera, and the commands that they have sent."""

import itertools
import threading
import time
from collections import deque
from typing import NamedTuple

from vptz.core.camera.simulated_device import DeviceCommand
from vptz.core.network.server_context import ClientEvent
from vptz.core.results.command_log import LoggedCommand
from vptz.core.text_format import sanitize_text

RECENT_COMMAND_COUNT = 1000
MAX_CLIENTS = 256
MAX_ARGUMENTS_LENGTH = 256  # characters


class ClientActivity(NamedTuple):
    protocol: str
    host: str
    request_count: int
    last_request_time: float


class ActivityLog:
    """A thread-safe log. Queries are counted; the latest `capacity` other requests are kept."""

    def __init__(self, capacity: int = RECENT_COMMAND_COUNT) -> None:
        self._lock = threading.Lock()
        self._commands: deque[LoggedCommand] = deque(maxlen=capacity)
        self._clients: dict[tuple[str, str], ClientActivity] = {}  # least recently active first

    def add_event(self, event: ClientEvent) -> None:
        # Many clients open a connection, and so use another port, for each request.
        now, key = time.monotonic(), (event.protocol, event.address.rpartition(":")[0])
        with self._lock:
            previous = self._clients.pop(key, None)
            request_count = previous.request_count + 1 if previous else 1
            self._clients[key] = ClientActivity(*key, request_count, now)
            if len(self._clients) > MAX_CLIENTS:
                del self._clients[next(iter(self._clients))]
            if not event.is_query:
                arguments = sanitize_text(event.arguments[:MAX_ARGUMENTS_LENGTH])
                request = event.protocol, event.address, event.operation, arguments
                self._commands.append(LoggedCommand(now, *request))

    def add_motion(self, motion: DeviceCommand) -> None:
        """Attach `motion` to the latest request. A request with two motions gets two entries."""
        with self._lock:
            request = self._commands[-1] if self._commands else LoggedCommand(0, "", "", "")
            if self._commands and not request.motion:
                self._commands.pop()
            self._commands.append(request._replace(time=motion.time, motion=motion))

    def clear_commands(self) -> None:
        with self._lock:
            self._commands.clear()

    def list_commands(self, count: int | None = None) -> list[LoggedCommand]:
        """Return the latest `count` commands, or all of them, oldest first."""
        with self._lock:
            return list(itertools.islice(reversed(self._commands), count))[::-1]

    def list_clients(self) -> list[ClientActivity]:
        with self._lock:
            return sorted(self._clients.values())
