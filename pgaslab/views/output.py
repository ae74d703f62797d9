"""One displayed copy of a view: its widget, and the picture that stands in for it."""

from __future__ import annotations

import base64
import html
import threading
import time
import uuid
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from IPython.display import publish_display_data

from pgaslab.views.chart import Chart
from pgaslab.views.focus import MOVES, Focus
from pgaslab.views.picture import WIDTH, Panel, thumbnail
from pgaslab.views.source import Source, Tables
from pgaslab.views.widget import Widget, pack

#: The bytes of PNG in an output. In base 64, and with the widget's own state, which nbconvert
#: saves, that stays under 100 KB.
PICTURE_BYTES = 50_000

#: Behind a live widget the picture is only for saving, so it waits until the frames have not
#: changed for these seconds.
IDLE_SECONDS = 0.6
#: A new picture moves the live view on the page, which would cut a drag short.
LONGEST_DRAG = 5.0

CAPTION = (
    "This is a picture, refreshed while its kernel runs. If no interactive view takes its place, "
    "run <code>pip install anywidget</code> where the Jupyter server is installed, and reload."
)


@dataclass(frozen=True, eq=False)
class Drawing:
    """A view's frames, the bytes in which they are sent, and when they were made."""

    panels: Sequence[Panel]
    packed: bytes
    made: float


class LiveOutput:
    """`cell` is the id of the notebook cell that shows it, where the front end says."""

    def __init__(
        self, charts: Sequence[Chart], source: Source, focus: Focus, press: Callable[[str], None]
    ) -> None:
        self.cell: str | None = None
        self.focus = focus
        self._run: int | None = None
        self._charts, self._source = charts, source
        self._slot = f"pgaslab-{uuid.uuid4().hex}"
        # A picture takes ten times as long as a frame, so frames do not wait for its lock.
        self._feeding, self._painting = threading.Lock(), threading.Lock()
        self._moment: Hashable = None
        self._options: dict[str, Any] = {}
        self._drawing = self._painted = self._settled = Drawing((), b"", 0.0)
        self._bundle: dict[str, Any] = {}
        self._pictured = b""
        self.widget = Widget(self._slot, charts, self._pick, press)

    def open(self, with_bokeh: bool) -> None:
        if with_bokeh:
            self.widget.send_bokeh()
        self.feed()
        self._settled = self._publish(update=False)

    def feed(self) -> None:
        """Send the widget a new frame, if anything has changed."""
        with self._feeding:
            focus, status = self.focus, self._source.status
            moment = (self._source.version(), focus)
            if moment == self._moment and not self._source.running:
                return
            try:
                tables = replace(self._source.tables(), focus=focus)
                run, last = tables.trace.run if tables.trace else None, self._run
                self._run = run
                if last not in (None, run) and (focus.window or focus.step):
                    # They were places in a run that is no longer the one shown.
                    self._pick({"window": None, "step": None})
                    return
                self._options = _options(tables)
                panels = [(chart, chart.frame(tables, focus.variable)) for chart in self._charts]
            except Exception as error:
                if not self._drawing.panels:
                    raise
                # A lab may stop in the middle of a frame; the next one is then right.
                if moment != (self._source.version(), focus):
                    return
                notes = (f"This view is out of date: {type(error).__name__}: {error}",)
                panels = [(chart, replace(old, notes=notes)) for chart, old in self._drawing.panels]
            self._moment = moment
            packed = pack(panels, status, focus, self._options)
            if packed != self._drawing.packed:
                self._drawing = Drawing(panels, packed, time.monotonic())
                self.widget.send_frames(packed)

    def repaint(self) -> None:
        """Replace the picture if it is out of date: at once, if it is all that the user sees."""
        idle = not self._source.running and time.monotonic() - self._drawing.made >= IDLE_SECONDS
        if self._painted is not self._drawing and (idle or not self.widget.seen):
            self._publish(timeout=LONGEST_DRAG)

    def settle(self) -> None:
        """Send the present picture now, whether or not `repaint` has sent it."""
        self.feed()
        if self._settled is not self._drawing:
            self._settled = self._publish()

    def close(self) -> None:
        with self._feeding:
            self.widget.layout.close()
            self.widget.close()

    def _pick(self, changes: dict[str, Any]) -> None:
        # A page may send a number that its user has only half typed.
        with suppress(TypeError, ValueError, KeyError):
            self.focus = self.focus.changed(changes)

    def _publish(self, update: bool = True, timeout: float = 0) -> Drawing:
        with self._painting:
            drawing = self._drawing
            if self._painted is not drawing:
                # Marked first, so that a picture that cannot be painted is not tried for ever.
                self._painted = drawing
                # The status and the menus, which change with most runs, are not in a picture.
                content = pack(drawing.panels, "", Focus())
                if content != self._pictured:
                    self._bundle, self._pictured = _bundle(drawing.panels, self._slot), content
            if not self.widget.released.wait(timeout):
                self.widget.released.set()
            publish_display_data(self._bundle, transient={"display_id": self._slot}, update=update)
            return drawing


def _options(tables: Tables) -> dict[str, Any]:
    """What the menus of filters offer."""
    used = set() if tables.trace is None else set(tables.trace.totals["op"].tolist())
    ops = ["put", "get", "atomic", *(op.name.lower() for op in MOVES if op in used)]
    names = [block.array.name for block in tables.allocations]
    return {"variable": [*dict.fromkeys(names)][-200:], "op": ops, "pe": [*range(tables.n)]}


def _bundle(panels: Sequence[Panel], slot: str) -> dict[str, Any]:
    # A dashboard's tables would leave too few of the bytes for its plots.
    plots = [(chart, replace(frame, sheets=(), readout="")) for chart, frame in panels]
    png = thumbnail(panels if len(panels) <= 3 else plots, PICTURE_BYTES)
    encoded = base64.b64encode(png).decode()
    words = "\n".join(f"{frame.title}. {frame.summary}" for _, frame in panels)
    bundle = {
        "text/plain": words,
        "text/html": (
            f'<div class="pgaslab-view {slot}">'
            f'<img src="data:image/png;base64,{encoded}" alt="{html.escape(words)}" '
            f'width="{WIDTH}" style="max-width:100%">'
            f'<div style="color:#8c8c8c;font-size:12px">{CAPTION}</div></div>'
        ),
    }
    # A second copy, if there is room, is for the exporters that cannot use HTML.
    return {**bundle, "image/png": encoded} if 2 * len(png) <= PICTURE_BYTES else bundle
