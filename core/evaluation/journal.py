"""A record of each unfinished sweep in a result directory.

It reserves the sweep's names against concurrent commands, and identifies the runs that an
interrupted command had finished. It is deleted when the sweep completes.
"""

import hashlib
import secrets
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from vptz.core.files import write_atomically
from vptz.core.results.naming import NameRegistry, ScenarioIdentity
from vptz.core.results.record import ComponentRecord


@dataclass
class JournalEntry:
    sweep_id: str
    scenarios: dict[str, ScenarioIdentity] = field(default_factory=dict)
    components: list[tuple[str, ComponentRecord]] = field(default_factory=list)  # (role, record)


_ENTRY_ADAPTER = TypeAdapter(JournalEntry)


class SweepJournal:
    """The journal of one command. Open and write it while the result directory is locked."""

    def __init__(self, directory: Path, command_description: str) -> None:
        """Take over the journal of an interrupted command with the same description, if any."""
        directory.mkdir(parents=True, exist_ok=True)
        name = hashlib.sha256(command_description.encode(errors="replace")).hexdigest()[:16]
        while not self._try_lock(directory / f"{name}.json"):
            name += "+"  # an identical command is still running
        previous = _read_entry(self._path)
        self.entry = JournalEntry(previous.sweep_id if previous else secrets.token_hex(8))

    def restart(self) -> None:
        """Start a new sweep, so that the interrupted command's runs are not resumed."""
        self.entry.sweep_id = secrets.token_hex(8)

    def register_running_sweeps(self, names: NameRegistry) -> None:
        """Add to `names` those that other running commands have reserved."""
        for entry in self._iter_running_entries():
            for name, identity in entry.scenarios.items():
                names.add_scenario(name, identity)
            for role, component in entry.components:
                names.add_component(role, component)

    def write_entry(self) -> None:
        write_atomically(self._path, _ENTRY_ADAPTER.dump_json(self.entry))

    def close(self, is_complete: bool) -> None:
        if is_complete:
            self._path.unlink(missing_ok=True)
        self._lock.release()

    def _try_lock(self, path: Path) -> bool:
        self._path, self._lock = path, FileLock(path.with_suffix(".lock"), timeout=0)
        with suppress(Timeout):
            self._lock.acquire()
        return self._lock.is_locked

    def _iter_running_entries(self) -> Iterator[JournalEntry]:
        for path in set(self._path.parent.glob("*.json")) - {self._path}:
            try:
                with FileLock(path.with_suffix(".lock"), timeout=0):
                    continue
            except Timeout:
                yield from filter(None, [_read_entry(path)])


def _read_entry(path: Path) -> JournalEntry | None:
    with suppress(FileNotFoundError, ValidationError):
        return _ENTRY_ADAPTER.validate_json(path.read_bytes())
    return None
