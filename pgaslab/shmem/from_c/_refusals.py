"""The errors for a C program's mistakes. The core puts a routine's name in front."""

from __future__ import annotations

import ctypes
import sys
from typing import Any

from pgaslab import core, runtime
from pgaslab.host.crashes import C_CAUSES, signal_name
from pgaslab.runtime import c_names
from pgaslab.telemetry.catalogue import Catalogue
from pgaslab.telemetry.tables import Place


def pointee(address: int, name: str, ctype: Any = ctypes.c_int) -> Any:
    """Give what a pointer among a routine's arguments points to."""
    if not address:
        raise ValueError(f"{name} is NULL")
    return ctype.from_address(address)


def crashed(number: int, cause: str) -> RuntimeError:
    error = RuntimeError(f"the C code crashed with {signal_name(number)}: {C_CAUSES[cause]}.")
    error.signal = number  # type: ignore[attr-defined]
    return error


def report_late(error: Any) -> None:
    """Say that a thread has failed after the call that started it had ended."""
    sites = c_names.sites_at(error.return_address - 1)
    where = "".join(f" at {Place(site.file, site.line)}" for _, site in sites[:1])
    what = f"{type(error).__name__}: {error}"
    print(f"A thread that C code left running has failed{where}. {what}", file=sys.stderr)


def uninitialised() -> RuntimeError:
    return RuntimeError(
        "the library is not initialised. Call shmem_init() before this, and shmem_finalize() after."
    )


def not_symmetric(name: str, address: int, owner: int) -> ValueError:
    if not address:
        return ValueError(f"{name} is NULL")
    if owner == core.my_pe():
        return ValueError(
            f"{name} points into no allocation: past the end of one, or to one that has been freed"
        )
    if owner >= 0:
        return ValueError(
            f"{name} is not symmetric: it points to PE {owner}'s copy, from shmem_ptr. "
            "Pass the address of this PE's own."
        )
    swapped = " Check the order too: dest first, then source." if name in ("dest", "source") else ""
    return ValueError(
        f"{name} is not symmetric: it is a local variable, or comes from malloc. Make it static or "
        f"global, or allocate it with shmem_malloc.{swapped}"
    )


def outside(name: str, id: int, freed: bool, start: int, nbytes: int, room: int) -> ValueError:
    """Refuse `nbytes` from byte `start` of the allocation `id`, which has `room` bytes."""
    found = Catalogue(runtime.current().window).allocations().get(id)
    block = f"`{found.array.name}`" if found else "its allocation"
    if freed:
        return ValueError(f"{name} points into {block}, which has been freed")
    if nbytes >= 2**62:
        return ValueError(f"{name} cannot be that long, in {block}: is a size negative?")
    return ValueError(
        f"{name} reaches past the end of {block}, which has {room} bytes: the call needs "
        f"{nbytes} from byte {start} on. Sizes count elements; only the mem routines count bytes."
    )


def stray_access(writes: bool, id: int = 0, freed: bool = False, start: int = 0) -> IndexError:
    """Refuse a plain access from byte `start` of the allocation `id`, or else in none."""
    access = "this line writes" if writes else "this line reads"
    found = Catalogue(runtime.current().window).allocations().get(id)
    if found is None:
        return IndexError(
            f"{access} a part of the symmetric heap that is not allocated. Look for an index out "
            "of range, or a pointer to a block that has been freed."
        )
    array = found.array
    if freed:
        return IndexError(f"{access} `{array.name}`, which has been freed.")
    count = array.shape[0] if array.shape else 1
    index = max(start * count // max(found.nbytes, 1), count)
    return IndexError(
        f"{access} past the end of `{array.name}`: it reaches index {index}, and the last is "
        f"{count - 1}."
    )


def no_such_pe(name: str, number: int, count: int) -> ValueError:
    group = "this job" if count == core.n_pes() else "the team"
    has = f"PEs 0 to {count - 1}" if count > 1 else "only PE 0"
    cure = " For a neighbour in a ring, use (me + 1) % npes." if number == count > 1 else ""
    if number == -1 and count > 1:
        cure = " In C, -1 % npes is -1: for the PE before, use (me + npes - 1) % npes."
    return ValueError(f"{name} is {number}, which is out of range: {group} has {has}.{cure}")


def no_such_handle(name: str, number: int) -> ValueError:
    if number:
        return ValueError(f"{name} has been destroyed, or was never made")
    if name == "ctx":
        return ValueError("ctx is SHMEM_CTX_INVALID")
    return ValueError(
        f"{name} is SHMEM_TEAM_INVALID, as a split makes it on a PE that is no member. Guard the "
        f"call with `if ({name} != SHMEM_TEAM_INVALID)`."
    )


def not_in_active_set(start: int, log_stride: int, size: int) -> ValueError:
    described = f"the active set PE_start={start}, logPE_stride={log_stride}, PE_size={size}"
    last = start + (size - 1) * 2 ** min(max(log_stride, 0), 31)
    if min(start, log_stride, size - 1) < 0 or last >= core.n_pes():
        return ValueError(f"{described} does not lie within the job's {core.n_pes()} PEs")
    return ValueError(f"PE {core.my_pe()} is not in {described}: only its members may call")
