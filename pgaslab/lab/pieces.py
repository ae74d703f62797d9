"""Cutting the notebook's data into a piece for each PE, and joining the PEs' pieces again."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from pgaslab.telemetry.tables import group_pes, name_pes

_KINDS = "an array, a list, a tuple, a range, text, a dict, a DataFrame or a Series"


def _kind(value: Any) -> str | None:
    """Name the kind of data that `value` is, if it comes in pieces."""
    if isinstance(value, np.ndarray):
        return "ndarray" if value.ndim else None
    pandas = sys.modules.get("pandas")
    tables = (pandas.DataFrame, pandas.Series, pandas.Index) if pandas else ()
    kinds = (*tables, list, tuple, range, str, bytes, dict)
    return next((kind.__name__ for kind in kinds if isinstance(value, kind)), None)


def _describe(value: Any) -> str:
    return "array with no axes" if isinstance(value, np.ndarray) else type(value).__name__


def split(name: str, data: Any, n: int) -> list[Any]:
    """Cut `data` along its first axis into `n` pieces, whose lengths differ by at most one."""
    kind = _kind(data)
    if kind is None:
        raise TypeError(
            f"cannot scatter {name}, of type {_describe(data)}: give {_KINDS}. "
            f"To give every PE the whole of it, use --push {name}."
        )
    each, rest = divmod(len(data), n)
    bounds = accumulate((each + (pe < rest) for pe in range(n)), initial=0)
    parts = [slice(*ends) for ends in pairwise(bounds)]
    if kind == "dict":
        items = list(data.items())
        return [_dict_like(data, dict(items[part])) for part in parts]
    if kind == "ndarray":
        # A pickle would keep an array read-only, and change the byte order of one with gaps.
        return [data[part].copy(order="K") for part in parts]
    return [data.iloc[part] if hasattr(data, "iloc") else data[part] for part in parts]


def _dict_like(model: Any, items: Mapping[Any, Any]) -> Any:
    """Put `items` in a dict of the type of `model`, with a `defaultdict`'s factory."""
    made = (
        type(model)(model.default_factory) if hasattr(model, "default_factory") else type(model)()
    )
    made.update(items)
    return made


def join(name: str, pieces: list[Any]) -> Any:
    """Join the PEs' pieces end to end."""
    kinds = [_kind(piece) for piece in pieces]
    # An empty piece has no say in the type: `np.array([])` is of floats, whatever the others hold.
    kept = {pe: piece for pe, piece in enumerate(pieces) if kinds[pe] is None or len(piece)}
    kept = kept or {0: pieces[0]}
    if None in kinds:
        odd = [pe for pe, kind in enumerate(kinds) if kind is None]
        raise _refusal(name, f"it is of type {_describe(pieces[odd[0]])} on {name_pes(odd)}")
    _require_alike(name, {pe: f"of type {kinds[pe]}" for pe in kept})
    full = list(kept.values())
    first = full[0]
    match kinds[next(iter(kept))]:
        case "ndarray":
            _require_alike(name, {pe: _row_of(piece) for pe, piece in kept.items()})
            return _join_arrays(full)
        case "DataFrame" | "Series":
            return sys.modules["pandas"].concat(full)
        case "Index":
            return first.append(full[1:])
        case "dict":
            counts = Counter(chain.from_iterable(full))
            for key in (key for key, count in counts.items() if count > 1):
                owners = [pe for pe, piece in kept.items() if key in piece]
                raise _refusal(name, f"{name_pes(owners)} each have the key {key!r}")
            return _dict_like(first, dict(chain.from_iterable(each.items() for each in full)))
        case "str" | "bytes":
            return first[:0].join(full)
        case "tuple":
            return tuple(chain.from_iterable(full))
        case "range":
            whole = range(first.start, full[-1].stop, first.step)
            follow = all(a.stop == b.start and a.step == b.step for a, b in pairwise(full))
            if follow and len(whole) == sum(map(len, full)):
                return whole
    return list(chain.from_iterable(full))


def _row_of(array: np.ndarray[Any, Any]) -> str:
    """What arrays must have in common. NumPy would join numbers to text, as text."""
    kind = "numbers" if array.dtype.kind in "biufc" else array.dtype.type.__name__.rstrip("_")
    if array.dtype.names:
        kind = f"records ({', '.join(array.dtype.names)})"
    return f"an array of {kind}, of shape ({', '.join(['n', *map(str, array.shape[1:])])})"


def _join_arrays(arrays: list[Any]) -> Any:
    first = arrays[0]
    # Left to itself, NumPy drops the byte order and a record's padding.
    alike = all(each.dtype == first.dtype for each in arrays)
    joined = np.concatenate(arrays, dtype=first.dtype if alike else None)
    if any(np.ma.isMaskedArray(each) for each in arrays):
        mask = np.concatenate([np.ma.getmaskarray(each) for each in arrays])
        fill = getattr(first, "fill_value", None) if alike else None
        return np.ma.array(np.ma.getdata(joined), mask=mask, fill_value=fill)
    return joined.view(np.recarray) if isinstance(first, np.recarray) else joined


def _require_alike(name: str, descriptions: dict[int, str]) -> None:
    if len(groups := group_pes(descriptions)) > 1:
        each = ", and ".join(f"{text} on {name_pes(pes)}" for text, pes in groups.items())
        raise _refusal(name, f"it is {each}")


def _refusal(name: str, why: str) -> TypeError:
    return TypeError(
        f"cannot join the pieces of {name}: {why}. The PEs still have them, and --pull {name} or "
        f"lab.pull({name!r}) gives a list with one for each."
    )
