"""Runs kernels on the shared labs, and finds the serial programs that they must agree with."""

from importlib import import_module
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def kernel(labs):
    """`kernel(n, "cg", size="S")` is the `Run` of that kernel on `n` PEs."""

    def run(n, module, **options):
        return labs(n).run(f"import pgaslab\npgaslab.kernels.{module}.run(**{options!r})")

    return run


@pytest.fixture
def report(kernel):
    """The same, but it gives the report, which must be verified and alike on all PEs."""

    def run(n, module, **options):
        first, *others = kernel(n, module, **options).values
        assert first.verified is True, first
        assert first.pes == n
        assert all(other == first for other in others)
        return first

    return run


@pytest.fixture
def benchmarks(monkeypatch):
    """Imports a module of the benchmarks' folder."""
    monkeypatch.syspath_prepend(BENCHMARKS)
    return import_module
