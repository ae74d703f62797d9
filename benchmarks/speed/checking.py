"""What it costs to check a run for races."""

from __future__ import annotations

import time

import pgaslab
from pgaslab import kernels
from pgaslab.measure.bench.ratios import Times, ratio
from pgaslab.probes.cases import rotated
from speed import Result
from speed.operations import timed

#: The kernels that compile nothing, and the PEs that each is run on.
INTERPRETED = {
    "cg": 2, "is": 2, "mg": 2, "ft": 2, "heat": 2,
    "odd-even-sort": 2, "bitonic-sort": 2, "shear-sort": 4,
}  # fmt: skip


def checked_kernel(name: str) -> Result:
    """The whole of `Lab.run`, verdict included, at the kernel's default size."""
    module = kernels.MODULES[name]
    code = f"from pgaslab.kernels import {module}\n{module}.run().verified"
    times: dict[bool, Times] = {True: [], False: []}
    with pgaslab.Lab(INTERPRETED[name]) as lab:
        lab.run(code, check=True)
        for repeat in range(5):
            for check in rotated(list(times), repeat):
                start = time.perf_counter()
                run = lab.run(code, check=check)
                times[check].append(time.perf_counter() - start)
                if not all(run.values) or (check and not run.complete):
                    raise RuntimeError(f"{name} got a wrong answer, or was not wholly checked")
    checked, plain = times[True], times[False]
    return Result(ratio(checked, plain), f"{timed(checked)}; unchecked {timed(plain)}")
