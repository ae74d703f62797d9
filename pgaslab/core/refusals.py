"""The slow side of the argument checks: lenient conversions, and errors that give the cure."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.core import frames
from pgaslab.records import Op

# The kinds of value that each kind of element can hold without loss of meaning.
_ACCEPTS = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}
#: In a checked run, is given each argument that is converted: it may be memory that others write.
on_read: Callable[[Any], None] | None = None


def _single(value: Any) -> Any:
    if not (isinstance(value, np.ndarray) and value.size == 1):
        return value
    if on_read:
        on_read(value)
    return value.item()


def integer(value: Any, name: str, low: int, high: int) -> int:
    """Convert any kind of integer, an array of one included."""
    try:
        number = operator.index(bool(value) if isinstance(value, np.bool_) else _single(value))
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {_brief(value)}") from None
    if not low <= number <= high:
        raise OverflowError(f"{name} is {number}, outside the range {low} to {high}")
    return number


def real(value: Any, name: str) -> float:
    """Convert any kind of real number, an array of one included."""
    value = _single(value)
    if isinstance(value, str | bytes | complex | np.ndarray) or not hasattr(value, "__float__"):
        raise TypeError(f"{name} must be a real number, not {_brief(value)}")
    return float(value)


def as_source(source: Any, target: NDArray[Any], name: str) -> NDArray[Any]:
    """Convert a number or a list to the target's dtype."""
    dtype = target.dtype
    if on_read:
        on_read(source)
    try:
        if dtype.kind in _ACCEPTS:
            found = np.asarray(source)
            source = found.tolist() if found.dtype.kind in "iu" else source
            # Integers beyond 63 bits come out as objects or floats, but are integers still.
            if found.size and found.dtype.kind not in _ACCEPTS[dtype.kind]:
                np.vectorize(operator.index, otypes=[object])(np.asarray(source, object))
        return np.asarray(source, dtype)
    except OverflowError as error:
        raise OverflowError(f"{name} does not fit in {dtype}: {error}") from None
    except (TypeError, ValueError):
        raise TypeError(
            f"{name} is {_brief(source)}, which an array of {dtype} cannot hold"
        ) from None


def as_element(value: Any, target: NDArray[Any]) -> NDArray[Any]:
    """Convert one value to the target's dtype."""
    element = as_source(value, target, "value")
    if element.size != 1:
        raise ValueError(f"value must be one element, not {element.size}: use put for more")
    return element


def as_values(values: Any, ivars: NDArray[Any]) -> NDArray[Any]:
    """Convert the values of a vector wait to 64 bits each."""
    found = np.ravel(values) if isinstance(values, np.ndarray) else values
    converted = _enough(as_source(found, ivars, "values"), "values", ivars.size)
    return converted.astype(f"{ivars.dtype.kind}8")


def as_status(status: Any, count: int) -> NDArray[np.bool_]:
    """Convert the mask of a wait set."""
    if on_read:
        on_read(status)
    found = np.asarray(status)
    if found.dtype.kind not in "biuf":
        raise TypeError(f"status must be a sequence of integers, not {_brief(status)}")
    return _enough(found.astype(bool), "status", count)


def _enough(array: NDArray[Any], name: str, count: int) -> NDArray[Any]:
    if array.size < count:
        raise ValueError(f"{name} has {array.size} entries, and ivars has {count}")
    return array.ravel()


def choose(name: str, value: Any, choices: Mapping[Any, int]) -> int:
    """Look up a choice that was not spelt in the usual way."""
    key = value.lower() if isinstance(value, str) else _single(value)
    words = [choice for choice in choices if isinstance(choice, str)]
    if not isinstance(key, str | int | np.integer) or (
        not isinstance(key, str) and len(words) == len(choices)
    ):
        raise TypeError(f"{name} must be one of {', '.join(words)}; not {_brief(value)}")
    if key not in choices:
        raise unknown(name, value, words)
    return choices[key]


def unknown(name: str, value: Any, choices: Iterable[str]) -> ValueError:
    return ValueError(f"{name} must be one of {', '.join(choices)}; not {value!r}")


def check_same_dtype(target: NDArray[Any], other: NDArray[Any], name: str = "source") -> None:
    """Refuse dtypes that are not the same C type: a transfer moves bytes and casts nothing."""
    first, second = target.dtype, other.dtype
    if first != second:
        raise TypeError(
            f"target's dtype is {first} and {name}'s is {second}. Nothing is cast on the way: "
            "give both the same dtype, with .astype() if need be."
        )
    if first.num != second.num:
        raise TypeError(
            f"target's dtype is {first.char!r} and {name}'s is {second.char!r}. Both are {first} "
            f"here, but they are different C types: use .view({first.char!r})."
        )


def no_such_pe(name: str, number: int, count: int, in_team: bool) -> ValueError:
    group = "the team" if in_team else "this job"
    if count == 1:
        return ValueError(f"{name} is {number}, which is out of range: {group} has only PE 0")
    return ValueError(
        f"{name} is {number}, which is out of range: {group} has PEs 0 to {count - 1}. "
        f"For a neighbour in a ring, use (me + 1) % {'team.n_pes()' if in_team else 'npes'}."
    )


