"""Compare the time to render one view with py360convert, and with float32 maps and cv2.remap."""

import itertools

import baseline
import clips
import py360convert
from harness import measure_min_times, print_measurement

from vptz.core.geometry import Camera
from vptz.core.rendering.renderer import Renderer
from vptz.core.video.frame_reader import FrameReader
from vptz.core.video.loader import open_frame_source

VIEW_COUNT = 20
# Each view has a new pan, as with a moving camera, so py360convert cannot reuse its cached maps.
_view_counter = itertools.count()


def measure_rendering(renderer: Renderer, clip: clips.Clip, width: int, height: int) -> None:
    with FrameReader(open_frame_source(clip.get_video_path())) as reader:
        frames = itertools.cycle([reader.read_frame(0), reader.read_frame(1)])
    panorama = baseline.create_frame_reader(clip.get_video_path())(0)
    hfov = 2 * Camera(0, 0, 90, width, height).to_direction(width, height / 2)[0]

    def make_cameras() -> list[Camera]:
        pans = (next(_view_counter) * 7.31 % 360 - 180 for _ in range(VIEW_COUNT))
        return [Camera(pan, -10, 90, width, height) for pan in pans]

    def render_with_vptz() -> None:
        for camera in make_cameras():
            renderer.upload_frame(next(frames))
            renderer.render(camera)

    def render_with_py360convert() -> None:
        for camera in make_cameras():
            py360convert.e2p(panorama, (hfov, 90), camera.pan, camera.tilt, (height, width))

    def render_with_remap() -> None:
        for camera in make_cameras():
            baseline.render_view(panorama, camera.pan, camera.tilt)

    totals = measure_min_times(3, render_with_vptz, render_with_py360convert, render_with_remap)
    vptz_ms, py360convert_ms, remap_ms = (1000 * total / VIEW_COUNT for total in totals)
    label = f"upload and a {width}x{height} view, {clip.name}"
    print_measurement(label, vptz_ms, "py360convert e2p", py360convert_ms, "ms")
    if (width, height) == (baseline.WIDTH, baseline.HEIGHT):
        print_measurement(label, vptz_ms, "float32 maps and cv2.remap", remap_ms, "ms")


if __name__ == "__main__":
    with Renderer() as renderer:
        print(renderer.name)
        measure_rendering(renderer, clips.VIDEO_4K, 640, 480)
        measure_rendering(renderer, clips.VIDEO_4K, 1920, 1080)
        measure_rendering(renderer, clips.VIDEO_8K, 640, 480)
