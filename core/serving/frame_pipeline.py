"""The real-time video path: decode, render and encode, on one thread that owns OpenGL."""

import asyncio
import math
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from vptz.core.camera.device import DeviceError
from vptz.core.camera.simulated_device import SimulatedDevice
from vptz.core.errors import FrameError
from vptz.core.geometry import Camera
from vptz.core.interfaces import ViewRequest
from vptz.core.network.rtsp.encoder import H264Encoder
from vptz.core.network.rtsp.server import RtspServer
from vptz.core.rendering.renderer import Renderer
from vptz.core.rendering.view_source import ViewSource
from vptz.core.serving.options import ServeOptions
from vptz.core.serving.playback import FrameCounts, Playback
from vptz.core.video.frame_reader import DEFAULT_BUDGET_BYTES, FrameReader

CLIENT_DELAY = 0.005  # seconds that a client on this machine needs to receive and decode a frame
SNAPSHOT_TIMEOUT = 10.0  # seconds
CACHED_FRAME_BYTES_PER_PIXEL = 16 * 1.5  # 16 frames of YUV 4:2:0


class RenderedFrame(NamedTuple):
    exposure_time: float  # of `time.monotonic`
    frame: int  # in the footage
    camera: Camera
    planes: np.ndarray  # I420


class FramePipeline:
    """Exposes a frame every 1 / `fps` seconds, and publishes it after the profile's video latency.

    With no viewer, snapshot or preview, it only keeps the decoder at the current frame.
    """

    def __init__(
        self, options: ServeOptions, fps: float, device: SimulatedDevice, playback: Playback
    ) -> None:
        self.fps = fps
        self.playback = playback  # may be replaced at any time
        self.processed_time = -math.inf  # every exposure before it has been encoded or dropped
        self.renderer_name = ""
        self.latest_frame: RenderedFrame | None = None
        self.has_preview = False  # if true, `latest_frame` is updated even with no viewer
        self.is_paused = False  # if true, viewers receive no frames
        self.encoder = H264Encoder(options.size, fps)
        self._options, self._device = options, device
        self._random = random.Random(options.seed + 1)
        self._view_buffer = np.empty((*options.size[::-1], 4), np.uint8)
        self._rendered_view: tuple[ViewSource, ViewRequest] | None = None  # of `latest_frame`
        self._condition = threading.Condition()
        self._snapshot_count = 0  # of waiting requests
        self._release_time = -math.inf
        self._needs_keyframe = True  # no viewer received the previous frame
        self._stop_event = threading.Event()
        self._epoch = time.monotonic()
        self._thread: threading.Thread | None = None

    def start(
        self,
        rtsp: RtspServer,
        loop: asyncio.AbstractEventLoop,
        on_error: Callable[[Exception], None],
    ) -> None:
        """Return after the first frame, or raise its error. Later errors go to `on_error`."""
        self._rtsp, self._loop = rtsp, loop
        first_frame: Future[None] = Future()

        def run_thread() -> None:
            try:
                with Renderer() as renderer:
                    self.renderer_name = renderer.name
                    while not self._stop_event.is_set():
                        self._stream_scenario(renderer, first_frame)
            except Exception as error:
                (on_error if first_frame.done() else first_frame.set_exception)(error)

        self._thread = threading.Thread(target=run_thread, name="vptz-video", daemon=True)
        self._thread.start()
        first_frame.result()

    def close(self) -> None:
        self._stop_event.set()
        with self._condition:
            self._condition.notify_all()
        if self._thread:
            self._thread.join()

    def get_next_exposure_time(self) -> float:
        return self._get_exposure_time(self._get_newest_index(time.monotonic()) + 1)

    def wait_for_frame(self, timeout: float = SNAPSHOT_TIMEOUT) -> RenderedFrame:
        """Return a frame that was exposed after this call. Raises DeviceError on a timeout."""
        request_time = time.monotonic()

        def has_new_frame() -> bool:
            return bool(self.latest_frame and self.latest_frame.exposure_time >= request_time)

        with self._condition:
            self._snapshot_count += 1
            self._condition.wait_for(lambda: has_new_frame() or self._stop_event.is_set(), timeout)
            self._snapshot_count -= 1
        if not (self.latest_frame and has_new_frame()):
            raise DeviceError("the camera produced no frame")
        return self.latest_frame

    def encode_snapshot(self) -> bytes:
        """Return a JPEG after the video latency, so that polling is no faster than the stream."""
        frame = self.wait_for_frame()
        jpeg = cv2.imencode(".jpg", cv2.cvtColor(frame.planes, cv2.COLOR_YUV2BGR_I420))[1]
        release_time = frame.exposure_time + self._options.profile.video_latency
        self._stop_event.wait(release_time - time.monotonic())
        return jpeg.tobytes()

    def _stream_scenario(self, renderer: Renderer, first_frame: Future[None]) -> None:
        """Stream until `playback` changes to another scenario."""
        scenario = self.playback.scenario
        source = scenario.frame_source
        budget = int(source.width * source.height * CACHED_FRAME_BYTES_PER_PIXEL)
        with FrameReader(source, min(budget, DEFAULT_BUDGET_BYTES)) as reader:
            view_source = ViewSource(reader.read_frame, scenario.projection, renderer)
            if not first_frame.done():
                # This compiles the shaders, and gives the RTSP server its parameter sets.
                frame = self._render_frame(view_source, self.playback, time.monotonic())
                encoded_frame = self.encoder.encode_yuv420p(frame.planes)
                self._rtsp.publish_frame(encoded_frame, frame.exposure_time)
                first_frame.set_result(None)
            index = self._get_newest_index(time.monotonic()) + 1
            while not self._stop_event.wait(self._get_exposure_time(index) - time.monotonic()):
                is_streaming = not self.is_paused  # read first: `playback` changes during a pause
                playback, exposure_time = self.playback, self._get_exposure_time(index)
                start_time = time.monotonic()
                if playback.scenario is not scenario:
                    return
                has_viewer = is_streaming and bool(self._rtsp.client_addresses)
                self._needs_keyframe |= not has_viewer
                if has_viewer or self.has_preview or self._snapshot_count:
                    self._process_frame(view_source, playback, exposure_time, has_viewer)
                else:
                    with suppress(FrameError):
                        reader.poll(playback.find_frame(exposure_time, self.fps))
                next_index = max(index + 1, self._find_oldest_timely_index(start_time))
                if self._rtsp.client_addresses:  # it and `playback` may have changed meanwhile
                    for skipped_time in map(self._get_exposure_time, range(index + 1, next_index)):
                        self.playback.get_counts(skipped_time).dropped += 1
                index, self.processed_time = next_index, self._get_exposure_time(next_index)

    def _find_oldest_timely_index(self, start_time: float) -> int:
        """Assume that the next frame takes as long as the one that began at `start_time`."""
        now = time.monotonic()
        duration = min(now - start_time, 2 / self.fps)  # a longer one is an outlier
        return self._get_newest_index(now - max(self._options.profile.video_latency - duration, 0))

    def _process_frame(
        self, view_source: ViewSource, playback: Playback, exposure_time: float, has_viewer: bool
    ) -> None:
        counts = playback.get_counts(exposure_time)
        try:
            frame = self._render_frame(view_source, playback, exposure_time)
        except FrameError:
            counts.dropped += has_viewer
            return
        if has_viewer:
            self._schedule_release(frame, counts)

    def _render_frame(
        self, view_source: ViewSource, playback: Playback, exposure_time: float
    ) -> RenderedFrame:
        request = ViewRequest(
            playback.find_frame(exposure_time, self.fps),
            self._device.get_camera(exposure_time),
            self._options.antialias,
            self._device.list_exposure_cameras(exposure_time),
        )
        if self.latest_frame and self._rendered_view == (view_source, request):
            planes = self.latest_frame.planes
        else:
            view_source.render_into(self._view_buffer, request)
            planes = cv2.cvtColor(self._view_buffer, cv2.COLOR_RGBA2YUV_I420)
            self._rendered_view = view_source, request
        frame = RenderedFrame(exposure_time, request.frame, request.camera, planes)
        with self._condition:
            self.latest_frame = frame
            self._condition.notify_all()
        return frame

    def _schedule_release(self, frame: RenderedFrame, counts: FrameCounts) -> None:
        encoded_frame = self.encoder.encode_yuv420p(frame.planes, self._needs_keyframe)
        self._needs_keyframe = False
        profile, exposure_time = self._options.profile, frame.exposure_time
        latency = max(self._random.gauss(profile.video_latency, profile.latency_jitter), 0.0)
        # Strictly increasing, because the event loop does not order timers with equal times.
        self._release_time = release_time = max(
            exposure_time + latency - CLIENT_DELAY, self._release_time + 1e-6
        )

        def release_frame() -> None:
            self._rtsp.publish_frame(encoded_frame, exposure_time)
            counts.sent += 1
            counts.late += time.monotonic() > release_time + 1 / self.fps

        self._loop.call_soon_threadsafe(self._loop.call_at, release_time, release_frame)

    def _get_exposure_time(self, index: int) -> float:
        return self._epoch + index / self.fps

    def _get_newest_index(self, time: float) -> int:
        return math.floor((time - self._epoch) * self.fps)
