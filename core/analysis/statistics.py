"""Confidence intervals and paired significance tests over sequences, with a fixed seed."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

SIGNIFICANCE_LEVEL = 0.05
RESAMPLE_COUNT = 10_000
MIN_SEQUENCES_FOR_SIGNIFICANCE = 6  # with five sequences, the minimum p is 0.0625
TIE_TOLERANCE = 1e-12
_SEED = 0
_MAX_DRAWS_PER_CHUNK = 2**20

Interval = tuple[float, float]


class PairedDifference(NamedTuple):
    mean: float | None
    interval: Interval | None
    p: float | None
    wins: int
    ties: int
    losses: int

    @property
    def sequence_count(self) -> int:
        return self.wins + self.ties + self.losses

    @property
    def is_significant(self) -> bool:
        """Requires both criteria, because a small sample's bootstrap interval is too narrow."""
        if self.interval is None or self.p is None:
            return False
        return self.p < SIGNIFICANCE_LEVEL and not self.interval[0] <= 0 <= self.interval[1]


def compute_bootstrap_interval(values: np.ndarray) -> Interval | None:
    """Return the 95% percentile interval of the mean, ignoring NaN; None for under two values."""
    values = np.sort(values[~np.isnan(values)])
    if len(values) < 2:
        return None
    means = [values[indices].mean(axis=1) for indices in _generate_draws(len(values), len(values))]
    low, high = np.quantile(
        np.concatenate(means), [SIGNIFICANCE_LEVEL / 2, 1 - SIGNIFICANCE_LEVEL / 2]
    )
    return float(low), float(high)


def compare_paired(first: np.ndarray, second: np.ndarray) -> PairedDifference:
    """Compare `first - second` with zero, on the sequences where neither is NaN."""
    differences = first - second
    differences = np.sort(differences[~np.isnan(differences)])
    if not len(differences):
        return PairedDifference(None, None, None, 0, 0, 0)
    differences[abs(differences) <= TIE_TOLERANCE] = 0
    counts = (int(np.sum(mask)) for mask in (differences > 0, differences == 0, differences < 0))
    p = _compute_sign_flip_p(differences[differences != 0]) if len(differences) > 1 else None
    return PairedDifference(
        float(differences.mean()), compute_bootstrap_interval(differences), p, *counts
    )


def _compute_sign_flip_p(differences: np.ndarray) -> float:
    """Return the two-sided p of a sign-flip test: exact if feasible, otherwise Monte Carlo."""
    count, threshold = len(differences), abs(differences.sum()) - TIE_TOLERANCE
    if 2**count <= RESAMPLE_COUNT:
        all_flips = np.arange(2**count)[:, None] >> np.arange(count) & 1
        return float(np.mean(abs((2 * all_flips - 1) @ differences) >= threshold))
    extreme_count = sum(
        np.sum(abs((2 * flips - 1) @ differences) >= threshold)
        for flips in _generate_draws(2, count)
    )
    return float(extreme_count + 1) / (RESAMPLE_COUNT + 1)


def _generate_draws(upper_bound: int, count: int) -> Iterator[np.ndarray]:
    """Yield RESAMPLE_COUNT rows of `count` integers in [0, `upper_bound`), in chunks."""
    generator = np.random.default_rng(_SEED)
    chunk_rows = max(_MAX_DRAWS_PER_CHUNK // count, 1)
    for start in range(0, RESAMPLE_COUNT, chunk_rows):
        yield generator.integers(upper_bound, size=(min(chunk_rows, RESAMPLE_COUNT - start), count))
