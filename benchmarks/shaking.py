"""How often shaking turns a fault of the corpus into a wrong answer.

    python -m benchmarks.shaking [SEEDS]

A program's last expression is true on every PE of its correct version. Some faults change no
answer, as when two PEs write the same value, and others need a PE to be early, not a transfer late.
"""

import contextlib
import io
import sys

import pgaslab
from tests.checker.corpus import FAULTY


def main(seeds: int = 20) -> None:
    shown = []
    for n in (2, 3, 4):
        with pgaslab.Lab(n) as lab, contextlib.redirect_stderr(io.StringIO()):
            for program in FAULTY:
                if program.pes != n or program.kind != "race" or program.compiles:
                    continue
                # A view from `shmem.ptr` that an earlier program left would weaken every fence.
                lab.run("theirs = x = None")
                plain, shaken = (
                    sum(not all(lab.run(program.text, shake=seed).values) for seed in each)
                    for each in ([None] * seeds, range(seeds))
                )
                print(f"{program.name:48} wrong in {plain:3} plain and {shaken:3} shaken runs")
                shown.append((plain, shaken))
    hidden = [shaken for plain, shaken in shown if plain == 0 and shaken]
    print(f"Of {len(shown)} races, {len(hidden)} gave a wrong answer only when shaken,")
    print(f"and in {sum(hidden) / (seeds * len(hidden)):.0%} of their shaken runs.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
