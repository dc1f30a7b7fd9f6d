"""A blocking VISCA client that matches replies to requests, retries and reconnects."""

import socket
import time
from contextlib import suppress
from typing import Literal, NamedTuple

from vptz.core.camera.device import DeviceError
from vptz.core.network.access import format_address
from vptz.core.network.visca import messages
from vptz.core.network.visca.messages import TERMINATOR, ErrorCode, PayloadType

Transport = Literal["tcp", "udp"]
# Seconds to wait for a reply, for each attempt. Every request that is sent is idempotent.
REPLY_TIMEOUTS = {"tcp": (1.0, 2.0), "udp": (0.15, 0.3, 0.6, 2.0)}
BUSY_TIMEOUT = 1.0  # seconds for which a request is repeated while the camera's sockets are busy
BUSY_RETRY_INTERVAL = 0.02
_RECEIVE_SIZE = 2048
_ERROR_NAMES = {code.value: code.name.lower().replace("_", " ") for code in ErrorCode}


class Reply(NamedTuple):
    body: bytes
    time: float  # halfway between the request and the reply


class _TcpLink:
    def __init__(self, host: str, port: int, timeout: float) -> None:
        self.socket = socket.create_connection((host, port), timeout)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._buffer = b""

    def send_packet(self, packet: bytes) -> None:
        self.socket.sendall(packet)

    def receive_packet(self, deadline: float) -> tuple[bytes, bool]:
        """Return the next packet, and whether it can be a reply to the last request."""
        while TERMINATOR not in self._buffer:
            if len(self._buffer) > messages.MAX_PACKET_SIZE:
                raise ConnectionError("the reply is not VISCA")
            _set_deadline(self.socket, deadline)
            if not (data := self.socket.recv(_RECEIVE_SIZE)):
                raise ConnectionError("the camera closed the connection")
            self._buffer += data
        packet, _, self._buffer = self._buffer.partition(TERMINATOR)
        return packet + TERMINATOR, True


class _UdpLink:
    def __init__(self, host: str, port: int) -> None:
        family, _, _, _, peer = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)[0]
        self._peer: tuple = peer
        with socket.socket(family, socket.SOCK_DGRAM) as route_socket:
            route_socket.connect(self._peer)
            local_host, _, *scope = route_socket.getsockname()
        # Some Sony cameras reply to their own port number, whatever the source port, and from
        # another port. So the socket takes that number if it is free, and is not connected.
        self.socket = socket.socket(family, socket.SOCK_DGRAM)
        try:
            self.socket.bind((local_host, 0 if local_host == self._peer[0] else port, *scope))
        except OSError:
            self.socket.bind((local_host, 0, *scope))
        self._sequence_number = 0
        self._needs_reset = True

    def send_packet(self, packet: bytes) -> None:
        if self._needs_reset:
            self._sequence_number, self._needs_reset = 0, False
            self._send_datagram(PayloadType.CONTROL_COMMAND, messages.CONTROL_RESET)
        self._sequence_number = (self._sequence_number + 1) % 2**32
        is_inquiry = packet[1] == messages.PAN_TILT_INQUIRY[0]
        self._send_datagram(PayloadType.INQUIRY if is_inquiry else PayloadType.COMMAND, packet)

    def receive_packet(self, deadline: float) -> tuple[bytes, bool]:
        """Return the next packet, and whether it can be a reply to the last request."""
        while True:
            _set_deadline(self.socket, deadline)
            data, sender = self.socket.recvfrom(_RECEIVE_SIZE)
            if sender[0] != self._peer[0] or not (datagram := messages.decode_datagram(data)):
                continue
            if datagram.payload == messages.CONTROL_SEQUENCE_ERROR:
                self._needs_reset = True
                raise ConnectionError("the camera rejected the sequence number")
            if datagram.payload_type == PayloadType.REPLY:
                return datagram.payload, datagram.sequence_number == self._sequence_number

    def _send_datagram(self, payload_type: PayloadType, payload: bytes) -> None:
        data = messages.encode_datagram(payload_type, self._sequence_number, payload)
        self.socket.sendto(data, self._peer)


