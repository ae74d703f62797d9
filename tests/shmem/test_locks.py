"""Locks, between PEs and between the threads of a PE."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pgaslab import shmem


def increment(counter):
    """Not atomic: only a lock can make this safe."""
    value = shmem.g(counter, 0)
    if value % 8 == 0:
        time.sleep(0)
    shmem.put_nbi(counter, np.array([value + 1]), 0)


@pytest.mark.parametrize("npes", [1, 2, 3, 5, 8])
def test_a_contended_lock_admits_one_pe_at_a_time(me, npes, laps):
    lock, counter = shmem.new_lock(), shmem.zeros(1, int)
    for k in range(laps(400)):
        if k % 3 or shmem.test_lock(lock):
            shmem.set_lock(lock)
        increment(counter)
        shmem.clear_lock(lock)
    shmem.barrier_all()
    assert shmem.g(counter, 0) == laps(400) * npes
    shmem.del_lock(lock)


@pytest.mark.parametrize("npes", [3, 8])
def test_nested_locks_may_be_released_in_any_order(me, npes, laps):
    locks, counters = [shmem.Lock() for _ in range(4)], shmem.zeros(4, int)
    rng = np.random.default_rng(me)
    for _ in range(laps(100)):
        for lock in locks:
            assert lock.acquire() is True
        for k in rng.permutation(4):
            increment(counters[k : k + 1])
            locks[k].release()
    shmem.barrier_all()
    assert [shmem.g(counters[k : k + 1], 0) for k in range(4)] == [laps(100) * npes] * 4


def test_trying_a_lock_tells_whether_it_was_taken(me, npes):
    raw, lock = shmem.new_lock(), shmem.Lock()
    assert raw[0] == 0
    for holder in range(npes):
        if me == holder:
            assert shmem.test_lock(raw) is False
            assert lock.acquire(blocking=False) is True
        shmem.barrier_all()
        if me != holder:
            assert shmem.test_lock(raw) is True
            assert lock.acquire(blocking=False) is False
        shmem.barrier_all()
        if me == holder:
            shmem.clear_lock(raw)
            lock.release()
        shmem.barrier_all()


def test_a_with_block_releases_even_on_an_error(me):
    lock = shmem.Lock()
    with pytest.raises(ZeroDivisionError), lock as entered:
        raise ZeroDivisionError
    assert entered is None
    with lock:
        pass
    lock.destroy()
    lock.destroy()
    with pytest.raises(ValueError, match="destroy"):
        lock.acquire()


@pytest.mark.parametrize("npes", [5])
def test_a_lock_is_granted_in_order_of_arrival(me):
    lock, called, served = shmem.new_lock(), shmem.zeros(1, int), shmem.zeros(1, int)
    order = [3, 1, 4, 2, 0]
    if me == 0:
        shmem.set_lock(lock)
        for pe in order[:-1]:
            shmem.atomic_set(called, 1, pe)
            shmem.wait_until(called, "==", pe)
            # Nothing public shows a PE joining the queue, which is its very next step.
            time.sleep(0.25)
        shmem.clear_lock(lock)
    else:
        shmem.wait_until(called, "==", 1)
        shmem.atomic_set(called, me, 0)
    shmem.set_lock(lock)
    turn = shmem.atomic_fetch_inc(served, 0)
    shmem.clear_lock(lock)
    assert turn == order.index(me)


@pytest.mark.parametrize("npes", [1, 2, 3])
def test_threads_of_one_pe_may_call_at_once(me, npes):
    threads, rounds = 4, 150
    lock, guarded, total = shmem.Lock(), shmem.zeros(1, int), shmem.zeros(1, int)
    rows, right = shmem.zeros((threads, 20_000), int), (me + 1) % npes

    def work(thread):
        back = np.empty(rows.shape[1], int)
        with shmem.Ctx.create(shmem.CTX_PRIVATE) as ctx:
            for k in range(rounds):
                shmem.atomic_add(total, 1, 0, ctx)
                shmem.put(rows[thread], np.full(back.size, k + thread), right, ctx=ctx)
                ctx.quiet()
                shmem.get(back, rows[thread], right, ctx=ctx)
                assert (back == k + thread).all()
                with lock:
                    increment(guarded)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))
    shmem.barrier_all()
    assert shmem.g(total, 0) == shmem.g(guarded, 0) == threads * rounds * npes


@pytest.mark.parametrize("npes", [1, 2])
def test_a_waiting_thread_lets_the_others_run(me):
    flags = shmem.zeros(2, int)

    def answer():
        shmem.wait_until(flags[:1], "==", 1)
        time.sleep(0.3)
        shmem.atomic_set(flags[1:], 1, me)

    with ThreadPoolExecutor(1) as pool:
        answered = pool.submit(answer)
        shmem.barrier_all()
        shmem.atomic_set(flags[:1], 1, me)
        shmem.wait_until(flags[1:], "==", 1)
        answered.result()


@pytest.mark.parametrize("npes", [2, 3])
def test_threads_may_run_collectives_on_different_teams_at_once(me, npes):
    teams = [shmem.TEAM_WORLD.split_strided() for _ in range(3)]
    buffers = [shmem.zeros((2, size), int) for size in (1, 40, 5000)]

    def work(team, buffer):
        for k in range(100):
            buffer[1] = k + me
            shmem.sum_reduce(buffer[0], buffer[1], team=team)
            assert (buffer[0] == k * npes + sum(range(npes))).all()
            team.sync()

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, teams, buffers))
    for team in teams:
        team.destroy()
