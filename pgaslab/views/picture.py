"""Any chart as a Matplotlib picture, which needs no browser."""

from __future__ import annotations

import io
import math
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from pgaslab.storage.files import replacing
from pgaslab.views.chart import GREY, INK, LETTER_WIDTH, Alert, Axis, Chart, Frame, Layer, legible
from pgaslab.views.page import DPI, LINE, MARKERS, POINTS, Page, printable

Panel = tuple[Chart, Frame]

FORMATS = (".png", ".svg", ".pdf")

#: The layout is in the browser's pixels, so that both draw a frame alike.
WIDTH, LEFT, RIGHT = 900, 70, 14
COLUMN_INCHES = 3.5
BANNER_LINES = 12
#: The colours of warnings, and of routine notes.
AMBER, FAINT = "#8a5a00", "#666666"

# Matplotlib's text caches are shared, and the feeder paints on a thread of its own.
_painting = threading.Lock()


def save(panels: Sequence[Panel], path: Path, inches: float | None = None) -> None:
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"Cannot tell the format of {str(path)!r}: end it in .png, .svg or .pdf.")
    if inches is None:
        listed = any(sheet.code for _, frame in panels for sheet in frame.sheets)
        inches = COLUMN_INCHES * (2 if listed else 1)
    if not isinstance(inches, int | float) or not 2 <= inches <= 20:
        raise ValueError(f"width must be from 2 to 20 inches, not {inches!r}.")
    # Publishers refuse the Type 3 fonts that are Matplotlib's default.
    with _painting, matplotlib.rc_context({"pdf.fonttype": 42}), replacing(path) as file:
        figure = _paint(panels, round(inches * DPI))
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=3 * DPI, facecolor="white")


def plot_width(inches: float | None) -> float:
    """The pixels across the plot of a picture that is saved `inches` wide."""
    valid = isinstance(inches, int | float) and inches >= 2
    return (inches if inches and valid else COLUMN_INCHES) * DPI - LEFT - RIGHT


