"""Label Studio's video rectangles, exported as JSON or JSON-MIN.

Coordinates are percentages of the frame. Frames count from 1 at the project's `frameRate`, which
need not be the video's: frame N is the picture at (N - 1) / frameRate seconds.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from vptz.core.datasets.label_tracks import (
    LabelTrack,
    build_track_sequences,
    check_coordinates,
    compute_rotated_bounds,
    interpolate_shapes,
)
from vptz.core.datasets.pixel_boxes import get_packed_size
from vptz.core.datasets.scenario_builder import VIDEO_SUFFIX, ScenarioBuilder
from vptz.core.errors import InputError
from vptz.core.ground_truth import TargetSequence
from vptz.core.limits import FPS_RANGE, MAX_FRAMES, MAX_GROUND_TRUTH_ROWS
from vptz.core.text_files import read_text
from vptz.core.validation import format_validation_error

MAX_JSON_VALUES = 4 * MAX_GROUND_TRUTH_ROWS  # bounds the parser's memory
SEEK_OFFSET = 0.002  # seconds that the editor adds to a frame's time
END_TOLERANCE = 0.5  # seconds; the editor's duration includes a longer audio track
UPLOAD_PREFIX = re.compile("^[0-9a-f]{8}-")


class _KeyFrame(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    frame: float = Field(ge=0, le=MAX_FRAMES)
    x: float
    y: float
    width: float
    height: float
    rotation: float | None = None
    enabled: bool = True  # whether the box continues after this frame
    time: float | None = None


class _Region(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    sequence: list[_KeyFrame]
    labels: list[str] | None = None
    frame_count: float | None = Field(None, alias="framesCount", ge=0)
    duration: float | None = Field(None, ge=0)


class _Annotation(NamedTuple):
    video_name: str  # empty if the task names no video
    is_ground_truth: bool
    regions: list[dict[str, Any]]


def read_label_studio(path: Path, builder: ScenarioBuilder) -> list[TargetSequence]:
    annotation = _select_annotation(path, _read_annotations(path), builder)
    return build_track_sequences(path, _convert_regions(path, annotation, builder), builder)


def filter_labelled_videos(path: Path, videos: list[Path]) -> list[Path]:
    """Return those of `videos` that the export at `path` names."""
    names = {annotation.video_name for annotation in _read_annotations(path)}
    return [video for video in videos if _normalize_video_name(video.stem) in names]


def _read_annotations(path: Path) -> list[_Annotation]:
    text = read_text(path)
    if sum(map(text.count, ",[{")) > MAX_JSON_VALUES:
        raise InputError(f"{path} has over {MAX_JSON_VALUES:,} values, the limit; split it")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}); correct it") from None
    annotations = [
        annotation
        for task in _list_objects(document)
        for annotation in _iter_annotations(task)
        if annotation.regions
    ]
    if not annotations:
        raise InputError(
            f"{path} has no submitted Label Studio video rectangles; export a video object "
            "tracking project as JSON or JSON-MIN"
        )
    return annotations


def _list_objects(value: Any) -> list[dict[str, Any]]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, dict)]


def _iter_annotations(task: dict[str, Any]) -> Iterator[_Annotation]:
    if "result" in task:  # one annotation, as written to a target storage
        parent_task = next(iter(_list_objects(task.get("task"))), {})
        task = {"data": parent_task.get("data"), "annotations": task}
    data = next(iter(_list_objects(task.get("data"))), task)
    urls = (unquote(value) for value in data.values() if isinstance(value, str))
    file_names = (name for url in urls for name in re.split(r"[/\\?=&#]", url))
    video_file = next(filter(VIDEO_SUFFIX.search, file_names), "")
    video_name = _normalize_video_name(video_file.rpartition(".")[0])
    if "annotations" not in task:  # JSON-MIN has an object per annotation, and a key per control
        regions = [item for value in task.values() for item in _list_objects(value)]
        regions = [region for region in regions if "sequence" in region]
        # A Labels control may repeat the regions of its VideoRectangle control.
        by_sequence: dict[str, dict[str, Any]] = {}
        for region in regions:
            by_sequence.setdefault(repr(region["sequence"]), {}).update(region)
        yield _Annotation(video_name, False, list(by_sequence.values()))
    for annotation in _list_objects(task.get("annotations")):
        if not annotation.get("was_cancelled"):
            regions = _merge_results(_list_objects(annotation.get("result")))
            yield _Annotation(video_name, bool(annotation.get("ground_truth")), regions)


def _merge_results(results: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Return the value of each region. Results that share an ID describe one region."""
    regions: dict[str, dict[str, Any]] = {}
    for index, result in enumerate(results):
        for value in _list_objects(result.get("value")):
            regions.setdefault(repr(result.get("id") or [index]), {}).update(value)
    return [region for region in regions.values() if "sequence" in region]


