"""Compare the `smooth` controller with its baselines, as in docs/controllers.md.

    python benchmarks/controllers.py pid demo --cameras 5 --seed 0
    python benchmarks/controllers.py pursuit suite --out results

`pid` draws random streaming cameras and searches a grid of PID gains for each, with
oracle(noise=0.3). It reads only the ground truth. `pursuit` compares `smooth` with `recenter` on
rendered views; with --out, an interrupted evaluation resumes.
"""

import argparse
import math
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

import vptz
from vptz.app.terminal_tables import print_table
from vptz.core.camera.profile import CameraProfile
from vptz.core.errors import InputError
from vptz.core.geometry import Box, Camera, compute_unit_vector
from vptz.core.interfaces import Controller, TrackerOutput, View
from vptz.core.metrics import compute_mean
from vptz.core.simulation.episode import Episode, Step
from vptz.core.simulation.run_metrics import compute_run_metrics
from vptz.core.simulation.settings import RunOptions
from vptz.trackers.controllers import pid
from vptz.trackers.controllers.smooth import Smooth
from vptz.trackers.oracle import Oracle

ORACLE_NOISE = 0.3  # degrees
PROCESSING_DELAY = 0.005  # seconds
MIN_LATENCY, MAX_LATENCY = 0.1, 0.5  # seconds; video plus command latency
REPRODUCTION_TOLERANCE = 0.03  # relative; the grid ignores perspective and pose rounding
PID_GAINS = np.array(
    [
        (kp, kp * integral_ratio, kd)
        for kp, integral_ratio, kd in product(
            np.geomspace(0.5, 12, 33),
            [0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.1, 1.5, 2],
            [0, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6],
        )
    ]
)
METRICS = ["framing_error_deg", "rms_acceleration"]
EMPTY_IMAGE = np.zeros((1, 1, 3), np.uint8)


class Comparison(NamedTuple):
    """`smooth` and `pid` hold the means of METRICS over the sequences."""

    smooth: np.ndarray
    pid: np.ndarray
    gains: np.ndarray


class MotorArray:
    """Pan and tilt motors without end stops, one pair per row of gains."""

    def __init__(self, episode: Episode, count: int) -> None:
        profile, camera = episode.settings.profile, episode.initial_state.camera
        self._speeds = np.array([[profile.pan_speed], [profile.tilt_speed]])
        self._accelerations = np.array([[profile.pan_acceleration], [profile.tilt_acceleration]])
        self._time = episode.get_frame_time(episode.frames.start)
        self.positions = np.tile([[camera.pan], [camera.tilt]], count).astype(float)
        self._velocities = self._rates = np.zeros((2, count))

    def advance_to(self, time: float) -> None:
        elapsed, self._time = time - self._time, time
        max_change = self._accelerations * elapsed
        change = np.clip(self._rates - self._velocities, -max_change, max_change)
        self._velocities = self._velocities + change
        ramp_deficit = change * np.abs(change) / (2 * self._accelerations)
        self.positions = self.positions + self._velocities * elapsed - ramp_deficit

    def apply_rates(self, time: float, rates: np.ndarray) -> None:
        self.advance_to(time)
        self._rates = np.clip(rates, -self._speeds, self._speeds)


class PidArray:
    """The controller `pid`, vectorised over rows of (kp, ki, kd)."""

    def __init__(self, gains: np.ndarray, time: float, positions: np.ndarray) -> None:
        self._kp, self._ki, self._kd = gains.T
        self._time = self._detection_time = time
        self._positions, self._errors = positions, None
        self._integrals, self._error_rates, self._velocities = np.zeros((3, *positions.shape))

    def compute_rates(
        self, time: float, positions: np.ndarray, target: np.ndarray | None
    ) -> np.ndarray:
        elapsed = time - self._time
        weight = elapsed / (elapsed + pid.VELOCITY_TIME_CONSTANT)
        self._velocities += weight * ((positions - self._positions) / elapsed - self._velocities)
        self._time, self._positions = time, positions
        if target is None:
            is_coasting = time - self._detection_time <= pid.COAST_TIMEOUT
            decay = is_coasting * math.exp(-elapsed / pid.COAST_TIME_CONSTANT)
            self._integrals, self._errors = decay * self._integrals, None
            self._error_rates[:] = 0
            return self._integrals
        errors = target[:, None] - positions
        errors[0] -= 360 * np.round(errors[0] / 360)
        limits = np.abs(self._velocities) + pid.INTEGRAL_MARGIN
        self._integrals = np.clip(self._integrals + self._ki * elapsed * errors, -limits, limits)
        if self._errors is not None:
            weight = elapsed / (elapsed + pid.DERIVATIVE_TIME_CONSTANT)
            self._error_rates += weight * ((errors - self._errors) / elapsed - self._error_rates)
        self._errors, self._detection_time = errors, time
        return self._kp * errors + self._integrals + self._kd * self._error_rates


