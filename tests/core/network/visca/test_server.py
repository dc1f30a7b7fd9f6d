"""The server against the byte sequences of Sony's EVI-D100 and VISCA over IP manuals."""

import socket
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from support.protocol_servers import TIMEOUT, RecordingDevice, wait_until
from support.visca_camera import HexClient, serve_visca
from vptz.core.camera.device import AxisPositions
from vptz.core.camera.profile import load_profile
from vptz.core.camera.simulated_device import SimulatedDevice
from vptz.core.geometry import Camera
from vptz.core.network import tcp_listener
from vptz.core.network.server_context import Preset
from vptz.core.network.visca import server

ACK_AND_COMPLETION = ["90 41 FF", "90 51 FF"]
SYNTAX_ERROR = "90 60 02 FF"
POWER_INQUIRY, POWER_ON = "81 09 04 00 FF", "90 50 02 FF"
MOVE = "81 01 06 02 18 14 00 05 0A 00 0F 0E 09 08 FF"  # to 100 degrees right and 25 down
ZOOM = "81 01 04 47 02 00 00 00 FF"


@pytest.fixture
def camera():
    with serve_visca(RecordingDevice(load_profile("sony-evi-d100"))) as camera:
        yield camera


@pytest.fixture
def client(camera):
    with HexClient(camera) as client:
        yield client


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("06 01 01 01 03 01", ("continuous", (0, 2.0, None))),
        ("06 01 18 14 01 02", ("continuous", (-300, -125, None))),
        ("06 01 09 18 02 01", ("continuous", (11, 125, None))),
        ("06 01 00 00 03 03", ("continuous", (0, 0, None))),
        ("04 07 00", ("continuous", (None, None, 0))),
        ("04 07 02", ("continuous", (None, None, 0.5))),
        ("04 07 03", ("continuous", (None, None, -0.5))),
        ("04 07 27", ("continuous", (None, None, 1))),
        ("04 07 30", ("continuous", (None, None, -0.125))),
        ("04 47 04 00 00 00", ("absolute", (None, None, 1), None)),
        ("06 04", ("absolute", (0, 0, None), None)),
        ("06 02 18 01 0F 0A 06 00 00 01 06 08", ("absolute", (-100, 25, None), (300, 2, None))),
        ("06 02 0A 00 07 0F 0F 0F 08 00 00 00", ("absolute", (100, -25, None), (14, 14, None))),
        ("06 03 01 01 00 00 09 00 0F 0F 0B 08", ("absolute", (40, 0, None), (2, 2, None))),
    ],
)
def test_command_reaches_the_device(camera, client, body, expected):
    camera.device.set_status(pan=30, tilt=5)
    assert client.exchange(f"81 01 {body} FF", 2) == ACK_AND_COMPLETION
    assert camera.device.commands == [expected]
    [event] = camera.events
    assert event.address == f"127.0.0.1:{client.socket.getsockname()[1]}" and not event.is_query


def test_speed_is_linear_without_a_table():
    with serve_visca() as camera, HexClient(camera) as client:
        client.exchange("81 01 06 01 0C 05 02 02 FF", 2)
    assert camera.device.commands == [("continuous", (40, -20, None))]


@pytest.mark.parametrize(
    ("packet", "expected"),
    [
        ("81 09 06 12 FF", "90 50 0F 0A 06 00 00 01 06 08 FF"),
        ("81 09 04 47 FF", "90 50 01 00 00 00 FF"),
        ("81 09 7E 7E 00 FF", "90 50 01 00 00 00 01 00 01 00 00 00 00 01 00 FF"),
        ("81 09 06 11 FF", "90 50 18 14 FF"),
        ("81 09 00 02 FF", "90 50 00 00 00 00 00 01 02 FF"),
        ("88 30 01 FF", "88 30 02 FF"),
        ("88 01 00 01 FF", "88 01 00 01 FF"),
        ("81 01 00 01 FF", "90 50 FF"),
        ("81 21 FF", "90 61 05 FF"),
        ("81 01 04 3F 02 09 FF", "90 61 41 FF"),
        ("81 01 04 00 03 FF", "90 61 41 FF"),
        ("81 FF", SYNTAX_ERROR),
        ("81 09 04 4B FF", SYNTAX_ERROR),
        ("81 01 06 01 19 01 01 03 FF", SYNTAX_ERROR),
        ("81 01 06 01 01 01 04 03 FF", SYNTAX_ERROR),
        ("81 01 06 01 01 01 01 FF", SYNTAX_ERROR),
        ("81 01 06 04 00 FF", SYNTAX_ERROR),
        ("81 01 04 07 28 FF", SYNTAX_ERROR),
        ("81 01 04 07 01 FF", SYNTAX_ERROR),
        ("81 01 04 47 10 00 00 00 FF", SYNTAX_ERROR),
        ("82 01 06 04 FF " + POWER_INQUIRY, POWER_ON),
    ],
)
def test_reply_without_motion(camera, client, packet, expected):
    camera.device.set_status(pan=-100, tilt=25, zoom=0.25)
    assert client.exchange(packet) == [expected]
    assert client.exchange(POWER_INQUIRY) == [POWER_ON]
    assert not camera.device.commands


