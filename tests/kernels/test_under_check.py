"""The kernels are correct by the standards. Here they share what the other tests compiled."""

import pytest

from pgaslab import kernels

pytestmark = pytest.mark.sampled(3)

SMALLEST = {
    "stream": 1, "forall": 1, "sobel": 3, "nqueens": 1, "spmv": 1, "gups": 1, "heat": 1,
    "odd-even-sort": 1, "shear-sort": 1, "bitonic-sort": 1, "sample-sort": 1,
    "histogram": 1, "index-gather": 1, "kmer": 1, "bfs": 1,
}  # fmt: skip


@pytest.mark.parametrize("n", [2, 4])
@pytest.mark.parametrize("name", kernels.MODULES)
def test_every_kernel_is_clean_at_its_smallest_size(labs, name, n):
    n = 1 if (name, n) == ("shear-sort", 2) else n
    # The smallest size leaves most PEs with nothing, so one that gives each a share follows.
    sizes = [SMALLEST[name], 9] if name in SMALLEST else ["S"]
    options = {"stream": ", opt=3", "heat": ", steps=5", "kmer": ", k=3"}.get(name, "")
    calls = ", ".join(f"kernel.run({size!r}{options}).verified" for size in sizes)
    text = f"from pgaslab.kernels import {kernels.MODULES[name]} as kernel\nall([{calls}])"
    run = labs(n).run(text, check=True)
    assert ([finding.message for finding in run.findings], run.complete) == ([], True)
    assert run.values == [True] * n
