"""What a chart is, whichever library draws it.

A `Chart` is the part that never changes, from which a figure is built once. Its `draw` is a pure
function from tables to a `Frame`: the columns, ranges and words of one moment.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from pgaslab.markup import Row, html_table
from pgaslab.views.source import Tables

#: Equally long arrays or lists, by name.
Columns = Mapping[str, Any]

#: What a page in a dark theme draws in place of each colour that `themed` has been given.
DARK: dict[str, str] = {}


def themed(light: str, dark: str) -> str:
    """Give the colour `light`, which becomes `dark` in a dark theme."""
    DARK[light] = dark
    return light


#: A grey that shows on light and dark backgrounds alike.
GREY = "#8c8c8c"
#: For what belongs to no one PE.
SLATE = themed("#56606b", "#74808d")
#: The colour of text.
INK = themed("#212121", "#e6e6e6")
#: Ink, by whether what lies under it is bright in a light theme and in a dark one. A colour has
#: one dark twin, so black and white each have two spellings.
_INKS = {
    (True, True): "#000000",
    (True, False): themed("#000001", "#ffffff"),
    (False, True): themed("#fffffe", "#000000"),
    (False, False): "#ffffff",
}

#: The columns that each kind of layer needs. A label shows only while it fits in `width` by
#: `height`, which are in the axes' units.
COLUMNS = {
    "boxes": ("left", "right", "bottom", "top", "colour"),
    "lines": ("xs", "ys", "colour"),
    "points": ("x", "y", "colour"),
    "labels": ("x", "y", "text", "colour", "width", "height"),
}

#: The pixels that one character of a label takes.
LETTER_WIDTH, LETTER_HEIGHT = 7.5, 11.0

Marker = Literal["circle", "diamond", "triangle", "inverted_triangle", "square", "plus", "star"]


class Alert(str):
    """A note that is drawn as a warning. Other notes are routine facts."""

    __slots__ = ()


@dataclass(frozen=True)
class Layer:
    """One kind of mark. `tips` pairs each heading of the hover box with a column of text.

    A click on a box sets the field `picks` of the view's `Focus` to its column "pick". Of a `timed`
    layer, only the rows show whose column "step" is the frame's step ("now"), lies before it
    ("past"), or begins a "span" that holds it and ends before the column "until".
    """

    name: str
    kind: Literal["boxes", "lines", "points", "labels"]
    tips: tuple[tuple[str, str], ...] = ()
    alpha: float = 1.0
    size: float = 2.0
    dashed: bool = False
    marker: Marker = "circle"
    picks: Literal["", "pe", "phase", "variable"] = ""
    timed: Literal["", "now", "past", "span"] = ""
    extra: tuple[str, ...] = ()

    @property
    def columns(self) -> tuple[str, ...]:
        wanted = {"pick": self.picks, "step": self.timed, "until": self.timed == "span"}
        optional = [name for name, used in wanted.items() if used]
        return (*COLUMNS[self.kind], *(column for _, column in self.tips), *optional, *self.extra)


@dataclass(frozen=True)
class Axis:
    """An axis from `start` to `end`. An empty `ticks` has none.

    An axis of time that is drawn anew for each zoom has the `whole` range to go back to, and
    `scale` units to a second.
    """

    label: str = ""
    start: float = 1.0
    end: float = 10.0
    ticks: Mapping[float, str] = field(default_factory=dict)
    whole: tuple[float, float] | None = None
    scale: float = 1.0


@dataclass(frozen=True)
class Key:
    """An entry of the legend. Several colours make a strip. A chip has its label inside it."""

    label: str
    colours: tuple[str, ...]
    shape: Literal["box", "line", "dashes", "chip"] | Marker = "box"
    alpha: float = 1.0


@dataclass(frozen=True)
class Slider:
    """A slider that stands `at` one of its `stops`."""

    name: str
    stops: tuple[str, ...]
    at: str


@dataclass(frozen=True)
class Sheet:
    """A table under a plot: some columns of figures, and a last one of words or of `code`."""

    headings: tuple[str, ...]
    rows: tuple[Row, ...]
    code: bool = False

    def html(self) -> str:
        classes = "pgaslab-sheet pgaslab-code" if self.code else "pgaslab-sheet"
        return f'<div class="{classes}">{html_table(self.headings, self.rows)}</div>'


@dataclass(frozen=True)
class Step:
    """A moment of a replay, which lights the rows that have its `key`."""

    caption: str
    key: str
    colour: str


@dataclass(frozen=True)
class Frame:
    """One moment of a chart. With no `layers`, the summary says why there is nothing to see.

    `choices` fill a menu, from which `draw` gets its `choice`. `table` makes `View.data`.
    A frame with a `subject` is drawn afresh for each zoom and each move of its `sliders`.
    `buttons` pairs each label with whether it can be pressed, and `readout` is fixed-width text.
    """

    title: str
    summary: str
    table: Callable[[], pd.DataFrame]
    layers: Mapping[str, Columns] = field(default_factory=dict)
    x: Axis = Axis()
    y: Axis = Axis()
    height: int = 240
    legend: tuple[Key, ...] = ()
    notes: tuple[str, ...] = ()
    progress: float | None = None
    choices: tuple[str, ...] = ()
    sliders: tuple[Slider, ...] = ()
    subject: int | None = None
    sheets: tuple[Sheet, ...] = ()
    steps: tuple[Step, ...] = ()
    step: int = 0
    buttons: tuple[tuple[str, bool], ...] = ()
    readout: str = ""
    #: Notes on how to use the view, which a picture has no need of.
    hints: tuple[str, ...] = ()
    #: The cell and the run that it shows, and the warnings that stand above the whole view.
    origin: str = ""
    banner: tuple[str, ...] = ()

    def columns(self, layer: Layer) -> dict[str, Any]:
        """The columns of `layer`: empty ones if this frame does not use it."""
        given = self.layers.get(layer.name)
        return {name: [] if given is None else given[name] for name in layer.columns}

    def showing(self, layer: Layer) -> dict[str, Any]:
        """The same, with only the rows that show at this frame's step."""
        columns = self.columns(layer)
        if not layer.timed:
            return columns
        steps = np.asarray(columns["step"])
        if layer.timed == "span":
            rows = np.flatnonzero((steps <= self.step) & (self.step < np.asarray(columns["until"])))
        else:
            rows = np.flatnonzero(steps == self.step if layer.timed == "now" else steps < self.step)
        return {name: [column[k] for k in rows] for name, column in columns.items()}


