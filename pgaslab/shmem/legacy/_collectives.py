"""Templates for collectives over active sets. Each makes the routine for one `Unit`."""

from __future__ import annotations

import functools
import operator
import threading
from collections.abc import Callable
from typing import Any

from pgaslab import core, shmem
from pgaslab.shmem._teams import active_set
from pgaslab.shmem.legacy._units import Array, Unit

Routine = Callable[..., Any]
_callers: dict[str, int] = {}

_ACTIVE_SET = """

    Only the PEs `PE_start + k * {step}`, for k below `PE_size`, call this, with equal arguments.
    The work arrays may be None. Only a checked run looks at them.
    """


def _team(start: int, stride: int, size: int, plain_stride: bool, *work: Any) -> shmem.Team:
    core.set_work_arrays(*work)
    if not plain_stride:
        if not 0 <= operator.index(stride) < 31:
            raise ValueError(f"stride is {stride}, but as logPE_stride it must be from 0 to 30")
        stride = 1 << operator.index(stride)
    return active_set(start, stride, size)


def _finished(routine: Routine, plain_stride: bool) -> Routine:
    step = "stride" if plain_stride else "2**stride"
    routine.__doc__ = (routine.__doc__ or "").rstrip() + _ACTIVE_SET.format(step=step)

    @functools.wraps(routine)
    def one_at_a_time(*args: Any, **kwargs: Any) -> None:
        # Active sets have no handle to tell one thread's messages from another's.
        if _callers.setdefault("thread", threading.get_ident()) != threading.get_ident():
            raise RuntimeError(
                "another thread of this PE is in a collective on an active set: "
                "give each thread a shmem.Team of its own"
            )
        try:
            routine(*args, **kwargs)
        finally:
            core.set_work_arrays()
            _callers.clear()

    return one_at_a_time


def meet(complete: bool, unit: Unit, plain_stride: bool = False) -> Routine:
    def routine(PE_start: int, stride: int, PE_size: int, pSync: Any = None) -> None:
        """Wait for the active set. Unlike `sync`, `barrier` first completes transfers."""
        team = _team(PE_start, stride, PE_size, plain_stride, pSync)
        if complete:
            shmem.quiet()
        shmem.sync(team)

    return _finished(routine, plain_stride)


def broadcast(unit: Unit, plain_stride: bool = False) -> Routine:
    def routine(
        target: Array,
        source: Array,
        nelems: int,
        PE_root: int,
        PE_start: int,
        stride: int,
        PE_size: int,
        pSync: Any = None,
    ) -> None:
        """Copy `nelems` {units} of the root's `source` to the other members' `target`.

        `PE_root` counts within the active set. The root's own `target` is not written.
        """
        team = _team(PE_start, stride, PE_size, plain_stride, pSync)
        target, source = unit.run(target, "target"), unit.run(source, "source")
        is_root = team.my_pe() == PE_root
        shmem.broadcast(source if is_root else target, source, PE_root, nelems, team)

    return _finished(routine, plain_stride)


def blocks(exchange: Routine, unit: Unit, plain_stride: bool = False) -> Routine:
    def routine(
        target: Array,
        source: Array,
        nelems: int,
        PE_start: int,
        stride: int,
        PE_size: int,
        pSync: Any = None,
    ) -> None:
        """Fill `target` with a block of `nelems` {units} from each member's `source`, in order.

        For `collect`, `nelems` may differ between PEs. For `alltoall`, member k gets block k.
        """
        team = _team(PE_start, stride, PE_size, plain_stride, pSync)
        exchange(unit.run(target, "target"), unit.run(source, "source"), nelems, team)

    return _finished(routine, plain_stride)


def strided_alltoall(unit: Unit) -> Routine:
    def routine(
        target: Array,
        source: Array,
        tst: int,
        sst: int,
        nelems: int,
        PE_start: int,
        stride: int,
        PE_size: int,
        pSync: Any = None,
    ) -> None:
        """As `alltoall`, with the {units} `tst` apart in `target` and `sst` apart in `source`."""
        team = _team(PE_start, stride, PE_size, False, pSync)
        target, source = unit.run(target, "target"), unit.run(source, "source")
        shmem.alltoalls(target, source, tst, sst, nelems, team)

    return _finished(routine, False)


def to_all(op: str, unit: Unit, plain_stride: bool = False) -> Routine:
    def routine(
        target: Array,
        source: Array,
        nreduce: int,
        PE_start: int,
        stride: int,
        PE_size: int,
        pWrk: Any = None,
        pSync: Any = None,
    ) -> None:
        """Reduce `nreduce` {units} of the members' `source`, one by one, into each `target`."""
        team = _team(PE_start, stride, PE_size, plain_stride, pSync, pWrk)
        shmem.reduce(unit.run(target, "target"), unit.run(source, "source"), op, nreduce, team)

    return _finished(routine, plain_stride)
