import re

import numpy as np
import psutil
import pytest

from vptz.core.errors import FrameError
from vptz.core.projections import EQUIRECTANGULAR
from vptz.core.rendering import textures
from vptz.core.rendering.renderer import Renderer
from vptz.core.rendering.view_source import ViewSource
from vptz.core.video.frame_source import Frame

FRAME_BYTES = 4 * (11 + 32) * 16  # packed: a texel per three luma samples and per chroma pair


class NumberedFrames:
    """Every sample of a frame is its index, modulo 256."""

    def __init__(self, get_width=lambda _: 32):
        self.get_width, self.read_indices = get_width, []

    def read_frame(self, frame_index):
        if frame_index < 0:
            raise FrameError(f"there is no frame {frame_index}")
        self.read_indices.append(frame_index)
        width = self.get_width(frame_index)
        return Frame((np.full((width // 2, width), frame_index % 256, np.uint8),) * 3, np.eye(3, 4))


@pytest.fixture(scope="module")
def renderer():
    with pytest.MonkeyPatch.context() as patch, Renderer() as renderer:
        patch.setattr(textures, "SOFTWARE_RENDERER", re.compile("."))
        yield renderer


def assert_frames_render(view_source, frame_indices, size=(4, 4)):
    poses = np.tile((180, 0, 90), (len(frame_indices), 1))
    views = view_source.render_poses(frame_indices, poses, size)
    assert (views == np.reshape(frame_indices, (-1, 1, 1, 1)) % 256).all()
    assert view_source.cache.nbytes <= view_source.cache.budget_bytes


def test_the_least_recently_used_frame_is_evicted(renderer):
    frames = NumberedFrames()
    view_source = ViewSource(frames.read_frame, EQUIRECTANGULAR, renderer, 3 * FRAME_BYTES + 1)
    for frame_indices in [2, 1, 3, 1], [1], [4], [3, 1, 4], [2]:
        assert_frames_render(view_source, frame_indices)
    assert frames.read_indices == [1, 2, 3, 4, 2]
    view_source.close()
    assert view_source.cache.nbytes == 0


def test_a_batch_larger_than_the_cache_reads_only_the_missing_frames_in_order(renderer):
    frames = NumberedFrames()
    view_source = ViewSource(frames.read_frame, EQUIRECTANGULAR, renderer, 2 * FRAME_BYTES)
    assert_frames_render(view_source, [8, 9])
    assert_frames_render(view_source, [9, 5, 1, 8, 3, 5, 7])
    assert frames.read_indices == [8, 9, 1, 3, 5, 7]


def test_several_atlases_share_one_decoding_pass(renderer):
    frames, size = NumberedFrames(), (4, 4096)
    view_source = ViewSource(frames.read_frame, EQUIRECTANGULAR, renderer, FRAME_BYTES)
    view_count = 3 * renderer.batch_renderer.get_capacity(size)
    assert_frames_render(view_source, np.arange(view_count) * 3 % 5, size)
    assert frames.read_indices == [0, 1, 2, 3, 4]


def test_frames_of_different_formats_share_the_budget(renderer):
    frames = NumberedFrames(lambda frame_index: (32, 16, 64, 128)[frame_index // 5])
    view_source = ViewSource(frames.read_frame, EQUIRECTANGULAR, renderer, 6 * FRAME_BYTES)
    for frame_indices in np.random.default_rng(0).integers(20, size=(30, 4)):
        assert_frames_render(view_source, frame_indices)


def test_preloading_allocates_exactly_and_stops_at_the_budget(renderer):
    frames = NumberedFrames()
    view_source = ViewSource(frames.read_frame, EQUIRECTANGULAR, renderer, 9 * FRAME_BYTES)
    view_source.preload_frames(range(5))
    assert view_source.cache.nbytes == 5 * FRAME_BYTES
    view_source.preload_frames(range(100))
    frames.read_indices.clear()
    assert_frames_render(view_source, range(9))
    assert frames.read_indices == []


def test_the_cache_remains_usable_after_a_frame_error(renderer):
    view_source = ViewSource(NumberedFrames().read_frame, EQUIRECTANGULAR, renderer, FRAME_BYTES)
    with pytest.raises(FrameError):
        assert_frames_render(view_source, [3, -1])
    assert_frames_render(view_source, [4, 3])


@pytest.mark.slow
def test_memory_does_not_grow_with_ten_times_the_frames_and_views(renderer):
    frames, budget = NumberedFrames(lambda _: 1024), 48 * 2**20  # 17 frames
    process = psutil.Process()
    view_source = ViewSource(frames.read_frame, EQUIRECTANGULAR, renderer, budget)
    assert_frames_render(view_source, range(64))
    usual_bytes = process.memory_info().rss
    assert_frames_render(view_source, range(640))
    assert process.memory_info().rss - usual_bytes < budget / 2  # the frames total 960 MiB
    view_source.close()
