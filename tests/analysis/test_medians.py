"""The confidence intervals, against distributions whose truth is known and against SciPy."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from pgaslab.analysis import medians

#: Times with a median of 1.
NOISES = {
    "lognormal": lambda rng, shape: rng.lognormal(0, 0.2, shape),
    "long tail": lambda rng, shape: (1 + rng.exponential(1, shape)) / (1 + np.log(2)),
}


@pytest.mark.parametrize("n", [6, 9, 20, 101])
def test_the_interval_of_a_median_is_scipys(n):
    times = np.random.default_rng(n).exponential(1, n)
    found = medians.median(times)
    theirs = stats.quantile_test(times, q=1).confidence_interval(0.95)
    assert found[:3] == (np.median(times), theirs.low, theirs.high) and found.confidence >= 0.95


def test_few_samples_give_their_range_and_do_not_claim_95_percent():
    assert medians.median([3, 1, 2]) == (2, 1, 3, approx(0.75))
    assert medians.median([5]) == (5, 5, 5, 0)
    assert np.isnan(medians.ratio([2, 4], [1])[1:]).all()
    assert medians.ratio([2, 2], [1, 1])[:3] == (2, 2, 2)


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(("above", "below"), [(3, 3), (5, 20), (9, 9)])
def test_the_interval_of_a_ratio_holds_the_truth_19_times_in_20(noise, above, below):
    rng, trials = np.random.default_rng(1), 600
    slow, fast = 3 * NOISES[noise](rng, (trials, above)), NOISES[noise](rng, (trials, below))
    held = [low <= 3 <= high for _, low, high, _ in map(medians.ratio, slow, fast)]
    assert 0.925 < np.mean(held) < 0.995


def test_the_interval_of_a_ratio_is_as_wide_as_theory_says():
    """A median of n normal samples has a variance of pi sigma^2 / 2n."""
    rng, n = np.random.default_rng(2), 100
    found = [medians.ratio(*rng.lognormal(0, 0.2, (2, n))) for _ in range(100)]
    half_width = np.mean([np.log(each.high / each.low) / 2 for each in found])
    assert half_width == approx(1.96 * np.sqrt(2 * np.pi * 0.2**2 / (2 * n)), rel=0.06)
