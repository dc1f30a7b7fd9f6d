"""A run on the playback clock: `LiveRun` computes its steps, `ReplayedRun` reads stored ones."""

import time
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_uppercase
from typing import NamedTuple

from vptz.app.gui.model.manual_control import MANUAL_PIPELINE
from vptz.app.gui.model.run_data import LayerStore, StepSeries
from vptz.app.gui.model.run_motion import RunMotion
from vptz.core.analysis.failure import (
    SWITCH_WINDOW,
    TargetLoss,
    find_first_loss,
    reclassify_loss,
)
from vptz.core.camera.timing_model import StreamingTiming
from vptz.core.geometry import Box, Camera
from vptz.core.interfaces import TrackerOutput, ViewRequest
from vptz.core.metrics import EPSILON
from vptz.core.results.record import RunRecord
from vptz.core.runtime.messages import RunFailure
from vptz.core.runtime.tracker_runtime import SubprocessRuntime
from vptz.core.scenario import Scenario
from vptz.core.simulation.episode import Episode, EpisodeState, Step
from vptz.core.simulation.identity import IdentitySwitch, find_identity_switches
from vptz.core.simulation.run import Run
from vptz.core.simulation.run_metrics import Metrics

INITIAL_STEP = -1  # the step index of the view that initialises the tracker
SWITCH_UPDATE_GROWTH = 1.02  # the factor by which the steps grow before switches are recomputed
DRAWN_BOX_INPUT = "drawn initial box"


class StepView(NamedTuple):
    """A view that the tracker received, and its result."""

    step_index: int  # from INITIAL_STEP; one past the last step for the view that raised an error
    frame: int
    now: float
    camera: Camera
    box: Box | None
    step: Step | None = None


@dataclass(frozen=True)
class BranchHistory:
    """The tracker outputs and box corrections that a branch inherits from its parent run."""

    outputs: Sequence[TrackerOutput] = ()
    corrections: Mapping[int, Box] = field(default_factory=dict)  # by step index
    note: str = ""
    branch_step: int | None = None


def strip_directory(label: str) -> str:
    """Reduce the path in a label such as `directory/file.py:Class` to the file name."""
    path, separator, class_name = label.partition(".py:")
    return f"{Path(path).name}{separator}{class_name}" if separator else label


