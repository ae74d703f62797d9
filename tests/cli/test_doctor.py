"""`pgaslab doctor`."""

import re

import pytest

from pgaslab.cli.checks import cluster


def test_a_sound_installation_passes_its_self_test(shell):
    shell.env["PGASLAB_MAX_PES"] = "3"
    done = shell.call("doctor")
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    subjects = re.findall(r"^(?:ok|note) +(\S+)", done.stdout, re.MULTILINE)
    assert {"core", "cores", "memory", "limits", "JupyterLab", "C", "MPI"} <= set(subjects)
    assert "ran a job of two ranks" in done.stdout
    assert subjects[-3:] == ["self-test"] * 3
    assert "at most 3 PEs (PGASLAB_MAX_PES)" in done.stdout
    assert re.fullmatch(r"((ok|note| ) .*\n)+\npgaslab works on this machine.\n", done.stdout)


def test_a_broken_installation_is_reported_with_a_cure_and_no_traceback(shell):
    (shell.folder / "numpy.py").write_text("raise ImportError('built for another Python')")
    done = shell.call("doctor")
    assert (done.returncode, done.stderr) == (1, "")
    assert re.search(r"FAIL .*built for another Python\n +Install pgaslab again", done.stdout)
    assert re.search(r"ok +JupyterLab", done.stdout)


@pytest.mark.slow
def test_an_mpi_that_cannot_make_a_window_is_named_with_its_cure(monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("""
import os
if "PMI_RANK" in os.environ:
    from mpi4py import MPI
    class Win:
        def Create(*_, **__):
            raise MPI.Exception(MPI.ERR_WIN)
    MPI.Win, MPI.get_vendor = Win, lambda: ("Open MPI", (4, 1, 4))
""")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (finding,) = cluster.mpi()
    assert finding.level == "note" and "cannot run a job of two ranks" in finding.text
    assert "OMPI_MCA_osc=ucx" in finding.cure
