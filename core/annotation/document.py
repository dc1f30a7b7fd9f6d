"""The tracks being edited in one scenario, each with its undo history."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from vptz.core.annotation import provenance, save_paths
from vptz.core.annotation.saving import TrackChange
from vptz.core.annotation.scenario_file import ScenarioFile, SequenceEntry
from vptz.core.annotation.track import AnnotationTrack
from vptz.core.datasets.scenario_builder import make_unique_name
from vptz.core.errors import InputError
from vptz.core.ground_truth import TargetSequence
from vptz.core.scenario import Scenario

MAX_UNDO_BYTES = 128 * 2**20  # for each target
MAX_NAME_LENGTH = 200


@dataclass(eq=False)
class TrackEditor:
    saved: AnnotationTrack  # empty for a new target
    track: AnnotationTrack
    sequence: TargetSequence | None  # derived from `track`
    undo_stack: list[AnnotationTrack] = field(default_factory=list)
    redo_stack: list[AnnotationTrack] = field(default_factory=list)
    unsaved: bool = False

    @property
    def saved_name(self) -> str | None:
        return self.saved.name if len(self.saved.anchors) else None

    def apply_edit(self, track: AnnotationTrack, merge_undo: bool = False) -> None:
        """Set `track` as a new undo step, or merge it into the last step if `merge_undo`."""
        if track.is_equivalent(self.track):
            return
        if not merge_undo:
            self.undo_stack.append(self.track)
        elif self.undo_stack and track.is_equivalent(self.undo_stack[-1]):
            self.undo_stack.pop()  # the merged change has no net effect
        size = 2 * track.stored_statuses.nbytes + 2 * track.records.nbytes
        del self.undo_stack[: -max(MAX_UNDO_BYTES // size, 10)]
        self.redo_stack.clear()
        self.set_track(track)

    def undo_edit(self) -> None:
        self.redo_stack.append(self.track)
        self.set_track(self.undo_stack.pop())

    def redo_edit(self) -> None:
        self.undo_stack.append(self.track)
        self.set_track(self.redo_stack.pop())

    def set_track(self, track: AnnotationTrack) -> None:
        self.track, self.sequence = track, track.to_sequence()
        self.unsaved = bool(self.sequence or self.saved_name) and not track.is_equivalent(
            self.saved
        )


class AnnotationDocument:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario  # as on disk
        self.editors: list[TrackEditor] = []
        self._entries: dict[str, SequenceEntry] | None = None

    @cached_property
    def scenario_file(self) -> Path | None:
        return save_paths.find_scenario_file(self.scenario)

    @cached_property
    def sidecar_file(self) -> Path | None:
        return None if self.scenario_file else save_paths.find_existing_sidecar(self.scenario)

    @cached_property
    def destination(self) -> Path | None:
        """The default save path, or None if the user must choose one."""
        return (
            self.scenario_file or self.sidecar_file or save_paths.choose_sidecar_path(self.scenario)
        )

    @property
    def unsaved(self) -> list[TrackEditor]:
        return [editor for editor in self.editors if editor.unsaved]

    def list_sequences(self) -> tuple[TargetSequence, ...]:
        """Return the scenario's sequences with edits applied, followed by the new sequences."""
        editors_by_name = {editor.saved_name: editor for editor in self.editors}
        old = [
            editors_by_name[s.name].sequence if s.name in editors_by_name else s
            for s in self.scenario.sequences
        ]
        saved = {sequence.name for sequence in self.scenario.sequences}
        new = [editor.sequence for editor in self.editors if editor.saved_name not in saved]
        return tuple(filter(None, old + new))

    def get_editor(self, sequence: TargetSequence) -> TrackEditor:
        """Return the editor of one of the document's sequences, creating it on first use."""
        for editor in self.editors:
            if editor.sequence is sequence:
                return editor
        track = self._load_track(sequence)
        self.editors.append(editor := TrackEditor(track, track, sequence))
        return editor

    def create_track(self) -> TrackEditor:
        scenario = self.scenario
        self.editors = [
            editor
            for editor in self.editors
            if editor.sequence or editor.undo_stack or editor.redo_stack
        ]
        name = make_unique_name("target", self._get_used_names(None))
        track = AnnotationTrack.create_empty(
            name, scenario.frame_source.timestamps, scenario.projection
        )
        self.editors.append(editor := TrackEditor(track, track, None))
        return editor

    def rename_track(self, editor: TrackEditor, text: str) -> None:
        name = make_unique_name(text.strip(), ())
        if not (name and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
            raise InputError(f"a target name must have 1 to {MAX_NAME_LENGTH} printable characters")
        if name in self._get_used_names(editor):
            raise InputError(f"the name {name} is taken; target names must be unique")
        editor.apply_edit(replace(editor.track, name=name))

    def restore_track(self, change: TrackChange) -> None:
        """Restore an autosaved change. One undo returns to the saved track."""
        (before, after), saved = change, {s.name: s for s in self.scenario.sequences}
        if after.name in saved and self._load_track(saved[after.name]).is_equivalent(after):
            return  # the change is already saved
        if len(before.anchors) and before.name in saved:
            editor = self.get_editor(saved[before.name])
            # Keep `before` as the merge base, to preserve changes saved since the autosave.
            editor.saved, after = (replace(track, mask=editor.track.mask) for track in change)
        else:
            editor = self.create_track()
        editor.apply_edit(
            replace(after, name=make_unique_name(after.name, self._get_used_names(editor)))
        )

    def list_changes(self, include_unchanged: bool) -> dict[TrackEditor, TrackChange]:
        for sequence in self.list_sequences() if include_unchanged else ():
            self.get_editor(sequence)
        edits = self.editors if include_unchanged else self.unsaved
        return {editor: TrackChange(editor.saved, editor.track) for editor in edits}

    def mark_saved(
        self,
        changes: dict[TrackEditor, TrackChange],
        path: Path,
        scenario: Scenario,
        names: list[str],
    ) -> None:
        """Record a completed save of `changes`. Edits made during the save remain unsaved."""
        self.scenario, self.scenario_file, self.destination = scenario, path, path
        self.sidecar_file = self._entries = None
        sequences = {sequence.name: sequence for sequence in scenario.sequences}
        for (editor, (_, after)), name in zip(changes.items(), names, strict=True):
            is_saved = len(after.anchors) and name in sequences
            editor.saved = self._load_track(sequences[name]) if is_saved else after
            for tracks in (editor.undo_stack, editor.redo_stack):
                tracks[:] = [
                    replace(track, name=name) if track.name == after.name else track
                    for track in tracks
                ]
            editor.set_track(editor.saved if editor.track is after else editor.track)

    def _get_used_names(self, excluded: TrackEditor | None) -> set[str]:
        names = {sequence.name for sequence in self.scenario.sequences}
        names |= {editor.track.name for editor in self.editors if editor is not excluded}
        return names - {excluded.saved_name if excluded else None}

    def _load_track(self, sequence: TargetSequence) -> AnnotationTrack:
        if self._entries is None:
            self._entries = (
                ScenarioFile(self.scenario_file).get_entries_by_name() if self.scenario_file else {}
            )
        entry = self._entries.get(sequence.name, {})
        return provenance.build_track(sequence, self.scenario.frame_source.timestamps, entry)
