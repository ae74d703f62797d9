"""The decorator, and what happens at each call of a compiled function."""

from __future__ import annotations

import functools
import importlib.util
import threading
import traceback
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, overload

from pgaslab import core
from pgaslab.compiler.explanation import Explanation, explain
from pgaslab.compiler.inputs import Inputs, Variant, end_loans
from pgaslab.compiler.source import Definition, Source, raise_at, source_of

if TYPE_CHECKING:
    from pgaslab.compiler.program import Program

LEVELS = range(4)


class _Thread(threading.local):
    @functools.cached_property
    def workspace(self) -> core.Workspace:
        return core.Workspace()


_thread = _Thread()


class Compiled(Definition):
    """A function under `@jit`. `py_func` is the plain one, and `opt` the level."""

    def __init__(self, function: FunctionType, opt: int, source: Source) -> None:
        functools.update_wrapper(self, function)
        super().__init__(function, opt, source)
        self._programs: dict[Any, Program] = {}
        self._latest: Variant | None = None

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        inputs = self._inputs(args, keywords)
        if Compiled._stand_in and (function := Compiled._stand_in(self, inputs)):
            return function(*args, **keywords)
        program, values = self._program(inputs.variant), inputs.machine_values()
        workspace = _thread.workspace
        try:
            with workspace as thread_context:
                return program.run(thread_context, values)
        except BaseException as error:
            end_loans(values)
            program.drop_frame(error)
            place = workspace.failure
            shown = traceback.walk_tb(error.__traceback__)
            if place is None or place in ((f.f_code.co_filename, line) for f, line in shown):
                raise
            if error.args == ("index is out of bounds",):
                error.args = ("an index of a private array is out of bounds",)
            raise_at(error, *place, program.function_at(*place))

    def compile(self, *args: Any, **keywords: Any) -> None:
        """Compile for such arguments now, so that the first call does not. Nothing is run."""
        inputs = self._inputs(args, keywords)
        if not (Compiled._stand_in and Compiled._stand_in(self, inputs)):
            self._program(inputs.variant).compile(inputs.machine_values())

    def explain(self, *args: Any, **keywords: Any) -> Explanation:
        """Give the rewritten source beside the original, and what was done with each access.

        It is for these arguments or, with none, for those of the latest call.
        """
        variant = None if args or keywords else self._latest
        if variant is None:
            try:
                self.signature().bind(*args, **keywords)
            except TypeError as error:
                raise TypeError(
                    f"what {self._source.name}() becomes depends on its arguments: call it "
                    f"first, or give them to explain() ({error})"
                ) from None
        program = self._program(variant or self._inputs(args, keywords).variant)
        reports = [unit.report for unit in program.units.values()]
        return explain(reports, has_run=program.has_run and not (args or keywords))

    def _inputs(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Inputs:
        self.follow_reload()
        if keywords or len(args) != len(self.parameters):
            try:
                bound = self.signature().bind(*args, **keywords)
            except TypeError as error:
                raise TypeError(f"{self._source.name}(): {error}") from None
            bound.apply_defaults()
            args = tuple(bound.arguments.values())
        inputs = Inputs(self, dict(zip(self.parameters, args, strict=True)))
        self._latest = inputs.variant
        return inputs

    def _program(self, variant: Variant) -> Program:
        key = variant.key()
        program = self._programs.get(key)
        if program is None:
            # Late, so that importing the package does not import Numba.
            from pgaslab.compiler.program import Program

            program = self._programs[key] = Program(self, variant)
        return program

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
    3. remote ones are prefetched and coalesced, and so are those at indirect indices.

    `f.explain()` shows what was done, and `jit(f, opt=k)` gives the same function at level `k`.
    """
    if isinstance(opt, bool) or not hasattr(opt, "__index__") or opt not in LEVELS:
        raise ValueError(f"opt must be 0, 1, 2 or 3, not {opt!r}")
    if importlib.util.find_spec("numba") is None:
        raise ImportError('pgaslab.jit needs Numba: pip install "pgaslab[jit]"')
    if function is None:
        return functools.partial(jit, opt=opt)
    if isinstance(function, Compiled):
        function.follow_reload()
        return Compiled(function.py_func, int(opt), function._source)
    if not isinstance(function, FunctionType):
        cure = f": write @jit(opt={function})" if isinstance(function, int) else ""
        raise TypeError(f"jit takes a function, not {type(function).__name__}{cure}")
    return Compiled(function, int(opt), source_of(function, Compiled._stand_in is not None))
