"""The options of every command that opens a source."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, Literal

from typer import Option

from vptz.app.cli import options

SourceOptions = dict[str, Any]  # keyword arguments of SourceSpec


def _create_numbers_option(metavar: str, help_text: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, description=help_text)]


_ANNOTATIONS = {
    "truth": options.Truth,
    "fps": options.Fps,
    "projection": Annotated[
        Literal["equirectangular", "cubemap", "eac", "fisheye", "dual-fisheye", "flat"] | None,
        Option(description="Projection of the footage.  [default: as tagged, or equirectangular]"),
    ],
    "hfov": options.Hfov,
    "stereo": Annotated[
        Literal["top-bottom", "side-by-side", "mono"] | None,
        Option(description="Stereo packing; the left eye is used.  [default: as tagged]"),
    ],
    "orientation": _create_numbers_option(
        "YAW,PITCH,ROLL", "Rotation that levels a panorama, in degrees.  [default: as tagged]"
    ),
    "coverage": _create_numbers_option(
        "WIDTH,HEIGHT", "Extent of a partial panorama, in degrees.  [default: as tagged]"
    ),
    "lens_fov": Annotated[
        float | None,
        Option(metavar="DEGREES", description="Field of view of a fisheye lens.  [default: 180]"),
    ],
    "mount": Annotated[
        Literal["ceiling", "wall", "floor"] | None,
        Option(description="Mounting of a single fisheye.  [default: ceiling]"),
    ],
    "lens_centre": _create_numbers_option(
        "X,Y", "Centre of each lens circle, in pixels.  [default: detected]"
    ),
    "lens_radius": _create_numbers_option(
        "PIXELS", "Radius of a lens circle.  [default: detected]"
    ),
}


def add_source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `source_options` of `command` by an option for each of its keys."""

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        source_options = {name: arguments.pop(name) for name in _ANNOTATIONS}
        source_options["ground_truth"] = source_options.pop("truth")
        command(**arguments, source_options=source_options)

    parameters = dict(inspect.signature(command).parameters)
    del parameters["source_options"]
    for name, annotation in _ANNOTATIONS.items():
        parameters[name] = inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
        )
    run_command.__annotations__ = {name: value.annotation for name, value in parameters.items()}
    run_command.__dict__["__signature__"] = inspect.Signature(list(parameters.values()))
    return run_command