def draw_profiles(count: int, seed: int) -> list[CameraProfile]:
    """Return cameras with continuous pan, one from each of `count` equal latency intervals."""
    generator, profiles = np.random.default_rng(seed), []
    for index in range(count):
        fraction = (index + generator.random()) / count
        latency = MIN_LATENCY + fraction * (MAX_LATENCY - MIN_LATENCY)
        video_latency = latency * generator.uniform(0.4, 0.8)
        speed, acceleration = np.exp(generator.uniform(np.log([60, 100]), np.log([300, 800])))
        profile = CameraProfile(
            f"random-{index}",
            pan_speed=float(speed),
            tilt_speed=float(speed) * generator.uniform(0.5, 1),
            timing="streaming",
            pan_acceleration=float(acceleration),
            tilt_acceleration=float(acceleration),
            video_latency=video_latency,
            command_latency=latency - video_latency,
            latency_jitter=generator.uniform(0, 0.01),
            pose_resolution=float(generator.choice([0, 0.1])),
        )
        profiles.append(profile)
    return profiles


def run_episode(episode: Episode, controller: Controller) -> list[Step]:
    """Run the oracle and `controller` without rendering."""
    oracle, state, steps = (
        Oracle(ORACLE_NOISE, seed=episode.settings.seed),
        episode.initial_state,
        [],
    )
    view = View(
        EMPTY_IMAGE, episode.get_frame_time(state.frame), episode.get_reported_camera(state)
    )
    oracle.start(view, state.box)
    controller.start(view, state.box)
    state = episode.get_state_after_start()
    while not episode.is_over(state):
        camera = episode.get_reported_camera(state)
        view = View(EMPTY_IMAGE, episode.get_frame_time(state.frame), camera)
        target = episode.sequence.get_target(state.frame)
        box = oracle.perturb_box(view, target.project_box(state.camera) if target else None)
        command = controller.steer(view, box, 1.0)
        step, state = episode.compute_step(state, TrackerOutput(box, command))
        steps.append(step)
    return steps


def measure_directions(episode: Episode, steps: list[Step]) -> dict[int, np.ndarray]:
    """Return the oracle's (pan, tilt) by frame, with the same noise as in `run_episode`."""
    oracle, directions = Oracle(ORACLE_NOISE, seed=episode.settings.seed), {}
    oracle.start(View(EMPTY_IMAGE, 0.0, Camera()), episode.initial_state.box)
    for step in steps:
        target = episode.sequence.get_target(step.frame)
        camera = Camera(*target.direction) if target else Camera()
        true_box = Box.around(camera.centre, 1, 1) if target else None
        if box := oracle.perturb_box(View(EMPTY_IMAGE, 0.0, camera), true_box):
            directions[step.frame] = np.array(camera.to_direction(*box.centre))
    return directions


def simulate_pid_grid(episode: Episode, steps: list[Step], gains: np.ndarray) -> np.ndarray:
    """Return METRICS per row of `gains`. Only the frames and command times of `steps` are used."""
    directions = measure_directions(episode, steps)
    command_times = {step.frame: step.command_time for step in steps}
    times = episode.timestamps[episode.frames]
    motors = MotorArray(episode, len(gains))
    controllers = PidArray(gains, times[0], motors.positions)
    pending_commands: list[tuple[float, np.ndarray]] = []
    error_sum, squared_acceleration_sum = np.zeros((2, len(gains)))
    last_positions = last_velocities = motors.positions
    for index, frame in enumerate(episode.frames[1:], 1):
        time = times[index]
        while pending_commands and pending_commands[0][0] < time:
            motors.apply_rates(*pending_commands.pop(0))
        motors.advance_to(time)
        if frame in command_times:
            rates = controllers.compute_rates(time, motors.positions, directions.get(frame))
            pending_commands.append((command_times[frame], rates))
        if target := episode.sequence.get_target(frame):
            pan, tilt = np.radians(motors.positions)
            x, y, z = compute_unit_vector(*target.direction)
            cosines = np.cos(tilt) * (x * np.sin(pan) + z * np.cos(pan)) + y * np.sin(tilt)
            error_sum += np.degrees(np.arccos(cosines.clip(-1, 1)))
        velocities = (motors.positions - last_positions) / (time - times[index - 1])
        if index > 1:
            accelerations = 2 * (velocities - last_velocities) / (time - times[index - 2])
            squared_acceleration_sum += np.square(accelerations).sum(axis=0)
        last_positions, last_velocities = motors.positions, velocities
    errors = error_sum / (len(episode.sequence.frames) - 1)
    return np.column_stack([errors, np.sqrt(squared_acceleration_sum / (len(times) - 2))])


