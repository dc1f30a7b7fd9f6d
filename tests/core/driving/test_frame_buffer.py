import numpy as np
import pytest

from vptz.core.driving.frame_buffer import ArrivalEstimator


@pytest.mark.parametrize("clock_rate", [0.9995, 1, 1.0005])
def test_arrival_estimate_ignores_jitter_and_stalls(clock_rate):
    times = 50 + np.arange(9000) / 30
    arrivals = times + np.random.default_rng(0).exponential(0.02, len(times))
    arrivals[[0, 4000]] += 1.5
    estimator, errors = ArrivalEstimator(), []
    for time, arrival in zip(times, np.maximum.accumulate(arrivals), strict=True):
        estimator.add_arrival(time * clock_rate - 7, arrival)
        errors.append(estimator.convert_timestamp(time * clock_rate - 7) - time)
    assert np.abs(errors[90:]).max() < 0.01


@pytest.mark.parametrize("jump", [-1000, 1000])
def test_arrival_estimate_follows_timestamp_jump(jump):
    estimator = ArrivalEstimator()
    estimator.add_arrival(5, 20)
    estimator.add_arrival(5 + jump, 20.1)
    assert estimator.convert_timestamp(5 + jump) == pytest.approx(20.1)
