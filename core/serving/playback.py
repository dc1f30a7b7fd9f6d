"""Which frame of the footage the camera sees at each moment."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from vptz.core.scenario import Scenario
from vptz.core.text_format import format_count

DEFAULT_STREAM_FPS = 30.0
MIN_STREAM_FPS, MAX_STREAM_FPS = 14.5, 31.0


@dataclass
class FrameCounts:
    """Frames that were due while a client was playing the stream."""

    sent: int = 0
    late: int = 0  # sent, but more than one frame interval after they were due
    dropped: int = 0  # not sent, because they were overdue or could not be decoded

    @property
    def missed_fraction(self) -> float:
        return (self.late + self.dropped) / max(self.sent + self.dropped, 1)

    def format_summary(self) -> str:
        return (
            f"{format_count(self.sent, 'frame')} sent, {self.late:,} late, {self.dropped:,} dropped"
        )


@dataclass(frozen=True)
class Playback:
    """Plays `frames` from `start_time`, and shows the first before it and the last after them."""

    scenario: Scenario
    frames: range
    start_time: float = math.inf  # of `time.monotonic`
    is_looping: bool = False
    counts: FrameCounts = field(default_factory=FrameCounts)

    @cached_property
    def duration(self) -> float:
        """The seconds from the start of the first frame to the end of the last."""
        return float(self._frame_times[-1]) + self._frame_interval

    def get_counts(self, exposure_time: float) -> FrameCounts:
        """Return `counts`, or counts that are discarded if the footage is not playing then."""
        elapsed = exposure_time - self.start_time + 1e-6
        is_playing = elapsed >= 0 and (self.is_looping or elapsed < self.duration)
        return self.counts if is_playing else FrameCounts()

    def find_frame(self, time: float, stream_fps: float) -> int:
        # With this margin, rounded timestamps do not cause a frame to be repeated or skipped.
        elapsed = max(time - self.start_time, 0.0) + min(1 / stream_fps, self._frame_interval) / 4
        if self.is_looping:
            elapsed %= self.duration
        return self.frames[int(self._frame_times.searchsorted(elapsed, side="right")) - 1]

    @cached_property
    def _frame_times(self) -> np.ndarray:
        timestamps = self.scenario.frame_source.timestamps[self.frames.start : self.frames.stop]
        return timestamps - timestamps[0]

    @cached_property
    def _frame_interval(self) -> float:
        return _compute_frame_interval(self._frame_times)


def choose_stream_fps(timestamps: np.ndarray) -> float:
    """Return the source's frame rate, multiplied or divided by an integer to be about 15 to 30."""
    fps = 1 / _compute_frame_interval(timestamps)
    if fps < MIN_STREAM_FPS:
        return fps * math.floor(MAX_STREAM_FPS / 1.02 / fps)
    return fps / math.ceil(fps / MAX_STREAM_FPS)


def _compute_frame_interval(timestamps: np.ndarray) -> float:
    duration = float(timestamps[-1] - timestamps[0])
    return duration / (len(timestamps) - 1) if duration else 1 / DEFAULT_STREAM_FPS
