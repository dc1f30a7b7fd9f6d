from types import SimpleNamespace

import numpy as np
import pytest

from vptz.core.serving.playback import Playback, choose_stream_fps


def create_playback(timestamps, frames=None, **options):
    scenario = SimpleNamespace(frame_source=SimpleNamespace(timestamps=np.array(timestamps)))
    return Playback(scenario, frames or range(len(timestamps)), **options)


@pytest.mark.parametrize(
    ("source_fps", "stream_fps"),
    [(16, 16), (29.97, 29.97), (50, 25), (59.94, 29.97), (240, 30), (10, 30), (12, 24), (0.5, 30)],
)
def test_stream_rate_is_a_multiple_or_a_divisor_of_the_source_rate(source_fps, stream_fps):
    assert choose_stream_fps(np.arange(50) / source_fps) == pytest.approx(stream_fps)


def test_still_image_streams_at_30_fps():
    assert choose_stream_fps(np.zeros(1)) == pytest.approx(30)
    assert create_playback([0.0], start_time=0, is_looping=True).find_frame(7.3, 30) == 0


@pytest.mark.parametrize(("source_fps", "expected_step"), [(30, 1), (60, 2), (10, 1 / 3)])
def test_loop_shows_frames_evenly_despite_rounded_timestamps(source_fps, expected_step):
    timestamps = (np.arange(61) / source_fps).round(3)
    playback = create_playback(timestamps, start_time=1e6, is_looping=True)
    frames = [playback.find_frame(1e6 + index / 30, 30) for index in range(400)]
    assert frames == [int(index * expected_step + 1e-6) % 61 for index in range(400)]


def test_sequence_holds_its_first_and_last_frames_and_counts_only_between_them():
    timestamps = [0, 0.1, 0.2, 0.7, 0.8, 0.9]
    assert create_playback(timestamps, range(1, 5)).find_frame(1e9, 30) == 1
    playback = create_playback(timestamps, range(1, 5), start_time=10)
    times = 9, 10, 10.1, 10.5, 10.6, 20
    assert [playback.find_frame(time, 30) for time in times] == [1, 1, 2, 2, 3, 4]
    for time in times:
        playback.get_counts(time).sent += 1
    assert playback.counts.sent == 4
