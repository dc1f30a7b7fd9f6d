"""The tables of one leaderboard: ranking, paired differences and breakdowns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

from vptz.app.report import chen2015
from vptz.app.report.table_model import (
    ReportTable,
    TableCell,
    TableColumn,
    add_interval,
    make_metric_cells,
    make_number_cell,
    make_text_cell,
    mark_unranked,
    to_sentence_case,
)
from vptz.app.terminal_tables import UNRANKED_MARK
from vptz.core.analysis.failure import LossCause
from vptz.core.analysis.leaderboard import Leaderboard
from vptz.core.analysis.litiv import LITIV_METRICS
from vptz.core.analysis.runs import PipelineKey, SequenceKey
from vptz.core.analysis.statistics import (
    MIN_SEQUENCES_FOR_SIGNIFICANCE,
    SIGNIFICANCE_LEVEL,
    PairedDifference,
    compare_paired,
    compute_bootstrap_interval,
)
from vptz.core.ground_truth import ATTRIBUTE_NAMES
from vptz.core.metrics import (
    CAMERA_METRICS,
    IDENTITY_METRICS,
    LOST_OVERLAP,
    METRICS,
    SUCCESS_OVERLAP,
    Metric,
    list_metrics,
)
from vptz.core.simulation.identity import MIN_SWITCH_DURATION

# Below this rank, a pipeline is compared only with the first and the preceding one.
MAX_RANK_FOR_ALL_PAIRS = 10
RUNS_COLUMN = TableColumn("runs", "runs")
DELAY_COLUMN = TableColumn("comm_delay", "comm. delay (s)", hide_if_constant=True)


def build_ranking_table(leaderboard: Leaderboard) -> ReportTable:
    pipelines, tested_metrics = leaderboard.pipelines, _list_tested_metrics(leaderboard)
    condition = leaderboard.condition
    other_metrics = (
        [METRICS["live_tf"], METRICS["fps"]] if condition.has_box_metrics else CAMERA_METRICS
    )
    metrics = list(dict.fromkeys([*tested_metrics, *other_metrics, *leaderboard.custom_metrics]))
    cells_by_column = [
        [make_number_cell(leaderboard.ranks.get(pipeline)) for pipeline in pipelines],
        [_make_pipeline_cell(leaderboard, pipeline) for pipeline in pipelines],
    ]
    for metric in metrics:
        cells = _make_mean_cells(leaderboard, metric, leaderboard.sequences)
        if metric in tested_metrics:
            for index, pipeline in enumerate(pipelines):
                values = leaderboard.aggregate_by_sequence(pipeline, metric)
                interval = compute_bootstrap_interval(values)
                cells[index] = add_interval(cells[index], interval, metric.number_format)
        cells_by_column.append(cells)
    cells_by_column.append([_make_run_count_cell(leaderboard, pipeline) for pipeline in pipelines])
    caption = f"Ranked by {leaderboard.rank_metric.description}. "
    for reason, count in sorted(Counter(leaderboard.bias_reasons.values()).items()):
        caption += f"No rank for {count} of {len(pipelines)}, because of {reason}. "
    if condition.has_box_metrics:
        caption += "Overlap is the intersection over union (IoU), called OR by Chen et al. "
    caption += (
        "Track fragmentation (TF) is the fraction of frames with the target out of view. Framing "
        "error is the mean angle between the optical axis and the target. It and the live metrics "
        "cover every annotated frame, processed or skipped. "
    )
    if METRICS["rms_acceleration"] in metrics:
        caption += "Acceleration is in deg/s²"
        caption += (
            ". "
            if condition.has_box_metrics
            else ", jerk in deg/s³, and pan reversals per minute. "
        )
    if len(leaderboard.sequences) > 1:
        caption += (
            f"Brackets: 95% bootstrap interval over {len(leaderboard.sequences):,} sequences, "
            "with repeats and communication delays averaged within each."
        )
    else:
        caption += "A confidence interval requires at least two sequences."
    columns = [
        TableColumn("rank", "rank"),
        _make_pipeline_column(leaderboard),
        *map(_make_column, metrics),
        RUNS_COLUMN,
    ]
    rows = [list(row) for row in zip(*cells_by_column, strict=True)]
    return ReportTable("leaderboard", "Leaderboard", caption, columns, [rows], metrics)


def build_differences_table(leaderboard: Leaderboard) -> ReportTable:
    metrics, pipelines = _list_tested_metrics(leaderboard), list(leaderboard.ranks)
    samples = {
        (pipeline, metric): leaderboard.aggregate_by_sequence(pipeline, metric)
        for pipeline in pipelines
        for metric in metrics
    }
    label_cells = {}
    for pipeline in pipelines:
        cell = _make_pipeline_cell(leaderboard, pipeline)
        failed = leaderboard.has_failed_runs(pipeline)
        csv_values = {**cell.csv_values, "_failed": int(failed)}
        label_cells[pipeline] = replace(cell, failed=failed, csv_values=csv_values)
    rows = []
    for first, second in _select_pairs(pipelines):
        row = [label_cells[first], label_cells[second]]
        for metric in metrics:
            difference = compare_paired(samples[first, metric], samples[second, metric])
            number_format = f"+{metric.number_format}"
            cell = make_number_cell(difference.mean, number_format)
            row.append(add_interval(cell, difference.interval, number_format))
            if metric == leaderboard.rank_metric:
                row += _make_significance_cells(difference, metric)
        rows.append(row)
    rank_column, *other_columns = (
        TableColumn(metric.name, f"{metric.short_label}, A − B") for metric in metrics
    )
    columns = [
        *(TableColumn(title.lower(), title, is_numeric=False) for title in "AB"),
        rank_column,
        TableColumn("sequences", "won/tied/lost"),
        TableColumn("p", "p"),
        TableColumn("lead", "difference", is_numeric=False),
        *other_columns,
    ]
    caption = (
        "A minus B on the same sequences, with the 95% bootstrap interval and the p-value of a "
        f"two-sided sign-flip test. A difference in {leaderboard.rank_metric.label} is significant "
        f"if the interval excludes 0 and p < {SIGNIFICANCE_LEVEL}, which requires at least "
        f"{MIN_SEQUENCES_FOR_SIGNIFICANCE} sequences. There is no multiple-comparison correction."
    )
    return ReportTable("differences", "Paired differences", caption, columns, [rows], metrics)


def build_means_table(leaderboard: Leaderboard) -> ReportTable:
    metrics = list_metrics()
    if leaderboard.condition.oracle:  # the accuracy of its boxes only reflects its noise
        metrics = [*CAMERA_METRICS, *(METRICS[name] for name in ("tf", "tce", "target_px", "fps"))]
    elif leaderboard.condition.is_network:
        metrics = CAMERA_METRICS
    metrics = list(dict.fromkeys([*metrics, leaderboard.rank_metric, *leaderboard.custom_metrics]))
    return _build_metrics_table(leaderboard, "means", "All metrics", metrics)


def build_classic_table(leaderboard: Leaderboard) -> ReportTable:
    metrics = [METRICS[name] for name in ("cle", "overlap", "success", "precision", "auc", "fps")]
    return _build_metrics_table(leaderboard, "classic", "Classic metrics", metrics)


def build_identity_table(leaderboard: Leaderboard) -> ReportTable:
    table = _build_metrics_table(leaderboard, "identity", "Identity and recovery", IDENTITY_METRICS)
    caption = (
        "Means over the runs that have a value; lower is better. ID switches: how often per run "
        f"the box moved to another annotated target for at least {MIN_SWITCH_DURATION} s; empty "
        "without other targets. Re-acquire: seconds from a loss, or from the target's return, to "
        f"an overlap above {SUCCESS_OVERLAP} or the end of the sequence; empty without a loss. "
        "FPR: the fraction of steps with a box while the target is absent; empty without any."
    )
    return replace(table, caption=caption)


def build_attribute_table(leaderboard: Leaderboard, metric: Metric) -> ReportTable:
    has_published_rows = metric.name in LITIV_METRICS and chen2015.uses_protocol(leaderboard)
    sequences = dict(leaderboard.sequences_by_attribute)
    if has_published_rows:
        present_codes = {attribute.upper() for attribute in sequences}
        sequences |= {code: [] for code in chen2015.list_attributes() if code not in present_codes}
    attributes = sorted(sequences)
    columns = [DELAY_COLUMN, _make_pipeline_column(leaderboard), RUNS_COLUMN]
    columns.append(TableColumn("all", f"all ({len(leaderboard.sequences)})"))
    subsets = [(metric, leaderboard.sequences)]
    caption = f"{to_sentence_case(metric.description)}. Parentheses: the number of sequences."
    for code in attributes:
        columns.append(TableColumn(f"attribute:{code}", f"{code} ({len(sequences[code])})"))
        subsets.append((metric, sequences[code]))
    caption = f"{caption} {describe_attributes(attributes)}".rstrip()
    row_groups = [_build_delay_rows(leaderboard, delay, subsets) for delay in leaderboard.delays]
    if has_published_rows:
        caption += f" The published rows are from {chen2015.get_citation()}."
        caption += f" {chen2015.describe_dataset_match(leaderboard)}"
        for delay, rows in zip(leaderboard.delays, row_groups, strict=True):
            values = [chen2015.get_value(metric.name, delay, code) for code in (None, *attributes)]
            if values[0] is not None:
                cells = [make_number_cell(delay, "g"), make_text_cell(chen2015.TRACKER_LABEL)]
                cells += [
                    make_number_cell(value, metric.number_format) for value in (None, *values)
                ]
                rows.append([replace(cell, is_published=True) for cell in cells])
    title = f"{to_sentence_case(metric.short_label)} by attribute"
    return ReportTable(f"attributes-{metric.name}", title, caption, columns, row_groups, [metric])


def build_sequence_table(leaderboard: Leaderboard, metric: Metric) -> ReportTable:
    rows = [
        [make_text_cell(label), *_make_mean_cells(leaderboard, metric, [sequence])]
        for sequence, label in leaderboard.sequence_labels.items()
    ]
    mean_row = [
        make_text_cell("mean"),
        *_make_mean_cells(leaderboard, metric, leaderboard.sequences),
    ]
    columns = [TableColumn("sequence", "sequence", is_numeric=False)]
    for pipeline in leaderboard.pipelines:
        label = _make_pipeline_cell(leaderboard, pipeline).text
        key = pipeline.format_label() + UNRANKED_MARK if leaderboard.condition.oracle else label
        columns.append(TableColumn(key, label))
    title = f"{to_sentence_case(metric.short_label)} by sequence"
    caption = (
        f"{to_sentence_case(metric.description)}, averaged over repeats and communication delays."
    )
    row_groups = [rows, [mean_row]]
    return ReportTable(f"sequences-{metric.name}", title, caption, columns, row_groups, [metric])


def build_causes_table(leaderboard: Leaderboard) -> ReportTable:
    rows = []
    for pipeline in leaderboard.pipelines:
        runs = leaderboard.get_runs(pipeline)
        causes = Counter(
            run.trace.loss_cause for run in runs if run.trace.loss_cause or not run.failed
        )
        counts = [causes[None], *(causes[cause] for cause in LossCause), len(runs) - causes.total()]
        row = [
            _make_pipeline_cell(leaderboard, pipeline),
            _make_run_count_cell(leaderboard, pipeline),
        ]
        rows.append([*row, *map(make_number_cell, counts)])
    columns = [
        _make_pipeline_column(leaderboard),
        RUNS_COLUMN,
        TableColumn("kept", "never lost"),
        *(TableColumn(cause.name.lower(), cause.value) for cause in LossCause),
        TableColumn("crashed", "failed before any loss"),
    ]
    caption = (
        "Number of runs by the cause of the first step with the target out of view or an overlap "
        f"below {LOST_OVERLAP}."
    )
    return ReportTable("causes", "Cause of the first target loss", caption, columns, [rows])


def describe_attributes(codes: Iterable[str]) -> str:
    """Spell out the standard attribute codes among `codes`."""
    names = {code: ATTRIBUTE_NAMES.get(code.upper()) for code in codes}
    return " ".join(f"{code}: {name}." for code, name in names.items() if name)


def _build_metrics_table(
    leaderboard: Leaderboard, name: str, title: str, metrics: list[Metric]
) -> ReportTable:
    glossary = "; ".join(
        f"{metric.short_label} = " * (metric.short_label != metric.label) + metric.description
        for metric in metrics
        if metric.short_label != metric.label or metric.unit
    )
    caption = f"Means over the sequences. Columns: {glossary}. "
    if METRICS["success"] in metrics:
        caption += f"A success is an overlap above {SUCCESS_OVERLAP}. "
    caption += (
        "CLE and TCE are measured while the target's centre is in view. Only the live metrics and "
        "those of the camera's motion cover the frames that the tracker skipped."
    )
    subsets = [(metric, leaderboard.sequences) for metric in metrics]
    row_groups = [_build_delay_rows(leaderboard, delay, subsets) for delay in leaderboard.delays]
    columns = [
        DELAY_COLUMN,
        _make_pipeline_column(leaderboard),
        RUNS_COLUMN,
        *map(_make_column, metrics),
    ]
    return ReportTable(name, title, caption, columns, row_groups, metrics)


def _build_delay_rows(
    leaderboard: Leaderboard, delay: float, subsets: list[tuple[Metric, list[SequenceKey]]]
) -> list[list[TableCell]]:
    """Return a row per pipeline, with a cell for each pair of metric and sequences."""
    cells_by_column = [_make_mean_cells(leaderboard, *subset, delay) for subset in subsets]
    return [
        [
            make_number_cell(delay, "g"),
            _make_pipeline_cell(leaderboard, pipeline),
            _make_run_count_cell(leaderboard, pipeline, delay),
            *cells,
        ]
        for pipeline, *cells in zip(leaderboard.pipelines, *cells_by_column, strict=True)
    ]


def _list_tested_metrics(leaderboard: Leaderboard) -> list[Metric]:
    """Return the metrics that get confidence intervals, with the rank metric first."""
    condition = leaderboard.condition
    if not condition.has_box_metrics:
        names = ["framing_error_deg", "rms_acceleration"]
    elif condition.profile.is_streaming:
        names = ["live_overlap", "framing_error_deg", "rms_acceleration"]
    else:
        names = ["live_overlap", "live_tf", "framing_error_deg"]
    return list(dict.fromkeys([leaderboard.rank_metric, *(METRICS[name] for name in names)]))


def _select_pairs(pipelines: list[PipelineKey]) -> list[tuple[PipelineKey, PipelineKey]]:
    return [
        (pipelines[upper], pipelines[lower])
        for upper, lower in combinations(range(len(pipelines)), 2)
        if lower < MAX_RANK_FOR_ALL_PAIRS or upper in (0, lower - 1)
    ]


def _make_column(metric: Metric) -> TableColumn:
    return TableColumn(metric.name, metric.short_label)


def _make_pipeline_column(leaderboard: Leaderboard) -> TableColumn:
    condition = leaderboard.condition
    title = "controller" if condition.oracle else "client" if condition.is_network else "tracker"
    return TableColumn("tracker", title, is_numeric=False)


def _make_mean_cells(
    leaderboard: Leaderboard,
    metric: Metric,
    sequences: Sequence[SequenceKey],
    delay: float | None = None,
) -> list[TableCell]:
    pipelines = leaderboard.pipelines
    if not sequences:
        return [make_number_cell(None)] * len(pipelines)
    means = [leaderboard.aggregate_metric(key, metric, sequences, delay) for key in pipelines]
    return make_metric_cells(means, metric)


def _make_pipeline_cell(leaderboard: Leaderboard, pipeline: PipelineKey) -> TableCell:
    tracker, controller, version = pipeline
    csv_values = {"": tracker, "_controller": controller, "_version": version or None}
    label = leaderboard.get_label(pipeline)
    if leaderboard.condition.oracle:
        return TableCell(label + UNRANKED_MARK, csv_values | {"_is_oracle": 1})
    cell = TableCell(label, csv_values)
    return mark_unranked(cell, leaderboard.exclusion_reasons[pipeline])


def _make_run_count_cell(
    leaderboard: Leaderboard, pipeline: PipelineKey, delay: float | None = None
) -> TableCell:
    runs = leaderboard.get_runs(pipeline, delay)
    failed_count = sum(run.failed for run in runs)
    annotation = f"({failed_count} failed)" if failed_count else ""
    csv_values = {"": len(runs), "_failed": failed_count}
    return TableCell(str(len(runs)), csv_values, annotation, failed=failed_count > 0)


def _make_significance_cells(difference: PairedDifference, metric: Metric) -> list[TableCell]:
    wins, ties, losses = difference.wins, difference.ties, difference.losses
    if metric.direction < 0:
        wins, losses = losses, wins
    counts = {"": difference.sequence_count, "_won": wins, "_tied": ties, "_lost": losses}
    p_cell = make_number_cell(difference.p, ".3f")
    if difference.p is not None and difference.p < 0.001:
        p_cell = replace(p_cell, text="<0.001")
    if difference.is_significant:
        result_cell = replace(make_text_cell("significant"), bold=True)
    elif difference.sequence_count < MIN_SEQUENCES_FOR_SIGNIFICANCE:
        result_cell = make_text_cell("too few sequences")
    else:
        result_cell = make_text_cell("not significant")
    return [TableCell(f"{wins}/{ties}/{losses}", counts), p_cell, result_cell]
