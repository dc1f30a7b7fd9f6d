"""The GUI model without a window, and a user tracker to debug in it."""

import time
from dataclasses import replace

import pytest

from support.synthetic_video import write_scenario
from vptz.app.gui.model import preferences
from vptz.app.gui.model.debug_controller import DebugController
from vptz.app.gui.model.session import Session
from vptz.core.rendering.renderer import Renderer
from vptz.core.scenario import SourceSpec

TIMEOUT = 60  # seconds; only a failing test waits this long

# Tracks the red target of `write_scenario`. `write_tracker` replaces the `pass` statement.
TRACKER = """
import os, time
import numpy as np

class Mine:
    def __init__(self, drift_from: int = 99, lost_from: int = 99):
        self.drift_from, self.lost_from = drift_from, lost_from

    def start(self, view, box):
        self.first_width = box[2]

    def update(self, view):
        frame = round(view.time * 16)
        pass
        red = (view.image[..., 2] > 170) & (view.image[..., 1] < 80)
        view.debug.heatmap("corner", [[0, 0], [0, 7]])
        view.debug.number("first width", self.first_width)
        if frame >= self.lost_from or not red.any():
            return None
        ys, xs = np.nonzero(red)
        drift = 40 * (frame >= self.drift_from)
        return xs.min() + drift, ys.min(), np.ptp(xs) + 1, np.ptp(ys) + 1
"""


def write_tracker(directory, line="pass"):
    (directory / "mine.py").write_text(TRACKER.replace("pass", line))
    return f"{directory / 'mine.py'}:Mine"


class HeadlessGui:
    """Runs the main loop's updates without drawing."""

    def __init__(self, directory, renderer):
        self.directory, self.session = directory, Session()
        self.session.player.renderer = renderer
        self.debugger = DebugController(self.session)

    def open_source(self, source):
        self.session.open_source(SourceSpec(str(source)))
        self.wait_until_idle()

    def set_run_options(self, **changes):
        self.session.set_run_options(replace(self.session.run_options, **changes))

    def start_run(self, arguments="", line="pass", compare=False):
        self.debugger.selection.select_by_name(
            "tracker", write_tracker(self.directory, line) + arguments
        )
        self.debugger.start_run(compare)
        return self.session.runs.selected

    def wait_until(self, condition):
        """Each update counts as 0.1 s of wall time."""
        deadline = time.monotonic() + TIMEOUT
        while True:
            self.session.update(0.1)
            self.debugger.update()
            if condition():
                return
            assert time.monotonic() < deadline
            time.sleep(0.005)

    def wait_until_idle(self):
        self.wait_until(lambda: not self.session.is_busy)

    @property
    def view(self):
        return self.session.runs.selected.get_view_at(self.session.player.clock.time)

    @property
    def notification(self):
        return self.session.notifier.latest and self.session.notifier.latest.text


@pytest.fixture(scope="module")
def walk_scenario(tmp_path_factory):
    return write_scenario(tmp_path_factory.mktemp("scenarios") / "walk")


@pytest.fixture
def gui(tmp_path, walk_scenario, monkeypatch):
    monkeypatch.setattr(preferences, "user_config_path", lambda *_, **__: tmp_path / "config")
    with Renderer() as renderer:
        gui = HeadlessGui(tmp_path, renderer)
        gui.open_source(walk_scenario)
        gui.set_run_options(size=(160, 120), processing_delay=0.0)
        yield gui
        gui.debugger.selection.close()
        gui.session.close()
