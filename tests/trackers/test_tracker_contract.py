"""Test the properties that all built-in trackers share."""

import math

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from support.synthetic_views import (
    REFERENCE_CAMERA,
    create_tracker,
    draw_target,
    make_texture,
    make_view,
    measure_overlaps,
)
from vptz.core.geometry import Box, Camera
from vptz.core.interfaces import DebugLayers, View
from vptz.core.runtime.parameters import inspect_parameters

COMPENSATED_TRACKERS = ["stc", "au-stc", "ct"]
FAST_MIL = "mil(search=8)"
ALL_TRACKERS = ["camshift", *COMPENSATED_TRACKERS, FAST_MIL, "pursuit"]
TRAJECTORY = [(120 + 3 * step, 90 + step, 40, 50) for step in range(8)]

IMAGE_FACTORIES = {
    "colour": lambda w, h, seed: make_texture(w, h, seed, (0, 40, 200), (250, 90, 10)),
    "greyscale": make_texture,
    "black": lambda w, h, seed: np.zeros((h, w, 3), np.uint8),
    "white": lambda w, h, seed: np.full((h, w, 3), 255, np.uint8),
}
EDGE_CASE_BOXES = {
    "at the edge": (0, 0, 20, 30),
    "at the far edge": (76, 42, 20, 30),
    "partly outside": (-15, 60, 20, 30),
    "3 pixels wide": (40, 20, 3, 30),
    "3 pixels square": (93, 69, 3, 3),
    "the whole view": (0, 0, 96, 72),
    "larger than the view": (-100, -50, 300, 200),
}
SIDES = st.sampled_from([0.2, 1, 3, 3000]) | st.floats(1, 200)
COORDINATES = st.floats(-40, 130)
POSES = st.just((0, 0, 60)) | st.tuples(st.floats(-180, 180), st.floats(-90, 90), st.floats(5, 120))


def assert_valid_outputs(name, box, frames, size=(96, 72)):
    tracker = create_tracker(name)
    for step, (image_type, pose) in enumerate(frames):
        image = IMAGE_FACTORIES[image_type](*size, step)
        view = View(image, step / 16, Camera(*pose, *size), debug=DebugLayers(True))
        if step == 0:
            tracker.start(view, Box(*box))
            continue
        output = tracker.update(view)
        assert output is None or (all(map(math.isfinite, output)) and min(output[2:]) > 0)
        assert 0 <= getattr(tracker, "confidence", 1) <= 1
        assert not any(map(math.isnan, view.debug.numbers.values()))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ALL_TRACKERS)
@pytest.mark.parametrize("image_type", ["colour", "greyscale", "black"])
def test_edge_case_boxes_give_valid_output(name, image_type):
    for box in EDGE_CASE_BOXES.values():
        assert_valid_outputs(name, box, [(image_type, (0, 0, 60))] * (9 if "stc" in name else 3))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ALL_TRACKERS)
@settings(max_examples=15)
@given(
    box=st.tuples(COORDINATES, COORDINATES, SIDES, SIDES),
    frames=st.lists(
        st.tuples(st.sampled_from(list(IMAGE_FACTORIES)), POSES), min_size=2, max_size=5
    ),
    size=st.sampled_from([(96, 72), (33, 71), (2, 1)]),
)
@example((30, 20, 20, 30), [("colour", (0, 0, 60)), ("colour", (180, 0, 60))] * 2, (96, 72))
def test_arbitrary_box_image_and_camera_give_valid_output(name, box, frames, size):
    assert_valid_outputs(name, box, frames, size)


@pytest.mark.parametrize("name", ["camshift", *COMPENSATED_TRACKERS, FAST_MIL])
def test_moving_target_is_tracked(name):
    assert min(measure_overlaps(create_tracker(name), TRAJECTORY)) > 0.7


@pytest.mark.parametrize("name", COMPENSATED_TRACKERS)
def test_camera_pan_and_zoom_are_compensated(name):
    poses = [(0, 0, 60), (14, 0, 60), (-9, 8, 60), (0, 0, 30), (5, -3, 35), (-12, 0, 70)]
    cameras = [Camera(*pose, 320, 240) for pose in poses]
    assert min(measure_overlaps(create_tracker(name), TRAJECTORY[:6], cameras)) > 0.75


@pytest.mark.parametrize("name", COMPENSATED_TRACKERS)
def test_output_is_none_only_while_the_box_is_out_of_view(name):
    cameras = [
        REFERENCE_CAMERA,
        Camera(60, 0, 60, 320, 240),
        Camera(180, 0, 60, 320, 240),
        REFERENCE_CAMERA,
    ]
    assert measure_overlaps(create_tracker(name), TRAJECTORY[:1] * 4, cameras) == [
        0,
        0,
        pytest.approx(1, abs=0.05),
    ]


@pytest.mark.parametrize("name", COMPENSATED_TRACKERS)
def test_box_does_not_move_in_a_black_image(name):
    tracker, box = create_tracker(name), Box(*TRAJECTORY[0])
    tracker.start(make_view(draw_target(box)), box)
    assert tracker.update(make_view(np.zeros((240, 320, 3), np.uint8))) == pytest.approx(box)


@pytest.mark.parametrize("name", ["ct", FAST_MIL])
def test_seed_determines_the_output(name):
    boxes = [(120 + 4 * step, 90, 40 + 3 * step, 50 + 2 * step) for step in range(6)]
    first, other, repeated = (
        measure_overlaps(create_tracker(name, seed=seed), boxes) for seed in (0, 1, 0)
    )
    assert first == repeated != other


@pytest.mark.parametrize("name", ["camshift", *COMPENSATED_TRACKERS])
def test_debug_layers_are_published_and_do_not_change_the_output(name):
    outputs = []
    for use_debug in (False, True):
        tracker = create_tracker(name)
        tracker.start(make_view(draw_target(TRAJECTORY[0])), Box(*TRAJECTORY[0]))
        views = [make_view(draw_target(box), debug=use_debug) for box in TRAJECTORY[1:]]
        outputs.append([tracker.update(view) for view in views])
    assert outputs[0] == outputs[1]
    debug, centre = views[-1].debug, Box(*TRAJECTORY[-1]).centre
    values, bounds = debug.heatmaps["confidence map"]
    bounds = bounds or Box(0, 0, 320, 240)
    row, column = np.unravel_index(values.argmax(), values.shape)
    x = bounds.x + (column + 0.5) / values.shape[1] * bounds.w
    y = bounds.y + (row + 0.5) / values.shape[0] * bounds.h
    assert math.dist((x, y), centre) < (35 if name == "camshift" else 4)
    assert debug.boxes["search window"].compute_overlap(Box(*TRAJECTORY[-1])) > 0


@pytest.mark.parametrize("name", ["camshift", *COMPENSATED_TRACKERS, "mil"])
def test_each_parameter_is_documented_and_works_at_its_limits(name):
    for parameter in inspect_parameters(type(create_tracker(name))):
        if parameter.name == "seed":
            continue
        assert parameter.doc
        assert parameter.describe_violation(parameter.default) is None
        for value in parameter.range or parameter.choices or (not parameter.default,):
            if name != "mil" or value == min(parameter.range or [value]):  # large values are slow
                frames = [("colour", (0, 0, 60))] * (2 if name in ("mil", "ct") else 9)
                assert_valid_outputs(f"{name}({parameter.name}={value})", (30, 20, 20, 30), frames)
