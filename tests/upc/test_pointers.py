"""Pointers-to-shared, and the memory that one thread can allocate and free."""

import pickle

import numpy as np
import pytest

from pgaslab import shmem, upc


def place(p):
    return upc.threadof(p), upc.phaseof(p), upc.addrfield(p)


def test_arithmetic_walks_the_layout(me, npes):
    rng = np.random.default_rng(npes)
    for block in (0, 1, 3, 7, 50):
        A = upc.shared(41, "i4", block)
        threads = [i // block % npes if block else 0 for i in range(41)]
        A.local[:] = [i for i in range(41) if threads[i] == me]
        upc.barrier()
        for i, j in rng.integers(0, 41, (30, 2)).tolist():
            p, q = A.ptr(i), A.ptr(i) + (j - i)
            address = upc.addrfield(A) + 4 * threads[:j].count(threads[j])
            assert place(q) == (threads[j], j % block if block else 0, address)
            assert (q == A.ptr(j), q - p, q - (j - i) == p) == (True, j - i, True)
            assert (p < q, p <= q, p > q, p >= q) == (i < j, i <= j, i > j, i >= j)
            assert (q[0], p[j - i]) == (j, j)
            assert p[: j - i].tolist() == list(range(i, j))
            assert p[1 : j - i : 3].tolist() == list(range(i + 1, j, 3))
            for beyond in (41 - i, -i - 1, slice(42 - i), slice(-i - 1, 1)):
                with pytest.raises(IndexError, match="bytes of A"):
                    p[beyond]
        upc.barrier()


@pytest.mark.parametrize("npes", [3])
def test_a_cast_keeps_the_place_and_zeroes_the_phase(me, npes):
    A = upc.shared(24, "i8", block=4)
    if me == 0:
        A.ptr()[:24] = range(24)
    upc.barrier()
    p = A.ptr(6)
    assert [upc.phaseof(q) for q in (p, p.cast("f8"), p.cast("i4"), upc.resetphase(p))] == [
        2,
        2,
        0,
        0,
    ]
    assert upc.resetphase(p) == p == p.cast(block=2)
    assert p.cast(block=0)[:4].tolist() == [6, 7, 16, 17]
    assert p.cast(block=1)[:4].tolist() == [6, 10, 3, 7]
    with pytest.raises(ValueError, match="no number of elements"):
        upc.resetphase(p) - p
    with pytest.raises(TypeError, match="block size"):
        p - p.cast(block=1)
    if me == 1:
        assert upc.cast(p).tolist() == [6, 7, 16, 17, 18, 19]
        assert np.shares_memory(upc.cast(p), A.local)
    else:
        assert (upc.cast(p) is None) == (shmem.ptr(A.local, 1) is None)


@pytest.mark.parametrize("npes", [4])
def test_size_queries(me, npes):
    A = upc.shared(20, "f4", block=3)
    assert (upc.blocksizeof(A), upc.elemsizeof(A), upc.localsizeof(A)) == (3, 4, 24)
    assert [upc.affinitysize(80, 12, thread) for thread in range(4)] == [24, 24, 20, 12]
    assert [upc.affinitysize(80, 0, thread) for thread in range(4)] == [80, 0, 0, 0]
    assert upc.blocksizeof(upc.shared(10, block="*").ptr(5)) == 3
    assert place(upc.NULL) == (0, 0, 0) and not upc.NULL and A.ptr() != upc.NULL
    with pytest.raises(TypeError, match=r"write `A.ptr\(i\)`"):
        upc.threadof(A[3])


def test_a_linked_list_spans_the_threads(me, npes):
    node = np.dtype([("value", "i8"), ("next", upc.POINTER)])
    head, lock = upc.shared((), upc.POINTER), upc.all_lock_alloc()
    for k in range(3):
        p = upc.alloc(node.itemsize).cast(node)
        with lock:
            p[0] = (10 * me + k, head.value)
            head.value = p
    upc.barrier()
    found, p = [], head.value
    while p:
        found.append((upc.threadof(p), p["value"]))
        p = p["next"]
    assert sorted(found) == [(thread, 10 * thread + k) for thread in range(npes) for k in range(3)]
    upc.barrier()
    while me == npes - 1 and (p := head.value):
        head.value = p["next"]
        upc.free(p)


def test_a_stored_pointer_brings_its_type_phase_and_array(me, npes):
    slots, A = upc.shared(2, upc.POINTER), upc.shared(20, [("x", "i2"), ("y", "f4", 2)], block=3)
    if me == npes - 1:
        slots[:] = [A.ptr(7), None]
        A.ptr(9)["y"] = [1, 2]
    expected = place(A.ptr(7))
    del A
    upc.shared(1)
    p = slots[0]
    assert (place(p), p.block, slots[1]) == (expected, 3, upc.NULL)
    assert (p + 2)["y"].tolist() == [1, 2] and (p + 2).field("y")[1] == 2
    with pytest.raises(TypeError, match="holds a pointer"):
        slots[1] = 5
    with pytest.raises(ValueError, match="NULL"):
        slots[1][0]


def test_an_array_lives_as_long_as_live_memory_points_to_it(me, npes):
    def is_alive():
        # An allocation reclaims what it can. An unpickled pointer keeps nothing alive.
        upc.shared(1)
        try:
            alive = witness[0] == 7
        except ValueError:
            alive = False
        upc.barrier()
        return alive

    def new_array():
        A = upc.shared(npes, "i8")
        A.local[:] = 7
        return A, pickle.loads(pickle.dumps(A.ptr()))

    (A, witness), inner = new_array(), upc.shared(2, [("key", "i4"), ("to", upc.POINTER, 2)])
    outer, copied = upc.shared(1, upc.POINTER), upc.shared(1, upc.POINTER)
    if me == npes - 1:
        inner[1], outer[0] = (0, [inner.ptr(), A.ptr()]), inner.ptr()
        upc.memcpy(copied, outer, upc.POINTER.itemsize)
    del A, inner, outer
    assert is_alive()
    kept = copied[0] + 1 if me == 0 else None
    del copied
    assert is_alive()
    kept = kept and upc.cast(kept - 1)
    assert is_alive()
    del kept
    assert not is_alive()

    domain = upc.all_atomicdomain_alloc(upc.POINTER)
    for store in (
        lambda p, target: p.__setitem__(0, target),
        lambda p, target: p.__setitem__(slice(1), [target]),
        lambda p, target: upc.atomic_strict(domain, upc.SET, p, target),
    ):
        (A, witness), node = new_array(), upc.all_alloc(1, upc.POINTER.itemsize)
        if me == npes - 1:
            store(node.cast(upc.POINTER), A.ptr())
        del A
        assert is_alive()
        upc.all_free(node)
        again = upc.all_alloc(1, upc.POINTER.itemsize)
        assert again == node and not is_alive()
        upc.all_free(again)


def test_all_alloc_deals_blocks_out_and_gives_all_one_pointer(me, npes):
    p = upc.all_alloc(7, 16).cast("i8")
    assert [upc.threadof(p + i) for i in range(14)] == [i // 2 % npes for i in range(14)]
    for i in upc.forall(14, p):
        p[i] = i
    upc.barrier()
    assert p[:14].tolist() == list(range(14))
    upc.all_free(p)
    assert [upc.all_alloc(0, 8), upc.global_alloc(3, 0), upc.alloc(0)] == [upc.NULL] * 3
    with pytest.raises(MemoryError):
        upc.all_alloc(npes, 1 << 50)


def test_one_sided_allocations_never_overlap_nor_disturb_the_symmetric_heap(me, npes):
    before = shmem.zeros(8, "i8")
    rng, slots = np.random.default_rng(me), upc.shared((npes, 12), upc.POINTER, block=12)
    for turn in range(3):
        for k in range(12):
            count = 10 + int(rng.integers(50 * (me + 1)))
            p = [upc.alloc(8 * count), upc.global_alloc(count, 8), upc.local_alloc(count, 8)]
            for spare in p[: k % 3] + p[k % 3 + 1 :]:
                upc.free(spare)
            slots[me, k] = p = p[k % 3].cast("i8")
            p[:count] = [count] + [100 * me + k + turn] * (count - 1)
        after = shmem.zeros(8, "i8")
        shmem.put(after, [me] * 8, (me + 1) % npes)
        upc.barrier()
        assert not before.any() and set(after) == {(me - 1) % npes}
        other = (me + 1) % npes
        for k, p in enumerate(slots[other]):
            assert set(p[1 : p[0]]) == {100 * other + k + turn}
            assert upc.threadof(p) == (0 if k % 3 == 1 else other)
            upc.free(p)
        upc.barrier()


@pytest.mark.parametrize("npes", [2])
def test_freed_memory_is_used_again_and_refused_meanwhile(me, npes):
    upc.free(first := upc.alloc(3 << 20))
    with pytest.raises(ValueError, match="freed"):
        first[0]
    with pytest.raises(ValueError, match="freed already"):
        upc.free(first)
    again = upc.alloc(3 << 20)
    with pytest.raises(ValueError, match="middle"):
        upc.free(again + 1)
    assert again == first
    upc.free(again)
    upc.free(upc.NULL)
    A = upc.shared(4)
    p = A.ptr(1)
    with pytest.raises(ValueError, match="one thread cannot free"):
        upc.free(A)
    upc.all_free(A)
    for use in (lambda: A[0], lambda: A[:], lambda: A.local, lambda: p[0], lambda: upc.all_free(A)):
        with pytest.raises(ValueError, match="A has been freed"):
            use()
