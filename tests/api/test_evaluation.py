import functools
import os
import subprocess
import sys
import threading
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest

import vptz
from support.red_tracker import Red
from support.synthetic_video import write_scenario

FAST_OPTIONS = {"size": (80, 60), "processing_delay": 0, "jobs": 1}
START_BOXES = []


class SingleRunTracker(Red):
    """Tracks only in an instance's first run. A tracker process cannot import this module."""

    run_count = 0

    def start(self, view, box):
        self.run_count += 1
        START_BOXES.append(box)

    def update(self, view):
        return super().update(view) if self.run_count == 1 else None


def test_importing_vptz_imports_no_submodule():
    code = "import sys, vptz; print(*(m for m in sys.modules if m.startswith(('vptz', 'numpy'))))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["vptz"]
    assert all(getattr(vptz, name) for name in dir(vptz))


def test_version_and_protocols_are_exported():
    assert vptz.__version__ == version("vptz")
    assert hasattr(vptz.Tracker, "update") and hasattr(vptz.Controller, "steer")


def test_every_form_of_a_tracker_runs_under_its_own_label(scenario_directory):
    forms = ["support.red_tracker:Red", Red, Red(), Red(grow=2), functools.partial(Red, grow=2.0)]
    rows = pd.DataFrame(
        vptz.evaluate(scenario_directory, [*forms, lambda: Red(2)], in_process=True, **FAST_OPTIONS)
    )
    overlap = rows.set_index("tracker")["overlap"]
    assert overlap["support.red_tracker:Red"] == overlap["Red"] == overlap["Red (2)"] > 0.7
    assert overlap["Red(grow=2)"] == overlap["Red(grow=2.0)"] == overlap["<lambda>"]
    assert overlap["<lambda>"] < overlap["Red"]


@pytest.mark.parametrize("in_process", [False, True])
def test_each_run_gets_a_copy_of_an_object(scenario_directory, in_process):
    START_BOXES.clear()
    tracker = SingleRunTracker()
    first, second = vptz.evaluate(
        scenario_directory, {"t": tracker}, repeat=2, in_process=in_process, **FAST_OPTIONS
    )
    assert first["tracker"] == "t" and first["overlap"] == second["overlap"] > 0.7
    assert tracker.run_count == 0 and len(START_BOXES) == 2 * in_process


def test_an_object_that_cannot_be_copied_runs_only_in_process(scenario_directory):
    tracker = Red()
    tracker.lock = threading.Lock()
    with pytest.raises(vptz.InputError, match=r"Red cannot be pickled.*lock.*in_process=True"):
        vptz.evaluate(scenario_directory, tracker, **FAST_OPTIONS)
    assert (
        vptz.evaluate(scenario_directory, tracker, in_process=True, **FAST_OPTIONS)[0]["status"]
        == "ok"
    )


def test_an_uncopyable_instance_is_valid_for_one_run_per_sweep(scenario_directory):
    tracker = Red()
    tracker.lock = threading.Lock()
    for _ in range(2):
        rows = vptz.evaluate(scenario_directory, tracker, in_process=True, repeat=2, **FAST_OPTIONS)
        assert [row["status"] for row in rows] == ["ok", "failed"]
        assert "Red cannot be copied" in rows[1]["error"] and "lock" in rows[1]["error"]


def test_tracker_failure_gives_a_row_and_a_traceback_and_closes_the_tracker(
    scenario_directory, capsys
):
    closed = []

    class FailingTracker(Red):
        def update(self, view):
            raise KeyError("oops")

        def close(self):
            closed.append(True)

    [row] = vptz.evaluate(scenario_directory, FailingTracker, in_process=True, **FAST_OPTIONS)
    assert (row["status"], row["error"]) == ("failed", "KeyError: 'oops'")
    assert 'raise KeyError("oops")' in capsys.readouterr().err
    assert closed == [True]  # excludes the probe instance, which is never started


def test_a_label_does_not_change_a_run(tmp_path):
    flat = write_scenario(tmp_path, frames=3, flat=True)
    rows = vptz.evaluate(flat, Red, controllers={"": "fixed", "still": "fixed"}, in_process=True)
    assert [row["controller"] for row in rows] == ["fixed", "still"]
    assert rows[0]["tce"] == rows[1]["tce"]


