import re

import cv2
import numpy as np
import pytest

from support.reference import Pinhole
from support.synthetic_video import write_image
from vptz.core.errors import InputError
from vptz.core.geometry import Camera
from vptz.core.projections import Flat
from vptz.core.rendering import textures
from vptz.core.rendering.renderer import Renderer
from vptz.core.video.frame_reader import FrameReader
from vptz.core.video.frame_source import Frame
from vptz.core.video.loader import open_frame_source


@pytest.fixture(scope="module", params=[True, False], ids=["packed", "filtered"])
def renderer(request):
    """Test the texture layouts of both software OpenGL and GPUs, on either."""
    with pytest.MonkeyPatch.context() as patch, Renderer() as renderer:
        patch.setattr(textures, "SOFTWARE_RENDERER", re.compile("." if request.param else "^$"))
        yield renderer


def make_noise(width, height, seed=0):
    """Return uniform noise, in which an error of half a texel is about 40 gray levels."""
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def encode_and_decode(image, directory):
    with FrameReader(open_frame_source(write_image(directory / "image.png", image))) as reader:
        return reader.read_frame(0)


@pytest.mark.parametrize("panorama_size", [(1024, 512), (641, 359)])
@pytest.mark.parametrize(
    "camera",
    [
        (30, -10, 90, 640, 480),
        (180, 0, 90, 320, 240),
        (-179.9, 20, 5, 320, 240),
        (0, 90, 90, 321, 241),
        (77, -90, 120, 320, 240),
        (-120, 88, 5, 160, 120),
        (10, 45, 120, 333, 77),
        (90, 0, 170, 101, 203),
    ],
)
def test_views_match_the_float64_reference(renderer, tmp_path, panorama_size, camera):
    panorama = make_noise(*panorama_size)
    renderer.upload_frame(encode_and_decode(panorama, tmp_path))
    error = abs(renderer.render(Camera(*camera)) - Pinhole(*camera).render_view(panorama))
    assert error.mean() < 1
    assert np.quantile(error, 0.999) < 8  # detects a seam, which barely affects the mean


@pytest.mark.parametrize(("width", "dtype"), [(256, np.uint8), (333, np.uint16), (6, np.uint8)])
def test_partial_upload_leaves_no_stale_texels(renderer, width, dtype):
    """The first view of a frame uses a partial upload, and the third uses a full upload."""
    random = np.random.default_rng(width)
    shapes = [(width // 2, width)] + [((width + 2) // 4, (width + 1) // 2)] * 2
    for _ in range(150):
        padded = [
            random.integers(np.iinfo(dtype).max, size=(h, w + 9), dtype=dtype) for h, w in shapes
        ]
        planes = tuple(plane[:, :-9] for plane in padded)
        renderer.upload_frame(Frame(planes, np.eye(3, 4), chroma_offset=(0.5 / width, 0)))
        pan, tilt = random.choice([180, random.uniform(-400, 400)]), random.uniform(-100, 100)
        size = random.integers(1, 60, 2).tolist()
        camera = Camera(pan + random.normal(0, 9), tilt, 170 ** random.uniform(), *size)
        antialias = random.random() < 0.1 and camera.fov < 30
        first = renderer.render(camera, antialias)
        renderer.render(Camera(pan + 90, 0, 20, 4, 4))
        assert np.array_equal(first, renderer.render(camera, antialias)), camera


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("width", [1, 2, 3, 4, 5, 96, 97, 98])
def test_interpolation_is_correct_at_every_column_and_across_the_seam(renderer, width, dtype):
    panorama, camera = make_noise(width, 9), (180, 0, 120, 400, 200)
    planes = panorama.transpose(2, 0, 1)[::-1].astype(dtype) * (np.iinfo(dtype).max // 255)
    renderer.upload_frame(Frame(tuple(planes), np.eye(3, 4)))
    assert abs(renderer.render(Camera(*camera)) - Pinhole(*camera).render_view(panorama)).max() < 3


def test_the_widest_panorama_has_no_seam(renderer, tmp_path):
    panorama, camera = make_noise(renderer.max_texture_size, 2), (180, 0, 0.2, 64, 48)
    renderer.upload_frame(encode_and_decode(panorama, tmp_path))
    assert abs(renderer.render(Camera(*camera)) - Pinhole(*camera).render_view(panorama)).mean() < 1


@pytest.mark.parametrize("size", [(640, 480), (333, 201), (1920, 1080)])
def test_a_flat_view_is_the_frame_bit_for_bit(renderer, tmp_path, size):
    frame, camera = make_noise(*size), Camera.from_hfov(*size, hfov=70)
    renderer.upload_frame(encode_and_decode(frame, tmp_path), Flat(camera))
    assert np.array_equal(renderer.render(camera), frame)


def test_area_outside_flat_frame_is_black(renderer, tmp_path):
    white = np.full((30, 40, 3), 255, np.uint8)
    renderer.upload_frame(
        encode_and_decode(white, tmp_path), Flat(Camera.from_hfov(40, 30, hfov=90))
    )
    view = renderer.render(Camera(45, 0, 20, 100, 60))
    assert view[:, :49].min() == 255 and view[:, 51:].max() == 0
    assert renderer.render(Camera(180, 0, 90, 64, 48)).max() == 0


def test_antialiasing_averages_what_lies_under_a_pixel(renderer, tmp_path):
    panorama = make_noise(1024, 512)
    renderer.upload_frame(encode_and_decode(panorama, tmp_path))
    supersampled = Pinhole(170, 10, 60, 64 * 12, 48 * 12).render_view(panorama)
    expected = cv2.resize(supersampled, (64, 48), interpolation=cv2.INTER_AREA)
    aliased, antialiased = (
        renderer.render(Camera(170, 10, 60, 64, 48), antialias) for antialias in (False, True)
    )
    assert abs(antialiased - expected).mean() < 1.5 and abs(aliased - expected).mean() > 20


def test_two_renderers_are_independent(renderer, tmp_path):
    camera = Camera(0, 0, 90, 8, 8)
    renderer.upload_frame(encode_and_decode(np.full((8, 16, 3), 10, np.uint8), tmp_path))
    with Renderer() as other:
        other.upload_frame(encode_and_decode(np.full((8, 16, 3), 200, np.uint8), tmp_path))
        assert [instance.render(camera).mean() for instance in (renderer, other, renderer)] == [
            10,
            200,
            10,
        ]
    assert renderer.render(camera).mean() == 10


def test_texture_size_error_reports_size_and_limit(renderer, tmp_path):
    max_size = renderer.max_texture_size
    with pytest.raises(InputError, match=f"{max_size + 2}x2.*{max_size}"):
        renderer.upload_frame(encode_and_decode(np.zeros((2, max_size + 2, 3), np.uint8), tmp_path))
