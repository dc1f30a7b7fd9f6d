"""The Runs, Step and Breakpoints panels, and the display of tracker errors."""

from functools import partial

from imgui_bundle import imgui

from vptz.app.gui.debugger.layers import assign_layer_colours
from vptz.app.gui.debugger.live_view import MOTION_METRICS
from vptz.app.gui.model.debug_run import DebugRun, LiveRun, ReplayedRun, StepView
from vptz.app.gui.model.network_run import NetworkRun
from vptz.app.gui.model.run_data import STEP_METRICS
from vptz.app.gui.model.run_list import (
    describe_differences,
    describe_first_failure,
    describe_run,
    get_delay_title,
)
from vptz.app.gui.shell.bindings import draw_button_row
from vptz.app.gui.shell.context import GuiContext, Panel
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.theme import em, icons
from vptz.app.gui.widgets.view_canvas import format_pose
from vptz.core import runtime
from vptz.core.interfaces import Command, Velocity
from vptz.core.metrics import IDENTITY_METRICS, METRICS
from vptz.core.runtime.messages import RunFailure


def register_runs_panel(app: GuiContext) -> None:
    app.panels.append(Panel("Runs", "top left", partial(_draw_runs_panel, app)))


def _draw_runs_panel(app: GuiContext) -> None:
    runs = app.session.runs
    if not runs.all:
        controls.draw_hint("No runs. R runs the selected tracker; Shift+R adds a run to compare.")
    elif imgui.begin_table("runs", 4, imgui.TableFlags_.sizing_fixed_fit):
        imgui.table_setup_column("show")
        imgui.table_setup_column("name", imgui.TableColumnFlags_.width_stretch)
        for run in list(runs.all):
            imgui.push_id(run.slot)
            _draw_run_row(app, run)
            imgui.pop_id()
        imgui.end_table()


def _draw_run_row(app: GuiContext, run: DebugRun) -> None:
    runs = app.session.runs
    imgui.table_next_column()
    if imgui.checkbox(f"##show {run.letter}", run.is_visible)[0]:
        (runs.hide_run if run.is_visible else app.debugger.select_run)(run)
    imgui.table_next_column()
    imgui.align_text_to_frame_padding()
    imgui.push_style_color(imgui.Col_.text, theme.get_run_colour(run.slot))
    label = controls.escape_label(f"{run.name}   {describe_differences(run, runs.all)}".strip())
    if imgui.selectable(label, run is runs.selected)[0]:
        app.debugger.select_run(run)
    imgui.pop_style_color()
    controls.set_tooltip(describe_run(run))
    imgui.table_next_column()
    metric = METRICS["tf" if isinstance(run, NetworkRun) else "overlap"]
    value = run.series.get_mean(metric.name, len(run.steps))
    imgui.text(f"{metric.short_label} {controls.format_metric(metric, value)}")
    controls.set_tooltip(f"Mean {metric.label} of the computed steps")
    imgui.table_next_column()
    if controls.draw_icon_button(icons.ICON_FA_XMARK, f"Close {run.letter}"):
        app.session.request_close(f"Closing {run.letter}", partial(runs.remove_run, run), [run])


def register_step_panel(app: GuiContext) -> None:
    app.panels.append(Panel("Step", "right", partial(_draw_step_panel, app)))


def _draw_step_panel(app: GuiContext) -> None:
    run = app.session.runs.selected
    if run is None:
        controls.draw_hint(
            "Run a tracker (R) to inspect its metrics, layers and output at each step."
        )
        return
    view = run.get_view_at(app.session.player.clock.time)
    controls.draw_text(theme.get_run_colour(run.slot), run.name)
    controls.set_tooltip(describe_run(run))
    if run.note:
        controls.draw_hint(run.note)
    _draw_metrics_table(run, view)
    _draw_motion_metrics(run, app.session.player.clock.time)
    _draw_identity_metrics(run)
    _draw_diagnostics(app, run, view)
    _draw_layer_toggles(app, run, view)
    if isinstance(run, NetworkRun):
        _draw_latest_command(run, app.session.player.clock.time)
    else:
        _draw_tracker_output(run, view)


