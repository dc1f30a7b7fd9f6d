import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from support.reference import simulate_episode
from vptz.core.analysis.failure import LossCause, find_first_loss
from vptz.core.camera.profile import load_profile
from vptz.core.errors import InputError
from vptz.core.geometry import Box, Camera
from vptz.core.ground_truth import TargetSequence
from vptz.core.interfaces import TrackerOutput
from vptz.core.results.tables import build_step_row
from vptz.core.simulation.episode import Episode, EpisodeState
from vptz.core.simulation.run_metrics import compute_run_metrics
from vptz.core.simulation.settings import RunOptions
from vptz.core.simulation.stepper import EpisodeStepper

BOX = Box(300, 200, 40, 80)


def create_episode(
    ground_truth, timestamps=None, processing_delay=0.0, comm_delay=0.0, camera="paper"
):
    """`ground_truth` maps frame indices to records. The default frame rate is 16 fps."""
    frames, records = np.array(list(ground_truth)), np.array(list(ground_truth.values()), float)
    sequence = TargetSequence("target", frames, records)
    timestamps = np.arange(frames[-1] + 1) / 16 if timestamps is None else np.array(timestamps)
    options = RunOptions(
        load_profile(camera), comm_delay=comm_delay, processing_delay=processing_delay
    )
    return Episode(sequence, timestamps, options.to_settings(sequence.projection))


def make_static_target(frame_count, record=(50, 5, 10, 30)):
    return dict.fromkeys(range(frame_count), record)


def run_episode(episode, get_box=None):
    """Recenter on `get_box(state)` at each step. The default is the ground truth box."""

    def get_true_box(state):
        return episode.sequence.get_target(state.frame).project_box(state.camera)

    stepper = EpisodeStepper(episode)
    while not episode.is_over(stepper.state):
        box = (get_box or get_true_box)(stepper.state)
        command = box and stepper.state.camera.to_direction(*box.centre)
        stepper.apply_output(TrackerOutput(box, command))
    return stepper.steps


def list_processed_frames(episode):
    steps, _ = episode.replay_outputs([TrackerOutput(BOX)] * 20)
    return [step.frame for step in steps]


@pytest.mark.parametrize(
    ("comm_delay", "expected"), [(0.1, [1, 3, 4, 6, 8, 9, 11]), (0.125, [2, 4, 6, 8, 10])]
)
def test_processed_frames_match_the_documented_examples(comm_delay, expected):
    episode = create_episode(make_static_target(12), comm_delay=comm_delay)
    assert list_processed_frames(episode) == expected


def test_step_matches_the_documented_example():
    episode = create_episode(make_static_target(64), processing_delay="measured", comm_delay=0.125)
    state, box = EpisodeState(32, 2.0, Camera(30, -10), BOX), Box(390, 100, 50, 140)
    output = TrackerOutput(box, state.camera.to_direction(*box.centre), 0.02)
    step, next_state = episode.compute_step(state, output)
    assert (next_state.camera.pan, next_state.camera.tilt) == approx((50.921, 5.850), abs=5e-4)
    assert (step.motion_delay, next_state.now) == approx((0.12257, 2.26757), abs=5e-6)
    assert next_state.frame == 36
    assert (step.score.cle, step.score.tce) == approx((6.430, 111.601), abs=5e-4)
    assert step.score.overlap == approx(0.8201, abs=5e-5)


