import json
import shutil
from functools import partial

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from support.label_exports import (
    format_cvat,
    format_cvat_box,
    make_label_studio_key,
    make_label_studio_task,
    write_cvat,
    write_label_studio,
    write_yolo,
)
from support.synthetic_video import make_numbered_images, write_frames
from vptz.core.datasets.ground_truth_files import read_ground_truth
from vptz.core.datasets.scenario_builder import ScenarioBuilder
from vptz.core.errors import InputError
from vptz.core.video.loader import open_frame_source

BOX = 10, 12, 20, 8
TRACK = {frame: (10 + frame, 12, 20, 8) for frame in (2, 3, 4, 9, 10)}
WRITERS = {
    "cvat.xml": write_cvat,
    "full.json": write_label_studio,
    "minimal.json": partial(write_label_studio, minimal=True),
    "ultralytics": write_yolo,
    "confidence": partial(write_yolo, row="0 {box} 0.87 {id}"),
    "fairmot": partial(write_yolo, row="0 {id} {box}"),
    "cvat-yolo": partial(write_yolo, name="frame_{:06d}", first=0),
}
BOXES = st.tuples(st.integers(-5, 90), st.integers(0, 30), st.integers(2, 40), st.integers(2, 18))
TRACKS = st.lists(st.dictionaries(st.integers(0, 19), BOXES, min_size=1), min_size=1, max_size=3)
PROPERTY_SETTINGS = {"suppress_health_check": [HealthCheck.function_scoped_fixture]}


@pytest.fixture(scope="module")
def read_labels(clip):
    frame_source = open_frame_source(clip)
    return lambda path: read_ground_truth(path, ScenarioBuilder.from_flat_source(frame_source, 60))


@pytest.fixture
def parse_flat(parse_ground_truth):
    def parse_content(content):
        if isinstance(content, str):
            return parse_ground_truth(content, "a.xml", projection="flat")
        return parse_ground_truth(json.dumps(content), "a.json", projection="flat")

    return parse_content


def assert_boxes(sequence, track):
    assert sequence.frames.tolist() == sorted(track)
    np.testing.assert_allclose(sequence.records, [track[f] for f in sorted(track)], atol=1e-5)


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=8, **PROPERTY_SETTINGS)
@given(tracks=TRACKS)
def test_tracks_round_trip_with_their_absences(tmp_path, read_labels, name, tracks):
    sequences = read_labels(WRITERS[name](tmp_path / name, tracks))
    for sequence, track in zip(sequences, tracks, strict=True):
        assert_boxes(sequence, track)
        assert sequence.absent_frames.tolist() == sorted(set(range(20)) - set(track))


@pytest.mark.parametrize("name", ["cvat.xml", "full.json", "minimal.json", "confidence"])
@settings(max_examples=40, **PROPERTY_SETTINGS)
@given(data=st.data())
def test_corrupt_files_raise_only_input_errors(tmp_path, read_labels, name, data):
    path = WRITERS[name](tmp_path / name, [TRACK])
    file = path / "clip_3.txt" if path.is_dir() else path
    text = file.read_text()
    starts = [i for i, character in enumerate(text) if character.isdigit() or character in '"[{']
    start, length = data.draw(st.sampled_from(starts)), data.draw(st.integers(0, 3))
    tokens = "", "-1", "0", "NaN", "1e999", "99999999", "null", "[]", '"', "<", "true", "0.5", "&"
    file.write_text(text[:start] + data.draw(st.sampled_from(tokens)) + text[start + length :])
    try:
        sequences = read_labels(path)
    except InputError as error:
        assert name in str(error)
    else:
        assert all(np.isfinite(s.records).all() and s.last_frame < 20 for s in sequences)


@pytest.mark.parametrize("name", ["cvat.xml", "full.json", "ultralytics"])
def test_panorama_boxes_cross_the_seam(tmp_path, clip, open_source, name):
    path = WRITERS[name](tmp_path / name, [{0: (92, 20, 12, 8), 1: (-8, 20, 12, 8)}])
    (sequence,) = open_source(clip, str(path)).select_scenario().sequences
    np.testing.assert_allclose(sequence.records, [(-172.5, 0, 45, 30), (172.5, 0, 45, 30)])


