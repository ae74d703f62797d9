"""What a lab costs for each PE and each host: behind the estimate in docs/performance.md.

Run as root from the repository's top: `python -m benchmarks.cluster_costs [HOSTSxPES ...]`. The
hosts are network namespaces, so they share this machine's cores.
"""

from __future__ import annotations

import pickle
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import psutil

import pgaslab
from tests.hosts import Hosts

EXCHANGE = """
x = shmem.zeros(npes, "i8")
for pe in range(npes):
    shmem.p(x[me : me + 1], me + 1, pe)
shmem.barrier_all()
total = shmem.full(1, x.sum(), "i8")
shmem.sum_reduce(total, total)
int(total[0])
"""
KINDS = {"wrapper or engine": "rank_wrapper", "daemon": "node_daemon", "controller": "controller"}


def milliseconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(9):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1e3


def measure(hosts: int, each: int) -> None:
    n, began, used = hosts * each, time.perf_counter(), time.process_time()
    with pgaslab.Lab(hosts={f"node{k + 1}": each for k in range(hosts)}) as lab:
        took, used = time.perf_counter() - began, time.process_time() - used
        print(f"{hosts} hosts, {n} PEs: start {took:.1f} s, the notebook's CPU {used:.2f} s")
        family = psutil.Process().children(recursive=True)
        for kind, word in KINDS.items():
            found = [p for p in family if "python" in p.name() and word in " ".join(p.cmdline())]
            memory = sum(p.memory_full_info().uss for p in found) / 2**20
            seconds = sum(sum(p.cpu_times()[:2]) for p in found)
            print(f"  {len(found)} x {kind}: {memory:.0f} MiB private, {seconds:.2f} s of CPU")
        assert lab.run(EXCHANGE).values == [n * n * (n + 1) // 2] * n
        print(f"  empty cell: {milliseconds(lambda: lab.run('pass')):.1f} ms")
        with lab._scheduler.host() as host:
            size, look = len(pickle.dumps(host.states())), milliseconds(host.states)
        print(f"  one look at the states: {look:.2f} ms, {size} bytes")


def main(shapes: list[str]) -> None:
    if shapes[:1] == ["--here"]:
        measure(*map(int, shapes[1].split("x")))
        return
    with Hosts(4) as hosts:
        for shape in shapes or ["2x1", "4x4"]:
            words = [sys.executable, "-m", "benchmarks.cluster_costs", "--here", shape]
            subprocess.run([*hosts.on(), *words], env=hosts.environment(), check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
