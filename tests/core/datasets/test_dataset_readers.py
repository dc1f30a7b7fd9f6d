"""LITIV, 360VOT, OTB and MOT, opened in place."""

import shutil

import numpy as np
import pytest

from support.datasets import (
    make_litiv_test,
    write_360vot,
    write_litiv,
    write_litiv_ground_truth,
    write_otb,
    write_test_set,
)
from support.synthetic_video import (
    make_slide_boxes,
    make_walk_records,
    render_panoramas,
    write_frames,
    write_image,
    write_video,
)
from vptz.core.datasets.loader import reopen_scenario
from vptz.core.datasets.masks import load_mask
from vptz.core.errors import InputError

RECORDS, BOXES = make_walk_records(8, start=(174, -5)), make_slide_boxes(5)


@pytest.fixture
def litiv_root(tmp_path):
    root = write_litiv(tmp_path / "litiv", RECORDS)
    write_litiv_ground_truth(root / "scenario3/gt/red.yml", RECORDS, [1, 2, 4, 5, 6, 7])
    write_video(root / "scenario10/scenario10.avi", render_panoramas(RECORDS), codec="mpeg4")
    write_litiv_ground_truth(root / "scenario10/gt/red.yml", RECORDS)
    write_image(root / "scenario3/target_masks/whole.png", np.eye(3, 2, dtype="u1") * 255)
    full, partial = make_litiv_test("whole"), make_litiv_test("part, #2", first=3, last=6)
    video = make_litiv_test("video", "scenario10", input_scenario_path="scenario10/scenario10.avi")
    write_test_set(root, "all", [video, full, partial])
    write_test_set(root, "occlusion", [partial, video], flow=True)
    write_test_set(root, "fast_motion", [partial])
    return root


def list_sequence_summaries(collection):
    return [
        (scenario.name, sequence.name, sequence.frames.tolist(), sequence.attributes)
        for scenario in collection.scenarios
        for sequence in scenario.sequences
    ]


FULL_SUMMARY = "scenario3", "whole", [1, 2, 4, 5, 6, 7], ()
PARTIAL_SUMMARY = "scenario3", "part, #2", [4, 5, 6], ("FM", "OCC")
VIDEO_SUMMARY = "scenario10", "video", list(range(8)), ("OCC",)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (".", [FULL_SUMMARY, PARTIAL_SUMMARY, VIDEO_SUMMARY]),
        ("..", [FULL_SUMMARY, PARTIAL_SUMMARY, VIDEO_SUMMARY]),
        ("testsets", [FULL_SUMMARY, PARTIAL_SUMMARY, VIDEO_SUMMARY]),
        ("testsets/occlusion.yml", [PARTIAL_SUMMARY, VIDEO_SUMMARY]),
        ("scenario3", [FULL_SUMMARY, PARTIAL_SUMMARY]),
    ],
)
def test_litiv_opens_from_root_test_set_or_scenario(litiv_root, open_source, source, expected):
    collection = open_source(litiv_root / source)
    assert list_sequence_summaries(collection) == expected and not collection.problems
    for scenario in collection.scenarios:
        assert scenario.frame_source.timestamps.tolist() == [n / 16 for n in range(8)]
        assert (
            reopen_scenario(scenario.source_spec, scenario.name).frame_source.path
            == scenario.frame_source.path
        )
        for sequence in scenario.sequences:
            assert sequence.records == pytest.approx(RECORDS[sequence.frames])


def test_litiv_masks_are_optional(litiv_root, open_source):
    full, partial = open_source(litiv_root).select_scenario("scenario3").sequences
    assert load_mask(full).tolist() == [[255, 0], [0, 255], [0, 0]]
    assert load_mask(partial) is None


def test_corrupt_mask_raises_without_stderr_output(litiv_root, open_source, capfd):
    full, _ = open_source(litiv_root).select_scenario("scenario3").sequences
    full.mask.write_bytes(full.mask.read_bytes()[:44])
    with pytest.raises(InputError, match=r"whole\.png does not decode"):
        load_mask(full)
    assert not capfd.readouterr().err


def test_litiv_opens_from_videos_and_without_test_sets(litiv_root, open_source):
    shutil.rmtree(litiv_root / "scenario3/frames")
    assert (
        list_sequence_summaries(open_source(litiv_root)) == [VIDEO_SUMMARY]
        and "scenario3" in open_source(litiv_root).problems[0]
    )
    shutil.copy(litiv_root / "scenario10/scenario10.avi", litiv_root / "scenario3/scenario3.avi")
    assert list_sequence_summaries(open_source(litiv_root)) == [
        FULL_SUMMARY,
        PARTIAL_SUMMARY,
        VIDEO_SUMMARY,
    ]
    shutil.rmtree(litiv_root / "testsets")
    assert [row[:2] for row in list_sequence_summaries(open_source(litiv_root))] == [
        ("scenario3", "red"),
        ("scenario10", "red"),
    ]


