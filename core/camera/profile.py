"""Camera profiles: the speeds and limits of a camera's motors."""

import math
import reprlib
from dataclasses import dataclass, field
from importlib.resources import files
from itertools import pairwise
from pathlib import Path
from typing import Literal

from vptz.core.elementwise import Values, get_namespace
from vptz.core.errors import InputError
from vptz.core.geometry import Camera, wrap_pan
from vptz.core.interfaces import PoseCommand
from vptz.core.text_files import read_toml

FOV_LIMITS = (0.1, 170.0)
MAX_LATENCY = 60.0  # seconds
MAX_SPEED_STEPS = 0x18  # VISCA's highest speed byte
# The keys that only one timing model uses.
TIMING_KEYS = {
    "stop-and-go": ("axes_together", "settle_time"),
    "streaming": (
        "pan_acceleration",
        "tilt_acceleration",
        "video_latency",
        "command_latency",
        "latency_jitter",
        "exposure_time",
        "pose_resolution",
        "pose_time_offset",
    ),
}
_RANGES = {
    "video_latency": (0, MAX_LATENCY),
    "command_latency": (0, MAX_LATENCY),
    "latency_jitter": (0, MAX_LATENCY),
    "exposure_time": (0, 1),
    "pose_resolution": (0, 45),
    "pose_time_offset": (-MAX_LATENCY, MAX_LATENCY),
}


