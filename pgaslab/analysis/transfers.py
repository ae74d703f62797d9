"""The causes that lie in how data moves: in small pieces, again and again, to one PE, or into one
cache line. They are found by counts and addresses, which are the same however busy the machine is.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.analysis.constructs import KINDS, NAMES, Kind, is_kind, is_op
from pgaslab.analysis.latency import across_network
from pgaslab.analysis.loops import only_transfers
from pgaslab.analysis.timeline import latest, number_rows
from pgaslab.analysis.traffic import MIN_CALLS, SITE, Traffic
from pgaslab.analysis.wording import Advice, advice, name_places, name_variable, quoted
from pgaslab.records import WRITES
from pgaslab.telemetry.tables import name_pes
from pgaslab.units import format_duration, format_size

CACHE_LINE = 64
_MIN_BATCH = 16
#: A cause that is told by few calls, or by calls of any size, must cost this many seconds.
_MIN_SECONDS = 0.002


class _Site:
    """One line's remote calls of one kind on one variable: their totals, and their events."""

    def __init__(self, traffic: Traffic, rows: pd.DataFrame) -> None:
        self.rows, self.cost, self.places = rows, traffic.cost(rows), traffic.places(rows)
        self.op, allocation, file, line = rows[SITE].iloc[0].tolist()
        self.name, self.allocation = name_variable(traffic.trace, allocation), allocation
        block = traffic.trace.allocations.get(allocation)
        self.is_shared = block is not None and block.array.layout is not None
        self.room = block.nbytes if block else np.inf
        self.counts = rows.groupby("pe")["count"].sum()
        self.pes = self.counts[self.counts >= self.counts.max() / 4].index.tolist()
        self.size = max(round(rows["nbytes"].sum() / self.counts.sum()), 1)
        events = traffic.events
        here = np.flatnonzero((events["line"] == line) & (events["op"] == self.op))
        events = events[here]
        keep = (events["allocation"] == allocation) & (events["file"] == file)
        keep &= events["pe"] != events["peer"]
        self.events = events[keep]
        #: Numbers the sets of events that go from one PE to one other with no wait between them.
        self.batch = number_rows(self.events["peer"], traffic.stretch[here[keep]])
        #: How many calls each event stands for. A compiled loop has one event for all of its own.
        self.calls = np.ones(len(self.events))
        self.compiled = bool(self.events["nbytes"].max(initial=0) >> rows["size_class"].max())
        if self.compiled:
            self.calls = np.maximum(self.events["nbytes"] / self.size, 1)

    def usual_cost(self, call: float) -> float:
        """The cost if every call took the median time, which a busy machine hardly moves."""
        usual = np.median((self.events["end"] - self.events["start"]) / self.calls)
        return float(self.counts.max() * (usual + (0 if self.compiled else call)))


def wasteful_lines(traffic: Traffic, texts: Mapping[str, str]) -> Iterator[Advice]:
    """Find the lines whose transfers could be far fewer."""
    remote = traffic.remote
    plain = remote[is_kind(remote["op"].to_numpy(), Kind.TRANSFER) | (remote["completion"] > 0)]
    costs = plain.groupby(SITE)["cost"].transform("sum")
    for _, rows in plain[costs.rank(method="dense", ascending=False) <= 16].groupby(SITE):
        if rows["count"].sum() < _MIN_BATCH or traffic.cost(rows) < traffic.least:
            continue
        site = _Site(traffic, rows)
        if not len(site.events):
            continue
        if KINDS[site.op] is Kind.ATOMIC:
            found = _completed_singly(traffic, site)
        else:
            found = _small(traffic, site, texts) or _repeated(traffic, site)
        if found:
            yield found


def untraced(traffic: Traffic) -> Iterator[Advice]:
    """Find many small transfers over a network from the counters, which know no line or kind."""
    trace, link, phases = traffic.trace, traffic.link, traffic.trace.phases
    far = across_network(trace)
    calls, nbytes = (trace.calls * far).sum(axis=1), (trace.traffic * far).sum(axis=1)
    busy = np.nan_to_num(phases["arrive"] - phases["start"] - phases["blocked"])
    busy = np.bincount(phases["pe"], busy, len(calls))
    # A PE that had no time to wait for each transfer had several in flight.
    cost = calls * np.where(calls * link.latency <= busy, link.latency, link.call)
    many = np.maximum(MIN_CALLS, _MIN_BATCH * np.bincount(phases["pe"], minlength=len(calls)))
    pes = np.flatnonzero((calls >= many) & (nbytes < calls * link.threshold) & (cost >= busy / 10))
    if trace.traced or not len(pes) or (most := cost[pes].max()) < traffic.least:
        return
    count = calls[pes].sum()
    problem = (
        f"{name_pes(pes.tolist())} made {count:,} transfers over the network, of "
        f"{format_size(max(round(nbytes[pes].sum() / count), 1))} on average. They may have taken "
        f"{format_duration(most)}: the run was not traced, so they were only counted."
    )
    cure = "Run it traced, to find the line, and send them as a few large ones."
    yield advice("small-transfers", most, pes, [], problem, cure)


