"""The newest frame of a live stream, and the conversion of its timestamps to the local clock."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter

MAX_CLOCK_DRIFT = 0.002  # seconds per second, between the camera's clock and the local one
MAX_TIMESTAMP_REWIND = 0.5  # seconds; B-frames go back by less


class StreamFrame(NamedTuple):
    number: int  # counts decoded frames, across reconnections
    time: float  # of its arrival with no jitter; the exposure was `video_latency` earlier
    image: av.VideoFrame

    @property
    def size(self) -> tuple[int, int]:
        return self.image.width, self.image.height


class EncodedFrame(NamedTuple):
    time: float  # as in StreamFrame
    codec_name: str
    data: bytes


class ArrivalEstimator:
    """Maps stream timestamps to local times, by the minimum delay between the two.

    Jitter and buffering only ever add delay, so the minimum is independent of them.
    """

    def __init__(self) -> None:
        self._offset = math.inf
        self._last_timestamp = self._last_arrival_time = 0.0

    def add_arrival(self, timestamp: float, arrival_time: float) -> None:
        if timestamp < self._last_timestamp - MAX_TIMESTAMP_REWIND:
            self._offset = math.inf
        drift = MAX_CLOCK_DRIFT * max(arrival_time - self._last_arrival_time, 0.0)
        self._offset = min(self._offset + drift, arrival_time - timestamp)
        self._last_timestamp, self._last_arrival_time = timestamp, arrival_time

    def convert_timestamp(self, timestamp: float) -> float:
        return timestamp + self._offset


class FrameBuffer:
    """Holds only the newest frame. One thread publishes, and calls the listeners."""

    def __init__(self) -> None:
        self.latest: StreamFrame | None = None
        self.error = ""  # why the stream is interrupted; empty while it plays
        self.on_frame: Callable[[StreamFrame], None] = lambda frame: None
        self.on_encoded_frame: Callable[[EncodedFrame], None] = lambda frame: None
        self._condition = threading.Condition()

    def publish_frame(self, time: float, image: av.VideoFrame) -> None:
        frame = StreamFrame(self.latest.number + 1 if self.latest else 0, time, image)
        with self._condition:
            self.latest, self.error = frame, ""
            self._condition.notify_all()
        self.on_frame(frame)

    def wait_for_frame(self, previous: StreamFrame | None, timeout: float) -> None:
        """Block until there is a newer frame than `previous`, for at most `timeout` seconds."""
        with self._condition:
            self._condition.wait_for(lambda: self.latest is not previous, timeout)


class FrameScaler:
    """Converts frames to arrays. Each thread needs its own."""

    def __init__(self, pixel_format: str) -> None:
        self._pixel_format, self._reformatter = pixel_format, VideoReformatter()

    def convert_frame(self, frame: StreamFrame, size: tuple[int, int]) -> np.ndarray:
        image = self._reformatter.reformat(
            frame.image, *size, self._pixel_format, interpolation="AREA", threads=1
        )
        return image.to_ndarray()


def fit_size(size: tuple[int, int], max_size: tuple[int, int]) -> tuple[int, int]:
    """Reduce `size` to fit in `max_size`, and keep its aspect ratio."""
    scale = min(max_size[0] / size[0], max_size[1] / size[1], 1.0)
    return max(round(size[0] * scale), 1), max(round(size[1] * scale), 1)
