"""A PE's part in `lab.share`. The new arrays get their names once the notebook has filled them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from pgaslab import upc
from pgaslab.engine.payloads import register_source
from pgaslab.engine.pickling import main_namespace
from pgaslab.layouts import Layout
from pgaslab.telemetry.tables import Variable

_unnamed: dict[str, upc.SharedArray] = {}


def allocate(arrays: Mapping[str, tuple[Layout, np.dtype[Any]]]) -> list[Variable]:
    """Allocate a shared array for each name, and say where their parts lie."""
    made: dict[str, upc.SharedArray] = {}
    for name, (layout, dtype) in arrays.items():
        # An array takes its name in the heap from the line that allocates it.
        line, file = f"{name} = _allocate()", f"<share {name}>"
        register_source(file, line)
        scope = {
            "_allocate": partial(upc.shared, layout.shape, dtype, layout.block, grid=layout.grid)
        }
        exec(compile(line, file, "exec"), scope, made)
    _unnamed.update(made)
    return [array._whole.room for array in made.values()]


def finish(filled: bool) -> None:
    """Give the new arrays their names, or else drop them."""
    if filled:
        main_namespace().update(_unnamed)
    _unnamed.clear()
