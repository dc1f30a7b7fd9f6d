"""Compare MIL, CT, STC and AU-STC with Tables 1 to 3 of Feng et al. 2017, and ablate AU-STC.

    python benchmarks/otb.py path/to/OTB

Any SOURCE is accepted (default: demo). Only the paper's sequences have published values.
"""

import argparse
import csv
import sys
from collections import defaultdict
from pathlib import Path

from vptz.app.terminal_tables import print_table
from vptz.core.console import show_progress
from vptz.core.errors import InputError
from vptz.core.evaluation.experiment import Experiment
from vptz.core.evaluation.resources import ResourceLimits
from vptz.core.evaluation.sweep import run_sweep
from vptz.core.metrics import METRICS, compute_mean
from vptz.core.results.record import RunMetadata
from vptz.core.scenario import SourceSpec
from vptz.core.simulation.settings import RunOptions
from vptz.core.text_format import sanitize_text
from vptz.trackers.registry import get_default_pipeline, parse_tracker_specs

COMPARED_TRACKERS = ["mil", "ct", "stc", "au-stc"]
ABLATION = [
    *(f"{name}(scale_rule=peak)" for name in ("stc", "au-stc")),
    "stc(scale=false)",
    *(f"au-stc({parameter}=false)" for parameter in ("predict", "selective", "psr", "smoothness")),
    *(f"au-stc({parameter}=false)" for parameter in ("adaptive", "scale")),
]
VARIANTS = ["au-stc(directions=[cross, fan])", "au-stc(units=[recent, usual])"]
PUBLISHED_FORMATS = {"cle": ".0f", "overlap": ".2f", "success": ".0%"}  # as in the paper's tables
MEAN_METRICS = [METRICS[name] for name in ("cle", "overlap", "success", "precision", "auc", "fps")]

RunsBySequence = dict[str, dict[str, RunMetadata]]  # by sequence, then by tracker


def read_published_results() -> dict[str, dict[str, str]]:
    with Path(__file__).with_name("feng2017.csv").open(newline="") as file:
        return {row["sequence"].lower(): row for row in csv.DictReader(file)}


def print_comparison(runs: RunsBySequence, trackers: list[str]) -> None:
    published_rows = read_published_results()
    matched = {
        name: published_rows[key] for name in runs if (key := name.lower()) in published_rows
    }
    for metric, format_spec in PUBLISHED_FORMATS.items():
        groups = {name: [name] for name in runs} | {f"mean of all {len(runs)}": list(runs)}
        if matched:
            groups[f"mean of the {len(matched)} in the paper"] = list(matched)
        rows = []
        for label, names in groups.items():
            row = [label]
            for tracker in trackers:
                cell = _format_mean(runs, names, tracker, metric, format_spec)
                if matched.keys() >= set(names):
                    published = compute_mean(
                        float(matched[name][f"{metric} {tracker}"]) for name in names
                    )
                    cell += f" ({published:{format_spec}})"
                row.append(cell)
            rows.append(row)
        print_table([METRICS[metric].short_label, *trackers], rows, 1)
        print()
    coverage = f"{len(matched)} of {len(published_rows)} sequences"
    print(f"In parentheses: published values, for {coverage}.\n")


def print_means(runs: RunsBySequence, trackers: list[str]) -> None:
    occluded = [name for name in runs if "OCC" in runs[name][trackers[0]].spec.attributes]
    rows = [
        [
            tracker,
            *(
                _format_mean(runs, list(runs), tracker, metric.name, metric.number_format)
                for metric in MEAN_METRICS
            ),
            _format_mean(runs, occluded, tracker, "overlap", METRICS["overlap"].number_format),
        ]
        for tracker in trackers
    ]
    titles = [metric.short_label for metric in MEAN_METRICS]
    print_table([f"mean of {len(runs)}", *titles, f"overlap, {len(occluded)} OCC"], rows, 1)


def _format_mean(
    runs: RunsBySequence, names: list[str], tracker: str, metric: str, format_spec: str
) -> str:
    selected_runs = [runs[name][tracker] for name in names]
    if any(run.failure for run in selected_runs):
        return "FAILED"
    value = compute_mean(run.metrics.get(metric) for run in selected_runs)
    return "-" if value is None else f"{value:{format_spec}}"


def group_by_sequence(all_runs: list[RunMetadata]) -> RunsBySequence:
    """Key the runs by sequence name, prefixed with the scenario only if it is ambiguous."""
    scenarios = defaultdict(set)
    for run in all_runs:
        scenarios[run.spec.sequence].add(run.spec.scenario)
    runs: RunsBySequence = defaultdict(dict)
    for run in all_runs:
        spec = run.spec
        prefix = f"{spec.scenario}/" if len(scenarios[spec.sequence]) > 1 else ""
        runs[prefix + spec.sequence][spec.tracker.label] = run
    return runs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sources", nargs="*", default=["demo"], metavar="SOURCE")
    parser.add_argument("--out", type=Path, default=Path("results/otb"), help="reused if it exists")
    parser.add_argument(
        "--skip", action="append", default=[], choices=[*COMPARED_TRACKERS, "ablation"]
    )
    parser.add_argument("--readings", action="store_true", help="add the other AU-STC variants")
    parser.add_argument("--jobs", type=int, help="number of cores")
    arguments = parser.parse_args()
    compared = [name for name in COMPARED_TRACKERS if name not in arguments.skip]
    names = compared + ABLATION * ("ablation" not in arguments.skip) + VARIANTS * arguments.readings
    specs = [spec for name in names for spec in parse_tracker_specs(name)]
    try:
        with show_progress() as progress:
            result = run_sweep(
                [SourceSpec(source) for source in arguments.sources],
                Experiment(specs, get_default_pipeline, options=RunOptions(processing_delay=0.0)),
                ResourceLimits(arguments.jobs),
                arguments.out,
                progress,
            )
    except InputError as error:
        parser.exit(2, f"{error}\n")
    for line in (*result.notes, *result.problems):
        print(sanitize_text(line), file=sys.stderr)
    runs = group_by_sequence(result.runs)
    print_comparison(runs, compared)
    print_means(runs, [spec.label for spec in specs])
    print(f"\nFor the precision and success curves: vptz report {arguments.out}")
    return int(bool(result.problems) or any(run.failure for run in result.runs))


if __name__ == "__main__":
    sys.exit(main())
