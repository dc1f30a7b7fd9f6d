"""When frames reach the tracker and commands reach the motors. See docs/conventions.md.

The formulas also accept arrays; `timing_batch.py` supplies the table lookups for a batch of runs.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from vptz.core.camera.kinematics import AXIS_NAMES, Trajectory
from vptz.core.camera.profile import CameraProfile
from vptz.core.elementwise import Values, get_namespace
from vptz.core.errors import InputError
from vptz.core.geometry import Camera, wrap_pan
from vptz.core.interfaces import Command, Velocity
from vptz.core.metrics import EPSILON

MAX_BLUR_SAMPLES = 48
VIDEO_STREAM, COMMAND_STREAM = 0, 1  # the random streams of the two latencies
MIN_BLUR_PIXELS = 0.05  # less motion than this during an exposure is not rendered


class CameraState(NamedTuple):
    """A frame that reaches the tracker at `now`, and the true pose at which it was exposed."""

    frame: int
    now: float
    camera: Camera
    # Streaming only: the motion from the previous step's frame on. It is never modified.
    trajectory: Trajectory | None = None


class Transition(NamedTuple):
    """The effect of one step on the camera."""

    state: CameraState
    command_time: float  # when the step's command reaches the motors
    motion_delay: float  # how long the tracker waits for the motors


def sample_exposure(
    trajectory: Trajectory, camera: Camera, end_time: float, duration: float
) -> tuple[Camera, ...]:
    """Sample an exposure that ends at the pose `camera`, about once per pixel of image motion."""
    return sample_exposures(trajectory, camera, end_time, duration)[1] if duration else ()


def sample_exposures(
    trajectory: Trajectory, camera: Camera, end_time: Values, duration: float
) -> tuple[Values, tuple[Camera, ...]]:
    """Return the sample count and the samples. In a batch, those past a run's count are padding."""
    xp, start_time = get_namespace(end_time), end_time - duration
    poses = [trajectory.get_pose(start_time + duration * index / 4) for index in range(5)]
    pan = tilt = zoom = 0.0
    for a, b in pairwise(poses):
        pan, tilt = pan + abs(b[0] - a[0]), tilt + abs(b[1] - a[1])
        zoom = zoom + abs(xp.log(b[2]) - xp.log(a[2]))
    pixels = (
        camera.focal * xp.hypot(xp.radians(pan), xp.radians(tilt))
        + math.hypot(*camera.centre) * zoom
    )
    count = xp.minimum(xp.ceil(pixels), MAX_BLUR_SAMPLES) * (pixels >= MIN_BLUR_PIXELS)
    fractions = ((index + 0.5) / xp.maximum(count, 1) for index in range(int(xp.max(count))))
    return count, tuple(trajectory.get_camera(start_time + duration * part) for part in fractions)


def quantize_pose(camera: Camera, resolution: float) -> Camera:
    """Round pan and tilt to a multiple of `resolution` degrees, unless it is 0."""
    if not resolution:
        return camera
    xp = get_namespace(camera.pan)
    pan, tilt = (xp.rint(angle / resolution) * resolution for angle in (camera.pan, camera.tilt))
    return replace(camera, pan=wrap_pan(pan), tilt=xp.clip(tilt, -90.0, 90.0))


def compute_end_time(timestamps: np.ndarray) -> float:
    """Return the time at which the last frame ends: it lasts as long as the one before it."""
    return float(2 * timestamps[-1] - timestamps[max(len(timestamps) - 2, 0)])


def draw_jitter(seed: int, stream: int, count: int) -> np.ndarray:
    """Return standard normal values, by frame, so that they do not depend on dropped frames."""
    return np.random.default_rng([seed, stream]).standard_normal(count)


