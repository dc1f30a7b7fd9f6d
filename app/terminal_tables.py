"""Tables for the terminal."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence

from vptz.core.metrics import CAMERA_METRICS, METRICS, Metric
from vptz.core.results.record import RunMetadata
from vptz.core.runtime.component_spec import ORACLE_NAME
from vptz.core.text_format import sanitize_text

MAX_LISTED_RUNS = 24
UNRANKED_MARK = "‡"


def print_table(columns: Sequence[str], rows: Iterable[Sequence[str]], text_columns: int) -> None:
    """Left-align the first `text_columns` and right-align the rest. Cells are not markup."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for index, name in enumerate(columns):
        table.add_column(Text(name), justify="left" if index < text_columns else "right")
    for row in rows:
        table.add_row(*(Text(sanitize_text(cell)) for cell in row))
    Console(file=sys.stdout, width=10_000).print(table)


def print_results(all_runs: list[RunMetadata], custom_metrics: Sequence[Metric] = ()) -> None:
    """Print the means by tracker, controller and delay, preceded by the runs if they are few."""
    is_streaming = any(run.spec.settings.profile.is_streaming for run in all_runs)
    group_titles = ["tracker", "controller"]
    if not is_streaming or any(run.spec.settings.comm_delay for run in all_runs):
        group_titles.append("comm. delay")
    groups = defaultdict(list)
    for run in all_runs:
        labels = run.spec.tracker.label, run.spec.controller.label
        groups[(*labels, f"{run.spec.settings.comm_delay:g}")[: len(group_titles)]].append(run)
    metrics = [*_select_metrics(all_runs, is_streaming), *custom_metrics]
    metric_titles = [sanitize_text(metric.short_label) for metric in metrics]
    if len(groups) < len(all_runs) <= MAX_LISTED_RUNS:
        rows = [
            [
                _format_sequence(run, all_runs),
                *_format_group(key, [run]),
                run.status.replace("failed", "FAILED"),
                *(_format_mean([run], metric) for metric in metrics),
            ]
            for key, runs in groups.items()
            for run in runs
        ]
        print_table(["sequence", *group_titles, "status", *metric_titles], rows, 3)
        print()
    rows = []
    for key, runs in groups.items():
        means = (_format_mean(runs, metric) for metric in metrics)
        rows.append([*_format_group(key, runs), _format_run_count(runs), *means])
    print_table([*group_titles, "runs", *metric_titles], rows, 2)
    for reason in sorted({run.spec.unranked_reason for run in all_runs} - {""}):
        print(sanitize_text(format_unranked_footnote(reason)))


def format_unranked_footnote(reason: str) -> str:
    return f"{UNRANKED_MARK} not ranked: {reason.rstrip('.')}."


def _select_metrics(runs: list[RunMetadata], is_streaming: bool) -> list[Metric]:
    """Return the few metrics that fit a terminal. summary.csv and the report have all."""
    oracle_runs = [run for run in runs if run.spec.tracker.target == ORACLE_NAME]
    if len(oracle_runs) == len(runs) or all(run.spec.is_network_run for run in runs):
        return CAMERA_METRICS
    names = ["live_overlap", "live_tf"]
    if not is_streaming:
        names = ["cle", "tce", "overlap", "tf", "success", *names]
    if is_streaming or oracle_runs:
        names += ["framing_error_deg", "rms_acceleration"]
    if any(run.metrics.get("id_switches") for run in runs):
        names += ["id_switches", "reacquire_time"]
    if any(run.metrics.get("false_positive_rate") is not None for run in runs):
        names.append("false_positive_rate")
    return [METRICS[name] for name in (*names, "fps")]


def _format_group(key: tuple[str, ...], runs: list[RunMetadata]) -> list[str]:
    """Return the group's label cells, with the tracker marked if any run must not be ranked."""
    tracker, *other_cells = key
    return [tracker + UNRANKED_MARK * any(run.spec.unranked_reason for run in runs), *other_cells]


def _format_sequence(run: RunMetadata, runs: list[RunMetadata]) -> str:
    """Return the sequence name, with the scenario and seed where `runs` make it ambiguous."""
    spec, label = run.spec, run.spec.sequence
    same_name = [other.spec for other in runs if other.spec.sequence == spec.sequence]
    if any(other.scenario != spec.scenario for other in same_name):
        label = f"{spec.scenario}/{label}"
    if any(other.settings.seed != spec.settings.seed for other in same_name):
        label += f" (seed {spec.settings.seed})"
    return label


def _format_run_count(runs: list[RunMetadata]) -> str:
    failed_count = sum(run.status == "failed" for run in runs)
    return f"{len(runs)} ({failed_count} FAILED)" if failed_count else str(len(runs))


def _format_mean(runs: list[RunMetadata], metric: Metric) -> str:
    """Append the number of runs that have a value, if some have none."""
    repeat_groups = defaultdict(list)
    for run in runs:
        repeat_groups[run.spec.scenario, run.spec.sequence].append(run.metrics.get(metric.name))
    value = metric.aggregate(repeat_groups.values())
    if value is None:
        return "-"
    value_count = sum(run.metrics.get(metric.name) is not None for run in runs)
    suffix = f" (n={value_count})" if value_count < len(runs) else ""
    return f"{value:{metric.number_format}}{suffix}"
