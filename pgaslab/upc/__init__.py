"""UPC in Python: shared arrays with affinity, and UPC's library under its names less `upc_`.

    A = upc.shared(100, "f8", block=5)            # every thread makes this call
    for i in upc.forall(range(100), affinity=A):  # each takes the elements that it has
        A[i] = upc.MYTHREAD
    upc.barrier()                                 # now any thread may read any part

Allocate      shared, load, all_alloc, global_alloc, alloc
Locate        A.owner, A.local, A.ptr, threadof, phaseof
Compute       A + B, A.sum(), A @ B, np.sort(A), A.redistribute, A.with_halo
Copy          A[a:b], memget, memput, memcpy, and their _nb and _nbi forms
Synchronise   barrier, notify, wait, fence; all_lock_alloc, lock, unlock; atomic_relaxed
Combine       all_reduce, all_prefix_reduce, all_broadcast, all_scatter, all_gather, all_exchange
Route         all_send, HashMap; np.add.at, np.take and np.put on a shared array

`MYTHREAD` and `THREADS` are the calling thread's number and the number of threads. A thread is a
PE. Every thread must call a routine whose name begins with `all_`, and make an operation on a
whole array.

May import `runtime` and the layers below it.
"""

# Every name here that has no underscore is public.
# ruff: noqa: F401, I001
# fmt: off
from pgaslab import core as _core
from pgaslab.core import (
    upc_barrier as barrier, upc_notify as notify, upc_wait as wait, upc_fence as fence,
)
from pgaslab.upc import _irregular
from pgaslab.upc import _whole
from pgaslab.upc._allocation import (
    shared, load, alloc, local_alloc, global_alloc, all_alloc, free, all_free,
    all_lock_alloc, global_lock_alloc, lock, lock_attempt, unlock, lock_free, all_lock_free,
)
from pgaslab.upc._arrays import SharedArray
from pgaslab.upc._atomics import (
    AtomicDomain, all_atomicdomain_alloc, all_atomicdomain_free,
    atomic_relaxed, atomic_strict, atomic_isfast,
)
from pgaslab.upc._cache import cache, cache_stats
from pgaslab.upc._collectives import (
    Sync as _Sync,
    all_broadcast, all_scatter, all_gather, all_gather_all, all_exchange, all_permute,
)
from pgaslab.upc._copies import (
    memget, memput, memcpy, memset,
    memget_nb, memput_nb, memcpy_nb, memset_nb, sync, sync_attempt, Handle, COMPLETE_HANDLE,
    memget_nbi, memput_nbi, memcpy_nbi, memset_nbi, synci, synci_attempt,
)
from pgaslab.upc._file_transfers import (
    all_fread_local, all_fwrite_local, all_fread_shared, all_fwrite_shared,
)
from pgaslab.upc._files import (
    Mode as _Mode,
    File, all_fopen, all_fclose, all_fsync, all_fget_size, all_fset_size, all_fpreallocate,
    all_fseek, SEEK_SET, SEEK_CUR, SEEK_END,
    all_fcntl, GET_FN, GET_FL, GET_FP, GET_CA_SEMANTICS,
    SET_COMMON_FP, SET_INDIVIDUAL_FP, SET_WEAK_CA_SEMANTICS, SET_STRONG_CA_SEMANTICS,
)
from pgaslab.upc._forall import forall
from pgaslab.upc._hash_map import HashMap
from pgaslab.upc._operators import Operator as _Operator
from pgaslab.upc._pointers import Pointer, NULL, Lock
from pgaslab.upc._queries import (
    threadof, phaseof, addrfield, resetphase, cast,
    blocksizeof, elemsizeof, localsizeof, affinitysize,
    ticks_now, ticks_to_ns, TICK_MIN, TICK_MAX, global_exit,
)
from pgaslab.upc._reductions import all_reduce, all_prefix_reduce
from pgaslab.upc._sending import all_send
from pgaslab.upc._stored import POINTER

(
    ADD, MULT, AND, OR, XOR, LOGAND, LOGOR, MIN, MAX, FUNC, NONCOMM_FUNC,
    GET, SET, CSWAP, SUB, INC, DEC,
) = _Operator
IN_NOSYNC, IN_MYSYNC, IN_ALLSYNC, OUT_NOSYNC, OUT_MYSYNC, OUT_ALLSYNC = _Sync
(
    RDONLY, WRONLY, RDWR, INDIVIDUAL_FP, COMMON_FP,
    APPEND, CREATE, EXCL, TRUNC, STRONG_CA, DELETE_ON_CLOSE,
) = _Mode
# fmt: on

MYTHREAD: int
THREADS: int

__all__ = ["MYTHREAD", "THREADS", *(name for name in dir() if not name.startswith("_"))]


def __getattr__(name: str) -> int:
    # Not at import: a process may import this before it becomes a PE.
    if name not in ("MYTHREAD", "THREADS"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals().update(MYTHREAD=_core.my_pe(), THREADS=_core.n_pes())
    number: int = globals()[name]
    return number
