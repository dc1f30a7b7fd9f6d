"""Numbers in frame file names, and the ground truth that refers to them."""

from pathlib import Path

import numpy as np
import pytest

from support.synthetic_video import write_image
from vptz.core.errors import InputError
from vptz.core.video.frame_files import list_frame_files


def write_numbered_frames(directory, numbers):
    for number in numbers:
        write_image(directory / f"{number:06d}.png", np.zeros((16, 32), "u1"))
    return directory


def write_mot(directory, file_numbers, annotated_frames):
    write_numbered_frames(directory / "img1", file_numbers)
    (directory / "gt").mkdir()
    (directory / "gt/gt.txt").write_text(
        "".join(f"{n},1,2,2,4,4,1,1,1\n" for n in annotated_frames)
    )
    return directory


def get_annotated_file_numbers(scenario):
    files = scenario.frame_source.files
    return [int(Path(files[index]).stem) for index in scenario.sequences[0].frames]


@pytest.mark.parametrize(
    ("pattern", "numbers", "expected_numbers"),
    [
        ("{:04d}.jpg", [1, 2, 4, 5], range(1, 6)),
        ("cam2_{}_1080p.png", [8, 9, 11, 12], range(8, 13)),
        ("{:04d}.jpg", [1, 2, 3, 50, 51], range(1, 52)),
        ("{:04d}.jpg", [0, 5, 15, 20], range(0, 21, 5)),
        ("{:04d}.jpg", [1, 2, 4, 6], range(1, 7)),
        ("{:04d}.jpg", [1, 3, 6, 8], range(1, 9)),
        ("{}.jpg", [1000, 1033, 1067, 1100], [1000, 1033, 1067, 1100]),
        ("20240101_{}.jpg", [120058, 120059, 120100], [120058, 120059, 120100]),
    ],
)
def test_a_missing_file_keeps_its_index(tmp_path, pattern, numbers, expected_numbers):
    for number in numbers:
        (tmp_path / pattern.format(number)).touch()
    assert list_frame_files(tmp_path)[0] == [pattern.format(number) for number in expected_numbers]


@pytest.mark.parametrize(
    ("file_numbers", "annotated_frames", "expected_numbers"),
    [
        (range(3, 9), [3, 4, 5, 6], [3, 4, 5, 6]),
        (range(3, 9), [4, 8], [4, 8]),
        ([1, 2, 4, 5, 6], [1, 4, 5], [1, 4, 5]),
        ([1, 3, 5, 7], [1, 3], [1, 3]),
        ([1, 3, 5, 7], [1, 2], [1, 3]),
        ([1, 2, 4, 6], [1, 2, 4], [1, 2, 4]),
        ([1, 3, 8, 15, 19], [1, 3], [1, 3]),
        (range(3, 9), range(1, 7), [3, 4, 5, 6, 7, 8]),
        (range(4), [1, 4], [0, 3]),
        (range(5, 9), [1, 4], [5, 8]),  # a second half, with renumbered ground truth
    ],
)
def test_mot_frames_match_files(
    tmp_path, open_source, file_numbers, annotated_frames, expected_numbers
):
    scenario = open_source(write_mot(tmp_path, file_numbers, annotated_frames)).select_scenario()
    assert get_annotated_file_numbers(scenario) == expected_numbers


