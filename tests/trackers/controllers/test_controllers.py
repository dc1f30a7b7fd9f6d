"""Test the controllers in a real episode, with ground-truth boxes as the tracker output."""

import math

import numpy as np
import pytest

import vptz
from vptz.core.camera.profile import load_profile
from vptz.core.ground_truth import TargetSequence
from vptz.core.interfaces import DebugLayers, TrackerOutput, View
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.run_metrics import compute_run_metrics
from vptz.core.simulation.settings import RunOptions
from vptz.trackers.controllers.basic import Recenter
from vptz.trackers.controllers.predictive import LatencyModel, Predictive
from vptz.trackers.controllers.zoom import Zoom

TIMES = np.arange(16 * 14) / 16
EMPTY_IMAGE = np.zeros((1, 1, 3), np.uint8)
STREAMING_CAMERAS = ["ptzoptics-pt20x", "sony-evi-d100", "ip-dome"]


def compute_walk_direction(time):
    return 8 * time + 12 * math.sin(time / 1.5), 3 * math.sin(time / 2)


def run_controller(
    controller, trajectory, delay=0.0, camera="paper", occlusion=(0, 0), size=(3, 5), confidence=1.0
):
    ground_truth = np.array([(*trajectory(time), *size) for time in TIMES])
    sequence = TargetSequence("target", np.arange(len(TIMES)), ground_truth)
    profile = load_profile(camera)
    options = RunOptions(profile, comm_delay=delay, processing_delay=0.005)
    episode = Episode(sequence, TIMES, options.to_settings(sequence.projection))
    controller.start(
        View(EMPTY_IMAGE, 0.0, episode.initial_state.camera), episode.initial_state.box
    )
    state, steps, debug = episode.get_state_after_start(), [], DebugLayers(enabled=True)
    while not episode.is_over(state):
        time, target = TIMES[state.frame], sequence.get_target(state.frame)
        is_visible = target.is_in_view(state.camera) and not occlusion[0] <= time < occlusion[1]
        box = target.project_box(state.camera) if is_visible else None
        view = View(EMPTY_IMAGE, time, episode.get_reported_camera(state), debug=debug)
        command = controller.steer(view, box, confidence * is_visible)
        step, state = episode.compute_step(state, TrackerOutput(box, command))
        steps.append(step)
    return compute_run_metrics(episode, steps) | debug.numbers, steps


@pytest.mark.parametrize("camera", ["paper", "ideal", "conference", "dome"])
@pytest.mark.parametrize("delay", [0.25, 0.5])
def test_predictive_halves_the_error_of_recenter(camera, delay):
    predictive, baseline = (
        run_controller(controller_class(), compute_walk_direction, delay, camera)[0]
        for controller_class in (Predictive, Recenter)
    )
    assert predictive["tf"] == 0
    assert predictive["tce_deg"] < baseline["tce_deg"] / 2


def test_dead_zone_suppresses_small_moves():
    _, steps = run_controller(Predictive(), lambda time: (0.2 * math.sin(9 * time), 0))
    assert not any(step.motion_delay for step in steps)


def test_predictive_extrapolates_an_occluded_target():
    metrics, steps = run_controller(
        Predictive(), lambda time: (20 * time, 0), 0, "dome", occlusion=(4, 5.4)
    )
    assert metrics["tf"] == 0
    assert max(step.score.tce_deg for step in steps) < 10  # it moves 28 degrees while occluded


@pytest.mark.parametrize("camera", ["paper", "conference", "dome"])
@pytest.mark.parametrize("pan", [-75, 75])
def test_scan_finds_a_target_outside_the_view(camera, pan):
    _, steps = run_controller(Predictive(), lambda time: (pan * (time > 1), 0), 0.125, camera)
    assert steps[-1].score.in_view
    assert steps[-1].score.tce_deg < 1


def test_aim_recovers_after_reversal_at_pan_limit():
    _, steps = run_controller(Predictive(), lambda time: (150 + 5 * time, 0), 0.125, "conference")
    (reversal_index,) = (index for index, step in enumerate(steps) if step.motion_delay > 3)
    assert max(step.score.tce_deg for step in steps[reversal_index + 4 :]) < 1.5


@pytest.mark.parametrize("sign", [1, -1])
def test_aim_includes_duration_of_reversal_at_pan_limit(sign):
    _, steps = run_controller(
        Predictive(), lambda time: (sign * (120 + 12 * time), 0), 0.125, "conference"
    )
    (reversal_index,) = (index for index, step in enumerate(steps) if step.motion_delay > 2)
    assert steps[reversal_index + 1].score.in_view  # although it has moved 40 degrees


