import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from support.synthetic_video import (
    make_walk_records,
    write_frames,
    write_ground_truth,
    write_image,
    write_scenario,
)
from vptz.core.datasets.loader import open_scenarios, reopen_scenario
from vptz.core.errors import InputError
from vptz.core.scenario import SourceSpec

SEQUENCE = '\n[[sequences]]\nname = "red"\ntruth = "red.csv"\n'
TOML = 'video = "clip.mp4"\n' + SEQUENCE


@pytest.fixture
def scenario_directory(tmp_path, clip):
    scenario_directory = tmp_path / "café 全景"
    scenario_directory.mkdir()
    shutil.copy(clip, scenario_directory)
    write_ground_truth(scenario_directory / "red.csv", make_walk_records(20))
    (scenario_directory / "scenario.toml").write_text(TOML)
    return scenario_directory


def test_scenario_reopens_from_any_working_directory(scenario_directory, open_source, monkeypatch):
    for source in ".", "scenario.toml", "..":
        monkeypatch.chdir(scenario_directory)
        scenario = pickle.loads(pickle.dumps(open_source(source).select_scenario()))
        monkeypatch.chdir(scenario_directory.anchor)
        reopened = reopen_scenario(scenario.source_spec, scenario.name)
        assert reopened.name == scenario_directory.name
        assert reopened.sequences[0].records.tolist() == make_walk_records(20).tolist()


def test_invalid_entries_do_not_block_valid_ones(scenario_directory, open_source):
    shutil.copytree(
        scenario_directory, scenario_directory.parent / "broken", ignore=lambda *_: ["clip.mp4"]
    )
    (scenario_directory / "scenario.toml").write_text(TOML + SEQUENCE.replace("red", "lost"))
    collection = open_source(scenario_directory.parent)
    assert [sequence.name for sequence in collection.select_scenario().sequences] == ["red"]
    assert "clip.mp4 is missing" in collection.problems[0] and "lost.csv" in collection.problems[1]
    with pytest.raises(InputError, match="no scenario other; choose one of café"):
        collection.select_scenario("other")
    with pytest.raises(InputError, match="no scenario other"):
        reopen_scenario(SourceSpec(str(scenario_directory)), "other")


def test_names_are_unique(scenario_directory, open_source):
    for parent in "train", "test":
        shutil.copytree(scenario_directory, scenario_directory.parent / parent / "one")
    names = [scenario.name for scenario in open_source(scenario_directory.parent).scenarios]
    assert names == [scenario_directory.name, "test-one", "train-one"]
    assert (
        "train"
        in reopen_scenario(
            SourceSpec(str(scenario_directory.parent)), "train-one"
        ).frame_source.path.parts
    )


def test_nfd_names_are_normalized_to_nfc(scenario_directory, open_source):
    (scenario_directory / "scenario.toml").write_text(TOML.replace('"red"', '"Zoe\u0308"'), "utf-8")
    scenario = open_source(
        scenario_directory.rename(scenario_directory.with_name("cafe\u0301"))
    ).select_scenario("café")
    assert reopen_scenario(scenario.source_spec, "café").sequences[0].name == "Zoë"


def test_toml_accepts_mixed_case_bom_and_backslashes(scenario_directory, open_source):
    toml_text = (
        'Video = ".\\\\clip.mp4"\nFPS = "16"\nauthor = "me"\n[[Sequences]]\ntruth = "red.csv"\n'
    )
    toml_text += 'attributes = "occ, Night"\nmask = "mask.png"'
    write_image(scenario_directory / "mask.png", np.ones((2, 2), "u1"))
    (scenario_directory / "scenario.toml").write_bytes(
        toml_text.replace("\n", "\r\n").encode("utf-8-sig")
    )
    (sequence,) = open_source(scenario_directory).select_scenario().sequences
    assert (sequence.name, sequence.attributes) == ("red", ("OCC", "Night"))
    assert sequence.mask == scenario_directory / "mask.png"


