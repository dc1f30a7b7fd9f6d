"""RTP packets for H.264 (RFC 6184), and RTCP sender reports (RFC 3550)."""

import math
import secrets
import struct
import time
from typing import NamedTuple

import av

from vptz.core.network.rtsp.encoder import EncodedFrame

CLOCK_RATE = 90_000
PAYLOAD_TYPE = 96
MAX_PACKET_SIZE = 1400  # fits an Ethernet frame
REPORT_INTERVAL = 1.0  # seconds
TIMESTAMP_TOLERANCE = 45  # ticks by which a frame's timestamp may move to match its prediction
ACCESS_UNIT_DELIMITER, END_OF_SEQUENCE = b"\x09\xf0", b"\x0a"
_RTP_HEADER = struct.Struct("!BBHII")
_VERSION_BITS = 0x80
_MARKER_BIT = 0x80
_NTP_UNIX_OFFSET = 2_208_988_800  # seconds from 1900 to 1970
_SDES_ITEMS = b"\x01\x04vptz\0\0"  # CNAME, and the terminator with padding


class PacketizedFrame(NamedTuple):
    payloads: list[bytes]
    is_keyframe: bool
    exposure_time: float
    timestamp: int
    next_timestamp: int  # predicted from the frame rate


class H264Packetizer:
    """Splits frames into RTP payloads with FFmpeg's muxer, once for all clients."""

    def __init__(self, size: tuple[int, int], fps: float) -> None:
        self._output = _PayloadList()
        options = {"packetsize": str(MAX_PACKET_SIZE), "rtpflags": "skip_rtcp"}
        self._container = av.open(self._output, "w", format="rtp", container_options=options)
        self._stream = self._container.add_mux_stream("h264", width=size[0], height=size[1])
        self._container.start_encoding()
        self._frame_interval = round(CLOCK_RATE / fps)
        self._frame_count = self._next_timestamp = 0

    def packetize_frame(self, frame: EncodedFrame, exposure_time: float) -> PacketizedFrame:
        packet = av.Packet(frame.data)
        packet.stream, packet.time_base = self._stream, self._stream.time_base
        packet.pts = packet.dts = self._frame_count
        self._frame_count += 1
        self._container.mux_one(packet)
        payloads, self._output.payloads = self._output.payloads, []
        timestamp = round(exposure_time * CLOCK_RATE)
        if abs(timestamp - self._next_timestamp) <= TIMESTAMP_TOLERANCE:
            timestamp = self._next_timestamp
        self._next_timestamp = timestamp + self._frame_interval
        return PacketizedFrame(
            payloads, frame.is_keyframe, exposure_time, timestamp, self._next_timestamp
        )

    def close(self) -> None:
        self._container.close()


class _PayloadList:
    """The muxer's output file. The muxer writes one packet per call."""

    def __init__(self) -> None:
        self.payloads: list[bytes] = []

    def write(self, packet: bytes) -> None:
        self.payloads.append(packet[_RTP_HEADER.size :])


class RtpSource:
    """One client's RTP stream. Its sequence numbers have no gap where frames were dropped."""

    def __init__(self) -> None:
        self.ssrc = secrets.randbits(32)
        self.sequence_number = secrets.randbits(15)
        self._packet_count = self._byte_count = 0
        self._report_time, self._next_timestamp = -math.inf, 0

    def build_packets(self, frame: PacketizedFrame) -> list[bytes]:
        """Return the frame's packets, followed by the first packet of the next frame.

        FFmpeg ignores the marker bit, and holds a frame until the next one begins. Sending the
        next frame's delimiter early removes that delay of one frame.
        """
        *payloads, last_payload = frame.payloads
        self._next_timestamp = frame.next_timestamp
        return [
            *(self._build_packet(payload, frame.timestamp) for payload in payloads),
            self._build_packet(last_payload, frame.timestamp, _MARKER_BIT),
            self._build_packet(ACCESS_UNIT_DELIMITER, frame.next_timestamp),
        ]

    def build_report_if_due(self, frame: PacketizedFrame) -> bytes | None:
        """Return a sender report that maps the frame's timestamp to its exposure, in UTC."""
        if abs(frame.exposure_time - self._report_time) < REPORT_INTERVAL:
            return None
        self._report_time = frame.exposure_time
        unix_time = frame.exposure_time + time.time() - time.monotonic()
        ntp_time = round((unix_time + _NTP_UNIX_OFFSET) * 2**32) % 2**64
        counters = (n % 2**32 for n in (frame.timestamp, self._packet_count, self._byte_count))
        report = struct.pack("!BBHIQIII", _VERSION_BITS, 200, 6, self.ssrc, ntp_time, *counters)
        return report + self._build_description()

    def build_final_packet(self) -> bytes:
        """Complete the frame that the last delimiter began, which FFmpeg would reject as empty."""
        return self._build_packet(END_OF_SEQUENCE, self._next_timestamp, _MARKER_BIT)

    def build_goodbye(self) -> bytes:
        """Return an empty receiver report and a BYE, as one compound RTCP packet."""
        report = struct.pack("!BBHI", _VERSION_BITS, 201, 1, self.ssrc)
        goodbye = struct.pack("!BBHI", _VERSION_BITS | 1, 203, 1, self.ssrc)
        return report + self._build_description() + goodbye

    def _build_description(self) -> bytes:
        return struct.pack("!BBHI", _VERSION_BITS | 1, 202, 3, self.ssrc) + _SDES_ITEMS

    def _build_packet(self, payload: bytes, timestamp: int, marker: int = 0) -> bytes:
        header = _RTP_HEADER.pack(
            _VERSION_BITS, marker | PAYLOAD_TYPE, self.sequence_number, timestamp % 2**32, self.ssrc
        )
        self.sequence_number = (self.sequence_number + 1) % 2**16
        self._packet_count += 1
        self._byte_count += len(payload)
        return header + payload
