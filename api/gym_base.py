"""What the single and the vector environment share. Each method takes one episode or a batch."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from vptz import arguments, gym_observation, gym_task
from vptz.core.camera.timing_model import TimingModel
from vptz.core.evaluation.selection import select_sequences
from vptz.core.geometry import Box
from vptz.core.simulation.camera_task import CameraTask
from vptz.core.simulation.task_catalog import EpisodeCatalog, EpisodeSpec
from vptz.gym_observation import get_pose, stack_columns
from vptz.gym_views import (
    ObservationRenderer,
    RenderSettings,
    SubprocessObservationRenderer,
    ViewParameters,
)
from vptz.scenario import Source, open_sources

Observation = np.ndarray | dict[str, np.ndarray]
Info = dict[str, Any]


class EnvironmentCore:
    """The validated options of `CameraEnv`, which documents them. It holds no episode."""

    def __init__(
        self,
        source: Source | Iterable[Source] = "demo",
        sequences: str | Iterable[str] = (),
        actions: str = "continuous",
        stride: float = 0.1,
        target_height: float | None = None,
        random_start: bool = False,
        comm_delay: float = 0.0,
        processing_delay: float = 0.0,
        camera: arguments.PathLike = "paper",
        fov: float | None = None,
        size: tuple[int, int] | None = None,
        antialias: bool = False,
        render_mode: str | None = None,
        observations: str | Iterable[str] = (),
        randomize: Any = None,
        cache_mb: float = 1024,
    ) -> None:
        if target_height is not None:
            target_height = gym_task.validate_fraction("target_height", target_height)
        self._target_height, self.render_mode = target_height, render_mode
        processing_delay = arguments.to_float("processing_delay", processing_delay)
        options = arguments.create_run_options(
            camera, fov, size, comm_delay, processing_delay, antialias
        )
        self.actions = gym_task.ActionDecoder(actions, stride, options.profile)
        factor_ranges = gym_task.validate_factor_ranges(randomize)
        cache_bytes = gym_task.validate_cache_size(cache_mb)
        selection = select_sequences(open_sources(source), arguments.to_list(sequences), ())
        self.catalog = catalog = EpisodeCatalog(selection, options, random_start, factor_ranges)
        size = catalog.settings.width, catalog.settings.height
        self.render_settings = RenderSettings(
            catalog.scenarios, catalog.frame_ranges, size, options.antialias, cache_bytes
        )
        self.entry_names = arguments.to_list(observations)
        self._has_lighting = "gain" in factor_ranges or "offset" in factor_ranges
        self._rate_limits = self.actions.max_rates * max(1, *factor_ranges.get("speed", (1,)))
        self.observation_space = gym_observation.create_space(
            (*size[::-1], 3), self.entry_names, self._rate_limits
        )
        timestamps = catalog.scenarios[0].frame_source.timestamps
        self.fps = max(round((len(timestamps) - 1) / (timestamps[-1] or 1)), 1)

    def create_task(self, spec: EpisodeSpec, timing: TimingModel) -> CameraTask:
        return CameraTask(self.catalog, spec, timing, self._target_height)

    def get_view_parameters(self, task: CameraTask) -> ViewParameters:
        state, (count, cameras) = task.state, task.sample_exposures()
        pose, poses = get_pose(state.camera), [get_pose(camera) for camera in cameras]
        lighting = self._get_lighting(task)
        return ViewParameters(task.scenario_index, state.frame, pose, lighting, count, poses)

    def render_templates(
        self, task: CameraTask, renderer: ObservationRenderer | SubprocessObservationRenderer
    ) -> np.ndarray:
        """Return the target's box in the first view of each episode, as N square images."""
        frame, camera = task.timing.first_frame, task.timing.initial_camera
        images = renderer.render_views(
            ViewParameters(task.scenario_index, frame, get_pose(camera), self._get_lighting(task))
        )
        box, _ = self.catalog.get_target(task.spec.row).fit_box(camera)
        boxes = map(Box._make, stack_columns(box).reshape(-1, 4).tolist())
        return np.array(list(map(gym_observation.crop_template, images, boxes)))

    def build_observation(self, task: CameraTask, image: np.ndarray, template: Any) -> Observation:
        if not self.entry_names:
            return image
        observation = {"image": image}
        if "pose" in self.entry_names:
            observation["pose"] = stack_columns(get_pose(task.get_reported_camera()), np.float32)
        if "velocity" in self.entry_names:
            rates, limits = stack_columns(task.get_reported_velocities()), self._rate_limits
            observation["velocity"] = rates.clip(-limits, limits).astype(np.float32)
        if "template" in self.entry_names:
            observation["template"] = template.copy()
        return observation

    def _get_lighting(self, task: CameraTask) -> tuple[Any, Any] | None:
        return (task.spec.gain, task.spec.offset) if self._has_lighting else None
