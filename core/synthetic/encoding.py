"""Sensor noise, H.264 encoding of video segments, and their concatenation."""

from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from numpy.random import Generator

from vptz.core.synthetic.scene_renderer import SceneRenderer
from vptz.core.synthetic.schema import SceneSpec

KEYFRAME_INTERVAL = 40  # frames
MAX_NOISE_OFFSET = 1 << 16  # each frame reads the noise buffer from a random offset


def _split_planes(yuv: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    height, width = len(yuv) * 2 // 3, yuv.shape[1]
    u, v = yuv[height:].reshape(2, height // 2, width // 2)
    return yuv[:height], u, v


class SensorModel:
    """Converts the rendered image to YUV and adds noise. Only dirty regions are converted."""

    def __init__(self, renderer: SceneRenderer, scene: SceneSpec, rng: Generator) -> None:
        self._renderer, self._width = renderer, scene.width
        self._background_yuv = cv2.cvtColor(renderer.background.image, cv2.COLOR_RGBA2YUV_I420)
        self._yuv = np.empty(self._background_yuv.shape, np.uint8)
        noise = np.rint(rng.normal(0, scene.noise, 250_007)).clip(-127, 127).astype(np.int8)
        self._noise = np.resize(noise, self._yuv.size + MAX_NOISE_OFFSET)

    def capture_frame(self, rng: Generator) -> av.VideoFrame:
        """Return the current image. The next call overwrites the frame's buffer."""
        np.copyto(self._yuv, self._background_yuv)
        luma, *chroma = _split_planes(self._yuv)
        for region in self._renderer.dirty_regions:
            for (rows, columns), _ in region.split_at_seam(self._width):
                patch = cv2.cvtColor(self._renderer.image[rows, columns], cv2.COLOR_RGBA2YUV_I420)
                luma[rows, columns], *chroma_patches = _split_planes(patch)
                chroma_rows = slice(rows.start // 2, rows.stop // 2)
                chroma_columns = slice(columns.start // 2, columns.stop // 2)
                for plane, chroma_patch in zip(chroma, chroma_patches, strict=True):
                    plane[chroma_rows, chroma_columns] = chroma_patch
        noise = self._noise[rng.integers(MAX_NOISE_OFFSET) :][: luma.size].reshape(luma.shape)
        cv2.add(luma, noise, luma, dtype=cv2.CV_8U)
        return av.VideoFrame.from_numpy_buffer(self._yuv, "yuv420p")


class SegmentEncoder:
    """Writes an H.264 file without B-frames, so decode order equals presentation order."""

    def __init__(self, output_path: Path, scene: SceneSpec) -> None:
        self._container = av.open(output_path, "w", format="mp4")
        x264_parameters = f"keyint={KEYFRAME_INTERVAL}:deblock=0,0:qp={scene.qp}"
        options = {"preset": "ultrafast", "x264-params": x264_parameters}
        self._stream = self._container.add_stream("libx264", scene.fps, options)
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt = scene.width, scene.width // 2, "yuv420p"
        codec.thread_count = 1
        codec.colorspace, codec.color_range = Colorspace.ITU601, ColorRange.MPEG
        self._frame_count = 0

    def write_frame(self, frame: av.VideoFrame) -> None:
        frame.pts = self._frame_count
        self._frame_count += 1
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode(None))
        self._container.close()


def concatenate_segments(segment_paths: list[Path], output_path: Path, fps: int) -> None:
    """Remux the segments into one file, without re-encoding."""
    with av.open(output_path, "w", format="mp4") as output:
        frame_count = 0
        for segment_path in segment_paths:
            with av.open(segment_path) as segment:
                if not frame_count:
                    stream = output.add_stream_from_template(segment.streams.video[0])
                for packet in segment.demux():
                    if packet.size:
                        packet.stream, packet.time_base = stream, Fraction(1, fps)
                        packet.pts = packet.dts = frame_count
                        packet.duration = 1
                        output.mux(packet)
                        frame_count += 1
