"""The options that `vptz serve`, `vptz drive` and `vptz calibrate` share."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from vptz.core.text_format import format_as_options, sanitize_text

if TYPE_CHECKING:
    from vptz.core.driving.address import CameraAddress

CameraUrl = Annotated[
    str,
    Argument(
        help="onvif://user@host:port, visca://host:port (TCP) or visca+udp://host:port.",
        show_default=False,
    ),
]
StreamUrl = Annotated[
    str | None,
    Option(
        metavar="URL",
        help="The video, as rtsp://user@host:port/path. Required for VISCA.  "
        "[default: the ONVIF camera's own]",
    ),
]
PasswordFile = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="File whose first line is the password.  [default: VPTZ_PASSWORD, or a prompt]",
    ),
]


def read_camera_password(address: "CameraAddress", password_file: Path | None) -> str | None:
    from vptz.core.network.access import read_password

    return read_password(password_file, prompt=bool(address.stream_user) and sys.stdin.isatty())


def print_note(note: str) -> None:
    print(f"vptz: {sanitize_text(format_as_options(note))}", file=sys.stderr, flush=True)
