"""Any chart as a Bokeh figure."""

from __future__ import annotations

from typing import Any

from bokeh import models
from bokeh.models.annotations import Legend, LegendItem, Title
from bokeh.plotting import figure

from pgaslab.views.chart import GREY, Axis, Chart, Frame, Key, Layer, legible

WIDTH = 800


def build(chart: Chart) -> Any:
    """An empty figure, with a data source named after each layer. It suits either theme."""
    scale: Any = "log" if chart.log else "linear"
    plot: Any = figure(name=chart.name, x_axis_type=scale, y_axis_type=scale, tools="")
    zoom = models.BoxZoomTool(dimensions="width" if chart.free_x else "both")
    plot.add_tools(zoom, models.PanTool(), models.ResetTool())
    plot.toolbar.update(logo=None, autohide=True, active_drag=zoom)
    plot.update(
        x_range=models.Range1d(start=1, end=10),
        y_range=models.Range1d(start=1, end=10),
        sizing_mode="stretch_width",
        toolbar_location="right",
        background_fill_color=None,
        border_fill_color=None,
        outline_line_color=None,
    )
    for axis in (*plot.xaxis, *plot.yaxis):
        axis.update(
            axis_line_color=None,
            minor_tick_line_color=None,
            major_tick_line_color=GREY,
            major_tick_in=0,
            major_label_text_font_size="13px",
            major_label_policy=models.NoOverlap(min_distance=3),
            axis_label_text_font_size="13px",
            axis_label_text_font_style="normal",
            axis_label_standoff=2,
            major_label_standoff=3,
            major_tick_out=4,
        )
    plot.yaxis[0].ticker = models.FixedTicker()
    if not chart.free_x:
        plot.xaxis[0].ticker = models.FixedTicker()
    for grid, axis in ((plot.xgrid[0], plot.xaxis[0]), (plot.ygrid[0], plot.yaxis[0])):
        grid.update(
            visible=chart.log, ticker=axis.ticker, grid_line_color=GREY, grid_line_alpha=0.2
        )
    for layer in chart.layers:
        source = models.ColumnDataSource(data={name: [] for name in layer.columns}, name=layer.name)
        renderer = _add(plot, layer, source)
        if layer.tips:
            tips = [(heading, f"@{{{column}}}") for heading, column in layer.tips]
            plot.add_tools(models.HoverTool(renderers=[renderer], tooltips=tips, visible=False))
    return plot


def standalone(chart: Chart, frame: Frame) -> Any:
    """A figure that holds a frame, with the title and legend that a widget shows beside it."""
    plot = build(chart)
    plot.update(frame_height=frame.height, frame_width=WIDTH, sizing_mode=None)
    plot.update(title=frame.title, border_fill_color="white")
    plot.title.text_font_size = "16px"
    _aim(plot.x_range, plot.xaxis[0], frame.x)
    _aim(plot.y_range, plot.yaxis[0], frame.y)
    for layer in chart.layers:
        columns = frame.showing(layer)
        for name in layer.extra:
            del columns[name]
        if layer.kind == "labels":
            columns["text"] = legible(columns, frame, WIDTH)
        plot.select_one({"type": models.ColumnDataSource, "name": layer.name}).data = columns
    keys = [key for key in frame.legend if key.colours]
    items = [LegendItem(label=key.label, renderers=[_swatch(plot, key)]) for key in keys]
    if items:
        across = 12 if any(key.shape == "chip" for key in keys) else 4
        plot.add_layout(Legend(items=items, ncols=across, border_line_color=None), "below")
    captions = [step.caption for step in frame.steps[frame.step : frame.step + 1]]
    for line in filter(None, (frame.origin, *frame.banner, frame.summary, *captions, *frame.notes)):
        plot.add_layout(Title(text=line, text_font_style="normal"), "below")
    return plot


def _add(plot: Any, layer: Layer, source: Any) -> Any:
    style = {"source": source, "alpha": layer.alpha}
    if layer.kind == "boxes":
        sides = {side: side for side in ("left", "right", "top", "bottom")}
        # A hairline of the same colour closes the seams that smoothing leaves between boxes.
        line = {"line_width": 0.6} if layer.alpha == 1 else {"line_color": None}
        return plot.quad(**sides, color="colour", **line, **style)
    if layer.kind == "lines":
        dash = "dashed" if layer.dashed else "solid"
        return plot.multi_line(
            "xs", "ys", color="colour", line_width=layer.size, line_dash=dash, **style
        )
    if layer.kind == "points":
        rim = "white" if layer.marker == "diamond" else "colour"
        return plot.scatter(
            "x", "y", marker=layer.marker, size=layer.size, color="colour", line_color=rim, **style
        )
    centred = {"text_align": "center", "text_baseline": "middle", "text_font_size": "13px"}
    return plot.text("x", "y", "text", color="colour", **centred, **style)


def _aim(extent: Any, ruler: Any, axis: Axis) -> None:
    extent.update(start=axis.start, end=axis.end)
    ruler.axis_label = axis.label
    if isinstance(ruler.ticker, models.FixedTicker):
        ruler.ticker.ticks = list(axis.ticks)
        ruler.major_label_overrides = dict(axis.ticks)


def _swatch(plot: Any, key: Key) -> Any:
    """A renderer with nothing to draw, for the legend to take its look from."""
    style = {"color": key.colours[len(key.colours) // 2], "alpha": key.alpha}
    if key.shape in ("line", "dashes"):
        return plot.line([], [], line_dash="solid" if key.shape == "line" else "dashed", **style)
    marker = "square" if key.shape in ("box", "chip") else key.shape
    return plot.scatter([], [], marker=marker, **style)
