"""A test that takes the argument `me` runs on every PE of a lab, with `me` the PE's number.

It runs on 1, 2, 3 and 5 PEs unless it parametrises `npes` itself. All of it goes through `spmd`,
which is the one place that knows how PEs are reached.
"""

import inspect
import sys

import cloudpickle
import numpy as np
import pytest

# The PEs cannot import test modules.
cloudpickle.register_pickle_by_value(sys.modules[__name__])


@pytest.fixture
def spmd(labs, request):
    """`spmd(n, function, *args)` calls `function(*args)` on `n` PEs and lists the results."""
    cloudpickle.register_pickle_by_value(request.module)

    def run(n, function, *args):
        return labs(n).run(function, *args, timeout=100).values

    return run


@pytest.fixture(params=[1, 2, 3, 5])
def npes(request):
    return request.param


@pytest.fixture
def me(spmd, npes):
    """Only marks the test: each PE puts its own number in this place."""


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    given = pyfuncitem.funcargs
    names = inspect.signature(pyfuncitem.obj).parameters
    if "me" not in names:
        return None
    given["spmd"](given["npes"], call_on_pe, pyfuncitem.obj, {name: given[name] for name in names})
    return True


def call_on_pe(test, arguments):
    from pgaslab import shmem

    try:
        test(**{**arguments, "me": shmem.my_pe()})
    except pytest.fail.Exception as failure:
        raise AssertionError(failure.msg).with_traceback(failure.__traceback__) from None


@pytest.fixture
def noise():
    """`noise(dtype, size, *seed)` is the same array on every PE, over the type's whole range."""

    def make(dtype, size, *seed):
        dtype, rng = np.dtype(dtype), np.random.default_rng([int(part) for part in (0, *seed)])
        if dtype.kind == "f":
            return rng.standard_normal(size).astype(dtype) / 3
        if dtype.kind == "c":
            return (rng.standard_normal(size) + 1j * rng.standard_normal(size)).astype(dtype) / 3
        if dtype.kind == "b":
            return rng.random(size) < 0.5
        return rng.integers(0, 256, size * dtype.itemsize, "u1").view(dtype)

    return make
