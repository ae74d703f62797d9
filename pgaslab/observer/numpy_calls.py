"""What NumPy's and SciPy's functions and ndarray's methods touch.

Unless a table here says otherwise, one reads all of each array that it is given, and writes `out`.
A rule takes the call, and then the callee's own arguments. A method's name starts with a dot.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pgaslab.core import _hooks
from pgaslab.observer import elements
from pgaslab.observer.call import Call
from pgaslab.observer.elements import Array, array_of, flat_offsets, masked, offsets_in
from pgaslab.observer.subscripts import is_view
from pgaslab.upc._protocols import is_whole


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: The parts of SciPy that compute with their arguments and are then done with them.
SCIPY = ("fft", "linalg", "ndimage", "signal", "sparse", "special", "stats", "spatial", "integrate")
#: These look only at the shape, type or address of an array.
_BLIND = _names(
    """shape ndim size empty_like zeros_like ones_like result_type can_cast common_type isscalar
    iscomplexobj isrealobj isfortran iterable may_share_memory shares_memory byte_bounds dtype
    diag_indices_from tril_indices_from triu_indices_from einsum_path info .setflags .resize
    .__len__ .__sizeof__ .__array_finalize__ .__array_namespace__ .__dlpack_device__"""
)
#: These give views if they can, and otherwise read.
_VIEWING = _names(
    """array asarray asanyarray ascontiguousarray asfortranarray asmatrix require astype reshape
    ravel squeeze transpose matrix_transpose permute_dims swapaxes moveaxis rollaxis expand_dims
    atleast_1d atleast_2d atleast_3d broadcast_to broadcast_arrays flip fliplr flipud rot90 split
    array_split hsplit vsplit dsplit unstack diagonal real imag frombuffer ndarray as_strided
    sliding_window_view einsum meshgrid ix_ from_dlpack matrix MaskedArray recarray getdata
    structured_to_unstructured unstructured_to_structured .view .reshape .ravel .squeeze
    .transpose .swapaxes .diagonal .astype .getfield .__array__ .conj .conjugate
    .to_device"""
)
#: These keep the array, or hand parts of it to a function, where the checker does not follow.
_OPAQUE = _names(
    """nditer nested_iters broadcast ndenumerate Arrayterator as_ctypes as_array piecewise
    apply_over_axes .__dlpack__ .__setstate__"""
)
_SHOWING = frozenset(["array2string", "array_str", "array_repr", ".__str__", ".__repr__"])
_OUTPUTS = ("out", "output")
_rules: dict[str, Callable[..., None]] = {}


def _rule(names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    def enter(rule: Callable[..., None]) -> Callable[..., None]:
        _rules.update(dict.fromkeys(names.split(), rule))
        return rule

    return enter


def follow(call: Call, name: str, args: tuple[Any, ...]) -> None:
    """`args` has a method's array first."""
    keywords = call.keywords.copy()
    keywords.pop("like", None)
    # An irregular call reports its own accesses, which lie between its meetings and not after them.
    if name in ("take", "put") and is_whole(args[0] if args else keywords.get("a")):
        return
    if name in _OPAQUE:
        call.misses(f"{call.name} is given symmetric memory")
    elif name in _SHOWING:
        call.shows(args)
    elif name in _rules:
        _rules[name](call, *args, **keywords)
    elif name not in _BLIND:
        _ordinary(call, name, args, keywords)


