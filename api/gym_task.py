"""The options, spaces and actions that the single and the vector environment share."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from vptz import arguments
from vptz.core.camera.kinematics import compute_zoom_speed
from vptz.core.camera.profile import CameraProfile
from vptz.core.elementwise import Values
from vptz.core.errors import InputError
from vptz.core.interfaces import Command, Velocity
from vptz.core.simulation.camera_task import CameraTask
from vptz.core.simulation.task_catalog import NEUTRAL_FACTORS

# Stay, left, right, up, down, zoom in, zoom out.
DISCRETE_MOVES = np.array(
    [[0, 0, 0], [-1, 0, 0], [1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]]
)
# The pan, tilt and zoom rates of a velocity action of 1 on an axis that has no speed limit.
UNLIMITED_AXIS_RATES = 360.0, 360.0, 1.0
FACTOR_LIMITS = {
    "latency": (0, 100),
    "speed": (0.01, 100),
    "acceleration": (0.01, 100),
    "gain": (0, 100),
    "offset": (-255, 255),
}


class ActionDecoder:
    """Converts actions of the kind `actions` to commands for a camera with `profile`."""

    def __init__(self, actions: str, stride: float, profile: CameraProfile) -> None:
        if actions not in ("continuous", "discrete", "velocity"):
            raise InputError(
                f'`actions` must be "continuous", "discrete" or "velocity", got {actions!r}'
            )
        if actions == "velocity" and not profile.is_streaming:
            raise InputError(
                f'`actions="velocity"` needs a streaming camera, such as `camera="ip-dome"`, but '
                f'camera {profile.name} has timing = "{profile.timing}"'
            )
        self._actions, self._stride = actions, validate_fraction("stride", stride)
        rates = np.array([profile.pan_speed, profile.tilt_speed, compute_zoom_speed(profile)])
        self.max_rates = np.where(np.isfinite(rates), rates, UNLIMITED_AXIS_RATES)
        self.space: spaces.Space = (
            spaces.Discrete(len(DISCRETE_MOVES))
            if actions == "discrete"
            else spaces.Box(-1, 1, (3,))
        )

    def compute_command(self, action: Any, task: CameraTask, space: spaces.Space) -> Command:
        """`action` is in `space`, which is `self.space` or a batch of it.

        A move of 1 turns by half of the field of view, or zooms by a factor of two.
        """
        move = self._decode_action(action, space)
        if self._actions == "velocity":
            return Velocity(*_split_axes(move * self.max_rates))
        (right, up, zoom), camera = _split_axes(move), task.get_reported_camera()
        return (
            camera.pan + right * camera.hfov / 2,
            camera.tilt + up * camera.fov / 2,
            camera.fov / 2**zoom,
        )

    def _decode_action(self, action: Any, space: spaces.Space) -> np.ndarray:
        """Return (right, up, zoom in) on the last axis, each in [-1, 1]."""
        move = np.asarray(action)
        if move.shape == space.shape and self._actions == "discrete":
            if move.dtype.kind in "iu" and ((move >= 0) & (move < len(DISCRETE_MOVES))).all():
                return DISCRETE_MOVES[move] * self._stride
        elif move.shape == space.shape and move.dtype.kind in "fiu" and np.isfinite(move).all():
            return np.minimum(np.maximum(move, -1, dtype=float), 1)
        space_text, action_text = (" ".join(repr(value).split()) for value in (space, action))
        raise InputError(f"`action` must be in {space_text[:200]}, got {action_text[:200]}")


def _split_axes(values: np.ndarray) -> Values:
    return values.tolist() if values.ndim == 1 else np.ascontiguousarray(values.T)


def validate_fraction(name: str, value: Any) -> float:
    if not 0 < (fraction := arguments.to_float(name, value)) <= 1:
        raise InputError(f"`{name}` must be in (0, 1], got {value}")
    return fraction


def validate_cache_size(cache_mb: Any) -> int:
    """Return the budget in bytes."""
    if not 0 <= (megabytes := arguments.to_float("cache_mb", cache_mb)) < math.inf:
        raise InputError(f"`cache_mb` must be finite and at least 0, got {cache_mb}")
    return int(megabytes * 1e6)


def validate_factor_ranges(randomize: Any) -> dict[str, tuple[float, float]]:
    if randomize is None:
        return {}
    if not (isinstance(randomize, Mapping) and set(randomize) <= set(NEUTRAL_FACTORS)):
        raise InputError(
            f"`randomize` must be a dict of (low, high) whose keys are among "
            f"{', '.join(NEUTRAL_FACTORS)}, got {randomize!r}"
        )
    ranges = {}
    for key, value in randomize.items():
        name, (minimum, maximum) = f"randomize[{key!r}]", FACTOR_LIMITS[key]
        items = value if isinstance(value, Iterable) else ()
        bounds = [arguments.to_float(name, bound) for bound in items]
        if len(bounds) != 2 or not minimum <= bounds[0] <= bounds[1] <= maximum:
            raise InputError(
                f"`{name}` must be (low, high) within {minimum:g} and {maximum:g}, got {value!r}"
            )
        ranges[key] = bounds[0], bounds[1]
    return ranges
