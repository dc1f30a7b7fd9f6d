"""The timing models for a batch of runs. Only the table lookups differ from those of one run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vptz.core.camera.profile import CameraProfile
from vptz.core.camera.timing_model import (
    COMMAND_STREAM,
    VIDEO_STREAM,
    StopAndGoTiming,
    StreamingTiming,
    TimingModel,
    compute_end_time,
    draw_jitter,
)
from vptz.core.elementwise import Values
from vptz.core.geometry import Camera
from vptz.core.metrics import EPSILON


class TimestampTable:
    """The timestamps of several videos, each followed by the time at which it ends."""

    def __init__(self, videos: Sequence[np.ndarray]) -> None:
        lengths = np.array([len(timestamps) + 1 for timestamps in videos])
        self.offsets = lengths.cumsum() - lengths
        self.times = np.concatenate([np.append(times, compute_end_time(times)) for times in videos])
        # NumPy orders complex numbers by the real part first, so one search covers all videos.
        self.keys = np.repeat(self.offsets, lengths) + 1j * self.times


class JitterTable:
    """The standard normal values of each run's two latencies, by frame from its first."""

    def __init__(self, run_count: int, max_frame_count: int) -> None:
        self.values = np.zeros((2, run_count, max_frame_count + 1))

    def seed_runs(self, rows: np.ndarray, seeds: np.ndarray, frame_counts: np.ndarray) -> None:
        for row, seed, count in zip(rows, seeds.tolist(), frame_counts + 1, strict=True):
            for stream in VIDEO_STREAM, COMMAND_STREAM:
                self.values[stream, row, :count] = draw_jitter(seed, stream, count)


class BatchRuns(NamedTuple):
    """Each run's video in `timestamps`, its frame range, and its row in `jitter`."""

    timestamps: TimestampTable
    video_indices: np.ndarray
    first_frames: np.ndarray
    last_frames: np.ndarray
    jitter: JitterTable | None = None
    jitter_rows: np.ndarray | None = None


class _TimingBatch(TimingModel):
    def __init__(
        self, profile: CameraProfile, initial_camera: Camera, comm_delay: Values, runs: BatchRuns
    ) -> None:
        self.profile, self.initial_camera, self.comm_delay = profile, initial_camera, comm_delay
        self.first_frame, self._runs = runs.first_frames, runs
        self._offsets = runs.timestamps.offsets[runs.video_indices]

    def get_frame_time(self, frame: Values) -> Values:
        return self._runs.timestamps.times.take(self._offsets + frame)

    def find_frame(self, time: Values) -> Values:
        keys = self._offsets + 1j * (time + EPSILON)
        return self._runs.timestamps.keys.searchsorted(keys, side="right") - 1 - self._offsets


class StopAndGoTimingBatch(_TimingBatch, StopAndGoTiming):
    pass


class StreamingTimingBatch(_TimingBatch, StreamingTiming):
    def _get_arrival_time(self, frame: Values) -> Values:
        latency = self._compute_video_latency(self._get_jitter(VIDEO_STREAM, frame))
        return self.get_frame_time(frame) + latency

    def _get_command_latency(self, frame: Values) -> Values:
        return self._compute_command_latency(self._get_jitter(COMMAND_STREAM, frame))

    def _find_arrived_frame(self, min_frame: Values, time: Values) -> Values:
        """Frames never overtake each other, so the search stops at the first that is late."""
        frame, max_frame = min_frame, self._runs.last_frames + 1
        while True:
            next_frame = np.minimum(frame + 1, max_frame)
            has_arrived = (next_frame > frame) & (self._get_arrival_time(next_frame) <= time)
            if not has_arrived.any():
                return frame
            frame = frame + has_arrived

    def _get_jitter(self, stream: int, frame: Values) -> Values:
        runs = self._runs
        if runs.jitter is None:
            return 0.0
        return runs.jitter.values[stream, runs.jitter_rows, frame - self.first_frame]


def create_timing_batch(
    profile: CameraProfile, initial_camera: Camera, comm_delay: Values, runs: BatchRuns
) -> TimingModel:
    model = StreamingTimingBatch if profile.is_streaming else StopAndGoTimingBatch
    return model(profile, initial_camera, comm_delay, runs)
