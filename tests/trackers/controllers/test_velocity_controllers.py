"""Test `pid` and `smooth` in a closed loop with the streaming motors and noisy ground truth."""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

from vptz.core.camera.kinematics import Trajectory
from vptz.core.camera.profile import CameraProfile
from vptz.core.geometry import Box, Camera, compute_angle, compute_unit_vector
from vptz.core.interfaces import DebugLayers, Velocity, View
from vptz.trackers.controllers.basic import Recenter
from vptz.trackers.controllers.pid import Pid
from vptz.trackers.controllers.smooth import Smooth

PROFILE = CameraProfile(
    "test", 100, 70, pan_acceleration=200, tilt_acceleration=200, fov_limits=(2, 90), zoom_time=3
)
EMPTY_IMAGE = np.zeros((1, 1, 3), np.uint8)
TARGET_HEIGHT = 8.0  # degrees


class Result(NamedTuple):
    times: np.ndarray
    poses: np.ndarray
    errors: np.ndarray
    rms_acceleration: float
    debug_numbers: dict

    def get_poses_after(self, time):
        return self.poses[self.times >= time]

    def get_max_error_after(self, time):
        return self.errors[self.times >= time].max()


def compute_walk_direction(time):
    return 8 * time + 14 * math.sin(time), 3 * math.sin(time / 2)


def create_box(camera, direction, height=TARGET_HEIGHT):
    pixel, pixel_height = camera.to_pixel(*direction), math.radians(height) * camera.focal
    return (
        Box.around(pixel, pixel_height / 2, pixel_height) if camera.contains_pixel(pixel) else None
    )


def simulate(
    controller,
    get_direction=compute_walk_direction,
    *,
    duration=15,
    latency=0.25,
    profile=PROFILE,
    fps=20,
    fov=60,
    noise=0.3,
    jitter=0.0,
    drop_probability=0.0,
    pose_resolution=1e-9,
    pose_time_offset=0.0,
    occlusion=(0, 0),
    get_height=lambda time: TARGET_HEIGHT,
):
    rng, times = np.random.default_rng(0), np.arange(duration * fps) / fps
    camera, debug, command_time = Camera(*get_direction(0), fov), DebugLayers(enabled=True), 0.0
    trajectory = Trajectory(profile, camera, 0.0)
    first_box = create_box(camera, get_direction(0), get_height(0))
    controller.start(View(EMPTY_IMAGE, 0.0, camera), first_box)
    for time in times[1:][rng.random(len(times) - 1) >= drop_probability].tolist():
        direction = (get_direction(time) + rng.normal(0, noise, 2)).tolist()
        box = create_box(trajectory.get_camera(time), direction, get_height(time))
        if occlusion[0] <= time < occlusion[1]:
            box = None
        camera = trajectory.get_camera(time + pose_time_offset)
        pan, tilt = (
            round(x / pose_resolution) * pose_resolution for x in (camera.pan, camera.tilt)
        )
        view = View(EMPTY_IMAGE, time, replace(camera, pan=pan, tilt=tilt), debug=debug)
        command_time = max(command_time, time + max(rng.normal(latency, jitter), 0))
        if command := controller.steer(view, box, float(box is not None)):
            trajectory.apply_command(command_time, command)
    poses = trajectory.sample_poses(times)
    errors = [
        compute_angle(compute_unit_vector(*pose[:2]), compute_unit_vector(*get_direction(time)))
        for time, pose in zip(times, poses, strict=True)
    ]
    accelerations = np.diff(poses[:, :2], 2, axis=0) * fps**2
    rms_acceleration = math.sqrt((accelerations**2).sum(axis=1).mean())
    return Result(times, poses, np.array(errors), rms_acceleration, debug.numbers)


def test_pid_terms_and_units():
    camera, controller = Camera(179, 0, 60), Pid(kp=2, ki=3, kd=0.5)
    controller.start(View(EMPTY_IMAGE, 0, camera), create_box(camera, (179, 0)))
    first = controller.steer(View(EMPTY_IMAGE, 0.1, camera), create_box(camera, (-177, -1)), 1)
    second = controller.steer(View(EMPTY_IMAGE, 0.2, camera), create_box(camera, (-175, -1)), 1)
    assert (first.pan_rate, first.tilt_rate) == pytest.approx((2 * 4 + 3 * 0.4, -2 - 3 * 0.1))
    # The derivative filter passes half of the 20 deg/s step in one time constant.
    assert second.pan_rate == pytest.approx(2 * 6 + 3 * 1.0 + 0.5 * 10)


