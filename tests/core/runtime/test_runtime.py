"""User trackers in real runtimes."""

import hashlib
import os
import socket
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from vptz.core.geometry import Box, Camera
from vptz.core.runtime.component_spec import PipelineSpec
from vptz.core.runtime.factory import RuntimeFactory
from vptz.core.runtime.messages import LoadRequest, RunFailure, StartRequest, UpdateRequest
from vptz.core.runtime.output_validation import (
    InvalidOutputError,
    validate_box,
    validate_confidence,
)
from vptz.core.runtime.parameters import check_arguments, inspect_parameters
from vptz.core.runtime.stopwatch import Stopwatch
from vptz.core.runtime.tracker_runtime import wait_for_replies
from vptz.trackers.registry import parse_controller_specs, parse_tracker_specs


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Return a function that writes a file in a temporary working directory."""
    (root := tmp_path / "mon été").mkdir()
    monkeypatch.chdir(root)

    def write_file(name, text=""):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(textwrap.dedent(text))

    return write_file


def run_one_step(runtime_factory, tracker, controller="fixed", seed=0):
    """Return the tracker's output and the paths of its tracked source files."""
    pipeline = PipelineSpec(*parse_tracker_specs(tracker), *parse_controller_specs(controller))
    runtime = runtime_factory.create_runtime(pipeline, 4, 4)
    camera, files = Camera(width=4, height=4), {}
    start = StartRequest(0, camera, False, Box(0, 0, 1, 1), None)
    try:
        for request in LoadRequest(pipeline, seed), start, UpdateRequest(1, camera, False):
            runtime.submit_request(request)
            while (reply := runtime.poll()) is None:
                wait_for_replies([runtime])
            assert not isinstance(reply.result, RunFailure), reply.result
            files |= reply.code_digests
    finally:
        runtime.close()
    names = (file.removeprefix(f"{Path.cwd()}{os.sep}") for file in files)
    return reply.result, {name.replace(os.sep, "/") for name in names}


def test_imported_modules_are_tracked_and_data_files_are_not(project):
    for name in ("lib/shared.py", "settings.toml", "net.onnx", "unused.py"):
        project(name)
    project(
        "trackers/mine.py",
        """
        import pathlib, sys
        sys.path.append("lib")
        import csv, numpy.linalg, shared
        pathlib.Path("settings.toml").read_text()

        class Mine:
            def __init__(self, weights):
                open(weights).close()
            def start(self, view, box): ...
            def update(self, view): ...
        """,
    )
    with RuntimeFactory() as runtime_factory:
        _, files = run_one_step(runtime_factory, "trackers/mine.py:Mine(weights=net.onnx)")
    project_files = {file for file in files if not Path(file).is_absolute()}
    assert project_files == {"trackers/mine.py", "lib/shared.py"}
    assert all("trackers/" in file for file in files - project_files)  # the controller's modules


def test_file_in_a_package_resolves_its_project_imports(project):
    project("src/lab/__init__.py")
    project("src/lab/sizes.py", "W = 3")
    project("src/lab/siam/__init__.py", "from .mine import Mine")
    project("src/lab/siam/net.py", "H = 4")
    project("config.py", "X = 1")
    project(
        "src/lab/siam/mine.py",
        """
        from config import X
        from lab.sizes import W
        from .net import H

        class Mine:
            def start(self, view, box): ...
            def update(self, view):
                return X, 2, W, H
        """,
    )
    with RuntimeFactory() as runtime_factory:
        output, files = run_one_step(runtime_factory, "src/lab/siam/mine.py:Mine")
    assert output.box == (1, 2, 3, 4) and {"config.py", "src/lab/sizes.py"} <= files


