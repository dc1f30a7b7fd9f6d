"""The Projection dialog in the real window."""

import tomllib

import pytest

from support.projected_footage import make_dual_fisheye, make_panorama
from support.synthetic_video import write_video
from support.window import Window, needs_display

pytestmark = [needs_display, pytest.mark.slow]


def test_refused_video_is_previewed_adjusted_and_saved(tmp_path):
    (tmp_path / "clip").mkdir()
    path = write_video(tmp_path / "clip" / "a.mp4", [make_dual_fisheye(make_panorama())] * 2)
    with Window(tmp_path, path) as window:
        window.wait_until("not session.jobs")
        window.wait_for_frames()
        assert "a.mp4 is not a plain 360° panorama" in window.read_text()
        before = window.read_pixels("result").astype(int)
        window.drag_pointer("Lens fov 0", (0.2, 0.5), (0.5, 0.5))
        assert abs(window.read_pixels("result") - before).mean() > 3
        window.click_widget("Save to scenario file")
        window.wait_until("session.scenario and not session.is_busy")
        keys = tomllib.loads((path.parent / "scenario.toml").read_text())
        assert keys["projection"] == "dual-fisheye"
        assert keys["lens_fov"] == window.evaluate("session.projection.lens_fov") > 190
