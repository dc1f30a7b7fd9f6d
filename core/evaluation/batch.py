"""Executes a batch of runs in one pass over a frame source, decoding each frame once."""

import gc
import heapq
import logging
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vptz.core.errors import FrameError, InputError
from vptz.core.evaluation.memory import MemoryLimit, MemoryMonitor
from vptz.core.evaluation.selection import RunJob
from vptz.core.interfaces import ViewRequest
from vptz.core.processes.child import wait_for_closed_children
from vptz.core.processes.system_limits import get_free_memory
from vptz.core.projections import Projection
from vptz.core.rendering.renderer import Renderer
from vptz.core.rendering.view_source import ViewSource
from vptz.core.results.record import RunMetadata, make_record
from vptz.core.results.run_files import serialize_record
from vptz.core.runtime.factory import RuntimeFactory
from vptz.core.runtime.tracker_runtime import TrackerRuntime, wait_for_replies
from vptz.core.simulation.run import Run
from vptz.core.video.frame_reader import FrameReader
from vptz.core.video.frame_source import FrameSource

logger = logging.getLogger(__name__)

READER_BYTES = 96 * 2**20
PROGRESS_INTERVAL = 0.25  # seconds
PREFETCH_STEP_COUNT = 4  # steps ahead of a run for which an image sequence is decoded


@dataclass(frozen=True)
class RunBatch:
    frame_source: FrameSource
    projection: Projection
    jobs: list[RunJob]
    cores: int
    memory_limit: MemoryLimit = field(default_factory=MemoryLimit)
    defers_gpu_runs: bool = False  # other workers may be using the same GPU


class RunFinished(NamedTuple):
    metadata: RunMetadata
    files: dict[str, bytes]


class BatchProgress(NamedTuple):
    frame_count: int  # the total over the batch's runs


class BatchFailed(NamedTuple):
    message: str  # why the batch's remaining runs cannot execute


class RunDeferred(NamedTuple):
    """A run to restart on fewer workers: it needs more than a worker's memory, or the GPU."""

    job_index: int
    on_gpu: bool


BatchEvent = RunFinished | BatchProgress | BatchFailed | RunDeferred


