"""What an experiment varies: its names, their values, and every combination of those."""

from __future__ import annotations

import keyword
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

import numpy as np

from pgaslab.markup import shortened
from pgaslab.measure.arguments import whole
from pgaslab.results.experiment import RESERVED, Value
from pgaslab.units import parse_size

#: The names that are a lab's, and `Lab`'s word for each.
LAB_NAMES = {"pes": "n", "bind": "bind", "emulate": "emulate"}
MOST_POINTS = 10_000
_GIVEN = ("np", "shmem", "upc", "jit", "pgaslab", "me", "npes")
_CONSTANTS = {"True": True, "False": False, "None": None}
_EXAMPLE = "{'n': [1000, 2000], 'pes': [1, 2]}"


@dataclass(frozen=True)
class Point:
    """One combination: the `values` that the code gets, and how a table has them `shown`."""

    values: dict[str, Any]
    shown: dict[str, Value]

    @property
    def lab_options(self) -> dict[str, Any]:
        given = {LAB_NAMES[k]: value for k, value in self.values.items() if k in LAB_NAMES}
        # To a lab, None means "as it was".
        return {name: "none" if value is None else value for name, value in given.items()}


def points_of(vary: Any) -> list[Point]:
    """Check `vary`, and list its combinations. The last name changes fastest."""
    vary = {} if vary is None else vary
    if not isinstance(vary, Mapping):
        raise TypeError(f"vary is a dict such as {_EXAMPLE}, not {type(vary).__name__}.")
    axes = {_checked_name(name): _values(name, values) for name, values in vary.items()}
    if math.prod(map(len, axes.values())) > MOST_POINTS:
        raise ValueError(f"vary has more than {MOST_POINTS:,} combinations. Give fewer values.")
    return [
        Point(
            {name: value for name, (_, value) in zip(axes, combination, strict=True)},
            {name: shown for name, (shown, _) in zip(axes, combination, strict=True)},
        )
        for combination in product(*axes.values())
    ]


def _checked_name(name: Any) -> str:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"vary: {name!r} is not a variable's name.")
    if name in _GIVEN:
        cure = "Vary `pes` for the number of PEs." if name == "npes" else "Use another name."
        raise ValueError(f"vary: pgaslab sets `{name}` on the PEs. {cure}")
    if name in RESERVED:
        raise ValueError(f"vary: `{name}` is a column of the result. Use another name.")
    return name


def _values(name: str, given: Any) -> list[tuple[Value, Any]]:
    """Pair each value with how it is shown."""
    if isinstance(given, str):
        given = _networks(given) if name == "emulate" else _read(name, given)
    if isinstance(given, Mapping):
        pairs = [(_shown(key), value) for key, value in given.items()]
    else:
        several = isinstance(given, Iterable) and not isinstance(given, type | bytes)
        values = islice(given, MOST_POINTS + 1) if several else [given]
        plain = (each.item() if isinstance(each, np.generic) else each for each in values)
        if name == "pes":
            plain = (whole("each of pes", each) for each in plain)
        pairs = [(_shown(each), each) for each in plain]
    if not pairs:
        raise ValueError(f"vary: {name} has no values.")
    seen: set[Value] = set()
    for shown, _ in pairs:
        if shown in seen:
            raise ValueError(
                f"vary: {name} has {shown!r} twice. Leave one out, or name them with a dict such "
                "as {'first': f, 'second': g}."
            )
        seen.add(shown)
    return pairs


def _shown(value: Any) -> Value:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value)):
        return value
    name = getattr(value, "__name__", None)
    return name if isinstance(name, str) else shortened(" ".join(str(value).split()), 60)


def _read(name: str, text: str) -> list[Any]:
    """Read "1,8,ring" or "1K..1M", which is every doubling."""
    values = []
    for word in filter(None, map(str.strip, text.split(","))):
        ends = [_value(end) for end in word.split("..")]
        if len(ends) == 1 or all(isinstance(end, str) for end in ends):
            values.append(_value(word))
            continue
        numbers = len(ends) == 2 and all(type(end) in (int, float) for end in ends)
        if not numbers or not 0 < ends[0] <= ends[1] < math.inf:
            raise ValueError(
                f"vary: {name}={word} is not a range. A..B is every doubling from a number A, "
                "above 0, up to B."
            )
        value = ends[0]
        while value <= ends[1]:
            values.append(value)
            value *= 2
    return values


def _value(word: str) -> Any:
    with suppress(ValueError):
        return int(word)
    if re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?", word, re.IGNORECASE):
        with suppress(ValueError):
            number = float(word)
            # 1e6 is how people write a count, and 1.0 how they write a real number.
            return int(number) if "e" in word.lower() and number.is_integer() else number
    with suppress(ValueError):
        return parse_size(word)
    return _CONSTANTS.get(word, word)


def _networks(text: str) -> list[str]:
    """A network has commas of its own, so the next one starts where a setting comes again."""
    networks: list[dict[str, str]] = []
    for word in filter(None, map(str.strip, text.split(","))):
        setting = word.partition("=")[0] if "=" in word else ""
        if not networks or not setting or {setting, ""} & networks[-1].keys():
            networks.append({})
        networks[-1][setting] = word
    return [",".join(network.values()) for network in networks]


def from_words(words: Iterable[str]) -> dict[str, list[Any]]:
    """Read the words of `--vary n=1K..1M block=1,8`. A name that comes again gains values."""
    vary: dict[str, list[Any]] = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals:
            raise ValueError(f"--vary takes words such as n=1K..1M or block=1,8, not {word!r}.")
        vary.setdefault(name, []).extend(value for _, value in _values(name, text))
    return vary
