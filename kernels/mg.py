"""NAS MG: Poisson's equation on a periodic cube, by multigrid V-cycles.

Every level's grid is cut into slabs of planes. A PE computes its own planes, and gets any other
that it needs from the PE that has it. That one rule serves as the halo exchange, and it also moves
the data between levels, though the coarse ones have fewer planes than there are PEs.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pgaslab import shmem
from pgaslab.kernels import npb
from pgaslab.kernels.report import Report, Stopwatch
from pgaslab.kernels.spread import block, gather, share, total

Plane = NDArray[np.float64]
#: A 27-point stencil's weights for the centre, a face, an edge and a corner.
Weights = tuple[float, float, float, float]

#: The points along a side, and the official norm of the last residual.
CLASSES = {
    "S": (32, 0.5307707005734e-4),
    "W": (128, 0.6467329375339e-5),
    "A": (256, 0.2433365309069e-5),
}
CYCLES, CHARGES = 4, 10
MINUS_OPERATOR = (8 / 3, 0.0, -1 / 6, -1 / 12)
SMOOTHER = (-3 / 8, 1 / 32, -1 / 64, 0.0)
RESTRICTION = (1 / 2, 1 / 4, 1 / 8, 1 / 16)


class Grid:
    """A cube of zeros. `grid[z]` is any plane, and `slab` has this PE's, numbered in `mine`."""

    def __init__(self, n: int) -> None:
        self.n, self.mine = n, share(n)
        self.planes: Plane = shmem.zeros((block(n), n, n))
        self.slab = self.planes[: len(self.mine)]

    def __getitem__(self, z: int) -> Plane:
        pe, at = divmod(z % self.n, len(self.planes))
        plane: Plane = self.planes[at]
        if pe != shmem.my_pe():
            plane = np.empty_like(plane)
            shmem.get(plane, self.planes[at], pe)
        return plane


def either_side(plane: Plane, axis: int) -> Plane:
    """The sum of each point's two neighbours along `axis`, which wraps round."""
    return np.roll(plane, 1, axis) + np.roll(plane, -1, axis)


def stencil(grid: Grid, z: int, w: Weights) -> Plane:
    """Plane `z` of a stencil's result."""
    centre, outer = grid[z], grid[z - 1] + grid[z + 1]
    # The neighbours that are one step away in y and z, and those that are two. Then comes x.
    one, two = outer + either_side(centre, 0), either_side(outer, 0)
    beside = either_side(w[1] * centre + w[2] * one + w[3] * two, 1)
    return w[0] * centre + w[1] * one + w[2] * two + beside


def add_stencil(target: Grid, base: Grid, source: Grid, w: Weights) -> None:
    """Set `target` to `base` plus the stencil of `source`, and wait for the other PEs."""
    for z in target.mine:
        np.add(base[z], stencil(source, z, w), out=target[z])
    shmem.barrier_all()


def restrict(coarse: Grid, fine: Grid) -> None:
    """Coarse point j lies on fine point 2j + 1."""
    for z in coarse.mine:
        coarse[z][:] = stencil(fine, 2 * z + 1, RESTRICTION)[1::2, 1::2]
    shmem.barrier_all()


def add_prolonged(fine: Grid, coarse: Grid) -> None:
    """Fine point i takes the mean of the coarse points (i - 1) // 2 and i // 2 on each axis."""
    below, above = (np.arange(fine.n) - 1) // 2, np.arange(fine.n) // 2
    for z in fine.mine:
        plane = (coarse[(z - 1) // 2] + coarse[z // 2]) / 8
        plane = plane[:, below] + plane[:, above]
        fine[z][:] += plane[below] + plane[above]
    shmem.barrier_all()


def charges(n: int) -> Grid:
    """The right-hand side: +1 where the ten largest draws fall, and -1 at the ten smallest."""
    v = Grid(n)
    draws = npb.draws(v.mine.start * n * n, v.slab.size)
    for sign in (1, -1):
        signed = np.append(sign * draws, [-np.inf] * CHARGES)
        finalists = gather(np.partition(signed, -CHARGES)[-CHARGES:])
        tenth = np.sort(finalists, axis=None)[-CHARGES]
        v.slab[signed[:-CHARGES].reshape(v.slab.shape) >= tenth] = sign
    return v


def solve(v: Grid, u: list[Grid], r: list[Grid], cycles: int) -> float:
    """Give the last residual's norm. `u` and `r` have a grid for each level, coarsest first."""
    top = len(u) - 1
    u[top].slab[:] = 0
    shmem.barrier_all()
    add_stencil(r[top], v, u[top], MINUS_OPERATOR)
    for _ in range(cycles):
        for k in reversed(range(top)):
            restrict(r[k], r[k + 1])
            u[k].slab[:] = 0
        add_stencil(u[0], u[0], r[0], SMOOTHER)
        for k in range(1, top + 1):
            add_prolonged(u[k], u[k - 1])
            add_stencil(r[k], v if k == top else r[k], u[k], MINUS_OPERATOR)
            add_stencil(u[k], u[k], r[k], SMOOTHER)
        add_stencil(r[top], v, u[top], MINUS_OPERATOR)
    return float(np.sqrt(total(np.vdot(r[top].slab, r[top].slab)) / v.n**3))


def run(size: str = "S") -> Report:
    """Run class S, W or A. The result is the norm of the last residual."""
    n, official = npb.problem(CLASSES, size)
    v = charges(n)
    u = [Grid(2**k) for k in range(1, n.bit_length())]
    r = [Grid(grid.n) for grid in u]
    solve(v, u, r, 1)
    with Stopwatch() as watch:
        norm = solve(v, u, r, CYCLES)
    work = 58 * CYCLES * n**3 / 1e6
    return Report("mg", size, watch.seconds, norm, npb.agrees(norm, official, 1e-8), work, "Mop")


if __name__ == "__main__":
    run().show()
