"""The NAS random numbers."""

import numpy as np


def draws(skip: int, count: int, seed: int = 314159265) -> np.ndarray:
    states = np.full(count, 5**13, np.uint64)
    states[0] = pow(5**13, skip + 1, 2**46) * seed % 2**46
    return np.cumprod(states) % 2**46 / 2**46
