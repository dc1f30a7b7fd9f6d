"""Text output of tables: CSV, Markdown, LaTeX and the terminal."""

import re
import textwrap
from dataclasses import replace
from typing import Any

from vptz.app.report.sections import ReportSection
from vptz.app.report.table_builders import describe_attributes
from vptz.app.report.table_model import FAILED_MARK, MISSING_VALUE, ReportTable, TableCell
from vptz.app.terminal_tables import UNRANKED_MARK, print_table
from vptz.core.analysis.redaction import redact_paths
from vptz.core.analysis.runs import ScoredRun, Scoring
from vptz.core.results.custom_values import collect_custom_metrics
from vptz.core.results.tables import SUMMARY_COLUMNS, build_summary_row, encode_csv
from vptz.core.text_format import sanitize_text

MAX_ROWS_PER_FLOAT = 45  # a longer table continues in another float
MAX_CHARACTERS_PER_COLUMN = 72  # a wider table spans both columns of a paper
TERMINAL_WIDTH = 100
MAX_TERMINAL_TABLE_WIDTH = 140  # a wider table is split into blocks of columns
MESSAGE_COLUMNS = {"note", "error", "unranked_reason", "source_notes"}

_LATEX_ESCAPES = str.maketrans(
    {char: f"\\{char}" for char in "#$%&_{}"}
    # Braces prevent ligatures, and parsing as an argument of the preceding row terminator.
    | {char: f"{{{char}}}" for char in "[]*-"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",
        "'": r"\texttt{\char13}",
        "`": r"\texttt{\char18}",
        "−": "$-$",
        "×": r"$\times$",
        "°": r"$^\circ$",
        "²": "$^2$",
        "³": "$^3$",
        MISSING_VALUE: "{--}",
        FAILED_MARK: r"$^\dagger$",
        UNRANKED_MARK: r"$^\ddagger$",
    }
)


def export_table(table: ReportTable, settings: str) -> dict[str, bytes]:
    caption = f"{table.full_caption} {settings}"
    return {
        f"{table.name}.csv": to_csv(table),
        f"{table.name}.md": to_markdown(table.drop_constant_columns(), caption).encode(),
        f"{table.name}.tex": to_latex(table.drop_constant_columns(), caption).encode(),
    }


def to_csv(table: ReportTable) -> bytes:
    """Use full precision, and a separate column for each count and interval bound."""
    rows = table.rows
    fields = dict.fromkeys(
        (index, suffix)
        for index in range(len(table.columns))
        for row in rows
        for suffix in row[index].csv_values
    )
    header = [table.columns[index].key + suffix for index, suffix in fields]
    cells = ([row[index].csv_values.get(suffix) for index, suffix in fields] for row in rows)
    return encode_csv([*header, "scoring"], ([*row, table.scoring] for row in cells))


def export_runs(runs: list[ScoredRun], scoring: Scoring) -> bytes:
    """Return the merged summary.csv of all result directories, without absolute paths."""
    custom_names = [metric.name for metric in collect_custom_metrics(r.custom_values for r in runs)]
    columns = [*SUMMARY_COLUMNS, "version", "first_lost", "scoring", "folder", *custom_names]
    rows = (_make_run_row(run, custom_names) | {"scoring": scoring} for run in runs)
    return encode_csv(columns, ([row[column] for column in columns] for row in rows))


def _make_run_row(run: ScoredRun, custom_names: list[str]) -> dict[str, Any]:
    summary = build_summary_row(replace(run.metadata, metrics=run.metrics), custom_names)
    row = summary | {"tracker": run.pipeline.tracker, "controller": run.pipeline.controller}
    for column in ("scenario", "sequence", "camera", "attributes"):
        row[column] = redact_paths(row[column])
    for column in row.keys() & MESSAGE_COLUMNS:
        row[column] = row[column] and run.redact_message(row[column])
    if any(row[column] != summary[column] for column in ("scenario", "sequence", "tracker")):
        row["run"] = row["run"].rpartition("_")[2]  # the prefix is a slug of the original names
    return row | {
        "version": run.pipeline.version or None,
        "first_lost": run.trace.loss_cause,
        "folder": f"runs/{row['run']}",
    }


