"""OnvifDevice against the ONVIF server. test_client.py covers cameras that differ from it."""

import math
import time
from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from support.onvif import CREDENTIALS, PROFILE, run_server, wait_until
from vptz.core.camera.device import AxisPositions, AxisRates, DeviceError
from vptz.core.network.onvif import client
from vptz.core.network.onvif import device as device_module
from vptz.core.network.onvif.device import OnvifDevice
from vptz.core.network.server_context import Credentials


@pytest.fixture(autouse=True)
def extend_request_timeout(monkeypatch):
    monkeypatch.setattr(client, "REQUEST_TIMEOUT", 60)


@contextmanager
def connect_device(profile=PROFILE, **options):
    with (
        run_server(profile, credentials=CREDENTIALS, **options) as server,
        closing(OnvifDevice("127.0.0.1", server.port, CREDENTIALS, profile)) as device,
    ):
        yield server, device


def list_faults(device):
    return [note.partition(":")[0] for note in device.notes]


@pytest.mark.parametrize("pan_limits", [(-170, 150), None])
def test_positions_are_in_degrees(pan_limits):
    with connect_device(replace(PROFILE, pan_limits=pan_limits)) as (server, device):
        device.move_absolute(AxisPositions(-100, 25, 0.4))
        assert device.get_status()[4:] == (True, True)
        assert server.get_final_position() == pytest.approx((-100, 25, 0.4), abs=1e-6)
        assert device.get_status()[1:] == pytest.approx((-100, 25, 0.4, False, False), abs=1e-6)
        device.move_absolute(AxisPositions(pan=-200))
        device.move_absolute(AxisPositions(tilt=-45))
        expected = 150 if pan_limits else 160, -30, 0.4
        assert server.get_final_position() == pytest.approx(expected, abs=1e-6)
        assert device.get_stream_url() == "rtsp://127.0.0.1:8554/stream?a=1&b=2"
        assert device.notes == ()


def test_absolute_move_has_its_speed():
    with connect_device() as (server, device):
        device.move_absolute(AxisPositions(100, 80, 1), AxisRates(10, None, 0.5))
        server.clock.time += 1.1
        assert device.get_status()[1:4] == pytest.approx((10, 40, 0.25), abs=1e-6)


def test_rates_are_in_degrees_per_second_and_have_a_timeout():
    with connect_device() as (server, device):
        device.move_continuous(AxisRates(-20, 1000, 0.5), timeout=120.5)
        assert (server.commands[-1].values, server.commands[-1].timeout) == ((-20, 40, 0.5), 120.5)
        device.move_continuous(AxisRates(tilt=-10))
        assert (server.commands[-1].values, server.commands[-1].timeout) == ((-20, -10, None), 3600)
        device.stop(zoom=False)
        assert server.commands[-1].values == (0, 0, None)


def test_values_that_are_not_finite_are_not_sent():
    with connect_device() as (server, device):
        with pytest.raises(DeviceError, match="finite"):
            device.move_continuous(AxisRates(math.nan, 0))
        with pytest.raises(DeviceError, match="finite"):
            device.move_absolute(AxisPositions(math.inf, 0))
        assert server.commands == []


@pytest.mark.parametrize("credentials", [None, Credentials("admin", "incorrect-secret")])
def test_wrong_credentials_are_named_but_not_shown(credentials):
    with run_server(credentials=CREDENTIALS) as server, pytest.raises(DeviceError) as error:
        OnvifDevice("127.0.0.1", server.port, credentials, PROFILE)
    assert "password" in str(error.value) and "secret" not in str(error.value)


def test_it_reconnects_after_a_dropout():
    with run_server(credentials=CREDENTIALS) as server:
        device = OnvifDevice("127.0.0.1", server.port, CREDENTIALS, PROFILE)
    with closing(device):
        with pytest.raises(DeviceError, match=r"GetStatus failed: .*check the address"):
            device.get_status()
        with run_server(credentials=CREDENTIALS, port=server.port) as server:
            device.move_absolute(AxisPositions(5, 6))
            assert server.get_final_position() == pytest.approx((5, 6, 0), abs=1e-6)


@pytest.mark.parametrize(("idle_duration", "faults"), [(math.inf, ["disconnects"]), (0, [])])
def test_closed_connection_is_reopened_and_named_unless_idle(monkeypatch, idle_duration, faults):
    monkeypatch.setattr(client, "MIN_IDLE_DURATION", idle_duration)
    with connect_device() as (server, device):
        [connection] = server.server._timers
        server.loop.call_soon_threadsafe(connection.abort_transport)
        wait_until(lambda: not server.server._timers)
        device.move_continuous(AxisRates(10, 0))
        assert len(server.commands) == 1 and list_faults(device) == faults


def test_stop_falls_back_to_zero_velocity():
    with connect_device(quirks=["stop-unsupported"]) as (server, device):
        device.move_continuous(AxisRates(10, 10, 1))
        device.stop()
        assert server.commands[-1].values == (0, 0, 0)
        assert list_faults(device) == ["stop-unsupported"]


def test_unknown_status_and_missing_fov_space_are_named():
    with connect_device(quirks=["status-unknown", "no-fov-space"]) as (_, device):
        assert device.get_status()[1:] == pytest.approx((0, 0, 0, None, None), abs=1e-6)
        assert list_faults(device) == ["no-fov-space", "status-unknown"]


def test_stuck_status_is_ignored_and_named(monkeypatch):
    monkeypatch.setattr(device_module, "STUCK_STATUS_TIMEOUT", 0.05)
    with connect_device(quirks=["status-stuck-moving"]) as (_, device):
        wait_until(lambda: device.get_status().is_pan_tilt_moving is None)
        assert list_faults(device) == ["status-stuck-moving"]


def test_continuous_move_into_an_end_stop_is_not_a_stuck_status(monkeypatch):
    monkeypatch.setattr(device_module, "STUCK_STATUS_TIMEOUT", -1)
    with connect_device(quirks=["status-stuck-moving"]) as (_, device):
        device.move_continuous(AxisRates(10, 0))
        assert device.get_status().is_pan_tilt_moving and device.notes == ()


@pytest.mark.parametrize("quirks", [[], ["timeout-ignored"]])
def test_motors_stop_after_the_timeout(quirks):
    with connect_device(clock=time.monotonic, quirks=quirks) as (server, device):
        device.move_continuous(AxisRates(zoom=0.001))
        device.move_continuous(AxisRates(1, 0), timeout=0.05)
        wait_until(lambda: server.commands[-1].values == (0, 0, None))
        assert list_faults(device) == quirks and device.get_status().is_zoom_moving
