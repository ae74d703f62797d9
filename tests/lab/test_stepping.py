import time

import pytest

from pgaslab import DeadlockError, PEError

COUNT = """
x = shmem.zeros(1, "i8")
for turn in (1, 2, 3):
    shmem.p(x, 10 * turn + me, (me + 1) % npes)
    {barrier}
"""


@pytest.mark.parametrize(
    "barrier",
    [
        "shmem.barrier_all()",
        "shmem.barrier_all(algorithm='tree')",
        "from pgaslab import upc; upc.notify(); upc.wait()",
    ],
)
def test_each_step_shows_the_heap_as_its_phase_left_it(labs, barrier):
    lab = labs(3)
    future = lab.submit(COUNT.format(barrier=barrier), step=True)
    seen, held = [], future.wait(60)
    while held:
        seen.append((future.barrier, lab.get("x").ravel().tolist()))
        held = future.step(60)
    assert seen == [(1, [12, 10, 11]), (2, [22, 20, 21]), (3, [32, 30, 31])]
    assert future.result(0).phases["phase"].max() == 3
    assert lab.run("shmem.barrier_all(); me").values == [0, 1, 2]


def test_time_spent_held_is_no_deadlock_no_timeout_and_no_part_of_the_run(labs):
    lab = labs(2)
    began = time.monotonic()
    future = lab.submit("y = shmem.zeros(1); shmem.barrier_all(); y[0]", step=True, timeout=2)
    assert future.wait(60)
    time.sleep(2.2)
    lab.put("y", 7, pe=1)
    future.resume()
    run = future.result(60)
    assert run.values == [0, 7]
    assert 0 < run.seconds < time.monotonic() - began - 2.2
    assert run.profile().groupby("pe")["seconds"].sum().tolist() == pytest.approx([run.seconds] * 2)


def test_a_held_lab_refuses_another_run_with_the_cure_and_can_be_cancelled(labs):
    lab = labs(2)
    future = lab.submit("shmem.barrier_all(); shmem.barrier_all()", step=True)
    assert future.wait(60)
    with pytest.raises(RuntimeError, match="%pgas continue"):
        lab.run("1")
    assert future.cancel()
    assert not future.step(60)
    assert lab.run("shmem.barrier_all(); 1").values == [1, 1]


@pytest.mark.parametrize(
    ("fault", "error"), [("1 / me", PEError), ("me and shmem.barrier_all()", DeadlockError)]
)
def test_a_fault_between_two_barriers_ends_a_stepped_run(labs, fault, error):
    future = labs(2).submit(f"shmem.barrier_all()\n{fault}", step=True)
    assert not future.step(60)
    assert isinstance(future.exception(0), error)
