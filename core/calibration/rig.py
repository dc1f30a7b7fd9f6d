"""Moves a camera of unknown properties, and records its status and video.

Positions are in the units of NOMINAL_PROFILE, which are proportional to degrees.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeVar

import numpy as np

from vptz.core.camera.device import AxisPositions, AxisRates, DeviceError
from vptz.core.camera.profile import CameraProfile
from vptz.core.driving.connection import CameraConnection, stop_motors
from vptz.core.driving.frame_buffer import FrameScaler, StreamFrame, fit_size
from vptz.core.errors import InputError

PAN, TILT, ZOOM = range(3)
AXIS_NAMES = "pan", "tilt", "zoom"
MAX_RATES = 100.0, 100.0, 1.0
_PAN_LIMITS = -179.999, 179.999  # a device wraps -180 to 180, which would confuse two end stops
NOMINAL_PROFILE = CameraProfile(
    "nominal", *MAX_RATES[:2], pan_limits=_PAN_LIMITS, fov_limits=(1, 100), timing="streaming"
)
MOTION_THRESHOLDS = np.array([0.03, 0.03, 0.0005])  # a smaller change of position is noise
POSITION_TOLERANCES = np.array([0.5, 0.5, 0.02])
POLL_INTERVAL = 0.005  # seconds
MAX_SAMPLE_GAP = 0.5  # a longer gap in the status or the video invalidates a recording
MAX_LATENCY = 2.0  # of commands, and of the video
SETTLE_TIME = 0.35  # without a change of position
MOVE_TIMEOUT = 120.0
VELOCITY_TIMEOUT, REFRESH_INTERVAL = 3.0, 1.0
FRAME_TIMEOUT = 3.0
ATTEMPT_COUNT, RETRY_INTERVAL = 5, 1.0
IMAGE_SIZE = 640, 640

Result = TypeVar("Result")


class DropoutError(Exception):
    """The status or the video was interrupted during a measurement."""


class Motion(NamedTuple):
    """The status from a command until the motors are at rest."""

    command_time: float
    times: np.ndarray
    positions: np.ndarray  # N x 3; the pan is unwrapped
    is_stopped_early: bool  # by a command, before an end stop

    @property
    def travel(self) -> np.ndarray:
        return self.positions[-1] - self.positions[0]


class CameraRig:
    def __init__(self, connection: CameraConnection) -> None:
        self.connection, self._device = connection, connection.device
        self.video_latency = MAX_LATENCY  # until it is measured
        self._target_signs = np.ones(3)  # -1 for an axis that mirrors absolute moves
        self._rest_time = connection.clock()
        self._scaler = FrameScaler("gray")
        assert connection.frames.latest
        self._image_size = fit_size(connection.frames.latest.size, IMAGE_SIZE)

    def retry_on_dropout(self, measure: Callable[[], Result]) -> Result:
        for _ in range(ATTEMPT_COUNT):
            try:
                return measure()
            except (DeviceError, DropoutError) as error:
                cause = str(error)
            with suppress(DeviceError, DropoutError):
                self.stop_motors()
            self.connection.sleep(RETRY_INTERVAL)
        raise InputError(
            f"a measurement failed {ATTEMPT_COUNT} times ({cause}); check the camera and the "
            "network, close other programs, and calibrate again"
        )

    def read_position(self) -> np.ndarray:
        status = self._device.get_status()
        return np.array([status.pan, status.tilt, status.zoom])

    def stop_motors(self) -> None:
        """Stop, and wait until the motors are at rest."""
        self._record_motion(lambda: stop_motors(self._device), start_timeout=SETTLE_TIME)

    def move_to(self, target: np.ndarray, speed: AxisRates | None = None) -> Motion:
        """Move the axes that are not yet at `target`. The final position may differ from it."""
        motion = self._move_absolute(target, speed)
        reached = motion.positions[-1]
        is_mirrored = ~_is_near(reached, target) & _is_near(reached, -target)
        is_mirrored[ZOOM] = False
        if not is_mirrored.any():
            return motion
        self._target_signs[is_mirrored] *= -1
        return self._move_absolute(target, speed)

    def sweep_axis(
        self, axis: int, fraction: float, max_travel: float = math.inf, max_time: float = math.inf
    ) -> Motion:
        """Move at `fraction` of the maximum rate, to an end stop or one of the two limits."""
        values: list[float | None] = [None, None, 0.0] if axis == ZOOM else [0.0, 0.0, None]
        values[axis] = fraction * MAX_RATES[axis]
        rates, refresh_time = AxisRates(*values), -math.inf

        def continue_sweep(elapsed: float, travel: np.ndarray) -> bool:
            nonlocal refresh_time
            if abs(travel[axis]) > max_travel or elapsed > max_time:
                stop_motors(self._device)
                return False
            if elapsed - refresh_time >= REFRESH_INTERVAL:
                refresh_time = elapsed
                self._device.move_continuous(rates, VELOCITY_TIMEOUT)
            return True

        motion = self._record_motion(lambda: continue_sweep(0.0, np.zeros(3)), continue_sweep)
        stop_motors(self._device)
        return motion

    def capture_image(self) -> np.ndarray:
        """Return a grey frame that was exposed after the motors came to rest."""
        frame = self.wait_for_frame(self._rest_time + self.video_latency)
        return self._scaler.convert_frame(frame, self._image_size)

    def wait_for_frame(self, arrival_time: float) -> StreamFrame:
        connection, frames = self.connection, self.connection.frames
        arrival_time = max(arrival_time, connection.clock() - MAX_SAMPLE_GAP)
        while not frames.latest or frames.latest.time < arrival_time:
            if connection.clock() > arrival_time + FRAME_TIMEOUT:
                raise DropoutError(f"the stream is lost: {frames.error or 'no recent frame'}")
            connection.sleep(POLL_INTERVAL)
        return frames.latest

    @contextmanager
    def record_video(self, max_size: tuple[int, int]) -> Iterator[list[tuple[float, np.ndarray]]]:
        """Yield a list that receives the arrival time and the grey image of each frame."""
        video: list[tuple[float, np.ndarray]] = []
        frames, scaler = self.connection.frames, FrameScaler("gray")
        size = fit_size(self._image_size, max_size)
        frames.on_frame = lambda frame: video.append(
            (frame.time, scaler.convert_frame(frame, size))
        )
        try:
            self.wait_for_frame(max(self.connection.clock(), self._rest_time + self.video_latency))
            del video[:-1]
            yield video
            self.capture_image()
        finally:
            frames.on_frame = lambda frame: None
        if len(video) < 3 or np.diff([time for time, _ in video]).max() > MAX_SAMPLE_GAP:
            raise DropoutError("the stream skipped frames")

    def _move_absolute(self, target: np.ndarray, speed: AxisRates | None) -> Motion:
        errors = target - self.read_position()  # not wrapped: two end stops differ by about 360
        errors[PAN] += math.remainder(target[PAN], 360) - target[PAN]
        pan, tilt, zoom = (target * self._target_signs).tolist()
        is_needed = np.abs(errors) > MOTION_THRESHOLDS
        positions = AxisPositions(zoom=zoom if is_needed[ZOOM] else None)
        if is_needed[:ZOOM].any():
            positions = positions._replace(pan=math.remainder(pan, 360), tilt=tilt)
        if not is_needed.any():
            return self._record_motion(lambda: None, start_timeout=0)
        return self._record_motion(lambda: self._device.move_absolute(positions, speed))

    def _record_motion(
        self,
        send_command: Callable[[], object],
        continue_motion: Callable[[float, np.ndarray], bool] | None = None,
        start_timeout: float = MAX_LATENCY,
    ) -> Motion:
        """`continue_motion` gets the elapsed time and the travel, until it returns False."""
        clock = self.connection.clock
        positions = [self.read_position()]
        times = [command_time := clock()]
        send_command()
        rest_position, deadline = positions[0], command_time + start_timeout
        is_stopped_early, max_gap = False, 0.0
        while times[-1] < deadline:
            self.connection.sleep(POLL_INTERVAL)
            status = self._device.get_status()
            position = np.array([status.pan, status.tilt, status.zoom])
            max_gap = max(max_gap, status.time - times[-1])
            times.append(status.time)
            positions.append(positions[-1] + _subtract_positions(position, positions[-1]))
            if (np.abs(positions[-1] - rest_position) > MOTION_THRESHOLDS).any():
                rest_position, self._rest_time = positions[-1], status.time
                deadline = status.time + SETTLE_TIME
            if status.time - command_time > MOVE_TIMEOUT:
                raise InputError(
                    f"the camera still moves after {MOVE_TIMEOUT:g} s; disable its own tracking "
                    "and tours, and disconnect its other clients"
                )
            if continue_motion and not is_stopped_early:
                travel = positions[-1] - positions[0]
                is_stopped_early = not continue_motion(clock() - command_time, travel)
        if max_gap > MAX_SAMPLE_GAP:
            raise DropoutError(f"the camera's status took {max_gap:.1f} s")
        return Motion(command_time, np.array(times), np.array(positions), is_stopped_early)


def is_at_position(position: np.ndarray, target: np.ndarray) -> bool:
    return bool(_is_near(position, target).all())


def _is_near(position: np.ndarray, target: np.ndarray) -> np.ndarray:
    return np.abs(_subtract_positions(position, target)) <= POSITION_TOLERANCES


def _subtract_positions(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    difference = first - second
    difference[PAN] = math.remainder(difference[PAN], 360)
    return difference
