"""The threads that keep a kernel's open views up to date: one sends frames, one paints."""

from __future__ import annotations

import functools
import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from pgaslab.display import Output
from pgaslab.views.inbox import Inbox
from pgaslab.views.output import CAPTION, NO_WIDGETS, LiveOutput
from pgaslab.views.widget import is_view

#: The least time between two rounds of frames, and of pictures, unless a page is waiting.
FRAME_SECONDS, PICTURE_SECONDS = 0.1, 0.4
#: A page that has answered no view for this long has no widgets.
SILENT_SECONDS = 8.0

#: A thread rests this many times as long as it worked, since the PEs need the cores.
REST = 4
LONGEST_REST = 2.0
#: Not for this long after a control was used, though: what it set off may be about to show.
EAGER_SECONDS = 1.0

#: Past this many, the oldest view becomes its picture.
MAX_OUTPUTS = 16

log = logging.getLogger(__name__)


class Feeder:
    """Owns the outputs of one IPython shell. Its threads sleep while there are none."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._outputs: list[LiveOutput] = []
        #: True during a cell that nbconvert or its like runs, where only the last picture is kept.
        self._unattended = False
        self._change = threading.Condition()
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", self._after_cell)
        self._prompt = Inbox(shell.kernel, is_view).open
        #: Since when a page's messages have been read as they come, and whether any has come.
        self._listening = 0.0 if self._prompt else math.inf
        self._heard = False
        self._asked = -math.inf
        Output.mirror = self._mirror
        self._frame_wanted, self._picture_wanted = threading.Event(), threading.Event()
        for job in (
            (LiveOutput.feed, FRAME_SECONDS, self._frame_wanted),
            (self._repaint, PICTURE_SECONDS, self._picture_wanted),
        ):
            threading.Thread(target=self._run, args=job, name="pgaslab views", daemon=True).start()

    def show(self, output: LiveOutput) -> None:
        """Display a view in the running cell, and feed it from now on."""
        output.hurry, output.widget.prompt = self._hurry, self._prompt
        try:
            output.open(with_bokeh=not any(other.widget.seen for other in self._outputs))
        except BaseException:
            output.close()
            raise
        with self._change:
            self._outputs = [*self._outputs, output]
            self._change.notify_all()
        for oldest in self._outputs[:-MAX_OUTPUTS]:
            self.close(oldest)

    def close(self, output: LiveOutput, last_picture: bool = True) -> None:
        with self._change:
            if output not in self._outputs:
                return
            self._outputs = [other for other in self._outputs if other is not output]
        if last_picture:
            _attempt(LiveOutput.settle, [output])
        output.close()

    def _mirror(self, message: dict[str, Any]) -> None:
        """Have a view keep another cell's status line up to date, on a page that was reloaded."""
        for output in [each for each in self._outputs if each.widget.seen][:1]:
            output.widget.post(f"status of {message['cell']}", message)

    def _hurry(self) -> None:
        if any(output.awaited for output in self._outputs):
            self._asked = time.monotonic()
            self._frame_wanted.set()
        if any(output.saving for output in self._outputs):
            self._picture_wanted.set()

    def _repaint(self, output: LiveOutput) -> None:
        self._heard |= any(each.widget.seen for each in self._outputs)
        silent = time.monotonic() - max(output.opened, self._listening) > SILENT_SECONDS
        missing = silent and output.cell is not None and not self._heard
        output.caption = NO_WIDGETS if missing else CAPTION
        output.repaint()

    def _request(self, part: str) -> dict[str, Any]:
        return dict(self._shell.kernel.get_parent().get(part) or {})

    def _before_cell(self, info: Any) -> None:
        """Close the views whose outputs are gone: the cell is run again, or was deleted."""
        self._unattended = not self._request("content").get("allow_stdin", True)
        if not self._prompt:
            self._listening = math.inf
        request = self._request("metadata")
        gone = {request.get("cellId"), *(request.get("deletedCells") or ())} - {None}
        for output in self._outputs:
            if output.cell in gone:
                self.close(output, last_picture=False)

    def _after_cell(self, result: Any) -> None:
        """nbconvert and its like listen only until a cell ends. A page need not be kept waiting."""
        page = self._request("metadata").get("cellId") and self._request("content").get(
            "allow_stdin"
        )
        if not page:
            _attempt(
                LiveOutput.settle, [output for output in self._outputs if not output.widget.seen]
            )
        self._unattended = False
        self._listening = min(self._listening, time.monotonic())

    def _run(
        self, job: Callable[[LiveOutput], None], period: float, wanted: threading.Event
    ) -> None:
        while True:
            with self._change:
                outputs = self._change.wait_for(lambda: self._outputs)
            wanted.clear()
            outputs = sorted(outputs, key=lambda each: not each.awaited)
            began = time.thread_time()
            _attempt(job, [each for each in outputs if each.widget.seen or not self._unattended])
            rest = min(REST * (time.thread_time() - began), LONGEST_REST)
            eager = time.monotonic() - self._asked < EAGER_SECONDS
            wanted.wait(period if eager else max(period, rest))


def _attempt(job: Callable[[LiveOutput], None], outputs: Sequence[LiveOutput]) -> None:
    for output in outputs:
        try:
            job(output)
        except Exception:
            log.exception("A view could not be refreshed.")


@functools.cache
def feeder_of(shell: Any) -> Feeder:
    return Feeder(shell)
