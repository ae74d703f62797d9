"""A process knows whether a launcher has started others with it."""

import os
import subprocess
import sys

import pytest

from pgaslab.transport import launchers
from tests.hosts import MPIEXEC, mpi_environment

WHO = "from pgaslab import shmem as s; print(f'{s.my_pe()} of {s.n_pes()}\\n', end='', flush=True)"


@pytest.mark.parametrize(
    ("variables", "size"),
    [
        ("", 1),
        ("SLURM_JOB_ID=7 SLURM_NTASKS=64 SLURM_PROCID=0", 1),
        ("PMI_RANK=0 PMI_SIZE=1 PMI_FD=5 SLURM_STEP_NUM_TASKS=8", 1),
        ("SLURM_STEP_NUM_TASKS=4 SLURM_PTY_PORT=1", 1),
        ("PMI_RANK=0 PMI_SIZE=3", 3),
        ("SLURM_STEP_NUM_TASKS=4", 4),
        ("PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0 SLURM_STEP_NUM_TASKS=4", 4),
        ("OMPI_COMM_WORLD_SIZE=2 PMIX_RANK=0 PMI_SIZE=1", 2),
        ("PMI_PORT=a:1 PMI_ID=0 PMI_SIZE=1", None),
        ("PMIX_RANK=0 SLURM_STEP_NUM_TASKS=1", None),
        ("PALS_RANKID=0", None),
        ("ALPS_APP_PE=0", None),
        ("PMI_RANK=0", None),
    ],
)
def test_only_a_launchers_word_makes_a_job_of_one(monkeypatch, variables, size):
    monkeypatch.setattr(os, "environ", dict(each.split("=") for each in variables.split()))
    assert launchers.stated_size() == size
    launchers.take_rank()
    assert launchers.stated_size() == 1


def run(*words, **variables):
    environment = mpi_environment() | {"UCX_TLS": "sm,self"} | variables
    return subprocess.run(words, env=environment, capture_output=True, text=True, timeout=90)


@pytest.mark.slow
def test_ranks_ask_mpi_where_the_launcher_states_no_size():
    hydra = os.path.join(sys.prefix, "bin", "mpiexec")
    library = os.path.join(sys.prefix, "lib", "libmpi.so.12")
    done = run(hydra, "-pmi-port", "-n", "2", sys.executable, "-c", WHO, MPI4PY_LIBMPI=library)
    assert sorted(done.stdout.splitlines()) == ["0 of 2", "1 of 2"], done.stderr


@pytest.mark.slow
def test_a_rank_that_mpi_takes_for_a_whole_job_is_refused():
    done = run(sys.executable, "-c", WHO, PALS_RANKID="0", PALS_LOCAL_SIZE="2")
    assert (done.returncode, done.stdout) == (1, "")
    assert "MPI takes each for a job of its own" in done.stderr


@pytest.mark.slow
def test_a_pe_can_launch_a_job_of_its_own():
    inner = [str(MPIEXEC), "-n", "2", sys.executable, "-c", WHO]
    outer = f"import subprocess, pgaslab.shmem as s; s.my_pe() or subprocess.run({inner})"
    done = run(MPIEXEC, "-n", "2", sys.executable, "-c", outer)
    assert sorted(done.stdout.splitlines()) == ["0 of 2", "1 of 2"], done.stderr
