import numpy as np
import pytest

from pgaslab.records import MAX_FILES, MAX_TOTALS, RING_EVENTS, Op


def test_counts_are_exact_and_barriers_stay_when_the_ring_overflows(labs):
    puts = 20 * RING_EVENTS
    run = labs(2).run(
        f"""x = shmem.zeros(1, "i8"); one = np.ones(1, "i8")
shmem.barrier_all()
for _ in range({puts}): shmem.put(x, one, 1 - me)
"""
    )
    totals = run._trace.totals
    assert run.traffic.tolist() == [[0, 8 * puts], [8 * puts, 0]]
    assert run.dropped > 0
    assert len(run.events) + run.dropped == 2 * (puts + 1)
    assert totals[totals["op"] == Op.PUT][["line", "count"]].tolist() == [(3, puts)] * 2
    assert run.phases.line.tolist() == [2, 2, 0, 0]


@pytest.mark.slow
def test_totals_add_up_when_there_are_more_lines_than_rows(labs):
    lines = MAX_TOTALS + 100
    run = labs(1).run("x = shmem.zeros(1, 'i8')\n" + "shmem.atomic_inc(x, 0)\n" * lines)
    totals = run._trace.totals
    assert totals["count"][totals["op"] == Op.ATOMIC_ADD].sum() == lines
    assert run.events.line.tolist() == list(range(1, lines + 2))


def test_lines_keep_their_files_after_the_table_of_files_has_gone_round(labs):
    lab = labs(1)
    lab.run(f"for k in range({MAX_FILES + 5}): exec(compile('shmem.quiet()', f'f{{k}}', 'exec'))")
    trace = lab.run("exec(compile('\\nshmem.quiet()', 'f0', 'exec'))")._trace
    assert [(trace.files[e["file"]], e["line"]) for e in trace.events] == [("f0", 2)]


def test_a_strided_put_is_one_event_with_its_stride(labs):
    run = labs(1).run("m = shmem.zeros((6, 10)); shmem.put(m[1:5, 2:4], np.ones((4, 2)), 0)")
    event = run._trace.events[-1]
    assert event[["offset", "nbytes", "stride", "width"]].tolist() == (96, 64, 80, 16)


def test_phases_are_timed_by_the_wall_clock_and_nobody_leaves_early(labs):
    run = labs(3).run(
        """import time
began = time.perf_counter(); time.sleep(0.1 * me); slept = time.perf_counter() - began
for _ in range(2000): shmem.barrier_all()
slept"""
    )
    first = run.phases[run.phases.phase == 0]
    assert np.all(first.arrive - first.start >= np.array(run.values) * 0.999)
    by_phase = run.phases.groupby("phase")
    assert (by_phase.leave.min() >= by_phase.arrive.max()).all()
    assert len(by_phase) == 2001
