"""Export of runs as MP4 clips."""

from dataclasses import replace

import av
import numpy as np
import pytest

from support.red_tracker import find_red
from support.synthetic_video import make_walk_records, render_panoramas, write_scenario, write_video
from vptz.app.video_export.encoder import Clip, encode_clip
from vptz.app.video_export.export import export_clip
from vptz.core.camera.profile import CameraProfile
from vptz.core.datasets.loader import open_scenarios
from vptz.core.errors import InputError
from vptz.core.geometry import Box, Camera
from vptz.core.interfaces import TrackerOutput, Velocity, ViewRequest
from vptz.core.rendering.view_source import open_view_source
from vptz.core.results.record import RunSpec, make_record
from vptz.core.results.store import ResultStore
from vptz.core.runtime.messages import RunFailure
from vptz.core.scenario import SourceSpec
from vptz.core.simulation.episode import Episode
from vptz.core.simulation.settings import RunOptions
from vptz.trackers.registry import get_default_pipeline, parse_tracker_specs

TIMESTAMPS_MS = [0, 40, 80, 200, 240, 280, 500, 540, 580, 620]
TRACKER_BOX = Box(100, 300, 120, 90)
TRACKER_COLOUR = 28, 159, 255  # BGR
STREAMING_PROFILE = CameraProfile(
    "streaming", 100, 100, timing="streaming", video_latency=0.03, command_latency=0.02
)


@pytest.fixture
def scenario(tmp_path):
    directory = write_scenario(tmp_path / "walk", frames=len(TIMESTAMPS_MS))
    write_video(
        directory / "video.mp4",
        render_panoramas(make_walk_records(len(TIMESTAMPS_MS))),
        timestamps_ms=TIMESTAMPS_MS,
    )
    return open_scenarios(SourceSpec(str(directory))).select_scenario()


def make_clip(scenario, step_count=99, command=None, **options):
    """Record a run whose tracker file creates a marker file if it is executed."""
    tracker_file = scenario.frame_source.path.with_name("mine.py")
    tracker_file.write_text(f"open({str(tracker_file.with_name('ran'))!r}, 'w')")
    settings = RunOptions(**{"processing_delay": 0.0, **options}).to_settings(scenario.projection)
    episode = Episode(scenario.sequences[0], scenario.frame_source.timestamps, settings)
    steps, state = episode.replay_outputs([TrackerOutput(TRACKER_BOX, command)] * step_count)
    pipeline = get_default_pipeline(parse_tracker_specs(f"{tracker_file}:Mine")[0], flat=False)
    failure = () if episode.is_over(state) else (RunFailure("tracker error"), state.frame)
    record = make_record(
        RunSpec.from_episode(scenario, episode, pipeline), episode, steps, "", {}, *failure
    )
    return Clip(record, scenario, episode)


def decode_clip(path):
    with av.open(path) as container:
        frames = list(container.decode(video=0))
        images = [frame.to_ndarray(format="rgb24").astype(int) for frame in frames]
        return [frame.time for frame in frames], images, container.duration / av.time_base


