"""A real camera's motors, over ONVIF."""

import math
import threading
import time
from contextlib import suppress
from typing import Literal, NamedTuple
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element

from vptz.core.camera.device import AxisPositions, AxisRates, DeviceError, DeviceStatus
from vptz.core.camera.profile import CameraProfile
from vptz.core.network.access import format_address
from vptz.core.network.onvif import spaces
from vptz.core.network.onvif.camera_description import read_description
from vptz.core.network.onvif.client import OnvifClient, RejectedRequestError
from vptz.core.network.onvif.soap import (
    Xml,
    find_element,
    find_text,
    format_duration,
    format_fields,
)
from vptz.core.network.onvif.space_converter import SpaceConverter
from vptz.core.network.onvif.spaces import clamp_value
from vptz.core.network.server_context import Credentials

STUCK_STATUS_TIMEOUT = 2.0  # seconds of MOVING at a constant position
WATCHDOG_INTERVAL = 0.1  # seconds
MAX_CLOCK_OFFSET = 5.0  # seconds; a larger one gets a note
_AxisGroup = Literal["pan-tilt", "zoom"]
_NOTES = {
    "status-stuck-moving": "the camera reports MOVING while at rest, so its move status is ignored",
    "status-unknown": "the camera does not report whether it is moving",
    "no-fov-space": "the camera has no TranslationSpaceFov, which Frigate needs and vptz does not",
    "stop-unsupported": "the camera rejects Stop, so vptz stops it with a velocity of zero",
    "timeout-ignored": "the camera ignores timeouts, so it does not stop if the connection is lost",
    "disconnects": "the camera closed the ONVIF connection, and vptz reconnected",
    "clock-skew": "the camera's clock is wrong, and vptz compensates for it",
}


class _ContinuousMove(NamedTuple):
    """A move of pan and tilt, or of zoom, which ONVIF commands and times out separately."""

    rates: AxisRates  # None for the other axes
    deadline: float


