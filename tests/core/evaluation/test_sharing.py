"""How a sweep shares cores, memory and a GPU."""

import contextlib
import itertools
import sys
import time

import psutil
import pytest

from support.results import read_deterministic_results, read_summary
from vptz.core.evaluation import batch
from vptz.core.evaluation.experiment import Experiment
from vptz.core.evaluation.resources import ResourceLimits
from vptz.core.evaluation.sweep import run_sweep
from vptz.core.processes import system_limits
from vptz.core.scenario import SourceSpec
from vptz.core.simulation.settings import RunOptions
from vptz.trackers.registry import get_default_pipeline, parse_tracker_specs

LOGGING_TRACKER = """
import mmap, pathlib
from red import Red

HERE = pathlib.Path(__file__).parent

class Logged(Red):
    def __init__(self, grow: float = 0.0):
        self.grow = grow
        self.open_device("dev/nvidia0")

    def start(self, view, box):
        self.open_device("late/dev/nvidia0")

    def open_device(self, pattern):
        for device in HERE.glob(pattern):
            with device.open("r+b") as file:
                self.device = mmap.mmap(file.fileno(), 1)

    def update(self, view):
        with (HERE / "log").open("a") as log:
            log.write(f"{self.grow:g}")
        return super().update(view)
"""


@pytest.fixture
def count_run_switches(scene, write_code, tmp_path):
    """Return a function that sweeps three runs and counts the switches between them."""
    write_code("logged.py", LOGGING_TRACKER)
    trackers = parse_tracker_specs(f"{tmp_path / 'logged.py'}:Logged(grow=[0,1,2])")
    experiment = Experiment(
        trackers, get_default_pipeline, options=RunOptions(size=(160, 120), processing_delay=0.01)
    )

    def count_switches(out, jobs):
        (tmp_path / "log").write_text("")
        run_sweep([SourceSpec(str(scene))], experiment, ResourceLimits(jobs), tmp_path / out)
        return len(list(itertools.groupby((tmp_path / "log").read_text())))

    return count_switches


def test_runs_are_serialized_when_free_memory_is_low(count_run_switches, tmp_path, monkeypatch):
    assert count_run_switches("unlimited", jobs=1) > 30
    monkeypatch.setattr(
        batch, "get_free_memory", itertools.chain([400], itertools.repeat(99)).__next__
    )
    assert count_run_switches("limited", jobs=1) == 3
    assert read_deterministic_results(tmp_path / "limited") == read_deterministic_results(
        tmp_path / "unlimited"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="GPU detection needs /proc")
@pytest.mark.parametrize("directory", ["dev", "late/dev"])
@pytest.mark.slow
def test_gpu_runs_are_serialized(count_run_switches, tmp_path, directory):
    (tmp_path / directory).mkdir(parents=True)
    (tmp_path / directory / "nvidia0").write_text("fake device")
    assert count_run_switches("out", jobs=None) == 3


def test_cgroup_limits_apply(tmp_path, monkeypatch):
    files = {
        "own": "0::/job/step\n",
        "job/cpu.max": "50000 100000\n",
        "job/memory.max": "9000\n",
        "job/memory.stat": "anon 1000\nfile 7000\nshmem 500\n",
        "job/step/cpu.max": "max 100000\n",
        "job/step/memory.max": "max\n",
    }
    (tmp_path / "job/step").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(system_limits, "PROCESS_CGROUP_FILE", tmp_path / "own")
    monkeypatch.setattr(system_limits, "CGROUP_ROOT", tmp_path)
    assert (system_limits.get_usable_core_count(), system_limits.get_free_memory()) == (1, 7500)


GROWING_TRACKER = """
    import subprocess, sys
    from red import Red

    ALLOCATOR = "import sys; [print(flush=True) or b'x' * int(line) for line in sys.stdin]"

    class Growing(Red):
        def __init__(self, megabytes, in_child=False):
            self.byte_count, self.in_child, self.grow = megabytes * 10**6, in_child, 0
        def start(self, view, box):
            self.buffers = []
            if self.in_child:
                command = [sys.executable, "-c", ALLOCATOR]
                pipe = subprocess.PIPE
                self.child = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        def update(self, view):
            if self.in_child:
                print(self.byte_count, file=self.child.stdin, flush=True)
                self.child.stdout.readline()
            else:
                self.buffers.append(b"x" * self.byte_count)
            return super().update(view)
    """


def measure_tree_pss(root):
    total = 0
    with contextlib.suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has PSS")
@pytest.mark.parametrize(("megabytes", "run_count", "limit_gb"), [(5, 6, 0.6), (20, 2, 1.1)])
@pytest.mark.slow
def test_memory_limit_holds_and_changes_no_result(
    scene, write_code, tmp_path, megabytes, run_count, limit_gb
):
    """In the second case, a run exceeds one worker's share of the limit."""
    write_code("growing.py", GROWING_TRACKER)
    command = [sys.executable, "-m", "vptz", "evaluate", "scene", "--size=160x120", "--jobs=2"]
    command += ["--processing-delay=0.01", f"--repeat={run_count}", f"--memory={limit_gb}"]
    command += [f"--tracker=growing.py:Growing(megabytes={megabytes})"]
    peak_bytes = 0
    with psutil.Popen(command, cwd=tmp_path) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, measure_tree_pss(process))
            time.sleep(0.05)
    assert process.returncode == 0
    assert 25 * megabytes * 1e6 < peak_bytes < 1.1 * limit_gb * 1e9
    summary, *steps = read_deterministic_results(tmp_path / "results")
    assert [(row["status"], row["steps"]) for row in summary] == [("ok", "31")] * run_count
    assert steps == steps[:1] * run_count


@pytest.mark.parametrize(
    ("in_child", "option"),
    [(False, "--jobs=1"), (True, "--jobs=1"), (False, "--in-process"), (True, "--in-process")],
)
@pytest.mark.slow
def test_run_that_exceeds_the_memory_limit_fails_alone(
    cli, scene, write_code, tmp_path, in_child, option
):
    write_code("growing.py", GROWING_TRACKER)
    tracker = f"--tracker=growing.py:Growing(megabytes=[30,0], in_child={in_child})"
    options = ["--size=160x120", "--processing-delay=0.01", "--memory=0.5", option]
    assert cli("evaluate", "scene", tracker, *options).returncode == 1
    small, large = read_summary(tmp_path / "results")
    assert (small["status"], large["status"]) == ("ok", "failed")
    assert "`memory=0.5`" in large["error"]


def test_default_memory_budget_fails_no_run(count_run_switches, tmp_path, monkeypatch):
    monkeypatch.setattr(ResourceLimits, "get_memory_budget", lambda _: 1000)
    assert count_run_switches("out", jobs=1) == 3
    assert [row["status"] for row in read_summary(tmp_path / "out")] == ["ok"] * 3
