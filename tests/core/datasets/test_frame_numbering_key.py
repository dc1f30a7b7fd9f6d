"""Annotation stored by version 0.4.0, and ambiguous frame indices in a scenario file."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support.synthetic_video import make_walk_records, write_ground_truth, write_image
from vptz.core.annotation.autosave import Autosave
from vptz.core.annotation.document import AnnotationDocument
from vptz.core.annotation.saving import save_annotation
from vptz.core.datasets.frame_numbers import remove_missing_frames
from vptz.core.errors import InputError

GAP = [0, 1, 3, 4, 5]
SEQUENCE = '[[sequences]]\ntruth = "red.csv"\n'


def write_frame_scenario(directory, file_numbers, frames, scenario_keys="", sequence_keys=""):
    for number in file_numbers:
        write_image(directory / f"frames/{number:06d}.png", np.zeros((16, 32), "u1"))
    rows = "".join(f"{frame},0,0,9,9\n" for frame in frames)
    (directory / "red.csv").write_text("frame,pan,tilt,width,height\n" + rows)
    text = f'{scenario_keys}\nvideo = "frames"\nfps = 8\n{SEQUENCE}{sequence_keys}'
    (directory / "scenario.toml").write_text(text)
    return directory


def get_file_numbers(scenario):
    files = scenario.frame_source.files
    return [int(Path(files[index]).stem) for index in scenario.sequences[0].frames]


@pytest.mark.parametrize(
    ("file_numbers", "frames", "scenario_keys", "sequence_keys", "expected_numbers", "frame_count"),
    [
        (GAP, [0, 1], "", "", [0, 1], 5),
        (GAP, [1, 3, 5], "", "", [1, 3, 5], 6),
        (GAP, [1, 2, 4], 'frame_numbering = "consecutive"', "", [1, 3, 5], 5),
        (GAP, [1, 3, 4], 'frame_numbering = "with-gaps"', "", [1, 3, 4], 6),
        (range(3, 9), [3, 4], 'frame_numbering = "with-gaps"', "", [6, 7], 6),
        (range(2, 5), [0, 1, 2], "", 'interpolated = "1"', [2, 3, 4], 3),
        (range(3, 9), [3, 4, 5], "", 'interpolated = "4"', [6, 7, 8], 6),
    ],
)
def test_frame_indices_match_files(
    tmp_path,
    open_source,
    file_numbers,
    frames,
    scenario_keys,
    sequence_keys,
    expected_numbers,
    frame_count,
):
    write_frame_scenario(tmp_path, file_numbers, frames, scenario_keys, sequence_keys)
    scenario = open_source(tmp_path).select_scenario()
    assert get_file_numbers(scenario) == expected_numbers
    assert len(scenario.frame_source.timestamps) == frame_count


@pytest.mark.parametrize(
    ("file_numbers", "frames", "expected_message"),
    [
        (GAP, range(5), 'number 2 is missing.*frame_numbering = "consecutive"'),
        (range(3, 9), [3, 4], "subtract 3 from each frame"),
        (range(3, 9), range(3, 9), "subtract 3 from each frame"),
    ],
)
def test_ambiguous_frame_indices_are_rejected(
    tmp_path, open_source, file_numbers, frames, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        open_source(write_frame_scenario(tmp_path, file_numbers, frames))


def test_deleting_the_first_file_after_annotation_is_rejected(tmp_path, open_source):
    write_frame_scenario(tmp_path, range(2, 7), range(3), sequence_keys='interpolated = "1"')
    with pytest.raises(InputError, match="restore any deleted files"):
        open_source(tmp_path)


def test_external_ground_truth_uses_the_stated_numbering(tmp_path, open_source):
    write_frame_scenario(tmp_path, GAP, [1, 2, 4], 'frame_numbering = "consecutive"')
    scenario = open_source(tmp_path / "frames", str(tmp_path / "red.csv")).select_scenario()
    assert get_file_numbers(scenario) == [1, 3, 5]


@pytest.mark.parametrize(
    ("source", "file_numbers", "expected_numbers"),
    [(".", GAP, [0, 4]), ("frames", GAP, [3]), ("frames", range(3, 9), [6])],
)
def test_saving_states_the_numbering(tmp_path, open_source, source, file_numbers, expected_numbers):
    write_frame_scenario(tmp_path, file_numbers, [0])
    document = AnnotationDocument(open_source(tmp_path / source).select_scenario())
    editor = (
        document.get_editor(document.list_sequences()[0])
        if source == "."
        else document.create_track()
    )
    editor.apply_edit(editor.track.set_key_frame(3, (0, 0, 9, 9)))
    changes = list(document.list_changes(include_unchanged=False).values())
    save_annotation(document.scenario, changes, document.destination, source == ".")
    numbers = get_file_numbers(open_source(document.destination).select_scenario())
    assert sorted({numbers[0], numbers[-1]}) == expected_numbers


@pytest.fixture
def state_directory(tmp_path, monkeypatch):
    monkeypatch.setattr("vptz.core.annotation.autosave.user_state_path", lambda *_, **__: tmp_path)


def write_autosave(scenario, frame):
    document = AnnotationDocument(scenario)
    editor = document.create_track()
    editor.apply_edit(editor.track.set_key_frame(frame, (0, 0, 9, 9)))
    autosave = Autosave(document)
    autosave.schedule_write()
    autosave.close()


def recover_frames(scenario):
    document = AnnotationDocument(scenario)
    autosave = Autosave(document)
    assert autosave.recover_edits()
    autosave.close()
    return [sequence.frames.tolist() for sequence in document.list_sequences()]


@pytest.mark.usefixtures("state_directory")
def test_autosave_written_without_the_scenario_file_is_recovered(tmp_path, clip, open_source):
    video = shutil.copy(clip, tmp_path)
    write_autosave(open_source(video).select_scenario(), 7)
    write_ground_truth(tmp_path / "red.csv", make_walk_records(3))
    (tmp_path / "scenario.toml").write_text(f'video = "clip.mp4"\n{SEQUENCE}')
    assert recover_frames(open_source(video).select_scenario()) == [[0, 1, 2], [7]]


@pytest.mark.usefixtures("state_directory")
def test_autosave_that_counts_only_existing_files_is_recovered(tmp_path, open_source):
    scenario = open_source(write_frame_scenario(tmp_path, GAP, [0]) / "frames").select_scenario()
    write_autosave(replace(scenario, frame_source=remove_missing_frames(scenario.frame_source)), 2)
    assert recover_frames(scenario) == [[3]]
