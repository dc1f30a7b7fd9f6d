"""The state that the protocol servers of one camera share. They all run on one event loop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from vptz.core.camera.device import AxisPositions, CameraDevice

Quirk = Literal[
    "status-stuck-moving",
    "status-unknown",
    "no-fov-space",
    "mirrored-tilt",
    "stop-unsupported",
    "timeout-ignored",
    "disconnects",
]
HOME_PRESET_TOKEN = "0"
MAX_PRESETS = 256


class Credentials(NamedTuple):
    user: str
    password: str

    def __repr__(self) -> str:
        return f"Credentials(user={self.user!r})"


class Preset(NamedTuple):
    name: str
    position: AxisPositions


class ClientEvent(NamedTuple):
    """A request from a client. `arguments` is the client's own text: display it as plain text."""

    protocol: Literal["onvif", "rtsp", "visca"]
    address: str  # host:port
    operation: str  # as the protocol names it, such as ContinuousMove or PLAY
    arguments: str = ""
    is_query: bool = False  # a request that changes nothing, such as GetStatus


def _create_default_presets() -> dict[str, Preset]:
    return {HOME_PRESET_TOKEN: Preset("home", AxisPositions(0.0, 0.0, 0.0))}


@dataclass
class ServerContext:
    device: CameraDevice
    size: tuple[int, int]  # of the video, in pixels
    fps: float
    host: str = "127.0.0.1"
    credentials: Credentials | None = None
    quirks: frozenset[Quirk] = frozenset()
    # By token, which is the VISCA preset number in decimal.
    presets: dict[str, Preset] = field(default_factory=_create_default_presets)
    # Called for each accepted request, before its command reaches `device`.
    on_event: Callable[[ClientEvent], None] = lambda event: None
