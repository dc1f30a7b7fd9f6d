"""Play, step and seek through frames or run steps, and schedule the steps that fall due."""

import time
from collections.abc import Callable

import numpy as np

from vptz.app.gui.model.debug_run import DebugRun, LiveRun
from vptz.app.gui.model.jobs import Notifier
from vptz.app.gui.model.playback import PlaybackClock, PollingFrameCache
from vptz.app.gui.model.run_data import prune_layers
from vptz.app.gui.model.run_list import RunList
from vptz.core.errors import FrameError, InputError
from vptz.core.interfaces import ViewRequest
from vptz.core.metrics import EPSILON
from vptz.core.rendering.renderer import Renderer
from vptz.core.rendering.view_source import ViewSource
from vptz.core.runtime.tracker_runtime import wait_for_replies
from vptz.core.video.frame_source import Frame, FrameSource

STEP_TIME_BUDGET = 0.012  # seconds spent on run steps per update
REPLY_TIMEOUT = 0.012  # seconds without a reply after which the scheduler yields to drawing
DECODE_POLL_INTERVAL = 0.001  # seconds
LOOKAHEAD_TIME = 0.1  # seconds of video time by which steps are submitted early
VIEW_CACHE_BYTES = 24 * 2**20


class RunScheduler:
    """Renders and submits the views that live runs need, without blocking for long."""

    def __init__(self, runs: RunList, frame_cache: PollingFrameCache) -> None:
        self._runs, self._frame_cache = runs, frame_cache
        self._view_cache: dict[ViewRequest, np.ndarray] = {}  # oldest first

    def process_steps(
        self, renderer: Renderer, target_time: float, submit_until: float, time_budget: float
    ) -> None:
        """Compute the steps up to `target_time`, for at most `time_budget` seconds.

        Steps up to `submit_until` are submitted but not awaited, so trackers run during drawing.
        """
        start_time = last_reply_time = time.monotonic()
        while True:
            if self._runs.poll():
                last_reply_time = time.monotonic()
            for run in self._runs.get_due_runs(submit_until):
                self._submit_view(run, renderer)
            due_runs = self._runs.get_due_runs(target_time)
            deadline = min(start_time + time_budget, last_reply_time + REPLY_TIMEOUT)
            if not due_runs or time.monotonic() > deadline:
                break
            if runtimes := [run.simulation.runtime for run in due_runs if run.simulation.is_busy]:
                is_decoding = self._frame_cache.is_decoding
                wait_for_replies(runtimes, DECODE_POLL_INTERVAL if is_decoding else REPLY_TIMEOUT)
            else:
                time.sleep(DECODE_POLL_INTERVAL)
        prune_layers([run.layers for run in self._runs.all])

    def render_view(
        self, renderer: Renderer, run: DebugRun, request: ViewRequest
    ) -> np.ndarray | None:
        """Return the RGBA view, or None while its frame decodes. Do not modify it."""
        rgba = self._view_cache.get(request)
        if rgba is None and (frame := self._frame_cache.poll(request.frame)):
            rgba = np.empty((request.camera.height, request.camera.width, 4), np.uint8)
            view_source = ViewSource(lambda _: frame, run.scenario.projection, renderer)
            view_source.render_into(rgba, request)
            self._view_cache[request] = rgba
            while sum(view.nbytes for view in self._view_cache.values()) > VIEW_CACHE_BYTES:
                del self._view_cache[next(iter(self._view_cache))]
        return rgba

    def _submit_view(self, run: LiveRun, renderer: Renderer) -> None:
        simulation = run.simulation
        if (state := simulation.pending_state) is None:
            return
        try:
            request = run.episode.get_view_request(state)
            if (rgba := self.render_view(renderer, run, request)) is not None:
                simulation.runtime.view_buffer[:] = rgba
                simulation.submit_view(debug_enabled=True)
                run.request_time = time.monotonic()
        except InputError as error:
            run.abort_run(str(error))


