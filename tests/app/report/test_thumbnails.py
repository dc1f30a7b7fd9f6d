"""The thumbnails and the timeline of each run on the page."""

import base64
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from support.reports import ReportTables, get_text, parse_html
from support.simulated_runs import make_scenario, simulate_run, store_records
from support.synthetic_video import make_walk_records, write_scenario
from vptz.app.report.page import render_page
from vptz.app.report.thumbnails import render_thumbnails
from vptz.core.analysis.trace import compute_trace
from vptz.core.scenario import SourceSpec


def load_thumbnails(directory, *sources):
    return render_thumbnails(ReportTables(directory).runs, [*map(str, sources)], lambda *_: None)


def render_run_row(directory):
    page = render_page(ReportTables(directory).runs, [], [], load_thumbnails(directory), [], [])
    return parse_html(page.decode()).find(".//article")


@pytest.mark.parametrize(("video", "controller"), [("panorama", "recenter"), ("flat", "fixed")])
def test_ground_truth_box_matches_the_target_before_and_at_the_loss(
    request, tmp_path, video, controller
):
    scenario = request.getfixturevalue(video)
    record = simulate_run(
        scenario, scenario.sequences[0], error=0, controller=controller, lose_at=4
    )
    lost_frame = next(step.frame for step in record.steps if step.score.overlap < 0.1)
    tracked_frame = max(step.frame for step in record.steps if step.score.overlap > 0.5)
    row = render_run_row(store_records(tmp_path, [record]))
    assert f"Frame {lost_frame}: drifted while in view" in get_text(row)
    figures = row.findall(".//figure")
    expected_captions = [f"before, frame {tracked_frame}", f"lost, frame {lost_frame}"]
    assert [*map(get_text, figures)] == expected_captions
    for figure in figures:
        jpeg = base64.b64decode(figure.find(".//img").get("src").partition(",")[2])
        image = cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR).astype(int)
        red_box = cv2.boundingRect((image[..., 2] > image[..., 0] + 90).astype(np.uint8))
        left, top, width, _ = map(float, figure.find(".//svg").get("viewbox").split())
        ground_truth_rect = figure.find(".//rect[@class='ground-truth']")
        box = np.array([float(ground_truth_rect.get(key)) for key in ("x", "y", "width", "height")])
        assert red_box == pytest.approx((box - (left, top, 0, 0)) * image.shape[1] / width, abs=4)
        assert red_box[3] > image.shape[0] / 3


def test_an_arrow_marks_a_target_out_of_view(panorama, tmp_path):
    record = simulate_run(panorama, panorama.sequences[0], comm_delay=1.0)
    row = render_run_row(store_records(tmp_path, [record]))
    assert "Frame 16: outrun during the delay" in get_text(row)
    assert row.find(".//path[@class='arrow']").get("transform").startswith("translate(640.0 ")


def test_the_timeline_is_the_overlap_over_time(panorama):
    record = simulate_run(panorama, panorama.sequences[0], lose_at=4, crash_at=22)
    timeline, scores = compute_trace(record).timeline, [step.score for step in record.steps]
    assert timeline.overlap[:21] == pytest.approx([score.overlap for score in scores])
    assert list(timeline.out_of_view[:21]) == [not score.in_view for score in scores]
    assert timeline.failed_at == 21 / 23


@pytest.fixture
def results(tmp_path):
    scenario = make_scenario(tmp_path / "original", make_walk_records(12, step=(4, 0)), 1)
    return store_records(
        tmp_path / "results", [simulate_run(scenario, scenario.sequences[0], lose_at=2)]
    )


def test_a_moved_video_is_found_by_fingerprint(results, tmp_path):
    before = load_thumbnails(results).jpegs
    assert len(before) == 2
    moved = shutil.move(tmp_path / "original", tmp_path / "moved")
    missing = load_thumbnails(results)
    assert not missing.jpegs
    assert "specify it with --source" in missing.notes[0]
    assert "typo" in load_thumbnails(results, tmp_path / "typo").notes[0]
    assert load_thumbnails(results, moved).jpegs == before
    assert load_thumbnails(results, tmp_path / "moved" / "video.mp4").jpegs == before


def test_a_replaced_video_has_no_thumbnails(results, tmp_path):
    write_scenario(tmp_path / "original", records=make_walk_records(12))
    thumbnails = load_thumbnails(results)
    assert not thumbnails.jpegs
    assert "has changed" in thumbnails.notes[0]


def test_a_built_in_video_is_not_generated_for_thumbnails(panorama, tmp_path, monkeypatch):
    monkeypatch.setenv("VPTZ_CACHE", str(tmp_path / "cache"))
    demo = replace(panorama, source_spec=SourceSpec("demo"))
    store_records(tmp_path, [simulate_run(demo, demo.sequences[0], lose_at=2)])
    assert "--source" in load_thumbnails(tmp_path).notes[0]
    assert not list(tmp_path.glob("cache/**/*.mp4"))
