from functools import partial
from typing import Annotated

from typer import Argument, Option

from vptz.app.cli import options
from vptz.app.cli.source_options import SourceOptions, add_source_options


@add_source_options
def open_window(
    source: Annotated[str, Argument(help=f"{options.SOURCE_HELP} Or a result directory.")] = "demo",
    tracker: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Tracker to run at launch; repeat to compare."),
    ] = None,
    sequence: Annotated[
        str | None, Option(metavar="NAME", help="Sequence to select.  [default: the first]")
    ] = None,
    controller: Annotated[
        str | None,
        Option(metavar="NAME", help="A name from `vptz trackers`, or file.py:Class."),
    ] = None,
    comm_delay: Annotated[
        float, Option(metavar="SECONDS", help="Communication delay per step.")
    ] = 0.0,
    processing_delay: options.ProcessingDelay = None,
    camera: options.CameraProfile = None,
    fov: options.Fov = None,
    size: options.Size = None,
    timeout: options.Timeout = 60.0,
    *,
    source_options: SourceOptions,
) -> None:
    """Open the window to explore video, debug trackers and annotate."""
    from vptz.app.gui.application import LaunchOptions, build_app
    from vptz.app.gui.shell.main_loop import check_display, run_window
    from vptz.core.camera.profile import load_profile
    from vptz.core.scenario import SourceSpec
    from vptz.core.simulation.settings import RunOptions

    profile = load_profile(camera or "paper")
    processing = options.parse_processing_delay(processing_delay)
    run_options = RunOptions(profile, fov, options.parse_size(size), comm_delay, processing)
    launch_options = LaunchOptions.parse_arguments(tracker or (), controller, sequence, run_options)
    check_display()
    app = build_app()
    app.debugger.timeout = timeout
    origin = SourceSpec(source, **source_options)
    app.open_at_launch(origin, partial(launch_options.apply_options, app.debugger))
    run_window(app)
