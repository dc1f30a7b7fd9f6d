"""The style, legends and file formats that all plots share, sized for a two-column paper."""

import io
import math
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.lines import Line2D

from vptz.app.report.table_model import FAILED_MARK
from vptz.app.terminal_tables import UNRANKED_MARK
from vptz.core.analysis.leaderboard import Leaderboard
from vptz.core.analysis.runs import PipelineKey
from vptz.core.text_format import sanitize_text

COLUMN_WIDTH, PAGE_WIDTH = 3.4, 7.0  # inches
MAX_LABEL_LENGTH = 40

LineStyle = dict[str, Any]
LegendEntries = list[tuple[str, LineStyle]]

_COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#332288", "#882255", "#999933", "#222222"),
)
# Markers and dashes keep the lines distinguishable in greyscale.
LINE_STYLES: list[LineStyle] = [
    {"color": colour, "marker": marker, "linestyle": ("-", "--", "-.", ":")[index % 4]}
    for index, (colour, marker) in enumerate(zip(_COLOURS, "osD^vP<X>*", strict=True))
]
NO_LINE: LineStyle = {"linestyle": ""}
_FALLBACK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "Arial Unicode MS")
_RC_PARAMS = {
    "font.size": 7.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "legend.fontsize": 7,
    "legend.handlelength": 2.8,
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "text.parse_math": False,  # labels may contain a literal $
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "vptz",
}


class ReportPlot(NamedTuple):
    name: str
    caption: str
    is_wide: bool
    svg: bytes
    pdf: bytes


def format_label(leaderboard: Leaderboard, pipeline: PipelineKey) -> str:
    """Append the marks, and the rank if the label is truncated or the font may not cover it."""
    label, rank = shorten_label(leaderboard.get_label(pipeline)), leaderboard.ranks.get(pipeline)
    if rank is not None and not label.isascii():
        label += f" (#{rank})"
    is_marked = bool(leaderboard.condition.oracle or leaderboard.exclusion_reasons[pipeline])
    return label + FAILED_MARK * leaderboard.has_failed_runs(pipeline) + UNRANKED_MARK * is_marked


def shorten_label(text: str) -> str:
    label, half_length = sanitize_text(text), MAX_LABEL_LENGTH // 2
    if len(label) > MAX_LABEL_LENGTH:
        return f"{label[:half_length]}…{label[-half_length:]}"
    return label


def explain_marks(leaderboard: Leaderboard, pipelines: Collection[PipelineKey]) -> LegendEntries:
    """Return a legend entry for each mark that `format_label` gives one of `pipelines`."""
    labels = []
    if any(map(leaderboard.has_failed_runs, pipelines)):
        labels.append(f"{FAILED_MARK} includes failed runs")
    if oracle := leaderboard.condition.oracle:
        labels.append(f"{UNRANKED_MARK} with {shorten_label(oracle)}")
    elif any(leaderboard.exclusion_reasons[pipeline] for pipeline in pipelines):
        labels.append(f"{UNRANKED_MARK} not ranked")
    return [(label, NO_LINE) for label in labels]


@contextmanager
def use_paper_style() -> Iterator[None]:
    """Override the user's matplotlibrc. Both drawing and saving require this context."""
    fonts = ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in get_font_names())]
    rc_params = _RC_PARAMS | {"font.family": [*fonts, "sans-serif"]}
    with matplotlib.style.context(["default", rc_params]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # such a label includes its rank
        yield


def create_figure(width: float, height: float, legend: LegendEntries) -> Figure:
    """Add the legend below `height`, in as many columns as fit `width`."""
    entry_widths = np.array([0.5 + 0.058 * len(label) for label, _ in legend])
    column_count = 1
    for count in range(2, len(legend) + 1):
        if sum(map(max, np.array_split(entry_widths, count))) <= width:
            column_count = count
    row_count = math.ceil(len(legend) / column_count)
    figure = Figure((width, height + 0.145 * row_count), layout="constrained")
    lines = [Line2D([], [], **style) for _, style in legend]
    artist = figure.legend(
        lines, ["-"] * len(lines), loc="outside lower center", ncols=column_count
    )
    for text, (label, _) in zip(artist.get_texts(), legend, strict=True):
        text.set_text(label)  # `legend` would hide a label that starts with an underscore
    return figure


def save_plot(name: str, caption: str, figure: Figure) -> ReportPlot:
    svg, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    figure.set_layout_engine(None)  # reuse the layout, which saves a second drawing pass
    figure.savefig(svg, format="svg", metadata={"Date": None})
    is_wide = figure.get_figwidth() == PAGE_WIDTH
    return ReportPlot(name, caption, is_wide, svg.getvalue(), pdf.getvalue())
