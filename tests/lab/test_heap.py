"""The heap from outside: put, get, atomic and heap."""

import sys
from functools import partial

import numpy as np
import pytest


@pytest.fixture
def lab(lab):
    lab.run("grid = shmem.zeros((4, 6), 'f8')\ncounter = shmem.zeros(2, 'i8')\nrow = grid[1]")
    return lab


@pytest.fixture(params=["free", "busy"])
def any_lab(request, lab):
    """The lab writes through a PE when it is free, and directly when it is busy."""
    future = lab.submit("import time; time.sleep(600)") if request.param == "busy" else None
    yield lab
    if future is not None:
        assert future.cancel()


def test_put_does_what_numpy_assignment_does(any_lab):
    model = np.zeros((3, 4, 6))
    cases = [
        (..., 1),
        (np.s_[2], np.arange(6)),
        (np.s_[-1, -2], 2.5),
        (np.s_[1:3, ::2], [7, 8, 9]),
        (np.s_[::-1, 1], [1, 2, 3, 4]),
        (np.s_[None, 0, 4:], [[True, False]]),
        (np.s_[2:2], 5),
    ]
    for number, (index, value) in enumerate(cases):
        pe = number % 3
        any_lab.put("grid", value, pe, index=index)
        model[pe][index] = value
        np.testing.assert_array_equal(any_lab.get("grid"), model)
        np.testing.assert_array_equal(any_lab.get("grid", pe, index=index), model[pe][index])
    np.testing.assert_array_equal(any_lab.get("row"), model[:, 1])


def test_atomics_give_the_old_value(any_lab):
    def atomic(op, *values):
        return any_lab.atomic(op, "counter", *values, pe=2, index=1)

    assert atomic("set", 12) is None
    assert atomic("fetch_add", 3) == 12
    assert atomic("compare_swap", 0, 99) == 15
    assert atomic("compare_swap", 15, 6) == 15
    assert atomic("inc") is None
    assert atomic("fetch_xor", 1) == 7
    assert atomic("fetch") == 6
    assert any_lab.get("counter").tolist() == [[0, 0], [0, 0], [0, 6]]


def test_a_put_shows_as_its_origins_traffic(lab):
    lab.put("grid", 1.0, 2, index=0, origin=1)
    assert lab.last_run.traffic.tolist() == [[0, 0, 0], [0, 0, 48], [0, 0, 0]]


def test_get_gives_a_copy(lab):
    lab.get("grid", 0)[:] = 9
    assert not lab.get("grid").any()


def test_bad_accesses_are_refused_and_write_nothing(any_lab):
    lab = any_lab
    refusals = [
        (lambda: lab.put("grid", 1, 3), "pe=3 is out of range.*0 to 2"),
        (lambda: lab.put("grid", 1, -1), "pe=-1 is out of range"),
        (lambda: lab.put("grid", 1, 1.0), "pe must be a PE's number"),
        (lambda: lab.put("grid", 1, 0, origin=9), "origin=9 is out of range"),
        (lambda: lab.put("gird", 1, 0), "grid"),
        (lambda: lab.put("grid", 1, 0, index=4), r"grid has shape \(4, 6\)"),
        (lambda: lab.put("grid", 1, 0, index=[0, 1]), "basic index"),
        (lambda: lab.put("grid", [1] * 7, 0, index=0), "cannot store that in grid"),
        (lambda: lab.put("counter", [1, "two"], 0), "cannot store that in counter"),
        (lambda: lab.put("counter", 2**70, 0), "cannot store that in counter"),
        (lambda: lab.get("grid", 7), "pe=7 is out of range"),
        (lambda: lab.atomic("fetchadd", "counter", 1, pe=0), "Did you mean 'fetch_add'"),
        (lambda: lab.atomic("add", "counter", 1, pe=0), "one element of counter, not 2"),
        (lambda: lab.atomic("compare_swap", "counter", 1, pe=0, index=0), "cond and value"),
        (lambda: lab.atomic("xor", "grid", 1, pe=0, index=(0, 0)), "float64"),
    ]
    for refused, message in refusals:
        with pytest.raises((IndexError, NameError, OverflowError, TypeError, ValueError)) as caught:
            refused()
        caught.match(message)
    assert not lab.get("grid").any()
    assert not lab.get("counter").any()


def test_an_array_made_private_is_refused_with_the_cure(lab):
    lab.run("counter = counter + 1")
    with pytest.raises(NameError, match=r"counter\[:\] = "):
        lab.get("counter")


