"""Comparisons of controllers: the oracle's own comparison, and the camera motion plots."""

import numpy as np
import pandas as pd
import pytest

import vptz
from support.reports import ReportTables, get_text, parse_html
from support.simulated_runs import simulate_run
from support.synthetic_video import make_walk_records, write_scenario
from vptz.app.report import figures, tradeoff_plot
from vptz.app.report.exports import to_markdown
from vptz.app.terminal_tables import print_results
from vptz.core.analysis.pan_series import compute_pan_series
from vptz.core.analysis.parameter_grids import find_parameter_grids
from vptz.core.results.run_files import load_record

ORACLE = "oracle(noise=0.1)"
OPTIONS = {"camera": "ip-dome", "size": (64, 48), "processing_delay": 0, "in_process": True}
RECORDS = make_walk_records(40, start=(170, -5), step=(0.6, 0.0), span=(4, 6))  # crosses 180°


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """One oracle with five controllers, another with one, and a real tracker."""
    directory = tmp_path_factory.mktemp("controllers")
    scene, results = write_scenario(directory / "scene", records=RECORDS), directory / "results"
    controllers = ["pid(kp=[0.5, 10, 2], ki=0)", "pid(kp=2, ki=1)", "fixed"]
    vptz.evaluate(scene, ORACLE, controllers=controllers, out=results, **OPTIONS)
    trackers = [{"renamed": "oracle"}, "camshift"]
    for tracker in trackers:
        vptz.evaluate(scene, tracker, controllers="pid", out=results, **OPTIONS)
    return results


def get_oracle_section(results):
    return next(s for s in ReportTables(results).sections if ORACLE in s.title)


def test_controllers_are_ranked_only_against_those_with_the_same_oracle(results):
    tables, summary = ReportTables(results), pd.read_csv(results / "summary.csv")
    assert list(tables.read_csv("leaderboard").tracker) == ["camshift"]
    assert list(tables.read_csv("3-leaderboard").tracker) == ["renamed"]
    leaderboard = tables.read_csv("2-leaderboard")
    expected = summary[summary.tracker == ORACLE].sort_values("framing_error_deg")
    assert list(leaderboard.tracker_controller) == list(expected.controller)
    assert list(leaderboard["rank"]) == [1, 2, 3, 4, 5]
    assert list(leaderboard.rms_acceleration) == pytest.approx(list(expected.rms_acceleration))
    assert "live_overlap" not in leaderboard
    assert f"5 controllers with {ORACLE}" in tables.sections[1].title


def test_every_oracle_table_is_marked(results):
    for table in get_oracle_section(results).tables:
        assert "‡" in to_markdown(table, "")
        assert f"‡ with {ORACLE}, which reads the ground truth" in table.full_caption


def test_the_settings_state_the_streaming_profile(results):
    settings = get_oracle_section(results).settings
    for text in ("video latency 0.2 s", "command latency 0.1 s", "80 deg/s", "200 deg/s²"):
        assert text in settings


def test_the_tradeoff_plot_joins_a_grid_in_parameter_order(results, monkeypatch):
    leaderboard = get_oracle_section(results).leaderboard
    assert sorted(len(grid.members) for grid in find_parameter_grids(leaderboard)) == [1, 4]
    monkeypatch.setattr(figures, "save_plot", lambda name, caption, figure: figure)
    [axes] = tradeoff_plot.draw_tradeoff_plot(leaderboard).axes
    summary = pd.read_csv(results / "summary.csv").query("tracker == @ORACLE")
    expected = summary.set_index("controller")[["rms_acceleration", "framing_error_deg"]]
    points = [line.get_xydata() for line in axes.lines]
    [line] = [xy for xy in points if len(xy) > 1]
    np.testing.assert_allclose(line, expected.loc[[f"pid(ki=0, kp={kp})" for kp in (0.5, 2, 10)]])
    markers = sorted(xy[0].tolist() for xy in points if len(xy) == 1)
    np.testing.assert_allclose(markers, sorted(expected.values.tolist()))


def test_the_pan_series_recovers_the_ground_truth_across_the_seam(results):
    runs = get_oracle_section(results).leaderboard.runs
    series = compute_pan_series([load_record(run.directory) for run in runs])
    np.testing.assert_allclose(series.target_pans[1:], 170 + 0.6 * np.arange(1, 40), atol=1e-3)
    poses = pd.read_csv(runs[0].directory / "poses.csv")
    assert poses.pan.min() < 0
    np.testing.assert_allclose(series.camera_pans[0], poses.pan % 360)
    np.testing.assert_allclose(series.times, poses.time)


def test_the_pan_series_ends_at_a_failure(panorama):
    series = compute_pan_series([simulate_run(panorama, panorama.sequences[0], crash_at=9)])
    assert list(np.isnan(series.camera_pans[0])) == [frame > 9 for frame in range(24)]


@pytest.mark.slow
def test_the_command_ranks_by_another_metric_and_writes_the_plots(results, cli, tmp_path):
    result = cli("report", results, "--out", "out", "--no-thumbnails", "--rank-by", "rms_jerk")
    assert result.returncode == 0
    exports = tmp_path / "out" / "report"
    leaderboard = pd.read_csv(exports / "2-leaderboard.csv")
    assert leaderboard.rms_jerk.is_monotonic_increasing
    assert leaderboard.tracker_controller[0] == "fixed"
    assert "rms_jerk" in pd.read_csv(exports / "2-differences.csv")
    assert {path.name for path in exports.glob("2-*.pdf")} == {"2-tradeoff.pdf", "2-pan.pdf"}
    page = parse_html((tmp_path / "out" / "report.html").read_text("utf-8"))
    assert "Ranked by RMS jerk" in get_text(page.find(".//*[@id='2-leaderboard']"))


def test_the_terminal_table_shows_camera_metrics_within_100_columns(results, capsys):
    print_results([run.metadata for run in get_oracle_section(results).leaderboard.runs])
    lines = capsys.readouterr().out.splitlines()
    assert "RMS accel." in lines[0] and "overlap" not in lines[0]
    assert all(line.startswith(f"{ORACLE}‡") for line in lines[2:7])
    print_results([run.metadata for run in ReportTables(results).runs])
    lines += capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 100
