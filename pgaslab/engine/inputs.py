"""Copies of what timed code reads, so that every run of `x.sort()` finds `x` unsorted.

Running the setup again would not do: the run would then pay for new pages and for compiling, which
the warm-up is there to leave out, and the lab's own arrays have no setup.
"""

from __future__ import annotations

import dis
import gc
import io
import itertools
import operator
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import partial
from types import CodeType, FunctionType, GeneratorType, MethodType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from pgaslab import upc
from pgaslab.core.frames import is_users
from pgaslab.engine.messages import Cell
from pgaslab.engine.pickling import main_namespace
from pgaslab.host import machine

_LOADS = ("LOAD_NAME", "LOAD_GLOBAL", "DELETE_NAME", "DELETE_GLOBAL")
_STORES = ("STORE_NAME", "STORE_GLOBAL")
_ARRAYS = (np.ndarray, upc.SharedArray)
_SCALARS = {int, float, complex, bool, str, bytes, type(None)}
_USED_UP = (
    "The code uses up the iterator in `{}`, so later runs would find less to do. Make a list of it "
    "beforehand, or let the code make the iterator.",
    "The file in `{}` cannot be wound back for the next run, since `next` or a loop has begun on "
    "it. Skip its first lines with readline(), or let the code open it.",
)


class _Copy(NamedTuple):
    differs: Callable[[], bool]
    restore: Callable[[], object]


class _Iterator(NamedTuple):
    """One that cannot be put back, with the `_progress` that it had."""

    variable: str
    value: Iterator[Any]
    progress: object


class Inputs:
    """What `code`, a cell or a function, can reach now. Arrays are copied up to `room` bytes.

    The `varied` values and what `setup` assigns are kept whole. Of the lab's own variables only
    arrays and lists are, and a list may grow, so that the code can still keep a log or a count.
    Files are wound back. Iterators cannot be, so code that uses one up is refused another run.
    """

    def __init__(self, code: Any, setup: Any, varied: Mapping[str, Any], room: int) -> None:
        #: The variables with an array that there was no room to copy.
        self.too_large: set[str] = set()
        self._room, self._copies = room, list[_Copy]()
        self._iterators: list[_Iterator] = []
        self._made = {*varied, *_assigned(setup)}
        self._seen: dict[int, Any] = {}
        pending = deque([("", code), *varied.items()])
        while pending:
            variable, value = pending.pop()
            if type(value) not in _SCALARS and id(value) not in self._seen:
                self._seen[id(value)] = value
                pending += self._keep(variable, value)
        _used_up[:] = [each for each in _used_up if id(each) in self._seen]
        self._seen.clear()

    def narrow(self) -> bool:
        """After a run, drop the copies of what it left alone. Tell whether it changed anything."""
        self._copies = [each for each in self._copies if each.differs()]
        return bool(self._copies)

    def restore(self) -> None:
        for each in self._copies:
            each.restore()
        _used_up.extend(it.value for it in self._iterators if _progress(it.value) != it.progress)

    def require_unused(self) -> None:
        """Refuse a run that would find less to do than an earlier one."""
        for variable, value, _ in self._iterators if _used_up else ():
            if any(value is each for each in _used_up):
                raise RuntimeError(_USED_UP[isinstance(value, io.IOBase)].format(variable))

    def _keep(self, variable: str, value: Any) -> Iterable[tuple[str, Any]]:
        """Copy one value, and give those that it leads to, each with its variable's name."""
        parts: Iterable[Any] = ()
        if isinstance(value, Cell):
            return self._keep_globals(_compiled(value), main_namespace())
        if isinstance(value, FunctionType) and is_users(value.__code__.co_filename):
            cells = zip(value.__code__.co_freevars, value.__closure__ or (), strict=True)
            found = [(variable or value.__name__, value.__defaults__)]
            for name, cell in cells:
                with suppress(ValueError):
                    found.append((name, cell.cell_contents))
            return [*found, *self._keep_globals(value.__code__, value.__globals__)]
        if isinstance(value, _ARRAYS):
            self._keep_array(variable, value)
        elif (pd := sys.modules.get("pandas")) and type(value) in (pd.DataFrame, pd.Series):
            self._keep_table(variable, value)
        elif isinstance(value, list | dict | set | deque | bytearray):
            self._keep_container(variable, value)
            parts = value.values() if isinstance(value, dict) else value
        elif isinstance(value, tuple):
            parts = value
        elif isinstance(value, partial):
            parts = (value.func, *value.args)
        elif isinstance(value, MethodType):
            parts = (value.__self__, value.__func__)
        elif isinstance(value, SimpleNamespace) or _is_users_class(type(value)):
            parts = (getattr(value, "__dict__", None), *vars(type(value)).values())
        elif isinstance(value, io.IOBase):
            self._keep_file(variable, value)
        elif isinstance(value, Iterator) and not isinstance(value, itertools.cycle):
            self._iterators.append(_Iterator(variable, value, _progress(value)))
            parts = _sources(value)
        elif callable(value):
            parts = (getattr(value, "__dict__", {}).get("__wrapped__"),)
        return [(variable, part) for part in parts if type(part) not in _SCALARS]

    def _keep_globals(self, code: CodeType, names: dict[str, Any]) -> list[tuple[str, Any]]:
        used = {name: op for op, name in reversed([*_globals_in(code)]) if name in names}
        for name, first_use in used.items():
            old = names[name]
            if first_use in _LOADS and (name in self._made or isinstance(old, (*_ARRAYS, list))):
                differs = partial(_is_rebound, names, name, old)
                self._copies.append(_Copy(differs, partial(names.__setitem__, name, old)))
        return [
            (name, names[name])
            for name, first_use in used.items()
            # An iterator that the code makes for itself is an earlier run's.
            if first_use in _LOADS or not isinstance(names[name], Iterator)
        ]

    def _keep_array(self, variable: str, value: Any) -> None:
        # A shared array that has been freed is the code's to complain of.
        with suppress(ValueError):
            array = np.asarray(value.local if isinstance(value, upc.SharedArray) else value)
            if not array.flags.writeable or array.dtype.hasobject:
                return
            if not self._take_room(variable, array.nbytes):
                return
            old = array.copy("K")
            # As bits, a NaN equals itself.
            bits = f"u{array.itemsize}" if array.itemsize in (1, 2, 4, 8) else array.dtype
            same = partial(np.array_equal, array.view(bits), old.view(bits))
            self._copies.append(_Copy(lambda: not same(), partial(np.copyto, array, old)))

    def _keep_table(self, variable: str, table: Any) -> None:
        if self._take_room(variable, int(np.sum(table.memory_usage()))):
            old = table.copy()
            restore = partial(table.__init__, old, copy=True)
            self._copies.append(_Copy(lambda: not table.equals(old), restore))

    def _keep_file(self, variable: str, file: io.IOBase) -> None:
        if (position := _position(file)) is not None:
            if file.writable() and file.seek(0, io.SEEK_END) == position:
                return  # A log, which may grow.
            file.seek(position)
            restore = lambda: file.closed or file.seek(position)  # noqa: E731
            self._copies.append(_Copy(lambda: _position(file) != position, restore))
        elif _is_readable(file) and file.seekable():
            # Text that `next` has begun on has no position, so any run may have moved it.
            self._iterators.append(_Iterator(variable, file, progress="unknown"))

    def _take_room(self, variable: str, nbytes: int) -> bool:
        if nbytes > self._room:
            self.too_large.add(variable)
            return False
        self._room -= nbytes
        return True

    def _keep_container(self, variable: str, value: Any) -> None:
        whole = variable in self._made
        if not whole and not isinstance(value, list):
            return
        old = copy(value)

        def differs() -> bool:
            if len(value) != len(old):
                return whole or len(value) < len(old)
            if isinstance(value, set):
                return bool(value != old)
            pairs = [
                (value, old),
                *([(value.values(), old.values())] if hasattr(old, "keys") else []),
            ]
            return not all(all(map(operator.is_, *pair)) for pair in pairs)

        def restore() -> None:
            value.clear()
            (value.update if isinstance(value, dict | set) else value.extend)(old)

        self._copies.append(_Copy(differs, restore))


