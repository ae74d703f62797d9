"""Shared arrays. The core serves integer indices, and this file the others."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pgaslab import core, layouts
from pgaslab.core import refusals
from pgaslab.layouts import Layout
from pgaslab.telemetry.tables import Variable
from pgaslab.upc import _arguments, _descriptor, _npy, _protocols, _selection, _snapshots, _stored
from pgaslab.upc._methods import ArrayMethods
from pgaslab.upc._originals import Original, checksum, outdated
from pgaslab.upc._pointers import Pointer, Region
from pgaslab.upc._spans import Span


@dataclass(frozen=True)
class Whole:
    """What an array and its sub-arrays have in common.

    `storage` is the symmetric array with room for the largest part, and keeps the allocation alive.
    `room` is its entry in the heap's catalogue. In NumPy it would be a view of its `originals`.
    """

    name: str
    layout: Layout
    room: Variable
    storage: NDArray[Any]
    originals: list[Original] = field(default_factory=list)

    def original(self) -> Original | None:
        """Give the first that the program still has."""
        return next((each for each in self.originals if each.is_held), None)

    def is_outdated(self) -> bool:
        """Tell whether this thread's part of an original has changed. If not, drop dead ones."""
        if any(each.has_changed() for each in self.originals):
            return True
        self.originals[:] = [each for each in self.originals if each.is_held]
        return False

    @functools.cached_property
    def part(self) -> NDArray[Any]:
        """This thread's elements, without the padding."""
        shape = layouts.local_shape(self.layout, core.my_pe())
        return self.storage[: math.prod(shape)].reshape(shape)


@dataclass(frozen=True, repr=False)
class Description:
    """What a shared array becomes when it is pickled, as a cell's value is: only its `repr`."""

    text: str

    def __repr__(self) -> str:
        return self.text


