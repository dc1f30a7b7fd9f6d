"""Command-line options that several commands share."""

from typing import Annotated, Literal

from typer import Argument, Option

from vptz.core.errors import InputError

SOURCE_HELP = "demo, suite, a scenario, a dataset, a video, an image or a directory of frames."


def _validate_timeout(timeout: float) -> float:
    if not timeout > 0:
        raise InputError(f"--timeout must be greater than 0, got {timeout:g}")
    return timeout


Source = Annotated[str, Argument(help=SOURCE_HELP, show_default=False)]
Truth = Annotated[
    str | None,
    Option(metavar="FILE", help="Ground-truth file of a source without a scenario file."),
]
Fps = Annotated[
    float | None,
    Option(help="Frame rate of a source without timestamps, such as a directory of frames."),
]
Hfov = Annotated[
    float | None, Option(metavar="DEGREES", help="Horizontal field of view of flat video.")
]
Fov = Annotated[
    float | None,
    Option(
        metavar="DEGREES",
        help="Vertical field of view.  [default: 90; flat video: the whole frame]",
    ),
]
Size = Annotated[
    str | None,
    Option(
        metavar="WxH", help="View size in pixels.  [default: 640x480; flat video: the frame size]"
    ),
]
Antialias = Annotated[bool, Option("--antialias", help="Supersample each view.")]
ProcessingDelay = Annotated[
    str | None,
    Option(
        metavar="SECONDS",
        help="Processing time charged for each step, or 'measured'.  "
        "[default: measured; flat video: 0]",
    ),
]
CameraProfile = Annotated[
    str | None,
    Option(
        metavar="PROFILE",
        help="Camera profile. Stop-and-go: paper, ideal, conference, dome. Streaming: "
        "ptzoptics-pt20x, sony-evi-d100, ip-dome. Or a TOML file.  [default: paper]",
    ),
]
Timeout = Annotated[
    float,
    Option(metavar="SECONDS", help="Time limit of one tracker call.", callback=_validate_timeout),
]
InProcess = Annotated[
    bool,
    Option(
        "--in-process",
        help="Run trackers in this process, for debuggers and profilers. Disables --timeout.",
    ),
]
CustomMetrics = Annotated[
    list[str] | None,
    Option(
        metavar="[COLUMN=]NAME",
        help="Custom metric: file.py:Name or an installed metric's name. Repeatable.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON instead of text.")]


def parse_processing_delay(text: str | None) -> float | Literal["measured"] | None:
    if text is None:
        return None
    return "measured" if text == "measured" else parse_seconds("--processing-delay", text)


def parse_seconds(option: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} must be seconds, such as 0.125, got {text!r}") from None


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    try:
        width, height = map(int, text.lower().replace("×", "x").split("x"))
    except ValueError:
        raise InputError(f"--size must be WIDTHxHEIGHT, such as 640x480, got {text}") from None
    return width, height
