"""The worker process of a fill. It renders views for a tracker that runs in a child process."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vptz.app.gui.model.view_geometry import convert_box_to_record
from vptz.core.annotation import interpolation
from vptz.core.errors import InputError
from vptz.core.geometry import Camera
from vptz.core.interfaces import TrackerOutput, ViewRequest
from vptz.core.processes.system_limits import get_usable_core_count
from vptz.core.projections import Projection
from vptz.core.rendering.view_source import ViewSource, open_view_source
from vptz.core.runtime.component_spec import ComponentSpec
from vptz.core.runtime.messages import LoadRequest, Request, RunFailure, StartRequest, UpdateRequest
from vptz.core.runtime.tracker_runtime import SubprocessRuntime, wait_for_replies
from vptz.core.scenario import Scenario
from vptz.trackers.registry import get_default_pipeline

TARGET_HEIGHT_FRACTION = 0.25  # of the initial view's height
FOV_RANGE = 10.0, 120.0
MIN_END_OVERLAP = 0.3  # with the next key frame; a segment below it is rejected
CALL_TIMEOUT = 600.0  # seconds; a large model on a CPU is slow, and the user can stop a fill
LOST_TIMEOUT = 1.0  # seconds; applies only if no key frame follows


class FillSegment(NamedTuple):
    start: int
    record: np.ndarray  # at frame `start`
    last: int
    end_record: np.ndarray | None  # the last frame's record, if that is a key frame


class FrameResult(NamedTuple):
    frame: int
    record: np.ndarray | None  # None while the tracker is lost


class SegmentResult(NamedTuple):
    """The boxes of a segment. `frames` is empty if the tracker missed `end_record`."""

    segment: FillSegment
    frames: np.ndarray
    records: np.ndarray


@dataclass(frozen=True)
class FillTask:
    scenario: Scenario
    tracker: ComponentSpec
    segments: list[FillSegment]


def get_worker_environment(task: FillTask) -> dict[str, str]:
    """A fill is not timed, so a large model uses every core except one for the window."""
    thread_count = str(max(get_usable_core_count() - 1, 1))
    variables = ["OMP_NUM_THREADS", "MKL_NUM_THREADS"] if task.tracker.loads_large_model else []
    return dict.fromkeys(variables, thread_count)


def run_fill_task(task: FillTask) -> Iterator[FrameResult | SegmentResult | None]:
    """Yield None while waiting for the tracker, so that the caller can cancel."""
    projection = task.scenario.projection
    view_camera = projection.default_camera
    with (
        open_view_source(task.scenario) as view_source,
        closing(SubprocessRuntime(view_camera.width, view_camera.height, CALL_TIMEOUT)) as runtime,
    ):
        segment_tracker = _SegmentTracker(task, view_source, runtime)
        for segment in task.segments:
            frame_results = []
            for event in segment_tracker.track_segment(segment):
                frame_results += [event] if event else []
                yield event
            yield finish_segment(segment, frame_results, projection)


def finish_segment(
    segment: FillSegment, frame_results: list[FrameResult], projection: Projection
) -> SegmentResult:
    """Drop the lost frames and correct the drift towards `segment.end_record`."""
    tracked_results = [result for result in frame_results if result.record is not None]
    frames = np.array([result.frame for result in tracked_results], int)
    records = np.array([result.record for result in tracked_results]).reshape(-1, 4)
    if segment.end_record is None:
        return SegmentResult(segment, frames, records)
    end_target = projection.create_target(segment.end_record.tolist())
    camera = projection.flat_camera or Camera(*end_target.direction)
    has_reached_end = len(frames) and frames[-1] == segment.last
    predicted_box = (
        projection.create_target(records[-1].tolist()).project_box(camera)
        if has_reached_end
        else None
    )
    ground_truth_box = end_target.project_box(camera)
    if not (
        predicted_box
        and ground_truth_box
        and predicted_box.compute_overlap(ground_truth_box) >= MIN_END_OVERLAP
    ):
        return SegmentResult(segment, frames[:0], records[:0])
    fractions = (frames - segment.start) / (segment.last - segment.start)
    return SegmentResult(
        segment,
        frames,
        interpolation.apply_drift_correction(
            records, fractions, segment.end_record, projection.is_flat
        ),
    )


class _SegmentTracker:
    """Tracks with an ideal camera that gets every frame, centred on the previous output."""

    def __init__(self, task: FillTask, view_source: ViewSource, runtime: SubprocessRuntime) -> None:
        self._task, self._view_source, self._runtime = task, view_source, runtime

    def track_segment(self, segment: FillSegment) -> Iterator[FrameResult | None]:
        projection, times = (
            self._task.scenario.projection,
            self._task.scenario.frame_source.timestamps,
        )
        camera = projection.flat_camera or _create_initial_camera(segment.record)
        box = projection.create_target(segment.record.tolist()).project_box(camera)
        assert box
        yield from self._send_request(
            LoadRequest(get_default_pipeline(self._task.tracker, flat=True), 0)
        )
        self._render_view(segment.start, camera)
        yield from self._send_request(
            StartRequest(float(times[segment.start]), camera, False, box, None)
        )
        last_detection_time = times[segment.start]
        for frame in range(segment.start + 1, segment.last + 1):
            self._render_view(frame, camera)
            output = yield from self._send_request(
                UpdateRequest(float(times[frame]), camera, False)
            )
            record = output and output.box and convert_box_to_record(camera, output.box, projection)
            yield FrameResult(frame, np.array(record) if record else None)
            if record:
                camera = projection.flat_camera or Camera(record[0], record[1], camera.fov)
                last_detection_time = times[frame]
            elif segment.end_record is None and times[frame] - last_detection_time > LOST_TIMEOUT:
                return

    def _render_view(self, frame: int, camera: Camera) -> None:
        self._view_source.render_into(self._runtime.view_buffer, ViewRequest(frame, camera))

    def _send_request(self, request: Request) -> Generator[None, None, TrackerOutput | None]:
        self._runtime.submit_request(request)
        while (reply := self._runtime.poll()) is None:
            if not wait_for_replies([self._runtime], 0.1):
                yield None
        if isinstance(reply.result, RunFailure):
            raise InputError(f"{self._task.tracker.label} failed: {reply.result.message}")
        return reply.result if isinstance(reply.result, TrackerOutput) else None


def _create_initial_camera(record: np.ndarray) -> Camera:
    pan, tilt, width, height = record.tolist()
    half_height = math.tan(math.radians(max(width, height)) / 2) / TARGET_HEIGHT_FRACTION
    return Camera(pan, tilt, float(np.clip(2 * math.degrees(math.atan(half_height)), *FOV_RANGE)))
