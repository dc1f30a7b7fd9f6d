"""Third-party clients decode the stream."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice

import av
import cv2
import numpy as np
import pytest

from support.protocol_servers import TIMEOUT, wait_until
from support.rtsp_stream import HEIGHT, WIDTH, read_pattern_index, serve_stream
from vptz.core.network.server_context import Credentials

FRAME_COUNT = 12
CREDENTIALS = Credentials("admin", "s3cret")


def open_pyav(url, transport):
    options = {"rtsp_transport": transport, "probesize": "32", "fpsprobesize": "0"}
    return av.open(url, options=options, timeout=TIMEOUT)


def read_with_pyav(url, transport, _):
    with open_pyav(url, transport) as container:
        frames = islice(container.decode(video=0), FRAME_COUNT)
        return [frame.to_ndarray(format="rgb24") for frame in frames]


def read_with_opencv(url, transport, monkeypatch):
    monkeypatch.setenv("OPENCV_FFMPEG_CAPTURE_OPTIONS", f"rtsp_transport;{transport}")
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG)
    images = [capture.read()[1][..., ::-1] for _ in range(FRAME_COUNT)]
    capture.release()
    return images


def read_with_ffmpeg(url, transport, _):
    return read_program_output(
        f"ffmpeg -nostdin -v warning -rtsp_transport {transport} -i {url} "
        "-fps_mode passthrough -f rawvideo -pix_fmt rgb24 -"
    )


def read_with_gstreamer(url, transport, _):
    return read_program_output(
        f"gst-launch-1.0 -q rtspsrc location={url} protocols={transport} ! rtph264depay ! "
        "h264parse ! avdec_h264 ! videoconvert ! video/x-raw,format=RGB ! fdsink"
    )


def read_program_output(command):
    arguments = command.split()
    if not shutil.which(arguments[0]):
        pytest.skip(f"{arguments[0]} is not installed")
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            data = process.stdout.read(FRAME_COUNT * HEIGHT * WIDTH * 3)
        finally:
            process.kill()
        assert process.stderr.read() == b""
    return np.frombuffer(data, np.uint8).reshape(FRAME_COUNT, HEIGHT, WIDTH, 3)


@pytest.mark.parametrize("credentials", [None, CREDENTIALS], ids=["open", "password"])
@pytest.mark.parametrize("transport", ["tcp", "udp"])
@pytest.mark.parametrize(
    "read_images",
    [
        read_with_pyav,
        pytest.param(read_with_opencv, marks=pytest.mark.slow),
        pytest.param(read_with_ffmpeg, marks=pytest.mark.slow),
        pytest.param(read_with_gstreamer, marks=pytest.mark.slow),
    ],
)
def test_client_decodes_consecutive_frames(read_images, transport, credentials, monkeypatch):
    with serve_stream(credentials=credentials) as stream:
        url = stream.url.replace("//", "//admin:s3cret@") if credentials else stream.url
        indices = [read_pattern_index(image) for image in read_images(url, transport, monkeypatch)]
    assert indices == list(range(indices[0], indices[0] + FRAME_COUNT))
    setup = next(event for event in stream.events if event.operation == "SETUP")
    assert ("TCP" in setup.arguments) == (transport == "tcp")
    assert "s3cret" not in repr(stream.events)


@pytest.mark.parametrize("user_info", ["", "admin:wrong@", "guest:s3cret@"])
def test_wrong_credentials_are_refused(user_info):
    with serve_stream(credentials=CREDENTIALS) as stream, pytest.raises(av.HTTPUnauthorizedError):
        open_pyav(stream.url.replace("//", f"//{user_info}"), "tcp")
    assert not stream.events


def test_clients_share_one_encoder():
    with serve_stream() as stream:
        with ExitStack() as stack:
            containers = [
                stack.enter_context(open_pyav(stream.url, transport))
                for transport in ("tcp", "udp", "tcp")
            ]
            assert len(stream.server.client_addresses) == len(stream.plays) == 3
            for container in containers:
                frame = next(container.decode(video=0))
                assert frame.key_frame
                read_pattern_index(frame.to_ndarray(format="rgb24"))
        wait_until(lambda: not stream.server.client_addresses)


@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_ffmpeg_outputs_a_frame_before_the_next_is_published(transport):
    with ThreadPoolExecutor() as executor, serve_stream(is_publishing=False) as stream:
        opening = executor.submit(open_pyav, stream.url, transport)
        wait_until(lambda: stream.plays)
        for index in range(5):
            stream.publish_pattern(index)
        with opening.result() as container:
            frames = container.decode(video=0)
            previous_frame = list(islice(frames, 5))[-1]
            for index in range(5, 10):
                stream.publish_pattern(index)
                frame = next(frames)
                assert read_pattern_index(frame.to_ndarray(format="rgb24")) == index
                assert frame.pts - previous_frame.pts == 3000
                previous_frame = frame