@dataclass(frozen=True)
class Chart:
    """A kind of view. With `free_x`, the x axis picks its own ticks, and so follows a zoom.

    A `filtered` chart brings the menus of filters. With `pe_rows`, a click on a label at the left
    picks that PE.
    """

    name: str
    draw: Callable[[Tables, str | None], Frame]
    layers: tuple[Layer, ...]
    log: bool = False
    free_x: bool = False
    wide: bool = False
    filtered: bool = False
    pe_rows: bool = False

    def frame(self, tables: Tables, choice: str | None) -> Frame:
        """Draw one moment, name its run, and say so if the network was emulated."""
        swept = tables.sweeps if self.name == "bandwidth" else ()
        drawn = tables.other if self.name == "after" and tables.other else tables
        frame = replace(self.draw(tables, choice), origin=drawn.origin)
        labels = [drawn.emulated, *(str(sweep.machine.get("emulated", "")) for sweep in swept)]
        if not any(labels):
            return frame
        notes = tuple(filter(None, dict.fromkeys([*labels, *frame.notes])))
        return replace(frame, title=f"{frame.title} (emulated)", notes=notes)


def legible(labels: Columns, frame: Frame, width: float) -> list[str]:
    """The labels' text, left blank where it does not fit in a plot `width` pixels wide."""
    across = width / abs(frame.x.end - frame.x.start)
    down = frame.height / abs(frame.y.end - frame.y.start)
    return [
        _fitted(text, room * across / LETTER_WIDTH) if tall * down >= LETTER_HEIGHT else ""
        for text, room, tall in zip(labels["text"], labels["width"], labels["height"], strict=True)
    ]


def _fitted(text: str, letters: float) -> str:
    """A label that ends in "PE 12" shrinks to that, and then to "12", before it gives up."""
    named = re.search(r"\b((?:PE|thread) (\d+))$", text)
    forms = (text, *(named.groups() if named else ()))
    return next((form for form in forms if len(form) <= letters), "")


@functools.cache
def ink_on(colour: str) -> str:
    """Black or white, whichever reads better on `colour`, in either theme."""
    return _INKS[brightness(colour) > 135, brightness(DARK.get(colour, colour)) > 135]


def brightness(colour: str) -> float:
    """From 0 for black to 255 for white."""
    red, green, blue = bytes.fromhex(colour[1:])
    return 0.299 * red + 0.587 * green + 0.114 * blue


def note_if(condition: object, note: str) -> tuple[str, ...]:
    """Give `note` as part of a frame's notes, or nothing."""
    return (note,) if condition else ()


@functools.cache
def tint(colour: str, strength: float = 0.5) -> str:
    """A shade of `colour` that is nearer to the background: paler, or in a dark theme dimmer."""

    def on(ground: int) -> str:
        channels = bytes.fromhex(colour[1:])
        return "#" + bytes(round(ground + (each - ground) * strength) for each in channels).hex()

    return themed(on(255), on(17))


def labels_on(boxes: Columns, text: list[str]) -> Columns:
    """A label in the middle of each box."""
    return {
        "x": (boxes["left"] + boxes["right"]) / 2,
        "y": (boxes["top"] + boxes["bottom"]) / 2,
        "text": np.array(text, str),
        "colour": np.array([ink_on(colour) for colour in boxes["colour"]], str),
        "width": boxes["right"] - boxes["left"],
        "height": boxes["bottom"] - boxes["top"],
    }


def round_ticks(stop: int, most: int) -> range:
    """At most `most` round numbers from 0 up to `stop`."""
    power = 10 ** max(0, math.floor(math.log10(max(stop / most, 1))))
    return range(0, stop, next(k * power for k in (1, 2, 5, 10) if k * power * most >= stop))


def join(*parts: Columns) -> dict[str, Any]:
    """Put several layers' worth of the same columns end to end."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
