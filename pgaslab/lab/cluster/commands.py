"""What to say to mpiexec and to srun. Every command is a list of words: no shell reads a name."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec

from pgaslab.errors import PgasError
from pgaslab.host.machine import BLAS_VARIABLES
from pgaslab.lab.cluster.site import allocation, find, output_of
from pgaslab.lab.options import LabConfig
from pgaslab.launch.remote import link, rank_wrapper

INSTALL_MPI = (
    "Load the site's MPI and run `pip install mpi4py`, or else `pip install mpi4py mpich`."
)
# With no terminal to ask on, ssh should fail at once.
_SSH = "-oBatchMode=yes -oConnectTimeout=15"
#: Open MPI gives the ranks on other hosts only the variables that it is told to.
_PASSED_ON = (
    "PGASLAB_",
    "PYTHON",
    "MALLOC_",
    "MPI4PY_",
    "UCX_",
    "FI_",
    "LD_LIBRARY_PATH",
    *BLAS_VARIABLES,
)
_ALLOCATIONS = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "PE_HOSTFILE")
#: These ask for an allocation, so they mean nothing inside one.
REQUESTS = ("partition", "account", "time")


@dataclass(frozen=True)
class Command:
    """What follows `mpiexec -n N` or `srun -n N`, and what to add to the environment."""

    arguments: list[str]
    variables: dict[str, str] = field(default_factory=dict)


def is_open_mpi(mpiexec: str) -> bool:
    return bool(re.search(r"Open ?(MPI|RTE)|PRTE", output_of(mpiexec, "--version")))


def require(config: LabConfig) -> str:
    """Give the launcher's path, or say what this machine lacks."""
    here = os.uname().nodename
    if config.way == "slurm":
        if (srun := find("srun")) is None:
            raise PgasError(f"{here} has no srun. Start the notebook on the cluster's login node.")
        return srun
    if (mpiexec := find("mpiexec")) is None:
        raise PgasError(f"{here} has no MPI: mpiexec was not found. {INSTALL_MPI}")
    if find_spec("mpi4py") is None:
        raise PgasError(f"{here} has no mpi4py in {sys.executable}. {INSTALL_MPI}")
    return mpiexec


def address_for(config: LabConfig) -> str:
    """Where to listen: on no more of this machine's addresses than the PEs need."""
    if config.address is not None:
        return config.address
    if config.shares:
        return address_towards(list(config.shares))
    elsewhere = config.launcher_args or any(name in os.environ for name in _ALLOCATIONS)
    return link.EVERYWHERE if config.way == "slurm" or elsewhere else "127.0.0.1"


def address_towards(hosts: list[str]) -> str:
    """The one address of ours that `hosts` reach, if the routes show one."""
    here = os.uname().nodename
    try:
        found = {link.address_towards(name.rpartition("@")[2]) for name in hosts if name != here}
    except (OSError, UnicodeError):
        # Perhaps an alias that only ssh knows.
        return link.EVERYWHERE
    found = {address for address in found if not address.startswith("127.")} or {"127.0.0.1"}
    return found.pop() if len(found) == 1 else link.EVERYWHERE


def rank_program(config: LabConfig) -> list[str]:
    python = [sys.executable, "-P", "-c", rank_wrapper.PROGRAM]
    if not config.setup:
        return python
    complain = 'echo "pgaslab: the set-up lines failed on $(uname -n), with status $?" >&2'
    first = ['cd "$1" 2>/dev/null; shift', f"trap '{complain}' EXIT", "set -e"]
    script = "\n".join([*first, *config.setup, 'exec "$@"'])
    return ["bash", "-c", script, "setup", os.getcwd(), *python]


def mpiexec(
    config: LabConfig, program: str, address: str, environment: Mapping[str, str]
) -> Command:
    hosts = ",".join(f"{name}:{count}" for name, count in config.shares.items())
    if is_open_mpi(program):
        arguments = ["--host", hosts] if hosts else []
        arguments += ["--oversubscribe", "--bind-to", "none"]
        for name in sorted({link.TICKET, *environment}):
            if name.startswith(_PASSED_ON):
                arguments += ["-x", name]
        ssh = ["PRTE_MCA_plm_ssh_args", "OMPI_MCA_plm_rsh_args"]
    else:
        arguments = ["-hosts", hosts] if hosts else []
        # Hydra's helpers would call back by this machine's name, which few other hosts know.
        if hosts and address != link.EVERYWHERE and "HYDRA_IFACE" not in environment:
            arguments += ["-localhost", address]
        ssh = ["HYDRA_LAUNCHER_EXTRA_ARGS"] if hosts and allocation() is None else []
    variables = {name: f"{environment.get(name, '')} {_SSH}".strip() for name in ssh}
    # Hydra dies without a word on a host that lacks our folder. PEs go there later, if they can.
    return Command([*arguments, "-wdir", "/", *config.launcher_args], variables)


def srun(config: LabConfig, program: str) -> Command:
    """Outside an allocation srun asks for one, which then lasts just as long as the lab."""
    inside = allocation() is not None
    arguments = [
        *("--job-name=pgaslab", "--export=ALL", "--cpu-bind=none", "--kill-on-bad-exit=1"),
        *(f"--{k}={v}" for k, v in config.slurm.items() if not (inside and k in REQUESTS)),
    ]
    if inside:
        # The notebook may be a step of the job itself, holding all its CPUs.
        arguments.append("--overlap")
    if "SLURM_STEP_ID" in os.environ:
        # srun would deal the PEs out as that step's tasks were, which for one task is in turns.
        arguments.append("--distribution=block")
    chosen = any(word.startswith("--mpi") for word in config.launcher_args)
    if not chosen and (plugin := mpi_plugin(program)):
        arguments.append(f"--mpi={plugin}")
    return Command([*arguments, *config.launcher_args])


def mpi_plugin(program: str) -> str | None:
    """The plug-in through which srun must start our MPI, unless the site or the user has chosen."""
    settings = output_of(os.path.join(os.path.dirname(program), "scontrol"), "show", "config")
    chosen = re.search(r"^MpiDefault\s*=\s*(\w+)", settings, re.MULTILINE)
    if "SLURM_MPI_TYPE" in os.environ or (chosen and chosen[1] != "none"):
        return None
    launcher = find("mpiexec")
    return "pmix" if launcher is not None and is_open_mpi(launcher) else "pmi2"


def queue_state(program: str, job: str) -> str:
    """Slurm's reason for a job's wait, with its guess at the start. Empty once it is running."""
    squeue = os.path.join(os.path.dirname(program), "squeue")
    words = output_of(squeue, "--noheader", f"--jobs={job}", "--format=%T|%r|%S").strip().split("|")
    if len(words) != 3 or words[0] != "PENDING":
        return ""
    if not words[2][:1].isdigit():
        return f"reason: {words[1]}"
    return f"reason: {words[1]}, expected to start at {words[2].replace('T', ' ')}"
