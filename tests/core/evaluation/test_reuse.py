"""Which stored runs are reused, and which replace each other."""

import itertools
import json
import os
import shutil
import subprocess
import sys

import pytest

from support.command import run_command
from support.results import read_metadata, read_summary
from support.synthetic_video import make_walk_records, write_ground_truth, write_scenario
from vptz.core.evaluation.experiment import Experiment
from vptz.core.evaluation.planning import SweepPlan
from vptz.core.evaluation.resources import ResourceLimits
from vptz.core.evaluation.scheduler import SweepResult
from vptz.core.evaluation.sweep import run_sweep
from vptz.core.progress import ignore_progress
from vptz.core.runtime.factory import RuntimeFactory
from vptz.core.scenario import SourceSpec
from vptz.core.simulation.settings import RunOptions
from vptz.trackers.registry import get_default_pipeline, parse_tracker_specs

FAST_OPTIONS = ["--size", "80x60", "--processing-delay", "0.25"]
OFFSET_TRACKER = """
import os
from red import Red

class Offset(Red):
    def __init__(self, weights=""):
        self.grow = float(open(weights).read() if weights else os.environ.get("OFFSET", 0))
"""
STILL_TRACKER = """
class Still:
    def __init__(self, weights=""):
        pass
    def start(self, view, box):
        self.box = box
    def update(self, view):
        return self.box
"""


def read_column(directory, column):
    return [row[column] for row in read_summary(directory)]


def test_user_code_runs_again_unless_reuse_is_requested(
    evaluate, write_code, tmp_path, monkeypatch
):
    write_code("offset.py", OFFSET_TRACKER)
    evaluate("--tracker", "offset.py:Offset")
    [first_overlap] = read_column(tmp_path / "out", "overlap")
    assert "(1 reused)" in evaluate("--tracker", "offset.py:Offset", "--reuse").stdout
    monkeypatch.setenv("OFFSET", "20")
    assert "reused" not in evaluate("--tracker", "offset.py:Offset").stdout
    [second_overlap] = read_column(tmp_path / "out", "overlap")
    assert float(second_overlap) < float(first_overlap) - 0.1


@pytest.mark.slow
def test_a_user_controller_counts_as_user_code(evaluate, write_code):
    write_code("hold.py", "class Hold:\n def start(s, v, b): ...\n def steer(s, v, b, c): ...")
    arguments = "--tracker", "camshift", "--controller", "fixed", "--controller", "hold.py:Hold"
    evaluate(*arguments)
    assert "2 runs (1 reused)" in evaluate(*arguments).stdout
    assert "reused" not in evaluate(*arguments, "--fresh").stdout
    assert "contradict" in evaluate(*arguments, "--fresh", "--reuse", expected_status=2).stderr


@pytest.mark.parametrize(("weights", "expected_reused"), [("0", 1), ("9", 0)])
def test_a_sweep_is_resumed_unless_a_file_argument_changed(
    scene, write_code, tmp_path, monkeypatch, weights, expected_reused
):
    def interrupt_after_first_run(text, fraction):
        if text == "1 of 2 runs":
            raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    write_code("offset.py", OFFSET_TRACKER)
    write_code("weights.any", "0")
    trackers = parse_tracker_specs("offset.py:Offset(weights=weights.any)")
    experiment = Experiment(
        trackers,
        get_default_pipeline,
        options=RunOptions(size=(80, 60), processing_delay=0.25),
        repeat=2,
    )
    arguments = [SourceSpec(str(scene))], experiment, ResourceLimits(jobs=1), tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        run_sweep(*arguments, interrupt_after_first_run)
    write_code("weights.any", weights)
    assert run_sweep(*arguments).reused_count == expected_reused
    assert len(set(read_column(tmp_path / "out", "overlap"))) == 1


@pytest.mark.parametrize("file_name", ["steps.csv", "poses.csv"])
@pytest.mark.parametrize("size", [0, -3])
@pytest.mark.slow
def test_a_truncated_table_is_not_reused(cli, evaluate, tmp_path, size, file_name):
    evaluate("--tracker", "camshift")
    [table] = tmp_path.glob(f"out/runs/*/{file_name}")
    table.write_bytes(table.read_bytes()[:size])
    assert "reused" not in evaluate("--tracker", "camshift").stdout
    assert cli("replay", table.parent).returncode == 0


@pytest.mark.slow
def test_an_altered_run_json_is_not_reused(evaluate, tmp_path):
    evaluate("--tracker", "camshift")
    expected = read_column(tmp_path / "out", "overlap")
    [path] = tmp_path.glob("out/runs/*/run.json")
    document = json.loads(path.read_text())
    document["metrics"]["overlap"] = 0.123
    path.write_text(json.dumps(document))
    result = evaluate("--tracker", "camshift", env=os.environ | {"VPTZ_LOG": "debug"})
    assert "reused" not in result.stdout
    assert "run.json does not match its checksum" in result.stderr
    assert "1 runs in 1 batches" in result.stderr
    assert read_column(tmp_path / "out", "overlap") == expected


@pytest.mark.slow
def test_modified_footage_is_not_reused_even_if_its_fingerprint_is_equal(evaluate, scene):
    evaluate("--tracker", "camshift")
    assert "(1 reused)" in evaluate("--tracker", "camshift").stdout
    os.utime(scene / "video.mp4", (1e9, 1e9))
    assert "reused" not in evaluate("--tracker", "camshift").stdout


