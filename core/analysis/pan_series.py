"""The pan of the camera and of its target over time, recovered from stored runs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vptz.core.geometry import wrap_pan
from vptz.core.results.record import RunRecord

MAX_INTERPOLATED_GAP = 1.0  # seconds


class PanSeries(NamedTuple):
    """Arrays with one entry per frame. Pans are unwrapped, and NaN where they are unknown."""

    times: np.ndarray  # seconds since the first frame
    target_pans: np.ndarray
    camera_pans: list[np.ndarray]  # one array per run, which is NaN after the run failed


def compute_pan_series(records: Sequence[RunRecord]) -> PanSeries:
    """All of `records` must have poses, and be runs on the same sequence."""
    poses = [record.poses for record in records if record.poses is not None]
    frames, times = poses[0][:, 0], poses[0][:, 1] - poses[0][0, 1]
    # A run stores the target only on the frames that it processed, so the runs are merged.
    pans_by_frame = {
        step.frame: step.camera.to_direction(*step.score.true_centre)[0]
        for record in records
        for step in record.steps
        if step.score and step.score.true_centre
    }
    for record in records:
        if record.targets is not None:
            pans_by_frame |= dict(record.targets[:, :2].tolist())
    target_pans = np.array([pans_by_frame.get(frame, np.nan) for frame in frames.tolist()])
    target_pans = _interpolate_pans(times, target_pans, initial_pan=poses[0][0, 2])
    camera_pans = []
    for record, run_poses in zip(records, poses, strict=True):
        failed_at = record.metadata.failed_at
        is_controlled = frames <= (np.inf if failed_at is None else failed_at)
        camera_pans.append(np.where(is_controlled, run_poses[:, 2], np.nan))
    return PanSeries(times, target_pans, camera_pans)


def _interpolate_pans(times: np.ndarray, pans: np.ndarray, initial_pan: float) -> np.ndarray:
    """Unwrap `pans`, starting near `initial_pan`, and fill gaps up to MAX_INTERPOLATED_GAP."""
    is_known = ~np.isnan(pans)
    if not is_known.any():
        return pans
    known_times, known_pans = times[is_known], np.unwrap(pans[is_known], period=360)
    known_pans += initial_pan + wrap_pan(known_pans[0] - initial_pan) - known_pans[0]
    bounds = np.concatenate([[-np.inf], known_times, [np.inf]])
    gaps = np.diff(bounds)[np.searchsorted(known_times, times)]
    is_filled = is_known | (gaps <= MAX_INTERPOLATED_GAP)
    return np.where(is_filled, np.interp(times, known_times, known_pans), np.nan)
