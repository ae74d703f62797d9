"""What a sweep is to measure: its options, checked, and their flags."""

from __future__ import annotations

import argparse
import operator
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import permutations, product
from typing import Any

from pgaslab.core import copy_routines
from pgaslab.errors import did_you_mean
from pgaslab.probes.cases import BUFFERS, COMPILED, LOOPS, TRANSFERS, Case
from pgaslab.units import parse_size

OPS = ("put", "get", "put_nbi", "copy")
_DEFAULTS: dict[str, Any] = {
    "ops": "put,get",
    "sizes": "8..64M",
    "pairs": None,
    "repeats": 5,
    "buffers": "hot",
    "routines": "auto",
    "loop": "python",
    "strides": 1,
    "together": False,
}
_MAX_STRIDE = 1 << 16
_MAX_REPEATS = 1000


@dataclass(frozen=True)
class Options:
    ops: tuple[str, ...]
    sizes: tuple[int, ...]
    pairs: tuple[tuple[int, int], ...]
    repeats: int
    buffers: tuple[str, ...]
    routines: tuple[str, ...]
    loops: tuple[str, ...]
    strides: tuple[int, ...] = (1,)
    together: bool = False

    def steps(self, nbytes: int, buffers: str) -> list[list[Case]]:
        """The cases of one size, by stride: a wide one may lack room where the others have it."""
        plain = self.transfers(nbytes, buffers)
        copies = [case for case in plain if case.op == "copy"]
        steps = [plain if 1 in self.strides else copies]
        for stride in (stride for stride in self.strides if stride > 1):
            cases = product([op for op in self.ops if op in ("put", "get")], self.pairs)
            steps.append(
                [Case(op, nbytes, buffers, "python", "auto", *pair, stride) for op, pair in cases]
            )
        return [_at_once(cases) if self.together else cases for cases in steps if cases]

    def transfers(self, nbytes: int, buffers: str) -> list[Case]:
        """List the transfers of one size, and a local copy on each origin to compare them with."""
        cases = [
            Case(op, nbytes, buffers, loop, routine, *pair)
            for op, loop, routine, pair in product(self.ops, self.loops, self.routines, self.pairs)
            if op in TRANSFERS and (loop == "python" or op in COMPILED)
        ]
        if cases or "copy" in self.ops:
            origins = dict.fromkeys(origin for origin, _ in self.pairs)
            for loop, pe in product(self.loops, origins):
                cases.append(Case("copy", nbytes, buffers, loop, origin=pe, target=pe))
        return cases


def _at_once(cases: list[Case]) -> list[Case]:
    """Join the cases that differ only in their pair."""
    groups: dict[Case, list[tuple[int, int]]] = {}
    for case in cases:
        groups.setdefault(replace(case, origin=-1, target=-1), []).append(
            (case.origin, case.target)
        )
    return [
        replace(case, together=tuple(pairs))
        if len(pairs) > 1
        else replace(case, origin=pairs[0][0], target=pairs[0][1])
        for case, pairs in groups.items()
    ]


def check_options(n: int, given: dict[str, Any], ops: Sequence[str] = OPS) -> Options:
    """Fill in the defaults for a job of `n` PEs, and refuse what cannot be measured."""
    if unknown := sorted(given.keys() - _DEFAULTS.keys()):
        name = unknown[0]
        raise TypeError(f"There is no option {name!r}.{_hint(name, list(_DEFAULTS))}")
    chosen = _DEFAULTS | {name: value for name, value in given.items() if value is not None}
    repeats = _whole("repeats", chosen["repeats"])
    if not 1 <= repeats <= _MAX_REPEATS:
        raise ValueError(f"repeats must be from 1 to {_MAX_REPEATS}, not {repeats}.")
    if not isinstance(chosen["together"], bool):
        raise TypeError(f"together must be True or False, not {chosen['together']!r}.")
    if chosen["together"] and chosen["pairs"] is None:
        chosen["pairs"] = [(pe, (pe + 1) % n) for pe in range(n)]
    options = Options(
        ops=_choices("ops", chosen["ops"], ops),
        sizes=_sizes(chosen["sizes"]),
        pairs=_pairs(chosen["pairs"], n),
        repeats=repeats,
        buffers=_choices("buffers", chosen["buffers"], BUFFERS),
        routines=_choices(
            "routines", chosen["routines"], list(dict.fromkeys(["auto", *copy_routines()]))
        ),
        loops=_choices("loop", chosen["loop"], LOOPS),
        strides=_strides(chosen["strides"]),
        together=chosen["together"],
    )
    if options.strides != (1,):
        if not {"put", "get"} & set(options.ops) or "python" not in options.loops:
            raise ValueError("strides are for put and get, called from Python.")
        if odd := [size for size in options.sizes if size % 8]:
            raise ValueError(f"strides are in 8-byte words, and {odd[0]} is no multiple of 8.")
    return options


