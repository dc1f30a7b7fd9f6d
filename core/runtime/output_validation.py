"""Validation of the values that a user's tracker and controller return."""

import math
import numbers
import reprlib
from typing import Any

from vptz.core.geometry import Box
from vptz.core.interfaces import Command, Velocity

MAX_MAGNITUDE = 1e12  # far outside any view, and small enough that its square is finite


class InvalidOutputError(Exception):
    """A tracker or controller returned a value that its interface does not allow."""


def validate_box(value: Any) -> Box | None:
    """Convert the result of `update`. None and a box with no area both mean a lost target."""
    if value is None:
        return None
    box = Box(*_parse_numbers(value, (4,), "update", "(x, y, w, h)"))
    return box if box.w > 0 and box.h > 0 else None


def validate_command(value: Any) -> Command | None:
    if value is None:
        return None
    if isinstance(value, Velocity):
        for name, rate in vars(value).items():
            if not _is_number(_squeeze_array(rate)):
                raise InvalidOutputError(
                    f"{name} must be a finite number below 1e12, got {reprlib.repr(rate)}"
                )
        return Velocity(*(float(_squeeze_array(rate)) for rate in vars(value).values()))
    return _parse_numbers(value, (2, 3), "steer", "(pan, tilt) or (pan, tilt, fov)")


def validate_confidence(value: Any) -> float:
    if value is None:
        return 1.0
    if not _is_number(number := _squeeze_array(value)):
        raise InvalidOutputError(
            f"confidence must be a number in [0, 1], got {reprlib.repr(value)}"
        )
    return min(max(float(number), 0.0), 1.0)


def _parse_numbers(
    value: Any, lengths: tuple[int, ...], method: str, expected_format: str
) -> tuple[float, ...]:
    items = _squeeze_array(value)
    try:
        is_ordered = not isinstance(items, dict | set | bytes)
        is_valid = is_ordered and len(items) in lengths
        elements = [_squeeze_array(item) for item in items] if is_valid else []
    except TypeError:
        elements = []
    if not (elements and all(map(_is_number, elements))):
        value_text = " ".join(reprlib.repr(value).split())
        raise InvalidOutputError(
            f"{method} returned {value_text}; return {expected_format} as finite numbers, or None"
        )
    return tuple(map(float, elements))


def _squeeze_array(value: Any) -> Any:
    """Remove the axes of length 1 that network and Kalman filter outputs often have."""
    return value.squeeze() if hasattr(value, "squeeze") else value


def _is_number(value: Any) -> bool:
    is_scalar = isinstance(value, numbers.Real) or getattr(value, "shape", None) == ()
    return is_scalar and abs(value) < MAX_MAGNITUDE and not math.isnan(value)
