"""The causes that lie in how data moves: in small pieces, to one PE, or into one cache line.

They are found by counts and addresses, which are the same however busy the machine is.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.analysis.constructs import NAMES, Kind, is_kind, is_op
from pgaslab.analysis.latency import curve_of
from pgaslab.analysis.timeline import is_wait, number_rows
from pgaslab.analysis.wording import Advice, advice, name_places, name_variable, places_of, quoted
from pgaslab.records import READS, WRITES
from pgaslab.telemetry.tables import Place, Trace, name_pes
from pgaslab.units import format_duration, format_size

CACHE_LINE = 64
#: Fewer calls than this by one PE, or a smaller share of the run's work, is not worth a change.
MIN_CALLS = 200
MIN_SHARE = 0.002
_MIN_BATCH = 16
_COMPILED_SECONDS = 2e-9
#: Patterns are looked for in about this many events, which bounds the time and the memory.
_SAMPLE = 1 << 20


class Traffic:
    """A run's transfers: exact `totals`, each with its `cost`, and a sample of the `events`.

    `stretch` numbers the stretches of code between a PE's waits, for each event.
    """

    def __init__(self, trace: Trace, work: float) -> None:
        self.trace, self.curve, self.least = trace, curve_of(trace), MIN_SHARE * work
        totals = pd.DataFrame(trace.totals[is_op(trace.totals["op"], *READS, *WRITES)])
        # A transfer's recorded time leaves out the call that made it. A compiled one has neither.
        call = np.where(totals["seconds"] > 0, self.curve.latency, _COMPILED_SECONDS)
        self.totals = totals.assign(cost=totals["seconds"] + totals["count"] * call)
        events = _sample(trace.events, len(trace.traffic))
        stretch = np.cumsum(is_wait(events["op"]) | (np.diff(events["phase"], prepend=0) != 0))
        kept = is_op(events["op"], *READS, *WRITES)
        self.events, self.stretch = events[kept], stretch[kept]

    def cost(self, rows: pd.DataFrame) -> float:
        """What some totals cost the PE that they cost most."""
        return min(
            float(rows.groupby("pe")["cost"].sum().to_numpy().max(initial=0)), self.trace.seconds
        )

    def places(self, rows: pd.DataFrame) -> list[Place]:
        costs = rows.groupby(["file", "line"])["cost"].sum().nlargest(3)
        return places_of(self.trace, costs[costs >= costs.max() / 10].index)


def _sample(events: NDArray[Any], n: int) -> NDArray[Any]:
    """Take eight unbroken stretches of each PE's events."""
    if len(events) <= _SAMPLE:
        return events
    starts = np.linspace(0, len(events), 8 * n, endpoint=False).astype(int)
    return np.concatenate([events[start : start + _SAMPLE // (8 * n)] for start in starts])


def small_transfers(traffic: Traffic) -> Iterator[Advice]:
    """Find the lines that move a PE's data in many small pieces, with no wait between them."""
    totals, events, trace = traffic.totals, traffic.events, traffic.trace
    small = totals["nbytes"] < totals["count"] * traffic.curve.threshold
    plain = is_kind(totals["op"].to_numpy(), Kind.TRANSFER) & (totals["pe"] != totals["peer"])
    keys = ["op", "allocation", "file", "line"]
    candidates = totals[small & plain]
    costs = candidates.groupby(keys)["cost"].transform("sum")
    candidates = candidates[costs.rank(method="dense", ascending=False) <= 16]
    for _, rows in candidates.groupby(keys):
        counts = rows.groupby("pe")["count"].sum()
        if counts.max() < MIN_CALLS or (cost := traffic.cost(rows)) < traffic.least:
            continue
        op, allocation, file, line = rows[keys].iloc[0].tolist()
        here = np.flatnonzero((events["line"] == line) & (events["op"] == op))
        here = here[(events["allocation"][here] == allocation) & (events["file"][here] == file)]
        batch, cure = _batches(events[here], traffic.stretch[here], op, traffic.curve.threshold)
        if batch < _MIN_BATCH:
            continue
        name, places = name_variable(trace, allocation), places_of(trace, [(file, line)])
        pes = counts[counts >= counts.max() / 4].index.tolist()
        size = format_size(round(rows["nbytes"].sum() / counts.sum()))
        problem = (
            f"{name_pes(pes)} made {counts.sum():,} {NAMES[op]} calls of {size} on {quoted(name)}"
            f"{name_places(places)}, about {batch:,.0f} to a PE with no wait between them. "
            f"Anything under {format_size(traffic.curve.threshold)} costs much what one word does."
        )
        yield advice("small-transfers", cost * (1 - 1 / batch), pes, places, problem, cure, name)


def _batches(events: NDArray[Any], stretch: NDArray[Any], op: int, small: int) -> tuple[float, str]:
    """How many of one line's transfers could go as one, and how."""
    remote = events["pe"] != events["peer"]
    events, stretch = events[remote], stretch[remote]
    if not len(events):
        return 0, ""
    batch = number_rows(events["pe"], events["peer"], stretch)
    order = np.lexsort((events["offset"], batch))
    steps = np.diff(events["offset"][order])[np.diff(batch[order]) == 0]
    moves, verb = steps[steps > 0], "put" if op in WRITES else "get"
    count, batches = len(events), int(batch.max()) + 1
    if verb == "get":
        # To read one place over and over is to poll it.
        count = len(moves) + batches
    if not len(moves):
        cure = "Each overwrites the last: keep the value in a local variable, and put it once."
    elif np.mean(moves == np.median(events["nbytes"])) > 0.9:
        cure = f"They are adjacent: {verb} the whole slice in one call."
    elif np.mean(moves == np.median(moves)) > 0.9:
        cure = f"They are evenly spaced: {verb} a slice with a step, or use one i{verb}."
    elif verb == "get":
        cure = _for_scattered_gets(events, count / batches * small)
    else:
        cure = "Collect the values and their indices for each PE, and put them in one call."
    return count / batches, cure


def _for_scattered_gets(events: NDArray[Any], worth: float) -> str:
    """The cures for gets that together cost as much as one get of `worth` bytes.

    A trace cannot tell whether a get's address came from the one before, so both cases are named.
    """
    span = int((events["offset"] + events["nbytes"]).max() - events["offset"].min())
    whole = (
        "Get the whole range once and index the local copy, if there is room for it. Or, if"
        if span < worth
        else "That is too much to get whole. If"
    )
    return (
        f"They are scattered over {format_size(span)}. {whole} the places are known beforehand, "
        "start all the gets without blocking, and wait once. If each depends on the last, as in a "
        "search, send the question to the PE that has the data."
    )


def hot_spot(traffic: Traffic) -> Iterator[Advice]:
    """Find a PE whose memory most of the others' transfers go to."""
    trace, totals = traffic.trace, traffic.totals
    n = len(trace.traffic)
    remote = totals[(totals["pe"] != totals["peer"]) & (totals["peer"] >= 0)]
    if n < 3 or not len(remote):
        return
    # In units of one small transfer, and not in measured time, which a busy machine distorts.
    load = remote["count"] + remote["nbytes"] / traffic.curve.threshold
    by_peer = np.bincount(remote["peer"], load, n)
    peer = int(by_peer.argmax())
    rows, most = remote[remote["peer"] == peer], by_peer[peer]
    by_origin = np.bincount(rows["pe"], load[rows.index], n)
    origins = np.flatnonzero(by_origin >= by_origin.max() / 4).tolist()
    cost = traffic.cost(rows)
    # One bulk transfer from each PE is a gather, and there is no other way to do that.
    if most < 4 * (by_peer.sum() - most) / (n - 1) or len(origins) < 2 or cost < traffic.least:
        return
    if by_origin.max() < MIN_CALLS or rows["count"].sum() < _MIN_BATCH * len(origins):
        return
    name = name_variable(trace, rows.groupby("allocation")["cost"].sum().nlargest(1).index[0])
    places = traffic.places(rows)
    problem = (
        f"PE {peer} is a hot spot: it is the target of {most / by_peer.sum():.0%} of all remote "
        f"traffic, {rows['count'].sum():,} calls and {format_size(int(rows['nbytes'].sum()))} from "
        f"{name_pes(origins)}, chiefly on {quoted(name)}{name_places(places)}, "
        f"which took a PE up to {format_duration(cost)}."
    )
    cure = (
        "Spread that data over the PEs, or let each PE work on its own copy and use one "
        "broadcast or reduction."
    )
    yield advice("hot-spot", cost * (1 - 1 / n), [peer], places, problem, cure, name)


def false_sharing(traffic: Traffic) -> Iterator[Advice]:
    """Find cache lines in which several PEs keep writing, each to words of its own."""
    trace, events = traffic.trace, traffic.events
    brief = (events["nbytes"] < CACHE_LINE) & (events["width"] == 0)
    keys = ["allocation", "phase", "peer", "offset", "pe"]
    writes = events[is_op(events["op"], *WRITES) & brief]
    words = pd.DataFrame({key: writes[key] for key in keys}).groupby(keys, as_index=False).size()
    writers = words.groupby(keys[:-1])["pe"].transform("size")
    words = words[(writers == 1) & (words["size"] >= _MIN_BATCH)]
    # Allocations start on a cache line.
    lines = words.groupby([*(words[key] for key in keys[:3]), words["offset"] // CACHE_LINE])
    words = words[lines["pe"].transform("nunique") > 1]
    for _, shared in words.groupby("allocation"):
        allocation, pes = int(shared["allocation"].iloc[0]), shared["pe"].unique().tolist()
        ours = writes[writes["allocation"] == allocation]
        share = shared["size"].sum() / len(ours)
        rows = traffic.totals[traffic.totals["allocation"] == allocation]
        rows = rows[is_op(rows["op"].to_numpy(), *WRITES) & rows["pe"].isin(pes)]
        count, cost = round(share * rows["count"].sum()), share * traffic.cost(rows)
        if share < 0.25 or count < MIN_CALLS * 2 or cost < traffic.least:
            continue
        name, places = name_variable(trace, allocation), traffic.places(rows)
        apart = CACHE_LINE // max(int(np.median(ours["nbytes"])), 1)
        problem = (
            f"{name_pes(pes)} wrote {count:,} times to different words in the same cache lines of "
            f"{quoted(name)} on {name_pes(shared['peer'].tolist())}{name_places(places)}. "
            "Each write takes the whole line from the other cores: this is false sharing."
        )
        cure = (
            f"Keep the PEs' words {CACHE_LINE} bytes ({apart} elements) apart, or work on a local "
            "variable and write it once."
        )
        yield advice("false-sharing", cost, pes, places, problem, cure, name)
