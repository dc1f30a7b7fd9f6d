"""Rendering for the Gymnasium environments, from frames that stay resident in textures."""

import contextlib
import mmap
import os
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import NamedTuple

import numpy as np

from vptz.core.elementwise import Values
from vptz.core.errors import InputError
from vptz.core.processes.child import ChildProcess
from vptz.core.processes.system_limits import get_free_memory
from vptz.core.rendering.renderer import Renderer
from vptz.core.rendering.textures import get_texture_bytes
from vptz.core.rendering.view_batch import ViewBatch
from vptz.core.rendering.view_source import ViewSource
from vptz.core.scenario import Scenario
from vptz.core.video.frame_reader import FrameReader

READER_BYTES = 2**26  # the decoders' total budget, for frames that are not in textures yet


class RenderSettings(NamedTuple):
    scenarios: Sequence[Scenario]
    frame_ranges: Sequence[range]  # the frames that each scenario's episodes use
    size: tuple[int, int]
    antialias: bool
    cache_bytes: int


class ViewParameters(NamedTuple):
    """One view as Python numbers, which pickle quickly, or N views with an array for each."""

    scenario_index: Values
    frame: Values
    pose: tuple[Values, Values, Values]
    lighting: tuple[Values, Values] | None  # gain and offset
    exposure_count: Values = 0
    exposure_poses: Sequence[tuple[Values, Values, Values]] = ()


class ObservationRenderer:
    """Renders in this process. It opens OpenGL and each video on first use.

    Each scenario gets a share of the cache in proportion to its pixels. With `is_sequential`, for
    one episode at a time, a scenario that exceeds its share is not cached: it would never hit.
    """

    def __init__(self, settings: RenderSettings, is_sequential: bool = False) -> None:
        self._settings, self._is_sequential = settings, is_sequential
        self._resources = contextlib.ExitStack()
        self._renderer: Renderer | None = None
        self._view_sources: dict[int, ViewSource] = {}

    def render_views(self, parameters: ViewParameters) -> np.ndarray:
        """Return a new N x height x width x 3 array, in RGB order."""
        views = _build_view_batch(parameters, self._settings)
        if len(self._settings.scenarios) == 1:
            return self._get_view_source(0).render_images(views, None, "rgb")
        indices = np.atleast_1d(parameters.scenario_index)
        images = np.empty((len(indices), *views.size[::-1], 3), np.uint8)
        for index in np.unique(indices).tolist():
            selection = np.flatnonzero(indices == index)
            view_source = self._get_view_source(index)
            images[selection] = view_source.render_images(
                views.select_views(selection), None, "rgb"
            )
        return images

    def close(self) -> None:
        self._renderer, self._view_sources = None, {}
        self._resources.close()

    def __reduce__(self) -> tuple:
        return ObservationRenderer, (self._settings, self._is_sequential)

    def _get_view_source(self, index: int) -> ViewSource:
        if index not in self._view_sources:
            self._view_sources[index] = self._open_view_source(index)
        return self._view_sources[index]

    def _open_view_source(self, index: int) -> ViewSource:
        scenarios, frame_ranges, *_, cache_bytes = self._settings
        scenario, frames = scenarios[index], frame_ranges[index]
        pixel_counts = [
            item.frame_source.width * item.frame_source.height * len(item_frames)
            for item, item_frames in zip(scenarios, frame_ranges, strict=True)
        ]
        cache_bytes = cache_bytes * pixel_counts[index] // sum(pixel_counts)
        cache_bytes = min(cache_bytes, get_free_memory() // 2)  # other environments have caches too
        self._renderer = self._renderer or self._resources.enter_context(Renderer())
        reader = FrameReader(scenario.frame_source, READER_BYTES // len(scenarios))
        self._resources.enter_context(reader)
        frame_bytes = get_texture_bytes(self._renderer.context, reader.read_frame(frames.start))
        is_resident = frame_bytes * len(frames) <= cache_bytes
        if self._is_sequential and not is_resident:
            cache_bytes = 0
        view_source = ViewSource(
            reader.read_frame, scenario.projection, self._renderer, cache_bytes
        )
        self._resources.callback(view_source.close)
        if is_resident:
            view_source.preload_frames(frames)
        return view_source


class SubprocessObservationRenderer:
    """Renders one view at a time in a subprocess, so that this process can be forked."""

    def __init__(self, settings: RenderSettings) -> None:
        self._settings = settings
        # Keyed by the owner's process ID: a forked copy must not use its parent's subprocess.
        self._children: dict[int, ChildProcess] = {}

    def render_views(self, parameters: ViewParameters) -> np.ndarray:
        """Return a new 1 x height x width x 3 array, in RGB order."""
        width, height = self._settings.size
        try:
            if (child := self._children.get(os.getpid())) is None:
                child = ChildProcess(width * height * 3).spawn_process(f"{__name__}:serve_views")
                self._children[os.getpid()] = child
                child.connection.send(self._settings)
            child.connection.send(tuple(parameters))
            error = child.connection.recv()
        except BaseException:  # a late reply would be mistaken for the next request's
            self.close()
            raise
        if error:
            raise error
        return np.ndarray((1, height, width, 3), np.uint8, child.memory).copy()

    def close(self) -> None:
        if child := self._children.pop(os.getpid(), None):
            child.close(grace_period=0)

    def __reduce__(self) -> tuple:
        return SubprocessObservationRenderer, (self._settings,)  # a copy starts its own subprocess


def serve_views(connection: Connection, memory: mmap.mmap) -> None:
    """The subprocess's entry point: render each view into `memory`, and send any error."""
    with contextlib.suppress(EOFError, ConnectionError):
        renderer = ObservationRenderer(connection.recv(), is_sequential=True)
        while True:
            parameters = ViewParameters(*connection.recv())
            try:
                images = renderer.render_views(parameters)
            except InputError as error:
                connection.send(error)
            else:
                np.ndarray(images.shape, np.uint8, memory)[:] = images
                connection.send(None)


def _build_view_batch(parameters: ViewParameters, settings: RenderSettings) -> ViewBatch:
    frames, poses = np.array(parameters.frame, ndmin=1), np.reshape(parameters.pose, (3, -1)).T
    lighting = counts = None
    exposure_poses: np.ndarray | None = None
    if parameters.lighting:
        lighting = np.reshape(parameters.lighting, (2, -1)).T[..., None].repeat(3, axis=2)
    if parameters.exposure_poses:
        exposure_poses = np.reshape(parameters.exposure_poses, (-1, 3, len(frames)))
        exposure_poses = exposure_poses.transpose(2, 0, 1)
        counts = np.array(parameters.exposure_count, int, ndmin=1)
        exposure_poses[counts == 0, 0] = poses[counts == 0]
        counts = counts.clip(min=1)
    size, antialias = settings.size, settings.antialias
    return ViewBatch(frames, poses, size, antialias, lighting, exposure_poses, counts)
