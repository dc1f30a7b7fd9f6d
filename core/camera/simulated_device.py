"""A streaming camera's motors in real time."""

import math
import random
import threading
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from vptz.core.camera.device import (
    AxisPositions,
    AxisRates,
    DeviceError,
    DeviceStatus,
    convert_fov_to_zoom,
    convert_zoom_to_fov,
    validate_finite,
)
from vptz.core.camera.kinematics import AXIS_NAMES, Trajectory
from vptz.core.camera.profile import CameraProfile
from vptz.core.camera.timing_model import quantize_pose, sample_exposure
from vptz.core.geometry import Camera

HISTORY_DURATION = 10.0  # seconds of past motion that are kept, in addition to the video latency
_NO_SPEED = AxisRates()


class DeviceCommand(NamedTuple):
    """An accepted command. A stop is a `velocity` of 0."""

    time: float  # of acceptance
    effect_time: float  # when it reaches the motors
    kind: Literal["position", "velocity"]
    values: AxisPositions | AxisRates  # clamped to the profile's limits
    timeout: float | None = None
    speed: AxisRates = _NO_SPEED  # of a `position`


def apply_device_command(trajectory: Trajectory, command: DeviceCommand) -> None:
    """Replace the motion of each axis that `command` has a value for, from its `effect_time` on."""
    for name, value, speed in zip(AXIS_NAMES, command.values, command.speed, strict=True):
        if value is None:
            continue
        rate = value if command.kind == "velocity" else abs(speed or 0.0)
        if name == "zoom" and rate:  # 0 times an infinite speed is NaN
            rate *= trajectory.get_max_speed(name)
        if command.kind == "velocity":
            trajectory.apply_axis_rate(command.effect_time, name, rate, command.timeout)
        else:
            target = convert_zoom_to_fov(trajectory.profile, value) if name == "zoom" else value
            trajectory.apply_axis_move(command.effect_time, name, target, rate or math.inf)


class SimulatedDevice:
    """A `CameraDevice` whose pose is a closed-form function of `clock`.

    Args:
        profile: The speeds, limits, command latency and jitter.
        camera: The initial pose, and the size of the view.
        clock: Returns monotonic seconds.
        seed: Seeds the jitter of the command latency.
        on_command: Called for each accepted command, on the caller's thread.
    """

    def __init__(
        self,
        profile: CameraProfile,
        camera: Camera,
        clock: Callable[[], float] = time.monotonic,
        seed: int = 0,
        on_command: Callable[[DeviceCommand], None] = lambda command: None,
    ) -> None:
        self.profile = profile
        self.on_command = on_command
        self._clock, self._random = clock, random.Random(seed)
        self._lock = threading.Lock()
        self.reset(camera)

    def reset(self, camera: Camera) -> None:
        """Put the camera at rest at `camera` instantly, and discard pending commands."""
        with self._lock:
            self._trajectory = Trajectory(self.profile, camera, self._clock())
            self._effect_times = dict.fromkeys(AXIS_NAMES, -math.inf)  # of each axis's last command

    def get_camera(self, time: float) -> Camera:
        """Return the true pose at `time`, which may be up to HISTORY_DURATION in the past."""
        with self._lock:
            return self._trajectory.get_camera(time)

    def list_exposure_cameras(self, time: float) -> tuple[Camera, ...]:
        """Return the poses whose mean is the frame exposed at `time`; none if it has no blur."""
        duration = self.profile.exposure_time
        with self._lock:
            trajectory = self._trajectory.copy_since(time - duration)
        return sample_exposure(trajectory, trajectory.get_camera(time), time, duration)

    def get_status(self) -> DeviceStatus:
        with self._lock:
            now = self._clock()
            camera = quantize_pose(self._trajectory.get_camera(now), self.profile.pose_resolution)
            is_panning, is_tilting, is_zooming = (
                now <= self._effect_times[name] or self._trajectory.is_axis_moving(now, name)
                for name in AXIS_NAMES
            )
        pan = self.profile.to_axis_angle(camera.pan)
        zoom = min(max(convert_fov_to_zoom(self.profile, camera.fov), 0.0), 1.0)
        return DeviceStatus(now, pan, camera.tilt, zoom + 0.0, is_panning or is_tilting, is_zooming)

    def move_absolute(self, target: AxisPositions, speed: AxisRates | None = None) -> None:
        speed = speed or _NO_SPEED
        validate_finite(*target, *speed)
        pan, tilt, zoom = (value or 0.0 for value in target)
        camera = self.profile.clamp_pose(self.get_camera(self._clock()), (pan, tilt))
        clamped = zip(target, (camera.pan, camera.tilt, min(max(zoom, 0.0), 1.0)), strict=True)
        values = AxisPositions(*(None if old is None else new for old, new in clamped))
        self._accept_command(DeviceCommand(0, 0, "position", values, speed=speed))

    def move_continuous(self, rates: AxisRates, timeout: float | None = None) -> None:
        validate_finite(*rates, timeout)
        if timeout is not None and timeout < 0:
            raise DeviceError(f"timeout must be at least 0, got {timeout:g}")
        limits = self.profile.pan_speed, self.profile.tilt_speed, 1.0
        rates = AxisRates(
            *(
                None if rate is None else min(max(rate, -limit), limit)
                for rate, limit in zip(rates, limits, strict=True)
            )
        )
        self._accept_command(DeviceCommand(0, 0, "velocity", rates, timeout))

    def stop(self, pan_tilt: bool = True, zoom: bool = True) -> None:
        rate = 0.0 if pan_tilt else None
        self.move_continuous(AxisRates(rate, rate, 0.0 if zoom else None))

    def close(self) -> None:
        """Do nothing: there is no connection."""

    def _accept_command(self, command: DeviceCommand) -> None:
        """Set the times of `command`, apply it, and discard motion that is no longer needed."""
        with self._lock:
            now, profile = self._clock(), self.profile
            latency = max(self._random.gauss(profile.command_latency, profile.latency_jitter), 0.0)
            effect_time = max(now + latency, *self._effect_times.values())  # never reordered
            command = command._replace(time=now, effect_time=effect_time)
            for name, value in zip(AXIS_NAMES, command.values, strict=True):
                if value is not None:
                    self._effect_times[name] = effect_time
            history_start = now - HISTORY_DURATION - profile.video_latency
            self._trajectory = self._trajectory.copy_since(history_start)
            apply_device_command(self._trajectory, command)
        self.on_command(command)
