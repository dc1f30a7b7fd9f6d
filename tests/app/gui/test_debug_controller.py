"""The debug controller, without a window."""

import csv
import shlex

import cv2
import numpy as np
import pytest

from support.headless_gui import gui, walk_scenario, write_tracker  # noqa: F401
from support.synthetic_video import write_scenario
from vptz.app.gui.debugger.layers import HEATMAP_ALPHAS, assign_layer_colours, blend_heatmap
from vptz.app.gui.debugger.run_views import format_metric_captions
from vptz.app.gui.model.run_data import LayerStore, prune_layers
from vptz.app.gui.model.run_export import format_evaluate_commands, save_runs
from vptz.app.gui.model.run_list import describe_differences
from vptz.core.camera.profile import CameraProfile
from vptz.core.errors import InputError
from vptz.core.geometry import Box
from vptz.core.interfaces import DebugLayers
from vptz.core.results.replay import find_mismatches, reopen_run
from vptz.core.results.run_files import load_record
from vptz.core.scenario import SourceSpec

# ruff: noqa: F811  (fixtures)


def save_and_load_runs(gui):
    save_runs(gui.session, gui.session.runs.visible, gui.directory / "saved")
    gui.wait_until_idle()
    return [
        load_record(directory) for directory in sorted((gui.directory / "saved/runs").iterdir())
    ]


def read_steps_table(directory):
    [file] = directory.glob("runs/*/steps.csv")
    with file.open() as rows:
        columns = "frame", "now", "pan", "tilt", "fov", "x", "y", "w", "h", "overlap", "cle"
        return [[row[name] for name in columns] for row in csv.DictReader(rows)]


def test_copied_command_reproduces_gui_steps(gui, cli):
    gui.set_run_options(fov=70, comm_delay=0.1, seed=3)
    gui.debugger.selection.select_by_name("controller", "predictive")
    run = gui.start_run("(lost_from=24)")
    gui.wait_until_idle()
    save_and_load_runs(gui)
    assert cli(*shlex.split(format_evaluate_commands([run]))[1:]).returncode == 0
    table = read_steps_table(gui.directory / "results")
    assert len(table) > 10 and table == read_steps_table(gui.directory / "saved")


def test_breakpoints_pause_once_at_their_step(gui):
    breakpoints = gui.debugger.monitor.breakpoints
    breakpoints.on_frame = breakpoints.on_lost = breakpoints.on_low_overlap = (
        breakpoints.on_out_of_view
    ) = True
    breakpoints.frame = 3
    gui.set_run_options(fov=40)
    run = gui.start_run("(lost_from=6)")
    stops = []
    for _ in range(4):
        gui.wait_until_idle()
        stops.append((gui.view.frame, gui.notification.partition(": ")[2]))
        gui.session.player.toggle_playback()
    low_overlap_frame = next(step.frame for step in run.steps if step.score.overlap < 0.3)
    assert stops == [
        (3, "frame 3 is reached."),
        (6, "the tracker reports the target lost."),
        (low_overlap_frame, "the overlap is below 0.30."),
        (18, "the target is out of view."),  # 2° a frame from frame 5, past the edge at 25.9°
    ]


def test_no_failure_message_names_last_processed_frame(gui):
    gui.set_run_options(comm_delay=0.35)
    run = gui.start_run()
    gui.debugger.monitor.jump_to_first_failure()
    gui.wait_until_idle()
    assert (
        f"last view, at frame {run.steps[-1].frame} of {run.episode.last_frame}" in gui.notification
    )


def test_branch_before_first_failure_with_new_parameter(gui):
    old = gui.start_run("(drift_from=10)")
    accurate_run = gui.start_run(compare=True)
    gui.debugger.monitor.jump_to_first_failure()
    gui.wait_until_idle()
    assert gui.view.frame == 10 and "drifted while in view" in gui.notification
    gui.session.runs.remove_run(accurate_run)
    gui.session.player.step(-2)
    assert gui.view.frame == 8

    selection = gui.debugger.selection
    selection.set_argument("tracker", selection.get_parameters("tracker")[0], 99)
    gui.debugger.create_branch()
    gui.session.player.toggle_playback()
    gui.wait_until_idle()
    first, new = gui.session.runs.visible
    assert first is old and old.first_failure and not new.first_failure
    assert new.steps[:7] == old.steps[:7] and new.simulation.diverged_at is None
    assert describe_differences(new, [old, new]) == "branch at step 7"
    for record in save_and_load_runs(gui):
        assert not list(find_mismatches(record, reopen_run(record.metadata.spec)[1]))


