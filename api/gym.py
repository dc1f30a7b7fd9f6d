"""The camera as a Gymnasium environment: `gymnasium.make("vptz.gym:vptz/Camera-v0")`."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import gymnasium

from vptz import arguments, gym_observation
from vptz.core.simulation.camera_task import CameraTask
from vptz.gym_base import EnvironmentCore, Info, Observation
from vptz.gym_vector import CameraVectorEnv as CameraVectorEnv
from vptz.gym_views import SubprocessObservationRenderer
from vptz.scenario import Source


class CameraEnv(gymnasium.Env):
    """The agent observes the view, and moves the camera to keep the target centred.

    Observation: the view, a uint8 array of shape (height, width, 3), in RGB order. With
    `observations`, it is a dict of the view, as `image`, and the entries that are listed there.

    Action: (right, up, zoom in), each in [-1, 1], where 1 turns by half of the field of view or
    halves it. Discrete actions 0 to 6 are stay, left, right, up, down, zoom in and zoom out. A
    velocity action is the pan, tilt and zoom rates, as fractions of the camera's maximum speeds.

    Reward: a sum over the annotated frames that the step spans. Each gives 1 minus the target's
    distance from the view's centre divided by half the diagonal, or 0 if it is out of view.

    Args:
        source: One source or several: paths, "demo", "suite", or open `Scenario` objects.
        sequences: Names of the sequences to sample from. Default: all.
        actions: The action space: "continuous", "discrete", or "velocity" on a streaming camera.
        stride: The magnitude of a discrete action, in (0, 1], in units of the continuous action.
        target_height: The desired height of the target as a fraction of the view's, in (0, 1].
            If set, the reward is scaled by the ratio of the smaller to the larger of the desired
            and the actual height.
        random_start: Whether `reset` samples the first frame too.
        comm_delay: The communication delay of each step, in seconds.
        processing_delay: The processing time charged for each step, in seconds.
        camera: A stop-and-go profile ("paper", "ideal", "conference", "dome"), a streaming
            profile ("ptzoptics-pt20x", "sony-evi-d100", "ip-dome"), or a TOML file.
        fov: The initial vertical field of view, in degrees. Default: 90, or the whole frame of
            flat video.
        size: The view's (width, height), in pixels. Default: (640, 480), or the frame size of
            flat video.
        antialias: Whether to supersample each view.
        render_mode: "rgb_array" or None.
        observations: Additional entries of the observation. "pose" is the (pan, tilt, fov) that
            the camera reports, "velocity" is its rates in the units of `Velocity`, and "template"
            is the target's box in the first view, as a 64x64 RGB image.
        randomize: A (low, high) by name, from which each episode samples uniformly. "latency",
            "speed" and "acceleration" multiply the camera's; a pixel is level * "gain" + "offset".
        cache_mb: The memory for frames that stay resident in textures, in megabytes.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 16}  # noqa: RUF012

    def __init__(
        self,
        source: Source | Iterable[Source] = "demo",
        sequences: str | Iterable[str] = (),
        actions: Literal["continuous", "discrete", "velocity"] = "continuous",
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
        randomize: Mapping[str, tuple[float, float]] | None = None,
        cache_mb: float = 1024,
    ) -> None:
        options = {key: value for key, value in locals().items() if key != "self"}
        self._core = core = EnvironmentCore(**options)
        self._renderer = SubprocessObservationRenderer(core.render_settings)
        self.observation_space, self.action_space = core.observation_space, core.actions.space
        self.render_mode, self.metadata = render_mode, self.metadata | {"render_fps": core.fps}
        self._task: CameraTask | None = None
        self._image: Any = None
        self._template: Any = None

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        """Start an episode, with the camera centred on the target.

        Args:
            seed: The seed for sampling the sequence and the first frame. It also seeds the latency
                jitter, as `evaluate`'s `seed` does.
            options: `{"sequence": name}` selects a sequence, by `name` or `scenario/name`.

        Returns:
            The observation and `info`, as for `step`.
        """
        super().reset(seed=seed)
        core, catalog = self._core, self._core.catalog
        sequence_indices = catalog.find_sequences((options or {}).get("sequence"))
        while True:
            spec = catalog.sample_episode(self.np_random, sequence_indices, seed)
            self._task = task = core.create_task(spec, catalog.create_timing(spec))
            if not task.is_over:
                break
            seed = None  # this jitter drops every frame of a short sequence
        if "template" in core.entry_names:
            self._template = core.render_templates(task, self._renderer)[0]
        return self._observe_task(task)

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, Info]:
        """Send a command to the camera, and advance to the next frame that it delivers.

        Args:
            action: An element of `action_space`.

        Returns:
            The observation, the reward, `terminated` (always False), `truncated` (True at the end
            of the sequence) and `info`. `info` has `scenario`, `sequence`, `frame`, `now` and the
            true `pose`; on annotated frames, `in_view` and `true_box`; and at the end, `metrics`.
        """
        task = self._task
        if task is None or task.is_over:
            raise gymnasium.error.ResetNeeded("no episode is in progress; call reset")
        command = self._core.actions.compute_command(action, task, self.action_space)
        reward = task.apply_command(command)
        observation, info = self._observe_task(task)
        if task.is_over:
            metrics = task.metrics.compute_values().items()
            info["metrics"] = {name: value for name, value in metrics if not math.isnan(value)}
        # The end of the sequence is a time limit, so the episode is truncated, never terminated.
        return observation, reward, False, task.is_over, info

    def render(self) -> Any:
        """Return a copy of the last view, or None if `render_mode` is None."""
        return None if self._image is None else self._image.copy()

    def close(self) -> None:
        """Terminate the rendering subprocess."""
        self._renderer.close()

    def _observe_task(self, task: CameraTask) -> tuple[Observation, Info]:
        [image] = self._renderer.render_views(self._core.get_view_parameters(task))
        self._image = image.copy() if self.render_mode else None
        entries = gym_observation.build_info(task).items()
        info = {key: value for key, (value, is_present) in entries if is_present}
        return self._core.build_observation(task, image, self._template), info


gymnasium.register(
    "vptz/Camera-v0", f"{__name__}:CameraEnv", vector_entry_point=f"{__name__}:CameraVectorEnv"
)
