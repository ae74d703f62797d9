"""The fast entry points and the full routines behind them are one call to the user."""

import pytest


@pytest.mark.parametrize("dtype", ["i8", "f8"])
def test_pes_that_spell_a_collective_differently_still_meet(labs, dtype):
    run = labs(3).run(
        f"""total, mine = shmem.zeros(1, "{dtype}"), shmem.full(1, me - 7, "{dtype}")
shmem.sum_reduce(total, mine) if me else shmem.reduce(total, mine, op="sum")
shmem.barrier_all() if me else shmem.barrier_all(algorithm="auto")
total.item()"""
    )
    assert run.values == [-18] * 3
    assert run.events[run.events.op == "reduce"].line.tolist() == [2] * 3
    assert run.phases.line.tolist() == [3] * 3 + [0] * 3
