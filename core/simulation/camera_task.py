"""The task of keeping a target centred: the clock, the reward and the metrics of its episodes.

One `CameraTask` of floats is an episode, and one of arrays is a batch, through the same code.
"""

import math
from typing import Any, NamedTuple, TypeVar

import numpy as np

from vptz.core.camera.timing_model import StopAndGoTiming, TimingModel, sample_exposures
from vptz.core.elementwise import Values, get_namespace
from vptz.core.geometry import (
    Box,
    Camera,
    Target,
    compute_angle,
    compute_unit_vector,
    project_to_image,
)
from vptz.core.interfaces import Command
from vptz.core.metrics import EPSILON
from vptz.core.simulation.task_catalog import EpisodeCatalog, EpisodeSpec
from vptz.core.simulation.task_metrics import RunningMetrics

T = TypeVar("T")


class Framing(NamedTuple):
    """The target in the observed view. The flags are false on a frame with no annotation."""

    is_annotated: Values
    in_view: Values
    has_box: Values
    true_box: Box


class CameraTask:
    """An episode at its first observation. Once `is_over`, `state` is that of the last frame.

    With `target_height`, the reward also depends on the target's height as a fraction of the view.
    """

    def __init__(
        self,
        catalog: EpisodeCatalog,
        spec: EpisodeSpec,
        timing: TimingModel,
        target_height: float | None,
    ) -> None:
        self.catalog, self.spec, self.timing = catalog, spec, timing
        self._target_height, take = target_height, get_namespace(spec.row).take
        self.sequence_index = take(catalog.sequence_indices, spec.row)
        self.scenario_index = take(catalog.scenario_indices, self.sequence_index)
        self._last_frame = take(catalog.last_frames, self.sequence_index)
        self._row_offset = spec.row - timing.first_frame
        self.state = timing.create_initial_state()
        self._trajectory = self.state.trajectory or timing.build_trajectory([])
        first_time = timing.get_frame_time(timing.first_frame)
        self.metrics = RunningMetrics(*self._trajectory.get_angles(first_time))
        self._advance_clock(0.0, None)

    def apply_command(self, command: Command) -> Values:
        """Advance to the next frame that the camera delivers, and return the reward.

        The reward sums over the annotated frames after the previous observation, so each frame
        of an episode counts once, however many steps span it.
        """
        return self._advance_clock(self.catalog.settings.processing_delay, command)

    def get_reported_camera(self) -> Camera:
        return self.timing.get_reported_camera(self.state)

    def get_reported_velocities(self) -> list[Values]:
        """Return the motors' rates at the time of the reported pose."""
        state = self.state
        if state.trajectory is None:  # a stop-and-go camera is at rest in every view
            return [state.now * 0.0] * 3
        time = self.timing.get_frame_time(state.frame) + self.timing.profile.pose_time_offset
        return state.trajectory.get_velocities(time)

    def sample_exposures(self) -> tuple[Values, tuple[Camera, ...]]:
        """Return the count and the poses of the samples of motion blur, if there is any."""
        state, duration = self.state, self.timing.profile.exposure_time
        if not (state.trajectory and duration):
            return 0, ()
        end_time = self.timing.get_frame_time(state.frame)
        return sample_exposures(state.trajectory, state.camera, end_time, duration)

    def _advance_clock(self, processing_delay: Any, command: Command | None) -> Values:
        timing, previous = self.timing, self.state
        xp = get_namespace(previous.now)
        state, command_time, _ = timing.apply_step(previous, processing_delay, command)
        self.is_over = state.frame > self._last_frame
        is_observed = xp.logical_not(self.is_over)
        if state.trajectory:
            self._trajectory = state.trajectory
        elif command is not None:
            assert isinstance(timing, StopAndGoTiming)
            self._trajectory = self._trajectory.copy_since(timing.get_frame_time(previous.frame))
            timing.append_move(self._trajectory, command_time, previous.camera, state.camera)
        if xp.any(self.is_over):
            state = state._replace(frame=xp.minimum(state.frame, self._last_frame))
            if state.trajectory:
                last_camera = state.trajectory.get_camera(timing.get_frame_time(state.frame))
                state = state._replace(camera=last_camera)
        self.state = state
        in_view, observed_reward = self._score_observation(is_observed)

        # A stop-and-go camera's new pose counts only from its observation, as in `live_tf`.
        reward, frame = observed_reward * is_observed, previous.frame
        while xp.any(is_active := frame < state.frame):
            frame = frame + is_active
            time, row = timing.get_frame_time(frame), self._row_offset + frame
            pan, tilt = self._trajectory.get_angles(time)
            self.metrics.add_pose(timing, frame, pan, tilt, is_active)
            is_scored = is_active & xp.take(self.catalog.is_annotated, row)
            target = self.catalog.get_target(row, self._target_height is not None)
            error = compute_angle(compute_unit_vector(pan, tilt), target.centre)
            self.metrics.add_sample("framing_error_deg", error, is_scored)

            is_skipped = (frame < state.frame) | self.is_over
            is_stale = is_skipped if state.trajectory else is_skipped | (state.now > time + EPSILON)
            live_in_view = in_view
            if xp.any(is_stale & is_scored):
                camera = state.trajectory.get_camera(time) if state.trajectory else previous.camera
                stale_in_view, distance = _locate_target(target, camera)
                box = target.fit_box(camera) if self._target_height else None
                frame_reward = self._compute_reward(camera, distance, box)
                reward = reward + frame_reward * (stale_in_view & is_skipped & is_scored)
                live_in_view = xp.where(is_stale, stale_in_view, in_view)
            self.metrics.add_sample("live_tf", xp.logical_not(live_in_view), is_scored)
        return reward

    def _score_observation(self, is_observed: Values) -> tuple[Values, Values]:
        """Update `framing` and the step metrics. Return `in_view` and the frame's reward."""
        camera, row = self.state.camera, self._row_offset + self.state.frame
        xp, target = get_namespace(row), self.catalog.get_target(row)
        is_annotated = xp.take(self.catalog.is_annotated, row)
        in_view, distance = _locate_target(target, camera)
        box, has_box = target.fit_box(camera)
        in_view = in_view & is_annotated
        self.framing = Framing(is_annotated, in_view, has_box & is_annotated, box)
        weight, metrics = in_view & is_observed, self.metrics
        metrics.add_sample("tf", xp.logical_not(in_view), is_annotated & is_observed)
        metrics.add_sample("tce", distance, weight)
        metrics.add_sample("tce_deg", compute_angle(camera.axes[2], target.centre), weight)
        metrics.add_sample("target_px", box.h, weight & has_box)
        return in_view, self._compute_reward(camera, distance, (box, has_box)) * in_view

    def _compute_reward(self, camera: Camera, distance: Values, fitted_box: Any) -> Values:
        """Return one frame's reward for a target in view. `fitted_box` is from `fit_box`."""
        reward = 1 - distance / math.hypot(*camera.centre)
        if self._target_height is None:
            return reward
        xp, (box, has_box) = get_namespace(distance), fitted_box
        desired, height = self._target_height * camera.height, box.h * has_box
        return reward * xp.minimum(desired, height) / xp.maximum(desired, height)


