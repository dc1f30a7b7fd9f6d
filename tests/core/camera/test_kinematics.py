import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

from vptz.core.camera.kinematics import Trajectory
from vptz.core.camera.profile import CameraProfile
from vptz.core.geometry import Camera, wrap_pan
from vptz.core.interfaces import Velocity

ENDLESS = CameraProfile(
    "test", 100, 70, pan_acceleration=200, tilt_acceleration=150, fov_limits=(5, 80), zoom_time=2
)
LIMITED = replace(ENDLESS, pan_limits=(-60, 45), tilt_limits=(-20, 30))
PROFILES = {
    "endless": ENDLESS,
    "limited": LIMITED,
    "infinite-acceleration": replace(
        LIMITED, pan_acceleration=math.inf, tilt_acceleration=math.inf
    ),
    "infinite-speed": replace(LIMITED, pan_speed=math.inf, tilt_speed=math.inf),
}
INITIAL_CAMERA = Camera(0, 0, 40)
MAX_ZOOM_RATE = math.log(80 / 5) / 2


def create_trajectory(commands, profile=ENDLESS, camera=INITIAL_CAMERA):
    trajectory = Trajectory(profile, camera, 0.0)
    for time, command in commands:
        trajectory.apply_command(time, command)
    return trajectory


def generate_commands(seed, count):
    """Return random (time, command) pairs on a 10 ms grid, including simultaneous ones."""
    rng = np.random.default_rng(seed)
    commands = []
    for time in np.cumsum(rng.choice([0, 1, 3, 20, 60, 150], count)) / 100:
        pose = rng.uniform([-180, -50, 2], [180, 50, 100]).tolist()
        rates = (rng.normal(0, [90, 60, 1.5]) * (rng.random(3) < 0.8)).tolist()
        options = [tuple(pose), tuple(pose[:2]), Velocity(*rates), Velocity(*rates)]
        commands.append((float(time), options[rng.integers(4)]))
    return commands


@pytest.mark.parametrize(
    ("commands", "expected_pans"),
    [
        ([(0, (60, 0))], {-1: 0, 0.25: 6.25, 0.5: 25, 0.85: 53.75, 1.1: 60, 9: 60}),
        ([(0, (60, 0)), (0.5, (30, 0))], {1.0: 50, 1.25: 43.75, 1.633: 30, 9: 30}),
        ([(0, Velocity(40, 0)), (1, Velocity(0, 0))], {0.2: 4, 1.0: 36, 1.2: 40, 9: 40}),
    ],
)
def test_documented_examples(commands, expected_pans):
    trajectory = create_trajectory(commands)
    for time, expected in expected_pans.items():
        assert trajectory.get_camera(time).pan == pytest.approx(expected, abs=1e-9)


def integrate_axis(commands, axis_index, speed, acceleration, limits, time_step, step_count):
    """Reference: Euler integration of a feedback law that follows the braking parabola."""
    commands_by_step = {round(time / time_step): command for time, command in commands}
    position = velocity = rate = 0.0
    target, positions = None, []
    low, high = limits or (-math.inf, math.inf)

    def get_approach_velocity(distance):
        return math.copysign(math.sqrt(2 * acceleration * abs(distance)), distance)

    for step in range(step_count):
        positions.append(position)
        command = commands_by_step.get(step)
        if isinstance(command, Velocity):
            target, rate = None, (command.pan_rate, command.tilt_rate)[axis_index]
        elif command and limits:
            target = command[axis_index]
            if not low <= target <= high:
                target = min(limits, key=lambda limit: abs(wrap_pan(limit - command[axis_index])))
        elif command:
            target = position + wrap_pan(command[axis_index] - position)
        desired = rate if target is None else get_approach_velocity(target - position)
        desired = min(desired, speed, get_approach_velocity(high - position))
        desired = max(desired, -speed, get_approach_velocity(low - position))
        max_change = acceleration * time_step
        velocity += min(max(desired - velocity, -max_change), max_change)
        position += velocity * time_step
    return positions


