"""Background subtraction. A PTZ camera only rotates, so a homography aligns any two views."""

import math

import cv2
import numpy as np

from vptz.core.geometry import Box, Camera, compute_dot_product
from vptz.trackers.common.image_ops import clip_to_image
from vptz.trackers.pursuit.sampling import ImagePyramid, PixelGrid, PyramidView, TangentBox

_KEYFRAME_COUNT = 3
_KEYFRAME_INTERVAL = 0.8  # seconds
_MAX_KEYFRAME_AGE = 4.0  # seconds; only one older keyframe is kept
_TARGET_MASK_SIZE = 1.4  # target sizes
_NOISE_LEVEL = 4.0  # grey levels
_FULL_DIFFERENCE = 10.5  # grey levels above the tolerance at which a pixel is foreground
_BRIGHTNESS_TOLERANCE, _GRADIENT_TOLERANCE = 0.06, 0.12  # fractions added to the noise level
_KERNEL_3X3 = np.ones((3, 3), np.uint8)
_SHAKE_CHECK_INTERVAL = 0.3  # seconds
_MOUNTED_CHECK_INTERVAL = 3.0  # seconds, initially, for a camera whose pose has changed
_RELIABILITY_INTERVAL, _MAX_RELIABILITY_PIXELS = 0.3, 6000  # seconds; 5 times that if steady
_UNRELIABLE_FRACTIONS = 0.25, 0.45  # of foreground in the view, at a reliability of 1 and 0
_MAX_FLOW_PIXELS = 40_000
_MIN_CORNERS, _MAX_CORNERS = 8, 48
_STATIC_FLOW = 0.15  # pixels; the camera is static if over 30% of the corners move less


