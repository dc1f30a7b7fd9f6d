"""Annotation commands, frame navigation, and the controller of the open document."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from vptz.app.gui.annotation.fill import (
    FillOperation,
    find_interpolated_segments,
    find_segments_from,
)
from vptz.app.gui.annotation.fill_worker import FillTask
from vptz.app.gui.model.components import parse_component
from vptz.app.gui.model.jobs import BackgroundJob
from vptz.app.gui.model.session import Session
from vptz.core.annotation.autosave import Autosave
from vptz.core.annotation.document import AnnotationDocument, TrackEditor
from vptz.core.annotation.saving import TrackChange, save_annotation
from vptz.core.annotation.track import AnnotationTrack, FrameStatus
from vptz.core.datasets.scenario_toml import FILE_NAME
from vptz.core.errors import InputError
from vptz.core.scenario import Scenario

PANEL_TITLE = "Annotate"
DEFAULT_FILL_TRACKER = "pursuit"


class DocumentController:
    """Synchronises one open scenario's annotation with the session, autosaves it and saves it."""

    def __init__(self, session: Session, scenario: Scenario) -> None:
        self.session, self.scenario = session, scenario
        self.document = AnnotationDocument(scenario)
        self._autosave = Autosave(self.document)
        self._save_job: BackgroundJob | None = None

    @property
    def is_saving(self) -> bool:
        return self._save_job is not None

    def recover_autosave(self) -> TrackEditor | None:
        """Restore the autosave, and return the first recovered target, if any."""
        notifier, document = self.session.notifier, self.document
        if self._autosave.recover_edits():
            self.publish_changes()
            names = ", ".join(editor.track.name for editor in document.unsaved)
            notifier.show_info(f"Recovered unsaved annotation of {names}. Save or discard it.")
            return document.unsaved[0]
        if not self.scenario.sequences and (path := document.sidecar_file):
            notifier.show_info(
                f"{path} is a scenario for this video. Open it to load its ground truth."
            )
        return None

    def publish_changes(self) -> None:
        """Autosave and update the session's sequences. Call after each change to the document."""
        self._autosave.schedule_write()
        if self.session.scenario is self.scenario:
            self.session.set_sequences(self.document.list_sequences(), self.document.scenario)
            self.scenario = self.session.scenario

    def discard_edits(self) -> None:
        """Revert to the saved state, as one undo_stack change per target."""
        for editor in self.document.unsaved:
            editor.apply_edit(editor.saved)
        self.publish_changes()

    def save_document(self, destination: Path) -> None:
        """Start saving to a scenario file or a directory. A later `update` applies the result."""
        document = self.document
        path = destination if destination.suffix.lower() == ".toml" else destination / FILE_NAME
        if destination.is_file() and destination is not path:
            raise InputError(
                f"{destination} is not a scenario file; specify a directory or a .toml file"
            )
        is_same_file = bool(
            document.scenario_file and path.resolve() == document.scenario_file.resolve()
        )
        changes = document.list_changes(include_unchanged=not is_same_file)
        task = partial(
            save_annotation, document.scenario, list(changes.values()), path, is_same_file
        )
        # It is not in `session.jobs` because it cannot be cancelled.
        self._save_job = BackgroundJob(
            "Saving", lambda _: task(), partial(self._finish_save, changes, path)
        )

    def update(self) -> None:
        if self._save_job and self._save_job.is_done:
            job, self._save_job = self._save_job, None
            job.dispatch_result()
        self._autosave.raise_write_error()

    def close(self) -> None:
        """Restore the saved scenario in the collection. Unsaved edits remain in the autosave."""
        if self._save_job:
            self._save_job.join_thread(60)
        with self.session.notifier.report_errors():
            self.update()
        self._autosave.close()
        scenarios = self.session.collection.scenarios
        scenarios[:] = [
            self.document.scenario if scenario is self.scenario else scenario
            for scenario in scenarios
        ]

    def _finish_save(
        self,
        changes: dict[TrackEditor, TrackChange],
        path: Path,
        result: tuple[Scenario, list[str]],
    ) -> None:
        scenario, names = result
        requested_names = (change.after.name for change in changes.values())
        renamed = [
            f"{old} as {new}" for old, new in zip(requested_names, names, strict=True) if old != new
        ]
        has_new_source = scenario.source_spec != self.document.scenario.source_spec
        self.document.mark_saved(changes, path, scenario, names)
        self.publish_changes()
        self.session.notifier.show_info(", ".join([f"Saved {path}", *renamed]))
        if has_new_source:
            self.session.preferences.add_recent(scenario.source_spec)
            self.session.preferences.save_file()


