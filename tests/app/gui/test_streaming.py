"""Runs on a streaming camera in the GUI model, and in the real window."""

import shlex

import numpy as np
import pytest

from support.headless_gui import gui, walk_scenario, write_tracker  # noqa: F401
from support.synthetic_video import make_walk_records, write_scenario
from support.window import Window, needs_display
from vptz.app.gui.model.manual_control import NEUTRAL_STEERING, Steering, convert_gamepad_axes
from vptz.app.gui.model.run_export import format_evaluate_commands, save_runs
from vptz.core.camera.profile import load_profile
from vptz.core.errors import InputError
from vptz.core.interfaces import Velocity
from vptz.core.results.replay import find_mismatches, reopen_run
from vptz.core.results.run_files import load_record
from vptz.core.video.frame_reader import FrameReader

# ruff: noqa: F811  (fixtures)

PROFILE = """
timing = "streaming"
pan_speed = 100
tilt_speed = 100
pan_acceleration = 200
tilt_acceleration = 200
video_latency = 0.25
command_latency = 0.125
"""
# The confidence depends on every pixel, so equal steps imply equal views.
CHECKSUM_LINE = "self.confidence = int(view.image.sum()) % 997 / 997"


def write_profile(directory, extra_keys=""):
    (directory / "camera.toml").write_text(PROFILE + extra_keys)
    return str(directory / "camera.toml")


def select_profile(gui, extra_keys=""):
    gui.set_run_options(profile=load_profile(write_profile(gui.directory, extra_keys)), fov=60)


def save_selected_run(gui):
    save_runs(gui.session, [gui.session.runs.selected], gui.directory / "saved")
    gui.wait_until_idle()
    [directory] = (gui.directory / "saved/runs").iterdir()
    return load_record(directory)


def list_outputs(steps):
    return [(step.now, step.camera, step.output._replace(processing_time=0)) for step in steps]


def test_streaming_run_equals_evaluate_and_replays_with_blur(gui, cli):
    select_profile(gui, "exposure_time = 0.05\nlatency_jitter = 0.02\npose_resolution = 0.1")
    gui.set_run_options(processing_delay=0.08)
    run = gui.start_run(line=CHECKSUM_LINE)
    gui.wait_until_idle()
    assert run.controller_label == "smooth" and gui.debugger.selection.controller is None
    assert gui.view.step is run.steps[-1] and gui.view.now > gui.session.player.clock.duration

    arguments = shlex.split(format_evaluate_commands([run]))[1:]
    assert cli(*arguments, "--out", "headless").returncode == 0
    [directory] = (gui.directory / "headless/runs").iterdir()
    record = load_record(directory)
    assert list_outputs(run.steps) == list_outputs(record.steps)
    for name, value in run.motion.compute_metrics(run.end_time).items():
        assert value == pytest.approx(record.metadata.metrics[name])

    gui.debugger.replay_record(record, *reopen_run(record.metadata.spec))
    replayed = gui.session.runs.selected
    requests = [
        replayed.get_view_request(replayed.get_view(index)) for index in range(len(run.steps))
    ]
    assert requests == [run.episode.get_view_request(step) for step in run.steps]
    assert any(request.exposure_cameras for request in requests)
    for frame, time, pan, tilt, fov in record.poses[5:]:
        live = replayed.get_live_request(time + 0.01)
        assert live.frame == frame
        pose = live.camera.pan % 360, live.camera.tilt, live.camera.fov
        assert pose == pytest.approx((pan % 360, tilt, fov))


def test_motion_series_are_continuous_across_the_seam(gui):
    select_profile(gui)
    gui.debugger.selection.select_by_name("tracker", "oracle")
    gui.debugger.selection.select_by_name("controller", "recenter")
    gui.debugger.start_run()
    gui.wait_until_idle()
    run = gui.session.runs.selected
    expected_pans = np.unwrap(make_walk_records(32)[:, 0], period=360)
    assert run.motion.target.get_series("pan").values == pytest.approx(expected_pans, abs=0.01)
    commands = run.motion.commanded.get_series("pan")
    assert commands.values == pytest.approx(expected_pans[1:], abs=0.5)
    assert commands.times == pytest.approx(np.arange(1, 32) / 16 + 0.25)
    assert np.diff(run.motion.true.get_series("pan").values).min() >= 0
    expected_delays = {"video": 0.25, "processing": 0, "command": 0.125}
    assert run.get_delays(run.steps[3]) == pytest.approx(expected_delays)


def test_step_back_branch_and_reload(gui):
    select_profile(gui)
    parent, player = gui.start_run(), gui.session.player
    gui.wait_until_idle()
    player.step(-20)
    assert (gui.view.frame, parent.get_live_request(player.clock.time).frame) == (11, 15)

    gui.set_run_options(profile=load_profile("paper"))  # a branch keeps its parent's camera
    gui.debugger.selection.select_by_name("controller", "pid(kp=0, ki=0)")
    gui.debugger.create_branch()
    for line in ("pass", "frame += 0"):
        write_tracker(gui.directory, line)
        gui.wait_until(lambda: line == "pass" or parent.is_outdated)  # noqa: B023
        player.step(10**9)
        gui.wait_until_idle()
        branch = gui.session.runs.selected
        assert len(branch.steps) == 31 and branch.steps[:10] == parent.steps[:10]
        rates = branch.motion.true.get_series("pan_rate").values
        assert rates[16] > 1 and rates[-1] == 0


