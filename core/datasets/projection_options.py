"""Validation of the options that describe a source's projection."""

import math
import reprlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from vptz.core.errors import InputError
from vptz.core.projections.equirectangular import FULL_SPHERE
from vptz.core.projections.fisheye import PITCHES_BY_MOUNT
from vptz.core.projections.panorama import LEVEL
from vptz.core.scenario import SourceSpec
from vptz.core.video.tags import EYES_BY_STEREO

_LENS_OPTIONS = "lens_fov", "lens_centre", "lens_radius"
# The options that apply to each projection, besides `stereo`.
OPTIONS_BY_PROJECTION: dict[str, tuple[str, ...]] = {
    "equirectangular": ("orientation", "coverage"),
    "cubemap": ("orientation",),
    "eac": ("orientation",),
    "fisheye": ("orientation", "mount", *_LENS_OPTIONS),
    "dual-fisheye": ("orientation", *_LENS_OPTIONS),
    "flat": (),
}
PANORAMA_OPTION_NAMES = "orientation", "coverage", "mount", *_LENS_OPTIONS
OPTION_NAMES = "projection", "stereo", *PANORAMA_OPTION_NAMES
# The options that ignore every tag, as version 0.4.0 did.
UNTAGGED_SPHERE: dict[str, Any] = {
    "projection": "equirectangular",
    "orientation": LEVEL,
    "coverage": FULL_SPHERE,
}
UNTAGGED_STEREO: dict[str, Any] = {"stereo": "mono"}
LENS_FOV_RANGE = 30.0, 360.0
MAX_LENS_PIXELS = 100_000
_CHOICES: dict[str, Iterable[str]] = {
    "projection": OPTIONS_BY_PROJECTION,
    "stereo": EYES_BY_STEREO,
    "mount": PITCHES_BY_MOUNT,
}
# The allowed counts of numbers, their range, and their meaning.
_NUMBER_FORMATS = {
    "orientation": ((3,), (-360, 360), "yaw, pitch and roll in degrees"),
    "coverage": ((2, 4), (-360, 540), "a width and a height, or pan and tilt limits, in degrees"),
    "lens_fov": ((1,), LENS_FOV_RANGE, "a number of degrees"),
    "lens_centre": ((2, 4), (0, MAX_LENS_PIXELS), "the x and y of each lens in pixels"),
    "lens_radius": ((1, 2), (1, MAX_LENS_PIXELS), "a radius, or x and y radii, in pixels"),
}


def validate_options(source_spec: SourceSpec) -> SourceSpec:
    """Return a copy with canonical values. Numbers may be given as comma-separated text."""
    options: dict[str, Any] = {}
    for name in OPTION_NAMES:
        if (value := getattr(source_spec, name)) is not None:
            options[name] = (_parse_choice if name in _CHOICES else _parse_numbers)(name, value)
    if "lens_fov" in options:
        (options["lens_fov"],) = options["lens_fov"]
    if "coverage" in options:
        options["coverage"] = validate_coverage(options["coverage"])
    return replace(source_spec, **options)


def validate_coverage(angles: tuple[float, ...]) -> tuple[float, float, float, float]:
    """Return the minimum and maximum pan, then tilt. A width and a height are centred."""
    if len(angles) == 2:
        angles = -angles[0] / 2, angles[0] / 2, -angles[1] / 2, angles[1] / 2
    left, right, bottom, top = angles
    if not (1 <= right - left <= 360 and -90 <= bottom <= top - 1 <= 89):
        raise InputError(
            "`coverage` must span 1 to 360 degrees of pan, and at least 1 degree of tilt within "
            f"[-90, 90], got pan {left:g} to {right:g} and tilt {bottom:g} to {top:g}"
        )
    return left, right, bottom, top


def merge_options(source_spec: SourceSpec, stated: SourceSpec) -> SourceSpec:
    """Complete `source_spec` with the options that a scenario file has `stated`.

    The file decides whether the footage is flat, because its ground truth depends on that.
    """
    projection = source_spec.projection
    names: tuple[str, ...] = PANORAMA_OPTION_NAMES
    if projection is None or "flat" in (projection, stated.projection):
        projection = stated.projection
    elif stated.projection not in (None, projection):
        names = OPTIONS_BY_PROJECTION[projection]
    unset_names = (name for name in ("stereo", *names) if getattr(source_spec, name) is None)
    options = {name: getattr(stated, name) for name in unset_names}
    return replace(source_spec, projection=projection, **options)


def _parse_choice(name: str, value: Any) -> str:
    *others, last = _CHOICES[name]
    if (choice := str(value).strip().lower()) not in _CHOICES[name]:
        raise InputError(f"`{name}` must be {', '.join(others)} or {last}, got {str(value)[:30]}")
    return choice


def _parse_numbers(name: str, value: Any) -> tuple[float, ...]:
    counts, (minimum, maximum), meaning = _NUMBER_FORMATS[name]
    items = value.split(",") if isinstance(value, str) else value
    try:
        items = items if isinstance(items, Iterable) else [items]
        numbers = tuple(math.nan if isinstance(item, bool) else float(item) + 0.0 for item in items)
    except (TypeError, ValueError, OverflowError):
        numbers = ()
    if len(numbers) not in counts or not all(minimum <= number <= maximum for number in numbers):
        raise InputError(
            f"`{name}` must be {meaning}, in [{minimum:g}, {maximum:g}], got {reprlib.repr(value)}"
        )
    return numbers
