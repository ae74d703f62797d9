"""The kernel's end of a live view: a widget that is never displayed.

A displayed widget reopens as "model not found". So the output is a picture, and `widget.js` finds
it on the page and takes its place. BokehJS and the frames travel as messages, which unlike a
widget's state are never saved in a notebook; a page that comes late asks for them.
"""

from __future__ import annotations

import functools
import gzip
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import anywidget
import bokeh
import numpy as np
import traitlets
from bokeh.embed import json_item

from pgaslab.views.chart import LETTER_HEIGHT, LETTER_WIDTH, Axis, Chart, Frame
from pgaslab.views.figure import build
from pgaslab.views.sources import Focus


@functools.cache
def _bokehjs() -> bytes:
    script = Path(bokeh.__file__).parent / "server" / "static" / "js" / "bokeh.min.js"
    return gzip.compress(script.read_bytes(), 3)


def pack(panels: Sequence[tuple[Chart, Frame]], status: str, choice: str | None) -> bytes:
    """Frames as gzip of: the length of a JSON header, the header, and the columns of numbers.

    In the header such a column is {"at": its first number's index, "length": ...}.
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
            "sliders": [asdict(slider) for slider in frame.sliders],
            "empty": not frame.layers,
            "layers": {
                layer.name: {name: column(values) for name, values in frame.columns(layer).items()}
                for layer in chart.layers
            },
        }
        for chart, frame in panels
    ]
    header = json.dumps({"status": status, "choice": choice, "frames": frames}).encode()
    header += b" " * (-len(header) % 8)
    body = len(header).to_bytes(8, "little") + header + np.concatenate(numbers).tobytes()
    return gzip.compress(body, 1, mtime=0)


@functools.cache
def _blueprint(chart: Chart) -> str:
    return json.dumps({"name": chart.name, "wide": chart.wide, "item": json_item(build(chart))})


class Widget(anywidget.AnyWidget):
    """Draws frames in each element of class `slot`. It is `seen` once a page has answered."""

    # Text, not paths: anywidget would watch those for changes, on threads of its own.
    _esm = Path(__file__).with_suffix(".js").read_text("utf-8")
    _css = Path(__file__).with_suffix(".css").read_text("utf-8")

    slot = traitlets.Unicode().tag(sync=True)
    version = traitlets.Unicode(bokeh.__version__).tag(sync=True)
    letter = traitlets.Tuple((LETTER_WIDTH, LETTER_HEIGHT)).tag(sync=True)

    def __init__(
        self, slot: str, charts: Sequence[Chart], choose: Callable[[str | None], None]
    ) -> None:
        super().__init__(slot=slot)
        self.seen = False
        self.focus = Focus()
        self._choose = choose
        self._figures = f"[{','.join(map(_blueprint, charts))}]".encode()
        self._frames = b""
        self.on_msg(self._receive)
        self.send({"kind": "figures"}, [self._figures])

    def send_bokeh(self) -> None:
        self.send({"kind": "bokeh"}, [_bokehjs()])

    def send_frames(self, frames: bytes) -> None:
        self._frames = frames
        self.send({"kind": "frames"}, [frames])

    def _receive(self, _: Any, message: dict[str, Any], buffers: Any) -> None:
        match message:
            case {"kind": "hello"}:
                self.seen = True
                self.send({"kind": "figures"}, [self._figures])
                if self._frames:
                    self.send({"kind": "frames"}, [self._frames])
            case {"kind": "bokeh"}:
                self.send_bokeh()
            case {"kind": "choose", "choice": str() | None as choice}:
                self._choose(choice)
            case {"kind": "zoom", "to": [float() | int(), *_] as zoom} if len(zoom) == 4:
                self.focus = replace(self.focus, zoom=tuple(map(float, zoom)))
            case {"kind": "zoom"}:
                self.focus = replace(self.focus, zoom=None)
            case {"kind": "slide", "subject": int(subject), "to": dict(stops)}:
                self.focus = replace(self.focus, subject=subject, sliders=tuple(stops.items()))
