import math

import numpy as np
import pytest

from support.reference import Pinhole, make_rotation_matrix
from vptz.core.synthetic.ground_truth import (
    TargetMeasurement,
    compute_angular_box,
    compute_attributes,
    find_start_frame,
    is_occluded_by_capsules,
)
from vptz.core.synthetic.schema import load_scene

BASELINE = TargetMeasurement(
    179.9, 0, 6, 10, occlusion=0, luminance=1, view_angle=0, clutter=0, distractor_angle=math.inf
)
SCENE = load_scene("atrium")  # 16 fps, with a shutter of 0.02 s


@pytest.mark.parametrize(
    ("name", "field", "below_threshold", "above_threshold"),
    [
        ("MB", "pan", -179.35, -179.25),
        ("FM", "tilt", 3.7, 3.8),
        ("SC", "height", 14.9, 15.1),
        ("OPR", "view_angle", 59, 61),
        ("CB", "clutter", 0.35, 0.37),
        ("IV", "luminance", 0.58, 0.56),
        ("OCC", "occlusion", 0.49, 0.51),
        ("DIS", "distractor_angle", 10.1, 9.9),
    ],
)
def test_attribute_applies_at_documented_threshold(name, field, below_threshold, above_threshold):
    for value, expected in (below_threshold, False), (above_threshold, True):
        measurements = [BASELINE, BASELINE._replace(**{field: value})]
        assert (name in compute_attributes(measurements, "head", SCENE)) == expected


def test_lr_depends_on_target_size_and_ao_on_body_part():
    def create_square_measurements(pixels):
        angle = math.degrees(2 * math.atan(pixels / 480))
        return [BASELINE._replace(width=angle, height=angle)] * 2

    assert compute_attributes(create_square_measurements(19.9), "torso", SCENE) == ["LR"]
    assert compute_attributes(create_square_measurements(20.1), "body", SCENE) == ["AO"]


@pytest.mark.parametrize(("pan", "tilt"), [(0, 0), (180, -30), (-70, 65)])
def test_angular_box_is_centred_and_tight(pan, tilt):
    rotation = make_rotation_matrix(pan, tilt)
    rays = np.random.default_rng(0).normal((0, 0, 4), 0.5, (50, 3)) @ rotation.T
    angular_box = compute_angular_box(rays * (1, -1, 1))  # the reference's y points down
    camera = Pinhole(*angular_box[:2])
    pixels = np.array([camera.project_ray(ray) for ray in rays])
    expected = *pixels.min(0), *np.ptp(pixels, 0)
    assert camera.project_box(angular_box) == pytest.approx(expected, abs=0.01)


def test_capsule_occludes_only_points_behind_it():
    capsule = np.array([[(0, -1, 3, 0.2), (0, 1, 3, 0.2)]], float)
    points = np.array([(0, 0, 6), (0.38, 1.9, 6), (0.42, 0, 6), (0, 2.6, 6), (0, 0, 2), (0, 0, -6)])
    assert is_occluded_by_capsules(points, capsule).tolist() == [True] * 2 + [False] * 4


@pytest.mark.parametrize(
    ("occlusion", "expected_start"),
    [([0.04, 0, 0, 0], 0), ([1, 0.2, 0, 0], 2), ([1, 0.2, 0.25, 0], 1), ([1, 0.4, 1, 0], None)],
)
def test_sequence_starts_at_first_unoccluded_frame(occlusion, expected_start):
    assert find_start_frame(occlusion) == expected_start
