"""What the MPI transport promises beyond the routines' results, which tests/shmem checks."""

import ctypes
import socket
import threading
import time
from functools import partial

import numpy as np
import pytest

from pgaslab import shmem
from pgaslab.host.placement import number_pes

MIB = 1 << 20
TWO_AND_TWO = [0, 0, 1, 1]


@pytest.fixture(params=["local", pytest.param("hosts", marks=pytest.mark.slow)])
def any_ranks(request, jobs):
    """`ranks`, first under a local mpiexec, for what does not depend on the link."""
    return partial(
        jobs.ranks, request.getfixturevalue("hosts") if request.param == "hosts" else None
    )


def crossing(hosts, job, function, *args):
    """Count the bytes that node1 (received, sent) during a call."""
    before = hosts.traffic("node1")
    job.run(function, *args)
    return tuple(np.subtract(hosts.traffic("node1"), before) / MIB)


def move(op, target):
    x, own = shmem.full(4 * MIB, shmem.my_pe(), "u1"), np.full(4 * MIB, 9, "u1")
    if shmem.my_pe() == 0:
        shmem.put(x, own, target) if op == "put" else shmem.get(own, x, target)
        assert (own == (9 if op == "put" else target)).all()
    shmem.barrier_all()
    assert (x == (9 if (op, shmem.my_pe()) == ("put", target) else shmem.my_pe())).all()


@pytest.mark.parametrize(
    ("op", "target", "expected"),
    [("put", 2, (0, 4)), ("get", 3, (4, 0)), ("put", 1, (0, 0)), ("get", 1, (0, 0))],
)
def test_data_crosses_the_link_only_for_another_host(hosts, ranks, op, target, expected):
    assert crossing(hosts, ranks(TWO_AND_TWO), move, op, target) == pytest.approx(expected, abs=0.5)


def collective(name):
    source, target = shmem.ones(4 * MIB, "u1"), shmem.zeros(16 * MIB, "u1")
    getattr(shmem, name)(target, source, *[0] * (name == "broadcast"))
    assert (target[: 4 * MIB] == (4 if name == "sum_reduce" else 1)).all()


@pytest.mark.parametrize(
    ("name", "expected"), [("broadcast", (0, 4)), ("sum_reduce", (4, 4)), ("fcollect", (8, 8))]
)
def test_a_collective_crosses_the_link_once_for_a_host(hosts, ranks, name, expected):
    assert crossing(hosts, ranks(TWO_AND_TWO), collective, name) == pytest.approx(expected, abs=0.9)


def whereabouts():
    x, shared = shmem.zeros(1), shmem.TEAM_SHARED
    mapped = [pe for pe in range(shmem.n_pes()) if shmem.ptr(x, pe) is not None]
    assert mapped == [shared.translate_pe(k) for k in range(shared.n_pes())]
    for size in (1, 50_000):
        y = shmem.full(size, shmem.my_pe())
        shmem.sum_reduce(y, y)
        assert (y == sum(range(shmem.n_pes()))).all()
    return socket.gethostname(), mapped


def test_the_shared_team_is_the_host_when_ranks_are_dealt_in_turn(any_ranks):
    job = any_ranks([0, 1, 0])
    assert job.run(whereabouts) == [("node1", [0, 2]), ("node2", [1]), ("node1", [0, 2])]
    job.stop()


def test_ranks_are_renumbered_only_if_a_host_would_be_no_team():
    assert number_pes("aabb") == number_pes("abab") == number_pes("abba") == [0, 1, 2, 3]
    assert number_pes("aabab") == [0, 1, 3, 2, 4]


def ignore(how):
    """PE 3 stays away from pgaslab until PE 0 has finished with its heap."""
    x = shmem.zeros(1, int)
    if shmem.my_pe() == 0:
        time.sleep(0.2)
        assert shmem.atomic_fetch_add(x, 5, 3) == 0 and shmem.g(x, 3) == 5
        shmem.p(x, -1, 3)
        shmem.quiet()
    if shmem.my_pe() == 3 and how == "holds the GIL":
        ctypes.PyDLL(None).sleep(3)
        assert x[0] == -1
    while shmem.my_pe() == 3 and x[0] != -1:
        time.sleep(0.01) if how == "sleeps" else None


@pytest.mark.sampled
@pytest.mark.parametrize("how", ["sleeps", "loops", "holds the GIL"])
def test_a_target_that_makes_no_call_does_not_stall_its_peers(any_ranks, how):
    any_ranks(TWO_AND_TWO).run(ignore, how)


