"""The Plots panel: metrics, camera motion and published debug values over time."""

import math
from typing import NamedTuple

import numpy as np
from imgui_bundle import imgui, implot

from vptz.app.gui.model.debug_run import DebugRun
from vptz.app.gui.model.run_data import PLOT_COLUMNS, resample_series
from vptz.app.gui.model.run_motion import MOTION_COLUMNS, POSE_COLUMNS, TimeSeries
from vptz.app.gui.shell.context import GuiContext, Panel
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.draw_area import draw_label, get_available_rect
from vptz.app.gui.widgets.theme import em
from vptz.core.metrics import METRICS

PlotCurve = tuple[str, bool]  # (column name, whether the tracker published it)
UNIT_RANGE_CURVES = ("overlap", False), ("confidence", False)
COLUMN_TITLES = {
    **{name: controls.format_metric_title(metric) for name, metric in METRICS.items()},
    "target_px": METRICS["target_px"].description,
    "processing_delay": "processing delay (s)",
    "motion_delay": "motion delay (s)",
    "fov": "fov (°)",
    "pan": "pan (°)",
    "tilt": "tilt (°)",
    "pan_rate": "pan rate (°/s)",
    "tilt_rate": "tilt rate (°/s)",
    "framing_error_deg": "framing error (°)",
}
X_AXIS_HEIGHT, MIN_PLOT_HEIGHT = 2.5, 3.5  # em


class PlotLine(NamedTuple):
    series: TimeSeries
    colour: theme.Colour
    is_command: bool = False  # drawn as stairs, because each value holds until the next


def register_plots_panel(app: GuiContext) -> None:
    app.panels.append(Panel("Plots", "bottom right", PlotsPanel(app).draw_panel))


class PlotsPanel:
    def __init__(self, app: GuiContext) -> None:
        self.session = app.session
        self._curves: list[PlotCurve] = []
        self._is_user_selection = False

    def draw_panel(self) -> None:
        runs = self.session.runs.visible
        if not runs:
            controls.draw_hint("Run a tracker (R) to plot its metrics and debug values.")
            return
        has_motion = any(run.motion for run in runs)
        if not has_motion and any(map(_is_motion_curve, self._curves)):
            self._is_user_selection = False  # those plots would be empty
        if not self._is_user_selection:
            self._curves = _get_default_curves(runs)
        self._draw_curve_selector(runs)
        if has_motion:
            self._draw_axis_toggles(runs)
            _draw_motion_legend(runs)
        # A second column is used if the plots do not fit in one.
        height = get_available_rect().h - em(X_AXIS_HEIGHT)
        column_count = 1 if len(self._curves) <= max(height / em(MIN_PLOT_HEIGHT + 1), 2) else 2
        row_count = math.ceil(len(self._curves) / column_count)
        if self._curves and imgui.begin_table("plots", column_count):
            for first in range(0, len(self._curves), row_count):
                imgui.table_next_column()
                curves = self._curves[first : first + row_count]
                self._draw_column(curves, runs, height / row_count)
            imgui.end_table()

    def _draw_axis_toggles(self, runs: list[DebugRun]) -> None:
        for axis in POSE_COLUMNS:
            is_shown = (axis, False) in self._curves
            if controls.draw_toggle_chip(axis, is_shown, theme.MUTED):
                axis_curves = _list_axis_curves(axis, runs)
                self._curves = [curve for curve in self._curves if curve not in axis_curves]
                self._curves += [] if is_shown else axis_curves
                self._is_user_selection = True
            imgui.same_line(spacing=em(0.2))

    def _draw_column(self, curves: list[PlotCurve], runs: list[DebugRun], pitch: float) -> None:
        height = max(pitch - imgui.get_style().item_spacing.y, em(MIN_PLOT_HEIGHT))
        if implot.begin_aligned_plots(f"plots {curves[0]}"):
            for curve in curves:
                is_last = curve == curves[-1]
                self._draw_plot(curve, runs, height, is_last)
            implot.end_aligned_plots()

    def _draw_curve_selector(self, runs: list[DebugRun]) -> None:
        imgui.set_next_item_width(-1)
        preview = ", ".join(map(_get_curve_title, self._curves)) or "Select curves"
        if not imgui.begin_combo("##curves", preview, imgui.ComboFlags_.height_large):
            return
        motion_columns = MOTION_COLUMNS if any(run.motion for run in runs) else ()
        built_in_curves = [(name, False) for name in (*motion_columns, *PLOT_COLUMNS)]
        debug_curves = [(name, True) for run in runs for name in run.series.debug_names]
        for curve in dict.fromkeys([*built_in_curves, *debug_curves, *self._curves]):
            label = f"{controls.escape_label(_get_curve_title(curve))}##{curve[1]}"
            if imgui.checkbox(label, curve in self._curves)[0]:
                (self._curves.remove if curve in self._curves else self._curves.append)(curve)
                self._is_user_selection = True
        imgui.end_combo()

    def _draw_plot(
        self, curve: PlotCurve, runs: list[DebugRun], height: float, has_axis: bool
    ) -> None:
        session, (name, is_debug) = self.session, curve
        flags = implot.Flags_.canvas_only | implot.Flags_.no_frame
        size = get_available_rect().w, height + em(X_AXIS_HEIGHT) * has_axis
        if not implot.begin_plot(f"##{name}{is_debug}", size, flags):
            return
        start, end = session.runs.time_range
        axis_flags = implot.AxisFlags_.no_highlight | implot.AxisFlags_.no_tick_marks
        x_axis_flags = axis_flags | (0 if has_axis else implot.AxisFlags_.no_tick_labels)
        title = _get_curve_title(curve)
        title_fits_axis = imgui.calc_text_size(title).x < height
        y_axis_title = controls.escape_label(title) if title_fits_axis else ""
        implot.setup_axes("time (s)" if has_axis else "", y_axis_title, x_axis_flags, axis_flags)
        lines = _list_lines(curve, runs)
        low, high = (0.0, 1.0) if curve in UNIT_RANGE_CURVES else _get_value_range(curve, lines)
        margin = (high - low) * 0.14
        implot.setup_axes_limits(
            start, max(end, start + 0.1), low - margin, high + margin, implot.Cond_.always
        )
        implot.setup_axis_ticks(
            implot.ImAxis_.y1, [low, high], [f"{low:.3g}", f"{high:.3g}"], False
        )
        for index, line in enumerate(lines):
            times, values = resample_series(*line.series, int(implot.get_plot_size().x) + 1)
            spec = implot.Spec(line_color=line.colour, line_weight=em(0.1))
            plot_line = implot.plot_stairs if line.is_command else implot.plot_line
            plot_line(f"line {index}", times, values, spec)
        implot.plot_inf_lines(
            "now", np.array([session.player.clock.time]), implot.Spec(line_color=theme.WHITE)
        )
        if not title_fits_axis:
            corner = implot.get_plot_pos().x + implot.get_plot_size().x, implot.get_plot_pos().y
            draw_label(implot.get_plot_draw_list(), corner, title, theme.TEXT, (1, 0))
        if implot.is_plot_hovered() and imgui.is_mouse_down(0):
            session.player.pause_playback()
            session.player.seek_to_time(implot.get_plot_mouse_pos().x)
        implot.end_plot()


