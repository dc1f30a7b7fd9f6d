"""Editing a scenario.toml while preserving its comments, unknown keys and order."""

import os
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Comment, Table

from vptz.core.annotation.text_file import TextFile
from vptz.core.datasets.scenario_builder import make_unique_name
from vptz.core.errors import InputError
from vptz.core.text_files import resolve_relative_path

SequenceEntry = MutableMapping[str, Any]  # one [[sequences]] table


class ScenarioFile:
    def __init__(self, path: Path) -> None:
        self.path, self._file = path, TextFile(path)
        text = "".join(line.rstrip("\r\n") + "\n" for line in self._file.lines)
        try:
            self.root = tomlkit.parse(text)
        except (TOMLKitError, RecursionError) as error:
            raise InputError(f"{path} is not valid TOML ({error}); correct it") from None
        self._text = self.root.as_string()

    @property
    def entries(self) -> list[SequenceEntry]:
        key = _find_key(self.root, "sequences")
        if not isinstance(entries := self.root.get(key, []), list):
            raise InputError(f"{self.path} has [{key}]; start each sequence with [[{key}]]")
        return [entry for entry in entries if isinstance(entry, dict)]

    def get_entries_by_name(self) -> dict[str, SequenceEntry]:
        entries: dict[str, SequenceEntry] = {}
        for entry in self.entries:
            stated_name = str(get_value(entry, "name") or "").strip()
            name = stated_name or self.resolve_path(entry, "truth").stem
            entries[make_unique_name(name, entries)] = entry
        return entries

    def resolve_path(self, table: SequenceEntry, key: str) -> Path:
        return resolve_relative_path(self.path.parent, str(get_value(table, key) or ""))

    def format_path(self, path: Path) -> str:
        """Return `path` relative to this file if it is nearby, so that the directory is movable."""
        # Resolve symbolic links first, because they change the meaning of "..".
        directory, resolved_path = self.path.parent.resolve(), path.parent.resolve() / path.name
        is_near = any(map(resolved_path.is_relative_to, [directory, *directory.parents[:-1][:2]]))
        return Path(os.path.relpath(resolved_path, directory) if is_near else path).as_posix()

    def add_entry(self) -> SequenceEntry:
        entries: Any = self.root.setdefault(_find_key(self.root, "sequences"), tomlkit.aot())
        comments = _pop_trailing_comments(entries[-1]) if entries else []  # of the next table
        entries.append({})
        if isinstance(entry := entries[-1], Table):
            entry.trivia.indent = "\n"
            entry.value.body.extend(comments)
        return entry

    def remove_entry(self, entry: SequenceEntry) -> None:
        entries: Any = get_value(self.root, "sequences")
        index = next(index for index, other in enumerate(entries) if other is entry)
        comments = _pop_trailing_comments(entry)
        del entries[index]
        if any(isinstance(item, Comment) for _, item in comments):
            if index < len(entries):
                trivia = entries[index].trivia
                trivia.indent = "".join(item.as_string() for _, item in comments) + trivia.indent
            else:
                (entries[-1].value if entries else self.root).body.extend(comments)

    def to_text_file(self) -> TextFile:
        if (text := self.root.as_string()) != self._text:
            self._file.lines = [text.replace("\n", self._file.newline)]
        return self._file


def get_value(table: SequenceEntry, key: str) -> Any:
    return table.get(_find_key(table, key))


def set_value(entry: SequenceEntry, key: str, value: Any) -> None:
    """Set `key` in `entry`, or remove it if `value` is empty."""
    key = _find_key(entry, key)
    with _detach_trailing_comments(entry):
        if not value:
            entry.pop(key, None)
        elif entry.get(key) != value:
            entry[key] = value


def _find_key(table: SequenceEntry, key: str) -> str:
    """Return the spelling of `key` in `table`. Keys are case-insensitive."""
    return next((stored_key for stored_key in table if stored_key.lower() == key), key)


@contextmanager
def _detach_trailing_comments(entry: SequenceEntry) -> Iterator[None]:
    """Keep new keys above the next table's comments, which tomlkit assigns to `entry`."""
    comments = _pop_trailing_comments(entry)
    yield
    if isinstance(entry, Table):
        entry.value.body.extend(comments)


def _pop_trailing_comments(entry: SequenceEntry) -> list[Any]:
    body = entry.value.body if isinstance(entry, Table) else []
    start = max((index + 1 for index, (key, _) in enumerate(body) if key is not None), default=0)
    comments = body[start:]
    del body[start:]
    return comments
