"""Opening of a video file: its frame indices, timestamps and tags."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from av.video.frame import PictureType

from vptz.core.errors import InputError
from vptz.core.video.decoder import MAX_REORDERED_FRAMES, VideoDecoder, decode_packets
from vptz.core.video.frame_conversion import convert_frame
from vptz.core.video.frame_source import (
    check_frame_count,
    check_frame_size,
    compute_fingerprint,
)
from vptz.core.video.hidden_packets import create_hidden_packet_predicate
from vptz.core.video.image_sequence import DEFAULT_FPS
from vptz.core.video.layout_detection import detect_layout
from vptz.core.video.packed_b_frames import find_packed_user_data, read_packed_order
from vptz.core.video.packet_index import (
    NO_TIMESTAMP,
    PacketIndex,
    build_packet_index,
    iter_packets,
    open_container,
)
from vptz.core.video.tags import Tags, read_video_tags

MAX_PROBED_PACKETS = 2000


@dataclass(frozen=True, eq=False)
class VideoFile:
    """Implements `decoder.IndexedVideo`."""

    path: Path
    width: int
    height: int
    timestamps: np.ndarray
    packets: PacketIndex
    frame_indices: np.ndarray
    needs_reordering: bool
    notes: tuple[str, ...]
    tags: Tags
    first_frame_layout: str | None
    packed_user_data: bytes
    track_index: int | None = None  # set if the file has several full-size video tracks
    is_video = True

    @property
    def files(self) -> tuple[str, ...]:
        return (str(self.path),)

    def get_fingerprint(self) -> str:
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        fingerprint = compute_fingerprint(self.files, self.timestamps, self.packets.sizes)
        return self.tags.extend_fingerprint(fingerprint)

    def create_decoder(self, threads: int = 0) -> VideoDecoder:
        return VideoDecoder(self, threads)


def open_video(
    path: Path, fps: float | None, stereo: str | None = None, track_index: int | None = None
) -> VideoFile:
    """Index the video. `fps` applies only to a raw stream, which has no timestamps."""
    container, stream = open_container(path, track_index)
    with container:
        check_frame_size(path, stream.codec_context.width, stream.codec_context.height)
        check_frame_count(path, len(stream.index_entries))
        first_packets = list(islice(iter_packets(container, stream), 1))
        codec = stream.codec_context
        is_hidden = create_hidden_packet_predicate(codec, first_packets)
        packets = build_packet_index(path, container, stream, first_packets, is_hidden)
        time_base = Fraction(stream.time_base.num, stream.time_base.den or 1) or Fraction(1)
        frame_rate = fps or float(stream.guessed_rate or DEFAULT_FPS)
        declared_count = len(stream.index_entries)
        probe = None
        if first_packets and _has_leading_keyframe(packets, codec.has_b_frames):
            probe = _probe_packets(path, stream, first_packets, stereo)
        probe = probe or _probe_file(path, stereo, track_index)
        user_data = find_packed_user_data(codec, first_packets)
    timestamps = packets.timestamps
    is_displayed = _find_displayed_packets(packets, probe, declared_count >= len(timestamps))
    has_timestamps = bool((timestamps[is_displayed] != NO_TIMESTAMP).all())
    has_order = has_timestamps and _has_display_order(timestamps[is_displayed])
    packet_indices = np.flatnonzero(is_displayed)
    if has_order:
        packet_indices = packet_indices[timestamps[packet_indices].argsort(kind="stable")]
    timestamp_packets = packet_indices
    if user_data:
        packet_indices, timestamp_packets = read_packed_order(path, is_displayed)
        timestamp_packets = timestamp_packets[timestamps[timestamp_packets].argsort()]
        has_timestamps = bool((timestamps[timestamp_packets] != NO_TIMESTAMP).all())
    frame_indices = np.full(len(timestamps), -1)
    frame_indices[packet_indices] = np.arange(len(packet_indices))
    needs_reordering = probe.has_b_frames and not has_order and not user_data
    times = np.arange(len(packet_indices)) / frame_rate
    if has_timestamps:
        times = _convert_to_seconds(timestamps[timestamp_packets], time_base, frame_rate)
    notes = []
    if not has_timestamps and not fps:
        notes.append(f"there are no timestamps, so {frame_rate:g} fps is assumed; `fps` sets it")
    if declared_count > len(timestamps):
        notes.append(f"the video is truncated: frame {len(times)} and later frames are missing")
    if probe.tags.eye and not stereo:
        notes.append("the video is tagged as stereo, so its left eye is used")
    return VideoFile(
        path,
        *probe.size,
        times,
        packets,
        frame_indices,
        needs_reordering,
        tuple(notes),
        probe.tags,
        probe.layout,
        user_data,
        track_index,
    )


class _StreamProbe(NamedTuple):
    packet_indices: list[int]  # of the first decoded frames
    size: tuple[int, int]  # in display orientation
    has_b_frames: bool
    tags: Tags
    layout: str | None


def _has_leading_keyframe(packets: PacketIndex, has_b_frames: bool) -> bool:
    """Whether the first packet is the first displayed keyframe, so that probing it suffices."""
    timestamps = packets.timestamps
    is_earliest = NO_TIMESTAMP < timestamps[0] == timestamps.min()
    has_order = _has_display_order(timestamps) or not has_b_frames
    return bool(packets.is_keyframe[0] and packets.is_displayed[0] and is_earliest and has_order)


def _probe_file(path: Path, stereo: str | None, track_index: int | None) -> _StreamProbe:
    container, stream = open_container(path, track_index)
    with container:
        packets = islice(iter_packets(container, stream), MAX_PROBED_PACKETS)
        if probe := _probe_packets(path, stream, packets, stereo):
            return probe
    raise InputError(f"{path}: frame 0 cannot be decoded; check that the video is playable")


def _probe_packets(
    path: Path, stream: av.VideoStream, packets: Iterable[av.Packet], stereo: str | None
) -> _StreamProbe | None:
    codec = stream.codec_context
    codec.options |= {"skip_loop_filter": "all"}  # approximate pixels are enough
    frames = decode_packets(codec, enumerate(packets))
    with suppress(av.FFmpegError):
        for first_index, av_frame in frames:
            tags = read_video_tags(path, stream, av_frame, stereo)
            packet_indices, frame = [first_index], convert_frame(av_frame, codec.name, tags)
            max_delay = MAX_REORDERED_FRAMES * codec.has_b_frames
            for packet_index, later_frame in islice(frames, max_delay):
                packet_indices.append(packet_index)
                if later_frame.pict_type != PictureType.B:
                    break
            layout = detect_layout(frame, tags.pixel_aspect)
            return _StreamProbe(packet_indices, frame.size, codec.has_b_frames, tags, layout)
    return None


def _find_displayed_packets(
    packets: PacketIndex, probe: _StreamProbe, is_fully_indexed: bool
) -> np.ndarray:
    """Return the mask of displayed packets, without leading ones whose references were cut."""
    is_displayed, timestamps = packets.is_displayed.copy(), packets.timestamps
    first_index, *other_indices = probe.packet_indices
    if first_index > 0 and is_displayed[0] and (packets.is_keyframe[0] or is_fully_indexed):
        return is_displayed  # corrupt rather than cut, so later frames keep their indices
    if (timestamps != NO_TIMESTAMP).all() and _has_display_order(timestamps):
        return is_displayed & (timestamps >= timestamps[first_index])
    is_displayed[: min(other_indices, default=first_index)] = False
    is_displayed[first_index] = True
    return is_displayed


def _has_display_order(timestamps: np.ndarray) -> bool:
    return bool((timestamps[1:] < timestamps[:-1]).any())


def _convert_to_seconds(
    timestamps: np.ndarray, time_base: Fraction, frame_rate: float
) -> np.ndarray:
    ticks = timestamps.astype(float) - float(timestamps[0])
    steps = np.diff(ticks)
    if (steps <= 0).any():  # duplicate timestamps
        positive_steps = steps[steps > 0]
        default_step = 1 / frame_rate / time_base
        steps[steps <= 0] = np.median(positive_steps) if len(positive_steps) else default_step
        ticks[1:] = steps.cumsum()
    return ticks * time_base.numerator / time_base.denominator