class Annotator:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.controller: DocumentController | None = None
        self.editor: TrackEditor | None = None  # the target being edited
        self.selection_start: int | None = None  # first frame of the range being selected
        self.jump_interval = 1.0  # seconds
        self.tracker = DEFAULT_FILL_TRACKER
        self.fill: FillOperation | None = None
        self._last_key_adjustment: tuple[AnnotationTrack, int] | None = None

    @property
    def is_active(self) -> bool:
        return self.editor is not None

    @property
    def document(self) -> AnnotationDocument:
        assert self.controller
        return self.controller.document

    @property
    def track(self) -> AnnotationTrack:
        assert self.editor
        return self.editor.track

    @property
    def frame(self) -> int:
        return self.session.player.clock.frame

    @property
    def unsaved_editors(self) -> list[TrackEditor]:
        """Includes the target of a running fill, whose newest boxes are not committed yet."""
        editors = self.document.editors if self.controller else []
        return [
            editor
            for editor in editors
            if editor.unsaved or (self.fill and editor is self.fill.editor)
        ]

    def get_record(self, frame: int) -> np.ndarray | None:
        """Return the record at `frame`, or the nearest one if that frame has none."""
        record = self.fill.get_record(frame) if self.fill else None
        if record is None and len(self.track.anchors):
            [record] = self.track.interpolate_records(np.array([frame]))
        return record

    def begin_editing(self, new: bool = False) -> None:
        """Start editing the selected sequence, or a new target if `new` or none is selected."""
        session, document = self.session, self.document
        selected_sequence = (
            session.sequence if session.sequence in document.list_sequences() else None
        )
        session.player.pause_playback()
        session.player.is_free_view = True
        self.edit_target(
            document.create_track()
            if new or not selected_sequence
            else document.get_editor(selected_sequence)
        )

    def edit_target(self, editor: TrackEditor) -> None:
        self.editor, self.selection_start = editor, None
        self.session.show_panel("View", PANEL_TITLE)
        self.session.sequence = editor.sequence
        self.session.is_following_target = not editor.track.projection.is_flat

    def end_editing(self) -> None:
        if self.editor:
            self.session.show_panel("Tracker")  # it shares a dock with the Annotate panel
        self.editor = self.selection_start = None

    def apply_change(self, track: AnnotationTrack, merge_undo: bool = False) -> None:
        assert self.editor
        self.editor.apply_edit(track, merge_undo)
        self.publish_changes()

    def publish_changes(self) -> None:
        assert self.controller
        self.controller.publish_changes()
        if self.editor:
            self.session.sequence = self.editor.sequence

    def set_key_frame(
        self, frame: int, record: np.ndarray, is_key_adjustment: bool = False
    ) -> None:
        """Also end a pending absent range. Arrow-key edits merge in the history."""
        track, start, self.selection_start = self.track, self.selection_start, None
        merge_undo = is_key_adjustment and self._last_key_adjustment == (track, frame)
        if start is not None and start < frame:
            track = track.mark_absent(start, frame - 1)
        self.apply_change(track.set_key_frame(frame, record), merge_undo)
        self._last_key_adjustment = (self.track, frame) if is_key_adjustment else None
        self.session.is_following_target |= not track.projection.is_flat

    def mark_absent(self) -> None:
        """The first call sets one end of the absent range, and the second call the other."""
        if span := self._take_selection():
            self.apply_change(self.track.mark_absent(*span))
        else:
            self.selection_start = self.frame

    def delete_at_cursor(self) -> None:
        """Clear the selected range, key frame or absence, or the tracked boxes from this frame."""
        track, frame = self.track, self.frame
        first, last = track.find_span(frame)
        spans = {
            FrameStatus.KEY: (frame, frame),
            FrameStatus.TRACKED: (frame, last),
            FrameStatus.ABSENT: (first, last),
        }
        if span := self._take_selection() or spans.get(FrameStatus(track.statuses[frame])):
            self.apply_change(track.clear_span(*span))

    def set_attribute(self, attribute: str, is_enabled: bool) -> None:
        others = tuple(other for other in self.track.attributes if other != attribute)
        self.apply_change(
            replace(self.track, attributes=(*others, attribute) if is_enabled else others)
        )

    def undo_edit(self) -> None:
        assert self.editor
        self._apply_history_step(self.editor.undo_edit)

    def redo_edit(self) -> None:
        assert self.editor
        self._apply_history_step(self.editor.redo_edit)

    def seek_to_frame(self, frame: int | None) -> None:
        if frame is not None:
            self.session.player.pause_playback()
            self.session.player.seek_to_frame(frame)

    def start_fill(self, all_segments: bool = False) -> None:
        assert self.editor
        if all_segments:
            segments = find_interpolated_segments(self.track)
        else:
            segments = find_segments_from(self.track, [self.frame])
        if not segments:
            raise InputError("no frames to fill; a fill tracks forward from a key frame")
        task = FillTask(self.document.scenario, parse_component("tracker", self.tracker), segments)
        self.fill = FillOperation(self.session, self.editor, task)

    def stop_fill(self) -> None:
        fill, self.fill = self.fill, None
        if fill:
            fill.finish_fill()
            self.publish_changes()

    def save_document(self, path: Path) -> None:
        """Save all targets, with the boxes that a running fill has produced. The fill continues."""
        assert self.controller
        self._commit_fill()
        self.controller.save_document(path)

    def discard_edits(self) -> None:
        assert self.controller
        self.stop_fill()
        self.controller.discard_edits()

    def update(self) -> bool:
        """Follow the session's scenario and selection. Return whether a redraw is needed."""
        session = self.session
        if session.scenario is not (self.controller and self.controller.scenario):
            self.close()
            self.controller = (
                DocumentController(session, session.scenario) if session.scenario else None
            )
            if (
                self.controller
                and (editor := self.controller.recover_autosave())
                and not session.player.is_showing_runs
            ):
                self.edit_target(editor)
        if session.player.is_showing_runs:
            self.end_editing()
        was_busy = bool(self.fill or (self.controller and self.controller.is_saving))
        if self.controller:
            self.controller.update()
        if self.fill:
            (self.stop_fill if self.fill.is_finished else self.fill.update)()
        if self.fill and self.fill.is_commit_due:
            self._commit_fill()
        if (
            self.is_active
            and session.is_following_target
            and (record := self.get_record(self.frame)) is not None
        ):
            direction = session.projection.create_target(record.tolist()).direction
            session.camera = session.run_options.profile.clamp_pose(session.camera, direction)
        if self.editor and session.sequence is not self.editor.sequence:
            if session.sequence in self.document.list_sequences():
                self.edit_target(self.document.get_editor(session.sequence))
            session.sequence = self.editor.sequence
        return was_busy

    def close(self) -> None:
        self.end_editing()
        self.stop_fill()
        if self.controller:
            self.controller.close()

    def _apply_history_step(self, undo_or_redo: Callable[[], None]) -> None:
        """Also seek to the nearest changed frame."""
        previous_track = self.track
        undo_or_redo()
        self.publish_changes()
        self.seek_to_frame(find_nearest_difference(previous_track, self.track, self.frame))

    def _commit_fill(self) -> None:
        if self.fill:
            self.fill.commit_boxes()
            self.publish_changes()

    def _take_selection(self) -> tuple[int, int] | None:
        start, self.selection_start = self.selection_start, None
        return None if start is None else (min(start, self.frame), max(start, self.frame))


