"""Compare the cost of a step on a streaming camera with that on a stop-and-go camera.

python benchmarks/streaming.py [SOURCE]
"""

import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from harness import measure_wall_time, print_measurement

import vptz

ROUND_COUNT = 3
FOV = 32.6  # the widest that ip-dome has


def measure_step_time(scenario: vptz.Scenario, camera: str | Path, controller: str) -> float:
    """Return the milliseconds of a whole sweep per step. Each camera processes every frame."""
    rows = []
    options = {"controllers": controller, "camera": camera, "fov": FOV, "processing_delay": 0}
    wall_time = measure_wall_time(lambda: rows.extend(vptz.evaluate(scenario, "oracle", **options)))
    return 1000 * wall_time / sum(row["steps"] for row in rows)


def compare_timing_models(scenario: vptz.Scenario, blurred_profile: Path) -> None:
    cases = {
        "stop-and-go, recenter": ("ideal", "recenter"),
        "streaming, recenter": ("ip-dome", "recenter"),
        "streaming, smooth": ("ip-dome", "smooth"),
        "streaming, smooth, 1/60 s exposure": (blurred_profile, "smooth"),
    }
    rounds = [
        [measure_step_time(scenario, *case) for case in cases.values()] for _ in range(ROUND_COUNT)
    ]
    baseline, *others = zip(cases, map(min, zip(*rounds, strict=True)), strict=True)
    for label, step_time in others:
        print_measurement(label, step_time, *baseline, unit="ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        profile = Path(directory, "blurred.toml")
        profile_text = (files("vptz.assets") / "cameras" / "ip-dome.toml").read_text()
        profile.write_text(f"{profile_text}exposure_time = {1 / 60}\n")
        compare_timing_models(vptz.open_scenario(*sys.argv[1:2]), profile)
