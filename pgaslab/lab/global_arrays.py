"""A shared array as the notebook sees it: whole, by global indices, and without asking any PE."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import layouts
from pgaslab.host import Cluster, Host
from pgaslab.layouts import Axis, Layout
from pgaslab.telemetry.tables import Variable, group_pes, name_pes
from pgaslab.upc._originals import outdated
from pgaslab.upc._selection import IndexList, Selection, select

#: The elements that are located at once. Each takes several words of temporaries.
_BATCH = 1 << 20


class GlobalArray:
    """The shared array that has the `room` of a variable in each heap of `host`."""

    def __init__(self, host: Host | Cluster, room: Variable) -> None:
        assert room.layout is not None
        self._host, self.room, self.layout = host, room, room.layout

    @classmethod
    def among(cls, host: Host | Cluster, variables: Sequence[Variable]) -> GlobalArray | None:
        """Give the shared array that a name means on every PE, or None if it means none on any."""
        if all(each.layout is None for each in variables):
            return None
        if len(sides := group_pes(dict(enumerate(each.allocation for each in variables)))) > 1:
            first, second, *_ = map(name_pes, sides.values())
            raise ValueError(
                f"{variables[0].name} is one array on {first} and another on {second}. "
                "Use a name that means the same on all, or give pe=."
            )
        return cls(host, variables[0]) if all(each.layout for each in variables) else None

    def select(self, index: Any) -> Selection | IndexList:
        try:
            return select(self.layout.shape, 0, index)
        except (IndexError, TypeError, ValueError) as error:
            raise IndexError(f"{self.room.name} has shape {self.layout.shape}: {error}.") from None

    def read(self, index: Any = ...) -> Any:
        """Copy `array[index]`. A small part of a large array costs only its own memory."""
        require_current(self._host, self.room)
        chosen = self.select(index)
        if 8 * math.prod(chosen.shape) >= self.layout.size:
            whole = np.empty(self.layout.shape, self.room.dtype)
            for thread, part in self._parts():
                shape = layouts.local_shape(self.layout, thread)
                values = self._host.read(self.room, thread, slice(math.prod(shape)))
                _dealt(whole, self.layout)[part] = values.reshape(shape)
            return whole if index is ... else whole[index].copy()
        values = np.empty(math.prod(chosen.shape), self.room.dtype)
        for thread, places, offsets in self.locate(chosen):
            values[places] = self._host.read(self.room, thread, offsets)
        values = values.reshape(chosen.shape)
        keeps_axes = any(part is ... for part in (index if isinstance(index, tuple) else [index]))
        return values if keeps_axes else values[()]

    def write(self, chosen: Selection | IndexList, values: NDArray[Any]) -> None:
        """Store `values`, which have the selection's shape, straight into the heaps."""
        flat = values.reshape(-1)
        for thread, places, offsets in self.locate(chosen):
            self._host.write(self.room, thread, offsets, flat[places])

    def fill(self, whole: NDArray[Any]) -> None:
        """Store a whole array straight into the heaps."""
        dealt = _dealt(whole, self.layout)
        for thread, part in self._parts():
            values = dealt[part].reshape(-1)
            self._host.write(self.room, thread, slice(values.size), values)

    def locate(self, chosen: Selection | IndexList) -> Iterator[tuple[int, Any, Any]]:
        """Give threads, each with some elements' places in the selection and in its own part."""
        flat = chosen.indices().reshape(-1)
        for first in range(0, flat.size, _BATCH):
            threads, _, offsets = layouts.locate(self.layout, flat[first : first + _BATCH])
            for thread in np.unique(threads).tolist():
                [places] = np.nonzero(threads == thread)
                yield thread, first + places, offsets[places]

    def _parts(self) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """Give each thread that has elements, and their index along the dealt axes."""
        layout, axes = self.layout, layouts.dealt_axes(self.layout)
        for thread in range(layout.threads):
            if layouts.affinity_size(layout, thread):
                places = layouts.grid_place(layout, thread - layout.owner)
                part = tuple(map(_held, axes, places))
                if sum(not isinstance(each, slice) for each in part) > 1:
                    part = np.ix_(
                        *(np.arange(a.extent)[k] for a, k in zip(axes, part, strict=True))
                    )
                yield thread, part


def require_current(host: Host | Cluster, room: Variable) -> None:
    """Refuse a copy such as `A.T` whose original has changed."""
    if room.layout and any(room.allocation in names.outdated for _, names in host.names()):
        raise outdated(room.name)


def _dealt(whole: NDArray[Any], layout: Layout) -> NDArray[Any]:
    return whole if layout.grid else whole.reshape(-1)


def _held(axis: Axis, place: int) -> Any:
    """Index what is dealt to `place`: by a slice where one will do, since that copies faster."""
    if axis.block == 1:
        return slice(place, None, axis.grid)
    if axis.block * axis.grid >= axis.extent:
        return slice(place * axis.block, (place + 1) * axis.block)
    return layouts.dealt_index(axis, place, np.arange(layouts.held(axis, place)))
