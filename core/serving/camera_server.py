"""A network camera: the simulated motors, the video pipeline and the protocol servers."""

import asyncio
import errno
import math
import os
import socket
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any, NamedTuple, Self

from vptz.core.camera.device import AxisPositions, DeviceError
from vptz.core.camera.simulated_device import SimulatedDevice
from vptz.core.errors import InputError
from vptz.core.geometry import Camera
from vptz.core.network.access import format_address
from vptz.core.network.onvif.discovery import DiscoveryServer
from vptz.core.network.onvif.server import OnvifServer
from vptz.core.network.rtsp.server import RtspServer
from vptz.core.network.server_context import HOME_PRESET_TOKEN, Preset, ServerContext
from vptz.core.network.visca.server import ViscaServer
from vptz.core.results.command_log import LoggedCommand
from vptz.core.scenario import Scenario
from vptz.core.serving.activity import RECENT_COMMAND_COUNT, ActivityLog
from vptz.core.serving.frame_pipeline import FramePipeline
from vptz.core.serving.options import ServeOptions
from vptz.core.serving.playback import Playback, choose_stream_fps

POLL_INTERVAL = 0.05  # seconds
CLIENT_REACTION_TIME = 0.5  # seconds from the arrival of a frame to the last command that it causes


class ServerUrls(NamedTuple):
    onvif: str
    rtsp: str
    visca: str | None
    visca_udp: str | None


