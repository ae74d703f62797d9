"""The collectives library, against its definitions."""

import functools
import itertools
import operator

import numpy as np
import pytest

from pgaslab import upc

INS = (upc.IN_NOSYNC, upc.IN_MYSYNC, upc.IN_ALLSYNC)
OUTS = (upc.OUT_NOSYNC, upc.OUT_MYSYNC, upc.OUT_ALLSYNC)


def test_each_collective_moves_the_right_pieces_under_any_flags(me, npes):
    plain = np.arange(npes * npes * 2).reshape(npes, npes, 2) + 1
    src, dst = (upc.shared(plain.shape, "i8", block=2 * npes) for _ in "sd")
    perm, last = upc.shared(npes, "i4"), npes - 1
    src.local[:], perm[me] = plain[me].ravel(), (me + 1) % npes
    gathered = np.zeros_like(plain)
    gathered[last] = plain[:, 0]
    for flags in (0, *map(operator.or_, INS, OUTS), upc.IN_NOSYNC, upc.OUT_NOSYNC):
        for call, arguments, where, expected in [
            (upc.all_broadcast, (dst, src[last]), np.s_[:, 0], plain[last, 0]),
            (upc.all_scatter, (dst, src[last]), np.s_[:, 0], plain[last]),
            (upc.all_gather, (dst[last], src), ..., gathered),
            (upc.all_gather_all, (dst, src), ..., plain[:, 0]),
            (upc.all_exchange, (dst, src), ..., plain.transpose(1, 0, 2)),
            (upc.all_permute, (dst, src, perm), np.s_[:, 0], np.roll(plain[:, 0], 1, axis=0)),
        ]:
            dst.local[:], whole = 0, np.zeros_like(plain)
            whole[where] = expected
            if flags & upc.IN_NOSYNC:
                upc.barrier()
            call(*arguments, 16, flags)
            if flags & upc.OUT_NOSYNC:
                upc.barrier()
            np.testing.assert_array_equal(dst[...], whole, call.__name__)
            upc.barrier()


@pytest.mark.parametrize("npes", [2])
def test_nosync_waits_for_nobody(me, npes):
    src, dst, done = upc.shared(1), upc.shared(2), upc.shared((), strict=True)
    while me == 1 and not done.value:
        pass
    upc.all_broadcast(dst, src, 8, upc.IN_NOSYNC | upc.OUT_NOSYNC)
    done.value = 1


OPERATORS = {
    "add": operator.add,
    "mult": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "logand": lambda a, b: bool(a and b),
    "logor": lambda a, b: bool(a or b),
    "min": min,
    "max": max,
}


def test_reductions_follow_index_order_from_any_phase(me, npes):
    rng, out = np.random.default_rng(npes), upc.shared(npes, "i8")
    for (name, function), block in zip(
        OPERATORS.items(), itertools.cycle([1, 4, 0, 3]), strict=False
    ):
        A, P = upc.shared(30, "i8", block), upc.shared(30, "i8", block)
        plain, first, count = (
            rng.integers(-2, 4, 30),
            int(rng.integers(10)),
            int(rng.integers(2, 20)),
        )
        A.local[:] = plain[A.owner(...) == me]
        op, taken = getattr(upc, name.upper()), plain[first : first + count].tolist()
        result = upc.all_reduce(out.ptr(-1), A.ptr(first), op, count, block)
        assert result == out[-1] == functools.reduce(function, taken), name
        assert upc.all_reduce(None, A, name) == functools.reduce(function, plain.tolist())
        upc.all_prefix_reduce(P.ptr(first), A.ptr(first), op, count)
        taken[0] = bool(taken[0]) if name.startswith("log") else taken[0]
        expected = [0] * first + list(itertools.accumulate(taken, function))
        assert P[:].tolist() == expected + [0] * (30 - len(expected)), name


def test_small_integers_and_booleans_add_up_as_in_numpy(me, npes):
    for dtype, block in zip(
        ["u1", "i1", "?", ">i2", "u4"], itertools.cycle([1, "*", 0]), strict=False
    ):
        plain = (np.arange(300) % 7 * 613_566_756).astype(dtype)
        A, P = upc.shared(300, dtype, block), upc.shared(300, plain.sum().dtype)
        A.local[:] = plain[A.owner(...) == me]
        total = upc.all_reduce(P.ptr(1), A)
        assert total == P[1] == plain.sum() and total.dtype == plain.sum().dtype
        assert upc.all_reduce(None, A.ptr(1), upc.MULT, 2) == plain[1:3].prod()
        assert upc.all_reduce(None, A, upc.MAX) == plain.max()
        assert dtype == "?" or upc.all_reduce(None, A, operator.add) == plain.sum()
        upc.all_prefix_reduce(P, A)
        np.testing.assert_array_equal(P[:], plain.cumsum(), strict=True)


def test_a_sum_that_dst_cannot_hold_is_refused_on_every_thread(me, npes):
    A = upc.shared(300, "u1")
    A.local[:] = 1
    for routine in (upc.all_reduce, upc.all_prefix_reduce):
        with pytest.raises(OverflowError, match=r"does not fit in dst.* give dst the dtype uint64"):
            routine(A, A)
    assert set(A) == {1}
    upc.all_prefix_reduce(A, A, nelems=255)
    assert A[:255].tolist() == list(range(1, 256))


def test_a_users_operator_need_not_commute(me, npes):
    def join(a, b):
        return a + b

    for block in (1, 2, (2, 1)):
        A = upc.shared((3, 3), "S9", block)
        if me == 0:
            A[...] = np.array(list("abcdefghi")).reshape(3, 3)
        assert upc.all_reduce(None, A, upc.NONCOMM_FUNC, func=join) == b"abcdefghi"
        assert upc.all_reduce(None, A, join, 4) == b"abcd"
        assert upc.all_reduce(None, A, upc.FUNC, func=max) == b"i"
        upc.all_prefix_reduce(A, A, join)
        assert A[...].ravel().tolist() == [b"abcdefghi"[: k + 1] for k in range(9)]


@pytest.mark.parametrize("npes", [3])
def test_bad_calls_are_refused_on_every_thread(me, npes):
    A, B = upc.shared(3), upc.shared(8)
    for error, match, call in [
        (IndexError, "dst needs 24 bytes on each thread", lambda: upc.all_gather_all(B, A, 8)),
        (IndexError, "src needs 24 bytes on one thread", lambda: upc.all_scatter(B, A, 8)),
        (ValueError, "must point to thread 0", lambda: upc.all_broadcast(B.ptr(1), A, 8)),
        (ValueError, "flags", lambda: upc.all_broadcast(B, A, 8, upc.IN_NOSYNC | upc.IN_MYSYNC)),
        (ValueError, "perm must have each", lambda: upc.all_permute(B, A, [0, 1, 1], 8)),
        (ValueError, "for float64; not XOR", lambda: upc.all_reduce(None, A, upc.XOR)),
        (TypeError, "func must be", lambda: upc.all_reduce(None, A, upc.FUNC)),
        (TypeError, "has no length", lambda: upc.all_reduce(None, A.ptr())),
        (IndexError, "past the end of A", lambda: upc.all_prefix_reduce(A, B)),
    ]:
        with pytest.raises(error, match=match):
            call()
