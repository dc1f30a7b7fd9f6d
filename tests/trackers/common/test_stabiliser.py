import math
from dataclasses import dataclass

import numpy as np
import pytest

from support.synthetic_views import (
    REFERENCE_CAMERA,
    create_tracker,
    draw_target,
    make_view,
    measure_overlaps,
)
from vptz.core.geometry import Box, Camera
from vptz.trackers.common.stabiliser import StabilisedAdapter

TARGET = (140, 95, 40, 50)
CAMERAS = [
    REFERENCE_CAMERA,
    Camera(14, 0, 60, 320, 240),
    Camera(-9, 8, 60, 320, 240),
    Camera(0, 0, 35, 320, 240),
]


@dataclass(kw_only=True)
class RedDetector(StabilisedAdapter):
    def init_tracker(self, view, box):
        self.views, self.outputs = [], []

    def update_tracker(self, view):
        rows, columns = np.nonzero(view.image[..., 2] > view.image[..., 0] + 30.0)
        self.views.append(view)
        self.outputs.append(Box(columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1))
        return self.outputs[-1]


def test_stabilised_target_is_static_and_output_is_in_real_view_pixels():
    tracker = RedDetector(stabilise=True)
    assert min(measure_overlaps(tracker, [TARGET] * 4, CAMERAS)) > 0.85
    assert tracker.outputs == [pytest.approx(TARGET, abs=2)] * 3


@pytest.mark.parametrize(("stabilise", "camera"), [(False, CAMERAS[1]), (True, REFERENCE_CAMERA)])
def test_view_is_unchanged_unless_enabled_and_the_camera_moves(stabilise, camera):
    tracker, view = RedDetector(stabilise=stabilise), make_view(draw_target(TARGET), camera)
    tracker.start(make_view(draw_target(TARGET)), TARGET)
    tracker.update(view)
    assert tracker.views[0] is view


def test_stabilised_camera_follows_a_moving_target():
    boxes = [(140 + 4 * step, 95, 20, 50) for step in range(30)]
    cameras = [
        Camera(*REFERENCE_CAMERA.to_direction(*Box(*box).centre), 60, 120, 240) for box in boxes
    ]
    tracker = RedDetector(stabilise=True)
    assert min(measure_overlaps(tracker, boxes, cameras[:1] + cameras[:-1])) > 0.8
    centres = [output.centre for output in tracker.outputs]
    assert max(map(math.dist, centres, centres[1:])) < 6


def test_stabilisation_lets_mil_track_through_camera_jumps():
    unstabilised, stabilised = (
        measure_overlaps(create_tracker("mil", stabilise=enabled), [TARGET] * 4, CAMERAS)
        for enabled in (False, True)
    )
    assert max(unstabilised[:2]) < 0.3 < 0.7 < min(stabilised)
