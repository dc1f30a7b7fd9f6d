"""Validators, which turn a completed run of a conformance scene into a result."""

import math
import statistics
from collections.abc import Callable
from typing import Literal, NamedTuple

from vptz.app.conformance.scenes import FPS
from vptz.core.geometry import Box
from vptz.core.metrics import compute_mean
from vptz.core.simulation.run import Run

MIN_MEAN_OVERLAP = 0.4  # a stationary box scores less on the baseline scene
OCCLUDED_FRAMES = range(4, 12)
ROUNDING_TOLERANCE = 1e-3  # pixels
_ROUNDING_REMEDY = (
    "Rounding errors differ between runs and can accumulate. Check for float32 sums that depend "
    "on threads, a GPU or memory alignment."
)

# Conversions to (x, y, w, h) from other common box formats.
BOX_FORMATS: dict[str, Callable[..., Box]] = {
    "two corners": lambda x, y, w, h: Box(x, y, w - x, h - y),
    "centre and size": lambda x, y, w, h: Box.around((x, y), w, h),
    "(y, x, h, w)": lambda x, y, w, h: Box(y, x, h, w),
    "(y, x, w, h)": lambda x, y, w, h: Box(y, x, w, h),
    "normalised coordinates": lambda x, y, w, h: Box(x * 640, y * 480, w * 640, h * 480),
}


class CheckResult(NamedTuple):
    level: Literal["ok", "advice", "FAIL"]  # advice: lower accuracy; FAIL: invalid results
    observation: str
    remedy: str = ""
    traceback: str = ""


Validator = Callable[[Run, Run], CheckResult]  # arguments: the case's run, the baseline run


def _compute_mean_overlap(run: Run, convert_box: Callable[..., Box] = Box) -> float:
    """Steps with the target out of view are excluded, because the controller may be the cause."""
    overlaps = []
    for step in run.steps:
        if step.score and step.score.in_view:
            box, true_box = step.output.box, step.score.true_box
            overlaps.append(convert_box(*box).compute_overlap(true_box) if box and true_box else 0)
    return compute_mean(overlaps) or 0.0


def validate_completion(run: Run, baseline: Run) -> CheckResult:
    return CheckResult("ok", "")


def validate_tracking(run: Run, baseline: Run) -> CheckResult:
    overlap = _compute_mean_overlap(run)
    observation = f"overlap {overlap:.2f}"
    overlaps = {name: _compute_mean_overlap(run, convert) for name, convert in BOX_FORMATS.items()}
    best_format = max(overlaps, key=overlaps.__getitem__)
    if overlaps[best_format] > max(overlap, MIN_MEAN_OVERLAP):
        remedy = f"The boxes match as {best_format}. Return (x, y, w, h), from the top left corner."
        return CheckResult("FAIL", observation, remedy)
    if all(step.lost for step in run.steps):
        return CheckResult("FAIL", "always lost", "Return the box from update; None means lost.")
    if overlap < MIN_MEAN_OVERLAP:
        remedy = "The target is red and slow, on a grey background. Images are BGR, indexed [y, x]."
        return CheckResult("advice", observation, remedy)
    return CheckResult("ok", observation)


def validate_overlap(run: Run, baseline: Run, remedy: str) -> CheckResult:
    overlap = _compute_mean_overlap(run)
    if overlap >= 0.7 * _compute_mean_overlap(baseline):
        return CheckResult("ok", f"overlap {overlap:.2f}")
    return CheckResult("advice", f"overlap {overlap:.2f}", remedy)


def validate_camera_motion(run: Run, baseline: Run) -> CheckResult:
    remedy = (
        "Camera rotation shifts the whole image. Store the target's direction with "
        "view.camera.to_direction(x, y), and reproject it with view.camera.to_pixel(pan, tilt). "
        "For opencv:, got10k: and trax:, add (stabilise=true)."
    )
    return validate_overlap(run, baseline, remedy)


def validate_loss_reporting(run: Run, baseline: Run) -> CheckResult:
    occluded_steps = [step for step in run.steps if step.frame in OCCLUDED_FRAMES]
    if any(step.lost or step.output.confidence < 0.5 for step in occluded_steps):
        return CheckResult("ok", "loss reported")
    remedy = "On a poor match, return None or lower self.confidence, so that the camera can stop."
    return CheckResult("advice", "loss not reported", remedy)


def create_determinism_validator(remedy: str) -> Validator:
    def validate_determinism(run: Run, baseline: Run) -> CheckResult:
        for step, baseline_step in zip(run.steps, baseline.steps, strict=True):
            box, baseline_box = step.output.box, baseline_step.output.box
            if box == baseline_box:
                continue
            distance = math.dist(box, baseline_box) if box and baseline_box else math.inf
            if distance < ROUNDING_TOLERANCE:
                observation = f"{distance:.0e} pixel difference at frame {step.frame}"
                return CheckResult("advice", observation, _ROUNDING_REMEDY)
            return CheckResult("FAIL", f"different box at frame {step.frame}", remedy)
        return CheckResult("ok", "identical boxes")

    return validate_determinism


def validate_speed(baseline: Run) -> CheckResult:
    update_time = statistics.median(step.output.processing_time for step in baseline.steps)
    observation = f"{update_time * 1000:.1f} ms per update at 640x480"
    if update_time <= 1 / FPS:
        return CheckResult("ok", observation)
    remedy = (
        f"At {FPS} fps the tracker processes one frame in {update_time * FPS:.1f}. Restrict the "
        "search to the vicinity of the last box, or profile `vptz evaluate --in-process`."
    )
    return CheckResult("advice", observation, remedy)
