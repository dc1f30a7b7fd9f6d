"""The true and commanded motion of a streaming run's camera, extended as its steps arrive."""

import math
from array import array
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from vptz.core.camera.simulated_device import DeviceCommand
from vptz.core.geometry import compute_angle, compute_unit_vector, wrap_pan
from vptz.core.interfaces import Velocity
from vptz.core.metrics import EPSILON
from vptz.core.simulation.episode import Episode, Step
from vptz.core.simulation.run_metrics import Metrics, compute_motion_metrics

POSE_COLUMNS = "pan", "tilt"
RATE_COLUMNS = "pan_rate", "tilt_rate"
FRAMING_ERROR = "framing_error_deg"
MOTION_COLUMNS = *POSE_COLUMNS, *RATE_COLUMNS, FRAMING_ERROR


class TimeSeries(NamedTuple):
    times: np.ndarray
    values: np.ndarray  # NaN where there is no value


class _Table:
    """Columns of floats, with one row per time."""

    def __init__(self) -> None:
        self.times = array("d")
        self._columns: dict[str, array] = defaultdict(lambda: array("d"))

    def append_row(self, time: float, values: dict[str, float]) -> None:
        self.times.append(time)
        for name in MOTION_COLUMNS:
            self._columns[name].append(values.get(name, math.nan))

    def get_series(self, name: str) -> TimeSeries:
        return TimeSeries(np.array(self.times), np.array(self._columns[name]))


class RunMotion:
    """Pan is unwrapped in every table, so that curves are continuous across the seam."""

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self.trajectory = episode.build_trajectory([])
        self.true = _Table()  # by frame
        self.target = _Table()  # by frame
        self.commanded = _Table()  # by command, at the time that the controller sent it
        self.has_velocity_commands = False
        self._target_pan = episode.initial_state.camera.pan

    def append_steps(self, steps: list[Step], end_time: float) -> None:
        """Apply the commands of `steps`, and sample the frames exposed up to `end_time`.

        No later step may begin before `end_time`.
        """
        for step in steps:
            self._append_command(step)
        episode = self._episode
        frames = episode.frames[len(self.true.times) :]
        frames = range(frames.start, min(frames.stop, episode.find_frame(end_time) + 1))
        if not frames:
            return
        times = episode.timestamps[frames.start : frames.stop]
        trajectory = self.trajectory.copy_since(times[0])  # sampling is linear in its length
        poses, rates = trajectory.sample_poses(times), trajectory.sample_velocities(times)
        samples = np.column_stack([times, poses[:, :2], rates[:, :2]]).tolist()
        for frame, (time, *values) in zip(frames, samples, strict=True):
            self._append_frame(frame, time, dict(zip(MOTION_COLUMNS, values, strict=False)))

    def append_device_commands(self, commands: list[DeviceCommand]) -> None:
        """Add rows to `commanded`, for commands that `trajectory` already includes."""
        values: dict[str, float] = {}
        true_pans = self.trajectory.sample_poses([command.time for command in commands])[:, 0]
        for command, true_pan in zip(commands, true_pans.tolist(), strict=True):
            is_velocity = command.kind == "velocity"
            self.has_velocity_commands |= is_velocity
            for name, rate_name, value in zip(
                POSE_COLUMNS, RATE_COLUMNS, command.values, strict=False
            ):
                if value is not None:
                    position = self._unwrap_pan(value, true_pan) if name == "pan" else value
                    values[name] = math.nan if is_velocity else position
                    values[rate_name] = value if is_velocity else math.nan
            self.commanded.append_row(command.time, values)

    def compute_metrics(self, end_time: float) -> Metrics:
        """Return the framing error and the smoothness metrics of the frames up to `end_time`."""
        times, errors = self.true.get_series(FRAMING_ERROR)
        frame_count = times.searchsorted(end_time + EPSILON, side="right")
        angles = np.column_stack([self.true.get_series(name).values for name in POSE_COLUMNS])
        errors = errors[1:frame_count]  # the first frame is not scored
        errors = errors[~np.isnan(errors)]
        return {
            FRAMING_ERROR: float(errors.mean()) if len(errors) else None,
            **compute_motion_metrics(times[:frame_count], angles[:frame_count]),
        }

    def _append_command(self, step: Step) -> None:
        if (command := step.output.command) is None:
            return
        self.trajectory.apply_command(step.command_time, command)
        if isinstance(command, Velocity):
            self.has_velocity_commands = True
            values = {"pan_rate": command.pan_rate, "tilt_rate": command.tilt_rate}
        else:
            true_pan = self.trajectory.copy_since(step.now).sample_poses([step.now])[0, 0]
            values = {"pan": self._unwrap_pan(command[0], true_pan), "tilt": command[1]}
        self.commanded.append_row(step.now + step.processing_delay, values)

    def _append_frame(self, frame: int, time: float, true_values: dict[str, float]) -> None:
        target_values = {}
        if target := self._episode.sequence.get_target(frame):
            pan, tilt = target.direction
            self._target_pan = self._unwrap_pan(pan, self._target_pan)
            target_values = {"pan": self._target_pan, "tilt": tilt}
            axis = compute_unit_vector(true_values["pan"], true_values["tilt"])
            true_values[FRAMING_ERROR] = compute_angle(axis, target.centre)
        self.true.append_row(time, true_values)
        self.target.append_row(time, target_values)

    def _unwrap_pan(self, pan: float, reference: float) -> float:
        """Return the equivalent of `pan` nearest to `reference`, unless pan has end stops."""
        if (profile := self._episode.settings.profile).pan_limits:
            return profile.to_axis_angle(wrap_pan(pan))
        return reference + wrap_pan(pan - reference)
