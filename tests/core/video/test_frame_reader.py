import random
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest

from support.results import wait_until
from support.synthetic_video import (
    make_numbered_images,
    read_image_number,
    write_frames,
    write_video,
)
from vptz.core.errors import FrameError
from vptz.core.video.frame_reader import FrameReader
from vptz.core.video.frame_source import Frame
from vptz.core.video.loader import open_frame_source


class RecordingSource:
    """A source that records decoded indices. As a video, it has a keyframe every 100 frames."""

    path, timestamps = Path("mock"), np.arange(1000.0)

    def __init__(self, is_video=False):
        self.is_video, self.decoded, self.live_frames = is_video, [], weakref.WeakSet()
        self.permits = threading.Semaphore(10**6)

    def create_decoder(self, threads):
        return self

    def advance_to(self, frame_index):
        if self.is_video:
            next_index = self.decoded[-1] + 1 if self.decoded else 0
            frame_index = (
                next_index
                if frame_index // 100 * 100 <= next_index <= frame_index
                else frame_index // 100 * 100
            )
        self.permits.acquire()
        frame = Frame((np.full((10, 10), frame_index),) * 3, np.eye(3, 4))
        self.decoded.append(frame_index)
        self.live_frames.add(frame)
        yield frame_index, frame

    def close(self):
        pass


@pytest.mark.parametrize("kind", ["video", "frames"])
def test_random_access_with_minimal_cache(tmp_path, kind):
    images = make_numbered_images(40)
    path = (
        write_video(tmp_path / "a.mp4", images)
        if kind == "video"
        else write_frames(tmp_path, images)
    )
    with FrameReader(open_frame_source(path), budget_bytes=1) as reader:
        for frame_index in [*range(40), *random.Random(0).choices(range(40), k=40)]:
            assert read_image_number(reader.read_frame(frame_index).planes[0]) == frame_index
        for frame_index in -1, 40:
            with pytest.raises(FrameError, match="0 to 39"):
                reader.read_frame(frame_index)


@pytest.mark.parametrize("is_video", [False, True])
def test_sequential_read_decodes_each_frame_once_within_budget(is_video):
    frame_source = RecordingSource(is_video)
    with FrameReader(frame_source, budget_bytes=2400 * 10, threads=2) as reader:
        for frame_index in range(1000):
            assert reader.read_frame(frame_index).planes[0][0, 0] == frame_index
            assert len(frame_source.live_frames) <= 10 + 3
    assert sorted(frame_source.decoded) == list(range(1000))


def test_next_frames_are_prefetched_and_previous_frames_cached():
    frame_source = RecordingSource(is_video=True)
    with FrameReader(frame_source) as reader:
        reader.read_frame(150)
        wait_until(lambda: 155 in frame_source.decoded)
        assert all(reader.poll(frame_index) for frame_index in range(149, 130, -1))
    assert len(frame_source.decoded) == len(set(frame_source.decoded))


def test_only_requested_frames_are_decoded():
    frame_source = RecordingSource()
    with FrameReader(frame_source) as reader:
        reader.prefetch_frames([40, 7, 300, 5000])
        wait_until(lambda: len(frame_source.decoded) == 3)
        for frame_index in 7, 20, 40:
            reader.read_frame(frame_index)
    assert sorted(frame_source.decoded) == [7, 20, 40, 300]


def test_a_newer_poll_supersedes_a_slow_seek():
    frame_source = RecordingSource(is_video=True)
    frame_source.permits = threading.Semaphore(3)
    with FrameReader(frame_source) as reader:
        assert reader.poll(199) is None
        wait_until(lambda: len(frame_source.decoded) == 3 and reader._in_progress)
        assert reader.poll(501) is None
        frame_source.permits.release(1000)
        wait_until(lambda: reader.poll(501))
    assert frame_source.decoded[:6] == [100, 101, 102, 103, 500, 501]


def test_close_joins_worker_threads():
    initial_threads = set(threading.enumerate())
    reader = FrameReader(RecordingSource(), threads=3)
    reader.read_frame(0)
    reader.close()
    reader.close()
    assert set(threading.enumerate()) <= initial_threads
