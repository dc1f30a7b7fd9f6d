"""The grid of run views, with boxes, debug layers and captions."""

import math
from dataclasses import dataclass, field

from imgui_bundle import imgui

from vptz.app.gui.debugger.layers import (
    LayerInsets,
    assign_layer_colours,
    blend_heatmap,
    draw_labelled_box,
    draw_vector_layers,
)
from vptz.app.gui.debugger.live_view import draw_live_view
from vptz.app.gui.model.debug_run import INITIAL_STEP, DebugRun, LiveRun, StepView
from vptz.app.gui.model.network_run import NetworkRun
from vptz.app.gui.model.run_data import STEP_METRICS
from vptz.app.gui.model.run_list import describe_differences
from vptz.app.gui.model.session import Session
from vptz.app.gui.model.view_geometry import Magnifier
from vptz.app.gui.shell.context import GuiContext
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.draw_area import compute_grid_layout, fit_rect
from vptz.app.gui.widgets.textures import RenderTarget
from vptz.app.gui.widgets.theme import Colour, em
from vptz.app.gui.widgets.view_canvas import BoxEditor, ViewCanvas, handle_camera_input
from vptz.core.geometry import Box
from vptz.core.interfaces import Velocity
from vptz.core.simulation.identity import is_on_target

UNRESPONSIVE_TIME = 1.5  # seconds
VELOCITY_ARROW_TIME = 0.25  # seconds of commanded motion that the arrow spans
MAX_ARROW_LENGTH = 0.45  # of the view's shorter side


@dataclass
class _RunTile:
    insets: LayerInsets
    render_target: RenderTarget = field(default_factory=RenderTarget)
    view: StepView | None = None  # the view in `render_target`
    live_render_target: RenderTarget = field(default_factory=RenderTarget)
    editor: BoxEditor = field(default_factory=BoxEditor)


