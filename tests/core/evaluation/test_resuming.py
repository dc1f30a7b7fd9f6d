"""Interruption and resumption of sweeps, and concurrent use of a result directory."""

import math
import os
import shutil
import signal
import subprocess
import sys
from unittest.mock import Mock

import psutil
import pytest

from support.results import is_alive, read_deterministic_results, read_summary, wait_until
from support.synthetic_video import make_walk_records, write_ground_truth, write_scenario
from vptz.core.evaluation.experiment import Experiment
from vptz.core.evaluation.resources import ResourceLimits
from vptz.core.evaluation.sweep import run_sweep
from vptz.core.results.store import ResultStore
from vptz.core.scenario import SourceSpec
from vptz.core.simulation.settings import RunOptions
from vptz.trackers.registry import get_default_pipeline, parse_tracker_specs

BLOCKING_TRACKER = """
import os, re
from red import Red

class Gated(Red):
    def update(self, view):
        if self.grow == 3 and view.time > 1 and os.path.exists("gate"):
            open(f"blocked-{os.getpid()}", "w").close()
            re.match("(a*)*b", "a" * 99)  # in C, where no signal handler runs
        return super().update(view)
"""


def start_evaluation(tmp_path, *arguments, **options):
    fixed_options = ["--size", "160x120", "--processing-delay", "0.01", "--out", "out"]
    command = [sys.executable, "-m", "vptz", "evaluate", "scene", *fixed_options, *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=tmp_path, **pipes, **options)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
@pytest.mark.slow
def test_interrupted_sweep_terminates_its_processes_and_resumes(
    evaluate, write_code, tmp_path, signal_name
):
    write_code("gated.py", BLOCKING_TRACKER)
    sweep = ["--tracker", "gated.py:Gated(grow=[0,1,2,3])", "--jobs", "2"]
    evaluate(*sweep, out="uninterrupted")
    (tmp_path / "gate").touch()
    command = start_evaluation(
        tmp_path, *sweep, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)
    )
    wait_until(lambda: [*tmp_path.glob("blocked-*")] and len([*tmp_path.glob("out/runs/*")]) == 2)
    descendants = psutil.Process(command.pid).children(recursive=True)
    assert {f"blocked-{child.pid}" for child in descendants} >= {
        p.name for p in tmp_path.glob("blocked-*")
    }
    command.send_signal(signal.Signals[signal_name])
    stderr = command.communicate(timeout=60)[1]
    assert "Traceback" not in stderr
    assert ("to resume" in stderr) == (signal_name == "SIGINT")
    wait_until(lambda: not any(map(is_alive, descendants)))

    (tmp_path / "gate").unlink()
    resumed = evaluate(*sweep)
    assert "(2 reused)" in resumed.stdout and "resumed an interrupted sweep" in resumed.stderr
    assert "reused" not in evaluate(*sweep).stdout  # the sweep is complete now
    assert read_deterministic_results(tmp_path / "out") == read_deterministic_results(
        tmp_path / "uninterrupted"
    )


def test_write_error_preserves_finished_runs(evaluate, tmp_path):
    resource = pytest.importorskip("resource")
    sweep = ["--tracker", "red.py:Red", "--comm-delay", "0,0.5", "--size", "32x24", "--jobs", "1"]
    evaluate(*sweep, out="uninterrupted")
    limit = resource.RLIMIT_FSIZE, (6000, 6000)  # bytes; only the shorter run's steps.csv fits
    command = start_evaluation(tmp_path, *sweep, preexec_fn=lambda: resource.setrlimit(*limit))
    stderr = command.communicate(timeout=60)[1]
    [line] = [line for line in stderr.splitlines() if not line.endswith("%")]  # omits progress
    assert command.returncode == 2 and "out" in line and "disk" in line
    assert "(1 reused)" in evaluate(*sweep).stdout
    assert read_deterministic_results(tmp_path / "out") == read_deterministic_results(
        tmp_path / "uninterrupted"
    )


def test_run_is_reused_only_if_its_inputs_are_unchanged(evaluate, scene, write_code, tmp_path):
    def is_reused():
        return "reused" in evaluate("--tracker", "mine.py:Mine", "--reuse").stdout

    write_code("early.py", "")
    write_code("late.py", "GROW = 1")
    write_code(
        "mine.py",
        """
        import early
        from red import Red
        class Mine(Red):
            def update(self, view):
                from late import GROW
                self.grow = GROW
                return super().update(view)
        """,
    )
    assert not is_reused()
    first_overlap = read_summary(tmp_path / "out")[0]["overlap"]
    write_code("unrelated.py", "")
    assert is_reused()
    write_code("late.py", "GROW = 9")
    assert not is_reused() and read_summary(tmp_path / "out")[0]["overlap"] < first_overlap
    write_code("early.py", "# edited")
    assert not is_reused()
    write_ground_truth(scene / "red.csv", make_walk_records(32, span=(14, 21)))
    assert not is_reused()
    write_scenario(tmp_path / "other", size=(400, 200))
    shutil.copy(tmp_path / "other/video.mp4", scene)
    assert not is_reused()
    assert len(read_summary(tmp_path / "out")) == 1
    assert len([*(tmp_path / "out/superseded").iterdir()]) == 4


