"""Calibration in simulated time. The procedure sees only the nominal profile."""

import math
from dataclasses import replace

import cv2
import numpy as np
import pytest

from support.simulated_camera import SimulatedCamera, draw_random_profile
from vptz.core.calibration.procedure import calibrate_camera
from vptz.core.calibration.profile_file import format_profile
from vptz.core.calibration.rig import NOMINAL_PROFILE
from vptz.core.camera.profile import load_profile
from vptz.core.errors import InputError

POSE = 20, -8, 22
FPS = 10


def create_camera(profile, is_normalised=True, pose=POSE):
    camera = SimulatedCamera(profile, pose, NOMINAL_PROFILE, is_normalised, FPS)
    camera.list_targets = lambda elapsed: [(20 + 25 * math.sin(elapsed / 4), -8)]
    camera.advance_time(0)
    return camera


def assert_restored(camera, pose=POSE):
    assert not camera.is_moving
    assert (camera.pose.pan, camera.pose.tilt, camera.pose.fov) == pytest.approx(pose, abs=0.15)


def assert_recovered(measured, expected):
    for key in ("pan_speed", "tilt_speed", "fov_limits", "zoom_time"):
        assert getattr(measured, key) == pytest.approx(getattr(expected, key), rel=0.05), key
    for key in ("pan_acceleration", "tilt_acceleration"):
        assert getattr(measured, key) == pytest.approx(getattr(expected, key), rel=0.15), key
    for key in ("pan_limits", "tilt_limits"):
        assert getattr(measured, key) == pytest.approx(getattr(expected, key), abs=2), key
    for key in ("video_latency", "command_latency"):
        assert getattr(measured, key) == pytest.approx(getattr(expected, key), abs=1 / 30), key


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "is_normalised"),
    [
        ("ip-dome", True),
        ("ptzoptics-pt20x", False),
        ("sony-evi-d100", True),
        (11, True),
        (12, False),
    ],
)
def test_written_profile_matches_camera(name, is_normalised, tmp_path):
    is_seed = isinstance(name, int)
    profile = draw_random_profile(name, load_profile("ip-dome")) if is_seed else load_profile(name)
    camera = create_camera(profile, is_normalised)
    path = tmp_path / "camera.toml"
    path.write_text(format_profile(calibrate_camera(camera.connection), "a\nb = 1"), "utf-8")
    assert_recovered(load_profile(str(path)), profile)
    assert_restored(camera)
    assert camera.elapsed_time < 120


@pytest.mark.slow
@pytest.mark.parametrize("status_sign", [1, -1])
def test_survives_mirrored_tilt_and_dropouts(status_sign):
    profile = replace(load_profile("sony-evi-d100"), pan_acceleration=math.inf)
    camera = create_camera(profile)
    camera.status_tilt_sign, camera.command_tilt_sign = status_sign, -1
    camera.supports_stop = camera.supports_timeout = False

    def sleep(duration):
        camera.advance_time(duration)
        camera.is_reachable = camera.is_streaming = camera.elapsed_time % 17 < 16

    camera.connection.sleep = sleep
    calibration = calibrate_camera(camera.connection)
    assert_recovered(calibration.profile, profile)
    assert "the tilt axis is mirrored" in calibration.notes[-1]
    assert_restored(camera)


@pytest.mark.slow
def test_lens_distortion_does_not_bias_angles():
    profile = replace(load_profile("sony-evi-d100"), fov_limits=(40, 40))
    camera = create_camera(profile, pose=(20, -8, 40))
    render = camera.render_background
    matrix = np.array([[250, 0, 159.5], [0, 250, 89.5], [0, 0, 1]])
    camera.render_background = lambda *view: cv2.undistort(render(*view), matrix, (-0.04, 0, 0, 0))
    measured = calibrate_camera(camera.connection).profile
    assert_recovered(measured, replace(profile, zoom_time=0))


def create_delayed_camera(get_delay):
    """Return a camera whose stream is `get_delay(elapsed_time)` later than its profile says."""
    profile = replace(load_profile("sony-evi-d100"), fov_limits=(40, 40))
    camera = create_camera(profile, pose=(20, -8, 40))

    def sleep(duration):
        latency = profile.video_latency + get_delay(camera.elapsed_time)
        if latency != camera.true_profile.video_latency:
            camera.true_profile = replace(profile, video_latency=latency)
        camera.advance_time(duration)

    camera.connection.sleep = sleep
    return camera, replace(profile, zoom_time=0)


@pytest.mark.slow
def test_temporarily_late_stream_does_not_bias_the_latency():
    stages = [""]
    camera, profile = create_delayed_camera(
        lambda elapsed: 0.3 * (stages[-1] == "Measuring the video latency")
    )
    calibration = calibrate_camera(camera.connection, lambda stage, _: stages.append(stage))
    assert_recovered(calibration.profile, profile)


@pytest.mark.slow
def test_irregular_stream_is_refused():
    camera, _ = create_delayed_camera(lambda elapsed: 0.1 * (elapsed // 5 % 4))
    with pytest.raises(InputError, match="measurements of the video latency disagree"):
        calibrate_camera(camera.connection)
    assert_restored(camera, (20, -8, 40))


def test_featureless_view_is_rejected():
    camera = create_camera(load_profile("ip-dome"))
    noise = np.random.default_rng(0)
    camera.list_targets = lambda elapsed: []
    camera.render_background = lambda *_: noise.integers(126, 131, (180, 320, 3), np.uint8)
    with pytest.raises(InputError, match="too little detail"):
        calibrate_camera(camera.connection)
    assert_restored(camera)


@pytest.mark.parametrize("error", [KeyboardInterrupt, InputError])
def test_position_is_restored_after_interruption(error):
    camera = create_camera(load_profile("ip-dome"))
    camera.supports_timeout = False

    def sleep(duration):
        camera.advance_time(duration)
        if abs(camera.pose.pan) > 90:
            camera.is_streaming = False
            if error is KeyboardInterrupt:
                camera.connection.sleep = camera.advance_time
                raise KeyboardInterrupt

    camera.connection.sleep = sleep
    with pytest.raises(error, match="stream is lost" if error is InputError else None):
        calibrate_camera(camera.connection)
    assert_restored(camera)
