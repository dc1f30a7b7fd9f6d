"""The annotator, without a window."""

import tomllib

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from support import synthetic_video
from support.headless_gui import gui, walk_scenario, write_tracker  # noqa: F401
from vptz.app.gui.annotation.annotator import Annotator, find_furthest_from_key_frame
from vptz.app.gui.annotation.box_geometry import apply_box_edit
from vptz.app.gui.model.run_export import create_record_builder, save_runs
from vptz.core.annotation import autosave
from vptz.core.annotation.document import AnnotationDocument
from vptz.core.annotation.track import FrameStatus
from vptz.core.datasets.loader import open_scenarios
from vptz.core.geometry import Box, Camera
from vptz.core.projections import EQUIRECTANGULAR
from vptz.core.results.replay import find_mismatches, reopen_run
from vptz.core.results.run_files import load_record
from vptz.core.scenario import SourceSpec


class AnnotationDriver:
    def __init__(self, gui):  # noqa: F811
        self.gui, self.annotator = gui, Annotator(gui.session)

    def open_source(self, source):
        self.gui.open_source(source)
        self.annotator.update()

    def set_key_frame(self, frame, record):
        self.annotator.apply_change(self.annotator.track.set_key_frame(frame, record))

    def wait_until(self, condition):
        self.gui.wait_until(lambda: [self.annotator.update(), condition()][1])

    def start_fill(self, line="pass", **options):
        self.annotator.tracker = write_tracker(self.gui.directory, line)
        self.annotator.start_fill(**options)

    def get_frame_ranges(self, status):
        return self.annotator.track.list_spans(status).tolist()


