"""The `vptz drive` command."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from vptz.app.cli import camera_options, options
from vptz.app.cli.camera_options import print_note
from vptz.core.errors import InputError
from vptz.core.text_format import format_count

if TYPE_CHECKING:
    from vptz.core.driving.session import DriveSession

EXIT_DRIVE_FAILED = 1


def drive_network_camera(
    url: camera_options.CameraUrl,
    tracker: Annotated[
        str, Option(metavar="NAME", help="A name from `vptz trackers`, or file.py:Class.")
    ] = "pursuit",
    controller: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A name from `vptz trackers`, or file.py:Class.  "
            "[default: the tracker's own, or smooth]",
        ),
    ] = None,
    box: Annotated[
        str | None,
        Option(metavar="X,Y,W,H", help="The target in the first frame, in the stream's pixels."),
    ] = None,
    camera: Annotated[
        str | None,
        Option(
            metavar="PROFILE",
            help="The camera's angles, speeds and latencies: a file from `vptz calibrate`, or a "
            "built-in streaming profile.  [default: ip-dome]",
        ),
    ] = None,
    stream: camera_options.StreamUrl = None,
    password_file: camera_options.PasswordFile = None,
    size: Annotated[
        str, Option(metavar="WxH", help="Larger frames are scaled down to fit, for the tracker.")
    ] = "1280x720",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Store the steps and the video here.")
    ] = None,
    duration: Annotated[
        float | None, Option(metavar="SECONDS", help="Stop after this time.  [default: Ctrl-C]")
    ] = None,
    timeout: options.Timeout = 60.0,
    reconnect_timeout: Annotated[
        float, Option(metavar="SECONDS", help="Exit after an interruption of this length.")
    ] = 30.0,
    window: Annotated[
        bool, Option("--window", help="Show the video, and select the target by dragging.")
    ] = False,
) -> None:
    """Steer an ONVIF or VISCA camera with a tracker.

    The motors stop on exit, on an error, and while the video or the tracker is interrupted. A
    VISCA camera keeps moving if vptz is killed. The exit status is 1 if the tracker or the camera
    fails.
    """
    from vptz.core.driving.address import parse_camera_address
    from vptz.core.driving.driver import DriveError
    from vptz.core.driving.session import open_session
    from vptz.driving import create_drive_options
    from vptz.trackers.registry import parse_controller_specs, parse_tracker_specs

    address = parse_camera_address(url, stream)
    if box is None and not window:
        raise InputError("select the target with --box X,Y,W,H, or by dragging in --window")
    drive_options = create_drive_options(
        address,
        parse_tracker_specs(tracker),
        parse_controller_specs(controller) if controller else [],
        box=None if box is None else box.split(","),
        camera=camera,
        size=options.parse_size(size),
        out=out,
        duration=duration,
        timeout=timeout,
        reconnect_timeout=reconnect_timeout,
    )
    if window:
        from vptz.app.gui.driving.window import run_drive_window
        from vptz.app.gui.shell.main_loop import check_display

        check_display()
    password = camera_options.read_camera_password(address, password_file)
    if camera is None:
        print_note("assuming camera ip-dome; for correct angles, pass `vptz calibrate`'s profile")
    if not address.is_onvif:
        print_note("VISCA has no timeout: if vptz is killed or the network fails, motion continues")
    session = None
    try:
        with open_session(drive_options, password, print_note) as session:
            width, height = session.driver.stream_size
            print(f"Driving {address} ({width}x{height}). Ctrl-C stops.", flush=True)
            run_drive_window(session) if window else session.run_loop()
    except DriveError as error:
        print(error.traceback, end="", file=sys.stderr)
        print_note(str(error))
        raise Exit(EXIT_DRIVE_FAILED) from None
    except KeyboardInterrupt:
        if session is None:
            raise
    finally:
        if session:
            _print_summary(session)


def _print_summary(session: "DriveSession") -> None:
    summary = format_count(session.step_count, "step")
    if session.step_count:
        summary += f"; the target was lost in {session.lost_count / session.step_count:.0%}"
    if directory := session.options.output_directory:
        summary += f". The steps and the video are in {directory}"
    print(f"{summary}.")
