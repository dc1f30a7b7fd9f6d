import os
import signal
import subprocess

import pytest

from support.headless_gui import gui, walk_scenario  # noqa: F401
from support.results import wait_until
from support.serving import start_server, store_network_run
from support.window import Window, needs_display, start_x_server
from vptz.core.results.replay import reopen_run
from vptz.core.results.run_files import load_record
from vptz.core.runtime.messages import RunFailure

# ruff: noqa: F811  (fixtures)


@pytest.mark.parametrize("failure", [None, RunFailure("late")])
def test_debugger_replays_every_frame_without_boxes(gui, walk_scenario, tmp_path, failure):
    record = load_record(store_network_run(walk_scenario, tmp_path, failure=failure))
    gui.debugger.replay_record(record, *reopen_run(record.metadata.spec))
    run = gui.session.runs.selected
    view = run.get_view_at(0.25 + 0.5)
    assert (view.frame, view.camera.pan, view.box) == (4, pytest.approx(158), None)
    assert run.get_true_camera(1.0).pan == pytest.approx(166)
    assert run.steps[run.first_failure.step].frame == 27
    assert run.find_latest_command(0.1).operation == "ContinuousMove"
    assert not gui.debugger.can_branch
    assert gui.notification is None


@pytest.mark.slow
@needs_display
def test_window_shows_the_commands_of_a_stored_run(walk_scenario, tmp_path):
    with Window(tmp_path, store_network_run(walk_scenario, tmp_path)) as window:
        window.wait_until("session.runs.selected")
        window.move_pointer("A  commands row")
        window.wait_for_frames()
        assert "ONVIF ContinuousMove pan=32" in window.read_text()
        assert window.evaluate("app.internal_errors") == {}


@pytest.mark.slow
@needs_display
def test_server_window_opens_and_closes_with_the_server(walk_scenario):
    x_server, display = start_x_server(1280, 800)
    environment = os.environ | {"DISPLAY": display}
    search = ["xdotool", "search", "--onlyvisible", "--name", "vptz serve"]
    try:
        with start_server(walk_scenario, "--window", env=environment) as (server, _):
            wait_until(lambda: subprocess.run(search, env=environment).returncode == 0)
            server.send_signal(signal.SIGTERM)
            errors = server.communicate(timeout=60)[1]
        assert (server.returncode, "Traceback" in errors) == (0, False)
    finally:
        x_server.terminate()
        x_server.wait()
