"""Opening of a video, a frame directory or a single image as a frame source."""

from pathlib import Path

from vptz.core.errors import InputError
from vptz.core.limits import FPS_RANGE
from vptz.core.projections import DualFisheye
from vptz.core.video.frame_files import IMAGE_SUFFIXES, list_frame_files
from vptz.core.video.frame_source import FrameSource
from vptz.core.video.image_sequence import open_images
from vptz.core.video.lens_tracks import open_lens_tracks
from vptz.core.video.packet_index import count_video_tracks
from vptz.core.video.video_file import open_video


def open_frame_source(
    path: str | Path,
    fps: float | None = None,
    stereo: str | None = None,
    projection: str | None = None,
) -> FrameSource:
    """Open `path`. `fps` applies only to sources without timestamps.

    `stereo` overrides the file's tag. Two video tracks need the `projection` "dual-fisheye".
    """
    path = Path(path).absolute()
    check_fps(fps)
    if path.is_dir():
        names, notes = list_frame_files(path)
        return open_images(path, names, fps, notes, stereo)
    if not path.is_file():
        raise InputError(f"{path}: no such file or directory; check the path")
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return open_images(path, None, fps, stereo=stereo)
    if projection == DualFisheye.name and count_video_tracks(path) == 2:
        return open_lens_tracks(path, fps)
    return open_video(path, fps, stereo)


def check_fps(fps: float | None) -> None:
    minimum, maximum = FPS_RANGE
    if fps is not None and not minimum <= fps <= maximum:
        raise InputError(f"`fps` must be in [{minimum:g}, {maximum}], got {fps:g}")
