"""The thread that keeps a kernel's open views up to date."""

from __future__ import annotations

import functools
import logging
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from pgaslab.views.chart import Chart
from pgaslab.views.screen import Screen
from pgaslab.views.sources import Source

PERIOD = 0.1

#: The thread rests this many times as long as it worked, since the PEs need the cores.
REST = 4

#: Past this many, the oldest view becomes its picture.
MOST_SCREENS = 16

log = logging.getLogger(__name__)


class Feeder:
    """Owns the screens of one IPython shell. Its thread runs while there are any."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._screens: list[Screen] = []
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)

    def show(self, charts: Sequence[Chart], source: Source, choice: str | None) -> Screen:
        """Display a view in the running cell, and feed it from now on."""
        screen = Screen(charts, source, choice, self._request().get("cellId"))
        try:
            screen.open(with_bokeh=not any(other.widget.seen for other in self._screens))
        except BaseException:
            screen.close(last_picture=False)
            raise
        with self._lock:
            self._screens = [*self._screens, screen]
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="pgaslab views", daemon=True)
                self._thread.start()
        for oldest in self._screens[:-MOST_SCREENS]:
            self.close(oldest)
        return screen

    def close(self, screen: Screen, last_picture: bool = True) -> None:
        with self._lock:
            if screen not in self._screens:
                return
            self._screens = [other for other in self._screens if other is not screen]
        screen.close(last_picture)

    def _request(self) -> dict[str, Any]:
        return dict(self._shell.kernel.get_parent().get("metadata") or {})

    def _before_cell(self, info: Any) -> None:
        """Close the views whose outputs are gone: the cell is run again, or was deleted."""
        request = self._request()
        gone = {request.get("cellId"), *(request.get("deletedCells") or ())} - {None}
        for screen in self._screens:
            if screen.cell in gone:
                self.close(screen, last_picture=False)

    def _after_cell(self, result: Any) -> None:
        self._each(Screen.settle)

    def _each(self, step: Callable[[Screen], None]) -> None:
        for screen in self._screens:
            try:
                step(screen)
            except Exception:
                log.exception("A view could not be refreshed.")

    def _run(self) -> None:
        while True:
            began = time.thread_time()
            self._each(Screen.tick)
            time.sleep(max(PERIOD, min(REST * (time.thread_time() - began), 1.0)))
            with self._lock:
                if not self._screens:
                    self._thread = None
                    return


@functools.cache
def feeder_of(shell: Any) -> Feeder:
    return Feeder(shell)
