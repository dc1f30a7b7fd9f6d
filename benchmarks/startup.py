"""Compare the time of short commands with the import time of their libraries."""

import subprocess
from functools import partial

import clips
from harness import BENCHMARK_DIRECTORY, measure_min_times, print_measurement, run_python, run_vptz

IMPORT_STATEMENT = "import av, cv2, moderngl, pydantic, typer"


def run_start_script() -> None:
    script = BENCHMARK_DIRECTORY.parent / "scripts" / "start"
    subprocess.run([script, "--help"], capture_output=True, check=True)


if __name__ == "__main__":
    run_start_script()  # the first call may install the environment
    help_time, script_time, import_time = measure_min_times(
        7, partial(run_vptz, "--help"), run_start_script, partial(run_python, "-c", "import typer")
    )
    print_measurement("vptz --help", help_time, "importing typer", import_time)
    print_measurement("scripts/start --help", script_time, "vptz --help", help_time)
    for command in "info", "render":
        for clip in clips.SMALL, clips.VIDEO_8K:
            command_time, import_time = measure_min_times(
                3,
                partial(run_vptz, command, clip.get_scenario_directory()),
                partial(run_python, "-c", IMPORT_STATEMENT),
            )
            label = f"vptz {command}, {clip.name}"
            print_measurement(label, command_time, "importing its libraries", import_time)
