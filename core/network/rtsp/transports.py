"""The two ways in which RTP reaches a client: in the RTSP connection, or in UDP datagrams."""

import asyncio
import socket
import struct
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from vptz.core.network.rtsp.messages import RtspError, TransportRequest

# Bytes queued for a client, in the process and again in the kernel, before it drops frames.
MAX_QUEUED_BYTES = 256 * 1024
MAX_BIND_ATTEMPTS = 64


class InterleavedTransport:
    def __init__(self, writer: asyncio.StreamWriter, request: TransportRequest) -> None:
        self._writer, self._request = writer, request
        self.header = f"RTP/AVP/TCP;unicast;interleaved={request.rtp_target}-{request.rtcp_target}"
        # Left to the kernel, the buffer grows to several seconds of video.
        writer.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_SNDBUF, MAX_QUEUED_BYTES
        )

    @property
    def is_congested(self) -> bool:
        transport = self._writer.transport
        return transport.is_closing() or transport.get_write_buffer_size() > MAX_QUEUED_BYTES

    def send_rtp(self, packets: Sequence[bytes]) -> None:
        self._write_packets(self._request.rtp_target, packets)

    def send_rtcp(self, packet: bytes) -> None:
        self._write_packets(self._request.rtcp_target, [packet])

    def close(self) -> None:
        """Do nothing: the connection outlives its session."""

    def _write_packets(self, channel: int, packets: Sequence[bytes]) -> None:
        self._writer.write(
            b"".join(struct.pack("!cBH", b"$", channel, len(packet)) + packet for packet in packets)
        )


class UdpTransport:
    """A pair of sockets that are connected to the RTSP peer, and so reach no other host."""

    def __init__(
        self, rtp: asyncio.DatagramTransport, rtcp: asyncio.DatagramTransport, header: str
    ) -> None:
        self._rtp, self._rtcp, self.header = rtp, rtcp, header

    @property
    def is_congested(self) -> bool:
        return self._rtp.get_write_buffer_size() > MAX_QUEUED_BYTES  # type: ignore[attr-defined]

    def send_rtp(self, packets: Sequence[bytes]) -> None:
        for packet in packets:
            self._rtp.sendto(packet)

    def send_rtcp(self, packet: bytes) -> None:
        self._rtcp.sendto(packet)

    def close(self) -> None:
        self._rtp.abort()
        self._rtcp.abort()


class _KeepAliveProtocol(asyncio.DatagramProtocol):
    def __init__(self, on_datagram: Callable[[], None]) -> None:
        self._on_datagram = on_datagram

    def datagram_received(self, data: bytes, addr: tuple) -> None:
        self._on_datagram()


async def open_udp_transport(
    writer: asyncio.StreamWriter, request: TransportRequest, on_datagram: Callable[[], None]
) -> UdpTransport:
    """Open the sockets for the peer of `writer`. `on_datagram` is called for its RTCP reports."""
    connection = writer.get_extra_info("socket")
    peer_host, _, *scope = writer.get_extra_info("peername")
    client_ports = request.rtp_target, request.rtcp_target
    sockets = _bind_port_pair(connection.family, writer.get_extra_info("sockname"))
    server_port = sockets[0].getsockname()[1]
    with ExitStack() as cleanup:
        endpoints = []
        for udp_socket in sockets:
            cleanup.enter_context(udp_socket)
        for udp_socket, client_port in zip(sockets, client_ports, strict=True):
            udp_socket.connect((peer_host, client_port, *scope))
            endpoint, _ = await asyncio.get_running_loop().create_datagram_endpoint(
                lambda: _KeepAliveProtocol(on_datagram), sock=udp_socket
            )
            cleanup.callback(endpoint.abort)
            endpoints.append(endpoint)
        cleanup.pop_all()
    header = (
        f"RTP/AVP;unicast;client_port={client_ports[0]}-{client_ports[1]};"
        f"server_port={server_port}-{server_port + 1}"
    )
    return UdpTransport(endpoints[0], endpoints[1], header)


def _bind_port_pair(family: int, local_address: tuple) -> list[socket.socket]:
    """Return sockets on an even port and on the next port, as RTP and RTCP require."""
    host, _, *scope = local_address
    for _ in range(MAX_BIND_ATTEMPTS):
        with suppress(OSError), ExitStack() as cleanup:
            first, second = (
                cleanup.enter_context(socket.socket(family, socket.SOCK_DGRAM)) for _ in range(2)
            )
            first.bind((host, 0, *scope))
            second.bind((host, first.getsockname()[1] ^ 1, *scope))
            cleanup.pop_all()
            return sorted([first, second], key=lambda udp_socket: udp_socket.getsockname()[1])
    raise RtspError(503)
