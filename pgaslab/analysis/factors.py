"""The profile: every second of every PE, given to one factor. It needs no events, only totals."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgaslab.analysis.constructs import FACTOR_OF, FACTORS, KINDS, NAMES, Kind, is_kind, is_op
from pgaslab.analysis.latency import link_of
from pgaslab.analysis.tables import missing_phases
from pgaslab.records import READS, WRITES, Op
from pgaslab.telemetry.tables import Trace
from pgaslab.units import parse_size

COLUMNS = (
    *("factor", "op", "variable", "line", "pe", "count", "bytes", "seconds"),
    *("notify", "wait", "file", "region"),
)
_KEYS = ["factor", "op", "variable", "file", "line", "region", "pe"]
_SUMS = ["count", "bytes", "seconds", "notify", "wait"]
_FACTOR_BY_OP = np.array([FACTOR_OF[KINDS.get(op, Kind.WORK)][0] for op in Op], object)


def profile(trace: Trace, threshold: int | str | None = None) -> pd.DataFrame:
    """Make the table of `Run.profile`, for a finished run or one in progress."""
    limit = link_of(trace).threshold if threshold is None else _size(threshold)
    calls = _calls(trace, limit)
    n = len(trace.traffic)
    spans = np.array([trace.spans.get(pe, (0, trace.seconds)) for pe in range(n)], float)
    calls = _scaled_to_wall_time(calls, spans[:, 1] - spans[:, 0])
    others = [*_work(trace, calls, spans), *_margins(trace, spans), *_untraced(trace, limit)]
    rows = [calls, _rows(others)]
    table = pd.concat([each for each in rows if len(each)] or rows[:1])
    table = table.groupby(_KEYS, as_index=False)[_SUMS].sum()
    table["file"] = np.array(trace.files, object)[table["file"].to_numpy(int)]
    table["region"] = np.array(trace.regions, object)[table["region"].to_numpy(int)]
    order = np.argsort([FACTORS.index(factor) for factor in table["factor"]], kind="stable")
    table = table.iloc[order][list(COLUMNS)].reset_index(drop=True)
    table.attrs.update(
        pes=n,
        setup_seconds=trace.setup,
        program_seconds=trace.seconds,
        threshold=limit,
        traced=trace.traced,
        notes=notes(trace),
    )
    return table


def notes(trace: Trace) -> list[str]:
    """Say what the profile and the advice lack, or take from a sample."""
    said = []
    if not trace.traced:
        said.append(
            "The run was not traced: transfers have no variable, line or time of their own, "
            "and are told apart by their mean size."
        )
    if trace.dropped:
        kept = len(trace.events)
        said.append(
            f"The trace is a sample: {kept:,} of {kept + trace.dropped:,} events. "
            "Counts, bytes and times are whole; advice that needs single events uses the sample."
        )
    if trace.dropped_phases:
        said.append(f"{missing_phases(trace)} Advice on waiting uses the rest.")
    if (trace.totals["peer"][is_op(trace.totals["op"], *READS, *WRITES)] < 0).any():
        said.append("The run made so many kinds of call that some have no line or variable.")
    return said


def variables_of(trace: Trace, ids: NDArray[Any]) -> NDArray[Any]:
    """Name a column of allocations."""
    distinct, where = np.unique(ids, return_inverse=True)
    blocks = [trace.allocations.get(id) for id in distinct.tolist()]
    return np.array([block.array.name if block else "" for block in blocks], object)[where]


def _size(threshold: int | str) -> int:
    if isinstance(threshold, bool) or not isinstance(threshold, int | np.integer | str):
        raise TypeError(f'threshold must be bytes, or text such as "4K", not {threshold!r}.')
    if not isinstance(threshold, str) and threshold < 0:
        raise ValueError(f"threshold must be 0 bytes or more, not {threshold}.")
    return parse_size(threshold) if isinstance(threshold, str) else int(threshold)


def _calls(trace: Trace, threshold: int) -> pd.DataFrame:
    totals = trace.totals[~is_kind(trace.totals["op"], Kind.WORK)]
    ops = totals["op"]
    factor = _FACTOR_BY_OP[ops]
    # A row's sizes lie between two powers of two, so their mean tells for a threshold that is one.
    mean = totals["nbytes"] / np.maximum(totals["count"], 1)
    factor[is_kind(ops, Kind.TRANSFER) & (mean < threshold)] = "small"
    factor[is_kind(ops, Kind.TRANSFER, Kind.ATOMIC) & (totals["peer"] == totals["pe"])] = "local"
    seconds = np.where(is_kind(ops, Kind.STEP), 0, totals["seconds"])
    notify = np.where(is_kind(ops, Kind.NOTIFY), seconds, 0)
    barriers = is_kind(ops, Kind.BARRIER)
    notify[barriers] = np.minimum(totals["count"] * barrier_cost(trace), seconds)[barriers]
    return pd.DataFrame(
        {
            "factor": factor,
            "op": NAMES[ops],
            "variable": variables_of(trace, totals["allocation"]),
            **{name: totals[name] for name in ("file", "line", "region", "pe", "count")},
            "bytes": totals["nbytes"],
            "seconds": seconds,
            "notify": notify,
            "wait": np.where(factor == "sync", seconds - notify, 0),
        }
    )


def barrier_cost(trace: Trace) -> float:
    """What a barrier takes a PE that has nobody to wait for."""
    phases = trace.phases[~np.isnan(trace.phases["leave"])]
    if not len(phases):
        return 0.0
    firsts = np.flatnonzero(np.diff(phases["phase"], prepend=-1))
    return max(float(np.median(np.minimum.reduceat(phases["leave"] - phases["arrive"], firsts))), 0)


def _scaled_to_wall_time(calls: pd.DataFrame, lengths: NDArray[Any]) -> pd.DataFrame:
    """Scale down the times of calls that a PE's threads made at once, to fit its wall time."""
    pes = calls["pe"].to_numpy()
    spent = np.bincount(pes, calls["seconds"], len(lengths))
    share = np.minimum(lengths / np.maximum(spent, 1e-12), 1)[pes]
    return calls.assign(**{name: calls[name] * share for name in ("seconds", "notify", "wait")})


