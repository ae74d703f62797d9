"""How the ranks of an MPI job become PEs: they find their neighbours and share a segment."""

from __future__ import annotations

import atexit
import os
import socket
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pgaslab import core, records
from pgaslab.errors import PgasError
from pgaslab.host import machine, segment
from pgaslab.host.placement import Placement, number_pes
from pgaslab.runtime.pe import current
from pgaslab.transport import launchers, mpi
from pgaslab.version import VERSION

_Result = TypeVar("_Result")
_HAND_OVER_SECONDS = 120


@dataclass(frozen=True)
class Membership:
    """This rank is PE `pe`. `fd` is its host's segment; ranks in `comm` are PE numbers."""

    pe: int
    fd: int
    placement: Placement
    comm: Any

    @property
    def leads(self) -> bool:
        """Whether this is the first PE of its host, and so the one to start its agent."""
        return self.placement.hosts.index(self.placement.hosts[self.pe]) == self.pe


@dataclass(frozen=True)
class _Rank:
    """What a rank tells the others of itself. Containers on one machine have one `kernel`."""

    name: str
    kernel: str
    cores: frozenset[int]


def meet(heap: int | str | None = None, *, share_memory: bool = True) -> Membership:
    """Find this rank's place. All ranks must call, and all raise the `PgasError` of any.

    `attach` and `connect` come next. Without `share_memory`, each PE is a host of its own.
    """
    world = mpi.load().COMM_WORLD
    launchers.take_rank()
    share_memory &= os.environ.get("PGASLAB_SHARE_MEMORY") != "0"
    _check_versions(world)
    ranks: list[_Rank] = world.allgather(_introduce())
    keys = [(rank.name, rank.kernel, share_memory or k) for k, rank in enumerate(ranks)]
    order = number_pes(keys)
    numbers = {key: host for host, key in enumerate(dict.fromkeys(keys[k] for k in order))}
    placement = Placement(tuple(numbers[keys[k]] for k in order), tuple(key[0] for key in numbers))
    pe = order.index(world.rank)
    comm = world.Split(0, pe)
    rivals = [rank for rank in ranks if rank.kernel == ranks[world.rank].kernel]
    size = _together(comm, lambda: _heap_size(heap, placement, pe, len(rivals)))
    heap = min(comm.allgather(size))
    cores = len(frozenset().union(*(rank.cores for rank in rivals)))
    oversubscribed = len(rivals) > min(cores, machine.cpu_quota() or cores)
    return Membership(pe, _share_segment(comm, placement, heap, oversubscribed), placement, comm)


def connect(membership: Membership) -> mpi.Mpi | None:
    """Open the way to the other hosts, if there are any. Every PE must call, once attached."""
    if len(membership.placement.names) == 1:
        return None
    comm, window = membership.comm, current().segment.memory_of(membership.pe)
    batches = _together(comm, machine.batches)
    transport = _together(comm, lambda: mpi.Mpi(comm, window, batches))
    # mpi4py ends MPI after the exit handlers, and nothing may poll it then.
    atexit.register(core.stop_progress)
    return transport


def _check_versions(world: Any) -> None:
    own = (VERSION, records.RECORDS.itemsize, records.HEADER.itemsize)
    (first_name, first), *others = world.allgather((socket.gethostname(), own))
    for name, version in others:
        if version != first:
            which = "another build of it" if version[0] == first[0] else version[0]
            raise PgasError(
                f"{first_name} has pgaslab {first[0]}, and {name} has {which}. "
                "Install the same version on every host."
            )


def _introduce() -> _Rank:
    name = kernel = socket.gethostname()
    with suppress(OSError):
        kernel = Path("/proc/sys/kernel/random/boot_id").read_text()
    return _Rank(name, kernel, machine.cores())


def _heap_size(heap: int | str | None, placement: Placement, pe: int, rivals: int) -> int:
    """Give the heap that the user has chosen, or else one that suits a machine of `rivals` PEs."""
    if chosen := segment.chosen_heap(heap):
        return chosen
    size = segment.default_heap(placement.n, len(placement.pes_of(placement.hosts[pe])))
    return size if len(placement.names) == 1 else min(size, segment.exposed_heap(rivals))


def _together(comm: Any, step: Callable[[], _Result]) -> _Result:
    """Take a step on every PE. If it fails on one, it fails on all, and none is left waiting."""
    complaint = ""
    try:
        result = step()
    except (OSError, ValueError, RuntimeError) as error:
        complaint = f"PE {comm.rank} cannot start on {socket.gethostname()}: {error}"
    if complaint := next(filter(None, comm.allgather(complaint)), ""):
        raise PgasError(complaint)
    return result


def _share_segment(comm: Any, placement: Placement, heap: int | str, oversubscribed: bool) -> int:
    """Have each host's first PE make its segment, and pass it on through a private socket."""
    host = placement.hosts[comm.rank]
    leader, *others = placement.pes_of(host)
    with ExitStack() as stack:
        channel = stack.enter_context(socket.socket(socket.AF_UNIX))
        channel.settimeout(_HAND_OVER_SECONDS)

        def offer() -> tuple[int, str]:
            if comm.rank != leader:
                return -1, ""
            machine.check_pes(1 + len(others))
            fd, made = segment.create(placement.n, heap, placement.pes_of(host))
            made.header["hosts"][: placement.n] = placement.hosts
            made.header["oversubscribed"] = oversubscribed
            # A socket's path may be about 100 bytes long, and a batch job's TMPDIR is often more.
            short = None if len(tempfile.gettempdir()) < 70 else "/tmp"
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="pgaslab-", dir=short))
            channel.bind(path := os.path.join(folder, "segment"))
            channel.listen(records.MAX_HOST_PES)
            return fd, path

        def hand_over() -> int:
            if comm.rank != leader:
                channel.connect(path)
                if not (received := socket.recv_fds(channel, 1, 1)[1]):
                    raise OSError("the host's first PE did not hand over the heaps")
                return received[0]
            for _ in others:
                with channel.accept()[0] as neighbour:
                    socket.send_fds(neighbour, [b"!"], [fd])
            return fd

        fd, own_path = _together(comm, offer)
        path = comm.allgather(own_path)[leader]
        return _together(comm, hand_over)
