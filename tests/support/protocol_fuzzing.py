"""Fuzzes the RTSP server, the VISCA server and the VISCA client under a memory limit.

python -m support.protocol_fuzzing ROUNDS SEED
"""

import asyncio
import random
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from support.fuzzing import MEMORY_LIMIT_BYTES, mutate_bytes
from support.protocol_servers import TIMEOUT, RecordingDevice
from support.rtsp_stream import RawClient, serve_stream
from support.visca_camera import HexClient, serve_visca
from vptz.core.camera.device import AxisPositions, DeviceError
from vptz.core.network.rtsp.messages import RtspError, parse_transport, read_request
from vptz.core.network.server_context import Credentials
from vptz.core.network.visca.device import ViscaDevice

# The live server gets only TCP transports, so that it sends nothing to a random UDP port.
RTSP_REQUESTS = [
    "DESCRIBE rtsp://a:b@127.0.0.1/stream?x RTSP/1.0\r\nCSeq: 1\r\nRequire: x\r\n\r\n",
    "DESCRIBE rtsp://127.0.0.1/stream RTSP/1.0\r\nCSeq: 1\r\n\r\n",
    "SETUP /stream/track1 RTSP/1.0\r\nCSeq: 2\r\nTransport: RTP/AVP/TCP;interleaved=0-1\r\n\r\n",
    "PLAY /stream RTSP/1.0\r\nCSeq: 3\r\nSession: {session}\r\n\r\n$\1\0\4abcd",
    "SET_PARAMETER * RTSP/1.0\r\nCSeq: 4\r\nContent-Length: 4\r\n\r\na: b",
    'OPTIONS * RTSP/1.0\r\nCSeq: 5\r\nAuthorization: Digest username="a", realm="vptz", '
    'nonce="0", uri="*", response="0", qop=auth, nc=00000001, cnonce="0"\r\n\r\n',
]
UDP_SETUP = (
    b"SETUP /stream RTSP/1.0\r\nCSeq: 2\r\n"
    b'Transport: RTP/AVP;unicast;destination=127.0.0.1;client_port=5000-5001;mode="PLAY"\r\n\r\n'
)
VISCA_REQUESTS = [
    "81 01 06 01 18 14 01 02 FF",
    "81 01 06 02 18 14 00 05 0A 00 0F 0E 09 08 FF",
    "81 01 06 03 01 01 00 00 09 00 0F 0F 0B 08 FF",
    "81 01 06 04 FF",
    "81 01 04 07 27 FF",
    "81 01 04 47 02 00 00 00 FF",
    "81 01 04 3F 01 05 FF",
    "81 01 04 3F 02 00 FF",
    "81 09 06 12 FF",
    "81 21 FF",
    "88 30 01 FF",
]
VISCA_REPLIES = "90 50 02 00 00 00 FF 90 50 0F 0A 06 00 00 01 06 08 FF 90 41 FF 90 51 FF"
# The well-formed commands that move a camera, written independently of the parser.
MOTION_COMMAND = re.compile(
    rb"""\x81\x01 (?:
        \x06\x01 (?: [\0-\x18]{2} [\x01-\x03]{2} | [^\xff]{2} \x03\x03
                   | [\0-\x18] [^\xff] [\x01\x02] \x03 | [^\xff] [\0-\x18] \x03 [\x01\x02] )
      | \x06 [\x02\x03] [\0-\x18]{2} [\0-\x0f]{8}
      | \x06 [\x04\x05]
      | \x04\x07 [\0\x02\x03\x20-\x27\x30-\x37]
      | \x04\x47 [\0-\x0f]{4}
      | \x04\x3f\x02 [^\xff]
    ) \xff""",
    re.VERBOSE,
)


def send_and_read_to_end(connection, data):
    reply = b""
    with suppress(ConnectionError):
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        while chunk := connection.recv(65536):
            reply += chunk
    return reply


async def fuzz_rtsp_parser(rng, rounds):
    for _ in range(rounds):
        reader = asyncio.StreamReader()
        reader.feed_data(mutate_bytes(UDP_SETUP, rng))
        reader.feed_eof()
        with suppress(RtspError, EOFError):
            if request := await read_request(reader):
                transport = parse_transport(request.headers.get("transport", ""), "127.0.0.1")
                assert transport.is_interleaved or min(transport[1:]) >= 1024
                assert max(transport[1:]) < 2**16


def fuzz_rtsp_server(rng, rounds, credentials):
    with serve_stream(credentials=credentials) as stream:
        for _ in range(rounds):
            with RawClient(stream) as client:
                if rng.random() < 0.5:
                    client.send_request("SETUP", Transport="RTP/AVP/TCP")
                request = rng.choice(RTSP_REQUESTS)
                request = request.format(session=client.session_headers.get("Session"))
                reply = send_and_read_to_end(client.socket, mutate_bytes(request.encode(), rng))
                assert not reply or reply.startswith(b"RTSP/1.0 ")
        with RawClient(stream) as client:
            assert client.send_request("OPTIONS").status == (401 if credentials else 200)
    assert bool(stream.events) == (not credentials)


def fuzz_visca_server(rng, rounds):
    with serve_visca() as camera, HexClient(camera, "udp") as udp_client:
        for index in range(rounds):
            packet = mutate_bytes(bytes.fromhex(rng.choice(VISCA_REQUESTS)), rng)
            if index % 3 == 0:
                with HexClient(camera) as client:
                    send_and_read_to_end(client.socket, packet)
            else:
                datagram = b"\1\0" + len(packet).to_bytes(2) + bytes(4) + packet
                packet = mutate_bytes(datagram, rng) if index % 3 == 1 else datagram
                udp_client.socket.send(packet[:8192])
                marker = f"7F {index.to_bytes(3).hex(' ').upper()}"
                udp_client.exchange(f"01 10 00 05 {marker} 81 09 04 00 FF", 0)
                while udp_client.receive_reply() != f"01 11 00 04 {marker} 90 50 02 FF":
                    pass
            moves = [command for command in camera.device.commands if command[0] != "stop"]
            assert len(moves) <= len(MOTION_COMMAND.findall(packet)), packet.hex(" ")
            camera.device.commands.clear()


def fuzz_visca_client(rng, rounds):
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as executor:
        listener.settimeout(TIMEOUT)
        reply_rng, is_running = random.Random(rng.random()), True

        def send_replies():
            while is_running:
                with listener.accept()[0] as connection, suppress(OSError):
                    replies = mutate_bytes(bytes.fromhex(VISCA_REPLIES), reply_rng)
                    send_and_read_to_end(connection, replies)

        serving = executor.submit(send_replies)
        try:
            for _ in range(rounds):
                device = ViscaDevice(*listener.getsockname(), RecordingDevice().profile)
                with closing(device), suppress(DeviceError):
                    assert 0 <= device.get_status().zoom <= 1
                    device.move_absolute(AxisPositions(1, 2))
        finally:
            is_running = False
            socket.create_connection(listener.getsockname()).close()
        serving.result()


def main(rounds, seed):
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES // 4,) * 2)
    rng = random.Random(seed)
    asyncio.run(fuzz_rtsp_parser(rng, 5 * rounds))
    fuzz_rtsp_server(rng, rounds, None)
    fuzz_rtsp_server(rng, rounds, Credentials("a", "b"))
    fuzz_visca_server(rng, 3 * rounds)
    fuzz_visca_client(rng, rounds)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
