"""The URLs of a network camera. No message quotes a URL, because it may contain a password."""

from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import SplitResult, quote, unquote, urlsplit

from vptz.core.errors import InputError
from vptz.core.network.access import PASSWORD_VARIABLE, format_address
from vptz.core.network.server_context import Credentials

DEFAULT_PORTS = {"onvif": 80, "visca": 5678, "visca+udp": 52381}
STREAM_SCHEMES = "rtsp", "rtsps"
_URL_FORMS = "onvif://user@host:port, visca://host:port or visca+udp://host:port"


@dataclass(frozen=True)
class CameraAddress:
    scheme: str
    host: str
    port: int
    user: str | None = None
    stream_url: str | None = field(default=None, repr=False)  # its path may contain a secret

    def __str__(self) -> str:
        return f"{self.scheme}://{format_address(self.host, self.port)}"

    @property
    def is_onvif(self) -> bool:
        return self.scheme == "onvif"

    @property
    def visca_transport(self) -> Literal["tcp", "udp"]:
        return "udp" if self.scheme == "visca+udp" else "tcp"

    @property
    def stream_user(self) -> str | None:
        """The user that `stream_url` names, or else that of the camera's URL."""
        user = urlsplit(self.stream_url or "").username
        return unquote(user) if user else self.user


def parse_camera_address(url: str, stream_url: str | None = None) -> CameraAddress:
    parts = _split_url(url, "the camera's URL", tuple(DEFAULT_PORTS), _URL_FORMS)
    if parts.path not in ("", "/", "/onvif/device_service") or parts.query or parts.fragment:
        raise InputError(f"the camera's URL must have no path; use {_URL_FORMS}")
    if stream_url is not None:
        _split_url(stream_url, "`stream`", STREAM_SCHEMES, "rtsp://user@host:port/path")
    elif parts.scheme != "onvif":
        raise InputError("VISCA has no video; pass the camera's RTSP URL as `stream`")
    assert parts.hostname
    port = parts.port or DEFAULT_PORTS[parts.scheme]
    user = unquote(parts.username) if parts.username else None
    return CameraAddress(parts.scheme, parts.hostname, port, user, stream_url)


def add_credentials(stream_url: str, credentials: Credentials | None) -> str:
    """Return the URL for FFmpeg, which takes a password in no other way. Never display it."""
    if credentials is None:
        return stream_url
    parts = urlsplit(stream_url)
    user_info = ":".join(quote(text, safe="") for text in credentials)
    return parts._replace(netloc=f"{user_info}@{parts.netloc.rpartition('@')[2]}").geturl()


def _split_url(url: str, name: str, schemes: tuple[str, ...], forms: str) -> SplitResult:
    parts = None
    try:
        candidate = urlsplit(url)
        if candidate.scheme in schemes and candidate.hostname and candidate.port != 0:
            candidate.hostname.encode("idna")
            parts = candidate
    except ValueError:  # its message may quote a part of a password
        pass
    # An @ after the host indicates a password that contains a delimiter.
    if parts is None or not url.isprintable() or "@" in parts.query + parts.fragment:
        raise InputError(f"{name} must have the form {forms}")
    if parts.password is not None:
        raise InputError(
            f"{name} must not contain a password, which other users could read in the process "
            f"list; set {PASSWORD_VARIABLE}, or use `password_file`"
        )
    return parts
