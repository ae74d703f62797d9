"""Measure every speed target, and print the figures and verdicts in Markdown.

Rows are chosen by name or by pattern, such as 'barrier-*'. The exit status is 1 if a target is
missed or a measurement fails. Run it on a quiet machine.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatch
from functools import partial

from speed import (
    Result,
    Unavailable,
    across_hosts,
    c_programs,
    cells,
    checking,
    controls,
    idling,
    irregular,
    operations,
    profiling,
    shared,
    starting,
    whole_arrays,
)
from tqdm import tqdm

from pgaslab.measure.bench.peers import Peer, find_peers
from pgaslab.measure.bench.report import machine_lines
from pgaslab.measure.hardware import cache_bytes, describe_machine
from pgaslab.probes.cases import Case

MIB = 1 << 20


@dataclass(frozen=True)
class Target:
    """A figure must be at least `must`, or at most that if it is a `cost`."""

    name: str
    work: str
    measure: Callable[[], Result]
    must: float
    aim: float | None = None
    cost: bool = False
    style: str = "{:.3g}x"

    def reaches(self, figure: float, bound: float | None) -> bool:
        return bound is not None and (figure <= bound if self.cost else figure >= bound)

    def bound(self, bound: float | None) -> str:
        return "" if bound is None else f"{'≤' if self.cost else '≥'} {self.style.format(bound)}"


#: Large transfers are one copy in every library, so there the target is to keep up.
_DELIVERED = [
    ("8", "8 bytes", 8, 1, 2),
    ("16k", "16 KiB", 16 << 10, 1, 1.2),
    ("1m", "1 MiB", MIB, 0.95, 1.05),
    ("64m", "64 MiB", 64 * MIB, 0.95, 1.05),
]


def _against_peers(peers: tuple[Peer, ...]) -> list[Target]:
    def row(name: str, work: str, case: Case, n: int, must: float, aim: float) -> Target:
        measure = partial(operations.against_peers, peers, case, n, 2 if n == 8 else None)
        return Target(name, f"{work}: speed against the faster peer", measure, must, aim)

    def mpi_barrier(n: int, must: float) -> Target:
        cores = 2 if n == 8 else None
        measure = partial(operations.against_peers, peers, barrier, n, cores, "mpi4py")
        return Target(f"barrier-{n}-mpi", f"Barrier, {n} PEs: speed against mpi4py", measure, must)

    barrier = Case("barrier", 0)
    bulk = {"broadcast": "Broadcast", "alltoall": "All-to-all", "reduce": "Sum reduction"}
    return [
        row("put", "8-byte put and quiet, hot", Case("put", target=1), 2, 6, 10),
        row("get", "8-byte get, hot", Case("get", target=1), 2, 8, 12),
        *(
            row(f"{op}-delivered-{name}", f"{op.title()} of {text}, delivered", case, 2, must, aim)
            for op in ("put", "get")
            for name, text, size, must, aim in _DELIVERED
            for case in [Case(op, size, "delivered", target=1)]
        ),
        row("fetch-add", "Fetch-add, hot", Case("fetch_add", target=1), 2, 12, 20),
        row("barrier-2", "Barrier, 2 PEs", barrier, 2, 3, 5),
        row("barrier-8", "Barrier, 8 PEs on 2 cores", barrier, 8, 2, 4),
        mpi_barrier(2, 3),
        mpi_barrier(8, 2),
        row("reduce-2", "One-element sum, 2 PEs", Case("reduce"), 2, 4, 8),
        row("reduce-8", "One-element sum, 8 PEs on 2 cores", Case("reduce"), 8, 3, 6),
        *(
            row(f"{op}-1m-{n}", f"{title} of 1 MiB, {n} PEs", Case(op, MIB), n, 1, 2)
            for op, title in bulk.items()
            for n in (2, 4)
        ),
    ]


def _from_c(peers: tuple[Peer, ...]) -> list[Target]:
    def row(name: str, work: str, must: float, aim: float) -> Target:
        measure = partial(c_programs.against_peer, peers, name)
        return Target(f"c-{name}", f"{work}, from C: speed against Open MPI", measure, must, aim)

    copying = partial(c_programs.against_memcpy, peers)
    return [
        row("put", "8-byte put and quiet", 3, 5),
        row("fetch-add", "Fetch-add", 1.5, 3),
        row("barrier", "Barrier, 2 PEs", 2, 3),
        Target("c-put-1m", "Put of 1 MiB, from C: rate against `memcpy`", copying, 0.95),
    ]


def _against_copy() -> list[Target]:
    def row(op: str, name: str, work: str, sizes: list[int], aim: float | None = None) -> Target:
        work = f"{op.title()} {work}, hot: rate against a local copy"
        return Target(f"{op}-{name}", work, partial(operations.against_copy, op, sizes), 0.95, aim)

    sizes = [1 << bits for bits in range(16, 28)]
    ahead = 1.05  # Any less is a tie, within the noise.
    beyond = [size for size in sizes if size > cache_bytes()]
    return [
        row("put", "1m", "of 1 MiB", [MIB]),
        row("put", "64m", "of 64 MiB", [64 * MIB]),
        *(row(op, "sizes", "from 64 KiB to 128 MiB", sizes) for op in ("put", "get")),
        *(row(op, "above-cache", "above the cache", beyond, ahead) for op in ("put", "get")),
    ]


def _of_the_profiler() -> list[Target]:
    cost = partial(Target, cost=True)
    big = "Ten million events on 32 PEs: profile, advice and views"
    return [
        *(
            cost(f"traced-{name}", f"NAS {name.upper()}: traced against untraced", measure, 1.03)
            for name in profiling.NAS
            for measure in [partial(profiling.traced_kernel, name)]
        ),
        *(
            cost(f"marks-{name}", f"{what}: traced against untraced", measure, 2)
            for name, (what, _) in profiling.MARKED.items()
            for measure in [partial(profiling.marked, name)]
        ),
        cost("dashboard", "A run with the dashboard open against closed", profiling.watched, 1.05),
        cost("big-trace", f"{big} against loading", profiling.big_trace, 10),
        cost("big-trace-growth", f"{big} against one million", profiling.growth, 13),
    ]


def _of_the_checker() -> list[Target]:
    return [
        Target(
            f"checked-{name}", f"Kernel `{name}`: checked against unchecked", measure, 5, cost=True
        )
        for name in checking.INTERPRETED
        for measure in [partial(checking.checked_kernel, name)]
    ]


def _shared_arrays() -> list[Target]:
    def row(name: str, work: str, must: float, cost: bool = False) -> Target:
        return Target(
            f"upc-{name}", work, partial(shared.against_numpy, name, cost), must, None, cost
        )

    return [
        row("read", "UPC read of a remote element: time against NumPy's `a[i]`", 2, cost=True),
        row("write", "UPC write of a remote element: time against `a[i] = v`", 2, cost=True),
        row("blocked", "UPC `A[:]`, blocked, 16 MiB: rate against a local copy", 0.9),
        row("cyclic", "UPC `A[:]`, cyclic, 16 MiB: rate against NumPy's strided copies", 1),
    ]


def _whole_arrays() -> list[Target]:
    def local(name: str, statement: str) -> Target:
        work = f"`{statement}`, 64 MiB, from the second call on: time against the same on `.local`"
        measure = partial(whole_arrays.against_local, name)
        return Target(f"arrays-{name}", work, measure, 1.2, 1.05, cost=True)

    memory = "`C = A + B`: peak memory against the three arrays"
    product = "`A @ B`, 2048 x 2048: speed against NumPy on the same cores"
    growth = "Ten times the data: time of the whole-array operation that grows most"
    return [
        local("add", "C = A + B"),
        local("sum", "A.sum()"),
        Target("arrays-memory", memory, whole_arrays.peak_memory, 1.1, cost=True),
        Target("arrays-matmul", product, whole_arrays.product, 0.8, 0.95),
        Target("arrays-growth", growth, whole_arrays.growth, 13, cost=True),
    ]


def _irregular() -> list[Target]:
    calls = {"at": "`np.add.at`", "take": "`np.take`"}
    against_mpi = [
        Target(f"irregular-{name}", f"{call}, 4 Mi a PE: speed against mpi4py", measure, 3, 6)
        for name, call in calls.items()
        for measure in [partial(irregular.against_mpi, name)]
    ]
    against_pandas = [
        Target(f"irregular-map-{name}", f"{work}: speed against pandas", measure, 2, 4)
        for name, distinct in irregular.DISTINCT.items()
        for work in [f"Counting ten million keys in a `HashMap`, {name} different"]
        for measure in [partial(irregular.against_pandas, distinct)]
    ]
    growth = [
        Target(f"irregular-growth-{name}", f"{call}: ten times the items", measure, 13, cost=True)
        for name, call in (calls | {"send": "`upc.all_send`", "map": "`HashMap.add`"}).items()
        for measure in [partial(irregular.growth, name)]
    ]
    return against_mpi + against_pandas + growth


def _across_hosts() -> list[Target]:
    def cost(name: str, work: str, must: float, *case: str | int) -> Target:
        measure = partial(across_hosts.time_against_mpi, *case)
        work = f"Across hosts, {work}: time against mpi4py"
        return Target(f"hosts-{name}", work, measure, must, cost=True)

    def speed(
        name: str, work: str, measure: Callable[[], Result], must: float, aim: float | None = None
    ) -> Target:
        work = f"Across hosts, {work}: rate against mpi4py"
        return Target(f"hosts-{name}", work, measure, must, aim)

    def rate(op: str, mib: int) -> Target:
        return speed(f"{op}-{mib}m", f"{op} of {mib} MiB", partial(single, op, mib * MIB), 0.9)

    def near(op: str, must: float, aim: float | None = None) -> Target:
        measure = partial(across_hosts.within_a_host, op)
        work = f"8-byte {op} within a host of several: time against a one-host job"
        return Target(f"hosts-near-{op}", work, measure, must, aim, cost=True)

    single, stream = across_hosts.rate_against_mpi, across_hosts.stream_against_mpi
    return [
        speed("put", "8-byte put and quiet", partial(single, "put", 8), 0.95, 1.2),
        speed("put-stream", "scattered 8-byte puts", partial(stream, "put"), 10, 20),
        speed("add-stream", "scattered atomic adds", partial(stream, "add"), 10, 20),
        cost("get", "8-byte get", 1.3, "get"),
        cost("fetch-add", "fetch-add", 1.3, "fetch_add"),
        *(rate(op, mib) for op in ("put", "get") for mib in (1, 16)),
        near("put", 1.2),
        near("get", 1.2),
        near("atomic", 3, 1),
        cost("barrier", "barrier", 1.5, "barrier"),
        cost("reduce", "one-element sum", 1.5, "reduce"),
        cost("reduce-16k", "sum of 16 KiB", 1.5, "reduce", 16 << 10),
        speed("reduce-1m", "sum of 1 MiB", partial(single, "reduce", MIB), 0.9, 1.2),
        speed("gups", "the loop of `gups`, interpreted", across_hosts.gups_against_mpi, 1),
        speed("spmv", "the loop of `spmv`, interpreted", across_hosts.spmv_against_mpi, 0.9),
    ]


def all_targets(peers: tuple[Peer, ...]) -> list[Target]:
    cost = partial(Target, cost=True)
    store, stock = "NumPy's `x[0] = 1`", "stock `ipp.Cluster`"
    numpy, idle = "`import numpy` on 4 processes", "Idle lab, dashboard open: share of a core"
    return [
        cost("put-store", f"8-byte put: time against {store}", operations.put_against_store, 1.3),
        cost("put-traced", "Traced put: time against untraced", operations.traced_put, 2),
        *_against_peers(peers),
        *_against_copy(),
        *_shared_arrays(),
        *_whole_arrays(),
        *_irregular(),
        *_across_hosts(),
        cost("hello", f"Hello world on 4 PEs: time against {numpy}", starting.hello_world, 2),
        Target("start-time", f"Starting 4 PEs: speed against {stock}", starting.start_time, 5),
        cost("start-memory", f"Memory of 4 PEs against {stock}", starting.start_memory, 0.5),
        cost("empty-cell", "Empty `%%spmd` cell: time against `%%px`", cells.empty_cell, 1.3),
        cost(
            "controls", "A pick during a blocking cell: seconds", controls.pick, 0.5, style="{:.2f}"
        ),
        cost("idle", idle, idling.idle_lab, 0.05, style="{:.1%}"),
        *_from_c(peers),
        *_of_the_profiler(),
        *_of_the_checker(),
    ]


def judge(target: Target) -> tuple[str, str, str]:
    """Measure a target. Give the result, the verdict and the figures behind them."""
    try:
        result = target.measure()
    except Unavailable as lack:
        return "", "not measured", str(lack)
    except Exception as error:
        return "", "**failed**", " ".join(f"{type(error).__name__}: {error}".split())
    figure, shown = result.figure, target.style.format
    verdict = "met" if target.reaches(figure.median, target.must) else "**missed**"
    verdict = "aim met" if target.reaches(figure.median, target.aim) else verdict
    spread = f"{shown(figure.low)} to {shown(figure.high)}"
    return f"**{shown(figure.median)}** ({spread})", verdict, result.detail


def _line(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def main(listing: Callable[[tuple[Peer, ...]], list[Target]] = all_targets) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help="the rows to measure (default: all)")
    parser.add_argument("--list", action="store_true", help="name the rows and exit")
    parser.add_argument("--peer", action="append", default=[], metavar="ENV")
    parser.add_argument("--peers-may-listen", action="store_true")
    args = parser.parse_args()
    try:
        targets = listing(tuple(find_peers(args.peer, args.peers_may_listen)))
    except ValueError as error:
        parser.error(str(error))
    for pattern in args.rows:
        if not any(fnmatch(target.name, pattern) for target in targets):
            parser.error(f"no row is called {pattern!r}; --list names them")
    chosen = [t for t in targets if any(fnmatch(t.name, row) for row in args.rows or ["*"])]
    if args.list:
        print("\n".join(f"{target.name:22} {target.work}" for target in chosen))
        return 0

    # Without bytecode files, every start would time the compiler.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(_line("Row", "Work", "Target", "Aim", "Result (quartiles)", "Verdict", "Medians"))
    print("|---" * 7 + "|")
    verdicts = set()
    for target in tqdm(chosen, unit="row", leave=False, disable=None):
        result, verdict, detail = judge(target)
        verdicts.add(verdict)
        bounds = target.bound(target.must), target.bound(target.aim)
        tqdm.write(_line(f"`{target.name}`", target.work, *bounds, result, verdict, detail))
        sys.stdout.flush()
    machine = describe_machine(2)
    print("", *(f"- {line}" for line in machine_lines(machine)[:2]), sep="\n")
    for remark in (*operations.remarks, *machine["caveats"]):
        print(f"- {remark}")
    return int(bool(verdicts & {"**missed**", "**failed**"}))


if __name__ == "__main__":
    sys.exit(main())
