"""Create the window and its OpenGL context, run the main loop, and pace its frames."""

import locale
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import cast

from imgui_bundle import glfw_utils, hello_imgui, imgui, implot

# imgui_bundle is imported first, so that glfw loads the same shared library.
# isort: split
import glfw
import moderngl

from vptz.app.gui.model.preferences import get_config_directory
from vptz.app.gui.shell.bars import draw_menu_bar, draw_status_bar
from vptz.app.gui.shell.bindings import (
    dispatch_mouse_button,
    dispatch_shortcuts,
    has_pending_input,
    is_repeating_key_down,
)
from vptz.app.gui.shell.context import GuiContext, handle_draw_errors, handle_errors
from vptz.app.gui.shell.dialogs import request_quit
from vptz.app.gui.shell.layout import (
    LAYOUT_SETUP_FRAMES,
    create_docking_params,
    scale_docks,
    show_first_tabs,
    show_pending_panel,
)
from vptz.app.gui.widgets import theme
from vptz.core.errors import InputError
from vptz.core.rendering.context import INSTALL_HINT, configure_software_renderer
from vptz.core.scenario import SourceSpec

REDRAW_TIME_AFTER_INPUT = 0.7  # seconds; lets tooltips appear
REDRAW_FRAMES_AFTER_CHANGE = 5  # lets layouts converge
IDLE_POLL_INTERVAL = 0.2
FRAME_INTERVAL = 1 / 60
THROTTLED_FRAME_INTERVAL = 1 / 15  # leaves CPU time to a running job or seek
MAX_FRAME_INTERVAL = 0.2  # seconds, while run steps lag behind the clock
MAX_INTERACTIVE_FRAME_INTERVAL = 0.06
CATCH_UP_POLL_INTERVAL = 0.002


def check_display() -> None:
    """Raise InputError without a display or OpenGL 3.3. hello_imgui would abort the process."""
    glfw.ERROR_REPORTING = "ignore"
    if not glfw.init():
        raise InputError(
            "no display is available; run on a desktop, or use the headless `vptz evaluate`"
        )
    glfw.window_hint(glfw.VISIBLE, False)
    glfw.window_hint(glfw.CONTEXT_VERSION_MAJOR, 3)
    glfw.window_hint(glfw.CONTEXT_VERSION_MINOR, 3)
    glfw.window_hint(glfw.OPENGL_PROFILE, glfw.OPENGL_CORE_PROFILE)
    glfw.window_hint(glfw.OPENGL_FORWARD_COMPAT, True)
    probe = glfw.create_window(1, 1, "vptz", None, None)
    if not probe:
        raise InputError(f"the display does not support OpenGL 3.3; {INSTALL_HINT}")
    glfw.destroy_window(probe)
    glfw.default_window_hints()


def get_window_context() -> moderngl.Context:
    moderngl.init_context(_GlfwLoader())
    return moderngl.get_context()


class _GlfwLoader:
    """A moderngl loader that uses GLFW, which keeps the context current itself."""

    def load_opengl_function(self, name: str) -> int:
        return cast(int, glfw.get_proc_address(name) or 0)

    def __enter__(self) -> None: ...

    def __exit__(self, *_: object) -> None: ...

    def release(self) -> None: ...


def run_window(app: GuiContext, size: tuple[int, int] = (1600, 900)) -> None:
    """Block until the window closes. `size` applies to the first launch only."""
    configure_software_renderer()
    try:
        hello_imgui.run(_MainLoop(app).create_params(size))
    finally:
        for close in app.close_callbacks:
            close()
        app.session.close()