class DebugRun:
    """The steps of a run, addressed by step index or by time."""

    def __init__(
        self,
        scenario: Scenario,
        episode: Episode,
        tracker_label: str,
        controller_label: str,
        history: BranchHistory,
    ) -> None:
        self.scenario, self.episode, self.history = scenario, episode, history
        self.tracker_label, self.controller_label = tracker_label, controller_label
        self.steps: list[Step] = []
        self.series, self.layers = StepSeries(), LayerStore()
        self.motion = RunMotion(episode) if episode.settings.profile.is_streaming else None
        self.first_failure: TargetLoss | None = None  # the first tracking failure
        self.switches: list[IdentitySwitch] = []
        self._switch_step_count = 0  # the number of steps that `switches` covers
        self.error: RunFailure | None = None  # the exception, crash or timeout that ended the run
        self.summary: Metrics | None = None  # set when the run has ended
        self.slot = 0  # determines its letter and colour
        self.is_visible = True
        self._next_state = episode.initial_state

    @property
    def letter(self) -> str:
        cycle, index = divmod(self.slot, len(ascii_uppercase))
        return f"{ascii_uppercase[index]}{cycle or ''}"

    @property
    def name(self) -> str:
        return f"{self.letter}  {strip_directory(self.tracker_label)}"

    @property
    def note(self) -> str:
        return self.history.note

    @property
    def is_manual(self) -> bool:
        return self.tracker_label == MANUAL_PIPELINE.tracker.label

    @property
    def has_tracker(self) -> bool:
        """Whether a tracker produced its boxes, so that it can be branched or run again."""
        return not self.is_manual

    @property
    def is_drawn(self) -> bool:
        """Whether it starts from a user-drawn box and so has no ground truth."""
        return self.episode.sequence not in self.scenario.sequences

    @property
    def is_outdated(self) -> bool:
        """Whether its source code has changed since it was loaded."""
        return False

    @property
    def has_unsaved_input(self) -> bool:
        """Whether closing it would lose user input that a rerun cannot reproduce."""
        return False

    @property
    def pending_state(self) -> EpisodeState | None:
        """The state whose view the tracker has yet to process."""
        return None

    @property
    def error_state(self) -> EpisodeState | None:
        """The state whose view caused `error`."""
        return self._next_state if self.error else None

    @property
    def is_cause_final(self) -> bool:
        """Whether later steps can no longer attribute `first_failure` to an identity switch."""
        failure = self.first_failure
        if failure is None or failure.switch or not self.pending_state:
            return True
        window_end = self.steps[failure.step].now + SWITCH_WINDOW
        has_other_targets = len(self.episode.scenario_sequences) > 1 and self.has_tracker
        return not has_other_targets or self.steps[self._switch_step_count - 1].now >= window_end

    @property
    def start_time(self) -> float:
        return self.episode.initial_state.now

    @property
    def end_time(self) -> float:
        episode = self.episode
        if pending := self.pending_state:
            end_time = episode.get_frame_time(episode.last_frame + 1)
            if isinstance(episode.timing, StreamingTiming):
                end_time = float(episode.timing.arrival_times[-1])
            return max(end_time, pending.now + EPSILON)
        if self.error:
            return self._next_state.now
        return max(self._last_step_time, episode.get_frame_time(episode.last_frame))

    @property
    def last_step_index(self) -> int:
        """The index of the latest view, including one that caused `error`."""
        has_error_view = bool(self.error and self._next_state != self.episode.initial_state)
        return len(self.steps) - 1 + has_error_view

    def get_step_index(self, time: float) -> int:
        if self.error and time + EPSILON >= self._next_state.now:
            return self.last_step_index
        return bisect_right(self.steps, time + EPSILON, key=lambda step: step.now) - 1

    def get_view(self, step_index: int) -> StepView:
        if step_index == INITIAL_STEP:
            return StepView(INITIAL_STEP, *self.episode.initial_state[:4])
        if step_index == len(self.steps):
            return StepView(step_index, *self._next_state[:3], None)
        step = self.steps[step_index]
        return StepView(step_index, step.frame, step.now, step.camera, step.box, step)

    def get_view_at(self, time: float) -> StepView:
        return self.get_view(self.get_step_index(time))

    def get_view_request(self, view: StepView) -> ViewRequest:
        return self._create_request(view.frame, view.camera)

    def get_live_request(self, time: float) -> ViewRequest:
        """Return the newest frame that a streaming camera has exposed by `time`."""
        frame, camera = self._find_live_pose(time)
        return self._create_request(frame, camera)

    def get_true_camera(self, time: float) -> Camera:
        """Return the pose of the live view or, on a stop-and-go camera, of the tracker's view."""
        return self._find_live_pose(time)[1] if self.motion else self.get_view_at(time).camera

    def get_delays(self, step: Step | None) -> dict[str, float]:
        """Return the seconds that `step` spent in each stage, in order, or zeros without one."""
        if self.motion:
            names = "video", "processing", "command"
            values = step and (
                step.now - self.episode.get_frame_time(step.frame),
                step.processing_delay,
                max(step.command_time - step.now - step.processing_delay, 0.0),
            )
        else:
            names = "processing", "communication", "motion"
            comm_delay = self.episode.settings.comm_delay
            values = step and (step.processing_delay, comm_delay, step.motion_delay)
        return dict(zip(names, values or (0.0, 0.0, 0.0), strict=True))

    def get_step_time(self, step_index: int) -> float | None:
        """Return the time of that step, clamped to the run. None while it is not yet known."""
        pending = self.pending_state
        if step_index <= self.last_step_index or pending is None:
            return self.get_view(min(max(step_index, INITIAL_STEP), self.last_step_index)).now
        is_next = step_index == self.last_step_index + 1 and pending.now > self.start_time
        return pending.now if is_next else None

    def create_branch_history(self, step_index: int, correction: Box | None) -> BranchHistory:
        """Return the history of a branch at `step_index`, restarted from `correction` if given."""
        inherited = self.history.corrections
        corrections = {index: box for index, box in inherited.items() if index < step_index}
        notes = []
        if step_index:
            notes += [self.history.note, f"branch of {self.tracker_label} at step {step_index}"]
        if correction:
            corrections[step_index] = correction
            notes.append(f"box moved to {', '.join(f'{value:.1f}' for value in correction)}")
        outputs = [step.output for step in self.steps[:step_index]]
        return BranchHistory(outputs, corrections, "; ".join(filter(None, notes)), step_index)

    def stop_tracker(self) -> None:
        """Release the tracker runtime, if there is one. The steps are retained."""

    @property
    def _last_step_time(self) -> float:
        return self.steps[-1].now if self.steps else self.start_time

    def _find_live_pose(self, time: float) -> tuple[int, Camera]:
        assert self.motion
        episode = self.episode
        frame = episode.find_frame(min(time, self.end_time, self._next_state.now))
        frame = min(max(frame, episode.frames.start), len(episode.timestamps) - 1)
        return frame, self.motion.trajectory.get_camera(episode.get_frame_time(frame))

    def _create_request(self, frame: int, camera: Camera) -> ViewRequest:
        """Motion blur is computed from the run's trajectory, because stored steps have none."""
        trajectory = self.motion.trajectory if self.motion else None
        state = self._next_state._replace(frame=frame, camera=camera, trajectory=trajectory)
        return self.episode.get_view_request(state)

    def _append_steps(self, steps: list[Step], next_state: EpisodeState) -> None:
        offset = max(len(self.steps) - 1, 0)  # classifying a failure needs the preceding step
        self.steps += steps
        self._next_state = next_state
        self.series.append_steps(steps, [self.get_delays(step) for step in steps])
        if self.motion:
            self.motion.append_steps(steps, next_state.now)
        if self.first_failure is None and (failure := self._find_loss(self.steps[offset:])):
            self.first_failure = failure._replace(step=failure.step + offset)
        is_over = self.episode.is_over(next_state)
        if is_over or len(self.steps) > self._switch_step_count * SWITCH_UPDATE_GROWTH:
            self._update_switches()

    def _update_switches(self) -> None:
        self._switch_step_count = len(self.steps)
        if self.has_tracker:
            self.switches = find_identity_switches(self.episode, self.steps)
            if self.first_failure:
                self.first_failure = reclassify_loss(self.first_failure, self.steps, self.switches)

    def _find_loss(self, steps: list[Step]) -> TargetLoss | None:
        return find_first_loss(steps, self.episode.settings.profile)


