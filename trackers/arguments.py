"""Parse and format argument lists such as `rho=[0.05, 0.1], scale=false, models=~/onnx`.

A value is a Python literal, `true`, `false`, or otherwise a string. Strings have no escape
sequences, so Windows paths need no quoting. A list holds the values of a parameter grid.
"""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from typing import Any

_QUOTED = r""""[^"]*"|'[^']*\'"""
_TOKEN = re.compile(rf"(?<!\w)(?:{_QUOTED})|.", re.DOTALL)
_BOOLEANS = {"true": True, "false": False}


def parse_grid(text: str) -> dict[str, list[Any]]:
    """Return the list of values of each parameter. Raises ValueError for invalid syntax."""
    grid: dict[str, list[Any]] = {}
    for entry in _split_entries(text):
        name, _, value = (part.strip() for part in entry.partition("="))
        if not name.isidentifier() or not value:
            raise ValueError(f"'{entry}' is not name=value")
        if name in grid:
            raise ValueError(f"{name} is specified twice")
        items = _split_entries(value[1:-1]) if value[0] + value[-1] == "[]" else [value]
        if not items or not all(items):
            raise ValueError(f"{name} has an empty list or item")
        grid[name] = [_parse_value(item) for item in items]
    return grid


def format_arguments(arguments: Mapping[str, Any]) -> str:
    """Return the canonical text that parses to `arguments`. Raises ValueError if there is none."""
    return ", ".join(_format_entry(name, arguments[name]) for name in sorted(arguments))


def _split_entries(text: str) -> list[str]:
    """Split `text` at the commas outside quotes and brackets."""
    parts, depth = [""], 0
    for token in _TOKEN.findall(text):
        if token in ('"', "'") and not parts[-1][-1:].isalnum():
            raise ValueError("unterminated quote")
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if depth < 0:
            break
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    if depth:
        raise ValueError("unbalanced brackets")
    parts = [part.strip() for part in parts]
    return parts if parts[-1] else parts[:-1]


def _parse_value(text: str) -> Any:
    if re.fullmatch(_QUOTED, text):
        return text[1:-1]
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError, OverflowError):
        return text
    try:
        json.dumps(value, allow_nan=False)  # run.json must be able to store the value
    except (ValueError, TypeError):
        raise ValueError(f"{text} is not a string, a finite number, true or false") from None
    return value


def _format_entry(name: str, value: Any) -> str:
    if isinstance(value, str):
        unquoted = [value] if re.fullmatch(r"[\w./~-]+", value) else []
        candidates = [*unquoted, f'"{value}"', f"'{value}'"]
    elif isinstance(value, bool):
        candidates = [str(value).lower()]
    else:
        candidates = [f"[{value}]" if isinstance(value, list) else str(value)]
    for candidate in candidates:
        try:
            if parse_grid(f"{name}={candidate}") == {name: [value]}:
                return f"{name}={candidate}"
        except ValueError:
            continue
    raise ValueError(f"{name}={value!r} cannot be represented in an argument list")
