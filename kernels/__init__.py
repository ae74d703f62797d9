"""Whole parallel programs to read, run and change, installed as `pgaslab.kernels`.

A kernel is written as a user would write it, on pgaslab's public names only. Each has a `run`,
which every PE calls, and which times the work, checks the answer and returns a `Report`:

    from pgaslab.kernels import cg
    cg.run("W")

What several kernels have in common is in `report`, `spread`, `compiling`, `npb`, `sorting`,
`matrices` and `files`.
"""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

#: The names that `pgaslab kernel` takes, and their modules.
MODULES = {
    "stream": "stream",
    "forall": "forall",
    "sobel": "sobel",
    "nqueens": "nqueens",
    "spmv": "spmv",
    "gups": "gups",
    "ep": "ep",
    "cg": "cg",
    "is": "npb_is",
    "mg": "mg",
    "ft": "ft",
    "odd-even-sort": "odd_even_sort",
    "shear-sort": "shear_sort",
    "bitonic-sort": "bitonic_sort",
    "sample-sort": "sample_sort",
    "heat": "heat",
    "histogram": "histogram",
    "index-gather": "index_gather",
    "kmer": "kmer",
    "bfs": "bfs",
}


def __getattr__(name: str) -> ModuleType:
    if name not in MODULES.values():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *MODULES.values()})