class _MainLoop:
    def __init__(self, app: GuiContext) -> None:
        self.app = app
        self.pacer = FramePacer(app)
        self.title, self.size = "", (0.0, 0.0)

    def create_params(self, size: tuple[int, int]) -> hello_imgui.RunnerParams:
        params = hello_imgui.RunnerParams()
        params.app_window_params.window_title = "vptz"
        params.app_window_params.window_geometry.size = size
        params.app_window_params.restore_previous_geometry = True
        params.renderer_backend_options.open_gl_options.anti_aliasing_samples = 0
        params.fps_idling.enable_idling = False  # it still redraws; FramePacer does not
        params.docking_params = create_docking_params(self.app)
        self._configure_layout_file(params)

        window_params = params.imgui_window_params
        window_types = hello_imgui.DefaultImGuiWindowType
        window_params.default_imgui_window_type = window_types.provide_full_screen_dock_space
        window_params.show_menu_bar = True
        window_params.show_menu_app = window_params.show_menu_view = False
        window_params.remember_theme = False
        window_params.background_color = imgui.ImVec4(*theme.PANEL)

        callbacks = params.callbacks
        callbacks.load_additional_fonts = theme.load_fonts
        callbacks.post_init = self.start
        callbacks.pre_new_frame = self.update
        callbacks.show_menus = partial(self.draw_bar, draw_menu_bar)
        callbacks.show_gui = self.draw_popups
        callbacks.before_imgui_render = self.submit_tracker_steps
        callbacks.before_swap = self.run_post_draw_callbacks
        callbacks.after_swap = self.pacer.wait_for_next_frame
        callbacks.confirm_exit = self.handle_close_button
        callbacks.before_exit = implot.destroy_context
        toolbar_options = hello_imgui.EdgeToolbarOptions(2.0, (0.5, 0.2), theme.BACKGROUND)
        bottom = hello_imgui.EdgeToolbarType.bottom
        callbacks.add_edge_toolbar(bottom, partial(self.draw_bar, draw_status_bar), toolbar_options)
        return params

    def start(self) -> None:
        implot.create_context()
        io = imgui.get_io()
        io.config_flags &= ~imgui.ConfigFlags_.nav_enable_keyboard  # the arrows move the camera
        self.app.texture_renderer.attach_context(get_window_context())
        self.app.session.player.renderer = self.app.texture_renderer.renderer
        window = glfw_utils.glfw_window_hello_imgui()
        glfw.set_window_refresh_callback(window, self.pacer.handle_expose)
        glfw.set_mouse_button_callback(window, dispatch_mouse_button)
        glfw.set_drop_callback(window, self.handle_drop)  # type: ignore[arg-type]  # its stub is wrong

    def handle_close_button(self) -> bool:
        """Handle the window's close button like File > Quit."""
        self.app.post_draw_callbacks.append(partial(request_quit, self.app))
        return False

    def handle_drop(self, _window: object, paths: list[str]) -> None:
        """Defer opening until after the next frame, because this runs inside a GLFW callback."""
        self.app.post_draw_callbacks.append(partial(self.app.open_source, SourceSpec(paths[0])))

    def update(self) -> None:
        session = self.app.session
        if imgui.get_frame_count() <= LAYOUT_SETUP_FRAMES:  # hello_imgui resets the style
            theme.apply_style()
        self.pacer.begin_frame()
        self.app.texture_renderer.context.screen.use()  # offscreen passes unbind it
        show_pending_panel(self.app)
        self._handle_resize()
        imgui.get_style().font_scale_main = session.preferences.text_scale
        title = f"{session.scenario.name} – vptz" if session.scenario else "vptz"
        if title != self.title:
            self.title = title
            with handle_errors(self.app):
                glfw.set_window_title(glfw_utils.glfw_window_hello_imgui(), title)

    def draw_popups(self) -> None:
        app = self.app
        with handle_draw_errors(app):
            dispatch_shortcuts(app)
            app.path_dialog.draw_dialog(app.session.notifier)
        for draw in app.popups:
            with handle_draw_errors(app):
                draw()

    def draw_bar(self, draw: Callable[[GuiContext], None]) -> None:
        with handle_draw_errors(self.app):
            draw(self.app)

    def submit_tracker_steps(self) -> None:
        """Submit steps again before rendering, so that trackers run concurrently with it."""
        with handle_errors(self.app):
            self.app.session.player.submit_upcoming_steps()
        self.app.texture_renderer.context.screen.use()

    def run_post_draw_callbacks(self) -> None:
        callbacks, self.app.post_draw_callbacks = self.app.post_draw_callbacks, []
        for callback in callbacks:
            with handle_errors(self.app):
                callback()

    def _handle_resize(self) -> None:
        (old_width, old_height), (width, height) = self.size, imgui.get_io().display_size
        if min(width, height) > 0 and (width, height) != self.size:  # 0 while minimised
            self.size = width, height
            if old_width and imgui.get_frame_count() > LAYOUT_SETUP_FRAMES:
                scale_docks(self.app, width / old_width, height / old_height)

    def _configure_layout_file(self, params: hello_imgui.RunnerParams) -> None:
        path = get_config_directory() / "layout.ini"
        with suppress(OSError):  # the layout is then not persisted
            path.parent.mkdir(parents=True, exist_ok=True)
        if sys.platform == "win32" and not str(path).isascii():
            locale.setlocale(locale.LC_CTYPE, ".UTF8")  # hello_imgui passes UTF-8 paths to fopen
        params.ini_folder_type = hello_imgui.IniFolderType.absolute_path
        params.ini_filename = str(path)
        params.ini_disable = not path.parent.is_dir()
        if not path.exists():
            show_first_tabs(self.app)


