"""An optical flow tracker with camera motion compensation.

vptz evaluate demo --tracker examples/flow_tracker.py:Flow
"""

import cv2
import numpy as np


class Flow:
    """Moves the box by the median flow of a grid of points inside it."""

    def __init__(self, grid: int = 6, tolerance: float = 1.5):
        self.grid, self.tolerance = grid, tolerance

    def start(self, view, box):
        self.grey = cv2.cvtColor(view.image, cv2.COLOR_BGR2GRAY)
        self.camera, self.box = view.camera, box

    def update(self, view):
        x, y, w, h = self.box
        centre = view.camera.to_pixel(*self.camera.to_direction(x + w / 2, y + h / 2))
        if centre is None:
            return None
        zoom = view.camera.focal / self.camera.focal
        size = np.array([w, h]) * zoom

        # Warp the previous image into the current view, so that only object motion remains.
        grey = cv2.cvtColor(view.image, cv2.COLOR_BGR2GRAY)
        # Pixel centres are at integer coordinates in OpenCV, and at half-integers in vptz.
        pixel_offset = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
        homography = self.camera.homography_to(view.camera)
        homography = np.linalg.inv(pixel_offset) @ homography @ pixel_offset
        warped = cv2.warpPerspective(self.grey, homography, grey.shape[::-1])

        offsets = np.linspace(-0.3, 0.3, self.grid)
        points = np.float32([centre + size * (u, v) for u in offsets for v in offsets])
        forward, status, _ = cv2.calcOpticalFlowPyrLK(warped, grey, points, None, winSize=(11, 11))
        backward, _, _ = cv2.calcOpticalFlowPyrLK(grey, warped, forward, None, winSize=(11, 11))
        valid = (status.ravel() == 1) & (np.linalg.norm(backward - points, axis=1) < self.tolerance)
        self.confidence = valid.mean()
        view.debug.points("tracked points", forward[valid])
        if valid.sum() < 3:
            return None

        corner = centre + np.median((forward - points)[valid], axis=0) - size / 2
        self.grey, self.camera, self.box = grey, view.camera, (*corner, *size)
        return self.box