def test_cvat_interpolates_up_to_an_outside_key_frame(parse_flat):
    shapes = format_cvat_box(2, BOX) + format_cvat_box(6, (18, 12, 24, 8), outside=1)
    (sequence,) = parse_flat(format_cvat([shapes + format_cvat_box(9, BOX)]))
    assert_boxes(sequence, {f: (6 + 2 * f, 12, 18 + f, 8) for f in range(2, 6)} | {9: BOX})
    assert sequence.absent_frames.tolist() == [0, 1, 6, 7, 8]
    assert (sequence.name, sequence.category) == ("person-0", "person")


@pytest.mark.parametrize(
    ("shape", "expected_box"),
    [
        (format_cvat_box(0, BOX, rotation=90), (16, 6, 8, 20)),
        ('<ellipse frame="0" cx="20" cy="16" rx="10" ry="4" rotation="90"/>', (16, 6, 8, 20)),
        ('<polygon frame="0" points="10,12;30,15;12,20"/>', BOX),
        ('<mask frame="0" rle="0, 160" left="10" top="12" width="20" height="8"/>', BOX),
    ],
)
def test_cvat_shapes_give_their_bounds(parse_flat, shape, expected_box):
    assert_boxes(parse_flat(format_cvat([shape]))[0], {0: expected_box})


def test_cvat_boxes_are_scaled_from_a_resized_video(parse_flat):
    (sequence,) = parse_flat(format_cvat([format_cvat_box(0, BOX)], size=(48, 24)))
    assert_boxes(sequence, {0: (20, 24, 40, 16)})


