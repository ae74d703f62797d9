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
from pgaslab.measure.arguments import label_of
from pgaslab.probes.cases import (
    BUFFERS,
    COMPILED,
    LOOPS,
    MOST_REPEATS,
    TRANSFERS,
    USUAL_REPEATS,
    Case,
)
from pgaslab.units import parse_size

OPS = ("put", "get", "put_nbi", "copy")
_DEFAULTS: dict[str, Any] = {
    "ops": "put,get",
    "sizes": "8..64M",
    "pairs": None,
    "repeats": None,
    "buffers": "delivered",
    "routines": "auto",
    "loop": "python",
    "strides": 1,
    "together": False,
    "both_ways": False,
    "windows": None,
    "label": "",
}
#: The options that have another default once `windows` are given.
_WITH_WINDOWS: dict[str, Any] = {"ops": "put_nbi", "sizes": 8}
_MAX_STRIDE = 1 << 16
_MAX_WINDOW = 1 << 14
_MAX_REPEATS = 1000


@dataclass(frozen=True)
class Options:
    ops: tuple[str, ...]
    sizes: tuple[int, ...]
    pairs: tuple[tuple[int, int], ...]
    #: None repeats each point until it is steady.
    repeats: int | None
    buffers: tuple[str, ...]
    routines: tuple[str, ...]
    loops: tuple[str, ...]
    strides: tuple[int, ...] = (1,)
    together: bool = False
    both_ways: bool = False
    windows: tuple[int, ...] = (0,)
    label: str = ""

    def groups(self) -> list[list[Case]]:
        """Give the transfers, in the groups that take turns.

        Cold buffers, and each stride, have their own: they may lack room where the others have it.
        """
        warm = [kind for kind in self.buffers if kind != "cold"]
        kinds = [warm, [kind for kind in self.buffers if kind == "cold"]]
        strides = [1, *(stride for stride in self.strides if stride > 1)]
        groups = [
            list(dict.fromkeys(case for kind in each for case in self._cases(size, kind, stride)))
            for size, each, stride in product(self.sizes, kinds, strides)
        ]
        return [group for group in groups if group]

    def _cases(self, nbytes: int, buffers: str, stride: int) -> list[Case]:
        """List the transfers of one kind, and a local copy on each origin to compare them with."""
        cases = [
            Case(op, nbytes, buffers, loop, routine, stride=stride, window=window)
            for op, loop, routine in product(self.ops, self.loops, self.routines)
            for window in (self.windows if op == "put_nbi" else (0,))
            if op in TRANSFERS
            and stride in self.strides
            and (stride == 1 or (op != "put_nbi" and loop == "python"))
        ]
        if stride > 1:
            cases = [replace(case, routine="auto") for case in cases]
        pairs = self._pairs_at_once()
        cases = [_between(case, each, self.both_ways) for case in cases for each in pairs]
        if stride == 1 and {*TRANSFERS, "copy"} & set(self.ops):
            origins = [tuple(dict.fromkeys((pe, pe) for pe, _ in each)) for each in pairs]
            for loop, each in product(self.loops, origins):
                cases.append(_between(Case("copy", nbytes, buffers, loop), each, False))
        return cases

    def _pairs_at_once(self) -> list[tuple[tuple[int, int], ...]]:
        sets = [self.pairs] if self.together else [(pair,) for pair in self.pairs]
        if self.both_ways:
            sets = [tuple(sorted({*each, *((b, a) for a, b in each)})) for each in sets]
        return list(dict.fromkeys(sets))


def _between(case: Case, pairs: tuple[tuple[int, int], ...], both_ways: bool) -> Case:
    if case.buffers == "delivered" and any(origin == target for origin, target in pairs):
        case = replace(case, buffers="hot")  # Nothing can cross within one PE.
    if len(pairs) == 1:
        return replace(case, origin=pairs[0][0], target=pairs[0][1])
    origin, target = pairs[0] if both_ways and len(pairs) == 2 else (-1, -1)
    return replace(case, origin=origin, target=target, together=pairs, both_ways=both_ways)


def check_options(n: int, given: dict[str, Any]) -> Options:
    """Fill in a sweep's defaults for a job of `n` PEs, and refuse what cannot be measured."""
    options = read_options(n, given)
    refuse_unmet(options, given, [case for group in options.groups() for case in group])
    return options


def read_options(
    n: int, given: dict[str, Any], defaults: dict[str, Any] = _DEFAULTS, ops: Sequence[str] = OPS
) -> Options:
    """Check each option by itself. `defaults` replace a sweep's."""
    if unknown := sorted(given.keys() - _DEFAULTS.keys()):
        name = unknown[0]
        raise TypeError(f"There is no option {name!r}.{_hint(name, list(_DEFAULTS))}")
    given = {name: value for name, value in given.items() if value is not None}
    chosen = _DEFAULTS | defaults | (_WITH_WINDOWS if "windows" in given else {}) | given
    repeats = None if chosen["repeats"] is None else _whole("repeats", chosen["repeats"])
    if repeats is not None and not 1 <= repeats <= _MAX_REPEATS:
        raise ValueError(f"repeats must be from 1 to {_MAX_REPEATS}, not {repeats}.")
    for name in ("together", "both_ways"):
        if not isinstance(chosen[name], bool):
            raise TypeError(f"{name} must be True or False, not {chosen[name]!r}.")
    if chosen["together"] and chosen["pairs"] is None:
        chosen["pairs"] = [(pe, (pe + 1) % n) for pe in range(n)]
    return Options(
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
        both_ways=chosen["both_ways"],
        windows=(0,) if chosen["windows"] is None else _windows(chosen["windows"]),
        label=label_of(chosen["label"]),
    )


