"""What it costs to start a script and a lab."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import psutil

from pgaslab.measure.bench.ratios import Times, estimate, ratio
from pgaslab.probes.cases import rotated
from pgaslab.units import format_size
from speed import Result
from speed.operations import timed

_HELLO = "from pgaslab import shmem\nprint('hello from', shmem.my_pe(), 'of', shmem.n_pes())\n"
#: Each is timed in a fresh interpreter, imports included. It then waits to be weighed.
_CLIENT = """
import sys, time
start = time.perf_counter()
{}
    assert {} == [2] * 4
    print("seconds", time.perf_counter() - start, flush=True)
    sys.stdin.read()
"""
_STARTS = {
    "lab": _CLIENT.format("import pgaslab\nwith pgaslab.Lab(4) as lab:", "lab.run('1 + 1').values"),
    "stock": _CLIENT.format(
        "import ipyparallel as ipp\nwith ipp.Cluster(n=4, log_level=40) as client:",
        "client[:].apply_sync(eval, '1 + 1')",
    ),
}


def _all_at_once(commands: list[list[str]], folder: str) -> float:
    start = time.perf_counter()
    started = [subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL) for words in commands]
    for process in started:
        if process.wait():
            raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - start


def hello_world() -> Result:
    jobs = {
        "hello": [[sys.executable, "-m", "pgaslab", "run", "-n", "4", "hello.py"]],
        "numpy": [[sys.executable, "-c", "import numpy"]] * 4,
    }
    times: dict[str, Times] = {name: [] for name in jobs}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "hello.py").write_text(_HELLO)
        _all_at_once(jobs["hello"], folder)
        for repeat in range(9):
            for name in rotated(list(jobs), repeat):
                times[name].append(_all_at_once(jobs[name], folder))
    hello, numpy = times["hello"], times["numpy"]
    return Result(ratio(hello, numpy), f"{timed(hello)}; NumPy {timed(numpy)}")


def _weigh(process: psutil.Process) -> int:
    """Count each shared page once over all its users, where the system can."""
    memory = process.memory_full_info()
    return int(getattr(memory, "pss", memory.uss))


def _start(name: str) -> tuple[float, float]:
    """Give the seconds to the first result, and the bytes of all that the client started."""
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [sys.executable, "-c", _STARTS[name]],
            cwd=folder,
            env=os.environ | {"IPYTHONDIR": folder, "IPP_NONINTERACTIVE": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as client,
    ):
        line = next((line for line in client.stdout or () if line.startswith("seconds ")), None)
        if line is None:
            raise RuntimeError(f"the {name} cluster did not start")
        family = psutil.Process(client.pid).children(recursive=True)
        if len(family) < 4:
            raise RuntimeError(f"only {len(family)} processes of the {name} cluster were found")
        memory = sum(map(_weigh, family))
        client.communicate()
    return float(line.split()[1]), memory


@cache
def _starts() -> dict[str, list[tuple[float, float]]]:
    _start("lab")
    starts: dict[str, list[tuple[float, float]]] = {name: [] for name in _STARTS}
    for repeat in range(3):
        for name in rotated(list(starts), repeat):
            starts[name].append(_start(name))
    return starts


def start_time() -> Result:
    lab, stock = ([seconds for seconds, _ in _starts()[name]] for name in _STARTS)
    return Result(ratio(stock, lab), f"{timed(lab)}; stock {timed(stock)}")


def start_memory() -> Result:
    lab, stock = ([memory for _, memory in _starts()[name]] for name in _STARTS)
    ours, theirs = (format_size(round(estimate(sizes).median)) for sizes in (lab, stock))
    return Result(ratio(lab, stock), f"{ours}; stock {theirs}")
