"""Shows a network camera's view, its clients, and each command as it arrives."""

import time
from collections.abc import Callable

import cv2
from imgui_bundle import imgui

from vptz.app.gui.shell.standalone_window import StandaloneWindow
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.draw_area import fit_rect, get_available_rect
from vptz.app.gui.widgets.textures import RenderTarget
from vptz.app.gui.widgets.theme import em
from vptz.app.gui.widgets.view_canvas import ViewCanvas, format_pose
from vptz.core.serving.activity import RECENT_COMMAND_COUNT
from vptz.core.serving.camera_server import CameraServer
from vptz.core.text_format import format_count

WINDOW_SIZE = (1180, 720)
FRAME_INTERVAL = 1 / 15  # seconds; leaves CPU time to the stream
SIDEBAR_WIDTH, COMMAND_LIST_HEIGHT = 24, 13  # em
HIGHLIGHT_DURATION = 1.0  # seconds for which a new command or an active client is highlighted


def run_server_window(
    server: CameraServer, serve: Callable[[], object], get_title: Callable[[], str]
) -> None:
    """Call `serve` on another thread, and show `server` until it returns or the window closes."""
    server.pipeline.has_preview = True
    ServerWindow(server, get_title).run_task(serve, server.request_stop)


class ServerWindow(StandaloneWindow):
    def __init__(self, server: CameraServer, get_title: Callable[[], str]) -> None:
        super().__init__("vptz serve", WINDOW_SIZE, FRAME_INTERVAL)
        self.server, self._get_title = server, get_title
        self._render_target = RenderTarget()
        self._start_time = time.monotonic()

    def draw_window(self) -> None:
        imgui.begin_child("main", (-em(SIDEBAR_WIDTH), 0))
        imgui.begin_child("view", (0, -em(COMMAND_LIST_HEIGHT)))
        self._draw_view()
        imgui.end_child()
        self._draw_commands()
        imgui.end_child()
        imgui.same_line(spacing=em())
        imgui.begin_child("sidebar")
        self._draw_stream()
        self._draw_clients()
        imgui.end_child()

    def _draw_view(self) -> None:
        pipeline, render_target = self.server.pipeline, self._render_target
        frame = pipeline.latest_frame
        assert frame
        if render_target.content_key != frame.exposure_time:
            rgba = cv2.cvtColor(frame.planes, cv2.COLOR_YUV2RGBA_I420)
            self.texture_renderer.upload_pixels(render_target, rgba)
            render_target.content_key = frame.exposure_time
        camera = frame.camera
        rect = fit_rect(get_available_rect(), camera.width / camera.height)
        canvas = ViewCanvas("view", rect, camera, frame.frame)
        with canvas.clip_drawing():
            canvas.draw_image(render_target)
            canvas.draw_crosshair(camera.centre, theme.apply_alpha(theme.WHITE, 0.7))
            canvas.draw_caption((0, 0), self._get_title())
            canvas.draw_caption((1, 0), f"frame {frame.frame}")
            canvas.draw_caption((0, 1), format_pose(camera))

    def _draw_stream(self) -> None:
        options, pipeline = self.server.options, self.server.pipeline
        controls.draw_heading("Addresses")
        for url in filter(None, self.server.urls):
            if imgui.selectable(controls.escape_label(url), False)[0]:
                imgui.set_clipboard_text(url)
            controls.set_tooltip("Click to copy")
        controls.draw_heading("Camera")
        imgui.text_wrapped(options.profile.name)
        imgui.text("{}×{} at {:.4g} fps".format(*options.size, pipeline.fps))
        latencies = options.profile.video_latency, options.profile.command_latency
        imgui.text("latency: video {:g} s, command {:g} s".format(*latencies))
        counts = pipeline.playback.counts
        colour = theme.WARNING if counts.late or counts.dropped else theme.TEXT
        controls.draw_text(colour, counts.format_summary())
        if options.quirks:
            controls.draw_text(theme.WARNING, f"quirks: {', '.join(sorted(options.quirks))}", True)

    def _draw_clients(self) -> None:
        controls.draw_heading("Viewers")
        for address in (addresses := self.server.viewer_addresses):
            imgui.text(address)
        if not addresses:
            controls.draw_hint("No client is playing the RTSP stream.")
        controls.draw_heading("Clients")
        if not (clients := self.server.activity.list_clients()):
            controls.draw_hint("No client has sent a request.")
        elif imgui.begin_table("clients", 3, imgui.TableFlags_.sizing_fixed_fit):
            for client in clients:
                request_count = format_count(client.request_count, "request")
                cells = client.protocol.upper(), client.host, request_count
                self._draw_row(cells, client.last_request_time)
            imgui.end_table()

    def _draw_commands(self) -> None:
        controls.draw_heading("Commands, newest first")
        if not (commands := self.server.activity.list_commands(RECENT_COMMAND_COUNT)[::-1]):
            controls.draw_hint("None yet. Queries, such as GetStatus, are only counted.")
            return
        flags = imgui.TableFlags_.sizing_fixed_fit | imgui.TableFlags_.scroll_y
        if imgui.begin_table("commands", 5, flags):
            clipper = imgui.ListClipper()
            clipper.begin(len(commands))
            while clipper.step():
                for command in commands[clipper.display_start : clipper.display_end]:
                    elapsed = f"{command.time - self._start_time:z.2f} s"
                    self._draw_row((elapsed, command.protocol.upper(), *command[2:5]), command.time)
            imgui.end_table()

    def _draw_row(self, cells: tuple[str, ...], event_time: float) -> None:
        is_recent = time.monotonic() - event_time < HIGHLIGHT_DURATION
        for cell in cells:
            imgui.table_next_column()
            controls.draw_text(theme.ACCENT_TEXT if is_recent else theme.TEXT, cell)
