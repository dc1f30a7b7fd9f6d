"""Measurement and output functions that the benchmarks share."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av
import psutil

from vptz.core.processes.system_limits import get_usable_core_count

BENCHMARK_DIRECTORY = Path(__file__).parent
CONSTANT_BOX_TRACKER = f"{BENCHMARK_DIRECTORY / 'stub_trackers.py'}:ConstantBox"
CONSTANT_LOAD_TRACKER = f"{BENCHMARK_DIRECTORY / 'stub_trackers.py'}:ConstantLoad"
CORE_COUNT = get_usable_core_count()


def measure_min_times(round_count: int, *functions: Callable[[], object]) -> list[float]:
    """Return each function's minimum wall time. Interleaving spreads noise evenly over them."""
    rounds = [[measure_wall_time(function) for function in functions] for _ in range(round_count)]
    return [min(times) for times in zip(*rounds, strict=True)]


def measure_wall_time(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def run_python(*arguments: object, executable: str = sys.executable) -> str:
    """Run Python in a temporary directory, and return its standard output."""
    with tempfile.TemporaryDirectory() as directory:
        command = [executable, *map(str, arguments)]
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if result.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{result.stderr}")
    return result.stdout


def run_vptz(*arguments: object, executable: str = sys.executable) -> str:
    return run_python("-m", "vptz", *arguments, executable=executable)


def decode_frames(path: Path) -> None:
    """Decode a video or a directory of JPEGs on all cores: a lower bound on any run's time."""
    with av.open(str(path / "%06d.jpg" if path.is_dir() else path)) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        for _ in container.decode(video=0):
            pass


def measure_peak_memory(*arguments: object) -> float:
    """Return the peak MB of a vptz command and its children. On Linux, shared pages count once."""
    with tempfile.TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "vptz", *map(str, arguments)]
        process = psutil.Popen(
            command, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        peak_bytes = 0
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                process_tree = process, *process.children(recursive=True)
                usages = [member.memory_full_info() for member in process_tree]
                total_bytes = sum(getattr(usage, "pss", usage.rss) for usage in usages)
                peak_bytes = max(peak_bytes, total_bytes)
            time.sleep(0.2)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} exited with status {process.returncode}")
    return peak_bytes / 1e6


def print_measurement(
    label: str, value: float, baseline_label: str = "", baseline_value: float = 0.0, unit: str = "s"
) -> None:
    """Print `value`, followed by the baseline and their ratio if `baseline_label` is set."""
    line = f"{label:<52}{value:9.2f} {unit:<3}"
    if baseline_label:
        line += f"  {baseline_label:<30}{baseline_value:9.2f} {unit:<3}"
        line += f"{value / baseline_value:6.2f}x"
    if baseline_value > 1.5 * value:
        line += f"  ({baseline_value / value:.1f}x lower)"
    print(line, flush=True)
