"""The API and the Gymnasium environment give the same results as the command line."""

import copy
import multiprocessing
import pickle

import cv2
import gymnasium
import numpy as np
import pandas as pd
import pytest

import vptz
from support import red_tracker
from support.red_tracker import Red
from support.synthetic_video import write_scenario

SETTINGS = {"size": (160, 120), "comm_delay": 0.07, "processing_delay": 0.03, "camera": "dome"}


@pytest.fixture(scope="module")
def cli_result(scenario_directory, tmp_path_factory):
    """The command's summary row, and its steps."""
    from vptz.app.cli.main import build_cli

    out = tmp_path_factory.mktemp("results")
    options = "--size 160x120 --comm-delay 0.07 --processing-delay 0.03 --camera dome --jobs 1"
    arguments = [
        "evaluate",
        str(scenario_directory),
        "--tracker",
        f"{red_tracker.__file__}:Red",
        "--out",
        str(out),
    ]
    build_cli()([*arguments, *options.split()], standalone_mode=False)
    [summary] = pd.read_csv(out / "summary.csv").to_dict("records")
    steps = pd.read_csv(out / "runs" / summary["run"] / "steps.csv")
    assert 5 < len(steps) < 20 and summary["overlap"] > 0.7  # frames were skipped
    return summary, steps.drop(columns="seconds")


def test_evaluate_matches_the_cli_summary(scenario_directory, cli_result):
    [row] = vptz.evaluate(scenario_directory, Red, jobs=1, **SETTINGS)
    assert list(row) == list(cli_result[0])
    row = {name: np.nan if value in ("", None) else value for name, value in row.items()}
    varying_columns = ["run", "tracker", "fps", "note", "error"]
    actual, expected = (
        pd.DataFrame([summary]).drop(columns=varying_columns) for summary in (row, cli_result[0])
    )
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, rtol=1e-12, atol=1e-12)


def test_manual_episode_matches_the_cli_steps(scenario_directory, cli_result):
    with vptz.open_scenario(scenario_directory) as scenario:
        episode = scenario.episode("red", **SETTINGS)
        assert (
            episode.first_box.compute_overlap(
                vptz.Box(*red_tracker.find_red(episode.first_view.image))
            )
            > 0.85
        )
        for view in episode:
            box = vptz.Box(*Red().update(view))
            episode.step(box, view.camera.to_direction(*box.centre))
    steps = pd.DataFrame(episode.rows()).drop(columns="seconds").astype(float)
    pd.testing.assert_frame_equal(steps, cli_result[1].astype(float), rtol=1e-12, atol=1e-12)
    for name, value in episode.metrics().items():
        expected = pytest.approx(cli_result[0][name], rel=1e-12, nan_ok=True)
        assert name == "fps" or expected == (np.nan if value is None else value), name


@pytest.mark.parametrize("controller", [None, "recenter"])
def test_manual_episode_on_flat_video_matches_evaluate(controller, tmp_path):
    with vptz.open_scenario(write_scenario(tmp_path / "flat", frames=8, flat=True)) as scenario:
        [row] = vptz.evaluate(scenario, Red, controllers=controller, out=tmp_path / "out", jobs=1)
        episode = scenario.episode(camera_moves=bool(controller))
        for view in episode:
            box = vptz.Box(*Red().update(view))
            episode.step(box, view.camera.to_direction(*box.centre) if controller else None)
    expected = pd.read_csv(tmp_path / "out" / "runs" / row["run"] / "steps.csv")
    assert (expected.pan[0] != 0) == bool(controller)
    frames = (steps.drop(columns="seconds") for steps in (pd.DataFrame(episode.rows()), expected))
    pd.testing.assert_frame_equal(*(steps.astype(float) for steps in frames), atol=1e-12)


def test_a_copied_episode_is_independent(scenario_directory):
    with vptz.open_scenario(scenario_directory) as scenario:
        episode = scenario.episode(size=(64, 48))
        assert episode.view.image.any()
        branch = copy.deepcopy(episode)
        row = branch.step(None, (160, 0))
        assert episode.rows() == []
        assert episode.step(None, (160, 0)) == row
        assert np.array_equal(episode.view.image, branch.view.image)


def test_gymnasium_clock_matches_the_cli_steps(scenario_directory, cli_result):
    summary, steps = cli_result
    half_height = steps.fov[0] / 2
    half_width = np.degrees(np.arctan(4 / 3 * np.tan(np.radians(half_height))))
    with gymnasium.make("vptz.gym:vptz/Camera-v0", source=scenario_directory, **SETTINGS) as env:
        image, info = env.reset(seed=0)
        for step in steps.itertuples():
            assert info["frame"] == step.frame
            assert [info["now"], *info["pose"]] == pytest.approx(
                [step.now, step.pan, step.tilt, step.fov]
            )
            assert red_tracker.find_red(image[..., ::-1]) == (step.x, step.y, step.w, step.h)
            pan_change = (step.aim_pan - step.pan + 180) % 360 - 180
            action = [pan_change / half_width, (step.aim_tilt - step.tilt) / half_height, 0]
            image, _, _, truncated, info = env.step(np.array(action))
    assert truncated
    assert info["metrics"] == pytest.approx({name: summary[name] for name in info["metrics"]})


def test_render_matches_the_cli_image(scenario_directory, cli, tmp_path):
    options = "--frame 7 --pan 160 --tilt -5 --fov 40 --size 97x61"
    assert cli("render", scenario_directory, *options.split()).returncode == 0
    view = vptz.open_scenario(scenario_directory).render(7, 160, -5, 40, (97, 61))
    assert np.array_equal(view, cv2.imread(str(tmp_path / "view.png")))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_worker_forked_after_a_render_renders_the_same_view(scenario_directory):
    scenario = vptz.open_scenario(scenario_directory)
    view = scenario.render(3, size=(64, 48))
    assert pickle.loads(pickle.dumps(scenario)).sequences == ["red"]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        worker_view = pool.apply_async(scenario.render, (3,), {"size": (64, 48)}).get(60)
    assert np.array_equal(view, worker_view)
