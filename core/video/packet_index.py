"""Demuxing, and the packet index for frame-exact seeking."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from vptz.core.errors import InputError, ProjectionError
from vptz.core.video.frame_source import check_frame_count, get_decoder_options
from vptz.core.video.hidden_packets import PacketPredicate

# Self-contained formats only: a playlist could reference other files or network URLs.
CONTAINERS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,nut,ivf,dv,gif,yuv4mpegpipe,"
    "h264,hevc,m4v,mpegvideo,mjpeg,obu"
)
NO_TIMESTAMP = -(2**63)
MAX_SCANNED_BYTES = 256 * 2**20
# In MP4, only a scan finds their hidden packets. VP9 must group its own in superframes.
ALWAYS_SCANNED_CODECS = "mpeg4", "vp8"
MAX_PREVIEW_AREA_FRACTION = 0.5  # of the largest video track

PacketRow = tuple[int, int, int, bool, bool]  # timestamp, position, size, keyframe, discard


@dataclass(frozen=True, eq=False)
class PacketIndex:
    """Arrays with one element per packet, in decoding order."""

    timestamps: np.ndarray  # in the stream's time base
    positions: np.ndarray
    sizes: np.ndarray
    is_keyframe: np.ndarray
    is_displayed: np.ndarray  # False for hidden packets, and for a stream-copy cut's pre-roll


def _open_file(path: Path) -> InputContainer:
    try:
        return av.open(
            f"file:{path}",
            container_options={"protocol_whitelist": "file", "format_whitelist": CONTAINERS},
            options=get_decoder_options(),
        )
    except av.FFmpegError as error:
        if isinstance(error, PermissionError | FileNotFoundError):
            raise InputError(f"{path}: {error.strerror}; check the file") from None
        raise InputError(
            f"{path} is not a video, or is truncated; use a playable .mp4, .mkv or .avi file"
        ) from None


def count_video_tracks(path: Path) -> int:
    with _open_file(path) as container:
        return len(_list_main_streams(path, container))


def open_container(
    path: Path, track_index: int | None = None
) -> tuple[InputContainer, av.VideoStream]:
    """`track_index` counts the full-size video tracks. Without it, there must be only one."""
    container = _open_file(path)
    try:
        streams = _list_main_streams(path, container)
        if track_index is None and len(streams) > 1:
            raise _create_track_error(path, streams)
        stream = streams[track_index or 0]
    except InputError:
        container.close()
        raise
    for other in container.streams:
        if other is not stream:
            other.discard = av.stream.Discard.all
    stream.codec_context.options = get_decoder_options(stream.codec_context.name)
    # A forked child deadlocks if it garbage-collects a decoder that has a thread pool.
    stream.codec_context.thread_count = 1
    return container, stream


def _list_main_streams(path: Path, container: InputContainer) -> list[av.VideoStream]:
    """Return the video tracks other than cover art, thumbnails and low-resolution previews."""
    excluded_dispositions = (
        av.stream.Disposition.attached_pic | av.stream.Disposition.timed_thumbnails
    )
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context and not stream.disposition & excluded_dispositions
    ]
    if not streams:
        raise InputError(f"{path} has no video track that FFmpeg can decode; encode it as H.264")
    streams = [stream for stream in streams if stream.frames != 1] or streams
    areas = [stream.codec_context.width * stream.codec_context.height for stream in streams]
    return [
        stream
        for stream, area in zip(streams, areas, strict=True)
        if area >= max(areas) * MAX_PREVIEW_AREA_FRACTION
    ]


def is_lens_pair(sizes: list[tuple[int, int]]) -> bool:
    """Whether tracks of these sizes can be the two lenses of a 360° camera."""
    return len(sizes) == 2 and sizes[0] == sizes[1] and max(sizes[0]) < 2 * min(sizes[0])


def _create_track_error(path: Path, streams: list[av.VideoStream]) -> InputError:
    subject = f"{path} has {len(streams)} video tracks"
    extraction = "extract one: ffmpeg -i IN -map 0:v:0 -c copy OUT.mp4"
    if is_lens_pair([(s.codec_context.width, s.codec_context.height) for s in streams]):
        return ProjectionError(
            f'{subject}; if they are the lenses of a 360° camera, set `projection="dual-fisheye"` '
            f"and `lens_fov`, or else {extraction}",
            {"projection": "dual-fisheye"},
        )
    return InputError(
        f"{subject} that are not two lenses of one size; export a GoPro .360 file as "
        f"equirectangular video with GoPro Player, or else {extraction}"
    )


def iter_packets(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """Yield the non-empty packets from the current position to the end or the first error."""
    try:
        for packet in container.demux(stream):
            if packet.size:
                yield packet
    except (av.FFmpegError, IndexError):  # PyAV raises IndexError if a stream appears mid-file
        return


def build_packet_index(
    path: Path,
    container: InputContainer,
    stream: av.VideoStream,
    first_packets: list[av.Packet],
    is_hidden: PacketPredicate,
) -> PacketIndex:
    """Index all packets. `first_packets` are those already read from `container`."""
    if path.stat().st_size > MAX_SCANNED_BYTES and (
        header_index := _read_header_index(container, stream)
    ):
        return header_index
    packets = chain(first_packets, iter_packets(container, stream))
    return _collect_rows(path, _scan_packets(stream, packets, is_hidden))


def _scan_packets(
    stream: av.VideoStream, packets: Iterable[av.Packet], is_hidden: PacketPredicate
) -> Iterator[PacketRow]:
    # Timestamps restart at each boundary of concatenated MPEG files.
    clock_may_restart = stream.container.format.name in ("mpegts", "mpeg")
    # FFmpeg repeats the previous frame if such a stream ends with a not-coded frame.
    repeats_last_frame = (
        stream.codec_context.name == "mpeg4" and not stream.codec_context.has_b_frames
    )
    offset, last_dts = 0, None
    for packet, next_packet in pairwise(chain(packets, [None])):
        assert packet is not None
        is_repeat = repeats_last_frame and next_packet is None and packet.size > 1
        is_discard = packet.is_discard or (is_hidden(packet) and not is_repeat)
        # The demuxer's estimate of a hidden packet's DTS may go backwards.
        if clock_may_restart and packet.dts is not None and not is_discard:
            if last_dts is not None and packet.dts < last_dts:
                offset += last_dts - packet.dts + (packet.duration or 1)
            last_dts = packet.dts
        timestamp = packet.dts if packet.pts is None else packet.pts
        timestamp = NO_TIMESTAMP if timestamp is None else timestamp + offset
        yield timestamp, packet.pos or 0, packet.size, packet.is_keyframe, is_discard


def _read_header_index(container: InputContainer, stream: av.VideoStream) -> PacketIndex | None:
    """Build the index from the MP4 sample table, or return None if a full scan is needed.

    The table has decoding timestamps. They differ from the presentation timestamps by a constant,
    unless frames are reordered and the frame rate is variable.
    """
    if "mp4" not in container.format.name or not 1 < len(stream.index_entries) == stream.frames:
        return None
    if stream.codec_context.name in ALWAYS_SCANNED_CODECS:
        return None
    rows = (
        (entry.timestamp, entry.pos, entry.size, entry.is_keyframe, entry.is_discard)
        for entry in stream.index_entries
    )
    packets = _collect_rows(Path(container.name), rows)
    has_constant_offset = (
        not stream.codec_context.has_b_frames or np.ptp(np.diff(packets.timestamps)) == 0
    )
    is_complete = (
        packets.sizes.all() and (packets.positions + packets.sizes).max() <= container.size
    )
    return packets if has_constant_offset and is_complete and packets.is_displayed.all() else None


def _collect_rows(path: Path, rows: Iterable[PacketRow]) -> PacketIndex:
    table = array("q")
    for packet_count, row in enumerate(rows, 1):
        check_frame_count(path, packet_count)
        table.extend(row)
    timestamps, positions, sizes, is_keyframe, is_discard = (
        np.array(table, np.int64).reshape(-1, 5).T
    )
    return PacketIndex(
        timestamps.copy(), positions.copy(), sizes.copy(), is_keyframe > 0, is_discard == 0
    )
