"""The plot of pan against time on one sequence, which shows lag and oscillation."""

import numpy as np

from vptz.app.report import figures
from vptz.app.report.figures import LineStyle, ReportPlot
from vptz.core.analysis.leaderboard import Leaderboard
from vptz.core.analysis.pan_series import compute_pan_series
from vptz.core.analysis.parameter_grids import find_parameter_grids
from vptz.core.analysis.runs import PipelineKey, ScoredRun, SequenceKey
from vptz.core.results.run_files import load_record

MAX_ROWS = 6
MAX_DURATION = 30  # seconds; a longer plot would not resolve an oscillation

_TARGET_STYLE: LineStyle = {"color": "#999999", "linewidth": 2.2}
_CAMERA_STYLE: LineStyle = {"color": figures.LINE_STYLES[0]["color"], "linewidth": 0.9}
_ERROR_STYLE: LineStyle = {"color": figures.LINE_STYLES[1]["color"], "linewidth": 0.9}


def draw_pan_plot(leaderboard: Leaderboard) -> ReportPlot:
    """Draw one row per selected pipeline. At least one run must have poses."""
    sequence, delay, runs = _select_task(leaderboard)
    pipelines = _select_pipelines(leaderboard, runs)
    records = [load_record(runs[key].directory, runs[key].metadata) for key in pipelines]
    series = compute_pan_series(records)
    is_shown = series.times <= MAX_DURATION
    times, target_pans = series.times[is_shown], series.target_pans[is_shown]
    legend = [("target", _TARGET_STYLE), ("camera", _CAMERA_STYLE)]
    legend += [("camera − target", _ERROR_STYLE), *figures.explain_marks(leaderboard, pipelines)]
    figure = figures.create_figure(figures.PAGE_WIDTH, 0.5 + 0.95 * len(pipelines), legend)
    rows = figure.subplots(len(pipelines), 2, sharex=True, squeeze=False)
    for (pan_axes, error_axes), pipeline, pans in zip(
        rows, pipelines, series.camera_pans, strict=True
    ):
        pan_axes.plot(times, target_pans, **_TARGET_STYLE)
        pan_axes.plot(times, pans[is_shown], **_CAMERA_STYLE)
        error_axes.axhline(0, **_TARGET_STYLE | {"linewidth": 0.6})
        errors = (pans[is_shown] - target_pans + 180) % 360 - 180
        error_axes.plot(times, errors, **_ERROR_STYLE)
        rank = f"#{leaderboard.ranks[pipeline]}  " if pipeline in leaderboard.ranks else ""
        label = figures.format_label(leaderboard, pipeline)
        pan_axes.set_title(rank + label, loc="left", fontsize=7.5, pad=3)
        pan_axes.set(ylabel="Pan (°)", xlim=(0, max(times[-1], 0.1)))
        limit = 1.1 * np.nanmax(np.abs(errors), initial=1)
        error_axes.set(ylabel="Error (°)", ylim=(-limit, limit))
    for axes in rows[-1]:
        axes.set_xlabel("Time (s)")
    figure.align_ylabels()

    caption = f"Pan against time on {leaderboard.sequence_labels[sequence]}"
    if len(leaderboard.delays) > 1:
        caption += f" with a communication delay of {delay:g} s"
    if len(leaderboard.sequences) * len(leaderboard.delays) > 1:
        caption += ", where the median RMS acceleration is highest"
    caption += ". Each row has its own scale."
    if np.isnan(target_pans[1:]).any():
        caption += " The target is omitted where it is unannotated or behind every camera."
    if not is_shown.all():
        caption += f" Only the first {MAX_DURATION} s are shown."
    if len(pipelines) < len(leaderboard.pipelines):
        caption += (
            f" Shown are {len(pipelines)} of {len(leaderboard.pipelines)}: the best of each "
            "parameter grid, the one with the most acceleration, and others across the ranking."
        )
    return figures.save_plot("pan", caption, figure)


def _select_task(
    leaderboard: Leaderboard,
) -> tuple[SequenceKey, float, dict[PipelineKey, ScoredRun]]:
    """Return a sequence and a delay, with each pipeline's first repeat that has poses."""
    runs_by_task: dict[tuple[SequenceKey, float], dict[PipelineKey, ScoredRun]] = {}
    for run in leaderboard.runs:
        if run.metrics.get("rms_acceleration") is not None:
            task = run.sequence, run.metadata.spec.settings.comm_delay
            runs_by_task.setdefault(task, {}).setdefault(run.pipeline, run)

    def get_priority(task: tuple[SequenceKey, float]) -> tuple[int, float]:
        runs = runs_by_task[task].values()
        return len(runs), float(np.median([_get_acceleration(run) for run in runs]))

    task = max(runs_by_task, key=get_priority)
    return *task, runs_by_task[task]


def _select_pipelines(
    leaderboard: Leaderboard, runs: dict[PipelineKey, ScoredRun]
) -> list[PipelineKey]:
    """Return at most MAX_ROWS of the pipelines in `runs`, in the leaderboard's order."""
    pipelines = list(runs)
    candidates = [
        pipelines[0],
        max(pipelines, key=lambda pipeline: _get_acceleration(runs[pipeline])),
        *(next(iter(grid.members)) for grid in find_parameter_grids(leaderboard)),
        *(pipelines[round(index)] for index in np.linspace(len(pipelines) - 1, 0, MAX_ROWS)),
    ]
    selected = list(dict.fromkeys(key for key in candidates if key in runs))[:MAX_ROWS]
    return sorted(selected, key=pipelines.index)


def _get_acceleration(run: ScoredRun) -> float:
    return run.metrics["rms_acceleration"] or 0.0
