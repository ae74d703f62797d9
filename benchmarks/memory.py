"""Measure litmus trials, false sharing, and the speed of the models."""

import time

import pgaslab
from pgaslab.models import litmus, mesi

COUNTERS = """
c = shmem.zeros(npes, "i8")
for _ in range(25_000):
    shmem.atomic_add(c[me : me + 1], 1, 0)
"""


def main() -> None:
    began = time.perf_counter()
    litmus("IRIW").verdicts()
    print(f"IRIW under all four models: {time.perf_counter() - began:.2f} s\n")
    with pgaslab.Lab(4) as lab:
        lab.litmus("IRIW", trials=1)
        for name in ("SB", "MP", "LB", "WRC", "IRIW"):
            began = time.perf_counter()
            result = lab.litmus(name, seconds=20)
            print(f"{name}, {time.perf_counter() - began:.2f} s: {repr(result).splitlines()[0]}")
        print(f"\n{lab.false_sharing()!r}\n")
        run = lab.run(COUNTERS)
    began = time.perf_counter()
    writes = mesi(run).counts["writes"]
    print(f"MESI replay of {writes:,} accesses: {time.perf_counter() - began:.2f} s\n")
    setup = "from pgaslab.kernels import mg"
    print(repr(pgaslab.scaling('mg.run("W")', setup=setup, pes=[1, 2, 4])))


if __name__ == "__main__":
    main()
