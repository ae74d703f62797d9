"""Heat spreads through a plate whose rim is kept at zero: a halo exchange.

Each PE owns a slab of the plate's rows. A cell's next temperature depends on its four neighbours,
so a PE also needs the row just above its slab and the row just below. It keeps copies of those,
its halos, and before each step its neighbours put fresh rows into them:

        PE 0                 PE 1
    u[0]   zeros
    u[1]   first row
    u[-2]  last row  --> u[0]   halo
    u[-1]  halo      <-- u[1]   first row
                         ...

On every PE:

    u = heat.solve(heat.hot_spots(256), steps=1000)
    plate = heat.gather(u, 256)

From a shell: `pgaslab kernel heat -n 4`.
"""

from __future__ import annotations

import time

import numpy as np
from numpy.typing import NDArray

from pgaslab import shmem
from pgaslab.kernels.report import Report, Stopwatch, check_size

Plate = NDArray[np.float64]

#: The share of a difference in temperature that flows in one step. Above 0.25 it is unstable.
RATE = 0.2


def hot_spots(size: int) -> Plate:
    """A cold square plate with two hot discs on it."""
    y, x = (np.indices((size, size)) + 0.5) / size
    plate = np.zeros((size, size))
    plate[np.hypot(x - 0.35, y - 0.3) < 0.15] = 100.0
    plate[np.hypot(x - 0.7, y - 0.72) < 0.1] = 80.0
    return plate


def solve(plate: Plate, steps: int, pause: float = 0.0) -> Plate:
    """Advance `plate` by `steps`, and return this PE's slab, a symmetric array with its halos.

    Every PE must call it, with the same arguments. A `pause` of some seconds in each step gives
    you time to watch the views.
    """
    if np.ndim(plate) != 2 or not np.size(plate):
        raise ValueError(f"plate must have rows and columns, not the shape {np.shape(plate)}")
    if steps < 0:
        raise ValueError(f"steps must be 0 or more, not {steps}")
    me, npes = shmem.my_pe(), shmem.n_pes()
    rows, columns = np.shape(plate)

    # A symmetric array has one shape on all PEs, so the last PEs may have rows to spare.
    height = -(-rows // npes)
    mine = plate[me * height : (me + 1) * height]
    u: Plate = shmem.zeros((height + 2, columns + 2))
    slab = u[: len(mine) + 2]
    slab[1:-1, 1:-1] = mine

    for _ in range(steps):
        if me > 0:
            shmem.put(u[-1], u[1], me - 1)
        if (me + 1) * height < rows:
            shmem.put(u[0], u[-2], me + 1)
        shmem.barrier_all()  # Every halo has arrived.
        centre = slab[1:-1, 1:-1]
        around = slab[:-2, 1:-1] + slab[2:, 1:-1] + slab[1:-1, :-2] + slab[1:-1, 2:]
        centre += RATE * (around - 4 * centre)
        if pause:
            time.sleep(pause)
        shmem.barrier_all()  # Every halo has been used, and may be overwritten.
    return u


def gather(u: Plate, rows: int) -> Plate:
    """Get all PEs' slabs, and join them into the plate of `rows` rows. Every PE must call it."""
    slabs = np.empty((shmem.n_pes(), *u.shape))
    shmem.barrier_all()
    for pe, slab in enumerate(slabs):
        shmem.get(slab, u, pe)
    shmem.barrier_all()  # No PE changes its slab while another still reads it.
    return np.concatenate(list(slabs[:, 1:-1, 1:-1]))[:rows]


def reference(plate: Plate, steps: int) -> Plate:
    """What `solve` must give: the same steps on the whole plate, in plain NumPy."""
    u = np.pad(np.asarray(plate, np.float64), 1)
    for _ in range(steps):
        around = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        u[1:-1, 1:-1] = (1 - 4 * RATE) * u[1:-1, 1:-1] + RATE * around
    return u[1:-1, 1:-1]


def run(size: int = 128, steps: int = 500) -> Report:
    """Solve a plate of `size` by `size` cells. The result is its mean temperature at the end."""
    check_size(size, "the plate's side", most=2**20)
    start = hot_spots(size)
    with Stopwatch() as watch:
        u = solve(start, steps)
    plate = gather(u, size)
    verified = np.allclose(plate, reference(start, steps), rtol=1e-7, atol=1e-9)
    work = steps * size**2 / 1e6
    return Report("heat", size, watch.seconds, float(plate.mean()), verified, work, "Mcell")


if __name__ == "__main__":
    run().show()
