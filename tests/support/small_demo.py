"""A small `demo` for the manual and the examples: the built-in one is slow to generate."""

import os
import subprocess
import sys

from support.synthetic_video import make_walk_records, write_ground_truth, write_scenario
from vptz.core.synthetic import GENERATOR_VERSION

SEQUENCES = "anna-torso", "anna-head"


def create_demo_runner(directory):
    """Return a function that runs Python in `directory`, with the small `demo` in its cache."""
    demo = write_scenario(directory / "cache" / f"scenes-{GENERATOR_VERSION}" / "demo", frames=48)
    write_ground_truth(demo / "red.csv", make_walk_records(12))
    tables = (f'[[sequences]]\nname = "{name}"\ntruth = "red.csv"\n' for name in SEQUENCES)
    text = "".join(f'{table}attributes = ["FM"]\n' for table in tables)
    (demo / "scenario.toml").write_text(f'video = "video.mp4"\n{text}')
    environment = os.environ | {"VPTZ_CACHE": str(directory / "cache"), "MPLBACKEND": "agg"}

    def run_python(*arguments):
        command = [sys.executable, *map(str, arguments)]
        result = subprocess.run(
            command, cwd=directory, env=environment, capture_output=True, text=True, timeout=200
        )
        assert result.returncode == 0, result.stderr
        assert "Traceback" not in result.stderr and " failed: " not in result.stderr, result.stderr
        return result.stdout

    return run_python
