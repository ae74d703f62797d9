"""One PE of a host compiles, a rerun compiles nothing, and no stale code is ever run."""

import re

import pytest

from pgaslab import PEError, RunTimeoutError
from pgaslab.records import Op

pytestmark = pytest.mark.slow

COUNTING = """
from contextlib import contextmanager
from numba.core import event

@contextmanager
def compiling(name):
    global compiled
    with event.install_recorder("numba:compile") as recorder:
        yield
    started = [each.data["dispatcher"] for _, each in recorder.buffer if each.is_start]
    compiled = sum(dispatcher.py_func.__name__ == name for dispatcher in started)
"""
CELL = """
@jit
def plus(n):
    return n + 1

@jit
def shared_once(A, n):
    for i in upc.forall(len(A), affinity=A):
        A[i] = upc.MYTHREAD + shmem.my_pe()
    upc.barrier()
    if n < 0:
        raise ValueError("negative")
    return A[:3].copy(), plus(n) * np.e + A[n]

A = upc.shared(6, "i8")
with compiling("shared_once"):
    part, value = shared_once(A, 1)
compiled, part.tolist(), round(value, 2)
"""


@pytest.fixture
def lab(labs):
    lab = labs(3, clean=True)
    lab.run(COUNTING)
    return lab


def outcome(run):
    assert all(value[1:] == run.values[0][1:] for value in run.values)
    return sum(value[0] for value in run.values), *run.values[0][1:]


def test_one_pe_compiles_and_a_rerun_compiles_nothing_but_has_its_own_lines(lab):
    assert outcome(lab.run(CELL)) == (1, [0, 2, 4], 7.44)
    run = lab.run("\n" * 100 + CELL)
    assert outcome(run) == (0, [0, 2, 4], 7.44)
    # A sample may fall in `compiling`, which is on such lines.
    lines = set(run._trace.totals["line"][run._trace.totals["op"] != Op.SAMPLE])
    assert lines >= {109, 110, 113} and not lines & set(range(1, 100))
    for argument, line in [(-1, 112), (6, 113)]:
        with pytest.raises(PEError) as caught:
            lab.run(f"shared_once(A, {argument})")
        assert set(re.findall(r"line (\d+), in shared_once", str(caught.value))) == {str(line)}


SMALL = """
import math
word, dtype = "ab", "i8"

@jit
def inner(n):
    return n + 1
@jit(opt=3)
def small(A):
    return inner(A[0] + len(word)) * math.tau
with compiling("small"):
    value = small(upc.shared(3, dtype))
compiled, round(value, 2)
"""


def test_a_change_to_anything_that_the_code_depends_on_is_compiled(lab):
    assert outcome(lab.run(SMALL)) == (1, 18.85)
    for old, new, value in [
        ("n + 1", "n + 2", 25.13),
        ('"ab"', '"abcd"', 31.42),
        ('"i8"', '"f4"', 18.85),
        ("opt=3", "opt=0", 18.85),
        ("import math", "import math; math.tau = 1.0", 3),
    ]:
        assert outcome(lab.run(SMALL.replace(old, new))) == (1, pytest.approx(value))
    assert outcome(lab.run("math.tau = 2 * math.pi\n" + SMALL)) == (0, 18.85)


def test_the_users_own_classes_are_never_another_pes_or_an_earlier_cells(lab):
    cell = (
        "class Failure(Exception): pass\n@jit\ndef fail():\n    raise Failure\n"
        "try:\n    fail()\nexcept Failure:\n    caught = True\ncaught"
    )
    for _ in range(2):
        assert lab.run("caught = False\n" + cell).values == [True] * 3


def test_the_attributes_of_a_class_are_read_at_each_call(lab):
    lab.run(
        "class Choice: field, scale = 'a', 2\n"
        "rows = np.array([(1, 5)], [('a', 'i8'), ('b', 'i8')])\n"
        "@jit\ndef chosen():\n    return rows[0][Choice.field] * Choice.scale"
    )
    run = lab.run("first = chosen(); Choice.field, Choice.scale = 'b', 3\nfirst, chosen()")
    assert run.values == [(2, 15)] * 3


def test_a_lone_caller_an_error_and_a_cancelled_compilation_hold_nobody_up(lab):
    lab.run("@jit\ndef alone(n):\n    return n + me")
    assert lab.run("alone(1) if me == 2 else 0", timeout=100).values == [0, 0, 3]
    run = lab.run("with compiling('alone'): value = alone(1) - me\ncompiled, value", timeout=100)
    assert outcome(run) == (0, 1)
    cell = "try:\n    alone((1, 2))\nexcept TypeError as error:\n    said = str(error)\nsaid"
    assert all("cannot compile alone()" in said for said in lab.run(cell, timeout=100).values)
    pids = lab.pids
    with pytest.raises(RunTimeoutError):
        lab.run("alone(1.5)\nwhile True: pass", timeout=0.05)
    assert lab.run("alone(1.5)", timeout=100).values == [1.5, 2.5, 3.5]
    assert lab.pids == pids


OUTLIVING = """
import gc, weakref
def run():
    A, index = upc.shared(40), shmem.zeros(40, "i8")
    @jit
    def even(n):
        return True if n == 0 else odd(n - 1)
    @jit
    def odd(n):
        return False if n == 0 else even(n - 1)
    @jit
    def total(k):
        shmem.sum_reduce(index[:1], index[1:2])
        return index[k]
    @jit
    def entry(k):
        return index[k]
    @jit
    def gather():
        found = 0.0
        for k in range(40):
            found += A[entry(k)]
        return found + total(0)
    return even(6), gather(), weakref.ref(index)
*values, index = run()
for _ in range(4):
    gc.collect()
values, index() is None
"""


def test_code_outlives_its_function_but_keeps_none_of_its_arrays(lab):
    for _ in range(2):
        assert lab.run(OUTLIVING).values == [([True, 0.0], True)] * 3
