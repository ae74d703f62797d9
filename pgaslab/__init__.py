"""A Jupyter lab for PGAS programming in Python.

In a notebook, `%load_ext pgaslab` and then `%pgas help`. From Python, start with `Lab`.

Every PE imports this file, so each name is imported only when it is first used.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pgaslab.compiler import jit as jit
    from pgaslab.errors import DeadlockError as DeadlockError
    from pgaslab.errors import MismatchError as MismatchError
    from pgaslab.errors import PECrashError as PECrashError
    from pgaslab.errors import PEError as PEError
    from pgaslab.errors import PgasError as PgasError
    from pgaslab.errors import RunTimeoutError as RunTimeoutError
    from pgaslab.lab import Lab as Lab
    from pgaslab.lab import current as current
    from pgaslab.measure.scaling import scaling as scaling
    from pgaslab.results.loading import load as load
    from pgaslab.results.run import Run as Run
    from pgaslab.results.sweep import Sweep as Sweep
    from pgaslab.runtime.regions import region as region

__version__ = "0.1.0"

_HOMES = {
    "DeadlockError": "pgaslab.errors",
    "MismatchError": "pgaslab.errors",
    "PECrashError": "pgaslab.errors",
    "PEError": "pgaslab.errors",
    "PgasError": "pgaslab.errors",
    "RunTimeoutError": "pgaslab.errors",
    "Lab": "pgaslab.lab",
    "Run": "pgaslab.results.run",
    "current": "pgaslab.lab",
    "jit": "pgaslab.compiler",
    "load": "pgaslab.results.loading",
    "scaling": "pgaslab.measure.scaling",
    "Sweep": "pgaslab.results.sweep",
    "region": "pgaslab.runtime.regions",
}
_PACKAGES = ("kernels", "models", "shmem", "upc", "views")

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name in _PACKAGES:
        return import_module(f"pgaslab.{name}")
    raise AttributeError(f"module 'pgaslab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_PACKAGES, "__version__", "load_ipython_extension"])


def load_ipython_extension(shell: Any) -> None:
    """Define the magics. `%load_ext pgaslab` calls this."""
    import_module("pgaslab.magics").register(shell)