class TimingModel(ABC):
    """The clock of one run over `frames`. It holds no mutable state."""

    def __init__(
        self,
        profile: CameraProfile,
        initial_camera: Camera,
        timestamps: np.ndarray,
        frames: range,
        comm_delay: float,
        seed: int,
    ) -> None:
        self.profile = profile
        self.initial_camera = initial_camera
        self.timestamps = timestamps
        self.frames = frames
        self.first_frame: Values = frames.start
        self.comm_delay = comm_delay
        self.seed = seed

    def get_frame_time(self, frame: int) -> float:
        """Return a frame's timestamp. The last frame lasts as long as the one before it."""
        timestamps = self.timestamps
        if frame < len(timestamps):
            return float(timestamps[frame])
        return compute_end_time(timestamps)

    def find_frame(self, time: float) -> int:
        """Return the newest frame at `time`, or the frame count once the video has ended."""
        frame_count = len(self.timestamps)
        if time + EPSILON >= self.get_frame_time(frame_count):
            return frame_count
        return int(self.timestamps.searchsorted(time + EPSILON, side="right")) - 1

    def get_reported_camera(self, state: CameraState) -> Camera:
        """Return the pose that the tracker is told."""
        return state.camera

    def list_exposure_cameras(self, state: CameraState) -> tuple[Camera, ...]:
        """Return the poses whose mean is the view, or nothing if there is no motion blur."""
        return ()

    @abstractmethod
    def create_initial_state(self) -> CameraState:
        """Return the state of the view that initialises the tracker."""

    @abstractmethod
    def apply_step(
        self, state: CameraState, processing_delay: float, command: Command | None
    ) -> Transition:
        """Process the view of `state` for `processing_delay` seconds, then send `command`."""

    @abstractmethod
    def build_trajectory(self, commands: Iterable[tuple[float, Command]]) -> Trajectory:
        """Return the whole run's motion, from each command and the time that it took effect."""


class StopAndGoTiming(TimingModel):
    """The camera of Chen et al. (2015): it gives no image while it moves, and delays add up."""

    def create_initial_state(self) -> CameraState:
        frame = self.first_frame
        return CameraState(frame, self.get_frame_time(frame), self.initial_camera)

    def apply_step(
        self, state: CameraState, processing_delay: float, command: Command | None
    ) -> Transition:
        camera = state.camera if command is None else self._get_goal(state.camera, command)
        motion_delay = self.profile.get_move_duration(state.camera, camera)
        delay = processing_delay + self.comm_delay
        xp, next_frame = get_namespace(state.now), state.frame + 1
        now = xp.maximum(state.now + (delay + motion_delay), self.get_frame_time(next_frame))
        frame = xp.maximum(self.find_frame(now), next_frame)
        return Transition(CameraState(frame, now, camera), state.now + delay, motion_delay)

    def build_trajectory(self, commands: Iterable[tuple[float, Command]]) -> Trajectory:
        camera = self.initial_camera
        trajectory = Trajectory(self.profile, camera, self.get_frame_time(self.first_frame))
        for time, command in commands:
            goal = self._get_goal(camera, command)
            self.append_move(trajectory, time, camera, goal)
            camera = goal
        return trajectory

    def append_move(self, trajectory: Trajectory, time: float, start: Camera, goal: Camera) -> None:
        """Add the motion from `start` to `goal`, which begins at `time`, to `trajectory`."""
        xp = get_namespace(time)
        changes = goal.pan != start.pan, goal.tilt != start.tilt, goal.fov != start.fov
        for axis_name, has_changed in zip(AXIS_NAMES, changes, strict=True):
            if xp.any(has_changed):
                end_time = trajectory.append_constant_speed_move(time, axis_name, goal)
                time = time if self.profile.axes_together else end_time

    def _get_goal(self, camera: Camera, command: Command) -> Camera:
        if isinstance(command, Velocity):
            raise InputError(
                f'camera {self.profile.name} has timing = "stop-and-go", which cannot execute '
                f'{command}; use a streaming camera, such as `camera="ip-dome"`'
            )
        return self.profile.clamp_pose(camera, command, self.initial_camera.fov)


