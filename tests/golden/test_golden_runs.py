"""Compare each built-in tracker and controller with recorded steps.

The scenario is a synthetic H.264 panorama (H.264 decoding is bit-exact): a textured target passes a
distractor and is briefly occluded by a pillar. After an intended change of behaviour, replace the
file in `steps/` with the `steps.csv` that the failure names.
"""

import csv
from pathlib import Path

import pytest

GOLDEN_DIRECTORY = Path(__file__).parent
COMMON_OPTIONS = ["--size=160x120", "--fov=60", "--processing-delay=0.01", "--jobs=1"]
STC, AU_STC = "stc(scale_rule=peak)", "au-stc(scale_rule=peak, directions=cross)"  # as in 0.4.0
ZOOM = "zoom(margin=0.5, size=0.5)"  # the defaults would not zoom in on a target this large
# (tracker, controller, communication delay in seconds): tolerance in pixels or degrees.
# The control loop amplifies rounding differences. Each tolerance is about twice the largest
# difference among five sets of CPU code paths of OpenBLAS, NumPy, OpenCV and llvmpipe.
TOLERANCES = {
    ("camshift", "recenter", 0): 1e-6,
    (STC, "recenter", 0): 0.5,
    (AU_STC, "recenter", 0): 0.25,
    ("ct", "recenter", 0): 2.5,
    ("mil", "recenter", 0): 1e-6,
    ("pursuit", "recenter", 0): 1.2,
    ("pursuit", "fixed", 0.125): 0.02,
    ("pursuit", "predictive", 0.125): 0.8,
    ("pursuit", ZOOM, 0.125): 1.0,
    (AU_STC, "predictive", 0.125): 0.9,
    (AU_STC, ZOOM, 0.125): 4.0,
}
# Times, ratios and integers get a tenth of the tolerance, so integers must be equal.
UNIT_SCALE_COLUMNS = {
    *("frame", "lost", "in_view", "overlap", "confidence"),
    *("now", "processing_delay", "motion_delay"),
}


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def parse_column(rows, column):
    return [float(row[column]) if row[column] else None for row in rows]


@pytest.mark.parametrize(("tracker", "controller", "comm_delay"), TOLERANCES)
def test_steps_match_golden_run(cli, tmp_path, tracker, controller, comm_delay):
    arguments = ["evaluate", GOLDEN_DIRECTORY / "scenario", "--out", "results", *COMMON_OPTIONS]
    arguments += ["--tracker", tracker, "--controller", controller, f"--comm-delay={comm_delay}"]
    result = cli(*arguments)
    assert result.returncode == 0, result.stderr
    (steps_path,) = tmp_path.glob("results/runs/*/steps.csv")
    if "llvmpipe" not in steps_path.with_name("run.json").read_text(encoding="utf-8"):
        pytest.skip("the golden runs use the llvmpipe renderer; other renderers give other pixels")

    file_name = f"{tracker.partition('(')[0]}_{controller.partition('(')[0]}.csv"
    actual, expected = read_rows(steps_path), read_rows(GOLDEN_DIRECTORY / "steps" / file_name)
    tolerance = TOLERANCES[tracker, controller, comm_delay]
    for column in expected[0]:
        if column == "seconds":  # measured processing time
            continue
        column_tolerance = tolerance / 10 if column in UNIT_SCALE_COLUMNS else tolerance
        assert parse_column(actual, column) == pytest.approx(
            parse_column(expected, column), abs=column_tolerance
        ), f"column {column} of {steps_path} differs from {file_name}"
