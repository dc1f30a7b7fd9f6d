"""End-to-end evaluation of the same frames stored in several formats."""

import csv

import numpy as np
import pytest

from support.datasets import write_360vot, write_litiv, write_otb
from support.synthetic_video import (
    make_slide_boxes,
    make_walk_records,
    write_ground_truth,
    write_scenario,
)

ECHO_TRACKER_SOURCE = """
class Echo:
    def start(self, view, box):
        self.rows = [line.split(",") for line in open({path!r})]

    def update(self, view):
        x, y, w, h = map(float, self.rows[round(view.time * 30)])
        return x - 1, y - 1, w, h
"""


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_litiv_360vot_and_native_give_equal_results(cli, tmp_path):
    records = make_walk_records(16, start=(165, -5))
    sources = (
        write_scenario(tmp_path / "native", records=records, video="frames"),
        write_litiv(tmp_path / "litiv", records),
        write_360vot(tmp_path / "0098", records),
    )
    options = (
        "--tracker camshift --processing-delay 0.08 --fps 16 --size 160x120 --jobs 1 --out out"
    )
    result = cli("evaluate", *sources, *options.split())
    assert result.returncode == 0, result.stderr
    runs = read_csv_rows(tmp_path / "out/summary.csv")
    assert {run["scenario"] for run in runs} == {"native", "scenario3", "0098"}
    assert float(runs[0]["overlap"]) > 0.3
    columns = "frame", "now", "pan", "tilt", "x", "y", "w", "h", "cle", "overlap"
    steps = [read_csv_rows(tmp_path / "out/runs" / run["run"] / "steps.csv") for run in runs]
    tables = np.array(
        [[[step[column] for column in columns] for step in run] for run in steps], float
    )
    assert len(tables[0]) > 5 and np.ptp(tables, axis=0).max() < 1e-6


def test_echoing_otb_ground_truth_gives_overlap_1(cli, tmp_path):
    rect_path = (
        write_otb(tmp_path / "Bolt", make_slide_boxes(10, start=(0, 0))) / "groundtruth_rect.txt"
    )
    (tmp_path / "echo.py").write_text(ECHO_TRACKER_SOURCE.format(path=str(rect_path)))
    result = cli("evaluate", "Bolt", "--tracker", "echo.py:Echo", "--jobs", "1", "--out", "out")
    assert result.returncode == 0, result.stderr
    (run,) = read_csv_rows(tmp_path / "out/summary.csv")
    assert (float(run["overlap"]), float(run["cle"])) == pytest.approx((1, 0), abs=1e-9)
    assert run["steps"] == "9"


def test_a_corrupt_frame_fails_only_the_runs_that_need_it(cli, tmp_path):
    directory = write_scenario(tmp_path / "hall", frames=12, video="frames")
    (directory / "frames/000009.jpg").write_bytes(b"\xff\xd8 damaged")
    write_ground_truth(directory / "early.csv", make_walk_records(6))
    with (directory / "scenario.toml").open("a") as file:
        file.write('[[sequences]]\ntruth = "early.csv"\n')
    options = "--tracker camshift --processing-delay 0 --size 160x120 --jobs 1 --out out"
    result = cli("evaluate", directory, *options.split())
    assert result.returncode == 1 and "frame 9" in result.stdout + result.stderr
    statuses = {
        run["sequence"]: run["status"] for run in read_csv_rows(tmp_path / "out/summary.csv")
    }
    assert statuses == {"red": "failed", "early": "ok"}
