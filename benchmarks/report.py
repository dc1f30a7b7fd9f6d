"""Measure how the report's CPU time and memory scale with the number of runs and frames.

    python benchmarks/report.py [DIRECTORY]

The runs are simulated on a small video. Specify a DIRECTORY to keep the reports.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.simulated_runs import make_scenario, simulate_tracker_grid, store_records
from support.synthetic_video import make_walk_records

TRACKER_COUNT, DELAYS = 5, (0.0, 0.125, 0.25, 0.5)
CASES = {"100 runs": (5, 100), "10x the runs": (50, 100), "10x the frames": (5, 1000)}
MEASUREMENT_SCRIPT = """
import resource, sys, time
from pathlib import Path
from vptz.app.report.build import write_report
write_report([Path(sys.argv[1])])
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(time.process_time(), peak / (2**20 if sys.platform == "darwin" else 2**10))
"""


def measure_report(directory: Path, sequence_count: int, frame_count: int) -> str:
    results = directory / "results"
    if not results.exists():
        records = make_walk_records(frame_count, step=(3, 20 / frame_count))
        scenario = make_scenario(directory / "walk", records, sequence_count)
        store_records(results, simulate_tracker_grid(scenario, TRACKER_COUNT, DELAYS))
    output = subprocess.check_output([sys.executable, "-c", MEASUREMENT_SCRIPT, results])
    cpu_time, peak_memory = map(float, output.split())
    page_size = (results / "report.html").stat().st_size / 2**20
    return f"{cpu_time:6.1f} CPU s {peak_memory:6.0f} MiB peak {page_size:6.1f} MiB of HTML"


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(sys.argv[1] if sys.argv[1:] else temporary_directory)
        for name, (sequence_count, frame_count) in CASES.items():
            directory = root / f"{sequence_count}x{frame_count}"
            print(f"{name:15}{measure_report(directory, sequence_count, frame_count)}")


if __name__ == "__main__":
    main()
