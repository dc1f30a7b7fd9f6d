"""The frames of a scenario that can be exported, their labels, and their split."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vptz.core.geometry import Camera
from vptz.core.ground_truth import TargetSequence, compute_spans
from vptz.core.interfaces import ViewRequest
from vptz.core.scenario import Scenario
from vptz.core.view_export.target_boxes import TargetBox, project_target

TRAIN, VALIDATION = "train", "val"
SPLIT_GAP_SECONDS = 1.0
MAX_GAP_SHARE = 0.1  # of a short clip
MIN_LABEL_SIDE = 1.0  # pixels
BLUR_SAMPLE_SPACING = 1.5  # pixels
MAX_BLUR_SAMPLES = 32


class LabelledFrames:
    """A frame is complete if each target has a box in it or is absent from it."""

    def __init__(self, scenario: Scenario, sequences: Sequence[TargetSequence]) -> None:
        self.scenario, self.sequences = scenario, sequences
        self._ranges = np.array([(s.first_frame, s.last_frame) for s in sequences])
        box_counts = self._count_spans([compute_spans(s.frames) for s in sequences])
        absent_counts = self._count_spans([sequence.absent_spans for sequence in sequences])
        self.has_target = box_counts > 0
        self.is_complete = box_counts + absent_counts == len(sequences)

    def list_present_sequences(self, frame: int) -> list[TargetSequence]:
        indices = np.flatnonzero((self._ranges[:, 0] <= frame) & (frame <= self._ranges[:, 1]))
        sequences = (self.sequences[index] for index in indices.tolist())
        return [s for s in sequences if s.frames[s.frames.searchsorted(frame)] == frame]

    def compute_labels(self, frame: int, camera: Camera) -> tuple[TargetBox, ...] | None:
        """Return the targets in view, or None if one of them is too close to have a box."""
        labels = []
        for sequence in self.list_present_sequences(frame):
            if not sequence.projection.is_flat:
                record = sequence.records[sequence.frames.searchsorted(frame)].tolist()
                if _is_outside_frustum(camera, *record):
                    continue
            target = project_target(sequence, frame, camera)
            if target.status == "in-view" and not target.clipped_box:
                return None
            if target.clipped_box and min(target.clipped_box[2:]) >= MIN_LABEL_SIDE:
                labels.append(target)
        return tuple(labels)

    def split_frames(self, frames: np.ndarray, validation_share: float) -> dict[str, np.ndarray]:
        """Validate on the last of the increasing `frames`, and drop those just before them."""
        if not validation_share or len(frames) < 2:
            return {TRAIN: frames, VALIDATION: frames[:0]}
        times = self.scenario.frame_source.timestamps[frames]
        start = int(np.clip(round(len(frames) * (1 - validation_share)), 1, len(frames) - 1))
        gap = min(SPLIT_GAP_SECONDS, MAX_GAP_SHARE * (times[-1] - times[0]))
        stop = max(times[:start].searchsorted(times[start] - gap, "right"), 1)
        return {TRAIN: frames[:stop], VALIDATION: frames[start:]}

    def _count_spans(self, span_arrays: list[np.ndarray]) -> np.ndarray:
        """Return, for each frame, the number of spans that include it."""
        spans, length = np.vstack(span_arrays), len(self.scenario.frame_source.timestamps) + 1
        starts, stops = (np.bincount(edges, minlength=length) for edges in np.add(spans, (0, 1)).T)
        return (starts - stops).cumsum()[:-1]


def _is_outside_frustum(
    camera: Camera, pan: float, tilt: float, width: float, height: float
) -> bool:
    """Whether a cone around the target is beyond one side of the view. Cheaper than its box."""
    pan, tilt = math.radians(pan), math.radians(tilt)
    x, y, z = math.cos(tilt) * math.sin(pan), math.sin(tilt), math.cos(tilt) * math.cos(pan)
    right, up, forward = [a * x + b * y + c * z for a, b, c in camera.axes]
    radius = math.radians(width + height) / 2
    return radius < 1 and any(
        abs(offset) * camera.focal - forward * side > radius * math.hypot(camera.focal, side)
        for offset, side in zip((right, up), camera.centre, strict=True)
    )


class MotionBlur(NamedTuple):
    length: float = 0.0  # pixels that the view moves during the exposure
    angle: float = 0.0  # degrees counterclockwise from the right


@dataclass(frozen=True, slots=True)
class PlannedView:
    scenario_index: int
    split: str
    frame: int
    camera: Camera  # at the middle of the exposure
    blur: MotionBlur
    labels: tuple[TargetBox, ...]

    def create_request(self, antialias: bool) -> ViewRequest:
        camera, (length, angle) = self.camera, self.blur
        if not length:
            return ViewRequest(self.frame, camera, antialias)
        sample_count = min(math.ceil(length / BLUR_SAMPLE_SPACING) + 1, MAX_BLUR_SAMPLES)
        arc, angle = math.degrees(length / camera.focal), math.radians(angle)
        pan_arc = arc * math.cos(angle) / max(math.cos(math.radians(camera.tilt)), 0.2)
        exposure_cameras = tuple(
            Camera(
                camera.pan + fraction * pan_arc,
                camera.tilt + fraction * arc * math.sin(angle),
                camera.fov,
                camera.width,
                camera.height,
            )
            for fraction in ((np.arange(sample_count) + 0.5) / sample_count - 0.5).tolist()
        )
        return ViewRequest(self.frame, camera, antialias, exposure_cameras)