class RunViewGrid:
    def __init__(self, app: GuiContext) -> None:
        self.app, self.session = app, app.session
        self._tiles: dict[DebugRun, _RunTile] = {}
        self._layer_colours: dict[str, Colour] = {}  # of the visible layers
        self.magnifier = Magnifier()  # shared, so that all views show the same region

    def draw_grid(self, bounds: Box) -> None:
        runs, hidden_layers = self.session.runs.visible, self.app.debugger.hidden_layers
        colours = assign_layer_colours(runs)
        self._layer_colours = {name: colours[name] for name in colours if name not in hidden_layers}
        if self.session.player.manual_run or not self._tiles:
            self.magnifier = Magnifier()
        settings = runs[0].episode.settings
        aspect = settings.width / settings.height
        has_live_views = self.app.debugger.show_live_views and any(run.motion for run in runs)
        views_per_cell, gap = 2 if has_live_views else 1, em(0.3)
        cells, width = compute_grid_layout(
            bounds, len(runs), aspect * views_per_cell, gap, self.magnifier.magnification
        )
        width = max((width + gap) / views_per_cell - gap, 1)
        for run, cell in zip(runs, cells, strict=True):
            tile, tracker_cell = self._tiles.setdefault(run, _RunTile(LayerInsets(self.app))), cell
            if has_live_views and run.motion:
                live_cell = cell._replace(w=max((cell.w - gap) / 2, 1))
                tracker_cell = live_cell._replace(x=cell.x + live_cell.w + gap)
                size = run.episode.settings.width, run.episode.settings.height
                live_rect = fit_rect(live_cell, size[0] / size[1])
                draw_live_view(self.app, run, tile.live_render_target, live_rect)
            self._draw_tile(run, tile, tracker_cell, width)

    def release_hidden(self) -> None:
        for run in [run for run in self._tiles if run not in self.session.runs.visible]:
            tile = self._tiles.pop(run)
            for resource in (tile.render_target, tile.live_render_target, tile.insets):
                self.app.post_draw_callbacks.append(resource.release)

    def _draw_tile(self, run: DebugRun, tile: _RunTile, cell: Box, width: float) -> None:
        session, colour = self.session, theme.get_run_colour(run.slot)
        requested = run.get_view_at(session.player.clock.time)
        self._update_texture(tile, run, requested)
        view = tile.view or requested  # the boxes must match the displayed image
        camera = view.camera
        rect, region = self.magnifier.get_viewport(camera, cell, width)
        canvas = ViewCanvas(f"run {run.letter}", rect, camera, view.frame, region)
        with canvas.clip_drawing():
            canvas.draw_image(tile.render_target, canvas.full_region)
            if debug := run.layers.get_step(view.step_index):
                draw_vector_layers(canvas, debug, self._layer_colours)
            self._draw_boxes(canvas, run, view)
            if debug:
                tile.insets.draw_insets(canvas, debug, self._layer_colours, view.box)
            _draw_captions(session, canvas, run, view)
            if (magnification := self.magnifier.magnification) > 1:
                canvas.draw_caption((1, 0), f"{magnification:.1f}×", row=1)
            if len(session.runs.visible) > 1 and run is session.runs.selected:
                canvas.draw_box(region, colour, weight=3)
            if run is session.player.manual_run:
                aim = camera if session.steering else session.camera
                if aim_pixel := camera.project_vector(aim.axes[2]):
                    canvas.draw_crosshair(aim_pixel, theme.WHITE)
                handle_camera_input(session, canvas)
            else:
                self._handle_input(canvas, run, tile.editor, view)
        _draw_interrupt_button(canvas, run)

    def _update_texture(self, tile: _RunTile, run: DebugRun, view: StepView) -> None:
        layers = run.layers.get_step(view.step_index)
        heatmaps = layers.heatmaps if layers else {}
        colours = {name: colour for name, colour in self._layer_colours.items() if name in heatmaps}
        if tile.render_target.content_key == (requested := (view, colours)):
            return
        with self.session.notifier.report_errors():
            rgba = self.session.player.scheduler.render_view(
                self.session.player.renderer, run, run.get_view_request(view)
            )
            if rgba is not None:
                rgba = rgba.copy() if colours else rgba
                for name, colour in colours.items():
                    blend_heatmap(rgba, *heatmaps[name], colour)
                self.app.texture_renderer.upload_pixels(tile.render_target, rgba)
                tile.render_target.content_key, tile.view = requested, view

    def _draw_boxes(self, canvas: ViewCanvas, run: DebugRun, view: StepView) -> None:
        target = (
            run.episode.sequence.get_target(view.frame) if self.session.show_ground_truth else None
        )
        if ground_truth_box := target and target.project_box(view.camera):
            canvas.draw_box(ground_truth_box, theme.GROUND_TRUTH)
        if view.box:
            is_lost = view.step is not None and view.step.lost
            colour = theme.apply_alpha(theme.get_run_colour(run.slot), 0.55 if is_lost else 1)
            canvas.draw_box(view.box, colour, "lost" if is_lost else "", weight=2)
        if self.session.show_ground_truth:
            _draw_other_target(canvas, run, view)
        if isinstance(command := view.step and view.step.output.command, Velocity):
            _draw_velocity(canvas, command)
        elif command:
            pixel = view.camera.to_pixel(*command[:2])
            if pixel and math.dist(pixel, view.camera.centre) * canvas.scale[0] > em(0.5):
                canvas.draw_polyline(
                    [view.camera.centre, pixel], theme.apply_alpha(theme.WHITE, 0.7)
                )
                canvas.draw_dot(pixel, theme.WHITE, 0.18)

    def _handle_input(
        self, canvas: ViewCanvas, run: DebugRun, editor: BoxEditor, view: StepView
    ) -> None:
        session, debugger = self.session, self.app.debugger
        if canvas.is_pressed and run is not session.runs.selected:
            debugger.select_run(run)
        is_editable = not (
            session.player.is_running or not run.has_tracker or view.step_index == INITIAL_STEP
        )
        is_editable &= view.step_index == run.get_step_index(session.player.clock.time)
        if box := editor.edit_box(canvas, view.box if is_editable else None, theme.WHITE):
            with session.notifier.report_errors():
                debugger.create_branch(box)
        elif canvas.wheel:
            self.magnifier.zoom_at(canvas.wheel, view.camera, canvas.region, canvas.mouse)
        elif editor.has_mouse:
            if not canvas.is_held:
                controls.set_tooltip("Drag the box to branch with a correction")
        elif canvas.is_dragged and self.magnifier.magnification > 1:
            (x0, y0), (x1, y1) = canvas.previous_mouse, canvas.mouse
            self.magnifier.translate_region(view.camera, canvas.region, x0 - x1, y0 - y1)
        elif canvas.is_dragged:
            handle_camera_input(session, canvas)


