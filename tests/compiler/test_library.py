"""What compiled code can call, on every transport. These tests run on the PEs."""

import numpy as np
import pytest

from pgaslab import jit, shmem, upc

on_three = pytest.mark.parametrize("npes", [3])


@pytest.mark.slow
@on_three
@pytest.mark.slow
def test_the_library_gives_the_interpreters_answers(me, npes):
    right, left = (me + 1) % npes, (me - 1) % npes
    x, y, sums = (shmem.zeros(8, "i8") for _ in range(3))
    count, flag, real = shmem.zeros(2, "i4"), shmem.zeros(1, "i8"), shmem.zeros(1, "f4")
    total, lock, spread = upc.shared((), "i8"), upc.all_lock_alloc(), upc.shared(20, "f8", block=3)

    domain, tickets = upc.all_atomicdomain_alloc("i4"), upc.shared(3, "i4")

    @jit
    def work(got):
        upc.atomic_relaxed(domain, upc.SUB, tickets.ptr(1), 5)
        upc.atomic_strict(domain, upc.CSWAP, tickets.ptr(2), 0, 9)
        upc.atomic_relaxed(domain, upc.MAX, tickets.ptr(0), me)
        for i in range(8):
            shmem.p(x[i : i + 1], 10 * me + i, right)
        shmem.put(y[::2], np.arange(4) + me, right)
        shmem.p(real, me + 0.5, right)
        shmem.fence()
        shmem.atomic_set(flag, 1, right)
        shmem.wait_until(flag, shmem.CMP.EQ, 1)
        shmem.atomic_fetch_add(count[1:2], -2, pe=0)
        won = shmem.atomic_compare_swap(count[0:1], 0, me + 1, 0) == 0
        with lock:
            total.value += 100 + won
        spread[2 * me : 2 * me + 2] = np.full(2, me + 1.0)
        upc.notify()
        upc.wait()
        shmem.get(got, x, right)
        shmem.sum_reduce(sums, x)
        return shmem.g(count[1:2], 0), shmem.g(real, me), total.value, spread[:7]

    got = np.zeros(8, "i8")
    added, half, locked, part = work(got)
    assert (added, half, locked) == (-6, left + 0.5, 301)
    assert tickets[:].tolist() == [2, -15, 9]
    assert part.tolist() == [1, 1, 2, 2, 3, 3, 0]
    assert got.tolist() == [10 * me + i for i in range(8)]
    assert y.tolist() == [left, 0, left + 1, 0, left + 2, 0, left + 3, 0]
    assert sums.tolist() == [30 + 3 * i for i in range(8)]


@on_three
@pytest.mark.slow
def test_prefetching_and_coalescing_give_numpys_answers(me, npes):
    @jit
    def smooth(old, new, steps):
        n = len(old)
        for _ in range(steps):
            for i, j in upc.forall((range(1, n - 1), range(1, n - 1)), affinity=old):
                around = 0
                for d in range(-1, 2):
                    around += old[i + d, j] + old[i, j + d]
                new[j, i] = around % 1000
            upc.barrier()
            old, new = new, old

    start = np.arange(30 * 30).reshape(30, 30) ** 2 % 17
    expected = [start.copy(), np.zeros_like(start)]
    for _ in range(2):
        a = expected[0]
        around = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + 2 * a[1:-1, 1:-1]
        expected[1][1:-1, 1:-1] = around.T % 1000
        expected.reverse()
    for block, grid in [(("*", "*"), (1, 3)), (("*", "*"), (3, 1)), ((4, 1), (1, 3))]:
        old, new = (upc.shared((30, 30), "i8", block, grid=grid) for _ in range(2))
        if me == 0:
            old[...] = start
        upc.barrier()
        smooth(old, new, 2)
        assert (old[...] == expected[0]).all()
        upc.barrier()


@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [2])
@pytest.mark.parametrize("opt", [pytest.param(0, marks=pytest.mark.slow), 1])
def test_forall_deals_as_the_interpreter_does(me, npes, opt):
    def inner(a, seen):
        for k in upc.forall(3, affinity=a):
            seen.append(100 + k)

    compiled_inner = jit(inner, opt=opt)

    def loops(a, m):
        seen = [-1]
        for i in upc.forall(range(9, -9, -2), affinity=a):
            seen.append(i)
        for i in upc.forall(7):
            compiled_inner(a, seen)
            if i > 2:
                break
        else:
            seen.append(-2)
        for i, j in upc.forall((range(3), range(1, 5)), affinity=m):
            seen.append(10 * i + j)
        for i in upc.forall(range(4), affinity=lambda k: k // 3):
            seen.append(i)
        for i in upc.forall(range(2), 1):
            seen.append(i + a.owner(i) + upc.threadof(m.ptr(i)))
        return seen

    a, m = upc.shared(10, block=3), upc.shared((3, 5), block=(2, 2))
    compiled, compiled_inner = jit(loops, opt=opt), inner
    expected = loops(a, m)
    compiled_inner = jit(inner, opt=opt)
    assert compiled(a, m) == expected


@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [2])
def test_copies_and_views_keep_their_order(me, npes):
    @jit
    def tangle(a, b, x, places, twin):
        for i in range(1, len(a)):
            a[i] = a[i - 1]
        for i in range(len(a)):
            x[i] = a[i]
        mine, total = b.local, 0
        for i in range(90):
            mine[i // 2 + 1] = i
            total += b[i]
        for k, at in enumerate(places):
            shmem.p(twin[at : at + 1], k + 1, 1)
        return total

    a, b, x = upc.shared(50, "i8", "*"), upc.shared(100, "i8"), np.zeros(50, "i8")
    twin = shmem.zeros(4, "i8")
    if me == 0:
        a[0] = 3
        assert tangle(a, b, x, np.array([3, -4]), twin) == sum(range(1, 88, 2))
        assert x.tolist() == [3] * 50
    upc.barrier()
    assert twin.tolist() == [[0] * 4, [2, 0, 0, 1]][me]
