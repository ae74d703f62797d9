"""A Jupyter lab for PGAS programming in Python.

In a notebook, `%load_ext pgaslab` and then `%pgas help`. From Python, start with `Lab`.

This is the top layer: no module of the package imports it. Every PE runs it, so each name is
imported only when it is first used.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pgaslab import display
from pgaslab.version import VERSION

if TYPE_CHECKING:
    from pgaslab.compiler import jit as jit
    from pgaslab.errors import CompileError as CompileError
    from pgaslab.errors import DeadlockError as DeadlockError
    from pgaslab.errors import MismatchError as MismatchError
    from pgaslab.errors import PECrashError as PECrashError
    from pgaslab.errors import PEError as PEError
    from pgaslab.errors import PgasError as PgasError
    from pgaslab.errors import RunTimeoutError as RunTimeoutError
    from pgaslab.lab import Lab as Lab
    from pgaslab.lab import current as current
    from pgaslab.lab.experiment import experiment as experiment
    from pgaslab.lab.scaling import scaling as scaling
    from pgaslab.results.experiment import Experiment as Experiment
    from pgaslab.results.loading import load as load
    from pgaslab.results.run import Run as Run
    from pgaslab.results.sweep import Sweep as Sweep
    from pgaslab.runtime.regions import region as region

__version__ = VERSION
__all__ = ["Lab", "Run", "Sweep", "current", "jit", "load", "region", "scaling"]
__all__ += ["DeadlockError", "MismatchError", "PECrashError", "PEError", "PgasError"]
__all__ += ["CompileError", "Experiment", "RunTimeoutError", "experiment"]
_PACKAGES = ("kernels", "models", "shmem", "upc", "views")


def __getattr__(name: str) -> Any:
    match name:
        case "Lab" | "current":
            from pgaslab import lab

            return getattr(lab, name)
        case "scaling":
            from pgaslab.lab.scaling import scaling

            return scaling
        case "experiment":
            from pgaslab.lab.experiment import experiment

            return experiment
        case "Experiment":
            from pgaslab.results.experiment import Experiment

            return Experiment
        case "Run" | "Sweep":
            from pgaslab.results import run, sweep

            return run.Run if name == "Run" else sweep.Sweep
        case "load":
            from pgaslab.results.loading import load

            return load
        case "jit":
            from pgaslab.compiler import jit

            return jit
        case "region":
            from pgaslab.runtime.regions import region

            return region
        case _ if name in __all__:
            from pgaslab import errors

            return getattr(errors, name)
        case _ if name in _PACKAGES:
            return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module 'pgaslab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*__all__, *_PACKAGES, "__version__", "load_ipython_extension"])


def load_ipython_extension(shell: Any) -> None:
    """Define the magics. `%load_ext pgaslab` calls this."""
    from pgaslab import magics

    magics.register(shell)


def _load_painter() -> display.Painter:
    from pgaslab.views import drawables

    return drawables


display.set_painter(_load_painter)
