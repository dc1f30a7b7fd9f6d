"""Files and directories that a component's parameters name, and labels in stored results."""

import functools
from pathlib import Path

import pytest

import vptz
from support.red_tracker import Red
from support.results import read_summary
from support.synthetic_video import write_scenario
from vptz.components import create_component_specs
from vptz.core.results import provenance
from vptz.trackers.registry import parse_tracker_specs


class Weighted(Red):
    def __init__(self, weights=""):
        self.weights = weights

    def start(self, view, box):
        path = Path(self.weights)
        self.grow = float((path / "best/w.pth" if path.is_dir() else path).read_text())
        Path("started").touch()


@pytest.fixture
def weights_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_scenario("flat", frames=3, flat=True)
    (path := Path("models/best/w.pth")).parent.mkdir(parents=True)
    path.write_text("0")
    return path


def evaluate_with_reuse(tracker):
    """Return the overlap, and whether the tracker ran."""
    Path("started").unlink(missing_ok=True)
    [row] = vptz.evaluate("flat", tracker, out="out", reuse=True, jobs=1)
    return row["overlap"], Path("started").exists()


def hash_inputs(tracker):
    with create_component_specs(tracker, parse_tracker_specs, in_process=False) as [spec]:
        return provenance.hash_input_files(spec)


@pytest.mark.parametrize(
    "tracker",
    [
        functools.partial(Weighted, weights="models/best/w.pth"),
        functools.partial(Weighted, Path("models/best/w.pth")),
        Weighted("models/best/w.pth"),
        Weighted(Path("models")),
        Weighted({"stages": ["models/best/w.pth"]}),
        lambda: Weighted("models/best/w.pth"),
        "mine.py:Weighted(weights=models)",
    ],
)
def test_input_digests_cover_each_file_that_a_parameter_names(weights_file, tracker):
    original = hash_inputs(tracker)
    assert hash_inputs(tracker) == original
    weights_file.write_text("24")
    assert hash_inputs(tracker) != original


def test_object_runs_again_after_its_weights_change(weights_file):
    tracker = Weighted(weights_file)
    overlap, _ = evaluate_with_reuse(tracker)
    assert evaluate_with_reuse(tracker) == (overlap, False)
    weights_file.write_text("24")  # doubles the width of the box
    assert evaluate_with_reuse(tracker) == (pytest.approx(0.5, abs=0.05), True)
    assert len(read_summary("out")) == 1


def test_run_is_not_reused_if_a_directory_exceeds_the_entry_limit(weights_file, monkeypatch):
    monkeypatch.setattr(provenance, "MAX_DIRECTORY_ENTRIES", 1)
    assert [evaluate_with_reuse(Weighted("models"))[1] for _ in range(2)] == [True, True]


def test_objects_with_one_label_keep_their_runs_across_calls(weights_file):
    for grow in (0, 24, 0):
        vptz.evaluate("flat", {"mine": Red(grow)}, out="out", in_process=True)
    overlaps = {row["tracker"]: float(row["overlap"]) for row in read_summary("out")}
    assert overlaps == pytest.approx({"mine": 1, "mine (2)": 0.5}, abs=0.1)


def test_one_label_for_two_trackers_keeps_both_runs(evaluate, tmp_path):
    trackers = "--tracker=Mine=red.py:Red", "--tracker=Mine=camshift"
    for arguments in trackers, trackers[::-1]:
        evaluate(*arguments, "--controller=Static=fixed", "--comm-delay=0.5")
    labels = [(row["tracker"], row["controller"]) for row in read_summary(tmp_path / "out")]
    assert labels == [("Mine", "Static"), ("Mine (2)", "Static")]
