"""Has compiled code draw from the interpreter's global random generators.

Numba has generators of its own, which no seed set outside would reach. They use the same Mersenne
Twister, so a call takes over the interpreter's state and hands it back afterwards.
"""

from __future__ import annotations

import ctypes
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import numpy as np
from numba import _helperlib

#: The functions for which Numba follows the interpreter's algorithm, draw for draw.
_FAITHFUL = {
    np.random: """binomial choice exponential geometric gumbel laplace logistic lognormal normal
        pareto permutation poisson power rand randint randn random random_sample ranf rayleigh
        sample seed shuffle standard_cauchy standard_exponential standard_normal triangular uniform
        wald weibull zipf""",
    random: "expovariate getrandbits randint random randrange shuffle triangular uniform",
}
#: Numba's `rnd_state_t`.
_STATE = np.dtype(
    [("index", "i4"), ("key", "u4", 624), ("has_gauss", "i4"), ("gauss", "f8")], align=True
)
_in_use = {module: threading.Lock() for module in _FAITHFUL}


def is_faithful(module: ModuleType, name: str) -> bool:
    return name in _FAITHFUL[module].split()


@contextmanager
def lent(module: ModuleType) -> Iterator[None]:
    """Give this thread's compiled code the state of `np.random` or of `random`."""
    # Two threads with one state would draw the same numbers, so the second keeps Numba's own.
    if not _in_use[module].acquire(blocking=False):
        yield
        return
    try:
        with (_python_state if module is random else _numpy_state)():
            yield
    finally:
        _in_use[module].release()


@contextmanager
def _numba_state(address: int) -> Iterator[Any]:
    memory = (ctypes.c_char * _STATE.itemsize).from_address(address)
    state = np.frombuffer(memoryview(memory), _STATE)
    # Left as it ends, it would have plain Numba functions repeat the interpreter's next numbers.
    own = state.tobytes()
    try:
        yield state[0]
    finally:
        ctypes.memmove(address, own, len(own))


@contextmanager
def _numpy_state() -> Iterator[None]:
    given: Any = np.random.get_state()
    if not isinstance(given, tuple):
        raise TypeError("compiled code needs np.random's own bit generator: pass a Generator in")
    with _numba_state(_helperlib.rnd_get_np_state_ptr()) as state:
        name, state["key"], state["index"], state["has_gauss"], state["gauss"] = given
        try:
            yield
        finally:
            index, key, *gauss = state.item()
            np.random.set_state((name, key.tolist(), index, *gauss))


@contextmanager
def _python_state() -> Iterator[None]:
    with _numba_state(_helperlib.rnd_get_py_state_ptr()) as state:
        version, words, gauss = random.getstate()
        state["key"], state["index"] = words[:-1], words[-1]
        try:
            yield
        finally:
            random.setstate((version, (*state["key"].tolist(), int(state["index"])), gauss))