def test_the_command_exports_in_real_time_without_running_the_tracker(scenario, tmp_path, cli):
    clip = make_clip(scenario, comm_delay=0.1)
    run = ResultStore(tmp_path / "results").add_record(clip.record)
    assert cli("replay", run, "-o", "new/clip.mp4").returncode == 0
    times, images, duration = decode_clip(tmp_path / "new/clip.mp4")
    assert times == pytest.approx(np.array(TIMESTAMPS_MS) / 1000, abs=1e-3)
    assert duration == pytest.approx(clip.duration, abs=1e-3)
    assert not (tmp_path / "walk/ran").exists()

    step = clip.record.steps[-1]
    image, (x, y, w, h) = images[step.frame], np.round(step.score.true_box).astype(int)
    assert image.shape == (480, 640, 3)
    assert image[y + h // 2, x + w // 2] == pytest.approx((230, 40, 40), abs=20)
    edge = image[y - 2 : y + 2, x + w // 2]  # chroma subsampling blurs the edge
    assert abs(edge - (61, 220, 132)).max(axis=1).min() < 50
    assert image[300, 160] == pytest.approx((255, 159, 28), abs=50)
    # Frame 1 is skipped during the communication delay, so the first view is held.
    assert abs(images[1] - images[0])[120:400].mean() < 1 < abs(image - images[0])[120:400].mean()


@pytest.mark.parametrize(
    ("size", "shape"), [((641, 361), (362, 642)), ((1, 1), (480, 480)), ((901, 3), (4, 902))]
)
def test_any_view_size_and_failed_runs_are_encoded(scenario, tmp_path, size, shape):
    (path := tmp_path / "clip.mp4").touch()
    assert list(encode_clip((make_clip(scenario, step_count=2, size=size), path)))[-1] == 1
    assert [image.shape[:2] for image in decode_clip(path)[1]] == [shape] * 4


def find_tracker_box(image):
    """Return the centre line of the outline that has the tracker's colour, below the captions."""
    rows, columns = np.nonzero((image[60:] == TRACKER_COLOUR).all(axis=2))
    return columns.min() + 1, rows.min() + 61, np.ptp(columns) - 1, np.ptp(rows) - 1


@pytest.mark.parametrize("exposure_time", [0, 0.04])
def test_streaming_clip_has_the_true_pose_and_blur_of_every_frame(scenario, exposure_time):
    profile = replace(STREAMING_PROFILE, exposure_time=exposure_time)
    clip = make_clip(scenario, command=Velocity(60, 0), profile=profile, processing_delay=0.1)
    assert len(clip.record.steps) < 8  # the tracker skips frames
    images = replace(clip, size=(200, 100), has_overlays=False).render_images()
    with open_view_source(scenario) as view_source:
        for frame, image in enumerate(images):
            # The first command takes effect at 0.04 + 0.03 + 0.1 + 0.02 s.
            times = TIMESTAMPS_MS[frame] / 1000 - np.linspace(0, exposure_time, 25)
            cameras = [Camera(150 + 60 * max(time - 0.19, 0), -5, 90, 200, 100) for time in times]
            views = [view_source.render_view(ViewRequest(frame, camera)) for camera in cameras]
            assert abs(image - np.mean(views, axis=0)).mean() < 0.5
    assert frame == len(TIMESTAMPS_MS) - 1
    assert (abs(image - views[0].astype(int)).mean() > 2) == bool(exposure_time)


def test_streaming_clip_reprojects_the_newest_returned_box(scenario):
    clip = make_clip(
        scenario, command=Velocity(30, 0), profile=STREAMING_PROFILE, processing_delay=0.1
    )
    images = list(replace(clip, size=(800, 480)).render_images())
    assert not (images[2][60:] == TRACKER_COLOUR).all(axis=2).any()  # no output until 0.17 s
    # At frame 6 (0.5 s), the newest output is that of frame 5 (0.28 s).
    source = Camera(150 + 30 * 0.09, -5, 90, 640, 480)
    destination = Camera(150 + 30 * 0.31, -5, 90, 800, 480)
    expected_centre = destination.to_pixel(*source.to_direction(*TRACKER_BOX.centre))
    assert Box(*find_tracker_box(images[6])).centre == pytest.approx(expected_centre, abs=4)


def test_resized_stop_and_go_clip_keeps_the_vertical_fov(scenario):
    clip = make_clip(scenario)
    *_, image = replace(clip, size=(1280, 720)).render_images()
    assert image.shape == (720, 1280, 3)
    x, y, w, h = np.array(TRACKER_BOX) * 1.5
    assert find_tracker_box(image) == pytest.approx((x + 160, y, w, h), abs=3)


def test_the_command_exports_a_resized_clip_without_overlays(scenario, tmp_path, cli):
    clip = make_clip(scenario, command=Velocity(30, 0), profile=STREAMING_PROFILE)
    run = ResultStore(tmp_path / "results").add_record(clip.record)
    result = cli("replay", run, "-o", "clip.mp4", "--size", "320x180", "--no-overlays")
    assert result.returncode == 0, result.stderr
    for frame, image in enumerate(decode_clip(tmp_path / "clip.mp4")[1]):
        assert image.shape == (180, 320, 3) and image.max(axis=2).min() > 50  # no dark captions
        camera = Camera(*clip.record.poses[frame, 2:], 320, 180)
        true_box = scenario.sequences[0].get_target(frame).project_box(camera)
        assert find_red(image[..., ::-1]) == pytest.approx(true_box, abs=3)
    assert frame == len(TIMESTAMPS_MS) - 1
    for options, message in (
        (["-o", "a.mp4", "--size", "0x9"], "0x9"),
        (["--no-overlays"], "--output"),
    ):
        result = cli("replay", run, *options)
        assert result.returncode == 2 and message in result.stderr


def test_cancellation_and_invalid_paths_modify_no_file(scenario, tmp_path):
    def cancel_export(text, fraction):
        raise KeyboardInterrupt

    clip, directory = make_clip(scenario), scenario.frame_source.path.parent
    (directory / "clip.mp4").write_bytes(b"an older clip")
    before = {file: file.read_bytes() for file in directory.iterdir()}
    with pytest.raises(KeyboardInterrupt):
        export_clip(clip.record, scenario, clip.episode, directory / "clip.mp4", cancel_export)
    for name, message in (("video.mp4", "source video"), ("red.csv", "ending in .mp4")):
        with pytest.raises(InputError, match=message):
            export_clip(clip.record, scenario, clip.episode, directory / name)
    assert {file: file.read_bytes() for file in directory.iterdir()} == before
