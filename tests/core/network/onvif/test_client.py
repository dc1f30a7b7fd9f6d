"""OnvifDevice against a scripted camera that behaves unlike the ONVIF server."""

import re
import threading
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree

import pytest

from support.onvif import CREDENTIALS, ENVELOPE, PROFILE, SPACES
from vptz.core.camera.device import AxisPositions, AxisRates, DeviceError
from vptz.core.network.access import DigestAuthenticator
from vptz.core.network.onvif import client
from vptz.core.network.onvif.device import OnvifDevice

FAULT = "<e:Fault><e:Reason><e:Text>{}</e:Text></e:Reason></e:Fault>"


def format_space(element, name, *ranges):
    limits = "".join(
        f"<{axis}Range><Min>{low}</Min><Max>{high}</Max></{axis}Range>"
        for axis, (low, high) in zip("XY", ranges, strict=False)
    )
    return f"<{element}><URI>{SPACES}/PanTiltSpaces/{name}</URI>{limits}</{element}>"


# An ONVIF 1 camera behind NAT, with positions in degrees and no zoom.
REPLIES = {
    "GetCapabilities": "<Capabilities><Media><XAddr>http://192.0.2.1:81/media</XAddr></Media>"
    "<PTZ><XAddr>http://192.0.2.1:81/ptz?a=1</XAddr></PTZ></Capabilities>",
    "GetProfiles": '<Profiles token="fixed"/>'
    '<Profiles token="a&amp;b"><PTZConfiguration token="c"/></Profiles>',
    "GetConfigurationOptions": "<PTZConfigurationOptions><Spaces>"
    + format_space("AbsolutePanTiltPositionSpace", "PositionSpaceDegrees", (0, 360), (-90, 90))
    + format_space("ContinuousPanTiltVelocitySpace", "VelocityGenericSpace", (-8, 8), (-4, 4))
    + "</Spaces><PTZTimeout><Min>PT1S</Min><Max>PT1M</Max></PTZTimeout></PTZConfigurationOptions>",
    "GetStatus": '<PTZStatus><Position><PanTilt x="350" y="12"/></Position>'
    "<MoveStatus>idle</MoveStatus></PTZStatus>",
    "GetStreamUri": "<MediaUri><Uri>rtsp://user:secret@192.0.2.1/live?a=1&b=2</Uri></MediaUri>",
    "AbsoluteMove": "",
    "ContinuousMove": "",
}


class ScriptedHandler(BaseHTTPRequestHandler):
    """Closes the connection after each reply, which has no Content-Length."""

    def do_POST(self):
        camera = self.server
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        operation = ElementTree.fromstring(text).find("{*}Body")[0]
        name, now = operation.tag.partition("}")[2], time.time() + camera.clock_offset
        created = re.search("Created>(.*?)<", text)
        challenge = camera.digest and camera.digest.authenticate(
            "POST", self.path, self.headers["Authorization"]
        )
        if name == "GetSystemDateAndTime":
            content = datetime.fromtimestamp(now, UTC).strftime(
                "<r><SystemDateAndTime><UTCDateTime><Date><Year>%Y</Year><Month>%m</Month>"
                "<Day>%d</Day></Date><Time><Hour>%H</Hour><Minute>%M</Minute><Second>%S</Second>"
                "</Time></UTCDateTime></SystemDateAndTime></r>"
            )
            self.send_reply(200, content)
        elif challenge:
            self.send_reply(401, "", {"WWW-Authenticate": challenge})
        elif not camera.digest and abs(datetime.fromisoformat(created[1]).timestamp() - now) > 60:
            self.send_reply(400, FAULT.format("Sender not Authorized"))
        elif name in camera.replies:
            camera.requests.append((self.path, operation))
            self.send_reply(200, f"<r>{camera.replies[name]}</r>")
        else:
            self.send_reply(*camera.error_reply)

    def send_reply(self, status, body, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(ENVELOPE.format(header="", body=body).encode())

    def log_message(self, *arguments):
        pass


@contextmanager
def connect_camera(clock_offset=0, digest=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), ScriptedHandler) as camera:
        camera.clock_offset, camera.digest = clock_offset, digest
        camera.replies, camera.requests, camera.error_reply = dict(REPLIES), [], (404, "")
        threading.Thread(target=camera.serve_forever, args=[0.01], daemon=True).start()
        try:
            device = OnvifDevice("127.0.0.1", camera.server_port, CREDENTIALS, PROFILE)
            with closing(device):
                yield camera, device
        finally:
            camera.shutdown()


