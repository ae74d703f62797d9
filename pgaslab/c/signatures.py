"""How a C function is called from Python: its arguments lie in one record, which a thunk reads."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from pgaslab.dwarf import CType, Function

_NUMBERS = {
    "?": "_Bool",
    "b": "signed char",
    "h": "short",
    "i": "int",
    "l": "long",
    "q": "long long",
    "B": "unsigned char",
    "H": "unsigned short",
    "I": "unsigned",
    "L": "unsigned long",
    "Q": "unsigned long long",
    "e": "_Float16",
    "f": "float",
    "d": "double",
    "g": "long double",
    "F": "float _Complex",
    "D": "double _Complex",
    "G": "long double _Complex",
}


def prototype(function: Function) -> str:
    """Write a function's declaration, as in `void scale(int n, double *x)`."""
    parameters = [
        declare(kind, name, function.extents.get(name, ())) for name, kind in function.parameters
    ]
    parameters += ["..."] if function.variadic else []
    return f"{declare(function.returns, function.name)}({', '.join(parameters) or 'void'})"


def declare(kind: CType, name: str, extents: tuple[str, ...] = ()) -> str:
    if kind.target is not None and extents and extents[0]:
        brackets = "".join(f"[{each}]" for each in extents)
        return f"{kind.target.spelling.partition('[')[0]} {name}{brackets}".replace("* ", "*")
    if kind.target is not None and kind.target.shape:
        element, bracket, rest = kind.target.spelling.partition("[")
        return f"{element} (*{name}){bracket}{rest}"
    return f"{kind.spelling} {name}".replace("* ", "*").strip()


def obstacle(function: Function) -> str:
    """Say why Python cannot call a function, if it cannot."""
    if function.overloaded:
        return "it is overloaded. Give each form a name of its own"
    if function.variadic:
        return "the types of the arguments for `...` are not known. Call it from another C function"
    for kind in (function.returns, *(kind for _, kind in function.parameters)):
        if kind.dtype is not None and (kind.shape or kind.dtype.char not in _NUMBERS):
            return f"a {kind.spelling} cannot be passed by value. Use a pointer to it"
    return ""


def frame(function: Function) -> np.dtype[Any]:
    """Give the record of a call: the result, and then each argument."""
    kinds = [function.returns, *(kind for _, kind in function.parameters)]
    return np.dtype([("", "i4" if kind.dtype is None else kind.dtype) for kind in kinds], True)


def thunk_name(function: Function) -> str:
    return f"pgaslab_call_{function.symbol}"


def offered(functions: Iterable[Function]) -> list[Function]:
    """Leave out C++'s operators and templates, which have no name that Python could use."""
    return [each for each in functions if each.name.isidentifier()]


def thunks(functions: Iterable[Function]) -> str:
    """Write, for each function, one that calls it with the arguments in a `frame`."""
    return "".join(_thunk(each) for each in offered(functions) if not obstacle(each))


def _thunk(function: Function) -> str:
    kinds = [function.returns, *(kind for _, kind in function.parameters)]
    result, *types = ["void" if kind.dtype is None else _NUMBERS[kind.dtype.char] for kind in kinds]
    fields = ["int" if result == "void" else result, *types]
    members = " ".join(f"{kind} f{k};" for k, kind in enumerate(fields))
    arguments = ", ".join(f"frame->f{k}" for k in range(1, len(fields)))
    thunk = thunk_name(function)
    return (
        f'extern {result} to_{thunk}({", ".join(types) or "void"}) __asm__("{function.symbol}");\n'
        f"void {thunk}(void *record) {{\n"
        f"    struct {{ {members} }} *frame = record;\n"
        f"    {'' if result == 'void' else 'frame->f0 = '}to_{thunk}({arguments});\n"
        "}\n"
    )
