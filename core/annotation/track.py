"""One target's annotation. It is immutable, so the undo history is a list of tracks."""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from vptz.core.annotation import interpolation
from vptz.core.ground_truth import TargetSequence, compute_spans
from vptz.core.projections import Projection


class FrameStatus(IntEnum):
    """The origin of a frame's box, or the reason that it has none."""

    UNSET = 0
    ABSENT = 1
    INTERPOLATED = 2
    TRACKED = 3
    KEY = 4
    GAP = 5  # unannotated in the loaded file; only stored, and edited like ABSENT


@dataclass(frozen=True, eq=False)
class AnnotationTrack:
    """Key frames and tracked frames are anchors. Frames between two anchors are interpolated."""

    name: str
    attributes: tuple[str, ...]
    stored_statuses: np.ndarray  # the status of each frame; INTERPOLATED is derived, not stored
    records: np.ndarray  # a row for each anchor
    timestamps: np.ndarray
    projection: Projection
    mask: Path | None = None
    filled_by: tuple[str, ...] = ()  # labels of the trackers that generated the TRACKED boxes

    @classmethod
    def create_empty(
        cls, name: str, timestamps: np.ndarray, projection: Projection
    ) -> "AnnotationTrack":
        stored_statuses = np.zeros(len(timestamps), np.uint8)
        return cls(name, (), stored_statuses, np.empty((0, 4)), timestamps, projection)

    @cached_property
    def anchors(self) -> np.ndarray:
        return np.flatnonzero(np.isin(self.stored_statuses, (FrameStatus.TRACKED, FrameStatus.KEY)))

    @cached_property
    def key_frames(self) -> np.ndarray:
        return np.flatnonzero(self.stored_statuses == FrameStatus.KEY)

    @cached_property
    def statuses(self) -> np.ndarray:
        statuses = self.stored_statuses.copy()
        statuses[statuses == FrameStatus.GAP] = FrameStatus.ABSENT
        if len(self.anchors):
            interior = statuses[self.anchors[0] : self.anchors[-1]]
            interior[interior == FrameStatus.UNSET] = FrameStatus.INTERPOLATED
        return statuses

    @cached_property
    def absent_spans(self) -> np.ndarray:
        """The spans in which the target is absent, without the unannotated gaps."""
        return compute_spans(np.flatnonzero(self.stored_statuses == FrameStatus.ABSENT))

    def list_spans(self, status: FrameStatus) -> np.ndarray:
        """Return the first and last frame of each contiguous span with `status`."""
        return compute_spans(np.flatnonzero(self.statuses == status))

    def find_span(self, frame: int) -> tuple[int, int]:
        spans = self.list_spans(FrameStatus(self.statuses[frame]))
        first, last = spans[spans[:, 1].searchsorted(frame)].tolist()
        return first, last

    def interpolate_records(self, frames: np.ndarray) -> np.ndarray:
        """Return the records at `frames`. Outside the anchors, the nearest anchor's is used."""
        anchors, times = self.anchors, self.timestamps
        previous_anchors = (anchors.searchsorted(frames, "right") - 1).clip(0)
        records = self.records[previous_anchors]
        interior = (frames > anchors[previous_anchors]) & (frames < anchors[-1])
        rows = previous_anchors[interior]
        start, end = times[anchors[rows]], times[anchors[rows + 1]]
        fractions = (times[frames[interior]] - start) / np.maximum(end - start, 1e-12)
        ends = self.records[rows + 1]
        records[interior] = interpolation.interpolate_records(
            records[interior], ends, fractions, self.projection.is_flat
        )
        return records

    def to_sequence(self) -> TargetSequence | None:
        """Return the track as a sequence, or None if it has no boxes."""
        if not len(self.anchors):
            return None
        frames = np.flatnonzero(self.statuses >= FrameStatus.INTERPOLATED)
        records = self.interpolate_records(frames)
        return TargetSequence(
            self.name,
            frames,
            records,
            self.attributes,
            self.projection,
            self.mask,
            self.filled_by,
            self.absent_spans,
        )

    def is_equivalent(self, other: "AnnotationTrack") -> bool:
        return (
            (self.name, self.attributes) == (other.name, other.attributes)
            and self.filled_by == other.filled_by
            and np.array_equal(self.stored_statuses, other.stored_statuses)
            and np.array_equal(self.records, other.records)
        )

    def set_key_frame(self, frame: int, record: Any) -> "AnnotationTrack":
        """Set a key frame. Inside an absent span, this moves the span's nearer end."""
        track = self
        if self.statuses[frame] == FrameStatus.ABSENT:
            first, last = self.find_span(frame)
            cleared_span = (first, frame) if frame - first < last - frame else (frame, last)
            track = self._mark_frames(
                np.arange(cleared_span[0], cleared_span[1] + 1), FrameStatus.UNSET
            )
        records = interpolation.round_records(np.array([record], float), self.projection.is_flat)
        return track._mark_frames(np.array([frame]), FrameStatus.KEY, records)

    def set_tracked_boxes(
        self, frames: np.ndarray, records: np.ndarray, tracker_label: str
    ) -> "AnnotationTrack":
        """Add a tracker's boxes and record its label. Key frames and absences are unchanged."""
        is_writable = ~np.isin(self.statuses[frames], (FrameStatus.KEY, FrameStatus.ABSENT))
        records = interpolation.round_records(records[is_writable], self.projection.is_flat)
        if not len(records):
            return self
        filled_by = tuple(dict.fromkeys([*self.filled_by, tracker_label]))
        return replace(
            self._mark_frames(frames[is_writable], FrameStatus.TRACKED, records),
            filled_by=filled_by,
        )

    def remove_tracked_boxes(self, first: int, last: int) -> "AnnotationTrack":
        frames = np.arange(first, last + 1)
        return self._mark_frames(
            frames[self.stored_statuses[frames] == FrameStatus.TRACKED], FrameStatus.UNSET
        )

    def mark_absent(self, first: int, last: int) -> "AnnotationTrack":
        """Mark a span absent. If it contains anchors, add key frames to keep adjacent boxes."""
        track = self
        if (self.statuses[first : last + 1] >= FrameStatus.TRACKED).any():
            box_frames = np.flatnonzero(self.statuses >= FrameStatus.INTERPOLATED)
            edges = np.r_[box_frames[box_frames < first][-1:], box_frames[box_frames > last][:1]]
            edges = edges[self.statuses[edges] == FrameStatus.INTERPOLATED]
            track = self._mark_frames(edges, FrameStatus.KEY, self.interpolate_records(edges))
        return track._mark_frames(np.arange(first, last + 1), FrameStatus.ABSENT)

    def clear_span(self, first: int, last: int) -> "AnnotationTrack":
        """Remove all marks from `first` to `last`, so that these frames are interpolated."""
        return self._mark_frames(np.arange(first, last + 1), FrameStatus.UNSET)

    def _mark_frames(
        self, frames: np.ndarray, status: FrameStatus, records: np.ndarray | None = None
    ) -> "AnnotationTrack":
        stored_statuses = self.stored_statuses.copy()
        stored_statuses[frames] = status
        is_kept = ~np.isin(self.anchors, frames)
        rows = self.records[is_kept]
        if records is not None:
            rows = np.insert(rows, self.anchors[is_kept].searchsorted(frames), records, axis=0)
        removes_last_tracked = (
            FrameStatus.TRACKED in self.stored_statuses
            and FrameStatus.TRACKED not in stored_statuses
        )
        filled_by = () if removes_last_tracked else self.filled_by
        return replace(self, stored_statuses=stored_statuses, records=rows, filled_by=filled_by)
