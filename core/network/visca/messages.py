"""VISCA's packets and units, shared by the server and the client.

A packet is an address byte, a body and the terminator. The functions here handle bodies.
"""

import math
import struct
from collections.abc import Sequence
from enum import IntEnum
from typing import Literal, NamedTuple

from vptz.core.camera.profile import MAX_SPEED_STEPS, CameraProfile

MAX_PACKET_SIZE = 16
TERMINATOR = b"\xff"
CAMERA_ADDRESS, BROADCAST_ADDRESS, REPLY_ADDRESS = b"\x81", b"\x88", b"\x90"
COUNTS_PER_DEGREE = 14.4
MAX_ZOOM_COUNT = 0x4000
TILT_STEP_COUNT = 0x14
SUBSTITUTE_SPEED = 360.0  # degrees per second of the fastest step, for an infinitely fast axis
ZOOM_STEPS = tuple((index + 1) / 8 for index in range(8))  # fractions of the maximum speed

# The first bytes of a request's body.
PAN_TILT_DRIVE = b"\x01\x06\x01"
PAN_TILT_ABSOLUTE = b"\x01\x06\x02"
PAN_TILT_RELATIVE = b"\x01\x06\x03"
ZOOM_DRIVE = b"\x01\x04\x07"
ZOOM_DIRECT = b"\x01\x04\x47"
PAN_TILT_INQUIRY = b"\x09\x06\x12"
ZOOM_INQUIRY = b"\x09\x04\x47"
# The high nibble of a body's first byte. The low nibble is a socket number.
CANCEL, ACK, COMPLETION, ERROR = 0x20, 0x40, 0x50, 0x60
# The direction codes, by the sign of the rate.
PAN_DIRECTIONS = {-1: 0x01, 1: 0x02, 0: 0x03}
TILT_DIRECTIONS = {1: 0x01, -1: 0x02, 0: 0x03}
ZOOM_DIRECTIONS = {1: 0x20, -1: 0x30, 0: 0x00}

AxisGroup = Literal["pan-tilt", "zoom"]  # the axes that one command moves

# Sony's UDP header, and the payloads of its control messages.
_UDP_HEADER = struct.Struct("!HHI")
CONTROL_RESET = b"\x01"
CONTROL_SEQUENCE_ERROR = b"\x0f\x01"
CONTROL_MESSAGE_ERROR = b"\x0f\x02"


class PayloadType(IntEnum):
    COMMAND = 0x0100
    INQUIRY = 0x0110
    REPLY = 0x0111
    DEVICE_SETTING = 0x0120
    CONTROL_COMMAND = 0x0200
    CONTROL_REPLY = 0x0201


class ErrorCode(IntEnum):
    MESSAGE_LENGTH_ERROR = 0x01
    SYNTAX_ERROR = 0x02
    COMMAND_BUFFER_FULL = 0x03
    COMMAND_CANCELED = 0x04
    NO_SOCKET = 0x05
    COMMAND_NOT_EXECUTABLE = 0x41


class Datagram(NamedTuple):
    payload_type: int
    sequence_number: int
    payload: bytes  # empty if the header's length is wrong


def encode_datagram(payload_type: int, sequence_number: int, payload: bytes) -> bytes:
    return _UDP_HEADER.pack(payload_type, len(payload), sequence_number) + payload


def decode_datagram(data: bytes) -> Datagram | None:
    """Return None if `data` is shorter than Sony's header."""
    if len(data) < _UDP_HEADER.size:
        return None
    payload_type, length, sequence_number = _UDP_HEADER.unpack_from(data)
    payload = data[_UDP_HEADER.size :]
    is_valid = length == len(payload) <= MAX_PACKET_SIZE
    return Datagram(payload_type, sequence_number, payload if is_valid else b"")


def encode_angles(pan: float, tilt: float) -> bytes:
    return b"".join(_encode_nibbles(round(angle * COUNTS_PER_DEGREE)) for angle in (pan, tilt))


def decode_angles(data: bytes) -> tuple[float, float]:
    """Return the pan and the tilt in degrees. Raises ValueError unless `data` is 8 nibbles."""
    pan, tilt = (_decode_nibbles(part, signed=True) for part in (data[:4], data[4:]))
    return pan / COUNTS_PER_DEGREE, tilt / COUNTS_PER_DEGREE


def encode_zoom(zoom: float) -> bytes:
    return _encode_nibbles(round(min(max(zoom, 0.0), 1.0) * MAX_ZOOM_COUNT))


def decode_zoom(data: bytes) -> float:
    """Return a zoom from 0 to 1. Raises ValueError unless `data` is 4 nibbles."""
    return min(_decode_nibbles(data, signed=False) / MAX_ZOOM_COUNT, 1.0)  # above is digital zoom


def _encode_nibbles(count: int) -> bytes:
    return bytes(count >> shift & 0xF for shift in (12, 8, 4, 0))


def _decode_nibbles(data: bytes, signed: bool) -> int:
    if len(data) != 4 or max(data) > 0xF:
        raise ValueError(f"expected 4 nibbles, got {data.hex(' ')}")
    return int.from_bytes(bytes.fromhex(data.hex()[1::2]), signed=signed)


def list_speed_steps(profile: CameraProfile) -> tuple[Sequence[float], Sequence[float]]:
    """Return the pan and the tilt speeds, in degrees per second, of the speed bytes from 01."""
    return (
        profile.pan_speed_steps or _list_linear_steps(profile.pan_speed, MAX_SPEED_STEPS),
        profile.tilt_speed_steps or _list_linear_steps(profile.tilt_speed, TILT_STEP_COUNT),
    )


def _list_linear_steps(max_speed: float, step_count: int) -> list[float]:
    max_speed = max_speed if math.isfinite(max_speed) else SUBSTITUTE_SPEED
    return [max_speed * (index + 1) / step_count for index in range(step_count)]


def clamp_angles(profile: CameraProfile, pan: float, tilt: float) -> tuple[float, float]:
    """Clamp to the profile's end stops. A pan with no end stops wraps around."""
    if profile.pan_limits:
        pan = min(max(pan, profile.pan_limits[0]), profile.pan_limits[1])
    else:
        pan = math.remainder(pan, 360)
    return pan, min(max(tilt, profile.tilt_limits[0]), profile.tilt_limits[1])
