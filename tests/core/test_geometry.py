import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from support.reference import Pinhole
from vptz.core.geometry import Box, Camera, Target, wrap_pan

PANS, TILTS, SPANS = st.floats(-180, 180), st.floats(-90, 90), st.floats(0.5, 60)
CAMERAS = st.builds(
    Camera, PANS, TILTS, st.floats(1, 150), st.integers(1, 4000), st.integers(9, 4000)
)
FRACTIONS = st.floats(0, 1)


def test_pixel_and_direction_conversions_match_the_documented_example():
    camera = Camera(30, -10)
    assert camera.to_pixel(50, 5) == approx((410.181, 174.257), abs=5e-4)
    assert camera.to_direction(100, 400) == approx((-16.528, -33.315), abs=5e-4)
    assert camera.to_pixel(-150, 10) is None


@pytest.mark.parametrize(
    ("pose", "record", "centre", "box"),
    [
        ((30, -10), (50, 5, 10, 30), (410.181, 174.257), (386.469, 94.679, 49.760, 147.991)),
        ((170, 0), (-175, 0, 8, 8), (384.308, 240.000), (366.651, 222.619, 35.987, 34.761)),
        ((0, 80), (90, 80, 6, 12), (362.971, 197.682), (337.043, 184.383, 52.844, 26.349)),
    ],
)
def test_projected_targets_match_the_documented_examples(pose, record, centre, box):
    camera, target = Camera(*pose), Target.from_angles(*record)
    assert camera.project_vector(target.centre) == approx(centre, abs=5e-4)
    assert target.project_box(camera) == approx(box, abs=5e-4)


@given(CAMERAS, FRACTIONS, FRACTIONS)
def test_pixel_round_trips_through_its_direction(camera, x_fraction, y_fraction):
    pixel = x_fraction * camera.width, y_fraction * camera.height
    pan, tilt = camera.to_direction(*pixel)
    assert -180 < pan <= 180 and -90 <= tilt <= 90
    assert camera.to_pixel(pan, tilt) == approx(pixel, abs=1e-5)


@given(PANS, TILTS, st.floats(-40, 40), st.floats(-30, 30), SPANS, SPANS)
def test_projected_boxes_match_the_reference(pan, tilt, pan_offset, tilt_offset, width, height):
    record = (pan + pan_offset, float(np.clip(tilt + tilt_offset, -90, 90)), width, height)
    box = Target.from_angles(*record).project_box(Camera(pan, tilt))
    expected = Pinhole(pan, tilt).project_box(record)
    assert box is expected is None or box.area == approx(expected[2] * expected[3], rel=1e-6)
    assert box is None or box == approx(expected, rel=1e-6, abs=1e-6)


@given(CAMERAS, st.floats(-10, 10), FRACTIONS, FRACTIONS)
def test_homography_preserves_directions(camera, pan_offset, x_fraction, y_fraction):
    other = Camera(camera.pan + pan_offset, camera.tilt, 60, 640, 480)
    pixel = x_fraction * camera.width, y_fraction * camera.height
    x, y, depth = camera.homography_to(other) @ (*pixel, 1)
    if other.contains_pixel(expected := other.to_pixel(*camera.to_direction(*pixel))):
        assert (x / depth, y / depth) == approx(expected, abs=1e-5)


def test_flat_target_projects_to_its_original_box():
    flat_camera, box = Camera.from_hfov(768, 576, 70), Box(700.5, -3, 90, 41)
    assert Target.from_box(flat_camera, box).project_box(flat_camera) == approx(box)
    assert flat_camera.to_direction(768, 288) == approx((35, 0))


def test_wrapped_pan_includes_180_and_excludes_minus_180():
    assert [wrap_pan(pan) for pan in (-180, 180, 540, 190, -190)] == [180, 180, 180, -170, 170]


def test_view_bounds_include_only_the_left_and_top_edges():
    is_inside = [Camera().contains_pixel(p) for p in ((0, 0), (640, 0), (0, 480), (-1e-9, 5), None)]
    assert is_inside == [True, False, False, False, False]
