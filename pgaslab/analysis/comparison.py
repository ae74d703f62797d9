"""The ratio of two measurements' times, at each point that they have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pgaslab.analysis import medians


@dataclass(frozen=True)
class Comparison:
    """`table` has the columns `keys`, `seconds_a`, `seconds_b`, `ratio`, `low` and `high`.

    `settings` has, for each side, the values that all of its samples share and the other's lack.
    `unmatched` counts each side's points that have no partner.
    """

    table: pd.DataFrame
    keys: list[str]
    settings: tuple[dict[str, object], dict[str, object]]
    unmatched: tuple[int, int]


def compare(a: pd.DataFrame, b: pd.DataFrame, always: Sequence[str] = ()) -> Comparison:
    """Divide b's median `seconds` by a's. All other columns say which point a sample is of.

    Where a side has one value in a column and the other side lacks it, that is what is being
    compared, and need not match, unless the column is one of `always`.
    """
    settings = (_settings(a, b, always), _settings(b, a, always))
    a, b = sides = a.drop(columns=list(settings[0])), b.drop(columns=list(settings[1]))
    keys = [name for name in dict.fromkeys([*a.columns, *b.columns]) if name != "seconds"]
    shared = [name for name in keys if name in a and name in b]
    points = [_points(side, [name for name in keys if name in side]) for side in sides]
    partners: dict[tuple[object, ...], list[int]] = {}
    for k, (point, _) in enumerate(points[1]):
        partners.setdefault(tuple(point[name] for name in shared), []).append(k)
    rows, matched = [], (set[int](), set[int]())
    for j, (point, below) in enumerate(points[0]):
        for k in partners.get(tuple(point[name] for name in shared), ()):
            other, above = points[1][k]
            ratio, low, high, _ = medians.ratio(above, below)
            times = {"seconds_a": np.median(below), "seconds_b": np.median(above)}
            rows.append(point | other | times | {"ratio": ratio, "low": low, "high": high})
            matched[0].add(j)
            matched[1].add(k)
    table = pd.DataFrame(rows, columns=[*keys, "seconds_a", "seconds_b", "ratio", "low", "high"])
    unmatched = (len(points[0]) - len(matched[0]), len(points[1]) - len(matched[1]))
    return Comparison(table, keys, settings, unmatched)


def _settings(side: pd.DataFrame, other: pd.DataFrame, always: Sequence[str]) -> dict[str, object]:
    values = {name: side[name].drop_duplicates().tolist() for name in side.columns.drop("seconds")}
    return {
        name: found[0]
        for name, found in values.items()
        if len(found) == 1 and name not in always and found[0] not in list(other.get(name, ()))
    }


def _points(samples: pd.DataFrame, keys: list[str]) -> list[tuple[dict[str, object], list[float]]]:
    times: dict[tuple[object, ...], list[float]] = {}
    for *point, seconds in samples[[*keys, "seconds"]].itertuples(index=False):
        if seconds > 0:
            times.setdefault(tuple(point), []).append(seconds)
    return [(dict(zip(keys, point, strict=True)), each) for point, each in times.items()]