@pytest.mark.parametrize("profile_name", ["endless", "limited", "infinite-speed"])
@pytest.mark.parametrize("seed", range(3))
def test_matches_small_time_step_reference(profile_name, seed):
    profile, commands, time_step = PROFILES[profile_name], generate_commands(seed, 12), 2e-4
    times = np.arange(0, commands[-1][0] + 1.5, time_step)
    poses = create_trajectory(commands, profile).sample_poses(times)
    axes = [
        (profile.pan_speed, profile.pan_acceleration, profile.pan_limits),
        (profile.tilt_speed, profile.tilt_acceleration, profile.tilt_limits),
    ]
    for index, axis in enumerate(axes):
        expected = integrate_axis(commands, index, *axis, time_step, len(times))
        np.testing.assert_allclose(poses[:, index], expected, atol=0.15)


@pytest.mark.parametrize("profile_name", PROFILES)
@pytest.mark.parametrize("seed", range(5))
def test_pose_is_continuous_and_within_limits(profile_name, seed):
    profile, commands, time_step = PROFILES[profile_name], generate_commands(seed, 80), 2e-3
    trajectory = create_trajectory(commands, profile)
    times = np.arange(-0.1, commands[-1][0] + 3, time_step)
    poses, velocities = trajectory.sample_poses(times), trajectory.sample_velocities(times)
    limits = [profile.pan_limits or (-math.inf, math.inf), profile.tilt_limits, profile.fov_limits]
    low, high = np.transpose(limits)
    assert ((low <= poses) & (poses <= high)).all()

    positions = np.column_stack([poses[:, :2], -np.log(poses[:, 2])])
    mean_velocities = np.diff(positions, axis=0) / time_step
    max_speeds = np.array([profile.pan_speed, profile.tilt_speed, MAX_ZOOM_RATE])
    max_accelerations = np.array([profile.pan_acceleration, profile.tilt_acceleration, math.inf])
    assert (abs(mean_velocities) <= max_speeds + 1e-6).all()
    assert (abs(velocities) <= max_speeds + 1e-9).all()
    assert (abs(np.diff(mean_velocities, axis=0)) / time_step <= max_accelerations + 1e-3).all()
    assert (abs(velocities[1:] - mean_velocities) <= max_accelerations * time_step).all()


@pytest.mark.parametrize("profile_name", PROFILES)
def test_copies_are_exact_and_bounded_in_size(profile_name):
    profile, commands = PROFILES[profile_name], generate_commands(7, 150)
    complete, truncated = create_trajectory(commands, profile), create_trajectory([], profile)
    for time, command in commands:
        truncated = truncated.copy_since(time - 0.3)
        truncated.apply_command(time, command)
        times = np.linspace(time - 0.3, time, 4)
        assert np.array_equal(truncated.sample_poses(times), complete.sample_poses(times))
        assert np.array_equal(truncated.sample_velocities(times), complete.sample_velocities(times))
        assert truncated.get_camera(time) == complete.get_camera(time)
    assert len(pickle.dumps(truncated)) < len(pickle.dumps(complete)) / 5


def test_copy_is_independent_of_the_original():
    original = create_trajectory([(0, (60, 10, 20))])
    duplicate = original.copy_since(0.2)
    expected = original.get_camera(5)
    duplicate.apply_command(0.3, Velocity(-10, -10, -1))
    assert original.get_camera(5) == expected != duplicate.get_camera(5)


def test_scalar_and_vectorised_poses_agree():
    trajectory = create_trajectory(generate_commands(3, 40))
    times = np.linspace(-1, 20, 200)
    for time, (pan, tilt, fov) in zip(times, trajectory.sample_poses(times), strict=True):
        camera = trajectory.get_camera(time)
        assert (camera.pan, camera.tilt, camera.fov) == (wrap_pan(pan), tilt, pytest.approx(fov))


def test_pan_takes_the_short_way_only_without_end_stops():
    camera, commands = Camera(160, 0, 40), [(0, (-160, 0))]
    endless = create_trajectory(commands, ENDLESS, camera)
    limited = create_trajectory(commands, replace(ENDLESS, pan_limits=(-170, 170)), camera)
    assert endless.sample_poses([9])[0, 0] == 200
    assert limited.sample_poses([9])[0, 0] == endless.get_camera(9).pan == -160


