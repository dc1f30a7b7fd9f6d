"""A run's camera and delays: the user's options, and the validated settings that result."""

import math
from dataclasses import dataclass, field
from typing import Literal, Self

from vptz.core.camera.profile import FOV_LIMITS, CameraProfile, load_profile
from vptz.core.errors import InputError
from vptz.core.geometry import Camera, wrap_pan
from vptz.core.limits import MAX_VIEW_SIDE
from vptz.core.projections import Projection
from vptz.core.runtime.component_spec import ComponentSpec

MAX_SEED = 2**31 - 1

ProcessingDelay = float | Literal["measured"]


@dataclass(frozen=True)
class RunSettings:
    profile: CameraProfile
    fov: float = 90.0  # at the start
    width: int = 640
    height: int = 480
    comm_delay: float = 0.0
    processing_delay: ProcessingDelay = "measured"
    centre_on_target: bool = True  # if false, the camera starts at pan 0, tilt 0
    antialias: bool = False
    seed: int = 0


@dataclass(frozen=True)
class RunOptions:
    """The options of every interface. None selects the default for the source's projection."""

    profile: CameraProfile = field(default_factory=lambda: load_profile("paper"))
    fov: float | None = None
    size: tuple[int, int] | None = None
    comm_delay: float = 0.0
    processing_delay: ProcessingDelay | None = None
    antialias: bool = False
    seed: int = 0

    @classmethod
    def from_settings(cls, settings: RunSettings, projection: Projection) -> Self:
        """Values equal to the projection's defaults become None, so they suit other sources."""
        defaults = cls(settings.profile).to_settings(projection)
        size, processing_delay = (settings.width, settings.height), settings.processing_delay
        return cls(
            settings.profile,
            None if settings.fov == defaults.fov else settings.fov,
            None if size == (defaults.width, defaults.height) else size,
            settings.comm_delay,
            None if processing_delay == defaults.processing_delay else processing_delay,
            settings.antialias,
            settings.seed,
        )

    def to_settings(self, projection: Projection, camera_moves: bool = False) -> RunSettings:
        """Validate the options and apply the defaults.

        Flat video defaults to the classic protocol: no processing delay, and a view of the whole
        frame. The camera starts on the target only if it is zoomed in, or if `camera_moves`.
        """
        camera = create_camera(projection, 0, 0, self.fov, self.size)
        min_fov, max_fov = self.profile.fov_limits
        if self.fov is not None and not min_fov <= self.fov <= max_fov:
            raise InputError(
                f"`fov` must be in [{min_fov:g}, {max_fov:g}] for camera {self.profile.name}, "
                f"got {self.fov:g}"
            )
        if not 0 <= self.seed <= MAX_SEED:
            raise InputError(f"`seed` must be in [0, {MAX_SEED}], got {self.seed}")
        processing_delay = self.processing_delay
        if processing_delay is None:
            processing_delay = 0.0 if projection.is_flat else "measured"
        if processing_delay != "measured":
            processing_delay = _validate_delay("processing_delay", processing_delay)
        initial_fov = float(min(max(camera.fov, min_fov), max_fov))
        is_zoomed_in = initial_fov < projection.default_camera.fov
        return RunSettings(
            profile=self.profile,
            fov=initial_fov,
            width=camera.width,
            height=camera.height,
            comm_delay=_validate_delay("comm_delay", self.comm_delay),
            processing_delay=processing_delay,
            centre_on_target=not projection.is_flat or camera_moves or is_zoomed_in,
            antialias=self.antialias,
            seed=self.seed,
        )


def create_camera(
    projection: Projection, pan: float, tilt: float, fov: float | None, size: tuple[int, int] | None
) -> Camera:
    """Validate a user's camera parameters. None selects the projection's default."""
    default = projection.default_camera
    width, height = size or (default.width, default.height)
    if not (1 <= width <= MAX_VIEW_SIDE and 1 <= height <= MAX_VIEW_SIDE):
        raise InputError(f"`size` must be 1 to {MAX_VIEW_SIDE} pixels a side, got {width}x{height}")
    if not (math.isfinite(pan) and -90 <= tilt <= 90):
        raise InputError(f"pan must be finite and tilt in [-90, 90], got {pan:g} and {tilt:g}")
    if fov is not None and not FOV_LIMITS[0] <= fov <= FOV_LIMITS[1]:
        raise InputError(f"`fov` must be in [{FOV_LIMITS[0]:g}, {FOV_LIMITS[1]:g}], got {fov:g}")
    return Camera(wrap_pan(pan), tilt, default.fov if fov is None else fov, width, height)


def check_controller_timing(controller: ComponentSpec | None, profile: CameraProfile) -> None:
    """Raise InputError if `controller` is known to send commands that the camera cannot execute."""
    if controller and controller.needs_streaming and not profile.is_streaming:
        raise InputError(
            f"{controller.label} sends velocity commands, but camera {profile.name} is "
            'stop-and-go; use a streaming camera, such as `camera="ip-dome"`'
        )


def _validate_delay(name: str, delay: object) -> float:
    if not (isinstance(delay, int | float) and 0 <= delay < math.inf):
        raise InputError(f"`{name}` must be a finite number of seconds, at least 0, got {delay}")
    return float(delay) + 0.0  # -0.0 would give another run ID