@pytest.mark.slow
def test_two_annotations_of_one_video_keep_their_runs(cli, scene, tmp_path):
    for directory, span in ("first", (14, 21)), ("second", (10, 30)):
        (tmp_path / directory).mkdir()
        write_ground_truth(tmp_path / directory / "gt.csv", make_walk_records(32, span=span))
    for directory in ("first", "second", "first", "second"):
        source = [scene / "video.mp4", "--truth", f"{directory}/gt.csv"]
        assert cli("evaluate", *source, "--tracker", "camshift", *FAST_OPTIONS).returncode == 0
    assert read_column(tmp_path / "results", "scenario") == ["video", "video (2)"]
    assert not (tmp_path / "results/superseded").exists()


@pytest.mark.parametrize("name", ["still.py:Still", "still:Still", "../still.py:Still(weights=w)"])
@pytest.mark.slow
def test_two_trackers_with_one_name_keep_their_runs(scene, tmp_path, name):
    (tmp_path / "still.py").write_text(STILL_TRACKER)
    for directory in "ab":
        (tmp_path / directory).mkdir()
        (tmp_path / directory / "still.py").write_text(STILL_TRACKER)
        (tmp_path / directory / "w").write_text(directory)
    for directory in "aba":
        arguments = ["evaluate", scene, "--tracker", name, "--out", "../out", *FAST_OPTIONS]
        assert run_command(arguments, tmp_path / directory).returncode == 0
    assert read_column(tmp_path / "out", "tracker") == [name, f"{name} (2)"]


def test_a_moved_tracker_keeps_its_name(scene, tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/still.py").write_text(STILL_TRACKER)
    arguments = ["evaluate", scene, "--tracker", "still.py:Still", "--out", "../out", *FAST_OPTIONS]
    run_command(arguments, tmp_path / "a")
    run_command(arguments, shutil.move(tmp_path / "a", tmp_path / "b"))
    assert read_column(tmp_path / "out", "tracker") == ["still.py:Still"]


def test_concurrent_commands_keep_two_scenarios_with_one_name(write_code, tmp_path):
    # Each tracker waits for the other, so neither command stores a run before both have planned.
    barrier = """
    def start(self, view, box):
        import glob, os, time
        self.box = box
        open(f"started-{os.getpid()}", "w").close()
        while len(glob.glob("started-*")) < 2:
            time.sleep(0.01)
    """
    write_code("still.py", STILL_TRACKER + barrier)
    commands = []
    for directory, frame_count in ("monday", 9), ("tuesday", 17):
        source = write_scenario(tmp_path / directory / "clip", frames=frame_count)
        arguments = ["evaluate", source, "--tracker", "still.py:Still", *FAST_OPTIONS]
        commands.append(subprocess.Popen([sys.executable, "-m", "vptz", *arguments], cwd=tmp_path))
    assert [command.wait(120) for command in commands] == [0, 0]
    assert read_column(tmp_path / "results", "scenario") == ["clip", "clip (2)"]


def test_source_notes_are_stored(cli, tmp_path):
    scene = write_scenario(tmp_path / "scene", frames=9, video="frames")
    source = [scene / "frames", "--truth", scene / "red.csv"]
    cli("evaluate", *source, "--tracker", "camshift", *FAST_OPTIONS)
    [row] = read_summary(tmp_path / "results")
    [note] = read_metadata(tmp_path / "results", row["run"])["setup"]["source_notes"]
    assert "30 fps is assumed" in note and row["source_notes"] == note


def test_ground_truth_on_the_first_frame_only_is_refused(evaluate, scene):
    write_ground_truth(scene / "red.csv", make_walk_records(32), [0])
    assert "nothing is scored" in evaluate("--tracker", "camshift", expected_status=2).stderr


def test_delays_that_skip_every_frame_are_reported(evaluate):
    assert "no step is scored" in evaluate("--tracker", "camshift", "--comm-delay", 9).stderr


def test_a_tracker_is_unranked_on_ground_truth_that_it_generated(evaluate, scene, tmp_path):
    with (scene / "scenario.toml").open("a") as file:
        file.write('filled_by = ["stc", "red.py:Red"]\n')
    names = ["au-stc", "camshift", "./red.py:Red(grow=1)", "stc(rho=0.1)"]
    evaluate(*(f"--tracker={name}" for name in names), "--comm-delay", 0.5)
    unranked = {row["tracker"] for row in read_summary(tmp_path / "out") if row["unranked_reason"]}
    assert unranked == set(names[2:])


def test_jobs_of_the_largest_sweep_are_generated_on_demand(scene):
    experiment = Experiment(parse_tracker_specs("camshift"), get_default_pipeline, repeat=1_000_000)
    with RuntimeFactory() as runtime_factory:
        plan = SweepPlan(
            [SourceSpec(str(scene))], experiment, runtime_factory, SweepResult(), ignore_progress
        )
    jobs = itertools.islice(plan.iter_jobs("", []), 3)
    assert plan.run_count == 1_000_000
    assert [job.spec.settings.seed for _, _, job in jobs] == [0, 1, 2]
