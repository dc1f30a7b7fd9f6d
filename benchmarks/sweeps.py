"""Compare sweeps with baseline.py, and measure their scaling and their effect on measured delays.

python benchmarks/sweeps.py [video] [jpegs] [interference] [scaling]
"""

import csv
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

import clips
from harness import (
    BENCHMARK_DIRECTORY,
    CONSTANT_BOX_TRACKER,
    CONSTANT_LOAD_TRACKER,
    CORE_COUNT,
    measure_min_times,
    measure_peak_memory,
    measure_wall_time,
    print_measurement,
    run_python,
    run_vptz,
)

COMM_DELAYS = "0,0.125,0.25,0.5"
PROCESSING_DELAY = 0.01
TRACKER_OPTIONS = "--tracker", CONSTANT_BOX_TRACKER, "--processing-delay", PROCESSING_DELAY
SINGLE_SEQUENCE_OPTIONS = "--sequence", "target-0"


def run_baseline(clip: clips.Clip, comm_delays: str, ground_truth_pattern: str) -> None:
    files = clip.get_scenario_directory().glob(ground_truth_pattern)
    arguments = clip.get_video_path(), PROCESSING_DELAY, comm_delays, CORE_COUNT, *files
    run_python(BENCHMARK_DIRECTORY / "baseline.py", *arguments)


def compare_video_sweep() -> None:
    directory = clips.VIDEO_4K.get_scenario_directory()
    (vptz_time,) = measure_min_times(
        2, partial(run_vptz, "evaluate", directory, *TRACKER_OPTIONS, "--comm-delay", COMM_DELAYS)
    )
    baseline_time = measure_wall_time(partial(run_baseline, clips.VIDEO_4K, COMM_DELAYS, "*.csv"))
    print_measurement("12 sequences x 4 delays, 4k", vptz_time, "baseline.py", baseline_time)


def compare_jpeg_runs() -> None:
    for clip in (clips.JPEGS, clips.JPEGS_QUALITY_75):
        directory = clip.get_scenario_directory()
        vptz_time, baseline_time = measure_min_times(
            2,
            partial(run_vptz, "evaluate", directory, *TRACKER_OPTIONS, *SINGLE_SEQUENCE_OPTIONS),
            partial(run_baseline, clip, "0", "0.csv"),
        )
        label = f"one run, 3500x1750 JPEGs of quality {clip.jpeg_quality}"
        print_measurement(label, vptz_time, "baseline.py (cv2.imread)", baseline_time)


def measure_processing_delay(*options: object) -> float:
    """Return the mean measured processing delay on the first sequence, in milliseconds."""
    arguments = clips.VIDEO_4K.get_scenario_directory(), "--tracker", CONSTANT_LOAD_TRACKER
    with tempfile.TemporaryDirectory() as output_directory:
        run_vptz("evaluate", *arguments, *options, "--out", output_directory)
        [steps_file] = Path(output_directory).glob("runs/*_target-0_*/steps.csv")
        rows = csv.DictReader(steps_file.read_text().splitlines())
        return 1000 * statistics.mean(float(row["processing_delay"]) for row in rows)


def measure_interference() -> None:
    sweep_delay = measure_processing_delay()
    single_delay = measure_processing_delay(*SINGLE_SEQUENCE_OPTIONS)
    label = "measured processing, among 12 runs"
    print_measurement(label, sweep_delay, "alone", single_delay, "ms")


def measure_scaling() -> None:
    options = *TRACKER_OPTIONS, "--comm-delay", 0.25, "--sequence", "*-?"  # ten sequences
    command = "evaluate", clips.SHORT.get_scenario_directory(), *options
    large_sweep, small_sweep = (*command, "--repeat", 100), (*command, "--repeat", 10)
    large_time, small_time = measure_min_times(
        1, partial(run_vptz, *large_sweep), partial(run_vptz, *small_sweep)
    )
    print_measurement("1,000 runs", large_time, "100 runs", small_time)
    large_peak, small_peak = measure_peak_memory(*large_sweep), measure_peak_memory(*small_sweep)
    print_measurement("1,000 runs", large_peak, "100 runs", small_peak, "MB")


BENCHMARKS = {
    "video": compare_video_sweep,
    "jpegs": compare_jpeg_runs,
    "interference": measure_interference,
    "scaling": measure_scaling,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
