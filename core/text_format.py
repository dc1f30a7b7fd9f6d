"""Plain-text formatting. It has no slow imports, so every command can use it."""

import re
from collections.abc import Sequence

# Parameters that messages name, and whose command-line option has the same name.
_OPTION_NAMES = (
    "coverage|lens_centre|lens_fov|lens_radius|mount|orientation|stereo|"
    "attribute|camera|comm_delay|controller|fov|fps|fresh|hfov|in_process|jobs|memory|out|"
    "processing_delay|projection|protocol|repeat|reuse|scheduler|seed|sequence|size|timeout|"
    "tracker|truth|discovery|host|label|stream_fps|warmup|onvif_port|rtsp_port|visca_port|"
    "visca_udp_port|box|duration|password_file|reconnect_timeout|stream|"
    "allow_unannotated|people|poses"
)
_PARAMETER_PATTERN = re.compile(rf'`({_OPTION_NAMES})(?:=True|="?([^`"]+)"?)?`')


def sanitize_text(text: str) -> str:
    """Replace control characters, so that a name from a file cannot control the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def format_as_options(message: str) -> str:
    """Write the parameters in `message` as options: `projection="flat"` as --projection flat."""

    def format_option(match: re.Match) -> str:
        return " ".join(filter(None, [f"--{match[1].replace('_', '-')}", match[2]]))

    return _PARAMETER_PATTERN.sub(format_option, message)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def align_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return one line per row, with left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
