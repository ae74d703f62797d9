"""The self-test: a real lab and a real script, with answers that are known beforehand."""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from pgaslab.cli.checks.findings import Finding, Level, guarded
from pgaslab.errors import DeadlockError

_PATIENCE = 60
_INCREMENTS = 10_000
_EXCHANGE = f"""
import numpy as np
from pgaslab import shmem

me, npes = shmem.my_pe(), shmem.n_pes()
block, counter = shmem.zeros(1 << 17, "i8"), shmem.zeros(1, "i8")
shmem.put(block, np.arange(block.size) + me, (me + 1) % npes)
for _ in range({_INCREMENTS}):
    shmem.atomic_inc(counter, 0)
shmem.barrier_all()
assert (block == np.arange(block.size) + (me - 1) % npes).all(), "a put delivered wrong data"
shmem.sum_reduce(counter, counter)
"""


def self_test() -> Iterator[Finding]:
    yield from guarded("self-test", _script)
    yield from guarded("self-test", _lab)


def _size() -> int:
    from pgaslab.host.machine import max_pes

    return min(4, max_pes())


def _outcome(text: str, passed: bool, seen: str, since: float) -> Finding:
    if passed:
        return Finding(Level.OK, "self-test", f"{text} ({time.monotonic() - since:.1f} s)")
    return Finding(Level.FAIL, "self-test", text, f"Got: {seen.strip()}")


def _script() -> Iterator[Finding]:
    n, started = _size(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "self_test.py")
        program.write_text(f"{_EXCHANGE}print(counter[0])")
        command = [sys.executable, "-P", "-m", "pgaslab", "run", "-n", str(n), str(program)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE)
    passed = done.returncode == 0 and done.stdout.split() == [str(n * _INCREMENTS)] * n
    text = f"a script on {n} PEs: puts, atomics, a barrier and a reduction"
    yield _outcome(text, passed, done.stdout + done.stderr, started)


def _lab() -> Iterator[Finding]:
    n, started = _size(), time.monotonic()
    from pgaslab.lab import Lab

    with Lab(n) as lab:
        totals = lab.run(f"{_EXCHANGE}int(counter[0])", timeout=_PATIENCE).values
        passed = totals == [n * _INCREMENTS] * n
        yield _outcome(f"the same in a lab of {n} engines", passed, str(totals), started)
        started, caught = time.monotonic(), False
        try:
            lab.run("shmem.wait_until(counter, '<', 0)", timeout=_PATIENCE)
        except DeadlockError:
            caught = True
        passed = caught and lab.run("me", timeout=_PATIENCE).values == list(range(n))
        text = "a deadlock is caught, and the next cell runs"
        yield _outcome(text, passed, "a wrong result" if caught else "no DeadlockError", started)
