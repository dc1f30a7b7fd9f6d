"""Shows a driven camera's video and state, and starts the tracker on a dragged box."""

from collections import deque

from imgui_bundle import imgui

from vptz.app.gui.shell.standalone_window import StandaloneWindow
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.draw_area import DrawArea, fit_rect, get_available_rect
from vptz.app.gui.widgets.textures import RenderTarget
from vptz.app.gui.widgets.theme import em, icons
from vptz.app.gui.widgets.view_canvas import format_pose
from vptz.core.driving.driver import DriveStep
from vptz.core.driving.frame_buffer import FrameScaler, StreamFrame, fit_size
from vptz.core.driving.session import DriveSession
from vptz.core.geometry import Box, Point
from vptz.core.interfaces import Command, Velocity

WINDOW_SIZE = 1240, 620
MAX_TEXTURE_SIZE = 1920, 1080
FRAME_INTERVAL = 1 / 30  # seconds
SIDEBAR_WIDTH = 21  # em
MIN_BOX_SIDE = 4  # stream pixels
RATE_STEP_COUNT, VISIBLE_NOTE_COUNT = 30, 20
_STATE_STYLES = {
    "idle": ("Stopped", theme.MUTED),
    "tracking": ("Tracking", theme.GROUND_TRUTH),
    "lost": ("Target lost", theme.WARNING),
    "interrupted": ("Interrupted", theme.ERROR),
}


def run_drive_window(session: DriveSession) -> None:
    DriveWindow(session).run_task(session.run_loop, session.is_ending.set)


class DriveWindow(StandaloneWindow):
    def __init__(self, session: DriveSession) -> None:
        super().__init__(f"{session.options.address} – vptz drive", WINDOW_SIZE, FRAME_INTERVAL)
        self._session, self._driver = session, session.driver
        self._render_target, self._scaler = RenderTarget(), FrameScaler("rgba")
        self._drag_start: Point | None = None
        self._recent_steps: deque[DriveStep] = deque(maxlen=RATE_STEP_COUNT)
        session.on_step = self._recent_steps.append

    def draw_window(self) -> None:
        if any(map(imgui.is_key_pressed, (imgui.Key.escape, imgui.Key.space))):
            self._drag_start = None
            self._driver.stop_tracking()
        imgui.begin_child("main", (-em(SIDEBAR_WIDTH), 0))
        self._draw_video()
        imgui.end_child()
        imgui.same_line(spacing=em())
        imgui.begin_child("sidebar")
        self._draw_status()
        self._draw_notes()
        imgui.end_child()

    def _draw_video(self) -> None:
        driver, render_target = self._driver, self._render_target
        frame, (width, height) = driver.connection.frames.latest, driver.stream_size
        assert frame
        if render_target.content_key != frame.number:
            rgba = self._scaler.convert_frame(frame, fit_size((width, height), MAX_TEXTURE_SIZE))
            self.texture_renderer.upload_pixels(render_target, rgba)
            render_target.content_key = frame.number
        region = Box(0, 0, width, height)
        area = DrawArea("view", fit_rect(get_available_rect(), width / height), region)
        with area.clip_drawing():
            area.draw_image(render_target)
            area.draw_crosshair(region.centre, theme.apply_alpha(theme.WHITE, 0.7))
            if (step := driver.latest_step) and step.output.box:
                area.draw_box(step.output.box, theme.get_run_colour(0), weight=2)
            if pose := driver.get_pose(frame):
                area.draw_caption((0, 1), format_pose(pose))
            if driver.interruption:
                area.draw_caption((0.5, 0), driver.interruption, theme.ERROR)
            elif driver.state == "idle" and not self._drag_start:
                area.draw_caption((0.5, 0), "Drag a box around the target")
            self._handle_drag(area, frame)

    def _handle_drag(self, area: DrawArea, frame: StreamFrame) -> None:
        x, y = (min(max(area.mouse[i], 0), area.region[2 + i]) for i in (0, 1))
        if area.is_pressed:
            self._drag_start = x, y
        if not self._drag_start:
            return
        start_x, start_y = self._drag_start
        box = Box(min(x, start_x), min(y, start_y), abs(x - start_x), abs(y - start_y))
        if area.is_dragged:
            self._driver.stop_tracking()  # so that the image does not move under the box
            area.draw_box(box, theme.ACCENT_TEXT, weight=2)
        if area.is_released:
            self._drag_start = None
            if min(box.w, box.h) >= MIN_BOX_SIDE:
                self._driver.start_tracking(box, frame)

    def _draw_status(self) -> None:
        driver, options = self._driver, self._session.options
        if controls.draw_primary_button(f"{icons.ICON_FA_STOP}  Stop", -1):
            driver.stop_tracking()
        controls.set_tooltip("Stop the tracker and the motors (Space or Escape)")
        controls.draw_heading("Tracking")
        label, colour = _STATE_STYLES[driver.state]
        _draw_field("State", label, colour)
        _draw_field("Tracker", options.pipeline.tracker.label)
        _draw_field("Controller", options.pipeline.controller_label)
        steps, step = self._recent_steps.copy(), driver.latest_step
        duration = steps[-1].now - steps[0].now if step and steps else 0
        _draw_field("Step rate", f"{(len(steps) - 1) / duration:.0f} per s" if duration else "–")
        _draw_field("Processing", f"{step.output.processing_time * 1000:.0f} ms" if step else "–")
        _draw_field("Confidence", f"{step.output.confidence:.2f}" if step else "–")
        _draw_field("Command", _format_command(step.output.command if step else None))
        controls.draw_heading("Camera")
        _draw_field("Address", str(options.address))
        _draw_field("Profile", options.profile.name)
        _draw_field("Stream", "{}×{}".format(*driver.stream_size))
        if options.output_directory:
            _draw_field("Recording to", str(options.output_directory))

    def _draw_notes(self) -> None:
        controls.draw_heading("Notes, newest first")
        notes = self._session.notes[-VISIBLE_NOTE_COUNT:]
        for seconds, text in reversed(notes):
            controls.draw_text(theme.WARNING, f"{seconds:.0f} s: {text}", wrap=True)
        if not notes:
            controls.draw_hint("No camera fault or interruption so far.")


def _draw_field(label: str, text: str, colour: theme.Colour = theme.TEXT) -> None:
    controls.draw_text(theme.MUTED, label)
    imgui.same_line(em(controls.LABEL_WIDTH))
    controls.draw_text(colour, text, wrap=True)


def _format_command(command: Command | None) -> str:
    if isinstance(command, Velocity):
        return f"pan {command.pan_rate:+z.1f}, tilt {command.tilt_rate:+z.1f} °/s"
    return f"pan {command[0]:z.1f}°, tilt {command[1]:z.1f}°" if command else "–"
