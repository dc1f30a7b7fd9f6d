"""A low-latency H.264 encoder: each image gives one frame, with no delay."""

import math
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from av.video.frame import PictureType

KEYFRAME_INTERVAL = 2.0  # seconds
MIN_KEYFRAME_INTERVAL = 0.25  # seconds; limits the keyframes that clients can request
MAX_BITS_PER_PIXEL = 0.25  # 6.9 Mbit/s at 1280x720 and 30 fps
MIN_BIT_RATE_LIMIT = 1_000_000
# Bounds a keyframe, so that at 720p its burst of datagrams fits a default UDP receive buffer.
RATE_BUFFER_DURATION = 1 / 6  # seconds
_ENCODER_OPTIONS = {
    "preset": "ultrafast",
    "tune": "zerolatency",
    "crf": "23",
    "forced-idr": "1",
    # OpenCV converts to YUV with the BT.601 matrix, and some players assume it whatever the tag.
    "colorspace": "smpte170m",
    "color_range": "tv",
    "color_primaries": "bt709",
    "color_trc": "bt709",
}


class EncodedFrame(NamedTuple):
    data: bytes  # one access unit in Annex B format; a keyframe includes the SPS and the PPS
    is_keyframe: bool


class H264Encoder:
    """Encodes on one thread at a time. `request_keyframe` may be called from any thread."""

    def __init__(self, size: tuple[int, int], fps: float) -> None:
        width, height = size
        if width % 2 or height % 2:
            raise ValueError(f"size must be even for yuv420p, got {width}x{height}")
        max_bit_rate = max(width * height * fps * MAX_BITS_PER_PIXEL, MIN_BIT_RATE_LIMIT)
        frame_rate = Fraction(fps).limit_denominator(1001)
        self._codec = codec = av.CodecContext.create("libx264", "w")
        assert isinstance(codec, av.VideoCodecContext)
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        codec.framerate, codec.time_base = frame_rate, 1 / frame_rate
        codec.gop_size = math.ceil(KEYFRAME_INTERVAL * fps)
        codec.thread_count = 1
        codec.options = {
            **_ENCODER_OPTIONS,
            "maxrate": str(round(max_bit_rate)),
            "bufsize": str(round(max_bit_rate * max(RATE_BUFFER_DURATION, 1 / fps))),
        }
        codec.open()
        self._min_keyframe_gap = MIN_KEYFRAME_INTERVAL * fps
        self._frame_index = self._keyframe_index = 0
        self._is_keyframe_requested = False

    def request_keyframe(self) -> None:
        """Encode a keyframe as soon as MIN_KEYFRAME_INTERVAL has passed since the last one."""
        self._is_keyframe_requested = True

    def encode_yuv420p(self, planes: np.ndarray, is_keyframe: bool = False) -> EncodedFrame:
        """Encode the Y, U and V planes, BT.601 in limited range, one after the other.

        `planes` is a uint8 array of shape (height * 3 / 2, width), as in OpenCV's I420.
        """
        frame = av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(planes), "yuv420p")
        frame.pts = self._frame_index
        keyframe_gap = self._frame_index - self._keyframe_index
        if is_keyframe or (self._is_keyframe_requested and keyframe_gap >= self._min_keyframe_gap):
            self._is_keyframe_requested = False
            frame.pict_type = PictureType.I
        (packet,) = self._codec.encode(frame)
        if packet.is_keyframe:
            self._keyframe_index = self._frame_index
        self._frame_index += 1
        return EncodedFrame(bytes(packet), packet.is_keyframe)
