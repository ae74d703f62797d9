"""Where NumPy's calls on a shared array go.

An operation on a *whole* shared array is collective, and the modules above `_arrays` enter theirs
in the tables here. Any other call works on a private copy, and involves no other thread.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.records import Op
from pgaslab.upc import _snapshots

_Handler = TypeVar("_Handler", bound=Callable[..., Any])
_READ_NO_ELEMENTS = (np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj)

#: By NumPy function, by a ufunc's method, or by the name of a shared array's own method.
HANDLERS: dict[Any, Callable[..., Any]] = {}


def implements(*keys: Any) -> Callable[[_Handler], _Handler]:
    """Have a function serve these calls whenever an argument is a whole array.

    It takes the call's arguments, after the ufunc if its key is a ufunc's method, such as "at". If
    it gives NotImplemented, the call works on private copies.
    """

    def enter(handler: _Handler) -> _Handler:
        HANDLERS.update(dict.fromkeys(keys, handler))
        return handler

    return enter


def is_whole(value: Any) -> bool:
    """Tell a whole shared array from a sub-array, a shared scalar and anything private."""
    return (
        isinstance(value, core.Shared) and not value._fixed[0] and value._whole.layout.shape != ()
    )


def of_whole(handler: Callable[..., Any]) -> Callable[..., Any]:
    """Keep a handler to the calls whose first argument, `a`, is itself the whole array."""

    @functools.wraps(handler)
    def guarded(a: Any, *args: Any, **options: Any) -> Any:
        return handler(a, *args, **options) if is_whole(a) else NotImplemented

    return guarded


def call_ufunc(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    operands = (*inputs, *options.get("out", ()), options.get("where"))
    if method in HANDLERS and any(map(is_whole, operands)):
        result = HANDLERS[method](ufunc, *inputs, **options)
        if result is not NotImplemented:
            return result
    return ufunc_on_copies(ufunc, method, inputs, options)


def call_function(function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
    if function in HANDLERS and any(map(is_whole, (*args, *options.values()))):
        result = HANDLERS[function](*args, **options)
        if result is not NotImplemented:
            return result
    return _function_on_copies(function, types, args, options)


def note_copy(array: Any) -> None:
    """Record that NumPy was given all of an array, for the advice. The reads have the time."""
    if is_whole(array):
        core.record_call(Op.PRIVATE_COPY, core.now(), array._whole.room.allocation, array.nbytes)


def ufunc_on_copies(ufunc: np.ufunc, method: str, inputs: Any, options: dict[str, Any]) -> Any:
    if method == "at" and isinstance(inputs[0], core.Shared):
        raise TypeError(
            f"{ufunc.__name__}.at would change only a private copy: give it the whole shared array"
        )
    targets = options.get("out", ())
    shared = {id(x): x for x in (*inputs, *targets, options.get("where"))}
    copies = {key: np.asarray(x) for key, x in shared.items() if isinstance(x, core.Shared)}
    for key in copies:
        note_copy(shared[key])
    if targets:
        options["out"] = tuple(copies.get(id(x), x) for x in targets)
    if "where" in options:
        options["where"] = copies.get(id(options["where"]), options["where"])
    result = getattr(ufunc, method)(*(copies.get(id(x), x) for x in inputs), **options)
    for target in targets:
        if isinstance(target, core.Shared):
            target[...] = copies[id(target)]
    if len(targets) > 1:
        return tuple(x if to is None else to for to, x in zip(targets, result, strict=True))
    return targets[0] if targets else result


def _function_on_copies(function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
    # Given snapshots, `np.fill_diagonal(A, 0)` and `np.flip(A)[0] = 1` are refused and not lost.
    def private(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(private, value))
        if not isinstance(value, core.Shared):
            return value
        if function in _READ_NO_ELEMENTS:
            return np.broadcast_to(np.empty((), value.dtype), value.shape)  # type: ignore[attr-defined]
        snapshots.append(value[...])
        note_copy(value)
        return snapshots[-1]

    snapshots: list[NDArray[Any]] = []
    out = options.get("out")
    own = {"out": np.asarray(out)} if isinstance(out, core.Shared) else {}
    options = {name: private(value) for name, value in (options | own).items()}
    args, types = private(args), [kind for kind in types if not issubclass(kind, core.Shared)]
    dispatcher = snapshots[0] if snapshots else _snapshots.Snapshot(0)
    result = dispatcher.__array_function__(function, types, args, options)
    if out is not None and own and result is not NotImplemented:
        out[...] = own["out"]
        return out
    return result
