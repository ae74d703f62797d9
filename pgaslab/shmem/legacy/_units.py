"""What a legacy name says of its elements: a C type (`int_put`), a size (`put32`), or nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab.shmem._untyped import as_units

Array = NDArray[Any]


@dataclass(frozen=True)
class Unit:
    """A C type insists on its dtype. A size counts in its own units, whatever the array holds."""

    dtype: np.dtype[Any]
    prefix: str = ""
    suffix: str = ""

    def spell(self, stem: str) -> str:
        return f"{self.prefix}{stem}{self.suffix}"

    @property
    def plural(self) -> str:
        return f"{self.dtype.name} elements" if self.prefix else f"{self.dtype.itemsize}-byte units"

    def typed(self, array: Array, argument: str) -> Array:
        """Check that `array` holds this very type, under whichever of C's names for it."""
        _require_array(array, argument)
        if array.dtype != self.dtype:
            raise TypeError(
                f"{argument} holds {array.dtype}, but this routine is for {self.dtype.name}; "
                "use the routine for that type"
            )
        return array if array.dtype.char == self.dtype.char else array.view(self.dtype)

    def run(self, array: Array, argument: str) -> Array:
        """See `array` as C sees a pointer: as these units, with its elements in index order."""
        _require_array(array, argument)
        return as_units(self.typed(array, argument) if self.prefix else array, argument, self.dtype)


def _require_array(array: object, argument: str) -> None:
    if isinstance(array, np.generic):
        raise TypeError(f"{argument} is a copy of one element; pass a slice, such as x[0:1]")
    if not isinstance(array, np.ndarray):
        raise TypeError(f"{argument} must be a NumPy array, not {type(array).__name__}")


_C_TYPES = {
    "short": "h",
    "int": "i",
    "long": "l",
    "longlong": "q",
    "float": "f",
    "double": "d",
    "longdouble": "g",
}
_SIZES = {"mem": "u1", "32": "u4", "64": "u8", "128": "c16"}

UNITS = {
    "-": Unit(np.dtype("l")),
    **{name: Unit(np.dtype(code), prefix=f"{name}_") for name, code in _C_TYPES.items()},
    **{name: Unit(np.dtype(code), suffix=name) for name, code in _SIZES.items()},
}
