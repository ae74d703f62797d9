"""A sparse matrix times a dense vector: y = A x.

The vectors are shared arrays, and each thread keeps in private the rows of A that make its part of
y. The optimiser can turn the `forall` into a loop over those rows, and privatise `y[i]`. It can do
nothing for `x[columns[k]]`, since only the data says which thread has that element.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pgaslab import upc
from pgaslab.kernels import files
from pgaslab.kernels.compiling import Compiler
from pgaslab.kernels.matrices import deal_rows
from pgaslab.kernels.report import Report, Stopwatch, check_size, on_pe_0
from pgaslab.kernels.spread import block, everywhere, share, total

Array = NDArray[Any]


def multiply(
    first: int, starts: Array, columns: Array, values: Array, x: upc.SharedArray, y: upc.SharedArray
) -> None:
    """This thread's rows begin at row `first`, and are in compressed sparse row form."""
    for i in upc.forall(range(len(y)), affinity=y):
        dot = 0.0
        for k in range(starts[i - first], starts[i - first + 1]):
            dot += values[k] * x[columns[k]]
        y[i] = dot


def made_up(n: int) -> sparse.csr_array:
    """This thread's rows of a test matrix: three entries on the diagonal, and two far from it."""
    i = np.arange(share(n).start, share(n).stop)[:, None]
    columns = np.hstack([i - 1, i, i + 1, 7 * i + n // 2, 7919 * i]) % n
    values = np.array([-1, 4, -1, 0.5, 0.25]) * (1 + i % 3)
    starts = 5 * np.arange(len(i) + 1)
    return sparse.csr_array((values.ravel(), columns.ravel(), starts), shape=(len(i), n))


def vector(places: range) -> Array:
    """A part of x, which is 1, 2, ... 7, 1, 2, ..."""
    return 1.0 + np.arange(places.start, places.stop) % 7


def run(size: int = 1_000_000, opt: int = 3, file: files.Name | None = None) -> Report:
    """Multiply a test matrix of `size` rows, or the one in `file`. The result is the sum of y."""
    check_size(size, "the number of rows")
    height, a = (
        (size, made_up(size)) if file is None else deal_rows(on_pe_0(files.read_matrix, file))
    )
    width = a.shape[1]
    x, y = upc.shared(width, block=block(width)), upc.shared(height, block=block(height))
    x.local[:] = vector(share(width))
    rows = (share(height).start, a.indptr.astype(np.int64), a.indices.astype(np.int64), a.data)
    compiler = Compiler()
    compiled = compiler(multiply, opt, *rows, x, y)
    with Stopwatch() as watch:
        compiled(*rows, x, y)

    private = vector(range(width))
    work = 2 * total(a.nnz) / 1e6
    verified = everywhere(np.all(abs(y.local - a @ private) <= 1e-12 * (abs(a) @ private)))
    result = total(y.local.sum())
    return Report(
        "spmv", height, watch.seconds, result, verified, work, "Mflop", opt, compiler.seconds()
    )


if __name__ == "__main__":
    run().show()
