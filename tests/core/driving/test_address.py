import traceback
from urllib.parse import unquote, urlsplit

import pytest

from vptz.core.driving.address import add_credentials, parse_camera_address
from vptz.core.errors import InputError
from vptz.core.network.server_context import Credentials

SECRET = "hunter2"


@pytest.mark.parametrize(
    ("url", "text", "user"),
    [
        ("onvif://admin@camera.local", "onvif://camera.local:80", "admin"),
        ("ONVIF://a%40b@[::1]:8080/", "onvif://[::1]:8080", "a@b"),
        ("visca://localhost", "visca://localhost:5678", None),
        ("visca+udp://localhost", "visca+udp://localhost:52381", None),
    ],
)
def test_parses_url(url, text, user):
    address = parse_camera_address(url, f"rtsp://localhost/live?key={SECRET}")
    assert (str(address), address.stream_user) == (text, user)
    assert SECRET not in repr(address)


@pytest.mark.parametrize(
    ("url", "stream"),
    [
        (f"onvif://admin:{SECRET}@localhost", None),
        (f"onvif://admin:{SECRET}/x@localhost", None),
        (f"onvif://admin:1#{SECRET}@localhost", None),
        (f"onvif://admin:[{SECRET}@localhost", None),
        (f"http://admin:{SECRET}@localhost", None),
        ("onvif://localhost", f"rtsp://admin:{SECRET}@localhost/live"),
        ("onvif://localhost", f"file:///{SECRET}"),
        ("onvif://localhost:99999", None),
        ("onvif://a..b", None),
        ("visca://localhost", None),
    ],
)
def test_rejects_url_without_quoting_it(url, stream):
    with pytest.raises(InputError) as raised:
        parse_camera_address(url, stream)
    assert SECRET not in "".join(traceback.format_exception(raised.value))


def test_credentials_are_escaped():
    password = "p@ss:/?#% é"
    parts = urlsplit(add_credentials("rtsp://old@localhost:554/a?b=c", Credentials("u", password)))
    assert (parts.username, unquote(parts.password)) == ("u", password)
    assert (parts.hostname, parts.port, parts.path, parts.query) == ("localhost", 554, "/a", "b=c")
