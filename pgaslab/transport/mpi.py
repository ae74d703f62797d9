"""Starts MPI, and sets up the core's MPI transport (`core/net/mpi.pxi`)."""

from __future__ import annotations

import ctypes
import os
import sys
from contextlib import suppress
from typing import Any

from pgaslab import core
from pgaslab.errors import PgasError
from pgaslab.units import format_size


def _choose_network_module() -> None:
    """Keep PyPI's MPICH 5.0 off UCX when Slurm's pmi2 plug-in has started it on several nodes.

    With UCX it sends 4,096 bytes for a rank's address, running on into whatever follows in memory.
    Unless that happens to compress well, the plug-in cuts the line short and MPI cannot start.
    """
    if "PMI_JOBID" in os.environ and os.environ.get("SLURM_STEP_NUM_NODES", "1") != "1":
        from importlib import metadata

        with suppress(metadata.PackageNotFoundError):
            if metadata.version("mpich").startswith("5.0.") and "MPI4PY_LIBMPI" not in os.environ:
                os.environ.setdefault("MPIR_CVAR_CH4_NETMOD", "ofi")


def _is_open_mpi_4(mpi: Any) -> bool:
    name, version = mpi.get_vendor()
    return bool(name == "Open MPI" and version[0] < 5)


def load() -> Any:
    """Start MPI and give mpi4py's `MPI` module, or raise a `PgasError` that says what is amiss."""
    _choose_network_module()
    try:
        import mpi4py

        if "mpi4py.MPI" not in sys.modules:
            # The settings depend on the library, so it is loaded first and started later.
            mpi4py.rc(initialize=False, finalize=mpi4py.rc.finalize is not False)
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0]
        raise PgasError(
            f"MPI cannot be loaded on {os.uname().nodename} ({cause}). "
            "Install mpi4py and an MPI library there: pip install 'pgaslab[mpi]' mpich"
        ) from None
    if not MPI.Is_initialized():
        if _is_open_mpi_4(MPI):
            # Only its UCX component has windows for threads over TCP. Debian turns it off,
            # and some releases keep it to InfiniBand.
            os.environ.setdefault("OMPI_MCA_osc", "^pt2pt")
            os.environ.setdefault("OMPI_MCA_opal_common_ucx_tls", "any")
        MPI.Init_thread(MPI.THREAD_MULTIPLE)
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        raise PgasError(
            f"the MPI on {os.uname().nodename} was started without MPI_THREAD_MULTIPLE, "
            "which pgaslab's progress thread needs"
        )
    return MPI


def _create_window(mpi: Any, comm: Any, memory: memoryview) -> Any:
    try:
        return mpi.Win.Create(memory, 1, comm=comm)
    except mpi.Exception as error:
        cure = "If the network pins memory, raise `ulimit -l` or give a smaller --heap."
        if _is_open_mpi_4(mpi):
            cure = (
                "Open MPI 4 needs a build with UCX, and OMPI_MCA_osc=ucx in the environment. "
                f"Or use Open MPI 5, or MPICH: pip install mpich. {cure}"
            )
        raise PgasError(
            f"MPI cannot make a window of {format_size(memory.nbytes)} ({error}). {cure}"
        ) from None


class Mpi:
    """Exposes `memory` to the PEs of `comm`, whose ranks are their numbers. All must call."""

    def __init__(self, comm: Any, memory: memoryview, batches: bool) -> None:
        mpi = self._mpi = load()
        self._window = _create_window(mpi, comm, memory)
        self._window.Lock_all(mpi.MODE_NOCHECK)
        self._packets = comm.Dup()
        if self._window.model != mpi.WIN_UNIFIED:
            raise PgasError(
                "this MPI keeps a separate copy of a window (MPI_WIN_SEPARATE), so a PE's loads "
                "would miss the puts that it receives. Use an MPI with the unified memory model, "
                "such as MPICH or Open MPI."
            )
        # The progress thread polls this, and has nobody to raise an error to.
        self._packets.Set_errhandler(mpi.ERRORS_ARE_FATAL)
        setup = {
            "window": self._window.handle,
            "comm": self._packets.handle,
            "byte": mpi.BYTE.handle,
            "any_source": mpi.ANY_SOURCE,
            "batches": batches,
        }
        library = ctypes.CDLL(mpi.__file__)
        calls = [ctypes.cast(library[f"MPI_{name}"], ctypes.c_void_p) for name in core.MPI_CALLS]
        core.start_mpi([call.value or 0 for call in calls], setup, self._error)

    def _error(self, code: int) -> PgasError:
        cause = "this PE has left the job" if code < 0 else self._mpi.Get_error_string(code)
        return PgasError(f"MPI could not reach another PE: {cause}")

    def close(self) -> None:
        """Give MPI its resources back. Every PE must call, with nothing in flight."""
        self._window.Unlock_all()
        self._window.Free()
        core.stop_progress()
        while (late := self._packets.Improbe()) is not None:
            late.Recv(bytearray(8192))