class FramePacer:
    def __init__(self, app: GuiContext) -> None:
        self.app, self.session = app, app.session
        self._frame_start_time = self._last_update_time = self._last_input_time = time.monotonic()
        self._remaining_redraws = REDRAW_FRAMES_AFTER_CHANGE
        self._is_exposed = False

    def handle_expose(self, _window: object) -> None:
        """Record that the window system requested a redraw."""
        self._is_exposed = True

    def begin_frame(self) -> None:
        self._frame_start_time = time.monotonic()
        if has_pending_input():
            self._last_input_time = self._frame_start_time
            self._remaining_redraws = REDRAW_FRAMES_AFTER_CHANGE
        self._update_session()

    def wait_for_next_frame(self) -> None:
        """Block until a redraw is needed."""
        app, session = self.app, self.session
        self._remaining_redraws -= 1
        is_input_held = (
            imgui.is_any_mouse_down()
            or imgui.get_io().want_text_input
            or is_repeating_key_down(app)
        )
        time_since_input = time.monotonic() - self._last_input_time
        has_recent_input = time_since_input < REDRAW_TIME_AFTER_INPUT
        if session.is_busy or self._has_pending_work:
            self._remaining_redraws = REDRAW_FRAMES_AFTER_CHANGE
        if not self._has_pending_work:
            self._wait_for_steps(is_interactive=has_recent_input or is_input_held)
        if self._remaining_redraws > 0 or has_recent_input or is_input_held:
            is_waiting = (
                session.is_busy
                and time_since_input > THROTTLED_FRAME_INTERVAL
                and not is_input_held
            )
            is_throttled = not session.player.is_running and (
                is_waiting or self._remaining_redraws <= 0
            )
            self._wait_until(
                self._frame_start_time
                + (THROTTLED_FRAME_INTERVAL if is_throttled else FRAME_INTERVAL)
            )
        else:
            self._wait_while_idle()

    @property
    def _has_pending_work(self) -> bool:
        return bool(self.session.pending_panels or self.app.post_draw_callbacks)

    def _wait_for_steps(self, is_interactive: bool) -> None:
        """Postpone drawing while the run steps lag behind the clock."""
        while True:
            max_interval = (
                MAX_INTERACTIVE_FRAME_INTERVAL
                if is_interactive or has_pending_input()
                else MAX_FRAME_INTERVAL
            )
            if time.monotonic() - self._frame_start_time >= min(
                self.session.player.lag, max_interval
            ):
                return
            self._update_session()
            glfw.wait_events_timeout(CATCH_UP_POLL_INTERVAL)

    def _wait_while_idle(self) -> None:
        window = glfw_utils.glfw_window_hello_imgui()
        size, self._is_exposed = glfw.get_framebuffer_size(window), False
        while not (self._update_features() or self.session.is_busy or self._has_pending_work):
            glfw.wait_events_timeout(IDLE_POLL_INTERVAL)
            has_changed = self._is_exposed or glfw.get_framebuffer_size(window) != size
            if has_changed or has_pending_input() or glfw.window_should_close(window):
                break
        self._last_update_time = time.monotonic()
        self._remaining_redraws = REDRAW_FRAMES_AFTER_CHANGE

    def _wait_until(self, deadline: float) -> None:
        """Input ends the wait early, but not before FRAME_INTERVAL has elapsed."""
        time.sleep(max(0.0, self._frame_start_time + FRAME_INTERVAL - time.monotonic()))
        if (duration := deadline - time.monotonic()) > 0 and not has_pending_input():
            glfw.wait_events_timeout(duration)

    def _update_session(self) -> None:
        now = time.monotonic()
        duration, self._last_update_time = now - self._last_update_time, now
        with handle_errors(self.app):
            self.session.update(duration)
        self._update_features()

    def _update_features(self) -> bool:
        needs_redraw = False
        for update in self.app.update_callbacks:
            with handle_errors(self.app):
                needs_redraw |= update()
        if needs_redraw:
            self._remaining_redraws = REDRAW_FRAMES_AFTER_CHANGE
        return needs_redraw
