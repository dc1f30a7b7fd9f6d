"""Report generation: load the runs, build the tables and plots, and write the files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vptz.app.report.exports import export_runs, export_table
from vptz.app.report.page import render_page
from vptz.app.report.plots import draw_plots
from vptz.app.report.sections import ReportSection, build_sections, generate_report_notes
from vptz.app.report.thumbnails import ThumbnailSet, render_thumbnails
from vptz.core.analysis.runs import ScoredRun, Scoring, load_runs
from vptz.core.progress import ProgressCallback, ignore_progress
from vptz.core.results.custom_metrics import CustomMetricSet
from vptz.core.results.store import ResultStore

PAGE_FILE = "report.html"
EXPORT_DIRECTORY = "report"


@dataclass(frozen=True)
class Report:
    page: Path
    runs: list[ScoredRun]
    sections: list[ReportSection]
    notes: list[str]
    errors: list[str]  # a message for each unreadable run
    superseded_files: list[Path]  # the new paths of user files that would have been overwritten


def write_report(
    directories: Sequence[Path],
    output_directory: Path | None = None,
    scoring: Scoring = "standard",
    include_thumbnails: bool = True,
    sources: Sequence[str] = (),
    progress: ProgressCallback = ignore_progress,
    rank_by: str | None = None,
    custom_metrics: CustomMetricSet | None = None,
) -> Report:
    """Write the report into `output_directory`, by default the first of `directories`.

    `sources` are searched for videos that have moved since the runs were recorded.
    """
    errors: list[str] = []
    runs = load_runs(directories, scoring, errors, progress, custom_metrics)
    sections = build_sections(runs, scoring, rank_by)
    store = ResultStore(output_directory or directories[0])
    store.check_writable()
    thumbnails = (
        render_thumbnails(runs, sources, progress) if include_thumbnails else ThumbnailSet()
    )
    notes = [*generate_report_notes(runs, sections, scoring), *thumbnails.notes]
    if custom_metrics:
        notes += custom_metrics.describe_failures()

    exports, plots = {"runs.csv": export_runs(runs, scoring)}, []
    for index, section in enumerate(sections):
        progress("Drawing plots", index / len(sections))
        plots.append(draw_plots(section.leaderboard, scoring))
        exports |= {f"{section.file_prefix}{plot.name}.pdf": plot.pdf for plot in plots[-1]}
        for table in section.tables:
            exports |= export_table(table, section.settings)
    files = {f"{EXPORT_DIRECTORY}/{name}": content for name, content in exports.items()}
    files[PAGE_FILE] = render_page(runs, sections, plots, thumbnails, notes, errors)
    store.publish_files("report", files)
    return Report(store.path / PAGE_FILE, runs, sections, notes, errors, store.superseded_paths)
