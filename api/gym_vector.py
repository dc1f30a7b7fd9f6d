"""Many copies of the Gymnasium environment in one process, stepped and rendered as arrays."""

import math
import operator
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils.seeding import np_random
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from vptz import arguments, gym_observation
from vptz.core.errors import InputError
from vptz.core.simulation.camera_task import CameraTask, replace_runs
from vptz.core.simulation.task_catalog import EpisodeSpec
from vptz.gym_base import EnvironmentCore, Info, Observation
from vptz.gym_views import ObservationRenderer, ViewParameters

MAX_COPIES = 2**20


class CameraVectorEnv(VectorEnv):
    """`num_envs` copies of `CameraEnv`, with the results of `gymnasium.vector.SyncVectorEnv`.

    It renders in the calling process, so do not fork that process and use it in the child.

    Args:
        num_envs: The number of copies.
        autoreset_mode: When a copy whose episode has ended is reset: "NextStep", "SameStep",
            "Disabled", or a `gymnasium.vector.AutoresetMode`.
        max_episode_steps: If set, an episode is also truncated after this many steps.
        **options: The keywords of `CameraEnv`. The copies share one `cache_mb`.
    """

    metadata = {"render_modes": ["rgb_array"], "autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = "NextStep",
        max_episode_steps: int | None = None,
        **options: Any,
    ) -> None:
        self.num_envs = arguments.to_int("num_envs", num_envs)
        if not 1 <= self.num_envs <= MAX_COPIES:
            raise InputError(f"`num_envs` must be in [1, {MAX_COPIES}], got {num_envs}")
        try:
            self.autoreset_mode = AutoresetMode(autoreset_mode)
        except ValueError:
            raise InputError(
                '`autoreset_mode` must be "NextStep", "SameStep" or "Disabled", '
                f"got {autoreset_mode!r}"
            ) from None
        self._max_steps = math.inf
        if max_episode_steps is not None:
            self._max_steps = arguments.to_int("max_episode_steps", max_episode_steps)
            if self._max_steps < 1:
                raise InputError(f"`max_episode_steps` must be at least 1, got {max_episode_steps}")
        self._step_counts = np.zeros(self.num_envs, int)
        self._core = core = EnvironmentCore(**options)
        self._renderer = ObservationRenderer(core.render_settings)
        self.single_observation_space = core.observation_space
        self.single_action_space = core.actions.space
        self.observation_space = batch_space(core.observation_space, self.num_envs)
        self.action_space = batch_space(core.actions.space, self.num_envs)
        self.render_mode = core.render_mode
        self.metadata = self.metadata | {
            "render_fps": core.fps,
            "autoreset_mode": self.autoreset_mode,
        }
        self._generators: list[Any] = [None] * self.num_envs
        self._jitter = core.catalog.create_jitter_table(self.num_envs)
        self._task: CameraTask | None = None
        self._images: Any = None
        self._templates: Any = None

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Observation, Info]:
        """Start an episode in each copy.

        Args:
            seed: Copy `i` gets `seed + i`, or `seed[i]` from a list.
            options: `sequence` is as for `CameraEnv`. `reset_mask`, a boolean array, selects the
                copies to reset.

        Returns:
            The observations and `info`, as for `step`.
        """
        options, seeds = options or {}, self._list_seeds(seed)
        mask = np.asarray(options.get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool or not mask.any():
            raise InputError(f"`reset_mask` must be {self.num_envs} booleans, not all false")
        if self._task is None and not mask.all():
            raise gymnasium.error.ResetNeeded("the first reset must include every copy")
        sequence_indices = self._core.catalog.find_sequences(options.get("sequence"))
        super().reset(seed=seeds[0])
        indices = np.flatnonzero(mask)
        for index in indices.tolist():
            if seeds[index] is not None or self._generators[index] is None:
                self._generators[index], _ = np_random(seeds[index])
        task = self._reset_copies(indices, sequence_indices, [seeds[index] for index in indices])
        return self._observe_task(task), _build_info(task, mask)

    def step(self, actions: Any) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, Info]:
        """Step every copy.

        Args:
            actions: An element of `action_space`.

        Returns:
            The results of `CameraEnv.step`, each as an array by copy. For each key of `info`, the
            mask `_key` marks the copies that have it.
        """
        task, mode = self._task, self.autoreset_mode
        if task is None or (mode is AutoresetMode.DISABLED and self._get_ended_mask(task).any()):
            raise gymnasium.error.ResetNeeded("a copy has no episode in progress; call reset")
        was_over, all_copies = self._get_ended_mask(task), np.ones(self.num_envs, bool)
        rewards = task.apply_command(
            self._core.actions.compute_command(actions, task, self.action_space)
        )
        self._step_counts += 1
        truncated, final_entries = self._get_ended_mask(task) & ~was_over, {}
        rewards[was_over] = 0.0
        if mode is AutoresetMode.SAME_STEP and truncated.any():
            final_entries = self._build_final_entries(task, truncated)
        if (mask := truncated if mode is AutoresetMode.SAME_STEP else was_over).any():
            task = self._reset_copies(np.flatnonzero(mask), self._core.catalog.find_sequences(None))
        info = _build_info(task, all_copies) | final_entries
        return self._observe_task(task), rewards, ~all_copies, truncated, info

    def render(self) -> Any:
        """Return a tuple of copies of the last views, or None if `render_mode` is None."""
        return None if self._images is None else tuple(self._images.copy())

    def close_extras(self, **_: Any) -> None:
        """Release the OpenGL context, the frame cache and the decoders."""
        self._renderer.close()

    def _get_ended_mask(self, task: CameraTask) -> np.ndarray:
        return task.is_over | (self._step_counts >= self._max_steps)

    def _list_seeds(self, seed: Any) -> list[int | None]:
        if seed is None:
            return [None] * self.num_envs
        if not np.iterable(seed):
            first_seed = arguments.to_int("seed", seed)
            return list(range(first_seed, first_seed + self.num_envs))
        seed = list(seed)
        if len(seed) != self.num_envs:
            raise InputError(f"`seed` must be one integer or {self.num_envs}, got {len(seed)}")
        return [None if item is None else operator.index(item) for item in seed]

    def _reset_copies(
        self, indices: np.ndarray, sequence_indices: list[int], seeds: list[Any] | None = None
    ) -> CameraTask:
        """Each copy samples from its own generator, in the order of `CameraEnv.reset`."""
        core, catalog = self._core, self._core.catalog
        self._step_counts[indices] = 0
        while len(indices):
            specs = [
                catalog.sample_episode(self._generators[index], sequence_indices, seed)
                for index, seed in zip(indices.tolist(), seeds or repeat(None), strict=False)
            ]
            spec = EpisodeSpec(*map(np.array, zip(*specs, strict=True)))
            task = core.create_task(spec, catalog.create_timing(spec, self._jitter, indices))
            is_complete = len(indices) == self.num_envs
            self._task = task if is_complete else replace_runs(self._task, indices, task)
            if "template" in core.entry_names:
                templates = core.render_templates(task, self._renderer)
                self._templates = templates if is_complete else self._templates
                self._templates[indices] = templates
            # Jitter can drop every frame of a short sequence.
            indices, seeds = indices[task.is_over], None
        assert self._task
        return self._task

    def _observe_task(self, task: CameraTask) -> Observation:
        images = self._renderer.render_views(self._core.get_view_parameters(task))
        self._images = images.copy() if self.render_mode else None
        return self._core.build_observation(task, images, self._templates)

    def _build_final_entries(self, task: CameraTask, mask: np.ndarray) -> Info:
        """Return `final_obs` and `final_info` of the copies in `mask`, for a same-step reset."""
        indices, parameters = np.flatnonzero(mask), self._core.get_view_parameters(task)
        selected = ViewParameters(*(_select_copies(item, indices) for item in parameters))
        images = self._renderer.render_views(selected)
        entries = self._core.build_observation(task, images, self._templates)
        observations = np.full(self.num_envs, None, object)
        for index, image in zip(indices, images, strict=True):
            observations[index] = image
            if isinstance(entries, dict):
                row = {key: value[index].copy() for key, value in entries.items() if key != "image"}
                observations[index] = {"image": image, **row}
        return _add_masks(
            {"final_obs": (observations, mask), "final_info": (_build_info(task, mask), mask)}
        )


def _select_copies(values: Any, indices: np.ndarray) -> Any:
    if isinstance(values, tuple | list):
        return [_select_copies(item, indices) for item in values]
    return values[indices] if isinstance(values, np.ndarray) else values


def _build_info(task: CameraTask, mask: np.ndarray) -> Info:
    entries = gym_observation.build_info(task)
    entries = {key: (values, is_present & mask) for key, (values, is_present) in entries.items()}
    if (is_over := task.is_over & mask).any():
        metrics = {
            name: (values, is_over & ~np.isnan(values))
            for name, values in task.metrics.compute_values().items()
        }
        entries["metrics"] = _add_masks(metrics), is_over
    return _add_masks(entries)


def _add_masks(entries: dict[str, tuple[Any, np.ndarray]]) -> Info:
    """Follow Gymnasium: absent values are 0 or None, and a key that no copy has is omitted."""
    info = {}
    for key, (values, mask) in entries.items():
        if present_count := np.count_nonzero(mask):
            info[key], info[f"_{key}"] = values.copy(), mask.copy()
            if present_count < len(mask) and isinstance(values, np.ndarray):
                info[key][~mask] = None if values.dtype == object else 0
    return info
