"""The API and the Gymnasium environment on a streaming camera, compared with the command."""

import math
import warnings
import zlib

import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import check_env

import vptz
from support.command import run_command
from support.red_tracker import find_red
from support.synthetic_video import make_walk_records
from vptz.gym import CameraEnv

SETTINGS = {"size": (160, 120), "fov": 60, "processing_delay": 0.09}
SEED = 7
MAX_RATES = np.array([100, 50, math.log(8) / 2])
ALL_ENTRIES = "pose", "velocity", "template"
RECORDING_TRACKER = """
import zlib
import vptz
from support.red_tracker import Red

class Recording(Red):
    def steer(self, view, box, confidence):
        camera = view.camera
        with open("views.csv", "a") as file:
            print(zlib.crc32(view.image), camera.pan, camera.tilt, camera.fov, sep=",", file=file)
        x, y = box.centre
        return vptz.Velocity(10 + (x - 80), (60 - y) / 2, 0.1)
"""


@pytest.fixture(scope="module")
def cli_run(scenario_directory, streaming_camera, tmp_path_factory):
    """The command's summary row, steps and poses, and the views that its tracker received."""
    directory = tmp_path_factory.mktemp("streaming")
    (directory / "recording.py").write_text(RECORDING_TRACKER)
    options = f"--size 160x120 --fov 60 --processing-delay 0.09 --seed {SEED} --out out --jobs 1"
    arguments = ["evaluate", scenario_directory, "--tracker", "recording.py:Recording"]
    result = run_command([*arguments, "--camera", streaming_camera, *options.split()], directory)
    assert result.returncode == 0, result.stderr
    [summary] = pd.read_csv(directory / "out/summary.csv").to_dict("records")
    run_directory = directory / "out/runs" / summary["run"]
    steps, poses = (pd.read_csv(run_directory / name) for name in ("steps.csv", "poses.csv"))
    views = np.loadtxt(directory / "views.csv", delimiter=",")
    assert (
        len(steps) < 20 and abs(views[:, 1] - steps.pan).max() > 0.2
    )  # dropped frames, pose error
    return summary, steps, poses, views


def test_episode_matches_the_cli(scenario_directory, streaming_camera, cli_run):
    summary, steps, poses, expected_views = cli_run
    views = []
    with vptz.open_scenario(scenario_directory) as scenario:
        episode = scenario.episode(camera=streaming_camera, seed=SEED, **SETTINGS)
        for view in episode:
            camera, box = view.camera, vptz.Box(*find_red(view.image))
            views.append([zlib.crc32(view.image), camera.pan, camera.tilt, camera.fov])
            x, y = box.centre
            episode.step(box, aim=vptz.Velocity(10 + (x - 80), (60 - y) / 2, 0.1))
    assert views == expected_views.tolist()
    for rows, expected in (episode.rows(), steps), (episode.poses(), poses):
        actual, expected = (
            table.drop(columns="seconds", errors="ignore").astype(float)
            for table in (pd.DataFrame(rows), expected)
        )
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-12, atol=1e-12)
    for name, value in episode.metrics().items():
        expected = pytest.approx(summary[name], rel=1e-12, nan_ok=True)
        assert name == "fps" or expected == (np.nan if value is None else value), name


@pytest.mark.parametrize(
    ("camera", "aim", "message"),
    [
        ("ip-dome", vptz.Velocity(1, math.nan), "`aim`.*tilt_rate=nan"),
        ("ip-dome", (math.nan, 0), r"`aim`.*\(nan, 0\)"),
        ("ip-dome", np.zeros((2, 2)), "`aim`.*array"),
        ("paper", vptz.Velocity(5, 0), 'timing = "stop-and-go".*pan_rate=5'),
    ],
)
def test_invalid_command_raises_one_line_and_does_not_advance(
    scenario_directory, camera, aim, message
):
    episode = vptz.open_scenario(scenario_directory).episode(camera=camera)
    with pytest.raises(vptz.InputError, match=message) as error:
        episode.step(None, aim)
    assert "\n" not in str(error.value) and episode.rows() == []


