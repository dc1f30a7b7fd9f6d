"""Thumbnails of the steps at which runs lost the target, rendered again from the video."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import cv2
import numpy as np

from vptz.core.analysis.runs import ScoredRun
from vptz.core.datasets.loader import BUILT_IN_SOURCES, open_scenarios, reopen_scenario
from vptz.core.errors import FrameError, InputError
from vptz.core.geometry import Box, Camera
from vptz.core.interfaces import ViewRequest
from vptz.core.progress import ProgressCallback
from vptz.core.projections import EQUIRECTANGULAR
from vptz.core.rendering.renderer import Renderer
from vptz.core.rendering.view_source import ViewSource
from vptz.core.results.record import RunSpec
from vptz.core.results.replay import undo_unused_tags
from vptz.core.scenario import Scenario, SourceSpec
from vptz.core.simulation.episode import Step
from vptz.core.synthetic.builtin import get_builtin_directory
from vptz.core.text_format import format_count
from vptz.core.video.frame_reader import FrameReader

MAX_THUMBNAIL_RUNS = 5_000
THUMBNAIL_SIZE = 224  # of the longer side, in pixels
MAX_ZOOM = 3
CROP_MARGIN = 1.8  # the ratio of the crop's size to the extent of its boxes
JPEG_QUALITY = 70

VideoKey = tuple[str, Camera | None]  # the fingerprint and, for flat video, the native camera


class ThumbnailKey(NamedTuple):
    video: VideoKey
    frame: int
    camera: Camera
    crop: Box


@dataclass
class ThumbnailSet:
    jpegs: dict[ThumbnailKey, bytes] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # the reasons for missing thumbnails

    def get_jpeg(self, run: ScoredRun, step: Step) -> bytes | None:
        return self.jpegs.get(_get_thumbnail_key(run, step))


class VideoLocator:
    """Finds the video of stored runs by its fingerprint, in `sources` or at the recorded path."""

    def __init__(self, sources: Sequence[str], progress: ProgressCallback) -> None:
        self._sources = sources
        self._open_scenarios = cache(
            lambda source_spec: open_scenarios(source_spec, progress).scenarios
        )

    def find_scenario(self, specs: list[RunSpec]) -> Scenario:
        """Return a scenario with the video that all of `specs` share."""
        spec = specs[0]
        for scenario in self._iter_candidates(specs):
            with suppress(InputError, OSError):
                scenario = replace(undo_unused_tags(spec, scenario), projection=spec.projection)
                if scenario.get_footage_fingerprint() == spec.footage_fingerprint:
                    return scenario
        raise InputError(
            f"the video has changed or is not at {spec.source_spec.source}; specify it with "
            "--source"
        )

    def _iter_candidates(self, specs: list[RunSpec]) -> Iterator[Scenario]:
        fps, stereo = specs[0].source_spec.fps, specs[0].source_spec.stereo
        # An explicit projection skips its validation; `find_scenario` sets the stored one.
        projection = EQUIRECTANGULAR if specs[0].flat_camera else specs[0].projection
        for source in self._sources:
            source_spec = SourceSpec(source, fps=fps, projection=projection.name, stereo=stereo)
            yield from self._open_scenarios(source_spec)
        recorded_sources = dict.fromkeys((spec.source_spec, spec.name_in_source) for spec in specs)
        for source_spec, name in recorded_sources:
            with suppress(InputError, OSError):
                if source_spec.source in BUILT_IN_SOURCES:
                    get_builtin_directory(source_spec.source, _cancel_generation)
                yield reopen_scenario(replace(source_spec, ground_truth=None), name)


def render_thumbnails(
    runs: list[ScoredRun], sources: Sequence[str], progress: ProgressCallback
) -> ThumbnailSet:
    thumbnails, locator = ThumbnailSet(), VideoLocator(sources, progress)
    runs = sorted((run for run in runs if run.trace.key_steps), key=lambda run: not run.failed)
    if len(runs) > MAX_THUMBNAIL_RUNS:
        thumbnails.notes.append(f"Only {MAX_THUMBNAIL_RUNS:,} runs have thumbnails.")
    runs_by_video = defaultdict(list)
    for run in runs[:MAX_THUMBNAIL_RUNS]:
        runs_by_video[_get_video_key(run)].append(run)
    errors = []
    for index, video_runs in enumerate(runs_by_video.values()):
        keys = {_get_thumbnail_key(run, step) for run in video_runs for step in run.trace.key_steps}
        try:
            scenario = locator.find_scenario([run.metadata.spec for run in video_runs])
            for fraction in _render_scenario(scenario, keys, thumbnails):
                progress("Rendering thumbnails", (index + fraction) / len(runs_by_video))
        except InputError as error:
            name = video_runs[0].metadata.spec.scenario
            errors.append(
                f"No thumbnails for {format_count(len(video_runs), 'run')} on {name}: {error}"
            )
    if len(errors) > 3:
        errors[2:] = [f"No thumbnails on {len(errors) - 2} more scenarios."]
    thumbnails.notes += errors
    return thumbnails


def compute_crop(step: Step) -> Box:
    """Return the region that contains both boxes, or the whole view if the target is outside it."""
    view_size = np.array([step.camera.width, step.camera.height], float)
    if not (step.score and step.score.in_view and step.score.true_box):
        return Box(0.0, 0.0, *view_size.tolist())
    boxes = np.array([step.box, step.score.true_box])
    low, high = boxes[:, :2].min(axis=0), (boxes[:, :2] + boxes[:, 2:]).max(axis=0)
    size = view_size * np.clip(CROP_MARGIN * max((high - low) / view_size), 1 / MAX_ZOOM, 1)
    corner = np.clip((low + high - size) / 2, 0, view_size - size)
    return Box(*corner.tolist(), *size.tolist())


def _cancel_generation(text: str, fraction: float) -> None:
    raise InputError("a built-in video takes minutes to generate, so that requires --source")


def _get_video_key(run: ScoredRun) -> VideoKey:
    return run.metadata.spec.footage_fingerprint, run.metadata.spec.flat_camera


def _get_thumbnail_key(run: ScoredRun, step: Step) -> ThumbnailKey:
    return ThumbnailKey(_get_video_key(run), step.frame, step.camera, compute_crop(step))


def _render_scenario(
    scenario: Scenario, keys: set[ThumbnailKey], thumbnails: ThumbnailSet
) -> Iterator[float]:
    """Render `keys` in one pass through the video, yielding the fraction completed."""
    keys_by_frame = defaultdict(list)
    for key in keys:
        if 0 <= key.frame < len(scenario.frame_source.timestamps):
            keys_by_frame[key.frame].append(key)
    errors = []
    with Renderer() as renderer, FrameReader(scenario.frame_source) as reader:
        view_source = ViewSource(reader.read_frame, scenario.projection, renderer)
        reader.prefetch_frames(keys_by_frame)
        for index, frame in enumerate(sorted(keys_by_frame)):
            yield index / len(keys_by_frame)
            try:
                for key in keys_by_frame[frame]:
                    thumbnails.jpegs[key] = _render_jpeg(view_source, key)
            except FrameError as error:
                errors.append(error)
    if errors:
        thumbnails.notes.append(
            f"No thumbnails of {format_count(len(errors), 'frame')}: {errors[0]}"
        )


def _render_jpeg(view_source: ViewSource, key: ThumbnailKey) -> bytes:
    camera, crop = key.camera, key.crop

    def scale_size(scale: float, *lengths: float) -> list[int]:
        return [max(round(length * scale), 1) for length in lengths]

    output_scale = THUMBNAIL_SIZE / max(crop.w, crop.h)
    # Supersample by up to 2, but not beyond the resolution of the original view.
    render_scale = max(output_scale, min(2 * output_scale, 1))
    width, height = scale_size(render_scale, camera.width, camera.height)
    view = view_source.render_view(
        ViewRequest(key.frame, replace(camera, width=width, height=height))
    )
    left, top = int(crop.x * render_scale), int(crop.y * render_scale)
    crop_width, crop_height = scale_size(render_scale, crop.w, crop.h)
    region = view[top : top + crop_height, left : left + crop_width]
    output_size = scale_size(output_scale, crop.w, crop.h)
    image = cv2.resize(region, output_size, interpolation=cv2.INTER_AREA)
    options = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", image, options)[1].tobytes()
