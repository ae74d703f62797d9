"""OpenSHMEM 1.6 on NumPy arrays, under shmem4py's names and signatures.

    x = shmem.zeros(8, "i8")         # every PE makes this call, and has a copy
    shmem.put(x[2:4], [7, 8], pe=1)  # write into PE 1's copy
    shmem.barrier_all()              # now PE 1 may read it

Allocate      zeros, ones, empty, full, array, free
Move          put, get, p, g, put_nbi, get_nbi, iput, iget, put_signal
Complete      quiet, fence, barrier_all
Wait          wait_until, test, signal_wait_until
Update        atomic_add, atomic_fetch_add, atomic_compare_swap, ...; new_lock, set_lock, clear_lock
Combine       broadcast, sum_reduce, max_reduce, ..., collect, fcollect, alltoall
              allreduce, bcast, allgather, which take private values and return the result

A remote place is named by a slice of the caller's own copy: `x[3:4]`, since `x[3]` is only a
number. `size` counts elements. `team` is by default `TEAM_WORLD`, and all its PEs must make the
call. `ctx` is by default `CTX_DEFAULT`. A program that nothing launched is a job of one PE.

May import `runtime` and the layers below it.
"""

# Every name that is imported here is public. They are grouped as in the standard.
# ruff: noqa: F401, I001
# fmt: off
from pgaslab.core import (
    # Queries and tuning
    my_pe, n_pes, pe_accessible, addr_accessible, ptr, pcontrol, copy_routines, set_copy_routine,
    # Transfers
    put, get, p, g, put_nbi, get_nbi, iput, iget, ibput, ibget, fence, quiet,
    # Atomics
    atomic_set, atomic_inc, atomic_add, atomic_and, atomic_or, atomic_xor, atomic_op,
    atomic_fetch, atomic_swap, atomic_compare_swap, atomic_fetch_inc, atomic_fetch_add,
    atomic_fetch_and, atomic_fetch_or, atomic_fetch_xor, atomic_fetch_op,
    atomic_fetch_nbi, atomic_swap_nbi, atomic_compare_swap_nbi, atomic_fetch_inc_nbi,
    atomic_fetch_add_nbi, atomic_fetch_and_nbi, atomic_fetch_or_nbi, atomic_fetch_xor_nbi,
    atomic_fetch_op_nbi,
    # Signals
    put_signal, put_signal_nbi, signal_set, signal_add, signal_fetch, signal_wait_until,
    # Waits
    wait_until, wait_until_all, wait_until_any, wait_until_some,
    wait_until_all_vector, wait_until_any_vector, wait_until_some_vector,
    test, test_all, test_any, test_some, test_all_vector, test_any_vector, test_some_vector,
    # Locks
    set_lock, test_lock, clear_lock,
    # Collectives
    barrier_all, sync_all, sync, broadcast, collect, fcollect, alltoall, alltoalls,
    reduce, and_reduce, or_reduce, xor_reduce, max_reduce, min_reduce, sum_reduce, prod_reduce,
    sum_inscan, sum_exscan,
)
from pgaslab.shmem._constants import (
    MAJOR_VERSION, MINOR_VERSION, VENDOR_STRING,
    THREAD, THREAD_SINGLE, THREAD_FUNNELED, THREAD_SERIALIZED, THREAD_MULTIPLE,
    CTX, CTX_PRIVATE, CTX_SERIALIZED, CTX_NOSTORE, CTX_SESSION_BATCH,
    MALLOC, MALLOC_ATOMICS_REMOTE, MALLOC_SIGNAL_REMOTE,
    SIGNAL, SIGNAL_SET, SIGNAL_ADD,
    CMP, CMP_EQ, CMP_NE, CMP_GT, CMP_LE, CMP_LT, CMP_GE,
    AMO, AMO_SET, AMO_INC, AMO_ADD, AMO_AND, AMO_OR, AMO_XOR,
    OP, OP_AND, OP_OR, OP_XOR, OP_MAX, OP_MIN, OP_SUM, OP_PROD,
)
from pgaslab.shmem._locks import Lock, new_lock, del_lock
from pgaslab.shmem._memory import (
    empty, zeros, ones, full, array, new_array, del_array, new_signal, del_signal,
    alloc, fromalloc, realloc, free,
)
from pgaslab.shmem._setup import (
    init, init_thread, finalize, global_exit, rc,
    query_initialized, query_thread, info_get_name, info_get_version,
)
from pgaslab.shmem._teams import (
    Team, TEAM_WORLD, TEAM_SHARED, TEAM_INVALID, team_ptr,
    Ctx, CTX_DEFAULT, CTX_INVALID, pe_quiet,
)
from pgaslab.shmem._untyped import (
    putmem, put8, put16, put32, put64, put128,
    getmem, get8, get16, get32, get64, get128,
    putmem_nbi, put8_nbi, put16_nbi, put32_nbi, put64_nbi, put128_nbi,
    getmem_nbi, get8_nbi, get16_nbi, get32_nbi, get64_nbi, get128_nbi,
    iput8, iput16, iput32, iput64, iput128, ibput8, ibput16, ibput32, ibput64, ibput128,
    iget8, iget16, iget32, iget64, iget128, ibget8, ibget16, ibget32, ibget64, ibget128,
)
from pgaslab.shmem._values import allreduce, bcast, allgather
# fmt: on

__all__ = [name for name in dir() if not name.startswith("_")]