def _draw_other_target(canvas: ViewCanvas, run: DebugRun, view: StepView) -> None:
    """Draw the target of the latest identity switch, while the box is off its own target."""
    if not view.step or is_on_target(view.step):
        return
    names = [switch.target for switch in run.switches if switch.frame <= view.frame][-1:]
    if (failure := run.first_failure) and failure.switch and failure.step <= view.step_index:
        names = names or [failure.switch.target]
    for sequence in run.episode.scenario_sequences:
        target = sequence.get_target(view.frame) if sequence.name in names else None
        if box := target and target.project_box(view.camera):
            draw_labelled_box(canvas, box, sequence.name, theme.WHITE)


def _draw_velocity(canvas: ViewCanvas, velocity: Velocity) -> None:
    camera = canvas.camera
    right, up = velocity.pan_rate * math.cos(math.radians(camera.tilt)), velocity.tilt_rate
    if not (speed := math.hypot(right, up)):
        return
    length = min(
        camera.focal * math.radians(speed) * VELOCITY_ARROW_TIME,
        MAX_ARROW_LENGTH * min(camera.width, camera.height),
    )
    x, y = camera.centre
    canvas.draw_arrow((x, y), (x + length * right / speed, y - length * up / speed), theme.WHITE)


def _draw_captions(session: Session, canvas: ViewCanvas, run: DebugRun, view: StepView) -> None:
    step_text = "start" if view.step_index == INITIAL_STEP else f"step {view.step_index}"
    position = f"{step_text}   frame {view.frame}"
    canvas.draw_caption((0, 0), run.name, theme.get_run_colour(run.slot))
    fits_one_line = imgui.calc_text_size(run.name + position).x + em(2.6) < canvas.rect.w
    canvas.draw_caption(
        (1, 0) if fits_one_line else (0, 0), position, row=0 if fits_one_line else 1
    )
    row = 1 if fits_one_line else 2
    if run.motion:
        lag = view.now - run.episode.get_frame_time(view.frame)
        title = "stream" if isinstance(run, NetworkRun) else "tracker input"
        canvas.draw_caption((0, 0), f"{title}, {1000 * lag:.0f} ms behind", row=row)
        row += 1
    if differences := describe_differences(run, session.runs.visible):
        canvas.draw_caption((0, 0), differences, theme.get_run_colour(run.slot), row=row)
    status_row = 1
    if len(run.episode.sequence.frames) > 1:
        step_text, mean_text = format_metric_captions(run, view.step_index)
        canvas.draw_caption((0, 1), step_text, row=1)
        canvas.draw_caption((0, 1), mean_text)
        status_row = 2
    if run.error and view.step_index == run.last_step_index:
        canvas.draw_caption((0, 1), run.error.message, theme.ERROR, row=status_row)
    elif status := _get_status_text(session, run, view):
        canvas.draw_caption((0, 1), status, theme.WARNING, row=status_row)


def format_metric_captions(run: DebugRun, step: int) -> tuple[str, str]:
    """Return one line with the metrics at `step`, and one with their means up to it."""

    def format_line(title: str, values: list[float | None]) -> str:
        cells = (
            f"{metric.short_label} {controls.format_metric(metric, value)}"
            for metric, value in zip(STEP_METRICS, values, strict=True)
        )
        return f"{title}: {'  '.join(cells)}"

    return (
        format_line("step", run.series.get_step_metrics(step)),
        format_line("mean", run.series.get_mean_metrics(step)),
    )


def _draw_interrupt_button(canvas: ViewCanvas, run: DebugRun) -> None:
    if isinstance(run, LiveRun) and run.wait_time > UNRESPONSIVE_TIME:
        label, (x, y) = "Interrupt and show stack trace", canvas.rect.centre
        imgui.set_cursor_screen_pos((x - imgui.calc_text_size(label).x / 2 - em(0.4), y + em(2)))
        if controls.draw_primary_button(f"{label}##{run.letter}"):
            run.interrupt_tracker()


def _get_status_text(session: Session, run: DebugRun, view: StepView) -> str:
    if isinstance(run, LiveRun):
        if run.pending_state and not run.simulation.description:
            return "loading"
        if run.wait_time > UNRESPONSIVE_TIME:
            return f"waiting for the tracker, {run.wait_time:.0f} s"
    if run.history.outputs[len(run.steps) :] and run in session.runs.get_due_runs(
        session.player.clock.target_time
    ):
        return "replaying the recorded views"
    if view != run.get_view_at(session.player.clock.time) and not session.player.is_running:
        return "decoding"
    score = view.step and view.step.score
    return "target out of view" if score and not score.in_view else ""
