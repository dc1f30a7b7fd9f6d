"""The runs' timeline rows: overlap, delays, skipped frames and network commands.

Rows are rendered to textures, so their drawing cost does not depend on the step count.
"""

import weakref
from collections.abc import Callable

import numpy as np
from imgui_bundle import imgui

from vptz.app.gui.model.debug_run import DebugRun
from vptz.app.gui.model.network_run import NetworkRun
from vptz.app.gui.model.run_list import get_delay_title
from vptz.app.gui.shell.context import GuiContext
from vptz.app.gui.widgets import controls, theme
from vptz.app.gui.widgets.draw_area import TimelineRow, TimelineRows
from vptz.app.gui.widgets.textures import RenderTarget, to_device_pixels
from vptz.app.gui.widgets.theme import em
from vptz.core.metrics import EPSILON, METRICS
from vptz.core.results.command_log import LoggedCommand
from vptz.core.simulation.episode import Step
from vptz.core.text_format import format_count

MIN_COLUMNS_PER_STEP = 12  # above this, delays are drawn along the time axis
COMMAND_COLOURS = {
    "position": theme.ACCENT_TEXT,
    "velocity": theme.DELAY_COLOURS["command"],
    "stop": theme.WARNING,
    "other": theme.MUTED,
}

# (run, times at the column boundaries, height in pixels) -> RGBA
RowRenderer = Callable[[DebugRun, np.ndarray, int], np.ndarray]


def register_run_timeline_rows(app: GuiContext) -> None:
    app.timeline_drawers.append(RunTimelineRows(app).draw_rows)


class RunTimelineRows:
    def __init__(self, app: GuiContext) -> None:
        self.app, self.session = app, app.session
        self._render_targets: dict[tuple[RowRenderer, int], RenderTarget] = {}

    def draw_rows(self, timeline: TimelineRows) -> None:
        runs = self.session.runs
        for run in runs.visible:
            is_highlighted = run is runs.selected and len(runs.visible) > 1
            row = timeline.add_row(
                run.name, theme.get_run_colour(run.slot), selected=is_highlighted
            )
            if row.is_label_clicked:
                self.app.debugger.select_run(run)
            self._draw_row(row, run, _render_overlap_row)
            if branch_steps := run.history.branch_step and run.steps[run.history.branch_step :][:1]:
                row.draw_marker(branch_steps[0].now, theme.WHITE)
            for switch in run.switches:
                row.draw_marker(run.episode.get_frame_time(switch.frame), theme.WARNING)
            if run.first_failure:
                row.draw_marker(run.steps[run.first_failure.step].now, theme.ERROR)
            if view := run.error_state:
                row.draw_marker(view.now, theme.ERROR, 0.5)
        if isinstance(selected := runs.selected, NetworkRun):
            row = timeline.add_row(f"{selected.letter}  commands", height=1.5)
            self._draw_row(row, selected, _render_command_row)
            _draw_command_legend(selected)
        elif selected:
            self._draw_row(
                timeline.add_row(f"{selected.letter}  {get_delay_title(selected)}", height=1.5),
                selected,
                _render_delay_row,
            )
            self._draw_row(
                timeline.add_row(f"{selected.letter}  skipped frames"),
                selected,
                _render_skipped_row,
            )
            _draw_legend(selected, self.session.player.clock.time)

    def _draw_row(self, row: TimelineRow, run: DebugRun, render_row: RowRenderer) -> None:
        render_target = self._render_targets.setdefault((render_row, run.slot), RenderTarget())
        width, height = to_device_pixels(*row.rect[2:])
        content_key = weakref.ref(run), len(run.steps), row.start, row.end, width, height
        if render_target.content_key != content_key and run.steps:
            image = render_row(run, np.linspace(row.start, row.end, width + 1), height)
            self.app.texture_renderer.upload_pixels(render_target, image)
            render_target.content_key = content_key
        if run.steps:
            row.draw_image(render_target)
        if row.is_hovered and not row.is_held:
            if isinstance(run, NetworkRun):
                _draw_command_tooltip(run, row.from_screen(imgui.get_mouse_pos().x + em(0.2), 0)[0])
            else:
                _draw_step_tooltip(run, row.mouse[0])


def _draw_legend(run: DebugRun, time: float) -> None:
    """Draw the delay colours with the values of the displayed step."""
    view = run.get_view_at(time)
    processed = min(view.step_index, len(run.steps) - 1)
    frames = run.get_view(processed).frame - run.episode.initial_state.frame
    for name, colour, delay in _get_delays(run, view.step):
        controls.draw_text(colour, f"{name} {1000 * delay:.1f} ms")
        imgui.same_line(spacing=em())
    imgui.text_disabled(f"{frames - processed - 1} of {frames} frames skipped")


def _draw_command_legend(run: NetworkRun) -> None:
    for name, colour in COMMAND_COLOURS.items():
        controls.draw_text(colour, name)
        imgui.same_line(spacing=em())
    imgui.text_disabled(format_count(len(run.commands), "command"))


def _draw_command_tooltip(run: NetworkRun, time: float) -> None:
    if (command := run.find_latest_command(time)) and imgui.begin_tooltip():
        controls.draw_text(COMMAND_COLOURS[_classify_command(command)], command.format_text())
        imgui.text_disabled(f"from {command.client}, at {command.time:z.3f} s")
        imgui.end_tooltip()


