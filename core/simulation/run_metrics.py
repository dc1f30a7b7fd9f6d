"""The metrics of a whole run."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence

import numpy as np

from vptz.core.geometry import Camera, Target
from vptz.core.metrics import EPSILON, aggregate_scores, compute_mean
from vptz.core.simulation.episode import Episode, EpisodeState, Step
from vptz.core.simulation.identity import IdentitySwitch, compute_identity_metrics

MIN_REVERSAL_SPEED = 0.5  # deg/s

Metrics = dict[str, float | None]


def compute_run_metrics(
    episode: Episode,
    steps: list[Step],
    failed_at: int | None = None,
    poses: np.ndarray | None = None,
    switches: Sequence[IdentitySwitch] | None = None,
) -> Metrics:
    """`failed_at` is the frame at which the run failed.

    `poses` is from `sample_poses`, and `switches` from `find_identity_switches`.
    """
    scores = [step.score for step in steps if step.score]
    processing_time = sum(step.output.processing_time for step in steps)
    poses = sample_poses(episode, steps) if poses is None else poses
    # A camera is smooth once its controller has crashed, so those frames are left out.
    controlled_poses = poses if failed_at is None else poses[poses[:, 0] <= failed_at]
    return {
        "steps": len(scores),
        **aggregate_scores(scores),
        **_compute_live_metrics(episode, steps, poses, failed_at),
        "fps": len(steps) / processing_time if processing_time else None,
        **compute_motion_metrics(controlled_poses[:, 1], controlled_poses[:, 2:4]),
        **compute_identity_metrics(episode, steps, failed_at, switches),
    }


def sample_poses(episode: Episode, steps: list[Step]) -> np.ndarray:
    """Return a row (frame, time, unwrapped pan, tilt, fov) for every frame of the episode."""
    frames = np.array(episode.frames)
    times = episode.timestamps[frames]
    trajectory = episode.build_trajectory(steps)
    return np.column_stack([frames, times, trajectory.sample_poses(times)])


def compute_motion_metrics(times: np.ndarray, angles: np.ndarray) -> Metrics:
    """Return the smoothness of `angles`, a row of (unwrapped pan, tilt) for each of `times`."""
    velocities = _differentiate_samples(times, angles, order=1)
    accelerations = _differentiate_samples(times, velocities, order=2)
    jerks = _differentiate_samples(times, accelerations, order=3)
    pan_rates = velocities[:, 0]
    directions = np.sign(pan_rates[np.abs(pan_rates) > MIN_REVERSAL_SPEED])
    reversal_count = np.count_nonzero(np.diff(directions))
    return {
        "rms_acceleration": _compute_rms_length(accelerations),
        "rms_jerk": _compute_rms_length(jerks),
        "reversal_rate": float(60 * reversal_count / np.ptp(times)) if len(pan_rates) else None,
    }


def _differentiate_samples(times: np.ndarray, values: np.ndarray, order: int) -> np.ndarray:
    """Return the divided-difference derivative of that `order`, from the previous order's."""
    return order * np.diff(values, axis=0) / (times[order:] - times[:-order])[:, None]


def _compute_rms_length(vectors: np.ndarray) -> float | None:
    return float(np.sqrt(np.square(vectors).sum(axis=1).mean())) if len(vectors) else None


def _compute_live_metrics(
    episode: Episode, steps: list[Step], poses: np.ndarray, failed_at: int | None
) -> Metrics:
    """These cover each annotated frame after the first, whether the tracker received it or not."""
    sequence, settings = episode.sequence, episode.settings
    frames = sequence.frames[1:]
    targets = [sequence.get_target_by_index(index + 1) for index in range(len(frames))]
    # Ground truth may continue past an episode that was cut short; its last pose then holds.
    true_poses = poses[np.minimum(frames, episode.last_frame) - sequence.first_frame, 2:]
    times = (episode.timestamps[frames] + EPSILON).tolist()
    if settings.profile.is_streaming:
        size = settings.width, settings.height
        cameras = (Camera(pan, tilt, fov, *size) for pan, tilt, fov in true_poses.tolist())
    else:
        view_times = [step.now for step in steps]
        view_cameras = [episode.initial_state.camera, *(step.camera for step in steps)]
        cameras = (view_cameras[bisect_right(view_times, time)] for time in times)
    is_lost = [
        not target.is_in_view(camera) for target, camera in zip(targets, cameras, strict=True)
    ]
    overlaps = list(_iter_live_overlaps(episode, steps, times, targets))
    if failed_at is not None:
        for index in range(int(frames.searchsorted(failed_at)), len(frames)):
            overlaps[index], is_lost[index] = 0.0, True
    return {
        "live_overlap": compute_mean(overlaps),
        "live_tf": compute_mean(is_lost),
        "framing_error_deg": compute_mean(_compute_framing_errors(true_poses, targets)),
    }


def _iter_live_overlaps(
    episode: Episode, steps: list[Step], times: list[float], targets: list[Target]
) -> Iterator[float]:
    """Score the newest output at each time, in the camera that took that output's view."""
    outputs: list[EpisodeState | Step] = [episode.initial_state, *steps]
    output_times = [step.now + step.processing_delay for step in steps]
    for time, target in zip(times, targets, strict=True):
        output = outputs[bisect_right(output_times, time)]
        true_box = target.project_box(output.camera)
        yield output.box.compute_overlap(true_box) if true_box else 0.0


def _compute_framing_errors(poses: np.ndarray, targets: list[Target]) -> list[float]:
    """Return the angle between the optical axis of each pose and its target's centre."""
    pan, tilt = np.radians(poses[:, :2]).T
    axes = np.column_stack([np.cos(tilt) * np.sin(pan), np.sin(tilt), np.cos(tilt) * np.cos(pan)])
    centres = np.array([target.centre for target in targets]).reshape(-1, 3)
    sines = np.linalg.norm(np.cross(axes, centres), axis=1)
    return np.degrees(np.arctan2(sines, (axes * centres).sum(axis=1))).tolist()