def _strides(value: Any) -> tuple[int, ...]:
    items = _items("strides", value)
    numbers = [int(item) if isinstance(item, str) and item.isdecimal() else item for item in items]
    strides = [_whole("strides", number) for number in numbers]
    if wrong := [stride for stride in strides if not 1 <= stride <= _MAX_STRIDE]:
        raise ValueError(f"strides must be from 1 to {_MAX_STRIDE} words, not {wrong[0]}.")
    return tuple(dict.fromkeys(strides))


def _hint(word: str, known: Sequence[str]) -> str:
    return did_you_mean(word, known) or f" Choose from {', '.join(known)}."


def _whole(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name}: {value!r} is not a whole number.") from None


def _items(name: str, value: Any) -> list[Any]:
    """Take one value, several, or text with commas between them."""
    if isinstance(value, str):
        value = [item.strip() for item in value.split(",") if item.strip()]
    items = list(value) if isinstance(value, Iterable) else [value]
    if not items:
        raise ValueError(f"{name} is empty, which leaves nothing to measure.")
    return items


def _choices(name: str, value: Any, known: Sequence[str]) -> tuple[str, ...]:
    words = [str(item).lower() for item in _items(name, value)]
    if words in (["all"], ["both"]):
        return tuple(known)
    for word in words:
        if word not in known:
            raise ValueError(f"{name}: there is no {word!r} here.{_hint(word, known)}")
    return tuple(dict.fromkeys(words))


def _size(value: Any) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        size = parse_size(value) if isinstance(value, str) else _whole("sizes", value)
    except ValueError as error:
        raise ValueError(f"sizes: {error}") from None
    if size < 1:
        raise ValueError(f"sizes: a transfer moves at least 1 byte, not {value!r}.")
    return size


def _sizes(value: Any) -> tuple[int, ...]:
    sizes = set()
    for item in _items("sizes", value):
        ends = item.split("..", 1) if isinstance(item, str) else [item]
        low, high = _size(ends[0]), _size(ends[-1])
        if low > high:
            raise ValueError(f"sizes: {item!r} runs backwards. Put the smaller size first.")
        sizes |= {high, *(low << k for k in range((high // low).bit_length()))}
    return tuple(sorted(sizes))


def _pairs(value: Any, n: int) -> tuple[tuple[int, int], ...]:
    if value is None:
        return ((0, 1 % n),)
    if isinstance(value, str) and value == "all":
        return tuple(permutations(range(n), 2)) or ((0, 0),)
    items = _items("pairs", value)
    if all(hasattr(item, "__index__") and not getattr(item, "ndim", 0) for item in items):
        items = [items]
    return tuple(dict.fromkeys(_pair(item, n) for item in items))


def _pair(item: Any, n: int) -> tuple[int, int]:
    if isinstance(item, str):
        found = re.fullmatch(r"(\d+)\s*[:-]\s*(\d+)", item)
        ends = [int(end) for end in found.groups()] if found else []
    else:
        ends = [_whole("pairs", end) for end in _items("pairs", item)]
    if len(ends) != 2:
        raise ValueError(f"pairs: {item!r} is not an origin and a target, such as (0, 1) or 0:1.")
    for pe in ends:
        if not 0 <= pe < n:
            raise ValueError(f"pairs: there is no PE {pe}. The PEs are 0 to {n - 1}.")
    return ends[0], ends[1]


def add_arguments(
    parser: argparse.ArgumentParser, defaults: dict[str, Any] = _DEFAULTS, ops: Sequence[str] = OPS
) -> None:
    """Give `parser` a flag for each option of a sweep. `defaults` are only for the help."""
    flags = {
        "ops": f"any of {', '.join(ops)}; a local copy is timed beside transfers",
        "sizes": "such as 8,4K,1M, or 8..64M for every doubling",
        "pairs": "origin:target, such as 0:1,0:2, or all",
        "repeats": "the samples for each point",
        "buffers": "hot (in the cache), cold (pushed out of it) or both",
        "routines": "the copy routines to compare, or all",
        "loop": "python, compiled (the machine's cost without the call's) or both",
    }
    for name, text in flags.items():
        parser.add_argument(
            f"--{name}",
            type=int if name == "repeats" else str,
            metavar="N" if name == "repeats" else "LIST",
            help=f"{text} (default: {defaults.get(name) or _DEFAULTS[name] or '0:1'})",
        )


def add_lab_arguments(parser: argparse.ArgumentParser) -> None:
    """Give `parser` the flags of the options that only a lab's sweep has."""
    parser.add_argument("--strides", metavar="LIST", help="in 8-byte words, such as 1,2,8,64")
    parser.add_argument(
        "--together", action="store_true", default=None, help="run the pairs at once, not in turn"
    )


def options_from(args: argparse.Namespace) -> dict[str, Any]:
    """Turn the flags that were given into keyword arguments for `Lab.bandwidth`."""
    return {name: value for name in _DEFAULTS if (value := getattr(args, name, None)) is not None}