def start_while_cut(folder):
    x, own, old = shmem.zeros(MIB, "u1"), np.ones(MIB, "u1"), np.zeros(1, int)
    count, back = shmem.full(1, 7), np.zeros(1, int)
    if shmem.my_pe() == 0:
        shmem.atomic_fetch(count, 2), shmem.g(x[:1], 2)
        (folder / "ready").touch()
        await_file(folder / "cut")
        shmem.put_nbi(x, own, 2)
        shmem.get_nbi(back, count, 2)
        shmem.atomic_fetch_nbi(old, count, 2)
        assert (old[0], back[0]) == (0, 0)
        (folder / "started").touch()
        shmem.quiet()
        assert (old[0], back[0]) == (7, 7)
    shmem.barrier_all()
    return int(x.sum())


def await_file(path):
    deadline = time.monotonic() + 30
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.01)


def test_non_blocking_calls_return_while_the_link_is_down(hosts, ranks, tmp_path):
    def cut_and_mend():
        await_file(tmp_path / "ready")
        hosts.cut("node2")
        (tmp_path / "cut").touch()
        await_file(tmp_path / "started")
        in_time.append((tmp_path / "started").exists())
        hosts.mend("node2")

    job, in_time, cutter = ranks(TWO_AND_TWO), [], threading.Thread(target=cut_and_mend)
    cutter.start()
    try:
        assert job.run(start_while_cut, tmp_path) == [0, 0, MIB, 0]
    finally:
        cutter.join()
    assert in_time == [True]


def two_threads():
    teams = [shmem.TEAM_WORLD.split_strided() for _ in range(2)]
    arrays, results = [shmem.zeros(size, int) for size in (1, 3000)], [[], []]

    def work(k):
        for lap in range(20):
            arrays[k][:] = lap + k
            shmem.sum_reduce(arrays[k], arrays[k], team=teams[k])
            results[k] += set(arrays[k].tolist())

    other = threading.Thread(target=work, args=[1])
    other.start()
    work(0)
    other.join()
    assert results == [[4 * (lap + k) for lap in range(20)] for k in range(2)]


def test_two_threads_may_run_collectives_on_two_teams(any_ranks):
    any_ranks(TWO_AND_TWO).run(two_threads)


def test_an_idle_job_does_not_burn_a_core(ranks):
    job = ranks(TWO_AND_TWO)
    job.run(move, "put", 2)
    before = job.run(time.process_time)
    time.sleep(1)
    assert max(np.subtract(job.run(time.process_time), before)) < 0.25


def everything():
    me, n = shmem.my_pe(), shmem.n_pes()
    lock, count, ring = shmem.Lock(), shmem.zeros(2, int), shmem.zeros(3000, int)
    with lock:
        shmem.p(count[:1], shmem.g(count[:1], 5) + 1, 5)
    shmem.atomic_add(count[1:], me, 5)
    shmem.put(ring, np.full(3000, me), (me + 5) % n)
    shmem.barrier_all()
    assert (ring == (me - 5) % n).all()
    assert me != 5 or count.tolist() == [n, sum(range(n))]
    # Four letters of this size do not fit in one message.
    for size in (126, 3000):
        source, target = shmem.full((n, size), me), shmem.zeros((n, size), int)
        for routine, part in ((shmem.fcollect, source[0]), (shmem.alltoall, source)):
            routine(target, part)
            assert (range(n) == target.T).all()
            target[:] = -1
        row, column = shmem.TEAM_WORLD.split_2d(3)
        shmem.sum_reduce(target[0], source[0], team=column)
        shmem.broadcast(target[1], source[0], row.n_pes() - 1, team=row)
        assert ([sum(range(me % 3, n, 3)), min(me // 3 * 3 + 2, n - 1)] == target[:2].T).all()
    return whereabouts()


@pytest.mark.timeout(300)
def test_sixteen_pes_on_four_hosts(ranks):
    # In no order that a team could have, so that the PEs must be numbered afresh.
    job = ranks([0, 1, 1, 2, 3, 0, 0, 2, 3, 3, 1, 2, 0, 3, 2, 1])
    expected = [(f"node{pe // 4 + 1}", [pe // 4 * 4 + k for k in range(4)]) for pe in range(16)]
    assert job.run(everything, timeout=250) == expected
    job.stop()