def _classify_command(command: LoggedCommand) -> str:
    if not (motion := command.motion):
        return "other"
    return "stop" if motion.kind == "velocity" and not any(motion.values) else motion.kind


def _render_command_row(run: DebugRun, column_times: np.ndarray, height: int) -> np.ndarray:
    """Draw a line two pixels wide at the time that each command arrived."""
    assert isinstance(run, NetworkRun)
    layers = []
    for name, colour in reversed(COMMAND_COLOURS.items()):
        times = [command.time for command in run.commands if _classify_command(command) == name]
        has_command = np.histogram(times, column_times)[0] > 0
        layers.append((has_command | np.r_[False, has_command[:-1]], colour))
    return _render_bars(layers, height)


def _get_delays(run: DebugRun, step: Step | None) -> list[tuple[str, theme.Colour, float]]:
    delays = run.get_delays(step)
    return list(zip(delays, _get_delay_colours(run), delays.values(), strict=True))


def _get_delay_colours(run: DebugRun) -> list[theme.Colour]:
    return [theme.DELAY_COLOURS[name] for name in run.get_delays(None)]


def _draw_step_tooltip(run: DebugRun, time: float) -> None:
    view = run.get_view_at(time)
    is_known = time < (run.pending_state.now if run.pending_state else run.end_time)
    if (step := view.step) and is_known and imgui.begin_tooltip():
        overlap = controls.format_metric(METRICS["overlap"], step.score and step.score.overlap)
        imgui.text(f"Step {view.step_index}, frame {view.frame}, overlap {overlap}")
        for name, colour, delay in _get_delays(run, step):
            controls.draw_text(colour, f"{name} {1000 * delay:.1f} ms")
        skipped = view.frame - run.get_view(view.step_index - 1).frame - 1
        imgui.text_disabled(f"frames skipped since the previous step: {skipped}")
        imgui.end_tooltip()


def _render_overlap_row(run: DebugRun, column_times: np.ndarray, height: int) -> np.ndarray:
    """The bar height is the overlap. Steps with the target out of view are red."""
    steps, is_computed = _map_columns_to_steps(run, column_times)
    overlap = run.series.get_column("overlap")[steps]
    is_out_of_view = run.series.get_column("tf")[steps] == 1
    colour = theme.get_run_colour(run.slot)
    layers = [
        (is_computed * 1.0, theme.apply_alpha(colour, 0.18)),
        (is_computed * np.nan_to_num(overlap), colour),
        (is_computed * is_out_of_view * 1.0, theme.apply_alpha(theme.ERROR, 0.45)),
    ]
    return _render_bars(layers, height)


def _render_delay_row(run: DebugRun, column_times: np.ndarray, height: int) -> np.ndarray:
    """Stack each step's delays, scaled to at least one frame interval.

    When zoomed in, draw them along the time axis instead, unless they overlap in a pipeline.
    """
    steps, is_computed = _map_columns_to_steps(run, column_times)
    step_times, cumulative_delays = run.series.get_column("now"), run.series.get_delays().cumsum(0)
    if not run.motion and np.ptp(steps) * MIN_COLUMNS_PER_STEP < is_computed.sum():
        heights = column_times[:-1] - step_times[steps] < cumulative_delays[:, steps]
    else:
        heights = cumulative_delays[:, steps] / max(
            cumulative_delays.max(), run.episode.get_frame_time(1), EPSILON
        )
    return _render_bars(
        list(zip(heights * is_computed, _get_delay_colours(run), strict=True))[::-1], height
    )


def _render_skipped_row(run: DebugRun, column_times: np.ndarray, height: int) -> np.ndarray:
    """The bar height is the fraction of the column's frames that the tracker skipped."""
    episode, processed = run.episode, run.series.get_column("frame").astype(int)
    is_skipped = np.zeros(processed[-1] + 2)
    is_skipped[episode.initial_state.frame + 1 : processed[-1]] = 1
    is_skipped[processed] = 0
    frames = np.clip(
        episode.timestamps.searchsorted(column_times, side="right") - 1, 0, processed[-1] + 1
    )
    counts = np.maximum(np.diff(frames), 1)
    fraction = np.add.reduceat(is_skipped, frames)[:-1] / counts
    layers = [
        (_map_columns_to_steps(run, column_times)[1] * 0.08, theme.HOVERED),
        (fraction * 0.6, theme.MUTED),
    ]
    return _render_bars(layers, height)


def _map_columns_to_steps(run: DebugRun, column_times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each pixel column's step index, and whether that step has been computed."""
    step_times = run.series.get_column("now")
    steps = step_times.searchsorted(column_times[:-1], side="right") - 1
    end_time = run.pending_state.now if run.pending_state else run.end_time
    return np.maximum(steps, 0), (steps >= 0) & (column_times[:-1] < end_time)


def _render_bars(layers: list[tuple[np.ndarray, theme.Colour]], height: int) -> np.ndarray:
    """Draw bars with heights in [0, 1] from the bottom. Later layers cover earlier ones."""
    levels = (np.arange(height, 0, -1)[:, None] - 0.5) / (height - 1 or 1)
    top_layer = np.zeros((height, len(layers[0][0])), int)
    for layer_number, (heights, _) in enumerate(layers, 1):
        top_layer[levels < heights] = layer_number
    palette = np.multiply([(0, 0, 0, 0), *(colour for _, colour in layers)], 255).astype(np.uint8)
    return palette.take(top_layer, axis=0)
