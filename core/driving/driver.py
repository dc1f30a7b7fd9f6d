"""The control loop on a live camera, as a state machine that never blocks."""

import math
from collections import deque
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from vptz.core.driving.command_sender import WATCHDOG_TIMEOUT, CommandSender
from vptz.core.driving.connection import CameraConnection
from vptz.core.driving.frame_buffer import FrameScaler, StreamFrame, fit_size
from vptz.core.driving.motion_monitor import AXIS_NAMES, MotionMonitor
from vptz.core.driving.pose_history import PoseHistory
from vptz.core.errors import InputError
from vptz.core.geometry import Box, Camera
from vptz.core.interfaces import Command, TrackerOutput
from vptz.core.runtime.messages import RunFailure, StartRequest, UpdateRequest
from vptz.core.runtime.tracker_runtime import TrackerRuntime

MAX_FRAME_AGE = 1.0  # seconds since the newest frame's arrival; after it, the stream is lost
MAX_DIRECTION_CHANGES = 4

DriveState = Literal["idle", "tracking", "lost", "interrupted"]


class DriveError(InputError):
    """The tracker or the camera failed while driving. `traceback` is the tracker's, if any."""

    def __init__(self, message: str, traceback: str = "") -> None:
        super().__init__(message)
        self.traceback = traceback


class DriveStep(NamedTuple):
    """One update. Times are seconds since the first frame's exposure."""

    frame: int
    time: float  # of the exposure
    now: float  # when the tracker received the frame
    camera: Camera  # the pose at the exposure, with the stream's size
    output: TrackerOutput  # its box is in the stream's pixels


class _PendingView(NamedTuple):
    frame: StreamFrame
    now: float
    device_pose: Camera


