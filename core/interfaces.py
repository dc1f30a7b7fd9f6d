"""The interfaces between the simulator and trackers or controllers."""

import math
import reprlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from vptz.core.errors import InputError
from vptz.core.geometry import Box, Camera, Point

MAX_LAYER_COUNT = 32  # of texts, of images and of box sets, in one step
MAX_BOX_COUNT = 500  # in one set
MAX_LABEL_LENGTH, MAX_TEXT_LENGTH = 60, 1000  # characters
MAX_IMAGE_SIDE = 256  # pixels


@dataclass(frozen=True)
class Velocity:
    """A velocity command for a streaming camera. It stays in force until the next command.

    Args:
        pan_rate: Degrees per second; positive is to the right.
        tilt_rate: Degrees per second; positive is up.
        zoom_rate: -d ln(fov)/dt, per second; positive zooms in.
    """

    pan_rate: float
    tilt_rate: float
    zoom_rate: float = 0.0


PoseCommand = tuple[float, ...]  # (pan, tilt) or (pan, tilt, fov)
Command = PoseCommand | Velocity


@dataclass
class DebugLayers:
    """Named layers that a tracker publishes for the debugger, in the view's pixels.

    Without a debugger it is false and stores nothing: guard costly work with `if view.debug:`.
    A step keeps its first 32 texts, images and sets of labelled boxes.
    """

    enabled: bool = False
    heatmaps: dict[str, tuple[np.ndarray, Box | None]] = field(default_factory=dict)
    boxes: dict[str, Box] = field(default_factory=dict)
    point_sets: dict[str, list[Point]] = field(default_factory=dict)
    numbers: dict[str, float] = field(default_factory=dict)
    box_sets: dict[str, list[tuple[Box, str]]] = field(default_factory=dict)
    texts: dict[str, tuple[str, Point | None]] = field(default_factory=dict)
    images: dict[str, np.ndarray] = field(default_factory=dict)  # BGR, uint8

    def __bool__(self) -> bool:
        return self.enabled

    def heatmap(self, name: str, values: np.ndarray, box: Sequence[float] | None = None) -> None:
        """Publish a 2-D array, scaled to `box` or else to the whole view."""
        if self.enabled:
            region = None if box is None else Box(*map(float, box))
            self.heatmaps[str(name)] = np.array(values, np.float32, ndmin=2), region

    def box(self, name: str, box: Sequence[float], label: object = None) -> None:
        """Publish a box (x, y, w, h), with `label` drawn on it."""
        if label is not None:
            self.labelled_boxes(name, [box], [label])
        elif self.enabled:
            self.boxes[str(name)] = Box(*_parse_numbers(name, "box", box, 4))

    def labelled_boxes(
        self, name: str, boxes: Iterable[Sequence[float]], labels: Iterable[object] | None = None
    ) -> None:
        """Publish up to 500 boxes (x, y, w, h), such as detections, as one layer.

        `labels` has one entry per box, which is shown as text of up to 60 characters.
        """
        if not self._can_store(self.box_sets, name):
            return
        boxes = list(boxes)
        labels = [""] * len(boxes) if labels is None else list(labels)
        if len(labels) != len(boxes):
            raise InputError(
                f"debug layer {name!r} has {len(boxes)} boxes and {len(labels)} labels; "
                "pass one label per box"
            )
        self.box_sets[str(name)] = [
            (Box(*_parse_numbers(name, "box", box, 4)), _format_text(label, MAX_LABEL_LENGTH))
            for box, label in zip(boxes[:MAX_BOX_COUNT], labels, strict=False)
        ]

    def text(self, name: str, text: object, position: Sequence[float] | None = None) -> None:
        """Publish up to 1,000 characters, drawn at `position` (x, y) or else in a corner."""
        if self._can_store(self.texts, name):
            x, y = (0, 0) if position is None else _parse_numbers(name, "position", position, 2)
            point = None if position is None else (x, y)
            self.texts[str(name)] = _format_text(text, MAX_TEXT_LENGTH), point

    def image(self, name: str, image: np.ndarray, box: Sequence[float] | None = None) -> None:
        """Publish a grey or BGR image, such as a template, or its crop to `box` (x, y, w, h).

        Values that are not uint8 are scaled from their minimum to their maximum. An image is
        subsampled to at most 256 pixels a side, and an empty one is ignored.
        """
        if not self._can_store(self.images, name):
            return
        pixels = np.asarray(image)
        is_image = pixels.ndim > 1 and pixels.shape[2:] in ((), (1,), (3,))
        if not is_image or pixels.dtype.kind not in "biuf":
            raise InputError(
                f"debug layer {name!r}: image must be numbers of shape (height, width) or "
                f"(height, width, 3), got {pixels.dtype} of shape {pixels.shape}"
            )
        if box is not None:
            x, y, w, h = _parse_numbers(name, "box", box, 4)
            edges = np.nan_to_num([x, y, x + w, y + h]).clip(0, max(pixels.shape))
            left, top, right, bottom = edges.round().astype(int)
            pixels = pixels[top:bottom, left:right]
        if pixels.size:
            self.images[str(name)] = _convert_to_thumbnail(pixels)

    def points(self, name: str, points: Iterable[Sequence[float]]) -> None:
        """Publish a set of (x, y) points."""
        if self.enabled:
            self.point_sets[str(name)] = [(float(x), float(y)) for x, y in points]

    def number(self, name: str, value: float) -> None:
        """Publish a scalar, which the debugger can plot."""
        if self.enabled:
            self.numbers[str(name)] = float(value)

    def _can_store(self, layers: dict, name: str) -> bool:
        return self.enabled and (len(layers) < MAX_LAYER_COUNT or str(name) in layers)


