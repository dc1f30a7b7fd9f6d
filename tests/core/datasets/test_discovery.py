"""Sidecar scenario files, and videos without ground truth."""

import shutil
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from support.datasets import write_otb
from support.synthetic_video import (
    make_numbered_images,
    make_slide_boxes,
    make_walk_records,
    write_frames,
    write_ground_truth,
    write_image,
    write_video,
)
from vptz.core.annotation.save_paths import find_scenario_file
from vptz.core.datasets.loader import reopen_scenario
from vptz.core.errors import InputError


def write_scenario_file(path, video, keys=""):
    write_ground_truth(path.parent / "red.csv", make_walk_records(3))
    path.write_text(f'video = "{video}"\n{keys}\n[[sequences]]\ntruth = "red.csv"\n')
    return path


def get_sequence_names(collection):
    return {
        scenario.name: [sequence.name for sequence in scenario.sequences]
        for scenario in collection.scenarios
    }


@pytest.mark.parametrize("file_name", ["scenario.toml", "clip.toml"])
def test_a_video_opens_with_its_scenario_file(tmp_path, clip, open_source, file_name):
    video = shutil.copy(clip, tmp_path)
    before = open_source(video).select_scenario()
    scenario_file = write_scenario_file(tmp_path / file_name, "clip.mp4")
    assert get_sequence_names(open_source(video)) == {"clip": ["red"]}
    after = reopen_scenario(before.source_spec, before.name)
    assert after.frame_source.get_fingerprint() == before.frame_source.get_fingerprint()
    assert find_scenario_file(after) == scenario_file

    other_ground_truth = write_ground_truth(tmp_path / "blue.csv", make_walk_records(3))
    assert get_sequence_names(open_source(video, ground_truth=str(other_ground_truth))) == {
        "clip": ["blue"]
    }
    assert get_sequence_names(open_source(video, projection="flat")) == {"clip": []}
    assert get_sequence_names(open_source(shutil.copy(clip, tmp_path / "b.mp4"))) == {"b": []}


def test_a_directory_of_videos_uses_each_scenario_file(tmp_path, clip, open_source):
    (tmp_path / "videos").mkdir()
    for name in "a.mp4", "b.mp4":
        shutil.copy(clip, tmp_path / "videos" / name)
    scenario_file = write_scenario_file(tmp_path / "videos/b.toml", "b.mp4")
    assert get_sequence_names(open_source(tmp_path / "videos")) == {"a": [], "b": ["red"]}
    for collection in open_source(tmp_path / "videos"), open_source(tmp_path):
        assert find_scenario_file(collection.select_scenario("b")) == scenario_file
        assert "a.mp4 has no ground truth" in collection.problems[0]


def test_a_directory_of_frames_uses_its_scenario_file(tmp_path, open_source):
    frames = write_frames(tmp_path / "frames", np.zeros((3, 8, 16), "u1"))
    write_scenario_file(frames / "frames.toml", ".", "fps = 8")
    assert get_sequence_names(open_source(frames)) == {"frames": ["red"]}


@pytest.mark.parametrize("frame_directory", ["Car", "Car/img", "Car/img1", "a/b/Car/img"])
def test_a_sequence_without_ground_truth_is_reported(tmp_path, open_source, frame_directory):
    write_otb(tmp_path / "Bolt", make_slide_boxes(3))
    write_frames(tmp_path / frame_directory, np.zeros((3, 8, 16), "u1"))
    collection = open_source(tmp_path)
    (problem,) = collection.problems
    assert problem.startswith(f"{tmp_path / frame_directory} has no ground truth")
    assert get_sequence_names(collection) == {"Bolt": ["Bolt"]}


def test_referenced_videos_and_results_are_not_reported(tmp_path, clip, open_source):
    for name in "videos", "mine", "results/runs":
        (tmp_path / name).mkdir(parents=True)
    for name in "videos", "results":
        shutil.copy(clip, tmp_path / name)
    (tmp_path / "results/summary.csv").touch()
    write_scenario_file(tmp_path / "mine/scenario.toml", "../videos/clip.mp4")
    assert open_source(tmp_path).problems == []


