"""Run the benchmarks of docs/performance.md, in about 30 minutes. The machine must be idle.

python benchmarks/run_all.py [BENCHMARK...]
"""

import subprocess
import sys

from harness import BENCHMARK_DIRECTORY, CORE_COUNT

BENCHMARKS = [
    "startup",
    "views",
    "runs",
    "sweeps",
    "projections",
    "export",
    "stepping",
    "vector_env",
    "streaming",
    "readers",
    "tracker_speed",
    "report",
    "window",
    "generation",
]

if __name__ == "__main__":
    print(f"{CORE_COUNT} cores", flush=True)
    subprocess.run([sys.executable, "-m", "vptz", "doctor"], check=True)
    failed_names = []
    for name in sys.argv[1:] or BENCHMARKS:
        print(f"\n## {name}", flush=True)
        if subprocess.run([sys.executable, BENCHMARK_DIRECTORY / f"{name}.py"]).returncode:
            failed_names.append(name)
    sys.exit(f"failed: {', '.join(failed_names)}" if failed_names else 0)
