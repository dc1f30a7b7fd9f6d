"""The vector environment equals the single one, and both equal `Episode`."""

import copy
import math

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import vptz
from support.synthetic_video import write_scenario
from vptz.gym import CameraEnv, CameraVectorEnv
from vptz.gym_views import ObservationRenderer

ENV_ID = "vptz.gym:vptz/Camera-v0"
SIZE = 20, 14
RANDOMIZE = {
    "latency": (0.5, 2),
    "speed": (0.5, 1.5),
    "acceleration": (0.5, 2),
    "gain": (0.6, 1.4),
    "offset": (-20, 20),
}


@pytest.fixture(scope="module")
def sources(scenario_directory, tmp_path_factory):
    """Two projections and lengths, and a sequence with gaps in its annotation."""
    flat = write_scenario(tmp_path_factory.mktemp("vector") / "flat", frames=9, flat=True)
    sparse = write_scenario(tmp_path_factory.mktemp("vector") / "sparse", frames=17)
    [path] = sparse.rglob("*.csv")
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([header, *rows[2:5], *rows[8:11], *rows[12:15]]))
    return [vptz.open_scenario(path) for path in (scenario_directory, flat, sparse)]


@pytest.fixture
def render_in_process(monkeypatch):
    """Avoid a subprocess for each single environment."""
    monkeypatch.setattr("vptz.gym.SubprocessObservationRenderer", ObservationRenderer)


def write_random_profile(path, rng, is_streaming):
    def choose_value(*values):
        return values[rng.integers(len(values))]

    keys = {
        "pan_speed": choose_value(40, 170, "inf"),
        "tilt_speed": choose_value(55, 300, "inf"),
        "tilt_limits": choose_value([-90, 90], [-25, 40]),
        "fov_limits": choose_value([0.1, 170], [20, 80]),
        "zoom_time": choose_value(0, 1.3),
        "widens_past_start": choose_value("true", "false"),
    }
    keys |= choose_value({}, {"pan_limits": [-180, 180]}, {"pan_limits": [-180, 178]})
    if is_streaming:
        keys |= {
            "timing": '"streaming"',
            "pan_acceleration": choose_value(150, 900, "inf"),
            "tilt_acceleration": choose_value(220, "inf"),
            "video_latency": choose_value(0, 0.13),
            "command_latency": choose_value(0, 0.21),
            "latency_jitter": choose_value(0, 0.02, 0.3),
            "exposure_time": choose_value(0, 0.05),
            "pose_resolution": choose_value(0, 0.7),
            "pose_time_offset": choose_value(0, -0.11, 0.04),
        }
    else:
        keys |= {
            "axes_together": choose_value("true", "false"),
            "settle_time": choose_value(0, 0.07),
        }
    path.write_text("".join(f"{key} = {value}\n" for key, value in keys.items()))
    return path


def assert_equal_results(actual, expected, path="result"):
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), path
        for key in expected:
            assert_equal_results(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, tuple | list) or getattr(expected, "dtype", None) == np.dtype("O"):
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_equal_results(*pair, f"{path}[{index}]")
    elif isinstance(expected, np.ndarray):
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), path
        tolerance = 1 if expected.dtype == np.uint8 else 1e-6
        assert np.allclose(actual.astype(float), expected, rtol=1e-6, atol=tolerance), path
    else:
        assert actual == pytest.approx(expected), path


def list_seeds(fast_count, total_count):
    slow_seeds = range(fast_count, total_count)
    return [*range(fast_count), *(pytest.param(i, marks=pytest.mark.slow) for i in slow_seeds)]


