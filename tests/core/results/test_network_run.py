from dataclasses import replace

import numpy as np
import pytest

from support.results import read_rows, read_summary
from support.serving import store_network_run
from support.synthetic_video import write_scenario
from vptz.app.report.build import write_report
from vptz.app.video_export.views import iter_clip_views
from vptz.core.errors import InputError
from vptz.core.results.network_run import attach_commands
from vptz.core.results.replay import find_mismatches, reopen_run
from vptz.core.results.run_files import load_record
from vptz.core.runtime.messages import RunFailure

TIMES = np.arange(32) / 16
EXPECTED_PANS = 150 + 32 * np.minimum(TIMES, 0.5)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_scenario(tmp_path_factory.mktemp("walk"))


def test_run_has_poses_and_framing_metrics_but_no_box_metrics(source, tmp_path):
    directory = store_network_run(source, tmp_path)
    pans = [float(row["pan"]) for row in read_rows(directory / "poses.csv")]
    assert pans == pytest.approx(EXPECTED_PANS)
    pan_error, tilt = np.radians([150 + 32 * TIMES - EXPECTED_PANS, -5 + 4 * TIMES])
    cosines = np.sin(tilt) * np.sin(tilt[0]) + np.cos(tilt) * np.cos(tilt[0]) * np.cos(pan_error)
    (row,) = read_summary(tmp_path)
    expected_error = np.degrees(np.arccos(cosines[1:])).mean()
    assert float(row["framing_error_deg"]) == pytest.approx(expected_error, abs=1e-4)
    assert float(row["live_tf"]) == pytest.approx(5 / 31)  # more than 37.6 degrees from the axis
    assert {row[name] for name in ("overlap", "live_overlap", "cle", "tf", "fps")} == {""}
    assert read_rows(directory / "commands.csv")[0]["arguments"] == "'=<b>text</b>"


def test_replay_recomputes_the_poses_from_the_commands(source, tmp_path):
    record = load_record(store_network_run(source, tmp_path))
    episode = reopen_run(record.metadata.spec)[1]
    assert list(find_mismatches(record, episode)) == []
    views = iter_clip_views(attach_commands(episode, record), [], episode.frames, (32, 24))
    assert [view.request.camera.pan for view in views] == pytest.approx(EXPECTED_PANS)
    mismatches = find_mismatches(replace(record, commands=record.commands[:1]), episode)
    assert "frame 1 differs" in next(mismatches)


@pytest.mark.parametrize(("old", "new"), [("velocity", "jump"), ("32.0", "nan"), ("kind", "x")])
def test_damaged_command_log_is_refused(source, tmp_path, old, new):
    path = store_network_run(source, tmp_path) / "commands.csv"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=r"commands\.csv is missing or damaged"):
        load_record(path.parent)


@pytest.mark.slow
def test_report_ranks_clients_by_framing_error_and_does_not_score_a_failed_run(source, tmp_path):
    store_network_run(source, tmp_path, "brief")
    store_network_run(source, tmp_path, "steady", timeout=None)
    failed = load_record(store_network_run(source, tmp_path, "late", failure=RunFailure("late")))
    assert failed.metadata.metrics["framing_error_deg"] is None
    assert list(find_mismatches(failed, reopen_run(failed.metadata.spec)[1])) == []
    report = write_report([tmp_path])
    ranks = report.sections[0].leaderboard.ranks
    assert {pipeline.tracker: rank for pipeline, rank in ranks.items()} == {"steady": 1, "brief": 2}
    assert report.runs[0].trace.timeline.out_of_view.sum() == 5
    assert "3 network clients" in report.page.read_text()
