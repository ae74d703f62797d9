"""A benchmark's samples as tables for people, and as JSON for programs."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

from pgaslab.markup import text_table
from pgaslab.measure.bench.job import OURS
from pgaslab.measure.bench.ratios import Estimate, Times, estimate, lead_over, ratio, times_of
from pgaslab.probes.cases import BUFFERS, COLLECTIVES, TRANSFERS, Case
from pgaslab.results.sweep import Sweep
from pgaslab.units import format_duration, format_size

_TITLES = {
    "put": "Put: latency and bandwidth",
    "get": "Get: latency and bandwidth",
    "put_nbi": "Non-blocking puts: message rate",
    "copy": "Local copy",
    "pingpong": "Ping-pong: half a round trip",
    "fetch_add": "Atomic fetch-and-add",
    "compare_swap": "Atomic compare-and-swap",
    "barrier": "Barrier",
    "broadcast": "Broadcast",
    "alltoall": "All-to-all: the size goes from each PE to each",
    "reduce": "Sum reduction of float64",
}
_LEGEND = (
    "Times are for one operation: the median of the rounds, ± half their interquartile range.\n"
    "`vs copy` and `vs peer` say how many times as fast pgaslab was as a local copy, hot or cold,\n"
    "and as the faster peer, round by round. Data was checked in each warm-up."
)
_METHODS = {
    "delivered": "every byte crosses. A put is half a round trip; a get's owner rewrote the data.",
    "hot": "the same buffers over and over, so data that fits stays in the cache.",
    "cold": "the buffers were pushed out of the caches.",
}


@dataclass(frozen=True)
class _Point:
    """One library's result for one case. Only ours have ratios."""

    case: Case
    library: str
    times: Times
    against_copy: Estimate | None = None
    against_peer: Estimate | None = None


def _points(sweep: Sweep) -> list[_Point]:
    cases = times_of(sweep)
    points = []
    for case, libraries in cases.items():
        ours = libraries[OURS]
        peers = {name: times for name, times in libraries.items() if name != OURS}
        pe, kind = -1 if case.both_ways else case.origin, case.buffers.replace("delivered", "hot")
        copy = cases.get(Case("copy", case.nbytes, kind, case.loop, origin=pe, target=pe))
        against_copy = ratio(copy[OURS], ours) if copy and case.op in TRANSFERS else None
        against_peer = lead_over(peers, ours) if peers else None
        points.append(_Point(case, OURS, ours, against_copy, against_peer))
        points += [_Point(case, name, times) for name, times in peers.items()]
    return points


def as_json(sweep: Sweep) -> str:
    """Give the machine, the notes, and each point's figures and samples."""
    results = []
    for point in _points(sweep):
        case, time = asdict(point.case), estimate(point.times)
        result = {"library": point.library, "bytes": case.pop("nbytes"), **case}
        result |= {
            "seconds": time.median,
            "spread": time.spread,
            "rate": point.case.nbytes / time.median / 1e9,
            "per_second": 1 / time.median,
            "vs_copy": point.against_copy and point.against_copy.median,
            "vs_peer": point.against_peer and point.against_peer.median,
            "samples": point.times,
        }
        results.append(result)
    done, points = sweep.progress
    head = {
        "version": 1,
        "label": sweep.label,
        "machine": sweep.machine,
        "complete": done == points,
    }
    return json.dumps(head | {"notes": sweep.notes, "results": results}, indent=1)


def as_text(sweep: Sweep) -> str:
    """Give a table for each operation, under a description of the machine."""
    points = _points(sweep)
    parts = ["\n".join(filter(None, [sweep.label, *machine_lines(sweep.machine)]))]
    for op, title in _TITLES.items():
        if chosen := [point for point in points if point.case.op == op]:
            parts.append(f"{title}\n{_table(chosen)}")
    used = {point.case.buffers for point in points}
    methods = [f"{name}: {text}" for name, text in _METHODS.items() if name in used]
    parts += ["\n".join([*methods, _LEGEND])] if points else []
    return "\n\n".join([*parts, *sweep.notes])


def machine_lines(machine: dict[str, Any]) -> list[str]:
    def listed(versions: dict[str, str]) -> str:
        return ", ".join(f"{name} {version}" for name, version in versions.items())

    caches = "".join(f", {name} {format_size(size)}" for name, size in machine["caches"].items())
    hosts = ", ".join(dict.fromkeys(machine.get("hosts", ())))
    return [
        f"{machine['cpu']}: {machine['usable_cores']:g} usable cores{caches}; {machine['system']}",
        f"{listed(machine['versions'])}",
        *(f"peer: {listed(versions)}" for versions in machine.get("peers", {}).values()),
        f"PEs: {machine['pes']}; transport: {machine['transport']}; binding: {machine['binding']}",
        *([f"hosts: {hosts}"] if hosts else []),
        *machine["caveats"],
    ]


def _table(points: list[_Point]) -> str:
    """Lay out a row for each case, with the loops and the libraries side by side."""
    rows: dict[Case, dict[str, str]] = {}
    for point in sorted(points, key=_order):
        row = rows.setdefault(replace(point.case, loop=""), _labels(point.case))
        row |= _figures(point)
    columns = list(dict.fromkeys(name for row in rows.values() for name in row))
    for label in ("window", "routine", "pair"):
        if {row[label] for row in rows.values()} <= {"-", "auto", "0:1", "0:0"}:
            columns.remove(label)
    cells = [[name.rpartition("|")[2] for name in columns]]
    cells += [[row.get(name, "") for name in columns] for row in rows.values()]
    return text_table(cells, align=str.rjust)


def _order(point: _Point) -> tuple[Any, ...]:
    case = point.case
    row = (
        BUFFERS.index(case.buffers),
        case.nbytes,
        case.window,
        case.origin,
        case.target,
        case.routine,
    )
    return (*row, point.library != OURS, point.library, case.loop != "python")


def _labels(case: Case) -> dict[str, str]:
    both = " both ways" if case.both_ways else ""
    return {
        "size": format_size(case.nbytes) if case.nbytes else "-",
        "buffers": case.buffers,
        "window": str(case.window or "-"),
        "routine": case.routine,
        "pair": "at once" if case.origin < 0 else f"{case.origin}:{case.target}{both}",
    }


def _figures(point: _Point) -> dict[str, str]:
    """Give a point's cells by column. A key's part before "|" is not shown: it keeps equal
    headings of different libraries apart.
    """
    case, time = point.case, estimate(point.times)
    name = "compiled" if case.loop == "compiled" else point.library
    cells = {name: f"{format_duration(time.median)} {f'±{time.spread / 2:.0%}':>4}"}
    if point.library != OURS:
        return cells
    if case.op in ("put_nbi", "fetch_add", "compare_swap"):
        cells[f"{name}|million/s"] = f"{1e-6 / time.median:.3g}"
    if case.op in (*TRANSFERS, "copy", *COLLECTIVES):
        cells[f"{name}|GB/s"] = f"{case.nbytes / time.median / 1e9:.3g}"
    if point.against_copy and case.op != "put_nbi":
        cells[f"{name}|vs copy"] = f"{point.against_copy.median:.2f}x"
    if point.against_peer:
        cells["vs peer"] = f"{point.against_peer.median:.2f}x"
    return cells
