"""What reading several shared elements gives: a private copy that refuses to be written.

In NumPy `A[2:].fill(7)` changes `A`. Here it could only change the copy, so it is an error. The
copy is read-only, which makes NumPy refuse every write to it and to its views. These classes add
the cure to the message, and keep `A[s] += v` working.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

_ARRAY_CURE = (
    "this is a read-only snapshot of shared elements: a write to it would not reach them. Assign "
    "to the shared array in one step, as in `A[s] = ...`, or change a `.copy()`"
)
_FIELD_CURE = _ARRAY_CURE + '. To set one field, write `A.ptr(i)["field"] = ...`'


def no_view(name: str = "this array", original: str = "the array that it was made from") -> str:
    """Say why a result that NumPy would give as a view cannot be written."""
    return (
        f"{name} is a copy and no view, so a write to it would not reach {original}. Assign to "
        "that, as in `A[s] = ...`. For an array to change, take a `.copy()`: `B = A.T.copy()`"
    )


def refuse_write(target: Any) -> None:
    """Raise if `target` is a snapshot. One that NumPy has derived by copying may be written."""
    if isinstance(target, Snapshot | Record) and not target.flags.writeable:
        if isinstance(target, _ReadOnlyPart):
            raise ValueError(no_view())
        raise ValueError(_FIELD_CURE if _owner(target).dtype.names else _ARRAY_CURE)


def _owner(view: Any) -> Any:
    while isinstance(view.base, np.ndarray):
        view = view.base
    return view


def plain(value: Any) -> Any:
    """View a snapshot as an ordinary array, and leave anything else as it is."""
    return value.view(np.ndarray) if isinstance(value, Snapshot) else value


def _writing(method: Callable[..., Any]) -> Any:
    @functools.wraps(method)
    def guarded(self: Snapshot, *args: Any, **options: Any) -> Any:
        refuse_write(self)
        return method(self, *args, **options)

    return guarded


def _in_place(operator: Callable[[Any, Any], Any]) -> Any:
    return lambda self, other: operator(self._as_operand(), other)


class Snapshot(np.ndarray[Any, np.dtype[Any]]):
    """Shared elements as they were when they were read. `.copy()` gives an array to change."""

    __slots__ = ()
    #: What the core adds to its refusal of a read-only argument.
    _cure = f". Here {_ARRAY_CURE}"

    __setitem__ = _writing(np.ndarray.__setitem__)
    fill = _writing(np.ndarray.fill)
    partition = _writing(np.ndarray.partition)
    put = _writing(np.ndarray.put)
    resize = _writing(np.ndarray.resize)
    setfield = _writing(np.ndarray.setfield)
    sort = _writing(np.ndarray.sort)

    __iadd__ = _in_place(np.ndarray.__iadd__)
    __isub__ = _in_place(np.ndarray.__isub__)
    __imul__ = _in_place(np.ndarray.__imul__)
    __imatmul__ = _in_place(np.ndarray.__imatmul__)
    __itruediv__ = _in_place(np.ndarray.__itruediv__)
    __ifloordiv__ = _in_place(np.ndarray.__ifloordiv__)
    __imod__ = _in_place(np.ndarray.__imod__)
    __ipow__ = _in_place(np.ndarray.__ipow__)
    __ilshift__ = _in_place(np.ndarray.__ilshift__)
    __irshift__ = _in_place(np.ndarray.__irshift__)
    __iand__ = _in_place(np.ndarray.__iand__)
    __ior__ = _in_place(np.ndarray.__ior__)
    __ixor__ = _in_place(np.ndarray.__ixor__)

    def _as_operand(self) -> NDArray[Any]:
        """Give the writable array that `+=` changes, and that Python then assigns to its left side.

        Only all that was read may change so. A part, as in `for row in M[1:]: row += 1`, is
        assigned to nothing that outlives the statement.
        """
        whole = _owner(self)
        if self.flags.writeable:
            return self.view(np.ndarray)
        is_only_row = self.ndim < whole.ndim and 1 in whole.shape
        if self.size != whole.size or is_only_row or whole.base is not None:
            refuse_write(self)
        view = self.view(np.ndarray)
        whole.flags.writeable = view.flags.writeable = True
        whole.flags.writeable = False
        return view

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("flat", "real", "imag", *(self.dtype.names or ())):
            refuse_write(self)
        np.ndarray.__setattr__(self.view(np.ndarray) if name == "flat" else self, name, value)

    @property
    def flat(self) -> Any:
        """The elements in index order."""
        return _Flat(self)  # type: ignore[abstract]

    def byteswap(self, inplace: bool = False) -> Any:
        """Swap each element's bytes."""
        if inplace:
            refuse_write(self)
        return plain(self).byteswap(inplace)

    def copy(self, order: Any = "C") -> Any:
        """Give an ordinary, writable array of these elements."""
        return plain(self).copy(order)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        for target in inputs[:1] if method == "at" else options.get("out", ()):
            refuse_write(target)
        if "out" in options:
            options["out"] = tuple(map(plain, options["out"]))
        if "where" in options:
            options["where"] = plain(options["where"])
        return getattr(ufunc, method)(*map(plain, inputs), **options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        refuse_write(options.get("out"))
        try:
            result = super().__array_function__(function, types, args, options)
        except ValueError as error:
            # The second is how `np.dot` refuses a read-only `out`.
            if "read-only" in str(error) or "not acceptable" in str(error):
                refuse_write(self)
            raise
        return plain(result) if isinstance(result, Snapshot) and result.flags.writeable else result

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.copy().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(plain(self))


class _ReadOnlyPart(Snapshot):
    """The `local` of a shared array that cannot be written, such as `A.T`."""

    __slots__ = ()
    _cure = f". Here {no_view()}"

    def _as_operand(self) -> NDArray[Any]:
        refuse_write(self)
        return self.view(np.ndarray)


def read_only_part(part: NDArray[Any]) -> NDArray[Any]:
    return _sealed(part.view(_ReadOnlyPart))


class _Flat(NDArrayOperatorsMixin):
    """A snapshot's `flat`. NumPy's own type for that cannot be extended."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._flat = snapshot, plain(snapshot).flat

    def __getattr__(self, name: str) -> Any:
        return getattr(self._flat, name)

    def __getitem__(self, index: Any) -> Any:
        return self._flat[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        refuse_write(self._snapshot)
        self._flat[index] = value

    def __iter__(self) -> Any:
        return iter(self._flat)

    def __next__(self) -> Any:
        return next(self._flat)

    def __len__(self) -> int:
        return len(self._flat)


class _Records(Snapshot):
    """A snapshot of elements that have fields."""

    __slots__ = ()

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return _as_record(found) if type(found) is np.void and not self.flags.writeable else found


class Record(np.void):  # type: ignore[misc]
    """A shared element that has fields, as it was when it was read."""

    def __getitem__(self, field: Any) -> Any:
        found = super().__getitem__(field)
        if isinstance(found, np.ndarray):
            return _sealed(found.view(_kind(found.dtype)))
        return _as_record(found) if isinstance(found, np.void) else widened(found)

    def _refuse(self, *args: Any, **options: Any) -> NoReturn:
        raise ValueError(_FIELD_CURE)

    __setitem__ = __setattr__ = fill = setfield = _refuse

    def copy(self, order: Any = "C") -> Any:
        """Give an ordinary record, whose fields can be set."""
        return np.array(self).view((np.void, self.dtype)).copy()[()]

    def __reduce__(self) -> Any:
        return self.copy().__reduce__()

    def __repr__(self) -> str:
        return repr(self.copy())


def _kind(dtype: np.dtype[Any]) -> type[Snapshot]:
    return _Records if dtype.names else Snapshot


def _sealed(array: NDArray[Any]) -> NDArray[Any]:
    array.flags.writeable = False
    return array


def _as_record(record: Any) -> Any:
    if not record.dtype.names:
        return record
    return _sealed(np.array(record, (Record, record.dtype)))[()]


def widened(value: Any) -> Any:
    """Make a Python int of an integer of under 64 bits, so that arithmetic widens it as C does."""
    return int(value) if isinstance(value, np.integer) and value.itemsize < 8 else value


def snapshot(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Make an empty snapshot, for the core to fill."""
    return _sealed(_kind(dtype.base)(shape, dtype))


def element(value: NDArray[Any]) -> Any:
    """Give what the program sees of one element or field, which has been read into `value`."""
    if value.ndim:
        return _sealed(value.view(_kind(value.dtype)).astype(value.dtype))
    return _as_record(value[()]) if value.dtype.names else widened(value[()])
