import av
import pytest

from support.rtsp_stream import FPS, HEIGHT, WIDTH, read_pattern_index, render_pattern
from vptz.core.network.rtsp.encoder import H264Encoder


def test_each_image_decodes_at_once_with_its_color_tags():
    encoder, decoder = H264Encoder((WIDTH, HEIGHT), FPS), av.CodecContext.create("h264", "r")
    for index in range(3):
        [frame] = decoder.decode(av.Packet(encoder.encode_yuv420p(render_pattern(index)).data))
        assert read_pattern_index(frame.to_ndarray(format="rgb24")) == index
    assert (frame.colorspace, frame.color_range) == (6, 1)  # SMPTE 170M, limited
    assert decoder.profile == "Constrained Baseline"


def test_keyframes_are_periodic_and_requests_are_rate_limited():
    encoder, keyframe_indices = H264Encoder((WIDTH, HEIGHT), FPS), []
    for index in range(90):
        if 1 <= index < 20:
            encoder.request_keyframe()
        if encoder.encode_yuv420p(render_pattern(0)).is_keyframe:
            keyframe_indices.append(index)
    assert keyframe_indices == [0, 8, 16, 24, 84]


def test_odd_size_is_refused():
    with pytest.raises(ValueError, match="65x48"):
        H264Encoder((65, 48), FPS)
