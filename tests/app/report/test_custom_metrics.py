"""Custom metrics, through the commands and the Python API."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import vptz
from support.reports import ReportTables
from support.simulated_runs import simulate_run, store_records
from support.synthetic_video import write_scenario
from vptz.core.results.custom_metrics import CustomMetricSet

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "examples" / "custom_metrics.py"
OPTIONS = {"size": (96, 72), "processing_delay": 0, "in_process": True}
METRIC_FILE = """
from pathlib import Path
Path("imported").touch()

def final_pan(run):
    return -run.poses["pan"][-1]

final_pan.direction, final_pan.label = "lower", "negated pan"

def broken(run):
    return run.steps["absent"]
"""


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return write_scenario(tmp_path_factory.mktemp("video") / "scene", frames=12)


def count_steps(run):
    return len(run.steps["frame"])


@pytest.mark.slow
def test_stored_values_are_reported_without_running_their_code(scene, cli, tmp_path):
    (tmp_path / "mine.py").write_text(METRIC_FILE)
    sweep = ["evaluate", scene, "--tracker", "camshift", "--processing-delay", 0, "--size", "96x72"]
    assert cli(*sweep, "--controller", "fixed", "--controller", "recenter").returncode == 0
    result = cli(*sweep, "--metric", "mine.py:final_pan", "--metric", "mine.py:broken")
    assert "(1 reused)" in result.stdout and "negated pan" in result.stdout
    [error_line] = result.stderr.splitlines()
    assert "metric broken has no value for 2 runs" in error_line
    assert "KeyError: 'absent' (mine.py, line 11)" in error_line
    assert result.returncode == 1
    results = tmp_path / "results"
    summary = pd.read_csv(results / "summary.csv")
    assert list(summary.status) == ["ok", "ok"] and summary.broken.isna().all()
    for run in summary.itertuples():
        pans = pd.read_csv(results / "runs" / run.run / "poses.csv").pan
        assert run.final_pan == pytest.approx(-(pans.iloc[-1] % 360))

    (tmp_path / "imported").unlink()
    assert cli("replay", results / "runs" / summary.run[0]).returncode == 0
    assert cli("report", "results", "--no-thumbnails", "--rank-by", "final_pan").returncode == 0
    leaderboard = pd.read_csv(results / "report" / "leaderboard.csv")
    assert list(leaderboard.tracker_controller) == ["recenter", "fixed"]
    for name in ("runs", "means", "leaderboard"):
        values = pd.read_csv(results / "report" / f"{name}.csv").final_pan
        assert sorted(values) == pytest.approx(sorted(summary.final_pan))
    assert not (tmp_path / "imported").exists()


@pytest.mark.slow
def test_the_report_computes_a_metric_on_runs_without_poses(cli, tmp_path):
    shutil.copytree(ROOT / "tests/core/results/release-0.4.0/results", tmp_path / "old")
    metrics = ["--metric", f"{EXAMPLE}:centred_fraction", "--metric", f"peak={EXAMPLE}:PeakSpeed"]
    result = cli("report", "old", "--no-thumbnails", *metrics, "--rank-by", "rms_acceleration")
    assert result.returncode == 0 and "5 runs of version 0.4.0" in result.stderr
    runs = pd.read_csv(tmp_path / "old" / "report" / "runs.csv")
    assert len(runs) == 5 and runs.centred_fraction.notna().all() and runs.peak.isna().all()
    leaderboard = pd.read_csv(tmp_path / "old" / "report" / "leaderboard.csv")
    assert leaderboard["rank"].isna().all() and leaderboard.rms_acceleration.isna().all()


def test_the_example_metrics_match_the_stored_files(scene, tmp_path):
    metrics = [f"{EXAMPLE}:centred_fraction", f"{EXAMPLE}:PeakSpeed"]
    options = {"controllers": ["fixed", "recenter"], "out": tmp_path, **OPTIONS}
    fixed, recenter = vptz.evaluate(scene, "oracle", metrics=metrics, **options)
    assert fixed["PeakSpeed"] == 0 and fixed["centred_fraction"] < recenter["centred_fraction"]
    changes = pd.read_csv(tmp_path / "runs" / recenter["run"] / "poses.csv").diff()
    speeds = (changes.pan**2 + changes.tilt**2) ** 0.5 / changes.time
    assert recenter["PeakSpeed"] == pytest.approx(speeds.max())
    steps = pd.read_csv(tmp_path / "runs" / fixed["run"] / "steps.csv")
    assert fixed["centred_fraction"] == pytest.approx((steps.tce <= 3.6).mean())


def test_the_api_takes_callables_and_entry_points_without_storing(scene, tmp_path, monkeypatch):
    (tmp_path / "installed_metric.py").write_text("def get_seed(run): return run.settings['seed']")
    (dist_info := tmp_path / "mine-1.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text("[vptz.metrics]\nmy-seed=installed_metric:get_seed")
    monkeypatch.syspath_prepend(tmp_path)
    [row] = vptz.evaluate(scene, "oracle", metrics=[count_steps, "my-seed"], seed=7, **OPTIONS)
    assert (row["count_steps"], row["my-seed"]) == (row["steps"], 7)
    [row] = vptz.evaluate(scene, "oracle", metrics={"none": lambda run: None}, **OPTIONS)
    assert row["none"] is None


@pytest.mark.parametrize("value", [np.nan, np.inf, "0.5", [1], np.ones((2, 2)), 1j, 10**400])
def test_an_invalid_value_is_empty_and_gets_one_line(panorama, value):
    metrics = CustomMetricSet([("invalid", lambda run: value), (None, count_steps)])
    record = simulate_run(panorama, panorama.sequences[0])
    for _ in range(2):
        values = metrics.compute_values(record)
    assert (values["invalid"].value, values["count_steps"].value) == (None, len(record.steps))
    [line] = metrics.describe_failures()
    assert line.startswith("metric invalid has no value for 2 runs") and "\n" not in line


def test_an_edited_metric_file_is_imported_again(panorama, tmp_path):
    record, path = simulate_run(panorama, panorama.sequences[0]), tmp_path / "edited_metric.py"
    for expected in (1, 2):
        path.write_text(f"def constant(run): return {expected}")
        values = CustomMetricSet([(None, f"{path}:constant")]).compute_values(record)
        assert values["constant"].value == expected


def test_a_metric_cannot_change_the_data_of_another(panorama):
    def overwrite_poses(run):
        run.poses["tilt"][:] = 90

    metrics = CustomMetricSet([(None, overwrite_poses), ("top", lambda r: r.poses["tilt"].max())])
    assert metrics.compute_values(simulate_run(panorama, panorama.sequences[0]))["top"].value < 5


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"overlap": count_steps}, "collides with the column 'overlap'"),
        ({"Status": count_steps}, "collides with the column 'status'"),
        ({"cle_low": count_steps}, "collides with the column 'cle'"),
        ({"rank": count_steps}, "collides with the column 'rank'"),
        ([count_steps, count_steps], "collides with the column 'count_steps'"),
        ({"../up": count_steps}, "must be a letter"),
        (lambda run: 0, "choose another name"),
        ("absent", "unknown custom metric 'absent'"),
        ("absent.py:Name", "no such file"),
        ({"number": 3}, "must be a function"),
        (type("Bad", (), {"__call__": count_steps, "direction": "up"}), "direction must be"),
    ],
)
def test_an_invalid_metric_is_rejected_before_the_sweep(scene, tmp_path, metrics, message):
    with pytest.raises(vptz.InputError, match=message):
        vptz.evaluate(scene, "oracle", metrics=metrics, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_inconsistent_or_damaged_stored_values_are_omitted(panorama, tmp_path):
    records = [simulate_run(panorama, sequence) for sequence in panorama.sequences[:3]]
    directories = sorted((store_records(tmp_path, records) / "runs").iterdir())
    for directory, name in zip(directories, ["mine", "mine", "../mine"], strict=True):
        definition = {"label": "", "unit": "", "direction": None, "source_digest": directory.name}
        document = {name: {"value": 1, "definition": definition}}
        (directory / "custom_metrics.json").write_text(json.dumps(document))
    tables = ReportTables(tmp_path)
    assert len(tables.runs) == 3 and "mine" not in tables.read_csv("means")
    assert "The metric mine is omitted" in tables.notes
    assert "custom_metrics.json is damaged" in tables.notes
