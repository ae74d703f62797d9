"""The routines of Quadrics SHMEM and GPSHMEM, for porting old programs.

Each has its C name and its C argument order, with NumPy arrays where C has pointers::

    from pgaslab.shmem.legacy import shmem_int_sum_to_all
    shmem_int_sum_to_all(total, mine, 3, 0, 1, 4, pWrk, pSync)      # on PEs 0, 2, 4 and 6

Each is also here less its `shmem_` or `gpshmem_` prefix: `legacy.int_sum_to_all`, `legacy.ixput`.
`pSync` and `pWrk` may be None. They are never touched, but a checked run reports their misuse.
May import `pgaslab.shmem` and below.
"""

from typing import TYPE_CHECKING, Any

from pgaslab.shmem.legacy._table import build as _build

_c_names, _short_names = _build()
globals().update(_short_names | _c_names)
#: Short names such as `time` and `get` would shadow the user's own in a `*` import.
__all__ = sorted(_c_names)

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