def run_batch(
    batch: RunBatch, renderer: Renderer, runtime_factory: RuntimeFactory
) -> Iterator[BatchEvent]:
    for job in batch.jobs:
        runtime_factory.preload_pipeline(job.pipeline)
    reader_bytes = min(READER_BYTES, batch.memory_limit.byte_count // 16)
    with FrameReader(batch.frame_source, reader_bytes, batch.cores) as reader:
        runner = _BatchRunner(batch, reader, renderer, runtime_factory)
        try:
            yield from runner.iter_events()
        except InputError as error:
            yield BatchFailed(f"{batch.frame_source.path}: {error}")
        finally:
            for run in runner.runs.values():
                run.close()


class _BatchRunner:
    """Schedules the run with the earliest frame first, so the reader never seeks backwards."""

    def __init__(
        self,
        batch: RunBatch,
        reader: FrameReader,
        renderer: Renderer,
        runtime_factory: RuntimeFactory,
    ):
        self.batch = batch
        self.reader = reader
        self.renderer = renderer
        self.runtime_factory = runtime_factory
        self.runs: dict[int, Run] = {}  # active runs by job index
        self._waiting = sorted(
            (job.episode.initial_state.frame, i) for i, job in enumerate(batch.jobs)
        )
        self._postponed: list[tuple[int, int]] = []  # for another pass
        self._min_free_memory = get_free_memory() // 4
        self._max_run_count = len(batch.jobs)  # decreases when the memory limit is reached
        self._monitor = MemoryMonitor(
            batch.memory_limit.byte_count, batch.cores, runtime_factory.list_root_pids
        )
        self._ready: deque[int] = deque()  # the view is rendered, and the run waits for a core
        self._busy: dict[TrackerRuntime, int] = {}
        self._finished_indices: list[int] = []
        self._gpu_indices: set[int] = set()
        self._finished_frame_count = 0
        self._loaded_frame = -1
        self._view_source = ViewSource(reader.read_frame, batch.projection, renderer)
        self._rendered_views: dict[ViewRequest, np.ndarray] = {}  # of the loaded frame

    def iter_events(self) -> Iterator[BatchEvent]:
        next_report_time = 0.0
        while self._waiting or self._ready or self._busy:
            if self._can_schedule_run():
                self._schedule_runs()
            else:
                self._submit_views(self.batch.cores)
                time_to_sample = self._monitor.next_sample_time - time.monotonic()
                self._collect_replies(min(PROGRESS_INTERVAL, time_to_sample))
            while self._finished_indices:
                yield self._finish_run(self._finished_indices.pop())
            if self._gpu_indices:
                yield from self._serialize_gpu_runs()
            if self.runs and self._monitor.sample_usage() > self._monitor.high_water_bytes:
                yield from self._enforce_memory_limit()
            if self._postponed and not self.runs:
                self._waiting, self._postponed = sorted(self._waiting + self._postponed), []
            if time.monotonic() >= next_report_time:
                next_report_time = time.monotonic() + PROGRESS_INTERVAL
                active_frame_count = sum(map(_count_elapsed_frames, self.runs.values()))
                yield BatchProgress(self._finished_frame_count + active_frame_count)
        yield BatchProgress(self._finished_frame_count)

    def _enforce_memory_limit(self) -> Iterator[BatchEvent]:
        """Requeue runs until the rest fit. A single run that does not fit is deferred or fails."""
        while len(self.runs) > 1 and self._measure_memory() > self._monitor.high_water_bytes:
            self._limit_run_count(len(self.runs) // 2)
        if len(self.runs) > 1:
            return
        [index], limit = self.runs, self.batch.memory_limit
        if not (limit.is_partial or limit.explicit_limit_gb):
            return  # the default budget limits concurrency only
        if self._monitor.last_usage <= limit.byte_count:
            return
        self.runtime_factory.release_parents(keep=self.batch.jobs[index].pipeline)
        gc.collect()  # an earlier in-process tracker may be in a reference cycle
        if self._measure_memory() <= limit.byte_count:
            return
        self._unschedule_run(index)
        if limit.is_partial:
            self.runs.pop(index).close()
            yield RunDeferred(index, on_gpu=False)
        else:
            self.runs[index].abort_run(
                "this run alone, with the simulator, needs more memory than "
                f"`memory={limit.explicit_limit_gb:g}` (GB); increase `memory` or omit it"
            )
            yield self._finish_run(index)

    def _serialize_gpu_runs(self) -> Iterator[BatchEvent]:
        """For a tracker that opens a GPU after its constructor, which the plan could not know."""
        indices = [index for index in self._gpu_indices if index in self.runs]
        self._gpu_indices.clear()
        if self.batch.defers_gpu_runs:
            for index in indices:
                self._unschedule_run(index)
                self.runs.pop(index).close()
                yield RunDeferred(index, on_gpu=True)
        else:
            self._limit_run_count(1)

    def _limit_run_count(self, max_run_count: int) -> None:
        """Abort the runs with the least progress. They restart in a later pass."""
        logger.debug("limiting %d active runs to %d", len(self.runs), max_run_count)
        self._max_run_count = max_run_count
        by_progress = sorted(self.runs, key=lambda index: -_count_elapsed_frames(self.runs[index]))
        for index in by_progress[max_run_count:]:
            self._unschedule_run(index)
            self.runs.pop(index).close()
            self._postponed.append((self.batch.jobs[index].episode.initial_state.frame, index))

    def _measure_memory(self) -> int:
        wait_for_closed_children()
        return self._monitor.measure_usage()

    def _unschedule_run(self, index: int) -> None:
        self._busy.pop(self.runs[index].runtime, None)
        self._ready = deque(other for other in self._ready if other != index)
        self._waiting = sorted(entry for entry in self._waiting if entry[1] != index)

    def _can_schedule_run(self) -> bool:
        """Require an idle core with no view to process, and no run that may need an earlier frame.

        Rendering as late as possible collects many views into each draw call.
        """
        if not self._waiting or len(self._busy) + len(self._ready) >= self.batch.cores:
            return False
        active_runs = (self.runs[index] for index in (*self._ready, *self._busy.values()))
        frame = self._waiting[0][0]
        return all(frame <= run.state.frame + bool(run.description) for run in active_runs)

    def _schedule_runs(self) -> None:
        """Start the next run, or render the views of all started runs that wait for its frame."""
        frame, index = heapq.heappop(self._waiting)
        if index not in self.runs:
            self._start_run(frame, index)
            return
        indices = [index]
        while self._waiting and self._waiting[0][0] == frame and self._waiting[0][1] in self.runs:
            indices.append(heapq.heappop(self._waiting)[1])
        try:
            self._render_views(frame, [self.runs[index] for index in indices])
            self._ready += indices
        except FrameError as error:
            for index in indices:
                self.runs[index].abort_run(str(error))
            self._finished_indices += indices

    def _start_run(self, frame: int, index: int) -> None:
        # A tracker that loads its model in `start` uses more memory than the probe measured.
        if self.runs and (
            len(self.runs) >= self._max_run_count or get_free_memory() < self._min_free_memory
        ):
            self._postponed.append((frame, index))
            return
        job = self.batch.jobs[index]
        settings = job.episode.settings
        runtime = self.runtime_factory.create_runtime(job.pipeline, settings.width, settings.height)
        self.runs[index] = Run(job.episode, job.pipeline, runtime)
        self._busy[runtime] = index
        self._monitor.schedule_scan()

    def _render_views(self, frame: int, runs: list[Run]) -> None:
        """Equal requests are drawn once, and copied."""
        if frame != self._loaded_frame:
            self._prefetch_frames(frame)
            self._loaded_frame, self._rendered_views = frame, {}
        targets = [
            (run.episode.get_view_request(run.state), run.runtime.view_buffer) for run in runs
        ]
        new_views = {key: buffer for key, buffer in targets if key not in self._rendered_views}
        self._view_source.render_batch_into(new_views, on_idle=self._poll_runtimes)
        self._rendered_views |= new_views
        for request, view_buffer in targets:
            if (rendered_view := self._rendered_views[request]) is not view_buffer:
                view_buffer[:] = rendered_view

    def _poll_runtimes(self) -> None:
        """Called during rendering, so that communication with the runtimes overlaps with it."""
        self._collect_replies(0)
        self._submit_views(self.batch.cores - 1)

    def _submit_views(self, cores: int) -> None:
        while self._ready and len(self._busy) < cores:
            index = self._ready.popleft()
            run = self.runs[index]
            run.submit_view()
            self._busy[run.runtime] = index

    def _prefetch_frames(self, frame: int) -> None:
        if not self.batch.frame_source.is_video:
            predicted = [index for run in self.runs.values() for index in _predict_frames(run)]
            self.reader.prefetch_frames([frame, *(index for index in predicted if index > frame)])

    def _collect_replies(self, timeout: float) -> None:
        for runtime in wait_for_replies(self._busy, timeout):
            index = self._busy[runtime]
            run = self.runs[index]
            if run.poll():
                del self._busy[runtime]
                if len(run.steps) <= 1:  # trackers start their child processes early
                    self._monitor.schedule_scan()
                if run.on_gpu:
                    self._gpu_indices.add(index)
                if run.is_finished:
                    self._finished_indices.append(index)
                else:
                    heapq.heappush(self._waiting, (run.state.frame, index))

    def _finish_run(self, index: int) -> RunFinished:
        job, run = self.batch.jobs[index], self.runs.pop(index)
        self._finished_frame_count += job.frame_count
        record = make_record(
            job.spec,
            job.episode,
            run.steps,
            self.renderer.name,
            run.code_digests,
            run.failure,
            run.failed_at,
            run.description.versions if run.description else None,
        )
        return RunFinished(record.metadata, serialize_record(record))


def _count_elapsed_frames(run: Run) -> int:
    return run.state.frame - run.episode.initial_state.frame


def _predict_frames(run: Run) -> Iterator[int]:
    """Yield the frames that `run` will need if its next steps take as long as its last."""
    state, step_duration = run.state, 0.0
    if run.steps:
        step_duration += run.steps[-1].processing_delay + run.steps[-1].motion_delay
    for _ in range(PREFETCH_STEP_COUNT):
        if run.episode.is_over(state):
            return
        yield state.frame
        state = run.episode.advance_time(state, step_duration)
