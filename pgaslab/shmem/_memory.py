"""Symmetric memory. Every PE must make each of these calls, with the same sizes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pgaslab import core, runtime
from pgaslab.core import refusals
from pgaslab.records import HUGE_PAGE

Shape = int | Sequence[int]
Order = Literal["C", "F"]
_BYTE = np.dtype("u1")


def _extent(value: Any, name: str) -> int:
    number = refusals.integer(value, name, -(2**128), 2**128)
    if number < 0:
        raise ValueError(f"{name} must not be negative, and has {number}")
    return number


def _shape(shape: Any) -> tuple[int, ...]:
    extents = shape if np.iterable(shape) and not isinstance(shape, str) else (shape,)
    return tuple(_extent(extent, "shape") for extent in extents)


def _strides(
    shape: tuple[int, ...], itemsize: int, fastest_first: Sequence[int]
) -> tuple[int, ...]:
    strides = [0] * len(shape)
    for axis in fastest_first:
        strides[axis], itemsize = itemsize, itemsize * max(shape[axis], 1)
    return tuple(strides)


def _allocate(shape: Any, dtype: DTypeLike, order: Any, align: Any, fill: Any) -> NDArray[Any]:
    """Allocate an array; `order` is "C", "F", or the axes from the fastest to the slowest."""
    # NumPy's own reading of the dtype: it gives "S" a length, and turns a subarray into axes.
    model = np.empty((0,) * len(extents := _shape(shape)), dtype)
    extents += model.shape[len(extents) :]
    if model.dtype.hasobject:
        raise TypeError(f"dtype {model.dtype} holds Python objects, which PEs cannot share")
    if align is not None:
        align = _extent(align, "align")
        if not 0 < align <= HUGE_PAGE or align & (align - 1):
            raise ValueError(f"align must be a power of two up to {HUGE_PAGE}, not {align}")
    if not isinstance(order, list):
        if order not in ("C", "F", "c", "f", None):
            raise refusals.unknown("order", order, "CF")
        order = range(len(extents))[:: 1 if order in ("F", "f") else -1]
    strides = _strides(extents, model.itemsize, order)
    return runtime.current().heap.allocate(extents, model.dtype, strides, align, fill)


def _clear(array: NDArray[Any]) -> None:
    np.frombuffer(array.base, _BYTE).fill(0)  # type: ignore[arg-type]


def new_array(
    shape: Shape,
    dtype: DTypeLike = float,
    order: Order = "C",
    *,
    align: int | None = None,
    hints: int | None = None,
    clear: bool = True,
) -> NDArray[Any]:
    """Allocate a symmetric array, zeroed unless `clear` is false. `align` is in bytes."""
    return _allocate(shape, dtype, order, align, _clear if clear else None)


def empty(
    shape: Shape,
    dtype: DTypeLike = float,
    order: Order = "C",
    *,
    align: int | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """Allocate a symmetric array without setting its elements."""
    return _allocate(shape, dtype, order, align, None)


def zeros(
    shape: Shape,
    dtype: DTypeLike = float,
    order: Order = "C",
    *,
    align: int | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """Allocate a symmetric array of zeros: each PE has a copy, which all PEs can reach.

    It is a plain NumPy array. Every PE must make the same call, and may use the others' copies as
    soon as it returns. The memory is given back once no PE refers to it.
    """
    return _allocate(shape, dtype, order, align, _clear)


def ones(
    shape: Shape,
    dtype: DTypeLike = float,
    order: Order = "C",
    *,
    align: int | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """Allocate a symmetric array of ones."""
    return _allocate(shape, dtype, order, align, 1)


def full(
    shape: Shape,
    fill_value: Any,
    dtype: DTypeLike | None = None,
    order: Order = "C",
    *,
    align: int | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """Allocate a symmetric array that holds `fill_value`, which may differ from PE to PE."""
    core.emit_read(fill_value)
    value = np.asarray(fill_value)
    if dtype is not None:
        value = np.asarray(fill_value, dtype) if np.dtype(dtype).names else value.astype(dtype)
    extents = _shape(shape)
    try:
        np.broadcast_to(value, extents[len(extents) - value.ndim :] if value.ndim else ())
    except ValueError:
        raise ValueError(
            f"fill_value has shape {value.shape}, which cannot fill {extents}"
        ) from None
    return _allocate(extents, value.dtype if dtype is None else dtype, order, align, value)


def array(
    obj: Any,
    dtype: DTypeLike | None = None,
    *,
    order: Literal["K", "A", "C", "F"] = "K",
    align: int | None = None,
    hints: int | None = None,
) -> NDArray[Any]:
    """Allocate a symmetric copy of `obj`, as `numpy.array` would make it."""
    core.emit_read(obj)
    value = np.asarray(obj, dtype, order)
    if value.flags.c_contiguous and value.flags.f_contiguous:
        return _allocate(value.shape, value.dtype, "F" if order == "F" else "C", align, value)
    if order == "A" and not value.flags.f_contiguous:
        return _allocate(value.shape, value.dtype, "C", align, value)
    axes = sorted(range(value.ndim), key=lambda axis: (abs(value.strides[axis]), -axis))
    return _allocate(value.shape, value.dtype, axes, align, value)


def alloc(
    count: int,
    size: int = 1,
    align: int | None = None,
    hints: int | None = None,
    clear: bool = True,
) -> memoryview:
    """Allocate `count * size` symmetric bytes. `fromalloc` makes an array of them."""
    nbytes = _extent(count, "count") * _extent(size, "size")
    return memoryview(new_array(nbytes, _BYTE, align=align, clear=clear).base)  # type: ignore[arg-type]


def fromalloc(
    mem: memoryview,
    shape: Shape | None = None,
    dtype: DTypeLike | None = None,
    order: Order = "C",
) -> NDArray[Any]:
    """View memory from `alloc` as an array: by default all of it, as float64."""
    flat = np.frombuffer(mem, float if dtype is None else dtype)
    return flat if shape is None else flat.reshape(shape, order=order)


def _as_array(mem: Any, name: str) -> NDArray[Any]:
    # shmem4py's arrays have a memoryview as their base, so `free(a.base)` is an idiom there.
    if isinstance(mem, memoryview | np.ndarray | core.Memory):
        return np.asarray(mem)
    raise TypeError(f"{name} must be a symmetric array or memoryview, not {type(mem).__name__}")


def free(mem: memoryview | NDArray[Any]) -> None:
    """Free a whole symmetric array, once every PE has called. Later calls refuse it."""
    heap = runtime.current().heap
    heap.free(heap.identify(_as_array(mem, "mem"), "mem"))


def del_array(a: NDArray[Any]) -> None:
    """Free a symmetric array, as `free` does."""
    free(a)


def realloc(mem: Any, size: Shape) -> Any:
    """Move `mem` to an allocation of a new size, keeping the bytes that fit and zeroing the rest.

    An array takes a shape, and a memoryview a number of bytes. With `mem` None this is `alloc`;
    with `size` 0 it is `free`, and gives None. After a `MemoryError`, `mem` is as it was.
    """
    if mem is None:
        return alloc(_extent(size, "size"))
    heap, old = runtime.current().heap, _as_array(mem, "mem")
    id = heap.identify(old, "mem")
    if np.ndim(size) == 0 and _extent(size, "size") == 0:
        heap.free(id)
        return None

    def keep(new: NDArray[Any]) -> None:
        _clear(new)
        count = min(new.size, old.size)
        new.ravel(order)[:count] = old.ravel(order)[:count]

    order: Order = "F" if np.isfortran(old) else "C"
    new = _allocate(size, old.dtype, order, None, keep)
    heap.free(id)
    return new if isinstance(mem, np.ndarray) else memoryview(new.base)  # type: ignore[arg-type]


def new_signal() -> NDArray[np.uint64]:
    """Allocate a signal, for `put_signal`: one symmetric uint64, at zero."""
    return zeros(1, np.uint64)


def del_signal(signal: NDArray[np.uint64]) -> None:
    """Free a signal."""
    free(signal)
