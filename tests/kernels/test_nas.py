import numpy as np
import pytest

import pgaslab
from pgaslab.kernels import npb


def test_the_random_numbers_are_those_of_the_recurrence():
    states = [npb.SEED]
    for _ in range(1000):
        states.append(states[-1] * 1220703125 % 2**46)
    assert (npb.draws(0, 1000) * 2**46).tolist() == states[1:]
    assert (npb.draws(990, 10) * 2**46).tolist() == states[991:]
    assert npb.state(1_000_000) == 50447193586593


def test_nan_agrees_with_nothing():
    assert npb.agrees(1 + 1e-9, 1, 1e-8)
    assert not npb.agrees(1 + 1e-7, 1, 1e-8)
    assert not npb.agrees(np.nan, 1, 1e-8)


@pytest.mark.sampled
@pytest.mark.parametrize(("module", "pes"), [("cg", (1, 3)), ("mg", (1, 3, 8)), ("ft", (1, 5))])
def test_class_s_gives_the_serial_programs_answer_on_any_pes(report, benchmarks, module, pes):
    expected, _ = benchmarks(f"serial.{module}").run("S")
    for n in pes:
        assert report(n, module).result == pytest.approx(expected, rel=1e-10)


@pytest.mark.slow
def test_ep_gives_the_serial_programs_sums_and_the_known_rings(report, benchmarks):
    found = report(3, "ep")
    assert found.result == pytest.approx(benchmarks("serial.ep").run("S")[0], rel=1e-10)
    rings = [row["pairs"] for row in found.tables["Gaussian pairs"]]
    assert rings == [6140517, 5865300, 1100361, 68546, 1648, 17]


@pytest.mark.parametrize("n", [1, 3, 8])
def test_is_passes_every_check_and_ranks_as_the_serial_program(labs, report, benchmarks, n):
    assert report(n, "npb_is").result == 51
    code = """
keys = pgaslab.kernels.npb_is.Keys(2**16, 2**11, 2**9)
for t in range(1, 11):
    keys[t], keys[t + 10] = t, 2**11 - t
keys.rank()[2]
"""
    ranks = np.concatenate(labs(n).run(code).values)
    assert np.array_equal(ranks, benchmarks("serial.npb_is").run("S")[0])


@pytest.mark.slow
@pytest.mark.parametrize("module", ["cg", "npb_is", "mg", "ft"])
def test_class_w_verifies(report, module):
    assert report(2, module, size="W").size == "W"


def test_ft_puts_every_pes_share_of_each_transpose_into_every_other(kernel):
    piece, transposes = 32 * 32 * 64 * 16, 8
    assert kernel(2, "ft").traffic.tolist() == [[piece * transposes] * 2] * 2


def test_mg_gets_only_a_few_planes(kernel):
    traffic = kernel(2, "mg").traffic
    assert 0 < traffic[0, 1] < 100 * 32 * 32 * 8


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("module", "name", "wrong"),
    [
        ("cg", "STEPS", "1"),
        ("mg", "CHARGES", "9"),
        ("ft", "ALPHA", "1.0001e-6"),
        ("npb_is", "CLASSES", "{'S': (2**16, 2**11, 2**9, [(48427, 1, 1)])}"),
        ("ep", "SEED", "314159265"),
        ("odd_even_sort", "sort_along", "lambda *_: None"),
    ],
)
def test_a_kernel_that_is_broken_says_so(labs, module, name, wrong):
    code = f"""
import pgaslab, unittest.mock
with unittest.mock.patch.object(pgaslab.kernels.{module}, "{name}", {wrong}):
    found = pgaslab.kernels.{module}.run()
found
"""
    for found in labs(3).run(code).values:
        assert found.verified is False
        assert "NOT VERIFIED" in repr(found)


def test_an_unknown_class_is_named(kernel):
    with pytest.raises(pgaslab.PEError, match="one of S, W, A, not 'B'"):
        kernel(2, "mg", size="B")