def find_frame_at_offset(track: AnnotationTrack, frame: int, seconds: float) -> int:
    """Return the frame nearest to the time offset, at least one frame from `frame`."""
    times = track.timestamps
    nearest = int(abs(times - (times[frame] + seconds)).argmin())
    return max(nearest, frame + 1) if seconds > 0 else min(nearest, frame - 1)


def find_next_key_frame(track: AnnotationTrack, frame: int, direction: int) -> int | None:
    key_frames = track.key_frames
    candidates = (
        key_frames[key_frames > frame] if direction > 0 else key_frames[key_frames < frame][::-1]
    )
    return int(candidates[0]) if len(candidates) else None


def find_furthest_from_key_frame(track: AnnotationTrack) -> int | None:
    """Return the interpolated or tracked frame that is furthest from any key frame."""
    frames = np.flatnonzero(
        np.isin(track.statuses, (FrameStatus.INTERPOLATED, FrameStatus.TRACKED))
    )
    key_frames = np.r_[
        -len(track.stored_statuses), track.key_frames, 2 * len(track.stored_statuses)
    ]
    after = key_frames.searchsorted(frames)
    distances = np.minimum(frames - key_frames[after - 1], key_frames[after] - frames)
    return int(frames[distances.argmax()]) if len(frames) else None


def find_nearest_difference(old: AnnotationTrack, new: AnnotationTrack, frame: int) -> int | None:
    common_frames, old_rows, new_rows = np.intersect1d(
        old.anchors, new.anchors, return_indices=True
    )
    moved_frames = common_frames[(old.records[old_rows] != new.records[new_rows]).any(axis=1)]
    changed_frames = np.r_[np.flatnonzero(old.stored_statuses != new.stored_statuses), moved_frames]
    return (
        int(changed_frames[abs(changed_frames - frame).argmin()]) if len(changed_frames) else None
    )