@pytest.mark.parametrize(
    ("keys", "expected_labels", "expected_notes"),
    [
        (
            'tracked = "1-5"\nfilled_by = ["pursuit", "ct(a=1, b=2)"]',
            ("pursuit", "ct(a=1, b=2)"),
            (),
        ),
        ('tracked = "1-5"', (), ("some boxes of red were filled by an unrecorded tracker",)),
        ('tracked = ""\nfilmed_by = "me"', (), ()),
    ],
)
def test_filling_trackers_are_read(
    scenario_directory, open_source, keys, expected_labels, expected_notes
):
    (scenario_directory / "scenario.toml").write_text(TOML + keys)
    scenario = open_source(scenario_directory).select_scenario()
    assert (scenario.sequences[0].filled_by, scenario.notes) == (expected_labels, expected_notes)


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("video = clip.mp4", "not TOML.*line 1"),
        ('video\xa0= "clip.mp4"', "not TOML.*correct 'video"),
        ('video = "C:\\Users\\clip.mp4"', "not TOML.*in a path"),
        (SEQUENCE, "video is missing"),
        ('video = "."' + SEQUENCE, "fps = 30"),
        ('projecton = "flat"\n' + TOML, "did you mean projection"),
        ("fov = 70\n" + TOML, "did you mean hfov"),
        (TOML.replace("sequences", "sequence"), "did you mean sequences"),
        (TOML + 'projection = "flat"', "above all"),
        ("hfov = 70\n" + TOML, "is for flat"),
        ('projection = "cube"\n' + TOML, "projection must be .*, got cube"),
        ("fps = 0\n" + TOML, "fps must be in .*, got 0"),
        (TOML + "attributes = 3", "not a list"),
        (TOML + 'mask = "no.png"', "mask .* is missing"),
        (TOML.replace('"red"', '"ré"'), "save the file as UTF-8"),
        (TOML.replace("red.csv", "gt\\red.csv"), "in a path"),
    ],
)
def test_invalid_scenario_file_names_the_cause(
    scenario_directory, open_source, content, expected_message
):
    (scenario_directory / "scenario.toml").write_text(content, "cp1252")
    with pytest.raises(InputError, match=rf"scenario\.toml.*{expected_message}"):
        open_source(scenario_directory)


def test_video_image_and_frame_directory_open_directly(tmp_path, clip, open_source):
    image = write_image(tmp_path / "pano.png", np.zeros((9, 16, 3), "u1"))
    frames = write_frames(tmp_path / "frames", np.zeros((3, 8, 16), "u1"))
    for source, frame_count in (image, 1), (frames, 3), (clip, 20), (clip.parent, 20):
        scenario = open_source(source).select_scenario()
        assert (
            len(scenario.frame_source.timestamps) == frame_count and not scenario.projection.is_flat
        )
    assert '`projection="flat"`' in open_source(image).select_scenario().notes[0]
    assert open_source(
        image, projection="flat", hfov=90
    ).select_scenario().projection.default_camera.focal == pytest.approx(8)


def test_fps_applies_to_frame_directories_only(tmp_path, clip, open_source):
    video = open_source(clip, fps=5).select_scenario()
    assert video.frame_source.timestamps[1] == 1 / 16 and "`fps` is ignored" in video.notes[0]
    assert not open_source(clip, fps=16).select_scenario().notes
    scenario_directory = write_scenario(tmp_path, frames=2, fps=8, video="frames")
    assert open_source(scenario_directory).select_scenario().frame_source.timestamps[1] == 1 / 8
    assert (
        open_source(scenario_directory, fps=5).select_scenario().frame_source.timestamps[1] == 1 / 5
    )


@pytest.mark.parametrize(
    ("source", "options", "expected_message"),
    [
        ("nothing.mp4", {}, "no such file"),
        ("x" * 300, {}, "check the path"),
        ("empty", {}, "holds no scenario"),
        ("red.csv", {}, "with `truth`"),
        ("clip.mp4", {"ground_truth": "nothing.csv"}, "nothing.csv: no such file"),
        ("clip.mp4", {"hfov": 180}, "`hfov` must be in .*, got 180"),
    ],
)
def test_invalid_sources_are_rejected(
    scenario_directory, open_source, monkeypatch, source, options, expected_message
):
    monkeypatch.chdir(scenario_directory)
    Path("empty").mkdir()
    with pytest.raises(InputError, match=expected_message):
        open_source(source, **options)


def test_progress_can_cancel(scenario_directory):
    class Cancelled(Exception):
        pass

    def cancel_progress(text, fraction):
        raise Cancelled

    with pytest.raises(Cancelled):
        open_scenarios(SourceSpec(str(scenario_directory)), cancel_progress)
