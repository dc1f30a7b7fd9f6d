"""The run of a network client, which sends commands to the camera but reports no boxes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from vptz.core.camera.kinematics import Trajectory
from vptz.core.camera.simulated_device import apply_device_command
from vptz.core.geometry import Camera
from vptz.core.metrics import METRICS
from vptz.core.results.command_log import LoggedCommand
from vptz.core.results.record import RunRecord, RunSpec, make_record
from vptz.core.runtime.messages import RunFailure
from vptz.core.simulation.episode import Episode, Step
from vptz.core.simulation.run_metrics import Metrics, compute_run_metrics

# Keys of a network run's metrics. They are measured, so a replay cannot recompute them.
FRAME_COUNT_KEYS = "sent_frames", "late_frames", "dropped_frames"


class NetworkEpisode(Episode):
    """An episode whose camera follows logged commands. Their times are those of the footage."""

    def __init__(self, episode: Episode, commands: Sequence[LoggedCommand]) -> None:
        super().__init__(episode.sequence, episode.timestamps, episode.settings, episode.last_frame)
        self.commands = commands

    def build_trajectory(self, steps: Iterable[Step]) -> Trajectory:
        motions = [command.motion for command in self.commands if command.motion]
        # Commands of the warm-up precede the first frame.
        times = [self.get_frame_time(self.frames.start), *(motion.time for motion in motions[:1])]
        trajectory = Trajectory(self.settings.profile, self.initial_state.camera, min(times))
        for motion in motions:
            apply_device_command(trajectory, motion)
        return trajectory


def attach_commands(episode: Episode, record: RunRecord) -> Episode:
    """Return `episode`, with the camera driven by the commands of `record` if it has a log."""
    return episode if record.commands is None else NetworkEpisode(episode, record.commands)


def make_network_record(
    spec: RunSpec,
    episode: NetworkEpisode,
    renderer: str,
    frame_counts: tuple[int, int, int],
    failure: RunFailure | None = None,
) -> RunRecord:
    """`frame_counts` are those of FRAME_COUNT_KEYS."""
    record = make_record(spec, episode, [], renderer, failure=failure)
    assert record.poses is not None
    metrics = compute_network_metrics(episode, record.poses, has_failed=bool(failure))
    metrics |= dict(zip(FRAME_COUNT_KEYS, frame_counts, strict=True))
    return replace(
        record,
        metadata=replace(record.metadata, metrics=metrics),
        commands=list(episode.commands),
        targets=sample_targets(episode, record.poses),
    )


def compute_network_metrics(episode: Episode, poses: np.ndarray, has_failed: bool) -> Metrics:
    """Box metrics are None. A failure is the camera's, not the client's, so it leaves no score."""
    metrics = compute_run_metrics(episode, [], poses=poses)
    return metrics | dict.fromkeys(METRICS if has_failed else ["live_overlap"])


def sample_targets(episode: Episode, poses: np.ndarray) -> np.ndarray:
    """Return a row (frame, pan, tilt, in_view) for the target in each annotated frame."""
    size, rows = (episode.settings.width, episode.settings.height), []
    for frame, _, pan, tilt, fov in poses.tolist():
        if target := episode.sequence.get_target(int(frame)):
            rows.append(
                (frame, *target.direction, target.is_in_view(Camera(pan, tilt, fov, *size)))
            )
    return np.array(rows, float)
