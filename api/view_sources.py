"""On-demand rendering for the API: in this process, or in a subprocess where forks are possible."""

import contextlib
import math
import mmap
import multiprocessing
import os
import threading
import weakref
from collections.abc import Iterator
from functools import cache
from multiprocessing.connection import Connection

import numpy as np

from vptz.core.errors import InputError
from vptz.core.interfaces import ViewRequest
from vptz.core.processes.child import ChildProcess
from vptz.core.rendering.renderer import Renderer
from vptz.core.rendering.view_source import ViewSource
from vptz.core.scenario import Scenario
from vptz.core.video.frame_reader import FrameReader

# One OpenGL context per process, so that the garbage collector never has to release one.
_get_shared_renderer = cache(Renderer)
_renderer_lock = threading.Lock()


class InProcessViewSource:
    """Keeps a decoder open on the last rendered scenario. Rendering after `close` reopens it."""

    def __init__(self) -> None:
        self._reader: FrameReader | None = None

    def render_view(self, scenario: Scenario, request: ViewRequest) -> np.ndarray:
        return self.render_batch(scenario, [request])[0]

    def render_batch(self, scenario: Scenario, requests: list[ViewRequest]) -> list[np.ndarray]:
        if self._reader is None or self._reader.frame_source is not scenario.frame_source:
            self.close()
            self._reader = FrameReader(scenario.frame_source)
            self._close_reader = weakref.finalize(self, self._reader.close)
        with _renderer_lock:
            renderer = _get_shared_renderer()
            view_source = ViewSource(self._reader.read_frame, scenario.projection, renderer)
            return view_source.render_batch(requests)

    def close(self) -> None:
        if self._reader:
            self._close_reader()
        self._reader = None

    def __reduce__(self) -> tuple:
        return _create_view_source, ()  # a copy opens its own decoder


class SubprocessViewSource:
    """Renders in a subprocess, because OpenGL and decoder threads do not survive a fork."""

    def __init__(self) -> None:
        # Keyed by the owner's process ID: a forked copy must not use its parent's subprocess.
        self._children: dict[int, ChildProcess] = {}
        self._sent_scenario: Scenario | None = None

    def render_view(self, scenario: Scenario, request: ViewRequest) -> np.ndarray:
        return self.render_batch(scenario, [request])[0]

    def render_batch(self, scenario: Scenario, requests: list[ViewRequest]) -> list[np.ndarray]:
        child = self._children.get(os.getpid())
        byte_count = sum(math.prod(_get_view_shape(request)) for request in requests)
        if child is None or len(child.memory) < byte_count:
            self.close()
            child = ChildProcess(max(byte_count, 1)).spawn_process(f"{__name__}:serve_views")
            self._children[os.getpid()] = child
        new_scenario = None if scenario is self._sent_scenario else scenario
        try:
            child.connection.send((new_scenario, requests))
            error = child.connection.recv()
        except BaseException:  # a late reply would be mistaken for the next request's
            self.close()
            raise
        self._sent_scenario = scenario
        if error:
            raise error
        return [buffer.copy() for buffer in _iter_view_buffers(child.memory, requests)]

    def close(self) -> None:
        self._sent_scenario = None
        if child := self._children.pop(os.getpid(), None):
            child.close(grace_period=0)

    def __reduce__(self) -> tuple:
        return SubprocessViewSource, ()  # a copy starts its own subprocess


AnyViewSource = InProcessViewSource | SubprocessViewSource


def _create_view_source() -> AnyViewSource:
    """A pickle may be loaded in a forked worker, where OpenGL is unusable."""
    return SubprocessViewSource() if multiprocessing.parent_process() else InProcessViewSource()


def serve_views(connection: Connection, memory: mmap.mmap) -> None:
    """The subprocess's entry point: render each batch into `memory`, and send any error."""
    view_source, scenario = InProcessViewSource(), None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            new_scenario, requests = connection.recv()
            scenario = new_scenario or scenario
            assert scenario
            try:
                images = view_source.render_batch(scenario, requests)
            except InputError as error:
                connection.send(error)
            else:
                for buffer, image in zip(_iter_view_buffers(memory, requests), images, strict=True):
                    buffer[:] = image
                connection.send(None)


def _iter_view_buffers(memory: mmap.mmap, requests: list[ViewRequest]) -> Iterator[np.ndarray]:
    offset = 0
    for request in requests:
        buffer = np.ndarray(_get_view_shape(request), np.uint8, memory, offset)
        offset += buffer.nbytes
        yield buffer


def _get_view_shape(request: ViewRequest) -> tuple[int, int, int]:
    return request.camera.height, request.camera.width, 3
