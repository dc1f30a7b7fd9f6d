"""Sends a controller's newest command to the motors, and stops them when commands cease."""

import math
import threading

from vptz.core.camera.device import AxisPositions, AxisRates, DeviceError, convert_fov_to_zoom
from vptz.core.driving.connection import CameraConnection, stop_motors
from vptz.core.geometry import Camera
from vptz.core.interfaces import Command, Velocity

VELOCITY_TIMEOUT = 1.0  # seconds; the camera's own, which acts even if this process is killed
REFRESH_INTERVAL = 0.3  # an unchanged velocity is sent again after this time
WATCHDOG_TIMEOUT = 0.5  # a velocity ends this long after the controller's latest output
RETRY_INTERVAL = 0.1
FINAL_STOP_TIMEOUT = 10.0


class CommandSender:
    """One thread calls `send_pending`, so that a slow camera never delays the tracker."""

    def __init__(self, connection: CameraConnection) -> None:
        self.error = ""  # of the latest request
        self.has_changed = threading.Event()
        self._connection, self._device = connection, connection.device
        self._command: Command | None = None  # None stops the motors
        self._output_time = self._sent_time = -math.inf
        self._sent_command: Command | None = None
        self._has_zoomed = self._is_zooming_by_rate = False

    def set_command(self, command: Command | None) -> None:
        """Record a controller's output. None keeps the previous command in force."""
        self._output_time = self._connection.clock()
        if command is not None:
            self._command = command
        self.has_changed.set()

    def request_stop(self) -> None:
        self._command = None
        self.has_changed.set()

    def send_pending(self) -> None:
        now, command = self._connection.clock(), self._command
        if isinstance(command, Velocity) and now - self._output_time > WATCHDOG_TIMEOUT:
            command = None
        # A request that failed may still have been executed.
        needs_repeat = self.error or (
            isinstance(command, Velocity) and now - self._sent_time >= REFRESH_INTERVAL
        )
        if command == self._sent_command and not needs_repeat:
            return
        self._sent_command, self._sent_time = command, now
        try:
            if command is None:
                stop_motors(self._device)
            elif isinstance(command, Velocity):
                self._send_velocity(command)
            else:
                self._send_pose(command)
            self.error = ""
        except DeviceError as error:
            self.error = str(error)

    def send_final_stop(self) -> None:
        """Stop the motors, with retries. `error` is empty afterwards if they have stopped."""
        self.request_stop()
        deadline = self._connection.clock() + FINAL_STOP_TIMEOUT
        self.send_pending()
        while self.error and self._connection.clock() < deadline:
            self._connection.sleep(RETRY_INTERVAL)
            self.send_pending()

    def _send_velocity(self, velocity: Velocity) -> None:
        profile = self._device.profile
        zoom_range = math.log(profile.fov_limits[1] / profile.fov_limits[0])
        zoom = 0.0
        if zoom_range and velocity.zoom_rate:
            fraction = abs(velocity.zoom_rate) * profile.zoom_time / zoom_range
            zoom = math.copysign(min(fraction, 1.0) or 1.0, velocity.zoom_rate)
        self._has_zoomed |= bool(zoom)
        self._is_zooming_by_rate = self._has_zoomed
        rates = AxisRates(velocity.pan_rate, velocity.tilt_rate, zoom if self._has_zoomed else None)
        self._device.move_continuous(rates, VELOCITY_TIMEOUT)

    def _send_pose(self, pose: tuple[float, ...]) -> None:
        profile = self._device.profile
        target = profile.clamp_pose(Camera(), pose)
        zoom = convert_fov_to_zoom(profile, target.fov) if len(pose) > 2 else None
        if zoom is None and self._is_zooming_by_rate:
            self._device.move_continuous(AxisRates(zoom=0.0))
        self._has_zoomed |= zoom is not None
        self._is_zooming_by_rate = False
        self._device.move_absolute(AxisPositions(target.pan, target.tilt, zoom))
