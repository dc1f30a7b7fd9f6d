import numpy as np
import pytest
from scipy import stats

from vptz.core.analysis.statistics import compare_paired, compute_bootstrap_interval


@pytest.mark.parametrize("count", [8, 36, 150])
def test_intervals_agree_with_scipy(count):
    values = np.random.default_rng(count).beta(1, 3, count)
    low, high = stats.bootstrap([values], np.mean, method="percentile", rng=1).confidence_interval
    assert compute_bootstrap_interval(values) == pytest.approx((low, high), abs=0.03 * (high - low))


def test_an_interval_ignores_order_and_missing_values():
    values = np.array([0.1, 0.7, 0.4, 0.2, 0.9])
    assert compute_bootstrap_interval(
        np.append(values[::-1], np.nan)
    ) == compute_bootstrap_interval(values)
    assert compute_bootstrap_interval(np.array([0.5, np.nan])) is None


@pytest.mark.parametrize(("count", "tolerance"), [(4, 1e-9), (9, 1e-9), (30, 0.02)])
def test_p_value_agrees_with_scipy_permutation_test(count, tolerance):
    first, second = np.random.default_rng(count).random((2, count)) + np.array([[0.1], [0]])
    expected = stats.permutation_test([first - second], np.mean, permutation_type="samples", rng=1)
    assert compare_paired(first, second).p == pytest.approx(expected.pvalue, abs=tolerance)


def test_paired_test_detects_a_small_consistent_difference():
    second = np.linspace(0.1, 0.9, 8)
    difference = compare_paired(second + 0.01, second)
    assert difference.is_significant
    assert (difference.wins, difference.p, difference.mean) == (8, 2 / 2**8, pytest.approx(0.01))
    assert not compare_paired(second[:5] + 0.01, second[:5]).is_significant
    assert not compare_paired(second, second).is_significant


def test_false_positive_rate_matches_the_significance_level():
    trials = np.random.default_rng(0).random((200, 2, 7))
    # At a true rate of 5%, more than 17 of 200 happens about once in a hundred.
    assert sum(compare_paired(*trial).is_significant for trial in trials) <= 17
