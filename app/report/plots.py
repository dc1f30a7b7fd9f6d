"""The selection of a leaderboard's plots, and those of its metrics and curves."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from vptz.app.report import chen2015
from vptz.app.report.figures import (
    COLUMN_WIDTH,
    LINE_STYLES,
    NO_LINE,
    PAGE_WIDTH,
    LegendEntries,
    LineStyle,
    ReportPlot,
    create_figure,
    explain_marks,
    format_label,
    save_plot,
    shorten_label,
    use_paper_style,
)
from vptz.app.report.pan_plot import draw_pan_plot
from vptz.app.report.table_model import format_number, to_sentence_case
from vptz.app.report.tradeoff_plot import draw_tradeoff_plot
from vptz.core.analysis.leaderboard import Leaderboard
from vptz.core.analysis.litiv import LITIV_METRICS
from vptz.core.analysis.runs import PipelineKey, Scoring
from vptz.core.analysis.statistics import compute_bootstrap_interval
from vptz.core.metrics import (
    METRICS,
    OVERLAP_THRESHOLDS,
    PIXEL_THRESHOLDS,
    Metric,
)

DELAY_PLOT_COLUMNS = 4
_PUBLISHED_STYLE: LineStyle = {"color": "#888888", "linestyle": ":", "marker": "x"}
# By curve: the thresholds, the metric shown in the legend, and the axis labels.
_CURVES = {
    "success": (OVERLAP_THRESHOLDS, "auc", "Overlap threshold", "Success rate"),
    "precision": (
        PIXEL_THRESHOLDS,
        "precision",
        "Centre location error threshold (px)",
        "Precision",
    ),
}


def draw_plots(leaderboard: Leaderboard, scoring: Scoring) -> list[ReportPlot]:
    with use_paper_style():
        plots = [_draw_delay_plot(leaderboard, scoring)] if len(leaderboard.delays) > 1 else []
        if any(run.metrics.get("rms_acceleration") for run in leaderboard.runs):  # a camera moved
            plots += filter(None, [draw_tradeoff_plot(leaderboard), draw_pan_plot(leaderboard)])
        if not leaderboard.condition.has_box_metrics:
            return plots
        plots += [_draw_curve_plot(leaderboard, name) for name in _CURVES]
        return [*plots, _draw_speed_plot(leaderboard, scoring)]


def _draw_delay_plot(leaderboard: Leaderboard, scoring: Scoring) -> ReportPlot:
    delays, styles = leaderboard.delays, _assign_styles(leaderboard)
    legend = _build_legend(leaderboard)
    if has_published_values := chen2015.uses_protocol(leaderboard):
        legend.insert(len(styles), (f"{chen2015.TRACKER_LABEL}, LITIV dataset", _PUBLISHED_STYLE))
    metrics = _select_delay_metrics(leaderboard)
    row_count = math.ceil(len(metrics) / DELAY_PLOT_COLUMNS)
    figure = create_figure(PAGE_WIDTH, 1.95 * row_count, legend)
    has_dense_ticks = min(np.diff(delays)) < 0.3 * (delays[-1] - delays[0])
    for number, metric in enumerate(metrics, start=1):
        axes = figure.add_subplot(row_count, DELAY_PLOT_COLUMNS, number)
        for pipeline, style in styles.items():
            means = [
                leaderboard.aggregate_metric(pipeline, metric, delay=delay) for delay in delays
            ]
            axes.plot(
                delays, np.array([mean.value for mean in means], float), clip_on=False, **style
            )
            for delay in delays if metric.is_live or metric == leaderboard.rank_metric else ():
                values = leaderboard.aggregate_by_sequence(pipeline, metric, delay)
                _draw_error_bar(axes, delay, values, style)
        if has_published_values and metric.name in LITIV_METRICS:
            published = {delay: chen2015.get_value(metric.name, delay) for delay in delays}
            points = [(delay, value) for delay, value in published.items() if value is not None]
            axes.plot(*zip(*points, strict=True), **_PUBLISHED_STYLE)
        _configure_metric_axis(axes, metric, scoring)
        axes.set_xticks(delays, [f"{delay:g}" for delay in delays], rotation=60 * has_dense_ticks)
        if number > len(metrics) - DELAY_PLOT_COLUMNS:
            axes.set_xlabel("Communication delay (s)", fontsize=6.5)
    caption = "Metrics against the communication delay."
    return save_plot("delay", caption + _describe_error_bars(leaderboard), figure)


def _select_delay_metrics(leaderboard: Leaderboard) -> list[Metric]:
    """Return the rank metric, and others that fill whole rows of panels."""
    if leaderboard.condition.oracle:
        names = ["framing_error_deg", "rms_acceleration", "reversal_rate", "live_tf"]
    elif leaderboard.condition.profile.is_streaming:
        names = ["live_overlap", "live_tf", "framing_error_deg", "rms_acceleration", *LITIV_METRICS]
    else:
        names = ["live_overlap", "live_tf", *LITIV_METRICS, "success", "auc"]
    metrics = dict.fromkeys([leaderboard.rank_metric, *(METRICS[name] for name in names)])
    return list(metrics)[: len(names)]


def _draw_curve_plot(leaderboard: Leaderboard, name: str) -> ReportPlot:
    thresholds, metric_name, x_label, y_label = _CURVES[name]
    metric = METRICS[metric_name]
    figure = create_figure(COLUMN_WIDTH, 2.5, _build_legend(leaderboard, metric))
    axes = figure.subplots()
    for pipeline, style in _assign_styles(leaderboard).items():
        if (curve := leaderboard.compute_mean_curve(pipeline, name)) is not None:
            axes.plot(thresholds, curve, markevery=len(thresholds) // 10, clip_on=False, **style)
    axes.set(xlim=(0, thresholds[-1]), ylim=(0, 1), xlabel=x_label, ylabel=y_label)
    return save_plot(
        name, f"{y_label} over the processed frames. Brackets: {metric.label}.", figure
    )


def _draw_speed_plot(leaderboard: Leaderboard, scoring: Scoring) -> ReportPlot:
    metric, styles = leaderboard.rank_metric, _assign_styles(leaderboard)
    legend = [(label, style | NO_LINE) for label, style in _build_legend(leaderboard)]
    figure = create_figure(COLUMN_WIDTH, 2.5, legend)
    axes, times_ms = figure.subplots(), []
    for pipeline in leaderboard.pipelines:
        rate = leaderboard.aggregate_metric(pipeline, METRICS["fps"]).value
        value = leaderboard.aggregate_metric(pipeline, metric).value
        if not rate or value is None:
            continue
        times_ms.append(time_ms := 1000 / rate)
        if style := styles.get(pipeline):
            axes.plot(time_ms, value, markersize=5, clip_on=False, zorder=3, **style)
            _draw_error_bar(
                axes, time_ms, leaderboard.aggregate_by_sequence(pipeline, metric), style
            )
        else:
            axes.plot(time_ms, value, ".", color="#aaaaaa")
    low, high = min(times_ms, default=1) / 2.5, max(times_ms, default=1) * 2.5
    axes.set(xlim=(low, high), xscale="log", xlabel="Processing time per step (ms)")
    _configure_metric_axis(axes, metric, scoring)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    caption = f"{to_sentence_case(metric.label)} against the measured processing time."
    if leaderboard.condition.processing_delay != "measured":
        caption += " The simulation used a fixed processing delay."
    return save_plot("speed", caption + _describe_error_bars(leaderboard), figure)


def _configure_metric_axis(axes: Axes, metric: Metric, scoring: Scoring) -> None:
    """Label the y axis and extend it to zero. Call this after plotting."""
    label = to_sentence_case(shorten_label(metric.short_label.removesuffix("°")))
    if metric.unit:
        label += f" ({shorten_label(metric.unit)})"
    if scoring == "litiv" and metric.name in LITIV_METRICS:
        label += ", LITIV"
    if metric.direction:
        axes.set_title(f"{metric.direction.name.lower()} is better", fontsize=6.5, color="#666666")
    axes.set_ylabel(label)
    axes.set_ylim(min(axes.dataLim.y0 * 1.05, 0), max(axes.dataLim.y1 * 1.05, 0.1))


def _assign_styles(leaderboard: Leaderboard) -> dict[PipelineKey, LineStyle]:
    """Only the top pipelines are plotted: one per distinguishable style."""
    return dict(zip(leaderboard.pipelines, LINE_STYLES, strict=False))


def _build_legend(leaderboard: Leaderboard, metric: Metric | None = None) -> LegendEntries:
    """With `metric`, show its value for each pipeline and sort by it, as OTB's plots do."""
    styles, sort_metric = _assign_styles(leaderboard), metric or leaderboard.rank_metric
    legend = []
    for pipeline in sorted(styles, key=lambda key: leaderboard.compute_sort_key(key, sort_metric)):
        label = format_label(leaderboard, pipeline)
        if metric:
            value = leaderboard.aggregate_metric(pipeline, metric).value
            label += f" [{format_number(value, metric.number_format)}]"
        legend.append((label, styles[pipeline]))
    legend += explain_marks(leaderboard, styles)
    if len(styles) < len(leaderboard.pipelines):
        legend.append((f"top {len(styles)} of {len(leaderboard.pipelines)}", NO_LINE))
    return legend


def _draw_error_bar(axes: Axes, x: float, values: np.ndarray, style: LineStyle) -> None:
    if interval := compute_bootstrap_interval(values):
        axes.plot([x, x], interval, color=style["color"], alpha=0.45, linewidth=0.8, marker="_")


def _describe_error_bars(leaderboard: Leaderboard) -> str:
    return " Error bars: 95% bootstrap intervals." if len(leaderboard.sequences) > 1 else ""
