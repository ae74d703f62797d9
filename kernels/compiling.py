"""Compiling a kernel's plain functions at a chosen level, apart from the time that they run.

Your own program would say `@pgaslab.jit`. A kernel leaves its functions plain, so that one source
can be compiled at every level of the optimiser, or run in the interpreter.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cache
from typing import Any

from pgaslab.compiler import jit
from pgaslab.kernels.spread import gather

LEVELS = (0, 1, 2, 3)


@cache
def jitted(function: Callable[..., Any], opt: int) -> Any:
    """`function` under `pgaslab.jit`. It is kept, so a second run does not compile again."""
    return jit(opt=opt)(function)


class Compiler:
    """Compiles functions for the arguments that they will get, and adds up the time it takes."""

    def __init__(self) -> None:
        self._seconds = 0.0

    def __call__(self, function: Callable[..., Any], opt: int, *arguments: object) -> Any:
        start = time.perf_counter()
        compiled = jitted(function, opt)
        compiled.compile(*arguments)
        self._seconds += time.perf_counter() - start
        return compiled

    def seconds(self) -> float:
        """The slowest PE's total. Every PE must call it."""
        return float(gather(self._seconds).max())