def test_numpy_scalars_give_the_same_run_ids_as_python_numbers(scenario_directory):
    common_options = {"in_process": True, "processing_delay": 0}
    python_rows = vptz.evaluate(
        scenario_directory, Red, comm_delay=[0.0, 1.0], fov=60.0, size=(40, 30), **common_options
    )
    numpy_options = {"comm_delay": np.arange(2), "fov": np.int64(60), "size": np.array([40, 30])}
    numpy_rows = vptz.evaluate(
        vptz.open_scenario(scenario_directory),
        Red,
        seed=np.int64(0),
        **numpy_options,
        **common_options,
    )
    assert [row["run"] for row in python_rows] == [row["run"] for row in numpy_rows]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda scenario: vptz.evaluate(scenario, []), "no tracker"),
        (lambda scenario: vptz.evaluate(scenario, 3, in_process=True), "int has no start method"),
        (lambda scenario: vptz.evaluate(Red, scenario), "`source` must be a path"),
        (
            lambda scenario: vptz.evaluate(scenario, Red, size="640x480"),
            r"`size` must be \(width, height\)",
        ),
        (
            lambda scenario: vptz.evaluate(scenario, Red, comm_delay="soon"),
            "`comm_delay` must be a number",
        ),
        (lambda scenario: scenario.render(24), "no frame 24"),
        (lambda scenario: scenario.render(0.5), "`frame` must be an integer"),
        (lambda scenario: scenario.episode("blue"), "choose from red"),
        (lambda scenario: scenario.episode().step((1, 2, 3)), "`box` must be .x, y, w, h."),
        (
            lambda scenario: scenario.episode().step(None, seconds=-1),
            "`seconds` must be finite and at least 0",
        ),
        (lambda scenario: list(scenario.episode(size=(8, 8))), "call episode.step"),
        (lambda scenario: scenario.episode(comm_delay=9).view, "is done"),
    ],
)
def test_invalid_argument_raises_input_error(scenario_directory, call, message):
    with pytest.raises(vptz.InputError, match=message):
        call(vptz.open_scenario(scenario_directory))


SCRIPT_TEMPLATE = """
import vptz, helper

class Mine:
    def start(self, view, box): self.box = box
    def update(self, view): return helper.get_box(self.box)

def print_overlaps(**options):
    rows = vptz.evaluate({scene!r}, Mine, size=(80, 60), processing_delay=0, **options)
    print("overlaps", *(row["overlap"] > 0 for row in rows))
"""


@pytest.mark.slow
def test_script_without_a_main_guard_is_executed_once(scenario_directory, tmp_path):
    (tmp_path / "helper.py").write_text("def get_box(box): return box")
    script = (
        SCRIPT_TEMPLATE.format(scene=str(scenario_directory))
        + "print('started'); print_overlaps(jobs=2, repeat=2)"
    )
    (tmp_path / "script.py").write_text(script)
    output = subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True)
    assert output.splitlines() == ["started", "overlaps True True"]


def test_notebook_class_runs_and_reloads_an_edited_module(scenario_directory, tmp_path):
    from jupyter_client.manager import start_new_kernel

    (tmp_path / "helper.py").write_text("def get_box(box): return box")
    environment = os.environ | {"IPYTHONDIR": str(tmp_path / "ipython")}
    manager, client = start_new_kernel(cwd=str(tmp_path), env=environment)

    def execute_cell(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=120)
        assert reply["content"]["status"] == "ok", reply["content"]
        return "".join(message["content"].get("text", "") for message in messages)

    try:
        execute_cell(SCRIPT_TEMPLATE.format(scene=str(scenario_directory)))
        assert "overlaps True" in execute_cell("print_overlaps(out='out', jobs=1)")
        (tmp_path / "helper.py").write_text("def get_box(box): return 0, 0, 1, 1")
        assert "overlaps False" in execute_cell("print_overlaps(out='out', jobs=1)")
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