@given(st.integers(0, 10**6), st.sampled_from([0, 0.02, 0.3]), st.sampled_from([0, 0.1, 0.125]))
def test_random_run_matches_the_reference(seed, processing_delay, comm_delay):
    rng = np.random.default_rng(seed)
    timestamps = np.cumsum([0, *rng.choice([1 / 16, 1 / 30, 0.2], 39)]).tolist()
    frames = sorted(rng.choice(40, 30, replace=False).tolist())
    ground_truth = {
        frame: (170 + 3.0 * frame, rng.uniform(-20, 60), *rng.uniform(4, 30, 2)) for frame in frames
    }
    boxes = [Box(*rng.uniform((150, 100, 5, 5), (450, 300, 150, 150))) for _ in range(40)]
    outputs = [None if rng.random() < 0.2 else box for box in boxes]
    episode = create_episode(ground_truth, timestamps, processing_delay, comm_delay)
    remaining_outputs = iter(outputs)
    steps = run_episode(episode, lambda state: next(remaining_outputs))

    expected_rows, expected_metrics = simulate_episode(
        ground_truth, timestamps, outputs, processing_delay, comm_delay
    )
    for step, expected in zip(steps, expected_rows, strict=True):
        row = build_step_row(step)
        assert (row["pan"] - expected.pop("pan") + 180) % 360 == approx(180)
        assert {name: row[name] for name in expected} == approx(expected, abs=1e-6)
    metrics = compute_run_metrics(episode, steps)
    assert {name: metrics[name] for name in expected_metrics} == approx(expected_metrics, abs=1e-9)
    assert metrics["steps"] == sum(row["overlap"] is not None for row in expected_rows)


@pytest.mark.parametrize(("comm_delay", "expected"), [(1.99, [2]), (2.0, [])])
def test_last_frame_has_the_duration_of_the_previous_frame(comm_delay, expected):
    episode = create_episode(make_static_target(3), [0, 1, 1.5], comm_delay=comm_delay)
    assert list_processed_frames(episode) == expected


def test_metrics_are_none_without_steps():
    metrics = compute_run_metrics(create_episode(make_static_target(1)), [])
    assert metrics.pop("steps") == 0
    assert set(metrics.values()) == {None}


def test_missing_or_empty_box_is_lost_and_scored_as_the_previous_box():
    episode = create_episode(make_static_target(4))
    steps, _ = episode.replay_outputs([*map(TrackerOutput, [None, BOX, Box(5, 5, 0, 9)])])
    expected = [(True, episode.initial_state.box), (False, BOX), (True, BOX)]
    assert [(step.lost, step.box) for step in steps] == expected


def test_frames_after_a_crash_count_as_misses_in_live_metrics():
    episode = create_episode(make_static_target(11))
    metrics = compute_run_metrics(episode, run_episode(episode)[:4], failed_at=5)
    assert metrics["overlap"] == approx(1)
    assert (metrics["live_overlap"], metrics["live_tf"]) == approx((0.4, 0.6))


def test_initial_pose_is_clamped_to_the_camera_limits():
    episode = create_episode(make_static_target(3, (178, -50, 5, 5)), camera="conference")
    camera = episode.initial_state.camera
    assert (camera.pan, camera.tilt, camera.fov) == (170, -30, 34)


def test_target_behind_the_clamped_initial_pose_is_rejected(tmp_path):
    profile_file = tmp_path / "limited.toml"
    profile_file.write_text("pan_speed = 9\ntilt_speed = 9\npan_limits = [-9, 9]")
    with pytest.raises(InputError, match="starts behind"):
        create_episode(make_static_target(3, (180, 0, 5, 5)), camera=str(profile_file))


def test_first_loss_is_classified_by_cause():
    def find_cause(episode, get_box=None):
        loss = find_first_loss(run_episode(episode, get_box), episode.settings.profile)
        return loss and loss.cause

    fast_target = {frame: (8.0 * frame, 0, 8, 8) for frame in range(20)}
    descending_target = {frame: (0, -20.0 - frame, 8, 8) for frame in range(50)}
    static_episode = create_episode(make_static_target(9))
    assert find_cause(create_episode(fast_target)) is None
    assert find_cause(create_episode(fast_target, comm_delay=0.5)) == LossCause.OUTRUN
    assert find_cause(static_episode, lambda state: Box(400, 220, 20, 40)) == LossCause.DRIFTED
    assert find_cause(create_episode(descending_target, camera="conference")) == LossCause.HELD