def _completed_singly(traffic: Traffic, site: _Site) -> Advice | None:
    """Atomics cannot go as one, but they can be in flight together."""
    completion, batch = traffic.cost(site.rows, "completion"), site.calls.sum()
    batch /= site.batch.max() + 1
    if completion < max(site.cost / 2, 5 * _MIN_SECONDS) or batch < _MIN_BATCH:
        return None
    problem = (
        f"{name_pes(site.pes)} made {site.counts.sum():,} {NAMES[site.op]} calls on "
        f"{quoted(site.name)}{name_places(site.places)}, and the quiets and fences after them took "
        f"{format_duration(completion)}."
    )
    cure = "Let them travel together: one quiet or fence after the loop completes them all."
    saving = completion * (1 - 1 / batch)
    return advice("small-transfers", saving, site.pes, site.places, problem, cure, site.name)


def _small(traffic: Traffic, site: _Site, texts: Mapping[str, str]) -> Advice | None:
    """Many small pieces that could go as one."""
    link, batches = traffic.link, int(site.batch.max()) + 1
    # On one host, a compiled access takes no longer than its share of a bulk transfer.
    slow = traffic.cost(site.rows, "completion") + site.usual_cost(link.call) * site.compiled
    if site.size >= link.threshold or (site.compiled and slow < _MIN_SECONDS):
        return None
    calls, is_put = site.calls.sum(), site.op in WRITES
    pieces = calls if is_put else _distinct(site)
    if site.counts.max() < MIN_CALLS and site.usual_cost(link.call) + slow < 5 * _MIN_SECONDS:
        return None
    if pieces < _MIN_BATCH * batches:
        return None
    problem = (
        f"{name_pes(site.pes)} made {site.counts.sum():,} {NAMES[site.op]} calls of "
        f"{format_size(site.size)} on {quoted(site.name)}{name_places(site.places)}, about "
        f"{calls / batches:,.0f} to a PE with no barrier, lock or flag between them. "
        f"Anything under {format_size(link.threshold)} costs much what one word does."
    )
    cure = _batching(site, calls / batches * link.threshold)
    if pieces <= calls / 2:
        cure += " The same elements are read again and again, so do that once, before the loop."
    if (completion := traffic.cost(site.rows, "completion")) > site.cost / 4:
        problem += f" The quiets and fences after them took {format_duration(completion)}."
        cure += " One quiet or fence after the loop then completes them all."
    sending = traffic.cost(site.rows.assign(cost=site.rows["nbytes"] * link.byte_seconds))
    cost = min(site.cost + _looping(traffic, site, texts), traffic.trace.seconds)
    saving = max(cost * (1 - batches / calls) - sending * pieces / calls, 0)
    if saving < traffic.least:
        return None
    return advice("small-transfers", saving, site.pes, site.places, problem, cure, site.name)


def _looping(traffic: Traffic, site: _Site, texts: Mapping[str, str]) -> float:
    """Python's time between the calls, beyond the calls' own cost, if the loop goes with them."""
    events, remote = site.events, traffic.remote
    file, line = events[["file", "line"]][0].tolist()
    # Another transfer on the line would lie between these, and stay.
    alone = ((remote["file"] == file) & (remote["line"] == line)).sum() == len(site.rows)
    text = texts.get(traffic.trace.files[file], "")
    if site.compiled or not alone or not only_transfers(text, line):
        return 0.0
    gaps = (events["start"][1:] - events["end"][:-1])[np.diff(events["pe"]) == 0]
    # The median leaves out the work of any loop round this one, and time with no core.
    return float(site.counts.max() * max(np.median(gaps) - traffic.link.call, 0))


def _distinct(site: _Site) -> float:
    """How many of the calls went to a place that their batch had not been to."""
    events = site.events
    if not site.compiled:
        return float(number_rows(site.batch, events["offset"], events["nbytes"]).max() + 1)
    room = max(site.room / site.size, 1)
    return float(np.minimum(np.bincount(site.batch, site.calls), room).sum())


def _repeated(traffic: Traffic, site: _Site) -> Advice | None:
    """Reads of what the PE has read before, and has no reason to think changed."""
    if site.op in WRITES or site.usual_cost(traffic.link.call) < _MIN_SECONDS:
        return None
    share = 1 - _distinct(site) / site.calls.sum()
    if share < 0.75 or _is_written_meanwhile(traffic, site):
        return None
    name = quoted(site.name)
    problem = (
        f"{name_pes(site.pes)} read {name} from {name_pes(site.rows['peer'].tolist())} "
        f"{site.counts.sum():,} times{name_places(site.places)}, {format_size(site.size)} each. "
        f"{int(100 * share)}% of those fetched what the PE had already fetched since its last "
        "barrier, lock or flag."
    )
    # A trace does not have the owner's plain stores, so the loop may yet be polling.
    cure = (
        "Read it once before the loop, into a local variable. If the loop is waiting for it to "
        "change, have the writer put it to this PE, and use wait_until."
    )
    cost = site.cost * share
    return advice("repeated-reads", cost, site.pes, site.places, problem, cure, site.name)


