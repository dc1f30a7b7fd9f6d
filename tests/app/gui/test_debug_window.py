"""The debugger in the real window."""

import csv
import os
import sys

import cv2
import numpy as np
import pytest

from support.headless_gui import write_tracker
from support.synthetic_video import write_scenario
from support.window import Window, needs_display

SMALL_WINDOW = {"size": (1000, 640)}
ORANGE, GREEN = (255, 159, 28), (61, 220, 132)


def find_outline_extent(pixels, colour):
    """Return the normalised x range of the pixels in `colour`, excluding captions."""
    height, width, _ = pixels.shape
    middle = pixels[height // 4 : -height // 4].astype(int)
    columns = np.nonzero(np.abs(middle - colour).max(axis=2) < 45)[1]
    return columns.min() / width, (columns.max() + 1) / width


def read_summary(directory):
    with (directory / "summary.csv").open() as rows:
        names = "run", "steps", "overlap", "cle", "tce", "tf", "live_overlap", "live_tf"
        return [[row[name] for name in names] for row in csv.DictReader(rows)]


def wait_until_idle(window):
    window.wait_until("not session.is_busy")
    window.wait_for_frames()


@needs_display
def test_run_seek_to_failure_branch_and_save(tmp_path, cli):
    write_tracker(tmp_path)
    source = write_scenario(tmp_path / "walk")
    options = "--tracker", "mine.py:Mine(drift_from=20)", "--size", "160x120"
    options += "--processing-delay", "0.05", "--comm-delay", "0.04"
    with Window(tmp_path, source, *options, **SMALL_WINDOW) as window:
        wait_until_idle(window)
        window.press_keys("ctrl+shift+s", "Return")
        wait_until_idle(window)
        assert cli("evaluate", source, *options, "--out", "headless").returncode == 0
        assert read_summary(tmp_path / "results") == read_summary(tmp_path / "headless")

        window.press_keys("j")
        assert "drifted while in view" in window.read_text()
        view = window.read_pixels("run A")
        assert np.subtract(
            find_outline_extent(view, ORANGE), find_outline_extent(view, GREEN)
        ) == pytest.approx(40 / 160, abs=0.02)
        window.click_widget("corner##chip")
        change = np.abs(window.read_pixels("run A") - view.astype(int))
        assert change[-30:, -30:].mean() > 40 and change[:30, :30].max() == 0

        window.press_keys("comma")
        view = window.read_pixels("run A")
        assert find_outline_extent(view, ORANGE)[0] < 0.5 < find_outline_extent(view, ORANGE)[1]
        window.fill_field("##drift_from##tracker", 50)
        window.click_widget("Branch")
        window.press_keys("End")
        wait_until_idle(window)
        old, new = window.evaluate("[run.summary['overlap'] for run in session.runs.visible]")
        assert old + 0.15 < new

        window.drag_pointer("run B", (0.53, 0.5), (0.28, 0.5))
        wait_until_idle(window)
        moved, before = (
            window.evaluate(f"session.runs.visible[{i}].steps[-1].box") for i in (2, 1)
        )
        assert np.subtract(moved, before) == pytest.approx((-40, 0, 0, 0), abs=1.5)

        window.press_keys("F12")
        window.fill_field("path", "shot.png")
        wait_until_idle(window)
        left, top, right, bottom = map(round, window.get_rect("run A"))
        saved = cv2.imread(tmp_path / "shot.png")[top:bottom, left:right, ::-1]
        assert np.array_equal(saved, window.read_pixels("run A"))

        window.select_menu_item("File", "Quit")
        assert "box moved at step" in window.read_text()
        window.press_keys("Return")
        window.run_xdotool("key", "Return")
        assert window.process.wait(20) == 0
    assert len(read_summary(tmp_path / "results")) == 3


@needs_display
@pytest.mark.slow
def test_tracker_reloads_after_exception_and_after_hang(tmp_path):
    write_tracker(tmp_path, "1 / (frame - 3)")
    options = "--tracker", "mine.py:Mine", "--size", "160x120", "--processing-delay", "0"
    with Window(tmp_path, write_scenario(tmp_path / "walk"), *options, **SMALL_WINDOW) as window:
        window.wait_until("'1 / (frame - 3)' in str(driver.texts)")
        assert window.evaluate("'red row' in driver.widget_rects"), "the timeline is covered"

        write_tracker(tmp_path, "time.sleep(99)")
        window.wait_until(
            "'Reloaded' in str(driver.texts) and session.runs.selected.simulation.is_started"
        )
        window.wait_until("session.runs.selected.simulation.is_busy")
        window.wait_until("time.monotonic() - session.runs.selected.request_time > 2")
        window.click_widget("Interrupt and show stack trace")
        window.wait_until("'line 14 in update' in str(driver.texts)")

        write_tracker(tmp_path)
        window.wait_until("len(session.runs.selected.steps) >= 3")
        window.wait_until("'line 14' not in str(driver.texts)")
        window.wait_for_frames()
        assert find_outline_extent(window.read_pixels("run A"), ORANGE) == pytest.approx(
            (0.47, 0.56), abs=0.02
        )

        # The window also survives an internal error inside an open imgui group.
        window.evaluate(
            "app.timeline_drawers.append("
            "lambda _: (app.timeline_drawers.pop(), imgui.begin_group(), 1 / 0))"
        )
        with pytest.raises(AssertionError, match="ZeroDivisionError"):
            window.wait_for_frames()
        assert window.evaluate("len(session.runs.all)") == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--tracker", "camshfit"], "did you mean camshift"),
        pytest.param(
            [], "no display", marks=pytest.mark.skipif(sys.platform != "linux", reason="X11")
        ),
    ],
)
def test_launch_error_is_one_line(cli, arguments, cause):
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    result = cli("view", *arguments, env=environment)
    assert result.returncode == 2 and cause in result.stderr and result.stderr.count("\n") == 1