def test_a_directory_opens_videos_in_other_containers(tmp_path, open_source):
    codecs = {"a.m2ts": "libx264", "b.MPEG": "mpeg2video", "c.flv": "flv", "d.mxf": "mpeg2video"}
    for name, codec in codecs.items():
        write_video(tmp_path / name, make_numbered_images(5), fps=25, codec=codec)
    collection = open_source(tmp_path)
    assert collection.problems == []
    assert [scenario.frame_source.path.name for scenario in collection.scenarios] == list(codecs)
    assert {len(scenario.frame_source.timestamps) for scenario in collection.scenarios} == {5}


def test_previews_and_rare_containers_are_opened(tmp_path, clip, open_source):
    for name in "a.mp4", "a.lrv", "b.mod", "c.ogg":
        shutil.copy(clip, tmp_path / name)
    first_image, *other_images = map(Image.fromarray, make_numbered_images(3))
    first_image.save(tmp_path / "d.gif", save_all=True, append_images=other_images, duration=100)
    collection = open_source(tmp_path)
    assert set(get_sequence_names(collection)) == {"a", "a.lrv", "b", "c", "d"}
    assert collection.problems == []


def test_timestamped_frames_without_ground_truth_are_reported(tmp_path, open_source):
    write_otb(tmp_path / "Bolt", make_slide_boxes(3))
    for milliseconds in 1000, 1033, 1067, 1099:
        write_image(tmp_path / f"Car/{milliseconds}.png", np.zeros((8, 16), "u1"))
    (problem,) = open_source(tmp_path).problems
    assert problem.startswith(f"{tmp_path / 'Car'} has no ground truth")


def test_deep_sequences_are_opened_or_reported(tmp_path, open_source):
    for name in "a/b/c/Bolt", "1/2/3/4/5/6/7/8/Car":
        write_otb(tmp_path / name, make_slide_boxes(3))
    with suppress(OSError):  # Windows needs a privilege for symlinks
        (tmp_path / "a/cycle").symlink_to(tmp_path, target_is_directory=True)
    collection = open_source(tmp_path)
    (problem,) = collection.problems
    assert "8 levels deep, the limit" in problem
    assert get_sequence_names(collection) == {"Bolt": ["Bolt"]}


@pytest.mark.parametrize("file_name", ["scenario.toml", "clip.toml"])
@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "expected_message"),
    [("]]", "]", "is not TOML"), ("video =", "vidoe =", "did you mean video")],
)
def test_a_malformed_sidecar_is_reported(
    tmp_path, clip, open_source, file_name, valid_text, invalid_text, expected_message
):
    video = shutil.copy(clip, tmp_path)
    path = write_scenario_file(tmp_path / file_name, "clip.mp4")
    path.write_text(path.read_text().replace(valid_text, invalid_text))
    with pytest.raises(InputError, match=f"{file_name}.*{expected_message}"):
        open_source(video)
    assert get_sequence_names(open_source(shutil.copy(clip, tmp_path / "b.mp4"))) == {"b": []}


@pytest.mark.parametrize("file_name", ["scenario.toml", "clip.toml", "other.toml"])
def test_external_ground_truth_keeps_filled_by(tmp_path, clip, open_source, file_name):
    path = write_scenario_file(tmp_path / file_name, "clip.mp4")
    path.write_text(path.read_text() + 'filled_by = ["pursuit"]\n')
    shutil.copy(tmp_path / "red.csv", tmp_path / "d.csv")
    for source in shutil.copy(clip, tmp_path), clip, path:
        for name, expected_labels in ("red.csv", ("pursuit",)), ("d.csv", ()):
            (sequence,) = open_source(source, str(tmp_path / name)).select_scenario().sequences
            assert sequence.filled_by == expected_labels