def room_for_copies(neighbours: int) -> int:
    """The PEs of a host, which are `neighbours`, may take half of its free memory."""
    return machine.available_memory() // (2 * neighbours)


def keep(code: Any, neighbours: int) -> set[str]:
    """Copy the lab's data that `code` reaches, for later calls of `put_back`. Give `too_large`."""
    _kept[:] = [Inputs(code, None, {}, room_for_copies(neighbours))]
    return _kept[0].too_large


def put_back() -> bool:
    """Undo a run, and tell whether it had changed anything."""
    changed = _kept[0].narrow()
    _kept[0].restore()
    _kept[0].require_unused()
    return changed


_kept: list[Inputs] = []
#: An iterator of the lab's own is still used up in the next sample.
_used_up: list[Iterator[Any]] = []


def _progress(iterator: Iterator[Any]) -> object:
    """Give something that has changed once one of Python's own iterators has ended."""
    if isinstance(iterator, GeneratorType):
        return iterator.gi_frame is None
    if (left := operator.length_hint(iterator, -1)) >= 0:
        return left == 0
    if type(iterator).__module__ not in ("builtins", "itertools"):
        return None
    # The likes of `islice` let go of their source at its end, and `product` holds its last result.
    return len(gc.get_referents(iterator))


def _sources(iterator: Iterator[Any]) -> list[Any]:
    """List the iterators that one such as `map` or `zip` draws from."""
    held = [] if isinstance(iterator, GeneratorType) else gc.get_referents(iterator)
    held += [part for each in held if type(each) is tuple for part in each]
    return [each for each in held if isinstance(each, Iterator)]


def _is_readable(file: io.IOBase) -> bool:
    return not file.closed and file.readable()


def _position(file: io.IOBase) -> int | None:
    """Tell where a file is read next, if it can be wound back to there."""
    with suppress(OSError, ValueError):
        if _is_readable(file) and file.seekable():
            return file.tell()
    return None


def _is_rebound(names: dict[str, Any], name: str, old: Any) -> bool:
    return name not in names or names[name] is not old


def _is_users_class(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    return kind.__module__ == "__main__" or (file is not None and is_users(file))


def _compiled(cell: Cell) -> CodeType:
    try:
        return compile(cell.text, cell.file, "exec", dont_inherit=True)
    except SyntaxError:
        # The run itself reports that.
        return compile("", cell.file, "exec")


def _assigned(setup: Any) -> set[str]:
    code = _compiled(setup) if isinstance(setup, Cell) else getattr(setup, "__code__", None)
    return {name for op, name in _globals_in(code) if op in _STORES} if code else set()


def _globals_in(code: CodeType) -> Iterator[tuple[str, str]]:
    """Give each use of a global, in the order of the text: the instruction and the name."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in (*_LOADS, *_STORES):
            yield instruction.opname, instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _globals_in(instruction.argval)
