"""Random loops, layouts and thread counts give the interpreter's result at every level."""

import os
import runpy
from pathlib import Path

import pytest

loops = runpy.run_path(str(Path(__file__).with_name("random_loops.py")))
#: For a longer search: PGASLAB_LOOP_SEEDS=200 pytest tests/compiler/test_random_loops.py
SEEDS = range(int(os.environ.get("PGASLAB_LOOP_SEEDS", "6")))


# Seed 4 runs on one PE, so it compiles the least.
@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=[] if seed == 4 else [pytest.mark.slow]) for seed in SEEDS]
)
def test_every_level_gives_the_interpreters_result(labs, seed):
    threads = (3, 4, 2, 2, 1, 2, 5)[seed % 7]
    lab, text = labs(threads), loops["source"](seed)
    lab.push(cases=loops["cases"](seed, threads, 40), viewing="views[" in text)
    lab.run(loops["RUNNER"] + text)
    expected = lab.run("shifted = plain_shifted\noutcomes(f, cases, viewing)")
    assert any(value != "IndexError" for value, *_ in expected.values[-1])
    # A PE that skips the loop need not compile it.
    lab.run(f"shifted, idle = compiled_shifted, me != npes - 1 and {'if me ==' in text}")
    for opt in range(4):
        run = lab.run(f"outcomes(f if idle else jit(f, opt={opt}), cases, viewing)")
        assert run.values == expected.values, f"at opt={opt}:\n{text}"
        if opt < 3:
            assert (run.traffic == expected.traffic).all(), f"at opt={opt}:\n{text}"