def _row(factor: str, op: str, pe: int, seconds: float, **more: Any) -> dict[str, Any]:
    wait = seconds if factor == "sync" else 0.0
    row = dict.fromkeys(("file", "line", "region", "count", "bytes"), 0)
    named = {"factor": factor, "op": op, "variable": "", "pe": pe}
    return {**row, **named, "seconds": seconds, "notify": 0.0, "wait": wait, **more}


def _rows(rows: list[dict[str, Any]]) -> pd.DataFrame:
    return pd.DataFrame([row for row in rows if row["seconds"] > 0 or row["count"]])


def _margins(trace: Trace, spans: NDArray[Any]) -> list[dict[str, Any]]:
    """The time before a PE began and after it stopped."""
    rows = [_row("overhead", "start", pe, start) for pe, start in enumerate(spans[:, 0])]
    rows += [_row("sync", "end", pe, trace.seconds - end) for pe, end in enumerate(spans[:, 1])]
    return rows


def _untraced(trace: Trace, threshold: int) -> list[dict[str, Any]]:
    """The transfers that only the counters saw: all of them, or those after `pcontrol(0)`."""
    totals = trace.totals[is_op(trace.totals["op"], *READS, *WRITES)]
    calls, nbytes = trace.calls.copy(), trace.traffic.copy()
    np.subtract.at(calls, (totals["pe"], totals["peer"]), totals["count"])
    np.subtract.at(nbytes, (totals["pe"], totals["peer"]), totals["nbytes"])
    # Totals that overflowed their table have no peer, and during a run all totals lag behind the
    # counters. In both cases the difference would be no count of untraced transfers.
    calls[totals["pe"][totals["peer"] < 0]] = 0
    if trace.running and trace.traced:
        return []
    rows = []
    for pe, peer in np.argwhere(calls > 0).tolist():
        count, size = int(calls[pe, peer]), int(nbytes[pe, peer])
        factor = "local" if pe == peer else "small" if size < threshold * count else "bulk"
        rows.append(_row(factor, "untraced", pe, 0.0, count=count, bytes=size))
    return rows


