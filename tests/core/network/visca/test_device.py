"""The client against the server, and against scripted replies that real cameras send."""

import math
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from support.protocol_servers import TIMEOUT, RecordingDevice, wait_until
from support.visca_camera import serve_visca
from vptz.core.camera.device import AxisPositions, AxisRates, DeviceError
from vptz.core.camera.profile import load_profile
from vptz.core.errors import InputError
from vptz.core.network.visca import client as client_module
from vptz.core.network.visca import device as device_module
from vptz.core.network.visca.device import ViscaDevice

PROFILE = load_profile("sony-evi-d100")
ZOOM_INQUIRY, ANGLE_INQUIRY = "81 09 04 47 FF", "81 09 06 12 FF"
MOVE, STOP = "81 01 06 02 18 14 00 05 0A 00 0F 0E 09 08 FF", "81 01 06 01 01 01 03 03 FF"
RESET = "02 00 00 01 00 00 00 00 01"


@pytest.fixture(autouse=True)
def remove_timing_dependence(monkeypatch):
    monkeypatch.setattr(
        client_module, "REPLY_TIMEOUTS", {"tcp": [TIMEOUT] * 2, "udp": [TIMEOUT] * 2}
    )
    monkeypatch.setattr(client_module, "BUSY_TIMEOUT", TIMEOUT)
    monkeypatch.setattr(device_module, "REFRESH_INTERVAL", math.inf)


@pytest.fixture
def camera():
    with serve_visca(RecordingDevice(PROFILE)) as camera:
        yield camera


@pytest.fixture(params=["tcp", "udp"])
def device(camera, request):
    port = camera.ports[request.param]
    with closing(ViscaDevice("127.0.0.1", port, PROFILE, request.param)) as device:
        yield device


def test_positions_round_trip(camera, device):
    camera.device.set_status(pan=-35, tilt=12.5, zoom=0.75)
    assert device.get_status()[1:] == (-35, 12.5, 0.75, None, None)
    device.move_absolute(AxisPositions(400, -10, 0.5), AxisRates(pan=0.1))
    device.move_absolute(AxisPositions(tilt=5))
    assert camera.device.commands == [
        ("absolute", (100, -10, None), (2, 125, None)),
        ("absolute", (None, None, 0.5), None),
        ("absolute", (-35, 5, None), (300, 125, None)),
    ]


def test_rates_are_quantized_and_duplicates_are_skipped(camera, device):
    for rates in [(10.5, -1.1), (11.5, -2), (None, 0.9), (-1e300, None), (None, None, -0.3)]:
        device.move_continuous(AxisRates(*rates))
    device.stop(zoom=False)
    device.stop()
    assert [rates for _, rates in camera.device.commands] == [
        (11, -2, None),
        (11, 0, None),
        (-300, 0, None),
        (None, None, -0.25),
        (0, 0, None),
        (0, 0, None),
        (None, None, 0),
    ]
    with pytest.raises(DeviceError, match="finite"):
        device.move_continuous(AxisRates(math.nan))


def test_drive_is_repeated_after_a_move_and_after_the_refresh_interval(camera, device, monkeypatch):
    device.move_continuous(AxisRates(11, 0))
    device.move_absolute(AxisPositions(0, 0))
    device.move_continuous(AxisRates(11, 0))
    monkeypatch.setattr(device_module, "REFRESH_INTERVAL", 0)
    device.move_continuous(AxisRates(11, 0))
    assert camera.device.commands.count(("continuous", (11, 0, None))) == 3


def test_timeout_stops_only_its_axes(camera, device):
    device.move_continuous(AxisRates(tilt=3))
    device.move_continuous(AxisRates(zoom=1), timeout=1e300)
    device.move_continuous(AxisRates(pan=11), timeout=0.01)
    wait_until(lambda: len(camera.device.commands) == 4)
    device.close()
    assert [rates for _, rates in camera.device.commands[2:]] == [
        (11, 3, None),
        (0, 3, None),
        (None, None, 0),
    ]


def test_reconnects_and_delivers_the_stop_after_a_dropout(camera):
    port = camera.ports["tcp"]
    with closing(ViscaDevice("127.0.0.1", port, PROFILE)) as device:
        device.get_status()
        camera.run(camera.server.close())
        with pytest.raises(
            DeviceError, match=f"no reply from the VISCA camera at 127.0.0.1:{port}"
        ):
            device.move_continuous(AxisRates(11, 0), timeout=0)
        camera.run(camera.server.start_tcp(port))
        wait_until(lambda: camera.device.commands)
    assert camera.device.commands == [("continuous", (0, 0, None))]