def test_cvat_start_and_step_apply_to_the_video_and_the_export(tmp_path, parse_flat, open_source):
    shapes = format_cvat_box(7, BOX) + format_cvat_box(13, BOX, outside=1)
    text = format_cvat([shapes], start=4, stop=16, step=3)
    (sequence,) = parse_flat(text)
    assert_boxes(sequence, {7: BOX, 10: BOX})
    assert sequence.absent_frames.tolist() == [4, 13, 14, 15, 16]
    for frame, image in zip(range(4, 17, 3), make_numbered_images(5), strict=True):
        write_frames(tmp_path / "task/images", [image], "frame_{:06d}.PNG", frame)
    (tmp_path / "task/annotations.xml").write_text(text)
    for source in "task", "task/annotations.xml":
        (sequence,) = open_source(tmp_path / source, projection="flat").select_scenario().sequences
        assert_boxes(sequence, {1: BOX, 2: BOX})


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "DTD"),
        ("<annotation/>", "not CVAT's"),
        ('<annotations><image id="0"/></annotations>', "CVAT for images"),
        (format_cvat([format_cvat_box(0, BOX)])[:-9], "not valid XML"),
        (format_cvat([format_cvat_box(0, BOX) * 2]), "frame 0 is duplicated"),
        (format_cvat([format_cvat_box(25, BOX)], stop=30), "has no frame 25"),
        (format_cvat([format_cvat_box(0, BOX)], size=(64, 48)), "labels 64x48 frames"),
        (format_cvat([]), "no track with a box"),
        ([], "no submitted Label Studio"),
        ([make_label_studio_task([[{"frame": 1}]])], r"region 1: sequence\[0\].x"),
        ([make_label_studio_task([[make_label_studio_key(60, BOX)]], duration=4)], "past the end"),
    ],
    ids=range(11),
)
def test_invalid_exports_name_the_cause(parse_flat, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_flat(content)


def test_label_studio_interpolates_only_after_enabled_key_frames(parse_flat):
    keys = [(3, BOX), (5, (14, 12, 20, 8), False), (18, BOX)]
    (sequence,) = parse_flat(make_label_studio_task([[make_label_studio_key(*k) for k in keys]]))
    moving_boxes = {frame: (6 + 2 * frame, 12, 20, 8) for frame in (2, 3, 4)}
    assert_boxes(sequence, moving_boxes | dict.fromkeys((17, 18, 19), BOX))


def test_label_studio_rotates_about_the_top_left_corner(parse_flat):
    task = make_label_studio_task([[make_label_studio_key(1, BOX, False, rotation=90)]])
    assert_boxes(parse_flat([task])[0], {0: (2, 12, 8, 20)})


@pytest.mark.parametrize(("rate", "expected_frames"), [(24, (4, 16)), (20, (4, 19)), (32, (3, 12))])
@pytest.mark.parametrize("has_times", [True, False])
def test_label_studio_frames_follow_the_project_rate(parse_flat, rate, expected_frames, has_times):
    keys = [make_label_studio_key(frame, BOX, frame == 7, rate=rate) for frame in (7, 25)]
    keys = keys if has_times else [key | {"time": None} for key in keys]
    (sequence,) = parse_flat([make_label_studio_task([keys], rate=rate)])
    assert (sequence.first_frame, sequence.last_frame) == expected_frames


def test_a_label_studio_project_labels_each_video(tmp_path, clip, open_source):
    tasks = []
    for frame, name in enumerate(["my clip.mp4", "b.mp4"], 1):
        shutil.copy(clip, tmp_path / name)
        keys = [make_label_studio_key(frame, BOX, False)]
        tasks.append(make_label_studio_task([keys], name.replace(" ", "_")))
    cancelled_task = make_label_studio_task([[make_label_studio_key(9, BOX)]])
    tasks[1]["annotations"].append(cancelled_task["annotations"][0] | {"was_cancelled": True})
    (tmp_path / "project-1.json").write_text(json.dumps(tasks))
    collection = open_source(tmp_path)
    frames = {s.name: s.sequences[0].frames.tolist() for s in collection.scenarios}
    assert (frames, collection.problems) == ({"my clip": [0], "b": [1]}, [])
    with pytest.raises(InputError, match=r"labels 2 videos.* not clip\.mp4"):
        open_source(clip, str(tmp_path / "project-1.json"))


@pytest.mark.parametrize("subset", ["", "train"])
@pytest.mark.parametrize("names", ["names:\n  0: red car\n  1: b\nnc: 2", "names: ['red car', b]"])
def test_a_yolo_dataset_opens_with_its_class_names(tmp_path, open_source, subset, names):
    write_frames(tmp_path / "images" / subset, make_numbered_images(12), "{:04d}.jpg", first=5)
    write_yolo(tmp_path / "labels" / subset, [TRACK], frame_count=12, name="{:04d}", first=5)
    (tmp_path / "data.yaml").write_text(f"path: .\n{names}\n")
    collection = open_source(tmp_path, projection="flat")
    (sequence,) = collection.select_scenario().sequences
    assert_boxes(sequence, TRACK)
    assert (sequence.name, collection.problems) == ("red car-1", [])


def test_yolo_frames_without_a_file_or_a_track_id_are_not_absent(tmp_path, read_labels):
    directory = write_yolo(tmp_path / "labels", [TRACK], frame_count=12, row="0 {box} 0.9 {id}")
    (directory / "clip_1.txt").write_text("0 0.5 0.5 0.1 0.1 0.3\n")
    (sequence,) = read_labels(directory)
    assert_boxes(sequence, TRACK)
    assert sequence.absent_frames.tolist() == [1, 5, 6, 7, 8, 11]


@pytest.mark.parametrize(
    ("name", "text", "expected_message"),
    [
        ("clip_1.txt", "0 .5 .5 .1 .1\n0 .2 .5 .1 .1", "line 2: .*no track IDs"),
        ("clip_1.txt", "0 .5 .5 .1 .1 3\n0 .2 .5 .1 .1 3", "line 2: .*occurs twice"),
        ("clip_1.txt", "0 50 20 10 10 1", "not normalised"),
        ("clip_1.txt", "0 .1 .1 .2 .1 .2 .2 .1 .2 1", "not a YOLO box"),
        ("clip_21.txt", "0 .5 .5 .1 .1 1", "past the last"),
        ("0007.txt", "0 .5 .5 .1 .1 1", "from 0 or 1"),
    ],
)
def test_invalid_yolo_labels_name_the_cause(tmp_path, read_labels, name, text, expected_message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=expected_message):
        read_labels(tmp_path)


@pytest.mark.parametrize("name", ["annotations.xml", "project.json", "labels"])
def test_exports_open_beside_a_video_and_in_a_scenario_file(tmp_path, clip, open_source, name):
    shutil.copy(clip, tmp_path)
    writers = {"annotations.xml": write_cvat, "project.json": write_label_studio}
    writers.get(name, write_yolo)(tmp_path / name, [TRACK])
    assert_boxes(open_source(tmp_path, projection="flat").select_scenario().sequences[0], TRACK)
    (tmp_path / "scenario.toml").write_text(
        f'video = "clip.mp4"\nprojection = "flat"\n[[sequences]]\ntruth = "{name}"\ncategory = "x"'
    )
    (sequence,) = open_source(tmp_path).select_scenario().sequences
    assert_boxes(sequence, TRACK)
    assert sequence.category == "x"
