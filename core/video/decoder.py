"""Frame-exact video decoding: sequential reads and seeks give the same frame for an index."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Protocol

import av
import numpy as np
from av.container import InputContainer
from av.video.frame import PictureType

from vptz.core.errors import FrameError, InputError
from vptz.core.video.frame_conversion import convert_frame
from vptz.core.video.frame_source import (
    Frame,
    FrameSource,
    check_size_matches,
)
from vptz.core.video.hardware_decoding import (
    create_hardware_codec,
    get_decoding_mode,
    select_device_type,
)
from vptz.core.video.packet_index import (
    NO_TIMESTAMP,
    PacketIndex,
    iter_packets,
    open_container,
)

MAX_REORDERED_FRAMES = 17  # the maximum for H.264 and HEVC
SEEK_COST = 4  # in decoded frames

IndexedFrames = Iterator[tuple[int, av.VideoFrame]]


class IndexedVideo(FrameSource, Protocol):
    """The attributes of a video file that its decoder reads."""

    @property
    def packets(self) -> PacketIndex: ...

    @property
    def frame_indices(self) -> np.ndarray:
        """The frame index of each packet; -1 if it is not displayed."""

    @property
    def needs_reordering(self) -> bool:
        """Whether frames may be reordered while the timestamps do not give the order."""

    @property
    def track_index(self) -> int | None: ...

    @property
    def packed_user_data(self) -> bytes:
        """Empty unless the B-frames are packed."""


class VideoDecoder:
    """`mode` defaults to VPTZ_DECODER. If a device fails, decoding continues in software."""

    def __init__(self, video: IndexedVideo, threads: int, mode: str | None = None) -> None:
        self._video, self._threads = video, threads
        self.device_type: str | None = None  # FFmpeg's name, such as "cuda"; None for software
        self._pending_mode = mode or get_decoding_mode()  # applied by the first `advance_to`
        self._container: InputContainer | None = None
        self._frames: IndexedFrames = iter(())
        self._next_index: int | None = None  # a lower bound of the next frame's index
        # The frame that was decoded when an earlier, missing frame was requested.
        self._pending_frame: tuple[int, av.VideoFrame] | None = None
        self._unverified_seek: int | None = None  # set until the seek yields a frame
        # For each seek point: its packet index, and the first frame decodable from it.
        is_seek_point = video.packets.is_keyframe & (video.frame_indices > 0)
        self._seek_packets = np.append(0, np.flatnonzero(is_seek_point))
        first_frames = np.append(0, video.frame_indices[self._seek_packets[1:]])
        self._first_frames = np.maximum.accumulate(first_frames)
        # FFmpeg would give the last frame the index of a trailing hidden packet.
        self._packet_count = int(np.flatnonzero(video.frame_indices >= 0).max(initial=-1)) + 1

    def advance_to(self, frame_index: int) -> Iterator[tuple[int, Frame]]:
        if self._pending_mode != "software":
            mode, self._pending_mode = self._pending_mode, "software"
            self.device_type = self._select_device_type(mode)
        while True:
            decoded_index, decoded = self._decode_next_frame(frame_index)
            if decoded_index == frame_index:
                yield decoded_index, self._convert_frame(decoded_index, decoded)
                return
            with suppress(FrameError):
                yield decoded_index, self._convert_frame(decoded_index, decoded)

    def _select_device_type(self, mode: str) -> str | None:
        def create_decoder(device_type: str | None) -> VideoDecoder:
            decoder = VideoDecoder(self._video, self._threads, "software")
            decoder.device_type = device_type
            return decoder

        # Reordering needs each frame's picture type, which a download from the device may lose.
        if self._video.needs_reordering:
            return None
        try:
            container, stream = open_container(self._video.path, self._video.track_index)
        except InputError:  # the software decoder reports it
            return None
        with container:
            codec_name = stream.codec_context.codec.canonical_name
        return select_device_type(mode, codec_name, len(self._video.timestamps), create_decoder)

    def _decode_next_frame(self, frame_index: int) -> tuple[int, av.VideoFrame]:
        while True:
            seek_index = int(self._first_frames.searchsorted(frame_index, "right")) - 1
            min_index = self._first_frames[seek_index] - SEEK_COST
            if self._next_index is None or not min_index <= self._next_index <= frame_index:
                self._restart_decoding(seek_index, frame_index)
            entry = self._pending_frame or next(self._frames, None)
            unverified_seek = self._unverified_seek
            self._unverified_seek = self._pending_frame = None
            if entry and entry[0] <= frame_index:
                self._next_index = max(self._next_index or 0, entry[0] + 1)
                return entry
            if self.device_type and not (unverified_seek and entry):
                self.device_type = None
                self.close()
            elif unverified_seek:
                # In an open GOP, the first frames reference the previous GOP.
                first_frame = entry[0] if entry else len(self._video.timestamps)
                later_entries = self._first_frames[unverified_seek:]
                later_entries[:] = later_entries.clip(min=first_frame)
                self._next_index = None
            elif entry is None and self._threads != 1:
                # An error near the end of the stream discards the other threads' frames.
                self._threads = 1
                self.close()
            else:
                self._next_index, self._pending_frame = frame_index + 1, entry
                raise self._create_decode_error(frame_index)

    def close(self) -> None:
        self._frames, self._pending_frame, self._next_index = iter(()), None, None
        if self._container:
            self._container.close()
            self._container = None
            del self._codec  # frees a device's surfaces

    def _convert_frame(self, decoded_index: int, decoded: av.VideoFrame) -> Frame:
        if decoded.is_corrupt:
            raise self._create_decode_error(decoded_index)
        frame = convert_frame(decoded, self._stream.codec_context.name, self._video.tags)
        check_size_matches(self._video, self._video.path, decoded_index, frame)
        return frame

    def _create_decode_error(self, frame_index: int) -> FrameError:
        return FrameError(
            f"{self._video.path}: frame {frame_index} cannot be decoded (the file is corrupt "
            "or truncated); copy or encode it again"
        )

    def _restart_decoding(self, seek_index: int, frame_index: int) -> None:
        start = int(self._seek_packets[seek_index])
        try:
            packets = self._seek_keyframe(seek_index) if seek_index else None
            packets = packets or islice(self._open_container(), start, None)
        except InputError as error:
            raise FrameError(f"frame {frame_index} cannot be read: {error}") from None
        frame_indices, first_frame = self._video.frame_indices, int(self._first_frames[seek_index])
        indexed_packets = zip(range(start, self._packet_count), packets, strict=False)
        decoded_frames = decode_packets(self._codec, indexed_packets)
        frames: IndexedFrames = (
            (int(frame_indices[packet_index]), decoded)
            for packet_index, decoded in decoded_frames
            if 0 <= packet_index < len(frame_indices) and frame_indices[packet_index] >= 0
        )
        if self._video.needs_reordering:
            frames = _assign_display_indices(frames, is_from_start=seek_index == 0)
        self._frames = (entry for entry in frames if entry[0] >= first_frame)
        self._next_index, self._pending_frame, self._unverified_seek = first_frame, None, seek_index

    def _open_container(self) -> Iterator[av.Packet]:
        self.close()
        self._container, self._stream = open_container(self._video.path, self._video.track_index)
        codec = self._codec = self._stream.codec_context
        codec.thread_type, codec.thread_count = "AUTO", self._threads
        if user_data := self._video.packed_user_data:  # a seek may skip the packet that has it
            codec.extradata = (codec.extradata or b"") + user_data + bytes(4)
        if self.device_type and (hardware_codec := create_hardware_codec(codec, self.device_type)):
            self._codec = hardware_codec
        else:
            self.device_type = None
        return iter_packets(self._container, self._stream)

    def _seek_keyframe(self, seek_index: int) -> Iterator[av.Packet] | None:
        """Return the packets from seek point `seek_index` on, or None if the seek fails."""
        if self._container is None:
            self._open_container()
        assert self._container
        index, packet_index = self._video.packets, self._seek_packets[seek_index]
        expected = index.positions[packet_index], index.sizes[packet_index]
        # Some demuxers seek past the requested time, so retry from earlier keyframes.
        for attempt_index in seek_index, seek_index - 1, seek_index - 8:
            timestamp = int(index.timestamps[self._seek_packets[max(attempt_index, 0)]])
            if timestamp == NO_TIMESTAMP or expected[0] <= 0:
                break
            with suppress(av.FFmpegError):
                self._container.seek(timestamp, stream=self._stream)
                if self.device_type:  # the container flushes only its own decoder
                    self._codec.flush_buffers()
                packets = iter_packets(self._container, self._stream)
                for packet in packets:
                    if (packet.pos or 0, packet.size) == expected:
                        return chain([packet], packets)
                    if (packet.pos or 0) > expected[0]:
                        break
        return None


def decode_packets(
    codec: av.VideoCodecContext, packets: Iterable[tuple[int, av.Packet]]
) -> IndexedFrames:
    """Yield each decoded frame with its packet index. A corrupt packet yields no frame."""
    for packet_index, packet in chain(packets, [(0, None)]):
        if packet is not None:
            packet.pts = packet.dts = packet_index  # the decoder copies pts to the frame
        with suppress(av.FFmpegError):
            frames = codec.decode(packet)
            yield from ((frame.pts, frame) for frame in frames if frame.pts is not None)


def _assign_display_indices(frames: IndexedFrames, is_from_start: bool) -> IndexedFrames:
    """Convert the decoding-order indices of `frames` to display-order indices.

    When a frame other than a B-frame is output, so are all frames decoded before it, so its display
    index is the maximum decoding index so far. This also holds after a seek, where the decoder
    skips frames.
    """
    pending: list[av.VideoFrame] = []
    max_index = last_index = -1
    for output_count, (decoding_index, decoded) in enumerate(frames):
        pending.append(decoded)
        max_index = max(max_index, decoding_index)
        is_anchor = decoded.pict_type != PictureType.B and (is_from_start or output_count > 0)
        if is_anchor or len(pending) > MAX_REORDERED_FRAMES:
            if is_anchor and last_index >= 0 and max_index - last_index > len(pending):
                pending = pending[-1:]  # a frame is missing, so the B-frames' indices are unknown
            yield from enumerate(pending, max(max_index - len(pending), last_index) + 1)
            last_index, pending = max(max_index, last_index + len(pending)), []
    # After a seek to the last keyframe, the number of skipped B-frames is unknown.
    if is_from_start or last_index >= 0:
        yield from enumerate(pending, max(max_index - len(pending), last_index) + 1)