class OnvifDevice:
    """A `CameraDevice` that connects on construction, and again after each dropout.

    The ranges of the camera's spaces correspond to the limits and speeds in `profile`.
    """

    def __init__(
        self, host: str, port: int, credentials: Credentials | None, profile: CameraProfile
    ) -> None:
        self._profile = profile
        self._client = OnvifClient(host, port, credentials)
        try:
            self._description = read_description(self._client)
        except DeviceError:
            self._client.close()
            raise
        self._converter = SpaceConverter(self._description, profile, self._client.address)
        self._faults: dict[str, None] = {}  # in the order of detection
        if all(s.uri != spaces.FOV_TRANSLATION.uri for s in self._description.advertised_spaces):
            self._record_fault("no-fov-space")
        if abs(self._client.clock_offset) > MAX_CLOCK_OFFSET:
            self._record_fault("clock-skew")
        self._command_lock = threading.RLock()
        self._moves: dict[_AxisGroup, _ContinuousMove] = {}  # until they are stopped
        self._target = AxisPositions()  # of the current absolute move
        self._command_time = time.monotonic()
        self._rest_status: DeviceStatus | None = None  # the first at the current position
        self._is_status_stuck = False
        self._closed = threading.Event()
        threading.Thread(target=self._run_watchdog, name="onvif-watchdog", daemon=True).start()

    @property
    def profile(self) -> CameraProfile:
        return self._profile

    @property
    def notes(self) -> tuple[str, ...]:
        """One line for each fault found so far, which starts with its name. It only grows."""
        return tuple(f"{name}: {_NOTES[name]}" for name in list(self._faults))

    def get_stream_url(self) -> str:
        """Return the RTSP URL, without credentials, and on the host that the user named."""
        setup = {"Stream": "RTP-Unicast", "Transport": {"Protocol": "RTSP"}}
        content = format_fields(
            "trt", StreamSetup=setup, ProfileToken=self._description.profile_token
        )
        response = self._client.call_operation("trt:GetStreamUri", content)
        with suppress(ValueError):
            parts = urlsplit(find_text(response, "MediaUri/Uri"))
            if parts.scheme == "rtsp":
                address = format_address(self._client.host, parts.port or 554)
                return parts._replace(netloc=address).geturl()
        raise DeviceError(f"{self._client.address}: the camera's stream URI is not an RTSP URL")

    def get_status(self) -> DeviceStatus:
        start_time = time.monotonic()
        element = find_element(self._call_ptz("GetStatus"), "PTZStatus")
        sample_time = (start_time + time.monotonic()) / 2
        pan, tilt, zoom = self._converter.parse_position(element)
        # Some cameras put one state directly in MoveStatus. One without zoom omits Zoom.
        state = find_text(element, "MoveStatus/PanTilt") or find_text(element, "MoveStatus")
        zoom_state = find_text(element, "MoveStatus/Zoom") or state
        flags = [{"MOVING": True, "IDLE": False}.get(text.upper()) for text in (state, zoom_state)]
        if flags[0] is None:
            self._record_fault("status-unknown")
        status = DeviceStatus(sample_time, pan, tilt, zoom, *flags)
        if self._detect_stuck_status(status):
            return status._replace(is_pan_tilt_moving=None, is_zoom_moving=None)
        return status

    def move_absolute(self, target: AxisPositions, speed: AxisRates | None = None) -> None:
        with self._command_lock:
            pan, tilt, zoom = target
            if (pan is None) != (tilt is None):  # ONVIF cannot move one of the two alone
                status = self.get_status()
                has_target = self._target.pan is not None and status.is_pan_tilt_moving is not False
                previous = self._target if has_target else status
                pan = previous.pan if pan is None else pan
                tilt = previous.tilt if tilt is None else tilt
            content = self._converter.format_move(
                AxisPositions(pan, tilt, zoom), speed or AxisRates()
            )
            if content:
                self._call_ptz("AbsoluteMove", content)
                self._end_continuous_move(pan is not None, zoom is not None)
            if pan is not None:
                self._target = AxisPositions(pan, tilt)

    def move_continuous(self, rates: AxisRates, timeout: float | None = None) -> None:
        timeout_range = self._description.timeout_range
        duration = clamp_value(math.inf if timeout is None else timeout, timeout_range)
        with self._command_lock:
            now = self._command_time = time.monotonic()
            pan, tilt, zoom = rates
            if (pan is None) != (tilt is None):
                move = self._moves.get("pan-tilt")
                previous = move.rates if move and now < move.deadline else AxisRates(0.0, 0.0)
                pan = previous.pan if pan is None else pan
                tilt = previous.tilt if tilt is None else tilt
            if not (velocity := self._converter.format_velocity(AxisRates(pan, tilt, zoom))):
                return
            content = format_fields("tptz", Velocity=velocity, Timeout=format_duration(duration))
            try:
                self._call_ptz("ContinuousMove", content)
            finally:  # the camera may execute a command whose reply is lost
                deadline = time.monotonic() + duration
                if pan is not None:
                    self._moves["pan-tilt"] = _ContinuousMove(AxisRates(pan, tilt), deadline)
                    self._target = AxisPositions()
                if zoom is not None:
                    self._moves["zoom"] = _ContinuousMove(AxisRates(zoom=zoom), deadline)
            self._end_continuous_move(pan == tilt == 0, zoom == 0)

    def stop(self, pan_tilt: bool = True, zoom: bool = True) -> None:
        with self._command_lock:
            if "stop-unsupported" in self._faults or not self._send_stop(pan_tilt, zoom):
                rate = 0.0 if pan_tilt else None
                velocity = self._converter.format_velocity(
                    AxisRates(rate, rate, 0.0 if zoom else None)
                )
                self._call_ptz("ContinuousMove", format_fields("tptz", Velocity=velocity))
                self._record_fault("stop-unsupported")
            self._end_continuous_move(pan_tilt, zoom)
            if pan_tilt:
                self._target = AxisPositions()

    def close(self) -> None:
        self._closed.set()
        with self._command_lock:
            self._client.close()

    def _record_fault(self, name: str) -> None:
        self._faults[name] = None

    def _call_ptz(self, operation: str, content: Xml | None = None) -> Element:
        token = format_fields("tptz", ProfileToken=self._description.profile_token)
        response = self._client.call_operation(f"tptz:{operation}", token, content)
        if self._client.was_disconnected:
            self._record_fault("disconnects")
        return response

    def _send_stop(self, pan_tilt: bool, zoom: bool) -> bool:
        try:
            self._call_ptz("Stop", format_fields("tptz", PanTilt=pan_tilt, Zoom=zoom))
        except RejectedRequestError:
            return False
        return True

    def _end_continuous_move(self, pan_tilt: bool, zoom: bool) -> None:
        self._command_time = time.monotonic()
        if pan_tilt:
            self._moves.pop("pan-tilt", None)
        if zoom:
            self._moves.pop("zoom", None)

    def _run_watchdog(self) -> None:
        while not self._closed.wait(WATCHDOG_INTERVAL):
            for group, move in self._moves.copy().items():
                with suppress(DeviceError):  # the next iteration tries again
                    self._stop_expired_move(group, move)
        self._client.close()

    def _stop_expired_move(self, group: _AxisGroup, move: _ContinuousMove) -> None:
        """Stop the motors after the timeout, in case the camera has not."""
        is_known = "timeout-ignored" in self._faults
        delay = 0 if is_known else self._get_stop_duration(move.rates)
        if time.monotonic() < move.deadline + delay:
            return
        was_moving = not is_known and self._measure_motion(move.rates)
        with self._command_lock:
            if self._moves.get(group) is move and not self._closed.is_set():
                if was_moving:
                    self._record_fault("timeout-ignored")
                self.stop(group == "pan-tilt", group == "zoom")

    def _get_stop_duration(self, rates: AxisRates) -> float:
        profile = self._profile
        pan_time = min(abs(rates.pan or 0), profile.pan_speed) / profile.pan_acceleration
        tilt_time = min(abs(rates.tilt or 0), profile.tilt_speed) / profile.tilt_acceleration
        return profile.command_latency + max(pan_time, tilt_time) + 3 * WATCHDOG_INTERVAL

    def _measure_motion(self, rates: AxisRates) -> bool:
        """Return whether an axis that has a rate is moving. False if there is no position."""
        with suppress(DeviceError):
            first = self.get_status()
            self._closed.wait(WATCHDOG_INTERVAL)
            pairs = zip(_get_position(first), _get_position(self.get_status()), rates, strict=True)
            return any(rate and before != after for before, after, rate in pairs)
        return False

    def _detect_stuck_status(self, status: DeviceStatus) -> bool:
        rest_status = self._rest_status
        if rest_status is None or _get_position(rest_status) != _get_position(status):
            rest_status = self._rest_status = status
        rest_start = max(rest_status.time, self._command_time + self._profile.command_latency)
        if not (status.is_pan_tilt_moving or status.is_zoom_moving):
            self._is_status_stuck = False
        # A continuous move into an end stop is MOVING at a constant position.
        elif not self._moves and status.time - rest_start > STUCK_STATUS_TIMEOUT:
            self._is_status_stuck = True
            self._record_fault("status-stuck-moving")
        return self._is_status_stuck


def _get_position(status: DeviceStatus) -> tuple[float, float, float]:
    return status.pan, status.tilt, status.zoom