def _work(trace: Trace, calls: pd.DataFrame, spans: NDArray[Any]) -> list[dict[str, Any]]:
    """Share the time outside calls among the regions, and each region's among its sampled lines."""
    n, totals, phases = len(spans), trace.totals, trace.phases
    spare = np.zeros((n, len(trace.regions)))
    named = totals[is_op(totals["op"], Op.REGION) & (totals["region"] > 0)]
    np.add.at(spare, (named["pe"], named["region"]), named["seconds"])
    np.subtract.at(spare, (calls["pe"], calls["region"]), calls["seconds"].to_numpy())
    left = np.maximum(spans[:, 1] - spans[:, 0] - np.bincount(calls["pe"], calls["seconds"], n), 0)
    rows = []
    # A wait is in the totals once it is over, or cancelled.
    for phase in phases[np.isnan(phases["leave"]) & ~np.isnan(phases["arrive"]) & trace.running]:
        pe, place = int(phase["pe"]), {"file": phase["file"], "line": phase["line"]}
        waited = min(max(spans[pe, 1] - phase["arrive"], 0), left[pe])
        rows.append(_row("sync", "barrier_all" if phase["line"] else "end", pe, waited, **place))
        left[pe] -= waited
    spare = np.maximum(spare, 0)
    spare *= np.minimum(left / np.maximum(spare.sum(axis=1), 1e-12), 1)[:, None]
    spare[:, 0] = np.maximum(left - spare.sum(axis=1), 0)
    sampled_lines = _samples(trace, calls)
    lost = _stalled_share(trace, sampled_lines, left)
    samples, entries = _grouped(sampled_lines), _grouped(named[named["count"] > 0])
    for pe, region in sorted({*map(tuple, np.argwhere(spare).tolist()), *entries}):
        whole, lines = spare[pe, region], samples.get((pe, region), [])
        rows.append(_row("overhead", "preempted", pe, whole * lost[pe], region=region))
        whole *= 1 - lost[pe]
        sampled = sum(line["seconds"] for line in lines)
        scale = min(1, whole / sampled) if sampled else 0
        rest = max(whole - sampled * scale, 0)
        parts = [(line, line["seconds"] * scale, 0) for line in lines]
        # What no sample placed goes to the line that opens the region.
        for entry in entries.get((pe, region), [{"file": 0, "line": 0, "count": 0}]):
            parts.append((entry, rest, entry["count"]))
            rest = 0.0
        for at, seconds, count in parts:
            place = {"file": at["file"], "line": at["line"], "region": region}
            rows.append(_row("execution", "work", pe, seconds, count=count, **place))
    return rows


def _stalled_share(trace: Trace, samples: NDArray[Any], outside: NDArray[Any]) -> NDArray[Any]:
    """The share of each PE's time outside calls for which it had no core."""
    n, phases = len(outside), trace.phases
    stalled, moving = (np.bincount(phases["pe"], phases[name], n) for name in ("stalled", "moving"))
    # Some of the stalls fell in transfers, whose own times have them.
    working = np.bincount(samples["pe"], samples["seconds"], n) / np.maximum(outside, 1e-12)
    share = np.minimum(stalled / np.maximum(outside + moving, 1e-12), 1 - working)
    return np.asarray(np.clip(share, 0, 1))


def _samples(trace: Trace, calls: pd.DataFrame) -> NDArray[Any]:
    """No sample is taken in a wait, but some fall in transfers, which have their own times."""
    samples = trace.totals[is_op(trace.totals["op"], Op.SAMPLE)]
    keys = ["pe", "region", "file", "line"]
    busy = calls[~calls["factor"].isin(["sync", "overhead"])].groupby(keys)["seconds"].sum()
    known = busy.to_dict()
    taken = [known.get(key, 0.0) for key in samples[keys].tolist()]
    samples["seconds"] = np.maximum(samples["seconds"] - taken, 0)
    return samples


def _grouped(totals: NDArray[Any]) -> dict[tuple[int, int], list[Any]]:
    groups: dict[tuple[int, int], list[Any]] = {}
    for row in totals:
        groups.setdefault((int(row["pe"]), int(row["region"])), []).append(row)
    return groups
