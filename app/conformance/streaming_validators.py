"""Validators of the cases that run on a camera with latency and limited acceleration."""

import numpy as np

from vptz.app.conformance.scenes import FPS, STREAMING_PROFILE
from vptz.app.conformance.validators import CheckResult, validate_camera_motion, validate_overlap
from vptz.core.interfaces import Velocity
from vptz.core.simulation.run import Run
from vptz.core.simulation.run_metrics import compute_run_metrics, sample_poses

SETTLED_DURATION = 2.5  # seconds at the end of a step response in which the camera must be still
MAX_OSCILLATION = 1.5  # degrees, peak to peak
_LATENCY = STREAMING_PROFILE.video_latency + STREAMING_PROFILE.command_latency


def validate_latency(run: Run, baseline: Run) -> CheckResult:
    metrics = compute_run_metrics(run.episode, run.steps)
    result = validate_camera_motion(run, baseline)
    observation = f"{result.observation}, framing error {metrics['framing_error_deg']:.1f} deg"
    if any(isinstance(step.output.command, Velocity) for step in run.steps):
        observation += ", sends Velocity"
    if result.level == "ok" and metrics["live_tf"]:
        remedy = (
            "The target left the view. Positive pan is to the right and positive tilt is up, but "
            "image y increases downwards. A Velocity is in degrees per second, not pixels."
        )
        return CheckResult("advice", observation, remedy)
    return result._replace(observation=observation)


def validate_motion_blur(run: Run, baseline: Run) -> CheckResult:
    remedy = (
        "Camera rotation during the exposure blurs the view. Match at a lower resolution, or skip "
        "model updates while view.camera changes quickly."
    )
    return validate_overlap(run, baseline, remedy)


def validate_step_response(run: Run, baseline: Run) -> CheckResult:
    """Slow convergence moves in one direction only, so it does not count as oscillation."""
    angles = sample_poses(run.episode, run.steps)[-round(SETTLED_DURATION * FPS) :, 2:4]
    max_rise = (angles - np.minimum.accumulate(angles)).max(axis=0)
    max_fall = (np.maximum.accumulate(angles) - angles).max(axis=0)
    amplitude = np.minimum(max_rise, max_fall).max()
    if amplitude > MAX_OSCILLATION:
        remedy = (
            f"The camera oscillates around a stationary target at {_LATENCY:g} s of latency. Lower "
            "the gain (for pid, kp and ki), account for the commands that the view does not show "
            "yet, or use --controller smooth."
        )
        return CheckResult("advice", f"oscillates by {amplitude:.1f} degrees", remedy)
    if not ((score := run.steps[-1].score) and score.in_view):
        remedy = "The camera turned away from a stationary target. Check the gain and its sign."
        return CheckResult("advice", "the target left the view", remedy)
    return CheckResult("ok", "no oscillation")


def validate_stop_after_loss(run: Run, baseline: Run) -> CheckResult:
    """A controller that keeps sending commands may be coasting or searching, which is valid."""
    last_step = run.steps[-1]
    commands = [step.output.command for step in run.steps if step.output.command]
    has_velocity = (
        commands and isinstance(commands[-1], Velocity) and commands[-1] != Velocity(0, 0)
    )
    if last_step.lost and last_step.output.command is None and has_velocity:
        remedy = "None leaves the previous Velocity in force. Return vptz.Velocity(0, 0) to stop."
        return CheckResult("advice", "the camera keeps moving", remedy)
    return CheckResult("ok", "")
