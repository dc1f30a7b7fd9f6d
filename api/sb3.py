"""The vector environment as a Stable-Baselines3 `VecEnv`. It needs `stable-baselines3`."""

import time
from typing import Any

import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv

from vptz.core.errors import InputError
from vptz.gym_base import Info
from vptz.gym_vector import CameraVectorEnv

_SPACE_NAMES = "observation_space", "action_space"


class CameraVecEnv(VecEnv):  # type: ignore[misc, unused-ignore]
    """`num_envs` copies of `CameraEnv`, with the results of `make_vec_env` on that class.

    A copy is reset in the step that ends its episode. That step's `info` has
    `terminal_observation`, `TimeLimit.truncated`, and the `episode` entry of a `Monitor`.

    Args:
        num_envs: The number of copies.
        **options: The keywords of `CameraEnv`.
    """

    def __init__(self, num_envs: int = 1, **options: Any) -> None:
        self.env = env = CameraVectorEnv(num_envs, "SameStep", **options)
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)
        self.metadata, self._start_time = env.metadata, time.time()
        self._returns, self._lengths = np.zeros(env.num_envs), np.zeros(env.num_envs, int)

    def reset(self) -> Any:
        if any(options != self._options[0] for options in self._options):
            raise InputError("`set_options` must give every copy the same options")
        observations, info = self.env.reset(seed=self._seeds, options=self._options[0])
        self._reset_seeds()
        self._reset_options()
        self.reset_infos = _split_info(info, self.num_envs)
        self._returns[:] = self._lengths[:] = 0
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Any, np.ndarray, np.ndarray, list[Info]]:
        observations, rewards, _, dones, info = self.env.step(self._actions)
        self._returns += rewards
        self._lengths += 1
        infos = _split_info(info, self.num_envs)
        for index in np.flatnonzero(dones):
            reset_info = self.reset_infos[index] = infos[index]
            infos[index] = reset_info.pop("final_info") | {
                "terminal_observation": reset_info.pop("final_obs"),
                "episode": {
                    "r": float(self._returns[index]),
                    "l": int(self._lengths[index]),
                    "t": time.time() - self._start_time,
                },
            }
        for copy_info, is_done in zip(infos, dones.tolist(), strict=True):
            copy_info["TimeLimit.truncated"] = is_done
        self._returns[dones] = self._lengths[dones] = 0
        return observations, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> Any:
        return list(self.env.render() or [None] * self.num_envs)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        """The copies share the vector environment's attributes, and each has the single spaces."""
        name = f"single_{attr_name}" if attr_name in _SPACE_NAMES else attr_name
        return [getattr(self.env, name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        raise NotImplementedError(f"cannot set {attr_name}: the copies are not separate objects")

    def env_method(self, method_name: str, *_: Any, **__: Any) -> list[Any]:
        raise NotImplementedError(f"cannot call {method_name}: the copies are not separate objects")

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        """It reports episodes as a `Monitor` does, and has no other wrapper."""
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]


def _split_info(info: Info, copy_count: int) -> list[Info]:
    """Convert Gymnasium's arrays and masks to a dict per copy."""
    infos: list[Info] = [{} for _ in range(copy_count)]
    for key, values in info.items():
        if not key.startswith("_"):
            if isinstance(values, dict):
                values = _split_info(values, copy_count)
            elif values.ndim == 1:
                values = values.tolist()
            for index in np.flatnonzero(info[f"_{key}"]).tolist():
                infos[index][key] = values[index]
    return infos
