"""The sizes that a function declares for its arrays, as in `double a[n][m]`. DWARF has none."""

from __future__ import annotations

import ast
import functools
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from pgaslab.dwarf import Function, source

#: What follows a parameter's name. In `(*a)[m]` the number of rows is left open.
_BRACKETS = r"\b{}\s*(\))?((?:\s*\[[^][]*\])+)"
_QUALIFIERS = re.compile(r"\b(static|const|volatile|_*restrict_*)\b|(?<=\d)[uUlL]+\b")
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda a, b: abs(a) // abs(b) * (-1 if a * b < 0 else 1),
    ast.LShift: lambda a, b: a << min(b, 64),
}


def declared(functions: Mapping[str, Function], text: str) -> dict[str, Function]:
    """Give functions the `extents` that their definitions have in some preprocessed `text`."""
    lists, found = source.parameter_lists(text, functions), dict(functions)
    for name, parameters in lists.items():
        extents = {}
        for parameter, _ in functions[name].parameters:
            if parameter and (after := re.search(_BRACKETS.format(parameter), parameters)):
                sizes = [" ".join(each.split()) for each in re.findall(r"\[([^]]*)\]", after[2])]
                extents[parameter] = ("", *sizes) if after[1] else tuple(sizes)
        found[name] = replace(functions[name], extents=extents)
    return found


def value(extent: str, integers: Mapping[str, int]) -> int | None:
    """Work out an extent from a call's arguments, if it is plain arithmetic on them."""

    def of(node: ast.expr) -> int:
        match node:
            case ast.Constant(int() as number):
                return number
            case ast.Name(name):
                return integers[name]
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](of(left), of(right))
        raise KeyError(node)

    try:
        return of(_parsed(extent))
    except (SyntaxError, KeyError, ValueError, ZeroDivisionError):
        return None


@functools.cache
def _parsed(extent: str) -> ast.expr:
    return ast.parse(_QUALIFIERS.sub("", extent).strip() or "None", mode="eval").body
