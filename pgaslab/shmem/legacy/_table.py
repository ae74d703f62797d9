"""The one table from which every legacy name is made."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from pgaslab import shmem
from pgaslab.records import Op
from pgaslab.shmem.legacy import _collectives as collectives
from pgaslab.shmem.legacy import _one_sided as one_sided
from pgaslab.shmem.legacy import _setup as setup
from pgaslab.shmem.legacy._units import UNITS, Unit

_INTEGERS = "short int long longlong"
_BASIC = "short int long float double"
_ALL = f"{_INTEGERS} float double longdouble"


@dataclass(frozen=True)
class Row:
    """A family of routines: `template(unit)` for each unit that either library has it for.

    `quadrics` and `gpshmem` list those units. A C type goes before the `stem` (`int_put`) and a
    size after it (`put32`); "-" is the bare stem, which moves longs. In GPSHMEM, a row with an
    `active_set` also has an `_st` twin, made by `template(unit, plain_stride=True)`.
    """

    stem: str
    template: Callable[..., Callable[..., Any]]
    quadrics: str = ""
    gpshmem: str = ""
    active_set: bool = False


def _reduction(op: str, quadrics: str, gpshmem: str) -> Row:
    return Row(f"{op}_to_all", partial(collectives.to_all, op), quadrics, gpshmem, active_set=True)


ROWS = (
    Row("p", one_sided.put_value, _BASIC),
    Row("g", one_sided.get_value, _BASIC),
    Row("put", partial(one_sided.contiguous, shmem.put), f"- {_ALL} 32 64 128 mem", "- 32 mem"),
    Row("get", partial(one_sided.contiguous, shmem.get), f"- {_ALL} 32 64 128 mem", "- 32 mem"),
    Row("iput", partial(one_sided.strided, shmem.iput), f"- {_ALL} 32 64 128", "- 32"),
    Row("iget", partial(one_sided.strided, shmem.iget), f"- {_ALL} 32 64 128", "- 32"),
    Row("ixput", one_sided.scatter, gpshmem="- 32"),
    Row("ixget", one_sided.gather, gpshmem="- 32"),
    Row("swap", one_sided.swap, f"- {_ALL}", "- int long"),
    Row("cswap", one_sided.compare_swap, _INTEGERS),
    Row("mswap", one_sided.masked_swap, "- short int long"),
    Row("fadd", partial(one_sided.add, Op.ATOMIC_FETCH_ADD), _INTEGERS),
    Row("add", partial(one_sided.add, Op.ATOMIC_ADD), _INTEGERS),
    Row("finc", partial(one_sided.increment, Op.ATOMIC_FETCH_ADD), _INTEGERS),
    Row("inc", partial(one_sided.increment, Op.ATOMIC_ADD), _INTEGERS),
    Row("wait", one_sided.wait, f"- {_INTEGERS}", "- int long"),
    Row("wait_until", one_sided.wait_until, f"- {_INTEGERS}", "- int long"),
    Row("barrier", partial(collectives.meet, True), "-", "-", active_set=True),
    Row("sync", partial(collectives.meet, False), "-"),
    Row("broadcast", collectives.broadcast, "- 32 64", "- 32", active_set=True),
    Row("collect", partial(collectives.blocks, shmem.collect), "- 32 64", "- 32", active_set=True),
    Row(
        "fcollect", partial(collectives.blocks, shmem.fcollect), "- 32 64", "- 32", active_set=True
    ),
    Row("alltoall", partial(collectives.blocks, shmem.alltoall), "32 64"),
    Row("alltoalls", collectives.strided_alltoall, "32 64"),
    *(_reduction(op, _INTEGERS, _INTEGERS) for op in ("and", "or", "xor")),
    *(_reduction(op, _ALL, f"{_INTEGERS} float double") for op in ("max", "min", "sum", "prod")),
)

#: What has no element type, under each of its names.
PLAIN: dict[str, Any] = {
    "start_pes": setup.start_pes,
    "shmem_init": shmem.init,
    "gpshmem_init": setup.init,
    "shmem_finalize gpshmem_finalize": shmem.finalize,
    "my_pe shmem_my_pe gpmype": shmem.my_pe,
    "num_pes shmem_n_pes gpnumpes": shmem.n_pes,
    "gpshmalloc": setup.allocate,
    "gpshfree": shmem.free,
    "shmem_barrier_all gpshmem_barrier_all gpbarrier": shmem.barrier_all,
    "shmem_fence gpshmem_fence": shmem.fence,
    "shmem_quiet gpshmem_quiet": shmem.quiet,
    "shmem_clear_cache_inv shmem_set_cache_inv shmem_udcflush": setup.control_cache,
    "shmem_set_cache_line_inv shmem_udcflush_line": setup.control_cache_line,
    "gpshmem_error": setup.error,
    "gpshmem_time": setup.wall_clock,
    "gpversion": shmem.info_get_name,
    "SHMEM_SYNC_VALUE": 0,
    "SHMEM_SYNC_SIZE SHMEM_BARRIER_SYNC_SIZE SHMEM_BCAST_SYNC_SIZE SHMEM_COLLECT_SYNC_SIZE": 1,
    "SHMEM_ALLTOALL_SYNC_SIZE SHMEM_ALLTOALLS_SYNC_SIZE SHMEM_REDUCE_SYNC_SIZE": 1,
    "SHMEM_REDUCE_MIN_WRKDATA_SIZE": 1,
    **{f"SHMEM_CMP_{member.name}": member for member in shmem.CMP},
}


def build() -> tuple[dict[str, Any], dict[str, Any]]:
    """Make everything, by its C name and by that name less its library's prefix."""
    c_names = {name: value for names, value in PLAIN.items() for name in names.split()}
    for row in ROWS:
        c_names.update(_family(row))
    prefixed = ("shmem_", "gpshmem_", "SHMEM_")
    short = {n.partition("_")[2]: value for n, value in c_names.items() if n.startswith(prefixed)}
    return c_names, short


def _family(row: Row) -> Iterator[tuple[str, Callable[..., Any]]]:
    for prefix, labels in (("shmem_", row.quadrics), ("gpshmem_", row.gpshmem)):
        for unit in (UNITS[label] for label in labels.split()):
            name = prefix + unit.spell(row.stem)
            yield _christen(name, unit, row.template(unit))
            if row.active_set and prefix == "gpshmem_":
                yield _christen(f"{name}_st", unit, row.template(unit, plain_stride=True))


def _christen(name: str, unit: Unit, routine: Callable[..., Any]) -> tuple[str, Callable[..., Any]]:
    routine.__name__ = routine.__qualname__ = name
    routine.__module__ = __package__
    # Python run with -OO has no docstrings.
    routine.__doc__ = (routine.__doc__ or "").format(units=unit.plural)
    return name, routine
