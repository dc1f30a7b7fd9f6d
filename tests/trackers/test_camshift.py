import numpy as np
import pytest

from support.synthetic_views import create_tracker, make_view
from vptz.core.geometry import Box

RED, GREEN, GREY = (0, 0, 220), (0, 220, 0), (120, 120, 120)
INITIAL_BOX = Box(100, 100, 30, 30)


def draw_patches(*patches):
    image = np.full((240, 320, 3), GREY, np.uint8)
    for (x, y, w, h), colour in patches:
        image[y : y + h, x : x + w] = colour
    return make_view(image)


def start_tracker(*patches):
    tracker = create_tracker("camshift")
    tracker.start(draw_patches(*patches), INITIAL_BOX)
    return tracker


def test_histogram_excludes_the_border_of_the_box():
    tracker = start_tracker((INITIAL_BOX, GREEN), ((104, 104, 22, 22), RED))
    box = tracker.update(draw_patches(((70, 100, 40, 30), GREEN), ((120, 100, 30, 30), RED)))
    assert box.centre == pytest.approx((135, 115), abs=1.5)


def test_box_does_not_move_for_a_grey_target():
    tracker = start_tracker((INITIAL_BOX, (200, 200, 205)))
    box = tracker.update(draw_patches(((110, 100, 30, 30), (200, 200, 205))))
    assert box.centre == pytest.approx(INITIAL_BOX.centre, abs=1)


def test_floor_suppresses_a_rare_colour():
    tracker = start_tracker((INITIAL_BOX, RED), ((110, 110, 6, 6), GREEN))
    box = tracker.update(draw_patches(((115, 100, 30, 30), GREEN)))
    assert box.centre == pytest.approx(INITIAL_BOX.centre, abs=1)


@pytest.mark.parametrize(("patch", "side"), [((0, 0, 320, 240), 90), ((113, 113, 4, 4), 10)])
def test_size_stays_within_a_factor_of_three(patch, side):
    tracker = start_tracker((INITIAL_BOX, RED))
    outputs = [tracker.update(draw_patches((patch, RED))) for _ in range(8)]
    assert outputs[-1][2:] == (side, side)
