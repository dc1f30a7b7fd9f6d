"""A separate software decoder stands in for the device, except in the tests of the real one."""

from contextlib import closing

import av
import numpy as np
import pytest

from support.synthetic_video import convert_to_frame, make_numbered_images, write_video
from vptz.core.errors import InputError
from vptz.core.geometry import Camera
from vptz.core.rendering.renderer import Renderer
from vptz.core.video import decoder, hardware_decoding
from vptz.core.video.frame_conversion import convert_frame
from vptz.core.video.hardware_decoding import are_frames_equal
from vptz.core.video.loader import open_frame_source
from vptz.core.video.tags import Tags

FRAME_INDICES = [0, 1, 25, 26, 9, 39, 3, 17]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "video.mp4"
    return open_frame_source(write_video(path, make_numbered_images(40), options={"g": "8"}))


class FakeDeviceCodec:
    """Outputs NV12. `modify` may change each frame, or raise."""

    def __init__(self, codec, modify):
        self._codec, self._modify, self.flush_buffers = codec, modify, codec.flush_buffers

    def decode(self, packet):
        frames = self._codec.decode(packet)
        return [self._modify(frame.reformat(format="nv12", threads=1)) for frame in frames]


def install_fake_device(monkeypatch, modify=lambda frame: frame):
    monkeypatch.setattr(hardware_decoding, "list_device_types", lambda _: ["fake"])
    monkeypatch.setattr(hardware_decoding, "HWAccel", lambda *_, **__: None)
    monkeypatch.setattr(
        decoder,
        "create_hardware_codec",
        lambda *args: FakeDeviceCodec(hardware_decoding.create_hardware_codec(*args), modify),
    )


def decode_and_compare(video, mode):
    """Assert that `mode` gives the pictures of software decoding, and return the device type."""
    with (
        closing(decoder.VideoDecoder(video, 1, "software")) as software,
        closing(decoder.VideoDecoder(video, 1, mode)) as candidate,
    ):
        for index in FRAME_INDICES:
            expected, actual = (dict(d.advance_to(index))[index] for d in (software, candidate))
            assert all(map(np.array_equal, expected.planes, actual.planes))
            assert np.array_equal(expected.rgb_matrix, actual.rgb_matrix)
        return candidate.device_type


@pytest.mark.parametrize("mode", ["hardware", "auto"])
def test_the_real_device_or_its_fallback_gives_the_same_frames(video, mode):
    assert decode_and_compare(video, mode) in (None, *hardware_decoding.list_device_types("h264"))


def test_a_device_gives_the_same_frames_after_seeks(video, monkeypatch):
    install_fake_device(monkeypatch)
    assert decode_and_compare(video, "hardware") == "fake"


def test_a_device_that_loses_the_color_range_is_not_used(video, monkeypatch):
    def set_full_range(frame):
        frame.color_range = 2
        return frame

    install_fake_device(monkeypatch, set_full_range)
    assert decode_and_compare(video, "hardware") is None


def test_decoding_continues_in_software_after_a_device_fails(video, monkeypatch):
    def fail_late(frame):
        if frame.pts > 20:
            raise av.error.ExternalError(0, "the device is lost")
        return frame

    install_fake_device(monkeypatch, fail_late)
    assert decode_and_compare(video, "hardware") is None


@pytest.mark.parametrize(("hardware_time", "expected"), [(1, "fake"), (3, None)])
def test_auto_selects_the_faster_decoder(video, monkeypatch, hardware_time, expected):
    install_fake_device(monkeypatch)
    monkeypatch.setattr(
        hardware_decoding,
        "_measure_decoding_time",
        lambda d, _: hardware_time if d.device_type else 2,
    )
    assert decode_and_compare(video, "auto") == expected


def test_the_environment_variable_opts_in(video, monkeypatch):
    install_fake_device(monkeypatch)
    monkeypatch.delenv("VPTZ_DECODER", raising=False)
    assert decode_and_compare(video, None) is None
    monkeypatch.setenv("VPTZ_DECODER", "hardware")
    assert decode_and_compare(video, None) == "fake"
    monkeypatch.setenv("VPTZ_DECODER", "gpu")
    with pytest.raises(InputError, match="VPTZ_DECODER must be one of software, hardware, auto"):
        video.create_decoder()


@pytest.mark.parametrize(
    ("planar_format", "semi_planar_format", "color_range"),
    [
        ("yuv420p", "nv12", 1),
        ("yuv420p", "nv21", 1),
        ("yuv422p", "nv16", 1),
        ("yuv420p10le", "p010le", 1),
        ("yuv420p10le", "p010le", 2),
    ],
)
def test_semi_planar_frames_are_not_copied_and_render_as_planar_ones(
    planar_format, semi_planar_format, color_range
):
    image = np.random.default_rng(0).integers(0, 256, (50, 102, 3), np.uint8)
    planar = convert_to_frame(image, planar_format)
    semi_planar = planar.reformat(format=semi_planar_format, threads=1)
    planar.color_range = semi_planar.color_range = color_range
    frames = [convert_frame(frame, "h264", Tags()) for frame in (planar, semi_planar)]
    chroma_bytes = np.frombuffer(semi_planar.planes[1], np.uint8)
    assert all(np.shares_memory(plane, chroma_bytes) for plane in frames[1].planes[1:])
    assert are_frames_equal(*frames)
    views = []
    with Renderer() as renderer:
        for frame in frames:
            renderer.upload_frame(frame)
            views.append(renderer.render(Camera(175, 10, 60, 64, 48)).astype(int))
    assert abs(views[0] - views[1]).max() <= (0 if planar_format == "yuv420p" else 1)
