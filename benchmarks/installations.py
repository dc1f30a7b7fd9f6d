"""Time the same commands with this installation and with another, such as an earlier commit's.

python benchmarks/installations.py OTHER_PYTHON [small] [1080p] [export] [sweep]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import clips
from harness import measure_min_times, print_measurement, run_vptz
from runs import build_evaluate_arguments
from sweeps import COMM_DELAYS, TRACKER_OPTIONS


def build_small_command(_executable: str, _output_directory: Path) -> list[object]:
    return build_evaluate_arguments(clips.SMALL)


def build_1080p_command(_executable: str, _output_directory: Path) -> list[object]:
    return [*build_evaluate_arguments(clips.VIDEO_4K), "--size", "1920x1080"]


def build_export_command(executable: str, output_directory: Path) -> list[object]:
    """Each installation exports a run that it recorded itself."""
    arguments = build_evaluate_arguments(clips.SMALL)
    run_vptz(*arguments, "--out", output_directory, executable=executable)
    [run_directory] = output_directory.glob("runs/*")
    return ["replay", run_directory, "-o", "clip.mp4"]


def build_sweep_command(_executable: str, _output_directory: Path) -> list[object]:
    directory = clips.VIDEO_4K.get_scenario_directory()
    return ["evaluate", directory, *TRACKER_OPTIONS, "--comm-delay", COMM_DELAYS]


# The label, the command's builder and the number of rounds.
WORKLOADS = {
    "small": ("one run, 1280x640", build_small_command, 5),
    "1080p": ("one run, 4k, 1920x1080 views", build_1080p_command, 2),
    "export": ("vptz replay -o clip.mp4, 1280x640", build_export_command, 3),
    "sweep": ("12 sequences x 4 delays, 4k", build_sweep_command, 2),
}


def compare_installations(name: str, other_executable: str) -> None:
    label, build_command, round_count = WORKLOADS[name]
    with tempfile.TemporaryDirectory() as directory:
        commands = []
        for index, executable in enumerate((sys.executable, other_executable)):
            arguments = build_command(executable, Path(directory, str(index)))
            commands.append(partial(run_vptz, *arguments, executable=executable))
        own_time, other_time = measure_min_times(round_count, *commands)
    print_measurement(label, own_time, "the other installation", other_time)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for workload_name in sys.argv[2:] or WORKLOADS:
        compare_installations(workload_name, str(Path(sys.argv[1]).absolute()))
