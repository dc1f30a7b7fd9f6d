"""Camera control, file opening and layout persistence in the real window."""

import os

import numpy as np
import pytest

from support.synthetic_video import write_scenario
from support.window import Window, needs_display

pytestmark = needs_display


def find_red_centre(pixels):
    """Return the target's centre in normalised image coordinates."""
    rows, columns = np.nonzero((pixels[..., 0] > 120) & (pixels[..., 1:].max(axis=2) < 65))
    return (columns.mean() + 0.5) / pixels.shape[1], (rows.mean() + 0.5) / pixels.shape[0]


def get_pose(window):
    return window.evaluate("session.camera.pan, session.camera.tilt, session.camera.fov")


def test_mouse_keyboard_and_fields_move_camera(tmp_path):
    with Window(tmp_path, write_scenario(tmp_path / "walk")) as window:
        assert find_red_centre(window.read_pixels("view")) == pytest.approx((0.5, 0.5), abs=0.01)
        assert find_red_centre(window.read_pixels("map")) == pytest.approx(
            (330 / 360, 95 / 180), abs=0.01
        )

        window.drag_pointer("view", (0.5, 0.5), (0.7, 0.6))
        assert find_red_centre(window.read_pixels("view")) == pytest.approx((0.7, 0.6), abs=0.02)
        window.scroll_wheel("view", 4, position=(0.7, 0.6))
        assert get_pose(window)[2] < 65
        assert find_red_centre(window.read_pixels("view")) == pytest.approx((0.7, 0.6), abs=0.03)
        window.click_widget("view", (0.7, 0.6))
        assert find_red_centre(window.read_pixels("view")) == pytest.approx((0.5, 0.5), abs=0.03)

        window.click_widget("map", (0.25, 0.25))
        assert get_pose(window)[:2] == pytest.approx((-90, 45), abs=1.5)
        window.show_panel("Camera")
        window.fill_field("Pan value", 150)
        window.press_keys("p", "Left")
        assert get_pose(window)[0] < 150
        window.press_keys("1")
        assert get_pose(window)[0] == 150

        before = window.read_pixels("sphere")
        window.drag_pointer("sphere", (0.3, 0.5), (0.7, 0.5))
        assert np.abs(window.read_pixels("sphere") - before.astype(int)).mean() > 3

        window.press_keys("f", "space")
        window.wait_until(
            "session.player.clock.frame == 31 and not session.player.clock.is_playing"
        )
        window.wait_for_frames()
        assert get_pose(window)[0] == pytest.approx(-148)
        assert find_red_centre(window.read_pixels("view")) == pytest.approx((0.5, 0.5), abs=0.01)
        window.click_widget("red row", (0.51, 0.5))
        window.press_keys("comma")
        assert window.evaluate("session.player.clock.frame") == 15


@pytest.mark.slow
def test_recent_sources_and_layout_persist_on_hidpi_display(tmp_path, cli):
    flat = write_scenario(tmp_path / "flat", frames=2, flat=True)
    screen = {"size": (640, 400), "scale": 2}
    with Window(tmp_path, write_scenario(tmp_path / "walk", frames=2), **screen) as window:
        _, top, _, bottom = window.get_rect("Loop")
        assert bottom - top == pytest.approx(2 * 20.5, abs=2)  # a line of text, and its padding
        window.select_menu_item("View", "Map")
        window.press_keys("ctrl+o")
        window.fill_field("path", f'"{flat}"')
        window.wait_until("session.scenario.name == 'flat'")
        window.wait_for_frames()
        assert find_red_centre(window.read_pixels("view")) == pytest.approx(
            (32 / 192, 56 / 144), abs=0.02
        )

        (tmp_path / "notes.mp4").write_text("no video")
        result = cli("view", "notes.mp4", env=window.env)
        assert result.returncode == 2 and "is not a video" in result.stderr
    with Window(tmp_path, flat, **screen) as window:
        assert window.evaluate(
            "['map' in driver.widget_rects, 'sphere' in driver.widget_rects]"
        ) == [False, True]
        window.click_widget("File")
        window.move_pointer("Open recent")  # a long path makes the list cover it, so do not click
        window.click_widget(str(tmp_path / "walk"))
        window.wait_until("session.scenario.name == 'walk'")


def test_native_dialog_opens_selection_and_is_killed_at_exit(tmp_path):
    other = write_scenario(tmp_path / "other", frames=2)
    program = tmp_path / "bin/zenity"  # selects `other` as a directory, and blocks for a file
    program.parent.mkdir()
    program.write_text(
        f'#!/bin/sh\ncase "$*" in *--directory*) echo "{other}";; *) exec sleep 600;; esac\n'
    )
    program.chmod(0o755)
    env = {"PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
    with Window(tmp_path, write_scenario(tmp_path / "walk", frames=2), env=env) as window:
        window.evaluate("app.path_dialog.use_native = True")
        window.press_keys("ctrl+shift+o")
        window.wait_until("session.scenario.name == 'other'")

        window.press_keys("ctrl+o")
        window.click_widget("Type a path")
        window.fill_field("path", tmp_path / "walk")
        window.wait_until("session.scenario.name == 'walk'")

        window.press_keys("ctrl+o")
        assert "Waiting for the system's file dialog" in window.read_text()
