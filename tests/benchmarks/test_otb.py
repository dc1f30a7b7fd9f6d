import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.datasets import write_otb
from support.synthetic_video import make_slide_boxes

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "otb.py"


@pytest.mark.parametrize(
    ("metric", "unit", "expected"),
    [
        ("cle", 1, [48, 77, 45, 9]),
        ("overlap", 0.01, [0.38, 0.34, 0.55, 0.68]),
        ("success", 0.01, [0.39, 0.34, 0.64, 0.82]),
    ],
)
def test_published_rows_average_to_the_published_means(metric, unit, expected):
    rows = runpy.run_path(SCRIPT)["read_published_results"]().values()
    names = "mil", "ct", "stc", "au-stc"
    means = [np.mean([float(row[f"{metric} {name}"]) for row in rows]) for name in names]
    assert (len(rows), means) == (30, pytest.approx(expected, abs=unit))


def test_only_matching_sequences_are_compared_with_published_results(tmp_path):
    for name in ("Suv", "girl", "Other"):
        write_otb(tmp_path / "OTB" / name, make_slide_boxes(4))
    command = [sys.executable, SCRIPT, "OTB", "--skip=mil", "--skip=ablation", "--jobs=1"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    table = result.stdout.split("\n\n")[1].splitlines()
    rows = {line.split("  ")[0].strip(): line.split() for line in table}
    assert rows["overlap"][1:] == ["ct", "stc", "au-stc"]
    assert rows["Suv"][2::2] == ["(0.26)", "(0.52)", "(0.84)"]
    assert rows["mean of the 2 in the paper"][-5::2] == ["(0.27)", "(0.54)", "(0.78)"]
    assert all(0.7 < float(cell) <= 1 for cell in rows["Other"][1:] + rows["mean of all 3"][4:])
