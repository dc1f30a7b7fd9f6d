"""The output directory of `vptz drive`. Files grow as it runs, so a crash loses nothing."""

import csv
import json
import threading
from contextlib import ExitStack, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av

from vptz.core.driving.driver import DriveStep
from vptz.core.driving.frame_buffer import EncodedFrame
from vptz.core.errors import InputError
from vptz.core.files import write_atomically
from vptz.core.interfaces import Velocity

METADATA_NAME, STEPS_NAME, VIDEO_NAME = "drive.json", "steps.csv", "video.ts"
STEP_COLUMNS = [
    *("frame", "time", "now", "processing_time", "pan", "tilt", "fov"),
    *("x", "y", "w", "h", "confidence"),
    *("command_pan", "command_tilt", "command_fov", "pan_rate", "tilt_rate", "zoom_rate"),
]
RECORDED_CODECS = "h264", "hevc"  # those of RTSP cameras that MPEG-TS can hold
TIME_BASE = Fraction(1, 90_000)


def build_step_row(step: DriveStep) -> dict[str, Any]:
    """Return the values of STEP_COLUMNS. Those that the step does not have are None."""
    camera, output = step.camera, step.output
    pose: tuple[float, ...] = ()
    rates: tuple[float, ...] = ()
    if isinstance(output.command, Velocity):
        rates = tuple(vars(output.command).values())
    elif output.command:
        pose = output.command
    values = (
        *(step.frame, step.time, step.now, output.processing_time),
        *(camera.pan, camera.tilt, camera.fov),
        *(output.box or [None] * 4),
        output.confidence,
        *(*pose, None, None, None)[:3],
        *(rates or [None] * 3),
    )
    return dict(zip(STEP_COLUMNS, values, strict=True))


def check_output_directory(directory: Path) -> None:
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is not a directory; choose another `out`")
    for name in (METADATA_NAME, STEPS_NAME, VIDEO_NAME):
        if (directory / name).exists():
            raise InputError(f"{directory / name} exists; choose another `out`, or remove it")


class DriveRecorder:
    """Holds the stream's frames in memory until `open_files`, so that no keyframe is missed."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._lock, self._files = threading.Lock(), ExitStack()
        self._backlog: list[EncodedFrame] | None = []
        self._video: av.container.OutputContainer | None = None
        self._video_error: OSError | None = None
        self._start_time, self._last_tick = 0.0, -1

    def open_files(self, start_time: float) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        path = self.directory / STEPS_NAME
        steps_file = self._files.enter_context(path.open("x", 1, "utf-8", newline=""))
        self._writer = csv.DictWriter(steps_file, STEP_COLUMNS, lineterminator="\n")
        self._writer.writeheader()
        with self._lock:
            backlog, self._backlog, self._start_time = self._backlog, None, start_time
            if backlog and backlog[0].codec_name in RECORDED_CODECS:
                file = self._files.enter_context((self.directory / VIDEO_NAME).open("xb", 0))
                self._video = av.open(file, "w", "mpegts", {"flush_packets": "1"})
                self._stream = self._video.add_mux_stream(backlog[0].codec_name)
                for frame in backlog:
                    self._write_frame(frame)

    def write_metadata(self, metadata: dict[str, Any]) -> None:
        text = json.dumps(metadata, indent=2, ensure_ascii=False)
        write_atomically(self.directory / METADATA_NAME, f"{text}\n".encode(errors="replace"))

    def add_step(self, step: DriveStep) -> None:
        if self._video_error:
            raise self._video_error
        row = build_step_row(step)
        self._writer.writerow({k: v if v is None else round(v, 5) for k, v in row.items()})

    def add_encoded_frame(self, frame: EncodedFrame) -> None:
        """Called on the stream's thread. The next `add_step` raises its errors."""
        with self._lock:
            if self._backlog is not None:
                self._backlog.append(frame)
            elif self._video and not self._video_error:
                self._write_frame(frame)

    def close(self) -> None:
        with self._files, self._lock:
            video, self._video = self._video, None
            if video:
                with suppress(OSError, av.FFmpegError):  # MPEG-TS has no trailer to lose
                    video.close()

    def _write_frame(self, frame: EncodedFrame) -> None:
        assert self._video
        packet = av.Packet(frame.data)
        tick = round((frame.time - self._start_time) / TIME_BASE)
        packet.pts = packet.dts = self._last_tick = max(tick, self._last_tick + 1)
        packet.stream, packet.time_base = self._stream, TIME_BASE
        try:
            self._video.mux(packet)
        except OSError as error:
            self._video_error = OSError(error.errno, error.strerror, self.directory / VIDEO_NAME)
        except av.FFmpegError:  # a damaged frame
            pass
