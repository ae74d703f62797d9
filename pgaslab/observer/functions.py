"""Gives the user's functions instrumented code, and afterwards their own back.

The code is changed in the function itself, so it does not matter who calls it, or by what name.
"""

from __future__ import annotations

import ast
import gc
import weakref
from types import CodeType, FunctionType

from pgaslab.core import frames
from pgaslab.observer import escapes, instrumented, origins

#: Numba compiles these from their bytecode, whenever it pleases.
_exempt: weakref.WeakSet[FunctionType] = weakref.WeakSet()
parse: instrumented.Parser = ast.parse


def instrument(function: FunctionType) -> bool:
    """Tell whether the function has, or now gets, instrumented code."""
    code = None if function in _exempt else instrumented.code_for(function.__code__, parse)
    if code is not None and code is not function.__code__:
        function.__code__ = code
    return code is not None


def instrument_all() -> None:
    """Instrument every function of the user's that exists now."""
    everything = gc.get_objects()
    kinds = set(map(type, everything))
    compilers = {kind for kind in kinds if is_numbas(kind) and hasattr(kind, "get_call_template")}
    wanted = {FunctionType, *escapes.RESUMABLE, *compilers}
    found = [thing for thing in everything if type(thing) in wanted]
    for thing in found:
        if type(thing) in compilers:
            exempt(vars(thing).get("py_func"))
    for thing in found:
        if type(thing) is FunctionType:
            if thing not in _exempt and _is_handwritten(thing) and not instrument(thing):
                escapes.watch_code(thing.__code__, escapes.missing_source(thing.__code__))
        elif type(thing) in escapes.RESUMABLE:
            escapes.watch_resumable(thing)


def _is_handwritten(function: FunctionType) -> bool:
    """Tell whether it is the user's own, which includes what the user's `exec` has made."""
    code = function.__code__
    if code.co_name == "<module>":
        # Python wraps a running module's code in a function, such as that of the PE's own start.
        return False
    if code.co_filename != frames.GENERATED:
        return origins.is_users(function)
    by_dataclass = code.co_qualname.startswith("__create_fn__.")
    return function.__globals__.get("__name__") == "__main__" and not by_dataclass


def restore_all() -> None:
    """Give every function its original code, those that were made during the run included."""
    for function in [thing for thing in gc.get_objects() if type(thing) is FunctionType]:
        if instrumented.is_instrumented(function.__code__):
            function.__code__ = instrumented.original_of(function.__code__)


def with_code(function: FunctionType, code: CodeType) -> FunctionType:
    """Make a function that is the same but for its code."""
    defaults, closure = function.__defaults__, function.__closure__
    made = FunctionType(code, function.__globals__, function.__name__, defaults, closure)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def exempt(function: object) -> None:
    if isinstance(function, FunctionType):
        _exempt.add(function)
        function.__code__ = instrumented.original_of(function.__code__)


def is_numbas(thing: object) -> bool:
    """A Numba function gives its source's module as its own, so its class is asked too."""
    modules = (str(getattr(each, "__module__", "")) for each in (thing, type(thing)))
    return any(module.partition(".")[0] == "numba" for module in modules)
