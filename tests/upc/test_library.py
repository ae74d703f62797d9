"""Barriers, locks, copies, atomics and the software cache."""

import itertools
import time

import numpy as np
import pytest

import pgaslab
from pgaslab import shmem, upc


def test_notify_does_not_wait_and_wait_does(me, npes):
    A, through = upc.shared(npes, "i8"), upc.shared((), "i8", strict=True)
    # The others cannot notify until thread 0 has come back from doing so.
    while me and not through.value:
        pass
    A[(me + 1) % npes] = me + 1
    upc.notify(5 if me % 2 else None)
    if me == 0:
        through.value = 1
    upc.wait(5)
    assert sorted(A) == list(range(1, npes + 1))
    for turn in range(50):
        if (me + turn) % 2:
            upc.barrier(turn)
        else:
            upc.notify()
            upc.wait()


@pytest.mark.parametrize("npes", [2])
def test_notify_and_wait_must_alternate(me, npes):
    with pytest.raises(RuntimeError, match=r"must follow a upc.notify"):
        upc.wait()
    upc.notify()
    for call in (upc.notify, upc.barrier, shmem.barrier_all, upc.shared):
        with pytest.raises(RuntimeError, match=r"upc.wait\(\) must come first"):
            call()
    upc.wait()


@pytest.mark.parametrize("npes", [2])
@pytest.mark.parametrize("strict", [True, False])
def test_strict_accesses_and_fences_keep_stores_before_loads(me, npes, strict):
    flags = upc.shared((100, 2), "i8", strict=strict)
    seen = upc.shared((100, 2), "i8")
    for turn in range(100):
        upc.barrier()
        flags[turn, 1 - me] = 1
        if not strict:
            upc.fence()
        seen[turn, me] = flags[turn, me]
    upc.barrier()
    assert seen[:].any(axis=1).all()


def test_locks_exclude_wherever_they_live(me, npes):
    locks, counts = upc.shared(npes + 1, upc.POINTER), upc.shared(npes + 1, "i8")
    locks[me], common = upc.global_lock_alloc(), upc.all_lock_alloc()
    upc.barrier()
    for _, (k, lock) in itertools.product(range(10), enumerate([*list(locks)[:npes], common])):
        upc.lock(lock)
        count = counts[k]
        time.sleep(0)
        counts[k] = count + 1
        upc.unlock(lock)
    upc.barrier()
    assert set(counts) == {10 * npes}
    assert me or upc.lock_attempt(common) is True
    upc.barrier()
    assert upc.lock_attempt(common) is False
    if me:
        with pytest.raises(RuntimeError, match="not held"):
            upc.unlock(common)
    upc.all_lock_free(common)
    with pytest.raises(ValueError, match="freed"):
        upc.lock(common)


def test_a_lock_can_be_freed_while_it_is_held(me, npes):
    slot = upc.shared((), upc.POINTER)
    for turn in range(4):
        if me == 0:
            slot.value = upc.global_lock_alloc()
        upc.barrier()
        if me == npes - 1:
            upc.lock(slot.value)
            if turn % 2:
                upc.unlock(slot.value)
        upc.barrier()
        if me == 0:
            upc.lock_free(slot.value)


@pytest.mark.parametrize("npes", [1, 3])
@pytest.mark.parametrize("form", ["", "_nb", "_nbi"])
def test_copies_between_any_owners(me, npes, form):
    def call(name, *arguments):
        handle = getattr(upc, name + form)(*arguments)
        if form == "_nb":
            assert upc.sync_attempt(upc.COMPLETE_HANDLE)
            upc.sync(handle)
        elif form:
            upc.synci()

    A, B = upc.shared((npes, 6), "i8", block=6), upc.shared((npes, 6), "i8", block=6)
    for source, target in itertools.product(range(npes), repeat=2) if me == 0 else ():
        values, back = np.arange(4) + 10 * source + target, np.zeros(6, "i8")
        call("memset", B[target], 0xFF, 48)
        call("memput", A.ptr(source, 2), values)
        call("memcpy", B.ptr(target, 1), A.ptr(source, 2), 32)
        call("memget", back, B[target])
        assert back.tolist() == [-1, *values, -1] == B[target][:].tolist()


@pytest.mark.parametrize("npes", [2])
def test_a_copy_keeps_to_one_threads_memory(me, npes):
    A, out = upc.shared(7, "i4"), np.zeros(4, "i4")
    A.local[:] = range(me, 7, 2)
    upc.barrier()
    upc.memget(out, A.ptr(1), 12)
    assert out.tolist() == [1, 3, 5, 0]
    with pytest.raises(IndexError, match="thread 1 has 12 bytes of A"):
        upc.memput(A.ptr(1), out)
    with pytest.raises(ValueError, match="past the end of dst"):
        upc.memget(out[:1], A, 8)
    with pytest.raises(ValueError, match="dst is read-only"):
        upc.memget(bytes(4), A)
    with pytest.raises(TypeError, match="dst must be private"):
        upc.memget(A, A, 4)


