"""The playback clock, and non-blocking access to the decoded frames that it points at."""

import math
from functools import cached_property

import numpy as np

from vptz.core.errors import FrameError
from vptz.core.metrics import EPSILON
from vptz.core.video.frame_reader import FrameReader
from vptz.core.video.frame_source import Frame, FrameSource

PLAYBACK_SPEEDS = 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, math.inf
MAX_CATCH_UP_TIME = 0.25  # seconds of wall time that playback recovers after a stall
MAX_CACHED_FRAMES = 6  # one for each view on screen, and for the map
MAX_RETAINED_BYTES = 512 * 2**20


class PlaybackClock:
    """`target_time` is the requested position. `time` follows it as decoding and trackers allow."""

    def __init__(self, timestamps: np.ndarray | None = None) -> None:
        self.timestamps = np.zeros(1) if timestamps is None else timestamps
        self.time = 0.0
        self.target_time = 0.0
        self.speed = 1.0
        self.is_playing = False
        self.is_looping = False

    @property
    def frame(self) -> int:
        return self.get_frame_at(self.time)

    @property
    def last_frame(self) -> int:
        return len(self.timestamps) - 1

    @property
    def duration(self) -> float:
        """The last frame is assumed to have the duration of the previous one."""
        return float(2 * self.timestamps[-1] - self.timestamps[max(self.last_frame - 1, 0)])

    @cached_property
    def frame_boundaries(self) -> np.ndarray:
        """The start time of each frame, followed by the end time of the last."""
        return np.r_[self.timestamps, self.duration]

    def get_frame_at(self, time: float) -> int:
        return max(0, int(self.timestamps.searchsorted(time + EPSILON, side="right")) - 1)

    def get_frame_time(self, frame: int) -> float:
        return float(self.timestamps[min(max(frame, 0), self.last_frame)])

    def seek_to_time(self, time: float) -> None:
        self.time = self.target_time = max(time, 0.0)

    def pause_playback(self) -> None:
        self.is_playing, self.target_time = False, self.time

    def adjust_speed(self, index_offset: int) -> None:
        index = PLAYBACK_SPEEDS.index(self.speed) + index_offset
        self.speed = PLAYBACK_SPEEDS[min(max(index, 0), len(PLAYBACK_SPEEDS) - 1)]

    def advance_target(self, elapsed: float, time_range: tuple[float, float]) -> None:
        """While playing, advance `target_time`. Pause or loop at the end of `time_range`."""
        start, end = time_range
        if not self.is_playing:
            return
        if self.time < end:
            speed = min(self.speed, 1000)
            max_target = max(self.target_time, self.time + MAX_CATCH_UP_TIME * speed)
            self.target_time = min(self.target_time + elapsed * speed, max_target, end)
        elif self.is_looping and start < end:
            self.seek_to_time(start)
        else:
            self.pause_playback()


class PollingFrameCache:
    """An LRU cache of decoded frames for several non-blocking consumers.

    The reader serves one request at a time, so requests are serialised to avoid repeated seeks.
    """

    def __init__(self, frame_source: FrameSource) -> None:
        self._reader = FrameReader(frame_source)
        self._frames: dict[int, Frame] = {}  # least recently used first
        # Not evicted, up to MAX_RETAINED_BYTES: decoding them again would need a backward seek.
        self.retained_indices = range(0)
        self._pending_index: int | None = None
        self._is_request_active = False

    @property
    def is_decoding(self) -> bool:
        return self._pending_index is not None

    def poll(self, index: int) -> Frame | None:
        """Return the frame, or None while it is decoding. Raises FrameError if decoding fails."""
        frame = self._frames.pop(index, None) or self._request_frame(index)
        if frame:
            self._frames[index] = frame
            retained = self.retained_indices[: MAX_RETAINED_BYTES // frame.nbytes]
            evictable = [other for other in self._frames if other not in retained]
            for other in evictable[:-MAX_CACHED_FRAMES]:
                del self._frames[other]
        return frame

    def drop_stale_request(self) -> None:
        """Drop the pending request unless it was polled since the previous call."""
        if not self._is_request_active:
            self._pending_index = None
        self._is_request_active = False

    def close(self) -> None:
        self._reader.close()

    def _request_frame(self, index: int) -> Frame | None:
        if self._pending_index not in (None, index) and not self._is_request_complete():
            return None
        self._pending_index = None
        frame = self._reader.poll(index)
        if frame is None:
            self._pending_index, self._is_request_active = index, True
        return frame

    def _is_request_complete(self) -> bool:
        assert self._pending_index is not None
        try:
            return self._reader.poll(self._pending_index) is not None
        except FrameError:  # raised again for the consumer that requested this frame
            return True