class ReplayedRun(DebugRun):
    """A run read from a result directory. It executes no tracker code."""

    def __init__(self, scenario: Scenario, episode: Episode, record: RunRecord) -> None:
        metadata, spec = record.metadata, record.metadata.spec
        history = BranchHistory(note=spec.note)
        super().__init__(scenario, episode, spec.tracker.label, spec.controller.label, history)
        self.record = record
        self.error, self.summary = metadata.failure, metadata.metrics
        next_state = episode.initial_state
        if record.steps:
            last = record.steps[-1]
            trajectory = episode.build_trajectory(record.steps[:-1]) if self.motion else None
            state = EpisodeState(last.frame, last.now, last.camera, last.box, trajectory)
            _, next_state = episode.compute_step(state, last.output)
        elif metadata.failed_at != next_state.frame:
            next_state = episode.get_state_after_start()
        self._append_steps(record.steps, next_state)


class LiveRun(DebugRun):
    """A run whose steps are being computed by a tracker runtime or by manual control."""

    def __init__(self, scenario: Scenario, simulation: Run, history: BranchHistory) -> None:
        pipeline = simulation.pipeline
        labels = pipeline.tracker.label, pipeline.controller_label
        super().__init__(scenario, simulation.episode, *labels, history)
        self.simulation = simulation
        self.requested_pipeline = pipeline  # before the runtime resolved the controller
        self.request_time = time.monotonic()  # of the latest request to the tracker
        self.changed_file: str | None = None  # the source file whose change made it outdated
        self.saved_step_count: float = -1  # -1 if never saved, infinite if saved completely
        self.successor: LiveRun | None = None  # the run that replaced it
        self._is_stopped = False

    @property
    def note(self) -> str:
        if self.changed_file:
            return f"before {Path(self.changed_file).name} changed"
        return super().note

    @property
    def is_outdated(self) -> bool:
        return self.changed_file is not None

    @property
    def has_unsaved_input(self) -> bool:
        """Tracker steps after the last user input do not count as unsaved."""
        if self.is_manual:
            input_step_count = len(self.steps)
        else:
            correction_ends = [index + 1 for index in self.history.corrections]
            input_step_count = max([self.history.branch_step or 0, *correction_ends])
        successor = self.successor
        while successor and len(successor.steps) < input_step_count:  # it may fail before that
            successor = successor.successor
        is_saved = self.saved_step_count >= input_step_count or successor is not None
        return bool(self.describe_user_input()) and not is_saved

    @property
    def pending_state(self) -> EpisodeState | None:
        return None if self.simulation.is_finished or self._is_stopped else self.simulation.state

    @property
    def end_time(self) -> float:
        return self._last_step_time if self._is_stopped and not self.error else super().end_time

    @property
    def wait_time(self) -> float:
        """Seconds for which the tracker has been processing its current request."""
        is_processing = self.simulation.is_busy and not self.is_manual
        return time.monotonic() - self.request_time if is_processing else 0.0

    def describe_user_input(self) -> str:
        """Describe the manual input that this run contains. Empty if there is none."""
        history = self.history
        if self.is_manual:
            return "manual control" if self.steps else ""
        if history.corrections:
            return f"box moved at step {', '.join(map(str, sorted(history.corrections)))}"
        if history.branch_step:
            return f"branch at step {history.branch_step}"
        return DRAWN_BOX_INPUT if self.is_drawn else ""

    def poll(self) -> bool:
        """Process the tracker's reply. Return whether there was one."""
        simulation = self.simulation
        if not simulation.poll():
            return False
        is_update = simulation.is_started and self._next_state != self.episode.initial_state
        step_index = len(self.steps) if is_update else INITIAL_STEP
        self._append_steps(simulation.steps[len(self.steps) :], simulation.state)
        self.controller_label = simulation.pipeline.controller_label
        self.error = simulation.failure
        if self.error:
            self._update_switches()
        if simulation.debug:
            self.layers.add_step(step_index, simulation.debug)
            self.series.add_debug_values(step_index, simulation.debug.numbers)
        return True

    def abort_run(self, message: str, traceback: str = "") -> None:
        self.simulation.abort_run(message)
        self.error = self.simulation.failure = RunFailure(message, traceback)

    def interrupt_tracker(self) -> None:
        """Terminate an unresponsive tracker and record its stack trace."""
        runtime = self.simulation.runtime
        assert isinstance(runtime, SubprocessRuntime)
        self.abort_run("interrupted while processing a view", runtime.child.terminate_with_stack())

    def stop_tracker(self) -> None:
        if self.pending_state:
            self._is_stopped = True
            self.simulation.close()
