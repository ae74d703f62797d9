"""Breadth-first search, one level at a time.

Each thread owns a block of the vertices, with the edges that leave them. In each level it sends
the neighbours of its part of the frontier to their owners. Only an owner looks at a vertex's
distance or sets it, so the search needs neither locks nor atomics.
"""

from __future__ import annotations

from numbers import Integral

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from pgaslab import shmem, upc
from pgaslab.kernels import files
from pgaslab.kernels.matrices import deal_rows
from pgaslab.kernels.report import InputError, Report, Stopwatch, check_size, on_pe_0
from pgaslab.kernels.spread import block, everywhere, share, total

UNREACHED = -1
EDGES_PER_VERTEX, LEVELS_SHOWN = 4, 20


def search(edges: sparse.csr_array, start: int, distance: upc.SharedArray) -> list[int]:
    """Find each vertex's `distance` from vertex `start`, and return the size of each level.

    `edges` has a row for each vertex of this thread, and `distance` is laid out in blocks.
    """
    vertices, mine = share(len(distance)), distance.local
    mine[:] = UNREACHED
    frontier = np.array([start - vertices.start] if start in vertices else [], np.int64)
    levels: list[int] = []
    while found := shmem.allreduce(len(frontier)):
        mine[frontier] = len(levels)
        levels.append(found)
        neighbours = edges[frontier].indices
        visited = upc.all_send(neighbours, neighbours // distance.block) - vertices.start
        frontier = np.unique(visited[mine[visited] == UNREACHED])
    return levels


def made_up(n: int) -> sparse.csr_array:
    """An undirected graph, whose edges join random vertices."""
    ends = np.random.default_rng(2024).integers(n, size=(2, EDGES_PER_VERTEX * n))
    one_way = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(n, n))
    return one_way + one_way.T


def is_right(graph: sparse.csr_array, start: int, distance: upc.SharedArray) -> bool:
    """Whether SciPy finds the same distances in the whole graph."""
    pattern = sparse.csr_matrix((np.ones(graph.nnz), graph.indices, graph.indptr), graph.shape)
    expected = csgraph.dijkstra(pattern, indices=start, unweighted=True)
    return np.array_equal(distance[:], np.where(np.isinf(expected), UNREACHED, expected))


def run(size: int = 2**18, file: files.Name | None = None, source: int = 1) -> Report:
    """Search a random graph of `size` vertices, or the one in the Matrix Market `file`.

    Vertices count from 1, as in such a file. The result is how many `source` reaches, with itself.
    """
    check_size(size, "the number of vertices", most=2**31 - 1)
    graph = on_pe_0(made_up, size) if file is None else on_pe_0(files.read_graph, file)
    n, edges = deal_rows(graph)
    if not (isinstance(source, Integral) and 1 <= source <= n):
        raise InputError(f"source is a vertex: a whole number from 1 to {n:,}, not {source!r}")
    distance = upc.shared(n, np.int64, block=block(n))
    with Stopwatch() as watch:
        levels = search(edges, source - 1, distance)
    upc.barrier()

    verified = everywhere(graph is None or is_right(graph, source - 1, distance))
    work = total(np.diff(edges.indptr)[distance.local != UNREACHED].sum(dtype=np.int64)) / 1e6
    rows = [{"distance": k, "vertices": count} for k, count in enumerate(levels[:LEVELS_SHOWN])]
    reached = sum(levels)
    note = f"The greatest distance is {len(levels) - 1}. Unreached vertices: {n - reached:,}."
    return Report(
        "bfs", n, watch.seconds, reached, verified, work, "Medge",
        tables={f"From vertex {source}": rows}, notes=(note,),
    )  # fmt: skip


if __name__ == "__main__":
    run().show()
