"""`pgaslab doctor`."""

import re


def test_a_sound_installation_passes_its_self_test(shell):
    shell.env["PGASLAB_MAX_PES"] = "3"
    done = shell.call("doctor")
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    subjects = re.findall(r"^(?:ok|note) +(\S+)", done.stdout, re.MULTILINE)
    assert {"core", "cores", "memory", "limits", "JupyterLab", "MPI"} <= set(subjects)
    assert subjects[-3:] == ["self-test"] * 3
    assert "at most 3 PEs (PGASLAB_MAX_PES)" in done.stdout
    assert re.fullmatch(r"((ok|note| ) .*\n)+\npgaslab works on this machine.\n", done.stdout)


def test_a_broken_installation_is_reported_with_a_cure_and_no_traceback(shell):
    (shell.folder / "numpy.py").write_text("raise ImportError('built for another Python')")
    done = shell.call("doctor")
    assert (done.returncode, done.stderr) == (1, "")
    assert re.search(r"FAIL .*built for another Python\n +Install pgaslab again", done.stdout)
    assert re.search(r"ok +JupyterLab", done.stdout)
