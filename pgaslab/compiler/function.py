"""The decorator, and what happens at each call of a compiled function."""

from __future__ import annotations

import ast
import builtins
import functools
import importlib.util
import inspect
import threading
import traceback
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, overload

from pgaslab import core
from pgaslab.compiler.explanation import Explanation, explain
from pgaslab.compiler.kinds import Frozen, Kind, Sorter, end_loans, passed
from pgaslab.compiler.source import Source, raise_at, source_of
from pgaslab.compiler.templates import assigned
from pgaslab.upc._nesting import is_controlled

if TYPE_CHECKING:
    from pgaslab.compiler.program import Program

LEVELS = range(4)


class _Thread(threading.local):
    @functools.cached_property
    def workspace(self) -> core.Workspace:
        return core.Workspace()


_thread = _Thread()


class Inputs(NamedTuple):
    """What a call depends on: its arguments' `kinds`, and those of each function's globals."""

    kinds: list[Kind]
    outer: dict[Compiled, dict[str, Kind]]
    controlled: bool
    #: The arguments and then the globals that are not frozen, each after its kind.
    objects: list[tuple[Kind, Any]]


class Compiled:
    """A function under `@jit`. `py_func` is the plain one, and `opt` the level."""

    #: In a checked run, gives the function to interpret in place of a call's machine code, if any.
    _stand_in: ClassVar[Callable[[Compiled, Inputs], Callable[..., Any] | None] | None] = None

    def __init__(self, function: FunctionType, opt: int, source: Source) -> None:
        functools.update_wrapper(self, function)
        self.py_func, self.opt, self._source = function, opt, source
        self._signature = inspect.signature(function)
        tree = source.parse()
        read = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
        self._free = sorted(read - assigned([tree.args, *tree.body]))
        self._programs: dict[Any, Program] = {}
        self._latest: tuple[Any, ...] | None = None

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        inputs = self._sort(args, keywords)
        if Compiled._stand_in and (function := Compiled._stand_in(self, inputs)):
            return function(*args, **keywords)
        program, values = self._program(*inputs[:3]), [passed(*pair) for pair in inputs.objects]
        workspace = _thread.workspace
        try:
            with workspace as desk:
                return program.run(desk, values)
        except BaseException as error:
            end_loans(values)
            place = workspace.failure
            shown = traceback.walk_tb(error.__traceback__)
            if place is None or place in ((f.f_code.co_filename, line) for f, line in shown):
                raise
            if error.args == ("index is out of bounds",):
                error.args = ("an index of a private array is out of bounds",)
            raise_at(error, *place, program.function_at(*place))

    def compile(self, *args: Any, **keywords: Any) -> None:
        """Compile for such arguments now, so that the first call does not. Nothing is run."""
        inputs = self._sort(args, keywords)
        if not (Compiled._stand_in and Compiled._stand_in(self, inputs)):
            self._program(*inputs[:3]).compile([passed(*pair) for pair in inputs.objects])

    def explain(self, *args: Any, **keywords: Any) -> Explanation:
        """Give the rewritten source beside the original, and what was done with each access.

        It is for these arguments or, with none, for those of the latest call.
        """
        if args or keywords or self._latest is None:
            try:
                self._signature.bind(*args, **keywords)
            except TypeError as error:
                raise TypeError(
                    f"what {self._source.name}() becomes depends on its arguments: call it "
                    f"first, or give them to explain() ({error})"
                ) from None
        latest = None if args or keywords else self._latest
        program = self._program(*(latest or self._sort(args, keywords)[:3]))
        return explain([unit.report for unit in program.units.values()])

    def _sort(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Inputs:
        names = self._signature.parameters
        if keywords or len(args) != len(names):
            try:
                bound = self._signature.bind(*args, **keywords)
            except TypeError as error:
                raise TypeError(f"{self._source.name}(): {error}") from None
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        sorter = Sorter()
        kinds = [sorter.of_argument(name, value) for name, value in zip(names, args, strict=True)]
        objects = list(zip(kinds, args, strict=True))
        outer: dict[Compiled, dict[str, Kind]] = {}
        self._gather(sorter, outer, objects)
        inputs = Inputs(kinds, outer, is_controlled(), objects)
        self._latest = inputs[:3]
        return inputs

    def _program(
        self, kinds: list[Kind], outer: dict[Compiled, dict[str, Kind]], controlled: bool
    ) -> Program:
        key = (controlled, *kinds, *(pair for seen in outer.values() for pair in seen.items()))
        program = self._programs.get(key)
        if program is None:
            from pgaslab.compiler.program import Program

            program = self._programs[key] = Program(self, kinds, outer, controlled)
        return program

    def _gather(
        self, sorter: Sorter, outer: dict[Compiled, dict[str, Kind]], objects: list[Any]
    ) -> None:
        """Read the globals and closure of this function, and then of those that it calls."""
        function, callees = self.py_func, []
        kinds = outer[self] = {}
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        for name in self._free:
            try:
                value = cells[name].cell_contents if name in cells else function.__globals__[name]
            except (KeyError, ValueError):
                if not hasattr(builtins, name):
                    continue
                value = getattr(builtins, name)
            kind = kinds[name] = sorter.of_global(name, value)
            if not isinstance(kind, Frozen):
                objects.append((kind, value))
            elif isinstance(value, Compiled):
                callees.append(value)
        for callee in callees:
            if callee not in outer:
                callee._gather(sorter, outer, objects)

    def __reduce__(self) -> tuple[Any, ...]:
        # The function comes as state, since a recursive one refers back to this object.
        return object.__new__, (Compiled,), (self.py_func, self.opt, self._source)

    def __setstate__(self, state: tuple[FunctionType, int, Source]) -> None:
        Compiled.__init__(self, *state)

    def __repr__(self) -> str:
        return f"<compiled function {self._source.name}, opt={self.opt}>"


@overload
def jit(function: Callable[..., Any], /, *, opt: int = 3) -> Compiled: ...
@overload
def jit(*, opt: int = 3) -> Callable[[Callable[..., Any]], Compiled]: ...
def jit(function: Any = None, /, *, opt: int = 3) -> Any:
    """Compile a function that uses NumPy arrays, `shmem` and `upc`: `@jit` or `@jit(opt=1)`.

    It is compiled when it is first called, and runs without the GIL. Each level includes the last:

    0. every shared access translates its address, and `forall` tests every index;
    1. `forall` goes through the thread's own iterations only;
    2. local accesses at affine indices are privatised;
    3. remote ones are prefetched and coalesced.

    `f.explain()` shows what was done, and `jit(f, opt=k)` gives the same function at level `k`.
    """
    if isinstance(opt, bool) or not hasattr(opt, "__index__") or opt not in LEVELS:
        raise ValueError(f"opt must be 0, 1, 2 or 3, not {opt!r}")
    if importlib.util.find_spec("numba") is None:
        raise ImportError('pgaslab.jit needs Numba: pip install "pgaslab[jit]"')
    if function is None:
        return functools.partial(jit, opt=opt)
    if isinstance(function, Compiled):
        return Compiled(function.py_func, int(opt), function._source)
    if not isinstance(function, FunctionType):
        cure = f": write @jit(opt={function})" if isinstance(function, int) else ""
        raise TypeError(f"jit takes a function, not {type(function).__name__}{cure}")
    return Compiled(function, int(opt), source_of(function))
