"""The part of `Lab` that moves data between the notebook and the PEs."""

from __future__ import annotations

import builtins
import keyword
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.engine import sharing
from pgaslab.engine.messages import Assign, Transfer
from pgaslab.engine.values import WholeArray
from pgaslab.errors import PgasError
from pgaslab.host import Cluster, Host
from pgaslab.host.heaps import check_pe
from pgaslab.lab import access, pieces, requests
from pgaslab.lab.global_arrays import GlobalArray, require_current
from pgaslab.lab.scheduler import LabStoppedError, Scheduler
from pgaslab.lab.submission import RunRequest, Submission
from pgaslab.upc._arguments import element_type, layout_of

if TYPE_CHECKING:
    import pandas as pd

#: What each cell sets afresh on the PEs.
_GIVEN = ("np", "shmem", "upc", "jit", "pgaslab", "me", "npes")


class LabData(ABC):
    """Reads and writes the heaps by name, and sends and fetches the PEs' variables."""

    @property
    @abstractmethod
    def _scheduler(self) -> Scheduler: ...

    @abstractmethod
    def _perform(self, request: RunRequest) -> Submission: ...

    def put(
        self, name: str, value: Any, pe: int | None = None, *, index: Any = ..., origin: int = 0
    ) -> None:
        """Do `name[index] = value` in PE `pe`'s copy of a symmetric array, or in a shared array.

        `index` is a basic NumPy index, such as `np.s_[2:5]`. For a shared array, leave `pe` out:
        the index is then a global one, of any kind. PE `origin` issues the put, as a run of its
        own. If the lab is busy or has crashed, the heap is written directly.
        """
        scheduler = self._scheduler
        origin = check_pe(origin, scheduler.n, "origin")
        task: Transfer | Assign
        with scheduler.host(use=True) as host:
            if pe is None:
                array = self._shared(host, name)
                chosen = array.select(index)
                value = access.staged(array.room, chosen.shape, value)
                task = Assign(array.room.allocation, index, value)
                write = partial(array.write, chosen, value)
            else:
                pe = check_pe(pe, scheduler.n)
                [variable] = access.look_up(host, name, [pe], scheduler.running)
                index, shape = access.selection(variable, index)
                value = access.staged(variable, shape, value)
                task = Transfer("put", variable, index, (value,), pe)
                write = partial(host.write, variable, pe, index, value)
            if scheduler.state != "ready":
                self._directly(write)
                return
        self._issue(task, origin)

    def get(self, name: str, pe: int | None = None, *, index: Any = ...) -> Any:
        """Copy `name[index]` from PE `pe`; without `pe`, from every PE, along a new first axis.

        Without `pe`, a shared array comes whole, in its own shape, and `index` is a global one.
        No PE takes part, so this works while they are busy, stuck or dead.
        """
        scheduler = self._scheduler
        pes = range(scheduler.n) if pe is None else [check_pe(pe, scheduler.n)]
        with scheduler.host(use=True) as host:
            found = access.look_up(host, name, pes, scheduler.running)
            if pe is None and (array := GlobalArray.among(host, found)):
                return array.read(index)
            require_current(host, found[0])
            variables = dict(zip(pes, found, strict=True))
            access.check_stackable(variables, index)
            copies = [host.read(variable, each, index) for each, variable in variables.items()]
        return np.stack(copies) if pe is None else copies[0]

    def atomic(
        self,
        op: str,
        name: str,
        *values: Any,
        pe: int | None = None,
        index: Any = ...,
        origin: int = 0,
    ) -> Any:
        """Apply an atomic operation to one element, `name[index]`, on PE `pe`.

        `op` names one of `shmem.atomic_*`, and `values` are its own: `"fetch_add", "c", 1` or
        `"compare_swap", "c", cond, value`. Gives the old value, if the operation fetches.
        `origin`, and a shared array's `index`, are as for `put`.
        """
        op, scheduler = access.check_atomic(op, values), self._scheduler
        origin = check_pe(origin, scheduler.n, "origin")
        with scheduler.host(use=True) as host:
            if pe is None:
                array = self._shared(host, name)
                _require_one(name, (chosen := array.select(index)).shape)
                [(pe, _, [offset])] = array.locate(chosen)
                variable, index = array.room, (int(offset), ...)
            else:
                pe = check_pe(pe, scheduler.n)
                [variable] = access.look_up(host, name, [pe], scheduler.running)
                index, shape = access.selection(variable, index)
                _require_one(name, shape)
            if scheduler.state != "ready":
                return self._directly(partial(host.atomic, op, variable, pe, index, *values))
        return self._issue(Transfer(f"atomic_{op}", variable, index, values, pe), origin)

    def heap(self) -> pd.DataFrame:
        """A row for each allocation: `name, offset, size, dtype, shape, file, line`.

        `offset` and `size` are in bytes, and `file` and `line` say where it was made.
        """
        from pgaslab.analysis.tables import heap_table

        with self._scheduler.host(use=True) as host:
            return heap_table(host.allocations())

    def push(self, /, **names: Any) -> None:
        """Give every PE a private copy of each value or function, under its keyword's name."""
        pushed = requests.payload_of(names, sys._getframe(1).f_globals)
        self._perform(RunRequest(None, pushed=pushed, trace=False, internal=True))

    def pull(self, name: str) -> list[Any]:
        """Copy the value of `name`, however large, from each PE. A shared array gives its data."""
        pulled, _ = self._fetch(name)
        requests.note_pulled(name, pulled)
        return pulled

    def scatter(self, /, **names: Any) -> None:
        """Give each PE a private piece of each value, under its keyword's name.

        An array, list, DataFrame or the like is cut along its first axis, in order, into pieces
        whose lengths differ by at most one. With fewer items than PEs, the last pieces are empty.
        """
        n = self._scheduler.n
        split = {_checked(name): pieces.split(name, data, n) for name, data in names.items()}
        each = ({name: parts[pe] for name, parts in split.items()} for pe in range(n))
        payloads = tuple(requests.payload_of(own, {}) for own in each)
        self._perform(RunRequest(None, payloads[0], payloads, trace=False, internal=True))

    def gather(self, name: str) -> Any:
        """Join the PEs' pieces of `name` end to end, which undoes `scatter`.

        A shared array is joined already, and comes whole.
        """
        pulled, is_whole = self._fetch(name)
        joined = pulled[0] if is_whole else pieces.join(name, pulled)
        requests.note_pulled(name, joined)
        return joined

    def share(
        self,
        arrays: Mapping[str, Any],
        block: int | str | Sequence[int | str] = "*",
        grid: Sequence[int] | None = None,
    ) -> None:
        """Make a shared array of each of `arrays`, under its name: `lab.share({"A": a})`.

        `block` and `grid` are those of `upc.shared`. Each PE gets only its own part, and
        `lab.get("A")` brings the array back. If anything fails, no name on the PEs changes.
        """
        if not isinstance(arrays, Mapping):
            raise TypeError('share takes a dict of names and arrays, as in lab.share({"A": a}).')
        wholes = {_checked(name): _as_array(name, value) for name, value in arrays.items()}
        n, filled = self._scheduler.n, False
        wanted = {k: (layout_of(v.shape, block, grid, None, n), v.dtype) for k, v in wholes.items()}
        try:
            rooms = self._call(sharing.allocate, wanted)[0]
            with self._scheduler.host(use=True) as host:
                for room, whole in zip(rooms, wholes.values(), strict=True):
                    GlobalArray(host, room).fill(whole)
            filled = True
        finally:
            with suppress(*() if filled else (PgasError, LabStoppedError)):
                self._call(sharing.finish, filled)

    def _call(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return self._perform(requests.for_code(function, args, False, None, internal=True)).values

    def _fetch(self, name: str) -> tuple[list[Any], bool]:
        """Give each PE's value of `name`, and whether that is one shared array on all."""
        pulled = requests.pull(name, self._scheduler.n, lambda each: self._perform(each).values)
        rooms = {v.room.allocation: v.room for v in pulled if isinstance(v, WholeArray)}
        with self._scheduler.host(use=True) as host:
            read = {id: GlobalArray(host, room).read() for id, room in rooms.items()}
        is_whole = len(read) == 1 and all(isinstance(each, WholeArray) for each in pulled)
        return [
            read[v.room.allocation] if isinstance(v, WholeArray) else v for v in pulled
        ], is_whole

    def _shared(self, host: Host | Cluster, name: str) -> GlobalArray:
        found = access.look_up(host, name, range(host.n), self._scheduler.running)
        if array := GlobalArray.among(host, found):
            return array
        raise TypeError(f"every PE has a copy of {name}: say which, with pe=.")

    def _directly(self, write: Callable[[], Any]) -> Any:
        self._scheduler.note_direct_write()
        result = write()
        self._scheduler.changes += 1
        return result

    def _issue(self, transfer: Transfer | Assign, origin: int) -> Any:
        submission = Submission(RunRequest(transfer, origin=origin))
        self._scheduler.perform(submission)
        reply = submission.replies.get(origin)
        if reply is not None and reply.failure is not None:
            # The PE only stood in for the notebook, so its refusal is the notebook's own.
            kind = getattr(builtins, reply.failure.kind, None)
            if kind in (TypeError, ValueError, OverflowError, IndexError):
                raise kind(reply.failure.message)
        if submission.error is not None:
            raise submission.error from None
        return submission.values[origin]


def _require_one(name: str, shape: tuple[int, ...]) -> None:
    if (size := math.prod(shape)) != 1:
        raise ValueError(f"an atomic acts on one element of {name}, not {size}: index it.")


def _checked(name: Any) -> str:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"{name!r} is not a variable's name.")
    if name in _GIVEN:
        raise ValueError(f"pgaslab sets {name!r} afresh for each cell. Use another name.")
    return name


def _as_array(name: str, value: Any) -> NDArray[Any]:
    """Convert `value`, if shared memory can hold all that it says."""
    try:
        if np.ma.isMaskedArray(value):
            raise TypeError(f"its mask would be lost. Share {name}.filled() and {name}.mask")
        array = np.asarray(value)
        element_type(array.dtype)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"cannot share {name}: {str(error).rstrip('.')}. --scatter {name} gives each PE a "
            "private piece of any array, list or table."
        ) from None
    return array