def _draw_metrics_table(run: DebugRun, view: StepView) -> None:
    series, step_index = run.series, view.step_index
    rows = {
        "this step": series.get_step_metrics(step_index),
        "running mean": series.get_mean_metrics(step_index),
    }
    if run.summary:
        rows["run mean"] = [run.summary.get(metric.name) for metric in STEP_METRICS]
        rows["live mean"] = [run.summary.get(f"live_{metric.name}") for metric in STEP_METRICS]
    if not imgui.begin_table("metrics", 1 + len(STEP_METRICS), imgui.TableFlags_.borders_inner_h):
        return
    imgui.table_setup_column("", imgui.TableColumnFlags_.width_fixed)
    imgui.table_next_column()
    for metric in STEP_METRICS:
        imgui.table_next_column()
        imgui.text_disabled(controls.format_metric_title(metric))
        controls.set_tooltip(metric.description)
    for label, values in rows.items():
        imgui.table_next_column()
        imgui.text_disabled(label)
        if label == "live mean":
            controls.set_tooltip("Mean over all annotated frames, including skipped ones")
        for metric, value in zip(STEP_METRICS, values, strict=True):
            imgui.table_next_column()
            imgui.text(controls.format_metric(metric, value))
    imgui.end_table()


def _draw_motion_metrics(run: DebugRun, time: float) -> None:
    rows = {}
    if run.motion:
        rows["so far"] = run.motion.compute_metrics(time)
    if run.summary:
        rows["whole run"] = run.summary
    if not (rows and imgui.begin_table("motion", 3, imgui.TableFlags_.borders_inner_h)):
        return
    imgui.table_setup_column("", imgui.TableColumnFlags_.width_fixed)
    imgui.table_next_column()
    for metric, title, unit in MOTION_METRICS:
        imgui.table_next_column()
        imgui.text_disabled(f"{title} ({unit})")
        controls.set_tooltip(metric.description)
    for label, values in rows.items():
        imgui.table_next_column()
        imgui.text_disabled(label)
        for metric, _, _ in MOTION_METRICS:
            imgui.table_next_column()
            imgui.text(controls.format_metric(metric, values.get(metric.name)))
    imgui.end_table()


def _draw_identity_metrics(run: DebugRun) -> None:
    for metric in IDENTITY_METRICS:
        if (value := (run.summary or {}).get(metric.name)) is not None:
            imgui.text_disabled(metric.label)
            controls.set_tooltip(f"{metric.description}, over the whole run")
            imgui.same_line()
            imgui.text(f"{value:.3g} {metric.unit}")


def _draw_diagnostics(app: GuiContext, run: DebugRun, view: StepView) -> None:
    if run.first_failure and run.first_failure.step <= view.step_index:
        controls.draw_text(theme.WARNING, describe_first_failure(run), wrap=True)
    if switches := [switch for switch in run.switches if switch.frame <= view.frame]:
        text = f"Identity switch {len(switches)}: to {switches[-1].target} at frame"
        controls.draw_text(theme.WARNING, f"{text} {switches[-1].frame}.", wrap=True)
    if isinstance(run, LiveRun) and (step_index := run.simulation.diverged_at) is not None:
        controls.draw_hint(
            f"On the recorded views, this tracker's output diverges at step {step_index}. "
            f"The first {len(run.history.outputs)} steps use the recorded outputs."
        )


def _draw_layer_toggles(app: GuiContext, run: DebugRun, view: StepView) -> None:
    layers, hidden_layers = run.layers.get_step(view.step_index), app.debugger.hidden_layers
    is_replay = isinstance(run, ReplayedRun)
    if layers:
        controls.draw_heading("Layers")
        descriptions = {
            name: f"{low:.3g} to {high:.3g}" for name, (low, high) in layers.ranges.items()
        }
        descriptions |= dict.fromkeys(layers.boxes, "box")
        descriptions |= {
            name: f"points: {len(points):,}" for name, points in layers.point_sets.items()
        }
        descriptions |= {name: f"boxes: {len(boxes):,}" for name, boxes in layers.box_sets.items()}
        descriptions |= {
            name: f"image: {image.shape[1]}×{image.shape[0]}"
            for name, image in layers.images.items()
        }
        descriptions |= {name: text for name, (text, _) in layers.texts.items()}
        colours = assign_layer_colours(app.session.runs.visible)
        for name, description in descriptions.items():
            imgui.push_style_color(imgui.Col_.check_mark, colours.get(name, theme.MUTED))
            label = f"{controls.escape_label(name)}##layer"
            if imgui.checkbox(label, name not in hidden_layers)[0]:
                hidden_layers ^= {name}
            imgui.pop_style_color()
            imgui.same_line()
            controls.draw_text(theme.MUTED, description, wrap=True)
    elif run.has_tracker and (is_replay or run.layers.is_evicted(view.step_index)):
        controls.draw_heading("Layers")
        controls.draw_hint(
            "Results do not store layers." if is_replay else "Evicted from the cache."
        )
        if imgui.button("Recompute layers"):
            with app.session.notifier.report_errors():
                app.debugger.rebuild_layers()
        controls.set_tooltip(f"Runs {run.tracker_label} on the recorded views")


