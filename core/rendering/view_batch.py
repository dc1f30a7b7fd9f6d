"""Many views of one size, as arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from vptz.core.geometry import Camera
from vptz.core.interfaces import ViewRequest

Selection = slice | np.ndarray  # of a batch's views


class ViewBatch(NamedTuple):
    """N views that one shader program draws."""

    frames: np.ndarray  # N frame indices
    poses: np.ndarray  # N x (pan, tilt, fov), in degrees
    size: tuple[int, int]  # width, height
    antialias: bool = False
    lighting: np.ndarray | None = None  # N x (gain, offset in levels) x (R, G, B)
    # For motion blur: view i is the mean over exposure_poses[i, : exposure_counts[i]].
    exposure_poses: np.ndarray | None = None
    exposure_counts: np.ndarray | None = None

    @classmethod
    def from_requests(cls, requests: Sequence[ViewRequest]) -> "ViewBatch":
        """The requests must have equal `get_batch_key` values."""
        size, antialias, has_blur = get_batch_key(requests[0])
        frames = np.array([request.frame for request in requests])
        pose_lists = [
            [(camera.pan, camera.tilt, camera.fov) for camera in exposure_cameras or (camera,)]
            for _, camera, _, exposure_cameras in requests
        ]
        poses = np.array([pose_list[0] for pose_list in pose_lists], float)
        if not has_blur:
            return cls(frames, poses, size, antialias)
        counts = [len(pose_list) for pose_list in pose_lists]
        padded_lists = [(pose_list * max(counts))[: max(counts)] for pose_list in pose_lists]
        return cls(frames, poses, size, antialias, None, np.array(padded_lists), np.array(counts))

    def select_views(self, selection: Selection) -> "ViewBatch":
        fields: list[Any] = [
            field[selection] if isinstance(field, np.ndarray) else field for field in self
        ]
        return ViewBatch(*fields)

    def get_only_camera(self) -> Camera | None:
        """Return the camera of a batch that has exactly one pose."""
        if len(self.poses) > 1 or self.exposure_poses is not None:
            return None
        pan, tilt, fov = self.poses[0].tolist()
        return Camera(pan, tilt, fov, *self.size)


def get_batch_key(request: ViewRequest) -> tuple[tuple[int, int], bool, bool]:
    """Return the size, and whether the view is antialiased and blurred."""
    size = request.camera.width, request.camera.height
    return size, bool(request.antialias), len(request.exposure_cameras) > 1
