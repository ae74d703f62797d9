"""What each recorded operation is, and which constructs of the languages record it."""

from __future__ import annotations

from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.records import Op

FACTORS = ("execution", "overhead", "bulk", "small", "sync", "local", "cache", "io")


class Kind(Enum):
    WORK = auto()
    TRANSFER = auto()
    ATOMIC = auto()
    #: Part of a collective, whose own time includes it.
    STEP = auto()
    NOTIFY = auto()
    WAIT = auto()
    BARRIER = auto()
    COLLECTIVE = auto()
    #: A collective that does the runtime's own bookkeeping.
    BOOKKEEPING = auto()
    #: Bookkeeping that one PE does alone.
    MEMORY = auto()
    LOCAL = auto()
    CACHE = auto()
    IO = auto()


#: For each kind: the factor of its calls, and the manual's words for that.
FACTOR_OF = {
    Kind.WORK: ("execution", "execution"),
    Kind.TRANSFER: ("bulk", "bulk or small; local on the PE's own memory"),
    Kind.ATOMIC: ("small", "small; local on the PE's own memory"),
    Kind.STEP: ("sync", "sync (count and bytes)"),
    Kind.NOTIFY: ("sync", "sync (notify)"),
    Kind.WAIT: ("sync", "sync (wait)"),
    Kind.BARRIER: ("sync", "sync (notify and wait)"),
    Kind.COLLECTIVE: ("sync", "sync (wait), with the bytes received"),
    Kind.BOOKKEEPING: ("overhead", "overhead"),
    Kind.MEMORY: ("overhead", "overhead"),
    Kind.LOCAL: ("local", "local"),
    Kind.CACHE: ("cache", "cache"),
    Kind.IO: ("io", "io"),
}

