"""A VISCA server on both transports, and a client that sends raw bytes."""

import socket
from contextlib import contextmanager
from types import SimpleNamespace

from support.protocol_servers import TIMEOUT, RecordingDevice, run_event_loop
from vptz.core.network.server_context import ServerContext
from vptz.core.network.visca.server import ViscaServer


@contextmanager
def serve_visca(device=None, **context_fields):
    device, events = device or RecordingDevice(), []
    context = ServerContext(device, (64, 48), 30, on_event=events.append, **context_fields)
    server = ViscaServer(context)
    with run_event_loop() as run:
        ports = {"tcp": run(server.start_tcp(0)), "udp": run(server.start_udp(0))}
        try:
            yield SimpleNamespace(
                server=server, run=run, ports=ports, device=device, events=events, context=context
            )
        finally:
            run(server.close())


class HexClient:
    """Sends and receives hexadecimal text: a packet at a time on TCP, a datagram on UDP."""

    def __init__(self, camera, transport="tcp"):
        self.is_tcp = transport == "tcp"
        self.socket = socket.socket(type=socket.SOCK_STREAM if self.is_tcp else socket.SOCK_DGRAM)
        self.socket.settimeout(TIMEOUT)
        self.socket.connect(("127.0.0.1", camera.ports[transport]))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def exchange(self, request, reply_count=1):
        self.socket.sendall(bytes.fromhex(request))
        return [self.receive_reply() for _ in range(reply_count)]

    def receive_reply(self):
        data = self.socket.recv(1 if self.is_tcp else 2048)
        while self.is_tcp and not data.endswith(b"\xff") and (byte := self.socket.recv(1)):
            data += byte
        return data.hex(" ").upper()
