"""The syntax of RTSP 1.0 (RFC 2326): requests, responses, the Transport header and SDP."""

import asyncio
import base64
import re
from collections.abc import Mapping
from typing import NamedTuple

from vptz.core.network.rtsp.rtp import CLOCK_RATE, PAYLOAD_TYPE

MAX_HEADER_SIZE = 8192  # bytes, with the request line
MAX_BODY_SIZE = 8192
MIN_CLIENT_PORT = 1024  # RTP is never sent to a system service's port
STREAM_PATH = "/stream"
TRACK_NAME = "track1"
_REASONS = {
    200: "OK",
    400: "Bad Request",
    401: "Unauthorized",
    404: "Not Found",
    413: "Request Entity Too Large",
    451: "Parameter Not Understood",
    454: "Session Not Found",
    455: "Method Not Valid in This State",
    461: "Unsupported Transport",
    501: "Not Implemented",
    503: "Service Unavailable",
    505: "RTSP Version Not Supported",
    551: "Option Not Supported",
}
_REQUEST_LINE = re.compile(r"([A-Z_]{1,32}) ([!-~]+) ([!-~]+)")
_HEADER_LINE = re.compile(r"([\w-]+):([^\x00-\x08\x0a-\x1f\x7f]*)", re.ASCII)
_DECIMAL = re.compile(r"[0-9]{1,10}")
_NUMBER_RANGE = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?")
_PARAMETER_SET_TYPES = (7, 8)  # the NAL unit types of the SPS and the PPS


class RtspError(Exception):
    def __init__(self, status: int, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(f"{status} {_REASONS[status]}")
        self.status, self.headers = status, dict(headers or {})


class Request(NamedTuple):
    method: str
    uri: str
    headers: dict[str, str]  # by lower-case name; has a numeric `cseq`
    body: bytes


class TransportRequest(NamedTuple):
    is_interleaved: bool
    rtp_target: int  # an interleaved channel, or the client's UDP port
    rtcp_target: int


async def read_request(reader: asyncio.StreamReader) -> Request | None:
    """Return the next request, or None after skipping interleaved data or an empty line.

    After an RtspError the position of the next message is unknown.
    """
    first_byte = await reader.readexactly(1)
    if first_byte == b"$":
        await reader.readexactly(int.from_bytes((await reader.readexactly(3))[1:]))
    if first_byte in b"$\r\n":
        return None
    if not first_byte.isalpha():
        raise RtspError(400)
    request_line = first_byte + await _read_line(reader)
    if not (match := _REQUEST_LINE.fullmatch(_decode_line(request_line))):
        raise RtspError(400)
    method, uri, version = match.groups()
    headers = await _read_headers(reader, MAX_HEADER_SIZE - len(request_line))
    if not _DECIMAL.fullmatch(headers.get("cseq", "")):
        raise RtspError(400)
    sequence_header = {"CSeq": headers["cseq"]}
    if version != "RTSP/1.0":
        raise RtspError(505, sequence_header)
    if not _DECIMAL.fullmatch(body_size := headers.get("content-length", "0")):
        raise RtspError(400, sequence_header)
    if int(body_size) > MAX_BODY_SIZE:
        raise RtspError(413, sequence_header)
    return Request(method, uri, headers, await reader.readexactly(int(body_size)))


async def _read_headers(reader: asyncio.StreamReader, remaining_size: int) -> dict[str, str]:
    headers: dict[str, str] = {}
    while True:
        line = await _read_line(reader)
        if (remaining_size := remaining_size - len(line)) < 0:
            raise RtspError(413)
        if not (text := _decode_line(line)):
            return headers
        if not (match := _HEADER_LINE.fullmatch(text)):
            raise RtspError(400)
        headers[match[1].lower()] = match[2].strip()


async def _read_line(reader: asyncio.StreamReader) -> bytes:
    try:
        return await reader.readuntil(b"\n")
    except asyncio.LimitOverrunError:
        raise RtspError(413) from None


def _decode_line(line: bytes) -> str:
    return line.decode(errors="replace").rstrip("\r\n")


def format_response(status: int, headers: Mapping[str, str], body: bytes = b"") -> bytes:
    lines = [f"RTSP/1.0 {status} {_REASONS[status]}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    if body:
        lines.append(f"Content-Length: {len(body)}")
    return "\r\n".join([*lines, "", ""]).encode() + body


def parse_transport(header: str, peer_host: str) -> TransportRequest:
    """Return the first of the header's transports that is unicast to `peer_host`."""
    for alternative in header.lower().split(","):
        protocol, *fields = (field.strip() for field in alternative.split(";"))
        parameters = {key: value for key, _, value in (field.partition("=") for field in fields)}
        if (
            protocol not in ("rtp/avp", "rtp/avp/udp", "rtp/avp/tcp")
            or "multicast" in parameters
            or parameters.get("destination", "") not in ("", peer_host)
            or parameters.get("mode", "play").strip('"') != "play"
        ):
            continue
        if is_interleaved := protocol == "rtp/avp/tcp":
            text, valid_targets = parameters.get("interleaved", "0-1"), range(256)
        else:
            text, valid_targets = parameters.get("client_port", ""), range(MIN_CLIENT_PORT, 2**16)
        if match := _NUMBER_RANGE.fullmatch(text):
            rtp_target = int(match[1])
            rtcp_target = int(match[2]) if match[2] else rtp_target + 1
            if rtp_target in valid_targets and rtcp_target in valid_targets:
                return TransportRequest(is_interleaved, rtp_target, rtcp_target)
    raise RtspError(461)


def format_sdp(fps: float, keyframe: bytes) -> bytes:
    """Describe the stream. `keyframe` supplies the parameter sets, and may be empty."""
    format_parameters = "packetization-mode=1"
    units = (unit.rstrip(b"\0") for unit in keyframe.split(b"\0\0\1"))
    if parameter_sets := [u for u in units if u and u[0] & 0x1F in _PARAMETER_SET_TYPES]:
        encoded_sets = b",".join(map(base64.b64encode, parameter_sets)).decode()
        format_parameters += (
            f";profile-level-id={parameter_sets[0][1:4].hex()};sprop-parameter-sets={encoded_sets}"
        )
    lines = [
        "v=0",
        "o=- 0 0 IN IP4 0.0.0.0",
        "s=vptz",
        "c=IN IP4 0.0.0.0",
        "t=0 0",
        "a=control:*",
        "a=range:npt=now-",
        f"m=video 0 RTP/AVP {PAYLOAD_TYPE}",
        f"a=rtpmap:{PAYLOAD_TYPE} H264/{CLOCK_RATE}",
        f"a=fmtp:{PAYLOAD_TYPE} {format_parameters}",
        f"a=framerate:{fps:g}",
        f"a=control:{TRACK_NAME}",
    ]
    return "\r\n".join([*lines, ""]).encode()
