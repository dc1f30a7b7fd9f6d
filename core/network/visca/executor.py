"""VISCA's command sockets: acknowledgement, completion and cancellation."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from vptz.core.camera.device import DeviceError
from vptz.core.network.server_context import ClientEvent, ServerContext
from vptz.core.network.visca import messages
from vptz.core.network.visca.commands import Command, CommandInterpreter
from vptz.core.network.visca.messages import TERMINATOR, AxisGroup, ErrorCode

SOCKET_NUMBERS = (1, 2)
POLL_INTERVAL = 0.01  # seconds between checks for the end of a move
_INTERFACE_CLEAR = b"\x01\x00\x01"
_ADDRESS_SET, _ADDRESS_SET_REPLY = b"\x30\x01", b"\x30\x02"
_OTHER_CAMERA_ADDRESSES = range(0x82, 0x88)


class Requester(NamedTuple):
    """The sender of one packet, and the route for its replies."""

    address: str
    send_packet: Callable[[bytes], None]

    def send_reply(self, first_byte: int, data: bytes = b"") -> None:
        self.send_packet(messages.REPLY_ADDRESS + bytes([first_byte]) + data + TERMINATOR)

    def send_error(self, code: ErrorCode, socket_number: int = 0) -> None:
        self.send_reply(messages.ERROR | socket_number, bytes([code]))


@dataclass
class _PendingMove:
    requester: Requester
    axis_groups: frozenset[AxisGroup]  # those that no later command has taken over


class PacketExecutor:
    """The VISCA state of one camera. As on a real camera, all clients share its two sockets."""

    def __init__(self, context: ServerContext) -> None:
        self._context, self._interpreter = context, CommandInterpreter(context)
        self._moves: dict[int, _PendingMove] = {}  # by socket number
        self._poll_timer: asyncio.TimerHandle | None = None

    def close(self) -> None:
        if self._poll_timer:
            self._poll_timer.cancel()

    def execute_packet(self, packet: bytes, requester: Requester) -> None:
        address, body = packet[:1], packet[1:-1]
        if not body or not packet.endswith(TERMINATOR) or TERMINATOR in body:
            requester.send_error(ErrorCode.SYNTAX_ERROR)
        elif address == messages.CAMERA_ADDRESS:
            self._execute_body(body, requester)
        elif address == messages.BROADCAST_ADDRESS and body == _ADDRESS_SET:
            self._report_event(requester, "AddressSet", is_query=True)
            requester.send_packet(address + _ADDRESS_SET_REPLY + TERMINATOR)
        elif address == messages.BROADCAST_ADDRESS and body == _INTERFACE_CLEAR:
            self._clear_interface(requester)
            requester.send_packet(packet)
        elif packet[0] not in _OTHER_CAMERA_ADDRESSES:
            requester.send_error(ErrorCode.SYNTAX_ERROR)

    def release_sockets(self, address: str) -> None:
        """Free the sockets of the client at `address`, with no reply. Its moves continue."""
        self._moves = {
            number: move
            for number, move in self._moves.items()
            if move.requester.address != address
        }

    def _execute_body(self, body: bytes, requester: Requester) -> None:
        try:
            if body == _INTERFACE_CLEAR:
                self._clear_interface(requester)
                requester.send_reply(messages.COMPLETION)
            elif len(body) == 1 and body[0] & 0xF0 == messages.CANCEL:
                self._cancel_move(body[0] & 0xF, requester)
            elif body[0] == messages.PAN_TILT_INQUIRY[0]:
                name, data = self._interpreter.build_inquiry_reply(body)
                self._report_event(requester, name, is_query=True)
                requester.send_reply(messages.COMPLETION, data)
            else:
                self._execute_command(self._interpreter.parse_command(body), requester)
        except ValueError:
            requester.send_error(ErrorCode.SYNTAX_ERROR)
        except DeviceError:
            socket_number = self._find_free_socket() if body[0] == _INTERFACE_CLEAR[0] else 0
            requester.send_error(ErrorCode.COMMAND_NOT_EXECUTABLE, socket_number)

    def _execute_command(self, command: Command, requester: Requester) -> None:
        self._complete_finished_moves()
        # Each pending move has its own axis group, so a new move or a stop always frees a socket.
        for number, move in list(self._moves.items()):
            move.axis_groups -= command.axis_groups
            if not move.axis_groups:
                self._moves.pop(number).requester.send_error(ErrorCode.COMMAND_CANCELED, number)
        if not (socket_number := self._find_free_socket()):
            requester.send_error(ErrorCode.COMMAND_BUFFER_FULL)
            return
        self._report_event(requester, command.name, command.arguments)
        command.execute()
        requester.send_reply(messages.ACK | socket_number)
        if not command.completes_at_rest:
            requester.send_reply(messages.COMPLETION | socket_number)
            return
        self._moves[socket_number] = _PendingMove(requester, command.axis_groups)
        if not self._poll_timer:
            self._poll_moves()

    def _find_free_socket(self) -> int:
        """Return the number of a free socket, or 0."""
        return next((number for number in SOCKET_NUMBERS if number not in self._moves), 0)

    def _clear_interface(self, requester: Requester) -> None:
        self._report_event(requester, "IF_Clear")
        self.release_sockets(requester.address)

    def _cancel_move(self, socket_number: int, requester: Requester) -> None:
        move = self._moves.get(socket_number)
        if not move or move.requester.address != requester.address:
            requester.send_error(ErrorCode.NO_SOCKET, socket_number)
            return
        self._report_event(requester, "CommandCancel", f"socket={socket_number}")
        self._context.device.stop("pan-tilt" in move.axis_groups, "zoom" in move.axis_groups)
        del self._moves[socket_number]
        requester.send_error(ErrorCode.COMMAND_CANCELED, socket_number)

    def _poll_moves(self) -> None:
        with suppress(DeviceError):  # the next poll retries
            self._complete_finished_moves()
        loop = asyncio.get_running_loop()
        self._poll_timer = loop.call_later(POLL_INTERVAL, self._poll_moves) if self._moves else None

    def _complete_finished_moves(self) -> None:
        if not self._moves or "status-stuck-moving" in self._context.quirks:
            return
        status = self._context.device.get_status()
        is_moving = {"pan-tilt": status.is_pan_tilt_moving, "zoom": status.is_zoom_moving}
        for number, move in list(self._moves.items()):
            if not any(is_moving[group] for group in move.axis_groups):
                self._moves.pop(number).requester.send_reply(messages.COMPLETION | number)

    def _report_event(
        self, requester: Requester, operation: str, arguments: str = "", is_query: bool = False
    ) -> None:
        event = ClientEvent("visca", requester.address, operation, arguments, is_query)
        self._context.on_event(event)