class CameraServer:
    """Serves `playback` from `camera` on background threads, while used as a context manager."""

    urls: ServerUrls

    def __init__(
        self,
        options: ServeOptions,
        playback: Playback,
        camera: Camera,
        log_capacity: int = RECENT_COMMAND_COUNT,
    ) -> None:
        self.options = options
        self.activity = ActivityLog(log_capacity)
        self.device = SimulatedDevice(
            options.profile, camera, seed=options.seed, on_command=self.activity.add_motion
        )
        fps = options.stream_fps or choose_stream_fps(playback.scenario.frame_source.timestamps)
        self.pipeline = FramePipeline(options, fps, self.device, playback)
        # "localhost" has two addresses, and port 0 would select another port for each.
        host = "127.0.0.1" if options.host.lower() == "localhost" else options.host.strip("[]")
        self._context = ServerContext(
            self.device,
            options.size,
            fps,
            host,
            options.credentials,
            options.quirks,
            on_event=self.activity.add_event,
        )
        self._set_home_preset(camera)
        self.play_count = 0  # of RTSP PLAY requests
        self._rtsp = RtspServer(
            self._context, self._count_play, self.pipeline.encoder.request_keyframe
        )
        self._error: Exception | None = None
        self.is_stopped = False  # not an Event, whose lock a signal handler could deadlock on
        self._exit_stack = ExitStack()

    @classmethod
    def create_looping(cls, options: ServeOptions, scenario: Scenario) -> Self:
        """Create a camera that starts at pan 0 and tilt 0, fully zoomed out, on looping footage."""
        profile = options.profile
        camera = profile.clamp_pose(Camera(0, 0, profile.fov_limits[1], *options.size), (0, 0))
        frames = range(len(scenario.frame_source.timestamps))
        return cls(options, Playback(scenario, frames, is_looping=True), camera)

    @property
    def viewer_addresses(self) -> list[str]:
        return self._rtsp.client_addresses

    def __enter__(self) -> Self:
        with self._exit_stack:
            self._start_event_loop()
            self.urls = self._start_protocols()
            self._exit_stack.callback(self.pipeline.close)
            self.pipeline.start(self._rtsp, self._loop, self._stop_with_error)
            if self.pipeline.playback.is_looping:
                self.start_playback()
            self._exit_stack = self._exit_stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.request_stop()
        self._exit_stack.close()

    def request_stop(self) -> None:
        """Make `wait_until` return. It may be called from any thread or signal handler."""
        self.is_stopped = True

    def wait_until(self, condition: Callable[[], object] = lambda: False) -> bool:
        """Return True once `condition` holds, or False on a stop. Raises the pipeline's error."""
        while not self.is_stopped:
            if condition():
                return True
            time.sleep(POLL_INTERVAL)
        if self._error:
            raise self._error
        return False

    def start_playback(self, delay: float = 0.0) -> Playback:
        """Start the footage with the first exposure that is at least `delay` seconds from now."""
        pipeline = self.pipeline
        start_time = (
            pipeline.get_next_exposure_time() + math.ceil(delay * pipeline.fps) / pipeline.fps
        )
        pipeline.playback = replace(pipeline.playback, start_time=start_time)
        return pipeline.playback

    def reset_scene(self, playback: Playback, camera: Camera) -> None:
        """Change the footage and the pose, which becomes `home`, and restart the command log."""

        async def reset_between_requests() -> None:
            self.activity.clear_commands()
            self.device.reset(camera)
            self._set_home_preset(camera)
            self.pipeline.playback = playback

        # Otherwise a command for the previous scene would move the camera off the new target.
        self.pipeline.is_paused = True
        reset_time = time.monotonic() + self.options.profile.video_latency + CLIENT_REACTION_TIME
        self.wait_until(lambda: time.monotonic() >= reset_time)
        self._run_coroutine(reset_between_requests())
        with suppress(DeviceError):  # the run will count an undecodable frame as dropped
            self.pipeline.wait_for_frame()  # so that the decoder's seek precedes the playback
        self.pipeline.is_paused = False

    def list_commands(self) -> list[LoggedCommand]:
        """Return the command log, once the event loop has run the callbacks that are due."""

        async def list_between_requests() -> list[LoggedCommand]:
            return self.activity.list_commands()

        return self._run_coroutine(list_between_requests())

    def _set_home_preset(self, camera: Camera) -> None:
        position = AxisPositions(camera.pan, camera.tilt, 0.0)
        self._context.presets[HOME_PRESET_TOKEN] = Preset("home", position)

    def _count_play(self) -> None:
        self.play_count += 1

    def _stop_with_error(self, error: Exception) -> None:
        self._error = error
        self.request_stop()

    def _start_event_loop(self) -> None:
        # Windows' default loop cannot send on a datagram socket that is passed in connected.
        self._loop = loop = asyncio.SelectorEventLoop()
        thread = threading.Thread(target=loop.run_forever, name="vptz-network", daemon=True)
        thread.start()
        self._exit_stack.callback(loop.close)
        self._exit_stack.callback(thread.join)
        self._exit_stack.callback(loop.call_soon_threadsafe, loop.stop)
        self._close_on_exit(loop.shutdown_default_executor)

    def _start_protocols(self) -> ServerUrls:
        options, context = self.options, self._context

        def format_url(scheme: str, port: int, host: str = context.host) -> str:
            return f"{scheme}://{format_address(host, port)}"

        def get_stream_url(host: str) -> str:
            return f"{format_url('rtsp', rtsp_port, host)}/stream"

        onvif = OnvifServer(context, get_stream_url, self.pipeline.encode_snapshot)
        visca = ViscaServer(context)
        for close in (self._rtsp.close, onvif.close, visca.close):
            self._close_on_exit(close)
        rtsp_port = self._open_port("rtsp_port", self._rtsp.start)
        onvif_port = self._open_port("onvif_port", onvif.start)
        visca_url = visca_udp_url = None
        if options.visca_port is not None:
            visca_url = format_url("visca", self._open_port("visca_port", visca.start_tcp))
        if options.visca_udp_port is not None:
            visca_udp_url = format_url(
                "visca+udp", self._open_port("visca_udp_port", visca.start_udp)
            )
        if options.discovery:
            discovery = DiscoveryServer(context, onvif_port)
            self._close_on_exit(discovery.close)
            try:
                self._run_coroutine(discovery.start())
            except OSError as error:
                raise InputError(
                    f"cannot start WS-Discovery on {context.host}: {error.strerror}; omit "
                    "`discovery`"
                ) from None
        onvif_url = f"{format_url('http', onvif_port)}/onvif/device_service"
        return ServerUrls(onvif_url, get_stream_url(context.host), visca_url, visca_udp_url)

    def _open_port(self, option_name: str, start: Callable[[int], Coroutine[Any, Any, int]]) -> int:
        port, host = getattr(self.options, option_name), self._context.host
        try:
            return self._run_coroutine(start(port))
        except (OSError, UnicodeError) as error:
            code = None if isinstance(error, socket.gaierror) else getattr(error, "errno", None)
            if code in (None, errno.EADDRNOTAVAIL):
                raise InputError(
                    f"cannot listen on {host}; set `host` to an address of this machine"
                ) from None
            # os.strerror does not know the codes of Windows sockets.
            cause = "the port is in use" if code == errno.EADDRINUSE else os.strerror(code)
            raise InputError(
                f"cannot listen on {format_address(host, port)}: {cause}; choose "
                f"another `{option_name}`, or 0 for a free port"
            ) from None

    def _close_on_exit(self, close: Callable[[], Coroutine[Any, Any, None]]) -> None:
        self._exit_stack.callback(lambda: self._run_coroutine(close()))

    def _run_coroutine(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()
