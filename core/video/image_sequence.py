"""Frame sources with one image file per frame."""

import os
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import av
import numpy as np

from vptz.core.errors import FrameError, InputError
from vptz.core.limits import MAX_PANORAMA_PIXELS
from vptz.core.video.frame_conversion import convert_frame
from vptz.core.video.frame_source import (
    Frame,
    check_frame_size,
    check_size_matches,
    compute_fingerprint,
    get_decoder_options,
)
from vptz.core.video.layout_detection import detect_layout
from vptz.core.video.tags import StereoEye, Tags, read_image_tags, read_orientation

# Keyed by file signature, because suffixes are often wrong.
CODECS_BY_SIGNATURE = {
    b"\xff\xd8": "mjpeg",
    b"\x89P": "png",
    b"BM": "bmp",
    b"II": "tiff",
    b"MM": "tiff",
    b"RI": "webp",
    b"P5": "pgm",
    b"P6": "ppm",
}
# The TIFF tag for JPEG compression, in both byte orders. FFmpeg decodes such files as black.
JPEG_IN_TIFF = [struct.pack(f"{order}HHIH", 259, 3, 1, 7) for order in "<>"]
DEFAULT_FPS = 30.0
MAX_PROBED_FRAMES = 5


@dataclass(frozen=True, eq=False)
class ImageSequence:
    path: Path  # the directory, or the single image
    files: tuple[str, ...]
    fps: float
    width: int
    height: int
    notes: tuple[str, ...]
    tags: Tags
    first_frame_layout: str | None
    is_video = False

    @cached_property
    def timestamps(self) -> np.ndarray:
        return np.arange(len(self.files)) / self.fps

    def get_fingerprint(self) -> str:
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        return self.tags.extend_fingerprint(compute_fingerprint(self.files, self.timestamps))

    def create_decoder(self, threads: int = 0) -> "ImageDecoder":
        return ImageDecoder(self)


class ImageDecoder:
    def __init__(self, images: ImageSequence) -> None:
        self._images = images
        self._codecs: dict[str, av.CodecContext] = {}  # cached to reuse their buffer pools

    def advance_to(self, frame_index: int) -> Iterator[tuple[int, Frame]]:
        file = Path(self._images.files[frame_index])
        frame = _decode_image(file, frame_index, self._codecs, self._images.tags.eye)
        check_size_matches(self._images, file, frame_index, frame)
        yield frame_index, frame

    def close(self) -> None:
        self._codecs.clear()


def open_images(
    path: Path,
    names: Sequence[str] | None,
    fps: float | None,
    notes: tuple[str, ...] = (),
    stereo: str | None = None,
) -> ImageSequence:
    """Open the files `names` in the directory `path`, or the image `path` if `names` is None."""
    files = (str(path),) if names is None else tuple(f"{path}{os.sep}{name}" for name in names)
    if not files:
        raise InputError(f"{path} contains no frames; add .jpg or .png files")
    if fps is None and len(files) > 1:
        notes += (f"images have no frame rate, so {DEFAULT_FPS:g} fps is assumed; `fps` sets it",)
    errors = []
    existing_indices = (
        frame_index
        for frame_index, file in enumerate(files)
        if frame_index == 0 or Path(file).exists()
    )
    for frame_index in islice(existing_indices, MAX_PROBED_FRAMES):
        try:
            frame = _decode_image(
                Path(files[frame_index]), frame_index, {}, Tags().apply_stereo(stereo).eye
            )
        except FrameError as error:
            errors.append(error)
            continue
        check_frame_size(path, *frame.size)
        tags = read_image_tags(Path(files[frame_index])).apply_stereo(stereo)
        layout = detect_layout(frame)
        return ImageSequence(path, files, fps or DEFAULT_FPS, *frame.size, notes, tags, layout)
    raise errors[0]


def _decode_image(
    file: Path, frame_index: int, codecs: dict[str, av.CodecContext], eye: StereoEye | None
) -> Frame:
    cause = f"it is corrupt, not an image, or larger than {MAX_PANORAMA_PIXELS:,} pixels"
    try:
        content = file.read_bytes() if file.is_file() else b""
        name = CODECS_BY_SIGNATURE.get(content[:2])
        if name == "tiff" and any(tag in content for tag in JPEG_IN_TIFF):
            cause = "JPEG inside TIFF is not supported"
        elif name:
            # Removed from the cache while in use, so that a failed codec is not reused.
            codec = codecs.pop(name, None) or _create_codec(name)
            packet = av.Packet(len(content))  # Packet(content) lacks the padding that decoders read
            packet.update(content)
            for decoded in codec.decode(packet):
                assert isinstance(decoded, av.VideoFrame)
                frame = convert_frame(decoded, name, Tags(read_orientation(decoded), eye))
                if name == "mjpeg":
                    codecs[name] = codec
                return frame
        elif not file.exists():
            cause = "the file is missing"
    except av.FFmpegError:
        pass
    except OSError as error:
        cause = str(error.strerror)
    raise FrameError(f"{file}: frame {frame_index} cannot be decoded ({cause}); replace the file")


def _create_codec(name: str) -> av.CodecContext:
    codec = av.CodecContext.create(name, "r")
    codec.thread_count = 1
    codec.options = get_decoder_options(name)
    return codec