@pytest.mark.parametrize("npes", [2])
@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8", "f4", "f8"])
def test_each_atomic_gives_the_old_value_and_leaves_the_new(me, npes, dtype):
    A, domain = upc.shared(2, dtype), upc.all_atomicdomain_alloc(dtype)
    steps = [("set", [12], 12), ("add", [5], 17), ("sub", [7], 10), ("mult", [3], 30)]
    steps += [
        ("inc", [], 31),
        ("dec", [], 30),
        ("min", [20], 20),
        ("max", [9], 20),
        ("get", [], 20),
    ]
    steps += [("cswap", [1, 2], 20), ("cswap", [20, 6], 6)]
    steps += [("and", [3], 2), ("or", [12], 14), ("xor", [5], 11)] * (dtype[0] != "f")
    old = 0
    for op, operands, new in steps:
        assert upc.atomic_strict(domain, getattr(upc, op.upper()), A.ptr(1 - me), *operands) == old
        assert A[1 - me] == (old := new), op
    upc.all_atomicdomain_free(domain)


def test_atomics_lose_no_update(me, npes):
    count, total, top = upc.shared((), "i8"), upc.shared((), "f8"), upc.shared((), upc.POINTER)
    A = upc.shared(200, block=3)
    if me == 0:
        top.value = A.ptr(0)
    integers, floats, pointers = (upc.all_atomicdomain_alloc(x.dtype) for x in (count, total, top))
    for _ in range(20):
        upc.atomic_relaxed(integers, upc.INC, count)
        upc.atomic_relaxed(floats, upc.ADD, total, 0.5)
        seen = upc.atomic_relaxed(pointers, upc.GET, top)
        while (old := upc.atomic_relaxed(pointers, upc.CSWAP, top, seen, seen + 1)) != seen:
            seen = old
    upc.barrier()
    assert (count.value, total.value, top.value - A.ptr(0)) == (20 * npes, 10 * npes, 20 * npes)


@pytest.mark.parametrize("npes", [1])
def test_a_domain_refuses_what_it_was_not_made_for(me, npes):
    s, domain = upc.shared((), "i8"), upc.all_atomicdomain_alloc("i8", upc.ADD | upc.GET)
    with pytest.raises(ValueError, match="one of ADD, GET in this domain; not SET"):
        upc.atomic_relaxed(domain, upc.SET, s, 1)
    with pytest.raises(TypeError, match="ADD takes 1 operand"):
        upc.atomic_relaxed(domain, upc.ADD, s)
    with pytest.raises(TypeError, match="domain is for int64"):
        upc.atomic_relaxed(domain, upc.GET, upc.shared((), "f8"))
    with pytest.raises(ValueError, match="for float64; not XOR"):
        upc.all_atomicdomain_alloc("f8", upc.XOR)
    assert upc.atomic_isfast("i8", upc.ADD, s) and not upc.atomic_isfast("f8", upc.ADD)


@pytest.mark.parametrize("npes", [2])
def test_the_cache_counts_hits_and_misses_by_variable(me, npes):
    A, B = upc.shared(128, "i8", block="*"), upc.shared(2, "i8")
    upc.cache(1024, line=64)
    try:
        for _ in range(2):
            list(A)
        B[1 - me]
        assert upc.cache_stats() == {"A": (120, 8), "B": (0, 1)}
        upc.cache(128, line=64)
        for _ in range(2):
            list(A)
    finally:
        upc.cache(None)
    list(A)
    assert upc.cache_stats() == {"A": (112, 16)}
    for options in ({"line": 100}, {"size": 100}, {"size": "big"}):
        with pytest.raises(ValueError, match=f"^{next(iter(options))}"):
            upc.cache(**options)


