"""Compares commands, reported poses and images, to detect mirrored axes and a frozen image.

Either fault turns the control loop's feedback positive or opens it, so the camera would run to an
end stop. Poses and commands are in the device's coordinates, unless a name says otherwise.
"""

import math
from collections import deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import cv2
import numpy as np

from vptz.core.camera.profile import CameraProfile
from vptz.core.driving.frame_buffer import fit_size
from vptz.core.geometry import Camera, wrap_pan
from vptz.core.interfaces import Command, Velocity

THUMBNAIL_SIZE = 160, 160
MIN_SHIFT = 3.0  # thumbnail pixels of expected image motion for one comparison
MIN_CORRELATION = 0.15
MIN_VOTE_COUNT = 2  # comparisons that decide the direction of an axis's position
COMMAND_WINDOW = 2.0  # seconds of commands that explain the motion of the later half
REVERSAL_TIME = 0.8  # seconds, after the latencies, until the motors follow a changed sign
MIN_TRAVEL = 0.05  # of the field of view; motion that decides the direction of an axis's commands
MIN_COMMAND_RATIO = 4.0  # between the commands in the two directions
MAX_FROZEN_DIFFERENCE = 3  # grey levels
FROZEN_TIMEOUT = 0.7  # seconds for which the image may lag behind the pose
AXIS_NAMES = "pan", "tilt"


class _Sample(NamedTuple):
    time: float
    camera: Camera
    image: np.ndarray


@dataclass
class _AxisDirection:
    name: str
    centre: float  # the position that mirroring leaves unchanged
    reversal_duration: float
    position_sign: int = 1  # -1 if the image moves against the reported position
    command_sign: int = 1  # -1 if the reported position moves against the commands
    is_position_verified: bool = False
    is_command_verified: bool = False
    vote_sum: int = 0
    reversal_end_time: float = -math.inf
    # The time, the position, and the commanded rate or distance.
    history: deque[tuple[float, float, float]] = field(default_factory=deque)

    def mirror_position(self, position: float, sign: int) -> float:
        return position if sign > 0 else 2 * self.centre - position

    def add_image_shift(self, expected: float, observed: float) -> None:
        if abs(expected) >= MIN_SHIFT and 1 / 3 < abs(observed / expected) < 3:
            self.vote_sum += 1 if observed * expected > 0 else -1
        if not self.is_position_verified and abs(self.vote_sum) >= MIN_VOTE_COUNT:
            self.position_sign = 1 if self.vote_sum > 0 else -1
            self.is_position_verified = True

    def add_command(self, time: float, position: float, demand: float, min_travel: float) -> None:
        if self.is_command_verified:
            return
        self.history.append((time, position, demand))
        while self.history[0][0] < time - COMMAND_WINDOW:
            self.history.popleft()
        start_time = max(time - COMMAND_WINDOW / 2, self.reversal_end_time)
        start = next((row[1] for row in self.history if row[0] >= start_time), position)
        if abs(travel := wrap_pan(position - start)) < min_travel:
            return
        products = [row[2] * travel for row in self.history]
        along, against = sum(max(p, 0) for p in products), sum(max(-p, 0) for p in products)
        if against > MIN_COMMAND_RATIO * along:
            # It stays unverified, because another client may have caused the motion.
            self.command_sign *= -1
            self.reversal_end_time = time + self.reversal_duration
        elif along > MIN_COMMAND_RATIO * against and products[-1] > 0:
            self.is_command_verified = True


