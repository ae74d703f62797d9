"""What it costs to trace a run, to watch it, and to analyse a very large one."""

from __future__ import annotations

import functools
import json
import tempfile
import time
from pathlib import Path

import pgaslab
from pgaslab import kernels, views
from pgaslab.measure.bench.ratios import Times, ratio
from pgaslab.probes.cases import rotated
from speed import Result
from speed.idling import open_notebook
from speed.operations import timed

NAS = ("ep", "cg", "is", "mg", "ft")

#: One PE, so that a machine of two cores has one free.
_WATCHED = (
    '''%load_ext pgaslab
%pgas start -n 1
import json, pgaslab
lab, times = pgaslab.current(), {"open": [], "closed": []}
lab.run("x = shmem.zeros(4096)")
WORK = """
for step in range(4000):
    for i in range(50):
        shmem.put(x[i : i + 1], x[:1], 0)
    np.sqrt(x).sum(), sum(range(3000)), shmem.barrier_all()
"""''',
    "view = pgaslab.views.dashboard(lab)",
    'times["open"].append(lab.run(WORK).seconds)',
    "view.close()",
    'times["closed"].append(lab.run(WORK).seconds)',
    'print("TIMES", json.dumps(times))',
)
_RUN_CELL = """index => {
    jupyterapp.shell.currentWidget.content.activeCellIndex = index;
    return jupyterapp.commands.execute('notebook:run-cell').then(() => null);
}"""

#: A hundred events to a step on each PE.
_BIG = """
x, ready, right = shmem.zeros(128, "i8"), shmem.new_signal(), (me + 1) % npes
words = [x[i : i + 1] for i in range(98)]
for step in range(1, {steps} + 1):
    for word in words:
        shmem.put(word, words[0], right)
    shmem.signal_add(ready, 1, right)
    shmem.signal_wait_until(ready, ">=", step)
    shmem.barrier_all()
"""


def traced_kernel(name: str) -> Result:
    """By the kernel's own clock, on class W, after a run that compiles it."""
    module = kernels.MODULES[name]
    code = f"from pgaslab.kernels import {module}\n{module}.run('W').seconds"
    times: dict[bool, Times] = {True: [], False: []}
    with pgaslab.Lab(2) as lab:
        lab.run(code)
        for repeat in range(9):
            for trace in rotated(list(times), repeat):
                times[trace].append(max(lab.run(code, trace=trace).values))
    traced, untraced = times[True], times[False]
    return Result(ratio(traced, untraced), f"{timed(traced)}; untraced {timed(untraced)}")


#: What marks cost where they cost most: a statement for PE 0 to time, on arrays that fit a cache.
MARKED = {
    "heap-put": (
        "8-byte put from a symmetric source",
        "for _ in range(20_000): put(one, other, 1)",
    ),
    "index": ("Write through an index array", "A[index] = 1.0"),
    "stencil": ("Compiled stencil", "for _ in range(20): stencil(A, B)"),
    "guarded": ("Compiled stencil under an `if`", "for _ in range(20): guarded(A, B)"),
    "indirect": ("Compiled reads at random indices", "indirect(A, index)"),
}
_MARKED_SETUP = """
from time import perf_counter
n, put, one, other = 1 << 17, shmem.put, shmem.zeros(1), shmem.zeros(1)
A, B = upc.shared(n, block="*"), upc.shared(n, block="*")
index = np.random.default_rng(0).integers(n, size=n)

@jit
def stencil(A, B):
    for i in upc.forall(range(1, n - 1), affinity=B):
        B[i] = A[i - 1] + A[i + 1]

@jit
def guarded(A, B):
    for i in upc.forall(range(n), affinity=B):
        if 0 < i < n - 1:
            B[i] = A[i - 1] + A[i + 1]

@jit
def indirect(A, index):
    total = 0.0
    for k in index:
        total += A[k]
    return total
"""


def marked(name: str) -> Result:
    code = f"start = perf_counter()\nif me == 0:\n    {MARKED[name][1]}\nperf_counter() - start"
    times: dict[bool, Times] = {True: [], False: []}
    with pgaslab.Lab(2) as lab:
        lab.run(_MARKED_SETUP + code)
        for repeat in range(21):
            for trace in rotated(list(times), repeat):
                times[trace].append(lab.run(code, trace=trace).values[0])
    traced, untraced = times[True], times[False]
    return Result(ratio(traced, untraced), f"{timed(traced)}; untraced {timed(untraced)}")


def watched() -> Result:
    with open_notebook(_WATCHED) as (_, page):
        for index in (0, *[1, 2, 3, 4] * 7, 5):
            page.evaluate(_RUN_CELL, index)
            if index == 1:
                page.locator(".jp-OutputArea canvas").first.wait_for(state="attached")
            page.wait_for_timeout(1000 if index == 1 else 300 * (index == 2))
        said = page.locator(".jp-OutputArea-output", has_text="TIMES").inner_text()
    times = json.loads(said.removeprefix("TIMES"))
    shown, plain = times["open"], times["closed"]
    return Result(ratio(shown, plain), f"{timed(shown)}; closed {timed(plain)}")


@functools.cache
def _analysed(events: int) -> tuple[Times, Times]:
    """The times to load a run of so many events, and then to analyse and draw it."""
    loading, analysing = [], []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "big.pgas")
        with pgaslab.Lab(32) as lab:
            lab.run(_BIG.format(steps=events // 3200), events=2 * events).save(path)
        del lab
        for _ in range(3):
            start = time.perf_counter()
            run = pgaslab.load(path)
            loaded = time.perf_counter()
            run.profile(), run.advice(), views.dashboard(run).data
            loading.append(loaded - start)
            analysing.append(time.perf_counter() - loaded)
            del run
    return loading, analysing


def big_trace() -> Result:
    loading, analysing = _analysed(10**7)
    return Result(ratio(analysing, loading), f"{timed(analysing)}; loading {timed(loading)}")


def growth() -> Result:
    large, small = _analysed(10**7)[1], _analysed(10**6)[1]
    return Result(ratio(large, small), f"{timed(large)}; one million {timed(small)}")
