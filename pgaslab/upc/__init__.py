"""UPC in Python: shared arrays with affinity, and UPC's library under its names less `upc_`.

    A = upc.shared(100, "f8", block=5)            # every thread makes this call
    for i in upc.forall(range(100), affinity=A):  # each takes the elements that it has
        A[i] = upc.MYTHREAD
    upc.barrier()                                 # now any thread may read any part

Allocate      shared, load, all_alloc, global_alloc, alloc
Locate        A.owner, A.local, A.ptr, threadof, phaseof
Copy          A[a:b], memget, memput, memcpy, and their _nb and _nbi forms
Synchronise   barrier, notify, wait, fence; all_lock_alloc, lock, unlock; atomic_relaxed
Combine       all_reduce, all_prefix_reduce, all_broadcast, all_scatter, all_gather, all_exchange

`MYTHREAD` and `THREADS` are the calling thread's number and the number of threads. A thread is a
PE. Every thread must call a routine whose name begins with `all_`.

May import `runtime` and the layers below it.
"""

from __future__ import annotations

from typing import NoReturn

from pgaslab import core as _core
from pgaslab import runtime as _runtime
from pgaslab.core import refusals as _refusals
from pgaslab.core import upc_barrier as barrier
from pgaslab.core import upc_fence as fence
from pgaslab.core import upc_notify as notify
from pgaslab.core import upc_wait as wait
from pgaslab.upc._allocation import (
    all_alloc,
    all_free,
    all_lock_alloc,
    all_lock_free,
    alloc,
    free,
    global_alloc,
    global_lock_alloc,
    load,
    local_alloc,
    lock,
    lock_attempt,
    lock_free,
    shared,
    unlock,
)
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._atomics import (
    AtomicDomain,
    all_atomicdomain_alloc,
    all_atomicdomain_free,
    atomic_isfast,
    atomic_relaxed,
    atomic_strict,
)
from pgaslab.upc._cache import cache, cache_stats
from pgaslab.upc._collectives import Sync as _Sync
from pgaslab.upc._collectives import (
    all_broadcast,
    all_exchange,
    all_gather,
    all_gather_all,
    all_permute,
    all_scatter,
)
from pgaslab.upc._copies import (
    COMPLETE_HANDLE,
    Handle,
    memcpy,
    memcpy_nb,
    memcpy_nbi,
    memget,
    memget_nb,
    memget_nbi,
    memput,
    memput_nb,
    memput_nbi,
    memset,
    memset_nb,
    memset_nbi,
    sync,
    sync_attempt,
    synci,
    synci_attempt,
)
from pgaslab.upc._file_transfers import (
    all_fread_local,
    all_fread_shared,
    all_fwrite_local,
    all_fwrite_shared,
)
from pgaslab.upc._files import (
    GET_CA_SEMANTICS,
    GET_FL,
    GET_FN,
    GET_FP,
    SEEK_CUR,
    SEEK_END,
    SEEK_SET,
    SET_COMMON_FP,
    SET_INDIVIDUAL_FP,
    SET_STRONG_CA_SEMANTICS,
    SET_WEAK_CA_SEMANTICS,
    File,
    all_fclose,
    all_fcntl,
    all_fget_size,
    all_fopen,
    all_fpreallocate,
    all_fseek,
    all_fset_size,
    all_fsync,
)
from pgaslab.upc._files import Mode as _Mode
from pgaslab.upc._forall import forall
from pgaslab.upc._operators import Operator as _Operator
from pgaslab.upc._pointers import NULL, Lock, Pointer
from pgaslab.upc._queries import (
    TICK_MAX,
    TICK_MIN,
    addrfield,
    affinitysize,
    blocksizeof,
    cast,
    elemsizeof,
    localsizeof,
    phaseof,
    resetphase,
    threadof,
    ticks_now,
    ticks_to_ns,
)
from pgaslab.upc._reductions import all_prefix_reduce, all_reduce
from pgaslab.upc._stored import POINTER

