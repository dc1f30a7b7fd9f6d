"""Errors caused by the user's input.

A message is one line that names the file or parameter, the cause and the remedy. It writes a
parameter as Python does, in backticks, as in `fps` or `projection="flat"`. The command line
converts that to its option.
"""

from typing import Any


class InputError(Exception):
    """Invalid input. The message is one line that names the input, the cause and the remedy."""


class FrameError(InputError):
    """One frame cannot be decoded. Runs that do not need that frame can continue."""


class ProjectionError(InputError):
    """A source needs projection options. `options` has the likely ones, as SourceSpec fields."""

    def __init__(self, message: str, options: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.options = options or {}


def format_os_error(error: OSError) -> str:
    """Format `error` as one line, like the message of an InputError."""
    prefix = f"{error.filename}: " if error.filename else ""
    return f"{prefix}{error.strerror or error}; check the path, its permissions and the disk"
