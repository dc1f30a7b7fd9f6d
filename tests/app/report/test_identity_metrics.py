"""The identity metrics through a sweep, the API, replay, the report and the debugger."""

import numpy as np
import pytest

import vptz
from support.headless_gui import gui, walk_scenario  # noqa: F401
from support.reports import ReportTables, get_text, parse_html
from support.results import read_metadata
from support.synthetic_video import write_ground_truth, write_scenario
from vptz.core.analysis.failure import LossCause
from vptz.core.datasets.loader import open_scenarios
from vptz.core.geometry import Box
from vptz.core.interfaces import TrackerOutput
from vptz.core.results.replay import find_mismatches, has_changed_targets, reopen_run
from vptz.core.results.run_files import load_record
from vptz.core.scenario import SourceSpec
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.identity import find_identity_switches
from vptz.core.simulation.settings import RunOptions

OWN_BOX, OTHER_BOX, OTHER_NAME = (20, 20, 30, 40), (120, 60, 30, 40), "<b>other"
NAMES = "id_switches", "reacquire_time", "false_positive_rate"


class Jumper:
    def __init__(self, jump_time=0.5):
        self.jump_time = jump_time

    def start(self, view, box):
        pass

    def update(self, view):
        return OWN_BOX if view.time < self.jump_time else OTHER_BOX


@pytest.fixture
def scene(tmp_path):
    """2 s of video, with two stationary targets."""
    directory = write_scenario(tmp_path / "scene", flat=True, records=[OWN_BOX] * 32)
    write_ground_truth(directory / "other.csv", [OTHER_BOX] * 32, flat=True)
    with (directory / "scenario.toml").open("a") as file:
        file.write(f'\n[[sequences]]\nname = "{OTHER_NAME}"\ntruth = "other.csv"\n')
    return directory


def evaluate_trackers(scene, trackers, **options):
    out = scene.with_name("out")
    return vptz.evaluate(scene, trackers, out=out, sequences="red", in_process=True, **options)


def test_interfaces_agree_until_another_target_changes(scene):
    out, trackers = scene.with_name("out"), {"jumper": Jumper(), "steady": Jumper(9)}
    jumper, steady = evaluate_trackers(scene, trackers)
    assert [jumper[name] for name in NAMES] == pytest.approx([1, 1.5, None])
    assert [steady[name] for name in NAMES] == [0, None, None]
    [switch] = read_metadata(out, jumper["run"])["switches"]
    assert switch == [8, 1.0, OTHER_NAME, pytest.approx(OTHER_BOX)]
    with vptz.open_scenario(scene) as scenario:
        episode = scenario.episode("red")
        for view in episode:
            episode.step(Jumper().update(view))
        assert [episode.metrics()[name] for name in NAMES] == [jumper[name] for name in NAMES]
    record = load_record(out / "runs" / jumper["run"])
    spec = record.metadata.spec
    _, episode = reopen_run(spec)
    assert not has_changed_targets(spec, episode)
    assert not list(find_mismatches(record, episode))
    for name in NAMES[:2]:
        leaderboard = ReportTables(out, rank_by=name).read_csv("leaderboard")
        assert list(leaderboard["tracker"]) == ["steady", "jumper"]
        assert list(leaderboard["rank"]) == [1, 2]
    assert ReportTables(out).read_csv("causes")["switched"].tolist() == [0, 1]

    write_ground_truth(scene / "other.csv", [(60, 100, 30, 40)] * 32, flat=True)
    _, episode = reopen_run(spec)
    assert has_changed_targets(spec, episode)
    assert not list(find_mismatches(record, episode))
    [row] = evaluate_trackers(scene, {"jumper": Jumper()}, reuse=True)
    assert (row["run"], row["id_switches"]) == (jumper["run"], 0)
    tables = ReportTables(out)
    assert tables.read_csv("identity")["id_switches"].isna().all()
    assert "identity metrics of 2 runs are empty" in tables.notes


@pytest.mark.slow
def test_report_names_and_shows_the_other_target(scene, cli):
    evaluate_trackers(scene, Jumper)
    assert cli("report", "out").returncode == 0
    page = parse_html((scene.with_name("out") / "report.html").read_text(encoding="utf-8"))
    assert f"switched to another target; the box is on {OTHER_NAME} from frame 8" in get_text(page)
    [rect] = page.findall(".//rect[@class='other-target']")
    assert tuple(float(rect.get(key)) for key in ("x", "y", "width", "height")) == OTHER_BOX


def test_debugger_waits_for_the_cause_of_the_first_failure(scene, gui):  # noqa: F811
    gui.open_source(scene)
    gui.set_run_options(size=None)
    run = gui.start_run(line=f"return {OWN_BOX} if view.time < 0.5 else {OTHER_BOX}")
    gui.debugger.monitor.jump_to_first_failure()
    gui.wait_until(lambda: "first fails" in (gui.notification or ""))
    assert f"the box is on {OTHER_NAME} from frame 8" in gui.notification
    assert run.first_failure.cause is LossCause.SWITCHED


def test_switches_between_pets_pedestrians(real_data):
    """The box follows each other person in turn; the reference works on the files' pixels."""
    scenario = open_scenarios(SourceSpec(str(real_data / "pets"))).select_scenario()
    boxes = {
        file.stem: {
            int(row[0]): Box(*row[1:]) for row in np.loadtxt(file, delimiter=",", skiprows=1)
        }
        for file in (real_data / "pets").glob("person-*.csv")
    }
    own, *others = scenario.sequences
    settings = RunOptions(processing_delay=0.0).to_settings(scenario.projection)
    episode = Episode(own, scenario.frame_source.timestamps, settings, None, scenario.sequences)
    switch_count = 0
    for other in others:
        own_boxes, other_boxes = boxes[own.name], boxes[other.name]
        outputs = [TrackerOutput(other_boxes.get(frame)) for frame in episode.frames[1:]]
        separate_frames = {
            frame
            for frame in own_boxes.keys() & other_boxes.keys() - {own.first_frame}
            if own_boxes[frame].compute_overlap(other_boxes[frame]) < 0.1
        }
        starts = sorted(f for f in separate_frames if separate_frames >= set(range(f, f + 6)))
        switches = find_identity_switches(episode, episode.replay_outputs(outputs)[0])
        assert [switch.frame for switch in switches[:1]] == starts[:1]
        assert {switch.target for switch in switches} <= {other.name}
        switch_count += len(switches)
    assert switch_count >= 5
