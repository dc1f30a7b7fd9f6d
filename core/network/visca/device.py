"""A real camera's motors, controlled over VISCA."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from vptz.core.camera.device import (
    AxisPositions,
    AxisRates,
    DeviceError,
    DeviceStatus,
    validate_finite,
)
from vptz.core.camera.profile import CameraProfile
from vptz.core.network.visca import messages
from vptz.core.network.visca.client import Transport, ViscaClient
from vptz.core.network.visca.messages import AxisGroup

REFRESH_INTERVAL = 1.0  # seconds after which an unchanged drive command is sent again
STOP_RETRY_INTERVAL = 0.2  # seconds between attempts to stop an axis whose timeout has expired
_AXES_BY_GROUP: dict[AxisGroup, tuple[str, ...]] = {"pan-tilt": ("pan", "tilt"), "zoom": ("zoom",)}


class ViscaDevice:
    """A `CameraDevice` that connects at the first call, and reconnects after a dropout.

    VISCA moves pan and tilt with one command, so commanding only one of them ends the other's
    absolute move. It does not report whether an axis is moving, and has no timeouts: a thread
    sends the stop, so the motors keep running if the process is killed.
    """

    def __init__(
        self, host: str, port: int, profile: CameraProfile, transport: Transport = "tcp"
    ) -> None:
        self.profile = profile
        self._client = ViscaClient(host, port, transport)
        self._condition = threading.Condition()  # guards the client and the state below
        self._rates = {"pan": 0.0, "tilt": 0.0, "zoom": 0.0}
        self._stop_times: dict[str, float] = {}  # by axis
        self._last_drives: dict[AxisGroup, tuple[bytes, float]] = {}  # the body, and its send time
        self._timeout_thread: threading.Thread | None = None

    def get_status(self) -> DeviceStatus:
        with self._condition:
            zoom_reply = self._client.send_request(messages.ZOOM_INQUIRY)
            angle_reply = self._client.send_request(messages.PAN_TILT_INQUIRY)
        try:
            pan, tilt = messages.decode_angles(angle_reply.body[1:])
            zoom = messages.decode_zoom(zoom_reply.body[1:])
        except ValueError as error:
            raise DeviceError(f"{self._client.name}: unsupported position: {error}") from None
        return DeviceStatus(angle_reply.time, pan, tilt, zoom, None, None)

    def move_absolute(self, target: AxisPositions, speed: AxisRates | None = None) -> None:
        """Move to `target`. A zoom move always has the maximum speed."""
        speed = speed or AxisRates()
        validate_finite(*target, *speed)
        with self._condition:
            if target.pan is not None or target.tilt is not None:
                self._send_move("pan-tilt", self._encode_pan_tilt_move(target, speed))
            if target.zoom is not None:
                self._send_move("zoom", messages.ZOOM_DIRECT + messages.encode_zoom(target.zoom))

    def move_continuous(self, rates: AxisRates, timeout: float | None = None) -> None:
        """Move at the speed steps nearest to `rates`, where 0 counts as a step."""
        validate_finite(*rates, timeout)
        rates_by_axis = {axis: rate for axis, rate in rates._asdict().items() if rate is not None}
        with self._condition:
            now = time.monotonic()
            # Before sending: the camera may execute a command whose reply is lost.
            for axis, rate in rates_by_axis.items():
                if rate and timeout is not None:
                    self._schedule_stop(axis, now + timeout)
                elif rate:
                    self._stop_times.pop(axis, None)
            self._send_rates(rates_by_axis)

    def stop(self, pan_tilt: bool = True, zoom: bool = True) -> None:
        with self._condition:
            self._last_drives.clear()  # another controller may have started a move
            self._stop_axes(["pan", "tilt"] * pan_tilt + ["zoom"] * zoom)

    def close(self) -> None:
        """Release the connection, and stop the axes whose timeout could no longer take effect."""
        with self._condition:
            with suppress(DeviceError):
                self._stop_axes(list(self._stop_times))
            self._stop_times.clear()
            self._condition.notify()
            self._client.close()

    def _encode_pan_tilt_move(self, target: AxisPositions, speed: AxisRates) -> bytes:
        pan, tilt = target.pan, target.tilt
        if pan is None or tilt is None:
            status = self.get_status()
            pan, tilt = status.pan if pan is None else pan, status.tilt if tilt is None else tilt
        speed_bytes = bytes(
            max(_quantize_rate(steps, rate), 1) if rate else len(steps)
            for steps, rate in zip(messages.list_speed_steps(self.profile), speed[:2], strict=True)
        )
        angles = messages.encode_angles(*messages.clamp_angles(self.profile, pan, tilt))
        return messages.PAN_TILT_ABSOLUTE + speed_bytes + angles

    def _send_move(self, group: AxisGroup, body: bytes) -> None:
        self._last_drives.pop(group, None)
        self._client.send_request(body)
        for axis in _AXES_BY_GROUP[group]:
            self._rates[axis] = 0.0
            self._stop_times.pop(axis, None)

    def _stop_axes(self, axes: Sequence[str]) -> None:
        self._send_rates(dict.fromkeys(axes, 0.0))

    def _send_rates(self, rates_by_axis: dict[str, float]) -> None:
        self._rates |= rates_by_axis
        for group, axes in _AXES_BY_GROUP.items():
            if rates_by_axis.keys().isdisjoint(axes):
                continue
            body, now = self._encode_drive(group), time.monotonic()
            last_body, send_time = self._last_drives.pop(group, (b"", now))
            if body != last_body or now - send_time >= REFRESH_INTERVAL:
                self._client.send_request(body)
                send_time = now
            self._last_drives[group] = body, send_time
            for axis in axes:
                if not self._rates[axis]:  # only now, so that a stop that failed is still retried
                    self._stop_times.pop(axis, None)

    def _encode_drive(self, group: AxisGroup) -> bytes:
        if group == "zoom":
            step, sign = self._quantize_axis("zoom", messages.ZOOM_STEPS)
            return messages.ZOOM_DRIVE + bytes([messages.ZOOM_DIRECTIONS[sign] | step - 1])
        pan_steps, tilt_steps = messages.list_speed_steps(self.profile)
        pan_step, pan_sign = self._quantize_axis("pan", pan_steps)
        tilt_step, tilt_sign = self._quantize_axis("tilt", tilt_steps)
        directions = messages.PAN_DIRECTIONS[pan_sign], messages.TILT_DIRECTIONS[tilt_sign]
        return messages.PAN_TILT_DRIVE + bytes([pan_step, tilt_step, *directions])

    def _quantize_axis(self, axis: str, steps: Sequence[float]) -> tuple[int, int]:
        """Return the axis's step number, from 1, and its sign, which is 0 for a stop."""
        rate = self._rates[axis]
        step = _quantize_rate(steps, rate)
        return (step, 1 if rate > 0 else -1) if step else (1, 0)

    def _schedule_stop(self, axis: str, stop_time: float) -> None:
        self._stop_times[axis] = stop_time
        self._condition.notify()
        if not self._timeout_thread:
            self._timeout_thread = threading.Thread(
                target=self._enforce_timeouts, name="visca-timeouts", daemon=True
            )
            self._timeout_thread.start()

    def _enforce_timeouts(self) -> None:
        with self._condition:
            while self._stop_times:
                now = time.monotonic()
                if expired_axes := [axis for axis, end in self._stop_times.items() if end <= now]:
                    try:
                        self._stop_axes(expired_axes)
                    except DeviceError:
                        self._condition.wait(STOP_RETRY_INTERVAL)
                else:
                    wait_time = min(self._stop_times.values()) - now
                    self._condition.wait(min(wait_time, threading.TIMEOUT_MAX))
            self._timeout_thread = None


def _quantize_rate(steps: Sequence[float], rate: float) -> int:
    """Return the number of the step nearest to the magnitude of `rate`; 0 is a stop."""
    speed = min(abs(rate), steps[-1])
    errors = [abs(step - speed) for step in (0.0, *steps)]
    return errors.index(min(errors))
