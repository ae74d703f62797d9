"""Waits, tests and signals."""

import itertools
import operator
import time

import numpy as np
import pytest

from pgaslab import shmem

SYMBOLS = {"eq": "==", "ne": "!=", "gt": ">", "le": "<=", "lt": "<", "ge": ">="}


@pytest.mark.parametrize("npes", [1])
def test_every_comparison_agrees_with_python_in_every_spelling(me):
    for dtype in "ilqILQ":
        limits, x = np.iinfo(dtype), shmem.zeros(1, dtype)
        numbers = [limits.min, 0, 1, limits.max // 2 + 1, limits.max]
        for (name, symbol), held, value in itertools.product(SYMBOLS.items(), numbers, numbers):
            x[0], member = held, shmem.CMP[name.upper()]
            expected = getattr(operator, name)(held, value)
            for cmp in (member, int(member), name, name.upper(), symbol):
                assert shmem.test(x, cmp, value) is expected, (dtype, held, cmp, value)
            if expected:
                assert shmem.wait_until(x[..., 0], symbol, np.array([value], dtype)) is None


@pytest.mark.parametrize("npes", [1])
def test_sets_agree_with_numpy(me):
    rng = np.random.default_rng(1)
    for dtype, name, vector, _ in itertools.product("ilqILQ", SYMBOLS, ("", "_vector"), range(12)):
        size = rng.integers(0, 5)
        x = shmem.array(rng.integers(0, 3, size), dtype)
        values = rng.integers(0, 3, size + 1) if vector else np.full(size + 1, rng.integers(3))
        excluded = rng.integers(0, 2, size + 1) * 7 * (masked := rng.random() < 0.7)
        status = rng.choice([list, tuple, np.array])(excluded.tolist()) if masked else None
        args = (x, name, values.tolist() if vector else values[0], status)
        included = np.flatnonzero(excluded[:size] == 0).tolist()
        matches = [k for k in included if getattr(operator, name)(x[k], values[k])]
        test, wait = (
            {which: getattr(shmem, f"{verb}_{which}{vector}") for which in ("all", "any", "some")}
            for verb in ("test", "wait_until")
        )
        assert test["all"](*args) is (matches == included), args
        assert test["any"](*args) in (matches or [None]), args
        assert test["some"](*args) == matches, args
        if matches == included:
            assert wait["all"](*args) is None
        if matches or not included:
            assert wait["any"](*args) in (matches or [None]), args
            assert wait["some"](*args) == matches, args
        assert status is None or list(status) == excluded.tolist()


@pytest.mark.parametrize("npes", [1])
def test_any_reports_every_match_in_time(me):
    x, other = shmem.array([1, 0, 1, 1, 0, 1]), shmem.array([1, 1])
    for function in (shmem.test_any, shmem.wait_until_any):
        seen = set()
        for _ in range(200):
            seen.add(function(x, "==", 1))
            function(other, "==", 1)
        assert seen == {0, 2, 3, 5}


WAKERS = {
    "put": lambda flag, pe: shmem.put(flag, np.ones(1, int), pe),
    "put_nbi": lambda flag, pe: (shmem.put_nbi(flag, np.ones(1, int), pe), shmem.quiet()),
    "iput": lambda flag, pe: shmem.iput(flag, np.ones(1, int), pe, 2, 2),
    "p": lambda flag, pe: shmem.p(flag, 1, pe),
    "atomic": lambda flag, pe: shmem.atomic_inc(flag, pe),
    "store": lambda flag, pe: shmem.ptr(flag, pe).fill(1),
}


@pytest.mark.parametrize("npes", [2])
@pytest.mark.parametrize("how", WAKERS)
def test_a_sleeping_waiter_wakes_for_any_write(me, how, reach):
    flag = shmem.zeros(1, int)
    if how == "store" and reach not in ("shared", "shaken"):
        assert shmem.ptr(flag, 1 - me) is None
    elif me == 0:
        time.sleep(0.15)
        WAKERS[how](flag, 1)
    else:
        shmem.wait_until(flag, "==", 1)
        assert flag[0] == 1


def test_waits_on_sets_block_until_the_others_write(me, npes):
    for which, vector in itertools.product(("all", "any", "some"), ("", "_vector")):
        flags, wait = shmem.zeros(npes, "i4"), getattr(shmem, f"wait_until_{which}{vector}")
        time.sleep(0.002 * me)
        for pe in range(npes):
            shmem.atomic_set(flags[me : me + 1], me + 1, pe)
        done = np.zeros(npes, int)
        while not done.all():
            found = wait(flags, ">=", range(1, npes + 1) if vector else 1, done)
            found = range(npes) if which == "all" else np.ravel(found)
            assert len(found)
            for k in found:
                assert (flags[k], done[k]) == (k + 1, 0)
                done[k] = 1


@pytest.mark.parametrize("npes", [2, 3, 8])
def test_a_fence_keeps_data_ahead_of_its_flag(me, npes, laps):
    data, flag, right = shmem.zeros(3000, int), shmem.zeros(1, int), (me + 1) % npes
    for lap in range(1, laps(200)):
        if me:
            shmem.wait_until(flag, "==", lap)
            assert (data == lap).all()
        shmem.put_nbi(data, sent := np.full(data.size, lap), right)
        shmem.fence()
        shmem.atomic_set(flag, lap, right)
        shmem.quiet()
        if not me:
            shmem.wait_until(flag, "==", lap)
            assert (data == sent).all()


@pytest.mark.parametrize("name", ["put_signal", "put_signal_nbi"])
def test_a_signal_proves_its_payload(me, npes, noise, name):
    signal, put_signal = shmem.new_signal(), getattr(shmem, name)
    assert shmem.signal_fetch(signal) == signal[0] == 0
    for step, dtype in enumerate("cbhilqBHILQfdgFDG", 1):
        x, sent = shmem.zeros(50, dtype), noise(dtype, 50, me)
        put_signal(x, sent, (me + 1) % npes, signal, step, shmem.SIGNAL_SET, size=40)
        shmem.quiet()
        assert shmem.signal_wait_until(signal, shmem.CMP_GE, step) == step
        assert np.array_equal(x[:40], noise(dtype, 50, (me - 1) % npes)[:40])
        assert np.array_equal(x[40:], np.zeros(10, dtype))
    shmem.del_signal(signal)


@pytest.mark.parametrize("npes", [1, 3, 8])
def test_signals_add_up_and_use_all_64_bits(me, npes, laps):
    signal, x = shmem.new_signal(), shmem.zeros(npes, int)
    count = laps(1000)
    for k in range(count):
        shmem.put_signal(x[me : me + 1], np.array([k]), 0, signal, 2, shmem.SIGNAL_ADD)
        shmem.signal_add(signal, 1, 0)
        shmem.fence()
    if me == 0:
        assert shmem.signal_wait_until(signal, "==", 3 * count * npes) == 3 * count * npes
        assert (x == count - 1).all()
    shmem.barrier_all()
    shmem.signal_set(signal, 2**64 - 1, (me + 1) % npes)
    assert shmem.signal_wait_until(signal, ">", 2**63) == shmem.signal_fetch(signal) == 2**64 - 1
    assert type(shmem.signal_fetch(signal)) is int
