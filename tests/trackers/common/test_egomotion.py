import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vptz.core.geometry import Box, Camera
from vptz.trackers.common.egomotion import Egomotion, TrackState
from vptz.trackers.common.image_ops import clip_to_image, extract_grey_patch


def test_transformed_point_keeps_its_direction():
    moved = Egomotion(Camera(50, 5), Camera(30, -10)).transform_point((320, 240))
    assert moved == pytest.approx((410.181, 174.257), abs=1e-3)
    assert Egomotion(Camera(0, 0), Camera(180, 0)).transform_point((320, 240)) is None


def test_zoom_scales_box_and_displacement():
    halved = Camera(fov=2 * math.degrees(math.atan(0.5)))
    track = TrackState(Camera(), Box(330, 240, 20, 40), (3, -1)).transform_to(halved)
    assert (*track.box, *track.displacement) == pytest.approx((340, 240, 40, 80, 6, -2))


def test_camera_pan_adds_no_displacement():
    track = TrackState(Camera(175, 20), Box(300, 200, 20, 40)).transform_to(Camera(-170, 10))
    assert track.displacement == pytest.approx((0, 0))
    assert track.box.x < 260


def test_box_is_clamped_to_the_view():
    track = TrackState(Camera(), Box(0, 0, 20, 40)).move_to((-500, 900))
    assert track.box == (-15, 470, 20, 40)


def test_warp_image_agrees_with_transform_point():
    egomotion = Egomotion(Camera(10, 5), Camera(20, -3, 45))
    image = np.zeros((480, 640), np.uint8)
    image[250:254, 340:344] = 255
    moments = cv2.moments(egomotion.warp_image(image))
    centre = [moments[name] / moments["m00"] + 0.5 for name in ("m10", "m01")]
    assert centre == pytest.approx(egomotion.transform_point((342, 252)), abs=0.1)


def test_warp_image_masks_directions_behind_the_camera():
    white = np.full((480, 640, 3), 255, np.uint8)
    assert not Egomotion(Camera(), Camera(180)).warp_image(white).any()


@given(*[st.floats(-200, 200)] * 2, *[st.floats(0, 400)] * 2, st.integers(1, 80))
def test_clipped_rect_is_inside_the_image_and_has_min_size(x, y, w, h, min_size):
    x, y, w, h = clip_to_image(Box(x, y, w, h), np.empty((48, 64)), min_size)
    assert 0 <= x <= x + min(min_size, 64) <= x + w <= 64
    assert 0 <= y <= y + min(min_size, 48) <= y + h <= 48


def test_patch_replicates_the_image_border():
    grey = np.random.default_rng(0).integers(0, 256, (20, 30), np.uint8)
    image = np.dstack([grey] * 3)
    assert (
        extract_grey_patch(image, Box(-2, 4, 8, 6), (8, 6))
        == np.pad(grey, ((0,), (2,)), "edge")[4:10, :8]
    ).all()
    halved = grey.reshape(10, 2, 15, 2).mean(axis=(1, 3))
    assert extract_grey_patch(image, Box(0, 0, 30, 20), (15, 10)) == pytest.approx(halved, abs=1)
