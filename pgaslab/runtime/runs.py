"""A PE's part in one run: from the start barrier to the published outcome."""

from __future__ import annotations

import ast
import gc
import math
import traceback
from collections.abc import Callable, Mapping
from types import TracebackType
from typing import Any

from pgaslab import core
from pgaslab.core.frames import own_line
from pgaslab.errors import Cancelled
from pgaslab.records import Op, Status
from pgaslab.runtime import interrupts
from pgaslab.runtime.pe import current
from pgaslab.runtime.regions import forget_regions
from pgaslab.transport.shaking import Shaker


def begin(run: int, trace: bool = False, check: bool = False, watch: bool = False) -> None:
    """Clear the last run's records, and say which instruments listen to this one."""
    core.start_tracing(trace, watch or check)
    core.start_checking(check)
    core.begin_run(run)


class running:
    """The block of a `with running(...)` is this PE's part in run number `run`.

    Leaving it completes all transfers, waits for the other PEs, reclaims unused arrays, and
    publishes the names that `namespace` has for the rest. With `check`, somebody must drain the
    PE's events. `shake` is the seed of a shaken run, which fails after `most_steps`. A PE that ends
    with this run has no need to `protect_imports` from a cancellation. If `before_start` raises on
    one PE, no PE runs its block. With `check` or `watch`,
    the block must be under the observer.
    """

    def __init__(
        self,
        run: int,
        trace: bool = True,
        namespace: Mapping[str, Any] | None = None,
        check: bool = False,
        shake: int | None = None,
        protect_imports: bool = True,
        before_start: Callable[[], object] = lambda: None,
        watch: bool = False,
        most_steps: float = math.inf,
    ) -> None:
        self._watch, self._most_steps = watch, most_steps
        self._run, self._trace, self._check, self._shake = run, trace, check, shake
        self._namespace = {} if namespace is None else namespace
        self._before_start = before_start
        self._interrupts = interrupts.Handler(current().window.state, protect_imports)

    def __enter__(self) -> None:
        self._interrupts.install()
        if current().window.state["status"] in (Status.FAILED, Status.CANCELLED):
            # A traceback is often part of a cycle, and its frames hold arrays.
            gc.collect()
        current().heap.forget_the_dead()
        current().namer.begin_run(self._namespace)
        forget_regions()
        begin(self._run, self._trace, self._check, self._watch)
        try:
            current().heap.take_baselines()
            shaker = None if self._shake is None else Shaker(self._shake, self._most_steps)
            if shaker is not None:
                core.start_shaking(shaker)
            self._before_start()
            core.start_run()
            if shaker is not None:
                shaker.begin()
        except BaseException as error:
            self._stop(error)
            raise

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        try:
            if error is None:
                core.end_run()
                current().namer.check_copies()
                current().heap.reclaim(lambda data: core.run_group.allgather(Op.END, data))
        except BaseException as late:
            self._stop(late)
            raise
        self._stop(error)

    def _stop(self, error: BaseException | None) -> None:
        self._interrupts.remove()
        if isinstance(error, Cancelled):
            interrupts.forget_cut_imports(error)
        status = Status.FINISHED
        if error is not None:
            status = Status.CANCELLED if isinstance(error, Cancelled) else Status.FAILED
        try:
            if error is not None:
                current().namer.check_copies()
            # Before the place is noted, since until then the sampler may note a line of this.
            current().namer.end_run()
            if error is not None:
                stack = reversed(list(traceback.walk_tb(error.__traceback__)))
                place = own_line((frame.f_code.co_filename, line or 0) for frame, line in stack)
                if isinstance(error, SyntaxError) and place and place[0] == ast.__file__:
                    place = error.filename or "", error.lineno or 0
                core.note_place(*(place or ("", 0)))
        finally:
            core.end_checking(error is None)
            core.end_shaking()
            core.stop_run(status)
