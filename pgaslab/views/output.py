"""One displayed copy of a view: its widget, and the picture that stands in for it."""

from __future__ import annotations

import base64
import html
import json
import threading
import time
import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pgaslab.display import Output
from pgaslab.views.chart import Chart
from pgaslab.views.focus import MOVES, Focus
from pgaslab.views.moment import banner_of, tables_for
from pgaslab.views.picture import WIDTH, Panel, thumbnail
from pgaslab.views.source import Source, Tables
from pgaslab.views.widget import STATE_BYTES, Widget, pack

#: The most that a view adds to a notebook's file. Its picture has what the rest leaves.
VIEW_BYTES = 100_000

#: A picture of fewer bytes could not be read, so it keeps these however long its words are.
LEGIBLE_BYTES = 10_000

#: Behind a live widget the picture is only for saving, so it waits until the frames have not
#: changed for these seconds.
IDLE_SECONDS = 0.6

#: While a run goes on, the charts in a closed tab are drawn this often.
HIDDEN_SECONDS = 2.0

CAPTION = "This is a picture. Run this cell again for a live view."
NO_WIDGETS = (
    "This is a picture, refreshed while its kernel runs, since the page has no live views. Run "
    "<code>pip install anywidget</code> where the Jupyter server is installed, reload, and run "
    "this cell again."
)


@dataclass(frozen=True, eq=False)
class Drawing:
    """A view's frames, the bytes in which they are sent, and when they were made.

    `shown` names the charts that the page has on screen.
    """

    panels: Sequence[Panel] = ()
    shown: tuple[str, ...] = ()
    packed: bytes = b""
    made: float = 0.0


class LiveOutput:
    """A page numbers what its user asks for. Each frame bears the `ticket` that it answers."""

    def __init__(
        self,
        charts: Sequence[Chart],
        source: Source,
        focus: Focus,
        front: Sequence[Chart],
        press: Callable[[str], None],
    ) -> None:
        self.opened = time.monotonic()
        self.caption = CAPTION
        #: Called when a page is waiting for `feed` or `repaint`.
        self.hurry: Callable[[], None] = lambda: None
        self.focus = focus
        self._run: int | None = None
        self._charts, self._source, self._press = charts, source, press
        self._shown = tuple(chart.name for chart in front or charts)
        self._slot = f"pgaslab-{uuid.uuid4().hex}"
        # A picture takes ten times as long as a frame, so frames do not wait for its lock.
        self._feeding, self._painting = threading.Lock(), threading.Lock()
        self._picking = threading.Lock()
        #: Whether a page puts new pictures into the notebook itself, at a moment that suits it.
        self._kept = False
        self._ticket = self._answered = 0
        self._saving = False
        self._dropped: tuple[str, ...] = ()
        #: When all charts were last drawn, and the state of the source and the page then.
        self._whole_at = 0.0
        self._moment: Hashable = None
        self._options: dict[str, Any] = {}
        self._drawing = self._painted = self._settled = Drawing()
        self._png = self._pictured = b""
        self._captioned = CAPTION
        self._bundle: dict[str, Any] = {}
        self.widget = Widget(self._slot, charts, [chart.name for chart in front], self._receive)
        self._picture, self._text = self._output("picture"), self._output("text")
        self.cell = self._picture.cell

    @property
    def awaited(self) -> bool:
        """Whether a control on the page is waiting for a frame."""
        return self._ticket != self._answered

    @property
    def saving(self) -> bool:
        """Whether a save is waiting for a picture."""
        return self._saving

    def open(self, with_bokeh: bool) -> None:
        if with_bokeh:
            self.widget.send_bokeh()
        self.feed()
        self._settled = self._publish()

    def feed(self, whole: bool = False) -> None:
        """Send the widget a new frame, if anything has changed.

        Unless the `whole` is asked for, the charts that are out of sight may be left for later.
        """
        with self._feeding:
            # The ticket is read first, so that it never claims a pick that the frame lacks.
            ticket, shown, running = self._ticket, self._shown, self._source.running
            version, status = self._source.version(), self._source.status
            if (version, self.focus, ticket) == self._moment and not running:
                return
            due = not running or time.monotonic() - self._whole_at > HIDDEN_SECONDS
            whole |= (due and ticket == self._answered) or not self._drawing.panels
            try:
                focus, panels = self._draw(None if whole else shown)
            except Exception as error:
                if not self._drawing.panels:
                    raise
                # A lab may stop in the middle of a frame; the next one is then right.
                if version != self._source.version():
                    return
                banner = (f"This view is out of date: {type(error).__name__}: {error}",)
                focus = self.focus
                panels = [(c, replace(old, banner=banner)) for c, old in self._drawing.panels]
            if whole or len(shown) == len(panels):
                self._moment, self._whole_at = (version, focus, ticket), time.monotonic()
            packed = pack(panels, status, focus, options=self._options, ticket=ticket, whole=whole)
            self._answered = ticket
            if packed != self._drawing.packed:
                self._drawing = Drawing(panels, shown, packed, time.monotonic())
                self.widget.post("frames", {"kind": "frames"}, packed)

    def repaint(self) -> None:
        """Replace the picture if it is out of date: at once, if it is all that the user sees."""
        if self._saving:
            self._saving = False
            self.settle()
            self.widget.send({"kind": "painted"})
        idle = not self._source.running and time.monotonic() - self._drawing.made >= IDLE_SECONDS
        stale = self._painted is not self._drawing and (idle or not self.widget.seen)
        if stale or self._captioned != self.caption:
            self._publish()

    def settle(self) -> None:
        """Send the present picture now, whether or not `repaint` has sent it."""
        self.feed(whole=True)
        if self._settled is not self._drawing:
            self._settled = self._publish(again=not self.widget.seen)

    def write(self, text: str) -> None:
        """Show `text` under the view, in place of the last."""
        self._text.show({"text/plain": text})

    def close(self) -> None:
        with self._feeding:
            self.widget.layout.close()
            self.widget.close()

    def _draw(self, only: Sequence[str] | None) -> tuple[Focus, list[Panel]]:
        """Draw the charts named in `only`, or all. The others keep their last frames."""
        asked = self.focus
        tables = tables_for(self._source, asked)
        run, last = tables.trace.run if tables.trace else None, self._run
        self._run = run
        if run not in (None, last):
            self._dropped = ()
        if last not in (None, run):
            # They were places in a run that is no longer the one shown.
            self._pick({"window": None, "step": None})
            tables = replace(tables, focus=replace(tables.focus, window=None, step=None))
            only = None
        if asked.pe != tables.focus.pe:
            self._pick({"pe": None})
            self._dropped = (f"There is no PE {asked.pe} any more, so its filter was dropped.",)
        self._options = _options(tables)
        banner, old = (*banner_of(self._charts, tables), *self._dropped), dict(self._drawing.panels)
        panels = []
        for chart in self._charts:
            fresh = only is None or chart.name in only
            frame = chart.frame(tables, tables.focus.variable) if fresh else old[chart]
            panels.append((chart, replace(frame, banner=banner)))
        return tables.focus, panels

    def _receive(self, message: Mapping[str, Any]) -> None:
        match message:
            case {"kind": "pick", "changes": dict() as changes}:
                self._pick(changes)
            case {"kind": "press", "button": str() as button}:
                self._press(button)
            case {"kind": "look", "charts": list() as names}:
                self._shown = tuple(c.name for c in self._charts if c.name in names) or self._shown
            case {"kind": "kept"}:
                self._kept = True
            case {"kind": "save"}:
                self._saving = True
        if isinstance(ticket := message.get("ticket"), int):
            self._ticket = max(self._ticket, ticket)
        self.hurry()

    def _pick(self, changes: dict[str, Any]) -> None:
        # A page may send a number that its user has only half typed.
        with self._picking, suppress(TypeError, ValueError, KeyError):
            self.focus, self._dropped = self.focus.changed(changes), ()

    def _publish(self, again: bool = False) -> Drawing:
        with self._painting:
            drawing, self._captioned = self._drawing, self.caption
            if self._painted is not drawing:
                # Marked first, so that a picture that cannot be painted is not tried for ever.
                self._painted = drawing
                panels = [panel for panel in drawing.panels if panel[0].name in drawing.shown]
                # The status and the menus, which change with most runs, are not in a picture.
                content, room = pack(panels, "", Focus()), _room(_words(drawing.panels))
                if content != self._pictured or len(self._png) > room:
                    self._png, self._pictured = thumbnail(panels, room), content
            bundle = _bundle(drawing.panels, self._png, self._slot, self._captioned)
            # A new output moves the live view on the page, and closes a menu that is open.
            if again or bundle != self._bundle:
                self._picture.show(bundle, publish=not self._kept)
            self._bundle = bundle
            return drawing

    def _output(self, name: str) -> Output:
        """An output that a page puts back, if its file is older."""
        return Output(lambda message: self.widget.post(name, {**message, "restore": True}))


