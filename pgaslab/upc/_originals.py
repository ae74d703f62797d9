"""What ties a copy such as `T = A.T` to the array of which NumPy would have made it a view.

`A` can be written in ways that nothing sees, as through `A.local`, and its writes must stay fast.
So it is `T` that is checked when it is used: a read by an index against those elements of `A`, and
any other use against a checksum of each thread's part.
"""

from __future__ import annotations

import weakref
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.upc import _descriptor


@dataclass
class Original:
    """An array whose elements the copy has at these `strides`, after `parts` such as `np.real`."""

    name: str
    #: Dies when the program lets go of the array. The next two keep only its memory.
    whole: weakref.ref[Any]
    elements: core.Shared
    own: NDArray[Any]
    strides: tuple[int, ...]
    parts: tuple[Callable[[Any], Any], ...] = ()
    #: Of `own`, as it was copied. A copy that is used at once needs none.
    checksum: int | None = None

    @classmethod
    def of(cls, array: Any, strides: tuple[int, ...]) -> Original:
        whole, elements = array._whole, core.Shared(array._descriptor, array.dtype)
        return cls(whole.name, weakref.ref(whole), elements, whole.part, strides)

    @property
    def is_freed(self) -> bool:
        return bool(self.elements._descriptor[_descriptor.FREED])

    @property
    def is_held(self) -> bool:
        """Whether the program still has it, and would expect a write to the copy to reach it."""
        return self.whole() is not None and not self.is_freed

    def take_checksum(self) -> None:
        self.checksum = checksum(self.own)

    def has_changed(self) -> bool:
        """Tell whether this thread's part is no longer what was copied."""
        return not (self.checksum is None or self.is_freed or self.checksum == checksum(self.own))


def checksum(values: NDArray[Any]) -> Any:
    """Give something short that equal arrays have in common."""
    # Records and long doubles have padding, in which equal values may differ.
    if values.dtype.names:
        return [checksum(values[name]) for name in values.dtype.names]
    if values.dtype.char in "gG":
        with np.errstate(all="ignore"):
            return checksum(values.astype(complex))
    if values.dtype.hasobject:
        return values.tolist()
    return zlib.crc32(np.ascontiguousarray(values).reshape(-1).view("u1").data)


def outdated(name: str) -> ValueError:
    return ValueError(
        f"{name} is a copy and no view, and the array that it was made from has changed since. "
        "Make it again, as in `T = A.T`. To keep the old values, take a `.copy()`: `T = A.T.copy()`"
    )