def refuse_unmet(options: Options, given: dict[str, Any], cases: Sequence[Case]) -> None:
    """Refuse an option that was `given`, if one of its values is in none of the `cases`."""
    asked = {name for name, value in given.items() if value is not None and value is not False}
    if options.strides != (1,):
        if not any(case.stride > 1 for case in cases):
            raise ValueError("strides are for put and get, called from Python.")
        if odd := [size for size in options.sizes if size % 8]:
            raise ValueError(f"strides are in 8-byte words, and {odd[0]} is no multiple of 8.")
    own = [origin for origin, target in options.pairs if origin == target]
    named = "buffers" in asked and not _is_wildcard(given["buffers"])
    if own and (options.both_ways or (named and "delivered" in options.buffers)):
        what = "both_ways" if options.both_ways else "buffers: delivered"
        raise ValueError(f"{what} needs two different PEs, and PE {own[0]} is its own target.")
    if options.both_ways and not any(case.both_ways for case in cases):
        raise ValueError("both_ways is for put, get and put_nbi.")
    # The copy that is timed beside the others, unasked, honours nothing.
    cases = [case for case in cases if case.op in options.ops]
    pairs = {pair for case in cases if case.pes for pair in case.pairs}
    if "copy" in options.ops:
        pairs |= set(options.pairs)
    checks: dict[str, tuple[Sequence[Any], set[Any]]] = {
        "ops": (options.ops, {case.op for case in cases}),
        "sizes": (options.sizes, {case.nbytes or 8 for case in cases}),
        "pairs": (options.pairs, pairs),
        "buffers": (options.buffers, {case.buffers for case in cases}),
        "routines": (options.routines, {case.routine for case in cases}),
        "loop": (options.loops, {case.loop for case in cases}),
        "windows": (options.windows, {case.window for case in cases}),
    }
    for name, (values, met) in checks.items():
        unmet = [value for value in values if value not in met]
        # "all" and "both" ask for whatever there is.
        if name in asked and unmet and not (_is_wildcard(given[name]) and len(unmet) < len(values)):
            raise ValueError(f"{name}: {_why_unmet(name, unmet[0], options)}")


def _why_unmet(name: str, value: Any, options: Options) -> str:
    ops = ", ".join(options.ops)
    if name == "ops" and value == "pingpong":
        return "pingpong needs two different PEs."
    if name == "ops":
        return f"{value} {'has no strides' if value in COMPILED else 'needs --loop python'}."
    return {
        "sizes": f"{ops} cannot move {value} bytes. put and get take any size.",
        "pairs": f"{ops} cannot be timed from one PE to another as in {value}.",
        "buffers": f"{ops} cannot be {value}. put, get and put_nbi can.",
        "routines": f"{value} is only for put, get and put_nbi, with no stride.",
        "loop": f"{ops} has no {value} loop with these options.",
        "windows": "a window is of non-blocking puts. Add put_nbi to ops.",
    }[name]


def _is_wildcard(value: Any) -> bool:
    return isinstance(value, str) and value.lower() in ("all", "both")


def _windows(value: Any) -> tuple[int, ...]:
    try:
        windows = _sizes(value)
    except (TypeError, ValueError):
        raise ValueError(f"windows must be counts from 1, as in 1..256, not {value!r}.") from None
    if windows[-1] > _MAX_WINDOW:
        raise ValueError(f"windows must be from 1 to {_MAX_WINDOW} puts, not {windows[-1]}.")
    return windows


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
    if words == ["both"] and name == "buffers":
        return ("hot", "cold")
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
        "buffers": "delivered (the data crosses to the other PE), hot (it stays in the cache), "
        "cold (it was pushed out of the cache), both (hot and cold) or all",
        "routines": "the copy routines to compare, or all",
        "loop": "python, compiled (the machine's cost without the call's) or both",
        "windows": "the put_nbi calls that complete together, such as 1..256: the message rate",
    }
    usual = {"pairs": "0:1", "repeats": f"{USUAL_REPEATS} to {MOST_REPEATS}, until it is steady"}
    for name, text in flags.items():
        default = defaults.get(name) or _DEFAULTS[name] or usual.get(name)
        parser.add_argument(
            f"--{name}",
            type=int if name == "repeats" else str,
            metavar="N" if name == "repeats" else "LIST",
            help=f"{text} (default: {default})" if default else text,
        )
    parser.add_argument(
        "--both-ways", action="store_true", default=None, help="run both directions at once"
    )
    parser.add_argument("--label", metavar="TEXT", help="a name for the curves")


def add_lab_arguments(parser: argparse.ArgumentParser) -> None:
    """Give `parser` the flags of the options that only a lab's sweep has."""
    parser.add_argument("--strides", metavar="LIST", help="in 8-byte words, such as 1,2,8,64")
    parser.add_argument(
        "--together", action="store_true", default=None, help="run the pairs at once, not in turn"
    )


def options_from(args: argparse.Namespace) -> dict[str, Any]:
    """Turn the flags that were given into keyword arguments for `Lab.bandwidth`."""
    return {name: value for name in _DEFAULTS if (value := getattr(args, name, None)) is not None}
