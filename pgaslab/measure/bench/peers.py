"""Finding mpi4py and shmem4py, and the commands that start them at their best on one machine."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pgaslab.host.machine import usable_cores

_LAUNCHERS = {"mpi4py": ("mpiexec", "mpirun"), "shmem4py": ("oshrun", "shmemrun")}
#: Importing either would start its runtime, so only look.
_LIST_MODULES = (
    "import sys; from importlib.util import find_spec; "
    "print(*(name for name in sys.argv[1:] if find_spec(name)))"
)
_ASK_SECONDS = 60
#: The probes go by this name in a peer's interpreter.
PACKAGE = "pgaslab_probes"


@dataclass(frozen=True)
class Peer:
    """A library, the interpreter that has it, and the launcher that starts it."""

    name: str
    python: Path
    launcher: Path
    may_listen: bool = False

    def command(self, n: int) -> list[str]:
        """Give the command that starts `n` probes, less their arguments."""
        return [*self.launch(n), str(self.python), "-m", PACKAGE]

    def launch(self, n: int) -> list[str]:
        """Give the words that start `n` copies of the program that follows them."""
        offline = [sys.executable, "-I", str(Path(__file__).with_name("offline.py"))]
        launch = [str(self.launcher), "-n", str(n), *self._flags(n)]
        return [*([] if self.may_listen else offline), *launch]

    def environment(self, folder: Path, heap_bytes: int) -> dict[str, str]:
        """Give the variables for `command`. The user's own choices of transport are kept."""
        # Open MPI 5 still answers to "vader", its shared-memory transport's name in 4.
        transports = {"UCX_TLS": "sm,self", "OMPI_MCA_btl": "self,vader"}
        if self.name == "mpi4py":
            transports |= {"OMPI_MCA_osc": "^ucx", "OMPI_MCA_pml": "ob1"}
        else:
            transports |= {"OMPI_MCA_spml": "ucx"}
        ours = {
            "PATH": os.pathsep.join([str(self.python.parent), *os.get_exec_path()]),
            "PYTHONPATH": os.pathsep.join([str(folder), *_inherited_path(self.python)]),
            "TMPDIR": str(folder),
            "SHMEM_SYMMETRIC_SIZE": f"{(heap_bytes >> 20) + 64}M",
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            # Containers often have no other account.
            "OMPI_ALLOW_RUN_AS_ROOT": "1",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        }
        return transports | dict(os.environ) | ours

    def _flags(self, n: int) -> list[str]:
        banner = _output([str(self.launcher), "--version"])
        if "Open MPI" not in banner and "OpenRTE" not in banner:
            return []
        # The probes bind themselves, all alike. Open MPI sees neither affinity nor quotas, and
        # would spin through whole time slices if it were not told that cores are short.
        oversubscribed = str(int(n > usable_cores()))
        placement = ["--host", f"localhost:{n}", "--oversubscribe", "--bind-to", "none"]
        return [*placement, "--mca", "mpi_yield_when_idle", oversubscribed]


def find_peers(environments: Sequence[str] = (), may_listen: bool = False) -> list[Peer]:
    """Look in `environments`, then in those of PGASLAB_PEERS, then in this one.

    Each is an environment's folder or its interpreter, and the first to have a library gives it.
    A ValueError refuses one that was named and has no peer.
    """
    listed = filter(None, os.environ.get("PGASLAB_PEERS", "").split(os.pathsep))
    found: dict[str, Peer] = {}
    for named in [*environments, *listed, None]:
        python = Path(sys.executable) if named is None else _interpreter(named)
        peers = _peers_of(python, may_listen)
        if named is not None and not peers:
            raise ValueError(
                f"{named} has no peer: neither mpi4py with an mpiexec nor shmem4py with an oshrun."
            )
        for peer in peers:
            found.setdefault(peer.name, peer)
    return sorted(found.values(), key=lambda peer: peer.name)


def _interpreter(named: str) -> Path:
    # Not resolved: a virtual environment's interpreter is a link to one that lacks its packages.
    path = Path(named).expanduser().absolute()
    for python in (path / "bin" / "python", path / "bin" / "python3", path):
        if python.is_file() and os.access(python, os.X_OK):
            return python
    raise ValueError(f"{named} is neither a Python environment's folder nor its interpreter.")


def _inherited_path(python: Path) -> list[str]:
    """Our PYTHONPATH is meant for our interpreter, and could break another's NumPy."""
    ours = python.parent == Path(sys.executable).parent
    return [os.environ["PYTHONPATH"]] if ours and os.environ.get("PYTHONPATH") else []


def _peers_of(python: Path, may_listen: bool) -> list[Peer]:
    variables = os.environ | {"PYTHONPATH": "".join(_inherited_path(python))}
    installed = _output([str(python), "-c", _LIST_MODULES, *_LAUNCHERS], variables).split()
    peers = []
    for name, launchers in _LAUNCHERS.items():
        places = (python.parent, None)
        candidates = (shutil.which(word, path=place) for place in places for word in launchers)
        if name in installed and (launcher := next(filter(None, candidates), None)):
            peers.append(Peer(name, python, Path(launcher).absolute(), may_listen))
    return peers


def _output(command: list[str], variables: dict[str, str] | None = None) -> str:
    try:
        return subprocess.run(
            command,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_ASK_SECONDS,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
