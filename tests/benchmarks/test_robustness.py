import subprocess
import sys
from pathlib import Path

import pytest

from support.datasets import write_otb
from support.synthetic_video import make_slide_boxes

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "robustness.py"


@pytest.mark.slow
def test_boxes_match_the_images_in_every_variant(tmp_path):
    write_otb(tmp_path / "Slide", make_slide_boxes(24))
    command = [sys.executable, SCRIPT, tmp_path / "Slide", "--tracker", "pursuit(coast=0)"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    (row,) = (line for line in output.splitlines() if "Slide" in line)
    *overlaps, _ = map(float, row.split()[1:])
    assert len(overlaps) == 6
    assert min(overlaps) > 0.8
