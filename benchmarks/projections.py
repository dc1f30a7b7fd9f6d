"""Compare views of each projection with equirectangular ones, and a run with converting first."""

import itertools
import shutil
import subprocess
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import clips
from harness import (
    CONSTANT_BOX_TRACKER,
    measure_min_times,
    measure_wall_time,
    print_measurement,
    run_vptz,
)

from vptz.core import projections
from vptz.core.geometry import Camera
from vptz.core.rendering.renderer import Renderer
from vptz.core.video.frame_reader import FrameReader
from vptz.core.video.frame_source import Frame
from vptz.core.video.loader import open_frame_source

CAMERAS = [Camera(index * 9.0 - 180, -10) for index in range(40)]
LENS_FOV = 190
# Each has the frame size that gives about the resolution of a 3840x1920 panorama.
CASES = {
    "tilted equirectangular": (projections.Equirectangular((10, 20, 5)), 3840, 1920),
    "VR180": (projections.Equirectangular(coverage=(-90, 90, -90, 90)), 1920, 1920),
    "cubemap": (projections.Cubemap(), 2880, 1920),
    "EAC": (projections.EquiAngularCubemap(padding=(2 / 2880, 2 / 1920)), 2880, 1920),
    "fisheye": (projections.Fisheye(lens_fov=LENS_FOV), 1920, 1920),
    "dual fisheye": (projections.DualFisheye(lens_fov=LENS_FOV), 3840, 1920),
}


def render_views(
    renderer: Renderer, frames: list[Frame], projection: projections.Projection
) -> None:
    for camera, frame in zip(CAMERAS, itertools.cycle(frames)):
        renderer.upload_frame(replace(frame), projection)  # a copy is always uploaded
        renderer.render(camera)


def crop_frame(frame: Frame, width: int, height: int) -> Frame:
    """Timings do not depend on the image content, so a crop stands for any projection."""
    y, u, v = frame.planes
    chroma = slice(height // 2), slice(width // 2)
    return replace(frame, planes=(y[:height, :width], u[chroma], v[chroma]))


def measure_views() -> None:
    with FrameReader(open_frame_source(clips.VIDEO_4K.get_video_path())) as reader:
        frames = [reader.read_frame(0), reader.read_frame(1)]
    with Renderer() as renderer:
        print(renderer.name)
        for name, (projection, *size) in CASES.items():
            totals = measure_min_times(
                15,
                partial(render_views, renderer, [crop_frame(f, *size) for f in frames], projection),
                partial(render_views, renderer, frames, projections.EQUIRECTANGULAR),
            )
            time_ms, baseline_ms = (1000 * total / len(CAMERAS) for total in totals)
            label = f"upload and a 640x480 view, {name}"
            print_measurement(label, time_ms, "equirectangular", baseline_ms, "ms")


def measure_run() -> None:
    """Read the 4K clip as dual fisheye."""
    directory = clips.VIDEO_4K.get_scenario_directory()
    video = clips.VIDEO_4K.get_video_path()
    options = "--truth", directory / "0.csv", "--tracker", CONSTANT_BOX_TRACKER
    evaluate = partial(run_vptz, "evaluate", *options, "--processing-delay", 0, "--projection")
    [direct_time] = measure_min_times(
        2, partial(evaluate, "dual-fisheye", "--lens-fov", LENS_FOV, video)
    )
    v360 = f"v360=dfisheye:e:ih_fov={LENS_FOV}:iv_fov={LENS_FOV}"
    for preset in "medium", "superfast":  # FFmpeg's default, and the clip's own
        with tempfile.TemporaryDirectory() as temporary_directory:
            converted = Path(temporary_directory) / "converted.mp4"
            command = ["ffmpeg", "-nostdin", "-v", "error", "-i", str(video), "-vf", v360]
            command += ["-preset", preset, str(converted)]
            total = measure_wall_time(partial(subprocess.run, command, check=True))
            total += measure_wall_time(partial(evaluate, "equirectangular", converted))
        print_measurement("a run on 4K dual fisheye", direct_time, f"v360 ({preset}), a run", total)


if __name__ == "__main__":
    measure_views()
    if shutil.which("ffmpeg"):
        measure_run()
    else:
        print("the comparison with converting first needs the ffmpeg command")