class Driver:
    """Call `update` repeatedly, from one thread. Any thread may start or stop the tracking.

    Args:
        connection: It must have received a frame.
        runtime: Its pipeline must be loaded. Frames are scaled down to fit its view buffer.
        reconnect_timeout: The longest interruption, in seconds, before `update` raises DriveError.
    """

    def __init__(
        self, connection: CameraConnection, runtime: TrackerRuntime, reconnect_timeout: float
    ) -> None:
        assert connection.frames.latest
        self.connection, self.runtime = connection, runtime
        self.poses, self.sender = PoseHistory(connection.device), CommandSender(connection)
        self.on_step: Callable[[DriveStep], None] = lambda step: None
        self.on_note: Callable[[str], None] = lambda note: None
        self.latest_step: DriveStep | None = None
        self.last_frame: StreamFrame | None = None  # the newest that `update` has seen
        self.interruption = ""  # the cause, while the video or the motors are unavailable
        self.stream_size = connection.frames.latest.size
        self.start_time = connection.frames.latest.time
        self.pending_view: _PendingView | None = None
        self._reconnect_timeout, self._interruption_time = reconnect_timeout, math.inf
        max_height, max_width, _ = runtime.view_buffer.shape
        self._size = width, height = fit_size(self.stream_size, (max_width, max_height))
        self._view_buffer = np.ndarray((height, width, 4), np.uint8, runtime.view_buffer.data)
        self._scaler = FrameScaler("rgba")
        self._monitor = MotionMonitor(connection.device.profile, connection.is_normalised)
        self._signs, self._direction_change_count = self._monitor.signs, 0
        self._requests: deque[tuple[Box, StreamFrame] | None] = deque(maxlen=1)  # None stops
        self._start: tuple[Box, StreamFrame] | None = None
        self._detection: tuple[Box, StreamFrame] | None = None  # the latest box, unless idle
        self._command: Command | None = None  # the controller's, which is in force
        # A controller's model of the motors is wrong after a stop that it did not command.
        self._needs_controller_restart = self._was_view_late = False
        self._view_time, self._has_pose, self._note_count = -math.inf, True, 0

    @property
    def state(self) -> DriveState:
        if self.interruption:
            return "interrupted"
        if self._detection is None:
            return "idle"
        return "lost" if self.latest_step and not self.latest_step.output.box else "tracking"

    def start_tracking(self, box: Box, frame: StreamFrame) -> None:
        """Start or restart the tracker on `box`, in the stream's pixels of a recent `frame`."""
        width, height = self.stream_size
        left, top = max(box.x, 0), max(box.y, 0)
        right, bottom = min(box.x + box.w, width), min(box.y + box.h, height)
        if not (all(map(math.isfinite, box)) and right - left >= 1 and bottom - top >= 1):
            raise InputError(
                f"`box` must cover at least one pixel of the {width}x{height} stream, got "
                f"{','.join(f'{value:g}' for value in box)}"
            )
        self._requests.append((Box(left, top, right - left, bottom - top), frame))

    def stop_tracking(self) -> None:
        self._requests.append(None)
        self.sender.request_stop()

    def get_pose(self, frame: StreamFrame) -> Camera | None:
        """Return the pose at the exposure of `frame`, if it is known."""
        pose = self._get_device_pose(frame, self.stream_size)
        return pose and self._monitor.to_world_pose(pose)

    def update(self) -> None:
        """Raises DriveError if the tracker fails, or an interruption lasts too long."""
        if self.pending_view and (reply := self.runtime.poll()):
            view, self.pending_view = self.pending_view, None
            if isinstance(reply.result, RunFailure):
                self.sender.request_stop()
                raise DriveError(reply.result.message, reply.result.traceback)
            if isinstance(reply.result, TrackerOutput) and not self._requests:
                self._apply_output(view, reply.result)
        if not self.pending_view:
            if self._requests:
                self._restart_tracker(self._requests.pop())
            self._submit_view()
        self._check_connection()

    def _get_device_pose(self, frame: StreamFrame, size: tuple[int, int]) -> Camera | None:
        exposure_time = frame.time - self.connection.device.profile.video_latency
        return self.poses.interpolate_pose(exposure_time, size)

    def _restart_tracker(self, start: tuple[Box, StreamFrame] | None) -> None:
        self._start = self._detection = start
        self._command = self.latest_step = None
        self.sender.request_stop()

    def _submit_view(self) -> None:
        frame = self.connection.frames.latest
        assert frame
        if self._start:
            frame = self._start[1]
        elif frame is self.last_frame:
            return
        pose = self._get_device_pose(frame, self._size)
        if self._start and pose is None:
            # The status was unavailable at that exposure; the motors have been stopped since.
            self._start = self._start[0], self.connection.frames.latest or frame
        self.last_frame, self._has_pose = frame, pose is not None
        now = self.connection.clock()
        is_current = frame.time > self._view_time and now - frame.time <= MAX_FRAME_AGE
        if pose is None or self._detection is None or not (is_current or self._start):
            return
        self._view_buffer[:] = self._scaler.convert_frame(frame, self._size)
        if not self._start:
            self._monitor.add_view(frame.time, pose, self._view_buffer)
            if self._compensate_directions() or self._monitor.is_frozen:
                return
        is_late = not self._start and frame.time - self._view_time > WATCHDOG_TIMEOUT
        self._needs_controller_restart |= is_late and not self._was_view_late
        self._was_view_late = is_late
        self._view_time, self.pending_view = frame.time, _PendingView(frame, now, pose)
        fields = frame.time - self.start_time, self._monitor.to_world_pose(pose), False
        if self._start:
            box, self._start = _scale_box(self._start[0], self.stream_size, self._size), None
            self.runtime.submit_request(StartRequest(*fields, box, None))
        else:
            request = UpdateRequest(*fields, restarts_controller=self._needs_controller_restart)
            self.runtime.submit_request(request)

    def _apply_output(self, view: _PendingView, output: TrackerOutput) -> None:
        self._needs_controller_restart = bool(self.interruption) or (
            self._needs_controller_restart and output.box is None
        )
        if not self.interruption or self.sender.error:
            self._command = output.command or self._command
            command = self._command and self._monitor.to_device_command(self._command)
            self.sender.set_command(command)
            if self._command:
                self._monitor.add_command(view.frame.time, view.device_pose, self._command)
        box = output.box and _scale_box(output.box, self._size, self.stream_size)
        if box:
            self._detection = box, view.frame
        pose = self._monitor.to_world_pose(view.device_pose)
        latency = self.connection.device.profile.video_latency
        self.latest_step = DriveStep(
            view.frame.number,
            view.frame.time - self.start_time,
            view.now + latency - self.start_time,
            Camera(pose.pan, pose.tilt, pose.fov, *self.stream_size),
            output._replace(box=box),
        )
        self.on_step(self.latest_step)

    def _compensate_directions(self) -> bool:
        """If an axis was found to be mirrored, restart the tracker and return True."""
        previous_signs, self._signs = self._signs, self._monitor.signs
        for name, previous, signs in zip(AXIS_NAMES, previous_signs, self._signs, strict=True):
            if signs == previous:
                continue
            self._direction_change_count += 1
            if self._direction_change_count > MAX_DIRECTION_CHANGES:
                self.sender.request_stop()
                raise DriveError(
                    f"the camera's {name} does not follow the commands in either direction; "
                    "disable its own tracking and tours, and disconnect its other clients"
                )
            subject = "image" if signs[0] != previous[0] else "reported position"
            self.on_note(f"mirrored {name}: the {subject} moves against the commands; compensating")
        if self._signs != previous_signs:
            self._restart_tracker(self._detection)
        return self._signs != previous_signs

    def _check_connection(self) -> None:
        now, notes = self.connection.clock(), self.connection.list_notes()
        for note in notes[self._note_count :]:
            self._note_count += 1
            self.on_note(note)
        cause = self._find_interruption(now)
        if cause and not self.interruption:
            self._interruption_time = now
            self.on_note(f"{cause}; stopping the motors until it recovers")
        elif self.interruption and not cause:
            self.on_note(f"recovered after {now - self._interruption_time:.1f} s")
        self.interruption = cause
        if cause and not self.sender.error:
            self._command = None
            self.sender.request_stop()
        if cause and now - self._interruption_time > self._reconnect_timeout:
            self.sender.request_stop()
            raise DriveError(
                f"{cause}, and did not recover in {self._reconnect_timeout:g} s; check the camera "
                "and the network, or increase `reconnect_timeout`"
            )

    def _find_interruption(self, now: float) -> str:
        frames = self.connection.frames
        if frames.error or not frames.latest or now - frames.latest.time > MAX_FRAME_AGE:
            return f"the stream is lost ({frames.error or 'no recent frame'})"
        if not self._has_pose:
            return f"the camera's position is unknown ({self.poses.error or 'no recent status'})"
        if self._monitor.is_frozen and self._detection:
            return "the image is frozen or blank while the camera moves"
        return self.sender.error and f"a command failed ({self.sender.error})"


def _scale_box(box: Box, size: tuple[int, int], new_size: tuple[int, int]) -> Box:
    scale_x, scale_y = new_size[0] / size[0], new_size[1] / size[1]
    return Box(box.x * scale_x, box.y * scale_y, box.w * scale_x, box.h * scale_y)