def test_heap_lists_each_allocation(lab):
    table = lab.heap().set_index("name")
    assert table.loc[["grid", "counter"], ["size", "dtype", "shape", "line"]].values.tolist() == [
        [192, "float64", (4, 6), 1],
        [16, "int64", (2,), 2],
    ]
    apart = lab.run("counter.ctypes.data - grid.ctypes.data").values[0]
    assert table.offset["counter"] - table.offset["grid"] == apart


def test_a_name_means_what_it_does_on_the_pe_addressed(lab):
    lab.run("line = shmem.zeros(6, 'i8')\npart = line[::-1][2 * me : 2 * me + 2]")
    lab.run("either = line[:2] if me else counter")
    for pe in range(3):
        lab.put("part", [1, 2], pe)
        assert lab.atomic("fetch_add", "part", 5, pe=pe, index=1) == 2
    assert lab.get("part").tolist() == [[1, 7]] * 3
    assert lab.get("line").tolist() == [[0, 0, 0, 0, 7, 1], [0, 0, 7, 1, 0, 0], [7, 1, 0, 0, 0, 0]]
    lab.put("either", 9, 1, origin=0)
    assert lab.get("either").tolist() == [[0, 0], [9, 9], [7, 1]]


def test_a_name_that_is_no_array_on_a_pe_is_refused_there(lab):
    lab.run("""
        kept = [counter, row]
        if me == 0: top = grid[0]
        if me == 1: counter = 5
        if me == 2: del row
        ragged = grid[: me + 1]
    """)
    for name, pe in (("top", 1), ("counter", 1), ("row", 2)):
        for access in (lab.get, partial(lab.get, pe=pe), partial(lab.put, value=1, pe=pe)):
            with pytest.raises(NameError, match=f"but not on PE {pe}"):
                access(name)
    with pytest.raises(ValueError, match=r"\(1, 6\) on PE 0.*pe="):
        lab.get("ragged")
    assert lab.get("ragged", index=0).shape == (3, 6)
    assert not lab.get("grid").any()


def test_a_name_means_what_the_run_in_progress_has_made_it(lab):
    cell = """
        old, new = shmem.full(1, 1), shmem.full(1, 2)
        for _ in range(2):
            old, new, row = new, old, grid[me + 1]
            shmem.barrier_all()
    """
    future = lab.submit(cell, step=True)
    for expected in (2, 1):
        assert future.wait(30)
        assert lab.get("old", 1).item() == expected
        lab.put("row", 5, 2)
        future.step(30)
    assert lab.get("grid", 2).any(axis=1).tolist() == [False, False, False, True]


@pytest.mark.skipif(sys.platform != "linux", reason="needs POSIX spin locks")
def test_a_pe_that_keeps_the_gil_is_not_addressed_by_a_name_that_may_be_stale(lab, until):
    lab.run("""
        import ctypes
        libc = ctypes.PyDLL(None)
        spin = shmem.zeros(1, "i4")
        address = ctypes.c_void_p(spin.ctypes.data)
        libc.pthread_spin_init(address, 1)
    """)
    unlocked = lab.get("spin", 0)
    # With PyDLL, taking the lock a second time keeps the GIL until the notebook opens it.
    future = lab.submit("""
        fresh = shmem.zeros(1, "i8")
        row = grid[2]
        if me == 0: [libc.pthread_spin_lock(address) for _ in range(2)]
    """)
    try:
        until(lambda: (lab.get("spin", 0) != unlocked).any() and "foreign" in lab.status.where())
        with pytest.raises(RuntimeError, match="PE 0 cannot say which array 'row' is now"):
            lab.put("row", 1, 0)
        lab.put("row", 1, 1)
        lab.put("fresh", 7, 0)
    finally:
        lab.put("spin", unlocked, 0)
    future.result(30)
    assert lab.run("int(fresh[0]), int(grid.sum())").values == [(7, 0), (0, 6), (0, 0)]
    assert lab.get("grid", 1)[2].all()


@pytest.mark.parametrize("then", ["row = shmem.zeros(6)", "row = grid[2]"])
def test_a_name_does_not_mean_an_array_that_the_run_has_made_and_dropped(lab, then):
    future = lab.submit(f"row = shmem.zeros(6)\n{then}\nshmem.barrier_all()\nrow.sum()", step=True)
    assert future.wait(30)
    lab.put("row", 1, 1)
    future.resume()
    assert future.result(30).values == [0, 6, 0]
