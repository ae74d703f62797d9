"""Compiled code is measured as the same code is when interpreted."""

import pytest

pytestmark = pytest.mark.slow

FUNCTION = """\
def fill(A, x, count):
    for i in range(1000 * upc.MYTHREAD, 1000 * upc.MYTHREAD + 1000):
        A[i] = i
    for i in range(count):
        shmem.atomic_add(x[0:1], 1, 0)
    upc.notify()
    upc.wait()
compiled = jit(fill, opt=0)
A, x = upc.shared(3000), shmem.zeros(1, "i8")
compiled(A, x, 1)
"""


def test_compiled_code_has_the_same_counts_and_the_same_advice(labs):
    lab = labs(3)
    lab.run(FUNCTION)
    runs = [lab.run(f"with pgaslab.region('r'): {f}(A, x, 5000)") for f in ("fill", "compiled")]
    columns = ["factor", "op", "variable", "line", "region", "pe", "count", "bytes"]
    plain, compiled = (run.profile().query("count > 0")[columns].values.tolist() for run in runs)
    assert compiled == plain
    assert len(runs[1].events) < 100 < len(runs[0].events)
    for run in runs:
        assert abs(run.profile().groupby("pe")["seconds"].sum() - run.seconds).max() < 1e-9
    assert {(each.kind, each.block) for each in runs[0].advice()} >= {("layout", 1000)}
    assert ("hot-spot", [0], [5]) in [(a.kind, a.pes, a.lines) for a in runs[1].advice()]


def test_a_compiled_loop_with_a_step_is_told_the_layout_that_fits_it(labs):
    lab = labs(3)
    lab.run("@jit(opt=0)\ndef deal(A):\n    for i in range(upc.MYTHREAD, 90_000, 3): A[i] = i")
    lab.run("A, B = upc.shared(90_000, block='*'), upc.shared(90_000, block=1)\ndeal(A), deal(B)")
    assert [each.block for each in lab.run("deal(A)").advice() if each.kind == "layout"] == [1]
    assert lab.run("deal(B)").traffic.trace() == 90_000 * 8
