"""The window at 1600x900: frame rate, stalls, idle CPU, memory and launch time.

It uses Xvfb if installed, otherwise the desktop. Arguments select cases by name.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time

from clips import VIDEO_4K, Clip
from harness import BENCHMARK_DIRECTORY, print_measurement

OFFICE = BENCHMARK_DIRECTORY.parents[1] / "shared" / "data" / "office"
FALLBACK_CLIP = Clip("office-sized", 1280, 150, loop_count=3)
LONG = Clip("ten-thousand", 512, 150, loop_count=67)


def list_cases():
    """Map case names to factories of (function in window_scripts.py, source, *arguments)."""
    office = OFFICE if OFFICE.is_dir() else FALLBACK_CLIP.get_scenario_directory()
    return {
        "first": lambda: ("measure_launch", "demo"),
        "launch": lambda: ("measure_launch", "demo"),
        "camshift": lambda: ("measure_playback", office, "camshift"),
        "pursuit": lambda: ("measure_playback", office, "pursuit"),
        "4k": lambda: ("measure_playback", VIDEO_4K.get_scenario_directory(), "camshift"),
        "open": lambda: (
            "measure_source_switch",
            "demo",
            office,
            VIDEO_4K.get_scenario_directory(),
        ),
        "seek": lambda: ("measure_seeking", VIDEO_4K.get_scenario_directory()),
        "paused": lambda: ("measure_idling", office),
        "memory": lambda: ("measure_memory", LONG.get_scenario_directory()),
    }


def run_case(name, arguments):
    with tempfile.TemporaryDirectory() as directory:
        environment = os.environ | {"XDG_CONFIG_HOME": directory, "LAUNCHED": str(time.time())}
        if name == "first":  # empty demo and shader caches
            environment |= {"VPTZ_CACHE": directory, "XDG_CACHE_HOME": directory}
        if name == "open":  # empty shader cache
            environment |= {"MESA_SHADER_CACHE_DIR": directory}
        command = [sys.executable, BENCHMARK_DIRECTORY / "window_scripts.py", *arguments]
        output = subprocess.check_output(command, env=environment, text=True)
    for line in output.splitlines():
        label, value, unit = line.split("|")
        print_measurement(f"{name}: {label}", float(value), unit=unit)


def main():
    if shutil.which("xvfb-run") and "VPTZ_ON_XVFB" not in os.environ:
        screen = ["-a", "-s", "-screen 0 1600x900x24"]
        command = ["xvfb-run", *screen, sys.executable, *sys.argv]
        sys.exit(subprocess.call(command, env=os.environ | {"VPTZ_ON_XVFB": "1"}))
    subprocess.run([sys.executable, "-m", "vptz", "info", "demo"], capture_output=True, check=True)
    for name, arguments in list_cases().items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            run_case(name, arguments())


if __name__ == "__main__":
    main()