class BackgroundModel:
    """A few earlier views (keyframes), whose spacing in time grows with their age.

    Keyframes are BGRA images, with alpha 0 where the target occluded the background.
    `reliability` falls from 1 to 0 when they do not match the view, as with a travelling camera.
    """

    def __init__(self, view: PyramidView, target: Box | None) -> None:
        self._keyframes: list[PyramidView] = []
        self._initial_camera = view.camera
        self.reliability, self._reliability_time = 1.0, -math.inf
        self._shake_end_time, self._check_time = view.time + 0.25, view.time
        self.update_keyframes(view, target)

    @property
    def may_shake(self) -> bool:
        """True initially and after detected shake, until a later check finds the camera static."""
        return self._check_time < self._shake_end_time

    def compensate_shake(self, view: PyramidView, target: TangentBox) -> np.ndarray | None:
        """Align the keyframes to `view` if a check is due. Return the matrix applied, if any."""
        interval = _SHAKE_CHECK_INTERVAL
        if view.camera != self._initial_camera and self.reliability > 0:
            static_time = self._check_time - self._shake_end_time
            interval = min(max(static_time, _MOUNTED_CHECK_INTERVAL), 5 * _MOUNTED_CHECK_INTERVAL)
        is_periodic = view.time > self._shake_end_time or self.reliability == 0
        if is_periodic and view.time < self._check_time + interval:
            return None
        self._check_time = view.time
        if not (keyframes := self._select_keyframes(view.camera)):
            return None
        matrix = _estimate_shake(keyframes[-1], view.pyramid, target.to_pixels(view.camera))
        if matrix is not None:
            self._shake_end_time = view.time + _MOUNTED_CHECK_INTERVAL
            for keyframe in self._keyframes:
                keyframe.pyramid.transform_directions(matrix)
        return matrix

    def measure_reliability(self, view: PyramidView, target: TangentBox) -> None:
        """Update `reliability` if it is due, from the foreground fraction away from `target`."""
        is_steady = self.reliability == 1 and not self.may_shake
        if view.time - self._reliability_time < _RELIABILITY_INTERVAL * (5 if is_steady else 1):
            return
        self._reliability_time = view.time
        image, grid = view.pyramid.get_level_within(_MAX_RELIABILITY_PIXELS)
        votes, coverage = self.compute_votes(image, grid, view.camera)
        mask = np.ones(votes.shape, np.uint8)
        _exclude_target(mask, target.to_pixels(view.camera), view.camera.width)
        fraction = cv2.mean(votes, mask)[0] / (cv2.mean(coverage, mask)[0] + 1)
        self.reliability = float(np.interp(fraction, _UNRELIABLE_FRACTIONS, (1, 0)))

    def update_keyframes(self, view: PyramidView, target: Box | None) -> None:
        """Store `view` if a keyframe is due, filling `target` from the latest keyframe."""
        keyframes = self._keyframes
        if keyframes and view.time - keyframes[-1].time < _KEYFRAME_INTERVAL:
            return
        image, grid = view.pyramid.get_level(0)
        image = cv2.cvtColor(image, cv2.COLOR_BGR2BGRA)
        if target is not None:
            scale = _TARGET_MASK_SIZE if keyframes else 1.1
            mask_box = Box.around(target.centre, target.w * scale + 2, target.h * scale + 2)
            x, y, w, h = clip_to_image(mask_box, image)
            sources = self._select_keyframes(view.camera)
            fill = sources[-1].resample_to(grid.crop_to(x, y, w, h)) if sources else 0
            image[y : y + h, x : x + w] = fill
        keyframes.append(PyramidView(ImagePyramid(image, grid), view.camera, view.time))
        if len(keyframes) > _KEYFRAME_COUNT:
            ages = [view.time - keyframe.time + _KEYFRAME_INTERVAL for keyframe in keyframes]
            ratios = [ages[i - 1] / ages[i + 1] for i in range(1, _KEYFRAME_COUNT)]
            del keyframes[0 if ages[1] > _MAX_KEYFRAME_AGE else 1 + ratios.index(min(ratios))]

    def compute_votes(
        self, image: np.ndarray, grid: PixelGrid, camera: Camera
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return per pixel 255 times the number of keyframes that differ, and that cover it."""
        grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        image = cv2.cvtColor(image, cv2.COLOR_BGR2BGRA)
        edges = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _KERNEL_3X3)
        tolerance = cv2.addWeighted(
            grey, _BRIGHTNESS_TOLERANCE, edges, _GRADIENT_TOLERANCE, _NOISE_LEVEL
        )
        votes, coverage = np.zeros((2, *grey.shape), np.float32)
        for keyframe in self._select_keyframes(camera):
            b, g, r, transparency = cv2.split(cv2.absdiff(image, keyframe.resample_to(grid)))
            valid = cv2.threshold(transparency, 4, 255, cv2.THRESH_BINARY_INV)[1]
            excess = cv2.subtract(cv2.max(cv2.max(b, g), r), tolerance)
            cv2.accumulate(cv2.convertScaleAbs(excess, alpha=255 / _FULL_DIFFERENCE), votes, valid)
            cv2.accumulate(valid, coverage)
        return votes, coverage

    def _select_keyframes(self, camera: Camera) -> list[ImagePyramid]:
        """Return the keyframes in front of `camera`; a homography would mirror the others."""
        forward = camera.axes[2]
        return [
            key.pyramid
            for key in self._keyframes
            if compute_dot_product(key.camera.axes[2], forward) > 0.2
        ]


def _exclude_target(mask: np.ndarray, target: Box | None, view_width: int) -> None:
    """Clear 1.5 times `target`, which is in view pixels, in the reduced `mask` of the view."""
    if target is not None:
        excluded = Box.around(target.centre, 1.5 * target.w, 1.5 * target.h)
        scale = mask.shape[1] / view_width
        x, y, w, h = clip_to_image(Box(*(value * scale for value in excluded)), mask)
        mask[y : y + h, x : x + w] = 0


def _estimate_shake(
    keyframe: ImagePyramid, current: ImagePyramid, target: Box | None
) -> np.ndarray | None:
    """Estimate camera motion that the pose does not report, by sparse optical flow.

    Returns the matrix from keyframe directions to current ones, or None if no motion is found.
    """
    image, grid = current.get_level_within(_MAX_FLOW_PIXELS)
    reference = keyframe.resample_to(grid)
    valid = cv2.threshold(cv2.extractChannel(reference, 3), 250, 255, cv2.THRESH_BINARY)[1]
    mask = cv2.erode(valid, np.ones((9, 9), np.uint8))
    _exclude_target(mask, target, current.get_level(0)[1].size[0])
    old, new = cv2.cvtColor(reference, cv2.COLOR_BGR2GRAY), cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    corners = cv2.goodFeaturesToTrack(old, _MAX_CORNERS, 0.01, max(grid.size) / 14, mask=mask)
    if corners is None or len(corners) < _MIN_CORNERS:
        return None
    moved, status, _ = cv2.calcOpticalFlowPyrLK(old, new, corners, None, winSize=(9, 9), maxLevel=2)
    corners, moved = corners[status > 0], moved[status > 0]
    if len(corners) < _MIN_CORNERS or np.mean(np.hypot(*(moved - corners).T) < _STATIC_FLOW) > 0.3:
        return None
    similarity, inliers = cv2.estimateAffinePartial2D(
        corners, moved, ransacReprojThreshold=0.7, maxIters=50
    )
    if similarity is None or inliers.sum() < max(_MIN_CORNERS, 0.4 * len(status)):
        return None
    return grid.to_world @ np.vstack([similarity, [0, 0, 1]]) @ grid.from_world
