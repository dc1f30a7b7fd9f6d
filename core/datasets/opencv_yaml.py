"""Parser for the subset of OpenCV's YAML that LITIV uses: settings and one list of flat entries.

YAML libraries reject the dialect. OpenCV's reader reports no line numbers, and its list access is
linear per entry, so reading a list takes quadratic time.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from vptz.core.errors import InputError
from vptz.core.limits import MAX_TEXT_BYTES, MAX_YAML_KEYS
from vptz.core.text_files import read_text

QUOTED_STRING = r""""(?:[^"\\\n]|\\.)*+"|'[^'\n]*+'"""


def _compile_token_pattern(bare_value: str) -> re.Pattern[str]:
    return re.compile(
        rf"""[\s,\]]*+(?:
            \#.* | ^%.* | ^---.* | ^\.\.\..*
            | (?P<mark>[{{}}\[] | -(?=\s))
            | ["']?(?P<key>\w++)["']?[ \t]*+:[ \t]*+(?P<value>{QUOTED_STRING} | {bare_value})
            | (?P<other>\S.*)
        )""",
        re.MULTILINE | re.VERBOSE,
    )


BLOCK_TOKEN = _compile_token_pattern(r"(?![\[{\#])(?:[^\n\#]|(?<=\S)\#)*+ | ")
FLOW_TOKEN = _compile_token_pattern(r"[^\n,}\#]*+")


@dataclass
class YamlMapping:
    path: Path
    line_number: int
    fields: dict[str, str] = field(default_factory=dict)  # by key in lower case

    def get_string(self, key: str, default: str | None = None) -> str:
        if (value := self.fields.get(key.lower()) or default) is None:
            raise InputError(f"{self.path}, line {self.line_number}: {key} is missing; add it")
        return value

    def get_number(self, key: str, default: str | None = None) -> float:
        text = self.get_string(key, default)
        try:
            if math.isfinite(number := float(text)):
                return number
        except ValueError:
            pass
        raise InputError(
            f"{self.path}, line {self.line_number}: {key} is {text[:30]!r}; give a number"
        )


class YamlDocument:
    """`settings` is complete only after `iter_entries` is exhausted."""

    def __init__(self, path: Path, max_bytes: int = MAX_TEXT_BYTES) -> None:
        self.text = read_text(path, max_bytes)
        self.settings = YamlMapping(path, 1)

    def iter_entries(self, list_key: str) -> Iterator[YamlMapping]:
        text, path = self.text, self.settings.path
        token_pattern, position, line_number, section = BLOCK_TOKEN, 0, 1, ""
        entry: YamlMapping | None = None
        root_indent: int | None = None
        while token := token_pattern.match(text, position):
            line_number += text.count("\n", position, token.end())
            position = token.end()
            indicator, key = token["mark"], (token["key"] or "").lower()
            if token["other"] and section == list_key.lower():
                raise InputError(
                    f"{path}, line {line_number}: {token['other'][:30]!r} is not YAML; correct it"
                )
            if key and root_indent is None:
                root_indent = _get_column(text, token.start("key"))
            is_setting = (
                key
                and token_pattern is BLOCK_TOKEN
                and _get_column(text, token.start("key")) == root_indent
            )
            if is_setting or indicator in ("-", "{"):
                if entry and entry.fields:
                    yield entry
                section = key or section
                starts_entry = indicator and section == list_key.lower()
                entry = YamlMapping(path, line_number) if starts_entry else None
            if indicator in ("{", "}"):
                token_pattern = FLOW_TOKEN if indicator == "{" else BLOCK_TOKEN
            if key and (mapping := self.settings if is_setting else entry):
                if key in mapping.fields:
                    raise InputError(
                        f"{path}, line {line_number}: {token['key']} is duplicated; keep one"
                    )
                if len(mapping.fields) == MAX_YAML_KEYS:
                    raise InputError(
                        f"{path}, line {line_number}: over {MAX_YAML_KEYS:,} keys, the limit; "
                        "remove unused keys"
                    )
                mapping.fields[key] = _strip_quotes(token["value"].strip())
        if token_pattern is FLOW_TOKEN:
            raise InputError(f"{path}, line {line_number}: the file is truncated; copy it again")
        if entry and entry.fields:
            yield entry


def _get_column(text: str, position: int) -> int:
    """Return the column of `position`. The search is bounded, to keep long lines linear in time."""
    return position - 1 - text.rfind("\n", max(position - 80, 0), position)


def _strip_quotes(value: str) -> str:
    if value[:1] not in ("'", '"'):
        return value
    return re.sub(r"""\\(["'\\])""", r"\1", value[1:-1])
