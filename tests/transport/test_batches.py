"""Small operations between hosts travel in batches, and keep their promises."""

import os
import signal
import threading
import time
from unittest import mock

import numpy as np
import pytest

from pgaslab import shmem
from pgaslab.errors import PgasError
from pgaslab.host import machine
from pgaslab.transport import mpi
from tests.ranks import Ranks

slow = pytest.mark.slow


@pytest.fixture(
    scope="module",
    params=[
        ("local", [0, 1], "1"),
        pytest.param(("local", [0, 0, 1, 1], "0"), marks=slow),
        pytest.param(("hosts", [0, 1], "0"), marks=slow),
        pytest.param(("hosts", [0, 0, 1, 1], "1"), marks=slow),
    ],
    ids=lambda case: f"{case[0]}-{len(case[1])}-batch{case[2]}",
)
def job(request):
    where, places, setting = request.param
    hosts = request.getfixturevalue("hosts") if where == "hosts" else None
    # Open MPI gives the ranks on other hosts only the variables that it is told to.
    variables = {"PGASLAB_BATCH": setting, "OMPI_MCA_mca_base_env_list": "PGASLAB_BATCH;PYTHONPATH"}
    ranks = Ranks(hosts, places, env=variables)
    ranks.batches = setting == "1"
    yield ranks
    ranks.stop()


def far():
    return (shmem.my_pe() + shmem.n_pes() // 2) % shmem.n_pes()


def packets_sent():
    from pgaslab.runtime.pe import current

    return int(current().window.state["packets_sent"])


def count_packets():
    x = shmem.zeros(1, "i8")
    before = packets_sent()
    for _ in range(2000):
        shmem.atomic_inc(x, far())
    shmem.barrier_all()
    assert x[0] == 2000
    return packets_sent() - before


def test_a_stream_shares_packets_unless_batching_is_off(job):
    counts = job.run(count_packets)
    assert max(counts) < 1000 if job.batches else min(counts) >= 2000


def ping_pong(how):
    ball, serves = shmem.zeros(1, "i8"), shmem.my_pe() < far()
    hit = shmem.p if how == "put" else shmem.atomic_set
    for lap in range(1, 21):
        # Now and then, long enough for the progress threads to go to sleep.
        time.sleep(0.015 if lap % 10 == 0 else 0)
        if serves:
            hit(ball, lap, far())
        while ball[0] != lap:
            pass
        if not serves:
            hit(ball, lap, far())
    return int(ball[0])


@pytest.mark.parametrize("how", ["put", "atomic"])
def test_a_lone_update_arrives_while_both_ends_spin_on_a_plain_load(job, how):
    assert set(job.run(ping_pong, how)) == {20}


def overwrite_after_fences():
    """Lengths on both sides of the longest batched put, so that each way follows each."""
    x, flag = shmem.zeros(40_000, "i8"), shmem.zeros(1, "i8")
    expected, lengths = np.zeros_like(x), (1, 128, 129, 1024, 40_000)
    for lap, pair in enumerate([(a, b) for a in lengths for b in lengths], 1):
        sources = [np.full(length, 2 * lap + k) for k, length in enumerate(pair)]
        for source in sources:
            shmem.put_nbi(x, source, far())
            shmem.fence()
            expected[: len(source)] = source
        shmem.atomic_set(flag, lap, far())
        shmem.wait_until(flag, "==", lap)
        assert (x == expected).all(), pair
        shmem.barrier_all()


def test_a_fence_orders_batched_and_one_sided_updates(job):
    job.run(overwrite_after_fences)


def flood():
    """All at once and with no pause: more requests, and more answers, than may be in flight."""
    n, me, count = shmem.n_pes(), shmem.my_pe(), 20_000 if machine.batches() else 3000
    table, tickets = shmem.zeros(count, "i8"), shmem.zeros(1, "i8")
    places = np.random.default_rng(1).permutation(count)
    for k in places.tolist():
        shmem.p(table[k : k + 1], k + me, far())
    shmem.barrier_all()
    assert (table == np.arange(count) + far()).all()
    drawn, back = np.zeros(1000, "i8"), np.zeros((1000, 128), "i8")
    for k in range(1000):
        shmem.atomic_fetch_inc_nbi(drawn[k : k + 1], tickets, n - 1)
        shmem.get_nbi(back[k], table[k : k + 128], far())
    shmem.quiet()
    assert (back == np.arange(1000)[:, None] + np.arange(128) + me).all()
    return drawn


def test_no_request_or_answer_of_a_flood_is_lost_or_repeated(job):
    drawn = np.concatenate(job.run(flood))
    assert sorted(drawn) == list(range(len(drawn)))


def mix_atomics():
    """Adds, XORs and compare-and-swaps on one word, which MPI's own atomics may not be mixed on."""
    word, me = shmem.zeros(1, "i8"), shmem.my_pe()
    for _ in range(51):
        shmem.atomic_add(word, 1 << 8, 0)
        shmem.atomic_xor(word, 1 << me, 0)
        seen = shmem.atomic_fetch(word, 0)
        while (found := shmem.atomic_compare_swap(word, seen, seen + (1 << 32), 0)) != seen:
            seen = found
    shmem.barrier_all()
    return int(word[0])


def test_atomics_of_all_kinds_and_from_all_hosts_exclude_each_other(job):
    n = len(words := job.run(mix_atomics))
    assert words[0] == 51 * n * ((1 << 32) + (1 << 8)) + (1 << n) - 1


def wait_for_a_stopped_pe(op, size):
    x, own, pid = shmem.zeros(size, "i8"), np.ones(size, "i8"), shmem.full(1, os.getpid())
    if shmem.my_pe():
        return None
    other = int(shmem.g(pid, far()))
    waker = threading.Timer(0.5, os.kill, (other, signal.SIGCONT))
    os.kill(other, signal.SIGSTOP)
    waker.start()
    began = time.thread_time()
    shmem.put(x, own, far()) if op == "put" else shmem.get(own, x, far())
    shmem.quiet()
    spent = time.thread_time() - began
    waker.join()
    return spent


@slow
def test_with_more_pes_than_cores_a_wait_for_the_network_gives_up_its_core():
    cores = machine.cores()
    os.sched_setaffinity(0, {min(cores)})
    try:
        ranks = Ranks(None, [0, 1])
    finally:
        os.sched_setaffinity(0, cores)
    try:
        for op in ("put", "get"):
            for size in (1, 10_000):
                assert ranks.run(wait_for_a_stopped_pe, op, size)[0] < 0.1, (op, size)
    finally:
        ranks.stop()


def test_a_window_that_is_not_unified_is_refused(monkeypatch):
    library = mock.MagicMock(WIN_UNIFIED=2)
    library.Win.Create.return_value.model = 1
    monkeypatch.setattr(mpi, "load", lambda: library)
    with pytest.raises(PgasError, match="unified memory model"):
        mpi.Mpi(mock.MagicMock(), memoryview(bytearray(8)), True)


def test_the_setting_is_0_or_1(monkeypatch):
    monkeypatch.setenv("PGASLAB_BATCH", "off")
    with pytest.raises(ValueError, match="PGASLAB_BATCH must be 0 or 1, not 'off'"):
        machine.batches()
