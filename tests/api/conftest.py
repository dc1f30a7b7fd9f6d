import pytest

from support.synthetic_video import write_scenario


@pytest.fixture(scope="session")
def scenario_directory(tmp_path_factory):
    return write_scenario(tmp_path_factory.mktemp("api") / "scene", frames=24)


@pytest.fixture(scope="session")
def streaming_camera(tmp_path_factory):
    """A profile with every source of error: jitter, motion blur and pose error."""
    path = tmp_path_factory.mktemp("camera") / "streaming.toml"
    path.write_text(
        'timing = "streaming"\npan_speed = 100\ntilt_speed = 50\n'
        "pan_acceleration = 400\ntilt_acceleration = 400\nfov_limits = [10, 80]\nzoom_time = 2\n"
        "video_latency = 0.1\ncommand_latency = 0.05\nlatency_jitter = 0.02\n"
        "exposure_time = 0.04\npose_resolution = 0.5\npose_time_offset = -0.02\n"
    )
    return path
