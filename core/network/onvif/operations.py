"""What the server passes to the handler of an ONVIF operation, and what the handler returns."""

import socket
import uuid
from collections.abc import Callable
from typing import NamedTuple
from xml.etree.ElementTree import Element

from vptz.core.network.onvif.soap import SoapError, Xml, find_text
from vptz.core.network.server_context import ServerContext

SERVICE_PATHS = {
    "tds": "/onvif/device_service",
    "trt": "/onvif/media_service",
    "tptz": "/onvif/ptz_service",
}
SNAPSHOT_PATH = "/onvif/snapshot.jpg"
PROFILE_TOKEN = "main"


class OperationRequest(NamedTuple):
    element: Element
    context: ServerContext
    base_url: str  # http://host:port, as the client addressed the server
    port: int  # on which the server listens
    get_stream_url: Callable[[], str]

    def require_token(self, name: str, expected: str, subcode: str) -> None:
        if find_text(self.element, name) != expected:
            raise SoapError(f"{name} must be {expected}", "InvalidArgVal", subcode)

    def require_profile(self) -> None:
        self.require_token("ProfileToken", PROFILE_TOKEN, "NoProfile")


class Command(NamedTuple):
    """A validated request that changes the camera. A query returns only its response's content."""

    arguments: str  # for the log
    execute: Callable[[], object]
    content: Xml | None = None


Handler = Callable[[OperationRequest], Xml | Command | None]


def compute_device_id(port: int) -> uuid.UUID:
    """Return an ID that survives a restart and differs between servers, as recorders expect."""
    return uuid.uuid5(uuid.NAMESPACE_URL, f"vptz://{socket.gethostname()}:{port}")
