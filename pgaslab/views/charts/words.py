"""The words and legends that charts have in common."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from pgaslab.colours import pe_colour
from pgaslab.markup import shortened
from pgaslab.telemetry.tables import Place, name_pes
from pgaslab.views.chart import Axis, Key, round_ticks
from pgaslab.views.source import Tables


def quote(tables: Tables, file: int, line: int) -> str:
    """Name a line of the user's code, with its text if that is known."""
    if line == 0 or tables.trace is None or file >= len(tables.trace.files):
        return "the end of the cell"
    name = tables.trace.files[file]
    text = "".join(tables.texts.get(name, "").splitlines()[line - 1 : line]).strip()
    return f"{Place(name, line)}: {shortened(text, 60)}" if text else str(Place(name, line))


def pe_axis(n: int, across: int = 1) -> Axis:
    """An axis that runs downwards, with a unit of height for each row of `across` PEs."""
    rows = -(-n // across)
    ticks = {
        row + 0.5: name_pes(range(row * across, min(n, (row + 1) * across)))
        for row in round_ticks(rows, 16)
    }
    return Axis("", rows, 0, ticks)


def pe_keys(pes: list[int], noun: str = "PE") -> tuple[Key, ...]:
    """A key for each PE. Many are set closely, as numbers on their colours."""
    if len(pes) <= 8:
        return tuple(Key(f"{noun} {pe}", (pe_colour(pe),)) for pe in pes)
    chips = (Key(str(pe), (pe_colour(pe),), "chip") for pe in pes[:64])
    return (Key(f"{noun}s" if len(pes) <= 64 else f"the first 64 {noun}s", (), "chip"), *chips)


def name_elements(name: str, indices: Iterable[tuple[int, ...]]) -> list[str]:
    return [f"{name}[{', '.join(map(str, at))}]" if at else name for at in indices]


def name_dtype(dtype: np.dtype[Any]) -> str:
    """A record with padding, as a C struct, would print with all its offsets."""
    if dtype.names and str(dtype).startswith("{"):
        return f"{{{shortened(', '.join(dtype.names), 60)}}}"
    return str(dtype)


def name_shape(shape: tuple[int, ...]) -> str:
    return " \N{MULTIPLICATION SIGN} ".join(f"{extent:,}" for extent in shape or (1,))


def rows_height(n: int, each: int, least: int, most: int) -> int:
    """The pixels for `n` rows: `each` apiece, within limits that very many rows may pass."""
    return min(max(each * n, least), max(most, min(7 * n, 520)))
