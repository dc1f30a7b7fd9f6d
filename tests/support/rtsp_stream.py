"""An RTSP server with a test pattern, and a minimal client that speaks raw RTSP."""

import socket
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace

import cv2
import numpy as np

from support.protocol_servers import TIMEOUT, RecordingDevice, run_event_loop
from vptz.core.network.rtsp.encoder import H264Encoder
from vptz.core.network.rtsp.server import RtspServer
from vptz.core.network.server_context import ServerContext

WIDTH, HEIGHT, FPS = 256, 96, 30
BAR_COLORS = np.array([(200, 30, 30), (30, 200, 30), (30, 30, 200), (235, 235, 235)])
_NOISE = np.random.default_rng(0).integers(0, 256, (32, WIDTH, 1))


def render_pattern(index):
    """Return I420 rows of colour bars, `index` in binary, and noise that needs several packets."""
    image = np.full((HEIGHT, WIDTH, 4), 255, np.uint8)
    image[:32, :, :3] = BAR_COLORS.repeat(WIDTH // 4, axis=0)
    image[32:64, :, :3] = ((index >> np.arange(16) & 1) * 255).repeat(WIDTH // 16)[:, None]
    image[64:, :, :3] = _NOISE
    return cv2.cvtColor(image, cv2.COLOR_RGBA2YUV_I420)


def read_pattern_index(rgb):
    """Check the colours of a decoded pattern, and return its index."""
    np.testing.assert_allclose(rgb[16, 32::64, :3].astype(int), BAR_COLORS, atol=6)
    return int((rgb[48, 8::16, 1] > 128) @ (1 << np.arange(16)))


@contextmanager
def serve_stream(is_publishing=True, **context_fields):
    """Yield a running server. With `is_publishing`, a thread publishes the pattern."""
    events, plays, stopped = [], [], threading.Event()
    context = ServerContext(
        RecordingDevice(), (WIDTH, HEIGHT), FPS, on_event=events.append, **context_fields
    )
    encoder = H264Encoder(context.size, FPS)
    server = RtspServer(context, lambda: plays.append(True), encoder.request_keyframe)
    start_time = time.monotonic()

    def publish_pattern(index):
        server.publish_frame(
            encoder.encode_yuv420p(render_pattern(index)), start_time + index / FPS
        )

    def publish_patterns():
        index = 0
        while is_publishing and not stopped.wait(1 / FPS):
            publish_pattern(index)
            index += 1

    with run_event_loop() as run:
        port = run(server.start(0))
        publisher = threading.Thread(target=publish_patterns)
        publisher.start()
        try:
            yield SimpleNamespace(
                server=server,
                port=port,
                url=f"rtsp://127.0.0.1:{port}/stream",
                events=events,
                plays=plays,
                publish_pattern=publish_pattern,
                start_time=start_time,
            )
        finally:
            stopped.set()
            publisher.join()
            run(server.close())


class RawClient:
    def __init__(self, stream):
        self.url, self.session_headers = stream.url, {}
        self.socket = socket.create_connection(("127.0.0.1", stream.port), TIMEOUT)
        self.file = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.close()
        self.socket.close()

    def send_request(self, method, url=None, **headers):
        lines = [f"{method} {url or self.url} RTSP/1.0", "CSeq: 7"]
        lines += [f"{name}: {value}" for name, value in (self.session_headers | headers).items()]
        self.socket.sendall("\r\n".join([*lines, "", ""]).encode())
        response = self.read_response()
        if "Session" in response.headers:
            self.session_headers = {"Session": response.headers["Session"].partition(";")[0]}
        return response

    def read_response(self):
        while self.file.peek(1)[:1] == b"$":
            self.read_packet()
        status, headers = int(self.file.readline().split()[1]), {}
        while line := self.file.readline().decode().strip():
            name, _, headers[name] = line.partition(": ")
        body = self.file.read(int(headers.get("Content-Length", 0)))
        return SimpleNamespace(status=status, headers=headers, body=body)

    def start_playing(self, transport="RTP/AVP/TCP;unicast;interleaved=0-1"):
        response = self.send_request("SETUP", self.url + "/track1", Transport=transport)
        assert (response.status, self.send_request("PLAY").status) == (200, 200)
        return response.headers["Transport"]

    def read_packet(self):
        """Return the channel and the data of the next interleaved packet."""
        header = self.file.read(4)
        assert header[:1] == b"$"
        return header[1], self.file.read(int.from_bytes(header[2:]))
