"""Measures how long after the status the image shows a move."""

from typing import NamedTuple

import cv2
import numpy as np

from vptz.core.calibration.rig import MAX_LATENCY, CameraRig, DropoutError, Motion
from vptz.core.camera.device import AxisRates

FLOW_IMAGE_SIZE = 320, 320
MIN_POINT_COUNT = 8
MIN_SHIFT = 0.005  # of the image's width
MAX_DELAY_SPREAD = 0.05  # seconds, between the frames of one move


class ImageMotion(NamedTuple):
    latency: float
    shift_per_unit: float  # image widths per unit of position


def measure_image_motion(rig: CameraRig, target: np.ndarray, speed: AxisRates) -> ImageMotion:
    """Move to `target`, which must differ from the current position in one axis."""
    with rig.record_video(FLOW_IMAGE_SIZE) as video:
        motion = rig.move_to(target, speed)
    times, images = zip(*video, strict=True)
    axis = int(np.abs(motion.travel[:2]).argmax())
    shifts = np.cumsum([(0, 0), *map(_measure_flow, images, images[1:])], axis=0)
    shifts = shifts[:, axis] / images[0].shape[1]
    if abs(shifts[-1]) < MIN_SHIFT or not motion.travel[axis]:
        raise DropoutError("the image does not move with the camera; the stream may be frozen")
    latency = _estimate_delay(motion, axis, np.array(times), shifts / shifts[-1])
    # Otherwise the recording began or ended during the move, which would scale its progress.
    if latency > rig.video_latency:
        rig.video_latency = MAX_LATENCY
        raise DropoutError(f"the stream became {latency:.2f} s late")
    return ImageMotion(latency, abs(float(shifts[-1] / motion.travel[axis])))


def _measure_flow(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the median motion of corners, which ignores people and a text overlay."""
    points = cv2.goodFeaturesToTrack(first, 150, 0.003, 10)
    if points is not None:
        moved, is_found, _ = cv2.calcOpticalFlowPyrLK(first, second, points, points.copy())
        if is_found.sum() >= MIN_POINT_COUNT:
            return np.median((moved - points)[is_found.astype(bool)], axis=0)
    raise DropoutError("the image has too little detail; point the camera at a textured scene")


def _estimate_delay(motion: Motion, axis: int, times: np.ndarray, progress: np.ndarray) -> float:
    """Return the median time from a fraction of the move in the status to that in the image."""
    reported = (motion.positions[:, axis] - motion.positions[0, axis]) / motion.travel[axis]
    is_new = np.diff(np.maximum.accumulate(reported), prepend=-1) > 0
    is_moving = (progress > 0.15) & (progress < 0.85)
    delays = times[is_moving] - np.interp(
        progress[is_moving], reported[is_new], motion.times[is_new]
    )
    if not len(delays) or np.median(np.abs(delays - np.median(delays))) > MAX_DELAY_SPREAD:
        raise DropoutError("the image's motion does not match the reported position")
    return float(np.median(delays))
