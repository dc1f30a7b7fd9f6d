"""The streaming clock, pose errors, motion blur and the metrics of camera motion."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from support.reference import Pinhole
from support.synthetic_video import make_background, make_walk_records
from vptz.core.camera.profile import CameraProfile, load_profile
from vptz.core.errors import InputError
from vptz.core.geometry import wrap_pan
from vptz.core.ground_truth import TargetSequence
from vptz.core.interfaces import TrackerOutput, Velocity
from vptz.core.projections import EQUIRECTANGULAR
from vptz.core.rendering.renderer import Renderer
from vptz.core.rendering.view_source import ViewSource
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.run_metrics import (
    compute_motion_metrics,
    compute_run_metrics,
    sample_poses,
)
from vptz.core.simulation.settings import RunSettings
from vptz.core.video.frame_source import Frame

FPS, FRAME_COUNT = 30, 60
PROFILE = CameraProfile(
    "test", 100, 70, timing="streaming", pan_acceleration=200, tilt_acceleration=200
)
STATIC_RECORDS = np.tile([0.0, 0.0, 5.0, 10.0], (FRAME_COUNT, 1))


def create_episode(records=STATIC_RECORDS, settings=None, profile=PROFILE, **profile_fields):
    sequence = TargetSequence("target", np.arange(len(records)), np.array(records, float))
    settings = RunSettings(replace(profile, **profile_fields), **(settings or {}))
    return Episode(sequence, np.arange(len(records)) / FPS, settings)


def run_commands(episode, commands, processing_time=0.0):
    commands = [*commands, *[None] * len(episode.frames)]
    outputs = [TrackerOutput(None, command, processing_time) for command in commands]
    return episode.replay_outputs(outputs)[0]


def test_a_slow_tracker_gets_the_newest_frame_that_has_arrived():
    episode = create_episode(settings={"comm_delay": 0.05}, video_latency=0.1)
    steps = run_commands(episode, [], processing_time=0.05)
    assert [step.frame for step in steps[:6]] == [1, 2, 4, 5, 7, 8]
    assert [step.now for step in steps[:6]] == approx(0.15 + 1 / 30 + 0.05 * np.arange(6))


@pytest.mark.parametrize("latency", [0, 0.25, 7])
def test_latency_alone_drops_no_frame(latency):
    steps = run_commands(create_episode(video_latency=latency), [])
    assert [step.frame for step in steps] == list(range(1, FRAME_COUNT))


def test_poses_equal_those_of_a_small_time_step_simulation():
    episode = create_episode(video_latency=0.15, command_latency=0.1)
    rates = np.random.default_rng(0).uniform(-150, 150, FRAME_COUNT).repeat(6)
    steps = run_commands(episode, [Velocity(rate, 0) for rate in rates], processing_time=0.04)
    schedule = [(step.now + 0.04 + 0.1, step.output.command.pan_rate) for step in steps]

    time_step, pan, velocity, goal, expected = 1 / 6000, 0.0, 0.0, 0.0, []
    for tick in range(FRAME_COUNT * 200):
        if tick % 200 == 0:
            expected.append(pan)
        while schedule and schedule[0][0] <= tick * time_step + 1e-9:
            goal = min(max(schedule.pop(0)[1], -100), 100)
        change = min(max(goal - velocity, -200 * time_step), 200 * time_step)
        pan, velocity = pan + (velocity + change / 2) * time_step, velocity + change
    assert np.ptp(expected) > 5
    assert sample_poses(episode, steps)[:, 2] == approx(expected, abs=0.02)
    assert [step.camera.pan for step in steps] == approx(
        [expected[step.frame] for step in steps], abs=0.02
    )


COMMANDS = st.one_of(
    st.none(),
    st.builds(Velocity, st.floats(-200, 200), st.floats(-200, 200), st.floats(-2, 2)),
    st.tuples(st.floats(-180, 180), st.floats(-90, 90), st.floats(10, 120)),
)


@given(
    st.lists(COMMANDS, min_size=10, max_size=40),
    st.floats(0, 0.3),
    st.floats(0, 0.2),
    st.floats(0, 0.1),
    st.integers(0, 99),
)
def test_jitter_never_reorders_and_a_replay_is_exact(commands, latency, jitter, processing, seed):
    fields = {"video_latency": latency, "command_latency": latency, "latency_jitter": jitter}
    episode = create_episode(settings={"seed": seed}, zoom_time=2, **fields)
    steps = run_commands(episode, commands, processing)
    assert all(np.diff([step.frame for step in steps]) > 0)
    assert all(np.diff([step.command_time for step in steps if step.output.command]) >= 0)
    poses = sample_poses(episode, steps)
    for step in steps:
        assert step.frame / FPS <= step.now + 1e-9
        assert step.now + processing <= step.command_time
        pan, tilt, fov = poses[step.frame, 2:]
        assert wrap_pan(pan - step.camera.pan) == approx(0, abs=1e-9)
        assert (tilt, fov) == approx((step.camera.tilt, step.camera.fov), abs=1e-9)
    copy = create_episode(settings={"seed": seed}, zoom_time=2, **fields)
    assert run_commands(copy, commands, processing) == steps


def test_jitter_has_the_stated_deviation_and_depends_on_the_seed():
    records, fields = (
        np.tile(STATIC_RECORDS, (10, 1)),
        {"video_latency": 0.2, "latency_jitter": 0.004},
    )
    latencies = [
        [step.now - step.frame / FPS for step in run_commands(episode, [])]
        for episode in (create_episode(records, {"seed": seed}, **fields) for seed in (0, 1))
    ]
    assert np.mean(latencies) == approx(0.2, abs=0.001)
    assert np.std(latencies) == approx(0.004, rel=0.1)
    assert latencies[0] != latencies[1]


@pytest.mark.parametrize("offset", [-0.1, 0.05])
def test_the_reported_pose_is_shifted_and_rounded_but_the_true_pose_is_scored(offset):
    fields = {"pan_acceleration": math.inf, "video_latency": 0.1}
    episode = create_episode(pose_time_offset=offset, pose_resolution=0.5, **fields)
    steps = run_commands(episode, [Velocity(11, 0)])
    assert steps == run_commands(create_episode(**fields), [Velocity(11, 0)])
    for step in steps[10:]:
        expected_pan = round((step.camera.pan + 11 * offset) * 2) / 2
        assert episode.get_reported_camera(step).pan == approx(expected_pan)


def test_motion_blur_is_the_mean_view_over_the_exposure():
    panorama = make_background((1024, 512))
    frame = Frame(tuple(panorama[..., channel].copy() for channel in (2, 1, 0)), np.eye(3, 4))
    settings = {"width": 64, "height": 48, "fov": 20}
    episode = create_episode(settings=settings, exposure_time=0.05, pan_acceleration=math.inf)
    steps = run_commands(episode, [Velocity(90, 0)])
    assert episode.get_view_request(steps[0]).exposure_cameras == ()
    with Renderer() as renderer:
        view_source = ViewSource(lambda _: frame, EQUIRECTANGULAR, renderer)
        view = view_source.render_view(episode.get_view_request(steps[9]))
    pans = steps[9].camera.pan - 90 * np.linspace(0, 0.05, 60)
    views = [Pinhole(pan, 0, 20, 64, 48).render_view(panorama) for pan in pans]
    assert np.abs(view - np.mean(views, axis=0)).mean() < 0.6 < 2 < np.abs(view - views[0]).mean()


def test_live_metrics_use_the_true_pose_at_every_frame():
    records = make_walk_records(FRAME_COUNT, start=(0, 0), step=(0, 0))
    episode = create_episode(records, {"fov": 30}, pan_acceleration=math.inf)
    steps = run_commands(episode, [Velocity(20, 0)], processing_time=0.5)
    pans = 20 * np.maximum(np.arange(1, FRAME_COUNT) / FPS - (1 / FPS + 0.5), 0)
    metrics = compute_run_metrics(episode, steps)
    assert metrics["framing_error_deg"] == approx(pans.mean())
    assert metrics["live_tf"] == approx((pans > steps[0].camera.hfov / 2).mean())


@pytest.mark.parametrize(("axes_together", "expected_tilt"), [(True, 3), (False, 0)])
def test_a_stop_and_go_pose_moves_at_the_profile_speeds(axes_together, expected_tilt):
    profile = CameraProfile("test", 60, 30, axes_together)
    episode = create_episode(settings={"comm_delay": 0.1}, profile=profile)
    poses = sample_poses(episode, run_commands(episode, [(12, 6)], processing_time=0.1))
    # The first view is at 0.1 s, and the move starts after both delays, at 0.3 s.
    assert poses[[9, 12, 30], 2:4] == approx(np.array([[0, 0], [6, expected_tilt], [12, 6]]))


def test_motion_metrics_are_exact_for_polynomials_at_a_variable_frame_rate():
    times = np.random.default_rng(0).uniform(0.02, 0.06, 50).cumsum()
    parabola = compute_motion_metrics(times, np.column_stack([3 * times**2, -4 * times**2]))
    assert (parabola["rms_acceleration"], parabola["rms_jerk"]) == approx((10, 0), abs=1e-6)
    cubic = compute_motion_metrics(times, np.column_stack([2 * times**3, 0 * times]))
    assert cubic["rms_jerk"] == approx(12)


@pytest.mark.parametrize(("amplitude", "expected_rate"), [(2, 120), (0.05, 0)])
def test_reversals_count_only_above_the_minimum_speed(amplitude, expected_rate):
    times = np.linspace(0, 10, 301)
    angles = np.column_stack([amplitude * np.sin(math.tau * times), 0 * times])
    assert compute_motion_metrics(times, angles)["reversal_rate"] == approx(expected_rate)


def test_two_frames_have_no_acceleration():
    metrics = compute_motion_metrics(np.array([0.0, 0.1]), np.zeros((2, 2)))
    assert metrics == {"rms_acceleration": None, "rms_jerk": None, "reversal_rate": 0}


def test_a_stop_and_go_camera_rejects_a_velocity():
    with pytest.raises(InputError, match=r"stop-and-go.*pan_rate=5"):
        run_commands(create_episode(profile=load_profile("paper")), [Velocity(5, 0)])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('timing = "streaming"\nsettle_time = 0', 'settle_time = 0 belongs to timing = "stop-and'),
        ("video_latency = 0.1", 'video_latency = 0.1 belongs to timing = "streaming"'),
        ('timing = "streaming"\nlatency_jitter = nan', "latency_jitter must be in .* got nan"),
        ('timing = "streaming"\npan_acceleration = -1', "pan_acceleration must be above 0, got -1"),
        ('timing = "streaming"\nexposure_time = true', "exposure_time must be a number, got true"),
        ('timing = "live"', "timing: expected .*streaming.*, got 'live'"),
    ],
)
def test_an_invalid_profile_names_the_key_and_the_value(tmp_path, lines, message):
    (tmp_path / "camera.toml").write_text(f"pan_speed = 9\ntilt_speed = 9\n{lines}\n")
    with pytest.raises(InputError, match=message):
        load_profile(str(tmp_path / "camera.toml"))
