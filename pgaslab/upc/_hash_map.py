"""A hash map over all threads. Each key has an owner, who keeps it in a table of its own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from pgaslab import core
from pgaslab.core import _irregular
from pgaslab.records import Op
from pgaslab.upc import _conveyor, _indexing, _keys, _lockstep, _selection, _stored
from pgaslab.upc._arguments import element_type
from pgaslab.upc._arrays import Description
from pgaslab.upc._conveyor import Columns

_WIDEST = 4096
# A thread first sums its own integers by key, so many at a time, until it has met so many keys.
_SUMMED, _FEW_KEYS = 1 << 15, 1 << 14
# From so many keys on, a thread sketches them. So many minima tell their number to about 3%.
_SKETCHED, _MINIMA = 1 << 17, 1 << 10
_FOUND = np.dtype(bool)


class HashMap:
    """A table from `key` to `value`, both NumPy dtypes, that grows as needed.

    Every thread must make the map, and every call of `add`, `put`, `get`, `contains`, `remove` and
    `clear`, each with keys of its own, which may be none. Keys are numbers, strings or records.
    """

    _made: ClassVar[int] = 0

    def __init__(self, key: DTypeLike = "i8", value: DTypeLike = "i8") -> None:
        self._keys = _keys.Keys(element_type(key))
        #: The dtypes of the keys and of the values.
        self.key_dtype, self.value_dtype = np.dtype(key), element_type(value)
        if self.key_dtype.itemsize + self.value_dtype.itemsize > _WIDEST:
            raise ValueError(f"a key and its value may have {_WIDEST} bytes together")
        if _stored.pointers_in(np.empty(0, self.value_dtype)):
            raise TypeError("a HashMap would keep no pointer's target alive: store an index")
        self._table, self._size = _irregular.Table(self._keys.words, self.value_dtype), 0
        with _lockstep.collective(Op.UPC_HASH_MAP):
            types = self.key_dtype, self.value_dtype
            # A failed run may have left some threads with more maps made than others.
            self._number = max(_lockstep.gather(Op.UPC_HASH_MAP, types, HashMap._made))
            core.emit_barrier(Op.UPC_HASH_MAP)
        HashMap._made = self._number + 1

    def add(self, keys: ArrayLike, values: ArrayLike = 1) -> None:
        """Add `values` to the entries of `keys`, as often as a key occurs. New ones start at 0."""
        if self.value_dtype.kind not in "biufcm":
            raise TypeError(f"values of dtype {self.value_dtype} cannot be added: use put")
        self._store("add", keys, values)

    def put(self, keys: ArrayLike, values: ArrayLike) -> None:
        """Set the entries of `keys`. Of a thread's values for one key, the last counts."""
        self._store("put", keys, values)

    def get(self, keys: ArrayLike, default: ArrayLike | None = None) -> Any:
        """Give the value of each key, or else `default`: one, or one for each key, or else 0."""
        dtype, result = self.value_dtype, np.empty(0)

        def prepare(shape: tuple[int, ...]) -> None:
            nonlocal result, default
            zero = np.zeros((), dtype)
            default = zero if default is None else self._values(default, "default", shape)
            result = np.empty(shape, dtype)

        def answer(columns: Columns) -> Columns:
            found, values = np.empty(len(columns[0]), bool), np.empty(len(columns[0]), dtype)
            self._table.read(columns[0], found, values)
            return found, values

        def collect(start: int, positions: NDArray[np.int64], columns: Columns) -> None:
            stop, absent = start + len(positions), np.asarray(default)
            part = result.reshape(-1)[start:stop]
            columns[1].take(positions, out=part, mode="clip")
            if not columns[0][: len(positions)].all():
                missing = np.flatnonzero(~columns[0].take(positions))
                if absent.ndim:
                    absent = _indexing.flat_part(absent, start, stop, dtype)[missing]
                part[missing] = absent

        self._call("get", keys, answer, prepare, default, [_FOUND, dtype], collect)
        return result if result.ndim else result[()]

    def contains(self, keys: ArrayLike) -> Any:
        """Tell for each key whether it has an entry."""
        result = np.empty(0, bool)

        def prepare(shape: tuple[int, ...]) -> None:
            nonlocal result
            result = np.empty(shape, bool)

        def answer(columns: Columns) -> Columns:
            self._table.read(columns[0], found := np.empty(len(columns[0]), bool))
            return [found]

        def collect(start: int, positions: NDArray[np.int64], columns: Columns) -> None:
            result.reshape(-1)[start : start + len(positions)] = columns[0][positions]

        self._call("contains", keys, answer, prepare, None, [_FOUND], collect)
        return result if result.ndim else result[()]

    def remove(self, keys: ArrayLike) -> None:
        """Remove the entries of `keys`. A key that has none is passed over."""
        self._call("remove", keys, lambda columns: self._table.remove(columns[0]))

    def clear(self) -> None:
        """Remove all entries, and give their memory back."""
        self._call("clear", np.empty(0, self.key_dtype), lambda columns: None)
        self._table, self._size = _irregular.Table(self._keys.words, self.value_dtype), 0

    @property
    def local(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """A copy of the keys that this thread owns, in no particular order, and of their values."""
        words, values = self._table.items()
        return self._keys.unpack(words), values

    def owner(self, keys: ArrayLike) -> Any:
        """Give the thread that has each key, or would have it. Any thread may ask."""
        given = self._keys.checked(keys)
        threads = _irregular.owners(self._keys.pack(given, 0, given.size), core.n_pes())
        return threads.reshape(given.shape) if given.ndim else int(threads[0])

    def __len__(self) -> int:
        """Count the entries on all threads. Any thread may ask."""
        return self._size

    def _values(self, values: Any, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        given, dtype = _conveyor.own(values, name), self.value_dtype
        if dtype.kind in "iuSU":
            return _indexing.spread(_keys.exactly(given, dtype, name), shape)
        return _indexing.spread(_selection.convertible(given, dtype), shape)

    def _store(self, name: str, keys: Any, values: Any) -> None:
        def store(columns: Columns) -> None:
            if _irregular.has_loop(name, self.value_dtype):
                self._table.insert(columns[0], name, columns[1])
            else:
                self._table.insert(columns[0])
                np.add.at(self._table.values, self._table.find(columns[0]), columns[1])

        self._call(name, keys, store, lambda shape: self._values(values, "values", shape), values)

    def _sum_by_key(self, keys: NDArray[Any], values: NDArray[Any]) -> tuple[int, Columns]:
        """Sum the first values by key, while keys are few. Give how many, and the keys and sums.

        Frequent keys then cross the network once, and do not all queue at one owner.
        """
        table, done = _irregular.Table(self._keys.words, self.value_dtype), 0
        while done < keys.size and len(table) <= _FEW_KEYS:
            stop = min(done + _SUMMED, keys.size)
            part = (
                _indexing.flat_part(values, done, stop, self.value_dtype) if values.ndim else values
            )
            table.insert(
                self._keys.pack(keys, done, stop), "add", np.asarray(part, self.value_dtype)
            )
            done = stop
        return done, table.items()

    def _sketch(self, keys: NDArray[Any], first: int) -> NDArray[np.uint32] | None:
        """Sum up the keys from `first` on in a few hashes, if they could outgrow the table."""
        if keys.size - first < max(_SKETCHED, len(self._table)):
            return None
        least = np.full(_MINIMA, 2**32 - 1, np.uint32)
        for start in range(first, keys.size, _SUMMED):
            _irregular.sketch(self._keys.pack(keys, start, min(start + _SUMMED, keys.size)), least)
        return least

    def _reserve(self, sketches: list[NDArray[np.uint32]]) -> None:
        """Grow once for all the different keys to come, since each doubling takes fresh pages."""
        if sketches:
            # The least of n random fractions is about 1 / n. Guess low, and so waste no memory.
            different = 0.9 * _MINIMA * 2**32 / (np.min(sketches, axis=0).mean() + 1)
            self._table.reserve(int(different / core.n_pes()))

    def _call(
        self,
        name: str,
        keys: Any,
        serve: Callable[[Columns], Columns | None],
        prepare: Callable[[tuple[int, ...]], NDArray[Any] | None] = lambda shape: None,
        operand: Any = None,
        replies: list[np.dtype[Any]] | None = None,
        collect: Callable[[int, NDArray[np.int64], Columns], None] | None = None,
    ) -> None:
        """Have the owners `serve` the keys, with the values that `prepare` makes of `operand`."""
        dtype, given = self.value_dtype, np.empty(0)
        values: NDArray[Any] | None = None
        sums: Columns = (given, given)
        summed = 0

        def check() -> tuple[int, int, bytes | None, NDArray[np.uint32] | None]:
            nonlocal given, values, sums, summed
            given = self._keys.checked(_conveyor.own(keys, "keys"))
            values = prepare(given.shape)
            sums_exactly = name == "add" and dtype.kind in "iu" and dtype.isnative
            if sums_exactly and values is not None and given.size >= _SUMMED:
                summed, sums = self._sum_by_key(given, values)
            is_one = values is not None and not values.ndim
            one = np.asarray(values, dtype).tobytes() if is_one else None
            sketch = None if values is None else self._sketch(given, summed)
            return len(sums[0]), given.size - summed, one, sketch

        def load_sums(start: int, stop: int) -> tuple[NDArray[np.int32], Columns]:
            columns = [column[start:stop] for column in sums]
            return _irregular.owners(columns[0], core.n_pes()), columns

        def load(start: int, stop: int) -> tuple[NDArray[np.int32], Columns]:
            start, stop = summed + start, summed + stop
            columns = [self._keys.pack(given, start, stop)]
            if values is not None and not one:
                each = np.broadcast_to(values, given.shape)
                columns.append(_indexing.flat_part(each, start, stop, dtype))
            return _irregular.owners(columns[0], core.n_pes()), columns

        def unload(first: int, sizes: NDArray[np.int64], columns: Columns) -> Columns | None:
            return serve([*columns, np.ndarray((), dtype, one)] if one else columns)

        with _conveyor.conveyor(Op.UPC_HASH_MAP, (self._number, name)) as conveyor:
            few, counts, singles, sketches = zip(*conveyor.agree(check, keys, operand), strict=True)
            core.emit_barrier(Op.UPC_HASH_MAP)
            conveyor.attempt(self._reserve, [each for each in sketches if each is not None])
            types = [self._keys.words, dtype]
            conveyor.carry(few, types, load_sums, lambda first, sizes, columns: serve(columns))
            # A value that all keys share need not travel.
            ones = {one for count, one in zip(counts, singles, strict=True) if count}
            one = ones.pop() if len(ones) == 1 else None
            types = types[:1] if values is None or one else types
            conveyor.carry(counts, types, load, unload, replies or (), collect)
            try:
                self._size = sum(conveyor.meet(len(self._table)))
            except Exception:
                # All threads are here, and some of the entries have been stored.
                self._size = sum(conveyor.meet(len(self._table)))
                raise

    def __getitem__(self, key: Any) -> Any:
        raise TypeError("a HashMap is read by all threads together: call table.get(keys)")

    def __setitem__(self, key: Any, value: Any) -> None:
        raise TypeError(
            "a HashMap is written by all threads together: call table.put(keys, values)"
        )

    def __contains__(self, key: Any) -> bool:
        raise TypeError("a HashMap is read by all threads together: call table.contains(keys)")

    def __iter__(self) -> Any:
        raise TypeError("a HashMap is spread over the threads: table.local has this one's entries")

    def __reduce__(self) -> tuple[Any, ...]:
        return Description, (repr(self),)

    def __copy__(self, memo: Any = None) -> Any:
        raise TypeError("to copy a HashMap, make a new one and call copy.put(*table.local)")

    __deepcopy__ = __copy__

    def __repr__(self) -> str:
        types = f"{_stored.spell(self.key_dtype)} to {_stored.spell(self.value_dtype)}"
        return f"<HashMap of {types}: {self._size} entries, {len(self._table)} on this thread>"