@pytest.fixture
def driver(gui, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(autosave, "user_state_path", lambda *_, **__: tmp_path / "state")
    driver = AnnotationDriver(gui)
    driver.annotator.update()
    yield driver
    driver.annotator.close()


@given(st.floats(-40, 40), st.floats(0, 560), st.floats(0, 360))
@example(39, 0, 0)  # the target is rolled by 45° in the view
def test_drawn_box_round_trips_at_any_view_position(tilt, x, y):
    camera, box = Camera(175, tilt, 70), Box(x, y, 80, 120)
    target = EQUIRECTANGULAR.create_target(apply_box_edit(camera, None, box, EQUIRECTANGULAR))
    assert target.project_box(camera).compute_overlap(box) > 0.98


def test_moved_box_keeps_angular_size():
    camera, record = Camera(), np.array([0, 0, 10, 20])
    box = EQUIRECTANGULAR.create_target(record).project_box(camera)
    moved = apply_box_edit(camera, record, box._replace(x=box.x + camera.focal), EQUIRECTANGULAR)
    assert moved == pytest.approx((45, 0, 10, 20))


def test_run_on_bare_video_replays_after_annotation_is_saved(driver, tmp_path):
    session, records = driver.gui.session, synthetic_video.make_walk_records(3)
    driver.open_source(
        synthetic_video.write_video(
            tmp_path / "bare/clip.mp4", synthetic_video.render_panoramas(records)
        )
    )
    driver.annotator.begin_editing()
    driver.set_key_frame(0, records[0])
    driver.set_key_frame(2, records[2])
    driver.gui.debugger.toggle_manual_control()
    [run] = session.runs.all
    assert not session.has_saved_ground_truth(run)
    driver.annotator.controller.save_document(tmp_path / "bare")
    driver.wait_until(lambda: not driver.annotator.controller.is_saving)
    assert session.has_saved_ground_truth(run)
    reopen_run(create_record_builder(run, "")().metadata.spec)


def test_fill_tracks_curved_path_and_rejects_failed_segment(driver, tmp_path):
    records = synthetic_video.make_walk_records(13, start=(170, 0))
    records[:, 1] = 12 * np.sin(np.arange(13) * np.pi / 8)
    driver.open_source(synthetic_video.write_scenario(tmp_path / "curve", records=records))
    driver.annotator.begin_editing(new=True)
    for frame, record in {0: records[0], 8: records[8], 12: (0, 0, 9, 9)}.items():
        driver.set_key_frame(frame, record)
    assert find_furthest_from_key_frame(driver.annotator.track) == 4
    driver.start_fill(all_segments=True)
    driver.wait_until(lambda: not driver.annotator.fill)
    assert driver.gui.session.sequence.records[:9] == pytest.approx(records[:9], abs=1.5)
    assert (
        driver.get_frame_ranges(FrameStatus.TRACKED),
        driver.get_frame_ranges(FrameStatus.INTERPOLATED),
    ) == (
        [[1, 7]],
        [[9, 11]],
    )
    assert "lost the target in 8–12" in driver.gui.notification

    driver.annotator.seek_to_frame(5)
    driver.annotator.delete_at_cursor()
    assert driver.get_frame_ranges(FrameStatus.TRACKED) == [[1, 4]]
    driver.annotator.undo_edit()
    driver.annotator.undo_edit()
    assert driver.get_frame_ranges(FrameStatus.TRACKED) == []


@pytest.mark.slow
def test_sam2_fills_two_segments_across_the_seam(driver, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr("support.headless_gui.TIMEOUT", 900)  # it may download the model
    records = synthetic_video.make_walk_records(9, start=(172, 0))
    records[:, 1] = 6 * np.sin(np.arange(9) * np.pi / 4)
    driver.open_source(synthetic_video.write_scenario(tmp_path / "curve", records=records))
    driver.annotator.begin_editing(new=True)
    for frame in (0, 4, 8):
        driver.set_key_frame(frame, records[frame])
    driver.annotator.tracker = "sam2(input_size=256)"
    driver.annotator.start_fill(all_segments=True)
    driver.wait_until(lambda: not driver.annotator.fill)
    assert "filled 6 frames" in driver.gui.notification
    assert driver.gui.session.sequence.records == pytest.approx(records, abs=1.5)
    assert driver.gui.session.sequence.filled_by == ("sam2(input_size=256)",)


@pytest.mark.parametrize("statement", ["time.sleep(600)", "1 / 0"])
def test_fill_keeps_boxes_after_tracker_hang_or_exception(driver, tmp_path, statement):
    driver.open_source(synthetic_video.write_scenario(tmp_path / "flat", frames=8, flat=True))
    driver.annotator.begin_editing(new=True)
    driver.set_key_frame(0, synthetic_video.make_slide_boxes(1)[0])
    driver.start_fill(f"frame == 4 and {statement}")
    if "sleep" in statement:
        driver.wait_until(lambda: len(driver.annotator.fill.frame_results) == 3)
        driver.annotator.stop_fill()
    driver.wait_until(lambda: not (driver.annotator.fill or driver.gui.session.jobs))
    assert driver.gui.session.sequence.records == pytest.approx(
        synthetic_video.make_slide_boxes(4), abs=2
    )
    assert (
        "filled 3 frames" if "sleep" in statement else "ZeroDivisionError"
    ) in driver.gui.notification


def test_absence_ends_at_key_frame_and_arrow_edits_merge(driver):
    annotator = driver.annotator
    annotator.begin_editing()
    annotator.seek_to_frame(5)
    annotator.mark_absent()
    annotator.set_key_frame(9, (170, 0, 5, 9))
    assert driver.get_frame_ranges(FrameStatus.ABSENT) == [[5, 8]]
    before = annotator.track
    for pan in (171, 172, 173):
        annotator.set_key_frame(9, (pan, 0, 5, 9), is_key_adjustment=True)
    assert annotator.get_record(9)[0] == 173
    annotator.undo_edit()
    assert annotator.track is before and annotator.frame == 9


def test_edits_persist_across_scenario_switch_and_concurrent_save(driver, tmp_path):
    for name in "ab":
        synthetic_video.write_scenario(tmp_path / "both" / name, frames=4, size=(64, 32))
    driver.open_source(tmp_path / "both")
    annotator, session = driver.annotator, driver.gui.session
    annotator.begin_editing()
    driver.set_key_frame(1, (1, 2, 3, 4))
    for name in "ba":
        session.select_scenario(session.collection.select_scenario(name))
        annotator.update()
        assert bool(annotator.document.unsaved) == (name == "a")
    annotator.controller.save_document(annotator.document.destination)
    driver.set_key_frame(2, (5, 6, 7, 8))
    driver.wait_until(lambda: not annotator.controller.is_saving)
    [saved] = open_scenarios(SourceSpec(str(tmp_path / "both/a"))).select_scenario().sequences
    assert saved.records[1:3].tolist() == [
        [1, 2, 3, 4],
        synthetic_video.make_walk_records(4)[2].tolist(),
    ]
    assert annotator.document.unsaved and session.sequence.records[2, 0] == 5

    annotator.controller.discard_edits()
    annotator.update()
    assert session.sequence.compute_fingerprint() == saved.compute_fingerprint()
    annotator.undo_edit()
    assert session.sequence.records[2, 0] == 5


def start_blocked_fill(driver, directory):
    """Fill frames 1 to 3 of a new target. The tracker then blocks until `resume` exists."""
    driver.open_source(synthetic_video.write_scenario(directory, frames=8, flat=True))
    driver.annotator.begin_editing(new=True)
    driver.set_key_frame(0, synthetic_video.make_slide_boxes(1)[0])
    resume_path = str(directory / "resume")
    driver.start_fill(f"while frame == 4 and not os.path.exists({resume_path!r}): time.sleep(0.01)")
    driver.wait_until(lambda: len(driver.annotator.fill.frame_results) == 3)


@pytest.mark.parametrize("destination", ["flat", "copy"])
def test_saving_during_a_fill_writes_its_boxes_and_the_fill_continues(
    driver, tmp_path, destination
):
    annotator = driver.annotator
    start_blocked_fill(driver, tmp_path / "flat")
    annotator.save_document(tmp_path / destination)
    driver.wait_until(lambda: not annotator.controller.is_saving)
    rows = np.loadtxt(tmp_path / destination / "target.csv", delimiter=",", skiprows=1)
    assert rows[:, 1:] == pytest.approx(synthetic_video.make_slide_boxes(4), abs=2)
    entries = tomllib.loads((tmp_path / destination / "scenario.toml").read_text())["sequences"]
    [entry] = [entry for entry in entries if entry.get("name") == "target"]
    assert (entry["tracked"], entry["filled_by"]) == ("1-3", ["mine.py:Mine"])
    assert annotator.unsaved_editors == [annotator.editor]

    (tmp_path / "flat/resume").touch()
    driver.wait_until(lambda: not annotator.fill)
    assert driver.get_frame_ranges(FrameStatus.TRACKED) == [
        [1, 7]
    ] and annotator.unsaved_editors == [annotator.editor]
    annotator.undo_edit()
    assert (
        driver.get_frame_ranges(FrameStatus.TRACKED) == []
        and driver.gui.session.sequence.filled_by == ()
    )
    annotator.redo_edit()
    assert driver.gui.session.sequence.filled_by == ("mine.py:Mine",)


@pytest.mark.parametrize("interruption", ["crash", "quit", "open"])
def test_an_interrupted_fill_is_recovered(driver, tmp_path, walk_scenario, interruption):  # noqa: F811
    start_blocked_fill(driver, tmp_path / "flat")
    if interruption == "crash":  # only what the periodic commits wrote is on disk
        driver.wait_until(lambda: driver.get_frame_ranges(FrameStatus.TRACKED) == [[1, 3]])
        driver.annotator.fill = None
    if interruption == "open":
        driver.gui.session.open_source(SourceSpec(str(walk_scenario)))
        driver.wait_until(lambda: driver.gui.session.scenario.name == "walk")
    else:
        driver.annotator.close()
    document = AnnotationDocument(
        open_scenarios(SourceSpec(str(tmp_path / "flat"))).select_scenario()
    )
    recovery = autosave.Autosave(document)
    assert recovery.recover_edits()
    recovery.close()
    sequence = document.list_sequences()[-1]
    assert sequence.records == pytest.approx(synthetic_video.make_slide_boxes(4), abs=2)
    assert sequence.filled_by == ("mine.py:Mine",)


def test_discarding_stops_a_fill(driver, tmp_path):
    start_blocked_fill(driver, tmp_path / "flat")
    driver.annotator.discard_edits()
    assert not driver.annotator.fill and not driver.annotator.unsaved_editors


def test_a_run_on_unsaved_annotation_is_saved_with_its_ground_truth(driver, tmp_path):
    session = driver.gui.session
    driver.annotator.begin_editing()
    driver.set_key_frame(3, (157.5, -4, 9, 9))
    run = driver.gui.start_run()
    driver.gui.wait_until_idle()
    driver.annotator.discard_edits()
    save_runs(session, [run], tmp_path / "results")
    driver.gui.wait_until_idle()
    record = load_record(next((tmp_path / "results/runs").iterdir()))
    _, episode = reopen_run(record.metadata.spec)
    assert episode.sequence.records[3].tolist() == [157.5, -4, 9, 9]
    assert not list(find_mismatches(record, episode))
