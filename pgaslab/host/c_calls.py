"""The calls that PEs wait in, as a C program has them."""

from __future__ import annotations

import re

import numpy as np

from pgaslab.dwarf import source
from pgaslab.dwarf.elements import member, subscripts
from pgaslab.records import Op, Operator
from pgaslab.telemetry.tables import Call, Place, Variable

#: What the names of an operation's routines match, where that is not just its own name.
_PATTERNS = {
    Op.BARRIER_ALL: "barrier|init|start_pes",
    Op.SYNC_ALL: "sync|barrier",
    Op.SYNC: "sync|barrier",
    Op.WAIT_UNTIL: "wait",
    Op.REDUCE: "reduce|to_all",
    Op.ALLOC: "alloc|align",
    Op.FREE: "free|realloc",
}


def is_finalize(call: Call | None) -> bool:
    return call is not None and call.op == Op.BARRIER_ALL and bool(call.digest)


def routine(call: Call, place: Place) -> str:
    """Name the routine as its line does. A macro may hide it, and then the usual name must do."""
    if is_finalize(call):
        return "shmem_finalize"
    op = Op(call.op)
    usual = "malloc" if op is Op.ALLOC else op.name.lower()
    if op is Op.REDUCE:
        usual = f"{Operator(call.reduction).name.lower()}_reduce"
    pattern = _PATTERNS.get(op, usual)
    found = {name for name in source.routines(place.file, place.line) if re.search(pattern, name)}
    return found.pop() if len(found) == 1 else f"shmem_{usual}"


def index(array: Variable, offset: int, count: int) -> str:
    """Give "[1][2..5]" or "[3].flag" for `count` words, `offset` bytes into a variable."""
    first = np.unravel_index(offset // array.dtype.itemsize, array.shape) if array.shape else ()
    indices = [str(k) for k in first]
    if count > 1 and indices and not array.dtype.names:
        indices[-1] += f":{int(first[-1]) + count}"
    return subscripts(indices) + member(array.dtype, np.array([offset]))