class StreamingTiming(TimingModel):
    """An IP camera: every frame arrives, late, while the motors follow the latest command."""

    def create_initial_state(self) -> CameraState:
        trajectory = self.build_trajectory([])
        arrival_time = self._get_arrival_time(self.first_frame)
        return CameraState(self.first_frame, arrival_time, self.initial_camera, trajectory)

    def apply_step(
        self, state: CameraState, processing_delay: float, command: Command | None
    ) -> Transition:
        assert state.trajectory
        xp, end_time = get_namespace(state.now), state.now + processing_delay
        now = xp.maximum(end_time, self._get_arrival_time(state.frame + 1))
        frame = self._find_arrived_frame(state.frame + 1, now + EPSILON)
        exposure_end = self.get_frame_time(frame)
        command_time = xp.maximum(
            end_time + self._get_command_latency(state.frame), state.trajectory.last_command_time
        )
        history = max(self.profile.exposure_time, -self.profile.pose_time_offset)
        trajectory = state.trajectory.copy_since(self.get_frame_time(state.frame) - history)
        if command is not None:
            trajectory.apply_command(command_time, command)
        next_state = CameraState(frame, now, trajectory.get_camera(exposure_end), trajectory)
        return Transition(next_state, command_time, 0.0)

    def build_trajectory(self, commands: Iterable[tuple[float, Command]]) -> Trajectory:
        start_time = self.get_frame_time(self.first_frame)
        trajectory = Trajectory(self.profile, self.initial_camera, start_time)
        for time, command in commands:
            trajectory.apply_command(time, command)
        return trajectory

    def get_reported_camera(self, state: CameraState) -> Camera:
        camera, offset = state.camera, self.profile.pose_time_offset
        if offset and state.trajectory:
            camera = state.trajectory.get_camera(self.get_frame_time(state.frame) + offset)
        return quantize_pose(camera, self.profile.pose_resolution)

    def list_exposure_cameras(self, state: CameraState) -> tuple[Camera, ...]:
        if not state.trajectory:
            return ()
        end_time = self.get_frame_time(state.frame)
        return sample_exposure(state.trajectory, state.camera, end_time, self.profile.exposure_time)

    @cached_property
    def arrival_times(self) -> np.ndarray:
        """The time at which each of `frames` arrives, and the first frame after them."""
        frames = self.frames
        times = np.append(
            self.timestamps[frames.start : frames.stop], self.get_frame_time(frames.stop)
        )
        latencies = self._compute_video_latency(draw_jitter(self.seed, VIDEO_STREAM, len(times)))
        return np.maximum.accumulate(times + latencies)  # frames never overtake each other

    @cached_property
    def _command_latencies(self) -> np.ndarray:
        jitter = draw_jitter(self.seed, COMMAND_STREAM, len(self.frames) + 1)
        return self._compute_command_latency(jitter)

    def _compute_video_latency(self, jitter: np.ndarray) -> np.ndarray:
        mean = self.profile.video_latency + self.comm_delay
        return np.maximum(mean + self.profile.latency_jitter * jitter, 0.0)

    def _compute_command_latency(self, jitter: np.ndarray) -> np.ndarray:
        return np.maximum(self.profile.command_latency + self.profile.latency_jitter * jitter, 0.0)

    def _get_arrival_time(self, frame: Values) -> Values:
        return self.arrival_times.item(frame - self.first_frame)

    def _get_command_latency(self, frame: Values) -> Values:
        return self._command_latencies.item(frame - self.first_frame)

    def _find_arrived_frame(self, min_frame: Values, time: Values) -> Values:
        """Return the newest frame that has arrived at `time`, which `min_frame` has."""
        return self.first_frame + int(self.arrival_times.searchsorted(time, side="right")) - 1


TIMING_MODELS: dict[str, type[TimingModel]] = {
    "stop-and-go": StopAndGoTiming,
    "streaming": StreamingTiming,
}
