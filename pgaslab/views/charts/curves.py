"""Curves that can be told apart without their colours, as in print."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

from pgaslab.views.chart import GREY, INK, Columns, Key, Layer, Marker

COLOURS = ("#2f7ed8", "#e8820c", "#18a37a", "#c9579d", "#8a6fdf", "#b3a000", "#35aebd", "#a9694a")
#: Each shape, with the size at which it looks as large as the others.
MARKERS: dict[Marker, float] = {
    "circle": 8,
    "triangle": 11,
    "square": 7,
    "inverted_triangle": 11,
    "plus": 10,
    "star": 13,
    "diamond": 12,
}
#: A curve that gets no shape has its letter on about this many of its points.
_LETTERED_POINTS = 4
#: More room than any axis has, so that a letter always shows.
_ROOM = 1e30


@dataclass(frozen=True)
class Curve:
    """Points in order along x, each with a bar from `low` to `high` and a text for each of `tips`.

    A `reference` curve is dashed, and the first such is grey.
    """

    name: str
    x: Sequence[float]
    y: Sequence[float]
    low: Sequence[float]
    high: Sequence[float]
    tips: Columns
    reference: bool = False
    joined: bool = True


def layers(tips: tuple[tuple[str, str], ...]) -> tuple[Layer, ...]:
    """The layers that `draw` fills."""
    return (
        Layer("spread", "lines", alpha=0.7, size=1.5),
        Layer("references", "lines", dashed=True, size=1.5),
        Layer("curves", "lines"),
        Layer("points", "points", tips, size=4),
        *(Layer(shape, "points", marker=shape, size=size) for shape, size in MARKERS.items()),
        Layer("letters", "labels"),
    )


def draw(curves: Sequence[Curve]) -> tuple[dict[str, Columns], list[Key]]:
    """Give each curve a shape of its own, or a letter once those run out, and a key."""
    drawn: dict[str, dict[str, list[Any]]] = {}

    def add(layer: str, colour: str, **columns: Any) -> None:
        count = len(next(iter(columns.values())))
        for name, values in {**columns, "colour": [colour] * count}.items():
            drawn.setdefault(layer, {}).setdefault(name, []).extend(values)

    legend, shapes = [], list(MARKERS)
    grey = next((k for k, curve in enumerate(curves) if curve.reference), None)
    for k, curve in enumerate(curves):
        colour = GREY if k == grey else COLOURS[k % len(COLOURS)]
        x, y = [*map(float, curve.x)], [*map(float, curve.y)]
        bars = [
            ([at, at], [float(low), float(high)])
            for at, low, high in zip(x, curve.low, curve.high, strict=True)
            if low < high
        ]
        add("spread", colour, xs=[xs for xs, _ in bars], ys=[ys for _, ys in bars])
        if curve.joined:
            add("references" if curve.reference else "curves", colour, xs=[x], ys=[y])
        add("points", colour, x=x, y=y, **curve.tips)
        if k < len(shapes):
            add(shapes[k], colour, x=x, y=y)
            legend.append(Key(curve.name, (colour,), shapes[k]))
            continue
        # Neighbouring curves have their letters at different points, so that none hides another.
        step = max(len(x) // _LETTERED_POINTS, 1)
        some, letter = slice(k % step, None, step), _letter(k - len(shapes))
        room = [_ROOM] * len(x[some])
        add(
            "letters", INK, x=x[some], y=y[some], text=[letter] * len(room), width=room, height=room
        )
        legend.append(
            Key(f"{letter}: {curve.name}", (colour,), "dashes" if curve.reference else "line")
        )
    return dict(drawn), legend


def _letter(k: int) -> str:
    """A to Z, and then AA."""
    rounds, rest = divmod(k, len(ascii_uppercase))
    return (_letter(rounds - 1) if rounds else "") + ascii_uppercase[rest]
