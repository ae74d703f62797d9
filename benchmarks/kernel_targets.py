"""The speed targets of compiled code. It takes the same arguments as targets.py."""

from __future__ import annotations

import sys
from functools import partial

from speed import compiled
from targets import Target, main


def kernel_targets(_peers: object) -> list[Target]:
    def word(op: str, plain: str) -> Target:
        work = f"Compiled 8-byte {op}: time against a plain {plain}"
        return Target(f"jit-{op}", work, partial(compiled.word_against, op, plain), 2, cost=True)

    def speedup(name: str, title: str, rounds: int) -> Target:
        work = f"{title}: speed on 2 PEs against 1"
        return Target(f"{name}-2", work, partial(compiled.speedup, name, rounds), 1.7)

    def saved(name: str, by: str, title: str) -> Target:
        work = f"{title}: speed against compiling"
        return Target(name, work, partial(compiled.compiling_saved, by), 5)

    gather = "Compiled gather loop at 20 µs of latency: time against `H[index]`"
    sobel, stream = compiled.sobel_against, compiled.stream_against
    hand, c = "hand-privatised Numba", "C at `-O3 -march=native`"
    return [
        Target("sobel-opt", "Sobel, `opt=3`: speed against `opt=0`", partial(sobel, "opt=0"), 9),
        Target("sobel-hand", f"Sobel, `opt=3`: against {hand}", partial(sobel, "by hand"), 0.9),
        Target("stream-hand", f"STREAM, `opt=3`: against {hand}", partial(stream, "by hand"), 0.9),
        Target("stream-c", f"STREAM, `opt=3`: against {c}", partial(stream, "C"), 0.9),
        word("put", "store"),
        word("get", "load"),
        Target("jit-gather", gather, compiled.gather_against_indexing, 2, 1.2, cost=True),
        saved("jit-load", "other PE", "Loading another PE's machine code"),
        saved("jit-rerun", "rerun", "Running a `@jit` cell again"),
        speedup("sobel", "Sobel", 11),
        speedup("ep", "EP", 11),
        speedup("nqueens", "N-Queens", 21),
    ]


if __name__ == "__main__":
    sys.exit(main(kernel_targets))