@contextmanager
def run_script(transport, script, host="127.0.0.1"):
    """Yield a device whose camera expects each request of `script`, and sends its replies."""
    is_tcp = transport == "tcp"

    def play_script():
        connection = listener.accept()[0] if is_tcp else listener
        with connection:
            connection.settimeout(TIMEOUT)
            for request, *replies in script:
                data, peer = connection.recvfrom(len(bytes.fromhex(request)) if is_tcp else 99)
                assert data == bytes.fromhex(request)
                for reply in map(bytes.fromhex, replies):
                    if is_tcp:
                        connection.sendall(reply)
                    else:
                        connection.sendto(reply, peer if host == peer[0] else (peer[0], port))

    kind = socket.SOCK_STREAM if is_tcp else socket.SOCK_DGRAM
    with socket.socket(type=kind) as listener, ThreadPoolExecutor() as executor:
        listener.bind((host, 0))
        listener.settimeout(TIMEOUT)
        port = listener.getsockname()[1]
        if is_tcp:
            listener.listen()
        playing = executor.submit(play_script)
        with closing(ViscaDevice(host, port, PROFILE, transport)) as device:
            yield device
        playing.result()


def test_interleaved_completions_are_not_taken_for_replies():
    script = [
        (MOVE, "90 41 FF"),
        (ZOOM_INQUIRY, "90 51 FF 90 38 FF 90 50 02", "00 00 00 FF"),
        (ANGLE_INQUIRY, "90 52 FF", "90 50 0F 0A 06 00 00 01 06 08 FF"),
        (STOP, "90 50 FF"),  # a camera with no ACK
    ]
    with run_script("tcp", script) as device:
        device.move_absolute(AxisPositions(100, -25))
        assert device.get_status()[1:4] == (-100, 25, 0.5)
        device.stop(zoom=False)


def test_full_buffer_cancels_the_replaced_move_and_retries():
    script = [
        (MOVE, "90 42 FF"),
        (STOP, "90 60 03 FF"),
        ("81 22 FF", "90 62 04 FF"),
        (STOP, "90 60 03 FF"),
        (STOP, "90 41 FF 90 51 FF"),
        (STOP, "90 61 41 FF"),
    ]
    with run_script("tcp", script) as device:
        device.move_absolute(AxisPositions(100, -25))
        device.stop(zoom=False)
        with pytest.raises(DeviceError, match=r"refused 81 01 06 01 .*: command not executable"):
            device.stop(zoom=False)


def test_position_with_five_nibbles_is_reported():
    script = [(ZOOM_INQUIRY, "90 50 00 00 00 00 FF"), (ANGLE_INQUIRY, f"90 50 {'00' * 9} FF")]
    with run_script("tcp", script) as device, pytest.raises(DeviceError, match="unsupported"):
        device.get_status()


def test_lost_datagram_is_repeated_and_its_late_reply_is_ignored(monkeypatch):
    monkeypatch.setitem(client_module.REPLY_TIMEOUTS, "udp", [0.05, TIMEOUT, TIMEOUT])
    script = [
        (RESET, "02 01 00 01 00 00 00 00 01"),
        ("01 00 00 09 00 00 00 01" + STOP,),
        (
            "01 00 00 09 00 00 00 02" + STOP,
            "01 11 00 04 00 00 00 01 90 60 02 FF",
            "02 00 00 02 00 00 00 02 0F 01",
        ),
        (RESET,),
        ("01 00 00 09 00 00 00 01" + STOP, "01 11 00 03 00 00 00 01 90 41 FF"),
    ]
    with run_script("udp", script) as device:
        device.stop(zoom=False)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
def test_reply_to_the_cameras_port_number_is_received():
    script = [(RESET,), ("01 00 00 09 00 00 00 01" + STOP, "01 11 00 03 00 00 00 01 90 41 FF")]
    with run_script("udp", script, host="127.0.0.2") as device:
        device.stop(zoom=False)


@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_silent_camera_times_out(transport, monkeypatch):
    monkeypatch.setitem(client_module.REPLY_TIMEOUTS, transport, [0.01, 0.01])
    kind = socket.SOCK_STREAM if transport == "tcp" else socket.SOCK_DGRAM
    with socket.socket(type=kind) as listener:
        listener.bind(("127.0.0.1", 0))
        if transport == "tcp":
            listener.listen()
        with pytest.raises(DeviceError, match="timed out"):
            ViscaDevice(*listener.getsockname(), PROFILE, transport).get_status()


@pytest.mark.parametrize("steps", ["[0, 1]", "[2, 1]", "[nan]", "[1, inf]", "[true]", [1] * 25])
def test_invalid_speed_table_is_refused(tmp_path, steps):
    path = tmp_path / "camera.toml"
    path.write_text(f"pan_speed = 9\ntilt_speed = 9\ntilt_speed_steps = {steps}\n")
    with pytest.raises(InputError, match="tilt_speed_steps must"):
        load_profile(str(path))
