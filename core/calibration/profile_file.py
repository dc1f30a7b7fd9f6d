"""Writes a calibration as a camera profile."""

import math
from datetime import date

import tomlkit

from vptz.core.calibration.procedure import Calibration
from vptz.core.text_format import sanitize_text

# The number of decimals, and the comment.
_KEY_FORMATS = {
    "pan_speed": (1, "deg/s"),
    "tilt_speed": (1, "deg/s"),
    "pan_acceleration": (0, "deg/s^2"),
    "tilt_acceleration": (0, "deg/s^2"),
    "pan_limits": (1, "deg"),
    "tilt_limits": (1, "deg"),
    "fov_limits": (2, "deg, vertical"),
    "zoom_time": (2, "s, from one end of fov_limits to the other"),
    "video_latency": (3, "s, from a reported position to its image"),
    "command_latency": (3, "s, from a command to the start of its motion"),
    "pan_speed_steps": (1, "deg/s, of each VISCA speed; most are interpolated"),
    "tilt_speed_steps": (1, "deg/s"),
}


def format_profile(calibration: Calibration, camera_name: str) -> str:
    document = tomlkit.document()
    heading = f"Measured by `vptz calibrate` on {camera_name}, {date.today().isoformat()}."
    for line in (heading, *(f"Note: {note}." for note in calibration.notes)):
        document.add(tomlkit.comment(sanitize_text(line)))
    document.add("timing", tomlkit.item("streaming"))
    for key, (decimals, comment) in _KEY_FORMATS.items():
        value = getattr(calibration.profile, key)
        if value == ():
            continue
        if value is None:
            document.add(tomlkit.comment(f"No {key}: the pan is endless."))
            continue
        if value == math.inf:
            comment = "too high to measure"
        is_pair = isinstance(value, tuple)
        rounded = (
            [round(number, decimals) for number in value] if is_pair else round(value, decimals)
        )
        document.add(key, tomlkit.item(rounded).comment(comment))
    return tomlkit.dumps(document)
