"""A PE's names: those that it is given, and those that the notebook sends.

A function brings along the notebook's globals and classes that it uses. Each is merged three ways,
against the state that both sides had when it last arrived: a change on one side wins, and a change
on both is refused.
"""

from __future__ import annotations

import dis
import io
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any, NamedTuple

import numpy as np
from IPython.core.autocall import ExitAutocall

from pgaslab import shmem, upc
from pgaslab.compiler import jit
from pgaslab.engine import module_globals, pickling
from pgaslab.engine.messages import Payload
from pgaslab.engine.payloads import register_source
from pgaslab.engine.pickling import notebook_classes

_STORES = ("STORE_NAME", "STORE_GLOBAL")


def given_names(pe: int, npes: int) -> dict[str, Any]:
    """The names that every cell starts with."""
    # The package's root lies above this layer, but it has been imported: we are inside it.
    root = sys.modules[__name__.partition(".")[0]]
    return {
        "np": np,
        "shmem": shmem,
        "upc": upc,
        "jit": jit,
        "pgaslab": root,
        "me": pe,
        "npes": npes,
    }


class _Arrival(NamedTuple):
    """A name's or class's state as it arrived: the notebook's version, and what it became here."""

    version: bytes | None
    state: tuple[int, bytes] | None


class Namespace:
    def __init__(self, pe: int, npes: int) -> None:
        self.names = pickling.main_namespace()
        self._given = given_names(pe, npes)
        self._arrivals: dict[str, _Arrival] = {}
        #: The globals that only the call in progress has brought.
        self._lent: list[str] = []
        #: The keys for which the state in this run's payload replaces this PE's.
        self._taken: set[str] = set()
        self.restore_given()

    def restore_given(self) -> list[str]:
        """Set the given names again, and list those that had been assigned something else."""
        assigned = [k for k, v in self._given.items() if not _is_same(self.names.get(k, v), v)]
        self.names.update(self._given)
        for name in ("exit", "quit"):
            # IPython's own, which `%reset` brings back, would shut the engine down.
            if name not in self.names or issubclass(type(self.names[name]), ExitAutocall):
                self.names[name] = sys.exit
        return assigned

    def lent(self) -> dict[str, Any]:
        """The globals that came with the call in progress."""
        return {name: self.names[name] for name in self._lent if name in self.names}

    def end_run(self) -> None:
        for name in [name for name in self._lent if not self._has_changed(name)]:
            del self.names[name], self._arrivals[name]
        self._lent = []
        for name in self.restore_given():
            print(
                f"This cell assigned `{name}`, which pgaslab sets afresh for each cell. "
                "Use another name for your own value.",
                file=sys.stderr,
            )

    def note_assigned(self, cell: CodeType) -> None:
        """Count the names that a cell assigns as changed here, even if to the values they had."""
        if self._arrivals.keys().isdisjoint(cell.co_names):
            return
        stores = (op for op in dis.get_instructions(cell) if op.opname in _STORES)
        for name in self._arrivals.keys() & {op.argval for op in stores}:
            self._arrivals[name] = self._arrivals[name]._replace(state=None)

    def merge(self, payload: Payload) -> None:
        """Decide what to take of a payload, or refuse it. This comes before `push` or `borrow`."""
        taken, conflicts = set(), []
        for key, version in payload.versions.items():
            present = key in (self.names if key.isidentifier() else self._arrivals)
            if key in self._given and key not in payload.named:
                self._check_given(key, version)
            elif key in payload.named or not present:
                taken.add(key)
            elif key not in self._arrivals or version in (None, self._arrivals[key].version):
                continue
            elif not self._has_changed(key):
                taken.add(key)
            elif self._state_of(key)[1] != version:
                conflicts.append(key.partition(" ")[0])
        if conflicts:
            names = ",".join(conflicts)
            raise RuntimeError(
                f"the code that is being sent uses {names}, which both the notebook and the PEs "
                f"have changed since it was last sent. `--push {names}` (or lab.push) takes the "
                "notebook's. To keep the PEs', rename or delete the notebook's."
            )
        self._taken = taken

    def _check_given(self, name: str, version: bytes | None) -> None:
        """A function's `me` and `npes` are always the PE's, but its `np` must mean what it did."""
        if name not in ("me", "npes") and version != pickling.fingerprint(self._given[name]):
            raise RuntimeError(
                f"the code that is being sent uses the notebook's own `{name}`, but on the PEs "
                "pgaslab sets that name. Use another name for yours."
            )

    def push(self, payload: Payload) -> None:
        """Load a payload of variables."""
        self._load(payload)
        for name in payload.named - self._taken:
            self._arrivals.pop(name, None)

    def borrow(self, payload: Payload) -> Any:
        """Load a call. The names that it adds go at the run's end, unless it has changed them."""
        added = [key for key in self._taken if key.isidentifier() and key not in self.names]
        call = self._load(payload)
        self._lent = added
        return call

    @contextmanager
    def lent_out(self, hidden: Iterable[str]) -> Iterator[None]:
        """Hide some names, and afterwards give every name the value that it had."""
        names, arrivals = dict(self.names), dict(self._arrivals)
        for name in set(hidden) - self._given.keys():
            self.names.pop(name, None)
            self._arrivals.pop(name, None)
        try:
            yield
        finally:
            for name in self.names.keys() - names.keys():
                del self.names[name]
            self.names.update(names)
            self._arrivals = arrivals

    @contextmanager
    def reloading(self) -> Iterator[None]:
        """What reloading a module does to the notebook's values is no change of the PE's making."""
        unchanged = [key for key in self._arrivals if not self._has_changed(key)]
        try:
            yield
        finally:
            for key in unchanged:
                self._arrivals[key] = self._arrivals[key]._replace(state=self._state_of(key))

    def _load(self, payload: Payload) -> Any:
        """Unpickle a payload, and note what it set. If that is cut short, no name changes."""
        for file, text in payload.sources.items():
            register_source(file, text)
        for key in payload.versions.keys() & notebook_classes.keys():
            pickling.allow_update(notebook_classes[key], key in self._taken)
        before = {name: self.names[name] for name in payload.versions if name in self.names}
        try:
            # Unpickling a function sets all its globals, which the rest of the pickle may need.
            unpickler = pickle.Unpickler(io.BytesIO(payload.data))
            value = unpickler.load()
            module_globals.receive(unpickler.load())
            self.names.update({k: own for k, own in before.items() if k not in self._taken})
            if payload.named:
                self.names.update(value)
            self._arrivals |= {
                key: _Arrival(payload.versions[key], self._state_of(key)) for key in self._taken
            }
        except BaseException:
            for name in payload.versions:
                self.names.pop(name, None)
            self.names.update(before)
            raise
        if self._taken & before.keys():
            # What a cached function remembers may rest on a global's old value.
            for name in before.keys() & self._arrivals.keys():
                if type(self.names[name]) is pickling.CACHED_FUNCTION:
                    self.names[name].cache_clear()
        return value

    def _has_changed(self, key: str) -> bool:
        return self._arrivals[key].state != self._state_of(key)

    def _state_of(self, key: str) -> tuple[int, bytes]:
        """An identity, which tells of assignment, and a fingerprint, which tells of mutation."""
        if key in notebook_classes:
            return 0, pickling.fingerprint(pickling.attributes_of(notebook_classes[key]))
        if key not in self.names:
            return 0, b""
        return id(self.names[key]), pickling.fingerprint(self.names[key])


def _is_same(value: Any, given: Any) -> bool:
    """`me = shmem.my_pe()` changes nothing."""
    return value is given or (type(value) is type(given) is int and value == given)
