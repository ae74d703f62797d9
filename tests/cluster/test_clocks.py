"""Lining up the times of hosts that began a run at different moments."""

import numpy as np

from pgaslab.lab.cluster.clocks import aligned
from pgaslab.records import Op
from pgaslab.telemetry.tables import EVENTS, PHASES, TOTALS, Trace


def one_barrier(pe, arrive, leave, op):
    phases, totals, none = np.zeros(1, PHASES), np.zeros(1, TOTALS), np.zeros((1, 2), int)
    phases[["pe", "line", "arrive", "leave"]] = pe, 7, arrive, leave
    totals[["pe", "line", "op"]] = pe, 7, op
    events = np.zeros(1, EVENTS)
    return Trace(1, False, True, leave, none, none, phases, events, totals, 0, 0, ("",), {}, {})


def test_a_host_that_seems_to_leave_a_barrier_early_began_late():
    first, late = aligned([one_barrier(0, 5, 5, Op.BARRIER_ALL), one_barrier(1, 1, 3, Op.SYNC_ALL)])
    assert first.phases[["start", "arrive", "leave"]].tolist() == [(0, 5, 5)]
    assert late.phases[["start", "arrive", "leave"]].tolist() == [(2, 3, 5)]
    assert (late.seconds, late.events["start"][0]) == (5, 2)


def test_only_whole_barriers_say_anything_of_the_clocks():
    parts = aligned([one_barrier(0, 5, 5, Op.QUIET), one_barrier(1, 1, 3, Op.QUIET)])
    assert [part.seconds for part in parts] == [5, 3]
