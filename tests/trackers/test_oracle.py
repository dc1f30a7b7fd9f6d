"""The oracle tracker, and streaming runs through the command."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from support.synthetic_video import make_walk_records, write_scenario

RECORDS = make_walk_records(200, start=(170.0, 0.0), step=(0.2, 0.0), span=(4.0, 8.0))
OPTIONS = ["--camera=ip-dome", "--size=80x60", "--processing-delay=0.01", "--jobs=1"]


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    return write_scenario(tmp_path_factory.mktemp("scene"), 200, size=(64, 32), records=RECORDS)


def read_run(directory):
    [run_directory] = directory.glob("results/runs/*")
    tables = (pd.read_csv(run_directory / name) for name in ("steps.csv", "poses.csv"))
    return run_directory, pd.read_csv(directory / "results/summary.csv").iloc[0], *tables


def test_a_streaming_run_is_stored_and_replays(cli, scenario, tmp_path):
    assert cli("evaluate", scenario, "--tracker=oracle", *OPTIONS).returncode == 0
    run_directory, summary, steps, poses = read_run(tmp_path)
    assert (summary.controller, summary.overlap, summary.live_tf) == ("smooth", approx(1), 0)
    assert "oracle" in summary.unranked_reason
    assert list(poses.columns) == ["frame", "time", "pan", "tilt", "fov"]
    assert list(poses.frame) == list(range(200)) and poses.pan.min() < -170
    assert list(poses.pan[steps.frame]) == approx(list(steps.pan))
    errors = np.abs((poses.pan - RECORDS[:, 0] + 180) % 360 - 180)[1:]
    assert summary.framing_error_deg == approx(errors.mean(), abs=0.01)
    assert cli("replay", run_directory).returncode == 0

    poses.loc[7, "pan"] += 1
    poses.to_csv(run_directory / "poses.csv", index=False)
    assert "pose of frame 7" in cli("replay", run_directory).stderr


def test_noise_and_dropout_have_the_stated_distributions(cli, scenario, tmp_path):
    cli("evaluate", scenario, "--tracker=oracle(noise=0.5, dropout=0.2)", *OPTIONS)
    steps = read_run(tmp_path)[2]
    assert steps.lost.mean() == approx(0.2, abs=0.07)
    # The length of a Gaussian error on two axes has an RMS of sqrt(2) deviations.
    errors = steps.cle_deg[steps.lost == 0]
    assert np.sqrt((errors**2).mean() / 2) == approx(0.5, rel=0.15)


def test_no_other_tracker_receives_ground_truth(cli, scenario, tmp_path):
    (tmp_path / "oracle.py").write_text(
        "import vptz.trackers.oracle as built_in\nclass Oracle(built_in.Oracle): ...\n"
    )
    for name in "oracle=oracle.py:Oracle", "vptz.trackers.oracle:Oracle":
        result = cli("evaluate", scenario, "--tracker", name, *OPTIONS)
        assert result.returncode == 1 and "only the tracker named oracle" in result.stderr


@pytest.mark.parametrize(
    ("rate", "camera", "message"),
    [
        ("float('nan')", "ip-dome", "pan_rate must be a finite number below 1e12, got nan"),
        ("3", "paper", 'timing = "stop-and-go", which cannot execute Velocity(pan_rate=3.0'),
    ],
)
def test_an_invalid_velocity_fails_with_one_line(cli, scenario, tmp_path, rate, camera, message):
    (tmp_path / "turn.py").write_text(
        "import vptz\nclass Turn:\n    def start(self, view, box): ...\n"
        f"    def steer(self, view, box, confidence): return vptz.Velocity({rate}, 0)\n"
    )
    arguments = ["--tracker=oracle", "--controller=turn.py:Turn", *OPTIONS, "--camera", camera]
    result = cli("evaluate", scenario, *arguments)
    assert result.returncode == 1 and message in result.stderr and "Traceback" not in result.stderr


def test_a_velocity_controller_is_refused_on_a_stop_and_go_camera(cli, scenario):
    result = cli("evaluate", scenario, "--tracker=oracle", "--controller=pid")
    assert result.returncode == 2 and "--camera ip-dome" in result.stderr
