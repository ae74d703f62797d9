"""Finds out what is being called, and so which rule says what the call touches."""

from __future__ import annotations

import ctypes
import functools
import inspect
import sys
from collections.abc import Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from types import (
    BuiltinFunctionType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from pgaslab import shmem, upc
from pgaslab.core import _hooks, frames
from pgaslab.core._hooks import Attention
from pgaslab.observer import (
    elements,
    escapes,
    functions,
    instrumented,
    numpy_calls,
    origins,
    python_calls,
)
from pgaslab.observer.call import Call

#: These of ours read arrays, or lists of them, where the core does not see it.
_SYNCHRONISING = (shmem.array, shmem.full, shmem.allreduce, shmem.bcast, shmem.allgather)
_READING = (*_SYNCHRONISING, upc.forall)
_MEMORY = (np.ndarray, np.flatiter, np.void)
_PLOTTING = ("matplotlib.pyplot", "matplotlib.axes")
_WRAPPERS = ("functools", "contextlib")
_OURS = tuple(start for start in frames.OURS if not start.startswith("<"))
_NAMED = (FunctionType, BuiltinFunctionType, type)
_NAMESPACES = (ModuleType, type)
_FOREIGN = ctypes._CFuncPtr  # type: ignore[attr-defined]
#: For each callee of this run that has a rule: its name, the rule, and what keeps its key valid.
known_rules: dict[object, tuple[str, python_calls.Rule, Any]] = {}


def _python_function(function: Any) -> FunctionType | None:
    """Give the Python function that a call goes straight to."""
    if isinstance(function, MethodType):
        function = function.__func__
    elif not isinstance(function, FunctionType | type):
        function = inspect.getattr_static(type(function), "__call__", None)
    return function if isinstance(function, FunctionType) else None


def _is_generated(function: FunctionType) -> bool:
    """Tell whether it is a dataclass's or a named tuple's, which only keep their arguments."""
    code = function.__code__
    return code.co_filename == frames.GENERATED and function.__name__ in ("__init__", "__new__")


def _is_transparent(kind: type) -> bool:
    """Tell whether making an instance runs nothing but the user's code and ours."""
    if issubclass(kind, BaseException) or origins.is_our_module(str(kind.__module__)):
        return True
    makers = [inspect.unwrap(getattr(kind, name)) for name in ("__new__", "__init__")]
    return origins.is_users_class(kind) and all(
        _is_generated(maker) or (origins.is_users(maker) and functions.instrument(maker))
        if isinstance(maker, FunctionType)
        else maker in (object.__new__, object.__init__) or isinstance(makers[1], FunctionType)
        for maker in makers
    )


def _identify(function: Any) -> tuple[str, str, str]:
    """Give a callee's module, its class or else the root of its module, and its name."""
    name = getattr(function, "__name__", None)
    bound = getattr(function, "__self__", None)
    kind = getattr(function, "__objclass__", None)
    if not isinstance(name, str):
        kind, name = type(function), "__call__"
    elif (
        kind is None and not isinstance(bound, ModuleType | None) and not inspect.isclass(function)
    ):
        line = (bound if isinstance(bound, type) else type(bound)).__mro__
        # A subclass has its parent's rule, unless that class has none.
        known = (k for k in line[:-1] if python_calls.rule_for(k.__name__, name))
        kind = next(known, None) or next((k for k in line if name in vars(k)), line[0])
    module = str(getattr(kind or function, "__module__", None) or type(function).__module__)
    return module, kind.__name__ if kind else module.partition(".")[0].lstrip("_"), name


def _is_ctypes(function: Any, module: str) -> bool:
    if isinstance(getattr(function, "__self__", None), elements.CTYPES):
        return True
    return isinstance(function, _FOREIGN) or module.lstrip("_").startswith(("ctypes", "cffi"))


def _is_users_native(function: Any, module: str) -> bool:
    """Tell whether it is from a C library or an extension that may keep state between calls."""
    if isinstance(function, _FOREIGN):
        return function is not ctypes.memset and function is not ctypes.memmove
    if type(function).__module__ == "_cffi_backend":
        return True
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return file.endswith(tuple(EXTENSION_SUFFIXES)) and origins.is_users_file(file)


def attention(function: Any) -> Attention:
    """Say which calls the hook must hand over. It caches the answer by code, or by class."""
    if any(function is reader for reader in _READING):
        return Attention.MEMORY
    if isinstance(function, type) and _is_transparent(function):
        return Attention.NEVER
    if (inner := _python_function(function)) is not None:
        if instrumented.is_instrumented(inner.__code__) or _is_generated(inner):
            return Attention.NEVER
        if origins.is_users(inner) or inner.__code__.co_filename == frames.GENERATED:
            return Attention.ALWAYS
        if inner.__code__.co_filename.startswith(_OURS):
            return Attention.NEVER
    # This comes late because it would run the `__getattr__` of a user's object.
    module, owner, name = _identify(function)
    if origins.is_our_module(str(type(function).__module__)):
        return Attention.NEVER
    if isinstance(function, functools.partial) or _is_ctypes(function, module):
        return Attention.ALWAYS
    if _is_users_native(function, module):
        return Attention.ALWAYS
    if functions.is_numbas(function) or functions.is_numbas(inner):
        return Attention.ALWAYS
    if _is_unbound(function):
        return Attention.CALLBACKS
    if not isinstance(getattr(function, "__func__", function), _NAMED):
        return Attention.MEMORY
    if origins.is_our_module(module):
        return Attention.NEVER
    found = python_calls.rule_for(owner, name)
    return found[0] if found else Attention.MEMORY


def _is_unbound(function: Any) -> bool:
    return isinstance(function, MethodDescriptorType | WrapperDescriptorType)


def plan(function: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Call:
    """Work out what a call will touch."""
    call = Call(function, args, keywords)
    if known := known_rules.get(_key(function)):
        call.name, rule, _ = known
        call.follow(rule, call)
    else:
        call.follow(_plan, call)
    return call


def _key(function: Any) -> object:
    bound = getattr(function, "__self__", None)
    if bound is None or isinstance(bound, _NAMESPACES):
        return id(function)
    return type(bound), getattr(function, "__name__", None)


def _plan(call: Call) -> None:
    function = call.function
    if isinstance(function, functools.partial):
        call.function, call.args = _hooks.callee(function.func), function.args + call.args
        call.keywords = function.keywords | call.keywords
        return
    if _is_unbound(function) and call.args:
        function = call.function = function.__get__(call.args[0])
        call.args = call.args[1:]
    module, owner, name = _identify(function)
    inner = _python_function(function)
    call.name = name if owner == "builtins" else f"{owner}.{name}".removesuffix(".__call__")
    if inner is not None and _is_followed(call, inner):
        return
    if any(function is reader for reader in _SYNCHRONISING):
        # Other PEs learn that these have been called, so their reads are reported before the call.
        before = Call(name=call.name)
        if function is not shmem.bcast or _is_root(*call.args, **call.keywords):
            before.reads([x for x in call.given if not callable(x)])
        before.finish(None)
    elif isinstance(function, np.vectorize) or function is upc.forall:
        call.reads([x for x in call.given if not callable(x)])
    elif functions.is_numbas(function) or functions.is_numbas(inner):
        _follow_numba(call)
    elif (native := _is_users_native(function, module)) or _is_ctypes(function, module):
        if _is_ctypes(function, module):
            call.name = f"{name} (ctypes)" if name != "__call__" else "a function of ctypes"
        if not _miss_if_given(call, *_at_addresses(call.given)) and native:
            escapes.miss_kept_address(call.name)
    elif rule := _rule_for(function, module, owner, name):
        key = _key(function)
        # A function is kept so that no other takes its identity. A method would keep its array.
        known_rules[key] = call.name, rule, function if isinstance(key, int) else None
        rule(call)
    elif not _wraps_users(function, inner):
        _miss_if_given(call)


def _is_root(obj: Any, root: int = 0, team: shmem.Team | None = None) -> bool:
    return bool((team or shmem.TEAM_WORLD).my_pe() == root)


def _rule_for(function: Any, module: str, owner: str, name: str) -> python_calls.Rule | None:
    bound, (root, part, *_) = getattr(function, "__self__", None), [*module.split("."), ""]
    if isinstance(bound, (*_MEMORY, memoryview)) and python_calls.is_special(name):
        return lambda call: python_calls.follow_special(call, name, _with_self(call))
    if isinstance(bound, _MEMORY):
        return lambda call: numpy_calls.follow(call, f".{name}", _with_self(call))
    if isinstance(function, np.ufunc):
        return lambda call: numpy_calls.follow_ufunc(call, call.function, "__call__")
    if isinstance(bound, np.ufunc):
        return lambda call: numpy_calls.follow_ufunc(call, call.function.__self__, name)
    if root == "numpy":
        return lambda call: numpy_calls.follow(call, name, call.args)
    if root == "scipy" and part in numpy_calls.SCIPY:
        return _follow_scipy
    if module.startswith(_PLOTTING):
        return lambda call: call.reads(*call.given)
    found = python_calls.rule_for(owner, name)
    return found and found[1]


def _with_self(call: Call) -> tuple[Any, ...]:
    return call.function.__self__, *call.args


def _follow_scipy(call: Call) -> None:
    # A routine that takes a function may only pass the array on to that, and not read it.
    if any(callable(x) and not isinstance(x, type) for x in call.given):
        _miss_if_given(call)
    else:
        numpy_calls.follow(call, call.name, call.args)


def _is_followed(call: Call, function: FunctionType) -> bool:
    """Tell whether it is the user's function. If so, instrument it or report that it cannot be."""
    if function.__code__.co_filename != frames.GENERATED and not origins.is_users(function):
        return False
    if function.__code__.co_filename == frames.GENERATED:
        # Libraries write wrappers as text, and `exec` may have made this one for the user.
        if function.__globals__.get("__name__") != "__main__":
            return False
    elif instrumented.is_instrumented(function.__code__):
        return True
    if functions.instrument(function):
        # It was made uninstrumented during this run, and others may have been made with it.
        functions.instrument_all()
    elif call.function is function and (
        code := instrumented.code_for(function.__code__, functions.parse)
    ):
        call.function = functions.with_code(function, code)
    else:
        call.misses(escapes.missing_source(function.__code__))
        escapes.reported(function.__code__)
    return True


def _wraps_users(function: Any, inner: FunctionType | None) -> bool:
    module = inner.__globals__.get("__name__") if inner else type(function).__module__
    wrapped = inspect.unwrap(function)
    return module in _WRAPPERS and isinstance(wrapped, FunctionType) and origins.is_users(wrapped)


def _miss_if_given(call: Call, *more: Any) -> bool:
    given = elements.reachable([getattr(call.function, "__self__", None), call.given, more])
    if given:
        call.misses(f"{call.name} is given symmetric memory, and the checker cannot see in", more)
    return bool(given)


def _follow_numba(call: Call) -> None:
    for thing in call.given:
        functions.exempt(thing)
        for method in vars(thing).values() if isinstance(thing, type) else ():
            functions.exempt(method)
    if isinstance(source := getattr(call.function, "py_func", None), FunctionType):
        call.name = f"the Numba function {source.__name__}()"
        used = inspect.getclosurevars(source)
        outer = [*used.globals.values(), *used.nonlocals.values()]
        _miss_if_given(call, outer, *_at_addresses(call.given + outer))
    elif not isinstance(call.function, FunctionType):
        _miss_if_given(call)


def _at_addresses(values: list[Any]) -> Iterator[Any]:
    """Give a byte at each of the integers, which may be addresses. It is never read."""
    for value in values:
        if type(value) in (int, np.int64, np.uint64) and 0 < value < 2**63:
            layout = {"data": (int(value), True), "shape": (1,), "typestr": "|u1", "version": 3}
            yield np.asarray(SimpleNamespace(__array_interface__=layout))