def test_end_stop_at_minus_180():
    profile = replace(ENDLESS, pan_limits=(-180, 0))
    trajectory = create_trajectory([(0, (-170, 0)), (5, (180, 0))], profile, Camera(180, 0, 40))
    assert trajectory.sample_poses([0, 4, 9])[:, 0].tolist() == [-180, -170, -180]


def test_rate_is_clamped_and_brakes_at_the_end_stop():
    trajectory = create_trajectory([(0, Velocity(-500, 20))], LIMITED)
    assert trajectory.get_camera(0.85).pan == pytest.approx(-53.75)
    assert trajectory.get_camera(9) == Camera(-60, 30, 40)


def test_fov_is_exact_without_a_zoom_command():
    camera = Camera(0, 0, 36.7, 320, 200)
    trajectory = create_trajectory([(0, (5, 5)), (1, Velocity(3, 3)), (2, (0, 0))], camera=camera)
    assert trajectory.get_camera(9) == camera
    assert set(trajectory.sample_poses(np.linspace(0, 9, 50))[:, 2]) == {36.7}


def test_pan_tilt_command_stops_a_zoom_rate_but_not_a_zoom_move():
    by_rate = create_trajectory([(0, Velocity(0, 0, 0.5)), (0.2, (0, 0))])
    by_position = create_trajectory([(0, Velocity(0, 0, 0.5)), (0, (0, 0, 10)), (0.2, (0, 0))])
    assert by_rate.get_camera(9).fov == pytest.approx(40 * math.exp(-0.1))
    assert by_position.sample_poses([0.5, 1, 9])[:, 2] == pytest.approx([20, 10, 10])


@pytest.mark.parametrize("command", [(0, 0, 120), Velocity(0, 0, -1)])
@pytest.mark.parametrize(("widens_past_start", "expected_fov"), [(True, 80), (False, 40)])
def test_maximum_fov(command, widens_past_start, expected_fov):
    profile = replace(ENDLESS, widens_past_start=widens_past_start)
    trajectory = create_trajectory([(0, (0, 0, 10)), (2, command)], profile)
    assert trajectory.get_camera(9).fov == pytest.approx(expected_fov)


def test_instant_move_does_not_change_the_pose_at_its_own_time():
    trajectory = create_trajectory(
        [(1, (30, 10, 20))], CameraProfile("instant", math.inf, math.inf)
    )
    assert trajectory.get_camera(1) == INITIAL_CAMERA
    assert trajectory.sample_poses([1, 1 + 1e-9]).ravel() == pytest.approx([0, 0, 40, 30, 10, 20])


def test_rates_are_unclamped_on_an_instant_camera():
    profile = CameraProfile("instant", math.inf, math.inf)
    trajectory = create_trajectory([(0, Velocity(5000, -900, 20))], profile)
    assert trajectory.sample_velocities([0.01]).tolist() == [[5000, -900, 20]]
    assert trajectory.sample_poses([0.01])[0] == pytest.approx([50, -9, 40 * math.exp(-0.2)])


def test_constant_speed_moves_in_sequence():
    trajectory, target = create_trajectory([]), Camera(50, -35, 20)
    end_times = [1.0]
    for axis_name in ("pan", "tilt", "zoom"):
        end_times.append(trajectory.append_constant_speed_move(end_times[-1], axis_name, target))
    assert end_times == pytest.approx([1, 1.5, 2, 2.5])
    expected = [[25, 0, 40], [50, -17.5, 40], [50, -35, 40 / math.sqrt(2)], [50, -35, 20]]
    np.testing.assert_allclose(trajectory.sample_poses([1.25, 1.75, 2.25, 9]), expected)


def test_decreasing_command_time_is_rejected():
    with pytest.raises(ValueError, match="time must be at least 2, got 1"):
        create_trajectory([(2, (0, 0)), (1, (0, 0))])
