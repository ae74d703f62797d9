"""How the checker's time grows with a run's accesses, and its memory with a run's barriers.

Prints a table in Markdown. Run it on a quiet machine.
"""

from __future__ import annotations

import ctypes
import threading
import time

import psutil

import pgaslab

SETUP = """
x, A = shmem.zeros(1 << 20, "i8"), upc.shared(1 << 21, "i8")
B = upc.shared(1 << 21, "i8")
flag, lock, one, other = shmem.zeros(1, "i8"), shmem.Lock(), np.ones(8, "i8"), 1 - me
"""
#: Each is a loop's body, on 2 PEs.
BODIES = {
    "NumPy store": "x[k] = k",
    "Shared array's element": "A[2 * k + other] = k",
    "Three-point stencil": "B[2 * k + me] = (A[2 * k - 1] + 2 * A[2 * k] + A[2 * k + 1]) // 4",
    "Put of one word": "shmem.p(x[k : k + 1], k, other)",
    "Atomic on one word": "shmem.atomic_inc(flag, 0)",
    "Put under a lock": "with lock: shmem.put(x, one, 0)",
}
ROUNDS = (10_000, 100_000, 500_000)
BARRIERS = (2_000, 20_000, 200_000)
PHASE = "shmem.put(x, one, other); shmem.barrier_all(); x[:8].sum(); shmem.barrier_all()"


def seconds(lab: pgaslab.Lab, body: str, rounds: int, check: bool) -> float:
    """The whole of `Lab.run`, verdict included."""
    start = time.perf_counter()
    run = lab.run(f"for k in range({rounds}):\n    {body}", check=check, events=1)
    if check and (run.findings or not run.complete):
        raise RuntimeError(f"{body!r} was not found clean")
    return time.perf_counter() - start


def peak_growth(lab: pgaslab.Lab, barriers: int) -> int:
    """The most by which this process, which holds the detector, grows during a checked run."""
    ctypes.CDLL(None).malloc_trim(0)
    process, over = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not over.wait(0.005):
            sizes[1:] = [max(*sizes, process.memory_info().rss)]

    watcher = threading.Thread(target=watch)
    watcher.start()
    seconds(lab, PHASE, barriers // 2, True)
    over.set()
    watcher.join()
    return sizes[-1] - sizes[0]


def main() -> None:
    with pgaslab.Lab(2) as lab:
        lab.run(SETUP, check=True)
        print("| Each round | " + " | ".join(f"{n:,} rounds" for n in ROUNDS) + " | Unchecked |")
        print("|---" * (len(ROUNDS) + 2) + "|")
        for name, body in BODIES.items():
            cases = [*((rounds, True) for rounds in ROUNDS), (ROUNDS[-1], False)]
            tries = [[seconds(lab, body, n, check) / n for n, check in cases] for _ in range(3)]
            best = (f"{min(each) * 1e6:.2f} µs" for each in zip(*tries, strict=True))
            print(f"| {name} | {' | '.join(best)} |")
        peak_growth(lab, BARRIERS[-1])
        for barriers in BARRIERS:
            print(f"{barriers:,} barriers: grew by {peak_growth(lab, barriers) / 2**20:.1f} MiB")


if __name__ == "__main__":
    main()
