"""The options of a network camera, and their validation."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import cast, get_args

from vptz.core.camera.profile import CameraProfile
from vptz.core.errors import InputError
from vptz.core.evaluation.selection import select_sequences
from vptz.core.limits import MAX_VIEW_SIDE
from vptz.core.network.access import is_loopback_host
from vptz.core.network.server_context import Credentials, Quirk
from vptz.core.scenario import Scenario, ScenarioCollection

DEFAULT_SIZE = (1280, 720)
MIN_SIDE = 16  # one H.264 macroblock
STREAM_FPS_RANGE = (1, 120)


@dataclass(frozen=True)
class ServeOptions:
    """A port of 0 selects a free port, and a VISCA port of None disables that transport."""

    profile: CameraProfile
    size: tuple[int, int] = DEFAULT_SIZE
    stream_fps: float | None = None  # None derives it from the source
    antialias: bool = False
    host: str = "127.0.0.1"
    onvif_port: int = 0
    rtsp_port: int = 0
    visca_port: int | None = None
    visca_udp_port: int | None = None
    discovery: bool = False
    credentials: Credentials | None = None
    quirks: frozenset[Quirk] = frozenset()
    seed: int = 0

    def __post_init__(self) -> None:
        self._validate_video()
        self._validate_network()

    def _validate_video(self) -> None:
        profile, (width, height) = self.profile, self.size
        if not profile.is_streaming:
            raise InputError(
                f"camera {profile.name} is stop-and-go, but a network camera streams while it "
                'moves; use a streaming camera, such as `camera="ip-dome"`'
            )
        if math.inf in (profile.pan_speed, profile.tilt_speed):
            raise InputError(
                f"{profile.name}: the protocols give velocities as fractions of pan_speed and "
                "tilt_speed; make both finite"
            )
        if not all(MIN_SIDE <= side <= MAX_VIEW_SIDE and side % 2 == 0 for side in self.size):
            raise InputError(
                f"`size` must be an even number of pixels a side, from {MIN_SIDE} to "
                f"{MAX_VIEW_SIDE}, got {width}x{height}"
            )
        low, high = STREAM_FPS_RANGE
        if self.stream_fps is not None and not low <= self.stream_fps <= high:
            raise InputError(f"`stream_fps` must be in [{low}, {high}], got {self.stream_fps:g}")

    def _validate_network(self) -> None:
        for name in ("onvif_port", "rtsp_port", "visca_port", "visca_udp_port"):
            if not 0 <= ((port := getattr(self, name)) or 0) <= 65535:
                raise InputError(f"`{name}` must be in [0, 65535], got {port}")
        if not (self.credentials or is_loopback_host(self.host)):
            raise InputError(
                f"{self.host or 'an empty `host`'} is not a loopback address, so the camera needs "
                "a password; set VPTZ_PASSWORD"
            )


def parse_quirks(names: Iterable[str]) -> frozenset[Quirk]:
    quirks, choices = frozenset(names), get_args(Quirk)
    for name in sorted(quirks.difference(choices)):
        raise InputError(f"no quirk {name}; choose from {', '.join(choices)}")
    return cast("frozenset[Quirk]", quirks)


def select_scenarios(
    collection: ScenarioCollection, name: str | None, sequence_patterns: Collection[str]
) -> list[Scenario]:
    """Return the scenarios that are called `name` and have a matching sequence, where given."""
    scenarios = collection.scenarios if name is None else [collection.select_scenario(name)]
    if sequence_patterns:
        return [scenario for scenario, _ in select_sequences(scenarios, sequence_patterns, ())]
    return scenarios
