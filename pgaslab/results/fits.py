"""Hockney's model, `seconds = latency + bytes / bandwidth`, fitted to each range of a curve.

One line cannot follow a curve that crosses a cache's size or a change of protocol.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cache
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.results.curves import CURVE

#: A curve is cut until no point is missed by more than this share of its time.
_TOLERANCE = 0.1
_MOST_RANGES = 4
#: Any two points lie on a line.
_FEWEST_SIZES = 3
_MOST_CUTS = 24
#: A term that is never more than this share of the time is lost in the noise.
_TELLING_SHARE = 0.1


class Range(NamedTuple):
    """The fit from `smallest` to `largest` bytes, and the seconds that it gives for those two."""

    smallest: int
    largest: int
    sizes: int
    latency: float
    bandwidth: float
    residual: float
    at_smallest: float
    at_largest: float


def _line(nbytes: NDArray[np.float64], seconds: NDArray[np.float64]) -> tuple[Range, float]:
    """Give the fit, with neither term negative, and its sum of squared relative errors."""
    terms = np.column_stack([1 / seconds, nbytes / seconds])
    scale = np.linalg.norm(terms, axis=0)
    factors = np.linalg.lstsq(terms / scale, np.ones(len(seconds)))[0] / scale
    if factors.min() < 0:
        factors = (factors > 0) * terms.sum(axis=0) / scale**2
    errors, (latency, slope) = terms @ factors - 1, factors.tolist()
    first, last = latency + slope * nbytes[0], latency + slope * nbytes[-1]
    found = Range(
        smallest=int(nbytes[0]),
        largest=int(nbytes[-1]),
        sizes=len(nbytes),
        latency=latency if latency > _TELLING_SHARE * first else math.nan,
        bandwidth=1e-9 / slope if slope * nbytes[-1] > _TELLING_SHARE * last else math.nan,
        residual=float(np.abs(errors).max()),
        at_smallest=first,
        at_largest=last,
    )
    return found, float(errors @ errors)


def fit_ranges(nbytes: NDArray[np.float64], seconds: NDArray[np.float64]) -> list[Range]:
    """Cut rising sizes into the fewest ranges that fit, or else into the best that are allowed."""
    count = len(nbytes)
    line = cache(lambda start, stop: _line(nbytes[start:stop], seconds[start:stop]))
    places = range(_FEWEST_SIZES, count - _FEWEST_SIZES + 1, -(-count // _MOST_CUTS))

    def partitions(cuts: int) -> Iterator[list[tuple[Range, float]]]:
        for inner in combinations(places, cuts):
            spans = list(pairwise([0, *inner, count]))
            if all(stop - start >= _FEWEST_SIZES for start, stop in spans):
                yield [line(*span) for span in spans]

    best = [line(0, count)]
    for cuts in range(1, _MOST_RANGES):
        if max(each.residual for each, _ in best) <= _TOLERANCE:
            break
        best = min([best, *partitions(cuts)], key=lambda lines: sum(error for _, error in lines))
    return [each for each, _ in best]


def by_range(points: pd.DataFrame) -> pd.DataFrame:
    """Give a row for each range of each curve of puts or gets that has two sizes or more."""
    usable = points["op"].isin(["put", "get"]) & points["seconds"].between(1e-12, 1e12)
    rows = []
    for key, curve in points[usable & (points["bytes"] > 0)].groupby([*CURVE, "curve"], sort=False):
        if len(curve) > 1:
            nbytes, seconds = curve.sort_values("bytes")[["bytes", "seconds"]].to_numpy(float).T
            rows += [(*key, *each) for each in fit_ranges(nbytes, seconds)]
    return pd.DataFrame(rows, columns=[*CURVE, "curve", *Range._fields])


def by_curve(ranges: pd.DataFrame) -> pd.DataFrame:
    """Give a row for each curve: its first range's latency, and its last one's bandwidth."""
    rows = [
        (*key, own["latency"].iloc[0], own["bandwidth"].iloc[-1], own["residual"].max(), len(own))
        for key, own in ranges.groupby([*CURVE, "curve"], sort=False)
    ]
    return pd.DataFrame(
        rows, columns=[*CURVE, "curve", "latency", "bandwidth", "residual", "ranges"]
    )