def _parse_numbers(layer: str, parameter: str, values: Sequence[float], count: int) -> list[float]:
    with suppress(TypeError, ValueError):
        if len(numbers := [float(value) for value in values]) == count:
            return numbers
    value_text = " ".join(reprlib.repr(values).split())
    raise InputError(
        f"debug layer {layer!r}: {parameter} must be {count} numbers, got {value_text}"
    )


def _format_text(value: object, max_length: int) -> str:
    """Replace control characters and surrogates, which the window cannot draw."""
    text = f"{value:.3g}" if isinstance(value, float | np.floating) else str(value)
    text = text if len(text) <= max_length else f"{text[: max_length - 1]}…"
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def _convert_to_thumbnail(pixels: np.ndarray) -> np.ndarray:
    """Return a BGR uint8 copy whose sides are at most MAX_IMAGE_SIDE."""
    stride = math.ceil(max(pixels.shape[:2]) / MAX_IMAGE_SIDE)
    pixels = np.atleast_3d(pixels[::stride, ::stride])
    if pixels.dtype != np.uint8:
        values = np.ma.masked_invalid(pixels.astype(float))
        pixels = ((values - values.min()) / (values.max() - values.min()) * 255).filled(0).round()
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3)).astype(np.uint8, order="C")


@dataclass
class View:
    """One image from the virtual camera. It has no reference to the ground truth."""

    image: np.ndarray  # height x width x 3, BGR, uint8; the tracker may keep or change it
    time: float  # the frame's timestamp, in seconds
    camera: Camera
    mask: np.ndarray | None = None  # height x width, 255 on the target; in `start` only
    debug: DebugLayers = field(default_factory=DebugLayers)


class ViewRequest(NamedTuple):
    """Everything that determines a view's pixels, for a given source."""

    frame: int
    camera: Camera
    antialias: bool = False
    exposure_cameras: tuple[Camera, ...] = ()  # for motion blur: the view is their mean


class TrackerOutput(NamedTuple):
    """The result of one call to a tracker and its controller."""

    box: Box | None  # None when the target is lost
    command: Command | None = None
    processing_time: float = 0.0  # measured seconds, even if a fixed delay is charged
    confidence: float = 1.0


class Tracker(Protocol):
    """Finds the target in each view. A tracker need not inherit from this class."""

    def start(self, view: View, box: Box) -> None:
        """Initialise from the first view and the target's box in it."""

    def update(self, view: View) -> Sequence[float] | None:
        """Return the target's (x, y, w, h), or None when it is lost."""


class Controller(Protocol):
    """Decides where the camera goes next. A controller need not inherit from this class."""

    def start(self, view: View, box: Box) -> None:
        """Initialise from the first view and the target's box in it."""

    def steer(self, view: View, box: Box | None, confidence: float) -> Command | None:
        """Return (pan, tilt), (pan, tilt, fov), a Velocity, or None to keep the last command.

        `box` is None when the target is lost. A Velocity needs a streaming camera.
        """
