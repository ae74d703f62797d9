"""How far the network model is from measured runs between two hosts, for docs/performance.md.

Run as root from the repository's top: `python -m benchmarks.network_model [RATE ...]`. Each program
is recorded on one host, replayed on `complete:2`, and run on two of the tests' hosts. The model is
told only the time of an 8-byte get and of a 4 MiB one. A rate such as `1gbit` slows the hosts' link
with `tc`; `none` leaves it as fast as the cores can copy. Each time is the best of 15 rounds.
"""

from __future__ import annotations

import subprocess
import sys

import pgaslab
from pgaslab.models import network
from tests.hosts import Hosts

ROUNDS, LARGE = 15, 4 << 20
ARRAYS = f"""
import time
from pgaslab.kernels import bitonic_sort, sorting
x, y = shmem.full({LARGE // 8}, 1.0), shmem.full({LARGE // 8}, 1.0)
keys, unsorted = shmem.zeros(1 << 18, "i8"), sorting.random_keys(range(me << 18, me + 1 << 18))
flag, lock, other = shmem.zeros(1, "u8"), shmem.new_lock(), 1 - me
own = np.ones(1 << 18)
"""
PROGRAMS = {
    "500 fetch-adds by each PE": "for _ in range(500): shmem.atomic_fetch_add(flag, 1, other)",
    "500 barriers": "for _ in range(500): shmem.barrier_all()",
    "Ping-pong on a signal, 250 times": """
flag[0] = 0
shmem.barrier_all()
for k in range(1, 251):
    if me: shmem.signal_wait_until(flag, shmem.CMP_GE, k)
    shmem.signal_set(flag, k, other)
    if not me: shmem.signal_wait_until(flag, shmem.CMP_GE, k)
""",
    "100 updates each under a lock": """
for _ in range(100):
    shmem.set_lock(lock); shmem.p(x[:1], shmem.g(x[:1], 0) + 1, 0); shmem.clear_lock(lock)
""",
    "Swapping 4 MiB": "shmem.put(x, y, other)",
    "Tree broadcast of 4 MiB": "shmem.broadcast(x, y, 0, algorithm='tree')",
    "Ring reduction of 4 MiB": "shmem.sum_reduce(x, y, algorithm='ring')",
    "Default reduction of 4 MiB": "shmem.sum_reduce(x, y)",
    "50 steps of work and an 8 KiB halo": """
for _ in range(50):
    np.sqrt(own, out=own); shmem.put(x[:1024], own[:1024], other); shmem.barrier_all()
""",
    "Bitonic sort of 4 MiB": "keys[:] = unsorted; bitonic_sort.sort(keys)",
}
TIMED_GET = """
shmem.barrier_all()
began = time.perf_counter()
for _ in range({count} * (me == 0)): shmem.get(y[:{size}], x[:{size}], 1)
(time.perf_counter() - began) / {count}
"""


def compare() -> None:
    with pgaslab.Lab(2) as here, pgaslab.Lab(hosts={"node1": 1, "node2": 1}) as there:
        here.run(ARRAYS), there.run(ARRAYS)

        trips, larges = [], []
        recorded: dict[str, list[pgaslab.Run]] = {name: [] for name in PROGRAMS}
        measured: dict[str, list[float]] = {name: [] for name in PROGRAMS}
        for _ in range(ROUNDS):
            trips.append(there.run(TIMED_GET.format(size=1, count=500)).values[0])
            larges.append(there.run(TIMED_GET.format(size=LARGE // 8, count=2)).values[0])
            for name, code in PROGRAMS.items():
                recorded[name].append(here.run(code))
                measured[name].append(there.run(code).seconds)

    link = {"latency": min(trips) / 2, "bandwidth": LARGE / (min(larges) - min(trips))}
    print(f"latency {link['latency'] * 1e6:.1f} µs, {link['bandwidth'] / 1e9:.3f} GB/s")
    print("| Program | One host, ms | Modelled, ms | Two hosts, ms | Modelled / measured |")
    for name, runs in recorded.items():
        run, real = min(runs, key=lambda run: run.seconds), min(measured[name])
        modelled = network("complete:2").replay(run, **link).seconds
        times = " | ".join(f"{each * 1e3:.3g}" for each in (run.seconds, modelled, real))
        print(f"| {name} | {times} | {modelled / real:.2f} |", flush=True)


def main(rates: list[str]) -> None:
    if rates == ["--here"]:
        compare()
        return
    for rate in rates or ["none", "1gbit"]:
        with Hosts(2) as hosts:
            print(f"Link: {rate}", flush=True)
            shape = f"tc qdisc add dev eth0 root tbf rate {rate} burst 16kb latency 200ms"
            for name in hosts.names if rate != "none" else ():
                subprocess.run([*hosts.on(name), *shape.split()], check=True)
            words = [sys.executable, "-m", "benchmarks.network_model", "--here"]
            subprocess.run([*hosts.on(), *words], env=hosts.environment(), check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
