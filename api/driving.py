"""The Python equivalent of `vptz drive`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from vptz import arguments
from vptz.components import create_component_specs
from vptz.core.camera.profile import load_profile
from vptz.core.driving.address import CameraAddress, parse_camera_address
from vptz.core.driving.connection import TerminationInterrupt
from vptz.core.driving.driver import DriveError
from vptz.core.driving.recorder import build_step_row
from vptz.core.driving.session import DriveOptions, open_session
from vptz.core.errors import InputError
from vptz.core.geometry import Box
from vptz.core.network.access import read_password
from vptz.core.runtime.component_spec import ComponentSpec, PipelineSpec
from vptz.core.runtime.tracker_runtime import DEFAULT_TIMEOUT
from vptz.core.text_format import sanitize_text
from vptz.trackers.registry import get_default_pipeline, parse_controller_specs, parse_tracker_specs


def drive(
    url: str,
    tracker: Any,
    box: Sequence[float],
    *,
    controller: Any = None,
    camera: arguments.PathLike | None = None,
    stream: str | None = None,
    password: str | None = None,
    password_file: arguments.PathLike | None = None,
    size: tuple[int, int] = (1280, 720),
    out: arguments.PathLike | None = None,
    duration: float | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    reconnect_timeout: float = 30.0,
) -> list[dict[str, Any]]:
    """Steer an ONVIF or VISCA camera with a tracker, until `duration` or Ctrl-C.

    Args:
        url: "onvif://user@host:port", "visca://host:port" or "visca+udp://host:port".
        tracker: A name as on the command line, a class, a factory function, or an instance.
        box: The target's (x, y, w, h) in the first frame, in the stream's pixels.
        controller: A controller, in the same forms. Default: the tracker's own, or "smooth".
        camera: A profile from `vptz calibrate`, or a built-in streaming one. Default: "ip-dome".
        stream: The RTSP URL of the video. Required for VISCA. Default: the ONVIF camera's own.
        password: The password of the user in `url` or `stream`. Default: that of `password_file`.
        password_file: A file whose first line is the password. Default: VPTZ_PASSWORD is used.
        size: The largest (width, height) of a view. Larger frames are scaled down to fit.
        out: A directory for the steps and the video. Default: nothing is stored.
        duration: The seconds after which it stops. Default: no limit.
        timeout: The time limit of one tracker call, in seconds.
        reconnect_timeout: The longest interruption of the video or the motors, in seconds.

    Returns:
        One dict per step, with the columns of steps.csv.

    Raises:
        InputError: If an argument is invalid, or the camera or the tracker fails. The motors are
            stopped first.
    """
    address = parse_camera_address(url, stream)
    if box is None:
        raise InputError("`box` must be the target's (x, y, w, h), got None")
    if password is None:
        password = read_password(Path(password_file) if password_file else None, prompt=False)
    with (
        create_component_specs(tracker, parse_tracker_specs, False) as trackers,
        create_component_specs(controller, parse_controller_specs, False) as controllers,
    ):
        options = create_drive_options(
            address,
            trackers,
            controllers,
            box,
            camera,
            size,
            out,
            duration,
            timeout,
            reconnect_timeout,
        )
    rows: list[dict[str, Any]] = []
    try:
        with open_session(options, password, _print_note) as session:
            session.on_step = lambda step: rows.append(build_step_row(step))
            session.run_loop()
    except TerminationInterrupt as interrupt:
        raise SystemExit(128 + interrupt.args[0]) from None
    except KeyboardInterrupt:
        if not rows:
            raise
    except DriveError as error:
        print(error.traceback, end="", file=sys.stderr)
        raise
    return rows


def create_drive_options(
    address: CameraAddress,
    trackers: list[ComponentSpec],
    controllers: list[ComponentSpec],
    box: Any,
    camera: arguments.PathLike | None,
    size: Any,
    out: arguments.PathLike | None,
    duration: float | None,
    timeout: float,
    reconnect_timeout: float,
) -> DriveOptions:
    """Validate the arguments of `drive`, which the command shares."""
    if len(trackers) != 1 or len(controllers) > 1:
        raise InputError("a camera takes one tracker and one controller; remove the other values")
    if box is not None:
        values = [arguments.to_float("box", value) for value in arguments.to_list(box)]
        if len(values) != 4:
            raise InputError(f"`box` must have 4 numbers (x, y, w, h), got {len(values)}")
        box = Box(*values)
    if not (max_size := arguments.to_view_size(size)):
        raise InputError("`size` must be (width, height), such as (640, 480), got None")
    if controllers:
        pipeline = PipelineSpec(trackers[0], controllers[0])
    else:
        pipeline = get_default_pipeline(trackers[0], flat=False, is_streaming=True)
    return DriveOptions(
        address,
        pipeline,
        load_profile(os.fspath(camera or "ip-dome")),
        box,
        max_size,
        None if out is None else Path(out),
        arguments.to_optional_float("duration", duration),
        arguments.to_float("timeout", timeout),
        arguments.to_float("reconnect_timeout", reconnect_timeout),
    )


def _print_note(note: str) -> None:
    print(f"vptz: {sanitize_text(note)}", file=sys.stderr)
