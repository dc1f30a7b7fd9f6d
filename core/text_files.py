"""Reading of text and TOML files with size limits."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from vptz.core.errors import InputError
from vptz.core.limits import (
    MAX_SETTINGS_BYTES,
    MAX_TEXT_BYTES,
    MAX_TOML_DELIMITERS,
    MAX_TOML_KEY_PARTS,
)

# Closing quotes are optional, so that an unterminated string is scanned only once.
TOML_STRING_OR_COMMENT = re.compile(
    r'"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]++|\\.)*+"?'
    r"|'[^'\n]*+'?"
    r"|#.*"
)
TOML_LONG_KEY = re.compile(rf"(?:\.[^.,=\n]*+){{{MAX_TOML_KEY_PARTS}}}")


def check_file_size(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> None:
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the path")
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path} is over the limit of {max_bytes // 2**20} MiB; split it")


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Read at most `max_bytes`, normalising line endings. Undecodable bytes become U+FFFD."""
    check_file_size(path, max_bytes)
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    return path.read_text(encoding, errors="replace")


def read_toml(path: Path, max_bytes: int = MAX_SETTINGS_BYTES) -> dict[str, Any]:
    """Parse a TOML file. A syntax error quotes its line, with invisible characters escaped."""
    text = read_text(path, max_bytes)
    _check_toml_limits(path, text)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        line_match = re.search(r"at line (\d+)", str(error))
        line = text.rstrip().rpartition("\n")[2]
        if line_match:
            line = text.split("\n")[int(line_match[1]) - 1]
        remedy = "write \\ in a path as /" if "\\" in line else f"correct {line[:60]!r}"
        raise InputError(f"{path} is not TOML ({error}); {remedy}") from None


def _check_toml_limits(path: Path, text: str) -> None:
    """Bound the parser's memory, which is up to a kilobyte per delimiter."""
    structure = TOML_STRING_OR_COMMENT.sub("", text)
    if sum(map(structure.count, ".,=[{")) > MAX_TOML_DELIMITERS:
        raise InputError(
            f"{path} has over {MAX_TOML_DELIMITERS:,} keys and values, the limit; split it"
        )
    if TOML_LONG_KEY.search(structure):
        raise InputError(
            f"{path} has a dotted key of over {MAX_TOML_KEY_PARTS} parts, the limit; shorten it"
        )


def resolve_relative_path(directory: Path, path_text: str) -> Path:
    """Resolve `path_text`, which may have Windows separators, against a directory."""
    return directory / path_text.strip().replace("\\", "/")


def escape_formula(cell: Any) -> Any:
    """Prefix text that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell
