"""The plot of framing error against RMS acceleration."""

import math
from collections.abc import Mapping

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from vptz.app.report import figures
from vptz.app.report.figures import LineStyle, ReportPlot
from vptz.app.report.table_model import FAILED_MARK
from vptz.app.terminal_tables import UNRANKED_MARK
from vptz.core.analysis.leaderboard import Leaderboard
from vptz.core.analysis.parameter_grids import ParameterGrid, find_parameter_grids
from vptz.core.analysis.runs import PipelineKey
from vptz.core.metrics import METRICS

X_METRIC, Y_METRIC = METRICS["rms_acceleration"], METRICS["framing_error_deg"]
MAX_PANEL_COLUMNS = 2
MAX_LABELS_PER_PANEL = 16
MIN_LOG_RATIO = 8  # an axis is logarithmic if its values span this factor

Points = Mapping[PipelineKey, tuple[float, float]]

_OTHER_STYLE: LineStyle = {"color": "#aaaaaa", "marker": ".", "linestyle": "-"}
_LABEL_OFFSETS = [(-4, -3), (4, 3), (-4, 3), (4, -3)]  # in points; the lower left is usually empty


def draw_tradeoff_plot(leaderboard: Leaderboard) -> ReportPlot | None:
    """Draw one panel per communication delay. Return None if no pipeline has both metrics."""
    grids, delays = find_parameter_grids(leaderboard), leaderboard.delays
    points_by_delay = {delay: _collect_points(leaderboard, delay) for delay in delays}
    plotted = {pipeline for points in points_by_delay.values() for pipeline in points}
    if not plotted:
        return None
    grids = [grid for grid in grids if not plotted.isdisjoint(grid.members)]
    styles = [*figures.LINE_STYLES, *[_OTHER_STYLE] * len(grids)]
    column_count = min(len(delays), MAX_PANEL_COLUMNS)
    row_count = math.ceil(len(delays) / column_count)
    height = 3.3 if len(delays) == 1 else 2.7 * row_count
    figure = figures.create_figure(figures.PAGE_WIDTH, height, _build_legend(leaderboard, grids))
    labels_by_axes: dict[Axes, list[tuple[str, tuple[float, float], str]]] = {}
    for number, (delay, points) in enumerate(points_by_delay.items(), start=1):
        shared_axes = next(iter(labels_by_axes), None)
        axes = figure.add_subplot(
            row_count, column_count, number, sharex=shared_axes, sharey=shared_axes
        )
        axes.set(xlabel="RMS acceleration (deg/s²)", ylabel="Framing error (degrees)")
        if len(delays) > 1:
            axes.set_title(f"Communication delay {delay:g} s", fontsize=7.5)
        labels_by_axes[axes] = [
            (label, points[pipeline], style["color"])
            for grid, style in zip(grids, styles, strict=False)
            for pipeline, label in _draw_grid(axes, leaderboard, grid, points, style).items()
        ]
    all_points = [point for points in points_by_delay.values() for point in points.values()]
    for name, values in zip("xy", zip(*all_points, strict=True), strict=True):
        _configure_axis(axes, name, values)
    _draw_labels(figure, labels_by_axes)
    caption = "Framing error against RMS acceleration, averaged over the sequences; lower left is "
    caption += "better."
    if any(len(grid.members) > 1 for grid in grids):
        caption += (
            " Lines join the members of a parameter grid along the parameter with the most values."
            " A point is hollow if another in its grid is better in both metrics, or a run failed."
        )
    return figures.save_plot("tradeoff", caption, figure)


def _collect_points(leaderboard: Leaderboard, delay: float) -> Points:
    points = {}
    for pipeline in leaderboard.pipelines:
        x, y = (
            leaderboard.aggregate_metric(pipeline, m, delay=delay) for m in (X_METRIC, Y_METRIC)
        )
        if x.value is not None and y.value is not None:
            points[pipeline] = x.value, y.value
    return points


def _build_legend(leaderboard: Leaderboard, grids: list[ParameterGrid]) -> figures.LegendEntries:
    legend = []
    for grid, style in zip(grids, figures.LINE_STYLES, strict=False):
        best_member, *other_members = grid.members
        if other_members:
            label = figures.shorten_label(leaderboard.get_label(grid.key))
            label += UNRANKED_MARK * bool(leaderboard.condition.oracle)
            label += f" ({len(grid.members)} settings)"
            legend.append((label, style | {"linestyle": "-"}))
        else:
            legend.append((figures.format_label(leaderboard, best_member), style | figures.NO_LINE))
    if len(grids) > len(legend):
        legend.append((f"{len(grids) - len(legend)} more", _OTHER_STYLE | figures.NO_LINE))
    return legend + figures.explain_marks(leaderboard, leaderboard.pipelines)


def _draw_grid(
    axes: Axes, leaderboard: Leaderboard, grid: ParameterGrid, points: Points, style: LineStyle
) -> dict[PipelineKey, str]:
    """Return the label of each point that needs one."""
    for line in grid.list_lines():
        if len(line_points := [points[key] for key in line if key in points]) > 1:
            axes.plot(
                *zip(*line_points, strict=True), color=style["color"], linewidth=0.7, alpha=0.5
            )
    members = [pipeline for pipeline in grid.members if pipeline in points]
    complete = [points[key] for key in members if not leaderboard.has_failed_runs(key)]
    labels = {}
    for pipeline in members:
        x, y = points[pipeline]
        marks = FAILED_MARK * leaderboard.has_failed_runs(pipeline)
        is_optimal = not marks and not any(
            other[0] <= x and other[1] <= y and other != (x, y) for other in complete
        )
        face_colour = style["color"] if is_optimal else "white"
        size = 6 if len(grid.members) == 1 else 4
        axes.plot(
            x,
            y,
            markerfacecolor=face_colour,
            markersize=size,
            clip_on=False,
            **style | figures.NO_LINE,
        )
        marks += UNRANKED_MARK * bool(leaderboard.exclusion_reasons[pipeline])
        text = figures.shorten_label(grid.format_parameters(pipeline)) if is_optimal else ""
        if len(grid.members) > 1 and (text or marks):
            labels[pipeline] = text + marks
    return labels


def _configure_axis(axes: Axes, name: str, values: tuple[float, ...]) -> None:
    """A few unstable controllers would compress all others on a linear axis."""
    positive = [value for value in values if value > 1e-3]
    if not positive or max(positive) < MIN_LOG_RATIO * min(positive):
        axes.set(**{f"{name}lim": (0, max(*values, 0.1) * 1.08)})
        return
    low, high = min(positive) / 1.5, max(positive) * 1.5
    if len(positive) < len(values):  # a fixed camera has no acceleration
        getattr(axes, f"set_{name}scale")("symlog", linthresh=low, linscale=0.2)
        axes.set(**{f"{name}lim": (0, high)})
    else:
        axes.set(**{f"{name}scale": "log", f"{name}lim": (low, high)})
    axis = getattr(axes, f"{name}axis")
    ticks = LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)).tick_values(low, high)
    axis.set_ticks([0] * (len(positive) < len(values)) + [t for t in ticks if low <= t <= high])
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def _draw_labels(
    figure: Figure, labels_by_axes: Mapping[Axes, list[tuple[str, tuple[float, float], str]]]
) -> None:
    """Omit a label if every position overlaps a point, an earlier label or the panel's edge."""
    figure.draw_without_rendering()  # the layout determines the labels' extents
    for axes, labels in labels_by_axes.items():
        markers = [line for line in axes.lines if line.get_marker() != "None"]
        occupied: list[Bbox] = [marker.get_window_extent() for marker in markers]
        for text, point, colour in labels[:MAX_LABELS_PER_PANEL]:
            for offset in _LABEL_OFFSETS:
                annotation = axes.annotate(
                    text,
                    point,
                    offset,
                    textcoords="offset points",
                    horizontalalignment="right" if offset[0] < 0 else "left",
                    verticalalignment="top" if offset[1] < 0 else "bottom",
                    color=colour,
                    fontsize=6,
                    in_layout=False,
                )
                extent = annotation.get_window_extent()
                is_inside = all(axes.bbox.contains(*corner) for corner in extent.corners())
                if is_inside and not extent.count_overlaps(occupied):
                    occupied.append(extent)
                    break
                annotation.remove()
