"""A program under bare `mpiexec`, with no lab or launcher of ours to watch it.

The first PE of each host has a thread for its agent, and PE 0's also watches the job. Whatever
goes wrong ends in `MPI_Abort`, since a rank that merely exits leaves the others waiting.
"""

from __future__ import annotations

import atexit
import faulthandler
import os
import sys
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from types import TracebackType
from typing import Any, NoReturn

from pgaslab import core
from pgaslab.core.frames import is_ours
from pgaslab.errors import PgasError
from pgaslab.host import Agent, Cluster, DeadlockDetector, Host
from pgaslab.records import Status
from pgaslab.runtime import rendezvous, runs, threads
from pgaslab.runtime.pe import GlobalExit, attach
from pgaslab.transport import launchers

_TURN = 0.1
_POLL = 0.02
# Time for mpiexec to pass on the last words, and for other PEs to meet the same error.
_LAST_WORDS = 0.3


def start() -> None:
    """Join the job that this process was started in, until it exits."""
    _finalise_mpi_here_only()
    has_company = launchers.has_company()
    member = rendezvous.meet()
    if has_company and member.placement.n == 1:
        raise PgasError(
            "several processes were started, and MPI takes each for a job of its own. Start them "
            "with the mpiexec of the MPI that mpi4py uses, or give srun --mpi=pmi2 or --mpi=pmix."
        )
    _Job(member)


def _finalise_mpi_here_only() -> None:
    """mpi4py would finalise MPI in a forked child too, and so take the rank out of its job."""
    if "mpi4py.MPI" in sys.modules or find_spec("mpi4py") is None:
        return
    import mpi4py

    mpi4py.rc.finalize = False
    rank = os.getpid()

    @atexit.register
    def finalise() -> None:
        mpi = sys.modules.get("mpi4py.MPI")
        if os.getpid() == rank and mpi and mpi.Is_initialized() and not mpi.Is_finalized():
            mpi.Finalize()


class _Job:
    def __init__(self, member: rendezvous.Membership) -> None:
        self._member, self._pid = member, os.getpid()
        # The program's own threads may have started, and they can end a wait.
        attach(member.fd, member.pe, claim_threads=False)
        self._transport = rendezvous.connect(member)
        self._line = member.comm.Dup()
        self._over = threading.Event()
        self._agent = Agent(Host.adopt(member.fd))
        self._thread = None
        if member.leads:
            work = self._answer if member.pe else self._watch
            self._thread = threading.Thread(target=work, name="pgaslab-agent", daemon=True)
            threads.own_thread(self._thread)
            self._thread.start()
        with suppress(AttributeError, OSError, ValueError):
            faulthandler.enable(all_threads=False)
        sys.excepthook = self._fail
        atexit.register(self._finish)
        runs.begin(1)
        core.start_run()

    def _receive(self, source: int) -> Any:
        # A blocking receive would spin.
        while (message := self._line.improbe(source)) is None:
            time.sleep(_POLL)
        return message.recv()

    def _answer(self) -> None:
        while (request := self._receive(0)) is not None:
            self._line.send(self._agent.answer(*request), 0)

    def _ask(self, hosts: Sequence[int], name: str, arguments: tuple[Any, ...]) -> list[Any]:
        leaders = [self._member.placement.hosts.index(host) for host in hosts]
        for leader in filter(None, leaders):
            self._line.send((name, arguments), leader)
        return [self._receive(pe) if pe else self._agent.answer(name, arguments) for pe in leaders]

    def _watch(self) -> None:
        placement = self._member.placement
        cluster = Cluster(placement, self._ask)
        cluster.run = 1
        detector = DeadlockDetector(cluster)
        while not self._over.wait(_TURN):
            if error := detector.check():
                self._abort(f"{type(error).__name__}: {error}\n", 1)
        for host in range(1, len(placement.names)):
            self._line.send(None, placement.hosts.index(host))

    def _fail(self, kind: object, error: BaseException, _: TracebackType | None) -> None:
        summary = traceback.TracebackException.from_exception(error)
        summary.stack[:] = [frame for frame in summary.stack if not is_ours(frame.filename)]
        if os.getpid() != self._pid:
            sys.stderr.writelines(summary.format())
            return
        pe = self._member.pe
        where = self._member.placement.name_of(pe)
        self._abort(f"PEError: PE {pe} failed, on {where}.\n{''.join(summary.format())}", 1)

    def _abort(self, message: str, status: int) -> NoReturn:
        for stream, text in ((sys.stdout, ""), (sys.stderr, message)):
            with suppress(OSError, ValueError):
                stream.write(text)
                stream.flush()
        time.sleep(_LAST_WORDS)
        self._member.comm.Abort(status)
        os._exit(status)

    def _finish(self) -> None:
        if os.getpid() != self._pid:
            return
        if (status := GlobalExit.last_status) is not None:
            message = f"PE {self._member.pe} {GlobalExit.last_cause}.\n"
            self._abort(message if status else "", status)
        # If another PE ends the job while this one waits, what it has printed would be lost.
        with suppress(OSError, ValueError):
            sys.stdout.flush()
        core.end_run()
        core.stop_run(Status.FINISHED)
        self._over.set()
        if self._thread is not None:
            self._thread.join()
        if self._transport is not None:
            self._transport.close()
            # UCX complains of a rank that leaves while others are still closing their windows.
            self._member.comm.Barrier()
