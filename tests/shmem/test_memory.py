"""Allocation, freeing and reclaiming."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pgaslab
from pgaslab import shmem


def same(got, expected):
    assert type(got) is np.ndarray
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    assert got.size == 0 or got.strides == expected.strides
    assert_array_equal(got, expected)


def test_constructors_match_those_of_numpy(me):
    for shape in (5, (), (0,), (2, 3), [2, 1, 3], np.int8(4), np.array([3, 2]), np.array(2)):
        for dtype, order in [(float, "C"), ("i2", "F"), (complex, "F"), (bool, "C")]:
            same(shmem.zeros(shape, dtype, order), np.zeros(shape, dtype, order))
            same(shmem.new_array(shape, dtype, order), np.zeros(shape, dtype, order))
            same(shmem.ones(shape, dtype, order), np.ones(shape, dtype, order))
            same(shmem.full(shape, me, dtype, order), np.full(shape, me, dtype, order))
            (x := shmem.empty(shape, dtype, order))[...] = 1
            same(x, np.ones(shape, dtype, order))


def test_full_infers_broadcasts_and_casts(me):
    same(shmem.full(2, 1.5), np.full(2, 1.5))
    same(shmem.full(2, np.int8(3)), np.full(2, 3, "i1"))
    same(shmem.full((2, 3), [1, 2, 3]), np.full((2, 3), [1, 2, 3]))
    same(shmem.full(2, -1, dtype="B"), np.full(2, 255, "B"))
    same(shmem.full(2, 2.9, dtype="i"), np.full(2, 2, "i"))


def test_array_copies_as_numpy_does(me):
    cube = np.arange(24).reshape(2, 3, 4) + me
    for obj in (me, 1.5, [[me, 2], [3, 4]], [], cube, cube.T, cube.transpose(1, 0, 2), cube[::-1]):
        for order in "KACF":
            same(x := shmem.array(obj, order=order), np.array(obj, order=order))
            assert not np.shares_memory(x, cube)
    same(shmem.array([1, 2], "f4"), np.array([1, 2], "f4"))


def test_filling_ends_before_any_pe_goes_on(me, npes):
    for k in range(10):
        assert shmem.g(shmem.full(200_000, k + me)[-1:], npes - 1) == k + npes - 1
        x = shmem.ones(200_000, int)
        shmem.p(x[-1:], 7, (me + 1) % npes)
        shmem.barrier_all()
        assert x[-1] == 7


def test_raw_memory_is_bytes_that_arrays_can_view(me, npes):
    mem = shmem.alloc(6, 8)
    assert (type(mem), mem.nbytes, mem.itemsize, mem.readonly) == (memoryview, 48, 1, False)
    same(shmem.fromalloc(mem), np.zeros(6))
    same(x := shmem.fromalloc(mem, (4, 3), "i4", "F"), np.zeros((4, 3), "i4", "F"))
    shmem.barrier_all()
    shmem.put(x, np.full(12, -1, "i4"), (me + 1) % npes)
    shmem.barrier_all()
    assert bytes(mem) == b"\xff" * 48
    shmem.free(mem)
    nothing = shmem.alloc(0)
    assert len(nothing) == 0
    shmem.free(nothing)
    shmem.free(shmem.fromalloc(shmem.alloc(8, hints=shmem.MALLOC_ATOMICS_REMOTE, clear=False)))
    shmem.free(shmem.zeros(3).base)
    shmem.del_array(shmem.zeros((2, 2), hints=shmem.MALLOC_SIGNAL_REMOTE))


def test_alignment_holds_on_every_pe(me):
    for align in (8, 64, 4096, 1 << 16, 1 << 21):
        kept = shmem.zeros(3, "u1"), shmem.zeros(5, align=align, hints=shmem.MALLOC_SIGNAL_REMOTE)
        assert kept[1].ctypes.data % align == 0


def test_realloc_keeps_the_common_prefix(me, npes):
    x = shmem.array(np.arange(10) + me)
    for size in (100_000, 6, 7):
        x = shmem.realloc(x, size)
        assert (x.shape, x.dtype) == ((size,), int)
        assert x[:6].tolist() == list(range(me, me + 6))
        assert shmem.g(x[5:6], npes - 1) == npes + 4
    with pytest.raises(MemoryError):
        shmem.realloc(x, 1 << 50)
    assert shmem.g(x[5:6], npes - 1) == npes + 4
    mem = shmem.realloc(None, 3)
    mem[:] = b"abc"
    mem = shmem.realloc(mem, 5)
    assert (len(mem), bytes(mem[:3])) == (5, b"abc")


def test_too_much_is_a_memory_error_on_every_pe(me):
    for size in (1 << 40, 1 << 59, 1 << 70):
        with pytest.raises(MemoryError, match=r"\d"):
            shmem.zeros(size)
    assert shmem.ones(2).sum() == 2


def test_free_takes_only_a_whole_live_block(me):
    x = shmem.ones(8)
    for wrong in (np.ones(8), x[2:], x[:4], memoryview(b"12"), [1], None):
        with pytest.raises((TypeError, ValueError)):
            shmem.free(wrong)
    assert shmem.g(x[:1], 0) == 1
    shmem.free(x)
    with pytest.raises(KeyError):
        shmem.free(x)


@pytest.mark.parametrize("size", [4, 1 << 19])
def test_a_freed_array_never_touches_a_newer_one(me, npes, size):
    old = shmem.ones(size, int)
    neighbour = shmem.TEAM_SHARED.translate_pe((me + 1) % shmem.TEAM_SHARED.n_pes())
    stale = [old, old[1:], shmem.ptr(old, neighbour), np.asarray(memoryview(old))]
    shmem.free(old)
    del old
    while stale:
        # Only the last PE keeps a view, and each kind of view is in turn the only one left.
        view = stale.pop(0) if me == npes - 1 else stale.pop(0).copy()
        newer = [shmem.zeros(size, int) for _ in range(3)]
        view[:] = -1
        assert view.sum() == -view.size
        shmem.barrier_all()
        assert not any(x.any() for x in newer)


@pytest.mark.parametrize("npes", [2])
@pytest.mark.parametrize("keep", ["slice", "ptr", "memoryview"])
@pytest.mark.shared_memory
def test_one_view_on_one_pe_keeps_a_block_from_reuse(me, keep):
    x = shmem.full(1000, 7)
    views = {"slice": lambda a: a[5:], "ptr": lambda a: shmem.ptr(a, 0), "memoryview": memoryview}
    view = views[keep](x) if me else None
    del x
    gc.collect()
    newer = [shmem.full(1000, 1) for _ in range(3)]
    assert view is None or (np.asarray(view) == 7).all()
    assert all((x == 1).all() for x in newer)


@pytest.mark.parametrize("seed", [1, 2])
def test_blocks_stay_apart_and_symmetric_under_random_use(me, npes, seed, laps):
    rng, own = np.random.default_rng(seed), np.random.default_rng([seed, me])
    live, lingering, right = {}, [], (me + 1) % npes
    for step in range(1, laps(250)):
        action, mark = rng.random(), step % 200 + 1
        if action < 0.55 or not live:
            size, align = int(2 ** rng.uniform(0, 18)), rng.choice([None, None, 128, 4096])
            x = live[step] = shmem.zeros(size, "u1", align=align)
            assert not x.any()
            shmem.sync_all()
            shmem.put(x, np.full(size, mark, "u1"), right)
            shmem.barrier_all()
            continue
        x = live.pop(born := rng.choice(list(live)))
        assert (x == born % 200 + 1).all()
        if action < 0.8:
            shmem.free(x)
        # Each PE lets go of it at a time of its own.
        lingering = [*(old for old in lingering if own.random() < 0.7), x]
        x[:] = 255
    assert all((x == born % 200 + 1).all() for born, x in live.items())


@pytest.mark.alone
def test_a_small_heap_is_reused_without_end():
    churn = """
for k in range(60):
    x = shmem.zeros(3 << 20, "u1")
    assert not x.any()
    x[:] = 1
    if k % 3 == 0:
        shmem.free(x)
    elif k % 3 == 1:
        cycle = [x]
        cycle.append(cycle)
        del cycle
del x
pieces = [shmem.empty(1 << 18, "u1") for _ in range(28)]
del pieces
whole = shmem.ones(7 << 20, "u1")
for k in range(17_000):
    small = shmem.empty(1)
"""
    with pgaslab.Lab(2, heap="8M") as lab:
        lab.run(churn)
        with pytest.raises(pgaslab.PEError, match=r"(?s)MemoryError.*MiB") as failure:
            lab.run("shmem.zeros(2 << 20, 'u1')")
        assert failure.value.pes == [0, 1]
        assert lab.run("int(whole.sum())").values == [7 << 20] * 2
