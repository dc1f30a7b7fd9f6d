"""Conformance scenes: a textured rectangle that moves over a planar background."""

import math
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from vptz.core.camera.profile import CameraProfile
from vptz.core.geometry import Box, Camera
from vptz.core.ground_truth import TargetSequence
from vptz.core.projections import Flat
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.settings import RunSettings
from vptz.core.video.frame_source import Frame

FPS = 16
VIEW_CAMERA = Camera(0, 0, 60, 640, 480)
# The plane extends past the view, so that the camera can rotate. The initial view is an exact crop.
MARGIN = 240, 120
PLANE_CAMERA = Camera.from_hfov(
    VIEW_CAMERA.width + 2 * MARGIN[0],
    VIEW_CAMERA.height + 2 * MARGIN[1],
    2 * np.degrees(np.arctan((VIEW_CAMERA.width / 2 + MARGIN[0]) / VIEW_CAMERA.focal)),
)
# It has the timing of the ideal stop-and-go camera, and also accepts velocity commands.
INSTANT_PROFILE = CameraProfile("instant", math.inf, math.inf, timing="streaming")
STREAMING_PROFILE = CameraProfile(
    "streaming",
    pan_speed=100,
    tilt_speed=70,
    fov_limits=(5, 90),
    zoom_time=3,
    timing="streaming",
    pan_acceleration=200,
    tilt_acceleration=200,
    video_latency=0.2,
    command_latency=0.1,
)


@dataclass(frozen=True)
class CheckScene:
    box: tuple[float, float, float, float] = (200, 290, 48, 72)  # at frame 0, in view pixels
    velocity: tuple[int, int] = (3, -1)  # pixels per frame
    frame_count: int = 12
    view_size: tuple[int, int] = (VIEW_CAMERA.width, VIEW_CAMERA.height)
    occluded_frames: range = range(0)
    black_frames: range = range(0)
    camera_moves: bool = False
    restart_steps: tuple[int, ...] = ()  # steps at which `start` is called again
    debug_enabled: bool = False
    profile: CameraProfile = INSTANT_PROFILE
    processing_delay: float = 0.0

    def create_episode(self) -> Episode:
        # Occluded frames have no ground truth, so the oracle reports them as lost.
        frames = np.setdiff1d(np.arange(self.frame_count), self.occluded_frames).astype(int)
        boxes = np.array([self.get_box_on_plane(frame) for frame in frames])
        ground_truth = TargetSequence("target", frames, boxes, projection=Flat(PLANE_CAMERA))
        settings = RunSettings(
            self.profile,
            VIEW_CAMERA.fov,
            *self.view_size,
            processing_delay=self.processing_delay,
            centre_on_target=False,
        )
        return Episode(
            ground_truth, np.arange(self.frame_count) / FPS, settings, self.frame_count - 1
        )

    def get_box_on_plane(self, frame: int) -> Box:
        x, y, w, h = self.box
        dx, dy = self.velocity
        return Box(x + MARGIN[0] + frame * dx, y + MARGIN[1] + frame * dy, w, h)

    def render_frame(self, frame: int) -> Frame:
        width, height = PLANE_CAMERA.width, PLANE_CAMERA.height
        planes = _create_texture(width, height, (100, 105, 110), (140, 145, 150), 0).copy()
        if frame in self.black_frames:
            planes[:] = 0
        elif frame not in self.occluded_frames:
            x, y, w, h = (max(round(value), 1) for value in self.get_box_on_plane(frame))
            planes[:, y : y + h, x : x + w] = _create_texture(w, h, (70, 0, 0), (255, 130, 110), 1)
        return Frame((planes[0], planes[1], planes[2]), np.eye(3, 4))


@cache
def _create_texture(width: int, height: int, dark: tuple, light: tuple, seed: int) -> np.ndarray:
    """Return smooth random noise between the colours `dark` and `light`, as RGB planes."""
    coarse = np.random.default_rng(seed).random((height // 7 + 2, width // 7 + 2))
    weights = cv2.resize(coarse, (width, height))
    planes = [low + weights * (high - low) for low, high in zip(dark, light, strict=True)]
    return np.array(planes, np.uint8)
