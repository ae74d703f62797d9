"""Dealing a sparse matrix's rows out to the threads."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from pgaslab import shmem, upc
from pgaslab.kernels.spread import share


def deal_rows(whole: sparse.csr_array | None) -> tuple[int, sparse.csr_array]:
    """The height of the matrix that thread 0 has, and this thread's block of its rows."""
    height, width, count = shmem.bcast(None if whole is None else (*whole.shape, whole.nnz))
    starts = upc.shared(height + 1, np.int64, block=0)
    columns, values = upc.shared(count, np.int64, block=0), upc.shared(count, float, block=0)
    if whole is not None:
        starts[:], columns[:], values[:] = whole.indptr, whole.indices, whole.data
    upc.barrier()
    rows = share(height)
    mine = starts[rows.start : rows.stop + 1]
    entries = slice(mine[0], mine[-1])
    part = (values[entries].copy(), columns[entries].copy(), mine - mine[0])
    upc.barrier()
    return height, sparse.csr_array(part, shape=(len(rows), width))
