"""A network camera in simulated time: a SimulatedDevice, and a stream rendered from its poses."""

import functools
import math
from dataclasses import replace

import av
import cv2
import numpy as np

from vptz.core.camera.device import AxisPositions, AxisRates, DeviceError
from vptz.core.camera.simulated_device import SimulatedDevice
from vptz.core.driving.connection import CameraConnection
from vptz.core.driving.frame_buffer import FrameBuffer
from vptz.core.geometry import Camera, Target, wrap_pan

SIZE = 320, 180
PIXELS_PER_DEGREE = 10


@functools.cache
def create_panorama():
    """Return grey noise with detail at several scales."""
    generator, size = np.random.default_rng(0), (360 * PIXELS_PER_DEGREE, 180 * PIXELS_PER_DEGREE)
    layers = (generator.integers(0, 85, (n, 2 * n), np.uint8) for n in (40, 150, 600))
    return sum(cv2.resize(layer, size, interpolation=cv2.INTER_CUBIC) for layer in layers)


def render_panorama(camera):
    """An independent pinhole projection, which needs no OpenGL."""
    x, y = np.meshgrid(
        np.arange(camera.width, dtype="f4") + 0.5 - camera.width / 2,
        camera.height / 2 - 0.5 - np.arange(camera.height, dtype="f4"),
    )
    focal = camera.height / 2 / math.tan(math.radians(camera.fov) / 2)
    sine, cosine = math.sin(math.radians(camera.tilt)), math.cos(math.radians(camera.tilt))
    up, forward = y * cosine + focal * sine, focal * cosine - y * sine
    pan = np.degrees(np.arctan2(x, forward)) + float(camera.pan)
    tilt = np.degrees(np.arctan2(up, np.sqrt(x * x + forward * forward)))
    maps = (pan + 180) * PIXELS_PER_DEGREE - 0.5, (90 - tilt) * PIXELS_PER_DEGREE - 0.5
    grey = cv2.remap(create_panorama(), *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)


def draw_target(image, camera, pan, tilt, size=(3, 6)):
    """Draw a red rectangle, and return its box."""
    box = Target.from_angles(pan, tilt, *size).project_box(camera)
    if box:
        x, y, w, h = np.clip(np.round(box), -1e4, 1e4).astype(int).tolist()
        cv2.rectangle(image, (x, y, w, h), (0, 0, 255), cv2.FILLED)
    return box


class SimulatedCamera:
    """`client_profile` relates the protocol's units to degrees on the client's side.

    Its attributes inject faults. `render_background(time, camera)` returns a BGR image.
    """

    def __init__(self, profile, pose=(0, 0), client_profile=None, is_normalised=True, fps=20):
        self.time, self.fps = 100.0, fps
        self.true_profile, self.profile = profile, client_profile or profile
        camera = Camera(*(*pose, profile.fov_limits[1])[:3], *SIZE)
        self.motors = SimulatedDevice(profile, camera, self.get_time)
        self.frames = FrameBuffer()
        self.connection = CameraConnection(
            self, self.frames, is_normalised, clock=self.get_time, sleep=self.advance_time
        )
        render_cached = functools.lru_cache(1)(render_panorama)
        self.render_background = lambda time, camera: render_cached(camera).copy()
        self.list_targets = lambda elapsed: []  # of (pan, tilt)
        self.is_streaming = self.is_reachable = self.supports_stop = self.supports_timeout = True
        self.is_frozen = False
        self.status_tilt_sign = self.command_tilt_sign = 1
        self._start_time = self._next_frame_time = self.time

    @property
    def elapsed_time(self):
        return self.time - self._start_time

    @property
    def pose(self):
        return self.motors.get_camera(self.time)

    @property
    def is_moving(self):
        return self.motors.get_camera(self.time + 0.01) != self.pose

    def get_time(self):
        return self.time

    def advance_time(self, duration):
        self.time += duration
        while self._next_frame_time <= self.time:
            if self.is_streaming:
                self._publish_frame(self._next_frame_time)
            self._next_frame_time += 1 / self.fps

    def get_status(self):
        self._check_connection()
        status = self.motors.get_status()
        pan, tilt = self._convert_angles(status.pan, status.tilt, self.true_profile, self.profile)
        return status._replace(
            pan=self.profile.to_axis_angle(wrap_pan(pan)), tilt=tilt * self.status_tilt_sign
        )

    def move_absolute(self, target, speed=None):
        self._check_connection()
        pan, tilt, zoom = target
        if pan is not None:
            angles = wrap_pan(pan), tilt * self.command_tilt_sign
            pan, tilt = self._convert_angles(*angles, self.profile, self.true_profile)
        self.motors.move_absolute(
            AxisPositions(pan, tilt, zoom), speed and self._scale_rates(speed)
        )

    def move_continuous(self, rates, timeout=None):
        self._check_connection()
        self.motors.move_continuous(
            self._scale_rates(rates), timeout if self.supports_timeout else None
        )

    def stop(self, pan_tilt=True, zoom=True):
        self._check_connection()
        if not self.supports_stop:
            raise DeviceError("Stop is not supported")
        self.motors.stop(pan_tilt, zoom)

    def _check_connection(self):
        if not self.is_reachable:
            raise DeviceError("connection refused")

    def _scale_rates(self, rates):
        true, client = self.true_profile, self.profile
        tilt_scale = true.tilt_speed / client.tilt_speed * self.command_tilt_sign
        pan, tilt, zoom = rates
        return AxisRates(
            pan and pan * true.pan_speed / client.pan_speed, tilt and tilt * tilt_scale, zoom
        )

    def _convert_angles(self, pan, tilt, source, target):
        if not self.connection.is_normalised:
            return pan, tilt
        pan_limits = (profile.pan_limits or (-180, 180) for profile in (source, target))
        pan = np.interp(pan, *pan_limits)
        return float(pan), float(np.interp(tilt, source.tilt_limits, target.tilt_limits))

    def _publish_frame(self, arrival_time):
        if self.is_frozen:
            self.frames.publish_frame(arrival_time, self.frames.latest.image)
            return
        exposure_time = arrival_time - self.true_profile.video_latency
        camera = self.motors.get_camera(exposure_time)
        image = self.render_background(exposure_time - self._start_time, camera)
        for direction in self.list_targets(exposure_time - self._start_time):
            self.target_box = draw_target(image, camera, *direction)
        self.frames.publish_frame(arrival_time, av.VideoFrame.from_ndarray(image, "bgr24"))


def draw_random_profile(seed, template):
    uniform = np.random.default_rng(seed).uniform
    pan_limit, max_fov = uniform(80, 220), uniform(25, 65)
    return replace(
        template,
        pan_speed=uniform(30, 200),
        tilt_speed=uniform(25, 100),
        pan_acceleration=uniform(100, 800),
        tilt_acceleration=uniform(100, 600),
        pan_limits=(-pan_limit, pan_limit) if pan_limit < 175 else None,
        tilt_limits=(uniform(-90, -20), uniform(15, 90)),
        fov_limits=(max_fov / uniform(3, 20), max_fov),
        zoom_time=uniform(1, 4),
        video_latency=uniform(0.08, 0.5),
        command_latency=uniform(0.02, 0.3),
    )
