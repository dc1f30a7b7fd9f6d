"""Frames that are resident in textures. The context must be current for every method."""

from collections.abc import Iterator
from dataclasses import dataclass

import moderngl
import numpy as np

from vptz.core.geometry import Camera
from vptz.core.projections import FULL_FRAME, Projection, TextureRegion
from vptz.core.rendering.batch_renderer import TextureGroup
from vptz.core.rendering.textures import FrameTextures, get_frame_format, get_texture_bytes
from vptz.core.video.frame_source import Frame

DEFAULT_CACHE_BYTES = 2**30  # for callers that render the same frames repeatedly
MAX_PAGE_BYTES = 2**28  # drivers address a texture with 32-bit offsets
MAX_PAGE_LAYERS = 256  # the minimum that OpenGL 3.3 guarantees


class CurrentFrame:
    """One frame at a time. For its first view, only the visible regions are uploaded."""

    def __init__(self, context: moderngl.Context) -> None:
        self._context = context
        self._textures: FrameTextures | None = None
        self._source: tuple[Frame, Projection] | None = None
        self._uploaded_regions: tuple[TextureRegion, ...] | None = None

    def set_frame(self, frame: Frame, projection: Projection) -> None:
        if (frame, projection) == self._source:
            return
        if self._textures is None or self._textures.format != get_frame_format(frame, projection):
            textures = FrameTextures(self._context, frame, projection)
            self.release()
            self._textures = textures
        self._source, self._uploaded_regions = (frame, projection), None

    def upload_regions(self, camera: Camera | None) -> FrameTextures:
        """Upload what the view of `camera` samples, or the full frame for None, if necessary."""
        assert self._textures and self._source, "no frame has been set"
        frame, projection = self._source
        if self._uploaded_regions != FULL_FRAME:
            regions = projection.compute_regions(camera) if camera else FULL_FRAME
            if regions != self._uploaded_regions:
                # A second view of the same frame predicts more, so upload the full frame.
                self._uploaded_regions = regions if self._uploaded_regions is None else FULL_FRAME
                self._textures.upload_frame(0, frame, self._uploaded_regions)
        return self._textures

    def release(self) -> None:
        if self._textures:
            self._textures.release()
        self._textures = self._source = None


@dataclass(eq=False)
class _Page:
    textures: FrameTextures
    free_layers: list[int]


class FrameCache:
    """An LRU cache of one source's frames, whose textures use at most `budget_bytes`.

    Drivers commit a texture array's memory when it is created, so the cache grows in pages, each as
    large as all earlier pages together.
    """

    def __init__(self, context: moderngl.Context, projection: Projection, budget_bytes: int):
        self._context, self._projection, self.budget_bytes = context, projection, budget_bytes
        self._pages: list[_Page] = []
        self._slots: dict[int, tuple[_Page, int]] = {}  # by frame, the least recently used first

    def __contains__(self, frame_index: int) -> bool:
        return frame_index in self._slots

    @property
    def nbytes(self) -> int:
        return sum(page.textures.nbytes for page in self._pages)

    def get_frame_bytes(self, frame: Frame) -> int:
        """Return the part of the budget that `frame` uses."""
        return get_texture_bytes(self._context, frame)

    def iter_groups(self, frames: np.ndarray) -> Iterator[TextureGroup]:
        """Yield a group for each page that has any of `frames`, and mark them as used."""
        frame_list = frames.tolist()
        if len(frame_list) == 1:
            if slot := self._use_slot(frame_list[0]):
                yield slot[0].textures, slice(None), slot[1]
            return
        unique_frames, inverse = np.unique(frames, return_inverse=True)
        slots = map(self._use_slot, unique_frames.tolist())
        addresses = [(self._pages.index(slot[0]), slot[1]) if slot else (-1, 0) for slot in slots]
        page_indices, layers = np.array(addresses)[inverse].T
        for page_index in {page_index for page_index, _ in addresses} - {-1}:
            selection = np.flatnonzero(page_indices == page_index)
            yield self._pages[page_index].textures, selection, layers[selection]

    def store_frame(
        self, frame_index: int, frame: Frame, expected_count: int = 0
    ) -> tuple[FrameTextures, int] | None:
        """Return the frame's textures and layer, or None if it alone exceeds the budget.

        `expected_count` is the number of frames that remain to be stored, if it is known.
        """
        if self.get_frame_bytes(frame) > self.budget_bytes:
            return None
        while not (page := self._find_free_page(frame) or self._create_page(frame, expected_count)):
            self._evict_entry()
        layer = page.free_layers.pop()
        page.textures.upload_frame(layer, frame)
        self._slots[frame_index] = page, layer
        return page.textures, layer

    def release(self) -> None:
        for page in self._pages:
            page.textures.release()
        self._pages, self._slots = [], {}

    def _use_slot(self, frame_index: int) -> tuple[_Page, int] | None:
        if slot := self._slots.pop(frame_index, None):
            self._slots[frame_index] = slot
        return slot

    def _find_free_page(self, frame: Frame) -> _Page | None:
        frame_format = get_frame_format(frame, self._projection)
        pages = (page for page in self._pages if page.free_layers)
        return next((page for page in pages if page.textures.format == frame_format), None)

    def _create_page(self, frame: Frame, expected_count: int) -> _Page | None:
        frame_bytes = self.get_frame_bytes(frame)
        free_count = (self.budget_bytes - self.nbytes) // frame_bytes
        if not free_count:
            return None
        max_count = min(free_count, MAX_PAGE_BYTES // frame_bytes, MAX_PAGE_LAYERS)
        layer_count = max(1, min(expected_count or self.nbytes // frame_bytes, max_count))
        textures = FrameTextures(self._context, frame, self._projection, layer_count)
        self._pages.append(_Page(textures, list(range(layer_count))))
        return self._pages[-1]

    def _evict_entry(self) -> None:
        """Release an empty page, which has another format, or else evict the oldest frame."""
        for page in self._pages:
            if len(page.free_layers) == page.textures.layer_count:
                page.textures.release()
                self._pages.remove(page)
                return
        page, layer = self._slots.pop(next(iter(self._slots)))
        page.free_layers.append(layer)