def _normalize_video_name(stem: str) -> str:
    """Remove what an upload changes: it adds a prefix, and replaces or drops punctuation."""
    return re.sub(r"[^\w.-]", "", UPLOAD_PREFIX.sub("", stem).lower().replace(" ", "_"))


def _select_annotation(
    path: Path, annotations: list[_Annotation], builder: ScenarioBuilder
) -> _Annotation:
    video_path = builder.frame_source.path
    names = sorted({annotation.video_name for annotation in annotations})
    if (name := _normalize_video_name(video_path.stem)) in names:
        annotations = [annotation for annotation in annotations if annotation.video_name == name]
    elif len(names) > 1:
        raise InputError(
            f"{path} labels {len(names)} videos, such as {names[-1][:60]}, but not "
            f"{video_path.name}; give the video the name that it has in Label Studio"
        )
    elif names[0]:
        builder.notes.append(f"{path.name} labels a video with another name, {names[0][:60]}")
    annotations = [item for item in annotations if item.is_ground_truth] or annotations
    if len(annotations) > 1:
        builder.notes.append(f"the last of {len(annotations)} annotations in {path.name} is used")
    return annotations[-1]


def _convert_regions(
    path: Path, annotation: _Annotation, builder: ScenarioBuilder
) -> Iterator[LabelTrack]:
    all_frames = np.arange(builder.frame_count)
    scale = np.array([*get_packed_size(builder.frame_source) * 2, 100]) / 100
    for identity, value in enumerate(annotation.regions, 1):
        location = f"{path}, region {identity}"
        try:
            region = _Region.model_validate(value)
        except ValidationError as error:
            raise InputError(f"{location}: {format_validation_error(error)}; correct it") from None
        if not (keys := sorted(region.sequence, key=lambda key: key.frame)):
            continue
        shapes = np.array([(k.x, k.y, k.width, k.height, k.rotation or 0) for k in keys])
        check_coordinates(location, shapes)
        key_frames = _convert_frame_numbers(location, region, keys, builder)
        is_last = np.diff(key_frames, append=np.inf) > 0  # of the key frames that show one picture
        key_frames, shapes = key_frames[is_last], shapes[is_last] * scale
        is_enabled = np.array([key.enabled for key in keys])[is_last]
        frames = all_frames[key_frames[0] : None if is_enabled[-1] else key_frames[-1] + 1]
        previous_keys = key_frames.searchsorted(frames, "right") - 1
        frames = frames[is_enabled[previous_keys] | (key_frames[previous_keys] == frames)]
        boxes = compute_rotated_bounds(interpolate_shapes(key_frames, shapes, frames), 0)
        yield LabelTrack(identity, (region.labels or [""])[0], frames, boxes, all_frames)


def _convert_frame_numbers(
    location: str, region: _Region, keys: list[_KeyFrame], builder: ScenarioBuilder
) -> np.ndarray:
    """Return the index of the frame that the editor shows at each of `keys`."""
    source, frame_count = builder.frame_source, builder.frame_count
    offsets = np.array([max(key.frame - 1, 0) for key in keys])
    has_same_count = abs((region.frame_count or 0) - frame_count) <= 1
    rate = _find_exact_rate(region, keys) if source.is_video or not has_same_count else None
    if rate is None and region.frame_count and region.duration and not has_same_count:
        rate = float(np.clip(region.frame_count / region.duration, *FPS_RANGE))
    if rate is None:
        is_past_end, indices = offsets > frame_count, offsets.round().astype(np.int64)
    else:
        timestamps = source.timestamps
        if not source.is_video and region.duration:  # the images span the labelled video
            timestamps = np.arange(frame_count) / frame_count * region.duration
        times = offsets / rate + min(SEEK_OFFSET, 0.25 / rate)
        is_past_end = times > timestamps[-1] + max(END_TOLERANCE, 2 / rate)
        indices = timestamps.searchsorted(times, "right") - 1
        if abs(timestamps[-1] * rate - (frame_count - 1)) > 1:
            builder.notes.append(
                f"Label Studio's frame rate, {rate:.4g}, is not the video's, so its key frames "
                "are matched by time"
            )
    if is_past_end.any():
        raise InputError(
            f"{location}: frame {offsets[is_past_end][0] + 1:g} is past the end of {source.path}; "
            "open the task's complete video"
        )
    return indices.clip(0, frame_count - 1)


def _find_exact_rate(region: _Region, keys: list[_KeyFrame]) -> float | None:
    """Return the project's frameRate if each `time` is frame / frameRate, as in the editor."""
    if not keys[-1].time:
        return None
    rate = keys[-1].frame / keys[-1].time
    if not FPS_RANGE[0] <= rate <= FPS_RANGE[1]:
        return None
    fits_times = all(abs(key.frame / rate - (key.time or 0)) < 1e-6 for key in keys)
    if region.frame_count and region.duration:
        fits_times &= abs(region.duration * rate - region.frame_count) <= 1.001
    return rate if fits_times else None
