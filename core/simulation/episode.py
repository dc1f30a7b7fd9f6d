"""The simulated clock and the scoring of steps, as a pure state machine.

It renders nothing and calls no tracker, so every interface that drives it gets the same numbers.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from vptz.core.camera.kinematics import Trajectory
from vptz.core.camera.timing_model import TIMING_MODELS, CameraState
from vptz.core.errors import InputError
from vptz.core.geometry import Box, Camera
from vptz.core.ground_truth import TargetSequence
from vptz.core.interfaces import TrackerOutput, ViewRequest
from vptz.core.metrics import StepScore, score_step
from vptz.core.simulation.settings import RunSettings


class EpisodeState(NamedTuple):
    """The view that the tracker receives next. `camera` is its true pose."""

    frame: int
    now: float
    camera: Camera
    box: Box  # the tracker's latest box
    trajectory: Trajectory | None = None  # see CameraState


@dataclass(frozen=True, slots=True)
class Step:
    frame: int
    now: float
    camera: Camera
    output: TrackerOutput
    box: Box  # the output's box, or the latest one while the target is lost
    processing_delay: float
    motion_delay: float
    score: StepScore | None  # None on a frame with no annotation
    command_time: float  # when `output.command` reaches the motors
    # None for a step loaded from a file; `Episode.replay_outputs` restores it.
    trajectory: Trajectory | None = field(default=None, compare=False)

    @property
    def lost(self) -> bool:
        return self.output.box is None


class Episode:
    """One sequence under one set of settings. It is immutable; any state can be revisited."""

    def __init__(
        self,
        sequence: TargetSequence,
        timestamps: np.ndarray,
        settings: RunSettings,
        last_frame: int | None = None,
        scenario_sequences: tuple[TargetSequence, ...] = (),
    ) -> None:
        """`last_frame` defaults to the last annotated frame.

        `scenario_sequences` are all of the scenario's, among which identity switches are counted.
        """
        self.scenario_sequences = scenario_sequences
        self.sequence = sequence
        self.timestamps = timestamps
        self.settings = settings
        self.last_frame = sequence.last_frame if last_frame is None else last_frame
        camera, self._initial_box = self._find_initial_view()
        self.timing = TIMING_MODELS[settings.profile.timing](
            settings.profile, camera, timestamps, self.frames, settings.comm_delay, settings.seed
        )

    @property
    def frames(self) -> range:
        return range(self.sequence.first_frame, self.last_frame + 1)

    @cached_property
    def initial_state(self) -> EpisodeState:
        """The view and the ground truth box that initialise the tracker."""
        return _add_box(self.timing.create_initial_state(), self._initial_box)

    def _find_initial_view(self) -> tuple[Camera, Box]:
        settings, target = self.settings, self.sequence.get_target_by_index(0)
        camera = Camera(0.0, 0.0, settings.fov, settings.width, settings.height)
        direction = target.direction if settings.centre_on_target else (0, 0)
        camera = settings.profile.clamp_pose(camera, direction)
        box = target.project_box(camera)
        if box is None:
            raise InputError(
                f"{self.sequence.name} starts behind camera {settings.profile.name}, outside its "
                "pan and tilt limits; choose another camera or sequence"
            )
        return camera, box

    def get_state_after_start(self) -> EpisodeState:
        """Return the state after `start`, whose processing time is not charged."""
        return self.advance_time(self.initial_state, 0.0)

    def get_view_request(self, state: EpisodeState | Step) -> ViewRequest:
        exposure_cameras = self.timing.list_exposure_cameras(_get_camera_state(state))
        return ViewRequest(state.frame, state.camera, self.settings.antialias, exposure_cameras)

    def get_reported_camera(self, state: EpisodeState | Step) -> Camera:
        """Return `view.camera`, which differs from the true pose by the profile's pose error."""
        return self.timing.get_reported_camera(_get_camera_state(state))

    def compute_step(self, state: EpisodeState, output: TrackerOutput) -> tuple[Step, EpisodeState]:
        """Score `output` on the view of `state`, and return the step and the next state.

        Raises InputError if the camera cannot execute that kind of command.
        """
        if output.box is not None and not (output.box.w > 0 and output.box.h > 0):
            output = output._replace(box=None)
        box = output.box or state.box
        processing_delay = self.settings.processing_delay
        if processing_delay == "measured":
            processing_delay = output.processing_time
        transition = self.timing.apply_step(
            _get_camera_state(state), processing_delay, output.command
        )
        target = self.sequence.get_target(state.frame)
        step = Step(
            frame=state.frame,
            now=state.now,
            camera=state.camera,
            output=output,
            box=box,
            processing_delay=processing_delay,
            motion_delay=transition.motion_delay,
            score=score_step(target, state.camera, box) if target else None,
            command_time=transition.command_time,
            trajectory=state.trajectory,
        )
        return step, _add_box(transition.state, box)

    def advance_time(self, state: EpisodeState, duration: float) -> EpisodeState:
        """Return the state after a step that takes `duration` seconds and sends no command."""
        transition = self.timing.apply_step(_get_camera_state(state), duration, None)
        return _add_box(transition.state, state.box)

    def is_over(self, state: EpisodeState) -> bool:
        return state.frame > self.last_frame

    def replay_outputs(self, outputs: list[TrackerOutput]) -> tuple[list[Step], EpisodeState]:
        """Return the steps that `outputs` produce, and the state after the last."""
        steps, state = [], self.get_state_after_start()
        for output in outputs:
            if self.is_over(state):
                break
            step, state = self.compute_step(state, output)
            steps.append(step)
        return steps, state

    def build_trajectory(self, steps: Iterable[Step]) -> Trajectory:
        """Return the camera's true motion under the commands of `steps`."""
        return self.timing.build_trajectory(
            (step.command_time, step.output.command) for step in steps if step.output.command
        )

    def get_frame_time(self, frame: int) -> float:
        return self.timing.get_frame_time(frame)

    def find_frame(self, time: float) -> int:
        return self.timing.find_frame(time)


def _get_camera_state(state: EpisodeState | Step) -> CameraState:
    return CameraState(state.frame, state.now, state.camera, state.trajectory)


def _add_box(state: CameraState, box: Box) -> EpisodeState:
    return EpisodeState(state.frame, state.now, state.camera, box, state.trajectory)
