import copy
import pickle
import time
import warnings

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.utils.env_checker import check_env

import vptz
from support.synthetic_video import make_walk_records, write_scenario
from vptz.gym import CameraEnv

ENV_ID = "vptz.gym:vptz/Camera-v0"
SIZE = 80, 60


@pytest.fixture(scope="module")
def discrete_env(scenario_directory):
    options = {"actions": "discrete", "random_start": True, "target_height": 0.5, "fov": 60}
    with CameraEnv(scenario_directory, size=SIZE, camera="ideal", **options) as env:
        yield env


def test_environment_passes_the_gymnasium_checker(scenario_directory, discrete_env):
    with (
        gymnasium.make(ENV_ID, source=scenario_directory, size=SIZE) as env,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("error", UserWarning)
        check_env(env.unwrapped)
        check_env(discrete_env, skip_render_check=True)


def test_seed_determines_the_start_frame(discrete_env):
    starts = [discrete_env.reset(seed=seed)[1]["frame"] for seed in (0, 1, 2, 3, 0)]
    assert starts[0] == starts[-1] and len(set(starts)) > 2


def test_each_discrete_action_moves_the_camera_as_documented(discrete_env):
    pan_step = np.degrees(np.arctan(4 / 3 * np.tan(np.radians(30)))) / 10
    zoom_in_step, zoom_out_step = 60 / 2**0.1 - 60, 60 * 2**0.1 - 60
    moves = [(0, 0, 0), (-pan_step, 0, 0), (pan_step, 0, 0), (0, 3, 0), (0, -3, 0)]
    for action, move in enumerate([*moves, (0, 0, zoom_in_step), (0, 0, zoom_out_step)]):
        before = discrete_env.reset(seed=0)[1]["pose"]
        change = discrete_env.step(action)[4]["pose"] - before
        assert (change + 180) % 360 - 180 == pytest.approx(move)


def test_the_reward_is_for_centring_and_size(discrete_env):
    discrete_env.reset(seed=0)
    _, reward, _, _, info = discrete_env.step(1)
    x, y, w, h = info["true_box"]
    off_centre = np.hypot(x + w / 2 - 40, y + h / 2 - 30) / 50
    assert reward == pytest.approx((1 - off_centre) * h / 30, abs=0.01)


def compute_return(env, policy):
    """The return and the step count of one episode."""
    _, info = env.reset(seed=0)
    rewards, truncated = [], False
    while not truncated:
        _, reward, _, truncated, info = env.step(policy(info))
        rewards.append(reward)
    return sum(rewards), len(rewards)


def make_centring_policy(dead_band):
    def choose_action(info):
        if "true_box" not in info:
            return np.zeros(3)
        x, y, w, h = info["true_box"]
        offset = np.array([(2 * x + w) / SIZE[0] - 1, 1 - (2 * y + h) / SIZE[1], 0])
        return offset * (abs(offset).max() > dead_band)

    return choose_action


def test_exact_centring_has_a_higher_return_than_a_dead_band(real_data, monkeypatch):
    blank_view = np.zeros((1, *SIZE[::-1], 3), np.uint8)  # the policies read only `info`
    monkeypatch.setattr(
        "vptz.gym.SubprocessObservationRenderer.render_views", lambda *_: blank_view
    )
    with CameraEnv(real_data / "office", size=SIZE, camera="dome") as env:
        exact_return, exact_step_count = compute_return(env, make_centring_policy(0))
        band_return, band_step_count = compute_return(env, make_centring_policy(0.3))
    assert exact_step_count < band_step_count
    assert exact_return > band_return


def test_the_return_does_not_depend_on_the_duration_or_number_of_moves(tmp_path):
    source = write_scenario(tmp_path / "static", records=make_walk_records(24, step=(0, 0)))
    camera = tmp_path / "slow.toml"
    camera.write_text("pan_speed = 100\ntilt_speed = 100\nsettle_time = 0.3\n")
    policies = [
        lambda info: [0, 0, 0],
        lambda info: [0, 0, 0.1],
        lambda info: [0, 0, 0.1 * (info["frame"] % 3 == 0)],
        lambda info: [1 * (info["frame"] == 21), 0, 0],  # the move ends after the last frame
    ]
    with CameraEnv(source, size=SIZE, camera=camera) as env:
        returns, step_counts = zip(
            *(compute_return(env, policy) for policy in policies), strict=True
        )
    assert returns == pytest.approx([22] * 4)  # frames 2 to 23, each centred
    assert len(set(step_counts)) == 4


def test_skipped_frames_are_scored_from_the_previous_pose(scenario_directory):
    with CameraEnv(scenario_directory, size=SIZE, camera="dome") as env:
        env.reset(seed=0)
        stationary_rewards = [env.step([0, 0, 0])[1] for _ in range(10)]
        env.reset(seed=0)
        _, reward, _, _, info = env.step([-1, 0, 0])
    skipped_count = info["frame"] - 2
    assert skipped_count > 2 and not info["in_view"]
    assert reward == pytest.approx(sum(stationary_rewards[:skipped_count]))


@pytest.mark.parametrize(("comm_delay", "last_start"), [(0, 12), (1, 19)])
def test_a_random_start_leaves_half_of_the_episode(scenario_directory, comm_delay, last_start):
    with CameraEnv(scenario_directory, size=SIZE, random_start=True, comm_delay=comm_delay) as env:
        assert max(env.reset(seed=seed)[1]["frame"] for seed in range(40)) == last_start


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_continues_independently_from_the_same_state(scenario_directory, clone):
    def run_steps(env):
        return [*(env.step([0.1, 0, 0]) for _ in range(3)), env.reset()]

    with gymnasium.make(ENV_ID, source=scenario_directory, size=SIZE, random_start=True) as env:
        env.reset(seed=0)
        env.step([0.1, 0, 0])
        with clone(env) as copied_env:
            expected = run_steps(copied_env)
        np.testing.assert_equal(run_steps(env), expected)


def test_stationary_camera_has_no_settling_time_and_is_truncated_at_the_end(scenario_directory):
    with CameraEnv(scenario_directory, size=SIZE, camera="conference", fov=20) as env:
        env.reset(options={"sequence": "red"})
        results = [env.step(np.zeros(3, np.float32)) for _ in range(23)]
        assert [result[4]["frame"] for result in results] == [*range(2, 24), 23]
        assert [result[2:4] for result in results] == [(False, False)] * 22 + [(False, True)]
        assert results[0][1] > 0.5 and results[-1][1] == 0 and not results[-1][4]["in_view"]
        with pytest.raises(gymnasium.error.ResetNeeded):
            env.step(np.zeros(3))
        env.reset()
        with pytest.raises(vptz.InputError, match="`action` must be in"):
            env.step([0, np.nan, 0])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_vector_modes_agree_after_rendering_in_the_parent_process(scenario_directory):
    vptz.open_scenario(scenario_directory).render(size=(8, 8))
    before, results_by_mode = set(psutil.Process().children(recursive=True)), []
    for mode in ("sync", "async"):
        options = {
            "source": scenario_directory,
            "size": SIZE,
            "comm_delay": 0.4,
            "random_start": True,
        }
        envs = gymnasium.make_vec(ENV_ID, 2, mode, **options)
        envs.action_space.seed(0)
        envs.reset(seed=5)
        results_by_mode.append([envs.step(envs.action_space.sample() / 20)[:4] for _ in range(6)])
        new_processes = set(psutil.Process().children(recursive=True)) - before
        render_processes = [
            process
            for process in new_processes
            if "vptz.gym_views:serve_views" in read_cmdline(process)
        ]
        envs.close()
        assert any(step[3].any() for step in results_by_mode[-1])  # covers an automatic reset
        deadline = time.monotonic() + 30
        while any(map(read_cmdline, render_processes)) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert render_processes and not any(map(read_cmdline, render_processes))
    np.testing.assert_equal(*results_by_mode)


def read_cmdline(process):
    """Return the command line, or an empty list if the process has exited."""
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def test_scenarios_of_several_sizes_need_a_size(scenario_directory, tmp_path):
    flat = write_scenario(tmp_path / "flat", frames=4, flat=True)
    with pytest.raises(vptz.InputError, match="set `size`"):
        CameraEnv([scenario_directory, flat])
    with CameraEnv([scenario_directory, flat], size=SIZE) as env:
        for name, source in ("flat/red", flat), ("scene/red", scenario_directory):
            image, info = env.reset(options={"sequence": name})
            view = vptz.open_scenario(source).render(info["frame"], *info["pose"], SIZE)
            assert np.array_equal(image, view[..., ::-1])
