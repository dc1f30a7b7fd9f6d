import numpy as np
import pytest

from vptz.trackers.pursuit.appearance.correlation import CorrelationFilter, find_peaks
from vptz.trackers.pursuit.appearance.patch import COLUMNS, ROWS, TARGET_CELLS, get_target_slices


def make_patch(seed, right=0, down=0, surround_seed=0):
    """Return a patch with a noise target on an independent noise surround."""
    features = np.random.default_rng(100 + surround_seed).normal(0, 0.3, (4, ROWS, COLUMNS))
    features[:, *get_target_slices()] = np.random.default_rng(seed).normal(
        0, 0.3, (4, TARGET_CELLS, TARGET_CELLS)
    )
    return np.roll(features, (down, right), (1, 2)).astype(np.float32)


@pytest.mark.parametrize(("right", "down"), [(0, 0), (9, -2), (-5, 6)])
def test_peak_is_at_the_target_shift_for_any_surround(right, down):
    response = CorrelationFilter(make_patch(0), (14, 14), 0.04).compute_response(
        make_patch(0, right, down, surround_seed=1)
    )
    x, y, _ = find_peaks(response)[0]
    assert (x, y) == pytest.approx((right, down), abs=0.3)


def test_update_adds_a_second_appearance_and_retains_the_first():
    correlation_filter = CorrelationFilter(make_patch(0), (14, 14), 0.04)
    untrained_peak = correlation_filter.compute_response(make_patch(1)).max()
    for seed in (1, 0) * 4:
        correlation_filter.update(make_patch(seed), rate=0.2)
    assert (
        min(correlation_filter.compute_response(make_patch(seed)).max() for seed in (0, 1))
        > 2 * untrained_peak
    )
