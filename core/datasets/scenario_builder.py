"""Scenario construction and directory listing, shared by the dataset readers."""

import os
import re
import unicodedata
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import count, islice
from pathlib import Path

from vptz.core.errors import InputError, format_os_error
from vptz.core.geometry import Camera
from vptz.core.ground_truth import TargetSequence
from vptz.core.projections import EQUIRECTANGULAR, Flat, Projection
from vptz.core.scenario import SourceSpec
from vptz.core.video.frame_files import get_natural_sort_key, is_image_name
from vptz.core.video.frame_source import FrameSource

DEFAULT_HFOV = 60.0
HFOV_RANGE = 1.0, 170.0
# Formats that often accompany a video of the same name, as its preview or soundtrack.
SECONDARY_SUFFIXES = ".lrv", ".lrf", ".gif", ".apng", ".ogg"
VIDEO_SUFFIX = re.compile(
    r"\.(mp4|m4v|mov|qt|3gpp?|3g2|f4v|mj2|insv|360|osv|mkv|mk3d|webm|avi|divx|xvid|wmv|asf|flv|mxf"
    r"|gxf|ogv|ogm|ogx|nut|dv|dif|rm|rmvb|ivf|obu|av1|y4m|mpg|mpeg|mpe|mpv|m1v|m2v|m2p|vob|vro|evo"
    r"|ts|mts|m2ts|m2t|trp|tod|mod|wtv|dvr-ms|dav|amv|ismv|mjpg|mjpeg|h?26[3456]|hevc|vvc|vc1"
    r"|lrv|lrf|gif|apng|ogg)$",
    re.IGNORECASE,
)


@dataclass
class ScenarioBuilder:
    """A scenario under construction. `problems` has a message for each invalid sequence."""

    frame_source: FrameSource
    projection: Projection = EQUIRECTANGULAR
    sequences: dict[str, TargetSequence] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    source_spec: SourceSpec | None = None  # set if a scenario file has added its options

    @classmethod
    def from_flat_source(cls, frame_source: FrameSource, hfov: float | None) -> "ScenarioBuilder":
        notes = []
        if not hfov:
            notes.append(
                f"the horizontal field of view is assumed to be {DEFAULT_HFOV:g}°; `hfov` sets it"
            )
        display_width = max(round(frame_source.width * frame_source.tags.pixel_aspect), 1)
        if display_width != frame_source.width:
            notes.append(
                f"pixels are not square, so the frame is displayed at {display_width}x"
                f"{frame_source.height}; ground truth is in its "
                f"{frame_source.width}x{frame_source.height} pixels"
            )
        projection = Flat(
            Camera.from_hfov(display_width, frame_source.height, hfov or DEFAULT_HFOV)
        )
        return cls(frame_source, projection, notes=notes)

    @property
    def frame_count(self) -> int:
        return len(self.frame_source.timestamps)

    def add_sequence(self, sequence: TargetSequence) -> None:
        """Add `sequence` under a unique name. Its boxes are in stored pixels, as in files."""
        if (
            self.projection.is_flat
            and self.projection.default_camera.width != self.frame_source.width
        ):
            scale = self.projection.default_camera.width / self.frame_source.width
            sequence = replace(sequence, records=sequence.records * (scale, 1, scale, 1))
        name = make_unique_name(sequence.name, self.sequences)
        self.sequences[name] = replace(sequence, name=name)


def convert_to_stored_pixels(sequence: TargetSequence, frame_source: FrameSource) -> TargetSequence:
    """Convert the boxes of `sequence` from display pixels to the source's non-square pixels."""
    if (
        not sequence.projection.is_flat
        or sequence.projection.default_camera.width == frame_source.width
    ):
        return sequence
    scale = frame_source.width / sequence.projection.default_camera.width
    records = (sequence.records * (scale, 1, scale, 1)).round(9)  # removes the rounding error
    return replace(sequence, records=records)


@dataclass(frozen=True)
class ScenarioCandidate:
    """An unopened scenario. It is opened by calling `open_frames`, then `add_sequences`."""

    name: str
    path: Path
    open_frames: Callable[[SourceSpec], ScenarioBuilder]
    add_sequences: Callable[[ScenarioBuilder], None] = lambda builder: None


@contextmanager
def collect_problems(problems: list[str]) -> Iterator[None]:
    """Catch InputError and OSError, and append the message to `problems`."""
    try:
        yield
    except InputError as error:
        problems.append(" ".join(str(error).splitlines()))
    except OSError as error:
        problems.append(format_os_error(error))


def list_entries(directory: Path) -> dict[str, Path]:
    """Map lower-case names to paths, without hidden entries and with at most one image."""
    with os.scandir(directory) as entries:
        names = sorted(entry.name for entry in entries if not entry.name.startswith((".", "__")))
    included = [name for name in names if not is_image_name(name)]
    included += islice(filter(is_image_name, names), 1)
    # Of names that differ only in case, one is lower-cased and the others keep their case.
    by_lowercase = {name.lower(): name for name in included}
    return {
        name.lower() if by_lowercase[name.lower()] == name else name: directory / name
        for name in included
    }


def filter_videos(entries: dict[str, Path]) -> list[Path]:
    names = sorted(filter(VIDEO_SUFFIX.search, entries), key=get_natural_sort_key)
    return [entries[name] for name in names if name != "go.mod"]


def make_unique_name(base_name: str, existing_names: Container[str]) -> str:
    base_name = unicodedata.normalize("NFC", base_name)  # macOS stores file names decomposed
    names = (base_name if number == 1 else f"{base_name}-{number}" for number in count(1))
    return next(name for name in names if name not in existing_names)
