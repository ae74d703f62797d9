"""A shared array as compiled code sees it: one array of int64.

`core/shared.pxi` reads the same words as a struct. The head is followed by (extent, block, grid)
for the elements counted row by row, and then by the same three for each axis. A `TILED` array is
dealt along its axes, and any other along its elements. Blocks are at least 1; an axis that is not
dealt has a grid of 1. An element lies at `OFFSET + local offset * ITEMSIZE` in the window of PE
`OWNER + thread`, and its allocation starts at `ORIGIN`.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from pgaslab.layouts import Axis, Layout, dealt_axes

OFFSET, ORIGIN, ALLOCATION, ITEMSIZE, STRICT, OWNER, FREED, TILED, NDIM, FLAT = range(10)
AXES = FLAT + 3


def descriptor(
    layout: Layout, itemsize: int, offset: int, origin: int, allocation: int, strict: bool
) -> NDArray[np.int64]:
    """Describe an array whose parts start `offset` bytes into each thread's window."""
    tiled, dealt = layout.grid is not None, dealt_axes(layout)
    plain = [Axis(extent, max(extent, 1), 1) for extent in (layout.size, *layout.shape)]
    axes = [plain[0], *dealt] if tiled else [*dealt, *plain[1:]]
    head = [offset, origin, allocation, itemsize, strict, layout.owner, 0, tiled, len(layout.shape)]
    return np.array(head + [n for a in axes for n in (a.extent, a.block, a.grid)], np.int64)
