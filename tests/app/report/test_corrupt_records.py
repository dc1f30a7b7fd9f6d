"""A corrupt record is named and skipped; the other runs are reported."""

import json

import pytest

from support.reports import ReportTables
from support.simulated_runs import simulate_run, store_records
from vptz.app.report.exports import export_runs
from vptz.app.report.page import render_page
from vptz.app.report.thumbnails import render_thumbnails


@pytest.fixture
def run_directory(panorama, tmp_path):
    """The directory of one of two stored runs."""
    runs = [simulate_run(panorama, sequence, lose_at=4) for sequence in panorama.sequences[:2]]
    return store_records(tmp_path, runs) / "runs" / runs[0].metadata.run_id


def assert_run_skipped(run_directory, file):
    tables = ReportTables(run_directory.parents[1])
    assert len(tables.runs) == len(tables.errors) == 1
    assert str(run_directory / file) in tables.errors[0]


@pytest.mark.parametrize("file", ["run.json", "steps.csv"])
@pytest.mark.parametrize("content", [None, b"", b"\xff\x00" * 9, "half"])
def test_a_missing_or_corrupt_file_skips_the_run(run_directory, file, content):
    path = run_directory / file
    original = path.read_bytes()
    path.unlink()
    if content is not None:
        path.write_bytes(original[: len(original) // 2] if content == "half" else content)
    assert_run_skipped(run_directory, file)


def set_field(run_directory, keys, value):
    node = fields = json.loads((run_directory / "run.json").read_text())
    *parents, last = keys.split(".")
    for key in parents:
        node = node[key]
    node[last] = value
    (run_directory / "run.json").write_text(json.dumps(fields))


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ("metrics.live_overlap", "NaN"),
        ("metrics.fps", "Infinity"),
        ("metrics.fps", -1),
        ("setup.settings.width", 0),
        ("setup.settings.comm_delay", "NaN"),
        ("status", "failed"),
        ("first_box", ["NaN", 0, 1, 1]),
        ("format", 99),
    ],
)
def test_an_invalid_metadata_field_skips_the_run(run_directory, keys, value):
    set_field(run_directory, keys, value)
    assert_run_skipped(run_directory, "run.json")


def set_column(run_directory, column, value):
    rows = [line.split(",") for line in (run_directory / "steps.csv").read_text().splitlines()]
    for row in rows[1:]:
        row[rows[0].index(column)] = value
    (run_directory / "steps.csv").write_text("\n".join(map(",".join, rows)))


@pytest.mark.parametrize(
    ("column", "value"),
    [("overlap", "nan"), ("x", "inf"), ("true_cy", ""), ("aim_tilt", ""), ("fov", "0"), ("w", "a")],
)
def test_an_invalid_step_skips_the_run(run_directory, column, value):
    set_column(run_directory, column, value)
    assert_run_skipped(run_directory, "steps.csv")


@pytest.mark.parametrize(("column", "value"), [("frame", "999"), ("frame", "-5"), ("in_view", "0")])
def test_inconsistent_steps_do_not_abort_the_report(run_directory, column, value):
    set_column(run_directory, column, value)
    tables = ReportTables(run_directory.parents[1], scoring="litiv")
    thumbnails = render_thumbnails(tables.runs, [], lambda *_: None)
    plots = [[] for _ in tables.sections]
    assert (
        render_page(tables.runs, tables.sections, plots, thumbnails, [], []).count(b"<article") == 2
    )
    assert export_runs(tables.runs, "litiv").count(b"\n") == 3
