"""Benchmark inputs: the demo's frames at other sizes and in other formats, cached on first use."""

import itertools
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
from platformdirs import user_cache_path

from vptz.core.synthetic.builtin import get_builtin_directory

FPS = 30
SEQUENCE_COUNT = 12
BITS_PER_PIXEL = 0.18  # 40 Mb/s at 3840x1920, which is typical of 360° cameras
CACHE_DIRECTORY = user_cache_path("vptz") / "benchmarks"


@dataclass(frozen=True)
class Clip:
    name: str
    width: int
    frame_count: int  # of one loop
    codec: str = "libx264"  # or "jpeg", for a directory of frames
    pixel_format: str = "yuv420p"
    loop_count: int = 1  # repeats the packets, which gives a long video without more encoding
    jpeg_quality: int = 95  # OpenCV's default

    def get_video_path(self) -> Path:
        return self.get_scenario_directory() / self._video_name

    def get_scenario_directory(self) -> Path:
        """Generate the scenario if it is not cached. Its sequences span the whole clip."""
        directory = CACHE_DIRECTORY / self.name
        if not (directory / "scenario.toml").exists():
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir(parents=True)
            write_video = self._write_jpegs if self.codec == "jpeg" else self._encode_video
            write_video(directory / self._video_name)
            text = f'video = "{self._video_name}"\nfps = {FPS}\n'
            for index in range(SEQUENCE_COUNT):
                self._write_ground_truth(directory / f"{index}.csv", index)
                text += f'[[sequences]]\nname = "target-{index}"\ntruth = "{index}.csv"\n'
            (directory / "scenario.toml").write_text(text)
        return directory

    @property
    def _video_name(self) -> str:
        return "frames" if self.codec == "jpeg" else "video.mp4"

    def _iter_images(self) -> Iterator[np.ndarray]:
        width, height = self.width, self.width // 2
        noise = np.random.default_rng(0).integers(0, 7, (height + 99, width, 3), np.uint8)
        with av.open(next(get_builtin_directory("demo").rglob("*.mp4"))) as demo:
            frames = itertools.cycle(demo.decode(video=0))
            for index, frame in enumerate(itertools.islice(frames, self.frame_count)):
                image = cv2.resize(frame.to_ndarray(format="bgr24"), (width, height))
                noise_offset = index * 37 % 99
                yield cv2.add(image, noise[noise_offset : noise_offset + height])

    def _write_jpegs(self, directory: Path) -> None:
        directory.mkdir()
        for index, image in enumerate(self._iter_images()):
            _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, self.jpeg_quality])
            jpeg.tofile(directory / f"{index:06d}.jpg")

    def _encode_video(self, path: Path) -> None:
        options = {"preset": "superfast", "g": str(FPS)}
        if self.codec == "libx265":
            options["x265-params"] = "log-level=none"
        with av.open(path, "w") as container:
            stream = container.add_stream(self.codec, FPS, options)
            assert isinstance(stream, av.VideoStream)
            encoder = stream.codec_context
            encoder.width, encoder.height = self.width, self.width // 2
            encoder.pix_fmt = self.pixel_format
            encoder.bit_rate = round(BITS_PER_PIXEL * encoder.width * encoder.height * FPS)
            encoder.thread_type = "FRAME"
            packets = []
            for image in self._iter_images():
                packets += stream.encode(av.VideoFrame.from_ndarray(image, "bgr24"))
            packets += stream.encode()
            for loop_index, packet in itertools.product(range(self.loop_count), packets):
                container.mux(shift_packet(packet, loop_index * self.frame_count))

    def _write_ground_truth(self, path: Path, sequence_index: int) -> None:
        """The trajectory is arbitrary: timings do not depend on the image content."""
        rows = [
            f"{frame},{(30 * sequence_index + 0.3 * frame) % 360:.2f},{sequence_index - 10},10,30"
            for frame in range(self.frame_count * self.loop_count)
        ]
        path.write_text("\n".join(["frame,pan,tilt,width,height", *rows]))


def shift_packet(packet: av.Packet, frame_offset: int) -> av.Packet:
    """Return a copy of an encoder's packet with timestamps `frame_offset` frames later."""
    assert packet.pts is not None and packet.dts is not None
    copy = av.Packet(bytes(packet))
    copy.stream, copy.time_base = packet.stream, packet.time_base
    copy.pts, copy.dts, copy.duration = packet.pts + frame_offset, packet.dts + frame_offset, 1
    copy.is_keyframe = packet.is_keyframe
    return copy


SMALL = Clip("small", 1280, 150, loop_count=2)
SHORT = Clip("short", 1280, 30)
VIDEO_4K = Clip("4k", 3840, 150, loop_count=2)
VIDEO_4K_LONG = Clip("4k-long", 3840, 150, loop_count=20)
VIDEO_8K = Clip("8k", 7680, 30, loop_count=5)
HEVC = Clip("hevc-10-bit", 3840, 30, "libx265", "yuv420p10le", loop_count=10)
JPEGS = Clip("jpegs", 3500, 300, "jpeg")
JPEGS_QUALITY_75 = Clip("jpegs-q75", 3500, 300, "jpeg", jpeg_quality=75)  # libjpeg's default
