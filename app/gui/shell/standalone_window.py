"""A window with no scenario, docks or menus, which shows a task that runs on another thread."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from imgui_bundle import hello_imgui, imgui, implot

from vptz.app.gui.shell.layout import LAYOUT_SETUP_FRAMES
from vptz.app.gui.shell.main_loop import get_window_context
from vptz.app.gui.widgets import theme
from vptz.app.gui.widgets.textures import TextureRenderer
from vptz.core.rendering.context import configure_software_renderer


class StandaloneWindow:
    def __init__(self, title: str, size: tuple[int, int], frame_interval: float) -> None:
        self.texture_renderer = TextureRenderer()
        self._title, self._size, self._frame_interval = title, size, frame_interval
        self._frame_start_time = time.monotonic()

    def draw_window(self) -> None:
        raise NotImplementedError

    def run_task(self, task: Callable[[], object], stop_task: Callable[[], object]) -> None:
        """Block until `task` ends or the window closes, and raise the task's exception."""
        configure_software_renderer()
        with ThreadPoolExecutor(1) as executor:
            self._result = executor.submit(task)
            try:
                hello_imgui.run(self._create_params())
            finally:
                stop_task()
        self._result.result()

    def _create_params(self) -> hello_imgui.RunnerParams:
        params = hello_imgui.RunnerParams()
        params.app_window_params.window_title = self._title
        params.app_window_params.window_geometry.size = self._size
        params.renderer_backend_options.open_gl_options.anti_aliasing_samples = 0
        params.fps_idling.enable_idling = False
        params.ini_disable = True
        params.imgui_window_params.remember_theme = False
        callbacks = params.callbacks
        callbacks.load_additional_fonts = theme.load_fonts
        callbacks.post_init = self._initialize_context
        callbacks.pre_new_frame = self._begin_frame
        callbacks.show_gui = self.draw_window
        callbacks.after_swap = self._wait_for_next_frame
        callbacks.before_exit = implot.destroy_context
        return params

    def _initialize_context(self) -> None:
        implot.create_context()  # the theme styles plots too
        self.texture_renderer.context = get_window_context()

    def _begin_frame(self) -> None:
        self._frame_start_time = time.monotonic()
        if imgui.get_frame_count() <= LAYOUT_SETUP_FRAMES:  # hello_imgui resets the style
            theme.apply_style()
        if self._result.done():
            hello_imgui.get_runner_params().app_shall_exit = True

    def _wait_for_next_frame(self) -> None:
        time.sleep(max(self._frame_start_time + self._frame_interval - time.monotonic(), 0))
