"""The server's behaviour at the level of RTSP and RTP."""

import socket
import struct
import time
from contextlib import ExitStack

import pytest

from support.protocol_servers import TIMEOUT, wait_until
from support.rtsp_stream import FPS, RawClient, serve_stream
from vptz.core.network import tcp_listener
from vptz.core.network.rtsp import server
from vptz.core.network.rtsp.encoder import EncodedFrame
from vptz.core.network.server_context import Credentials

OPTIONS = b"OPTIONS * RTSP/1.0\r\nCSeq: 1\r\n"


@pytest.fixture
def stream():
    with serve_stream(is_publishing=False) as stream:
        yield stream


@pytest.fixture
def client(stream):
    with RawClient(stream) as client:
        yield client


def read_frame(client):
    """Return (sequence number, timestamp, payload) for each packet up to the next marker bit."""
    packets = []
    while True:
        channel, packet = client.read_packet()
        if channel == 0:
            packets.append((*struct.unpack_from("!HI", packet, 2), packet[12:]))
            if packet[1] & 0x80:
                return packets


@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"\x16\x03\x01", 400),
        (b"PLAY\r\n\r\n", 400),
        (b"OPTIONS * RTSP/1.0\r\nCSeq: x\r\n\r\n", 400),
        (b"POST /stream HTTP/1.1\r\nHost: a\r\n\r\n" + OPTIONS + b"\r\n", 400),
        (b"POST /stream HTTP/1.1\r\nCSeq: 1\r\n\r\n" + OPTIONS + b"\r\n", 505),
        (OPTIONS + b"Require: a\rb\r\n\r\n", 400),
        (OPTIONS + b"Content-Length: -1\r\n\r\n", 400),
        (OPTIONS + b"Content-Length: 8193\r\n\r\n", 413),
        (OPTIONS + b"A: b\r\n" * 2000, 413),
        (b"A" * 100_000, 413),
    ],
    ids=lambda value: str(value)[:50],
)
def test_malformed_request_gets_an_error_and_closes_the_connection(stream, client, data, status):
    client.socket.sendall(data)
    assert client.read_response().status == status
    assert client.file.read() == b"" and not stream.events


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("RECORD", "", {}, 501),
        ("DESCRIBE", "2", {}, 404),
        ("DESCRIBE", "", {"Require": "www.onvif.org/ver20/backchannel"}, 551),
        ("PLAY", "", {}, 454),
        ("GET_PARAMETER", "", {"Session": "1"}, 454),
        ("SETUP", "", {}, 461),
        ("SETUP", "", {"Transport": "RTP/AVP;multicast;client_port=5000-5001"}, 461),
        ("SETUP", "", {"Transport": "RTP/AVP;destination=127.0.0.2;client_port=5000-5001"}, 461),
        ("SETUP", "", {"Transport": "RTP/AVP;unicast;client_port=52-53"}, 461),
        ("SETUP", "", {"Transport": "RTP/AVP;unicast;client_port=65535"}, 461),
        ("SETUP", "", {"Transport": "RTP/AVP/TCP;interleaved=255-256"}, 461),
    ],
)
def test_invalid_request_keeps_the_connection(stream, client, method, path, headers, status):
    response = client.send_request(method, stream.url + path, **headers)
    assert (response.status, response.headers["CSeq"]) == (status, "7")
    assert not stream.events and not stream.plays
    assert client.send_request("OPTIONS").status == 200


def test_every_method_needs_the_password():
    with serve_stream(credentials=Credentials("a", "b")) as stream, RawClient(stream) as client:
        for method in "OPTIONS", "DESCRIBE", "SETUP", "PLAY":
            response = client.send_request(
                method, Transport="RTP/AVP/TCP", Authorization="Basic YTpi"
            )
            assert response.status == 401
            assert response.headers["WWW-Authenticate"].startswith("Digest ")
    assert not stream.events


def test_description_has_the_parameter_sets_and_no_credentials(stream, client):
    stream.publish_pattern(0)
    response = client.send_request("DESCRIBE", stream.url.replace("//", "//a:b@") + "?x=1")
    assert response.headers["Content-Base"] == stream.url + "/"
    assert (
        b"profile-level-id=42c0" in response.body and b"sprop-parameter-sets=Z0L" in response.body
    )


