"""What the NAS Parallel Benchmarks share: classes of problem, and a stream of random numbers.

The stream is x[k + 1] = MULTIPLIER * x[k] mod 2**46, so x[k] = MULTIPLIER**k * x[0]. A PE can
jump straight to its own part, and the problem is the same on any number of PEs.
"""

from __future__ import annotations

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from pgaslab.kernels.report import InputError

MULTIPLIER = 5**13
MODULUS = 2**46
SEED = 314159265

Problem = TypeVar("Problem")


def problem(classes: dict[str, Problem], size: str) -> Problem:
    """Look up a class, such as "S", in a benchmark's table."""
    if size not in classes:
        raise InputError(f"size is a NAS class: one of {', '.join(classes)}, not {size!r}")
    return classes[size]


def state(skip: int, seed: int = SEED) -> int:
    """The generator's state after `skip` draws."""
    return pow(MULTIPLIER, skip, MODULUS) * seed % MODULUS


def draws(skip: int, count: int) -> NDArray[np.float64]:
    """The `count` numbers between 0 and 1 that follow the first `skip`."""
    factors = np.full(count, MULTIPLIER, np.uint64)
    factors[:1] = state(skip + 1)
    # The products overflow, which leaves their low 46 bits as they should be.
    return (np.cumprod(factors) & (MODULUS - 1)) / MODULUS


def agrees(value: complex, official: complex, tolerance: float) -> bool:
    """Whether the relative error is within `tolerance`. NaN agrees with nothing."""
    return bool(abs(value - official) <= tolerance * abs(official))