class SharedArray(core.Shared, ArrayMethods):
    """One array over all threads, from `upc.shared`. Any thread can read or write any part.

    Indexing is NumPy's. Too few integers give a shared sub-array, so `M[i][j] = v` writes; any
    other index that selects several elements reads a snapshot, which refuses to be written.

    An operation on the whole array, such as `A + B`, `A += 1` or `A.sum()`, is collective: every
    thread must make it, and the owners compute. A lone thread uses an index, as in `A[:] += 1`.
    """

    __slots__ = ("__weakref__",)
    _whole: Whole
    dtype: np.dtype[Any]

    @property
    def name(self) -> str:
        """The name that the allocating line gave the array."""
        return self._whole.name + "".join(f"[{index}]" for index in self._leading())

    @property
    def layout(self) -> Layout:
        """The whole array's `shape`, `threads`, `block`, `grid` and `owner`."""
        return self._whole.layout

    @property
    def shape(self) -> tuple[int, ...]:
        """The extent of each axis, over all threads."""
        return self._whole.layout.shape[self._fixed[0] :]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements, over all threads."""
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all elements, over all threads."""
        return self.size * self.itemsize

    @property
    def block(self) -> int | tuple[int, ...]:
        """The block size: 0 if indefinite, and a tile's shape in a checkerboard."""
        return self.layout.block

    @property
    def grid(self) -> tuple[int, ...] | None:
        """The shape of a checkerboard's grid of threads."""
        return self.layout.grid

    @property
    def strict(self) -> bool:
        """Whether each access is ordered with all others, as if between two fences."""
        return bool(self._descriptor[_descriptor.STRICT])

    @property
    def value(self) -> Any:
        """A shared scalar's value, which can be assigned to: the same as `s[()]`."""
        return self[self._only_element()]

    @value.setter
    def value(self, value: Any) -> None:
        self[self._only_element()] = value

    @property
    def local(self) -> NDArray[Any]:
        """This thread's elements, in index order, as a plain array on the same memory.

        In a checkerboard it is the owned rows by the owned columns; otherwise it has one axis.
        Accesses through it cost what private ones do, and are relaxed and not recorded.
        """
        if self._whole.originals:
            self._require_current()
            if self._whole.originals:
                return _snapshots.read_only_part(self._local)
        return self._local

    @local.setter
    def local(self, value: Any) -> None:
        # `A.local += 1` ends by assigning the view to the attribute.
        self.local[...] = value

    @property
    def _local(self) -> NDArray[Any]:
        self._require_live()
        part = self._whole.part[...]
        if not self._fixed[0]:
            return part
        layout, me, shape = self.layout, core.my_pe(), part.shape
        axes, places = layouts.dealt_axes(layout), layouts.grid_place(layout, me)
        if layout.grid is None:
            ends = (layouts.Axis(n, axes[0].block, axes[0].grid) for n in self._bounds())
            return part[slice(*(layouts.held(before, places[0]) for before in ends))]
        for index, axis, place in zip(self._leading(), axes, places, strict=False):
            if index // axis.block % axis.grid != place:
                return np.empty((0, *shape[self._fixed[0] + 1 :]), self.dtype)
            part = part[layouts.held(layouts.Axis(index, axis.block, axis.grid), place)]
        return part

    @property
    def local_indices(self) -> tuple[NDArray[np.int64], ...]:
        """The global indices of `local`: an array for each of its axes.

        Unless the layout is a checkerboard there is one, which counts the elements row by row.
        """
        layout, me, part = self.layout, core.my_pe(), self._local
        if layout.block == 0:
            return (np.arange(part.size),)
        axes, places = layouts.dealt_axes(layout), layouts.grid_place(layout, me)
        if layout.grid is None:
            first = self._bounds()[0]
            skipped = layouts.held(layouts.Axis(first, axes[0].block, axes[0].grid), me)
            return (layouts.dealt_index(axes[0], me, skipped + np.arange(part.size)) - first,)
        own = zip(axes[self._fixed[0] :], places[self._fixed[0] :], part.shape, strict=True)
        return tuple(layouts.dealt_index(axis, place, np.arange(n)) for axis, place, n in own)

    def owner(self, *index: Any) -> Any:
        """Give the thread that has an element. Slices and arrays of indices give an array."""
        flat = self._select(index[0] if len(index) == 1 else index).indices()
        threads = np.asarray(layouts.locate(self.layout, flat)[0] if flat.size else flat)
        return threads if threads.ndim else int(threads)

    def ptr(self, *index: Any) -> Pointer:
        """Point to an element, as `&A[i][j]` does. Indices that are left out are 0.

        A pointer into a checkerboard has no block size: it walks along its own thread's part.
        """
        self._require_live()
        index = index[0] if len(index) == 1 and isinstance(index[0], tuple) else index
        if len(index) > self.ndim:
            raise IndexError(f"{self.name} has {self.ndim} axes, and got {len(index)} indices")
        flat = self._fixed[1]
        for axis, extent in enumerate(self.shape):
            at = _arguments.integer(index[axis], "index") if axis < len(index) else 0
            if axis < len(index) and not -extent <= at < extent:
                raise self._out_of_range(at, axis)
            flat = flat * extent + (at + extent if at < 0 else at)
        layout, room = self.layout, self._whole.room
        thread, phase, offset = (
            layouts.locate(layout, flat) if layout.size else (layout.owner, 0, 0)
        )
        if isinstance(layout.block, int):
            block, count = layout.block, layout.size
        else:
            block, phase, count = 0, 0, layouts.affinity_size(layout, thread)
        region = Region(room.offset, count * self.itemsize, block * self.itemsize, room.allocation)
        address = room.offset + offset * self.itemsize
        return Pointer(thread, phase, address, self.dtype, block, region, self.strict, self)

    def save(self, path: Any) -> None:
        """Write the array as a `.npy` file, each thread a part. Every thread must call this.

        If anything fails, every thread raises, and a file that was at `path` is left as it was.
        """
        self._require_live()
        self._require_current()
        if _stored.pointers_in(np.empty(0, self.dtype)):
            raise TypeError(f"{self.name} holds pointers-to-shared, which mean nothing in a file")
        span = Span(self, self._bounds()[0], self.size, self)
        _npy.save(span, self.shape, self._whole.room.allocation, os.fsdecode(path))

    def _leading(self) -> list[int]:
        """Give the indices that lead from the whole array to this sub-array."""
        fixed, lead = self._fixed
        return [int(k) for k in np.unravel_index(lead, self.layout.shape[:fixed])] if fixed else []

    def _bounds(self) -> tuple[int, int]:
        """Give where the elements start and end in the whole array, counted row by row."""
        size = self.size
        return self._fixed[1] * size, (self._fixed[1] + 1) * size

    def _only_element(self) -> tuple[int, ...]:
        if self.size != 1:
            raise TypeError(f"{self.name} has {self.size} elements, so it has no single value")
        return (0,) * self.ndim

    def _require_live(self) -> None:
        if self._descriptor[_descriptor.FREED]:
            raise refusals.freed(self._whole.name)

    def _require_current(self) -> None:
        if self._whole.originals and self._whole.is_outdated():
            raise outdated(self._whole.name)

    def _require_writable(self) -> None:
        if self._whole.originals and (original := self._whole.original()):
            raise ValueError(_snapshots.no_view(self._whole.name, original.name))

    def _out_of_range(self, index: int, axis: int) -> IndexError:
        return IndexError(
            f"index {index} is out of bounds for axis {axis} of {self.name}, "
            f"which has size {self.shape[axis]}"
        )

    def _select(self, index: Any) -> _selection.Selection | _selection.IndexList:
        try:
            return _selection.select(self.shape, self._bounds()[0], index)
        except IndexError as error:
            raise IndexError(f"{self.name} has shape {self.shape}: {error}") from None

    def _read(self, index: Any) -> Any:
        if isinstance(index, str) and self.dtype.names:
            return self[...][index]
        values = _selection.read(self, self._select(index), _snapshots.snapshot)
        parts = index if isinstance(index, tuple) else (index,)
        if values.ndim or any(part is ... for part in parts):
            return values
        return self._unpack(_snapshots.plain(values))

    def _write(self, index: Any, value: Any) -> None:
        if isinstance(index, str) and self.dtype.names:
            raise IndexError(
                f"a field of {self.name} is set through a pointer, as in `{self.name}.ptr(i)"
                f"[{index!r}] = ...`. Or change a `.copy()` of whole records, and assign that: "
                "`A[s] = ...`"
            )
        if _protocols.is_whole(value) or (_protocols.is_whole(self) and _has_whole_mask(index)):
            _protocols.HANDLERS["assign"](self, index, value)
            return
        if isinstance(value, SharedArray):
            # `M[i] += 1` ends by assigning the sub-array to itself, which must write nothing more.
            if value._whole is self._whole and self._is_sub_array(index, value):
                return
            value = value[...]
        _selection.write(self, self._select(index), _stored.storable(value, self.dtype))

    def _is_sub_array(self, index: Any, part: SharedArray) -> bool:
        parts = index if isinstance(index, tuple) else (index,)
        are_integers = all(
            isinstance(k, int | np.integer) and not isinstance(k, bool) for k in parts
        )
        return are_integers and len(parts) < self.ndim and self[index]._fixed == part._fixed

    def _unpack(self, record: NDArray[Any]) -> Any:
        return Pointer.value_of(record)

    def _pack(self, value: Any) -> NDArray[Any]:
        return _stored.record_of(value, self.dtype)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError(f"{self.name} is a shared scalar, which has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return value in self[...]

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth value of {self.name}, which has {self.size} elements, is ambiguous: "
                "use its .any() or .all()"
            )
        return bool(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError(f"{self.name} is spread over the threads, so it can only be copied")
        return np.asarray(_selection.read(self, self._select(...)), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return _protocols.call_function(function, types, args, options)

    def __reduce__(self) -> tuple[Any, ...]:
        return Description, (repr(self),)

    def __copy__(self, memo: Any = None) -> Any:
        return np.asarray(self)

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        layout = self.layout
        words = [f"shape={self.shape}", f"dtype={_stored.spell(self.dtype)}", f"block={self.block}"]
        if layout.grid is not None:
            words.append(f"grid={layout.grid}")
        if self.strict:
            words.append("strict=True")
        text = f"<shared {self.name}: {', '.join(words)}; {layouts.describe(layout)}"
        if layout.block != 0 and self.ndim <= 2 and self.size:
            with np.printoptions(threshold=144, edgeitems=6, linewidth=100):
                text += "\nowners:" + (" " if self.ndim < 2 else "\n") + _format_owners(self)
        return text + ">"


class Rearranged(SharedArray):
    """A result such as `A.T`. It cannot be written beside `A`, nor read once `A` has changed."""

    __slots__ = ()

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        if not isinstance(found, SharedArray) and not isinstance(index, str):
            self._compare(index, found)
        return found

    def __setitem__(self, index: Any, value: Any) -> None:
        self._require_writable()
        self._stand_alone()
        self[index] = value

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        values = super().__array__(None, copy)
        self._compare(..., values)
        return np.asarray(values, dtype)

    def _compare(self, index: Any, found: Any) -> None:
        """Refuse what `index` has read, unless a view would have given the same."""
        if (original := self._whole.original()) is None:
            self._stand_alone()
            return
        if isinstance(found, Pointer):
            # Each thread would store it with a token of its own for the dtype.
            found = _selection.read(self, self._select(index))
        values = np.asarray(found, self.dtype)
        if checksum(values) != checksum(_protocols.HANDLERS["as_a_view"](self, original, index)):
            raise outdated(self._whole.name)

    def _stand_alone(self) -> None:
        """The originals are gone, so later accesses need not come through Python."""
        self._require_current()
        self.__class__ = SharedArray  # type: ignore[assignment]


def _has_whole_mask(index: Any) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    return any(_protocols.is_whole(part) and part.dtype == bool for part in parts)


def _format_owners(array: SharedArray) -> str:
    """Print the owners as NumPy would, finding only those that it shows."""
    long = array.size > 144
    shown = [np.r_[:7, n - 7 : n] if long and n > 14 else np.arange(n) for n in array.shape]
    owners = array.owner(np.ix_(*shown))
    return np.array2string(np.asarray(owners), threshold=0 if long else 144)
