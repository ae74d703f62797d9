"""Labs under a real Slurm."""

import json
import shlex
import sys

import pytest

import pgaslab
from tests.hosts import FRONT

WHERE = "import os; x = shmem.full(1, me); os.uname()[1], int(shmem.g(x, npes - 1 - me))"


def test_slurm_gets_every_option_and_the_job_ends_with_the_notebook(slurm, notebook):
    notebook(
        "%pgas start --launcher slurm --nodes 2 --pes-per-node 1 --partition both --account physics"
        " --time 5 --setup 'export COLOUR=teal' --launcher-args --comment=raw"
    )
    lab = "pgaslab.current()"
    assert notebook(f"{lab}.run({WHERE!r}).values").value == [("node1", 1), ("node2", 0)]
    assert notebook(f"{lab}.run('os.environ[\"COLOUR\"]').values").value == ["teal"] * 2
    job = slurm.run(FRONT, "squeue", "--noheader", "--format=%P %a %l %D %k").stdout
    assert job.split() == ["both", "physics", "5:00", "2", "raw"]
    notebook.close()
    slurm.assert_clean()
    assert slurm.until(lambda: not slurm.jobs())


def test_a_wait_in_the_queue_is_told_and_an_interrupt_gives_it_up(slurm, notebook):
    waited = notebook.attempt("""
import signal, sys, threading
def interrupt():
    while "queue" not in sys.stderr.getvalue():
        time.sleep(0.05)
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt, daemon=True).start()
pgaslab.Lab(2, partition="closed")""")
    assert waited.kind == "KeyboardInterrupt"
    assert "Waiting in Slurm's queue as job" in waited.text
    assert slurm.until(lambda: not slurm.jobs())
    assert "nowhere" in notebook.attempt("pgaslab.Lab(2, partition='nowhere')").message
    failed = notebook.attempt("pgaslab.Lab(1, launcher='slurm', setup='false')")
    assert "the set-up lines failed on node1" in failed.message
    slurm.assert_clean()


def test_bench_runs_unattended_in_the_allocation_of_a_batch_job(slurm, tmp_path):
    bench = [sys.executable, "-m", "pgaslab", "bench", "--launcher", "slurm", "--quick"]
    bench += ["--ops", "put,barrier", "--sizes", "8", "-o", str(tmp_path / "saved")]
    # The job has both nodes to itself, so a lab that asked for another would wait for ever.
    words = ["--partition=both", "--nodes=2", "--ntasks=2", "--exclusive", "--time=2"]
    log = tmp_path / "log"
    slurm.run(FRONT, "sbatch", *words, f"--output={log}", "--wrap", shlex.join(bench), check=True)
    assert slurm.until(lambda: not slurm.jobs(), 100)
    assert "MPI across hosts" in log.read_text()
    sweep = pgaslab.load(tmp_path / "saved")
    assert sweep.machine["hosts"] == ["node1", "node2"]
    assert {"put", "barrier"} <= set(sweep.data["op"])
    slurm.assert_clean()


def test_the_doctor_knows_mpi_and_slurm(slurm, notebook):
    checks = "from pgaslab.cli.checks import cluster as c; [*map(str, [*c.mpi(), *c.slurm()])]"
    mpi, queue = notebook(checks).value
    assert "on MPICH" in mpi
    assert "partitions one*, both, closed" in queue


def test_mpi_starts_under_slurm_whatever_lies_in_freed_memory(slurm):
    program = """
import os
from pgaslab.transport import mpi
litter = [os.urandom(1000 + 16 * (k % 400)) for k in range(8000)]
del litter[::2]
print(mpi.load().COMM_WORLD.allreduce(1))"""
    srun = ["srun", "--partition=both", "--nodes=2", "--mpi=pmi2", "--kill-on-bad-exit=1"]
    done = slurm.run(FRONT, *srun, sys.executable, "-c", program, timeout=100)
    assert (done.returncode, done.stdout.split()) == (0, ["2", "2"]), done.stderr


def test_srun_runs_a_notebook_as_one_job(slurm):
    cells = ["%%spmd\nimport os\nx = shmem.full(1, me)", "%%spmd\n" + WHERE.rpartition("; ")[2]]
    book = json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})
    script = (
        'cd "$(mktemp -d)" && printf %s "$1" > a.ipynb && "$0" -m pgaslab run a.ipynb'
        ' && rm a.ipynb && rmdir "$PWD"'
    )
    srun = ["srun", "--partition=both", "--nodes=2", "--mpi=pmi2", "--kill-on-bad-exit=1"]
    done = slurm.run(FRONT, *srun, "sh", "-c", script, sys.executable, book, timeout=100)
    lines = sorted(done.stdout.splitlines())
    assert lines == ["[PE 0] ('node1', 1)", "[PE 1] ('node2', 0)"], done.stderr


@pytest.mark.parametrize(
    ("around", "hosts"),
    [
        ("--nodes=2", ["node1", "node2"]),
        ("--ntasks=3 srun --nodes=1 --ntasks=1", ["node1", "node1", "node2"]),
    ],
)
def test_a_lab_has_a_pe_for_each_task_of_the_allocation(slurm, around, hosts):
    program = (
        "import pgaslab\nwith pgaslab.Lab(launcher='slurm') as lab:\n"
        "    print(*lab.run('import os; os.uname()[1]').values)"
    )
    words = ["salloc", "--partition=both", *around.split(), sys.executable, "-c", program]
    done = slurm.run(FRONT, *words, timeout=200)
    assert done.stdout.split() == hosts, done.stderr
    assert slurm.until(lambda: not slurm.jobs())
