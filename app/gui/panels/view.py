"""The View panel: the user's camera or the run views, a toolbar, and tracker errors."""

from imgui_bundle import imgui

from vptz.app.gui.debugger.inspector import draw_errors, get_errors
from vptz.app.gui.debugger.layers import assign_layer_colours
from vptz.app.gui.debugger.run_views import RunViewGrid
from vptz.app.gui.shell.bars import draw_job_progress
from vptz.app.gui.shell.bindings import draw_icon_buttons
from vptz.app.gui.shell.context import GuiContext, Panel
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.draw_area import fit_rect, get_available_rect
from vptz.app.gui.widgets.textures import RenderTarget, to_device_pixels
from vptz.app.gui.widgets.theme import em, icons
from vptz.app.gui.widgets.view_canvas import ViewCanvas, format_pose, handle_camera_input
from vptz.core.geometry import Box

MAX_ERROR_PANE_HEIGHT = 16  # em
MAX_ERROR_PANE_FRACTION = 0.4  # of the panel's height
TOOLBAR_ICONS = {
    "Free view": icons.ICON_FA_EYE,
    "Manual control": icons.ICON_FA_GAMEPAD,
    "Track from a drawn box": icons.ICON_FA_VECTOR_SQUARE,
    "Go to first failure": icons.ICON_FA_BUG,
    "Edit ground truth": icons.ICON_FA_PEN,
}


def register_view_panel(app: GuiContext) -> None:
    app.panels.append(Panel("View", "centre", ViewPanel(app).draw_panel, requires_scenario=False))


class ViewPanel:
    def __init__(self, app: GuiContext) -> None:
        self.app, self.session = app, app.session
        self._render_target, self._run_views = RenderTarget(), RunViewGrid(app)
        self._frame_cache: object = None

    def draw_panel(self) -> None:
        if self.session.scenario is None:
            self._draw_start_page()
        else:
            _draw_toolbar(self.app)
            bounds = get_available_rect()
            if errors := get_errors(self.app):
                error_height = min(em(MAX_ERROR_PANE_HEIGHT), bounds.h * MAX_ERROR_PANE_FRACTION)
                bounds = bounds._replace(h=bounds.h - error_height)
                imgui.set_cursor_screen_pos((bounds.x, bounds.y + bounds.h + em(0.3)))
                imgui.begin_child("errors", child_flags=imgui.ChildFlags_.borders)
                draw_errors(errors)
                imgui.end_child()
            if self.session.player.is_showing_runs:
                self._run_views.draw_grid(bounds)
            else:
                self._draw_free_view(bounds)
        self._run_views.release_hidden()

    def _draw_free_view(self, bounds: Box) -> None:
        session, camera = self.session, self.session.camera
        rect = fit_rect(bounds, camera.width / camera.height)
        size = to_device_pixels(rect.w, rect.h)
        frame_index, frame = session.player.get_displayed_frame()
        content_key = frame and (
            frame,
            session.projection,
            camera,
            size,
            session.run_options.antialias,
        )
        if frame and self._frame_cache is not session.player.frame_cache:
            # Upload now, and compile the shader in the next GUI frame, to split the stall.
            self._frame_cache = session.player.frame_cache
            session.player.renderer.upload_frame(frame, session.projection)
        elif content_key and content_key != self._render_target.content_key:
            self.app.texture_renderer.render_view(self._render_target, *content_key)
            self._render_target.content_key = content_key
        canvas = ViewCanvas("view", rect, camera, frame_index)
        with canvas.clip_drawing():
            canvas.draw_image(self._render_target)
            self._draw_targets(canvas)
            canvas.draw_crosshair(camera.centre, theme.apply_alpha(theme.WHITE, 0.7))
            canvas.draw_caption((0, 1), format_pose(camera))
            if frame_index != session.player.clock.frame:
                canvas.draw_caption(
                    (1, 1), f"decoding frame {session.player.clock.frame}", theme.WARNING
                )
            tool_results = [tool(canvas) for tool in self.app.tools]
        handle_camera_input(session, canvas, use_buttons=not any(tool_results))
        if session.runs.visible:
            imgui.set_cursor_screen_pos((rect.x + em(0.4), rect.y + em(0.4)))
            if controls.draw_primary_button("Show runs  (V)"):
                session.player.is_free_view = False

    def _draw_targets(self, canvas: ViewCanvas) -> None:
        assert self.session.scenario
        for sequence in self.session.scenario.sequences if self.session.show_ground_truth else ():
            target = sequence.get_target(canvas.frame)
            if box := target and target.project_box(canvas.camera):
                if sequence is self.session.sequence:
                    canvas.draw_box(box, theme.GROUND_TRUTH, sequence.name)
                else:
                    canvas.draw_box(box, theme.apply_alpha(theme.WHITE, 0.45), weight=1)

    def _draw_start_page(self) -> None:
        bounds, app = get_available_rect(), self.app
        box = Box.around(bounds.centre, min(em(26), bounds.w), min(em(10), bounds.h))
        imgui.set_cursor_screen_pos(box[:2])
        imgui.begin_child("start page", box[2:])
        if jobs := [job for job in self.session.jobs if not job.is_cancelled]:
            imgui.text_wrapped(jobs[0].text)
            draw_job_progress(jobs[0], -1)
        else:
            if (notification := self.session.notifier.latest) and notification.is_error:
                controls.draw_text(theme.ERROR, notification.text, wrap=True)
            controls.draw_hint("Drop a video, a scenario or a result directory on this window, or:")
            for label in ("Open file...", "Open directory...", "Open demo"):
                if imgui.button(label):
                    app.run_action(app.get_action(label))
                imgui.same_line()
        imgui.end_child()


def _draw_toolbar(app: GuiContext) -> None:
    session, hidden_layers = app.session, app.debugger.hidden_layers
    draw_icon_buttons(app, TOOLBAR_ICONS)
    imgui.same_line(spacing=em(1))
    session.show_ground_truth ^= controls.draw_toggle_chip(
        "ground truth", session.show_ground_truth, theme.GROUND_TRUTH
    )
    runs = session.runs.visible if session.player.is_showing_runs else []
    if any(run.motion for run in runs):
        imgui.same_line(spacing=em(0.2))
        app.debugger.show_live_views ^= controls.draw_toggle_chip(
            "camera now", app.debugger.show_live_views, theme.WHITE
        )
        controls.set_tooltip("Show the camera's current view beside the tracker's delayed input")
    colours = assign_layer_colours(runs)
    for name, colour in colours.items():
        imgui.same_line(spacing=em(0.2))
        if imgui.get_content_region_avail().x < imgui.calc_text_size(name).x + em(4.2):
            _draw_layer_menu(colours, hidden_layers)
            break
        _draw_layer_toggle(name, colour, hidden_layers)


def _draw_layer_menu(colours: dict[str, theme.Colour], hidden_layers: set[str]) -> None:
    if controls.draw_icon_button(icons.ICON_FA_ELLIPSIS, "All layers"):
        imgui.open_popup("layers")
    if imgui.begin_popup("layers"):
        for name, colour in colours.items():
            _draw_layer_toggle(name, colour, hidden_layers)
        imgui.end_popup()


def _draw_layer_toggle(name: str, colour: theme.Colour, hidden_layers: set[str]) -> None:
    if controls.draw_toggle_chip(name, name not in hidden_layers, colour):
        hidden_layers ^= {name}
