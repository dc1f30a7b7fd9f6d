import math
import pickle
from dataclasses import replace

import numpy as np
import pytest

from vptz.core.camera.device import AxisPositions, AxisRates, DeviceError
from vptz.core.camera.profile import CameraProfile
from vptz.core.camera.simulated_device import SimulatedDevice
from vptz.core.geometry import Camera

PROFILE = CameraProfile(
    "test",
    100,
    100,
    timing="streaming",
    pan_acceleration=200,
    tilt_acceleration=200,
    fov_limits=(10, 40),
    zoom_time=2,
    command_latency=0.1,
)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def create_device(**changes):
    clock = Clock()
    return SimulatedDevice(replace(PROFILE, **changes), Camera(0, 0, 40, 64, 36), clock), clock


def test_move_is_time_optimal_and_reports_moving_through_the_latency():
    device, clock = create_device()
    assert device.get_status() == (0, 0, 0, 0, False, False)
    device.move_absolute(AxisPositions(pan=60))
    for clock.now, pan in [(0, 0), (0.1, 0), (0.35, 6.25), (0.6, 25), (0.95, 53.75)]:
        assert device.get_status()[1:] == (pytest.approx(pan), 0, 0, True, False)
    clock.now = 1.21
    assert device.get_status()[1:] == (60, 0, 0, False, False)


def test_zero_move_is_moving_until_it_takes_effect():
    device, clock = create_device()
    device.move_absolute(AxisPositions(0, 0))
    assert device.get_status().is_pan_tilt_moving
    clock.now = 0.11
    assert not device.get_status().is_pan_tilt_moving


def test_move_obeys_its_speed_and_leaves_other_axes_in_motion():
    device, _ = create_device(command_latency=0)
    device.move_continuous(AxisRates(tilt=10))
    device.move_absolute(AxisPositions(pan=-60, zoom=1), AxisRates(pan=20, zoom=0.5))
    camera = device.get_camera(2)
    assert (camera.pan, camera.tilt, camera.fov) == pytest.approx((-39, 19.75, 20))


def test_timeout_stops_a_velocity_unless_a_later_command_replaces_it():
    device, clock = create_device(command_latency=0)
    device.move_continuous(AxisRates(40, 40, 1), timeout=1)
    clock.now = 0.5
    device.move_continuous(AxisRates(tilt=40))
    clock.now = 2
    assert device.get_status()[1:] == pytest.approx((40, 76, 0.5, True, False))


def test_axis_at_its_end_stop_is_idle_before_the_timeout():
    device, clock = create_device(pan_limits=(-180, 20), zoom_time=0)
    device.move_continuous(AxisRates(-500, 0, 0), timeout=60)
    clock.now = 30
    assert device.get_status()[1:] == (-180, 0, 0, False, False)


def test_hook_receives_clamped_commands_in_order_despite_jitter():
    device, clock = create_device(latency_jitter=0.05)
    commands = []
    device.on_command = commands.append
    for clock.now in np.arange(200):
        device.move_absolute(AxisPositions(tilt=120, zoom=2))
        device.stop(zoom=False)
    assert commands[0][2:5] == ("position", (None, 90, 1), None)
    assert commands[1][2:5] == ("velocity", (0, 0, None), None)
    latencies = [command.effect_time - command.time for command in commands[::2]]
    assert (np.mean(latencies), np.std(latencies)) == pytest.approx((0.1, 0.05), abs=0.01)
    assert (np.diff([command.effect_time for command in commands]) >= 0).all()


def test_memory_is_bounded():
    device, clock = create_device()
    sizes = []
    for index in range(1000):
        clock.now = index / 2
        device.move_continuous(AxisRates(50 * (-1) ** index), timeout=1e6)
        sizes.append(len(pickle.dumps(device._trajectory)))
    assert sizes[-1] < 1.1 * sizes[100]


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_non_finite_value_does_not_move_the_camera(value):
    device, _ = create_device()
    with pytest.raises(DeviceError):
        device.move_absolute(AxisPositions(10, value))
    with pytest.raises(DeviceError):
        device.move_continuous(AxisRates(10), timeout=value)
    assert device.get_camera(5) == Camera(0, 0, 40, 64, 36)
