"""The report as a self-contained HTML page."""

import base64
import hashlib
import itertools
import math
import os
import re
import shlex
from importlib.resources import files

import jinja2
import numpy as np

from vptz.app.report.figures import ReportPlot
from vptz.app.report.sections import ReportSection
from vptz.app.report.table_model import format_number
from vptz.app.report.thumbnails import ThumbnailSet, compute_crop
from vptz.core.analysis.runs import ScoredRun, collect_source_notes
from vptz.core.metrics import CAMERA_METRICS, list_metrics
from vptz.core.results.custom_values import collect_custom_metrics
from vptz.core.simulation.episode import Step
from vptz.core.text_format import format_count

TIMELINE_HEIGHT = 40
MAX_EXPANDED_ROWS = 48


def render_page(
    runs: list[ScoredRun],
    sections: list[ReportSection],
    plots: list[list[ReportPlot]],
    thumbnails: ThumbnailSet,
    notes: list[str],
    read_errors: list[str],
) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_read_asset),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "base64": _encode_base64,
        "area_path": _build_area_path,
        "format_number": format_number,
        "format_count": format_count,
    }
    environment.globals |= {
        "PRIMARY_METRICS": [metric for metric in list_metrics() if metric.is_primary],
        "CAMERA_METRICS": CAMERA_METRICS,
        "TIMELINE_HEIGHT": TIMELINE_HEIGHT,
        "format_view_command": format_view_command,
        "compute_target_arrow": _compute_target_arrow,
        "compute_crop": compute_crop,
        "MAX_EXPANDED_ROWS": MAX_EXPANDED_ROWS,
    }
    script = _read_asset("filter.js")
    section_numbers: dict[ScoredRun, list[int]] = {run: [] for run in runs}
    for number, section in enumerate(sections, start=1):
        for run in section.leaderboard.runs:
            section_numbers[run].append(number)
    page = environment.get_template("page.jinja").render(
        runs=runs,
        sections=list(zip(sections, plots, strict=True)),
        section_numbers=section_numbers,
        thumbnails=thumbnails,
        notes=notes,
        custom_metrics=collect_custom_metrics(run.custom_values for run in runs),
        source_notes=collect_source_notes(runs),
        read_errors=read_errors,
        style=_read_asset("style.css"),
        script=script,
        script_digest=hashlib.sha256(script.encode()).digest(),
    )
    return page.encode(errors="replace")


def format_view_command(run: ScoredRun) -> str:
    """Quote the path for a POSIX shell or, on Windows, for PowerShell."""
    path = str(run.directory)
    if os.name == "nt":  # typographic quotes also terminate a PowerShell string
        return "vptz view '{}'".format(re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", path))
    return shlex.join(["vptz", "view", path])


def _read_asset(name: str) -> str:
    return (files("vptz.assets") / "report" / name).read_text(encoding="utf-8")


def _encode_base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _build_area_path(values: np.ndarray) -> str:
    """Return an SVG path that outlines unit-width bars with heights `values`, in [0, 1]."""
    tops = np.rint((1 - values) * TIMELINE_HEIGHT).astype(int).tolist()
    segments = (f"V{top}h{len(list(group))}" for top, group in itertools.groupby(tops))
    return f"M0 {TIMELINE_HEIGHT}{''.join(segments)}V{TIMELINE_HEIGHT}z"


def _compute_target_arrow(step: Step) -> tuple[float, float, float] | None:
    """Return (x, y, angle) of an arrow on the view's edge, if the target is out of view."""
    if step.score is None or step.score.in_view or step.score.true_centre is None:
        return None
    (x, y), (target_x, target_y) = step.camera.centre, step.score.true_centre
    offset_x, offset_y = target_x - x, target_y - y
    scale = max(abs(offset_x) / x, abs(offset_y) / y, 1)
    return x + offset_x / scale, y + offset_y / scale, math.degrees(math.atan2(offset_y, offset_x))
