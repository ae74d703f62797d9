"""Soak a lab in faults, and look for hangs, wrong values and leaks.

Runs cells of which a third end in a raise, an interrupt, a deadlock or a mismatch, checking every
value against NumPy; then starts and stops labs; then measures the start at several sizes. The
exit status is 1 after a wrong value, a wrong or slow error, or a leak. A hang ends it with every
thread's stack.
"""

from __future__ import annotations

import argparse
import faulthandler
import gc
import os
import random
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import psutil
from numpy.typing import NDArray
from tqdm import tqdm

import pgaslab
from pgaslab.host.machine import caveats

MIB = 1 << 20
HANG_SECONDS = 120
FAULT_SECONDS = 2.0
#: Memory is flat if it grows by less than this for each process, from the first tenth to the end.
SLACK_MIB = 2.0

SET_UP = """\
import time
state = shmem.zeros(npes, "i8")
count = shmem.zeros(1, "i8")
flag = shmem.zeros(1, "i8")
total = shmem.zeros(npes, "i8")
lock = shmem.new_lock()
"""

#: Allocates afresh, and uses a put, a lock, barriers and a reduction.
WORK = """\
scratch = shmem.zeros({size}, "i8")
shmem.put(scratch, np.full({size}, {value} + me), (me + {shift}) % npes)
shmem.set_lock(lock)
shmem.p(count, shmem.g(count, 0) + 1, 0)
shmem.clear_lock(lock)
shmem.barrier_all()
state[me] += scratch[-1]
shmem.sum_reduce(total, state)
total.tolist(), int(shmem.g(count, 0))
"""

#: What the odd PE does, and what the rest do meanwhile.
FAULTS: dict[type[BaseException], list[tuple[str, str]]] = {
    pgaslab.PEError: [
        ("1 / 0", "shmem.barrier_all()"),
        ("shmem.set_lock(lock); raise SystemExit", "shmem.sum_reduce(total, state)"),
        ("shmem.put(state, state, npes)", "time.sleep(600)"),
    ],
    KeyboardInterrupt: [
        ("time.sleep(600)", "shmem.barrier_all()"),
        ("shmem.set_lock(lock)\n    while True: pass", "pass"),
        ("time.sleep(600)", "while flag[0] == 0: pass"),
    ],
    pgaslab.DeadlockError: [
        ("pass", "shmem.barrier_all()"),
        ("shmem.wait_until(flag, shmem.CMP_EQ, 1)", "pass"),
        ("shmem.set_lock(lock); shmem.set_lock(lock)", "shmem.barrier_all()"),
    ],
    pgaslab.MismatchError: [
        ("shmem.barrier_all()", "shmem.sum_reduce(total, state)"),
        ("shmem.broadcast(total, state, 0)", "shmem.broadcast(total, state, 1)"),
        ("shmem.zeros(3)", "shmem.zeros(4)"),
    ],
}


@dataclass(frozen=True)
class Usage:
    """What this process and all that it has started hold."""

    mib: float
    files: int
    threads: int
    processes: int

    def __str__(self) -> str:
        return (
            f"{self.mib:.0f} MiB, {self.files} open files, {self.threads} threads, "
            f"{self.processes} {'process' if self.processes == 1 else 'processes'}"
        )


def usage(with_self: bool = True) -> Usage:
    gc.collect()
    family = psutil.Process().children(recursive=True)
    if with_self:
        family.append(psutil.Process())
    memory = [each.memory_full_info() for each in family]
    return Usage(
        sum(getattr(each, "pss", each.uss) for each in memory) / MIB,
        sum(each.num_fds() for each in family),
        sum(each.num_threads() for each in family),
        len(family),
    )


def growth(early: Usage, late: Usage) -> list[str]:
    """Print both, and list what grew."""
    print(f"After a tenth: {early}. At the end: {late}.\n")
    grew = late.mib - early.mib > SLACK_MIB * late.processes
    grew |= late.files > early.files or late.processes > early.processes
    return [f"a leak: from {early} to {late}"] if grew else []


def watchdog() -> None:
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)


def fault(lab: pgaslab.Lab, kind: type[BaseException], chance: random.Random) -> tuple[float, str]:
    """Make one fault. Give the seconds from it to its error, and what was wrong, if anything."""
    odd, rest = chance.choice(FAULTS[kind])
    code = f"if me == {chance.randrange(lab.n)}:\n    {odd}\nelse:\n    {rest}"
    delay = chance.uniform(0.002, 0.1) if kind is KeyboardInterrupt else 0.0
    began = time.monotonic()
    try:
        if delay:
            threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        lab.run(code)
        got: BaseException | None = None
    except (pgaslab.PgasError, KeyboardInterrupt) as error:
        got = error
    seconds = time.monotonic() - began - delay
    if type(got) is not kind:
        return seconds, f"{code!r} gave {got!r}, not {kind.__name__}"
    return seconds, f"{code!r} took {seconds:.1f} s" if seconds > FAULT_SECONDS else ""


