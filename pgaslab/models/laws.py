"""Speedup, efficiency and cost, and Amdahl's and Gustafson's laws fitted to them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.optimize import nnls

Law = Literal["Amdahl", "Gustafson"]


@dataclass(frozen=True)
class Fit:
    """A `law` with the `serial_fraction` that best fits some measured speedups.

    `scale` is the fitted speedup of one PE: below 1 if the baseline is quicker than that. `error`
    is the largest relative error at the numbers of `pes` that were fitted. With only two of them it
    says little, since each law has two parameters.
    """

    law: Law
    serial_fraction: float
    scale: float
    pes: tuple[int, ...]
    error: float

    def speedup(self, pes: ArrayLike) -> Any:
        """Give the speedup that the law predicts on so many PEs."""
        p, f = np.asarray(pes, float), self.serial_fraction
        return self.scale * (1 / (f + (1 - f) / p) if self.law == "Amdahl" else f + (1 - f) * p)

    @property
    def limit(self) -> float:
        """The speedup that no number of PEs can pass."""
        f = self.serial_fraction
        return self.scale / f if f == 1 or (f and self.law == "Amdahl") else math.inf


def fit(law: Law, pes: ArrayLike, speedups: ArrayLike) -> Fit | None:
    """Fit by least squares of relative errors. Give None for fewer than two points.

    Amdahl has 1 / S = a + b / p, and Gustafson S = a + b p. Either way the serial fraction is
    a / (a + b), and neither part may be negative.
    """
    p, s = np.asarray(pes, float), np.asarray(speedups, float)
    if len(p) < 2:
        return None
    x, y = (1 / p, 1 / s) if law == "Amdahl" else (p, s)
    (a, b), _ = nnls(np.column_stack([1 / y, x / y]), np.ones(len(p)))
    scale = 1 / (a + b) if law == "Amdahl" else a + b
    error = float(np.abs((a + b * x) / y - 1).max())
    return Fit(law, float(a / (a + b)), float(scale), tuple(map(int, p)), error)


def figures(pes: ArrayLike, seconds: ArrayLike, weak: bool, serial: float | None) -> pd.DataFrame:
    """Give `speedup, efficiency, cost, serial_fraction` for rising `pes`.

    `serial` is the time of one PE's work. Without it the first point is taken to be ideal.
    """
    p, t = np.asarray(pes, float), np.asarray(seconds, float)
    if serial is None:
        serial = t[0] if weak else t[0] * p[0]
    speedup = serial / t * (p if weak else 1)
    several = np.where(p > 1, p, np.nan)
    # Each law, solved for its fraction. Amdahl's is then Karp and Flatt's metric.
    fraction = (several - speedup if weak else several / speedup - 1) / (several - 1)
    return pd.DataFrame(
        {"speedup": speedup, "efficiency": speedup / p, "cost": p * t, "serial_fraction": fraction}
    )
