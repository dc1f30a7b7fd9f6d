"""Client for tracker programs that implement TraX, the VOT challenge's protocol."""

import contextlib
import math
import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from vptz.core.errors import InputError
from vptz.core.geometry import Box
from vptz.core.interfaces import View
from vptz.core.processes.child import ChildProcess
from vptz.core.runtime.output_validation import InvalidOutputError
from vptz.trackers.adapters import trax_messages as messages
from vptz.trackers.adapters.trax_images import ViewFileStore
from vptz.trackers.adapters.trax_relay import QUIT_TIMEOUT, ProgramExit
from vptz.trackers.common.stabiliser import StabilisedAdapter


class TraxError(Exception):
    """The program exited or violated the protocol."""


@dataclass(kw_only=True)
class Trax(StabilisedAdapter):
    """A program that implements TraX, run as a child process."""

    target: str
    socket: Annotated[bool, "use loopback TCP, not stdio; MATLAB on Windows needs it"] = False

    def __post_init__(self) -> None:
        self._command = _parse_command(self.target)
        self._is_initialized = False
        self._relay: ChildProcess | None = None
        self._files: ViewFileStore | None = None
        self.confidence: float | None = None
        try:
            self._launch_program()
        except BaseException:
            self.close()
            raise

    def init_tracker(self, view: View, box: Box) -> None:
        if self._is_initialized:  # programs that use VOT's wrappers cannot be reinitialized
            self.close()
            self._launch_program()
        self._is_initialized = True
        formats = self._hello.get_choices("trax.region", "rectangle")
        region = messages.format_region(box, view.mask, view.image, formats)
        image = self._encode_image(view.image)
        if self._hello.properties.get("trax.version", "1") in ("1", "2", "3"):
            self._send_request(messages.format_message("initialize", image, region))
        else:
            self._send_request(
                messages.format_message("initialize", region)
                + messages.format_message("frame", image)
            )

    def update_tracker(self, view: View) -> Box | None:
        state = self._send_request(messages.format_message("frame", self._encode_image(view.image)))
        numbers = {}
        for name, text in state.properties.items():
            with contextlib.suppress(ValueError):
                if math.isfinite(value := float(text)):
                    numbers[name] = value
                    view.debug.number(name, value)
        self.confidence = numbers.get("confidence")
        try:
            [region] = state.arguments
            return messages.parse_bounding_box(region)
        except (ValueError, OverflowError):
            region_text = " ".join(state.arguments)[:80]
            raise InvalidOutputError(
                f"{self.target} returned {region_text!r}; expected a rectangle, a polygon or a mask"
            ) from None

    def close(self) -> None:
        if relay := self._relay:
            if self._is_initialized:  # VOT's wrappers raise if their first request is to quit
                self._quit_program()
            relay.close(grace_period=0)
        if self._files:
            self._files.remove_files()
        self._relay = self._files = None

    def _launch_program(self) -> None:
        self._relay = ChildProcess().spawn_process("vptz.trackers.adapters.trax_relay:serve_relay")
        self._hello: messages.Message = self._send_request((self._command, self.socket), "hello")
        if missing := set(self._hello.get_choices("trax.channels", "color")) - {"color"}:
            raise InputError(
                f"{self.target} needs {' and '.join(sorted(missing))} images, but the camera has "
                "only colour; choose an RGB tracker"
            )
        self._image_formats = self._hello.get_choices("trax.image", "path")
        if not {"path", "buffer", "memory"} & set(self._image_formats):
            raise InputError(
                f"{self.target} accepts only URLs; enable path, buffer or memory images"
            )
        if "path" in self._image_formats:  # the fastest format
            self._files = ViewFileStore()

    def _encode_image(self, image: np.ndarray) -> str:
        if self._files:
            return f"file://{self._files.add_image(messages.encode_png(image))}"
        if "memory" in self._image_formats:
            return messages.encode_memory_image(image)
        return messages.encode_buffer_image(image)

    def _send_request(self, request: object, expected: str = "state") -> messages.Message:
        assert self._relay
        self._relay.connection.send(request)
        reply = self._relay.connection.recv()
        if isinstance(reply, str):
            message = messages.parse_message(reply)
            if message.kind.replace("status", "state") == expected:  # the name before version 1
                return message
            cause = f"sent {message.kind}, expected {expected}"
            if message.kind == "quit":
                cause = f"quit ({message.properties.get('trax.reason', 'it gave no reason')})"
            reply = ProgramExit(cause, self._quit_program())
        phase = " before the TraX handshake" if expected == "hello" else ""
        error = TraxError(f"{self.target} {reply.cause}{phase}")
        if reply.output:
            error.add_note(f"Last output:\n{reply.output}")
        raise error

    def _quit_program(self) -> str:
        """Ask the program to quit, and return its last output lines."""
        assert self._relay
        connection = self._relay.connection
        with contextlib.suppress(EOFError, OSError):
            connection.send(None)
            while connection.poll(QUIT_TIMEOUT + 0.5):
                if isinstance(reply := connection.recv(), ProgramExit):
                    return reply.output
        return ""


def _parse_command(text: str) -> str | list[str]:
    """Validate the command, and return it in the form that Popen takes without a shell."""
    is_windows = sys.platform == "win32"
    try:
        arguments = shlex.split(text, posix=not is_windows)
    except ValueError:
        raise InputError(f"trax:{text}: the command has an unterminated quote") from None
    if is_windows:
        arguments = [argument.strip('"') for argument in arguments]
    else:
        arguments = list(map(os.path.expanduser, arguments))
    if not shutil.which(arguments[0]):
        raise InputError(f"trax: {arguments[0]} not found; check its path and permissions")
    return text if is_windows else arguments
