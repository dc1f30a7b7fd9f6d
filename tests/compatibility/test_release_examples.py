"""The Python examples of release 0.4.0 must run unchanged.

`manual/` has each page's blocks, concatenated in order, and `examples/` has the example files.
They are stored as .txt, so that formatters and rename tools do not modify them.
"""

import re
import shutil
from pathlib import Path

import pytest

import vptz
from support.red_tracker import Red
from support.small_demo import create_demo_runner
from support.synthetic_video import write_scenario

RELEASE_DIRECTORY = Path(__file__).parent / "release-0.4.0"
FAST_OPTIONS = {"size": (160, 120), "processing_delay": 0}


@pytest.fixture
def copy_example(tmp_path):
    def copy_as_module(name):
        source = RELEASE_DIRECTORY / f"{name}.txt"
        return shutil.copy(source, tmp_path / f"{source.stem}.py")

    return copy_as_module


@pytest.fixture
def scenario_directory(tmp_path):
    return write_scenario(tmp_path / "scenario", frames=16)


@pytest.mark.parametrize(
    ("name", "expected_output"),
    [
        (
            "manual/python",
            r"(?s)Still\(scale=1.5\) +anna-torso +0\.\d.*camshift",
        ),
        ("manual/writing-a-tracker", r"\A\Z"),
        ("examples/analysis", r"(?s)camshift +0\.\d+ +0\.\d+.*The worst run is"),
        ("examples/gym_loop", r"stand_still on .* reward \d.*\nteacher on .* reward \d"),
    ],
    ids=["python", "writing-a-tracker", "analysis", "gym_loop"],
)
def test_script_runs(name, expected_output, copy_example, tmp_path):
    assert re.search(expected_output, create_demo_runner(tmp_path)(copy_example(name)))


@pytest.mark.parametrize(
    ("name", "class_name"), [("manual/README", "Mine"), ("examples/flow_tracker", "Flow")]
)
def test_tracker_keeps_target_in_view(name, class_name, copy_example, scenario_directory):
    tracker = f"{copy_example(name)}:{class_name}"
    [row] = vptz.evaluate(scenario_directory, tracker, **FAST_OPTIONS)
    assert (row["status"], row["tf"]) == ("ok", 0) and row["overlap"] > 0.5


def test_calm_controller_keeps_target_within_dead_zone(copy_example, scenario_directory):
    controllers = [f"{copy_example('examples/calm_controller')}:Calm(slack=0.15)", "recenter"]
    rows = vptz.evaluate(scenario_directory, Red, controllers=controllers, **FAST_OPTIONS)
    errors = {row["controller"]: row["tce"] for row in rows}
    assert 2 * errors["recenter"] < errors[controllers[0]] < 0.15 * 120


def test_plugin_controller_pans_at_target_speed(copy_example, scenario_directory):
    module_path = copy_example("examples/vptz_baselines")
    controllers = f"{module_path}:Patrol(degrees_a_second=[0, 32])"  # the target's speed is 32
    stationary, matched = vptz.evaluate(
        scenario_directory, f"{module_path}:StandStill", controllers=controllers, **FAST_OPTIONS
    )
    assert matched["tce"] < stationary["tce"] / 2 and 0 < stationary["overlap"] < 0.5