def test_file_is_imported_once_and_is_importable_by_subprocesses(project):
    project(
        "both.py",
        """
        import multiprocessing
        seen = []

        def double_value(x):
            return 2 * x

        class Tracker:
            def start(self, view, box): ...
            def update(self, view):
                with multiprocessing.get_context("spawn").Pool(1) as pool:
                    seen.append(pool.apply_async(double_value, [4]).get(30))

        class Controller(Tracker):
            def steer(self, view, box, confidence):
                return seen[0], 0
        """,
    )
    with RuntimeFactory() as runtime_factory:
        output, _ = run_one_step(runtime_factory, "both.py:Tracker", "both.py:Controller")
    assert output.command == (8, 0)


def test_runs_share_no_socket_and_get_their_own_seed(project):
    # A tracker's own directory precedes an installed PyTorch; the working directory does not.
    project("own/torch.py", "def manual_seed(seed): globals().update(seed=seed)")
    with socket.create_server(("127.0.0.1", 0)) as server, RuntimeFactory() as runtime_factory:
        project(
            "own/client.py",
            f"""
            import socket, torch
            link = socket.create_connection({server.getsockname()})

            class Client:
                def start(self, view, box): ...
                def update(self, view):
                    return link.getsockname()[1], torch.seed, hash("text") % 999 + 1, 1
            """,
        )
        first_box, second_box = (
            run_one_step(runtime_factory, "own/client.py:Client", seed=seed)[0].box
            for seed in (1, 2)
        )
    assert first_box.x != second_box.x
    assert (first_box.y, second_box.y) == (1, 2)
    assert first_box.w == second_box.w


@pytest.mark.parametrize(
    "line",
    [
        "self.log = open('log', 'w'); self.log.write('flushed')",
        "RETAINED.append(open('log', 'w')); RETAINED[0].write('flushed')",
        "atexit.register(write)",
        "Logger.__del__ = lambda _: write(); self.cycle = self",
        "threading.Timer(0.1, write).start()",
        "RETAINED.append(Late())",  # which is freed only with its module
    ],
)
def test_output_deferred_until_exit_is_flushed(project, line):
    Path("logger.py").write_text(
        "import atexit, pathlib, threading\n"
        "RETAINED = []\n"
        "def write(): pathlib.Path('log').write_text('flushed')\n"
        "class Logger:\n"
        f"    def start(self, view, box): {line}\n"
        "    def update(self, view): return None\n"
        + "class Late:\n    def __del__(self, open=open): open('log', 'w').write('flushed')\n"
        * ("Late" in line)
    )
    with RuntimeFactory() as runtime_factory:
        run_one_step(runtime_factory, "logger.py:Logger")
        log, deadline = Path("log"), time.monotonic() + 10
        while not (log.exists() and log.read_text()) and time.monotonic() < deadline:
            time.sleep(0.02)
    assert log.read_text() == "flushed"


def test_output_arrays_may_have_singleton_axes():
    column = np.array([[1.0], [2], [3], [4]], np.float32)
    for output in column, column.T, tuple(column):
        assert validate_box(output) == (1, 2, 3, 4)
    assert validate_confidence(np.array([[0.5]])) == 0.5
    for output in np.ones((2, 4)), np.ones((4, 2)), np.ones((2, 2)), np.ones(1):
        with pytest.raises(InvalidOutputError):
            validate_box(output)


def test_constructor_may_lack_a_signature_or_valid_annotations():
    def create_tracker(rate: "how fast, roughly" = 1): ...  # noqa: F722

    assert [parameter.name for parameter in inspect_parameters(create_tracker)] == ["rate"]
    assert inspect_parameters(dict) == []
    check_arguments("written in C", dict, {"rate": 2})


@pytest.fixture
def single_core():
    if not Path("/proc/thread-self/schedstat").exists():
        pytest.skip("needs Linux scheduler statistics")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    yield
    os.sched_setaffinity(0, cores)


def consume_cpu(duration):
    data, deadline = bytes(2**20), time.thread_time() + duration
    while time.thread_time() < deadline:
        hashlib.sha256(data)  # releases the GIL


def test_stopwatch_charges_contention_with_own_threads(single_core):
    with Stopwatch() as stopwatch, ThreadPoolExecutor(3) as pool:
        pool.map(consume_cpu, [0.03] * 3)
        consume_cpu(0.03)
    assert stopwatch.elapsed_time >= 0.99 * 4 * 0.03  # the total CPU time, on one core


