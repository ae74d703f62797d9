"""Atomics against Python's integers, alone and contended."""

import operator

import numpy as np
import pytest

from pgaslab import shmem

INTEGERS = "ilqILQ"
MEANING = {
    "set": lambda old, value: value,
    "inc": lambda old, value: old + 1,
    "add": operator.add,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def wrap(number, dtype):
    if np.dtype(dtype).kind == "f":
        return number
    limits = np.iinfo(dtype)
    return (number - limits.min) % (1 << limits.bits) + limits.min


def spellings(op, word, value, pe):
    """Every way to ask for `op`. Each is a pair: whether it fetches, and a call that does it."""
    operand = () if op == "inc" else (value,)
    value = None if op == "inc" else value
    fetching = "atomic_swap" if op == "set" else f"atomic_fetch_{op}"

    def later(function, *args):
        fetch = np.zeros((), word.dtype)
        assert function(fetch, word, *args, pe) is None
        shmem.quiet()
        return fetch.item()

    return [
        (False, lambda: getattr(shmem, f"atomic_{op}")(word, *operand, pe)),
        (False, lambda: shmem.atomic_op(word, value, op.upper(), pe)),
        (True, lambda: getattr(shmem, fetching)(word, *operand, pe, ctx=shmem.CTX_DEFAULT)),
        (True, lambda: shmem.atomic_fetch_op(word, value, shmem.AMO(op), pe)),
        (True, lambda: later(getattr(shmem, f"{fetching}_nbi"), *operand)),
        (True, lambda: later(shmem.atomic_fetch_op_nbi, value, op)),
    ]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("op", MEANING)
def test_each_atomic_changes_one_word_as_python_would(me, npes, noise, op):
    right = (me + 1) % npes
    for dtype in INTEGERS + "fd" * (op == "set"):
        x = shmem.array(start := noise(dtype, 3))
        model = start[1].item()
        for round_, value in enumerate(noise(dtype, 18, 1).tolist()):
            fetches, call = spellings(op, x[1:2], value, right)[round_ % 6]
            result = call()
            shmem.quiet()
            assert result == (model if fetches else None), (dtype, round_)
            assert not fetches or type(result) is type(model)
            model = wrap(MEANING[op](model, value), dtype)
            assert shmem.atomic_fetch(x[..., 1], right) == model, (dtype, round_)
        shmem.barrier_all()
        assert x.tolist() == [start[0], model, start[2]]


def test_compare_swap_stores_only_on_a_match(me, npes):
    right = (me + 1) % npes
    for dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        x, fetch = shmem.full((), high, dtype), np.zeros(1, dtype)
        assert shmem.atomic_compare_swap(x, high - 1, 5, right) == high
        assert shmem.atomic_compare_swap(x, high, low, right) == high
        for cond, old in [(1, low), (low, low), (low, 7)]:
            shmem.atomic_compare_swap_nbi(fetch, x, cond, 7, right)
            shmem.quiet()
            assert fetch[0] == old
        fetch[0] = 0
        shmem.atomic_fetch_nbi(fetch, x, right)
        shmem.quiet()
        assert fetch[0] == 7


def test_values_may_be_numpy_scalars_or_arrays_of_one(me):
    x, y = shmem.zeros(1, "i8"), shmem.zeros(1, "f4")
    for value in (True, np.int8(2), np.uint64(4), np.array(8), np.array([16])):
        shmem.atomic_add(x, value, me)
    shmem.quiet()
    assert shmem.atomic_fetch(x, me) == 31
    for value in (3, 0.5, np.float64(1.5), np.array(2.5), np.array([4.0], "f4"), np.int64(6)):
        shmem.atomic_set(y, value, me)
        shmem.quiet()
        assert shmem.atomic_fetch(y, me) == value


def test_fetch_reads_a_read_only_word(me):
    x = shmem.full(1, 4)
    x.flags.writeable = False
    assert shmem.atomic_fetch(x, 0) == 4


def gathered(values, npes):
    everyone = shmem.empty(len(values) * npes, int)
    shmem.fcollect(everyone, shmem.array(values, int))
    return everyone.tolist()


@pytest.mark.parametrize("npes", [1, 2, 3, 8])
def test_contended_atomics_lose_no_update(me, npes, laps):
    rounds = laps(40_000) // max(npes, 2)
    for dtype in "il":
        tickets, total, by_swap, token, bits = (shmem.zeros(1, dtype) for _ in range(5))
        drawn, caught = [], []
        for k in range(rounds):
            drawn.append(shmem.atomic_fetch_inc(tickets, 0))
            shmem.atomic_add(total, me + 1, npes - 1)
            caught.append(shmem.atomic_swap(token, me * rounds + k + 1, 0))
            assert (shmem.atomic_fetch_xor(bits, 1 << me, 0) >> me) & 1 == k % 2
            seen = 0
            while (found := shmem.atomic_compare_swap(by_swap, seen, seen + 1, 0)) != seen:
                seen = found
        shmem.barrier_all()
        assert sorted(gathered(drawn, npes)) == list(range(rounds * npes))
        passed_on = [*gathered(caught, npes), shmem.atomic_fetch(token, 0)]
        assert sorted(passed_on) == list(range(rounds * npes + 1))
        assert shmem.atomic_fetch(total, npes - 1) == rounds * npes * (npes + 1) // 2
        assert shmem.atomic_fetch(by_swap, 0) == rounds * npes