def _draw_tracker_output(run: DebugRun, view: StepView) -> None:
    fields = {
        name: f"{value:.4g}" for name, value in run.series.get_debug_values(view.step_index).items()
    }
    tooltips = {}
    fields["camera"] = format_pose(view.camera)
    if step := view.step:
        box, command = step.output.box, step.output.command
        delays = run.get_delays(step)
        fields |= {
            "box": ", ".join(f"{value:.1f}" for value in box) if box else "lost",
            "confidence": f"{step.output.confidence:.2f}",
            "command": _format_command(command),
        }
        delay_text = " + ".join(f"{1000 * delay:.1f}" for delay in delays.values())
        fields[get_delay_title(run)] = f"{delay_text} ms"
        tooltips[get_delay_title(run)] = " + ".join(delays)
    controls.draw_heading("Output")
    if imgui.begin_table("output", 2, imgui.TableFlags_.sizing_fixed_fit):
        for name, text in fields.items():
            imgui.table_next_column()
            imgui.text_disabled(name)
            imgui.table_next_column()
            imgui.text(text)
            controls.set_tooltip(tooltips.get(name, ""))
        imgui.end_table()


def _draw_latest_command(run: NetworkRun, time: float) -> None:
    controls.draw_heading("Latest command")
    if command := run.find_latest_command(time):
        imgui.text_wrapped(command.format_text())
        controls.draw_hint(f"from {command.client}, at {command.time:z.3f} s")
    else:
        controls.draw_hint("None yet.")


def _format_command(command: Command | None) -> str:
    if isinstance(command, Velocity):
        text = f"pan {command.pan_rate:z.1f}°/s   tilt {command.tilt_rate:z.1f}°/s"
        return f"{text}   zoom {command.zoom_rate:z.2f}/s" if command.zoom_rate else text
    return ", ".join(f"{angle:.1f}°" for angle in command) if command else "none"


def register_breakpoints_panel(app: GuiContext) -> None:
    app.panels.append(Panel("Breakpoints", "bottom right", partial(_draw_breakpoints_panel, app)))


def _draw_breakpoints_panel(app: GuiContext) -> None:
    breakpoints = app.debugger.monitor.breakpoints
    _, breakpoints.on_out_of_view = imgui.checkbox("Target out of view", breakpoints.on_out_of_view)
    _, breakpoints.on_low_overlap = imgui.checkbox("Overlap below", breakpoints.on_low_overlap)
    _begin_value_column()
    changed, overlap = imgui.slider_float("##overlap", breakpoints.min_overlap, 0, 1, "%.2f")
    if changed:
        breakpoints.min_overlap, breakpoints.on_low_overlap = round(overlap, 2), True
    _, breakpoints.on_lost = imgui.checkbox("Tracker reports lost", breakpoints.on_lost)
    _, breakpoints.on_frame = imgui.checkbox("At frame", breakpoints.on_frame)
    _begin_value_column()
    changed, breakpoints.frame = imgui.input_int("##break frame", breakpoints.frame, 0)
    breakpoints.on_frame |= changed
    _, breakpoints.on_exception = imgui.checkbox("Tracker error", breakpoints.on_exception)
    draw_button_row(app, {"Go to first failure": "Go to first failure"})


def _begin_value_column() -> None:
    imgui.same_line(em(10))
    imgui.set_next_item_width(-1)


def get_errors(app: GuiContext) -> dict[str, RunFailure]:
    """Return the errors of the displayed runs or, without any, the selected tracker's, by name."""
    session, selection = app.session, app.debugger.selection
    runs = session.runs.visible if session.player.is_showing_runs else []
    errors = {run.name: run.error for run in runs if run.error}
    if not errors and selection.load_error:
        return {selection.tracker.label: selection.load_error}
    return errors


def draw_errors(errors: dict[str, RunFailure]) -> None:
    for index, (name, error) in enumerate(errors.items()):
        if imgui.small_button(f"Copy##{index}"):
            imgui.set_clipboard_text(error.traceback or error.message)
        imgui.same_line()
        controls.draw_text(theme.ERROR, f"{name}: {error.message}", wrap=True)
        imgui.push_font(theme.get_code_font(), 0)
        imgui.text_wrapped(_strip_runtime_frames(error.traceback))
        imgui.pop_font()


def _strip_runtime_frames(traceback: str) -> str:
    """Remove the runtime's frames from the end of an interrupted tracker's stack trace."""
    return traceback.partition(f'  File "{runtime.__path__[0]}')[0]
