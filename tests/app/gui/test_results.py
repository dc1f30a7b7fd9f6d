"""Opening results, replaying them and exporting clips."""

from dataclasses import replace

import av
import pytest

from support import synthetic_video
from support.headless_gui import gui, walk_scenario  # noqa: F401
from support.simulated_runs import make_scenario, simulate_run, store_records
from support.window import Window, needs_display
from vptz.app.gui.results.browser import ResultBrowser, locate_results
from vptz.app.gui.results.clip_export import ClipOptions, export_run, finish_and_export
from vptz.core.results.custom_values import CustomValue, MetricDefinition
from vptz.core.results.record import ComponentRecord
from vptz.core.results.store import ResultStore
from vptz.core.scenario import SourceSpec


@pytest.fixture
def results(tmp_path):
    """A result directory whose tracker file creates a marker file if it is executed."""
    (code := tmp_path / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    scenario = make_scenario(tmp_path / "walk", synthetic_video.make_walk_records(8), 1)
    options_by_tracker = {
        "t10": {"error": 0.5},
        "t9": {"error": 0.3},
        "t##1": {"crash_at": 1},
        "u": {},
    }
    records = []
    for name, options in options_by_tracker.items():
        record = simulate_run(scenario, scenario.sequences[0], name, size=(160, 120), **options)
        spec = replace(record.metadata.spec, tracker=ComponentRecord(name, f"{code}:Mine"))
        spec = replace(spec, unranked_reason="filled the ground truth" if name == "t9" else "")
        records.append(replace(record, metadata=replace(record.metadata, spec=spec)))
    return store_records(tmp_path / "results", records)


def test_rows_have_custom_metrics(results, gui):  # noqa: F811
    run = next(results.glob("runs/*_u_*"))
    values = {"peak": CustomValue(2.5, MetricDefinition("peak speed", "deg/s", "lower", ""))}
    ResultStore(results).update_custom_values(run, lambda _: values)
    browser = ResultBrowser(gui.debugger)
    browser.load_directory(results)
    gui.wait_until_idle()
    browser.sort_rows([("peak", False)])
    assert [metric.label for metric in browser.custom_metrics] == ["peak speed"]
    assert [browser.rows[run]["peak"] for run in browser.visible_runs] == [2.5, None, None, None]


def test_locate_results(results):
    run = next(results.glob("runs/*"))
    (results / "summary.csv").touch()
    for path in (results, results / "runs", results / "summary.csv"):
        assert locate_results(path) == (results, None)
    assert locate_results(run) == locate_results(run / "steps.csv") == (results, run)
    assert (
        locate_results(results.with_name("walk"))
        == locate_results(results / "gone")
        == (None, None)
    )


def test_sort_filter_and_relocate_scenario(gui, results):  # noqa: F811
    def get_visible_trackers():
        return [browser.rows[run]["tracker"] for run in browser.visible_runs]

    (results / "runs/bad").mkdir()
    (results / "runs/bad/run.json").write_text("{")
    browser = ResultBrowser(gui.debugger)
    assert browser.open_source(SourceSpec(str(results)))
    gui.wait_until_idle()
    assert len(browser.problems) == 1
    browser.sort_rows([("tracker", False)])
    assert get_visible_trackers() == ["t##1", "t9", "t10", "u"]
    for is_descending, order in ((True, ["u", "t9", "t10"]), (False, ["t10", "t9", "u"])):
        browser.sort_rows([("overlap", is_descending)])
        assert get_visible_trackers() == [*order, "t##1"]
    browser.set_filter("filled")
    assert get_visible_trackers() == ["t9"]
    browser.set_filter("WALK failed")
    assert get_visible_trackers() == ["t##1"]

    browser.set_filter("")
    moved = results.with_name("walk").rename(results.with_name("renamed"))
    browser.replay_next(1)
    gui.wait_until_idle()
    assert "no such file" in gui.notification
    browser.replay_run(browser.unresolved_run, moved_to=moved)
    gui.wait_until_idle()
    browser.replay_run(browser.visible_runs[1], compare=True)
    gui.wait_until_idle()
    assert [run.tracker_label for run in gui.session.runs.visible] == ["t10", "t9"]


def count_frames(path):
    with av.open(path) as clip:
        return sum(1 for _ in clip.decode(video=0))


def test_paused_run_exports_completely_or_partially(gui, tmp_path):  # noqa: F811
    gui.open_source(synthetic_video.write_scenario(tmp_path / "short", frames=12))
    run, session = gui.start_run(), gui.session
    session.player.step(3)
    gui.wait_until_idle()
    time, last = session.player.clock.time, run.steps[-1].frame
    export_run(session, run, tmp_path / "part.mp4", ClipOptions())
    finish_and_export(session, run, tmp_path / "whole.mp4", ClipOptions())
    gui.wait_until_idle()
    assert (
        count_frames(tmp_path / "part.mp4") == last + 1 < count_frames(tmp_path / "whole.mp4") == 12
    )
    assert session.player.clock.time == time


@needs_display
def test_click_replays_run_without_executing_its_code(results, tmp_path):
    with Window(tmp_path, results) as window:
        assert "not ranked: filled the ground truth" in window.read_text()
        assert window.get_rect("Reload")[0] < 20, "side panels take width from the table"
        window.click_widget("live overlap")
        window.click_widget("result 3")
        window.wait_until(
            "session.runs.visible and not (session.is_busy or app.session.pending_panels)"
        )
        window.wait_for_frames()
        assert window.evaluate("session.runs.selected.tracker_label") == "u"
        pixels = window.read_pixels("run A").astype(int)
        assert pixels[len(pixels) // 2, pixels.shape[1] // 2] == pytest.approx(
            (230, 40, 40), abs=25
        )
        assert (abs(pixels - (255, 159, 28)).max(axis=2) < 30).sum() > 200
        window.press_keys("ctrl+e")
        for label in ("Size", "1280×720", "Overlays"):
            window.click_widget(label)
        window.press_keys("Return", "Return")
        window.wait_until("session.notifier.latest and not session.jobs")
    assert count_frames(tmp_path / "clip.mp4") == 8
    with av.open(tmp_path / "clip.mp4") as container:
        image = next(container.decode(video=0)).to_ndarray(format="rgb24")
    assert image.shape == (720, 1280, 3)
    assert image[360, 640] == pytest.approx((230, 40, 40), abs=25)
    assert not (image.min(axis=2) > 230).any(), "the clip has captions"
    assert not (tmp_path / "ran").exists()
