"""Rescoring by the rules of the LITIV C++ evaluator, which differ from Chen et al. (2015)."""

import math
from collections.abc import Sequence

from vptz.core.geometry import Point
from vptz.core.simulation.episode import Step
from vptz.core.simulation.run_metrics import Metrics

MIN_BOX_SIDE = 3  # in pixels
LITIV_METRICS = ("cle", "tce", "overlap", "tf")


def compute_litiv_metrics(steps: Sequence[Step]) -> Metrics:
    """Sums are divided by the in-view frame count, or by 1 if it is 0."""
    scores = [step.score for step in steps if step.score]
    if not scores:
        return dict.fromkeys(LITIV_METRICS)
    visible = [(step, centre) for step in steps if (centre := _get_visible_centre(step))]
    count = max(len(visible), 1)
    return {
        "cle": math.fsum(math.dist(step.box.centre, centre) for step, centre in visible) / count,
        "tce": math.fsum(math.dist(step.camera.centre, centre) for step, centre in visible) / count,
        "overlap": math.fsum(score.overlap for score in scores) / count,
        "tf": 1 - len(visible) / len(scores),
    }


def _get_visible_centre(step: Step) -> Point | None:
    centre = step.score.true_centre if step.score else None
    if centre is None or min(step.box.w, step.box.h) < MIN_BOX_SIDE:
        return None
    # The evaluator compares x instead of y with the height, so the bottom edge is not tested.
    max_x = min(step.camera.width, step.camera.height)
    return centre if 0 <= centre[0] < max_x and centre[1] >= 0 else None