#: For each operation: its kind, and the constructs that record it.
CONSTRUCTS: dict[Op, tuple[Kind, str]] = {
    Op.SAMPLE: (Kind.WORK, "any other code"),
    Op.REGION: (Kind.WORK, "`pgaslab.region`"),
    Op.PUT: (
        Kind.TRANSFER,
        "`put`, `p`, `iput`, `ibput`, `putmem`, `put_signal`; `A[i] = v`, `upc.mem*`",
    ),
    Op.GET: (Kind.TRANSFER, "`get`, `g`, `iget`, `ibget`, `getmem`; `A[i]`, `p[i]`, `upc.mem*`"),
    Op.PUT_NBI: (Kind.TRANSFER, "`put_nbi`, `putmem_nbi`, `put_signal_nbi`"),
    Op.GET_NBI: (Kind.TRANSFER, "`get_nbi`, `getmem_nbi`"),
    Op.ATOMIC_FETCH: (Kind.ATOMIC, "`atomic_fetch`"),
    Op.ATOMIC_SET: (Kind.ATOMIC, "`atomic_set`"),
    Op.ATOMIC_SWAP: (Kind.ATOMIC, "`atomic_swap`"),
    Op.ATOMIC_COMPARE_SWAP: (Kind.ATOMIC, "`atomic_compare_swap`"),
    Op.ATOMIC_MASKED_SWAP: (Kind.ATOMIC, "the legacy `mswap` routines"),
    Op.ATOMIC_ADD: (Kind.ATOMIC, "`atomic_add`, `atomic_inc`"),
    Op.ATOMIC_AND: (Kind.ATOMIC, "`atomic_and`"),
    Op.ATOMIC_OR: (Kind.ATOMIC, "`atomic_or`"),
    Op.ATOMIC_XOR: (Kind.ATOMIC, "`atomic_xor`"),
    Op.ATOMIC_FETCH_ADD: (Kind.ATOMIC, "`atomic_fetch_add`, `atomic_fetch_inc`"),
    Op.ATOMIC_FETCH_AND: (Kind.ATOMIC, "`atomic_fetch_and`"),
    Op.ATOMIC_FETCH_OR: (Kind.ATOMIC, "`atomic_fetch_or`"),
    Op.ATOMIC_FETCH_XOR: (Kind.ATOMIC, "`atomic_fetch_xor`"),
    Op.SIGNAL_SET: (Kind.ATOMIC, "`signal_set`, `put_signal`"),
    Op.SIGNAL_ADD: (Kind.ATOMIC, "`signal_add`, `put_signal`"),
    Op.STEP_GET: (Kind.STEP, "a collective with `algorithm=`"),
    Op.STEP_SIGNAL: (Kind.STEP, "a barrier or collective with `algorithm=`"),
    Op.FENCE: (Kind.NOTIFY, "`fence`"),
    Op.QUIET: (Kind.WAIT, "`quiet`, `pe_quiet`; `upc.fence`"),
    Op.WAIT_UNTIL: (Kind.WAIT, "`wait_until`, `wait_until_*`, `signal_wait_until`"),
    Op.TEST: (Kind.WAIT, "`test`, `test_*`"),
    Op.SET_LOCK: (Kind.WAIT, "`set_lock`"),
    Op.TEST_LOCK: (Kind.WAIT, "`test_lock`"),
    Op.CLEAR_LOCK: (Kind.NOTIFY, "`clear_lock`"),
    Op.BARRIER_ALL: (Kind.BARRIER, "`barrier_all`"),
    Op.SYNC_ALL: (Kind.BARRIER, "`sync_all`"),
    Op.SYNC: (Kind.BARRIER, "`sync` on a team"),
    Op.BROADCAST: (Kind.COLLECTIVE, "`broadcast`"),
    Op.COLLECT: (Kind.COLLECTIVE, "`collect`"),
    Op.FCOLLECT: (Kind.COLLECTIVE, "`fcollect`"),
    Op.ALLTOALL: (Kind.COLLECTIVE, "`alltoall`, `alltoalls`"),
    Op.REDUCE: (Kind.COLLECTIVE, "`reduce`, `*_reduce`"),
    Op.SUM_INSCAN: (Kind.COLLECTIVE, "`sum_inscan`"),
    Op.SUM_EXSCAN: (Kind.COLLECTIVE, "`sum_exscan`"),
    Op.ALLREDUCE: (Kind.COLLECTIVE, "`allreduce`"),
    Op.BCAST: (Kind.COLLECTIVE, "`bcast`"),
    Op.ALLGATHER: (Kind.COLLECTIVE, "`allgather`"),
    Op.ALLOC: (
        Kind.BOOKKEEPING,
        "`zeros`, `empty`, `array`, `new_lock` and the like; `upc.shared`",
    ),
    Op.FREE: (Kind.BOOKKEEPING, "`free`"),
    Op.TEAM_SPLIT: (Kind.BOOKKEEPING, "`Team.split_strided`, `Team.split_2d`"),
    Op.TEAM_DESTROY: (Kind.BOOKKEEPING, "`Team.destroy`"),
    Op.LOCAL_PUT: (Kind.LOCAL, "`A[i] = v` and `upc.memput` on the thread's own elements"),
    Op.LOCAL_GET: (Kind.LOCAL, "`A[i]` and `upc.memget` on the thread's own elements"),
    Op.CACHE_HIT: (Kind.CACHE, "`A[i]`, found in the software cache"),
    Op.CACHE_MISS: (Kind.CACHE, "`A[i]`, fetching a line for the software cache"),
    Op.UPC_NOTIFY: (Kind.NOTIFY, "`upc.notify`"),
    Op.UPC_WAIT: (Kind.WAIT, "`upc.wait`"),
    Op.UPC_BARRIER: (Kind.BARRIER, "`upc.barrier`"),
    Op.UPC_LOCK: (Kind.WAIT, "`upc.lock`"),
    Op.UPC_LOCK_ATTEMPT: (Kind.WAIT, "`upc.lock_attempt`"),
    Op.UPC_UNLOCK: (Kind.NOTIFY, "`upc.unlock`"),
    Op.UPC_ALLOC: (Kind.MEMORY, "`upc.alloc`, `upc.local_alloc`, `upc.global_alloc`"),
    Op.UPC_FREE: (Kind.MEMORY, "`upc.free`"),
    Op.UPC_ALL_ALLOC: (Kind.BOOKKEEPING, "`upc.all_alloc`, `upc.all_lock_alloc`"),
    Op.UPC_ALL_FREE: (Kind.BOOKKEEPING, "`upc.all_free`, `upc.all_lock_free`"),
    Op.UPC_ALL_BROADCAST: (Kind.COLLECTIVE, "`upc.all_broadcast`"),
    Op.UPC_ALL_SCATTER: (Kind.COLLECTIVE, "`upc.all_scatter`"),
    Op.UPC_ALL_GATHER: (Kind.COLLECTIVE, "`upc.all_gather`"),
    Op.UPC_ALL_GATHER_ALL: (Kind.COLLECTIVE, "`upc.all_gather_all`"),
    Op.UPC_ALL_EXCHANGE: (Kind.COLLECTIVE, "`upc.all_exchange`"),
    Op.UPC_ALL_PERMUTE: (Kind.COLLECTIVE, "`upc.all_permute`"),
    Op.UPC_ALL_SEND: (Kind.COLLECTIVE, "`upc.all_send`"),
    Op.UPC_AT: (Kind.COLLECTIVE, "`np.add.at` and its kin"),
    Op.UPC_TAKE: (Kind.COLLECTIVE, "`np.take`"),
    Op.UPC_PUT: (Kind.COLLECTIVE, "`np.put`"),
    Op.UPC_HASH_MAP: (Kind.COLLECTIVE, "`upc.HashMap` and its methods"),
    Op.UPC_ALL_REDUCE: (Kind.COLLECTIVE, "`upc.all_reduce`"),
    Op.UPC_ALL_PREFIX_REDUCE: (Kind.COLLECTIVE, "`upc.all_prefix_reduce`"),
    Op.UPC_READ: (Kind.IO, "`upc.load` and a file's reads"),
    Op.UPC_WRITE: (Kind.IO, "`A.save` and a file's writes"),
    Op.UPC_FILE: (Kind.IO, "opening, seeking, syncing and closing a file"),
    Op.ARRAY_ELEMENTWISE: (Kind.COLLECTIVE, "`A + B`, any ufunc, `np.where`"),
    Op.ARRAY_REDUCE: (Kind.COLLECTIVE, "`A.sum()` and the like"),
    Op.ARRAY_ACCUMULATE: (Kind.COLLECTIVE, "`A.cumsum()` and the like"),
    Op.ARRAY_SORT: (Kind.COLLECTIVE, "`np.sort(A)`"),
    Op.ARRAY_MATMUL: (Kind.COLLECTIVE, "`A @ B`, `np.dot`"),
    Op.ARRAY_COPY: (Kind.COLLECTIVE, "`C[:] = A`, `A.T`, `A.redistribute` and the like"),
    Op.ARRAY_HALO: (Kind.COLLECTIVE, "`A.with_halo`"),
    Op.ARRAY_STEP: (
        Kind.COLLECTIVE,
        "the transfers and later waits of those seven, and of the irregular operations",
    ),
    Op.PRIVATE_COPY: (Kind.MEMORY, "any other NumPy function of a whole shared array"),
    Op.START: (Kind.BOOKKEEPING, "the run's start"),
    Op.END: (Kind.BARRIER, "the run's end"),
}

