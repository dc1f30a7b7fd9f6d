import numpy as np
import pytest

from support.reference import Pinhole
from vptz.core.geometry import Camera
from vptz.core.interfaces import ViewRequest
from vptz.core.projections import (
    EQUIRECTANGULAR,
    Cubemap,
    DualFisheye,
    EquiAngularCubemap,
    Fisheye,
    Flat,
)
from vptz.core.rendering import batch_renderer
from vptz.core.rendering.renderer import Renderer
from vptz.core.rendering.view_source import ViewSource
from vptz.core.video.frame_source import Frame

PANORAMAS = np.random.default_rng(0).integers(0, 256, (7, 96, 192, 3), np.uint8)  # BGR
FRAMES = [Frame(tuple(image.transpose(2, 0, 1)[::-1]), np.eye(3, 4)) for image in PANORAMAS]
FRAME_BYTES = 2 * FRAMES[0].nbytes  # at least one frame of packed textures
PROJECTIONS = [
    EQUIRECTANGULAR,
    Flat(Camera.from_hfov(192, 96, 150)),
    Cubemap(),
    EquiAngularCubemap(),
    Fisheye(),
    DualFisheye(),
]


@pytest.fixture(scope="module")
def renderer():
    with Renderer() as renderer:
        yield renderer


@pytest.fixture
def view_source(renderer):
    return ViewSource(FRAMES.__getitem__, EQUIRECTANGULAR, renderer)


def make_poses(count):
    random = np.random.default_rng(count)
    poses = random.uniform((-200, -90, 5), (200, 90, 140), (count, 3))
    return random.integers(len(FRAMES), size=count), poses


def make_requests(frames, poses, size, antialias=False):
    return [
        ViewRequest(frame, Camera(*pose, *size), antialias)
        for frame, pose in zip(frames.tolist(), poses.tolist(), strict=True)
    ]


@pytest.mark.parametrize("size", [(84, 84), (33, 17), (1, 1)])
def test_batched_views_match_the_float64_reference(view_source, size):
    frames, poses = make_poses(20)
    expected = [
        Pinhole(*pose, *size).render_view(PANORAMAS[frame])
        for frame, pose in zip(frames, poses, strict=True)
    ]
    error = abs(view_source.render_poses(frames, poses, size) - np.array(expected))
    assert error.mean() < 1 and error.max() < 4


