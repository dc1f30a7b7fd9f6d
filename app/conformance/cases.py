"""The conformance cases, each with its scene, its validator and the remedy for a failure."""

import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace

from vptz.app.conformance import streaming_validators, validators
from vptz.app.conformance.runner import ConformanceRunner
from vptz.app.conformance.scenes import STREAMING_PROFILE, CheckScene
from vptz.app.conformance.validators import (
    OCCLUDED_FRAMES,
    CheckResult,
    Validator,
    create_determinism_validator,
)
from vptz.core.simulation.run import Run

BASELINE_SCENE = CheckScene(frame_count=16)
# The target moves at about 18 deg/s.
PANNING_SCENE = CheckScene((296, 204, 48, 72), (8, 0), 24, profile=STREAMING_PROFILE)


@dataclass(frozen=True)
class CheckCase:
    name: str
    scene: CheckScene
    remedy: str
    validator: Validator = validators.validate_completion


_CLIP_REMEDY = "Clip each crop to the image: a negative index wraps, giving an empty slice."
_NO_MATCH_REMEDY = "Return None for a patch with no contrast or no match."
_COMMAND_REMEDY = "Return a finite pose, a finite vptz.Velocity or None from steer."
_SEED_REMEDY = "Add a `seed` parameter, and create generators with np.random.default_rng(seed)."
_DEBUG_REMEDY = "Code under `if view.debug:` runs only in the debugger; it must not change state."
BASELINE_CASE = CheckCase(
    "baseline", BASELINE_SCENE, "Fix this first.", validators.validate_tracking
)
CASES = [
    CheckCase(
        "repeated run", BASELINE_SCENE, _SEED_REMEDY, create_determinism_validator(_SEED_REMEDY)
    ),
    CheckCase(
        "debugger enabled",
        replace(BASELINE_SCENE, debug_enabled=True),
        _DEBUG_REMEDY,
        create_determinism_validator(_DEBUG_REMEDY),
    ),
    CheckCase(
        "rotating camera",
        replace(BASELINE_SCENE, camera_moves=True),
        "Handle None from to_pixel, for a direction behind the camera.",
        validators.validate_camera_motion,
    ),
    CheckCase("starts across top left edge", CheckScene((-20, -25, 48, 72), (3, 2)), _CLIP_REMEDY),
    CheckCase(
        "starts across bottom right edge", CheckScene((612, 435, 48, 72), (-3, -2)), _CLIP_REMEDY
    ),
    CheckCase("exits at top left", CheckScene((30, 20, 48, 72), (-6, -6), 20), _CLIP_REMEDY),
    CheckCase("exits at bottom right", CheckScene((560, 385, 48, 72), (6, 6), 20), _CLIP_REMEDY),
    CheckCase(
        "3x3 pixel box",
        CheckScene((300, 200, 3, 3), (1, 0), 6),
        "Pad a small box to a minimum size.",
    ),
    CheckCase(
        "subpixel box",
        CheckScene((300.2, 200.2, 0.6, 0.6), (1, 0), 6),
        "Round each side up to at least one pixel.",
    ),
    CheckCase(
        "box larger than the view", CheckScene((-30, -20, 700, 520), (1, 0), 4), _CLIP_REMEDY
    ),
    CheckCase(
        "161x241 view",
        CheckScene(view_size=(161, 241), box=(290, 200, 48, 72), frame_count=6),
        "Read the size from view.image.shape.",
    ),
    CheckCase(
        "occluded target",
        CheckScene(frame_count=16, occluded_frames=OCCLUDED_FRAMES),
        _NO_MATCH_REMEDY,
        validators.validate_loss_reporting,
    ),
    CheckCase(
        "black frames", CheckScene(frame_count=8, black_frames=range(3, 6)), _NO_MATCH_REMEDY
    ),
    CheckCase(
        "black first frame", CheckScene(frame_count=4, black_frames=range(1)), _NO_MATCH_REMEDY
    ),
    CheckCase(
        "reinitialisation",
        CheckScene(frame_count=8, restart_steps=(3,)),
        "Initialise all state in start: the debugger calls it again after a box correction.",
    ),
    CheckCase(
        "latency and dropped frames",
        replace(
            PANNING_SCENE,
            profile=replace(STREAMING_PROFILE, latency_jitter=0.02, pose_resolution=0.1),
            processing_delay=0.09,
        ),
        "Compute intervals from view.time, because frames are dropped at irregular intervals.",
        streaming_validators.validate_latency,
    ),
    CheckCase(
        "motion blur",
        replace(PANNING_SCENE, profile=replace(STREAMING_PROFILE, exposure_time=0.04)),
        _NO_MATCH_REMEDY,
        streaming_validators.validate_motion_blur,
    ),
    CheckCase(
        "target lost while panning",
        replace(PANNING_SCENE, occluded_frames=range(10, PANNING_SCENE.frame_count)),
        "steer receives None as the box while the target is lost.",
        streaming_validators.validate_stop_after_loss,
    ),
    CheckCase(
        "step response",
        CheckScene((376, 244, 48, 72), (0, 0), 96, profile=STREAMING_PROFILE),
        _COMMAND_REMEDY,
        streaming_validators.validate_step_response,
    ),
]


def run_cases(runner: ConformanceRunner) -> Iterator[tuple[str, CheckResult]]:
    """Yield each case's name and result. Stop if the tracker fails on the baseline scene."""
    for case in (BASELINE_CASE, *CASES):  # the imports then run concurrently
        runner.runtime_factory.preload_pipeline(runner.get_pipeline(case.scene))
    baseline = runner.run_scene(BASELINE_SCENE)
    yield BASELINE_CASE.name, _evaluate_run(BASELINE_CASE, baseline, baseline)
    if baseline.failure:
        return
    is_deterministic = True
    for case in CASES:
        if case.scene.debug_enabled and not is_deterministic:
            # A difference from the baseline run cannot be attributed to the debugger.
            case = replace(case, validator=validators.validate_completion)
        result = _evaluate_run(case, runner.run_scene(case.scene), baseline)
        if case.scene == BASELINE_SCENE and result.level != "ok":
            is_deterministic = False
        yield case.name, result
    yield "speed", validators.validate_speed(baseline)


def _evaluate_run(case: CheckCase, run: Run, baseline: Run) -> CheckResult:
    if failure := run.failure:
        call_site = f"at frame {run.failed_at}" if run.is_started else "in start"
        phase = call_site if run.description else "while loading"
        message = textwrap.shorten(failure.message, 70) if failure.traceback else failure.message
        return CheckResult("FAIL", f"{phase}: {message}", case.remedy, failure.traceback)
    return case.validator(run, baseline)
