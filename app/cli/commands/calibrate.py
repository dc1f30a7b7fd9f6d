"""The `vptz calibrate` command."""

import sys
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from vptz.app.cli import camera_options
from vptz.core.errors import InputError

WARNING = (
    "Calibration turns {address} through its whole pan, tilt and zoom range at full speed, for "
    "one to two minutes, and then returns it to its current position."
)


def calibrate_network_camera(
    url: camera_options.CameraUrl,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Camera profile to write.")
    ] = Path("camera.toml"),
    stream: camera_options.StreamUrl = None,
    password_file: camera_options.PasswordFile = None,
    yes: Annotated[bool, Option("--yes", help="Do not ask for confirmation.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing FILE.")] = False,
) -> None:
    """Measure an ONVIF or VISCA camera, and write its profile.

    Moves the camera to measure its speeds, accelerations, latencies, limits and field of view.
    Point it at a textured scene first.
    """
    from vptz.core.calibration.procedure import calibrate_camera
    from vptz.core.calibration.profile_file import format_profile
    from vptz.core.calibration.rig import NOMINAL_PROFILE
    from vptz.core.console import show_progress
    from vptz.core.driving.address import parse_camera_address
    from vptz.core.driving.connection import connect_camera, interrupt_on_termination
    from vptz.core.files import write_atomically

    address = parse_camera_address(url, stream)
    _check_output_file(output, overwrite)
    print(WARNING.format(address=address), file=sys.stderr)
    if not yes and sys.stdin.isatty():
        _confirm_motion()
    password = camera_options.read_camera_password(address, password_file)
    try:
        with (
            interrupt_on_termination(),
            connect_camera(address, password, NOMINAL_PROFILE) as connection,
            show_progress() as on_progress,
        ):
            calibration = calibrate_camera(connection, on_progress)
    except KeyboardInterrupt as interrupt:
        for note in ("interrupted; no profile was written", *getattr(interrupt, "__notes__", ())):
            camera_options.print_note(note)
        raise
    text = format_profile(calibration, str(address))
    print(text)  # first, so that a failure to write loses nothing
    write_atomically(output, text.encode())
    print(f"Wrote {output}. Next: pass it as --camera to vptz drive, evaluate or view.")


def _check_output_file(output: Path, overwrite: bool) -> None:
    if output.is_dir():
        raise InputError(f"{output} is a directory; --output must name a file")
    if output.exists() and not overwrite:
        raise InputError(f"{output} exists; choose another --output, or pass --overwrite")
    output.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=output.parent).close()  # fails before the camera moves


def _confirm_motion() -> None:
    print("Continue? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise Exit(1)
