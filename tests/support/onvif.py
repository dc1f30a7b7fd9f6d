"""An ONVIF server on loopback around a simulated camera, and hand-written requests to it."""

import asyncio
import base64
import hashlib
import http.client
import os
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import NamedTuple
from xml.etree import ElementTree

from vptz.core.camera.profile import CameraProfile
from vptz.core.camera.simulated_device import SimulatedDevice
from vptz.core.geometry import Camera
from vptz.core.network.onvif.server import OnvifServer
from vptz.core.network.server_context import Credentials, ServerContext

CREDENTIALS = Credentials("admin", 'pä"ss<&>word')
JPEG = b"\xff\xd8snapshot\xff\xd9"
PROFILE = CameraProfile(
    "test",
    pan_speed=80,
    tilt_speed=40,
    pan_limits=(-170, 150),
    tilt_limits=(-30, 90),
    fov_limits=(5, 45),
    zoom_time=2,
    timing="streaming",
    command_latency=0.1,
)
SPACES = "http://www.onvif.org/ver10/tptz"
FOV_SPACE = f"{SPACES}/PanTiltSpaces/TranslationSpaceFov"
SOAP_HEADERS = {"Content-Type": "application/soap+xml"}
ENVELOPE = (
    '<e:Envelope xmlns:e="http://www.w3.org/2003/05/soap-envelope"'
    ' xmlns:d="http://www.onvif.org/ver10/device/wsdl"'
    ' xmlns:m="http://www.onvif.org/ver10/media/wsdl"'
    ' xmlns:p="http://www.onvif.org/ver20/ptz/wsdl"'
    ' xmlns="http://www.onvif.org/ver10/schema">'
    "<e:Header>{header}</e:Header><e:Body>{body}</e:Body></e:Envelope>"
)
PROBE = ENVELOPE.format(
    header="<MessageID>urn:a&amp;b</MessageID>",
    body="<Probe><Types>d:NetworkVideoTransmitter</Types>"
    "<Scopes>onvif://www.onvif.org/Profile</Scopes></Probe>",
).encode()


class ManualClock:
    def __init__(self):
        self.time = 0.0

    def __call__(self):
        return self.time


class Response(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    data: bytes

    def find_element(self, name):
        return ElementTree.fromstring(self.data).find(f".//{{*}}{name}")

    @property
    def fault_codes(self):
        values = ElementTree.fromstring(self.data).iterfind(".//{*}Value")
        return [value.text.partition(":")[2] for value in values]


class RunningServer:
    def __init__(self, profile, clock, **options):
        self.clock, self.commands, self.events = clock, [], []
        camera = Camera(0, 0, profile.fov_limits[1], 1280, 720)
        self.device = SimulatedDevice(profile, camera, clock, on_command=self.commands.append)
        self.context = ServerContext(
            self.device, (1280, 720), 30.0, on_event=self.events.append, **options
        )
        self.server = OnvifServer(
            self.context, lambda host: f"rtsp://{host}:8554/stream?a=1&b=2", lambda: JPEG
        )
        self.port = self.loop = None

    def send_request(self, data, headers=SOAP_HEADERS, method="POST", path="/onvif/device_service"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, data, headers)
            response = connection.getresponse()
            return Response(response.status, response.headers, response.read())
        finally:
            connection.close()

    def call_operation(self, operation, content="", header=""):
        return self.send_request(format_request(operation, content, header))

    def call_ptz(self, operation, content="", header=""):
        return self.send_request(format_ptz_request(operation, content, header))

    def get_final_position(self):
        """Advance the manual clock past any move, and return the pan, tilt and zoom."""
        self.clock.time += 100
        return self.device.get_status()[1:4]


@contextmanager
def run_server(profile=PROFILE, clock=None, quirks=(), port=0, **options):
    """Run a server on a thread. Its motors follow a manual clock unless `clock` is given."""
    running = RunningServer(profile, clock or ManualClock(), quirks=frozenset(quirks), **options)
    loop = running.loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        running.port = asyncio.run_coroutine_threadsafe(running.server.start(port), loop).result()
        yield running
    finally:
        asyncio.run_coroutine_threadsafe(running.server.close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def format_request(operation, content="", header=""):
    return ENVELOPE.format(header=header, body=f"<{operation}>{content}</{operation}>").encode()


def format_ptz_request(operation, content="", header=""):
    content = f"<p:ProfileToken>main</p:ProfileToken>{content}"
    return format_request(f"p:{operation}", content, header)


def format_token(credentials=CREDENTIALS, clock_offset=0):
    """Return a header as section 3.1 of the UsernameToken profile defines it."""
    nonce = os.urandom(16)
    created = datetime.fromtimestamp(time.time() + clock_offset, UTC).isoformat()
    digest = hashlib.sha1(nonce + created.encode() + credentials.password.encode()).digest()
    return (
        f"<Security><UsernameToken><Username>{credentials.user}</Username>"
        f"<Password>{base64.b64encode(digest).decode()}</Password>"
        f"<Nonce>{base64.b64encode(nonce).decode()}</Nonce>"
        f"<Created>{created}</Created></UsernameToken></Security>"
    )


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