def test_stopwatch_charges_contention_with_child_processes(single_core):
    program = "import time\nwhile time.process_time() < 0.1: pass"
    with Stopwatch() as stopwatch, subprocess.Popen([sys.executable, "-c", program]):
        consume_cpu(0.1)
    assert stopwatch.elapsed_time >= 0.99 * 2 * 0.1


CONFIGURABLE_TRACKER = """
    {top_level_import}
    from helpers.sizes import SIZE

    class Configured:
        def start(self, view, box): ...
        def update(self, view):
            import config
            return config.VALUE, SIZE, 1, 1
        def steer(self, view, box, confidence):
            import config
            return config.VALUE, SIZE
    """


@pytest.mark.parametrize("in_process", [False, True])
@pytest.mark.parametrize("top_level_import", ["import config", ""])
def test_sibling_modules_of_one_name_stay_separate(project, in_process, top_level_import):
    for value, directory in enumerate([".", "b"], 1):
        project(f"{directory}/config.py", f"VALUE = {value}")
        project(f"{directory}/helpers/sizes.py", f"SIZE = {10 * value}")
        project(
            f"{directory}/mine.py", CONFIGURABLE_TRACKER.format(top_level_import=top_level_import)
        )
    original_path = sys.path.copy()
    with RuntimeFactory(in_process=in_process) as runtime_factory:
        first, _ = run_one_step(runtime_factory, "mine.py:Configured", "b/mine.py:Configured")
        second, _ = run_one_step(runtime_factory, "b/mine.py:Configured", "mine:Configured")
    assert (first.box[:2], first.command) == ((1, 10), (2, 20))
    assert (second.box[:2], second.command) == ((2, 20), (1, 10))
    assert sys.path == original_path and "config" not in sys.modules


@pytest.mark.parametrize("in_process", [False, True])
def test_argv_working_directory_and_environment_are_per_run(project, in_process, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["vptz", "evaluate", "--width", "99"])
    project("data/height.txt", "7")
    project(
        "script.py",
        """
        import argparse, os, pathlib
        parser = argparse.ArgumentParser()
        parser.add_argument("--width", type=int, default=5)
        options = parser.parse_args()

        class Script:
            def __init__(self):
                os.chdir("data")
                os.environ["BUILD_MARKS"] = os.environ.get("BUILD_MARKS", "") + "x"
            def start(self, view, box): ...
            def update(self, view):
                height = int(pathlib.Path("height.txt").read_text())
                return len(os.environ["BUILD_MARKS"]), 0, options.width, height
        """,
    )
    working_directory = Path.cwd()
    with RuntimeFactory(in_process=in_process) as runtime_factory:
        boxes = [run_one_step(runtime_factory, "script.py:Script")[0].box for _ in range(2)]
    assert boxes == [(1, 0, 5, 7)] * 2
    assert Path.cwd() == working_directory and sys.argv[-1] == "99"


def test_seed_reaches_wrapped_classes_and_a_late_torch_import(project):
    project("own/torch.py", "def manual_seed(seed): globals().update(seed=seed)")
    project(
        "own/seeded.py",
        """
        class Base:
            def __init__(self, seed=0):
                self.seed = seed
            def start(self, view, box): ...
            def update(self, view):
                import torch
                return self.seed, torch.seed, 1, 1

        class Forwarding(Base):
            def __init__(self, **options):
                super().__init__(**options)

        class Pinned(Base):
            def __init__(self, **options):
                super().__init__(seed=3, **options)

        def create(**options):
            return Base(**options)
        """,
    )
    expected = {"Forwarding": (8, 8), "Forwarding(seed=2)": (2, 8), "Pinned": (3, 8)}
    expected["create"] = 8, 8
    with RuntimeFactory() as runtime_factory:
        for name, seeds in expected.items():
            assert (
                run_one_step(runtime_factory, f"own/seeded.py:{name}", seed=8)[0].box[:2] == seeds
            )
