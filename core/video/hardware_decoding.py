"""The choice between software and hardware decoding, which must give the same pictures."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Protocol

import av
import numpy as np
from av.codec.hwaccel import HWAccel

from vptz.core.errors import FrameError, InputError
from vptz.core.video.frame_source import Frame, FrameDecoder, get_decoder_options

logger = logging.getLogger(__name__)

DECODER_VARIABLE = "VPTZ_DECODER"
DECODING_MODES = "software", "hardware", "auto"  # the first is the default
EXACT_CODECS = {"h264", "hevc", "vp9", "av1"}  # their standards define every decoded sample
COMPARED_FRAME_COUNT = 3
TIMED_FRAME_COUNT = 48  # several times the delay of a decoder with 16 threads
COPIED_PROPERTIES = (
    *("extradata", "width", "height"),
    *("colorspace", "color_range", "color_primaries", "color_trc"),
)


class DeviceDecoder(FrameDecoder, Protocol):
    device_type: str | None  # None after a fallback to software


DecoderFactory = Callable[[str | None], DeviceDecoder]  # from a device type


def get_decoding_mode() -> str:
    mode = os.environ.get(DECODER_VARIABLE) or DECODING_MODES[0]
    if mode not in DECODING_MODES:
        raise InputError(
            f"{DECODER_VARIABLE} must be one of {', '.join(DECODING_MODES)}, got {mode!r}"
        )
    return mode


def list_device_types(codec_name: str) -> list[str]:
    """Return the device types with which this build of FFmpeg can decode the codec."""
    if codec_name not in EXACT_CODECS or codec_name not in av.codecs_available:
        return []
    configs = av.Codec(codec_name).hardware_configs
    return list(dict.fromkeys(config.device_type.name for config in configs if config.is_supported))


def create_hardware_codec(
    software_codec: av.VideoCodecContext, device_type: str
) -> av.VideoCodecContext | None:
    """Return a decoder for the stream of `software_codec`, or None if the device is unavailable."""
    name = software_codec.codec.canonical_name
    try:
        hwaccel = HWAccel(device_type, allow_software_fallback=False)
        codec = av.CodecContext.create(name, "r", hwaccel)
    except av.FFmpegError as error:
        logger.debug("cannot open the %s device: %s", device_type, error)
        return None
    assert isinstance(codec, av.VideoCodecContext)
    for property_name in COPIED_PROPERTIES:
        setattr(codec, property_name, getattr(software_codec, property_name))
    codec.options, codec.thread_count = get_decoder_options(name), 1
    return codec


def select_device_type(
    mode: str, codec_name: str, frame_count: int, create_decoder: DecoderFactory
) -> str | None:
    """Return the first device type whose first frames equal those of software decoding.

    In the mode "auto" it must also be faster. None selects software.
    """
    for device_type in list_device_types(codec_name):
        with closing(create_decoder(device_type)) as hardware:
            try:
                if not _matches_software(hardware, frame_count, create_decoder):
                    logger.debug("%s fails, or gives other pictures than software", device_type)
                    continue
                if mode == "auto" and not _is_faster(hardware, frame_count, create_decoder):
                    continue
            except FrameError:
                return None
            if hardware.device_type:
                logger.debug("decoding %s with %s", codec_name, device_type)
                return device_type
    return None


def are_frames_equal(first: Frame, second: Frame) -> bool:
    """Whether the frames are the same picture. P010 stores 10-bit samples multiplied by 64."""
    scale = round(first.rgb_matrix[0, 0] / second.rgb_matrix[0, 0])
    return (
        (first.chroma_scale, first.chroma_offset) == (second.chroma_scale, second.chroma_offset)
        and first.hdr == second.hdr
        and np.allclose(first.rgb_matrix, second.rgb_matrix * (scale, scale, scale, 1))
        and all(map(np.array_equal, (plane * scale for plane in first.planes), second.planes))
    )


def _matches_software(
    hardware: DeviceDecoder, frame_count: int, create_decoder: DecoderFactory
) -> bool:
    indices = range(frame_count)[:COMPARED_FRAME_COUNT]
    hardware_frames = list(_iter_frames(hardware, indices))
    if not hardware.device_type:
        return False
    with closing(create_decoder(None)) as software:
        return all(map(are_frames_equal, _iter_frames(software, indices), hardware_frames))


def _is_faster(hardware: DeviceDecoder, frame_count: int, create_decoder: DecoderFactory) -> bool:
    """Both decoders continue after the compared frames, which excludes their start-up."""
    indices = range(frame_count)[COMPARED_FRAME_COUNT:][:TIMED_FRAME_COUNT]
    with closing(create_decoder(None)) as software:
        _measure_decoding_time(software, range(indices.start))
        software_time, hardware_time = (
            _measure_decoding_time(d, indices) for d in (software, hardware)
        )
    logger.debug("software takes %.3f s, and hardware %.3f s", software_time, hardware_time)
    return bool(indices) and hardware_time < software_time


def _measure_decoding_time(decoder: FrameDecoder, indices: range) -> float:
    start_time = time.perf_counter()
    for _ in _iter_frames(decoder, indices):
        pass
    return time.perf_counter() - start_time


def _iter_frames(decoder: FrameDecoder, indices: range) -> Iterator[Frame]:
    for index in indices:
        yield dict(decoder.advance_to(index))[index]