def _is_written_meanwhile(traffic: Traffic, site: _Site) -> bool:
    """Tell whether some PE writes to the places that a line reads, between its reads."""
    writes = traffic.events[traffic.events["allocation"] == site.allocation]
    writes = writes[is_op(writes["op"], *WRITES)]
    same = number_rows(site.batch, site.events["offset"])
    reads = site.events[np.unique(same, return_index=True)[1]]
    np.maximum.at(reads["end"], same, site.events["end"])
    alike = (writes["nbytes"] == site.size) & (site.events["nbytes"] == site.size).all()
    exact = latest(writes[alike], reads, ["peer", "offset"], ["peer", "offset"])
    return bool(((exact >= 0) | (latest(writes[~alike], reads, ["peer"], ["peer"]) >= 0)).any())


def _batching(site: _Site, worth: float) -> str:
    """How one line's transfers could go as one. Together they cost as much as `worth` bytes."""
    events, verb = site.events, "put" if site.op in WRITES else "get"
    if site.compiled:
        return (
            f"The loop is compiled: let it work on a local array, and {verb} the elements in one "
            f"call {'after' if verb == 'put' else 'before'} it, by a slice"
            + (" or an index array." if site.is_shared else ".")
        )
    order = np.lexsort((events["offset"], site.batch))
    steps = np.diff(events["offset"][order])[np.diff(site.batch[order]) == 0]
    moves = steps[steps > 0]
    if not len(moves):
        return "Each overwrites the last: keep the value in a local variable, and put it once."
    if np.mean(moves == np.median(events["nbytes"])) > 0.9:
        return f"They are adjacent: {verb} the whole slice in one call."
    if np.mean(moves == np.median(moves)) > 0.9:
        return f"They are evenly spaced: {verb} a slice with a step, or use one i{verb}."
    if verb == "get":
        return _for_scattered_gets(events, worth, site.is_shared)
    if site.is_shared:
        return "Collect the values and their indices, and assign them with one index array."
    return "Collect the values and their indices for each PE, and put them in one call."


def _for_scattered_gets(events: NDArray[Any], worth: float, is_shared: bool) -> str:
    """The cures for gets that together cost as much as one get of `worth` bytes.

    A trace cannot tell whether a get's address came from the one before, so both cases are named.
    """
    span = int((events["offset"] + events["nbytes"]).max() - events["offset"].min())
    whole = (
        "Get the whole range once and index the local copy, if there is room for it. Or, if"
        if span < worth
        else "That is too much to get whole. If"
    )
    together = "start all the gets without blocking, and wait once"
    if is_shared:
        together = "read them all with one index array"
    return (
        f"They are scattered over {format_size(span)}. {whole} the places are known beforehand, "
        f"{together}. If each depends on the last, as in a search, send the question to the PE "
        "that has the data."
    )


def hot_spot(traffic: Traffic) -> Iterator[Advice]:
    """Find a PE whose memory most of the others' transfers go to."""
    trace, remote, n = traffic.trace, traffic.remote, len(traffic.trace.traffic)
    # Of two PEs, either is the other's only target. Only a counter that both use is a hot spot.
    if n == 2:
        atomics = traffic.totals[is_kind(traffic.totals["op"].to_numpy(), Kind.ATOMIC)]
        both = atomics.groupby(["allocation", "peer"])["pe"].transform("nunique") == 2
        remote = remote[remote.index.isin(atomics.index[both])]
    if not len(remote):
        return
    # In units of one small transfer, and not in measured time, which a busy machine distorts.
    load = remote["count"] + remote["nbytes"] / traffic.link.threshold
    by_peer = np.bincount(remote["peer"], load, n)
    peer = int(by_peer.argmax())
    rows, most = remote[remote["peer"] == peer], by_peer[peer]
    by_origin = np.bincount(rows["pe"], load[rows.index], n)
    origins = np.flatnonzero(by_origin >= by_origin.max() / 4).tolist()
    cost = traffic.cost(rows)
    # One bulk transfer from each PE is a gather, and there is no other way to do that.
    if most < 4 * (by_peer.sum() - most) / (n - 1) or len(origins) < min(2, n - 1):
        return
    if cost < traffic.least:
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
        "Let each PE work on its own copy, and use one broadcast, collect or reduction. From a "
        "counter that hands out work, take many items at a time."
    )
    yield advice("hot-spot", cost, [peer], places, problem, cure, name)


def false_sharing(traffic: Traffic) -> Iterator[Advice]:
    """Find cache lines in which several PEs keep writing, each to words of its own."""
    trace, events = traffic.trace, traffic.events
    brief = (events["nbytes"] < CACHE_LINE) & (events["width"] == 0)
    keys = ["allocation", "phase", "peer", "offset", "pe"]
    # What comes over a network is written by the target's side, whichever PE sent it.
    brief &= ~across_network(trace)[events["pe"], events["peer"]]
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
            "Work on a local variable and write it once. If every write is needed, keep the PEs' "
            f"words {CACHE_LINE} bytes ({apart} elements) apart, which saves the contention but "
            "not the calls."
        )
        yield advice("false-sharing", cost, pes, places, problem, cure, name)
