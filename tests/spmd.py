"""A test that takes the argument `me` runs on every PE of a job, with `me` the PE's number.

It runs once for each way in which PEs `reach` each other:

    shared      shared memory, on 1, 2, 3 and 5 PEs unless the test parametrises `npes` itself
    shaken      the same with transfers held back, on 3 PEs
    emulated    an emulated network, on 4 PEs
    mixed       two hosts with MPI between them, on 4 PEs
    mpi         MPI between all of 4 PEs

A test that asks for just one number of PEs gets it in every case. The quick tier has shared
memory on one number of PEs, and a sample over MPI under a local mpiexec. The slow tier has the
rest, with MPI on the test hosts. `spmd` is the one place that knows how PEs are reached.
"""

import inspect
import sys

import cloudpickle
import numpy as np
import pytest

# The PEs cannot import test modules.
cloudpickle.register_pickle_by_value(sys.modules[__name__])

EMULATE = "latency=2us,bandwidth=8GB/s"
SLOW = pytest.mark.slow


def pytest_generate_tests(metafunc):
    if "spmd" not in metafunc.fixturenames:
        return
    marks = metafunc.definition.own_markers
    own = [mark for mark in marks if mark.name == "parametrize" and mark.args[0] == "npes"]
    marks[:] = [mark for mark in marks if mark not in own]
    counts = own[0].args[1] if own else [1, 2, 3, 5]
    usual = 3 if 3 in counts else max(counts)
    cases = [case("shared", n, () if n == usual else SLOW) for n in counts]
    if counts != [1] and not metafunc.definition.get_closest_marker("shared_memory"):
        n = counts[0] if len(counts) == 1 else 4
        cases.append(case("shaken", n if len(counts) == 1 else 3, SLOW))
        cases.append(case("emulated", n, SLOW))
        # With one PE on each host, "mixed" is the same as "mpi".
        over_mpi = ["mpi"] if n == 2 else ["mixed", "mpi"]
        cases.append(case(over_mpi[0], n, pytest.mark.sampled))
        cases += [case(reach, n, SLOW, on_hosts=True) for reach in over_mpi]
    metafunc.parametrize(("reach", "npes", "on_hosts"), cases)


def case(reach, npes, marks, on_hosts=False):
    name = f"{reach}-{npes}-hosts" if on_hosts else f"{reach}-{npes}"
    return pytest.param(reach, npes, on_hosts, id=name, marks=marks)


def own_job(item):
    """Name the job that a test needs besides the shared labs, so that its users run in a row."""
    given = item.callspec.params if "spmd" in item.fixturenames else {"reach": "shared"}
    if given["reach"] in ("shared", "shaken"):
        return ()
    return given["reach"], given["on_hosts"], given["npes"]


@pytest.fixture
def spmd(jobs, reach, on_hosts, request):
    """`spmd(n, function, *args)` calls `function(*args)` on `n` PEs and lists the results."""
    cloudpickle.register_pickle_by_value(request.module)
    hosts = request.getfixturevalue("hosts") if on_hosts else None

    def run(n, function, *args):
        if reach in ("mixed", "mpi"):
            places = [2 * pe // n for pe in range(n)]
            return jobs.ranks(hosts, places, share_memory=reach == "mixed").run(function, *args)
        lab = jobs.emulated(n, EMULATE) if reach == "emulated" else jobs.lab(n)
        options = {"shake": 1} if reach == "shaken" else {}
        return lab.run(function, *args, timeout=100, **options).values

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
    if "me" not in names or "spmd" not in given:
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