def test_in_process_runs_bypass_the_cache(scene, tmp_path):
    def count_reused(**resources):
        experiment = Experiment(
            parse_tracker_specs("camshift"),
            get_default_pipeline,
            comm_delays=[1],
            options=RunOptions(size=(32, 24)),
        )
        return run_sweep(
            [SourceSpec(str(scene))], experiment, ResourceLimits(**resources), tmp_path
        ).reused_count

    no_timeout = {"timeout": math.inf}
    resource_limits = [{}, no_timeout, {"in_process": True}, {}]
    assert [count_reused(**limits) for limits in resource_limits] == [0, 1, 0, 0]


def test_source_edit_during_a_sweep_sets_exit_status_1(evaluate, write_code):
    write_code(
        "edited.py",
        """
        from red import Red
        class Edited(Red):
            def start(self, view, box):
                with open(__file__, "a") as file:
                    file.write("# saved again")
        """,
    )
    stderr = evaluate(
        "--tracker", "edited.py:Edited", "--comm-delay", "0.5,1", "--in-process", expected_status=1
    ).stderr
    assert "edited.py changed during the sweep" in stderr


def test_locked_summary_does_not_prevent_storing_runs(scene, tmp_path, monkeypatch):
    monkeypatch.setattr("vptz.core.evaluation.scheduler.MIN_SUMMARY_INTERVAL", 0)
    monkeypatch.setattr(ResultStore, "write_summary", Mock(side_effect=PermissionError))
    experiment = Experiment(
        parse_tracker_specs("camshift"),
        get_default_pipeline,
        comm_delays=[0.5, 1],
        options=RunOptions(size=(32, 24)),
    )
    [problem] = run_sweep(
        [SourceSpec(str(scene))], experiment, ResourceLimits(jobs=1), tmp_path
    ).problems
    assert "summary.csv is out of date" in problem and len([*tmp_path.glob("runs/*")]) == 2


def test_moved_data_is_reused_and_still_replays(cli, evaluate, scene, tmp_path):
    evaluate("--tracker", "red.py:Red")
    (tmp_path / "disk").mkdir()
    scene.rename(tmp_path / "disk/scene")
    [run] = (tmp_path / "out/runs").iterdir()
    assert cli("replay", run).returncode == 2
    assert cli("replay", run, "--source", "disk/scene").returncode == 0
    options = ["--size", "160x120", "--processing-delay", "0.01", "--out", "out", "--reuse"]
    assert "reused" in cli("evaluate", "disk/scene", "--tracker", "red.py:Red", *options).stdout
    assert cli("replay", run).returncode == 0


def test_user_files_in_the_result_directory_are_preserved(evaluate, tmp_path):
    out = tmp_path / "out"
    (out / "runs/mine").mkdir(parents=True)
    (out / "runs/mine/run.json").write_text("user data 1")
    (out / "summary.csv").write_text("user data 2")
    evaluate("--tracker", "red.py:Red")
    (out / "runs" / read_summary(out)[0]["run"] / "notes.txt").write_text("user data 3")
    with (out / "summary.csv").open("a") as file:
        file.write("user data 4")
    assert "superseded" in evaluate("--tracker", "red.py:Red", "--fresh").stderr
    contents = "".join(path.read_text() for path in out.rglob("*") if path.is_file())
    assert all(f"user data {number}" in contents for number in (1, 2, 3, 4))
    assert len(read_summary(out)) == 1


@pytest.mark.slow
def test_two_commands_share_a_directory(evaluate, tmp_path):
    grids = ["red.py:Red(grow=[0,1,2,3])", "red.py:Red(grow=[2,3,4,5])"]
    for command in [start_evaluation(tmp_path, "--tracker", grid, "--jobs", "1") for grid in grids]:
        assert command.communicate(timeout=120) and command.returncode == 0
    evaluate("--tracker", "red.py:Red(grow=[0,1,2,3,4,5])", out="alone")
    assert read_deterministic_results(tmp_path / "out") == read_deterministic_results(
        tmp_path / "alone"
    )