def test_each_socket_completes_when_its_move_ends(camera, client):
    camera.device.set_status(is_pan_tilt_moving=True, is_zoom_moving=True)
    assert client.exchange(MOVE + ZOOM, 2) == ["90 41 FF", "90 42 FF"]
    assert client.exchange("81 01 04 3F 01 05 FF") == ["90 60 03 FF"]
    assert "5" not in camera.context.presets
    camera.device.set_status(is_zoom_moving=False)
    assert client.receive_reply() == "90 52 FF"
    assert client.exchange(POWER_INQUIRY) == [POWER_ON]
    camera.device.set_status(is_pan_tilt_moving=False)
    assert client.receive_reply() == "90 51 FF"


def test_completion_follows_the_simulated_motors():
    clock = SimpleNamespace(now=0.0)
    device = SimulatedDevice(load_profile("sony-evi-d100"), Camera(fov=51), lambda: clock.now)
    with serve_visca(device) as camera, HexClient(camera) as client:
        assert client.exchange(MOVE) == ["90 41 FF"]
        clock.now = 0.8  # 100 degrees at 600 deg/s^2 take 0.82 s, after a latency of 0.05 s
        assert client.exchange("81 01 04 07 00 FF", 2) == ["90 42 FF", "90 52 FF"]
        clock.now = 0.9
        assert client.receive_reply() == "90 51 FF"
        assert client.exchange("81 09 06 12 FF") == ["90 50 00 05 0A 00 0F 0E 09 08 FF"]


def test_stop_is_accepted_while_both_sockets_are_busy(camera, client):
    camera.device.set_status(is_pan_tilt_moving=True, is_zoom_moving=True)
    client.exchange(MOVE + ZOOM, 2)
    replies = client.exchange("81 01 06 01 01 01 03 03 FF", 3)
    assert replies == ["90 61 04 FF", *ACK_AND_COMPLETION]
    assert camera.device.commands[-1] == ("continuous", (0, 0, None))


def test_cancel_and_clear_apply_to_the_senders_sockets(camera, client):
    camera.device.set_status(is_pan_tilt_moving=True, is_zoom_moving=True)
    client.exchange(MOVE + ZOOM, 2)
    with HexClient(camera) as other:
        assert other.exchange("81 22 FF 81 01 00 01 FF", 2) == ["90 62 05 FF", "90 50 FF"]
    assert client.exchange("81 22 FF") == ["90 62 04 FF"]
    assert camera.device.commands[2:] == [("stop", False, True)]
    assert client.exchange("81 01 00 01 FF 81 21 FF", 2) == ["90 50 FF", "90 61 05 FF"]


def test_presets_are_shared_through_the_context(camera, client):
    presets = camera.context.presets
    presets["7"] = Preset("door", AxisPositions(1, 2, 0.5))
    assert client.exchange("81 01 04 3F 02 07 FF", 2) == ACK_AND_COMPLETION
    assert camera.device.commands == [("absolute", (1, 2, 0.5), None)]
    camera.device.set_status(pan=3, tilt=4, zoom=1)
    client.exchange("81 01 04 3F 01 07 FF 81 01 04 3F 01 10 FF", 4)
    assert (presets["7"], presets["16"].position) == (("door", (3, 4, 1)), (3, 4, 1))
    client.exchange("81 01 04 3F 00 07 FF", 2)
    assert presets.keys() == {"0", "16"}


def test_udp_completion_has_its_commands_sequence_number(camera):
    camera.device.set_status(is_pan_tilt_moving=True)
    with HexClient(camera, "udp") as client:
        assert client.exchange("02 00 00 01 00 00 00 00 01") == ["02 01 00 01 00 00 00 00 01"]
        replies = client.exchange("01 00 00 0F 00 00 01 02" + MOVE)
        assert replies == ["01 11 00 03 00 00 01 02 90 41 FF"]
        replies = client.exchange("01 10 00 05 00 00 01 03" + POWER_INQUIRY)
        assert replies == ["01 11 00 04 00 00 01 03 " + POWER_ON]
        camera.device.set_status(is_pan_tilt_moving=False)
        assert client.receive_reply() == "01 11 00 03 00 00 01 02 90 51 FF"


