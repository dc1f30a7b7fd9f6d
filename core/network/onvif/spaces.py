"""ONVIF's coordinate spaces, and their relation to degrees."""

from typing import NamedTuple

from vptz.core.camera.profile import CameraProfile

Range = tuple[float, float]
SIGNED_RANGE, UNSIGNED_RANGE = (-1.0, 1.0), (0.0, 1.0)


class Space(NamedTuple):
    element: str  # its element in PTZSpaces
    uri: str
    ranges: tuple[Range, ...]  # of x, and of y if the space has two dimensions


def _define_space(element: str, name: str, *ranges: Range) -> Space:
    group = "PanTiltSpaces" if "PanTilt" in element else "ZoomSpaces"
    return Space(element, f"http://www.onvif.org/ver10/tptz/{group}/{name}", ranges)


_SQUARE = SIGNED_RANGE, SIGNED_RANGE
PAN_TILT_POSITION = _define_space("AbsolutePanTiltPositionSpace", "PositionGenericSpace", *_SQUARE)
ZOOM_POSITION = _define_space("AbsoluteZoomPositionSpace", "PositionGenericSpace", UNSIGNED_RANGE)
PAN_TILT_TRANSLATION = _define_space(
    "RelativePanTiltTranslationSpace", "TranslationGenericSpace", *_SQUARE
)
FOV_TRANSLATION = _define_space("RelativePanTiltTranslationSpace", "TranslationSpaceFov", *_SQUARE)
ZOOM_TRANSLATION = _define_space(
    "RelativeZoomTranslationSpace", "TranslationGenericSpace", SIGNED_RANGE
)
PAN_TILT_VELOCITY = _define_space(
    "ContinuousPanTiltVelocitySpace", "VelocityGenericSpace", *_SQUARE
)
ZOOM_VELOCITY = _define_space("ContinuousZoomVelocitySpace", "VelocityGenericSpace", SIGNED_RANGE)
PAN_TILT_SPEED = _define_space("PanTiltSpeedSpace", "GenericSpeedSpace", UNSIGNED_RANGE)
ZOOM_SPEED = _define_space("ZoomSpeedSpace", "ZoomGenericSpeedSpace", UNSIGNED_RANGE)
# In the order of the schema.
SPACES = (
    PAN_TILT_POSITION,
    ZOOM_POSITION,
    PAN_TILT_TRANSLATION,
    FOV_TRANSLATION,
    ZOOM_TRANSLATION,
    PAN_TILT_VELOCITY,
    ZOOM_VELOCITY,
    PAN_TILT_SPEED,
    ZOOM_SPEED,
)


def get_pan_limits(profile: CameraProfile) -> Range:
    return profile.pan_limits or (-180.0, 180.0)


def clamp_value(value: float, limits: Range) -> float:
    return float(min(max(value, limits[0]), limits[1]))


def map_range(value: float, source: Range, target: Range) -> float:
    """Map `source` linearly onto `target`, and clamp. An empty `source` maps to the middle."""
    width = source[1] - source[0]
    fraction = (value - source[0]) / width if width else 0.5
    return target[0] + clamp_value(fraction, UNSIGNED_RANGE) * (target[1] - target[0])
