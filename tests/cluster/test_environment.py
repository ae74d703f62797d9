"""The notebook's environment on PEs that a launcher has started."""

import pytest

import pgaslab

READ = "import os; [os.environ.get(name) for name in ('SOLVER', 'MESH', 'PMI_RANK')]"


@pytest.mark.slow
def test_only_later_changes_reach_launched_pes(monkeypatch):
    monkeypatch.setenv("SOLVER", "notebook")
    with pgaslab.Lab(2, launcher="mpi", setup="export SOLVER=setup") as lab:
        ranks = [rank for _, _, rank in lab.run(READ).values]
        monkeypatch.setenv("MESH", "fine")
        monkeypatch.setenv("PMI_RANK", "9")
        assert lab.run(READ).values == [["setup", "fine", rank] for rank in ranks]
        monkeypatch.delenv("SOLVER")
        assert lab.run(READ).values == [[None, "fine", rank] for rank in ranks]
