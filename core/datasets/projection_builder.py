"""Construction of a panorama from options, tags and pixels, in that order of precedence."""

from typing import Any

import numpy as np

from vptz.core.datasets.projection_options import (
    OPTIONS_BY_PROJECTION,
    PANORAMA_OPTION_NAMES,
    validate_coverage,
)
from vptz.core.errors import InputError
from vptz.core.projections import (
    Cubemap,
    DualFisheye,
    EquiAngularCubemap,
    Equirectangular,
    Fisheye,
    LensPanorama,
    Panorama,
    Projection,
)
from vptz.core.projections.cubemap import EAC_PADDING_PIXELS
from vptz.core.projections.equirectangular import FULL_SPHERE
from vptz.core.projections.fisheye import DEFAULT_LENS_FOV
from vptz.core.projections.panorama import LEVEL, invert_angles
from vptz.core.scenario import SourceSpec
from vptz.core.video.frame_source import FrameSource
from vptz.core.video.layout_validation import infer_projection
from vptz.core.video.lens_circles import measure_lens_circles


def build_panorama(
    options: SourceSpec, frame_source: FrameSource, notes: list[str], is_checked: bool = True
) -> Panorama:
    """Build the projection for validated `options`, and append its assumptions to `notes`.

    If `is_checked`, raise ProjectionError for footage that needs a projection option.
    """
    tags, path = frame_source.tags.spherical, frame_source.path
    name = options.projection
    if name in (None, "flat"):
        is_mono = options.stereo == "mono"
        name = infer_projection(frame_source, is_checked and not options.coverage, is_mono)
    for option in PANORAMA_OPTION_NAMES:
        if getattr(options, option) is not None and option not in OPTIONS_BY_PROJECTION[name]:
            users = (key for key, names in OPTIONS_BY_PROJECTION.items() if option in names)
            raise InputError(
                f"{path}: `{option}` does not apply to {name} footage; remove it, or set "
                f"`projection` to {' or '.join(users)}"
            )
    yaw, pitch, roll = options.orientation or invert_angles(tags.pose)
    orientation = yaw, pitch, roll
    if tags.pose != LEVEL and not options.orientation:
        notes.append('the tagged camera pose is levelled; `orientation="0,0,0"` ignores it')
    size = frame_source.width, frame_source.height
    if name == Equirectangular.name:
        if tags.coverage != FULL_SPHERE and not options.coverage:
            notes.append('it is tagged as a partial panorama; `coverage="360,180"` ignores that')
        try:
            coverage = validate_coverage(options.coverage or tags.coverage)
        except InputError as error:
            raise InputError(f"{path} has an invalid crop tag: {error}") from None
        return Equirectangular(orientation, coverage)
    if name in (Cubemap.name, EquiAngularCubemap.name):
        padding = tags.padding if name == Cubemap.name else EAC_PADDING_PIXELS
        if min(size[0] / 3, size[1] / 2) <= 2 * padding + 1:
            raise InputError(
                f"{path}: {size[0]}x{size[1]} is too small for six faces with {padding} pixels of "
                "padding; check `projection` and the file's tags"
            )
        cube_class = Cubemap if name == Cubemap.name else EquiAngularCubemap
        return cube_class(orientation, (padding / size[0], padding / size[1]))
    if options.lens_fov is None:
        notes.append(f"the lens is assumed to cover {DEFAULT_LENS_FOV:g}°; `lens_fov` sets it")
    lens_fov = options.lens_fov or DEFAULT_LENS_FOV
    if name == DualFisheye.name:
        return DualFisheye(orientation, lens_fov, _get_circles(options, frame_source, 2, notes))
    # The cameras that write a fisheye tag face forwards.
    mount = options.mount or ("wall" if tags.projection == Fisheye.name else "ceiling")
    return Fisheye(orientation, lens_fov, _get_circles(options, frame_source, 1, notes), mount)


def _get_circles(
    options: SourceSpec, frame_source: FrameSource, lens_count: int, notes: list[str]
) -> tuple[float, ...]:
    width, height = frame_source.width, frame_source.height
    half_width = width / lens_count / 2
    # As in FFmpeg's v360, a circle fills its part of the frame by default.
    circles = np.array(
        [
            [(2 * index + 1) * half_width, height / 2, half_width, height / 2]
            for index in range(lens_count)
        ]
    )
    is_stated = options.lens_centre and options.lens_radius
    if not is_stated and (measured := measure_lens_circles(frame_source, circles)) is not None:
        circles = measured
        notes.append("the lens circle is detected; `lens_centre` and `lens_radius` set it")
    if options.lens_centre:
        centres = np.reshape(options.lens_centre, (-1, 2))
        if len(centres) < lens_count:  # the second lens is at the same position in its half
            centres = centres + np.array([[0, 0], [2 * half_width, 0]])
        offsets = centres - [
            ((2 * index + 1) * half_width, height / 2) for index in range(len(centres))
        ]
        if len(centres) > lens_count or (abs(offsets) > (half_width, height / 2)).any():
            raise InputError(
                f"{frame_source.path}: `lens_centre` must be one point per lens, from left to "
                f"right, in the {width}x{height} frame, got {options.lens_centre}"
            )
        circles[:, :2] = centres
    if radii := options.lens_radius:
        x_radius = round(radii[0] / frame_source.tags.pixel_aspect, 3)
        circles[:, 2:] = radii if len(radii) == 2 else (x_radius, radii[0])
    return tuple((circles.round(3) / (width, height, width, height)).ravel().tolist())


def list_tagged_options(frame_source: FrameSource, is_flat: bool) -> dict[str, str]:
    """Return each option that a tag sets to other than its default, with the default as text."""
    tags, spherical = frame_source.tags, frame_source.tags.spherical
    is_stereo = tags.stereo_override == "mono" or (tags.eye and not tags.stereo_override)
    options = {"stereo": "mono"} if is_stereo else {}
    if not is_flat and spherical.projection not in (None, Equirectangular.name):
        options["projection"] = Equirectangular.name
    if not is_flat and spherical.pose != LEVEL:
        options["orientation"] = "0,0,0"
    if not is_flat and spherical.coverage != FULL_SPHERE:
        options["coverage"] = "360,180"
    return options


def describe_options(projection: Projection, frame_source: FrameSource) -> dict[str, Any]:
    """Return the options that reproduce `projection`, without those that have no effect."""
    tags, options = frame_source.tags.spherical, dict[str, Any]()
    is_plain = not (tags.projection or frame_source.first_frame_layout)
    if not (is_plain and isinstance(projection, Equirectangular)):
        options["projection"] = projection.name
    if frame_source.tags.eye or frame_source.tags.stereo_override:
        options["stereo"] = frame_source.tags.stereo
    if isinstance(projection, Panorama) and {projection.orientation, tags.pose} != {LEVEL}:
        options["orientation"] = projection.orientation
    if isinstance(projection, Equirectangular) and {projection.coverage, tags.coverage} != {
        FULL_SPHERE
    }:
        options["coverage"] = projection.coverage
    if isinstance(projection, Fisheye):
        options["mount"] = projection.mount
    if isinstance(projection, LensPanorama):
        size = frame_source.width, frame_source.height
        circles = (np.reshape(projection.circles, (-1, 4)) * (*size, *size)).round(3)
        options["lens_fov"] = projection.lens_fov
        options["lens_centre"] = tuple(circles[:, :2].ravel().tolist())
        x_radius, y_radius = circles[0, 2:].tolist()
        is_round = x_radius == round(y_radius / frame_source.tags.pixel_aspect, 3)
        options["lens_radius"] = y_radius if is_round else (x_radius, y_radius)
    return options
