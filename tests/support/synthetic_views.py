"""Views of a textured target on a textured background, for testing trackers without a renderer."""

import cv2
import numpy as np

from vptz.core.geometry import Box, Camera, Target
from vptz.core.interfaces import DebugLayers, View
from vptz.trackers.registry import parse_tracker_specs

REFERENCE_CAMERA = Camera(0, 0, 60, 320, 240)  # images and boxes are in this camera's pixels


def create_tracker(name, **arguments):
    (spec,) = parse_tracker_specs(name)
    return spec.load_factory()(**spec.arguments, **arguments)


def make_texture(width, height, seed, low=(60, 60, 60), high=(190, 190, 190)):
    noise = np.random.default_rng(seed).random((height // 5 + 2, width // 5 + 2, 1))
    coarse = (low + noise * np.subtract(high, low)).astype(np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def draw_target(box, contrast=30):
    """Return an image of a red target at the integer `box`, on a grey background."""
    size = REFERENCE_CAMERA.width, REFERENCE_CAMERA.height
    image = make_texture(*size, 0, (128 - contrast,) * 3, (128 + contrast,) * 3)
    x, y, w, h = box
    image[y : y + h, x : x + w] = make_texture(w, h, 1, (0, 0, 60), (120, 120, 255))
    return image


def make_view(image, camera=REFERENCE_CAMERA, time=0.0, debug=False):
    """Warp `image` from the reference camera to `camera`."""
    if camera != REFERENCE_CAMERA:
        half_pixel = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
        matrix = np.linalg.inv(half_pixel) @ REFERENCE_CAMERA.homography_to(camera) @ half_pixel
        size = camera.width, camera.height
        image = cv2.warpPerspective(image, matrix, size, borderMode=cv2.BORDER_REFLECT)
    return View(image.copy(), time, camera, debug=DebugLayers(debug))


def measure_overlaps(tracker, boxes, cameras=None):
    """Return the IoU on each frame after the first; 0 where the tracker returns None."""
    overlaps, cameras = [], cameras or [REFERENCE_CAMERA] * len(boxes)
    for frame, (box, camera) in enumerate(zip(boxes, cameras, strict=True)):
        view = make_view(draw_target(box), camera, frame / 16)
        ground_truth = Target.from_box(REFERENCE_CAMERA, Box(*box)).project_box(camera)
        if frame == 0:
            tracker.start(view, ground_truth)
        else:
            output = tracker.update(view)
            overlaps.append(0.0 if output is None else ground_truth.compute_overlap(Box(*output)))
    return overlaps
