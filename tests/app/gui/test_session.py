"""The session and the view geometry, without a window."""

import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.headless_gui import gui, walk_scenario  # noqa: F401
from support.synthetic_video import write_scenario
from vptz.app.gui.model.preferences import Preferences
from vptz.app.gui.model.view_geometry import Magnifier
from vptz.app.minimap import get_footprint, project_polylines
from vptz.core.camera.profile import load_profile
from vptz.core.geometry import Box, Camera
from vptz.core.projections import EQUIRECTANGULAR
from vptz.core.scenario import SourceSpec

# ruff: noqa: F811  (fixtures)


def test_camera_moves_are_clamped_to_profile(gui):
    session = gui.session
    gui.set_run_options(profile=load_profile("conference"))
    assert session.camera.fov == 34
    session.move_camera((178, -80, 0.5))
    assert (session.camera.pan, session.camera.tilt, session.camera.fov) == (170, -30, 1.9)
    session.is_following_target = True
    session.player.seek_to_time(1.0)  # the target is at pan -178
    gui.wait_until_idle()
    assert session.camera.pan == -170


def test_playback_stops_or_loops_at_last_frame(gui):
    session = gui.session
    session.player.toggle_playback()
    gui.wait_until_idle()
    assert session.player.clock.frame == 31
    session.player.clock.is_looping = True
    session.player.step(-2)
    session.player.toggle_playback()
    gui.wait_until(lambda: 0 < session.player.clock.frame < 29)


def test_failed_open_keeps_source_and_preferences_persist(gui, walk_scenario):
    gui.open_source(gui.directory / "nothing.mp4")
    assert "nothing.mp4" in gui.notification and gui.session.scenario.name == "walk"
    gui.session.set_presets({"door": (10, 5, 30)})
    other = write_scenario(gui.directory / "other", frames=2)
    gui.open_source(other)
    assert gui.notification is None and gui.session.presets == {}
    reloaded = Preferences.load_file()
    assert [source_spec.source for source_spec in reloaded.recent] == [
        str(other),
        str(walk_scenario),
    ]
    assert list(reloaded.presets.values()) == [{"door": (10, 5, 30)}]


def test_cancelled_job_delivers_no_result(gui):
    results, cancelled = [], threading.Event()

    def run_task(report_progress):
        cancelled.wait()
        report_progress("Working", 0.5)
        results.append("continued")

    gui.session.start_job("Working", run_task, results.append).request_cancel()
    cancelled.set()
    gui.wait_until_idle()
    assert results == [] and gui.notification is None


@given(st.floats(-180, 180), st.floats(-90, 90), st.floats(5, 150))
def test_map_footprint_matches_view_border(pan, tilt, fov):
    camera = Camera(pan, tilt, fov)
    lines = project_polylines(get_footprint(camera), EQUIRECTANGULAR)
    for line in lines:
        assert np.abs(np.diff(line[:, 0])).max() <= 0.5 + 1e-9  # no segment spans the map
    pixels = np.array(
        [camera.to_pixel((u - 0.5) * 360, (0.5 - v) * 180) for u, v in np.vstack(lines)]
    )
    assert np.abs(pixels / (320, 240) - 1).max(axis=1) == pytest.approx(1, abs=1e-6)


def test_magnifier_zooms_about_pointer():
    magnifier, camera, cell = Magnifier(), Camera(), Box(0, 0, 320, 240)
    magnifier.zoom_at(4, camera, magnifier.get_viewport(camera, cell, 320)[1], (160, 360))
    region = magnifier.get_viewport(camera, cell, 320)[1]
    assert (region.x + region.w / 4, region.y + region.h * 3 / 4) == pytest.approx((160, 360))
    assert region.w == pytest.approx(640 / 1.25**4)


def test_recent_source_of_version_0_4_keeps_ground_truth_file():
    stored = '{"recent": [{"source": "a.mp4", "truth": "a.csv", "fps": null}]}'
    assert Preferences.model_validate_json(stored).recent == [SourceSpec("a.mp4", "a.csv")]