def thumbnail(panels: Sequence[Panel], limit: int) -> bytes:
    """A PNG of at most `limit` bytes, as sharp as that allows."""
    with _painting:
        canvas = FigureCanvasAgg(_paint(panels, WIDTH))
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    while True:
        for colours in (128, 48):
            buffer = io.BytesIO()
            image.quantize(colours, Image.Quantize.FASTOCTREE).save(buffer, "PNG")
            if buffer.tell() <= limit:
                return buffer.getvalue()
        image = image.resize((image.width * 4 // 5, image.height * 4 // 5), Image.Resampling.BOX)


def _paint(panels: Sequence[Panel], width: int) -> Figure:
    """Stack the panels. The page's height is known only once all their words are placed."""
    figure = Figure(dpi=DPI, facecolor="white")
    figure.set_layout_engine("none")
    page = Page(figure.add_axes((0, 0, 1, 1)), width)
    plots: list[tuple[float, Chart, Frame]] = []
    for warning in panels[0][1].banner:
        for line in warning.splitlines()[:BANNER_LINES]:
            page.write(line, color=AMBER)
    origin = ""
    for chart, frame in panels:
        if frame.origin and frame.origin != origin:
            page.write(origin := frame.origin, size=12, color=FAINT)
        page.write(frame.title, size=16, weight="bold")
        page.write(frame.summary)
        for step in frame.steps[frame.step : frame.step + 1]:
            page.write(f"{frame.step + 1} of {len(frame.steps)}. {step.caption}")
        page.legend(frame.legend)
        if frame.layers:
            plots.append((page.y + LINE, chart, frame))
            page.y += LINE + frame.height + 36
        for line in frame.readout.splitlines():
            page.write(line, size=12, family="monospace")
        for sheet in frame.sheets:
            page.sheet(sheet, frame.steps[frame.step].key if frame.steps else None)
        if frame.buttons:
            page.write("Without the buttons: %pgas step, or %pgas continue.")
        for note in frame.notes:
            page.write(note, color=AMBER if isinstance(note, Alert) else FAINT)
        page.y += LINE

    height = page.finish()
    figure.set_size_inches(width / DPI, height / DPI)
    for top, chart, frame in plots:
        room = width - LEFT - RIGHT
        box = (LEFT / width, 1 - (top + frame.height) / height, room / width, frame.height / height)
        _plot(figure.add_axes(box, facecolor="white"), chart, frame, room)
    return figure


def _spaced(axis: Axis, log: bool, room: float) -> dict[float, str]:
    """The ticks of an x axis whose labels do not run into each other, or off the page."""
    measure = math.log if log else float
    start, end = measure(axis.start), measure(axis.end)
    kept, free = {}, -math.inf
    for at, text in sorted(axis.ticks.items()):
        middle, half = (measure(at) - start) / (end - start) * room, len(text) * LETTER_WIDTH / 2
        if free <= middle - half and middle + half <= room + RIGHT:
            kept[at], free = text, middle + half + 4
    return kept


def _plot(axes: Any, chart: Chart, frame: Frame, room: float) -> None:
    if chart.log:
        axes.set(xscale="log", yscale="log")
    axes.minorticks_off()
    axes.grid(chart.log)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    axes.tick_params(color=GREY, labelcolor=INK, labelsize=13 * POINTS, length=4 * POINTS, pad=2)
    axes.tick_params(grid_color=GREY, grid_alpha=0.2)
    for layer in chart.layers:
        if layer.name in frame.layers:
            _layer(axes, layer, frame, room)
    across = _spaced(frame.x, chart.log, room)
    for ruler, axis, ticks in ((axes.xaxis, frame.x, across), (axes.yaxis, frame.y, frame.y.ticks)):
        ruler.set_label_text(printable(axis.label), color=INK, size=13 * POINTS, parse_math=False)
        ruler.labelpad = 2
        if chart.free_x and ruler is axes.xaxis:
            ruler.set_major_locator(MaxNLocator(int(room // 70), steps=[1, 2, 5, 10]))
            axes.ticklabel_format(axis="x", useOffset=False)
        else:
            ruler.set_ticks(list(ticks), list(ticks.values()))
    axes.set(xlim=(frame.x.start, frame.x.end), ylim=(frame.y.start, frame.y.end))


def _layer(axes: Any, layer: Layer, frame: Frame, room: float) -> None:
    data = frame.showing(layer)
    colours = list(data["colour"])
    if not colours:
        return
    if layer.kind == "boxes":
        xs = np.stack([data[side] for side in ("left", "right", "right", "left")], axis=1)
        ys = np.stack([data[side] for side in ("top", "top", "bottom", "bottom")], axis=1)
        corners: Any = np.stack([xs, ys], axis=2)
        hairline = 0.2 if layer.alpha == 1 else 0
        boxes = PolyCollection(corners, color=colours, alpha=layer.alpha, linewidths=hairline)
        axes.add_collection(boxes, autolim=False)
    elif layer.kind == "lines":
        paths = [np.column_stack(pair) for pair in zip(data["xs"], data["ys"], strict=True)]
        lines = LineCollection(paths, colors=colours, linewidths=layer.size * POINTS, zorder=1)
        lines.set(alpha=layer.alpha, linestyle="--" if layer.dashed else "-")
        axes.add_collection(lines, autolim=False)
    elif layer.kind == "points":
        rim = "white" if layer.marker == "diamond" else "face"
        style = {"marker": MARKERS[layer.marker], "edgecolors": rim, "linewidths": 0.6}
        axes.scatter(data["x"], data["y"], (layer.size * POINTS * 0.8) ** 2, colours, **style)
    else:
        texts = legible(data, frame, room)
        style = {"ha": "center", "va": "center_baseline", "size": 12 * POINTS, "parse_math": False}
        for x, y, text, colour in zip(data["x"], data["y"], texts, colours, strict=True):
            if text:
                axes.text(x, y, printable(text), color=colour, **style)
