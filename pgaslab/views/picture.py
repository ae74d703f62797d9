"""Any chart as a Matplotlib picture, which needs no browser."""

from __future__ import annotations

import io
import textwrap
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from PIL import Image

from pgaslab.views.chart import GREY, Chart, Frame, Key, Layer, legible

Panel = tuple[Chart, Frame]

FORMATS = (".png", ".svg", ".pdf")

#: The layout is in the browser's pixels, so that both draw a frame alike.
WIDTH, LEFT, RIGHT, LINE, DPI = 900, 78, 14, 19, 96
POINTS = 72 / DPI
INK = "#212121"
MARKERS = {"circle": "o", "diamond": "d"}

# Matplotlib's text caches are shared, and the feeder paints on a thread of its own.
_painting = threading.Lock()


def save(panels: Sequence[Panel], path: Path) -> None:
    if path.suffix.lower() not in FORMATS:
        raise ValueError(f"Cannot tell the format of {str(path)!r}: end it in .png, .svg or .pdf.")
    # Painting first means that a failure leaves an older file as it was.
    buffer = io.BytesIO()
    with _painting:
        _paint(panels).savefig(buffer, format=path.suffix[1:].lower(), dpi=200, facecolor="white")
    path.write_bytes(buffer.getvalue())


def thumbnail(panels: Sequence[Panel], limit: int) -> bytes:
    """A PNG of at most `limit` bytes, as sharp as that allows."""
    with _painting:
        canvas = FigureCanvasAgg(_paint(panels))
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    while True:
        buffer = io.BytesIO()
        image.quantize(128, Image.Quantize.FASTOCTREE).save(buffer, "PNG")
        if buffer.tell() <= limit:
            return buffer.getvalue()
        image = image.resize((image.width * 4 // 5, image.height * 4 // 5), Image.Resampling.BOX)


def _paint(panels: Sequence[Panel]) -> Figure:
    """Stack the panels. `y` runs down the page, whose height is known only at the end."""
    figure = Figure(dpi=DPI, facecolor="white")
    figure.set_layout_engine("none")
    texts: list[tuple[float, float, str, dict[str, Any]]] = []
    keys: list[tuple[float, float, Key]] = []
    plots: list[tuple[float, Chart, Frame]] = []
    y = 0.0
    for chart, frame in panels:
        y += LINE
        texts.append((8, y, frame.title, {"size": 16 * POINTS, "weight": "bold"}))
        for line in textwrap.wrap(frame.summary, 122):
            y += LINE
            texts.append((8, y, line, {}))
        x: float = WIDTH
        for key in frame.legend:
            width = _key_width(key) + 22 + 7 * len(key.label)
            if x + width > WIDTH:
                x, y = 8, y + LINE + 2
            keys.append((x, y, key))
            texts.append((x + _key_width(key) + 6, y, key.label, {}))
            x += width
        if frame.layers:
            plots.append((y + LINE, chart, frame))
            y += LINE + frame.height + 36
        for line in (line for note in frame.notes for line in textwrap.wrap(note, 122)):
            y += LINE
            texts.append((8, y, line, {"color": "#8a5a00"}))
        y += LINE

    figure.set_size_inches(WIDTH / DPI, y / DPI)
    page = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(y, 0))
    page.set_axis_off()
    plain = {
        "color": INK,
        "size": 13 * POINTS,
        "va": "center",
        "parse_math": False,
        "usetex": False,
    }
    for left, top, text, style in texts:
        page.text(left, top, text, **{**plain, **style})
    for left, top, key in keys:
        _key(page, left, top, key)
    for top, chart, frame in plots:
        width = WIDTH - LEFT - RIGHT
        box = (LEFT / WIDTH, 1 - (top + frame.height) / y, width / WIDTH, frame.height / y)
        _plot(figure.add_axes(box, facecolor="white"), chart, frame)
    return figure


def _key_width(key: Key) -> int:
    return max(22 if key.shape in ("line", "dashes") else 14, 6 * len(key.colours))


def _key(page: Any, x: float, y: float, key: Key) -> None:
    width, colour = _key_width(key), key.colours[0]
    if key.shape == "box":
        step = width / len(key.colours)
        for k, colour in enumerate(key.colours):
            patch = Rectangle((x + k * step, y - 7), step, 13, color=colour, alpha=key.alpha, lw=0)
            page.add_patch(patch)
    elif key.shape in MARKERS:
        page.add_line(Line2D([x + 7], [y], color=colour, marker=MARKERS[key.shape]))
    else:
        dashes: Any = "-" if key.shape == "line" else (0, (2.5, 1.5))
        page.add_line(Line2D([x, x + width], [y, y], color=colour, linestyle=dashes, lw=1.8))


def _plot(axes: Any, chart: Chart, frame: Frame) -> None:
    if chart.log:
        axes.set(xscale="log", yscale="log")
    axes.minorticks_off()
    axes.grid(chart.log)
    axes.set_axisbelow(True)
    axes.spines[:].set_visible(False)
    axes.tick_params(color=GREY, labelcolor=INK, labelsize=12 * POINTS)
    axes.tick_params(grid_color=GREY, grid_alpha=0.2)
    for layer in chart.layers:
        if layer.name in frame.layers:
            _layer(axes, layer, frame)
    for ruler, axis, free in ((axes.xaxis, frame.x, chart.free_x), (axes.yaxis, frame.y, False)):
        ruler.set_label_text(axis.label, color=INK, size=13 * POINTS, parse_math=False)
        if not free:
            ruler.set_ticks(list(axis.ticks), list(axis.ticks.values()))
    axes.set(xlim=(frame.x.start, frame.x.end), ylim=(frame.y.start, frame.y.end))


def _layer(axes: Any, layer: Layer, frame: Frame) -> None:
    data = frame.columns(layer)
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
        rim = "face" if layer.marker == "circle" else "white"
        style = {"marker": MARKERS[layer.marker], "edgecolors": rim, "linewidths": 0.6}
        axes.scatter(data["x"], data["y"], (layer.size * POINTS * 0.8) ** 2, colours, **style)
    else:
        texts = legible(data, frame, WIDTH - LEFT - RIGHT)
        style = {"ha": "center", "va": "center_baseline", "size": 12 * POINTS, "parse_math": False}
        for x, y, text, colour in zip(data["x"], data["y"], texts, colours, strict=True):
            if text:
                axes.text(x, y, text, color=colour, **style)
