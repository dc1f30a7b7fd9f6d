"""A video with one fisheye lens per track, as in Insta360's .insv, read as dual fisheye."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from vptz.core.errors import InputError
from vptz.core.video.decoder import VideoDecoder
from vptz.core.video.frame_source import Frame, FrameDecoder, check_frame_size
from vptz.core.video.packet_index import is_lens_pair
from vptz.core.video.tags import Tags
from vptz.core.video.video_file import VideoFile, open_video


@dataclass(frozen=True, eq=False)
class LensTracks:
    """Implements `FrameSource`. A frame has the first track on the left."""

    path: Path
    files: tuple[str, ...]
    width: int
    height: int
    timestamps: np.ndarray
    notes: tuple[str, ...]
    tags: Tags
    first_frame_layout: str | None
    tracks: tuple[VideoFile, VideoFile]
    is_video = True

    def get_fingerprint(self) -> str:
        return self.tracks[0].get_fingerprint()  # it covers the whole file

    def create_decoder(self, threads: int = 0) -> FrameDecoder:
        return _LensTracksDecoder(*(track.create_decoder(threads) for track in self.tracks))


class _LensTracksDecoder:
    def __init__(self, left: VideoDecoder, right: VideoDecoder) -> None:
        self._left, self._right = left, right

    def advance_to(self, frame_index: int) -> Iterator[tuple[int, Frame]]:
        right_frames = self._right.advance_to(frame_index)
        right_index, right = next(right_frames)
        for index, left in self._left.advance_to(frame_index):
            while right_index < index:  # the tracks' keyframes may differ
                right_index, right = next(right_frames)
            if right_index == index:
                yield index, _join_frames(left, right)

    def close(self) -> None:
        self._left.close()
        self._right.close()


def _join_frames(left: Frame, right: Frame) -> Frame:
    y, u, v = (np.hstack(pair) for pair in zip(left.planes, right.planes, strict=True))
    x_offset, y_offset = left.chroma_offset
    return replace(left, planes=(y, u, v), chroma_offset=(x_offset / 2, y_offset))


def open_lens_tracks(path: Path, fps: float | None) -> LensTracks:
    left, right = (open_video(path, fps, track_index=index) for index in (0, 1))
    if not is_lens_pair([(track.width, track.height) for track in (left, right)]):
        raise InputError(
            f"{path} has 2 video tracks that are not two lenses of one size; export a GoPro .360 "
            "file as equirectangular video with GoPro Player"
        )
    check_frame_size(path, 2 * left.width, left.height)
    frame_count = min(len(left.timestamps), len(right.timestamps))
    notes = tuple(dict.fromkeys(left.notes + right.notes))
    if len(left.timestamps) != len(right.timestamps):
        notes += (f"the video tracks differ in length, so {frame_count} frames are used",)
    size, timestamps = (2 * left.width, left.height), left.timestamps[:frame_count]
    return LensTracks(
        path,
        left.files,
        *size,
        timestamps,
        notes,
        left.tags,
        left.first_frame_layout,
        (left, right),
    )
