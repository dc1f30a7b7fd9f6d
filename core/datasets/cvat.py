"""The XML format "CVAT for video 1.1". Its frames are those of the source video, from 0."""

import math
import re
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from vptz.core.datasets.frame_numbers import remove_missing_frames
from vptz.core.datasets.label_tracks import (
    LabelTrack,
    build_track_sequences,
    check_coordinates,
    compute_rotated_bounds,
    interpolate_shapes,
)
from vptz.core.datasets.pixel_boxes import get_packed_size
from vptz.core.datasets.scenario_builder import ScenarioBuilder
from vptz.core.errors import InputError
from vptz.core.ground_truth import TargetSequence
from vptz.core.limits import MAX_FRAMES
from vptz.core.text_files import check_file_size
from vptz.core.video.image_sequence import ImageSequence

EXPORTED_FRAME_STEM = re.compile(r"frame_([0-9]{6,9})")
SHAPE_TAGS = "box", "ellipse", "mask", "polygon", "polyline"
ASPECT_TOLERANCE = 0.02
EXPORT_REMEDY = 'export the task as "CVAT for video 1.1"'


class _XmlTrack(NamedTuple):
    identity: int
    label: str
    rows: np.ndarray  # frame, outside, x, y, w, h, rotation


def read_cvat(path: Path, builder: ScenarioBuilder) -> list[TargetSequence]:
    check_file_size(path)
    try:
        meta, tracks = _parse_document(path, builder.notes)
    except DefusedXmlException:
        raise InputError(
            f"{path} has a DTD or entities, which are not read; remove its DOCTYPE"
        ) from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not valid XML ({error}); {EXPORT_REMEDY}") from None
    return build_track_sequences(path, _convert_tracks(path, meta, tracks, builder), builder)


def _parse_document(path: Path, notes: list[str]) -> tuple[Element, list[_XmlTrack]]:
    meta, tracks, values, depth = Element("meta"), list[_XmlTrack](), array("d"), 0
    skipped_tags = set()
    with path.open("rb") as file:
        for event, element in iterparse(file, ("start", "end"), forbid_dtd=True):
            depth += 1 if event == "start" else -1
            if event == "start":
                if depth == 1 and element.tag != "annotations":
                    raise InputError(f"{path} is not CVAT's XML; {EXPORT_REMEDY}")
                if depth == 2 and element.tag == "image":
                    raise InputError(
                        f'{path} is "CVAT for images", without tracks; {EXPORT_REMEDY}'
                    )
            elif depth == 2 and "frame" in element.attrib:
                if element.tag in SHAPE_TAGS:
                    values.extend(_parse_shape(path, element))
                else:
                    skipped_tags.add(element.tag)
                element.clear()
            elif depth == 1 and element.tag == "meta":
                meta = element
            elif depth == 1:
                if element.tag == "track" and values:
                    identity = _parse_integer(path, "a track's id", element.get("id"), len(tracks))
                    rows = np.array(values).reshape(-1, 7)
                    tracks.append(_XmlTrack(identity, element.get("label", ""), rows))
                values = array("d")
                element.clear()
    if skipped_tags:
        notes.append(f"shapes of {path.name} that are skipped: {', '.join(sorted(skipped_tags))}")
    if len(meta.findall("project/tasks/task")) > 1:
        raise InputError(f"{path} is a project with several tasks; {EXPORT_REMEDY}")
    return meta, tracks


def _parse_shape(path: Path, element: Element) -> list[float]:
    def get_numbers(*names: str) -> list[float]:
        return [float(element.attrib[name]) for name in names]

    frame = _parse_integer(path, "a shape's frame", element.get("frame"), None)
    try:
        rotation = float(element.get("rotation", 0))
        if element.tag == "box":
            x, y, right, bottom = get_numbers("xtl", "ytl", "xbr", "ybr")
            shape = [x, y, right - x, bottom - y, rotation]
        elif element.tag == "mask":
            shape = [*get_numbers("left", "top", "width", "height"), 0]
        elif element.tag == "ellipse":
            x, y, rx, ry = get_numbers("cx", "cy", "rx", "ry")
            cosine, sine = math.cos(math.radians(rotation)), math.sin(math.radians(rotation))
            rx, ry = math.hypot(rx * cosine, ry * sine), math.hypot(rx * sine, ry * cosine)
            shape = [x - rx, y - ry, 2 * rx, 2 * ry, 0]
        else:
            points = np.array(re.split("[,;]", element.attrib["points"]), float).reshape(-1, 2)
            check_coordinates(f"{path}, frame {frame}", points)
            shape = [*points.min(axis=0), *np.ptp(points, axis=0), 0]
    except (KeyError, ValueError) as error:
        cause = f"lacks {error}" if isinstance(error, KeyError) else "has an invalid number"
        raise InputError(f"{path}, frame {frame}: a {element.tag} {cause}; correct it") from None
    return [frame, element.get("outside", "").strip().lower() in ("1", "true"), *shape]


