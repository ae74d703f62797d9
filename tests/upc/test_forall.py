"""Each iteration of a forall runs once, on the thread that its affinity names."""

import contextlib
import itertools

import numpy as np
import pytest

from pgaslab import upc


def test_each_kind_of_affinity_picks_its_iterations(me, npes):
    rng, A = np.random.default_rng(npes), upc.shared(500, block=7)
    for _ in range(60):
        start, stop = rng.integers(-90, 90, 2).tolist()
        indices = range(start, stop, int(rng.integers(1, 40)) * (1 if start < stop else -1))
        for affinity, thread in [
            (None, lambda i: i),
            (np.int64(7), lambda i: 7),
            (A.ptr(100), lambda i: (100 + i) // 7),
            (lambda i: i * i, lambda i: i * i),
            (lambda i: A.ptr(2 * i + 200), lambda i: (2 * i + 200) // 7),
            ("continue", lambda i: me),
        ]:
            mine = [i for i in indices if thread(i) % npes == me]
            assert list(upc.forall(indices, affinity)) == mine
            assert list(upc.forall(indices, affinity, naive=True)) == mine
            assert list(upc.forall(list(indices), affinity)) == mine


@pytest.mark.parametrize("npes", [3])
def test_a_thread_never_looks_at_the_iterations_of_others(me, npes):
    # Testing each of these indices would take years.
    p = upc.all_alloc(3, 1).cast("u1", block=10**17)
    assert next(iter(upc.forall(range(10**18), p))) == me * 10**17
    assert next(iter(upc.forall(range(1, 10**18, 3 * 10**8 + 1), p))) // 10**17 == me
    assert list(upc.forall(range(0, 10**18, 3)) if me else []) == []
    upc.all_free(p)


def test_the_outermost_loop_with_an_affinity_controls(me, npes):
    def inner():
        return list(upc.forall(4))

    own = list(range(me, 4, npes))
    assert [inner() for _ in upc.forall(npes)] == [[0, 1, 2, 3]]
    assert [inner() for _ in upc.forall(2, "continue")] == [own, own]
    assert [inner() for _ in (i for i in upc.forall(npes))] == [[0, 1, 2, 3]]
    assert inner() == own


def test_the_nesting_state_resets_however_a_loop_is_left(me, npes):
    def by_return():
        for i in upc.forall(2 * npes):
            return i

    def by_break():
        for _ in loop:
            break

    def by_exception():
        with contextlib.suppress(ZeroDivisionError):
            for i in upc.forall(2 * npes):
                i / 0

    def by_exception_that_is_kept():
        with pytest.raises(ZeroDivisionError) as caught:
            [i / 0 for i in upc.forall(2 * npes)]
        return caught

    def by_dropping_out():
        next(started := iter(loop))
        return started

    loop = upc.forall(2 * npes)
    for leave in (by_return, by_break, by_exception, by_exception_that_is_kept, by_dropping_out):
        _kept = leave()
        assert list(upc.forall(npes)) == [me], leave


@pytest.mark.parametrize("npes", [2])
def test_a_forall_controls_only_its_own_body(me, npes):
    def inner(*_):
        return list(upc.forall(4))

    def handed_on():
        yield from upc.forall(4)

    own, every = [me, me + 2], [0, 1, 2, 3]
    for kept in (enumerate(upc.forall(6)), zip(upc.forall(6), every, strict=False), handed_on()):
        for _ in kept:
            assert inner() == every
            break
        assert inner() == own
        for _ in kept:
            try:
                raise KeyError
            except KeyError:
                assert inner() == every
            break
        assert [inner() for _ in range(2)] == [own, own]
    assert [inner() for _ in upc.forall(6)] == [every] * 3
    shared_by_two = iter(upc.forall(8))
    for _ in range(2):
        assert list(inner() for _ in itertools.islice(shared_by_two, 2)) == [every] * 2  # noqa: C400
    next(started := (i for i in upc.forall(4)))
    assert inner() == own and [inner() for _ in started] == [every]

    pairs = list(zip(own, own, strict=True))
    assert list(zip(upc.forall(4), upc.forall(4), strict=True)) == pairs
    assert [(i, j) for i, j in zip(handed_on(), handed_on(), strict=True)] == pairs
    assert list(map(inner, upc.forall(2))) == [every]
    assert list(upc.forall(4, lambda i: i + len(inner()) // 4)) == own
    assert list(upc.forall(2 * len(inner()))) == list(upc.forall(upc.forall(4), "continue")) == own
    for _ in zip(range(1), kept := iter(upc.forall(4)), strict=False):
        pass
    else:
        assert inner() == own

    def left_through_finally(kept):
        try:
            for _ in kept:
                return inner()
        finally:
            assert inner() == own

    assert left_through_finally(iter(upc.forall(4))) == every


@pytest.mark.parametrize("npes", [2])
def test_a_bad_affinity_is_refused_on_every_thread(me, npes):
    A = upc.shared(10)
    with pytest.raises(IndexError, match="index 10 is out of bounds for axis 0 of A"):
        upc.forall(11, A)
    for affinity in (A.local, 1.5, "cyclic"):
        with pytest.raises((TypeError, ValueError), match="affinity"):
            upc.forall(4, affinity)
    with pytest.raises(TypeError, match="several ranges"):
        upc.forall((range(2), range(2)))