def test_pid_integral_removes_the_lag_behind_a_fast_target():
    def get_final_error(controller):
        return simulate(controller, lambda time: (30 * time, 0), noise=0).errors[-1]

    assert get_final_error(Pid(ki=0)) == pytest.approx(30 / 2, abs=0.01)
    assert get_final_error(Pid()) < 0.05


def test_pid_oscillates_at_a_latency_that_smooth_tolerates():
    assert simulate(Pid(kp=4, ki=3), latency=0.1).get_max_error_after(10) < 5
    assert simulate(Pid(kp=4, ki=3), latency=0.4).get_max_error_after(10) > 15
    assert simulate(Smooth(), latency=0.4).get_max_error_after(10) < 7


@pytest.mark.parametrize("controller_class", [Pid, Smooth])
def test_no_windup_at_an_end_stop(controller_class):
    def get_direction(time):
        return 0, -np.interp(time, [0, 2, 20, 22], [0, 25, 25, 0])

    profile = replace(PROFILE, tilt_limits=(-10, 90))
    result = simulate(controller_class(), get_direction, duration=26, profile=profile)
    assert result.get_poses_after(19)[0, 1] == -10
    assert result.get_max_error_after(23.5) < 2.5


@pytest.mark.parametrize("controller_class", [Pid, Smooth])
def test_coasts_then_stops_without_a_box(controller_class):
    result = simulate(controller_class(), lambda time: (10 * time, 0), occlusion=(6, math.inf))
    assert 60 + 4 < result.poses[-1, 0] < 60 + 20
    assert not np.ptp(result.get_poses_after(10), axis=0).any()


@pytest.mark.parametrize("controller_class", [Pid, Smooth])
def test_result_is_independent_of_the_pan_seam(controller_class):
    near_zero, near_seam = (
        simulate(controller_class(), lambda time, start=start: (start + 9 * time, 0), duration=6)
        for start in (-20, 160)
    )
    np.testing.assert_allclose(near_seam.errors, near_zero.errors, atol=1e-3)


@pytest.mark.parametrize("controller", [Pid(kd=0.2), Smooth(size=0.3)], ids=["pid", "smooth"])
def test_degenerate_timestamps_and_empty_box(controller):
    box = 9, 9, 0, 0
    controller.start(View(EMPTY_IMAGE, 0, Camera()), box)
    assert controller.steer(View(EMPTY_IMAGE, 0, Camera()), box, 1) is None
    for time in (0.1, 0.2, 1000, 1000.1):
        command = controller.steer(View(EMPTY_IMAGE, time, Camera()), box, 0.01)
        assert isinstance(command, Velocity)
        assert math.isfinite(command.pan_rate + command.tilt_rate + command.zoom_rate)


@pytest.mark.parametrize("latency", [0.1, 0.25, 0.5])
@pytest.mark.slow
def test_smooth_has_less_error_than_any_pid_of_no_greater_acceleration(latency):
    smooth = simulate(Smooth(), latency=latency)
    results = [
        simulate(Pid(kp, kp * ratio, kd), latency=latency)
        for kp, ratio, kd in itertools.product([1, 1.5, 2.2, 3.2], [0.3, 0.7, 1.4], [0, 0.25])
    ]
    errors = [
        pid.errors.mean() for pid in results if pid.rms_acceleration <= smooth.rms_acceleration
    ]
    assert smooth.errors.mean() < 0.9 * min(errors)


def test_smooth_halves_the_acceleration_of_recenter():
    smooth, recenter = (
        simulate(controller, fov=36.5, noise=0.5) for controller in (Smooth(), Recenter())
    )
    assert smooth.rms_acceleration < recenter.rms_acceleration / 2
    assert smooth.errors.mean() < recenter.errors.mean()


def test_smoothness_trades_error_for_acceleration():
    results = [simulate(Smooth(smoothness)) for smoothness in (0, 0.25, 0.5, 0.75, 1)]
    assert (np.diff([result.errors.mean() for result in results]) > 0).all()
    assert (np.diff([result.rms_acceleration for result in results]) < 0).all()


