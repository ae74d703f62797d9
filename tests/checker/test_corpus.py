"""The checker on the corpus: no miss and no false alarm."""

import pytest

from tests.checker.corpus import CORRECT, FAULTY

pytestmark = pytest.mark.sampled(60)


def each(programs):
    return pytest.mark.parametrize("program", programs, ids=lambda program: program.name)


@each(FAULTY)
def test_a_fault_is_found_at_its_lines(labs, program):
    run = labs(program.pes).run(program.text, check=True, timeout=100)
    messages = [finding.message for finding in run.findings]
    assert {finding.kind for finding in run.findings} == {program.kind}, messages
    if program.variable is not None:
        assert {finding.variable for finding in run.findings} == {program.variable}, messages
    assert program.lines <= {line for finding in run.findings for line in finding.lines}, messages
    assert all(program.lines & set(finding.lines) for finding in run.findings), messages
    assert run.complete
    if program.cures:
        cures = [finding.cure for finding in run.findings]
        assert cures[0].startswith(program.cures[0]), cures
        assert all(cure.startswith(program.cures) for cure in cures), cures
        assert all(any(cure.startswith(start) for cure in cures) for start in program.cures), cures


@each(CORRECT)
def test_a_corrected_program_is_clean(labs, program):
    run = labs(program.pes).run(program.text, check=True, timeout=100)
    assert [finding.message for finding in run.findings] == []
    assert run.complete
    assert all(run.values)
