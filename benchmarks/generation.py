"""Measure the time to generate the demo and the suite.

The suite's time is extrapolated from two shortened copies of each scene, unless `--whole` is set.
"""

import os
import sys
import tempfile
from pathlib import Path

from harness import CORE_COUNT, measure_wall_time, print_measurement, run_vptz

from vptz.core.synthetic.builtin import BUILTIN_SEEDS
from vptz.core.synthetic.encoding import KEYFRAME_INTERVAL
from vptz.core.synthetic.generator import MAX_WORKERS
from vptz.core.synthetic.schema import load_scene

# Scene durations in seconds that give each worker one keyframe interval, and two.
SHORT_DURATION = min(CORE_COUNT, MAX_WORKERS) * KEYFRAME_INTERVAL / 16
LONG_DURATION = 2 * SHORT_DURATION


def measure_generation(scene: str | Path, seed: int) -> tuple[float, float]:
    """Return the wall time and the CPU time, in seconds."""
    start_times = os.times()
    wall_time = measure_wall_time(
        lambda: run_vptz("generate", scene, "--seed", seed, "--out", "out")
    )
    end_times = os.times()
    return wall_time, sum(end_times[2:4]) - sum(start_times[2:4])


def estimate_generation(name: str, seed: int) -> tuple[float, ...]:
    """Extrapolate linearly: initialisation is a fixed cost, and the cost per frame is constant."""
    timings = []
    with tempfile.TemporaryDirectory() as directory:
        for duration in SHORT_DURATION, LONG_DURATION:
            file = Path(directory) / "short.toml"
            file.write_text(f'base = "{name}"\nseconds = {duration}\n')
            timings.append(measure_generation(file, seed))
    scale = (load_scene(name).seconds - LONG_DURATION) / (LONG_DURATION - SHORT_DURATION)
    return tuple(long + scale * (long - short) for short, long in zip(*timings, strict=True))


def print_timing(label: str, wall_time: float, cpu_time: float) -> None:
    print_measurement(f"{label}, on {CORE_COUNT} cores", wall_time)
    if cpu_time:  # Windows does not count the time of children
        print_measurement(f"{label}, CPU time", cpu_time)


if __name__ == "__main__":
    print_timing("generate the demo", *measure_generation("demo", BUILTIN_SEEDS["demo"]["demo"]))
    is_full_run = "--whole" in sys.argv
    timings = [
        (measure_generation if is_full_run else estimate_generation)(*scene)
        for scene in BUILTIN_SEEDS["suite"].items()
    ]
    label = "generate the suite" if is_full_run else "generate the suite (projected)"
    print_timing(label, *map(sum, zip(*timings, strict=True)))