def test_box_correction_reinitialises_tracker(gui):
    gui.start_run()
    gui.session.player.step(6)
    gui.wait_until_idle()
    step_index, box = gui.view.step_index, Box(70, 50, 33, 20)
    gui.debugger.create_branch(box)
    gui.session.player.step(2)
    gui.wait_until_idle()
    run = gui.session.runs.selected
    assert run.steps[step_index].box == box
    assert run.series.get_debug_values(step_index + 1) == {"first width": 33}

    session, (parent_run, _) = gui.session, gui.session.runs.all
    gui.open_source(session.scenario.source_spec.source)
    assert session.close_request.runs == [run] and session.runs.all == [parent_run, run]
    save_and_load_runs(gui)
    gui.open_source(session.scenario.source_spec.source)
    assert not session.runs.all


def test_correction_is_unsaved_until_reloaded_run_reaches_it(gui):
    session = gui.session
    gui.start_run()
    session.player.step(6)
    gui.wait_until_idle()
    gui.debugger.create_branch(Box(70, 50, 33, 20))
    gui.wait_until_idle()
    parent_run, corrected = session.runs.all
    session.runs.remove_run(parent_run)

    def get_unsaved_runs_after_reload(line):
        before = session.runs.selected
        write_tracker(gui.directory, line)
        gui.wait_until(lambda: session.runs.selected is not before)
        gui.wait_until_idle()
        session.request_close("Quitting", pytest.fail)
        return session.close_request.runs

    assert corrected in get_unsaved_runs_after_reload("1 / 0")
    assert get_unsaved_runs_after_reload("pass") == [session.runs.selected]


@pytest.mark.parametrize(
    ("line", "message"),
    [("1 / (frame - 5)", "ZeroDivisionError"), ("frame == 5 and os._exit(7)", "status 7")],
)
def test_crash_pauses_playback_and_file_change_reloads_tracker(gui, line, message):
    failed_run = gui.start_run(line=line)
    gui.wait_until_idle()
    assert gui.view.frame == 5 and message in gui.notification
    write_tracker(gui.directory)
    gui.wait_until(lambda: gui.session.runs.selected is not failed_run)
    gui.wait_until_idle()
    assert (gui.view.frame, gui.session.runs.selected.letter) == (5, "A")
    assert gui.view.step.score.overlap > 0.7


def test_hidden_run_times_out(gui):
    gui.debugger.timeout = 1.5
    run = gui.start_run(line="time.sleep(99)")
    gui.wait_until(lambda: run.simulation.is_started and run.simulation.is_busy)
    gui.session.runs.hide_run(run)
    gui.wait_until(lambda: run.error)
    assert "timed out after 1.5 s" in run.error.message


def test_replay_executes_tracker_code_only_when_trusted(gui):
    gui.start_run()
    gui.wait_until_idle()
    [record] = save_and_load_runs(gui)
    gui.debugger.selection.close()
    gui.debugger = type(gui.debugger)(gui.session)
    gui.debugger.replay_record(record, *reopen_run(record.metadata.spec))
    gui.wait_until_idle()
    assert gui.view.frame == 31
    assert (
        gui.debugger.selection.get_parameters("tracker") is None
        and not gui.debugger.selection.is_loading
    )
    for attempt in (
        gui.debugger.start_run,
        gui.debugger.create_branch,
        gui.debugger.rebuild_layers,
    ):
        with pytest.raises(InputError, match="Trust"):
            attempt()
    gui.debugger.selection.mark_trusted()
    gui.debugger.rebuild_layers()
    gui.wait_until_idle()
    run = gui.session.runs.selected
    assert run.steps == record.steps and run.layers.get_step(30).ranges == {"corner": (0, 7)}


def test_drawn_box_is_tracked_to_last_frame_of_flat_video(gui):
    directory = write_scenario(gui.directory / "flat", frames=12, flat=True)
    (directory / "scenario.toml").write_text('video = "video.mp4"\nprojection = "flat"\nhfov = 60')
    gui.open_source(directory)
    gui.debugger.selection.select_by_name("tracker", write_tracker(gui.directory))
    gui.debugger.track_box(gui.session.camera, 4, Box(28, 44, 24, 32))
    gui.wait_until_idle()
    [record] = save_and_load_runs(gui)
    assert record.metadata.first_box == pytest.approx((28, 44, 24, 32))
    assert [step.frame for step in record.steps] == list(range(5, 12))
    assert record.steps[-1].box == pytest.approx((42, 51, 24, 32), abs=1.5)


