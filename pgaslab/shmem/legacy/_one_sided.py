"""Templates for transfers, atomics and waits. Each makes the routine for one `Unit`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgaslab import core, shmem
from pgaslab.records import Op
from pgaslab.shmem.legacy._units import Array, Unit

Routine = Callable[..., Any]


def put_value(unit: Unit) -> Routine:
    def routine(target: Array, value: Any, pe: int) -> None:
        """Store `value` in the one element of `target` on `pe`."""
        shmem.p(unit.typed(target, "target"), value, pe)

    return routine


def get_value(unit: Unit) -> Routine:
    def routine(source: Array, pe: int) -> Any:
        """Return the one element of `source` on `pe`."""
        return shmem.g(unit.typed(source, "source"), pe)

    return routine


def contiguous(move: Routine, unit: Unit) -> Routine:
    def routine(target: Array, source: Array, nelems: int, pe: int) -> None:
        """Copy `nelems` {units} from `source` to `target`.

        A put's `target`, or a get's `source`, is symmetric and lies on `pe`.
        """
        move(unit.run(target, "target"), unit.run(source, "source"), pe, nelems)

    return routine


def strided(move: Routine, unit: Unit) -> Routine:
    def routine(target: Array, source: Array, tst: int, sst: int, nelems: int, pe: int) -> None:
        """Copy `nelems` {units}: `target[k * tst] = source[k * sst]`.

        A put's `target`, or a get's `source`, is symmetric and lies on `pe`.
        """
        move(unit.run(target, "target"), unit.run(source, "source"), pe, tst, sst, nelems)

    return routine


def scatter(unit: Unit) -> Routine:
    def routine(
        target: Array, source: Array, target_index: ArrayLike, nelems: int, pe: int
    ) -> None:
        """Scatter `nelems` {units} to `pe`: `target[target_index[k]] = source[k]`, from 0."""
        remote, local = unit.run(target, "target"), unit.run(source, "source")
        for k, index in enumerate(_indices(target_index, "target_index", nelems, remote, local)):
            shmem.put(_element(remote, index), _element(local, k), pe)

    return routine


def gather(unit: Unit) -> Routine:
    def routine(
        target: Array, source: Array, source_index: ArrayLike, nelems: int, pe: int
    ) -> None:
        """Gather `nelems` {units} from `pe`: `target[k] = source[source_index[k]]`, from 0."""
        local, remote = unit.run(target, "target"), unit.run(source, "source")
        for k, index in enumerate(_indices(source_index, "source_index", nelems, remote, local)):
            shmem.get(_element(local, k), _element(remote, index), pe)

    return routine


def _element(array: Array, index: int) -> Array:
    """View one element, counted in index order."""
    return array[tuple(slice(k, k + 1) for k in np.unravel_index(index, array.shape))]


def _indices(
    index: ArrayLike, argument: str, nelems: int, remote: Array, local: Array
) -> list[int]:
    """Check all of an index list first, so that a bad entry leaves nothing half written."""
    entries = np.ravel(index)
    most = min(entries.size, local.size)
    if not 0 <= operator.index(nelems) <= most:
        raise ValueError(
            f"nelems is {nelems}, but {argument} and the local array allow 0 to {most}"
        )
    if nelems and entries.dtype.kind not in "iu":
        raise TypeError(f"{argument} must hold integers, not {entries.dtype}")
    core.emit_read(entries[:nelems] if np.may_share_memory(entries, index) else index)
    indices: list[int] = entries[:nelems].tolist()
    for k, entry in enumerate(indices):
        if not 0 <= entry < remote.size:
            raise IndexError(f"{argument}[{k}] is {entry}, outside the array's {remote.size} units")
    return indices


def swap(unit: Unit) -> Routine:
    def routine(target: Array, value: Any, pe: int) -> Any:
        """Atomically store `value` in `target` on `pe`, and return what was there."""
        word = unit.typed(target, "target")
        if word.itemsize > 8:
            return core.swap_wide(word, value, pe)
        return core.atomic_any_width(Op.ATOMIC_SWAP, word, value, pe)

    return routine


def compare_swap(unit: Unit) -> Routine:
    def routine(target: Array, cond: int, value: int, pe: int) -> Any:
        """Atomically store `value` in `target` on `pe` if it equals `cond`; return the old word."""
        word = unit.typed(target, "target")
        return core.atomic_any_width(Op.ATOMIC_COMPARE_SWAP, word, value, pe, cond)

    return routine


def masked_swap(unit: Unit) -> Routine:
    limits = np.iinfo(unit.dtype)

    def signed(bits: int) -> int:
        # C lets 0xFF00 stand for a short.
        bits = operator.index(bits)
        return bits - (1 << limits.bits) if limits.max < bits < 1 << limits.bits else bits

    def routine(target: Array, mask: int, value: int, pe: int) -> Any:
        """Atomically copy `value`'s bits under `mask` to `target` on `pe`; return the old word."""
        word = unit.typed(target, "target")
        return core.atomic_masked_swap(word, signed(mask), signed(value), pe)

    return routine


def add(op: Op, unit: Unit) -> Routine:
    def routine(target: Array, value: int, pe: int) -> Any:
        """Atomically add `value` to `target` on `pe`. `fadd` returns what was there."""
        old = core.atomic_any_width(op, unit.typed(target, "target"), value, pe)
        return old if op is Op.ATOMIC_FETCH_ADD else None

    return routine


def increment(op: Op, unit: Unit) -> Routine:
    add_value = add(op, unit)

    def routine(target: Array, pe: int) -> Any:
        """Atomically add 1 to `target` on `pe`. `finc` returns what was there."""
        return add_value(target, 1, pe)

    return routine


def wait(unit: Unit) -> Routine:
    def routine(ivar: Array, value: int) -> None:
        """Wait until this PE's `ivar` differs from `value`."""
        shmem.wait_until(unit.typed(ivar, "ivar"), shmem.CMP_NE, value)

    return routine


def wait_until(unit: Unit) -> Routine:
    def routine(ivar: Array, cmp: Any, value: int) -> None:
        """Wait until `ivar <cmp> value` holds on this PE; `cmp` is a `SHMEM_CMP_*` or like ">="."""
        shmem.wait_until(unit.typed(ivar, "ivar"), cmp, value)

    return routine
