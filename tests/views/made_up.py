"""Tables written by hand, for the sizes and corners that a real run is slow to reach."""

import numpy as np

from pgaslab.records import Op
from pgaslab.results.sweep import Sweep, Timing
from pgaslab.telemetry.tables import EVENTS, PHASES, TOTALS, Allocation, Sample, Trace, Variable
from pgaslab.views.source import recorded


def transfer(pe, peer, offset, nbytes, op=Op.PUT, stride=0, width=0):
    return (0.0, 1e-6, offset, nbytes, stride, width, 1, 0, 2, peer, pe, 0, op, *[0] * 6)


def lockstep(work):
    """The phases of PEs that work `work[phase][pe]` seconds, and all leave when the last comes."""
    work = np.asarray(work, float)
    leave = work.max(axis=1).cumsum()
    start = np.concatenate([[0], leave[:-1]])
    rows = np.zeros(work.shape, PHASES)
    rows["phase"], rows["pe"] = np.indices(work.shape)
    rows["start"], rows["leave"], rows["line"] = start[:, None], leave[:, None], 2
    rows["arrive"] = rows["start"] + work
    return rows.ravel()


def tables(n, copies=None, transfers=(), phases=None, step=1, name="x", **fields):
    """A finished run on `n` PEs, whose one array has `copies[pe]` on each."""
    events = np.array(list(transfers), EVENTS)
    totals = np.zeros(len(events), TOTALS)
    for column in ("pe", "peer", "op", "file", "line", "allocation", "nbytes"):
        totals[column] = events[column]
    totals["count"], totals["seconds"] = 1, events["end"] - events["start"]
    totals["size_class"] = [int(size).bit_length() for size in events["nbytes"]]
    traffic = np.zeros((n, n), np.int64)
    np.add.at(traffic, (events["pe"], events["peer"]), events["nbytes"])
    phases = lockstep([[1.0] * n]) if phases is None else phases
    allocations, samples = {}, {}
    if copies is not None:
        first = copies[0]
        array = Variable(name, 1, 4096, first.dtype, first.shape, first.strides)
        allocations[1] = Allocation(1, first.nbytes, array, None, True)
        samples[1] = Sample(step, np.stack([copy.ravel("K")[::step] for copy in copies]))
    trace = {
        "run": 1,
        "running": False,
        "traced": True,
        "seconds": float(np.nanmax(phases["leave"])),
        "traffic": traffic,
        "calls": traffic,
        "phases": phases,
        "events": events,
        "totals": totals,
        "dropped": 0,
        "dropped_phases": 0,
        "files": ("<cell 1>",),
        "allocations": allocations,
        "samples": samples,
    }
    return recorded(Trace(**{**trace, **fields}), {"<cell 1>": "%%spmd\nsecond_line()\n"})


def sweep_of(times, label="", **columns):
    """A finished sweep of delivered puts, with one sample for each size in `times`."""
    sweep = Sweep({"caveats": [], "caches": {"L2": 1 << 20}}, len(times), label)
    where = ("put", "auto", 0, 1, "delivered", "python")
    rows = [Timing(*where, n, t, n / t / 1e9, 0, 1, "pgaslab", 2) for n, t in times.items()]
    sweep._add([row._replace(**columns) for row in rows], len(rows))
    sweep.finished = True
    return sweep
