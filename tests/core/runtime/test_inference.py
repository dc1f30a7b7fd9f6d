"""A tracker's model is loaded once, and runs stay isolated."""

import sys
from contextlib import closing
from pathlib import Path

import pytest

from vptz.core.geometry import Box, Camera
from vptz.core.runtime import factory
from vptz.core.runtime.component_spec import PipelineSpec
from vptz.core.runtime.factory import RuntimeFactory
from vptz.core.runtime.messages import StartRequest, UpdateRequest
from vptz.core.runtime.tracker_runtime import load_pipeline, wait_for_replies
from vptz.trackers.registry import parse_controller_specs, parse_tracker_specs

TRACKER = """
import functools, os, sys, time, types

@functools.cache
def load_model(name):
    with open("loads.txt", "a") as file:
        print(name, file=file)
    return []

class Tracker:
    def __init__(self, model="a", action="", reuses_process=False):
        self.model, self.action, self.reuses_process = load_model(model), action, reuses_process
        self.runtime_versions = {"model": model}
    @staticmethod
    def preload_model(model="a"):
        load_model(model)
    def start(self, view, box): ...
    def update(self, view):
        exec(self.action)
        self.model.append(None)
        return os.getpid(), view.image[0, 0, 0], len(self.model), 1

def queue_gpu_work():
    cuda = sys.modules["torch.cuda"] = types.SimpleNamespace(is_initialized=lambda: True)
    cuda.synchronize = lambda: open("synchronized", "w").close()
"""


@pytest.fixture
def runtime_factory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(TRACKER)
    with RuntimeFactory() as runtime_factory:
        yield runtime_factory


def run_tracker(runtime_factory, arguments="", pixel=0, size=4):
    """Return the result of one update, the load's reply and the runtime."""
    [tracker] = parse_tracker_specs(f"mine.py:Tracker({arguments})")
    pipeline = PipelineSpec(tracker, *parse_controller_specs("fixed"))
    camera = Camera(width=size, height=size)
    with closing(runtime_factory.create_runtime(pipeline, size, size)) as runtime:
        load_reply = load_pipeline(runtime, pipeline)
        runtime.view_buffer[:] = pixel
        start = StartRequest(0, camera, False, Box(0, 0, 1, 1), None)
        for request in start, UpdateRequest(1, camera, False):
            runtime.submit_request(request)
            if "sleep" in arguments and request is not start:
                runtime.deadline = 0
            while (reply := runtime.poll()) is None:
                wait_for_replies([runtime])
    runtime.close()  # a second call must not affect the next run
    return reply.result, load_reply, runtime


def list_loads():
    return Path("loads.txt").read_text().split()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks runtimes")
def test_forks_share_one_load_of_each_model_and_no_state(runtime_factory):
    failure, _, _ = run_tracker(runtime_factory, "action='os._exit(3)'")
    assert "exited with status 3" in failure.message
    for arguments, model in ("", "a"), ("reuses_process=true", "a"), ("model=b", "b"), ("", "a"):
        output, reply, _ = run_tracker(runtime_factory, arguments)
        assert (output.box.w, reply.result.versions) == (1, {"model": model})
    assert list_loads() == ["a", "b"]
    run_tracker(runtime_factory, "action='queue_gpu_work()'")
    assert Path("synchronized").exists()


def test_process_that_cannot_be_forked_is_reused_on_request(runtime_factory, monkeypatch):
    monkeypatch.setattr(factory, "CAN_FORK", False)
    first, _, first_runtime = run_tracker(runtime_factory, "reuses_process=true", pixel=10)
    second, reply, _ = run_tracker(runtime_factory, "reuses_process=true", pixel=20)
    assert (first.box.x, first.box.y, second.box.y) == (second.box.x, 10, 20)
    assert (first_runtime.view_buffer == 10).all()
    assert str(Path("mine.py").absolute()) in reply.code_digests
    assert list_loads() == ["a"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "next_size"),
    [
        ("", 4),
        ("reuses_process=true", 8),
        ("reuses_process=true, action='1 / 0'", 4),
        ("reuses_process=true, action='os._exit(3)'", 4),
        ("reuses_process=true, action='time.sleep(600)'", 4),
    ],
)
def test_failed_or_unsuitable_process_is_replaced(
    runtime_factory, monkeypatch, arguments, next_size
):
    monkeypatch.setattr(factory, "CAN_FORK", False)
    run_tracker(runtime_factory, arguments)
    output, _, _ = run_tracker(runtime_factory, "reuses_process=true", size=next_size)
    assert (output.box.w, list_loads()) == (1, ["a", "a"])