class MotionMonitor:
    def __init__(self, profile: CameraProfile, is_normalised: bool) -> None:
        self.is_frozen, self._has_end_stops = False, bool(profile.pan_limits)
        duration = profile.video_latency + profile.command_latency + REVERSAL_TIME
        self._axes = (
            _AxisDirection(
                "pan", sum(profile.pan_limits or ()) / 2 if is_normalised else 0, duration
            ),
            _AxisDirection("tilt", sum(profile.tilt_limits) / 2 if is_normalised else 0, duration),
        )
        self._reference: _Sample | None = None  # of the next image shift
        self._last_change: _Sample | None = None  # the oldest of the identical images
        self._motion_time = math.inf  # when the pose left that of `_last_change`

    @property
    def signs(self) -> tuple[tuple[int, int], ...]:
        """The position's and the commands' sign, for pan and for tilt."""
        return tuple((axis.position_sign, axis.command_sign) for axis in self._axes)

    def to_world_pose(self, camera: Camera) -> Camera:
        pan, tilt = (
            axis.mirror_position(position, axis.position_sign)
            for axis, position in zip(self._axes, (camera.pan, camera.tilt), strict=True)
        )
        return replace(camera, pan=wrap_pan(pan), tilt=tilt)

    def to_device_command(self, world_command: Command) -> Command:
        return self._mirror_command(world_command, [a * b for a, b in self.signs])

    def add_command(self, time: float, camera: Camera, world_command: Command) -> None:
        """Record the command in force after the frame that was exposed at `time` from `camera`."""
        command = self._mirror_command(world_command, [sign for sign, _ in self.signs])
        if isinstance(command, Velocity):
            demands = command.pan_rate, command.tilt_rate
        else:
            demands = wrap_pan(command[0] - camera.pan), command[1] - camera.tilt
            if self._has_end_stops:  # the pan cannot take the short way across them
                demands = wrap_pan(command[0]) - camera.pan, demands[1]
        positions = camera.pan, camera.tilt
        for axis, position, demand in zip(self._axes, positions, demands, strict=True):
            axis.add_command(time, position, demand, MIN_TRAVEL * camera.fov)

    def add_view(self, time: float, camera: Camera, rgba: np.ndarray) -> None:
        width, height = fit_size((camera.width, camera.height), THUMBNAIL_SIZE)
        grey = cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY)
        image = cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA)
        sample = _Sample(time, replace(camera, width=width, height=height), image)
        self._detect_frozen_image(sample)
        if min(width, height) > 1 and not all(axis.is_position_verified for axis in self._axes):
            self._compare_image_shift(sample)

    def _mirror_command(self, command: Command, signs: list[int]) -> Command:
        if isinstance(command, Velocity):
            pan_rate, tilt_rate = command.pan_rate * signs[0], command.tilt_rate * signs[1]
            return Velocity(pan_rate, tilt_rate, command.zoom_rate)
        pan, tilt = (self._axes[i].mirror_position(command[i], signs[i]) for i in (0, 1))
        return pan, tilt, *command[2:]

    def _detect_frozen_image(self, sample: _Sample) -> None:
        last = self._last_change
        if last is None or cv2.absdiff(last.image, sample.image).max() > MAX_FROZEN_DIFFERENCE:
            self._last_change, self._motion_time = sample, math.inf
        elif math.hypot(*_compute_shift(last.camera, sample.camera)) >= MIN_SHIFT:
            self._motion_time = min(self._motion_time, sample.time)
        self.is_frozen = sample.time - self._motion_time > FROZEN_TIMEOUT

    def _compare_image_shift(self, sample: _Sample) -> None:
        reference = self._reference or sample
        expected = _compute_shift(reference.camera, sample.camera)
        # The shifts of an axis that is already verified only renew the reference.
        if reference is sample or abs(math.log(sample.camera.fov / reference.camera.fov)) > 0.1:
            self._reference = sample
        elif any(
            abs(shift) >= (4 * MIN_SHIFT if axis.is_position_verified else MIN_SHIFT)
            for axis, shift in zip(self._axes, expected, strict=True)
        ):
            self._reference = sample
            window = cv2.createHanningWindow(sample.image.shape[::-1], cv2.CV_32F)
            images = (item.image.astype(np.float32) for item in (reference, sample))
            observed, correlation = cv2.phaseCorrelate(next(images), next(images), window)
            if correlation >= MIN_CORRELATION:
                for index, axis in enumerate(self._axes):
                    axis.add_image_shift(expected[index], observed[index])


def _compute_shift(start: Camera, end: Camera) -> tuple[float, float]:
    """Return the approximate motion of the scene in the image, in pixels."""
    pan = wrap_pan(end.pan - start.pan) * math.cos(math.radians(end.tilt))
    return -end.focal * math.radians(pan), end.focal * math.radians(end.tilt - start.tilt)