def test_manual_run_obeys_camera_profile_and_is_scored(gui):
    session = gui.session
    slow = CameraProfile("slow", 20, 20, pan_limits=(-160, 160), tilt_limits=(-10, 10))
    gui.set_run_options(profile=slow, comm_delay=0.125)
    gui.debugger.toggle_manual_control()
    assert not session.player.is_running
    session.move_camera((175, -5))
    gui.wait_until_idle()
    first, second, *_ = session.runs.selected.steps
    assert (first.camera.pan, second.camera.pan) == pytest.approx((150, 160))
    assert second.now - first.now == pytest.approx(10 / 20 + 0.125)
    [record] = save_and_load_runs(gui)
    assert record.metadata.spec.tracker.label == "person" and record.metadata.metrics["tf"] == 0


def test_run_limit_evicts_only_runs_without_user_input(gui):
    def run_manually(steps):
        gui.debugger.toggle_manual_control()
        if steps:
            gui.session.player.step(steps)
        gui.wait_until_idle()
        gui.session.runs.selected.stop_tracker()
        return gui.session.runs.selected

    manual_runs = [run_manually(2)]
    empty_runs = [run_manually(0) for _ in range(8)]
    assert gui.session.runs.all == manual_runs + empty_runs[1:]
    manual_runs += [run_manually(2) for _ in range(8)]
    assert gui.session.runs.all == manual_runs
    assert len({run.letter for run in manual_runs}) == 9


def test_heatmap_is_clipped_to_view():
    view, levels = np.full((40, 60, 4), 200, np.uint8), np.array([[0, 0, 255, 255]], np.uint8)
    colour = 1.0, 0.0, 0.5, 1.0
    for invalid_value in (np.nan, np.inf, -np.inf, 1e30):
        blend_heatmap(view.copy(), levels, Box(invalid_value, 0, invalid_value, 9), colour)
        blend_heatmap(view.copy(), levels, Box(0, 0, invalid_value, 9), colour)
    blend_heatmap(view, levels, Box(-10, 30, 40, 20), colour)
    expected = 200 + (255 * np.array(colour[:3]) - 200) * HEATMAP_ALPHAS[-1]
    assert view[35, 25, :3] == pytest.approx(expected, abs=1.5)
    assert Box(*cv2.boundingRect((view != 200).any(axis=2).astype(np.uint8))) == (5, 30, 25, 10)


def test_layer_memory_limit_evicts_oldest_steps():
    store, debug = LayerStore(), DebugLayers(True)
    debug.heatmap("heat", np.tile([np.nan, -2, 0, 6, np.inf], (2000, 1)))
    for step in range(100):
        store.add_step(step, debug)
        prune_layers([store], max_bytes=100_000)
    assert store.nbytes <= 100_000 and store.is_evicted(80) and not store.get_step(80)
    assert store.get_step(99).heatmaps["heat"][0][0].tolist() == [0, 0, 64, 255, 0]


def test_captions_show_step_metrics_and_running_means(gui):
    run = gui.start_run("(drift_from=10)")
    gui.wait_until_idle()
    step = run.first_failure.step
    expected_mean = np.mean([each.score.overlap for each in run.steps[: step + 1]])
    step_text, mean_text = format_metric_captions(run, step)
    assert step_text.startswith("step: overlap 0.000 ")
    assert expected_mean > 0.5 and mean_text.startswith(f"mean: overlap {expected_mean:.3f} ")
    assert format_metric_captions(run, -1)[0] == "step: overlap –  TF –  CLE –  TCE –"


def test_copied_command_keeps_label_and_ground_truth_file(gui, cli, walk_scenario):
    [ground_truth] = walk_scenario.glob("*.csv")
    gui.session.open_source(SourceSpec(str(walk_scenario / "video.mp4"), str(ground_truth)))
    gui.wait_until_idle()
    gui.debugger.selection.select_by_name("tracker", "Small=camshift(bins=8)")
    gui.debugger.start_run()
    gui.wait_until_idle()
    command = format_evaluate_commands(gui.session.runs.visible)
    assert "Small=camshift(bins=8)" in shlex.split(command)
    assert cli(*shlex.split(command)[1:]).returncode == 0

    [record] = save_and_load_runs(gui)
    gui.debugger.replay_record(record, *reopen_run(record.metadata.spec))
    assert format_evaluate_commands(gui.session.runs.visible) == command


def test_layers_have_distinct_colours(gui):
    gui.debugger.selection.select_by_name("tracker", "pursuit")
    gui.debugger.start_run()
    gui.wait_until(lambda: len(gui.session.runs.selected.steps) > 3)
    colours = assign_layer_colours(gui.session.runs.visible)
    assert len(set(colours.values())) == len(colours) > 2
