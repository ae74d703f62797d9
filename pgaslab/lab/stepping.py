"""The future of a stepped run, and its buttons."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from pgaslab.lab.sources import texts_of
from pgaslab.lab.stepper import Stepper
from pgaslab.lab.submission import RunFuture, Submission

if TYPE_CHECKING:
    from pgaslab.views.source import Source, Viewable
    from pgaslab.views.view import View


class SteppedRun(RunFuture):
    """The future of `lab.submit(..., step=True)`. The PEs are held after each barrier of them all.

    Meanwhile `lab.get`, `lab.put` and the views work on the heap. The time for which the PEs are
    held counts neither in the `Run` nor against a `timeout`.
    """

    def __init__(self, submission: Submission, lab: Viewable) -> None:
        super().__init__(submission, lab)
        self._feed = lab._source()
        self._stepper = submission.stepper = Stepper()

    @property
    def barrier(self) -> int | None:
        """How many barriers the PEs have reached, while they are held; None otherwise."""
        halt = self._stepper.halt
        return halt.barrier if halt else None

    def wait(self, timeout: float | None = None) -> bool:
        """Wait until the PEs are held, and give True; or until the run has ended, and False."""
        if self._stepper.wait(timeout):
            return True
        if not self.cancelled():
            self.exception(timeout)
        return False

    def step(self, timeout: float | None = None) -> bool:
        """Once the PEs are held, let them run to the next barrier. Then `wait` again."""
        if self.wait(timeout):
            self._allow(everything=False)
        return self.wait(timeout)

    def resume(self) -> None:
        """Let the PEs run to the end. It returns at once; `result()` waits."""
        self._allow(everything=True)

    def show_buttons(self) -> View:
        """Display this run's source and heap, with buttons that move it, and never a later one."""
        from pgaslab.views import stepping
        from pgaslab.views.source import Fixed

        submission, stepper = self._submission, self._stepper

        @functools.cache
        def outcome() -> Source:
            return submission.run._source() if submission.run else Fixed()

        def position() -> stepping.Position:
            halt = stepper.halt
            barrier, places = (halt.barrier, halt.places) if halt else (None, ())
            own = submission.request.files
            texts = texts_of([*own, *(place.file for place in places if place)])
            ended = outcome() if submission.done else None
            return stepping.Position(barrier, places, stepper.holding, ended, texts)

        def press(button: str) -> None:
            if button == stepping.STOP:
                submission.interrupt()
            else:
                self._allow(everything=button == stepping.CONTINUE)

        return stepping.show(position, self._feed, press)

    def _allow(self, everything: bool) -> None:
        self._stepper.allow(everything)
        self._submission.wake.set()

    def _settle(self) -> None:
        try:
            super()._settle()
        finally:
            self._stepper.allow(everything=True)