def _get_curve_title(curve: PlotCurve) -> str:
    name, is_debug = curve
    return name if is_debug else COLUMN_TITLES.get(name, name)


def _get_default_curves(runs: list[DebugRun]) -> list[PlotCurve]:
    """Return motion on a streaming camera, scores with ground truth, or else tracker values."""
    if all(run.motion for run in runs):
        return [*_list_axis_curves("pan", runs), ("tilt", False)][:2]
    if any(len(run.episode.sequence.frames) > 1 for run in runs):
        return [("overlap", False), ("cle", False)]
    debug_curves = [(name, True) for name in runs[-1].series.debug_names]
    return [*debug_curves, ("confidence", False), ("processing_delay", False)][:2]


def _list_axis_curves(axis: str, runs: list[DebugRun]) -> list[PlotCurve]:
    """Return the axis's angle, and its rate if any run commands velocities."""
    has_rates = any(run.motion and run.motion.has_velocity_commands for run in runs)
    return [(axis, False), (f"{axis}_rate", False)] if has_rates else [(axis, False)]


def _is_motion_curve(curve: PlotCurve) -> bool:
    name, is_debug = curve
    return name in MOTION_COLUMNS and not is_debug


def _get_command_colour(run: DebugRun, runs: list[DebugRun]) -> theme.Colour:
    colour = theme.get_run_colour(run.slot) if len(runs) > 1 else theme.WHITE
    return theme.apply_alpha(colour, 0.55)


def _draw_motion_legend(runs: list[DebugRun]) -> None:
    run = next((run for run in runs if run.motion), runs[0])
    colours = {
        "true": theme.get_run_colour(run.slot),
        "commanded": _get_command_colour(run, runs),
        "target": theme.GROUND_TRUTH,
    }
    for label, colour in colours.items():
        imgui.same_line(spacing=em(0.7))
        controls.draw_text(colour, f"— {label}")


def _list_lines(curve: PlotCurve, runs: list[DebugRun]) -> list[PlotLine]:
    """Return the lines of one plot, in drawing order."""
    name, is_debug = curve
    target_lines, command_lines, lines = [], [], []
    for run in runs:
        colour = theme.get_run_colour(run.slot)
        if not _is_motion_curve(curve):
            series = TimeSeries(run.series.get_column("now"), run.series.get_column(name, is_debug))
            lines.append(PlotLine(series, colour))
        elif motion := run.motion:
            target_lines.append(PlotLine(motion.target.get_series(name), theme.GROUND_TRUTH))
            commands = motion.commanded.get_series(name)
            command_lines.append(PlotLine(commands, _get_command_colour(run, runs), True))
            lines.append(PlotLine(motion.true.get_series(name), colour))
    return [*command_lines, *target_lines, *lines]


def _get_value_range(curve: PlotCurve, lines: list[PlotLine]) -> tuple[float, float]:
    """The range includes 0, except for a direction, whose origin is arbitrary."""
    values = np.concatenate([[], *(line.series.values for line in lines)])
    values = values[np.isfinite(values)]
    if not (len(values) and _is_motion_curve(curve) and curve[0] in POSE_COLUMNS):
        values = np.append(values, 0)
    low, high = float(values.min()), float(values.max())
    if _is_motion_curve(curve):
        low, high = round(low, 3) + 0.0, round(high, 3) + 0.0  # a still axis has rounding noise
    return low, high if high > low else low + 1
