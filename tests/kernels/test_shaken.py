"""Every kernel is correct by the standards, so it passes when its transfers are shaken."""

import pytest

from pgaslab.kernels import MODULES

pytestmark = pytest.mark.sampled(3)

# The labs and levels are those of the other tests here, so nothing is compiled for this one alone.
PES = {"stream": 2, "forall": 2, "shear_sort": 4, "bitonic_sort": 4, "cg": 2, "mg": 2, "ft": 2}
OPTIONS = {
    **{module: {"size": "S"} for module in ("ep", "cg", "npb_is", "mg", "ft")},
    "stream": {"size": 8, "opt": 3},
    "forall": {"size": 8, "opt": 1},
    "kmer": {"size": 300},
}


@pytest.mark.parametrize("module", MODULES.values())
def test_a_kernel_passes_shaken(labs, module):
    n, options = PES.get(module, 3), OPTIONS.get(module, {"size": 8})
    code = f"import pgaslab\npgaslab.kernels.{module}.run(**{options!r}).verified"
    assert labs(n).run(code, shake=1, timeout=110).values == [True] * n
