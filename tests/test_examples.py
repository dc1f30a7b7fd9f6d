import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest

import vptz
from support.red_tracker import Red
from support.small_demo import create_demo_runner
from support.synthetic_video import write_scenario
from support.synthetic_views import REFERENCE_CAMERA, create_tracker, measure_overlaps

EXAMPLES = Path(__file__).parents[1] / "examples"
FAST_OPTIONS = {"size": (160, 120), "processing_delay": 0, "in_process": True}


def test_flow_tracker_compensates_rotation_and_zoom():
    boxes = [(100 + 3 * frame, 100 - frame, 40, 50) for frame in range(8)]
    cameras = [replace(REFERENCE_CAMERA, pan=frame % 2 * 6, fov=60 - frame) for frame in range(8)]
    assert (
        min(measure_overlaps(create_tracker(f"{EXAMPLES}/flow_tracker.py:Flow"), boxes, cameras))
        > 0.8
    )


def test_calm_controller_keeps_target_within_dead_zone(tmp_path):
    controllers = {"calm": f"{EXAMPLES}/calm_controller.py:Calm", "recenter": "recenter"}
    scene = write_scenario(tmp_path, frames=16)
    calm, recenter = vptz.evaluate(scene, Red, controllers=controllers, **FAST_OPTIONS)
    assert 2 * recenter["tce"] < calm["tce"] < 0.15 * 120


def test_gymnasium_example_improves_reward(tmp_path):
    output = create_demo_runner(tmp_path)(EXAMPLES / "gym_loop.py")
    for camera in ("stop-and-go", "streaming"):
        stationary, teacher = map(float, re.findall(rf"{camera},.* return (\S+)", output))
        assert stationary < teacher


@pytest.mark.slow
def test_training_example_beats_a_fixed_camera(tmp_path):
    pytest.importorskip("torch")
    options = "--updates=80", "--scenes=1", "--seconds=2"
    command = [sys.executable, EXAMPLES / "train_policy.py", tmp_path, *options]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    fixed_live_tf, policy_live_tf = map(float, re.findall(r"test live TF (\S+)", output))
    assert policy_live_tf < fixed_live_tf
    assert all((tmp_path / name).is_file() for name in ("policy.pt", "curve.csv", "curve.png"))


def test_analysis_example_prints_tables(tmp_path):
    output = create_demo_runner(tmp_path)(EXAMPLES / "analysis.py")
    assert re.search(r"camshift +0\.\d+ +0\.\d+", output) and "The worst run is" in output


def test_plugin_registers_tracker_and_controller(tmp_path, monkeypatch):
    """Write the installed layout directly, because building the package needs the network."""
    project = tomllib.loads((EXAMPLES / "plugin/pyproject.toml").read_text())
    for module in project["tool"]["setuptools"]["py-modules"]:
        shutil.copy(EXAMPLES / "plugin" / f"{module}.py", tmp_path)
    (dist_info := tmp_path / "vptz_baselines-0.1.0.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Name: vptz-baselines\nVersion: 0.1.0\n")
    with (dist_info / "entry_points.txt").open("w") as file:
        for group, names in project["project"]["entry-points"].items():
            print(f"[{group}]", *map(" = ".join, names.items()), sep="\n", file=file)
    monkeypatch.syspath_prepend(tmp_path)
    scene = write_scenario(tmp_path / "scene", frames=16)
    patrols = "patrol(degrees_per_second=[0, 32])"  # the target moves at 32 degrees per second
    stationary, matched = vptz.evaluate(scene, "stand-still", controllers=patrols, **FAST_OPTIONS)
    assert matched["tce"] < stationary["tce"] / 2 and 0 < stationary["overlap"] < 0.5