def work(lab: pgaslab.Lab, model: NDArray[np.int64], done: int, chance: random.Random) -> str:
    """Run a good cell, and say so if its values differ from the model's."""
    value, shift = chance.randrange(10), chance.randrange(lab.n)
    model += value + np.roll(np.arange(lab.n), shift)
    code = WORK.format(size=8 ** chance.randrange(6), value=value, shift=shift)
    values = lab.run(code).values
    return "" if values == [(model.tolist(), done * lab.n)] * lab.n else f"{code!r} gave {values}"


def soak_cells(cells: int, pes: int, seed: int) -> list[str]:
    chance, problems = random.Random(seed), []
    times: dict[str, list[float]] = defaultdict(list)
    model = np.zeros(pes, np.int64)
    with pgaslab.Lab(pes) as lab:
        lab.run(SET_UP)
        early = usage()
        for number in tqdm(range(cells), "cells", disable=None, leave=False):
            watchdog()
            if chance.random() < 1 / 3:
                kind = chance.choice(list(FAULTS))
                seconds, problem = fault(lab, kind, chance)
                times[kind.__name__].append(seconds)
            else:
                began = time.monotonic()
                problem = work(lab, model, len(times["A value"]) + 1, chance)
                times["A value"].append(time.monotonic() - began)
            if problem:
                problems.append(f"cell {number}: {problem}")
            if number == cells // 10:
                early = usage()
        print(f"{cells} cells on {pes} PEs, seed {seed}:\n")
        print("| Ended in | Cells | Median, s | Longest, s |\n|---|---|---|---|")
        for name, each in sorted(times.items()):
            print(f"| {name} | {len(each)} | {statistics.median(each):.3f} | {max(each):.3f} |")
        print()
        return problems + growth(early, usage())


def soak_starts(starts: int, pes: int) -> list[str]:
    problems, early = [], usage()
    for number in tqdm(range(starts), "starts", disable=None, leave=False):
        watchdog()
        with pgaslab.Lab(pes) as lab:
            if lab.run("x = shmem.ones(1 << 17); me").values != list(range(pes)):
                problems.append(f"start {number} gave wrong values")
        if number == starts // 10:
            early = usage()
    left = os.listdir(tempfile.gettempdir())
    print(f"{starts} starts and stops of {pes} PEs left {len(left)} temporary files.")
    if left:
        problems.append(f"left behind: {left}")
    return problems + growth(early, usage())


def measure_starts(sizes: list[int]) -> None:
    print("| PEs | Start to first result, s | Memory, MiB | Empty cell, ms |\n|---|---|---|---|")
    for n in sizes:
        watchdog()
        began = time.monotonic()
        with pgaslab.Lab(n) as lab:
            lab.run("me")
            start, mib = time.monotonic() - began, usage(with_self=False).mib
            cell = statistics.median(_seconds(lambda: lab.run("pass")) for _ in range(9))
        print(f"| {n} | {start:.1f} | {mib:.0f} | {cell * 1e3:.0f} |")
    for caveat in caveats(max(sizes)):
        print(f"\nNote: {caveat}.")


def _seconds(action: Callable[[], object]) -> float:
    began = time.monotonic()
    action()
    return time.monotonic() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cells", type=int, default=1000)
    parser.add_argument("--pes", type=int, default=8, help="at least 2")
    parser.add_argument("--starts", type=int, default=100)
    parser.add_argument("--sizes", type=int, nargs="*", default=[4, 16, 64], metavar="N")
    options = parser.parse_args()
    if options.pes < 2:
        parser.error("PEs need company to disagree: --pes must be at least 2")
    # A shell's background jobs start with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    problems = []
    with tempfile.TemporaryDirectory() as tempfile.tempdir:
        if options.cells:
            problems += soak_cells(options.cells, options.pes, options.seed)
        if options.starts:
            problems += soak_starts(options.starts, options.pes)
        if options.sizes:
            measure_starts(options.sizes)
    faulthandler.cancel_dump_traceback_later()
    print("\n" + ("\n".join(problems) or "No hang, wrong value, slow error or leak."))
    return bool(problems)


if __name__ == "__main__":
    sys.exit(main())
