import itertools

import numpy as np
import pytest

from vptz.core.calibration.repetition import refine_latency
from vptz.core.errors import InputError


def test_single_outlier_needs_no_further_measurement():
    samples = [0.15, 0.151, 0.149, 0.9, 0.15, 0.152]
    assert refine_latency("video", samples, pytest.fail) == pytest.approx(0.15, abs=0.002)


@pytest.mark.parametrize("seed", range(10))
def test_jitter_is_averaged(seed):
    values = iter(np.random.default_rng(seed).normal(0.2, 0.03, 30).tolist())
    latency = refine_latency("command", list(itertools.islice(values, 6)), values.__next__)
    assert latency == pytest.approx(0.2, abs=1 / 30)


def test_disagreement_is_refused():
    values = itertools.cycle([0.1, 0.4])
    with pytest.raises(InputError, match=r"command latency disagree \(0.10 to 0.40 s\)"):
        refine_latency("command", [0.1, 0.4], values.__next__)