@pytest.mark.parametrize(
    ("annotated_frames", "expected_message"),
    [([1, 2, 3], "starts at frame 1, but the files .* start at 2"), ([2, 7], "past the last file")],
)
def test_mot_frames_that_match_no_file_are_rejected(
    tmp_path, open_source, annotated_frames, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        open_source(write_mot(tmp_path, range(2, 7), annotated_frames))


def test_file_numbers_in_other_tables(tmp_path, open_source):
    frames, csv_path = write_numbered_frames(tmp_path / "frames", range(3, 9)), tmp_path / "gt.csv"
    csv_path.write_text("3,2,2,4,4\n4,2,2,4,4\n")
    assert get_annotated_file_numbers(
        open_source(frames, ground_truth=str(csv_path)).select_scenario()
    ) == [
        3,
        4,
    ]
    csv_path.write_text("frame,x,y,w,h\n3,2,2,4,4\n")
    with pytest.raises(InputError, match="subtract 3 from each frame"):
        open_source(frames, ground_truth=str(csv_path), projection="flat")


@pytest.mark.parametrize("expected_numbers", [[1, 2, 4, 5], [1, 2, 3, 4, 5]])
def test_rows_match_the_existing_files_or_all_numbers(tmp_path, open_source, expected_numbers):
    write_numbered_frames(tmp_path / "img", [1, 2, 4, 5])
    (tmp_path / "groundtruth.txt").write_text("2,2,4,4\n" * len(expected_numbers))
    scenario = open_source(tmp_path).select_scenario()
    assert get_annotated_file_numbers(scenario) == expected_numbers
    assert ("000003.png" in scenario.notes[0]) == (3 in expected_numbers)


@pytest.mark.parametrize(
    ("file_numbers", "frames"),
    [
        (range(2, 7), range(1, 5)),
        (range(2, 7), range(5)),
        (range(3, 9), [4, 5]),
        (range(0, 600, 10), [0, 10, 20]),
        ([1, 3, 5, 7, 9], [0, 2, 4]),
    ],
)
def test_native_frames_that_may_be_shifted_are_rejected(
    tmp_path, open_source, file_numbers, frames
):
    with pytest.raises(InputError, match="frames are ambiguous"):
        open_native_csv(tmp_path, open_source, file_numbers, frames)


@pytest.mark.parametrize(
    ("file_numbers", "frames", "expected_numbers"),
    [
        ([1, 2, 4, 6], [0, 1, 3], [1, 2, 4]),
        (range(1, 7), [3, 4], [4, 5]),
        (range(3, 9), [0, 5], [3, 8]),
        (range(300, 306), [2, 3], [302, 303]),
        (range(0, 60, 10), [0, 1, 2], [0, 10, 20]),
    ],
)
def test_native_frames_match_files(tmp_path, open_source, file_numbers, frames, expected_numbers):
    scenario = open_native_csv(tmp_path, open_source, file_numbers, frames)
    assert get_annotated_file_numbers(scenario) == expected_numbers


def open_native_csv(directory, open_source, file_numbers, frames):
    write_numbered_frames(directory / "frames", file_numbers)
    csv_path = directory / "gt.csv"
    csv_path.write_text("frame,x,y,w,h\n" + "".join(f"{frame},2,2,4,4\n" for frame in frames))
    return open_source(directory / "frames", str(csv_path), projection="flat").select_scenario()


def create_series(directory, pattern, numbers):
    names = list(map(pattern.format, numbers))
    for name in names:
        (directory / name).touch()
    return names


@pytest.mark.parametrize("pattern", ["{:04d}_mask.png", "depth{}.png", "{:04d}.seg.png"])
def test_auxiliary_images_are_not_frames(tmp_path, pattern):
    auxiliary_names = create_series(tmp_path, pattern, range(6))
    assert list_frame_files(tmp_path)[0] == auxiliary_names
    frame_names = create_series(tmp_path, "{:04d}.png", range(6))
    assert list_frame_files(tmp_path)[0] == frame_names


@pytest.mark.parametrize(("pattern", "count"), [("{:04d}_b.png", 3), ("right_{:04d}.png", 6)])
def test_parallel_series_are_rejected(tmp_path, pattern, count):
    create_series(tmp_path, "{:04d}.png", range(6))
    create_series(tmp_path, pattern, range(count))
    with pytest.raises(InputError, match="two series of images with the same numbers"):
        list_frame_files(tmp_path)


def test_successive_series_are_concatenated(tmp_path):
    names = create_series(tmp_path, "a{}.png", range(6)) + create_series(
        tmp_path, "b{}.png", [0, 1]
    )
    assert list_frame_files(tmp_path)[0] == names