__all__ = [  # noqa: RUF022
    # Threads and time
    "MYTHREAD", "THREADS", "global_exit", "ticks_now", "ticks_to_ns", "TICK_MIN", "TICK_MAX",
    # Shared arrays
    "SharedArray", "shared", "load", "forall", "cache", "cache_stats",
    # Pointers and allocation
    "Pointer", "POINTER", "NULL", "threadof", "phaseof", "addrfield", "resetphase", "cast",
    "blocksizeof", "elemsizeof", "localsizeof", "affinitysize", "alloc", "local_alloc",
    "global_alloc", "all_alloc", "free", "all_free",
    # Synchronisation
    "barrier", "notify", "wait", "fence", "Lock", "all_lock_alloc", "global_lock_alloc", "lock",
    "lock_attempt", "unlock", "lock_free", "all_lock_free",
    # Copies
    "memcpy", "memcpy_nb", "memcpy_nbi", "memget", "memget_nb", "memget_nbi", "memput", "memput_nb",
    "memput_nbi", "memset", "memset_nb", "memset_nbi", "sync", "sync_attempt", "synci",
    "synci_attempt", "Handle", "COMPLETE_HANDLE",
    # Atomics
    "AtomicDomain", "all_atomicdomain_alloc", "all_atomicdomain_free", "atomic_isfast",
    "atomic_relaxed", "atomic_strict",
    # Operators
    "ADD", "SUB", "MULT", "INC", "DEC", "MIN", "MAX", "AND", "OR", "XOR", "LOGAND", "LOGOR", "GET",
    "SET", "CSWAP", "FUNC", "NONCOMM_FUNC",
    # Collectives
    "all_broadcast", "all_scatter", "all_gather", "all_gather_all", "all_exchange", "all_permute",
    "all_reduce", "all_prefix_reduce", "IN_ALLSYNC", "IN_MYSYNC", "IN_NOSYNC", "OUT_ALLSYNC",
    "OUT_MYSYNC", "OUT_NOSYNC",
    # Files
    "File", "all_fclose", "all_fcntl", "all_fget_size", "all_fopen", "all_fpreallocate",
    "all_fread_local", "all_fread_shared", "all_fseek", "all_fset_size", "all_fsync",
    "all_fwrite_local", "all_fwrite_shared", "APPEND", "COMMON_FP", "CREATE", "DELETE_ON_CLOSE",
    "EXCL", "GET_CA_SEMANTICS", "GET_FL", "GET_FN", "GET_FP", "INDIVIDUAL_FP", "RDONLY", "RDWR",
    "SEEK_CUR", "SEEK_END", "SEEK_SET", "SET_COMMON_FP", "SET_INDIVIDUAL_FP",
    "SET_STRONG_CA_SEMANTICS", "SET_WEAK_CA_SEMANTICS", "STRONG_CA", "TRUNC", "WRONLY",
]  # fmt: skip

ADD = _Operator.ADD
MULT = _Operator.MULT
AND = _Operator.AND
OR = _Operator.OR
XOR = _Operator.XOR
LOGAND = _Operator.LOGAND
LOGOR = _Operator.LOGOR
MIN = _Operator.MIN
MAX = _Operator.MAX
FUNC = _Operator.FUNC
NONCOMM_FUNC = _Operator.NONCOMM_FUNC
GET = _Operator.GET
SET = _Operator.SET
CSWAP = _Operator.CSWAP
SUB = _Operator.SUB
INC = _Operator.INC
DEC = _Operator.DEC

IN_NOSYNC = _Sync.IN_NOSYNC
IN_MYSYNC = _Sync.IN_MYSYNC
IN_ALLSYNC = _Sync.IN_ALLSYNC
OUT_NOSYNC = _Sync.OUT_NOSYNC
OUT_MYSYNC = _Sync.OUT_MYSYNC
OUT_ALLSYNC = _Sync.OUT_ALLSYNC

RDONLY = _Mode.RDONLY
WRONLY = _Mode.WRONLY
RDWR = _Mode.RDWR
INDIVIDUAL_FP = _Mode.INDIVIDUAL_FP
COMMON_FP = _Mode.COMMON_FP
APPEND = _Mode.APPEND
CREATE = _Mode.CREATE
EXCL = _Mode.EXCL
TRUNC = _Mode.TRUNC
STRONG_CA = _Mode.STRONG_CA
DELETE_ON_CLOSE = _Mode.DELETE_ON_CLOSE

MYTHREAD: int
THREADS: int


def global_exit(status: int = 0) -> NoReturn:
    """End the program on every thread, with this exit status."""
    ending = _runtime.GlobalExit(_refusals.integer(status, "status", -(2**31), 2**31 - 1))
    ending.routine = "upc.global_exit"
    raise ending


def __getattr__(name: str) -> int:
    # Not at import: a process may import this before it becomes a PE.
    if name not in ("MYTHREAD", "THREADS"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals().update(MYTHREAD=_core.my_pe(), THREADS=_core.n_pes())
    number: int = globals()[name]
    return number
