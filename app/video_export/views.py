"""The view and the boxes of each frame of a clip."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from vptz.core.geometry import Box, Camera, Target
from vptz.core.interfaces import ViewRequest
from vptz.core.metrics import EPSILON
from vptz.core.results.network_run import NetworkEpisode
from vptz.core.simulation.episode import Episode, Step


class ClipView(NamedTuple):
    """The boxes are in the pixels of `request.camera`."""

    request: ViewRequest
    true_box: Box | None
    tracker_box: Box | None = None
    overlap: float | None = None
    is_lost: bool = False
    is_out_of_view: bool = False


def iter_clip_views(
    episode: Episode, steps: list[Step], frames: range, size: tuple[int, int]
) -> Iterator[ClipView]:
    """Yield a view of `size` for each of `frames`, with the run's vertical field of view."""
    settings = replace(episode.settings, width=size[0], height=size[1])
    resized_episode = Episode(episode.sequence, episode.timestamps, settings, episode.last_frame)
    if isinstance(episode, NetworkEpisode):
        resized_episode = NetworkEpisode(resized_episode, episode.commands)
    iter_views = _iter_streaming_views if settings.profile.is_streaming else _iter_step_views
    return iter_views(resized_episode, steps, frames)


def _iter_step_views(episode: Episode, steps: list[Step], frames: range) -> Iterator[ClipView]:
    """A stop-and-go camera has no image between steps, so each view lasts until the next."""
    settings, steps_by_frame = episode.settings, {step.frame: step for step in steps}
    view = ClipView(episode.get_view_request(episode.initial_state), episode.initial_state.box)
    for frame in frames:
        if step := steps_by_frame.get(frame):
            camera = replace(step.camera, width=settings.width, height=settings.height)
            score = step.score
            view = ClipView(
                ViewRequest(frame, camera, settings.antialias),
                true_box=_reproject_box(score.true_box if score else None, step.camera, camera),
                tracker_box=_reproject_box(step.box, step.camera, camera),
                overlap=score.overlap if score else None,
                is_lost=step.lost,
                is_out_of_view=score is not None and not score.in_view,
            )
        yield view


def _iter_streaming_views(episode: Episode, steps: list[Step], frames: range) -> Iterator[ClipView]:
    """Each frame has its true pose, and the newest box that was returned before its exposure."""
    output_times = [step.now + step.processing_delay for step in steps]
    for request in _iter_streaming_requests(episode, steps, frames):
        camera, target = request.camera, episode.sequence.get_target(request.frame)
        true_box = target.project_box(camera) if target else None
        output_count = bisect_right(output_times, episode.get_frame_time(request.frame) + EPSILON)
        step = steps[output_count - 1] if output_count else None
        box = _reproject_box(step.box, step.camera, camera) if step else None
        yield ClipView(
            request,
            true_box,
            box,
            overlap=box.compute_overlap(true_box) if box and true_box else None,
            is_lost=step is not None and step.lost,
            is_out_of_view=target is not None and not target.is_in_view(camera),
        )


def _iter_streaming_requests(
    episode: Episode, steps: list[Step], frames: range
) -> Iterator[ViewRequest]:
    # The trajectory is extended and trimmed per frame, because the cost of sampling the motion
    # blur is proportional to its length.
    trajectory, pending_steps = episode.build_trajectory([]), deque(steps)
    for frame in frames:
        time = episode.get_frame_time(frame)
        while pending_steps and pending_steps[0].command_time < time:
            step = pending_steps.popleft()
            if step.output.command:
                trajectory.apply_command(step.command_time, step.output.command)
        trajectory = trajectory.copy_since(time - episode.settings.profile.exposure_time)
        yield episode.get_view_request(
            episode.initial_state._replace(
                frame=frame, camera=trajectory.get_camera(time), trajectory=trajectory
            )
        )


def _reproject_box(box: Box | None, source: Camera, destination: Camera) -> Box | None:
    if box is None or source == destination:
        return box
    return Target.from_box(source, box).project_box(destination)
