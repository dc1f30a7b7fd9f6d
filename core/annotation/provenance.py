"""The status of each frame, stored in scenario.toml as spans: `interpolated = "1-29 31-59"`.

The CSV alone defines the boxes. `absent` adds absences; the other keys affect only later editing.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vptz.core.annotation.track import AnnotationTrack, FrameStatus
from vptz.core.ground_truth import TargetSequence, parse_span_mask

STATUS_BY_KEY = {
    "interpolated": FrameStatus.INTERPOLATED,
    "tracked": FrameStatus.TRACKED,
    "absent": FrameStatus.ABSENT,
}


def format_provenance(track: AnnotationTrack) -> dict[str, str]:
    def format_spans(status: FrameStatus) -> str:
        spans = track.absent_spans if status == FrameStatus.ABSENT else track.list_spans(status)
        return " ".join(f"{a}-{b}" if a < b else f"{a}" for a, b in spans.tolist())

    return {key: format_spans(status) for key, status in STATUS_BY_KEY.items()}


def build_track(
    sequence: TargetSequence, timestamps: np.ndarray, provenance: Mapping[str, Any]
) -> AnnotationTrack:
    """Return a track that reproduces `sequence` exactly, even if `provenance` is stale."""
    frames = sequence.frames
    listed_statuses = _parse_provenance(provenance, len(timestamps))
    statuses = np.zeros(len(timestamps), np.uint8)
    statuses[frames[0] : frames[-1]] = FrameStatus.GAP
    statuses[listed_statuses == FrameStatus.ABSENT] = FrameStatus.ABSENT
    statuses[sequence.absent_frames] = FrameStatus.ABSENT
    anchor_statuses = np.where(
        listed_statuses[frames] == FrameStatus.TRACKED, FrameStatus.TRACKED, FrameStatus.KEY
    )

    def build_without_rows(excluded_rows: np.ndarray) -> AnnotationTrack:
        statuses[frames] = np.where(excluded_rows, FrameStatus.UNSET, anchor_statuses)
        return AnnotationTrack(
            sequence.name,
            sequence.attributes,
            statuses,
            sequence.records[~excluded_rows],
            timestamps,
            sequence.projection,
            sequence.mask,
            sequence.filled_by,
        )

    is_interpolated = listed_statuses[frames] == FrameStatus.INTERPOLATED
    is_interpolated[[0, -1]] = False
    # A segment whose rows differ from the interpolation was edited by hand: keep them as anchors.
    errors = abs(build_without_rows(is_interpolated).interpolate_records(frames) - sequence.records)
    segment_ids = np.cumsum(~is_interpolated)
    edited_segment_ids = segment_ids[(errors > 1e-6).any(axis=1)]
    return build_without_rows(is_interpolated & ~np.isin(segment_ids, edited_segment_ids))


def _parse_provenance(provenance: Mapping[str, Any], frame_count: int) -> np.ndarray:
    statuses = np.zeros(frame_count, np.uint8)
    for key, status in STATUS_BY_KEY.items():
        statuses[parse_span_mask(provenance.get(key), frame_count)] = status
    return statuses
