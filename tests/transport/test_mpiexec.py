"""`mpiexec -n N python prog.py`, with no lab: it ends, and says why."""

import subprocess
import textwrap
import time

import psutil
import pytest

from tests.hosts import local_mpiexec
from tests.ranks import ROOT

PREAMBLE = (
    "from tests.hosts import pretend_host; pretend_host(); "
    "import os, sys; from pgaslab import shmem; me, n = shmem.my_pe(), shmem.n_pes()"
)


def is_running(path):
    commands = (process.info["cmdline"] for process in psutil.process_iter(["cmdline"]))
    return any(str(path) in (words or ()) for words in commands)


@pytest.fixture(params=["local", pytest.param("hosts", marks=pytest.mark.slow)])
def mpiexec(request, tmp_path):
    start = request.getfixturevalue("hosts").mpiexec if request.param == "hosts" else local_mpiexec

    def run(program, places=(0, 1), env=()):
        (path := tmp_path / "prog.py").write_text(PREAMBLE + textwrap.dedent(program))
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        job = start(places, path, text=True, env={"PYTHONPATH": ROOT, **dict(env)}, **pipes)
        try:
            out, err = job.communicate(timeout=90)
        finally:
            job.terminate()
        deadline = time.monotonic() + 20
        while is_running(path):
            assert time.monotonic() < deadline, "a PE was left behind"
            time.sleep(0.05)
        return job.returncode, out, err

    return run


@pytest.mark.parametrize("places", [(0, 0, 1), (0, 0, 0)])
def test_a_program_runs_and_its_heap_outlasts_its_end(mpiexec, places):
    status, out, err = mpiexec(
        """
        import subprocess, time
        x = shmem.full(1, 10 * me)
        if me == 0:
            time.sleep(0.3)
            child = "from pgaslab import shmem; print(shmem.n_pes())"
            print([shmem.g(x, pe) for pe in range(n)], flush=True)
            subprocess.run([sys.executable, "-c", child])
        """,
        places,
    )
    assert (status, out, err) == (0, "[0, 10, 20]\n1\n", "")


def test_a_failure_names_its_pe_host_and_line(mpiexec):
    status, _, err = mpiexec("\n1 / (1 - me)\nshmem.barrier_all()")
    assert status == 1
    assert "PEError: PE 1 failed, on node2." in err
    assert "line 2" in err and "ZeroDivisionError" in err


def test_a_deadlock_is_proved_across_hosts(mpiexec):
    status, _, err = mpiexec("\nif me != 2:\n    shmem.barrier_all()", (0, 1, 1))
    assert status == 1
    assert "DeadlockError: no PE can go on." in err
    assert "PEs 0, 1  wait in barrier_all()    prog.py, line 3" in err
    assert "Line 3 is inside `if me != 2:`" in err


def test_a_mismatch_is_caught_across_hosts(mpiexec):
    status, _, err = mpiexec("\nx = shmem.zeros(4 + me)")
    assert status == 1
    assert "MismatchError" in err and "4 x float64" in err and "5 x float64" in err


def test_a_crash_ends_the_job_and_shows_its_line(mpiexec):
    status, _, err = mpiexec("\nif me: os.abort()\nshmem.barrier_all()")
    assert status and 'prog.py", line 2' in err


def test_global_exit_ends_every_pe_with_its_status(mpiexec):
    assert mpiexec("\nif me: shmem.global_exit(7)\nwhile True: pass")[0] == 7


def test_a_start_that_fails_on_one_host_names_it_on_all(mpiexec):
    status, _, err = mpiexec("", (0, 1, 1), env={"PGASLAB_MAX_PES": "1"})
    assert status and "PE 1 cannot start on node2: the number of PEs must be from 1 to 1" in err


def test_a_forked_child_may_exit(mpiexec):
    status, out, err = mpiexec(
        """
        import warnings
        warnings.filterwarnings("ignore", ".* use of fork")  # Python 3.12 and later warn.
        x = shmem.full(1, me)
        if not os.fork():
            sys.exit(3)
        ended = os.waitstatus_to_exitcode(os.wait()[1])
        shmem.barrier_all()
        assert (ended, shmem.g(x, 1 - me)) == (3, 1 - me)
        """
    )
    assert (status, out, err) == (0, "", "")
