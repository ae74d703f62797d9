"""Making PEs of engines that are already running, whoever started them.

The lab has every engine call `survey`, `join_job` and `start_service`, in that order.
"""

from __future__ import annotations

import faulthandler
import os
import pickle
import socket
import subprocess
import sys
from contextlib import chdir
from dataclasses import dataclass

from pgaslab import core, runtime
from pgaslab.engine.messages import Spool
from pgaslab.host import Host
from pgaslab.launch.remote import link
from pgaslab.runtime import rendezvous
from pgaslab.transport import launchers

_DAEMON = f"{__package__}.node_daemon"


@dataclass(frozen=True)
class Survey:
    """An engine before it joins. `ranks` is the size of its MPI job, if that is known yet."""

    ranks: int | None
    taken: bool


@dataclass(frozen=True)
class Member:
    """What an engine became. The `first` PE of each host gives its daemon's `directory`."""

    pe: int
    n: int
    first: int
    directory: str | None


_pe: int | None = None
_attached = False
# Kept, since dropping a process that still runs gives a warning.
_daemons: list[subprocess.Popen[bytes]] = []


def survey() -> Survey:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is not None and mpi.Is_initialized():
        ranks = mpi.COMM_WORLD.size
    else:
        ranks = launchers.stated_size()
    return Survey(ranks, _pe is not None)


def join_job(
    ticket: link.Ticket, heap: int | None, owned: bool, position: tuple[int, int] | None
) -> Member:
    """Make each host's segment and start its node daemon.

    Without MPI, `position` is this PE's number and the job's size.
    If the engines are `owned`, the daemon ends them when the notebook goes.
    """
    global _pe, _attached
    if position is None:
        joined = rendezvous.meet(heap)
        runtime.attach(joined.fd, joined.pe)
        rendezvous.connect(joined)
        pe, n, fd, _attached = joined.pe, joined.placement.n, joined.fd, True
        first = joined.placement.hosts.index(joined.placement.hosts[pe])
    else:
        (pe, n), first = position, 0
        fd = Host(n, heap).fd if pe == first else -1
    _pe = pe
    directory = _start_daemon(ticket, fd, owned) if pe == first else None
    if position is not None and pe == first:
        os.close(fd)
    return Member(pe, n, first, directory)


def _start_daemon(ticket: link.Ticket, fd: int, owned: bool) -> str:
    # In a session of its own, so that it outlives the PEs and can tell of their end.
    daemon = subprocess.Popen(
        [sys.executable, "-P", "-m", _DAEMON],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=[fd],
        start_new_session=True,
    )
    assert daemon.stdin is not None
    assert daemon.stdout is not None
    with daemon.stdin, daemon.stdout:
        pickle.dump((ticket, fd, owned), daemon.stdin)
        daemon.stdin.flush()
        said = daemon.stdout.read().decode(errors="replace").splitlines()
    if not said or not os.path.isdir(said[-1]):
        raise RuntimeError(f"the host's daemon did not start: {''.join(said[-1:])}")
    _daemons.append(daemon)
    return said[-1]


def start_service(directory: str) -> None:
    """Send output to the daemon's `directory`, and from now on serve the lab's requests."""
    from IPython.core.getipython import get_ipython

    from pgaslab.engine import service

    assert _pe is not None
    spool = Spool.of(directory, _pe)
    if not _attached:
        # The path is relative, since a socket's whole path must fit in about 100 bytes.
        with socket.socket(socket.AF_UNIX) as daemon, chdir(directory):
            daemon.connect(link.SEGMENT_SOCKET)
            runtime.attach(socket.recv_fds(daemon, 1, 1)[1][0], _pe)
    log = os.open(spool.crash, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    faulthandler.enable(log, all_threads=False)
    core.log_crashes_to(log)
    service.join(get_ipython(), None, _pe, spool)
