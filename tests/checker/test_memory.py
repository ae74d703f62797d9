"""What the detector holds at a run's end does not depend on how long the run was."""

import gc
import sys

import pytest

from pgaslab.checker import Checker

pytestmark = pytest.mark.sampled

LOOP = """
x, ready, taken = shmem.zeros(8), shmem.new_signal(), shmem.new_signal()
A, ctx, lock, other = upc.shared(npes), shmem.Ctx.create(), shmem.Lock(), 1 - me
spare = shmem.zeros(1)
# This put stays in flight, so that no barrier lets the detector start afresh.
shmem.p(spare, 1, other, ctx)
for k in range(1, {rounds}):
    {body}
"""
BODIES = {
    "barriers": "shmem.put(x, np.ones(8), other); shmem.barrier_all(); x.sum(); shmem.sync_all()",
    "split": "A[other] = k; upc.notify(); upc.wait(); A[me]; upc.notify(); upc.wait()",
    "signals": "shmem.put_signal(x, np.ones(8), other, ready, k, shmem.SIGNAL_SET); "
    "shmem.signal_wait_until(ready, '>=', k); x.sum(); shmem.sync_all()",
    "flags": "shmem.put(x, np.ones(8), other); shmem.fence(); shmem.signal_add(ready, 1, other); "
    "shmem.wait_until(ready, '>=', k); x.sum(); shmem.signal_add(taken, 1, other); "
    "shmem.wait_until(taken, '>=', k)",
    "locks": "with lock: shmem.put(x, np.ones(8), 0)",
}


@pytest.mark.parametrize("style", BODIES)
def test_memory_does_not_grow_with_the_rounds(labs, monkeypatch, style):
    kept, finish = [], Checker.finish
    monkeypatch.setattr(Checker, "finish", lambda *given: kept.append(given[0]) or finish(*given))

    def objects_held(rounds):
        run = labs(2).run(LOOP.format(rounds=rounds, body=BODIES[style]), check=True, trace=False)
        assert (run.findings, run.complete) == ([], True)
        gc.collect()
        before = sys.getallocatedblocks()
        del kept.pop()._detector
        return before - sys.getallocatedblocks()

    # A flag's history swings between about 64 and 400 updates, of a few objects each.
    assert 0 < objects_held(4000) < objects_held(300) + 5000
