"""A fixed-size summary of a run's steps, so that memory does not grow with the run's length."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from vptz.core.analysis.failure import LossCause, find_first_loss, reclassify_loss
from vptz.core.interfaces import TrackerOutput
from vptz.core.metrics import SUCCESS_OVERLAP, compute_precision_curve, compute_success_curve
from vptz.core.results.record import RunRecord
from vptz.core.simulation.episode import Step
from vptz.core.simulation.identity import IdentitySwitch

MAX_TIMELINE_BINS = 100


class OverlapTimeline(NamedTuple):
    """Overlap from the first frame to the last, in at most MAX_TIMELINE_BINS bins."""

    scored: np.ndarray
    overlap: np.ndarray
    out_of_view: np.ndarray
    lost_at: float | None  # as a fraction of the run's length
    failed_at: float | None  # likewise


class RunTrace(NamedTuple):
    curves: dict[str, np.ndarray]  # "success" and "precision"; empty if no step was scored
    timeline: OverlapTimeline
    loss_cause: LossCause | None  # of the first target loss
    loss_detail: str
    key_steps: tuple[Step, ...]  # before and at that loss; otherwise the last step before a crash
    loss_frame: int | None = None
    switch: IdentitySwitch | None = None  # the cause of the loss; the last key step shows it


def compute_trace(record: RunRecord) -> RunTrace:
    metadata, steps = record.metadata, record.steps
    curves = {}
    if scores := [step.score for step in steps if step.score]:
        curves["success"] = compute_success_curve(score.overlap for score in scores)
        curves["precision"] = compute_precision_curve(score.cle for score in scores)
    loss = find_first_loss(steps, metadata.spec.settings.profile)
    if loss is None:
        key_steps = tuple(steps[-1:]) if metadata.failure else ()
        return RunTrace(curves, _compute_timeline(record, None), None, "", key_steps)
    loss = reclassify_loss(loss, steps, metadata.switches)
    # Drift is gradual, so the step immediately before the loss would show the same error.
    min_overlap = SUCCESS_OVERLAP if loss.cause in (LossCause.DRIFTED, LossCause.SWITCHED) else 0
    earlier_steps = reversed(steps[: loss.step])
    on_target = (step for step in earlier_steps if step.score and step.score.overlap > min_overlap)
    lost_step = steps[loss.step]
    switch_steps = (step for step in steps if loss.switch and step.frame == loss.switch.frame)
    key_steps = next(on_target, None) or _make_initial_step(record), next(switch_steps, lost_step)
    timeline = _compute_timeline(record, lost_step.frame)
    return RunTrace(
        curves, timeline, loss.cause, loss.detail, key_steps, lost_step.frame, loss.switch
    )


def _make_initial_step(record: RunRecord) -> Step:
    """Return the tracker's initial view. The camera does not move before the first update."""
    frame, box = record.metadata.first_frame, record.metadata.first_box
    return Step(frame, 0.0, record.steps[0].camera, TrackerOutput(box), box, 0.0, 0.0, None, 0.0)


def _compute_timeline(record: RunRecord, loss_frame: int | None) -> OverlapTimeline:
    """Average the steps in each bin. An empty bin repeats the previous step."""
    metadata = record.metadata
    first_frame = metadata.first_frame + 1
    frame_count = max(metadata.spec.last_frame + 1 - first_frame, 1)
    bin_count = min(frame_count, MAX_TIMELINE_BINS)
    scored, overlap, out_of_view = np.zeros((3, bin_count), np.float32)
    steps_by_bin = defaultdict(list)
    for step in record.steps:
        steps_by_bin[(step.frame - first_frame) * bin_count // frame_count].append(step)
    bin_steps: list[Step] = []
    for index in range(bin_count):
        bin_steps = steps_by_bin.get(index, bin_steps[-1:])
        if scores := [step.score for step in bin_steps if step.score]:
            scored[index] = 1
            overlap[index] = sum(score.overlap for score in scores) / len(scores)
            out_of_view[index] = not all(score.in_view for score in scores)
    if record.targets is not None:  # a network run has no steps
        frames, is_in_view = record.targets[:, 0], record.targets[:, 3]
        bins = (
            ((frames - first_frame) * bin_count // frame_count).clip(0, bin_count - 1).astype(int)
        )
        scored[bins], out_of_view[bins[is_in_view == 0]] = 1, 1
    lost_at, failed_at = (
        None if frame is None else max(frame - first_frame, 0) / frame_count
        for frame in (loss_frame, metadata.failed_at)
    )
    return OverlapTimeline(scored, overlap, out_of_view, lost_at, failed_at)
