"""The one path from a frame index and a camera pose to pixels."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from itertools import groupby, islice

import numpy as np
from numpy.typing import ArrayLike

from vptz.core.interfaces import ViewRequest
from vptz.core.projections import Projection
from vptz.core.rendering.batch_renderer import ChannelOrder, TextureGroup
from vptz.core.rendering.frame_cache import FrameCache
from vptz.core.rendering.renderer import Renderer
from vptz.core.rendering.view_batch import ViewBatch, get_batch_key
from vptz.core.scenario import Scenario
from vptz.core.video.frame_reader import FrameReader
from vptz.core.video.frame_source import Frame


class ViewSource:
    """Renders views of the frames that `read_frame` returns. Use it on the renderer's thread.

    Up to `cache_bytes` of frames stay in textures, and are not read again; `close` releases them.
    A view's pixels depend neither on the cache nor on the other views of its batch.
    """

    def __init__(
        self,
        read_frame: Callable[[int], Frame],
        projection: Projection,
        renderer: Renderer,
        cache_bytes: int = 0,
    ) -> None:
        self.read_frame = read_frame
        self.projection = projection
        self.renderer = renderer
        self.cache = FrameCache(renderer.context, projection, cache_bytes)

    def render_into(
        self,
        view_buffer: np.ndarray,
        request: ViewRequest,
        on_idle: Callable[[], None] = lambda: None,
    ) -> None:
        """Render into a height x width RGBA buffer. `on_idle` is called while the GPU works."""
        self.render_batch_into({request: view_buffer}, on_idle)

    def render_batch_into(
        self,
        view_buffers: Mapping[ViewRequest, np.ndarray],
        on_idle: Callable[[], None] = lambda: None,
    ) -> None:
        """Render each request into its RGBA buffer. `on_idle` is called while the GPU works."""
        batch_renderer = self.renderer.batch_renderer
        for requests in self._iter_request_groups(view_buffers):
            views = ViewBatch.from_requests(requests)
            buffers = [view_buffers[request] for request in requests]
            batch_renderer.render_rgba(views, self._iter_textures, buffers, on_idle)

    def render_view(self, request: ViewRequest) -> np.ndarray:
        """Return the view as a new BGR array."""
        return self.render_images(ViewBatch.from_requests([request]))[0]

    def render_batch(self, requests: Sequence[ViewRequest]) -> list[np.ndarray]:
        """Return a BGR view per request. Equal requests share an array.

        Frames are decoded in increasing order, once each.
        """
        views: dict[ViewRequest, np.ndarray] = {}
        for members in self._iter_request_groups(set(requests)):
            images = self.render_images(ViewBatch.from_requests(members))
            views.update(zip(members, images, strict=True))
        return [views[request] for request in requests]

    def render_poses(
        self,
        frames: ArrayLike,
        poses: ArrayLike,
        size: tuple[int, int],
        out: np.ndarray | None = None,
        channel_order: ChannelOrder = "bgr",
        antialias: bool = False,
        gain: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> np.ndarray:
        """Return N views of `size` (width, height) as an N x height x width x 3 uint8 array.

        `frames` has N frame indices, and `poses` has N rows of pan, tilt and fov, in degrees. The
        result is written to `out`, if given. Each pixel is clip(level * gain + offset, 0, 255),
        where `gain` and `offset` have N values, or N rows of R, G and B values.
        """
        frames, poses = np.asarray(frames, np.int64), np.asarray(poses, np.float64)
        view_count, (width, height) = len(frames), size
        if poses.shape != (view_count, 3):
            raise ValueError(f"`poses` must have the shape {(view_count, 3)}, got {poses.shape}")
        shape = view_count, height, width, 3
        if out is not None and (out.shape != shape or out.dtype != np.uint8):
            raise ValueError(f"`out` must be uint8 of shape {shape}, got {out.dtype} {out.shape}")
        lighting = None
        if gain is not None or offset is not None:
            lighting = np.empty((view_count, 2, 3))
            lighting.T[:, 0] = 1 if gain is None else np.transpose(gain)
            lighting.T[:, 1] = 0 if offset is None else np.transpose(offset)
        views = ViewBatch(frames, poses, (width, height), bool(antialias), lighting)
        return self.render_images(views, out, channel_order)

    def render_images(
        self, views: ViewBatch, out: np.ndarray | None = None, channel_order: ChannelOrder = "bgr"
    ) -> np.ndarray:
        """Return `views` as an N x height x width x 3 uint8 array, which is `out` if given."""
        batch_renderer, order = self.renderer.batch_renderer, None
        if len(views.frames) > batch_renderer.get_capacity(views.size):
            # Without sorting, each atlas would need its own decoding pass.
            is_sorted = (np.diff(views.frames) >= 0).all()
            if not is_sorted and self._list_missing_frames(views):
                order = views.frames.argsort(kind="stable")
        return batch_renderer.render_images(views, self._iter_textures, out, channel_order, order)

    def preload_frames(self, frame_indices: range) -> None:
        """Cache the first of `frame_indices` that fit in the budget, in one decoding pass."""
        byte_count = 0
        for position, frame_index in enumerate(frame_indices):
            frame = self.read_frame(frame_index)
            byte_count += self.cache.get_frame_bytes(frame)
            if byte_count > self.cache.budget_bytes:
                return
            if frame_index not in self.cache:
                with self.renderer.context:
                    self.cache.store_frame(frame_index, frame, len(frame_indices) - position)

    def close(self) -> None:
        with self.renderer.context:
            self.cache.release()

    def _iter_request_groups(self, requests: Iterable[ViewRequest]) -> Iterator[list[ViewRequest]]:
        """Yield lists of requests that fit in one atlas, in increasing order of frames."""
        ordered = sorted(requests, key=lambda request: (request.frame, get_batch_key(request)))
        for (size, *_), group in groupby(ordered, get_batch_key):
            while members := list(islice(group, self.renderer.batch_renderer.get_capacity(size))):
                yield members

    def _iter_textures(self, views: ViewBatch) -> Iterator[TextureGroup]:
        """Yield the cached frames first, because reading the others may evict them."""
        yield from self.cache.iter_groups(views.frames)
        for frame_index in self._list_missing_frames(views):
            frame, selection = self.read_frame(frame_index), views.frames == frame_index
            if slot := self.cache.store_frame(frame_index, frame):
                yield slot[0], selection, slot[1]
            else:
                current_frame = self.renderer.current_frame
                current_frame.set_frame(frame, self.projection)
                camera = views.select_views(selection).get_only_camera()
                yield current_frame.upload_regions(camera), selection, 0

    def _list_missing_frames(self, views: ViewBatch) -> list[int]:
        return sorted(index for index in set(views.frames.tolist()) if index not in self.cache)


@contextmanager
def open_view_source(scenario: Scenario, cache_bytes: int = 0) -> Iterator[ViewSource]:
    """Create a view source with its own decoder and OpenGL context."""
    with Renderer() as renderer, FrameReader(scenario.frame_source) as reader:
        view_source = ViewSource(reader.read_frame, scenario.projection, renderer, cache_bytes)
        with closing(view_source):
            yield view_source
