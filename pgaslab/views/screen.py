"""One displayed copy of a view: its widget, and the picture that stands in for it."""

from __future__ import annotations

import base64
import html
import threading
import time
import uuid
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from IPython.display import publish_display_data

from pgaslab.views.chart import Chart, Frame
from pgaslab.views.picture import WIDTH, Panel, thumbnail
from pgaslab.views.sources import Source
from pgaslab.views.widget import Widget, pack

#: The bytes of PNG in an output. In base 64, and with the widget's own state, which nbconvert
#: saves, that stays under 100 KB.
PICTURE_BYTES = 58_000

#: Behind a live widget the picture is only for saving, so it waits for this long a lull.
LULL = 0.6

CAPTION = (
    "This is a picture, refreshed while its kernel runs. If no interactive view takes its place, "
    "run <code>pip install anywidget</code> where the Jupyter server is installed, and reload."
)


class Screen:
    """`cell` is the id of the notebook cell that shows it, where the front end says."""

    def __init__(
        self, charts: Sequence[Chart], source: Source, choice: str | None, cell: str | None
    ) -> None:
        self.cell, self.source, self.choice = cell, source, choice
        self._charts = charts
        self._slot = f"pgaslab-{uuid.uuid4().hex}"
        self._lock = threading.Lock()
        self._drawn: Hashable = None
        self._panels: list[Panel] = []
        self._frames = self._painted = self._settled = b""
        self._bundle: dict[str, Any] = {}
        self._changed = self._rested = 0.0
        self.widget = Widget(self._slot, charts, self._choose)

    def open(self, with_bokeh: bool) -> None:
        if with_bokeh:
            self.widget.send_bokeh()
        with self._lock:
            self._draw()
            self._publish(update=False)
            self._settled = self._frames

    def tick(self) -> None:
        """Send a new frame if anything has changed, and a new picture if one is due."""
        with self._lock:
            self._draw()
            now = time.monotonic()
            lull = not self.source.running and now - self._changed >= LULL
            if self._painted != self._frames and (
                lull if self.widget.seen else now >= self._rested
            ):
                self._publish()

    def settle(self) -> None:
        """With no page to show the widget, bring the picture up to date before a cell ends.

        nbconvert listens only while a cell runs, so it may have missed what `tick` sent.
        """
        if self.widget.seen:
            return
        with self._lock:
            self._draw()
            if self._settled != self._frames:
                self._publish()
                self._settled = self._frames

    def close(self, last_picture: bool) -> None:
        with self._lock:
            if last_picture and self._painted != self._frames:
                self._publish()
            self.widget.layout.close()
            self.widget.close()

    def _choose(self, choice: str | None) -> None:
        self.choice = choice

    def _draw(self) -> None:
        choice, status = self.choice, self.source.status
        moment = (self.source.version(), choice)
        if moment == self._drawn and not self.source.running:
            return
        try:
            tables = self.source.tables()
            self._panels = [(chart, chart.draw(tables, choice)) for chart in self._charts]
        except Exception as error:
            if not self._panels:
                raise
            # A lab may stop or free an array in the middle of a frame; the next is then right.
            if moment != (self.source.version(), choice):
                return
            note = f"This view is out of date: {type(error).__name__}: {error}"
            self._panels = [(chart, _with_note(frame, note)) for chart, frame in self._panels]
        self._drawn = moment
        frames = pack(self._panels, status, choice)
        if frames != self._frames:
            self._frames, self._changed = frames, time.monotonic()
            self.widget.send_frames(frames)

    def _publish(self, update: bool = True) -> None:
        if self._painted != self._frames:
            # Marked first, so that a picture that cannot be painted is not tried for ever.
            self._painted, began = self._frames, time.thread_time()
            self._bundle = self._paint()
            self._rested = time.monotonic() + max(0.5, 4 * (time.thread_time() - began))
        publish_display_data(self._bundle, transient={"display_id": self._slot}, update=update)

    def _paint(self) -> dict[str, Any]:
        png = thumbnail(self._panels, PICTURE_BYTES)
        encoded = base64.b64encode(png).decode()
        words = "\n".join(f"{frame.title}. {frame.summary}" for _, frame in self._panels)
        bundle = {
            "text/plain": words,
            "text/html": (
                f'<div class="pgaslab-view {self._slot}">'
                f'<img src="data:image/png;base64,{encoded}" alt="{html.escape(words)}" '
                f'width="{WIDTH}" style="max-width:100%">'
                f'<div style="color:#8c8c8c;font-size:12px">{CAPTION}</div></div>'
            ),
        }
        # A second copy, if there is room, is for the exporters that cannot use HTML.
        return {**bundle, "image/png": encoded} if 2 * len(png) <= PICTURE_BYTES else bundle


def _with_note(frame: Frame, note: str) -> Frame:
    return frame if note in frame.notes else replace(frame, notes=(*frame.notes, note))
