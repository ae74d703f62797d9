"""The catalogue of a heap: its allocations and the names that the PE has for them.

The PE writes it and anybody may read it, so a heap can be read while its PE is busy or dead.
"""

from __future__ import annotations

import ast
import functools
import json
from dataclasses import astuple, dataclass, field, replace
from typing import Any

import numpy as np

from pgaslab import layouts, records
from pgaslab.records import Life
from pgaslab.telemetry.tables import Allocation, Place, Variable
from pgaslab.telemetry.window import Window

#: A longer text would crowd a row of the table.
_SHORT_DTYPE = 400


@dataclass(frozen=True)
class Names:
    """A PE's names as it last published them. Allocations from `next_id` on are of a later run.

    `private` are the names that once meant a symmetric array and now mean something else. Nothing
    on the PE refers to the allocations that it has `dropped`. Those that are `outdated` are copies
    such as `A.T`, whose original had changed when the last run ended.
    """

    variables: dict[str, Variable] = field(default_factory=dict)
    private: list[str] = field(default_factory=list)
    next_id: int = 0
    dropped: list[int] = field(default_factory=list)
    outdated: list[int] = field(default_factory=list)


@functools.lru_cache(maxsize=256)
def _spell(dtype: np.dtype[Any]) -> str:
    try:
        text = repr(np.lib.format.dtype_to_descr(dtype))
    except ValueError:
        text = ""
    return text or repr(f"V{dtype.itemsize}")


def _pack_dtype(window: Window, dtype: np.dtype[Any]) -> str | tuple[int, int]:
    """Give a dtype's text, or if that is long, where it is among the window's long dtypes."""
    if len(text := _spell(dtype)) < _SHORT_DTYPE:
        return text
    area, data = window.records["long_dtypes"], text.encode()
    length = int(area["length"])
    if (start := area["text"][:length].tobytes().find(data)) < 0:
        if length + len(data) > len(area["text"]):
            return repr(f"V{dtype.itemsize}")
        start, area["length"] = length, length + len(data)
        area["text"][start : start + len(data)] = np.frombuffer(data, "u1")
    return start, start + len(data)


def _pack(window: Window, variable: Variable) -> list[Any]:
    v, dtype = variable, _pack_dtype(window, variable.dtype)
    layout = astuple(v.layout) if v.layout else None
    return [v.name, v.allocation, v.offset, dtype, v.shape, v.strides, layout]


def _unpack(window: Window, fields: list[Any]) -> Variable:
    name, allocation, offset, descr, shape, strides, layout = fields
    if not isinstance(descr, str):
        descr = window.records["long_dtypes"]["text"][slice(*descr)].tobytes().decode()
    dtype = np.lib.format.descr_to_dtype(ast.literal_eval(descr))
    spread = layouts.from_fields(layout) if layout else None
    return Variable(name, allocation, offset, dtype, tuple(shape), tuple(strides), spread)


def write_allocation(
    window: Window, row: int, array: Variable, nbytes: int, place: Place | None
) -> None:
    """Fill a row of the table."""
    where = [place.file[-200:], place.line] if place else None
    details = json.dumps([_pack(window, array), where], ensure_ascii=False).encode(errors="replace")
    if len(details) > records.ALLOCATION["details"].itemsize:
        array = Variable(
            array.name[:40], array.allocation, array.offset, np.dtype("u1"), (nbytes,), (1,)
        )
        details = json.dumps([_pack(window, array), None]).encode()
    entry = (array.offset, nbytes, array.allocation, Life.UNUSED, details)
    window.records["allocations"][row] = entry
    window.state["allocations"] = max(int(window.state["allocations"]), row + 1)
    write_life(window, row, Life.LIVE)


def write_life(window: Window, row: int, life: Life) -> None:
    window.records["allocations"]["life"][row] = life
    window.state["heap_version"] += 1


def write_names(window: Window, names: Names) -> None:
    """Publish a PE's names: as many as there is room for."""
    area = window.records["names"]
    variables = [_pack(window, variable) for variable in names.variables.values()]
    rest = [names.private[:999], names.next_id, names.dropped[-99:], names.outdated[-999:]]
    while len(text := json.dumps([variables, *rest])) > len(area):
        variables = variables[: len(variables) // 2]
    # An odd version tells readers that the text is changing.
    window.state["names_version"] += 1
    area[: len(text)] = np.frombuffer(text.encode(), "u1")
    window.state["names_length"] = len(text)
    window.state["names_version"] += 1


class Catalogue:
    """Reads one PE's catalogue, parsing again only what has changed."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._names = (0, Names())
        self._allocations: tuple[int, dict[int, Allocation]] = (0, {})

    def names(self) -> Names:
        state = self._window.state
        version = int(state["names_version"])
        if version != self._names[0] and version % 2 == 0:
            text = self._window.records["names"][: state["names_length"]].tobytes()
            if state["names_version"] == version:
                packed, *rest = json.loads(text)
                variables = {fields[0]: _unpack(self._window, fields) for fields in packed}
                self._names = (version, Names(variables, *rest))
        return self._names[1]

    def allocations(self) -> dict[int, Allocation]:
        """Give the allocations by id, under the names that their lines gave them."""
        version, known = int(self._window.state["heap_version"]), self._allocations[1]
        if version == self._allocations[0]:
            return known
        table = self._window.records["allocations"][: self._window.state["allocations"]]
        found = {}
        for row, (id, life) in enumerate(table[["id", "life"]].tolist()):
            if life != Life.UNUSED and (
                entry := known.get(id) or _parse(self._window, table[row], id)
            ):
                live = life == Life.LIVE
                found[id] = entry if entry.live == live else replace(entry, live=live)
        self._allocations = (version, dict(sorted(found.items())))
        return self._allocations[1]


def _parse(window: Window, row: Any, id: int) -> Allocation | None:
    try:
        fields, where = json.loads(row["details"])
    except ValueError:  # The row is being rewritten, and the version will change again.
        return None
    array = _unpack(window, fields)
    entry = Allocation(id, int(row["nbytes"]), array, Place(*where) if where else None, True)
    return entry if array.allocation == id else None