def test_latency_model_fits_intercept_and_slope():
    latency = LatencyModel()
    for degrees in [0, 12, 3, 25, 8, 0, 17, 5] * 3:
        latency.add_sample(degrees, 0.3 + degrees / 70)
    assert [latency.predict_delay(0), latency.predict_delay(35)] == pytest.approx(
        [0.3, 0.8], abs=0.02
    )


@pytest.mark.parametrize("camera", ["paper", "conference", "dome"])
def test_zoom_enlarges_a_small_target_without_losing_it(camera):
    zoomed, baseline = (
        run_controller(controller_class(), compute_walk_direction, 0.125, camera)[0]
        for controller_class in (Zoom, Predictive)
    )
    assert zoomed["tf"] == 0
    assert zoomed["target_px"] > (2 if camera == "paper" else 1.5) * baseline["target_px"]


def test_zoom_converges_to_the_configured_size():
    _, steps = run_controller(Zoom(size=0.2), lambda time: (0, 0), size=(6, 10))
    assert steps[-1].score.target_px == pytest.approx(0.2 * 480, rel=0.1)
    assert not any(step.motion_delay for step in steps[60:])


def test_zoom_widens_with_speed_delay_and_uncertainty():
    def measure_fov(speed=10, delay=0.125, confidence=1.0):
        zoom = Zoom(size=1, most=100)
        _, steps = run_controller(zoom, lambda t: (speed * t, 0), delay, confidence=confidence)
        return steps[-1].camera.fov

    assert (
        min(measure_fov(speed=40), measure_fov(delay=0.5), measure_fov(confidence=0.2))
        > 1.3 * measure_fov()
    )


def test_zoom_widens_when_the_target_is_lost():
    _, steps = run_controller(Zoom(), lambda time: (0, 0), occlusion=(5, 7))
    fovs = {step.frame: step.camera.fov for step in steps}
    assert fovs[79] < 35
    assert fovs[82] == pytest.approx(90)


@pytest.mark.parametrize("camera", STREAMING_CAMERAS)
@pytest.mark.parametrize("delay", [0, 0.25])
def test_predictive_compensates_the_latency_of_a_streaming_camera(camera, delay):
    def get_direction(time):
        return np.subtract(compute_walk_direction(time), (50, 0))  # within the pan limits

    predictive, baseline = (
        run_controller(controller_class(), get_direction, delay, camera)[0]
        for controller_class in (Predictive, Recenter)
    )
    profile = load_profile(camera)
    latency = profile.video_latency + profile.command_latency + delay
    assert latency <= predictive["loop delay"] < latency + 0.2  # the motors add their own lag
    assert predictive["live_tf"] == baseline["live_tf"] == 0
    assert predictive["framing_error_deg"] < baseline["framing_error_deg"] / 2


@pytest.mark.parametrize("camera", STREAMING_CAMERAS)
def test_predictive_stops_commanding_a_streaming_camera_when_the_target_stops(camera):
    _, steps = run_controller(Predictive(), lambda time: (10 * min(time, 4), 0), camera=camera)
    assert not any(step.output.command for step in steps[8 * 16 :])
    assert steps[-1].score.tce_deg < 0.7


@pytest.mark.parametrize("pan", [-60, 60])
def test_scan_finds_a_target_with_a_streaming_camera(pan):
    _, steps = run_controller(Predictive(), lambda time: (pan * (time > 1), 0), camera="ip-dome")
    assert steps[-1].score.in_view


@pytest.mark.parametrize("camera", STREAMING_CAMERAS)
def test_zoom_converges_without_hunting_on_a_streaming_camera(camera):
    _, steps = run_controller(Zoom(size=0.2), lambda time: (2 * time, 0), 0.125, camera)
    fovs = [step.camera.fov for step in steps[6 * 16 :]]
    assert max(fovs) / min(fovs) < 1.02
    assert steps[-1].score.target_px == pytest.approx(0.2 * 480, rel=0.1)


@pytest.mark.parametrize("delay", [0.25, 0.5])
@pytest.mark.slow
def test_predictive_reduces_au_stc_error_by_30_percent_on_office_clip(real_data, delay):
    options = {"comm_delay": delay, "processing_delay": 0.002, "jobs": 1, "in_process": True}
    controllers = ["recenter", "predictive"]
    rows = vptz.evaluate(real_data / "office", "au-stc", controllers=controllers, **options)
    errors = {row["controller"]: row["tce_deg"] for row in rows}
    assert errors["predictive"] < 0.7 * errors["recenter"] < 4