@pytest.mark.parametrize("antialias", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("projection", PROJECTIONS, ids=lambda projection: projection.name)
def test_a_view_depends_neither_on_its_batch_nor_on_the_cache(
    renderer, monkeypatch, projection, antialias
):
    monkeypatch.setattr(batch_renderer, "MAX_ATLAS_BYTES", 50_000)  # 17 views per atlas
    (frames, poses), size = make_poses(40), (30, 21)
    requests = make_requests(frames, poses, size, antialias)
    expected = list(map(ViewSource(FRAMES.__getitem__, projection, renderer).render_view, requests))
    assert np.any(expected)
    for cached_count in (0, 3, len(FRAMES)):
        source = ViewSource(FRAMES.__getitem__, projection, renderer, cached_count * FRAME_BYTES)
        assert np.array_equal(
            source.render_poses(frames, poses, size, antialias=antialias), expected
        )
        assert np.array_equal(source.render_batch(requests[::-1]), expected[::-1])
        assert np.array_equal(list(map(source.render_view, requests)), expected)
        source.close()


def test_the_last_tile_of_the_tallest_atlas_equals_a_single_view(view_source, renderer):
    size = 8, 84
    frames, poses = make_poses(renderer.batch_renderer.get_capacity(size) + 1)
    frames[:] = 0
    views = view_source.render_poses(frames, poses, size)
    requests = make_requests(frames[-3:], poses[-3:], size)
    assert np.array_equal(views[-3:], list(map(view_source.render_view, requests)))


def test_the_window_draws_the_same_view_on_its_sphere(renderer):
    camera, context = Camera(170, 40, 70, 64, 48), renderer.context
    renderer.upload_frame(FRAMES[0])
    with context:
        target = context.simple_framebuffer((64, 48))
    for antialias in (False, True):
        renderer.draw_view(camera, target, antialias)
        with context:
            rgb = np.frombuffer(target.read(), np.uint8).reshape(48, 64, 3)
        assert abs(rgb[..., ::-1].astype(int) - renderer.render(camera, antialias)).mean() < 0.1


def test_a_blurred_view_is_the_mean_of_its_exposure_in_any_batch(view_source):
    requests = []
    for frame, count in enumerate((5, 0, 2, 1, 9, 3)):
        cameras = tuple(Camera(175 + index, index, 60 + index, 40, 30) for index in range(count))
        requests.append(ViewRequest(frame, Camera(0, 0, 60, 40, 30), False, cameras))
    for request, view in zip(requests, view_source.render_batch(requests), strict=True):
        cameras = request.exposure_cameras or [request.camera]
        samples = [view_source.render_view(ViewRequest(request.frame, c)) for c in cameras]
        assert abs(view - np.mean(samples, axis=0)).max() <= 1
        assert np.array_equal(view, view_source.render_view(request))


@pytest.mark.parametrize("reads_asynchronously", [False, True])
@pytest.mark.parametrize("size", [(32, 20), (31, 19)])
def test_every_output_has_the_same_pixels(
    view_source, renderer, monkeypatch, size, reads_asynchronously
):
    frames, poses = make_poses(9)
    requests = make_requests(frames, poses, size)
    expected = np.array(list(map(view_source.render_view, requests)))
    monkeypatch.setattr(batch_renderer, "MAX_ATLAS_BYTES", 11_000)
    monkeypatch.setattr(renderer.batch_renderer, "reads_asynchronously", reads_asynchronously)
    rgba = np.zeros((*expected.shape[:3], 4), np.uint8)
    view_source.render_batch_into(dict(zip(requests, rgba, strict=True)))
    assert np.array_equal(rgba[..., 2::-1], expected) and rgba[..., 3].min() == 255
    for out in np.zeros_like(expected), np.zeros_like(rgba)[..., :3]:
        assert view_source.render_poses(frames, poses, size, out, "rgb") is out
        assert np.array_equal(out[..., ::-1], expected)


@pytest.mark.parametrize("shape", [(3,), (3, 3)])
def test_gain_and_offset_apply_per_view_and_rgb_channel(view_source, shape):
    (frames, poses), random = make_poses(3), np.random.default_rng(1)
    gain, offset = random.uniform(0.5, 1.5, shape), random.uniform(-40, 40, shape)
    plain = view_source.render_poses(frames, poses, (16, 12), channel_order="rgb")
    expected = plain * gain.reshape(3, 1, 1, -1) + offset.reshape(3, 1, 1, -1)
    bgr = view_source.render_poses(frames, poses, (16, 12), gain=gain, offset=offset)
    assert abs(bgr[..., ::-1] - expected.clip(0, 255)).max() <= 1.25


def test_an_empty_batch_is_valid(view_source):
    assert view_source.render_batch([]) == []
    assert view_source.render_poses([], np.empty((0, 3)), (8, 6)).shape == (0, 6, 8, 3)


def test_mismatched_shapes_are_rejected(view_source):
    with pytest.raises(ValueError, match=r"`poses` must have the shape \(2, 3\)"):
        view_source.render_poses([0, 1], [[0, 0, 90]], (8, 6))
    with pytest.raises(ValueError, match="`out` must be uint8"):
        view_source.render_poses([0], [[0, 0, 90]], (8, 6), np.empty((1, 8, 6, 3), np.uint8))


def test_a_ray_exactly_on_a_cube_edge_blends_its_two_faces(renderer):
    faces = np.array([[200, 0, 0], [0, 100, 0]], np.uint8)  # the right and front faces
    frame = Frame((faces.repeat(64, 0).repeat(64, 1),) * 3, np.eye(3, 4))
    view_source = ViewSource(lambda _: frame, Cubemap(), renderer)
    assert (view_source.render_view(ViewRequest(0, Camera(45, 0, 10, 1, 1))) == 150).all()
