"""Tells a program that imports mpi4py when MPI did not start its PEs.

Each PE is then an MPI job of its own, so `COMM_WORLD.allreduce(x)` is `x`, with no error.
"""

from __future__ import annotations

import dis
import sys
from types import CodeType

_NOTICE = (
    "mpi4py sees a world of one rank here, since MPI did not start these {n} PEs: each is rank 0, "
    "and an allreduce or a bcast would involve no other. Use shmem.allreduce, shmem.bcast and "
    "shmem.allgather, or {cure}."
)


class LoneMpi:
    """An import finder that finds nothing, and so also sees the imports that libraries make."""

    def __init__(self, npes: int, cure: str) -> None:
        self._notice, self._told = _NOTICE.format(n=npes, cure=cure), False
        mpi = sys.modules.get("mpi4py.MPI")
        started = mpi is not None and mpi.Is_initialized() and mpi.COMM_WORLD.size > 1
        self._applies = npes > 1 and not started
        if self._applies:
            sys.meta_path.insert(0, self)

    def find_spec(self, name: str, *_: object) -> None:
        if name == "mpi4py.MPI":
            self._tell()

    def begin_run(self) -> None:
        self._told = False

    def note_imports(self, cell: CodeType) -> None:
        """No finder is asked for a module that an earlier cell has imported."""
        if not (self._applies and any(name.startswith("mpi4py") for name in cell.co_names)):
            return
        imports = (op.argval for op in dis.get_instructions(cell) if op.opname == "IMPORT_NAME")
        if any(name.partition(".")[0] == "mpi4py" for name in imports):
            self._tell()

    def _tell(self) -> None:
        if not self._told:
            self._told = True
            print(self._notice, file=sys.stderr, flush=True)
