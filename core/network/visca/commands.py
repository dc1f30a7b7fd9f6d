"""The meaning of each VISCA command and inquiry, for a `CameraDevice`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from vptz.core.camera.device import AxisPositions, AxisRates, DeviceError
from vptz.core.camera.profile import MAX_SPEED_STEPS
from vptz.core.network.server_context import MAX_PRESETS, Preset, ServerContext
from vptz.core.network.visca import messages
from vptz.core.network.visca.messages import AxisGroup

STANDARD_ZOOM_SPEED = 3  # of the tele and wide commands that name no speed
_PAN_TILT: frozenset[AxisGroup] = frozenset({"pan-tilt"})
_ZOOM: frozenset[AxisGroup] = frozenset({"zoom"})
# The camera is always on, and always in focus.
_CONSTANT_INQUIRIES = {
    b"\x09\x00\x02": ("CAM_VersionInq", bytes.fromhex("0000 0000 0001 02")),  # 2 sockets
    b"\x09\x04\x00": ("CAM_PowerInq", b"\x02"),
    b"\x09\x04\x38": ("CAM_FocusModeInq", b"\x02"),
    b"\x09\x04\x48": ("CAM_FocusPosInq", b"\x01\0\0\0"),
}
_NO_OPERATION_COMMANDS = {
    b"\x01\x04\x00\x02": "CAM_Power On",
    b"\x01\x04\x38\x02": "CAM_Focus Auto",
}
_HOME_COMMANDS = {b"\x01\x06\x04": "Pan-tiltDrive Home", b"\x01\x06\x05": "Pan-tiltDrive Reset"}
_POWER_OFF = b"\x01\x04\x00\x03"
_MEMORY = b"\x01\x04\x3f"
_MAX_SPEED_INQUIRY = b"\x09\x06\x11"
_LENS_INQUIRY = b"\x09\x7e\x7e\x00"
_LENS_FOCUS_STATE = bytes.fromhex("0100 01000000 00 01 00")  # near limit, position, autofocus


class Command(NamedTuple):
    name: str  # as in Sony's manuals
    arguments: str = ""
    execute: Callable[[], object] = lambda: None
    axis_groups: frozenset[AxisGroup] = frozenset()  # whose motion the command replaces
    completes_at_rest: bool = False  # otherwise it completes at once


class CommandInterpreter:
    """Methods raise ValueError for a syntax error, and DeviceError if a request cannot execute."""

    def __init__(self, context: ServerContext) -> None:
        self._device, self._presets = context.device, context.presets
        self._tilt_sign = -1 if "mirrored-tilt" in context.quirks else 1

    def build_inquiry_reply(self, body: bytes) -> tuple[str, bytes]:
        """Return the inquiry's name and the data of its reply."""
        if body in _CONSTANT_INQUIRIES:
            return _CONSTANT_INQUIRIES[body]
        if body == _MAX_SPEED_INQUIRY:
            step_counts = map(len, messages.list_speed_steps(self._device.profile))
            return "Pan-tiltMaxSpeedInq", bytes(step_counts)
        status = self._device.get_status()
        if body == messages.PAN_TILT_INQUIRY:
            tilt = self._tilt_sign * status.tilt
            return "Pan-tiltPosInq", messages.encode_angles(status.pan, tilt)
        if body == messages.ZOOM_INQUIRY:
            return "CAM_ZoomPosInq", messages.encode_zoom(status.zoom)
        if body == _LENS_INQUIRY:
            return "CAM_LensBlockInq", messages.encode_zoom(status.zoom) + _LENS_FOCUS_STATE
        raise ValueError(f"unknown inquiry {body.hex(' ')}")

    def parse_command(self, body: bytes) -> Command:
        """Return the command without executing it."""
        if body in _NO_OPERATION_COMMANDS:
            return Command(_NO_OPERATION_COMMANDS[body])
        if body in _HOME_COMMANDS:
            return self._create_move(_HOME_COMMANDS[body], AxisPositions(0.0, 0.0))
        if body == _POWER_OFF:
            raise DeviceError("the camera has no standby mode")
        prefix, parameters = body[:3], body[3:]
        if prefix == messages.PAN_TILT_DRIVE:
            return self._parse_pan_tilt_drive(parameters)
        if prefix in (messages.PAN_TILT_ABSOLUTE, messages.PAN_TILT_RELATIVE):
            return self._parse_pan_tilt_move(parameters, prefix == messages.PAN_TILT_RELATIVE)
        if prefix == messages.ZOOM_DRIVE:
            return self._parse_zoom_drive(parameters)
        if prefix == messages.ZOOM_DIRECT:
            zoom = messages.decode_zoom(parameters)
            return self._create_move("CAM_Zoom Direct", AxisPositions(zoom=zoom))
        if prefix == _MEMORY:
            return self._parse_memory_command(parameters)
        raise ValueError(f"unknown command {body.hex(' ')}")

    def _parse_pan_tilt_drive(self, parameters: bytes) -> Command:
        pan_byte, tilt_byte, pan_direction, tilt_direction = parameters
        pan_sign = _decode_sign(messages.PAN_DIRECTIONS, pan_direction)
        tilt_sign = _decode_sign(messages.TILT_DIRECTIONS, tilt_direction) * self._tilt_sign
        pan_steps, tilt_steps = messages.list_speed_steps(self._device.profile)
        # Clients send arbitrary speed bytes for an axis that stops.
        pan = pan_sign * _decode_speed(pan_steps, pan_byte) if pan_sign else 0.0
        tilt = tilt_sign * _decode_speed(tilt_steps, tilt_byte) if tilt_sign else 0.0
        return self._create_drive("Pan-tiltDrive", AxisRates(pan, tilt))

    def _parse_pan_tilt_move(self, parameters: bytes, is_relative: bool) -> Command:
        pan, tilt = messages.decode_angles(parameters[2:])
        tilt *= self._tilt_sign
        pan_byte, tilt_byte = parameters[:2]
        pan_steps, tilt_steps = messages.list_speed_steps(self._device.profile)
        # Sony's newer cameras take one speed for both axes, followed by 00.
        speed = AxisRates(
            _decode_speed(pan_steps, pan_byte), _decode_speed(tilt_steps, tilt_byte or pan_byte)
        )
        if is_relative:
            status = self._device.get_status()
            pan, tilt = status.pan + pan, status.tilt + tilt
        target = AxisPositions(*messages.clamp_angles(self._device.profile, pan, tilt))
        name = "RelativePosition" if is_relative else "AbsolutePosition"
        return self._create_move(f"Pan-tiltDrive {name}", target, speed)

    def _parse_zoom_drive(self, parameters: bytes) -> Command:
        (code,) = parameters
        if code in (0x02, 0x03):
            code = code << 4 | STANDARD_ZOOM_SPEED
        sign = _decode_sign(messages.ZOOM_DIRECTIONS, code & 0xF8 if code > 0xF else code)
        return self._create_drive("CAM_Zoom", AxisRates(zoom=sign * messages.ZOOM_STEPS[code & 7]))

    def _parse_memory_command(self, parameters: bytes) -> Command:
        action, number = parameters
        token, presets = str(number), self._presets
        if action == 0x00:
            return Command("CAM_Memory Reset", token, partial(presets.pop, token, None))
        if action == 0x01:
            if token not in presets and len(presets) >= MAX_PRESETS:
                raise DeviceError(f"the limit is {MAX_PRESETS} presets")
            status = self._device.get_status()
            name = presets[token].name if token in presets else f"preset {token}"
            preset = Preset(name, AxisPositions(status.pan, status.tilt, status.zoom))
            return Command("CAM_Memory Set", token, partial(presets.update, {token: preset}))
        if action == 0x02:
            if token not in presets:
                raise DeviceError(f"preset {token} is not set")
            command = self._create_move("CAM_Memory Recall", presets[token].position)
            return command._replace(arguments=token)
        raise ValueError(f"unknown memory action {action:02x}")

    def _create_drive(self, name: str, rates: AxisRates) -> Command:
        execute = partial(self._device.move_continuous, rates)
        return Command(name, _format_values(rates), execute, _get_axis_groups(rates))

    def _create_move(
        self, name: str, target: AxisPositions, speed: AxisRates | None = None
    ) -> Command:
        execute = partial(self._device.move_absolute, target, speed)
        return Command(name, _format_values(target), execute, _get_axis_groups(target), True)


def _decode_sign(directions: Mapping[int, int], code: int) -> int:
    for sign, direction in directions.items():
        if direction == code:
            return sign
    raise ValueError(f"unknown direction {code:02x}")


def _decode_speed(steps: Sequence[float], speed_byte: int) -> float:
    """Clamp 00 and bytes beyond the last step: many clients use the pan range for both axes."""
    if speed_byte > MAX_SPEED_STEPS:
        raise ValueError(f"speed byte {speed_byte:02x} is above {MAX_SPEED_STEPS:02x}")
    return steps[min(max(speed_byte, 1), len(steps)) - 1]


def _get_axis_groups(values: AxisPositions | AxisRates) -> frozenset[AxisGroup]:
    pan_tilt = frozenset() if values.pan is None and values.tilt is None else _PAN_TILT
    return pan_tilt if values.zoom is None else pan_tilt | _ZOOM


def _format_values(values: AxisPositions | AxisRates) -> str:
    items = values._asdict().items()
    return " ".join(f"{name}={value:z.4g}" for name, value in items if value is not None)
