"""The kernel's end of a live view: a widget that is never displayed.

A displayed widget reopens as "model not found". So the output is a picture, and `widget.js` finds
it on the page and takes its place. BokehJS and the frames travel as messages, which unlike a
widget's state are never saved in a notebook; a page that comes late asks for them.
"""

from __future__ import annotations

import functools
import gzip
import json
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import anywidget
import bokeh
import numpy as np
import traitlets
from bokeh.embed import json_item

from pgaslab.views.chart import DARK, LETTER_HEIGHT, LETTER_WIDTH, Alert, Axis, Chart, Frame
from pgaslab.views.figure import build
from pgaslab.views.focus import Focus


def _text(*names: str) -> str:
    """Some files without their indents and comment lines: nbconvert saves a copy for each view."""
    whole = "".join(Path(__file__).with_name(name).read_text("utf-8") for name in names)
    return re.sub(r"(?m)^\s*(//.*\n|/\*.*\*/\n)?", "", whole)


SCRIPT, STYLE = (
    _text("controls.js", "panel.js", "pane.js", "notebook.js", "widget.js"),
    _text("widget.css", "pane.css"),
)
#: What nbconvert saves of a widget: those two, its other traits and its layout.
STATE_BYTES = len(json.dumps([SCRIPT, STYLE])) + 2_500
CONSTANTS = {"version": bokeh.__version__, "letter": (LETTER_WIDTH, LETTER_HEIGHT)}


_widgets: WeakValueDictionary[str, Widget] = WeakValueDictionary()


@functools.cache
def bokehjs() -> bytes:
    script = Path(bokeh.__file__).parent / "server" / "static" / "js" / "bokeh.min.js"
    return gzip.compress(script.read_bytes(), 3)


def pack(panels: Sequence[tuple[Chart, Frame]], status: str, focus: Focus, **more: Any) -> bytes:
    """Frames as gzip of: the length of a JSON header, the header, and the columns of numbers.

    In the header such a column is {"at": its first number's index, "length": ...}. The header
    also has `more`: the filters' `options`, and the `ticket` of the last control that was answered.
    """
    numbers: list[Any] = [np.empty(0, "<f8")]
    count = 0

    def column(values: Any) -> Any:
        nonlocal count
        if not isinstance(values, np.ndarray):
            return values
        if values.dtype.kind not in "iuf":
            return values.tolist()
        numbers.append(values.astype("<f8"))
        count += len(values)
        return {"at": count - len(values), "length": len(values)}

    def axis(axis: Axis) -> dict[str, Any]:
        return {**vars(axis), "ticks": list(axis.ticks.items())}

    frames = [
        {
            **{name: value for name, value in vars(frame).items() if name != "table"},
            "x": axis(frame.x),
            "y": axis(frame.y),
            "legend": [asdict(key) for key in frame.legend],
            "notes": [(note, isinstance(note, Alert)) for note in (*frame.notes, *frame.hints)],
            "sliders": [asdict(slider) for slider in frame.sliders],
            "sheets": "".join(sheet.html() for sheet in frame.sheets),
            "steps": [vars(step) for step in frame.steps],
            "empty": not frame.layers,
            "layers": {
                layer.name: {name: column(values) for name, values in frame.columns(layer).items()}
                for layer in chart.layers
            },
        }
        for chart, frame in panels
    ]
    moment = {"status": status, "focus": vars(focus), "options": {}, "ticket": 0, **more}
    header = json.dumps({**moment, "frames": frames, "dark": DARK.copy()}).encode()
    header += b" " * (-len(header) % 8)
    body = len(header).to_bytes(8, "little") + header + np.concatenate(numbers).tobytes()
    return gzip.compress(body, 1, mtime=0)


@functools.lru_cache(16)
def _empty_figure(chart: Chart) -> str:
    traits = {name: getattr(chart, name) for name in ("name", "wide", "filtered", "pe_rows")}
    layers = [vars(layer) for layer in chart.layers]
    return json.dumps({**traits, "layers": layers, "item": json_item(build(chart))})


def empty_figures(charts: Sequence[Chart]) -> bytes:
    """All that a page needs to build the charts' empty figures."""
    return f"[{','.join(map(_empty_figure, charts))}]".encode()


def is_view(comm: str) -> bool:
    """Whether the comm with this id is a `Widget`'s."""
    return comm in _widgets


class Widget(anywidget.AnyWidget):
    """Draws frames in each element of class `slot`. It is `seen` once a page has answered.

    The charts named in `front` share a pane, and the others go in its tabs.
    """

    # Text, not paths: anywidget would watch those for changes, on threads of its own.
    _esm, _css = SCRIPT, STYLE

    slot = traitlets.Unicode().tag(sync=True)
    front: Any = traitlets.List().tag(sync=True)
    #: Whether the kernel takes the page's messages while a cell runs.
    prompt = traitlets.Bool().tag(sync=True)
    version = traitlets.Unicode(bokeh.__version__).tag(sync=True)
    letter = traitlets.Tuple((LETTER_WIDTH, LETTER_HEIGHT)).tag(sync=True)

    def __init__(
        self,
        slot: str,
        charts: Sequence[Chart],
        front: Sequence[str],
        listener: Callable[[Mapping[str, Any]], None],
    ) -> None:
        super().__init__(slot=slot, front=list(front))
        self.seen = False
        self._listener = listener
        #: The last message on each subject, for a page that comes late.
        self._last: dict[str, tuple[dict[str, Any], list[bytes]]] = {}
        # Such a page must not get an older message after a newer one.
        self._sending = threading.Lock()
        self.on_msg(self._receive)
        _widgets[self.model_id] = self
        self.post("figures", {"kind": "figures"}, empty_figures(charts))

    def send_bokeh(self) -> None:
        self.send({"kind": "bokeh"}, [bokehjs()])

    def post(self, subject: str, message: dict[str, Any], *buffers: bytes) -> None:
        """Send a message to the pages that are open, and to those that open later."""
        with self._sending:
            self._last[subject] = message, list(buffers)
            self.send(message, list(buffers))

    def _receive(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        match message:
            case {"kind": "hello"}:
                late, self.seen = self.seen, True
                with self._sending:
                    for last, attached in self._last.values():
                        self.send({**last, "late": late}, attached)
            case {"kind": "bokeh"}:
                self.send_bokeh()
            case _:
                self._listener(message)
