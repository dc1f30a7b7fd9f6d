"""The report's sections, one per leaderboard, and the notes that qualify them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from vptz.app.report import chen2015, table_builders
from vptz.app.report.table_model import ReportTable, to_sentence_case
from vptz.core.analysis.grouping import build_leaderboards
from vptz.core.analysis.leaderboard import Leaderboard
from vptz.core.analysis.litiv import LITIV_METRICS
from vptz.core.analysis.runs import ScoredRun, Scoring
from vptz.core.metrics import METRICS, find_rank_metric
from vptz.core.results.custom_values import collect_custom_metrics
from vptz.core.text_format import format_count

LITIV_NOTE = "CLE, TCE, overlap and TF are scored by the rules of the LITIV evaluator."


@dataclass(frozen=True)
class ReportSection:
    leaderboard: Leaderboard
    file_prefix: str
    title: str
    settings: str
    notes: list[str]
    ranking_tables: list[ReportTable]
    summary_tables: list[ReportTable]
    attribute_tables: list[ReportTable]
    sequence_tables: list[ReportTable]

    @property
    def tables(self) -> list[ReportTable]:
        return (
            self.ranking_tables + self.summary_tables + self.attribute_tables + self.sequence_tables
        )


def build_sections(
    runs: list[ScoredRun], scoring: Scoring, rank_by: str | None = None
) -> list[ReportSection]:
    """`rank_by` names a built-in metric or a custom one that `runs` have."""
    custom_metrics = collect_custom_metrics(run.custom_values for run in runs)
    rank_metric = None if rank_by is None else find_rank_metric(rank_by, custom_metrics)
    leaderboards = build_leaderboards(runs, rank_metric, custom_metrics)
    return [
        _build_section(leaderboard, number if len(leaderboards) > 1 else None, scoring)
        for number, leaderboard in enumerate(leaderboards, start=1)
    ]


def _build_section(leaderboard: Leaderboard, number: int | None, scoring: Scoring) -> ReportSection:
    file_prefix = f"{number}-" if number and number > 1 else ""
    oracle, pipeline_count = leaderboard.condition.oracle, len(leaderboard.pipelines)
    has_one_controller = len(leaderboard.controllers) == 1
    title = format_count(
        pipeline_count, "tracker" if has_one_controller else "tracker-controller pair"
    )
    if is_network := leaderboard.condition.is_network:
        title = format_count(pipeline_count, "network client")
    elif oracle:
        title = f"{format_count(pipeline_count, 'controller')} with {oracle}"
    title += f" on {format_count(len(leaderboard.sequences), 'sequence')}"
    delays = ", ".join(f"{delay:g}" for delay in leaderboard.delays)
    settings = f"{leaderboard.condition}, communication delay {delays} s"
    if is_network:
        settings = str(leaderboard.condition)
    elif has_one_controller:
        settings += f", controller {leaderboard.controllers[0]}"

    ranking_tables = [table_builders.build_ranking_table(leaderboard)]
    if len(leaderboard.ranks) > 1:
        ranking_tables.append(table_builders.build_differences_table(leaderboard))
    summary_tables = [table_builders.build_means_table(leaderboard)]
    if leaderboard.condition.has_box_metrics:
        summary_tables.append(table_builders.build_identity_table(leaderboard))
    if not is_network:
        summary_tables.append(table_builders.build_causes_table(leaderboard))
    attribute_metrics = [*(METRICS[name] for name in LITIV_METRICS), leaderboard.rank_metric]
    sequence_metrics = [leaderboard.rank_metric]
    if not leaderboard.condition.has_box_metrics:
        attribute_metrics = [leaderboard.rank_metric]
    elif leaderboard.condition.is_flat:
        summary_tables.insert(0, table_builders.build_classic_table(leaderboard))
        attribute_metrics.append(METRICS["success"])
        sequence_metrics += [METRICS[name] for name in ("cle", "overlap", "success", "fps")]

    def finalize_tables(tables: Iterable[ReportTable]) -> list[ReportTable]:
        return [_finalize_table(table, file_prefix, scoring, oracle) for table in tables]

    return ReportSection(
        leaderboard,
        file_prefix,
        f"Comparison {number}: {title}" if number else title,
        f"{to_sentence_case(settings)}.",
        list(_generate_section_notes(leaderboard, scoring)),
        finalize_tables(ranking_tables),
        finalize_tables(summary_tables),
        finalize_tables(
            table_builders.build_attribute_table(leaderboard, metric)
            for metric in dict.fromkeys(attribute_metrics)
        ),
        finalize_tables(
            table_builders.build_sequence_table(leaderboard, metric)
            for metric in dict.fromkeys(sequence_metrics)
        ),
    )


def _finalize_table(
    table: ReportTable, file_prefix: str, scoring: Scoring, oracle: str
) -> ReportTable:
    """Each table is exported on its own, so it states its own scoring and oracle."""
    if scoring == "litiv" and any(metric.name in LITIV_METRICS for metric in table.metrics):
        title, caption = f"{table.title} (LITIV scoring)", f"{table.caption} {LITIV_NOTE}"
        table = replace(table, title=title, caption=caption, scoring=scoring)
    return replace(table, name=file_prefix + table.name, oracle=oracle)


def _generate_section_notes(leaderboard: Leaderboard, scoring: Scoring) -> Iterator[str]:
    if oracle := leaderboard.condition.oracle:
        yield (
            f"{oracle} reads the ground truth, so this comparison tests the controllers alone. Its "
            "values are not comparable with those of real trackers."
        )
    if leaderboard.is_intersection:
        yield "These trackers ran different sequences or delays. Only the shared ones are compared."
    elif leaderboard.has_omitted_tasks:
        yield "Sequences on which a tracker must not be ranked are omitted for all trackers here."
    if chen2015.uses_protocol(leaderboard):
        note = "The settings match the protocol of Chen et al. (2015). "
        note += chen2015.describe_dataset_match(leaderboard)
        if scoring != "litiv":
            note += " To score by the rules of the authors' evaluator, add --scoring litiv."
        yield note
    if len({run.metadata.renderer for run in leaderboard.runs}) > 1:
        yield (
            "These runs used different OpenGL renderers, and probably different machines, so "
            "processing rates and measured processing delays are not comparable."
        )
    library_versions = {item for run in leaderboard.runs for item in run.metadata.versions.items()}
    version_counts = Counter(library for library, _ in library_versions)
    if libraries := sorted(library for library, count in version_counts.items() if count > 1):
        yield f"These runs used different versions of {', '.join(libraries)}."


def generate_report_notes(
    runs: list[ScoredRun], sections: list[ReportSection], scoring: Scoring
) -> Iterator[str]:
    if scoring == "litiv":
        yield f"{LITIV_NOTE} The other metrics, the curves and the timelines are not."
    if len(sections) > 1:
        yield (
            f"The runs differ in their settings, sequences or oracle, so there are {len(sections)} "
            "comparisons. Values from different comparisons cannot be compared."
        )
    if count := sum("rms_acceleration" not in run.metrics for run in runs):
        yield (
            f"No poses are stored for {format_count(count, 'run')} of version 0.4.0 or earlier, so "
            "the metrics that need them are empty. To fill them, evaluate again."
        )
    if count := sum("id_switches" in run.metadata.metrics.keys() - run.metrics for run in runs):
        yield (
            f"The identity metrics of {format_count(count, 'run')} are empty, because runs on the "
            "same sequence had different ground truth for the other targets or for absences. To "
            "fill them, evaluate all trackers again."
        )
    custom_metric_notes = [error for run in runs for error in run.custom_value_errors]
    collect_custom_metrics((run.custom_values for run in runs), custom_metric_notes)
    yield from custom_metric_notes
    versioned = {run.pipeline._replace(version=0) for run in runs if run.pipeline.version}
    for label in sorted(pipeline.format_label() for pipeline in versioned):
        yield f"{label} ran with different code or inputs, so its versions are ranked separately."
    original_labels = {}
    for run in runs:
        original_labels[run.pipeline.tracker] = run.metadata.spec.tracker.label
        original_labels[run.pipeline.controller] = run.metadata.spec.controller.label
    for label, original_label in original_labels.items():
        if label != original_label:
            yield f"{label} is {original_label}; tables and exports omit paths."
    tabulated_runs = {run for section in sections for run in section.leaderboard.runs}
    if count := sum(not run.interactive_note and run not in tabulated_runs for run in runs):
        yield (
            f"In no table: {format_count(count, 'run')} on sequences with missing runs. "
            "To complete them, repeat the `vptz evaluate` command."
        )
    if count := sum(bool(run.interactive_note) for run in runs):
        yield f"Not ranked: {format_count(count, 'interactive run')}, such as a debugger branch."