@pytest.mark.parametrize("seed", list_seeds(2, 24))
def test_steps_equal_those_of_single_environments(sources, tmp_path, render_in_process, seed):
    rng, is_streaming = np.random.default_rng(seed), seed % 2 == 1
    options = {
        "source": sources,
        "size": SIZE,
        "camera": write_random_profile(tmp_path / "camera.toml", rng, is_streaming),
        "actions": rng.choice(["continuous", "discrete", *["velocity"] * 2 * is_streaming]),
        "target_height": rng.choice([None, 0.3]),
        "random_start": rng.random() < 0.5,
        "comm_delay": rng.choice([0, 0.09]),
        "processing_delay": rng.choice([0, 0.03, 0.14]),
        "antialias": seed % 5 == 4,
        "observations": ["pose", "velocity", "template"][: rng.integers(4)],
        "randomize": rng.choice([None, RANDOMIZE]),
        "cache_mb": rng.choice([0, 1, 100]),
        "max_episode_steps": 6 if seed % 4 == 1 else None,
    }
    mode, episode_count = list(AutoresetMode)[seed % 3], 0
    reference = SyncVectorEnv([lambda: gymnasium.make(ENV_ID, **options)] * 3, autoreset_mode=mode)
    envs = gymnasium.make_vec(ENV_ID, 3, "vector_entry_point", autoreset_mode=mode, **options)
    assert_equal_results(envs.reset(seed=seed), reference.reset(seed=seed))
    envs.action_space.seed(seed)
    for _ in range(30):
        actions = envs.action_space.sample()
        if actions.ndim == 2:
            actions *= rng.choice([0, 0.2, 0.2, 1], actions.shape)
        results = envs.step(actions)
        assert_equal_results(results, reference.step(actions))
        assert results[0] in envs.observation_space
        episode_count += results[3].sum()
        if mode is AutoresetMode.DISABLED and results[3].any():
            pair = [env.reset(options={"reset_mask": results[3]}) for env in (envs, reference)]
            assert_equal_results(*pair)
    assert episode_count >= 3
    envs.close()
    reference.close()