def too_long(count: int, name: str, room: int, what: str = "size") -> ValueError:
    return ValueError(f"{what} is {count}, which is past the end of {name}: it has room for {room}")


def read_only(name: str, array: NDArray[Any]) -> ValueError:
    # A snapshot of a shared array knows what to do instead.
    cure = getattr(array, "_cure", "")
    return ValueError(f"{name} is read-only, and this call writes to it{cure}")


def bare_number(target: NDArray[Any]) -> ValueError:
    return ValueError(
        f"source is one number, and target has {target.size} elements. To fill them all, pass an "
        "array such as np.full_like(target, number). To write one, pass a slice such as x[0:1]."
    )


def source_too_long(source_room: int, target_room: int, name: str) -> ValueError:
    return ValueError(
        f"source has {source_room} to move, and target has room for only {target_room}. Pass a "
        f"larger target or a slice of the source, or give {name} to move only the first few."
    )


def overlapping() -> ValueError:
    return ValueError("target and source overlap: this collective needs two separate arrays")


def before_wait(op: int) -> RuntimeError:
    if op == Op.END:
        return RuntimeError("the code ended after upc.notify(): every notify needs its upc.wait()")
    return RuntimeError(
        "upc.wait() must come first: no barrier, allocation or other collective may lie between "
        "upc.notify() and upc.wait()"
    )


def forked_child(pe: int) -> RuntimeError:
    return RuntimeError(
        f"this process was forked from PE {pe} and is not a PE, so it cannot communicate or "
        "synchronise. Have it return its result, and let the PE make this call."
    )


def second_thread() -> RuntimeError:
    return RuntimeError(
        "another thread of this PE is in a collective on an active set, or on a team beyond the "
        "PE's first 253. Give each thread a shmem.Team of its own, and destroy those that are done."
    )


def freed(name: str) -> ValueError:
    return ValueError(f"{name} has been freed: allocate it again before you use it")


def not_one_element(name: str, array: NDArray[Any]) -> ValueError:
    return ValueError(
        f"{name} must be exactly one element, and has {array.size}: pass a slice such as x[0:1]"
    )


def no_atomic(op: int, name: str, array: NDArray[Any], floats: bool) -> TypeError:
    takes = "integers and floats" if floats else "integers"
    return TypeError(
        f"{Op(op).name.lower()} takes {takes} of 32 or 64 bits, and {name}'s dtype is {array.dtype}"
    )


def not_an_array(name: str, value: Any) -> TypeError:
    """Refuse what is not an array; most often it is `c[0]`, a copy of one element."""
    if not isinstance(value, np.generic):
        return TypeError(f"{name} must be a NumPy array, not {_brief(value)}")
    wrong, right = "c[0]", "c[0:1]"
    call, _ = frames.current_call(frames.user_frame())
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)] if call else []
    for argument in arguments:
        if isinstance(argument, ast.Subscript) and (cure := _as_view(argument)):
            wrong, right = ast.unparse(argument), cure
            break
    return TypeError(
        f"{name} must be an array, but `{wrong}` makes a copy of one element. "
        f"Pass a view of it: `{right}`."
    )


def _as_view(element: ast.Subscript) -> str | None:
    """Rewrite an expression that copies one element as one that views it."""
    array, index = ast.unparse(element.value), element.slice
    if any(isinstance(node, ast.Slice) for node in ast.walk(index)):
        return None
    if isinstance(index, ast.Constant) and isinstance(index.value, int):
        return f"{array}[{index.value}:{index.value + 1}]"
    if isinstance(index, ast.Name):
        return f"{array}[{index.id}:{index.id} + 1]"
    parts = index.elts if isinstance(index, ast.Tuple) else [index]
    return f"{array}[{', '.join(map(ast.unparse, parts))}, ...]"


def not_symmetric(name: str, array: NDArray[Any], owner: int | None) -> ValueError:
    """Refuse a private array; most often an assignment has replaced a symmetric one."""
    if owner is not None:
        return ValueError(
            f"{name} is not symmetric: it is a view of PE {owner}'s copy, from shmem.ptr. "
            "Pass this PE's own array."
        )
    frame = frames.user_frame()
    spaces = (frame.f_locals, frame.f_globals) if frame else ()
    found = (
        key
        for space in spaces
        for key, value in list(space.items())
        if value is array or (value is array.base and value is not None)
    )
    x = next(found, "x")
    swapped = ""
    if name in ("target", "source"):
        swapped = " Check the order too: target first, then source."
    return ValueError(
        f"{name} is not a symmetric array: it lies in this PE's private memory. Allocate it with "
        f"shmem.zeros or shmem.array. An assignment such as `{x} = {x} + 1` makes `{x}` private: "
        f"write `{x}[:] = ...` to keep it symmetric.{swapped}"
    )


def _brief(value: Any) -> str:
    text = repr(value)
    return f"{type(value).__name__} {text}" if len(text) <= 40 else f"a {type(value).__name__}"
