"""Format-independent tables and their cells. All text is unescaped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from vptz.app.terminal_tables import UNRANKED_MARK, format_unranked_footnote
from vptz.core.analysis.leaderboard import MetricAggregate
from vptz.core.analysis.statistics import Interval
from vptz.core.metrics import Metric

MISSING_VALUE = "–"
FAILED_MARK = "†"
FAILED_FOOTNOTE = (
    f"{FAILED_MARK} includes failed runs: the frames after a failure count as lost in live "
    "overlap and live TF. The other metrics do not penalize a failure."
)
PARTIAL_FOOTNOTE = "n is the number of runs with a value, where some have none."


@dataclass(frozen=True)
class TableCell:
    text: str
    csv_values: Mapping[str, Any]  # by the suffix to append to the column key
    annotation: str = ""  # an interval or a count, after the text
    failed: bool = False  # includes a failed run
    bold: bool = False
    is_published: bool = False  # quoted from a publication
    tooltip: str = ""
    exclusion_reasons: tuple[str, ...] = ()  # of the unranked runs that it includes

    @property
    def marked_text(self) -> str:
        return self.text + FAILED_MARK * self.failed + UNRANKED_MARK * bool(self.exclusion_reasons)

    def __str__(self) -> str:
        return f"{self.marked_text} {self.annotation}".rstrip()


class TableColumn(NamedTuple):
    key: str  # the CSV column name
    title: str
    is_numeric: bool = True
    hide_if_constant: bool = False


@dataclass
class ReportTable:
    name: str  # the file stem
    title: str
    caption: str
    columns: list[TableColumn]
    row_groups: list[list[list[TableCell]]]  # separated by horizontal rules
    metrics: Sequence[Metric] = ()  # those that it shows
    scoring: str = "standard"
    oracle: str = ""  # the label of the oracle whose runs it compares

    @property
    def rows(self) -> list[list[TableCell]]:
        return [row for group in self.row_groups for row in group]

    def drop_constant_columns(self) -> "ReportTable":
        """Return the table for display. CSV keeps all columns, so that its layout is fixed."""
        rows = self.rows
        indices = [
            index
            for index, column in enumerate(self.columns)
            if not column.hide_if_constant or len({row[index].text for row in rows}) > 1
        ]
        groups = [[[row[index] for index in indices] for row in group] for group in self.row_groups]
        return replace(self, columns=[self.columns[index] for index in indices], row_groups=groups)

    @property
    def footnotes(self) -> list[str]:
        cells = [cell for row in self.rows for cell in row]
        footnotes = []
        if any("n=" in cell.annotation for cell in cells):
            footnotes.append(PARTIAL_FOOTNOTE)
        if any(cell.failed for cell in cells):
            footnotes.append(FAILED_FOOTNOTE)
        if self.oracle:
            footnotes.append(
                f"{UNRANKED_MARK} with {self.oracle}, which reads the ground truth: not comparable "
                "with real trackers."
            )
        reasons = sorted({reason for cell in cells for reason in cell.exclusion_reasons})
        return [*footnotes, *map(format_unranked_footnote, reasons)]

    @property
    def full_caption(self) -> str:
        sentences = [self.caption]
        if any(cell.bold and "_runs" in cell.csv_values for row in self.rows for cell in row):
            sentences.append("The best value is bold.")
        return " ".join([*sentences, *self.footnotes])


def make_text_cell(text: str) -> TableCell:
    return TableCell(text, {"": text})


def make_number_cell(value: float | None, number_format: str = "d") -> TableCell:
    return TableCell(format_number(value, number_format), {"": value})


def make_metric_cells(means: Sequence[MetricAggregate], metric: Metric) -> list[TableCell]:
    """Return a cell per pipeline. The best value that no crash or gap biases is bold."""
    cells = [_make_metric_cell(mean, metric) for mean in means]
    values = {
        index: mean.value
        for index, mean in enumerate(means)
        if mean.value is not None
        and mean.value_count == mean.run_count
        and (metric.penalizes_failure or not mean.failed_count)
        and not mean.exclusion_reasons
    }
    if not metric.direction or len({cells[index].text for index in values}) < 2:
        return cells
    best_text = cells[max(values, key=lambda index: metric.direction * values[index])].text
    for index in values:
        cells[index] = replace(cells[index], bold=cells[index].text == best_text)
    return cells


def _make_metric_cell(mean: MetricAggregate, metric: Metric) -> TableCell:
    value, value_count, run_count, failed_count, exclusion_reasons = mean
    cell = TableCell(
        format_number(value, metric.number_format),
        {"": value, "_n": value_count, "_runs": run_count, "_failed": failed_count},
        annotation=f"(n={value_count})" if 0 < value_count < run_count else "",
        failed=failed_count > 0,
        tooltip=f"{value_count} of {run_count} runs have a value",
    )
    return mark_unranked(cell, exclusion_reasons)


def mark_unranked(cell: TableCell, reasons: tuple[str, ...]) -> TableCell:
    if not reasons:
        return cell
    csv_values = {**cell.csv_values, "_unranked_reason": "; ".join(reasons)}
    return replace(cell, csv_values=csv_values, exclusion_reasons=reasons)


def add_interval(cell: TableCell, interval: Interval | None, number_format: str) -> TableCell:
    low, high = interval or (None, None)
    bounds = f"[{format_number(low, number_format)}, {format_number(high, number_format)}]"
    annotation = f"{bounds} {cell.annotation}".strip() if interval else cell.annotation
    csv_values = {**cell.csv_values, "_low": low, "_high": high}
    return replace(cell, csv_values=csv_values, annotation=annotation)


def format_number(value: float | None, number_format: str) -> str:
    return MISSING_VALUE if value is None else f"{value:{number_format}}".replace("-", "−")


def to_sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]