def _options(tables: Tables) -> dict[str, Any]:
    """What the menus of filters offer."""
    used = set() if tables.trace is None else set(tables.trace.totals["op"].tolist())
    ops = ["put", "get", "atomic", *(op.name.lower() for op in MOVES if op in used)]
    names = [block.array.name for block in tables.allocations]
    return {"variable": [*dict.fromkeys(names)][-200:], "op": ops, "pe": [*range(tables.n)]}


def _words(panels: Sequence[Panel]) -> str:
    first = panels[0][1]
    lines = (f"{frame.title}. {frame.summary}" for _, frame in panels)
    return "\n".join(filter(None, [*lines, *first.banner, first.origin]))


def _room(words: str) -> int:
    """The bytes of PNG that fit, in base 64, beside the widget's state and the view's words."""
    markup = 500
    text = markup + len(json.dumps([words, html.escape(words), NO_WIDGETS]))
    return max((VIEW_BYTES - STATE_BYTES - text) * 3 // 4, LEGIBLE_BYTES)


def _bundle(panels: Sequence[Panel], png: bytes, slot: str, caption: str) -> dict[str, Any]:
    encoded, words = base64.b64encode(png).decode(), _words(panels)
    bundle = {
        "text/plain": words,
        "text/html": (
            f'<div class="pgaslab-view {slot}">'
            f'<img src="data:image/png;base64,{encoded}" alt="{html.escape(words)}" '
            f'width="{WIDTH}" style="max-width:100%">'
            f'<div style="color:#8c8c8c;font-size:12px">{caption}</div></div>'
        ),
    }
    # A second copy, if there is room, is for the exporters that cannot use HTML.
    return {**bundle, "image/png": encoded} if 2 * len(png) <= _room(words) else bundle