@pytest.mark.parametrize("seed", list_seeds(2, 24))
def test_clock_views_and_metrics_equal_those_of_an_episode(sources, tmp_path, seed):
    rng, scenario = np.random.default_rng([seed, 1]), sources[seed % 3 // 2 * 2]
    options = {
        "camera": write_random_profile(tmp_path / "camera.toml", rng, seed % 2 == 1),
        "size": SIZE,
        "comm_delay": rng.choice([0, 0.09]),
        "processing_delay": rng.choice([0, 0.03, 0.14]),
    }
    episode, envs = (
        scenario.episode(seed=seed, **options),
        CameraVectorEnv(source=scenario, **options),
    )
    images, info = envs.reset(seed=seed)
    for view in episode:
        assert np.abs(images[0].astype(int) - view.image[..., ::-1]).max() <= 1
        camera, (right, up, zoom) = view.camera, rng.uniform(-0.3, 0.3, 3) * (rng.random(3) < 0.7)
        aim = camera.pan + right * camera.hfov / 2, camera.tilt + up * camera.fov / 2
        row = episode.step(None, (*aim, camera.fov / 2**zoom))
        expected = [row[key] for key in ("frame", "now", "pan", "tilt", "fov")]
        assert [info["frame"][0], info["now"][0], *info["pose"][0]] == pytest.approx(expected)
        images, _, _, truncated, info = envs.step([[right, up, zoom]])
        assert truncated[0] == episode.done
    envs.close()
    metrics = {key: value[0] for key, value in info["metrics"].items() if key[0] != "_"}
    assert {"live_tf", "framing_error_deg", "rms_jerk", "reversal_rate"} <= metrics.keys()
    assert metrics == pytest.approx({key: episode.metrics()[key] for key in metrics}, abs=1e-6)


def test_randomization_scales_latency_motors_and_lighting(sources):
    options = {"camera": "ip-dome", "actions": "velocity", "observations": "velocity"}
    envs = CameraVectorEnv(6, source=sources[0], size=SIZE, randomize=RANDOMIZE, **options)
    observations, info = envs.reset(seed=3)
    for key, (low, high) in RANDOMIZE.items():
        assert low <= info[key].min() < info[key].max() <= high
    assert info["now"] == pytest.approx(1 / 16 + 0.2 * info["latency"])
    view = sources[0].render(1, *info["pose"][0], SIZE)[..., ::-1]
    for image, gain, offset in zip(
        observations["image"], info["gain"], info["offset"], strict=True
    ):
        assert np.abs(image - np.clip(view * gain + offset, 0, 255)).max() < 2
    for _ in range(12):
        observations, *_ = envs.step(np.tile([1, 0, 0], (6, 1)))
    ramp_time = 12 / 16 - 0.3 * info["latency"]
    rates = np.minimum(200 * info["acceleration"] * ramp_time, 80 * np.minimum(info["speed"], 1))
    assert observations["velocity"][:, 0] == pytest.approx(rates, rel=1e-5)
    assert not np.array_equal(envs.reset()[1]["speed"], info["speed"])
    assert np.array_equal(envs.reset(seed=3)[1]["speed"], info["speed"])
    envs.close()


def test_a_copy_continues_from_the_same_state(sources):
    envs = gymnasium.make_vec(ENV_ID, 2, source=sources, size=SIZE, render_mode="rgb_array")
    assert isinstance(envs, CameraVectorEnv)
    envs.reset(seed=0)
    duplicate, actions = copy.deepcopy(envs), np.full((2, 3), 0.4)
    for _ in range(12):
        results = envs.step(actions)
        assert_equal_results(duplicate.step(actions), results)
    assert np.array_equal(envs.render(), results[0])
    envs.close()
    duplicate.close()


@pytest.mark.parametrize(
    "options",
    [
        {"num_envs": 0},
        {"autoreset_mode": "never"},
        {"cache_mb": -1},
        {"max_episode_steps": 0},
        {"randomize": {"colour": (0, 1)}},
        {"randomize": {"speed": (0, 1)}},
        {"randomize": {"latency": 2}},
        {"randomize": {"gain": (2, 1)}},
    ],
)
def test_an_invalid_option_is_named(sources, options):
    with pytest.raises(vptz.InputError, match=f"`{next(iter(options))}"):
        CameraVectorEnv(source=sources[0], **options)


@pytest.mark.parametrize("actions", [[0, 0, 0], [[0, 0, math.nan]] * 2, [["a"] * 3] * 2])
def test_invalid_actions_are_rejected(sources, actions):
    envs = CameraVectorEnv(2, source=sources[1], size=SIZE)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step(np.zeros((2, 3)))
    envs.reset()
    with pytest.raises(vptz.InputError, match="`action` must be in"):
        envs.step(actions)
    envs.close()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*minimal resolution")
def test_stable_baselines_adapter_equals_its_own_vectorisation(sources, render_in_process):
    library = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    from vptz.sb3 import CameraVecEnv

    options = {"source": sources, "size": (40, 36), "observations": ["pose", "template"]}
    envs, reference = CameraVecEnv(3, **options), make_vec_env(lambda: CameraEnv(**options), 3)
    assert envs.seed(4) == reference.seed(4)
    assert_equal_results(envs.reset(), dict(reference.reset()))
    episode_count = 0
    for actions in np.random.default_rng(0).uniform(-0.5, 0.5, (30, 3, 3)):
        results, expected = envs.step(actions), reference.step(actions)
        for info in *results[3], *expected[3]:
            info.get("episode", {}).pop("t", None)
        assert_equal_results((results, envs.reset_infos), (expected, reference.reset_infos))
        episode_count += results[2].sum()
    assert episode_count >= 3
    model = library.PPO("MultiInputPolicy", envs, n_steps=24, batch_size=72, n_epochs=1).learn(72)
    assert model.ep_info_buffer and evaluate_policy(model, envs, 3)[0] > 0
    envs.close()
    reference.close()