class Player:
    """Advances the clock no faster than the decoder and the visible runs can follow."""

    scheduler: RunScheduler  # set by `load_source`
    renderer: Renderer  # for the trackers' views; set once the window has an OpenGL context

    def __init__(self, runs: RunList, notifier: Notifier) -> None:
        self._runs, self._notifier = runs, notifier
        self.clock = PlaybackClock()
        self.frame_cache: PollingFrameCache | None = None
        self.is_free_view = False  # the user's camera is displayed, and the runs are suspended
        self.played_interval: tuple[float, float] | None = None  # of the latest update
        self._get_stop_time: Callable[[], float | None] | None = None
        self._displayed_frame: tuple[int, Frame | None] = 0, None

    @property
    def is_showing_runs(self) -> bool:
        return bool(self._runs.visible) and not self.is_free_view

    @property
    def manual_run(self) -> DebugRun | None:
        """The run that is under manual control."""
        runs = self._runs.visible if self.is_showing_runs else []
        return next((run for run in runs if run.is_manual and run.pending_state), None)

    @property
    def has_velocity_control(self) -> bool:
        """Whether a streaming camera is under manual control."""
        return bool(self.manual_run and self.manual_run.episode.settings.profile.is_streaming)

    @property
    def end_time(self) -> float:
        """The video's duration, extended to the arrival of a streaming run's last frame."""
        return max([self.clock.duration, *(run.end_time for run in self._runs.visible)])

    @property
    def is_busy(self) -> bool:
        """Whether playback, a seek, a run step or decoding is in progress."""
        clock = self.clock
        has_due_steps = self.is_showing_runs and bool(self._runs.get_due_runs(clock.target_time))
        is_decoding = self.frame_cache is not None and self.frame_cache.is_decoding
        return clock.is_playing or clock.time < clock.target_time or has_due_steps or is_decoding

    @property
    def is_running(self) -> bool:
        return self.clock.is_playing or self._get_stop_time is not None

    @property
    def lag(self) -> float:
        """Seconds by which the decoder or a tracker is behind the clock's target time."""
        reached_time = self.clock.time
        if self.is_showing_runs:
            reached_time = min(reached_time, self._runs.computed_until)
        return self.clock.target_time - reached_time

    def load_source(self, frame_source: FrameSource | None) -> None:
        """Close all runs and switch to `frame_source`."""
        self._runs.remove_all()
        if self.frame_cache:
            self.frame_cache.close()
        self.frame_cache = PollingFrameCache(frame_source) if frame_source else None
        if self.frame_cache:
            self.scheduler = RunScheduler(self._runs, self.frame_cache)
        self.clock = PlaybackClock(frame_source.timestamps if frame_source else None)
        self._get_stop_time, self._displayed_frame = None, (0, None)

    def get_displayed_frame(self) -> tuple[int, Frame | None]:
        """Return the current frame index and frame, or the previous pair while a seek decodes."""
        index = self.clock.frame
        is_stale = self._displayed_frame[0] != index or self._displayed_frame[1] is None
        if is_stale and (frame := self._poll_frame(index)):
            self._displayed_frame = index, frame
        return self._displayed_frame

    def toggle_playback(self) -> None:
        if self.is_running:
            self.pause_playback()
            return
        if (notification := self._notifier.latest) and not notification.is_error:
            self._notifier.clear_latest()  # it referred to the paused position
        start, end = self._get_time_range()
        if not start <= self.clock.time < end:
            self.seek_to_time(start)
        self.clock.is_playing = True

    def pause_playback(self) -> None:
        self.clock.pause_playback()
        self._get_stop_time = None

    def seek_to_time(self, time: float) -> None:
        """If `time` is beyond the computed steps, the clock follows as they are computed."""
        max_time = max(self.clock.time, self._runs.computed_until) if self.is_showing_runs else time
        self.clock.seek_to_time(min(time, self.end_time))
        self.clock.time = min(self.clock.time, max_time)
        self._get_stop_time = None

    def seek_to_frame(self, frame_index: int) -> None:
        self.seek_to_time(self.clock.get_frame_time(frame_index))

    def step(self, count: int) -> None:
        """Move by `count` steps of the selected run, or by `count` frames if none is displayed."""
        clock, run = self.clock, self._runs.selected
        # Forward steps start from the target time, so they accumulate while the tracker is busy.
        start = clock.time if self.is_running or count < 0 else clock.target_time + 2 * EPSILON
        self.pause_playback()
        if not (self.is_showing_runs and run):
            self.seek_to_frame(clock.frame + count)
            return

        def get_stop_time() -> float | None:
            if run.pending_state and run.pending_state.now < start - EPSILON:
                return None  # a new branch is still recomputing its inherited steps
            return run.get_step_time(run.get_step_index(start) + count)

        self.run_until(get_stop_time)

    def run_until(self, get_stop_time: Callable[[], float | None]) -> None:
        """Compute steps at maximum speed until `get_stop_time` returns a time, then seek to it."""
        self.pause_playback()
        self._get_stop_time = get_stop_time
        self._check_stop_condition()

    def update(self, elapsed: float) -> None:
        """Advance by `elapsed` seconds of wall time."""
        if self.frame_cache is None:
            return
        clock = self.clock
        self.frame_cache.drop_stale_request()
        self.frame_cache.retained_indices = self._get_frames_in_transit()
        clock.advance_target(elapsed, self._get_time_range())
        previous_time, next_time = clock.time, clock.target_time
        if self.is_showing_runs:
            self._process_steps(STEP_TIME_BUDGET)
            next_time = max(previous_time, min(clock.target_time, self._runs.computed_until))
        self._advance_clock(self.frame_cache, next_time)
        self.played_interval = (previous_time, clock.time) if clock.is_playing else None
        self._check_stop_condition()

    def submit_upcoming_steps(self) -> None:
        """Submit the steps within LOOKAHEAD_TIME without waiting for replies."""
        if self.is_showing_runs and self.clock.is_playing and not self.manual_run:
            self._process_steps(time_budget=0)

    def _poll_frame(self, index: int) -> Frame | None:
        """Return None while the frame is decoding, or if decoding failed."""
        try:
            return self.frame_cache.poll(index) if self.frame_cache else None
        except FrameError as error:
            self._notifier.show_error(str(error))
            return None

    def _get_frames_in_transit(self) -> range:
        """Return the frames from the oldest tracker input of a streaming run to the clock's."""
        runs, clock = self._runs.visible if self.is_showing_runs else [], self.clock
        frames = [
            run.get_view_at(clock.time).frame
            for run in runs
            if run.motion and clock.time <= run.end_time
        ]
        return range(min(frames), clock.frame + 1) if frames else range(0)

    def _get_time_range(self) -> tuple[float, float]:
        if self.is_showing_runs:
            return self._runs.time_range
        return 0.0, self.clock.get_frame_time(self.clock.last_frame)

    def _process_steps(self, time_budget: float) -> None:
        target_time = self.clock.target_time
        lookahead = LOOKAHEAD_TIME if self.clock.is_playing and not self.manual_run else 0.0
        self.scheduler.process_steps(
            self.renderer, target_time, target_time + lookahead, time_budget
        )

    def _advance_clock(self, frame_cache: PollingFrameCache, time: float) -> None:
        """Advance towards `time` as far as frames are decoded. Skipped frames are not drawn."""
        clock = self.clock
        if clock.is_playing:
            for index in range(clock.frame + 1, clock.get_frame_at(time) + 1):
                if self._poll_frame(index) is None and frame_cache.is_decoding:
                    return
                clock.time = clock.get_frame_time(index)
        clock.time = time

    def _check_stop_condition(self) -> None:
        if self._get_stop_time is None:
            return
        if not self.is_showing_runs:
            self.pause_playback()
        elif (stop_time := self._get_stop_time()) is None:
            self.clock.target_time = self._runs.time_range[1]
        else:
            self.seek_to_time(stop_time)
