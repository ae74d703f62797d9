"""`pgaslab run --trace` keeps a script's run."""

import pytest

import pgaslab

PROGRAM = """
x = shmem.zeros(1, "i8")
for i in range(100):
    shmem.p(x, i, 1 - me)
print("out", me), print("err", me, file=sys.stderr)
"""


def test_a_traced_script_is_saved_with_its_source_and_output(shell):
    done = shell.run(2, PROGRAM, "--trace", "run.pgas", "--events", "1e2")
    assert done.returncode == 0, done.stderr
    run = pgaslab.load(shell.folder / "run.pgas")
    puts = run.profile().query("op == 'put'")
    assert puts[["variable", "line", "count"]].to_numpy().tolist() == [["x", 4, 100]] * 2
    assert (len(run.events), run.dropped) == (100, 102)
    assert (run.stdout, run.stderr) == (["out 0\n", "out 1\n"], ["err 0\n", "err 1\n"])
    assert run._sources[puts["file"].iloc[0]] == (shell.folder / "prog.py").read_text()
    assert run.setup_seconds > 0 and run.error is None


def test_a_script_that_deadlocks_is_saved_too(shell):
    done = shell.run(2, PROGRAM + "me or shmem.barrier_all()", "--trace", "run.pgas")
    assert done.returncode == 1 and "DeadlockError" in done.stderr
    run = pgaslab.load(shell.folder / "run.pgas")
    assert run.error == done.stderr[done.stderr.index("DeadlockError") :].rstrip()
    assert run.phases["line"].tolist() == [6, 0]
    profile = run.profile()
    assert profile.query("op == 'barrier_all'")[["pe", "line"]].to_numpy().tolist() == [[0, 6]]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--trace", "nowhere/run.pgas"], "no folder"),
        (["--trace", "prog.py"], "file to save the run in"),
        (["--events", "5"], "needs --trace"),
    ],
)
def test_a_trace_that_cannot_be_kept_is_refused_before_the_run(shell, flags, reason):
    done = shell.run(1, "print('ran')", *flags)
    assert (done.returncode, done.stdout) == (2, "") and reason in done.stderr
    assert "ran" in (shell.folder / "prog.py").read_text()