@pytest.fixture(autouse=True)
def forbid_other_hosts(monkeypatch):
    """Also allows for a loaded machine."""
    monkeypatch.setattr(client, "REQUEST_TIMEOUT", 60)
    connect = client._Connection.connect

    def connect_to_loopback(connection):
        assert connection.host == "127.0.0.1" and connection.port != 81
        connect(connection)

    monkeypatch.setattr(client._Connection, "connect", connect_to_loopback)


def test_advertised_hosts_are_replaced_and_paths_are_kept():
    with connect_camera() as (camera, device):
        assert device.get_stream_url() == "rtsp://127.0.0.1:554/live?a=1&b=2"
        paths = [path for path, _ in camera.requests[-3:]]
        assert paths == ["/media", "/ptz?a=1", "/media"]


def test_advertised_spaces_and_timeouts_are_used():
    with connect_camera() as (camera, device):
        assert device.get_status()[1:] == (-10, 12, 0, False, False)
        device.move_absolute(AxisPositions(-20, 5, 0.5))
        device.move_continuous(AxisRates(-40, 10, 1), timeout=0.3)
        (_, move), (_, velocity) = camera.requests[-2:]
    assert move[0].text == "a&b" and len(move) == 2
    assert [(item.get("x"), item.get("y")) for item in move[1]] == [("340", "5")]
    assert [(item.get("x"), item.get("y")) for item in velocity[1]] == [("-4", "1")]
    assert velocity[2].text == "PT1S"


def test_clock_skew_is_compensated_also_after_a_restart():
    with connect_camera(clock_offset=-1e9) as (camera, device):
        assert any(note.startswith("clock-skew: ") for note in device.notes)
        camera.clock_offset = 3600
        assert device.get_status().tilt == 12


def test_camera_with_only_http_digest():
    with connect_camera(digest=DigestAuthenticator(CREDENTIALS)) as (camera, device):
        assert [device.get_status().tilt for _ in range(2)] == [12, 12]
        camera.digest = DigestAuthenticator(CREDENTIALS)
        assert device.get_status().tilt == 12


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ((500, FAULT.format(f"no\n<![CDATA[{CREDENTIALS.password}]]>\x9b")), r"failed: no \*+$"),
        ((302, "", {"Location": "http://192.0.2.1/"}), r"not ONVIF \(HTTP 302\)"),
        ((401, "", {"WWW-Authenticate": 'Basic realm="a"'}), "password is wrong"),
        ((200, "<r/>"), "no pan and tilt position"),
        ((200, "<r>"), r"not ONVIF \(HTTP 200\)"),
        ((200, " " * 2**20), "exceeds 1048576 bytes"),
    ],
)
def test_bad_replies_are_one_line_errors(reply, message):
    with connect_camera() as (camera, device):
        camera.replies, camera.error_reply = {}, reply
        with pytest.raises(DeviceError, match=message):
            device.get_status()


def test_silent_camera_times_out(monkeypatch):
    monkeypatch.setattr(client, "REQUEST_TIMEOUT", 0.05)
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), ScriptedHandler) as camera,
        pytest.raises(DeviceError, match="timed out"),
    ):
        OnvifDevice("127.0.0.1", camera.server_port, None, PROFILE)