def compute_mean_metrics(episodes: list[Episode], runs: list[list[Step]]) -> np.ndarray:
    rows = list(map(compute_run_metrics, episodes, runs))
    return np.array([compute_mean(row[name] for row in rows) for name in METRICS])


def compare_with_pid_grid(episodes: list[Episode], gains: np.ndarray = PID_GAINS) -> Comparison:
    """Find the PID of least error and no greater acceleration, and repeat it in the episodes."""
    runs = [run_episode(episode, Smooth()) for episode in episodes]
    smooth = compute_mean_metrics(episodes, runs)
    grid = np.mean(
        [simulate_pid_grid(*pair, gains) for pair in zip(episodes, runs, strict=True)], axis=0
    )
    is_eligible = grid[:, 1] <= max(smooth[1], grid[:, 1].min())
    best_index = np.where(is_eligible, grid[:, 0], np.inf).argmin()
    controller = pid.Pid(*gains[best_index].tolist())
    best = compute_mean_metrics(episodes, [run_episode(each, controller) for each in episodes])
    if not np.allclose(best, grid[best_index], rtol=REPRODUCTION_TOLERANCE):
        print(f"{controller} scores {best}, but {grid[best_index]} in the grid", file=sys.stderr)
    return Comparison(smooth, best, gains[best_index])


def create_episodes(source: str, options: RunOptions) -> list[Episode]:
    """Each sequence gets its own seed, for independent noise and jitter."""
    episodes: list[Episode] = []
    for scenario in vptz.open_scenarios(source):
        for sequence in scenario.core_scenario.sequences:
            settings = options.to_settings(sequence.projection, camera_moves=True)
            settings = replace(settings, seed=options.seed + len(episodes))
            episodes.append(Episode(sequence, scenario.timestamps, settings))
    return episodes


def print_pid_comparison(sources: list[str], camera_count: int, seed: int) -> None:
    lines = []
    for source, profile in product(sources, draw_profiles(camera_count, seed)):
        options = RunOptions(profile, processing_delay=PROCESSING_DELAY, seed=seed)
        result = compare_with_pid_grid(create_episodes(source, options))
        camera = f"{profile.pan_speed:.0f} deg/s, {profile.pan_acceleration:.0f} deg/s²"
        gains = ", ".join(f"{gain:.2f}" for gain in result.gains)
        latency = profile.video_latency + profile.command_latency
        values = latency, *result.smooth, *result.pid, result.smooth[0] / result.pid[0]
        lines.append([Path(source).name, camera, gains, *(f"{value:.2f}" for value in values)])
    header = ["source", "camera", "kp, ki, kd", "latency", "error", "acceleration"]
    print_table([*header, "PID error", "PID acceleration", "error ratio"], lines, 3)


def print_pursuit_comparison(sources: list[str], output_directory: Path | None) -> None:
    lines, metrics = [], [*METRICS, "live_tf"]
    for source, controller in product(sources, ["recenter", "smooth"]):
        rows = vptz.evaluate(
            source,
            "pursuit",
            controllers=controller,
            camera="ptzoptics-pt20x",
            processing_delay=PROCESSING_DELAY,
            out=output_directory,
        )
        means = (compute_mean(row[name] for row in rows) for name in metrics)
        lines.append([Path(source).name, controller, *(f"{mean:.3f}" for mean in means)])
    print_table(["source", "controller", *metrics], lines, 2)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("comparison", choices=["pid", "pursuit"])
    parser.add_argument("sources", nargs="+", metavar="SOURCE")
    parser.add_argument("--cameras", type=int, default=5, help="number of random cameras")
    parser.add_argument("--seed", type=int, default=0, help="of the cameras and the noise")
    parser.add_argument("--out", type=Path, help="result directory for the runs of `pursuit`")
    arguments = parser.parse_args()
    if arguments.comparison == "pid":
        print_pid_comparison(arguments.sources, arguments.cameras, arguments.seed)
    else:
        print_pursuit_comparison(arguments.sources, arguments.out)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
