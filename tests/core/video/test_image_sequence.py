import shutil

import numpy as np
import pytest
from PIL import Image

from support.synthetic_video import (
    make_numbered_images,
    read_image_number,
    write_frames,
    write_image,
)
from vptz.core.errors import FrameError, InputError
from vptz.core.video.frame_reader import FrameReader
from vptz.core.video.loader import open_frame_source


def read_image_numbers(frame_source):
    with FrameReader(frame_source) as reader:
        return [
            read_image_number(reader.read_frame(n).planes[0])
            for n in range(len(frame_source.timestamps))
        ]


def test_natural_sort_accepts_mixed_suffixes_and_ignores_other_files(tmp_path):
    directory = tmp_path / "my frames é 全景"
    images = list(make_numbered_images(12))
    for number, image in enumerate(images):
        write_image(directory / f"{number}{('.jpg', '.JPG', '.jpeg', '.png')[number % 4]}", image)
    (directory / "3.png").rename(directory / "3.jpg")
    for ignored_name in "Thumbs.db", "._0001.jpg", ".DS_Store", "notes.txt":
        (directory / ignored_name).write_bytes(b"\0\5\26\7")
    for ignored_name in "cover.jpg", "4 - Copy.jpg", "5 (1).jpg":
        write_image(directory / ignored_name, images[0])
    frame_source = open_frame_source(directory, 8)
    assert read_image_numbers(frame_source) == list(range(12))
    assert frame_source.timestamps.tolist() == [n / 8 for n in range(12)]
    assert "left out: 3" in frame_source.notes[0]


def test_default_fps_and_missing_file_produce_notes(tmp_path):
    (write_frames(tmp_path, make_numbered_images(6)) / "000002.jpg").unlink()
    missing, rate = open_frame_source(tmp_path).notes
    assert "missing frame files: 1, such as 000002.jpg" in missing and "30 fps" in rate


def test_duplicate_frame_files_are_rejected(tmp_path):
    write_frames(tmp_path, make_numbered_images(3))
    write_frames(tmp_path, make_numbered_images(3), "{:06d}.png")
    with pytest.raises(InputError, match="has both"):
        open_frame_source(tmp_path)


@pytest.mark.parametrize("corrupt_index", [0, 2])
@pytest.mark.parametrize("corruption", ["half", "empty", "text", "deleted"])
def test_corrupt_image_affects_no_other_frame(tmp_path, corrupt_index, corruption):
    file = write_frames(tmp_path, make_numbered_images(4)) / f"00000{corrupt_index}.jpg"
    content = file.read_bytes()
    file.write_bytes(
        {"half": content[: len(content) * 2 // 3], "text": b"oops"}.get(corruption, b"")
    )
    frame_source = open_frame_source(tmp_path)
    if corruption == "deleted":
        file.unlink()
    with FrameReader(frame_source, threads=1) as reader:
        with pytest.raises(FrameError, match=f"{file.name}: frame {corrupt_index} "):
            reader.read_frame(corrupt_index)
        assert (
            read_image_number(reader.read_frame(corrupt_index + 1).planes[0]) == corrupt_index + 1
        )
    assert frame_source.get_fingerprint()


def test_a_frame_of_another_size_is_an_error(tmp_path):
    write_frames(tmp_path, [np.zeros((8, 16, 3), "u1"), np.zeros((8, 20, 3), "u1")])
    with pytest.raises(FrameError, match="frame 1 is 20x8, but the first is 16x8"):
        read_image_numbers(open_frame_source(tmp_path))


def test_jpeg_compressed_tiff_is_rejected(tmp_path):
    Image.new("RGB", (16, 8), "red").save(tmp_path / "a.tif", compression="jpeg")
    with pytest.raises(FrameError, match="JPEG inside TIFF"):
        open_frame_source(tmp_path / "a.tif")


def test_fingerprint_depends_on_content_and_timestamps(tmp_path):
    images = list(make_numbered_images(5))
    first = write_frames(tmp_path / "a", images, "{}.bmp")
    copy = shutil.copytree(first, tmp_path / "b")
    original = open_frame_source(first, 16).get_fingerprint()
    assert (
        open_frame_source(copy, 16).get_fingerprint()
        == original
        != open_frame_source(copy, 8).get_fingerprint()
    )
    images[3][-1, -1, 0] += 1
    write_image(copy / "3.bmp", images[3])
    assert open_frame_source(copy, 16).get_fingerprint() != original


@pytest.mark.parametrize("fps", [0, -1, float("nan"), float("inf")])
def test_invalid_fps_is_rejected(tmp_path, fps):
    with pytest.raises(InputError, match="`fps` must be in"):
        open_frame_source(tmp_path, fps)
