"""The ground truth of one target."""

import hashlib
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from vptz.core.geometry import Camera, Target
from vptz.core.projections import EQUIRECTANGULAR, Projection

# The difficulty attributes of Chen et al. (2015), by code. A sequence may also have other codes.
ATTRIBUTE_NAMES = {
    "MB": "motion blur",
    "SC": "scale change",
    "OPR": "out-of-plane rotation",
    "FM": "fast motion",
    "CB": "cluttered background",
    "IV": "illumination variation",
    "LR": "low resolution",
    "OCC": "occlusion",
    "DIS": "distractors",
    "AO": "articulated object",
}
# Spans are sorted, disjoint rows of (first, last) frame index, both inclusive.
NO_SPANS = np.empty((0, 2), np.int64)
SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
SPAN_LIST = re.compile(rf"(?:{SPAN.pattern}(?: +|$))*")


@dataclass(frozen=True, eq=False)
class TargetSequence:
    """One target's ground truth.

    `frames` holds increasing frame indices, and `records` has a row for each, whose meaning the
    `projection` defines. In any other frame, the target is absent (known not to be visible) if
    `absent_spans` includes the frame, and unannotated otherwise.
    """

    name: str
    frames: np.ndarray
    records: np.ndarray
    attributes: tuple[str, ...] = ()
    projection: Projection = EQUIRECTANGULAR
    mask: Path | None = None  # a file with the target's shape within its first box
    filled_by: tuple[str, ...] = ()  # labels of the trackers that generated some of the records
    absent_spans: np.ndarray = field(default_factory=NO_SPANS.copy)
    category: str = ""  # the object class, if the ground truth names one

    @property
    def absent_frames(self) -> np.ndarray:
        """The increasing indices of the frames in which the target is absent."""
        return expand_spans(self.absent_spans)

    def is_absent(self, frame: int) -> bool:
        """Whether the ground truth states that the target is not visible in `frame`."""
        index = int(self.absent_spans[:, 1].searchsorted(frame))
        return index < len(self.absent_spans) and bool(self.absent_spans[index, 0] <= frame)

    def add_absent_frames(self, frames: np.ndarray) -> "TargetSequence":
        """Return a copy in which the target is also absent in those `frames` that have no box."""
        absent_frames = np.setdiff1d(np.union1d(self.absent_frames, frames), self.frames)
        return replace(self, absent_spans=compute_spans(absent_frames))

    @property
    def first_frame(self) -> int:
        return int(self.frames[0])

    @property
    def last_frame(self) -> int:
        return int(self.frames[-1])

    def get_target(self, frame: int) -> Target | None:
        """Return the target in that frame, or None if the frame has no annotation."""
        index = int(self.frames.searchsorted(frame))
        if index == len(self.frames) or self.frames[index] != frame:
            return None
        return self.get_target_by_index(index)

    def get_target_by_index(self, index: int) -> Target:
        return self.projection.create_target(self.records[index].tolist())

    def compute_fingerprint(self) -> str:
        """Hash what determines a run. Absence does not: a frame without a box is not scored."""
        digest = hashlib.sha256(self.frames.astype("<i8").tobytes())
        digest.update(self.records.astype("<f8").tobytes())
        digest.update(_encode_camera(self.projection.flat_camera).encode())
        digest.update(self.mask.read_bytes() if self.mask else b"")
        return digest.hexdigest()


def compute_spans(frames: np.ndarray) -> np.ndarray:
    """Return the spans of the increasing indices in `frames`."""
    if not len(frames):
        return NO_SPANS
    breaks = np.flatnonzero(np.diff(frames) > 1)
    edges = frames[np.r_[0, breaks + 1]], frames[np.r_[breaks, -1]]
    return np.column_stack(edges).astype(np.int64)


def expand_spans(spans: np.ndarray) -> np.ndarray:
    """Return every frame index in `spans`."""
    lengths = spans[:, 1] - spans[:, 0] + 1
    return np.repeat(spans[:, 1] + 1 - lengths.cumsum(), lengths) + np.arange(lengths.sum())


def is_span_list(value: Any) -> bool:
    """Whether `value` is a string like "1-29 31 40-59"."""
    return isinstance(value, str) and bool(SPAN_LIST.fullmatch(value))


def parse_span_mask(value: Any, frame_count: int) -> np.ndarray:
    """Return a boolean for each frame: whether `value` is a span list that includes it."""
    mask = np.zeros(frame_count, bool)
    for first, last in SPAN.findall(value) if is_span_list(value) else ():
        mask[int(first) : int(last or first) + 1] = True
    return mask


def _encode_camera(camera: Camera | None) -> str:
    """Stored fingerprints depend on this exact text."""
    if camera is None:
        return "None"
    pose = f"pan={camera.pan!r}, tilt={camera.tilt!r}, fov={camera.fov!r}"
    return f"Camera({pose}, width={camera.width!r}, height={camera.height!r})"
