"""The notation of litmus programs, and the classic ones."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Literal, NamedTuple

#: Short name: long name, the PEs' programs, and the outcome that the test asks about.
CLASSICS = {
    "SB": ("store buffering", ("x = 1; r0 = y", "y = 1; r1 = x"), "r0=0 r1=0"),
    "MP": ("message passing", ("data = 1; flag = 1", "r0 = flag; r1 = data"), "r0=1 r1=0"),
    "LB": ("load buffering", ("r0 = x; y = 1", "r1 = y; x = 1"), "r0=1 r1=1"),
    "WRC": (
        "write-to-read causality",
        ("x = 1", "r0 = x; y = 1", "r1 = y; r2 = x"),
        "r0=1 r1=1 r2=0",
    ),
    "IRIW": (
        "independent reads of independent writes",
        ("x = 1", "y = 1", "r0 = x; r1 = y", "r2 = y; r3 = x"),
        "r0=1 r1=0 r2=1 r3=0",
    ),
    "2+2W": ("two plus two writes", ("x = 1; y = 2", "y = 1; x = 2"), "x=1 y=1"),
    "CoRR": ("coherence of two reads", ("x = 1", "r0 = x; r1 = x"), "r0=1 r1=0"),
}
FORMS = "Write `x = 1` or `x = r0` (stores), `r0 = x` (a load), `fence` or `store_fence`."
MOST_PES, MOST_INSTRUCTIONS = 8, 64

_NAME, _NUMBER = r"[A-Za-z_]\w*", r"-?\d{1,18}"
_ASSIGNMENT = re.compile(rf"({_NAME})\s*=\s*({_NAME}|{_NUMBER})", re.ASCII)
_EQUATION = re.compile(rf"[\s,&]*(?:and\s+)?({_NAME})\s*==?\s*({_NUMBER})\b", re.ASCII)


class Instruction(NamedTuple):
    """A load's `operand` is its register. A store's is a number, or the register to store."""

    kind: Literal["load", "store", "fence", "store_fence"]
    variable: str = ""
    operand: int | str = 0

    def __str__(self) -> str:
        if self.kind == "load":
            return f"{self.operand} = {self.variable}"
        return f"{self.variable} = {self.operand}" if self.kind == "store" else self.kind


#: The instructions of each PE.
Code = tuple[tuple[Instruction, ...], ...]


def classic(name: str) -> str:
    """Give the key in `CLASSICS` for a short or long name."""

    def plain(text: str) -> str:
        return re.sub(r"[\s_-]", "", text.lower())

    keys = {plain(each): key for key, (long, *_) in CLASSICS.items() for each in (key, long)}
    if plain(name) in keys:
        return keys[plain(name)]
    hint = "".join(f" Did you mean {keys[k]!r}?" for k in get_close_matches(plain(name), keys, 1))
    raise ValueError(
        f"There is no litmus test called {name!r}.{hint} There are {', '.join(CLASSICS)}. "
        "Or give a program, as in litmus('x = 1; r0 = y', 'y = 1; r1 = x')."
    )


def parse(texts: Sequence[str]) -> Code:
    """Read one text for each PE, or one text with a column for each."""
    lines = [[line.partition("#")[0] for line in text.splitlines()] for text in texts]
    columns = _columns(lines[0]) if len(texts) == 1 else lines
    code = tuple(_instructions(pe, column) for pe, column in enumerate(columns))
    if len(code) > MOST_PES or sum(map(len, code)) > MOST_INSTRUCTIONS:
        raise ValueError(
            f"A litmus program has at most {MOST_PES} PEs and {MOST_INSTRUCTIONS} instructions."
        )
    if not any(each.variable for column in code for each in column):
        raise ValueError(f"The program has no loads or stores. {FORMS}")
    _check_registers(code)
    return code


def _columns(lines: list[str]) -> list[list[str]]:
    rows = [line.split("|") for line in lines if line.strip()]
    for row in rows:
        if len(row) != len(rows[0]):
            raise ValueError(
                f"The row {'|'.join(row).strip()!r} has {len(row) - 1} `|`, and the first has "
                f"{len(rows[0]) - 1}. Keep every `|`, even where a PE has nothing to do."
            )
    if rows and all(re.fullmatch(r"\s*PE ?\d+\s*", cell) for cell in rows[0]):
        del rows[0]
    return [list(column) for column in zip(*rows, strict=True)]


def _is_register(name: str) -> bool:
    return re.fullmatch(r"r\d+", name) is not None


def _instructions(pe: int, lines: list[str]) -> tuple[Instruction, ...]:
    texts = [text.strip() for line in lines for text in line.split(";")]
    return tuple(_instruction(pe, text) for text in texts if text)


def _instruction(pe: int, text: str) -> Instruction:
    if text.removesuffix("()") == "fence":
        return Instruction("fence")
    if text.removesuffix("()") == "store_fence":
        return Instruction("store_fence")
    if (match := _ASSIGNMENT.fullmatch(text)) is None:
        raise ValueError(f"PE {pe}: cannot read {text!r}. {FORMS}")
    left, right = match.groups()
    number = re.fullmatch(_NUMBER, right) is not None
    if _is_register(left):
        if number or _is_register(right):
            raise ValueError(f"PE {pe}: {text!r}: a register takes a variable, as in `{left} = x`.")
        return Instruction("load", right, left)
    if not (number or _is_register(right)):
        raise ValueError(
            f"PE {pe}: {text!r} has two shared variables. A load goes into a register, "
            f"and those are called r0, r1 and so on: write `r0 = {right}`."
        )
    return Instruction("store", left, int(right) if number else right)


def _check_registers(code: Code) -> None:
    owners: dict[int | str, int] = {}
    for pe, column in enumerate(code):
        for each in column:
            if each.kind == "load":
                if each.operand in owners:
                    raise ValueError(
                        f"PE {pe}: `{each}`: {each.operand} is already used by PE "
                        f"{owners[each.operand]}. Give each load a register of its own."
                    )
                owners[each.operand] = pe
            elif isinstance(each.operand, str) and owners.get(each.operand) != pe:
                raise ValueError(
                    f"PE {pe}: `{each}`: this PE has not loaded {each.operand}, "
                    "and registers are private."
                )


def variables(code: Code) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(each.variable for column in code for each in column if each.variable)
    )


def registers(code: Code) -> tuple[str, ...]:
    names = [str(each.operand) for column in code for each in column if each.kind == "load"]
    return tuple(sorted(names, key=lambda name: int(name[1:])))


def users(code: Code, kind: str, variable: str) -> frozenset[int]:
    """The PEs that have a "load" or a "store" of `variable`."""
    return frozenset(
        pe for pe, column in enumerate(code) for each in column if each[:2] == (kind, variable)
    )


def condition(given: object, names: Sequence[str]) -> dict[str, int]:
    """Read "r0=0 r1=0", "r0 == 0 and r1 == 0" or a dict, about some of `names`."""
    if isinstance(given, str):
        pairs = [(name, int(value)) for name, value in _EQUATION.findall(given)]
        if _EQUATION.sub("", given).strip() or not pairs or len(dict(pairs)) < len(pairs):
            raise ValueError(f"Cannot read the outcome {given!r}. Write it like 'r0=0 r1=1'.")
        given = dict(pairs)
    if not isinstance(given, Mapping):
        raise TypeError(f"An outcome is text such as 'r0=0 r1=1', or a dict, not {given!r}.")
    for name, value in given.items():
        if name not in names:
            raise ValueError(f"An outcome has no {name!r}. It has {', '.join(names)}.")
        if not isinstance(value, Integral):
            raise TypeError(f"{name} holds a whole number, not {value!r}.")
    return {name: int(value) for name, value in given.items()}


def spelled(values: Mapping[str, int]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())