@dataclass(frozen=True)
class CameraProfile:
    __pydantic_config__ = {"extra": "forbid"}  # noqa: RUF012

    name: str
    pan_speed: float  # degrees per second
    tilt_speed: float
    axes_together: bool = True  # if false, pan, tilt and zoom move in sequence
    pan_limits: tuple[float, float] | None = None  # None for continuous rotation
    tilt_limits: tuple[float, float] = (-90.0, 90.0)
    fov_limits: tuple[float, float] = FOV_LIMITS
    widens_past_start: bool = True
    zoom_time: float = 0.0  # seconds from one end of fov_limits to the other
    settle_time: float = 0.0  # seconds after any move
    timing: Literal["stop-and-go", "streaming"] = "stop-and-go"
    pan_acceleration: float = math.inf  # degrees per second squared, also for braking
    tilt_acceleration: float = math.inf
    video_latency: float = 0.0  # seconds from a frame's exposure to its arrival
    command_latency: float = 0.0  # seconds from the controller to the motors
    latency_jitter: float = 0.0  # standard deviation of both latencies, in seconds
    exposure_time: float = 0.0  # seconds; above 0, views have motion blur
    pose_resolution: float = 0.0  # the reported pan and tilt are rounded to this many degrees
    pose_time_offset: float = 0.0  # the reported pose is that of this many seconds later
    # The speed of each VISCA speed byte from 01, if not linear. These only translate a protocol's
    # units, so they are not part of a run's identity or of its stored profile.
    pan_speed_steps: tuple[float, ...] = field(default=(), compare=False, repr=False)
    tilt_speed_steps: tuple[float, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("pan_speed", "tilt_speed", "pan_acceleration", "tilt_acceleration"):
            if not (value := getattr(self, name)) > 0:
                raise ValueError(f"{name} must be above 0, got {value:g}")
        for name in ("zoom_time", "settle_time"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise ValueError(f"{name} must be finite and at least 0, got {value:g}")
        for name, (low, high) in _RANGES.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise ValueError(f"{name} must be in [{low:g}, {high:g}], got {value:g}")
        for name in ("pan_speed_steps", "tilt_speed_steps"):
            steps = getattr(self, name)
            is_ordered = all(
                0 < low <= high < math.inf for low, high in pairwise(steps[:1] + steps)
            )
            if len(steps) > MAX_SPEED_STEPS or not is_ordered:
                raise ValueError(
                    f"{name} must be up to {MAX_SPEED_STEPS} finite speeds above 0, from the "
                    f"slowest to the fastest, got {reprlib.repr(list(steps))}"
                )
        bounds = {"pan_limits": (-180, 180), "tilt_limits": (-90, 90), "fov_limits": FOV_LIMITS}
        for name, (minimum, maximum) in bounds.items():
            limits = getattr(self, name)
            if limits and not minimum <= limits[0] <= limits[1] <= maximum:
                raise ValueError(
                    f"{name} must be [low, high] within {minimum:g} and {maximum:g}, "
                    f"got {list(limits)}"
                )

    @property
    def is_streaming(self) -> bool:
        return self.timing == "streaming"

    def clamp_pose(
        self, camera: Camera, command: PoseCommand, starting_fov: float = math.inf
    ) -> Camera:
        """Return the pose nearest to `command` that the limits allow."""
        pan = wrap_pan(command[0])
        xp = get_namespace(pan)
        if self.pan_limits:
            low, high = self.pan_limits
            stop = xp.where(abs(wrap_pan(high - pan)) < abs(wrap_pan(low - pan)), high, low)
            pan = wrap_pan(xp.where((low <= pan) & (pan <= high), pan, stop))
        fov = command[2] if len(command) > 2 else camera.fov
        if not self.widens_past_start:
            fov = xp.minimum(fov, starting_fov)
        tilt, fov = _clamp_value(command[1], self.tilt_limits), _clamp_value(fov, self.fov_limits)
        return Camera(pan, tilt, fov, camera.width, camera.height)

    def get_move_duration(self, start: Camera, end: Camera) -> float:
        """Return the duration of a move in seconds. A pan cannot cross an end stop."""
        xp = get_namespace(end.pan)
        is_moving = (start.pan != end.pan) | (start.tilt != end.tilt) | (start.fov != end.fov)
        if not xp.any(is_moving):
            return 0.0
        pan_change = self.to_axis_angle(end.pan) - self.to_axis_angle(start.pan)
        pan = abs(pan_change if self.pan_limits else wrap_pan(pan_change)) / self.pan_speed
        tilt = abs(end.tilt - start.tilt) / self.tilt_speed
        zoom = 0.0
        if travel := math.log(self.fov_limits[1] / self.fov_limits[0]):
            zoom = self.zoom_time * abs(xp.log(end.fov / start.fov)) / travel
        duration = (
            xp.maximum(xp.maximum(pan, tilt), zoom) if self.axes_together else pan + tilt + zoom
        )
        return duration + self.settle_time * is_moving

    def to_axis_angle(self, pan: float) -> float:
        """Convert a wrapped pan to the axis's range: an end stop at -180 wraps to 180."""
        return pan - 360 * (pan == 180) if self.pan_limits and self.pan_limits[1] < 180 else pan


def list_profile_names() -> list[str]:
    entries = (files("vptz.assets") / "cameras").iterdir()
    return sorted(entry.name.removesuffix(".toml") for entry in entries)


def load_profile(name: str) -> CameraProfile:
    """Load the built-in profile called `name`, or the TOML file at that path."""
    from pydantic import TypeAdapter, ValidationError

    from vptz.core.validation import format_validation_error

    is_built_in = name in list_profile_names()
    file = files("vptz.assets") / "cameras" / f"{name}.toml" if is_built_in else Path(name)
    if not file.is_file():
        raise InputError(
            f"no camera {name}; choose {', '.join(list_profile_names())} or a TOML file"
        )
    fields = {key.lower(): value for key, value in read_toml(Path(str(file))).items()}
    for key, value in fields.items():  # pydantic would read true as 1
        if isinstance(value, bool) and CameraProfile.__annotations__.get(key) is float:
            raise InputError(f"{name}: {key} must be a number, got {str(value).lower()}")
        if isinstance(value, list) and any(isinstance(item, bool) for item in value):
            raise InputError(f"{name}: {key} must contain numbers, not true or false")
    try:
        profile = TypeAdapter(CameraProfile).validate_python({**fields, "name": name})
    except ValidationError as error:
        cause = format_validation_error(error)
        page = "streaming" if fields.get("timing") == "streaming" else "evaluating"
        raise InputError(f"{name}: {cause}; the keys are in docs/{page}.md") from None
    for timing, keys in TIMING_KEYS.items():
        for key in keys:
            if key in fields and timing != profile.timing:
                raise InputError(
                    f'{name}: {key} = {fields[key]} belongs to timing = "{timing}", but this '
                    f'profile has timing = "{profile.timing}"; remove the key or change timing'
                )
    return profile


def _clamp_value(value: Values, limits: tuple[float, float]) -> Values:
    xp = get_namespace(value)
    return xp.to_float(xp.clip(value, *limits))