def test_malformed_datagrams_get_the_control_error(camera):
    error = "02 00 00 02 00 00 00 09 0F 02"
    with HexClient(camera, "udp") as client:
        assert client.exchange("01 00 00 0E 00 00 00 09" + MOVE) == [error]
        assert client.exchange("05 00 00 0F 00 00 00 09" + MOVE) == [error]
        for unanswered in "", "01", error, "01 11 00 03 00 00 00 01 90 41 FF":
            client.exchange(unanswered, 0)
        assert client.exchange(POWER_INQUIRY) == [POWER_ON]  # with no header
    assert not camera.device.commands


@pytest.mark.parametrize(
    "prefix", [b"POST / HTTP/1.1\r\nContent-Length: 32\r\n\r\n\xff", b"\x81" + bytes(40) + b"\xff"]
)
def test_other_protocols_close_the_connection_without_motion(camera, client, prefix):
    assert client.exchange(prefix.hex() + MOVE + MOVE, 2) == [SYNTAX_ERROR, ""]
    assert not camera.device.commands


def test_connection_limit(camera):
    with ExitStack() as stack:
        for _ in range(tcp_listener.MAX_CONNECTIONS):
            assert stack.enter_context(HexClient(camera)).exchange(POWER_INQUIRY) == [POWER_ON]
        assert stack.enter_context(HexClient(camera)).receive_reply() == "90 60 03 FF"


def test_idle_connection_is_closed(camera, monkeypatch):
    monkeypatch.setattr(server, "IDLE_TIMEOUT", 0.01)
    with HexClient(camera) as client:
        assert client.receive_reply() == ""


def test_quirks(monkeypatch):
    quirks = frozenset({"mirrored-tilt", "status-stuck-moving"})
    with serve_visca(quirks=quirks) as camera, HexClient(camera) as client:
        camera.device.set_status(tilt=25)
        assert client.exchange(MOVE) == ["90 41 FF"]
        assert client.exchange("81 09 06 12 FF") == ["90 50 00 00 00 00 0F 0E 09 08 FF"]
        assert client.exchange("81 01 06 01 01 14 03 01 FF") == ["90 61 04 FF"]
        wait_until(lambda: len(camera.device.commands) == 2)
    assert [command[1][1] for command in camera.device.commands] == [25, -80]
    monkeypatch.setattr(tcp_listener, "DISCONNECT_INTERVAL", 0.01)
    with serve_visca(quirks=frozenset({"disconnects"})) as camera, HexClient(camera) as client:
        assert client.receive_reply() == ""


class LoopbackSocket(socket.socket):
    """The library binds the camera's port on every interface, which the server's socket has."""

    def bind(self, _):
        super().bind(("127.0.0.1", 0))


def test_visca_over_ip_library(monkeypatch):
    library = pytest.importorskip("visca_over_ip.camera")
    patched_module = SimpleNamespace(**vars(socket) | {"socket": LoopbackSocket})
    monkeypatch.setattr(library, "socket", patched_module)
    clock = SimpleNamespace(now=0.0)
    device = SimulatedDevice(load_profile("ip-dome"), Camera(fov=32.6), lambda: clock.now)
    with serve_visca(device) as camera, ExitStack() as stack:
        client = library.Camera("127.0.0.1", camera.ports["udp"])
        stack.callback(client.close_connection)
        client._cmd_sock.settimeout(TIMEOUT)
        client._inq_sock.settimeout(TIMEOUT)

        def read_final_position():
            clock.now += 9
            return *client.get_pantilt_position(), client.get_zoom_position()

        client.set_power(True)
        assert client.get_focus_mode() == "auto"
        client.pantilt(24, 24, -432, 144)
        client.zoom_to(0.5)
        assert read_final_position() == (-432, 144, 0x2000)
        assert device.get_status()[1:4] == pytest.approx((-30, 10, 0.5))
        client.save_preset(3)
        client.pantilt(5, 5, 72, -288, relative=True)
        assert read_final_position() == (-360, -144, 0x2000)
        client.pantilt(0, -24)  # sends Sony's code for up, although its docstring says down
        client.zoom(7)
        assert read_final_position() == (-360, 1296, 0x4000)
        client.recall_preset(3)
        assert read_final_position() == (-432, 144, 0x2000)
        client.pantilt_home()
        assert read_final_position() == (0, 0, 0x2000)
