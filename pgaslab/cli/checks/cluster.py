"""What a lab on several hosts needs here: an MPI that works, and Slurm if there is one."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec

from pgaslab.cli.checks.findings import Finding, Level

# In a process of its own: a broken MPI library may end whoever loads it. MPI is not started,
# since that opens ports.
_LIBRARY = """
import mpi4py
mpi4py.rc.initialize = False
from mpi4py import MPI
name, version = MPI.get_vendor()
print(f"mpi4py {mpi4py.__version__} on {name} {'.'.join(map(str, version))}")
"""


def mpi() -> Iterator[Finding]:
    from pgaslab.lab.cluster import commands

    mpiexec = commands.find("mpiexec")
    cure = f"Only a lab on several hosts needs it. {commands.INSTALL_MPI}"
    if find_spec("mpi4py") is None:
        yield Finding(
            Level.NOTE, "MPI", f"{mpiexec}, but no mpi4py" if mpiexec else "not found", cure
        )
        return
    said = commands.output_of(sys.executable, "-P", "-c", _LIBRARY).strip().splitlines()
    library = next((line for line in said if line.startswith("mpi4py ")), None)
    if library is None:
        yield Finding(Level.NOTE, "MPI", f"mpi4py cannot load an MPI: {''.join(said[-1:])}", cure)
    elif mpiexec is None:
        cure = "Only Slurm can start it, until its mpiexec is on PATH."
        yield Finding(Level.NOTE, "MPI", f"{library}, with no mpiexec", cure)
    elif commands.is_open_mpi(mpiexec) != ("Open MPI" in library):
        cure = "Each rank would be a job of its own. Put that library's mpiexec first on PATH."
        yield Finding(Level.NOTE, "MPI", f"{library}, but {mpiexec} is another MPI's", cure)
    else:
        yield Finding(Level.OK, "MPI", f"{library}, started by {mpiexec}")


def slurm() -> Iterator[Finding]:
    from pgaslab.lab.cluster import commands

    if (srun := commands.find("srun")) is None:
        yield Finding(Level.OK, "Slurm", "not found; only --launcher slurm needs it")
        return
    # Without its settings, Slurm would spend a long time searching the network for them.
    places = (os.environ.get("SLURM_CONF", ""), "/etc/slurm/slurm.conf", "/run/slurm/conf")
    if os.path.dirname(srun) in ("/usr/bin", "/bin") and not any(map(os.path.exists, places)):
        cure = "If this machine belongs to a cluster, set SLURM_CONF."
        yield Finding(Level.NOTE, "Slurm", "installed, but with no slurm.conf here", cure)
        return
    sinfo = os.path.join(os.path.dirname(srun), "sinfo")
    said = commands.output_of(sinfo, "--noheader", "--format=partition %P").splitlines()
    if not (partitions := [line.split()[1] for line in said if line.startswith("partition ")]):
        cure = "Try `sinfo`, and ask the cluster's administrator."
        yield Finding(Level.NOTE, "Slurm", f"does not answer. {''.join(said[-1:])}", cure)
        return
    inside = f"; a lab would reuse job {job}" if (job := commands.allocation()) else ""
    version = commands.output_of(srun, "--version").strip()
    yield Finding(Level.OK, "Slurm", f"{version}, with partitions {', '.join(partitions)}{inside}")
    plugin = commands.mpi_plugin(srun)
    if plugin is not None and plugin not in commands.output_of(srun, "--mpi=list"):
        cure = "See `srun --mpi=list`, and give the lab --launcher-args=--mpi=NAME."
        yield Finding(Level.NOTE, "Slurm", f"lacks the {plugin} plug-in that this MPI needs", cure)