class ViscaClient:
    """Connects at the first request. It is not thread-safe."""

    def __init__(self, host: str, port: int, transport: Transport) -> None:
        self.name = f"VISCA camera at {format_address(host, port)} ({transport.upper()})"
        self._host, self._port, self._transport = host, port, transport
        self._link: _TcpLink | _UdpLink | None = None
        self._executing_commands: dict[int, bytes] = {}  # by socket number, until they complete

    def send_request(self, body: bytes) -> Reply:
        """Return the answer to an inquiry or the acknowledgement of a command, or raise."""
        deadline = time.monotonic() + BUSY_TIMEOUT
        while True:
            reply = self._exchange_with_retries(body)
            if reply.body[0] & 0xF0 != messages.ERROR:
                return reply
            code = int.from_bytes(reply.body[1:2])
            is_blocked = code in (ErrorCode.COMMAND_BUFFER_FULL, ErrorCode.COMMAND_NOT_EXECUTABLE)
            has_canceled = is_blocked and self._cancel_replaced_commands(body)
            is_busy = code == ErrorCode.COMMAND_BUFFER_FULL and time.monotonic() < deadline
            if not has_canceled and not is_busy:
                cause = _ERROR_NAMES.get(code, f"error {code:02x}")
                raise DeviceError(f"{self.name} refused 81 {body.hex(' ')} ff: {cause}")
            time.sleep(BUSY_RETRY_INTERVAL)

    def close(self) -> None:
        if self._link:
            self._link.socket.close()
        self._link = None
        self._executing_commands.clear()

    def _cancel_replaced_commands(self, body: bytes) -> bool:
        """Cancel the executing commands for the same axes, and return whether there were any."""
        # The first two bytes are the packet's kind and its category: pan-tilt or lens.
        numbers = [n for n, command in self._executing_commands.items() if command[:2] == body[:2]]
        for number in numbers:
            del self._executing_commands[number]
            with suppress(OSError):  # the next request reconnects
                assert self._link
                self._link.send_packet(_build_packet(bytes([messages.CANCEL | number])))
        return bool(numbers)

    def _exchange_with_retries(self, body: bytes) -> Reply:
        cause = ""
        for timeout in REPLY_TIMEOUTS[self._transport]:
            try:
                return self._exchange_packets(body, timeout)
            except (OSError, UnicodeError) as error:  # UnicodeError is an invalid host name
                cause = getattr(error, "strerror", None) or str(error)
                if self._transport == "tcp":  # a late reply would be taken for the next request's
                    self.close()
        self.close()
        raise DeviceError(f"no reply from the {self.name}: {cause}")

    def _exchange_packets(self, body: bytes, timeout: float) -> Reply:
        if not self._link:
            host, port, is_tcp = self._host, self._port, self._transport == "tcp"
            self._link = _TcpLink(host, port, timeout) if is_tcp else _UdpLink(host, port)
        send_time = time.monotonic()
        self._link.socket.settimeout(timeout)
        self._link.send_packet(_build_packet(body))
        while True:
            packet, is_current = self._link.receive_packet(send_time + timeout)
            reply_body = packet[1:-1]
            is_reply = packet.startswith(messages.REPLY_ADDRESS) and reply_body
            if is_reply and self._match_reply(body, reply_body, is_current):
                return Reply(reply_body, (send_time + time.monotonic()) / 2)

    def _match_reply(self, request: bytes, reply: bytes, is_current: bool) -> bool:
        """Update the state of the sockets, and return whether `reply` answers `request`."""
        kind, socket_number = reply[0] & 0xF0, reply[0] & 0xF
        is_inquiry = request[0] == messages.PAN_TILT_INQUIRY[0]
        if kind == messages.ACK and is_current and not is_inquiry:
            if socket_number:
                self._executing_commands[socket_number] = request
            return True
        if kind not in (messages.COMPLETION, messages.ERROR):
            return False
        if self._executing_commands.pop(socket_number, None) or not is_current:
            return False  # the end of an earlier command
        if kind == messages.COMPLETION:  # some cameras complete a command with no ACK
            return is_inquiry == (len(reply) > 1)
        return reply[1:] not in (bytes([ErrorCode.COMMAND_CANCELED]), bytes([ErrorCode.NO_SOCKET]))


def _build_packet(body: bytes) -> bytes:
    return messages.CAMERA_ADDRESS + body + TERMINATOR


def _set_deadline(connection: socket.socket, deadline: float) -> None:
    if (timeout := deadline - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    connection.settimeout(timeout)
