"""Compute the tables of docs/leaderboard.md, with one table per source.

    python benchmarks/leaderboard.py                                 the demo
    python benchmarks/leaderboard.py path/to/OTB suite --out results
    python benchmarks/leaderboard.py suite --table ablation

Flat video follows the classic protocol. A panorama runs under both timing models, with measured
processing time, so the machine must be idle. `opencv:CSRT` is included if it is installed. Add
`opencv:Nano` or a learned tracker with --tracker. With --out, an interrupted evaluation resumes.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

import ablations
import cv2

import vptz
from vptz.app.terminal_tables import print_table
from vptz.core.datasets.loader import open_scenarios
from vptz.core.errors import InputError
from vptz.core.metrics import METRICS, Metric, compute_mean
from vptz.core.scenario import SourceSpec

METRIC_NAMES = "overlap", "tf", "live_tf", "framing_error_deg", "id_switches"
TRACKERS = ["camshift", "au-stc", *["opencv:CSRT"] * hasattr(cv2, "TrackerCSRT"), "pursuit"]
ABLATIONS = [
    "pursuit",
    "pursuit(leads=0)",
    "pursuit(coast=0)",
    *(f"{ablations.__file__}:{cls.__name__}" for cls in ablations.AblatedPursuit.__subclasses__()),
]
STOP_AND_GO = {"camera": "paper", "controllers": "predictive", "comm_delay": 0.125}
STREAMING = {"camera": "ip-dome", "controllers": "smooth"}


def list_sweeps(table: str, is_flat: bool, extra_trackers: list[str]) -> list[dict[str, Any]]:
    """Return the arguments of `vptz.evaluate` for each sweep of one source."""
    if table == "ablation":  # the delay is fixed because patching takes time
        options = {} if is_flat else STOP_AND_GO | {"processing_delay": 0.005}
        return [{"trackers": ABLATIONS, **options}]
    cameras = [{}] if is_flat else [STOP_AND_GO, STREAMING]
    return [{"trackers": TRACKERS + extra_trackers, **options} for options in cameras]


def format_mean(runs: list[dict[str, Any]], metric: Metric) -> str:
    mean = compute_mean(run[metric.name] for run in runs)
    return "" if mean is None else f"{mean:{metric.number_format}}"


def format_pooled_fps(runs: list[dict[str, Any]]) -> str:
    """Divide total steps by total time. A mean of `fps` is biased by runs that idle while lost."""
    timed_runs = [run for run in runs if run["fps"]]
    total_time = sum(run["steps"] / run["fps"] for run in timed_runs)
    return f"{sum(run['steps'] for run in timed_runs) / total_time:.0f}" if total_time else ""


def print_means(title: str, rows: list[dict[str, Any]]) -> None:
    metrics = [METRICS[name] for name in METRIC_NAMES]
    runs_by_tracker = defaultdict(list)
    for row in rows:
        runs_by_tracker[row["tracker"].split(".py:")[-1]].append(row)
    lines = [
        [
            tracker,
            f"{sum(run['status'] == 'ok' for run in runs)} of {len(runs)}",
            *(format_mean(runs, metric) for metric in metrics),
            format_pooled_fps(runs),
        ]
        for tracker, runs in runs_by_tracker.items()
    ]
    print_table([title, "runs", *(metric.short_label for metric in metrics), "steps/s"], lines, 1)
    print(flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", nargs="*", default=["demo"], metavar="SOURCE")
    parser.add_argument("--table", choices=["trackers", "ablation"], default="trackers")
    parser.add_argument("--tracker", action="append", default=[], help="an additional tracker")
    parser.add_argument("--out", type=Path, help="result directory for the runs")
    arguments = parser.parse_args()
    for source in arguments.sources:
        is_flat = open_scenarios(SourceSpec(source)).scenarios[0].projection.is_flat
        for sweep in list_sweeps(arguments.table, is_flat, arguments.tracker):
            rows = vptz.evaluate(source, out=arguments.out, **sweep)
            print_means(f"{Path(source).name}, {sweep.get('camera', 'flat')}", rows)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
