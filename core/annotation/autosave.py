"""Autosave of unsaved edits to the user's state directory, for recovery after a crash."""

import hashlib
import json
import secrets
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock, Timeout
from platformdirs import user_state_path

from vptz.core.annotation.document import AnnotationDocument
from vptz.core.annotation.save_paths import is_opened_through_sidecar
from vptz.core.annotation.saving import TrackChange
from vptz.core.annotation.track import AnnotationTrack, FrameStatus
from vptz.core.datasets.frame_numbers import find_missing_indices
from vptz.core.errors import InputError
from vptz.core.files import replace_atomically
from vptz.core.scenario import Scenario


class Autosave:
    """Each window writes and locks its own file. An unlocked file is from an earlier window."""

    def __init__(self, document: AnnotationDocument) -> None:
        self._document, scenario = document, document.scenario
        frame_count = len(scenario.frame_source.timestamps)
        self._prefix = _compute_prefix(scenario, frame_count)
        self._directory = user_state_path("vptz", appauthor=False) / "unsaved"
        self._set_path(self._directory / f"{self._prefix}-{secrets.token_hex(4)}.npz")
        self._writer = ThreadPoolExecutor(1)
        self._pending_write: Future | None = None

    def recover_edits(self) -> bool:
        """Restore the newest autosave into the document. Return whether it has unsaved edits."""
        scenario = self._document.scenario
        file_count = len(scenario.frame_source.timestamps) - len(
            find_missing_indices(scenario.frame_source)
        )
        prefixes = {self._prefix, _compute_prefix(scenario, file_count)}  # 0.4.0 counted files
        own_path = self.path
        autosave_paths = [
            path for prefix in prefixes for path in self._directory.glob(f"{prefix}-*.npz")
        ]
        for path in sorted(autosave_paths, key=lambda path: -path.stat().st_mtime):
            self._set_path(path)
            try:
                self._lock.acquire(blocking=False)
                if (changes := self._read_changes()) is not None:
                    for change in changes:
                        self._document.restore_track(change)
                    self.schedule_write()
                    return bool(self._document.unsaved)
            except Timeout:
                pass
            except (ValueError, LookupError, EOFError, BadZipFile):
                damaged_path = path.rename(path.with_suffix(".damaged"))
                raise InputError(f"the autosave file {damaged_path} is damaged") from None
            self._lock.release()
        self._set_path(own_path)
        return False

    def schedule_write(self) -> None:
        """Write the unsaved edits in the background, cancelling any write still queued."""
        if self._pending_write:
            self._pending_write.cancel()
        changes = list(self._document.list_changes(include_unchanged=False).values())
        self._pending_write = self._writer.submit(self._write_changes, changes, self._scenario_key)

    def raise_write_error(self) -> None:
        """Raise the exception of the last write, once, if it failed."""
        if self._pending_write and self._pending_write.done():
            completed_write, self._pending_write = self._pending_write, None
            completed_write.result()

    def close(self) -> None:
        self._writer.shutdown()
        if self._lock.is_locked:
            self._lock.release()
            if not self.path.exists():
                Path(self._lock.lock_file).unlink(missing_ok=True)

    @property
    def _scenario_key(self) -> str:
        """The scenario file's path, which distinguishes scenarios that share a frame source."""
        return str(self._document.scenario_file.resolve()) if self._document.scenario_file else ""

    def _set_path(self, path: Path) -> None:
        self.path, self._lock = path, FileLock(path.with_suffix(".lock"), thread_local=False)

    def _write_changes(self, changes: list[TrackChange], scenario_key: str) -> None:
        if not changes:
            self.path.unlink(missing_ok=True)
            return
        self._directory.mkdir(parents=True, exist_ok=True)
        if not self._lock.is_locked:
            self._lock.acquire()
        tracks = [track for change in changes for track in change]
        labels = [(track.name, track.attributes, *track.filled_by) for track in tracks]
        metadata = json.dumps([scenario_key, labels])
        arrays = [array for track in tracks for array in (track.stored_statuses, track.records)]
        with replace_atomically(self.path) as temporary_path, temporary_path.open("wb") as file:
            np.savez(file, *arrays, about=np.array(metadata))

    def _read_changes(self) -> list[TrackChange] | None:
        scenario = self._document.scenario
        track_arguments = scenario.frame_source.timestamps, scenario.projection
        with self.path.open("rb") as file, np.load(file) as archive:
            scenario_key, labels = json.loads(archive["about"].item())
            arrays = (archive[f"arr_{index}"] for index in range(2 * len(labels)))
            tracks = [
                AnnotationTrack(
                    name,
                    tuple(attributes),
                    _insert_missing_frames(next(arrays), scenario),
                    next(arrays),
                    *track_arguments,
                    filled_by=tuple(filled_by),
                )
                for name, attributes, *filled_by in labels
            ]
        if scenario_key == self._scenario_key:
            return list(map(TrackChange, tracks[::2], tracks[1::2]))
        if not scenario_key and is_opened_through_sidecar(scenario, self._document.scenario_file):
            # Written without the scenario file, so no track is an edit of one of its sequences.
            return [
                TrackChange(AnnotationTrack.create_empty(track.name, *track_arguments), track)
                for track in tracks[1::2]
            ]
        return None


def _compute_prefix(scenario: Scenario, frame_count: int) -> str:
    key = scenario.frame_source.path.resolve(), frame_count, not scenario.projection.is_flat
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:16]


def _insert_missing_frames(stored_statuses: np.ndarray, scenario: Scenario) -> np.ndarray:
    """Expand `stored_statuses`, if it has one element per existing file, to one per frame index."""
    if len(stored_statuses) == len(scenario.frame_source.timestamps):
        return stored_statuses
    missing_indices = find_missing_indices(scenario.frame_source)
    positions = np.subtract(missing_indices, range(len(missing_indices)))
    is_absent = (stored_statuses[positions - 1] == FrameStatus.ABSENT) & (
        stored_statuses[positions] == FrameStatus.ABSENT
    )
    return np.insert(
        stored_statuses, positions, np.where(is_absent, FrameStatus.ABSENT, FrameStatus.UNSET)
    )
