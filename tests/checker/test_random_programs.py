"""The checker reports exactly the pairs of lines that a brute-force search does."""

import pytest

from tests.checker.oracle import Program

pytestmark = pytest.mark.sampled

SEEDS = 60


@pytest.mark.parametrize("npes", [2, 3, 4])
def test_random_programs_have_exactly_the_oracles_races(labs, npes):
    lab, racy = labs(npes, clean=True), 0
    for seed in range(npes * SEEDS, (npes + 1) * SEEDS):
        program = Program(seed, npes)
        run = lab.run(program.text, check=True, timeout=60)
        found = {(frozenset(each.lines), each.variable) for each in run.findings}
        assert found == program.races(run.values), f"seed {seed}:\n{program.text}"
        assert run.complete
        racy += bool(found)
    assert SEEDS // 5 < racy < SEEDS - SEEDS // 5
