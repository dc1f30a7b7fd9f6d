"""The first step at which a run lost its target, and the cause, derived from the stored steps."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from vptz.core.camera.profile import CameraProfile
from vptz.core.geometry import compute_angle, compute_unit_vector
from vptz.core.simulation.episode import Step
from vptz.core.simulation.identity import IdentitySwitch, is_on_target, is_target_lost

SWITCH_WINDOW = 2.0  # seconds after a loss, within which a confirmed switch is its cause
POSE_TOLERANCE_DEGREES = 1e-6  # a larger difference from the commanded direction means clamping


class LossCause(StrEnum):
    DRIFTED = "drifted while in view"
    SWITCHED = "switched to another target"
    OUTRUN = "outrun during the delay"
    HELD = "held at a camera limit"


class TargetLoss(NamedTuple):
    step: int  # an index into the run's steps
    cause: LossCause
    detail: str
    switch: IdentitySwitch | None = None  # if the cause is SWITCHED


def find_first_loss(steps: Sequence[Step], profile: CameraProfile) -> TargetLoss | None:
    """Return the first scored step with the target out of view or an overlap below LOST_OVERLAP."""
    for index, step in enumerate(steps):
        if not (step.score and is_target_lost(step)):
            continue
        if step.score.in_view:
            reason = "the tracker reported a loss" if step.lost else "the box missed the target"
            return TargetLoss(
                index, LossCause.DRIFTED, f"{reason} (overlap {step.score.overlap:.3f})"
            )
        previous_step = steps[index - 1] if index else None
        return TargetLoss(index, *_classify_view_exit(previous_step, step, profile))
    return None


def reclassify_loss(
    loss: TargetLoss, steps: Sequence[Step], switches: Sequence[IdentitySwitch]
) -> TargetLoss:
    """Return `loss`, with the cause SWITCHED if one of `switches` explains it."""
    lost_step = steps[loss.step]
    for switch in switches:
        first_frame, last_frame = sorted([switch.frame, lost_step.frame])
        if (
            switch.confirmed_at <= lost_step.now + SWITCH_WINDOW
            and (loss.cause is LossCause.DRIFTED or switch.frame <= lost_step.frame)
            and not any(is_on_target(s) for s in steps if first_frame < s.frame < last_frame)
        ):
            detail = f"the box is on {switch.target} from frame {switch.frame}"
            return TargetLoss(loss.step, LossCause.SWITCHED, detail, switch)
    return loss


def find_view_exit(steps: Sequence[Step], profile: CameraProfile) -> TargetLoss | None:
    """Like `find_first_loss`, for steps that have no box."""
    for index, step in enumerate(steps):
        if step.score and not step.score.in_view:
            return TargetLoss(index, *_classify_view_exit(step, step, profile))
    return None


def _classify_view_exit(
    previous_step: Step | None, step: Step, profile: CameraProfile
) -> tuple[LossCause, str]:
    camera = step.camera
    command = previous_step.output.command if previous_step else None
    stop_detail = f"stopped at pan {camera.pan:.1f}, tilt {camera.tilt:.1f}"
    # A streaming camera is usually still on its way to the commanded pose.
    if isinstance(command, tuple) and not profile.is_streaming:
        if (
            compute_angle(compute_unit_vector(*command[:2]), camera.axes[2])
            > POSE_TOLERANCE_DEGREES
        ):
            return (
                LossCause.HELD,
                f"commanded to pan {command[0]:.1f}, tilt {command[1]:.1f}, but {stop_detail}",
            )
    elif camera.tilt in profile.tilt_limits or camera.pan in (profile.pan_limits or ()):
        return LossCause.HELD, f"the camera had {stop_detail}"
    if previous_step is None:
        return LossCause.OUTRUN, "the target had left before the first update"
    if profile.is_streaming:
        return LossCause.OUTRUN, "the camera did not keep up with the target"
    exit_detail = f"the target left in the {step.now - previous_step.now:.2f} s between two steps"
    return (
        LossCause.OUTRUN,
        exit_detail if command else f"{exit_detail}, while the camera was stationary",
    )
