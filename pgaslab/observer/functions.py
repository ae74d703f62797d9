"""Gives the user's functions their twins' code, and their own back.

The code is changed in the function itself, so it does not matter who calls it, or by what name.
"""

from __future__ import annotations

import ast
import gc
import inspect
import weakref
from types import CodeType, FunctionType, GeneratorType
from typing import Any

from pgaslab.core import frames
from pgaslab.observer import escapes, origins, twins

#: Numba compiles these from their bytecode, whenever it pleases.
_exempt: weakref.WeakSet[FunctionType] = weakref.WeakSet()
#: Generators that were made before the run, and so go on with plain code.
stale: weakref.WeakSet[Any] = weakref.WeakSet()
parse: twins.Parser = ast.parse


def adopt(function: FunctionType) -> bool:
    """Tell whether the function has, or now gets, a twin."""
    twin = None if function in _exempt else twins.twin_of(function.__code__, parse)
    if twin is not None and twin is not function.__code__:
        function.__code__ = twin
    return twin is not None


def adopt_all() -> None:
    """Give a twin to every function of the user's that there is now."""
    everything = gc.get_objects()
    kinds = set(map(type, everything))
    compilers = {kind for kind in kinds if is_numbas(kind) and hasattr(kind, "get_call_template")}
    wanted = {FunctionType, GeneratorType, *compilers}
    found = [thing for thing in everything if type(thing) in wanted]
    for thing in found:
        if type(thing) in compilers:
            exempt(vars(thing).get("py_func"))
    for thing in found:
        if type(thing) is FunctionType:
            if thing not in _exempt and _is_handwritten(thing) and not adopt(thing):
                escapes.watch_unsourced(thing.__code__)
        elif type(thing) is GeneratorType and _is_stale(thing):
            stale.add(thing)


def _is_handwritten(function: FunctionType) -> bool:
    """Tell whether it is the user's own, which includes what the user's `exec` has made."""
    code = function.__code__
    if code.co_filename != frames.GENERATED:
        return origins.is_users(function)
    by_dataclass = code.co_qualname.startswith("__create_fn__.")
    return function.__globals__.get("__name__") == "__main__" and not by_dataclass


def _is_stale(generator: Any) -> bool:
    code = generator.gi_code
    if twins.is_twin(code) or not origins.is_users_file(code.co_filename):
        return False
    return inspect.getgeneratorstate(generator) != inspect.GEN_CLOSED


def release_all() -> None:
    """Give every function its plain code, those that were made during the run included."""
    for function in [thing for thing in gc.get_objects() if type(thing) is FunctionType]:
        if twins.is_twin(function.__code__):
            function.__code__ = twins.plain_of(function.__code__)


def with_code(function: FunctionType, code: CodeType) -> FunctionType:
    """Make a function that is the same but for its code."""
    defaults, closure = function.__defaults__, function.__closure__
    made = FunctionType(code, function.__globals__, function.__name__, defaults, closure)
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def exempt(function: object) -> None:
    if isinstance(function, FunctionType):
        _exempt.add(function)
        function.__code__ = twins.plain_of(function.__code__)


def is_numbas(thing: object) -> bool:
    """A compiled function says that it is of its source's module, so its class is asked too."""
    modules = (str(getattr(each, "__module__", "")) for each in (thing, type(thing)))
    return any(module.partition(".")[0] == "numba" for module in modules)
