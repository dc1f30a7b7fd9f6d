"""The scoring rules of the LITIV evaluator."""

import pytest

from vptz.core.analysis.litiv import compute_litiv_metrics
from vptz.core.geometry import Box, Camera
from vptz.core.interfaces import TrackerOutput
from vptz.core.metrics import StepScore
from vptz.core.simulation.episode import Step


def make_step(centre, side=10, overlap=0.5):
    """Return a step whose box is 5 pixels from the target."""
    box = Box(centre[0] + 3 - side / 2, centre[1] + 4 - side / 2, side, side)
    score = StepScore(Camera().contains_pixel(centre), overlap, *[None] * 5, centre, None)
    return Step(1, 0.0, Camera(), TrackerOutput(box), box, 0.0, 0.0, score, command_time=0.0)


def test_litiv_metrics_match_a_hand_computed_example():
    steps = [
        make_step((320, 240)),
        make_step((479, 240)),
        make_step((500, 240)),  # in the right quarter
        make_step((320, 240), side=2.5, overlap=0.1),
        make_step((-5, 240), overlap=0.0),
    ]
    expected = {"cle": 5, "tce": 159 / 2, "overlap": 1.6 / 2, "tf": 3 / 5}
    assert compute_litiv_metrics(steps) == pytest.approx(expected)
    out_of_view_metrics = compute_litiv_metrics([make_step((-5, 240), overlap=0)])
    assert out_of_view_metrics == {"cle": 0, "tce": 0, "overlap": 0, "tf": 1}
