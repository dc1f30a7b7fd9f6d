"""The interfaces of frame sources and decoders, their validation, and the decoded frame."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from vptz.core.errors import FrameError, InputError
from vptz.core.limits import MAX_FRAMES, MAX_PANORAMA_PIXELS, MAX_PANORAMA_SIDE
from vptz.core.video.hdr import HdrEncoding
from vptz.core.video.tags import Tags


@dataclass(frozen=True, eq=False)
class Frame:
    """A decoded frame in the decoder's planar layout, with its RGB conversion parameters."""

    # Y, U, V (or R, G, B): 2-D arrays of uint8 or uint16, which may be views of padded rows.
    # U and V may be the even and odd columns of one plane.
    planes: tuple[np.ndarray, np.ndarray, np.ndarray]
    # 3x4: RGB in 0..1 from the three samples, each divided by its dtype's maximum, and a 1.
    rgb_matrix: np.ndarray
    # Texture coordinates in the last two planes are those in the first * scale + offset.
    chroma_scale: tuple[float, float] = (1.0, 1.0)
    chroma_offset: tuple[float, float] = (0.0, 0.0)
    hdr: HdrEncoding | None = None  # if set, the result of `to_rgb` needs tone mapping

    @property
    def nbytes(self) -> int:
        return sum(plane.nbytes for plane in self.planes)

    @property
    def size(self) -> tuple[int, int]:
        height, width = self.planes[0].shape
        return width, height


class FrameDecoder(Protocol):
    """Decodes the frames of one source. Not thread-safe."""

    def advance_to(self, frame_index: int) -> Iterator[tuple[int, Frame]]:
        """Yield (index, frame) for each frame decoded, ending with `frame_index`.

        Raises FrameError if that frame cannot be decoded. The decoder remains usable.
        """

    def close(self) -> None: ...


class FrameSource(Protocol):
    """An index of frames. It holds no open file, so it can be pickled."""

    @property
    def path(self) -> Path: ...

    @property
    def files(self) -> tuple[str, ...]:
        """The paths of the files that store the frames: one video, or one image per frame."""

    @property
    def width(self) -> int: ...

    @property
    def height(self) -> int: ...

    @property
    def timestamps(self) -> np.ndarray:
        """The presentation time of each frame in seconds, increasing from 0."""

    @property
    def is_video(self) -> bool:
        """False if each frame is a separate file, which allows parallel decoding."""

    @property
    def notes(self) -> tuple[str, ...]:
        """Messages for the user about assumed values and ignored data."""

    @property
    def tags(self) -> Tags: ...

    @property
    def first_frame_layout(self) -> str | None:
        """The result of `layout_detection.detect_layout` for the first decodable frame."""

    def get_fingerprint(self) -> str:
        """Return a hash of the frame contents and timestamps."""

    def create_decoder(self, threads: int = 0) -> FrameDecoder:
        """Create a decoder. `threads` is a video codec's thread count; 0 is automatic."""


CHUNK_BYTES = 2**16
MAX_CHUNK_COUNT = 1024


def compute_fingerprint(files: Sequence[str | Path], *arrays: np.ndarray) -> str:
    """Hash `arrays`, the file sizes and the contents, which are sampled evenly above 64 MiB."""
    sizes = np.array([_get_file_size(file) for file in files], np.int64)
    digest = hashlib.sha256()
    for array in (sizes, *arrays):
        digest.update(array.astype("<f8").tobytes())
    ends = sizes.cumsum()
    starts = ends - sizes
    if ends[-1] <= CHUNK_BYTES * MAX_CHUNK_COUNT:
        for file_index in np.flatnonzero(sizes).tolist():
            digest.update(Path(files[file_index]).read_bytes())
        return digest.hexdigest()
    for chunk_index in range(MAX_CHUNK_COUNT):
        position = chunk_index * (int(ends[-1]) - CHUNK_BYTES) // (MAX_CHUNK_COUNT - 1)
        file_index = int(ends.searchsorted(position, "right"))
        with Path(files[file_index]).open("rb") as stream:
            stream.seek(position - int(starts[file_index]))
            digest.update(stream.read(CHUNK_BYTES))
    return digest.hexdigest()


def _get_file_size(file: str | Path) -> int:
    try:
        return Path(file).stat().st_size
    except FileNotFoundError:  # a missing file fails only the runs that read it
        return 0


def get_decoder_options(codec: str = "") -> dict[str, Any]:
    """Return FFmpeg options that reject oversized frames before allocation and report errors."""
    options = {"max_pixels": str(MAX_PANORAMA_PIXELS)}
    # Other decoders flag a corrupt frame. MJPEG conceals errors unless err_detect is set.
    return {**options, "err_detect": "explode"} if codec == "mjpeg" else options


def check_frame_size(path: Path, width: int, height: int) -> None:
    if max(width, height) > MAX_PANORAMA_SIDE or width * height > MAX_PANORAMA_PIXELS:
        raise InputError(
            f"{path} is {width}x{height}, which exceeds the limit of {MAX_PANORAMA_SIDE:,} pixels "
            f"per side or {MAX_PANORAMA_PIXELS:,} in total; scale it down"
        )


def check_frame_count(path: Path, frame_count: int) -> None:
    if frame_count > MAX_FRAMES:
        raise InputError(f"{path} exceeds the limit of {MAX_FRAMES:,} frames; split it")


def check_size_matches(
    frame_source: FrameSource, path: Path, frame_index: int, frame: Frame
) -> None:
    width, height = frame.size
    if (width, height) != (frame_source.width, frame_source.height):
        raise FrameError(
            f"{path}: frame {frame_index} is {width}x{height}, but the first is "
            f"{frame_source.width}x{frame_source.height}; all frames must have the same size"
        )
