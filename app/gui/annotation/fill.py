"""Fill frames with a tracker: select the segments, and apply the worker's results."""

import time
from collections import deque
from contextlib import closing
from dataclasses import replace

import numpy as np

from vptz.app.gui.annotation.fill_worker import (
    FillSegment,
    FillTask,
    FrameResult,
    SegmentResult,
    finish_segment,
    get_worker_environment,
    run_fill_task,
)
from vptz.app.gui.model.debug_run import strip_directory
from vptz.app.gui.model.session import Session
from vptz.core.annotation.document import TrackEditor
from vptz.core.annotation.track import AnnotationTrack, FrameStatus
from vptz.core.errors import InputError
from vptz.core.processes.pool import WorkerCrashError, stream_jobs
from vptz.core.progress import ProgressCallback
from vptz.core.text_format import format_count

MAX_LISTED_SEGMENTS = 4
COMMIT_INTERVAL = 0.5  # seconds between commits of a running fill's boxes to its track


def find_segments_from(track: AnnotationTrack, frames: list[int]) -> list[FillSegment]:
    """Return a segment from each frame's preceding anchor to the next key frame or absence."""
    end = len(track.stored_statuses)
    boundaries = np.r_[
        np.flatnonzero(np.isin(track.statuses, (FrameStatus.KEY, FrameStatus.ABSENT))), end
    ]
    segments = []
    for frame in frames:
        if (row := int(track.anchors.searchsorted(frame, "right")) - 1) < 0:
            continue
        start = int(track.anchors[row])
        stop = int(boundaries[boundaries.searchsorted(start, "right")])
        if stop > max(frame, start + 1):
            is_key = stop < end and track.stored_statuses[stop] == FrameStatus.KEY
            end_record = track.records[track.anchors.searchsorted(stop)] if is_key else None
            segments.append(FillSegment(start, track.records[row], stop - (not is_key), end_record))
    return segments


def find_interpolated_segments(track: AnnotationTrack) -> list[FillSegment]:
    """Return the interpolated segments that start at a key frame."""
    starts = track.list_spans(FrameStatus.INTERPOLATED)[:, 0] - 1
    return find_segments_from(
        track, starts[track.stored_statuses[starts] == FrameStatus.KEY].tolist()
    )


class FillOperation:
    """A running fill. The clock follows its progress until the user seeks."""

    def __init__(self, session: Session, editor: TrackEditor, task: FillTask) -> None:
        self.session, self.editor, self._task = session, editor, task
        self.frame_results: list[FrameResult] = []  # of the current segment
        self._events: deque[FrameResult | SegmentResult] = deque()
        self._segment_results: list[SegmentResult] = []
        self._followed_frame = session.player.clock.frame
        self._initial_track = editor.track
        self._committed_track: AnnotationTrack | None = None
        self._has_uncommitted_boxes = False
        self._next_commit_time = 0.0
        session.player.pause_playback()
        session.notifier.clear_latest()
        self._job = session.start_job("Starting the tracker", self._run_worker, lambda _: None)

    @property
    def is_finished(self) -> bool:
        return self._job.is_cancelled or self._job not in self.session.jobs

    @property
    def is_commit_due(self) -> bool:
        return self._has_uncommitted_boxes and time.monotonic() >= self._next_commit_time

    def get_record(self, frame: int) -> np.ndarray | None:
        row = frame - self.frame_results[0].frame if self.frame_results else -1
        return self.frame_results[row].record if 0 <= row < len(self.frame_results) else None

    def update(self) -> None:
        session = self.session
        self._collect_events()
        is_displayed = (
            session.player.get_displayed_frame()[0]
            == session.player.clock.frame
            == self._followed_frame
        )
        if self.frame_results and is_displayed and not session.player.is_showing_runs:
            self._followed_frame = self.frame_results[-1].frame
            session.player.seek_to_frame(self._followed_frame)

    def commit_boxes(self) -> tuple[int, list[str]]:
        """Apply the boxes received so far to the track. All commits form one undo step.

        Returns the number of filled frames and the frame ranges where the target was lost.
        """
        self._collect_events()
        current, label = self.editor.track, strip_directory(self._task.tracker.label)
        track = replace(self._initial_track, name=current.name, attributes=current.attributes)
        done, frame_count, failed_ranges = self._segment_results, 0, []
        if self.frame_results:
            partial_segment = self._task.segments[len(done)]._replace(end_record=None)
            done = [*done, finish_segment(partial_segment, self.frame_results, track.projection)]
        for segment, frames, records in done:
            if len(frames):
                track = track.remove_tracked_boxes(segment.start + 1, frames[-1]).set_tracked_boxes(
                    frames, records, label
                )
                frame_count += int((track.stored_statuses[frames] == FrameStatus.TRACKED).sum())
            else:
                failed_ranges.append(f"{segment.start}–{segment.last}")
        if not track.is_equivalent(current):
            previous, self._committed_track = self._committed_track, track
            self.editor.apply_edit(
                track, merge_undo=previous is not None and previous.is_equivalent(current)
            )
        self._has_uncommitted_boxes = False
        self._next_commit_time = time.monotonic() + COMMIT_INTERVAL
        return frame_count, failed_ranges

    def finish_fill(self) -> None:
        """Stop the tracker, commit its boxes and report the result."""
        self._job.request_cancel()
        frame_count, failed_ranges = self.commit_boxes()
        text = f"{self._task.tracker.label} filled {format_count(frame_count, 'frame')}."
        if failed_ranges:
            range_list = ", ".join(failed_ranges[:MAX_LISTED_SEGMENTS]) + ", ..." * (
                len(failed_ranges) > MAX_LISTED_SEGMENTS
            )
            text += f" It lost the target in {range_list}; add a key frame there, and fill again."
        if not ((notification := self.session.notifier.latest) and notification.is_error):
            self.session.notifier.show_info(text)

    def _collect_events(self) -> None:
        while self._events:
            self._has_uncommitted_boxes = True
            if isinstance(event := self._events.popleft(), FrameResult):
                self.frame_results.append(event)
            else:
                self._segment_results.append(event)
                self.frame_results = []

    def _run_worker(self, report_progress: ProgressCallback) -> None:
        segments, text = self._task.segments, f"Filling with {self._task.tracker.label}"
        done, total = 0, sum(segment.last - segment.start for segment in segments)
        environment = get_worker_environment(self._task)
        try:
            with closing(stream_jobs(run_fill_task, [self._task], 1, environment)) as events:
                for _, event in events:
                    done += isinstance(event, FrameResult)
                    report_progress(text, done / total)
                    if event:
                        self._events.append(event)
        except WorkerCrashError as error:
            raise InputError(f"the fill failed: {error}; try again") from None