@pytest.mark.parametrize("latency", [0, 0.1, 0.4, 0.9])
@pytest.mark.parametrize(
    "options",
    [{"fps": 10}, {"fps": 60}, {"jitter": 0.02, "drop_probability": 0.3}, {"pose_resolution": 0.5}],
    ids=str,
)
def test_smooth_estimates_the_latency(latency, options):
    result = simulate(Smooth(), duration=8, latency=latency, fov=90, **options)
    assert result.debug_numbers["loop latency"] == pytest.approx(latency, abs=0.04)
    assert result.errors.mean() < 1.8 + 9 * latency


def test_smooth_estimates_a_low_acceleration_limit():
    result = simulate(Smooth(), profile=replace(PROFILE, pan_acceleration=35))
    assert result.debug_numbers["pan acceleration limit"] == 35
    assert result.errors.mean() < 3.5


def test_smooth_does_not_overshoot_after_speed_saturation():
    profile = replace(PROFILE, pan_speed=10)
    result = simulate(Smooth(), lambda time: (min(18 * time, 54), 0), profile=profile, fov=90)
    assert result.poses[:, 0].max() < 54 + 1.5
    assert result.get_max_error_after(7) < 1


@pytest.mark.parametrize("pose_time_offset", [-0.06, 0.06])
def test_smooth_tolerates_a_pose_time_offset(pose_time_offset):
    result, expected = simulate(Smooth(), pose_time_offset=pose_time_offset), simulate(Smooth())
    assert result.errors.mean() < 1.3 * expected.errors.mean()
    assert result.rms_acceleration < 1.6 * expected.rms_acceleration


@pytest.mark.parametrize("pose_time_offset", [-0.2, -0.1, 0.15, 0.2])
def test_smooth_identifies_a_pose_time_offset_that_causes_oscillation(pose_time_offset):
    result = simulate(Smooth(), duration=20, fov=90, pose_time_offset=pose_time_offset)
    assert result.debug_numbers["loop latency"] == pytest.approx(0.25, abs=0.05)
    assert result.get_max_error_after(12) < 1.3 * simulate(Smooth()).get_max_error_after(5)


@pytest.mark.parametrize("fps", [10, 30, 60])
def test_smooth_never_moves_for_a_stationary_noisy_target(fps):
    result = simulate(Smooth(), lambda time: (10, 5), fps=fps)
    assert result.rms_acceleration == 0


@pytest.mark.parametrize("noise", [0, 0.3, 0.8])
def test_smooth_stops_and_resumes_with_the_target(noise):
    def get_direction(time):
        return np.interp(time, [0, 3, 20, 25], [0, 30, 30, -30]), 0

    result = simulate(Smooth(), get_direction, duration=25, noise=noise)
    assert not np.ptp(result.poses[(result.times > 9) & (result.times < 20)], axis=0).any()
    assert result.errors[19 * 20] < 0.2 + noise
    assert result.get_max_error_after(22) < 1.5 + 2 * noise


@pytest.mark.parametrize("occlusion", [(5, 5.8), (5, 9)])
def test_smooth_recovers_after_an_occlusion(occlusion):
    result = simulate(Smooth(), lambda time: (6 * time, 0), occlusion=occlusion)
    assert result.get_max_error_after(occlusion[1] + 2) < 1.5


def test_smooth_ignores_a_single_outlier():
    result = simulate(Smooth(), lambda time: (10 * time + 15 * (time == 5), 0), duration=8)
    assert result.get_max_error_after(5.01) < 1.5


def test_smooth_follows_a_target_past_the_zenith():
    def get_direction(time):
        x, z = 2, 40 - 8 * time
        return math.degrees(math.atan2(x, z)), 90 - math.hypot(x, z)

    result = simulate(Smooth(), get_direction, duration=10)
    assert result.errors.max() < 15
    assert result.errors[-1] < 1.5


@pytest.mark.parametrize("direction", [-1, 1])
def test_smooth_turns_around_when_the_target_crosses_the_pan_dead_zone(direction):
    profile = replace(PROFILE, pan_limits=(-170, 170))
    result = simulate(
        Smooth(), lambda time: (direction * (140 + 12 * time), 0), profile=profile, fov=36.5
    )
    assert result.get_max_error_after(10) < 2
    assert result.debug_numbers["loop latency"] == pytest.approx(0.25, abs=0.04)


def test_smooth_detects_an_end_stop_at_the_start():
    profile = replace(PROFILE, pan_limits=(-170, 170))
    result = simulate(Smooth(), lambda time: (170 + 20 * time, 0), duration=2, profile=profile)
    assert result.poses[-1, 0] < 165