KINDS = {op: kind for op, (kind, _) in CONSTRUCTS.items()}
#: Each operation's name in tables and files, by its number.
NAMES = np.array([op.name.lower() for op in Op], object)


def is_op(ops: NDArray[Any], *wanted: Op) -> NDArray[np.bool_]:
    """Tell which of a column of operations are among `wanted`."""
    table = np.zeros(len(Op), bool)
    table[list(wanted)] = True
    return np.asarray(table[ops])


def is_kind(ops: NDArray[Any], *kinds: Kind) -> NDArray[np.bool_]:
    """Tell which of a column of operations are of one of `kinds`."""
    return is_op(ops, *(op for op, kind in KINDS.items() if kind in kinds))


def markdown() -> str:
    """Give the manual's table: for each factor, its operations and the constructs behind them."""
    entries: dict[str, list[str]] = {}
    for op, (kind, constructs) in CONSTRUCTS.items():
        name = "work" if kind is Kind.WORK else NAMES[op]
        namesake = constructs.replace("upc.", "upc_") == f"`{name}`"
        entry = f"`{name}`" if namesake else f"`{name}` ({constructs})"
        entries.setdefault(FACTOR_OF[kind][1], []).append(entry)
    rows = [f"| {factor} | {', '.join(each)} |" for factor, each in entries.items()]
    return "\n".join(["| Factor | Operations |", "|---|---|", *rows])
