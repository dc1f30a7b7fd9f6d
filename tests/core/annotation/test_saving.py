"""Saving annotation: what is written and what is preserved."""

import os
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from support.datasets import write_360vot, write_litiv
from support.synthetic_video import (
    make_slide_boxes,
    make_walk_records,
    render_flat_frames,
    write_frames,
    write_scenario,
)
from vptz.core.annotation.autosave import Autosave
from vptz.core.annotation.document import AnnotationDocument
from vptz.core.annotation.saving import save_annotation
from vptz.core.datasets.loader import open_scenarios
from vptz.core.errors import InputError
from vptz.core.scenario import SourceSpec

BOX = (10.5, -2, 8, 9)


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    return write_scenario(tmp_path_factory.mktemp("template"), frames=8, size=(64, 32))


@pytest.fixture
def directory(template_directory, tmp_path):
    return Path(shutil.copytree(template_directory, tmp_path / "walk"))


def open_document(source, **options):
    return AnnotationDocument(open_scenarios(SourceSpec(str(source), **options)).select_scenario())


def add_key_frame(document, frame, record=BOX, index=0):
    editor = (
        document.create_track()
        if index is None
        else document.get_editor(document.list_sequences()[index])
    )
    editor.apply_edit(editor.track.set_key_frame(frame, record))
    return editor


def save_and_reload(document, path=None):
    """Save, and check that the reloaded scenario equals the document."""
    path = path or document.destination
    changes = document.list_changes(include_unchanged=path != document.scenario_file)
    document.mark_saved(
        changes,
        path,
        *save_annotation(
            document.scenario, [*changes.values()], path, path == document.scenario_file
        ),
    )
    reloaded = open_scenarios(document.scenario.source_spec)
    assert not reloaded.problems and not document.unsaved
    expected, actual = (
        [(s.name, s.attributes, s.compute_fingerprint()) for s in sequences]
        for sequences in (document.list_sequences(), reloaded.select_scenario().sequences)
    )
    assert expected == actual
    return reloaded.select_scenario()


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_spreadsheet_csv_is_preserved_except_for_changed_values(directory, encoding):
    text = (
        "# by Zoë\r\nWho;Tilt (°);Pan;Frame;W;H\r\n".replace("°", "deg")
        + 'Zoë;1,25;350;0;5;5\r\n"a; b";1;351;1;5;5\r\n\r\n# hard\r\nblurred;1;352;4;5;5\r\n'
        + ";1;353;5;5;5\r\n;1;354;6;5;5"
    )
    (directory / "red.csv").write_bytes(text.encode(encoding))
    editor = add_key_frame(document := open_document(directory), 1)
    editor.apply_edit(editor.track.set_key_frame(2, BOX).set_key_frame(7, BOX).mark_absent(4, 5))
    save_and_reload(document)
    box = "-2,000;10,500;{};8,000;9,000\r\n".format
    assert (directory / "red.csv").read_bytes() == (
        text.replace("1;351;1;5;5\r\n", f"{box(1)};{box(2)}").replace(
            "1;352;4;5;5\r\n;1;353;5;5;5", "0,000;0,000;4;0,000;0,000\r\n;0,000;0,000;5;0,000;0,000"
        )
        + f"\r\n;{box(7)}"
    ).encode(encoding)


def test_new_first_row_is_inserted_after_the_units_row(directory):
    header = "frame,pan,tilt,width,height\n-,deg,deg,deg,deg\n"
    (directory / "red.csv").write_text(header + "1,0,0,5,5\n")
    add_key_frame(document := open_document(directory), 0)
    save_and_reload(document)
    assert (
        directory / "red.csv"
    ).read_text() == header + "0,10.500,-2.000,8.000,9.000\n1,0,0,5,5\n"


def test_mask_is_kept_through_edit_rename_recovery_and_copy(directory):
    (directory / "mask.png").write_bytes(b"a shape")
    with (directory / "scenario.toml").open("a") as file:
        file.write('\nmask = "mask.png"\n')
    autosave = Autosave(document := open_document(directory))
    document.rename_track(add_key_frame(document, 1), "scarlet")
    autosave.schedule_write()
    autosave.close()
    autosave = Autosave(document := open_document(directory))
    assert autosave.recover_edits()
    autosave.close()
    saved = save_and_reload(document, directory.with_name("copy") / "scenario.toml")
    assert saved.sequences[0].mask.samefile(directory / "mask.png")