def _ordinary(call: Call, name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    outputs = [keywords.pop(key) for key in _OUTPUTS if key in keywords] if keywords else []
    where = keywords.get("where", True)
    chosen = where if where is True else np.array(where)

    def then(result: Any) -> None:
        inputs = list(args)
        # NumPy returns its `out`, wherever that is among the arguments.
        places = [k for k in range(1, len(args)) if args[k] is result] if args[1:] else ()
        if places and not outputs and (name not in _VIEWING or name == "einsum"):
            outputs.append(inputs.pop(places[-1]))
        call.writes(*outputs)
        for key, value in keywords.items():
            if key.startswith("overwrite_") and value:
                call.writes(inputs[key == "overwrite_b" :][:1])
        inputs += keywords.values()
        if name in _VIEWING and not outputs:
            inputs = [x for x in inputs if (a := array_of(x)) is None or not is_view(result, a)]
        if chosen is not True and args:
            call.touches_part(False, inputs.pop(0), lambda array: masked(array, chosen))
        call.reads(*inputs)
        if not isinstance(result, np.ndarray) and _hooks.holds(getattr(result, "__dict__", None)):
            call.misses(f"{call.name} keeps symmetric memory for later")

    call.then = then


def follow_ufunc(call: Call, ufunc: np.ufunc, method: str) -> None:
    args, keywords = call.args, dict(call.keywords)
    if method == "at" and is_whole(args[0]):
        return
    if method == "at":
        call.reads(args[1:])
        for writing in (False, True):
            call.touches_part(writing, args[0], lambda array: offsets_in(array, args[1]))
    elif method == "reduceat":
        _reduceat(call, *args, **keywords)
    elif method not in ("__call__", "outer"):
        _ordinary(call, method, args, keywords)
    else:
        inputs, where = args[: ufunc.nin], keywords.get("where", True)
        given = keywords.get("out", args[ufunc.nin :])
        outputs = [x for x in (given if isinstance(given, tuple) else [given]) if x is not None]
        if where is True or method == "outer":
            call.reads(*inputs, where)
            call.writes(*outputs)
            return
        call.reads(where)
        shape = np.broadcast_shapes(*map(np.shape, (*inputs, *outputs)))
        for writing, things in ((False, inputs), (True, outputs)):
            for thing in things:
                call.touches_part(writing, thing, lambda array: masked(array, where, shape))


def _along(array: Array, places: Any, axis: int | None) -> Any:
    if axis is None:
        return flat_offsets(array, places)
    return offsets_in(array, (*[slice(None)] * (axis % array.ndim), places))


def _reduceat(
    call: Call, array: Any, indices: Any, axis: int = 0, dtype: Any = None, out: Any = None
) -> None:
    # Each piece runs up to the next one's start, and the last to the end.
    starts, extent = np.asarray(indices, np.int64), np.shape(array)[axis]
    used = np.zeros(extent, bool)
    for start, stop in zip(starts, [*starts[1:], extent], strict=False):
        used[start : max(stop, start + 1)] = True
    call.touches_part(False, array, lambda a: _along(a, np.flatnonzero(used), axis))
    call.reads(indices)
    call.writes(out)


def _places(indices: Any, extent: int, mode: str) -> Any:
    places = np.asarray(indices, np.int64)
    return np.clip(places, 0, extent - 1) if mode == "clip" else places % max(extent, 1)


@_rule("take .take")
def _take(
    call: Call, a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise"
) -> None:
    call.touches_part(False, a, lambda x: _along(x, _places(indices, np.size(x, axis), mode), axis))
    call.reads(indices)
    call.writes(out)


@_rule("put .put")
def _put(
    call: Call, a: Any, ind: Any = None, v: Any = None, mode: str = "raise", **by: Any
) -> None:
    ind, v = by.get("indices", ind), by.get("values", v)
    if np.size(v):
        call.touches_part(True, a, lambda x: flat_offsets(x, _places(ind, x.size, mode)))
    call.touches_part(False, v, lambda x: flat_offsets(x, slice(np.size(ind))))
    call.reads(ind)


@_rule(".item")
def _item(call: Call, a: Any, *index: Any) -> None:
    index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
    at = offsets_in if len(index) > 1 else flat_offsets
    call.touches_part(False, a, lambda array: at(array, index or 0))


@_rule("compress")
def _compress(call: Call, condition: Any, a: Any, axis: Any = None, out: Any = None) -> None:
    _take(call, a, np.flatnonzero(condition), axis, out)
    call.reads(condition)


@_rule(".compress")
def _compress_method(call: Call, a: Any, condition: Any, *args: Any, **keywords: Any) -> None:
    _compress(call, condition, a, *args, **keywords)


@_rule("extract")
def _extract(call: Call, condition: Any, arr: Any) -> None:
    _compress(call, condition, arr)


@_rule("take_along_axis delete tril triu diag resize repeat .repeat")
def _selecting(call: Call, a: Any, *args: Any, **keywords: Any) -> None:
    """Ask the function itself which elements it picks, by giving it their numbers."""
    array = array_of(a)
    if array is None:
        call.reads(a)
    else:
        function = getattr(np, call.function.__name__)
        numbers = np.arange(1, array.size + 1).reshape(array.shape)
        picked = function(numbers, *args, **keywords)
        if not np.may_share_memory(picked, numbers):
            call.touches(False, array, flat_offsets(array, picked[picked > 0] - 1))
    call.reads(args, keywords)


@_rule("trace .trace")
def _trace(
    call: Call, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None,
    out: Any = None,
) -> None:  # fmt: skip
    axes = (-2, -1) if call.function is np.linalg.trace else (axis1, axis2)
    call.reads(a.diagonal(offset, *axes) if isinstance(a, np.ndarray) else a)
    call.writes(out)


@_rule("where")
def _where(call: Call, condition: Any, *sides: Any) -> None:
    call.reads(condition)
    _choose(call, np.logical_not(condition), sides)


@_rule("choose .choose")
def _choose(call: Call, a: Any, choices: Any, out: Any = None, mode: str = "raise") -> None:
    which = _places(a, len(choices), mode)
    shape = np.broadcast_shapes(*map(np.shape, choices))
    for number, choice in enumerate(choices):
        if (array := array_of(choice)) is None:
            call.reads(choices if isinstance(choice, np.generic) else choice)
        else:
            call.touches(False, array, masked(array, which == number, shape))
    call.reads(a)
    call.writes(out)


@_rule("full_like")
def _full_like(call: Call, a: Any, *args: Any, **keywords: Any) -> None:
    call.reads(args, keywords)


@_rule("copyto")
def _copyto(call: Call, dst: Any, src: Any, casting: Any = None, where: Any = True) -> None:
    call.reads(where)
    for writing, thing in ((False, src), (True, dst)):
        call.touches_part(
            writing, thing, lambda array: None if where is True else masked(array, where, dst.shape)
        )


@_rule("putmask")
def _putmask(call: Call, a: Any, mask: Any, values: Any) -> None:
    places = np.flatnonzero(mask)
    call.touches_part(True, a, lambda array: flat_offsets(array, places))
    call.touches_part(False, values, lambda array: flat_offsets(array, places))
    call.reads(mask)


@_rule("place")
def _place(call: Call, arr: Any, mask: Any, vals: Any) -> None:
    _put(call, arr, np.flatnonzero(mask), vals)
    call.reads(mask)


def _marked(array: Array, mark: Callable[[Array], None]) -> Any:
    """Give the offsets of the elements that `mark` sets in an array of the same shape."""
    marks = np.zeros(array.shape, bool)
    mark(marks)
    return offsets_in(array, marks)


@_rule("fill_diagonal")
def _fill_diagonal(call: Call, a: Any, val: Any, wrap: bool = False) -> None:
    call.touches_part(True, a, lambda x: _marked(x, lambda m: np.fill_diagonal(m, True, wrap)))
    call.reads(val)


@_rule("put_along_axis")
def _put_along_axis(call: Call, arr: Any, indices: Any, values: Any, axis: Any) -> None:
    def mark(marks: Array) -> None:
        np.put_along_axis(marks, indices, True, axis)

    call.touches_part(True, arr, lambda array: _marked(array, mark))
    call.reads(indices, values)


@_rule(".fill")
def _fill(call: Call, a: Any, value: Any) -> None:
    call.reads(value)
    call.writes(a)


@_rule(".setfield")
def _setfield(call: Call, a: Any, val: Any, dtype: Any, offset: int = 0) -> None:
    _fill(call, a.getfield(dtype, offset), val)


@_rule(".sort .partition shuffle")
def _rearrange(call: Call, x: Any, *args: Any, **keywords: Any) -> None:
    if isinstance(x, np.ndarray):
        call.reads(x)
        call.writes(x)
    call.reads(args, keywords)


@_rule(".byteswap")
def _byteswap(call: Call, a: Any, inplace: bool = False) -> None:
    call.reads(a)
    call.writes(a if inplace else None)


@_rule("nan_to_num")
def _nan_to_num(call: Call, x: Any, copy: Any = True, *args: Any, **keywords: Any) -> None:
    call.reads(x, args, keywords)
    if not copy:
        call.touches_part(True, x, lambda array: masked(array, ~np.isfinite(array)))


@_rule("apply_along_axis")
def _apply_along_axis(call: Call, func1d: Any, /, *args: Any, **keywords: Any) -> None:
    call.args = (_hooks.callee(func1d), *args)
    if not elements.arrays_in(args[1:2]) or not isinstance(args[1], np.ndarray):
        call.reads(args[1:2])
