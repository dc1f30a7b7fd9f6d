"""Annotation in the real window, including recovery after SIGKILL."""

import tomllib

import numpy as np
import pytest

from support.projected_footage import make_dual_fisheye
from support.synthetic_video import make_walk_records, render_panoramas, write_video
from support.window import Window, needs_display

pytestmark = needs_display
YELLOW, GREEN = (255, 193, 69), (61, 220, 132)


def get_mask_bounds(mask):
    """Return the normalised (left, top, right, bottom)."""
    rows, columns = np.nonzero(mask)
    edges = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    return np.divide(edges, mask.shape[::-1] * 2)


def find_red_bounds(window):
    pixels = window.read_pixels("view")
    return get_mask_bounds((pixels[..., 0] > 120) & (pixels[..., 1:].max(axis=2) < 65))


def find_outline_bounds(window, colour):
    """Return the bounds of the longest lines in `colour`, which excludes text."""
    mask = abs(window.read_pixels("view").astype(int) - colour).max(axis=2) < 40
    mask[: len(mask) // 10] = False  # the status caption has the same colour
    column_counts, row_counts = mask.sum(axis=0), mask.sum(axis=1)
    return get_mask_bounds(
        np.outer(row_counts > 0.8 * row_counts.max(), column_counts > 0.8 * column_counts.max())
    )


def test_key_frames_are_recovered_after_sigkill_and_saved(tmp_path):
    ground_truth = make_walk_records(17, start=(165, -5))
    video = write_video(tmp_path / "video/clip.mp4", render_panoramas(ground_truth))
    with Window(tmp_path, video) as window:
        window.click_widget("map", (345 / 360, 0.53))
        window.press_keys("a")
        target = find_red_bounds(window)
        window.drag_pointer("view", target[:2], target[2:])
        window.press_keys("n")
        target = find_red_bounds(window)
        window.click_widget("view", (target[:2] + target[2:]) / 2)
        assert find_outline_bounds(window, YELLOW) == pytest.approx(
            find_red_bounds(window), abs=0.015
        )
        window.press_keys("u")
        assert window.evaluate("session.player.clock.frame") == 8
        assert find_outline_bounds(window, GREEN) == pytest.approx(
            find_red_bounds(window), abs=0.015
        )

        window.press_keys("x", "period", "x", "Delete", "ctrl+z")
        window.click_widget("OCC")
        window.fill_field("Name", "red box")
        window.wait_until("app.get_action('Save').is_enabled()")
        window.wait_for_frames(10)
        window.process.kill()
    assert [file.name for file in video.parent.iterdir()] == ["clip.mp4"]

    with Window(tmp_path, video) as window:
        assert "Unsaved: red box" in window.read_text()
        window.press_keys("ctrl+s")
        window.wait_until("'Saved' in session.notifier.latest.text")
    entry = {"name": "red box", "truth": "red-box.csv", "attributes": ["OCC"]}
    entry |= {"interpolated": "1-7 10-15", "absent": "8-9"}
    settings = tomllib.loads((video.parent / "scenario.toml").read_text())
    assert settings == {"video": "clip.mp4", "sequences": [entry]}
    rows = np.loadtxt(video.parent / "red-box.csv", delimiter=",", skiprows=1)
    assert rows[:, 0].tolist() == [*range(17)]
    assert not rows[8:10, 3:].any()  # absent
    present = [*range(8), *range(10, 17)]
    assert rows[present, 1:] == pytest.approx(np.asarray(ground_truth)[present], abs=1.2)
    assert not list((tmp_path / "state").rglob("*.npz"))


@pytest.mark.slow
def test_a_box_on_dual_fisheye_is_saved_as_a_direction_with_the_projection(tmp_path):
    ground_truth = make_walk_records(2, start=(165, -5))
    images = [make_dual_fisheye(image) for image in render_panoramas(ground_truth)]
    video = write_video(tmp_path / "video/clip.mp4", images)
    with Window(tmp_path, video, "--projection=dual-fisheye", "--lens-fov=200") as window:
        window.click_widget("map", (345 / 360, 0.53))
        window.press_keys("a")
        target = find_red_bounds(window)
        window.drag_pointer("view", target[:2], target[2:])
        window.wait_until("app.get_action('Save').is_enabled()")
        window.press_keys("ctrl+s")
        window.wait_until("'Saved' in session.notifier.latest.text")
    keys = tomllib.loads((video.parent / "scenario.toml").read_text())
    assert (keys["projection"], keys["lens_fov"]) == ("dual-fisheye", 200)
    row = np.loadtxt(video.parent / keys["sequences"][0]["truth"], delimiter=",", skiprows=1)
    assert row[1:] == pytest.approx(ground_truth[0], abs=1.5)