def test_gymnasium_matches_the_cli(scenario_directory, streaming_camera, cli_run):
    summary, steps, poses, views = cli_run
    options = {"actions": "velocity", "observations": "pose", **SETTINGS}
    total_reward = 0
    with CameraEnv(scenario_directory, camera=streaming_camera, **options) as env:
        observation, info = env.reset(seed=SEED)
        for step, (_, *reported_pose) in zip(steps.itertuples(), views, strict=True):
            assert [info["frame"], info["now"]] == pytest.approx([step.frame, step.now])
            assert info["pose"] == pytest.approx([step.pan, step.tilt, step.fov])
            assert observation["pose"] == pytest.approx(reported_pose)
            assert find_red(observation["image"][..., ::-1]) == (step.x, step.y, step.w, step.h)
            action = np.array([step.pan_rate, step.tilt_rate, step.zoom_rate]) / MAX_RATES
            observation, reward, _, truncated, info = env.step(action)
            total_reward += reward
    assert truncated and {"framing_error_deg", "rms_acceleration"} < set(info["metrics"])
    assert info["metrics"] == pytest.approx({name: summary[name] for name in info["metrics"]})
    assert [info["frame"], *info["pose"]] == pytest.approx(
        list(poses.drop(columns="time").iloc[-1])
    )
    expected_reward, records = 0, make_walk_records(24)
    for pose in poses[poses.frame > steps.frame[0]].itertuples():
        camera = vptz.Camera(pose.pan, pose.tilt, pose.fov, 160, 120)
        expected_reward += 1 - math.dist(camera.to_pixel(*records[pose.frame, :2]), (80, 60)) / 100
    assert total_reward == pytest.approx(expected_reward)


@pytest.mark.parametrize(
    ("actions", "observations", "camera"),
    [
        ("velocity", (), "ptzoptics-pt20x"),
        ("velocity", ALL_ENTRIES, None),
        ("continuous", "template", None),
        ("discrete", ALL_ENTRIES, "ideal"),
    ],
)
def test_each_variant_passes_the_gymnasium_checker(
    scenario_directory, streaming_camera, actions, observations, camera
):
    options = {"actions": actions, "observations": observations, "size": (32, 24)}
    with (
        CameraEnv(scenario_directory, camera=camera or streaming_camera, **options) as env,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("error", UserWarning)
        check_env(env, skip_render_check=True)


def test_observation_entries_and_jitter_seed(scenario_directory, streaming_camera):
    options = {"actions": "velocity", "observations": ALL_ENTRIES, **SETTINGS}
    with CameraEnv(scenario_directory, camera=streaming_camera, **options) as env:
        times = [env.reset(seed=seed)[1]["now"] for seed in (1, None, 2, 1, None)]
        assert times[:2] == times[3:] and len(set(times)) == 3
        first_observation, _ = env.reset(seed=0)
        for _ in range(8):
            observation, *_ = env.step([-0.5, 0.2, 1])
    assert not first_observation["velocity"].any()
    assert observation["velocity"] == pytest.approx(MAX_RATES * [-0.5, 0.2, 1])
    assert np.array_equal(observation["template"], first_observation["template"])
    assert find_red(observation["template"][..., ::-1]) == pytest.approx((0, 0, 64, 64), abs=5)


def test_velocity_action_on_axes_without_a_speed_limit(scenario_directory, tmp_path):
    camera = tmp_path / "unlimited.toml"
    camera.write_text('timing = "streaming"\npan_speed = inf\ntilt_speed = inf\n')
    with CameraEnv(scenario_directory, camera=camera, actions="velocity", size=(32, 24)) as env:
        env.reset(seed=0)
        pose = env.step([0.1, -0.2, 0.5])[4]["pose"]
    assert pose == pytest.approx([150 + 36 / 16, -5 - 72 / 16, 90 * math.exp(-0.5 / 16)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"actions": "velocity"}, 'camera paper has timing = "stop-and-go"'),
        ({"observations": ["pose", "true_box"]}, "`observations`.*'true_box'"),
    ],
)
def test_invalid_environment_options_are_refused(scenario_directory, options, message):
    with pytest.raises(vptz.InputError, match=message):
        CameraEnv(scenario_directory, **options)
