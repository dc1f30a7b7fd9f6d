"""A result directory. Writes are atomic and locked, so it only ever holds complete runs."""

import hashlib
import itertools
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from vptz.core.errors import InputError
from vptz.core.files import write_atomically
from vptz.core.results.custom_values import (
    CUSTOM_VALUES_FILE,
    CustomValues,
    collect_custom_metrics,
    load_custom_values,
    merge_custom_values,
    serialize_custom_values,
)
from vptz.core.results.naming import NameRegistry
from vptz.core.results.record import RunMetadata, RunRecord
from vptz.core.results.run_files import (
    load_metadata,
    load_record,
    serialize_metadata,
    serialize_record,
)
from vptz.core.results.tables import SUMMARY_COLUMNS, build_summary_row, encode_csv


class ResultStore:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.superseded_paths: list[Path] = []  # new paths of the files that were replaced
        self._state_directory = path / ".vptz"
        self.journal_directory = self._state_directory / "sweeps"

    def get_run_directory(self, run_id: str) -> Path:
        return self.path / "runs" / run_id

    def load_all_metadata(self, problems: list[str] | None = None) -> dict[Path, RunMetadata]:
        """Return metadata by run directory, in summary order. Errors go into `problems`."""
        metadata_by_directory = {}
        for file in self.path.glob("runs/*/run.json"):
            try:
                metadata_by_directory[file.parent] = load_metadata(file.parent)
            except (InputError, FileNotFoundError) as error:
                if problems is not None:
                    problems.append(str(error))
        return dict(
            sorted(metadata_by_directory.items(), key=lambda entry: get_summary_sort_key(entry[1]))
        )

    def add_record(self, record: RunRecord) -> Path:
        """Save one run under unique names, update the summary, and return its directory."""
        names = NameRegistry(metadata.spec for metadata in self.load_all_metadata().values())
        spec = names.assign_names(record.metadata.spec)
        metadata = replace(record.metadata, run_id=spec.id, spec=spec)
        self.save_run(metadata.run_id, serialize_record(replace(record, metadata=metadata)))
        self.write_summary()
        return self.get_run_directory(metadata.run_id)

    def save_run(self, run_id: str, files: Mapping[str, bytes]) -> None:
        with self.lock_directory() as staging_directory:
            staged_run, directory = staging_directory / "run", self.get_run_directory(run_id)
            staged_run.mkdir()
            for name, content in files.items():
                write_atomically(staged_run / name, content)
            directory.parent.mkdir(exist_ok=True)
            self._move_to_superseded(directory)
            staged_run.rename(directory)

    def update_metadata(self, metadata: RunMetadata) -> None:
        with self.lock_directory():
            write_atomically(
                self.get_run_directory(metadata.run_id) / "run.json", serialize_metadata(metadata)
            )

    def update_custom_values(
        self, run_directory: Path, compute_values: Callable[[RunRecord], CustomValues]
    ) -> None:
        """Add values to a stored run. The lock prevents another sweep from replacing the run."""
        with self.lock_directory():
            values = load_custom_values(run_directory) | compute_values(load_record(run_directory))
            write_atomically(run_directory / CUSTOM_VALUES_FILE, serialize_custom_values(values))

    def write_summary(self) -> None:
        """Write summary.csv from all stored runs. A file that the user edited is preserved."""
        with self.lock_directory() as staging_directory:
            runs = self.load_all_metadata()
            values = list(map(load_custom_values, runs))
            custom_names = [metric.name for metric in collect_custom_metrics(values)]
            rows = (
                build_summary_row(metadata, custom_names).values()
                for metadata in map(merge_custom_values, runs.values(), values)
            )
            summary = encode_csv([*SUMMARY_COLUMNS, *custom_names], rows)
            self._replace_files("summary", {"summary.csv": summary}, staging_directory)

    def publish_files(self, kind: str, files: Mapping[str, bytes]) -> None:
        """Replace the generated files of this `kind`. Those that the user edited are preserved."""
        with self.lock_directory() as staging_directory:
            self._replace_files(kind, files, staging_directory)

    def check_writable(self) -> None:
        """Raise InputError or OSError now, if results could not be stored later."""
        for path in (self.path, self.path / "runs"):
            if path.exists() and not path.is_dir():
                raise InputError(f"{path} is a file; choose another directory for the results")
        with self.lock_directory():
            pass

    @contextmanager
    def lock_directory(self) -> Iterator[Path]:
        """Hold the directory's lock, and yield an empty staging directory."""
        self._state_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(self._state_directory / "lock"):
            staging_directory = self._state_directory / "drafts"
            shutil.rmtree(staging_directory, ignore_errors=True)
            staging_directory.mkdir()
            try:
                yield staging_directory
            except OSError as error:
                error.filename = error.filename or str(self.path)
                raise
            finally:
                shutil.rmtree(staging_directory, ignore_errors=True)

    def _replace_files(
        self, kind: str, files: Mapping[str, bytes], staging_directory: Path
    ) -> None:
        manifest = self._state_directory / f"{kind}.sha256"
        old_signatures = (
            manifest.read_text(errors="replace").splitlines() if manifest.exists() else []
        )
        new_signatures = {_compute_signature(name, content) for name, content in files.items()}
        unmodified = {}
        for name in {*files, *(line.partition(" ")[2] for line in old_signatures)}:
            # The manifest is untrusted input, so ignore paths outside the directory.
            if (path := self.path / name).is_file() and self._contains_path(path):
                signature = _compute_signature(name, path.read_bytes())
                if signature in new_signatures or signature in old_signatures:
                    unmodified[name] = signature
        for index, content in enumerate(files.values()):
            write_atomically(staging_directory / str(index), content)
        # List the old and the new signatures, because a crash may leave either file.
        write_atomically(
            manifest,
            "".join(sorted(f"{s}\n" for s in {*new_signatures, *unmodified.values()})).encode(),
        )
        for index, name in enumerate(files):
            path = self.path / name
            if not (path.parent.is_dir() and self._contains_path(path)):
                self._move_to_superseded(path.parent)
                path.parent.mkdir()
            if name not in unmodified:
                self._move_to_superseded(path)
            (staging_directory / str(index)).replace(path)
        for name in unmodified.keys() - files.keys():
            (self.path / name).unlink()

    def _contains_path(self, path: Path) -> bool:
        return path.parent.resolve().is_relative_to(self.path.resolve())

    def _move_to_superseded(self, path: Path) -> None:
        if not (path.exists() or path.is_symlink()):
            return
        superseded = self.path / "superseded"
        superseded.mkdir(exist_ok=True)
        candidates = (
            superseded / f"{path.stem}-{index}{path.suffix}" for index in itertools.count(1)
        )
        self.superseded_paths.append(
            path.rename(next(new for new in candidates if not new.exists()))
        )


def is_result_directory(path: Path) -> bool:
    return any(path.glob("runs/*/run.json"))


def get_summary_sort_key(metadata: RunMetadata) -> tuple:
    spec, settings = metadata.spec, metadata.spec.settings
    names = spec.tracker.label, spec.controller.label, spec.scenario, spec.sequence
    return *names, settings.comm_delay, settings.seed, metadata.run_id


def _compute_signature(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()} {name}"