def test_session_life_cycle(stream, client):
    client.start_playing()
    assert stream.server.client_addresses == [f"127.0.0.1:{client.socket.getsockname()[1]}"]
    assert client.send_request("SETUP", Transport="RTP/AVP/TCP").status == 455
    for method, client_count in ("GET_PARAMETER", 1), ("PAUSE", 0), ("PLAY", 1), ("TEARDOWN", 0):
        assert client.send_request(method).status == 200
        assert len(stream.server.client_addresses) == client_count
    assert client.send_request("PLAY").status == 454
    operations = [event.operation for event in stream.events if not event.is_query]
    assert operations == ["SETUP", "PLAY", "PAUSE", "PLAY", "TEARDOWN"]


def test_sender_report_gives_the_exposure_time(stream, client):
    client.start_playing()
    stream.publish_pattern(60)
    channel, report = client.read_packet()
    packet_type, ntp_time, timestamp = struct.unpack_from("!xB6xQI", report)
    assert (channel, packet_type, timestamp) == (1, 200, read_frame(client)[0][1])
    expected = stream.start_time + 60 / FPS + time.time() - time.monotonic()
    assert ntp_time / 2**32 - 2_208_988_800 == pytest.approx(expected, rel=0, abs=0.5)


def test_joining_client_starts_at_a_requested_keyframe(stream, client):
    for index in range(20):
        stream.publish_pattern(index)
    client.start_playing()
    stream.publish_pattern(20)
    packets = read_frame(client)
    assert packets[0][1] == round((stream.start_time + 20 / FPS) * 90_000) % 2**32
    assert packets[0][2][3] & 0x1F == 7  # an aggregation packet that begins with the SPS
    assert max(len(payload) for *_, payload in packets) == 1400 - 12


def test_slow_client_drops_only_its_own_frames_and_resumes_at_a_keyframe(stream, client):
    def publish_frame(index, is_keyframe=False):
        header = b"\0\0\0\1" + (b"\x65" if is_keyframe else b"\x41")
        stream.server.publish_frame(EncodedFrame(header + b"x" * 100_000, is_keyframe), index)
        assert read_frame(client)[-1][1] == index * 90_000

    with RawClient(stream) as slow_client:
        slow_client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        slow_client.start_playing()
        client.start_playing()
        for index in range(40):
            publish_frame(index, is_keyframe=index == 0)
        slow_client.socket.sendall(OPTIONS + b"\r\n")
        packets = []
        while slow_client.file.peek(1)[:1] == b"$":
            channel, packet = slow_client.read_packet()
            packets += [struct.unpack_from("!HI", packet, 2)] * (channel == 0)
        assert packets[-1][1] < 30 * 90_000
        assert slow_client.read_response().status == 200
        publish_frame(40)
        publish_frame(41, is_keyframe=True)
        sequence_number, timestamp, _ = read_frame(slow_client)[0]
        assert (sequence_number, timestamp) == (packets[-1][0] + 1, 41 * 90_000)


def test_udp_session_uses_a_port_pair_and_times_out(stream, client, monkeypatch):
    with ExitStack() as stack:
        rtp, rtcp = (stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(2))
        for udp_socket in rtp, rtcp:
            udp_socket.bind(("127.0.0.1", 0))
            udp_socket.settimeout(TIMEOUT)
        ports = f"{rtp.getsockname()[1]}-{rtcp.getsockname()[1]}"
        transport = client.start_playing(f"RTP/SAVP;unicast,RTP/AVP;unicast;client_port={ports}")
        stream.publish_pattern(0)
        rtp_port, rtcp_port = rtp.recvfrom(2048)[1][1], rtcp.recvfrom(2048)[1][1]
        assert f"server_port={rtp_port}-{rtp_port + 1};" in transport
        assert (rtp_port % 2, rtcp_port) == (0, rtp_port + 1)
        monkeypatch.setattr(server, "IDLE_TIMEOUT", 0.01)
        rtcp.sendto(b"\x80\xc9\0\1\0\0\0\1", ("127.0.0.1", rtcp_port))  # restarts the timeout
        assert client.file.read() == b""
    wait_until(lambda: not stream.server.client_addresses)


def test_connection_limit(stream):
    with ExitStack() as stack:
        for _ in range(tcp_listener.MAX_CONNECTIONS):
            assert stack.enter_context(RawClient(stream)).send_request("OPTIONS").status == 200
        assert stack.enter_context(RawClient(stream)).read_response().status == 503


def test_disconnects_quirk(monkeypatch):
    monkeypatch.setattr(tcp_listener, "DISCONNECT_INTERVAL", 0.01)
    with serve_stream(quirks=frozenset({"disconnects"})) as stream, RawClient(stream) as client:
        assert client.file.read() == b""
