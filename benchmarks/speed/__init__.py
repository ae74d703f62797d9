"""The measurements behind `targets.py`. Each gives a `Result`, or raises `Unavailable`."""

from __future__ import annotations

from dataclasses import dataclass

from pgaslab.measure.bench.ratios import Estimate


@dataclass(frozen=True)
class Result:
    """The figure that is held to a target, and the plain measurements that it came from."""

    figure: Estimate
    detail: str


class Unavailable(Exception):
    """This machine lacks something that the measurement needs."""
