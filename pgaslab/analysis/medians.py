"""The median of some times and the ratio of two medians, each with a confidence interval.

Times have long tails, so both intervals come from the samples' order and assume no bell curve.
"""

from __future__ import annotations

import math
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import bdtr, stdtrit

CONFIDENCE = 0.95


class Interval(NamedTuple):
    """The true value lies from `low` to `high` with the probability `confidence`."""

    estimate: float
    low: float
    high: float
    confidence: float


def median(samples: ArrayLike) -> Interval:
    """Under six samples cannot reach 95%: they give their range, and its lower confidence."""
    ordered = np.sort(np.asarray(samples, float))
    k, confidence = _rank(len(ordered))
    return Interval(float(np.median(ordered)), ordered[k], ordered[-1 - k], confidence)


@cache
def _rank(n: int) -> tuple[int, float]:
    """Give how many samples may be left out at each end, and the confidence that remains."""
    # Each sample falls below the true median as a coin falls heads.
    confidences = 1 - 2 * bdtr(np.arange((n + 1) // 2), n, 0.5)
    k = max(int(np.count_nonzero(confidences >= CONFIDENCE)) - 1, 0)
    return k, float(confidences[k])


def ratio(above: ArrayLike, below: ArrayLike) -> Interval:
    """Divide one median by another. With a lone sample on either side, the interval is NaN."""
    sides = [np.sort(np.asarray(side, float)) for side in (above, below)]
    estimate = float(np.median(sides[0]) / np.median(sides[1]))
    if min(map(len, sides)) < 2:
        return Interval(estimate, math.nan, math.nan, math.nan)
    variances = np.array([_variance_of_median(np.log(side)) for side in sides])
    if not (variance := variances.sum()):
        return Interval(estimate, estimate, estimate, CONFIDENCE)
    # Welch's degrees of freedom allow for variances that come from few samples.
    freedom = variance**2 / sum(v**2 / (len(s) - 1) for v, s in zip(variances, sides, strict=True))
    factor = math.exp(stdtrit(freedom, (1 + CONFIDENCE) / 2) * math.sqrt(variance))
    return Interval(estimate, estimate / factor, estimate * factor, CONFIDENCE)


def _variance_of_median(ordered: NDArray[np.float64]) -> float:
    """Price and Bonett's estimate, from the width of an interval of known confidence."""
    n = len(ordered)
    k = max(round((n + 1) / 2 - math.sqrt(n)), 1) - 1
    deviations = -2 * NormalDist().inv_cdf(float(bdtr(k, n, 0.5)))
    return float((ordered[-1 - k] - ordered[k]) / deviations) ** 2
