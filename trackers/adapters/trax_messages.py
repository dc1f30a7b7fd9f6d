"""Encoding and parsing of TraX protocol messages, versions 1 to 4.

The vot-trax client is not used, because it disconnects when a tracker prints non-ASCII text.
"""

import base64
import math
import re
from typing import NamedTuple

import cv2
import numpy as np

from vptz.core.geometry import Box
from vptz.trackers.common.image_ops import clip_to_image

_ARGUMENT = re.compile(r'"((?:\\.|[^"\\])*)"|((?:\\.|[^\s\\])+)')
_PROPERTY = re.compile(r"([\w.]{1,64})=(.*)", re.DOTALL)
# Uncompressed, because encoding counts as processing time. 19 and 8 disable the PNG filter;
# OpenCV names these constants only since 4.12.
_UNCOMPRESSED_PNG = [cv2.IMWRITE_PNG_COMPRESSION, 0, 19, 8]


class Message(NamedTuple):
    kind: str
    arguments: list[str]
    properties: dict[str, str]

    def get_choices(self, name: str, default: str) -> list[str]:
        return re.findall(r"\w+", self.properties.get(name, "")) or [default]


def parse_message(line: str) -> Message:
    """Parse the text that follows the @@TRAX: prefix."""
    kind, _, rest = line.strip().partition(" ")
    message = Message(kind.lower(), [], {})
    for quoted, bare in _ARGUMENT.findall(rest):
        text = re.sub(r"\\(.)", lambda match: "\n" if match[1] == "n" else match[1], quoted or bare)
        if property_match := _PROPERTY.fullmatch(text):
            message.properties[property_match[1]] = property_match[2]
        else:
            message.arguments.append(text)
    return message


def format_message(kind: str, *arguments: str) -> bytes:
    escaped = (a.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") for a in arguments)
    return " ".join([f"@@TRAX:{kind}", *(f'"{argument}"' for argument in escaped)]).encode() + b"\n"


def encode_png(image: np.ndarray) -> bytes:
    return cv2.imencode(".png", image, _UNCOMPRESSED_PNG)[1].tobytes()


def encode_buffer_image(image: np.ndarray) -> str:
    # The specification has ";base64," here, but the reference library rejects it.
    return f"data:image/png;{base64.b64encode(encode_png(image)).decode()}"


def encode_memory_image(image: np.ndarray) -> str:
    pixels = base64.b64encode(cv2.cvtColor(image, cv2.COLOR_BGR2RGB).tobytes()).decode()
    return f"image:{image.shape[1]};{image.shape[0]};rgb;{pixels}"


def format_region(box: Box, mask: np.ndarray | None, image: np.ndarray, formats: list[str]) -> str:
    """Encode the target in the most precise of the tracker's `formats`."""
    if "mask" in formats and mask is not None and mask.any():
        x, y, w, h = cv2.boundingRect(mask)
        inside = np.r_[False, mask[y : y + h, x : x + w].ravel() > 0, False]
        run_lengths = np.diff(np.flatnonzero(np.diff(inside)), prepend=0)  # off, on, off, ...
        return "mask:" + ",".join(map(str, [x, y, w, h, *run_lengths]))
    if "rectangle" in formats:
        return ",".join(f"{value:.4f}" for value in box)
    if "polygon" in formats:
        return ",".join(f"{value:.4f}" for corner in box.corners for value in corner)
    x, y, w, h = clip_to_image(box, image)
    return f"mask:{x},{y},{w},{h},0,{w * h}"


def parse_bounding_box(text: str) -> Box | None:
    """Return a region's axis-aligned box, or None if it is empty. Raises ValueError."""
    if text.startswith("mask:"):
        return _compute_mask_bounds(*map(int, text.removeprefix("mask:").rstrip(",").split(",")))
    values = [float(value) for value in text.split(",")]
    if len(values) == 1 or any(map(math.isnan, values)):  # one number is a code for "no region"
        return None
    if len(values) == 4:
        return Box(*values)
    if len(values) < 6 or len(values) % 2:
        raise ValueError(f"a region has 1, 4 or an even count of 6 or more values, got {text!r}")
    xs, ys = values[::2], values[1::2]
    return Box(min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))


def _compute_mask_bounds(*numbers: int) -> Box | None:
    x, y, width, _, *run_lengths = numbers
    ends = np.cumsum(run_lengths, dtype=np.int64)
    run_ends = ends[1::2]
    first = ends[::2][: len(run_ends)]
    first, last = first[run_ends > first], run_ends[run_ends > first] - 1
    if width < 1 or not len(first):
        return None
    spans_rows = (first // width < last // width).any()
    left, right = (0, width - 1) if spans_rows else ((first % width).min(), (last % width).max())
    top, bottom = first[0] // width, last[-1] // width
    return Box(*map(float, (x + left, y + top, right - left + 1, bottom - top + 1)))
