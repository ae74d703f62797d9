"""A test that takes the argument `me` runs on every PE of a lab, with `me` the PE's number.

It runs on 1, 2, 3 and 5 PEs unless it parametrises `npes` itself. Then it runs on two test hosts,
with MPI between them ("mixed") and with MPI between all PEs ("mpi"), and on an emulated network:
on four PEs, unless it asks for just one number. Last it runs shaken, on three or on that number.
All of it goes through `spmd`, which is the one place that knows how PEs are reached.
"""

import functools
import inspect
import sys
from contextlib import ExitStack

import cloudpickle
import numpy as np
import pytest

import pgaslab

# The PEs cannot import test modules.
cloudpickle.register_pickle_by_value(sys.modules[__name__])


def pytest_generate_tests(metafunc):
    if "spmd" not in metafunc.fixturenames:
        return
    marks = metafunc.definition.own_markers
    own = [mark for mark in marks if mark.name == "parametrize" and mark.args[0] == "npes"]
    marks[:] = [mark for mark in marks if mark not in own]
    counts = own[0].args[1] if own else [1, 2, 3, 5]
    cases = [("shared", n) for n in counts]
    anywhere = not metafunc.definition.get_closest_marker("shared_memory")
    if counts != [1] and anywhere:
        n = counts[0] if len(counts) == 1 else 4
        # With one PE on each host, the first two are the same.
        cases += [(reach, n) for reach in ("mixed", "mpi", "emulated")[n == 2 :]]
        cases.append(("shaken", counts[0] if len(counts) == 1 else 3))
    metafunc.parametrize(("reach", "npes"), cases)


@pytest.fixture(scope="session")
def emulated_labs():
    with ExitStack() as stack:
        emulate = "latency=2us,bandwidth=8GB/s"
        yield functools.cache(lambda n: stack.enter_context(pgaslab.Lab(n, emulate=emulate)))


@pytest.fixture
def spmd(labs, emulated_labs, reach, request):
    """`spmd(n, function, *args)` calls `function(*args)` on `n` PEs and lists the results."""
    cloudpickle.register_pickle_by_value(request.module)

    def run(n, function, *args):
        if reach == "shaken":
            return labs(n).run(function, *args, shake=1, timeout=100).values
        if reach in ("shared", "emulated"):
            lab = labs(n) if reach == "shared" else emulated_labs(n)
            return lab.run(function, *args, timeout=100).values
        ranks = request.getfixturevalue("ranks")
        return ranks([2 * pe // n for pe in range(n)], reach == "mixed").run(function, *args)

    return run


@pytest.fixture
def laps(reach):
    """`laps(n)` is how often to go round a loop that takes `n` laps over shared memory."""
    return (lambda n: n) if reach == "shared" else (lambda n: max(n // 20, 30))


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