def test_scenario_file_keeps_comments_order_and_unknown_keys(directory):
    shutil.copy(directory / "red.csv", directory / "other.csv")
    text = (
        "# My lab\nVideo = 'video.mp4'   # take 2\nby = \"me\"\n\n"
        "[[Sequences]]\ntruth = 'red.csv'\nabsent = false\nAttributes = ['FM']  # sure\n\n"
        "# The second\n[[Sequences]]\ntruth = 'other.csv'\n\n# Gear\n[rig]\nlens = 2\n"
    )
    (file := directory / "scenario.toml").write_bytes(text.replace("\n", "\r\n").encode())
    document = open_document(directory)
    editor = document.get_editor(document.list_sequences()[0])
    editor.apply_edit(replace(editor.track.clear_span(1, 3).mark_absent(5, 5), attributes=("OCC",)))
    document.rename_track(add_key_frame(document, 3, index=None), "../Nul")
    save_and_reload(document)
    assert file.read_bytes().decode() == (
        text.replace("['FM']  # sure\n", '["OCC"]  # sure\ninterpolated = "1-3"\n')
        .replace("\n# Gear", '\n[[Sequences]]\nname = "../Nul"\ntruth = "Nul-boxes.csv"\n\n# Gear')
        .replace("\n", "\r\n")
    )
    reopened = open_document(directory)
    assert reopened.get_editor(reopened.list_sequences()[0]).track.key_frames.tolist() == [
        0,
        4,
        6,
        7,
    ]

    for index in (2, 0):
        editor = document.get_editor(document.list_sequences()[index])
        editor.apply_edit(editor.track.clear_span(0, 7))
        save_and_reload(document)
    assert [s.name for s in document.list_sequences()] == ["other"]
    assert "# The second\n[[Seq" in file.read_text() and "# Gear\n[rig]" in file.read_text()
    assert (directory / "red.csv").exists()


def test_inline_sequence_tables_are_editable(directory):
    (directory / "scenario.toml").write_text(
        'video = "video.mp4"\nsequences = [{truth = "red.csv"}]'
    )
    document = open_document(directory)
    editor = add_key_frame(document, 0)
    editor.apply_edit(editor.track.clear_span(1, 2))
    add_key_frame(document, 1, index=None)
    assert len(save_and_reload(document).sequences) == 2
    editor.apply_edit(editor.track.clear_span(0, 7))
    assert len(save_and_reload(document).sequences) == 1


@pytest.mark.parametrize(
    ("rows", "names"),
    [
        ("1,5,5,4,4\n2,6,5,4,4\n", ["red"]),
        ("frame,x,y,w,h\n1,5,5,4,4\n2,6,5,4,4\n", ["red"]),  # pixels of a panorama
        ("1,1,5,5,4,4,1\n1,2,9,9,4,4,1\n", ["red-id-1", "red-id-2", "red-id-1-2"]),
    ],
)
def test_foreign_ground_truth_file_is_not_modified(directory, rows, names):
    (directory / "red.csv").write_text(rows)
    add_key_frame(document := open_document(directory), 0)
    sequences = save_and_reload(document).sequences
    assert [sequence.name for sequence in sequences] == names
    assert tuple(sequences[-1].records[0]) == BOX
    assert (directory / "red.csv").read_text() == rows


def test_dataset_copy_keeps_fps_and_hfov(tmp_path):
    write_frames(
        tmp_path / "Car/img", render_flat_frames(make_slide_boxes(3)), "{:04d}.jpg", first=1
    )
    (tmp_path / "Car/groundtruth_rect.txt").write_text("5,5,9,9\n" * 3)
    before, document = read_files(tmp_path), open_document(tmp_path / "Car", hfov=47.5)
    add_key_frame(document, 1)
    assert document.destination is None
    saved = save_and_reload(document, tmp_path / "mine/scenario.toml")
    assert saved.sequences[0].records.tolist() == [[4, 4, 9, 9], list(BOX), [4, 4, 9, 9]]
    assert read_files(tmp_path / "Car") == before
    settings = tomllib.loads((tmp_path / "mine/scenario.toml").read_text())
    assert (settings["video"], settings["fps"], settings["hfov"]) == ("../Car/img", 30, 47.5)


@pytest.mark.parametrize("write", [write_litiv, write_360vot])
def test_panoramic_dataset_is_not_modified(tmp_path, write):
    write(tmp_path / "set", make_walk_records(4))
    before, document = read_files(tmp_path), open_document(tmp_path / "set")
    add_key_frame(document, 1)
    assert document.destination is None
    saved = save_and_reload(document, tmp_path / "mine/scenario.toml")
    assert saved.frame_source.timestamps == pytest.approx(document.scenario.frame_source.timestamps)
    assert read_files(tmp_path / "set") == before


