"""A VISCA server: raw packets on TCP, and packets with or without Sony's header on UDP."""

import asyncio
from functools import partial

from vptz.core.network.access import format_address
from vptz.core.network.server_context import ServerContext
from vptz.core.network.tcp_listener import TcpListener
from vptz.core.network.visca import messages
from vptz.core.network.visca.executor import PacketExecutor, Requester
from vptz.core.network.visca.messages import MAX_PACKET_SIZE, TERMINATOR, ErrorCode, PayloadType

IDLE_TIMEOUT = 600  # seconds; a joystick sends nothing while it is at rest
_REQUEST_ADDRESSES = range(0x81, 0x89)
_REQUEST_TYPES = PayloadType.COMMAND, PayloadType.INQUIRY, PayloadType.DEVICE_SETTING
_CONTROL_ERRORS = messages.CONTROL_SEQUENCE_ERROR, messages.CONTROL_MESSAGE_ERROR


class ViscaServer:
    """The start methods listen on `port`, or on a free port if it is 0, and return the port."""

    def __init__(self, context: ServerContext) -> None:
        self._host, self._executor = context.host, PacketExecutor(context)
        buffer_full = bytes([messages.ERROR, ErrorCode.COMMAND_BUFFER_FULL])
        refusal = messages.REPLY_ADDRESS + buffer_full + TERMINATOR
        self._listener = TcpListener(context, self._serve_client, refusal)
        self._udp_transport: asyncio.DatagramTransport | None = None

    async def start_tcp(self, port: int) -> int:
        return await self._listener.start(port)

    async def start_udp(self, port: int) -> int:
        self._udp_transport, _ = await asyncio.get_running_loop().create_datagram_endpoint(
            lambda: _UdpProtocol(self._executor), local_addr=(self._host, port)
        )
        return self._udp_transport.get_extra_info("sockname")[1]

    async def close(self) -> None:
        if self._udp_transport:
            self._udp_transport.abort()
        await self._listener.close()
        self._executor.close()
        await asyncio.sleep(0)  # the transports close their sockets in the next iteration

    async def _serve_client(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        requester = Requester(format_address(*writer.get_extra_info("peername")[:2]), writer.write)
        try:
            while True:
                async with asyncio.timeout(IDLE_TIMEOUT):
                    await writer.drain()
                    if not (packet := await _read_packet(reader)):
                        requester.send_error(ErrorCode.SYNTAX_ERROR)
                        return
                self._executor.execute_packet(packet, requester)
                await asyncio.sleep(0)  # buffered input must not starve the other clients
        finally:
            self._executor.release_sockets(requester.address)


async def _read_packet(reader: asyncio.StreamReader) -> bytes | None:
    """Return the next packet, or None if the input is not VISCA.

    Skipping to the next terminator instead would execute the body of a web page's HTTP request.
    """
    packet = await reader.readexactly(1)
    if packet[0] not in _REQUEST_ADDRESSES:
        return None
    while not packet.endswith(TERMINATOR):
        if len(packet) == MAX_PACKET_SIZE:
            return None
        packet += await reader.readexactly(1)
    return packet


class _UdpProtocol(asyncio.DatagramProtocol):
    """Replies go to the sender's port. Sequence numbers are echoed, and not checked."""

    _transport: asyncio.DatagramTransport

    def __init__(self, executor: PacketExecutor) -> None:
        self._executor = executor
        self._is_congested = False

    def connection_made(self, transport: asyncio.DatagramTransport) -> None:  # type: ignore[override]
        self._transport = transport

    def pause_writing(self) -> None:
        self._is_congested = True

    def resume_writing(self) -> None:
        self._is_congested = False

    def datagram_received(self, data: bytes, addr: tuple) -> None:
        address = format_address(*addr[:2])
        if data and data[0] in _REQUEST_ADDRESSES:  # PTZOptics cameras use no header
            self._executor.execute_packet(data, Requester(address, partial(self._send_data, addr)))
            return
        if not (datagram := messages.decode_datagram(data)):
            return
        payload_type, sequence_number, payload = datagram

        def send_payload(reply_type: PayloadType, reply: bytes) -> None:
            self._send_data(addr, messages.encode_datagram(reply_type, sequence_number, reply))

        is_reply = payload_type in (PayloadType.REPLY, PayloadType.CONTROL_REPLY)
        if payload_type in _REQUEST_TYPES and payload:
            requester = Requester(address, partial(send_payload, PayloadType.REPLY))
            self._executor.execute_packet(payload, requester)
        elif payload_type == PayloadType.CONTROL_COMMAND and payload == messages.CONTROL_RESET:
            send_payload(PayloadType.CONTROL_REPLY, messages.CONTROL_RESET)
        elif not is_reply and payload not in _CONTROL_ERRORS:  # two servers must not loop
            send_payload(PayloadType.CONTROL_COMMAND, messages.CONTROL_MESSAGE_ERROR)

    def _send_data(self, peer: tuple, data: bytes) -> None:
        if not self._is_congested:
            self._transport.sendto(data, peer)
