"""The `vptz render` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from vptz.app.cli import options
from vptz.app.cli.source_options import SourceOptions, add_source_options
from vptz.core.errors import InputError

DEFAULT_OUTPUT = Path("view.png")
GREYSCALE_SUFFIXES = ".pbm", ".pgm"


@add_source_options
def render_view(
    source: options.Source,
    frame: Annotated[int, Option(help="Frame index, from 0.")] = 0,
    pan: Annotated[float, Option(help="Degrees to the right of the frame's centre.")] = 0.0,
    tilt: Annotated[float, Option(help="Degrees above the horizon.")] = 0.0,
    fov: options.Fov = None,
    size: options.Size = None,
    output: Annotated[Path, Option("--output", "-o", help="Output image file.")] = DEFAULT_OUTPUT,
    scenario: Annotated[
        str | None, Option(help="Scenario to render, if SOURCE contains several.")
    ] = None,
    antialias: options.Antialias = False,
    *,
    source_options: SourceOptions,
) -> None:
    """Render one view to an image file."""
    import cv2

    from vptz.core.console import open_with_progress
    from vptz.core.files import write_atomically
    from vptz.core.interfaces import ViewRequest
    from vptz.core.rendering.view_source import open_view_source
    from vptz.core.scenario import SourceSpec
    from vptz.core.simulation.settings import create_camera

    if output.suffix.lower() in GREYSCALE_SUFFIXES or not cv2.haveImageWriter(
        f"view{output.suffix}"
    ):
        raise InputError(
            f"--output must be a colour image file, such as .png or .jpg, got {output}"
        )
    collection = open_with_progress(SourceSpec(source, **source_options))
    selected_scenario = collection.select_scenario(scenario)
    if output.exists() and output.samefile(selected_scenario.frame_source.path):
        raise InputError(f"{output} is the source itself; choose another --output")
    camera = create_camera(selected_scenario.projection, pan, tilt, fov, options.parse_size(size))
    with open_view_source(selected_scenario) as view_source:
        image = view_source.render_view(ViewRequest(frame, camera, antialias))
    output.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(output, cv2.imencode(output.suffix, image)[1].tobytes())