@pytest.mark.parametrize("direction", [-1, 1])
def test_smooth_finds_a_target_that_stops_during_the_turn(direction):
    def get_direction(time):
        return direction * min(140 + 20 * time, 197), 0

    profile = replace(PROFILE, pan_limits=(-170, 170))
    assert simulate(Smooth(), get_direction, profile=profile, fov=36.5).errors[-1] < 1


def test_smooth_does_not_turn_around_for_a_target_lost_before_the_end_stop():
    profile = replace(PROFILE, pan_limits=(-170, 170))
    result = simulate(
        Smooth(), lambda time: (50 + 35 * time, 0), duration=6, profile=profile, occlusion=(3.2, 9)
    )
    assert result.poses[-1, 0] > 160


def test_smooth_searches_once_for_a_target_lost_at_an_end_stop():
    def get_direction(time):
        return np.interp(time, [0, 2, 4, 5], [150, 180, 180, 60]), 0

    options = {"profile": replace(PROFILE, pan_limits=(-170, 170)), "fov": 36.5, "duration": 22}
    assert simulate(Smooth(), get_direction, occlusion=(4, 5), **options).errors[-1] < 1
    result = simulate(Smooth(), get_direction, occlusion=(4, math.inf), **options)
    assert result.poses[-1, 0] < -165
    assert not np.ptp(result.get_poses_after(20), axis=0).any()


def test_smooth_treats_a_box_of_zero_confidence_as_no_box():
    def list_commands(box):
        camera, controller = Camera(), Smooth()
        controller.start(View(EMPTY_IMAGE, 0, camera), create_box(camera, (0, 0)))
        return [controller.steer(View(EMPTY_IMAGE, time, camera), box, 0) for time in (0.1, 0.2)]

    assert list_commands(create_box(Camera(), (9, 0))) == list_commands(None)


def test_smooth_abandons_the_turn_when_the_target_returns():
    def get_direction(time):
        return np.interp(time, [0, 4, 5], [150, 194, 140]), 0

    profile = replace(PROFILE, pan_limits=(-170, 170))
    result = simulate(Smooth(), get_direction, duration=9, profile=profile, fov=90)
    assert result.poses[:, 0].min() > 90
    assert result.errors[-1] < 1


def test_smooth_predicts_the_acceleration_of_a_passing_target_from_its_size():
    def get_direction(time):
        return math.degrees(math.atan2(1.4 * time - 7, 2)), 0

    def get_height(time):
        return 30 / math.hypot(1.4 * time - 7, 2)

    with_size = simulate(Smooth(), get_direction, duration=10, get_height=get_height)
    constant_size = simulate(Smooth(), get_direction, duration=10)
    assert with_size.errors.mean() < 0.7 * constant_size.errors.mean()


@pytest.mark.parametrize("size", [0, 0.5])
def test_smooth_keeps_the_headroom(size):
    result = simulate(Smooth(headroom=0.15, size=size), lambda time: (3 * time, 10))
    camera = Camera(*result.poses[-1])
    _, top = camera.to_pixel(3 * result.times[-1], 10 + TARGET_HEIGHT / 2)
    assert top / camera.height == pytest.approx(0.15, abs=0.03)


@pytest.mark.parametrize("latency", [0.1, 0.6])
def test_smooth_zooms_monotonically_to_the_size_despite_size_noise(latency):
    def get_height(time):
        return TARGET_HEIGHT * (1 + 0.15 * math.sin(5 * time))

    result = simulate(
        Smooth(size=0.4), lambda time: (2 * time, 0), latency=latency, get_height=get_height
    )
    assert (np.diff(result.poses[:, 2]) <= 0).all()
    assert not np.ptp(result.get_poses_after(10)[:, 2])
    assert result.poses[-1, 2] == pytest.approx(TARGET_HEIGHT / 0.4, rel=0.08)


def test_smooth_zooms_out_when_the_target_is_lost():
    result = simulate(Smooth(size=0.4), lambda time: (0, 0), occlusion=(6, math.inf))
    assert result.poses[:, 2].min() < 22
    assert result.poses[-1, 2] == pytest.approx(60, rel=0.04)


def test_smooth_does_not_zoom_by_default():
    assert set(simulate(Smooth(), duration=6, occlusion=(2, 5)).poses[:, 2]) == {60}