def test_frames_in_transit_are_not_requested_from_the_decoder_again(gui, monkeypatch):
    gui.set_run_options(comm_delay=0.5)
    select_profile(gui)
    poll_reader, decoded_indices = FrameReader.poll, []

    def record_poll(reader, index):
        if frame := poll_reader(reader, index):
            decoded_indices.append(index)
        return frame

    monkeypatch.setattr(FrameReader, "poll", record_poll)
    run = gui.start_run()
    gui.wait_until_idle()
    late_indices = [index for index in decoded_indices if index > 16]  # after the initial seek
    assert len(run.steps) == 31 and late_indices == sorted(late_indices) and late_indices


def test_velocity_controller_is_rejected_on_stop_and_go_camera(gui, cli):
    gui.debugger.selection.select_by_name("controller", "pid")
    with pytest.raises(InputError, match="pid sends velocity commands, but camera paper"):
        gui.start_run()
    assert not gui.session.runs.all
    result = cli("view", "--tracker", "oracle", "--controller", "smooth")
    assert result.returncode == 2 and result.stderr.count("\n") == 1
    assert "smooth sends velocity commands" in result.stderr


def test_manual_velocity_passes_through_latency_and_motors(gui):
    select_profile(gui)
    session = gui.session
    gui.debugger.toggle_manual_control()
    run = session.runs.selected
    for steering, end_time in ((Steering(1 / 3, 0, 0), 1.26), (NEUTRAL_STEERING, 1.9)):
        session.steer_camera(steering, 0)
        session.player.pause_playback()
        session.player.seek_to_time(end_time)
        gui.wait_until_idle()
    # 40 deg/s for 1 s, from the arrival of frame 1 plus the command latency.
    start_time = 1 / 16 + 0.25 + 0.125
    pans = run.motion.trajectory.sample_poses(start_time + np.array([0, 0.2, 1, 1.2, 5]))[:, 0]
    assert pans == pytest.approx(150 + np.array([0, 4, 36, 40, 40]), abs=0.01)

    session.move_camera((-160, 0))
    session.steer_camera(NEUTRAL_STEERING, 0)
    session.player.step(1)
    gui.wait_until_idle()
    assert run.steps[-1].output.command == (-160, 0, 60)
    gui.debugger.toggle_manual_control()
    record = save_selected_run(gui)
    assert not list(find_mismatches(record, reopen_run(record.metadata.spec)[1]))


def test_gamepad_moves_the_pose_of_a_stop_and_go_camera(gui):
    gui.set_run_options(fov=60)
    gui.debugger.toggle_manual_control()
    gui.session.steer_camera(Steering(0.5, -1, 0), 0.1)
    gui.wait_until_idle()
    assert gui.session.runs.selected.steps[0].output.command == pytest.approx((156, -17, 60))


@pytest.mark.parametrize(
    ("axes", "expected"),
    [
        ((0.1, -0.14, 0.9, 0.1, -1, -0.8), (0, 0, 0)),
        ((1, -0.575, 0, 0, -1, 1), (1, 0.5, 1)),
        ((-1, 1, 0, 0, 1, -1), (-1, -1, -1)),
        ((0, 0, 0, -1, -1, -1), (0, 0, 1)),
    ],
)
def test_gamepad_axes_have_a_dead_zone(axes, expected):
    assert convert_gamepad_axes(axes) == pytest.approx(expected)


def find_target_column(pixels):
    """Return the normalised x of the red target's centre."""
    columns = np.nonzero((pixels[..., 0] > 170) & (pixels[..., 1] < 80))[1]
    return columns.mean() / pixels.shape[1]


@needs_display
@pytest.mark.slow
def test_window_shows_live_view_and_steers_by_keys_and_gamepad(tmp_path):
    source = write_scenario(tmp_path / "walk")
    options = "--tracker", "oracle", "--controller", "fixed", "--camera", write_profile(tmp_path)
    options += "--size", "160x120", "--fov", "90", "--processing-delay", "0"
    with Window(tmp_path, source, *options, size=(1100, 640)) as window:
        window.evaluate("session.player.pause_playback(), session.player.seek_to_time(0.75)")
        window.wait_until("not session.is_busy")
        window.wait_for_frames()
        for label, frame in (("live A", 12), ("run A", 8)):  # the target pans 2° per frame
            expected_column = 0.5 + np.tan(np.radians(2 * frame)) * 60 / 160
            column = find_target_column(window.read_pixels(label))
            assert column == pytest.approx(expected_column, abs=0.015)
        assert "video 250.0 ms" in window.read_text()

        def wait_for_command(*rates):
            commands = "[step.output.command for step in session.runs.selected.steps[-1:]]"
            window.wait_until(f"str({commands}) == {str([Velocity(*rates)])!r}")

        window.press_keys("m")
        window.evaluate("session.player.clock.speed = 0.1")
        window.send_input("keydown", "Right")
        wait_for_command(90.0, 0.0, 0.0)
        window.send_input("keyup", "Right")
        wait_for_command(0.0, 0.0, 0.0)
        window.evaluate(
            "import glfw, types; glfw.get_gamepad_state = lambda index: "
            "types.SimpleNamespace(axes=[0, -1, 0, 0, -1, -1]) if index == 3 else None"
        )
        wait_for_command(0.0, 180.0, 0.0)
        window.evaluate("glfw.get_gamepad_state = lambda index: None")
        wait_for_command(0.0, 0.0, 0.0)

        window.press_keys("m", "v", "a")
        window.click_widget("Fill tracker")
        labels = window.evaluate("list(driver.widget_rects)")
        assert "pursuit" in labels and "oracle" not in labels
