import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from vptz.core.camera.profile import CameraProfile, list_profile_names, load_profile
from vptz.core.errors import InputError
from vptz.core.geometry import Camera


def measure_move_duration(name, start_pose, command):
    profile, start = load_profile(name), Camera(*start_pose)
    return profile.get_move_duration(start, profile.clamp_pose(start, command))


def test_paper_camera_moves_axes_sequentially_along_the_shorter_arc():
    assert measure_move_duration("paper", (170, 0, 90), (-170, 10, 20)) == approx(30 / 300)


def test_paper_camera_fov_is_limited_to_the_initial_fov():
    assert load_profile("paper").clamp_pose(Camera(fov=30), (0, 0, 120), starting_fov=60).fov == 60


def test_pan_limits_force_the_longer_arc():
    assert measure_move_duration("conference", (160, 0, 30), (-160, 0)) == approx(320 / 100 + 0.05)
    assert measure_move_duration("dome", (160, 0, 30), (-160, 0)) == approx(40 / 100 + 0.05)


def test_pan_limit_at_180_degrees_is_reached_without_wrapping():
    profile, start = CameraProfile("half", 100, 100, pan_limits=(-180, 0)), Camera(pan=-170)
    assert profile.get_move_duration(start, profile.clamp_pose(start, (175, 0))) == approx(0.1)


def test_concurrent_move_duration_is_the_maximum_over_axes():
    assert measure_move_duration("conference", (0, 0, 34), (50, 70)) == approx(1.05)
    assert measure_move_duration("conference", (0, 0, 34), (50, 70, 1.9)) == approx(2.05)


def test_duration_is_zero_without_motion_and_for_the_ideal_camera():
    assert measure_move_duration("dome", (5, 5, 30), (5, 5)) == 0
    assert measure_move_duration("ideal", (0, 0, 90), (170, 80, 5)) == 0


@given(st.sampled_from(list_profile_names()), st.tuples(*[st.floats(-1e4, 1e4)] * 3))
def test_clamped_pose_is_within_limits_and_idempotent(name, command):
    profile = load_profile(name)
    camera = profile.clamp_pose(Camera(fov=30), command)
    pose = camera.pan, camera.tilt, camera.fov
    limits = profile.pan_limits or (-180, 180), profile.tilt_limits, profile.fov_limits
    assert all(low <= value <= high for value, (low, high) in zip(pose, limits, strict=True))
    assert profile.clamp_pose(camera, pose) == camera


def test_profile_with_byte_order_mark_and_crlf_loads(tmp_path):
    (tmp_path / "camera.toml").write_bytes(b"\xef\xbb\xbfpan_speed = 50\r\ntilt_speed = 25\r\n")
    assert measure_move_duration(str(tmp_path / "camera.toml"), (0, 0, 90), (50, 50)) == approx(2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pan_speed = 5", "tilt_speed"),
        ("pan_speed = 0\ntilt_speed = 5", "above 0"),
        ("pan_speed = 5\ntilt_speed = 5\nsetle_time = 1", "setle_time"),
        ("pan_speed = 5\ntilt_speed = 5\ntilt_limits = [40, -40]", "tilt_limits"),
        ("pan_speed: 5", "not TOML"),
    ],
)
def test_invalid_profile_error_names_file_and_cause(tmp_path, text, cause):
    (tmp_path / "camera.toml").write_text(text)
    with pytest.raises(InputError, match=f"camera.toml.*{cause}"):
        load_profile(str(tmp_path / "camera.toml"))