def _locate_target(target: Target, camera: Camera) -> tuple[Values, Values]:
    """Return whether the target's centre is in view, and its pixel distance from the centre."""
    x, y, is_in_front = project_to_image(camera, target.centre)
    distance = get_namespace(x).hypot(x - camera.width / 2, y - camera.height / 2)
    return is_in_front & camera.contains_pixel((x, y)), distance


def replace_runs(batch: T, indices: np.ndarray, replacement: Any) -> T:
    """Return a copy of `batch` with the runs at `indices` taken from the batch `replacement`.

    The last axis of each array in them is by run, except in the objects that both share.
    """
    results: dict[tuple[int, int], Any] = {}  # an object with several references is merged once

    def merge_values(old: Any, new: Any) -> Any:
        if old is new or isinstance(old, (int, float)):
            return old
        if (key := (id(old), id(new))) not in results:
            results[key] = create_merged_value(old, new)
        return results[key]

    def create_merged_value(old: Any, new: Any) -> Any:
        result: Any
        if type(old) is np.ndarray:
            result = old.copy()
            result[indices if old.ndim == 1 else (..., indices)] = new
        elif isinstance(old, tuple | list):
            result = getattr(old, "_make", type(old))(map(merge_values, old, new))
        elif isinstance(old, dict):  # this drops a cached property that only `old` has
            result = {key: merge_values(old[key], new[key]) for key in old if key in new}
        else:
            result = object.__new__(type(old))
            vars(result).update(create_merged_value(vars(old), vars(new)))
        return result

    merged_batch = merge_values(batch, replacement)
    results.clear()  # the closures form a reference cycle, which would keep the arrays alive
    return merged_batch
