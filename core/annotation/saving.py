"""Saving annotation as a scenario.toml and its CSV files."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vptz.core.annotation import ground_truth_writer, provenance, save_paths
from vptz.core.annotation.scenario_file import ScenarioFile, SequenceEntry, get_value, set_value
from vptz.core.annotation.text_file import TextFile
from vptz.core.annotation.track import AnnotationTrack
from vptz.core.datasets import scenario_toml
from vptz.core.datasets.frame_numbers import (
    CONSECUTIVE,
    NUMBERING_KEY,
    get_frame_numbering,
    remove_missing_frames,
)
from vptz.core.datasets.projection_builder import (
    build_panorama,
    describe_options,
    list_tagged_options,
)
from vptz.core.datasets.projection_options import OPTION_NAMES
from vptz.core.datasets.scenario_builder import (
    ScenarioBuilder,
    convert_to_stored_pixels,
    make_unique_name,
)
from vptz.core.errors import InputError
from vptz.core.ground_truth import TargetSequence, is_span_list
from vptz.core.scenario import Scenario, SourceSpec
from vptz.core.video.loader import open_frame_source


class TrackChange(NamedTuple):
    before: AnnotationTrack  # as loaded; empty for a new target
    after: (
        AnnotationTrack  # if empty, the sequence is removed from the scenario, but its CSV is kept
    )


def save_annotation(
    scenario: Scenario, changes: list[TrackChange], path: Path, updates_existing: bool
) -> tuple[Scenario, list[str]]:
    """Save `changes` to `path`. Return the reloaded scenario and each change's sequence name.

    Unless `updates_existing`, each change is added as a new sequence. Validation precedes all
    writes, and each file is replaced atomically, the scenario file last.
    """
    if (updates_existing or path.exists()) and not save_paths.matches_scenario(path, scenario):
        raise InputError(f"{path} is not a scenario file of this video; use Save as")
    transaction = _SaveTransaction(scenario, path, updates_existing)
    names = [transaction.apply_change(*change) for change in changes]
    transaction.write_files()
    candidate, builder = (
        scenario_toml.create_candidate(path),
        ScenarioBuilder(scenario.frame_source, scenario.projection),
    )
    candidate.add_sequences(builder)
    saved = replace(scenario, sequences=tuple(builder.sequences.values()))
    if not updates_existing:
        saved = replace(saved, name=candidate.name, source_spec=SourceSpec(str(path)))
    return saved, names


def save_snapshot(scenario: Scenario, sequence: TargetSequence, directory: Path) -> SourceSpec:
    """Write `sequence` alone as a scenario under `directory`, and return its source spec."""
    content = (
        scenario.frame_source.path,
        sequence.name,
        sequence.filled_by,
        sequence.absent_spans.tolist(),
        scenario.frame_source.tags.extend_fingerprint(
            scenario.projection.extend_fingerprint(sequence.compute_fingerprint())
        ),
    )
    digest = hashlib.sha256(ascii(content).encode()).hexdigest()[:16]
    path = directory / digest / scenario_toml.FILE_NAME
    if not path.exists():
        track = provenance.build_track(sequence, scenario.frame_source.timestamps, {})
        save_annotation(scenario, [TrackChange(track, track)], path, updates_existing=False)
    return SourceSpec(str(path))


class _SaveTransaction:
    def __init__(self, scenario: Scenario, path: Path, updates_existing: bool) -> None:
        self._scenario, self._file = scenario, ScenarioFile(path)
        entries = self._file.get_entries_by_name()
        self._entries = entries if updates_existing else {}
        self._used_names = set(entries)
        self._categories = {sequence.name: sequence.category for sequence in scenario.sequences}
        if updates_existing:
            self._used_names.update(sequence.name for sequence in scenario.sequences)
        self._ground_truth_files: list[TextFile] = []
        if not path.exists():
            self._set_source_keys()
        elif not self._has_same_projection():
            if entries and not updates_existing:
                raise InputError(
                    f"{path} has other projection settings; use Save as to choose another file"
                )
            self._set_projection_keys()  # the new boxes are in the directions that are shown
        elif list_tagged_options(scenario.frame_source, scenario.projection.is_flat):
            self._set_projection_keys()  # without them, the file would pass for one of 0.4.0
        if numbering := get_frame_numbering(scenario.frame_source):
            stated_numbering = get_value(self._file.root, NUMBERING_KEY)
            if not stated_numbering and (updates_existing or not entries):
                self._file.root[NUMBERING_KEY] = numbering
            elif not updates_existing and stated_numbering != numbering:
                raise InputError(
                    f'{path} does not have {NUMBERING_KEY} = "{numbering}"; '
                    "use Save as to choose another file"
                )

    def apply_change(self, before: AnnotationTrack, after: AnnotationTrack) -> str:
        """Stage one change and return its name. A MOT target has no entry, so it is copied."""
        file = self._file
        entry = self._entries.get(before.name) if len(before.anchors) else None
        if not len(after.anchors):
            if entry is not None:
                file.remove_entry(entry)
            return after.name
        keeps_name = entry is not None and after.name == before.name
        name = after.name if keeps_name else make_unique_name(after.name, self._used_names)
        self._used_names.add(name)
        category = self._categories.get(before.name) if entry is None else None
        if entry is None:
            entry, before = (
                file.add_entry(),
                AnnotationTrack.create_empty("", after.timestamps, after.projection),
            )
        if name != before.name:
            set_value(entry, "name", name)
        self._save_boxes(entry, name, before, after)
        if category:
            set_value(entry, "category", category)
        if after.mask and not get_value(entry, "mask"):
            set_value(entry, "mask", file.format_path(after.mask))
        if after.attributes != before.attributes:
            set_value(entry, "attributes", list(after.attributes))
        if after.filled_by != before.filled_by:
            set_value(entry, "filled_by", list(after.filled_by))
        for key, spans in provenance.format_provenance(after).items():
            current_value = get_value(entry, key)
            if current_value is None or is_span_list(current_value):
                set_value(entry, key, spans)
        return name

    def write_files(self) -> None:
        files = [*self._ground_truth_files, self._file.to_text_file()]
        for file in files:
            file.check_writable()
        self._file.path.parent.mkdir(parents=True, exist_ok=True)
        for file in files:
            file.write_changes()

    def _save_boxes(
        self, entry: SequenceEntry, name: str, before: AnnotationTrack, after: AnnotationTrack
    ) -> None:
        file, old, new = self._file, before.to_sequence(), after.to_sequence()
        assert new
        has_same_boxes = old and old.compute_fingerprint() == new.compute_fingerprint()
        if has_same_boxes and np.array_equal(before.absent_spans, after.absent_spans):
            return
        frame_source = self._scenario.frame_source
        old = old and convert_to_stored_pixels(old, frame_source)
        new = convert_to_stored_pixels(new, frame_source)
        csv_path = file.resolve_path(entry, "truth")
        reference_count = sum(
            file.resolve_path(other, "truth") == csv_path for other in self._entries.values()
        )
        table = None
        if csv_path.is_file():
            table = ground_truth_writer.read_native_table(csv_path, flat=new.projection.is_flat)
        if old and table and reference_count == 1:
            self._ground_truth_files.append(
                ground_truth_writer.patch_ground_truth_file(table, old, new)
            )
            return
        csv_path = save_paths.choose_ground_truth_path(
            file.path.parent, name, [pending.path for pending in self._ground_truth_files]
        )
        self._ground_truth_files.append(ground_truth_writer.create_ground_truth_file(csv_path, new))
        set_value(entry, "name", name)
        set_value(entry, "truth", csv_path.name)

    def _set_source_keys(self) -> None:
        root, frame_source, projection = (
            self._file.root,
            self._scenario.frame_source,
            self._scenario.projection,
        )
        timestamps = frame_source.timestamps
        root["video"] = self._file.format_path(frame_source.path)
        if self._scenario.source_spec.fps or not frame_source.is_video:
            duration = timestamps[-1]
            root["fps"] = fps = (
                round(float((len(timestamps) - 1) / duration), 9) if duration else 30
            )
            reopened = open_frame_source(frame_source.path, fps, projection=projection.name)
            if get_frame_numbering(frame_source) == CONSECUTIVE:
                reopened = remove_missing_frames(reopened)
            has_same_length = len(reopened.timestamps) == len(timestamps)
            if not (has_same_length and np.allclose(reopened.timestamps, timestamps)):
                raise InputError(
                    f"{frame_source.path} contains frames that this dataset does not use; "
                    "open that directory by itself to annotate it"
                )
        if projection.is_flat:
            root["projection"], root["hfov"] = "flat", round(projection.default_camera.hfov, 9)
        self._set_projection_keys()

    def _set_projection_keys(self) -> None:
        options = describe_options(self._scenario.projection, self._scenario.frame_source)
        for name in OPTION_NAMES:
            value = options.get(name)
            set_value(self._file.root, name, list(value) if isinstance(value, tuple) else value)

    def _has_same_projection(self) -> bool:
        """Whether the existing file opens the footage as the scenario shows it."""
        scenario, options = self._scenario, scenario_toml.read_options(self._file.path)
        frame_source = scenario.frame_source
        tags = frame_source.tags
        if options.stereo != tags.stereo and (options.stereo or tags.stereo_override):
            return False
        try:
            return scenario.projection.is_flat or scenario.projection == build_panorama(
                options, frame_source, []
            )
        except InputError:
            return False