def to_markdown(table: ReportTable, caption: str) -> str:
    def format_row(cells: list[str]) -> str:
        return f"| {' | '.join(cells)} |"

    def format_cell(cell: TableCell) -> str:
        text = _escape_markdown(cell.marked_text)
        if cell.bold:
            text = f"**{text}**"
        return f"{text} {cell.annotation}".rstrip()

    lines = [
        f"**{_escape_markdown(table.title)}.** {_escape_markdown(caption)}\n",
        format_row([_escape_markdown(column.title) for column in table.columns]),
        format_row(["--:" if column.is_numeric else ":--" for column in table.columns]),
        *(format_row([format_cell(cell) for cell in row]) for row in table.rows),
    ]
    return "\n".join(lines) + "\n"


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", sanitize_text(text))


def to_latex(table: ReportTable, caption: str) -> str:
    """Return floats for \\input in a one- or two-column paper."""
    titles, rows = [column.title for column in table.columns], table.rows
    character_count = sum(
        max(len(str(cell)) for cell in cells) + 2 for cells in zip(titles, *rows, strict=True)
    )
    environment = "table*" if character_count > MAX_CHARACTERS_PER_COLUMN else "table"
    alignments = "".join("r" if column.is_numeric else "l" for column in table.columns)
    body = [
        r"\midrule " * (index == 0) + " & ".join(map(_format_latex_cell, row)) + r" \\"
        for row_group in table.row_groups
        for index, row in enumerate(row_group)
    ]
    title, escaped_caption = (
        _escape_latex(table.title),
        "'".join(map(_escape_latex, caption.split("'"))),
    )
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for start in range(0, len(body), MAX_ROWS_PER_FLOAT):
        first_row, *other_rows = body[start : start + MAX_ROWS_PER_FLOAT]
        lines += [
            f"\\begin{{{environment}}}\\centering",
            f"\\caption{{{title}, continued.}}"
            if start
            else f"\\caption[{title}]{{{title}. {escaped_caption}}}\\label{{tab:{table.name}}}",
            r"\smallskip\footnotesize\setlength{\tabcolsep}{4pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            f"\\begin{{tabular}}{{{alignments}}}\\toprule",
            " & ".join(map(_escape_latex, titles)) + r" \\ \midrule",
            first_row.removeprefix(r"\midrule "),
            *other_rows,
            r"\bottomrule\end{tabular}}",
            f"\\end{{{environment}}}",
        ]
    return "\n".join(lines) + "\n"


def _format_latex_cell(cell: TableCell) -> str:
    text = (
        f"\\textbf{{{_escape_latex(cell.marked_text)}}}"
        if cell.bold
        else _escape_latex(cell.marked_text)
    )
    text = f"\\textit{{{text}}}" if cell.is_published else text
    return f"{text} {{\\scriptsize {_escape_latex(cell.annotation)}}}" if cell.annotation else text


def _escape_latex(text: str) -> str:
    return sanitize_text(text).translate(_LATEX_ESCAPES)


def print_section(section: ReportSection) -> None:
    print(f"{section.title}\n{'=' * len(section.title)}")
    for text in (section.settings, *section.notes):
        _print_paragraph(text)
    # The ranking is printed last, so that it remains on the screen.
    tables = section.sequence_tables + section.attribute_tables + section.summary_tables
    for table in tables + section.ranking_tables[::-1]:
        _print_report_table(table.drop_constant_columns())
    print()
    footnotes = dict.fromkeys(text for table in section.tables for text in table.footnotes)
    for text in (*(table.caption for table in section.ranking_tables), *footnotes):
        _print_paragraph(text)
    if attributes := describe_attributes(section.leaderboard.sequences_by_attribute):
        _print_paragraph(attributes)
    print()


def _print_report_table(table: ReportTable) -> None:
    print(f"\n{table.title}")
    # Left-align up to the first text column, and the next one if it is also text.
    text_columns = [column.is_numeric for column in table.columns].index(False) + 1
    text_columns += not table.columns[text_columns].is_numeric
    columns = [
        [sanitize_text(column.title), *(str(row[index]) for row in table.rows)]
        for index, column in enumerate(table.columns)
    ]
    blocks = [columns[: text_columns + 1]]
    for column in columns[text_columns + 1 :]:
        width = sum(max(map(len, cells)) + 2 for cells in (*blocks[-1], column))
        if width > MAX_TERMINAL_TABLE_WIDTH:
            blocks.append(columns[:text_columns])
        blocks[-1].append(column)
    for index, block in enumerate(blocks):
        if index:
            print()
        titles, *rows = zip(*block, strict=True)
        print_table(titles, rows, text_columns)


def _print_paragraph(text: str) -> None:
    text = sanitize_text(text)
    print(textwrap.fill(text, TERMINAL_WIDTH, break_long_words=False, break_on_hyphens=False))