def test_missing_litiv_frame_keeps_its_index(litiv_root, open_source):
    (litiv_root / "scenario3/frames/scenario3_000003.jpg").unlink()
    files = open_source(litiv_root).select_scenario("scenario3").frame_source.files
    assert len(files) == 8 and files[5].endswith("000005.jpg")


def test_360vot_skips_absent_and_oversized_targets(tmp_path, open_source):
    records = RECORDS.copy()
    records[2], records[4, 2], records[5, 3] = 0, 91, 200
    write_360vot(tmp_path / "0098", records)
    for source in tmp_path, tmp_path / "0098", tmp_path / "0098/label.json":
        scenario = open_source(source).select_scenario("0098")
        (sequence,) = scenario.sequences
        assert sequence.frames.tolist() == [0, 1, 3, 6, 7]
        assert sequence.records.tolist() == RECORDS[sequence.frames].tolist()
        assert "30 fps" in scenario.notes[0] and scenario.notes[1].startswith("2 frames")
    assert open_source(tmp_path, fps=10).select_scenario().frame_source.timestamps[1] == 0.1


def test_360vot_errors_name_the_image(tmp_path, open_source):
    records = RECORDS.copy()
    records[3, 1] = 120
    with pytest.raises(InputError, match=r"label\.json, 000003\.jpg: the tilt is 120"):
        open_source(write_360vot(tmp_path, records))
    (tmp_path / "image/000001.jpg").unlink()
    with pytest.raises(InputError, match=r"labels 000001\.jpg"):
        open_source(tmp_path)


def test_otb_is_flat_and_counts_pixels_from_1(tmp_path, open_source):
    scenario = open_source(write_otb(tmp_path / "Bolt", BOXES).parent).select_scenario("Bolt")
    (sequence,) = scenario.sequences
    assert (
        scenario.projection.default_camera.width,
        scenario.projection.default_camera.height,
    ) == (192, 144)
    assert scenario.frame_source.timestamps[3] == 0.1
    assert sequence.name == "Bolt" and sequence.records.tolist() == BOXES.tolist()


def test_otb_separators_absences_and_two_targets(tmp_path, open_source):
    directory = write_otb(tmp_path / "Jogging", BOXES)
    (directory / "groundtruth_rect.txt").unlink()
    (directory / "groundtruth_rect.1.txt").write_text(
        "1,2,3,4\n1\t2\t3\t4\n0,0,0,0\n1 2  3 4\nNaN,NaN,NaN,NaN"
    )
    (directory / "groundtruth_rect.2.txt").write_text(
        "5, 6, 7, 8\r\n5,6\t7,8\r\n" * 2 + "5;6;7,0;8\r\n\r\n"
    )
    (directory / "groundtruth_rect.3.txt").write_text("")
    collection = open_source(directory)
    first_target, second_target = collection.select_scenario().sequences
    assert (first_target.name, second_target.name, collection.problems) == (
        "Jogging-1",
        "Jogging-2",
        [],
    )
    assert (
        first_target.frames.tolist() == [0, 1, 3]
        and first_target.records.tolist() == [[0, 1, 3, 4]] * 3
    )
    assert second_target.records.tolist() == [[4, 5, 7, 8]] * 5


@pytest.mark.parametrize("frames", [".", "img", "color"])
def test_polygons_in_groundtruth_txt(tmp_path, open_source, frames):
    directory = tmp_path / "class" / "ball"
    write_frames(directory / frames, np.zeros((4, 16, 16), "u1"))
    polygon = "5,1,9,4,6,8,2,5\n"
    (directory / "groundtruth.txt").write_text(f"{polygon}nan,nan,nan,nan\n{polygon * 2}")
    (sequence,) = open_source(tmp_path).select_scenario().sequences
    assert sequence.frames.tolist() == [0, 2, 3] and sequence.records.tolist() == [[2, 1, 7, 7]] * 3


@pytest.mark.parametrize(
    ("name", "frames", "first", "last"), [("David", 770, 299, 769), ("Football1", 81, 0, 73)]
)
def test_partially_annotated_otb_sequences(tmp_path, open_source, name, frames, first, last):
    write_frames(tmp_path / name / "img", np.zeros((frames, 8, 8), "u1"), "{:04d}.jpg", 1)
    (tmp_path / name / "groundtruth_rect.txt").write_text("1,1,4,4\n" * (last - first + 1))
    assert open_source(tmp_path).select_scenario().sequences[0].frames.tolist() == list(
        range(first, last + 1)
    )
    (tmp_path / name).rename(tmp_path / "Other")
    with pytest.raises(InputError, match=f"{last - first + 1} rows, .* {frames} frames"):
        open_source(tmp_path)


def test_mot_challenge_directory(tmp_path, open_source):
    write_frames(tmp_path / "img1", np.zeros((3, 16, 16), "u1"), first=1)
    (tmp_path / "gt").mkdir()
    (tmp_path / "gt/gt.txt").write_text("2,7,1,1,4,4,1,1,0.9\n")
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=25\n")
    scenario = open_source(tmp_path).select_scenario()
    assert scenario.projection.is_flat and scenario.frame_source.timestamps[1] == 0.04
    assert scenario.sequences[0].frames.tolist() == [1]
