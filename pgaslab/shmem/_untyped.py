"""The transfers that ignore dtypes, and count in bytes or in units of so many bits."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgaslab import core
from pgaslab.core import refusals


def as_units(array: Any, name: str, unit: np.dtype[Any]) -> NDArray[Any]:
    """View the whole units in an array's bytes, such that index order runs through its elements."""
    if not isinstance(array, np.ndarray):
        raise refusals.not_an_array(name, array)
    if array.dtype.hasobject:
        raise TypeError(f"{name} holds Python objects, which PEs cannot share")
    if array.flags.c_contiguous:
        raw = array.reshape(-1).view("u1")
        return raw[: raw.size - raw.size % unit.itemsize].view(unit)
    if not array.flags.f_contiguous:
        raise ValueError(f"{name} is not contiguous, so it cannot stand for a C pointer")
    if array.itemsize % unit.itemsize:
        raise ValueError(
            f"{name} is in Fortran order, so its {array.itemsize}-byte elements do not lie side by "
            f'side as units of {unit.itemsize} bytes. Use order="C", or the routine for its dtype.'
        )
    return array[..., np.newaxis].view(unit)


def _untyped(routine: Callable[..., None], bits: int | None) -> Callable[..., None]:
    width = (bits or 8) // 8
    unit = np.dtype(f"V{width}")

    def transfer(target: NDArray[Any], source: NDArray[Any], *args: Any, **options: Any) -> None:
        sides = as_units(target, "target", unit), as_units(source, "source", unit)
        if sides[1].nbytes != source.nbytes:
            given = inspect.signature(routine).bind(*sides, *args, **options).arguments
            if given.get("size", given.get("nblocks")) is None:
                raise ValueError(
                    f"source has {source.nbytes} bytes, which are not whole units of {width}. "
                    "Give the number to move, or use putmem or getmem."
                )
        routine(*sides, *args, **options)

    verb, _, suffix = routine.__name__.partition("_")
    transfer.__name__ = transfer.__qualname__ = f"{verb}{bits or 'mem'}{suffix and '_nbi'}"
    transfer.__doc__ = (
        f"Do `{routine.__name__}` on any dtypes, counting in units of {8 * width} bits."
    )
    transfer.__wrapped__ = routine  # type: ignore[attr-defined]
    return transfer


_BITS = (8, 16, 32, 64, 128)
putmem, put8, put16, put32, put64, put128 = (_untyped(core.put, bits) for bits in (None, *_BITS))
putmem_nbi, put8_nbi, put16_nbi, put32_nbi, put64_nbi, put128_nbi = (
    _untyped(core.put_nbi, bits) for bits in (None, *_BITS)
)
getmem, get8, get16, get32, get64, get128 = (_untyped(core.get, bits) for bits in (None, *_BITS))
getmem_nbi, get8_nbi, get16_nbi, get32_nbi, get64_nbi, get128_nbi = (
    _untyped(core.get_nbi, bits) for bits in (None, *_BITS)
)
iput8, iput16, iput32, iput64, iput128 = (_untyped(core.iput, bits) for bits in _BITS)
iget8, iget16, iget32, iget64, iget128 = (_untyped(core.iget, bits) for bits in _BITS)
ibput8, ibput16, ibput32, ibput64, ibput128 = (_untyped(core.ibput, bits) for bits in _BITS)
ibget8, ibget16, ibget32, ibget64, ibget128 = (_untyped(core.ibget, bits) for bits in _BITS)
