"""The Gymnasium environment's observation space and its optional entries."""

import cv2
import numpy as np
from gymnasium import spaces

from vptz.core.elementwise import Values
from vptz.core.errors import InputError
from vptz.core.geometry import Box, Camera
from vptz.core.simulation.camera_task import CameraTask

TEMPLATE_SIDE = 64  # pixels


def create_space(
    image_shape: tuple[int, ...], entry_names: list[str], max_rates: np.ndarray
) -> spaces.Space:
    """Return the image's space, or a Dict of it and `entry_names` if there are any."""
    image_space = spaces.Box(0, 255, image_shape, np.uint8)
    pose_limits = np.array([[-180, -90, 0], [180, 90, 180]], np.float32)
    rate_limits = max_rates.astype(np.float32)
    entry_spaces: dict[str, spaces.Space] = {
        "pose": spaces.Box(pose_limits[0], pose_limits[1]),
        "velocity": spaces.Box(-rate_limits, rate_limits),
        "template": spaces.Box(0, 255, (TEMPLATE_SIDE, TEMPLATE_SIDE, 3), np.uint8),
    }
    for name in entry_names:
        if not (isinstance(name, str) and name in entry_spaces):
            raise InputError(
                f'`observations` may contain "pose", "velocity" and "template", got {name!r}'
            )
    if not entry_names:
        return image_space
    return spaces.Dict({"image": image_space, **{name: entry_spaces[name] for name in entry_names}})


def get_pose(camera: Camera) -> tuple[Values, Values, Values]:
    return camera.pan, camera.tilt, camera.fov


def stack_columns(columns: Values, dtype: type = float) -> np.ndarray:
    """Return a vector for one episode, or a row per episode for a batch."""
    return np.ascontiguousarray(np.array(columns, dtype).T)


def build_info(task: CameraTask) -> dict[str, tuple[Values, Values]]:
    """Return each entry of `info` except `metrics`, and whether it is present."""
    catalog, state, framing = task.catalog, task.state, task.framing
    info = {
        "scenario": (catalog.scenario_names[task.sequence_index], True),
        "sequence": (catalog.sequence_names[task.sequence_index], True),
        "frame": (state.frame, True),
        "now": (state.now, True),
        "pose": (stack_columns(get_pose(state.camera)), True),
        "in_view": (framing.in_view, framing.is_annotated),
        "true_box": (stack_columns(framing.true_box), framing.has_box),
    }
    return info | {key: (getattr(task.spec, key), True) for key in catalog.factor_ranges}


def crop_template(image: np.ndarray, box: Box) -> np.ndarray:
    """Return `box` scaled to a square. Pixels outside `image` are black."""
    size = TEMPLATE_SIDE, TEMPLATE_SIDE
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, box.get_warp_matrix(*size), size, flags=flags)