def test_standalone_video_is_saved_to_its_sidecar_file(directory):
    shutil.copy(directory / "video.mp4", directory / "second.mp4")
    before = read_files(directory)
    document = open_document(directory / "second.mp4")
    document.rename_track(add_key_frame(document, 2, index=None), "RED")
    assert save_and_reload(document).name == "second"
    assert {p.name for p in read_files(directory).keys() - before.keys()} == {
        "second.toml",
        "RED-2.csv",
    }

    document = open_document(directory / "video.mp4")
    document.rename_track(add_key_frame(document, 2, index=None), "blue")
    assert [sequence.name for sequence in save_and_reload(document).sequences] == ["red", "blue"]
    assert (directory / "red.csv").read_bytes() == before[directory / "red.csv"]
    with pytest.raises(InputError, match="not a scenario file of this video"):
        save_and_reload(document, directory / "second.toml")


def test_concurrent_edits_merge_unless_they_change_the_same_frame(directory):
    first, second, third = (open_document(directory) for _ in range(3))
    add_key_frame(first, 1)
    add_key_frame(second, 2)
    add_key_frame(third, 2, (1, 1, 1, 1))
    add_key_frame(third, 0, index=None)
    save_and_reload(first)
    assert save_and_reload(second).sequences[0].records[1:3].tolist() == [list(BOX)] * 2
    before = read_files(directory)
    with pytest.raises(InputError, match="frame 2 was changed both"):
        save_and_reload(third)
    assert read_files(directory) == before
    assert len(save_and_reload(third, directory.with_name("both") / "scenario.toml").sequences) == 2


def test_full_disk_leaves_files_unchanged(directory, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    before = read_files(directory)
    add_key_frame(document := open_document(directory), 1)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", raise_disk_full)
        save_and_reload(document)
    assert read_files(directory) == before
    save_and_reload(document)


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_symbolic_link_and_file_mode_are_preserved(directory):
    real = (directory / "red.csv").rename(directory.with_name("real.csv"))
    real.chmod(0o600)
    (directory / "red.csv").symlink_to(real)
    add_key_frame(document := open_document(directory), 1)
    save_and_reload(document)
    assert "10.500" in real.read_text() and real.stat().st_mode & 0o777 == 0o600


def test_autosave_is_recovered_only_after_its_window_closes(directory, state_directory):
    autosave = Autosave(document := open_document(directory))
    add_key_frame(document, 1)
    add_key_frame(document, 5, index=None)
    autosave.schedule_write()
    autosave._pending_write.result()
    assert not Autosave(open_document(directory)).recover_edits()
    autosave.close()
    assert not Autosave(open_document(directory / "video.mp4", projection="flat")).recover_edits()

    add_key_frame(other := open_document(directory), 6)
    save_and_reload(other)
    autosave = Autosave(document := open_document(directory / "scenario.toml"))
    assert autosave.recover_edits()
    red, new = save_and_reload(document).sequences
    assert red.records[[1, 6]].tolist() == [list(BOX)] * 2 and new.frames.tolist() == [5]
    autosave.schedule_write()
    autosave.close()
    assert not list(state_directory.iterdir())


def test_filled_by_is_stored_until_no_tracked_box_remains(directory):
    def edit_and_save(change_track):
        document = open_document(directory)
        editor = document.get_editor(document.list_sequences()[0])
        editor.apply_edit(change_track(editor.track))
        save_and_reload(document)
        return tomllib.loads((directory / "scenario.toml").read_text())["sequences"][0].get(
            "filled_by"
        )

    def fill_frame(track, frame, label):
        return track.clear_span(frame, frame).set_tracked_boxes(
            np.array([frame]), np.array([BOX]), label
        )

    assert edit_and_save(lambda track: fill_frame(track, 2, "pursuit")) == ["pursuit"]
    assert edit_and_save(lambda track: fill_frame(track, 4, "stc")) == ["pursuit", "stc"]
    assert edit_and_save(lambda track: track.set_key_frame(2, BOX)) == ["pursuit", "stc"]
    copy = save_and_reload(open_document(directory), directory.with_name("copy") / "scenario.toml")
    assert copy.sequences[0].filled_by == ("pursuit", "stc")
    assert edit_and_save(lambda track: track.clear_span(4, 4)) is None
