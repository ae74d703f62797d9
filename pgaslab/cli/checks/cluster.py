"""What a lab on several hosts needs here: an MPI that works, and Slurm if there is one."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec

from pgaslab.cli.checks.findings import Finding, Level

# In a process of its own: a broken MPI library may end whoever loads it.
_LIBRARY = """
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
name, version = MPI.get_vendor()
print(f"mpi4py {mpi4py.__version__} on {name} {'.'.join(map(str, version))}")
"""
_TWO_RANKS = """
from pgaslab import shmem
me, x = shmem.my_pe(), shmem.zeros(2, "i8")
shmem.p(x[:1], me + 1, 1 - me)
shmem.atomic_add(x[1:], 5, 1 - me)
shmem.barrier_all()
assert x.tolist() == [2 - me, 5], "a put or an atomic delivered wrong data"
"""
_AS_TWO_HOSTS = {
    "PGASLAB_SHARE_MEMORY": "0",
    "SHMEM_SYMMETRIC_SIZE": "1M",
    # Open MPI makes windows in shared memory that it could not make between hosts.
    "OMPI_MCA_btl": "self,tcp",
    "OMPI_MCA_btl_tcp_if_include": "127.0.0.1/8",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}
#: mpiexec would spread over the hosts of a batch job.
_SCHEDULERS = ("SLURM_", "PBS_", "LSB_", "PE_HOSTFILE")
_PATIENCE = 60


def _two_rank_fault(mpiexec: str, open_mpi: bool) -> str:
    """Run two PEs here that reach each other only through MPI, and say what went wrong."""
    words = [mpiexec, "-n", "2", *(["--oversubscribe"] if open_mpi else [])]
    variables = {k: v for k, v in os.environ.items() if not k.startswith(_SCHEDULERS)}
    with subprocess.Popen(
        [*words, sys.executable, "-P", "-c", _TWO_RANKS],
        env=variables | _AS_TWO_HOSTS,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as job:
        try:
            said = job.communicate(timeout=_PATIENCE)[0]
        except subprocess.TimeoutExpired:
            # Unlike a kill, this lets mpiexec end its ranks.
            job.terminate()
            return f"It did not end in {_PATIENCE} s. Check the firewall, or use another MPI."
    if not job.returncode:
        return ""
    cause = re.search(r"(?<!PE)Error: (\w.*)", said)
    return cause[1] if cause else " ".join(said.replace("--", "").split())[:300] or "It crashed."


def mpi() -> Iterator[Finding]:
    from pgaslab.lab.cluster import commands, site

    mpiexec = site.find("mpiexec")
    cure = f"Only a lab on several hosts needs it. {commands.INSTALL_MPI}"
    if find_spec("mpi4py") is None:
        yield Finding(
            Level.NOTE, "MPI", f"{mpiexec}, but no mpi4py" if mpiexec else "not found", cure
        )
        return
    said = site.output_of(sys.executable, "-P", "-c", _LIBRARY).strip().splitlines()
    library = next((line for line in said if line.startswith("mpi4py ")), None)
    if library is None:
        yield Finding(Level.NOTE, "MPI", f"mpi4py cannot load an MPI: {''.join(said[-1:])}", cure)
    elif mpiexec is None:
        cure = "Only Slurm can start it, until its mpiexec is on PATH."
        yield Finding(Level.NOTE, "MPI", f"{library}, with no mpiexec", cure)
    elif commands.is_open_mpi(mpiexec) != ("Open MPI" in library):
        cure = "Each rank would be a job of its own. Put that library's mpiexec first on PATH."
        yield Finding(Level.NOTE, "MPI", f"{library}, but {mpiexec} is another MPI's", cure)
    elif fault := _two_rank_fault(mpiexec, "Open MPI" in library):
        yield Finding(Level.NOTE, "MPI", f"{library} cannot run a job of two ranks", fault)
    else:
        yield Finding(Level.OK, "MPI", f"{library}; {mpiexec} ran a job of two ranks")


def slurm() -> Iterator[Finding]:
    from pgaslab.lab.cluster import commands, site

    if (srun := site.find("srun")) is None:
        yield Finding(Level.OK, "Slurm", "not found; only --launcher slurm needs it")
        return
    # Without its settings, Slurm would spend a long time searching the network for them.
    places = (os.environ.get("SLURM_CONF", ""), "/etc/slurm/slurm.conf", "/run/slurm/conf")
    if os.path.dirname(srun) in ("/usr/bin", "/bin") and not any(map(os.path.exists, places)):
        cure = "If this machine belongs to a cluster, set SLURM_CONF."
        yield Finding(Level.NOTE, "Slurm", "installed, but with no slurm.conf here", cure)
        return
    sinfo = os.path.join(os.path.dirname(srun), "sinfo")
    said = site.output_of(sinfo, "--noheader", "--format=partition %P").splitlines()
    if not (partitions := [line.split()[1] for line in said if line.startswith("partition ")]):
        cure = "Try `sinfo`, and ask the cluster's administrator."
        yield Finding(Level.NOTE, "Slurm", f"does not answer. {''.join(said[-1:])}", cure)
        return
    inside = f"; a lab would reuse job {job}" if (job := site.allocation()) else ""
    version = site.output_of(srun, "--version").strip()
    yield Finding(Level.OK, "Slurm", f"{version}, with partitions {', '.join(partitions)}{inside}")
    plugin = commands.mpi_plugin(srun)
    if plugin is not None and plugin not in site.output_of(srun, "--mpi=list"):
        cure = "See `srun --mpi=list`, and give the lab --launcher-args=--mpi=NAME."
        yield Finding(Level.NOTE, "Slurm", f"lacks the {plugin} plug-in that this MPI needs", cure)
