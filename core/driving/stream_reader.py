"""Reads an RTSP stream with the least buffering, and reconnects when it is interrupted."""

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import cast

import av
from av.container import InputContainer

from vptz.core.driving.frame_buffer import ArrivalEstimator, EncodedFrame, FrameBuffer

OPEN_TIMEOUT, READ_TIMEOUT = 5.0, 3.0  # seconds
RECONNECT_INTERVAL = 0.5
MAX_DELIMITER_SIZE = 8  # bytes, with the start code
MAX_BACKLOG = 2.0  # seconds; a new connection discards a longer one
_DEMUXER_OPTIONS = {
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    # FFmpeg's parser holds a frame until the next one starts, which would hide its arrival time.
    "fflags": "noparse+nofillin",
    "probesize": "32",
    "analyzeduration": "1",
    "fpsprobesize": "0",
}


class StreamReader:
    """Decodes `url` into `frames` on a thread, from construction until `close`."""

    def __init__(self, url: str, frames: FrameBuffer) -> None:
        self.is_unauthorized = False
        self._url, self._frames = url, frames
        self._is_closed = threading.Event()
        self._thread = threading.Thread(target=self._read_streams, name="vptz-stream", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._is_closed.set()
        self._thread.join()

    def _read_streams(self) -> None:
        while not self._is_closed.is_set():
            try:
                timeouts = OPEN_TIMEOUT, READ_TIMEOUT
                with av.open(self._url, "r", "rtsp", _DEMUXER_OPTIONS, timeout=timeouts) as source:
                    self._frames.error = self._decode_stream(source)
            except av.ExitError:
                self._frames.error = "timed out"
            except av.FFmpegError as error:  # str(error) quotes the URL, with its password
                self.is_unauthorized = isinstance(error, av.HTTPUnauthorizedError)
                self._frames.error = error.strerror or "FFmpeg failed"
            self._is_closed.wait(RECONNECT_INTERVAL)

    def _decode_stream(self, source: InputContainer) -> str:
        """Publish frames until the stream ends, and return the cause."""
        if not source.streams.video or source.streams.video[0].codec_context is None:
            return "it has no video that FFmpeg can decode"
        stream = source.streams.video[0]
        assert stream.time_base
        decoder = cast(av.VideoCodecContext, av.CodecContext.create(stream.codec_context.name, "r"))
        decoder.thread_type = "SLICE"  # frame threads delay each frame
        arrivals, tick = ArrivalEstimator(), float(stream.time_base)
        header = stream.codec_context.extradata or b""  # the parameter sets of the SDP
        for timestamp, packet in _assemble_packets(source, decoder, arrivals, header):
            if self._is_closed.is_set():
                break
            frame_time = arrivals.convert_timestamp(timestamp * tick)
            if time.monotonic() - frame_time > MAX_BACKLOG:
                return f"it is over {MAX_BACKLOG:g} s late; select a smaller stream"
            self._frames.on_encoded_frame(EncodedFrame(frame_time, decoder.name, bytes(packet)))
            packet.pts = timestamp
            with contextlib.suppress(av.InvalidDataError):  # before the first keyframe
                for image in decoder.decode(packet):
                    image_timestamp = timestamp if image.pts is None else image.pts
                    self._frames.publish_frame(
                        arrivals.convert_timestamp(image_timestamp * tick), image
                    )
        return "the camera closed the connection"


def _assemble_packets(
    source: InputContainer, parser: av.CodecContext, arrivals: ArrivalEstimator, header: bytes
) -> Iterator[tuple[int, av.Packet]]:
    """Join RTP payloads into whole frames. Yield each with its timestamp, in ticks."""
    stream = source.streams.video[0]
    tick, timestamp = float(stream.time_base or 0), None
    if header:
        parser.parse(header)
    for fragment in source.demux(stream):
        if not fragment.size:
            continue
        frame_timestamp = timestamp
        # A server may send a frame's delimiter before its exposure, to complete the previous one.
        if fragment.size > MAX_DELIMITER_SIZE and fragment.pts is not None:
            timestamp = fragment.pts
            arrivals.add_arrival(timestamp * tick, time.monotonic())
        # A frame is complete once the parser has seen the fragment after its last.
        for packet in parser.parse(bytes(fragment)):
            if frame_timestamp is not None:
                yield frame_timestamp, packet
