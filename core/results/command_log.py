"""commands.csv: the requests that a camera received over the network, and their motor commands."""

import csv
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from vptz.core.camera.device import AxisPositions, AxisRates
from vptz.core.camera.kinematics import AXIS_NAMES
from vptz.core.camera.simulated_device import DeviceCommand
from vptz.core.errors import InputError

COMMAND_LOG_FILE = "commands.csv"
_TEXT_COLUMNS = ("protocol", "client", "operation", "arguments")
_SPEED_COLUMNS = ("pan_speed", "tilt_speed", "zoom_speed")
COMMAND_COLUMNS = (
    *("time", *_TEXT_COLUMNS),
    *("effect_time", "kind", *AXIS_NAMES, *_SPEED_COLUMNS, "timeout"),
)


class LoggedCommand(NamedTuple):
    """A request. Its text comes from the client: display it as plain text."""

    time: float
    protocol: str
    client: str  # host:port
    operation: str
    arguments: str = ""
    motion: DeviceCommand | None = None  # None if the request does not command the motors

    def shift_times(self, offset: float) -> "LoggedCommand":
        motion = self.motion and self.motion._replace(
            time=self.time + offset, effect_time=self.motion.effect_time + offset
        )
        return self._replace(time=self.time + offset, motion=motion)

    def format_text(self) -> str:
        return f"{self.protocol.upper()} {self.operation} {self.arguments}".rstrip()


def build_command_rows(commands: Iterable[LoggedCommand]) -> list[tuple[Any, ...]]:
    """Return the rows of COMMAND_COLUMNS. Write them with `encode_csv`, which escapes text."""
    rows = []
    for *request, motion in commands:
        assert motion is None or isinstance(motion, DeviceCommand)
        cells = motion and (
            *(motion.effect_time, motion.kind),
            *(*motion.values, *motion.speed, motion.timeout),
        )
        rows.append((*request, *(cells or [None] * (len(COMMAND_COLUMNS) - len(request)))))
    return rows


def load_commands(path: Path) -> list[LoggedCommand]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            return [_parse_row(row) for row in csv.DictReader(file)]
    except (FileNotFoundError, ValueError, KeyError, TypeError, csv.Error):
        raise InputError(f"{path} is missing or damaged; evaluate it again") from None


def _parse_row(cells: Mapping[str, str]) -> LoggedCommand:
    def parse_numbers(*names: str) -> list[float | None]:
        return [None if cells[name] == "" else _parse_finite(cells[name]) for name in names]

    time, motion, kind = _parse_finite(cells["time"]), None, cells["kind"]
    if kind:
        times, values = (time, _parse_finite(cells["effect_time"])), parse_numbers(*AXIS_NAMES)
        if kind == "position" and 0 <= (values[2] or 0) <= 1:
            speed = AxisRates(*parse_numbers(*_SPEED_COLUMNS))
            motion = DeviceCommand(*times, "position", AxisPositions(*values), speed=speed)
        elif kind == "velocity":
            (timeout,) = parse_numbers("timeout")
            motion = DeviceCommand(*times, "velocity", AxisRates(*values), timeout)
        else:
            raise ValueError("invalid command")
    protocol, client, operation, arguments = (cells[name] for name in _TEXT_COLUMNS)
    return LoggedCommand(time, protocol, client, operation, arguments, motion)


def _parse_finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError("value out of range")
    return value
