"""The threads that keep a kernel's open views up to date: one sends frames, one paints."""

from __future__ import annotations

import functools
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from pgaslab.views.screen import Screen

#: The least time between two rounds of each job.
PERIODS = {Screen.feed: 0.1, Screen.repaint: 0.4}

#: A thread rests this many times as long as it worked, since the PEs need the cores.
REST = 4
LONGEST_REST = 2.0

#: Past this many, the oldest view becomes its picture.
MOST_SCREENS = 16

log = logging.getLogger(__name__)


class Feeder:
    """Owns the screens of one IPython shell. Its threads sleep while there are none."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._screens: list[Screen] = []
        #: True during a cell that nbconvert or its like runs, where only the last picture is kept.
        self._unattended = False
        self._change = threading.Condition()
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)
        for job in PERIODS.items():
            threading.Thread(target=self._run, args=job, name="pgaslab views", daemon=True).start()

    def show(self, screen: Screen) -> None:
        """Display a view in the running cell, and feed it from now on."""
        screen.cell = self._request("metadata").get("cellId")
        try:
            screen.open(with_bokeh=not any(other.widget.seen for other in self._screens))
        except BaseException:
            screen.close()
            raise
        with self._change:
            self._screens = [*self._screens, screen]
            self._change.notify_all()
        for oldest in self._screens[:-MOST_SCREENS]:
            self.close(oldest)

    def close(self, screen: Screen, last_picture: bool = True) -> None:
        with self._change:
            if screen not in self._screens:
                return
            self._screens = [other for other in self._screens if other is not screen]
        if last_picture:
            _attempt(Screen.settle, [screen])
        screen.close()

    def _request(self, part: str) -> dict[str, Any]:
        return dict(self._shell.kernel.get_parent().get(part) or {})

    def _before_cell(self, info: Any) -> None:
        """Close the views whose outputs are gone: the cell is run again, or was deleted."""
        self._unattended = not self._request("content").get("allow_stdin", True)
        request = self._request("metadata")
        gone = {request.get("cellId"), *(request.get("deletedCells") or ())} - {None}
        for screen in self._screens:
            if screen.cell in gone:
                self.close(screen, last_picture=False)

    def _after_cell(self, result: Any) -> None:
        """nbconvert and its like listen only until a cell ends. A page need not be kept waiting."""
        page = self._request("metadata").get("cellId") and self._request("content").get(
            "allow_stdin"
        )
        if not page:
            _attempt(Screen.settle, [screen for screen in self._screens if not screen.widget.seen])
        self._unattended = False

    def _run(self, job: Callable[[Screen], None], period: float) -> None:
        while True:
            with self._change:
                screens = self._change.wait_for(lambda: self._screens)
            began = time.thread_time()
            _attempt(job, [each for each in screens if each.widget.seen or not self._unattended])
            time.sleep(max(period, min(REST * (time.thread_time() - began), LONGEST_REST)))


def _attempt(job: Callable[[Screen], None], screens: Sequence[Screen]) -> None:
    for screen in screens:
        try:
            job(screen)
        except Exception:
            log.exception("A view could not be refreshed.")


@functools.cache
def feeder_of(shell: Any) -> Feeder:
    return Feeder(shell)
