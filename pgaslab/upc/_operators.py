"""UPC's operators, for reductions and atomics. They can be joined with `|`."""

from __future__ import annotations

from enum import Flag, auto
from typing import Any

import numpy as np


class Operator(Flag):
    """An operator. Wherever one is taken, so is its name, as in "add"."""

    ADD = auto()
    MULT = auto()
    AND = auto()
    OR = auto()
    XOR = auto()
    LOGAND = auto()
    LOGOR = auto()
    MIN = auto()
    MAX = auto()
    FUNC = auto()
    NONCOMM_FUNC = auto()
    GET = auto()
    SET = auto()
    CSWAP = auto()
    SUB = auto()
    INC = auto()
    DEC = auto()


BITWISE = Operator.AND | Operator.OR | Operator.XOR
UFUNCS: dict[Operator, np.ufunc] = {
    Operator.ADD: np.add,
    Operator.MULT: np.multiply,
    Operator.AND: np.bitwise_and,
    Operator.OR: np.bitwise_or,
    Operator.XOR: np.bitwise_xor,
    Operator.LOGAND: np.logical_and,
    Operator.LOGOR: np.logical_or,
    Operator.MIN: np.minimum,
    Operator.MAX: np.maximum,
}


def spell(operators: Operator) -> str:
    return ", ".join(str(operator.name) for operator in operators)


def operator_among(op: Any, allowed: Operator, where: str) -> Operator:
    """Read one operator, which must be one of those that are `allowed` `where`."""
    found = Operator.__members__.get(op.upper()) if isinstance(op, str) else op
    if not (isinstance(found, Operator) and len(found) == 1 and found in allowed):
        given = spell(op) if isinstance(op, Operator) else repr(op)
        raise ValueError(f"op must be one of {spell(allowed)} {where}; not {given}")
    return found
