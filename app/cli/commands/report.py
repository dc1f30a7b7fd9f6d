import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from vptz.app.cli import options
from vptz.core.text_format import format_as_options, format_count, sanitize_text

EXIT_INCOMPLETE = 1
MAX_PRINTED_ERRORS = 10


def generate_report(
    directories: Annotated[
        list[Path], Argument(metavar="DIR...", help="Result directories.", show_default=False)
    ],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Output directory.  [default: the first DIR]")
    ] = None,
    rank_by: Annotated[
        str | None,
        Option(
            metavar="METRIC",
            help="Metric to rank by, such as framing_error_deg.  "
            "[default: live_overlap; oracle runs: framing_error_deg]",
        ),
    ] = None,
    metric: options.CustomMetrics = None,
    scoring: Annotated[
        Literal["standard", "litiv"], Option(help="litiv applies the LITIV evaluator's rules.")
    ] = "standard",
    source: Annotated[
        list[str] | None, Option(metavar="SOURCE", help="New location of a moved video.")
    ] = None,
    thumbnails: Annotated[
        bool, Option(help="Render thumbnails of each run's first target loss.")
    ] = True,
) -> None:
    """Merge result directories, write DIR/report.html, and print the tables.

    DIR/report/ receives each table as CSV, Markdown and LaTeX, and each plot as PDF.
    """
    from vptz.app.report.build import EXPORT_DIRECTORY, write_report
    from vptz.app.report.exports import print_section
    from vptz.app.terminal_tables import print_results
    from vptz.core.analysis.runs import collect_source_notes
    from vptz.core.console import show_progress
    from vptz.core.results.custom_metrics import CustomMetricSet

    custom_metrics = CustomMetricSet((None, text) for text in metric or ())
    with show_progress() as report_progress:
        report = write_report(
            directories,
            out,
            scoring,
            thumbnails,
            source or (),
            report_progress,
            rank_by,
            custom_metrics,
        )
    for section in report.sections:
        print_section(section)
    if not report.sections:
        print_results([run.metadata for run in report.runs])

    errors = report.errors[:MAX_PRINTED_ERRORS]
    if hidden_count := len(report.errors[MAX_PRINTED_ERRORS:]):
        errors.append(f"{hidden_count} more runs were skipped; the report lists them")
    move_messages = (
        f"moved an edited or unrelated file to {path}" for path in report.superseded_files
    )
    source_notes = (
        f"{scenario}: {note}"
        for scenario, scenario_notes in collect_source_notes(report.runs).items()
        for note in scenario_notes
    )
    sys.stdout.flush()
    for line in (*source_notes, *report.notes, *errors, *move_messages):
        print(f"vptz: {sanitize_text(format_as_options(line))}", file=sys.stderr)
    failed_count = sum(run.failed for run in report.runs)
    summary = format_count(len(report.runs), "run")
    if failed_count:
        summary += f" ({failed_count} FAILED)"
    export_directory = report.page.with_name(EXPORT_DIRECTORY)
    print(sanitize_text(f"{summary} in {report.page}, and the exports in {export_directory}"))
    if errors or custom_metrics.describe_failures():
        raise Exit(EXIT_INCOMPLETE)