@pytest.mark.parametrize("npes", [2])
def test_the_cache_is_stale_only_until_the_next_synchronisation(me, npes):
    A, flag = upc.shared(16, "i8", block=0, owner=1), upc.shared((), strict=True)
    lock, shmem_lock = upc.all_lock_alloc(), shmem.Lock()
    word, signal = shmem.zeros(1, "i8"), shmem.new_signal()

    def locked(lock):
        with lock:
            pass

    def misses():
        A[3]
        return upc.cache_stats()["A"].misses

    collective = [upc.barrier, shmem.barrier_all, lambda: (upc.notify(), upc.wait())]
    collective += [shmem.sync_all, lambda: shmem.sum_reduce(word, word)]
    collective += [lambda: shmem.barrier_all(algorithm="tree"), lambda: upc.all_reduce(None, A)]
    alone = [upc.fence, lambda: locked(lock), lambda: locked(shmem_lock), lambda: flag.value]
    alone += [shmem.quiet, shmem.fence, shmem.CTX_DEFAULT.quiet, lambda: shmem.signal_fetch(signal)]
    alone += [lambda: shmem.test(word, "==", 0), lambda: shmem.wait_until(word, "==", 0)]
    alone += [lambda: shmem.atomic_fetch(word, 0), lambda: shmem.atomic_fetch_add(word, 0, 1)]
    upc.cache()
    try:
        for value, step in enumerate(collective + alone, 1):
            if me == 0:
                assert A[3] == value - 1
                before = misses()
                A[0] = value  # A relaxed write goes through the cache, and leaves it full.
                assert A[3] == value - 1 and misses() == before
            if me == 0 or step in collective:
                step()
            assert me or misses() == before + 1, value
            upc.barrier()
            if me == 1:
                A.local[3] = value
            upc.barrier()
        if me == 0:
            A[4], A[5:7] = 1, 2
            assert (A[4], A[5]) == (1, 2)
            A[4] = 3
            assert A[4] == 3
            upc.memset(A, 0, 128)
            assert A[4] == 0
    finally:
        upc.cache(None)


@pytest.mark.shared_memory
@pytest.mark.parametrize("npes", [2])
def test_the_cache_shows_a_threads_own_writes_by_any_route(me, npes):
    A, p = upc.shared(16, "u8", "*"), upc.all_alloc(2, 64).cast("u8") + 8
    word, signal = A.local[:1], shmem.new_signal()
    routes = [
        lambda value: shmem.put(word, np.full(1, value, "u8"), 1),
        lambda value: shmem.put(A.local[::2], [value] * 4, 1),
        lambda value: shmem.iput(word, [value], 1),
        lambda value: shmem.p(word, value, 1),
        lambda value: shmem.atomic_set(word, value, 1),
        lambda value: shmem.signal_set(word, value, 1),
        lambda value: shmem.put_signal(word, [value], 1, signal, 1, shmem.SIGNAL_SET),
        lambda value: upc.memput(A.ptr(8), np.uint64(value)),
        lambda value: shmem.ptr(word, 1).fill(value),
        lambda value: upc.cast(A.ptr(8)).fill(value),
    ]
    upc.cache()
    try:
        for value, write in enumerate(routes if me == 0 else (), 1):
            assert A[8] == value - 1
            write(value)
            assert A[8] == value
        for value in (1, 2) if me == 0 else ():
            upc.cast(p)[0] = value
            assert p[0] == value
    finally:
        upc.cache(None)
    upc.all_free(p - 8)


@pytest.fixture(scope="module")
def slow_network():
    with pgaslab.Lab(2, emulate="latency=20us,bandwidth=40kB/s") as lab:
        yield lab


@pytest.mark.parametrize("fenced", ["upc.lock(lock)", "upc.lock_attempt(lock)", "upc.wait()"])
def test_a_lock_and_a_wait_end_with_a_fence(slow_network, fenced):
    run = slow_network.run(f"""
        data, lock = upc.shared(256, "i8", block=0, owner=1), upc.all_lock_alloc()
        flag, domain = upc.shared((), "i8"), upc.all_atomicdomain_alloc("i8")
        upc.notify()
        if me == 0:
            upc.memput(data, np.full(256, 7))
            {fenced}
            upc.atomic_relaxed(domain, upc.SET, flag, 1)
            __import__("time").sleep(0.03)
        while not upc.atomic_strict(domain, upc.GET, flag):
            pass
        last = int(data[255])
        if me or "lock" in "{fenced}":
            upc.wait()
        upc.all_lock_free(lock)
        last
    """)
    assert run.values == [7, 7]


def test_a_small_integer_reads_as_a_python_int(me, npes):
    for dtype in ("u1", "i2", ">i4", "u4"):
        A = upc.shared(npes, dtype)
        A[me] = 100
        found = [A[me], A.ptr()[me], A[np.array(me)]]
        assert [(type(x), x * x * x) for x in found] == [(int, 10**6)] * 3


@pytest.mark.parametrize("npes", [1])
def test_ticks_measure_time(me, npes):
    start = upc.ticks_now()
    time.sleep(0.01)
    assert upc.TICK_MIN <= start <= upc.TICK_MAX
    assert upc.ticks_to_ns(upc.ticks_now() - start) >= 10_000_000


def test_each_operator_and_flag_is_offered_under_its_own_name():
    for kind in (type(upc.ADD), type(upc.IN_NOSYNC), type(upc.RDONLY)):
        for name, member in kind.__members__.items():
            assert getattr(upc, name) is member and name in upc.__all__