def _parse_integer(path: Path, name: str, text: str | None, default: int | None) -> int:
    if not (text := (text or "").strip()) and default is not None:
        return default
    if not re.fullmatch("[0-9]{1,9}", text):
        raise InputError(f"{path}: {name} is {text[:30]!r}; give a non-negative integer")
    return int(text)


def _convert_tracks(
    path: Path, meta: Element, tracks: list[_XmlTrack], builder: ScenarioBuilder
) -> Iterator[LabelTrack]:
    task_frames = _read_task_frames(path, meta, tracks, builder.notes)
    frame_indices = _match_task_frames(task_frames, builder)
    labelled_frames = frame_indices[frame_indices >= 0]
    scale = _compute_scale(path, meta, builder)
    for identity, label, rows in tracks:
        location = f"{path}, track {identity}"
        check_coordinates(location, rows)
        rows = rows[rows[:, 0].argsort(kind="stable")]
        keys, is_outside = rows[:, 0], rows[:, 1] > 0
        for is_invalid, cause in (
            (np.diff(keys, prepend=-1) == 0, "is duplicated"),
            (~is_outside & (rows[:, 4:6] < 0).any(axis=1), "has a negative size"),
            (~is_outside & ~np.isin(keys, task_frames), "is outside the task's frames"),
        ):
            if is_invalid.any():
                raise InputError(f"{location}: frame {keys[is_invalid][0]:.0f} {cause}; correct it")
        positions = np.arange(*task_frames.searchsorted([keys[0], keys[-1] + 1]))
        positions = positions[~is_outside[keys.searchsorted(task_frames[positions], "right") - 1]]
        if len(unmatched := positions[frame_indices[positions] < 0]):
            raise InputError(
                f"{location}: {builder.frame_source.path} has no frame "
                f"{task_frames[unmatched[0]]}; open the task's complete video"
            )
        shapes = interpolate_shapes(keys, rows[:, 2:], task_frames[positions])
        frames, boxes = frame_indices[positions], compute_rotated_bounds(shapes, 0.5) * scale
        # CVAT's exports continue a track to its end, so nothing is known after an open end.
        stop = None if is_outside[-1] else labelled_frames.searchsorted(frames[-1], "right")
        yield LabelTrack(identity, label, frames, boxes, labelled_frames[:stop])


def _read_task_frames(
    path: Path, meta: Element, tracks: list[_XmlTrack], notes: list[str]
) -> np.ndarray:
    """Return the numbers of the frames that the task or job shows."""
    last_frame = int(max((track.rows[:, 0].max() for track in tracks), default=0))
    start = _parse_integer(path, "start_frame", meta.findtext(".//start_frame"), 0)
    stop = _parse_integer(path, "stop_frame", meta.findtext(".//stop_frame"), last_frame)
    step_text = (meta.findtext(".//frame_filter") or "").rpartition("=")[2]
    step = max(_parse_integer(path, "the step of frame_filter", step_text, 1), 1)
    if stop >= MAX_FRAMES:
        raise InputError(f"{path} has frame {stop}, over the limit of {MAX_FRAMES:,}; correct it")
    if step > 1:
        notes.append(f"{path.name} has a frame step of {step}; the frames between are unannotated")
    return np.arange(start, stop + 1, step)


def _match_task_frames(task_frames: np.ndarray, builder: ScenarioBuilder) -> np.ndarray:
    """Return the frame index of each of `task_frames`, or -1 if the source lacks that frame."""
    builder.frame_source = source = remove_missing_frames(builder.frame_source)
    numbers = np.arange(builder.frame_count)
    if isinstance(source, ImageSequence):
        matches = [EXPORTED_FRAME_STEM.fullmatch(Path(file).stem) for file in source.files]
        file_numbers = np.array([int(match[1]) for match in matches if match])
        if len(numbers) == len(task_frames):
            numbers = task_frames
        elif len(file_numbers) == len(numbers) and np.isin(file_numbers, task_frames).all():
            numbers = file_numbers
    return np.where(np.isin(task_frames, numbers), numbers.searchsorted(task_frames), -1)


def _compute_scale(path: Path, meta: Element, builder: ScenarioBuilder) -> np.ndarray:
    """Return the factors of x, y, w and h for a task that used a resized copy of the video."""
    size = get_packed_size(builder.frame_source)
    width, height = (
        _parse_integer(path, name, meta.findtext(f".//original_size/{name}"), 0) or default
        for name, default in zip(("width", "height"), size, strict=True)
    )
    scale = np.divide(size, (width, height))
    if abs(scale[0] / scale[1] - 1) > ASPECT_TOLERANCE:
        raise InputError(
            f"{path} labels {width}x{height} frames, but {builder.frame_source.path} is "
            f"{size[0]}x{size[1]}; open the task's video"
        )
    if (width, height) != size:
        builder.notes.append(f"the boxes of {path.name} are scaled from {width}x{height} frames")
    return np.tile(scale, 2)
