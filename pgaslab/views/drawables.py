"""Draws the results that show themselves: this module is the `display.Painter`."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from pgaslab.display import Drawable
from pgaslab.views import picture
from pgaslab.views.chart import Chart
from pgaslab.views.charts import experiment, pairs, roofline, scaling, sharing, trials
from pgaslab.views.charts.linked import BANDWIDTH
from pgaslab.views.source import Combined, Fixed
from pgaslab.views.view import View

_CHARTS: dict[str, Callable[[Any], list[Chart]]] = {
    "scaling": scaling.charts,
    "false sharing": sharing.charts,
    "trials": trials.charts,
    "experiment": experiment.charts,
    "pairs": pairs.charts,
    "roofline": roofline.charts,
}


def figure(result: Drawable) -> Any:
    return _kept(result).figure


def save(result: Drawable, path: str | os.PathLike[str], width: float | None) -> None:
    _view(result, picture.plot_width(width)).save(path, width=width)


def show(result: Drawable) -> None:
    _kept(result)._show()


def _kept(result: Drawable) -> View:
    """A result has one view, which keeps a restyled figure, and shows only once in a cell."""
    if "_view" not in vars(result):
        vars(result)["_view"] = _view(result)
    view: View = vars(result)["_view"]
    return view


def _view(result: Any, pixels: float | None = None) -> View:
    if result._chart == "sweep":
        return View([BANDWIDTH], Combined(Fixed(), [result]), show=False)
    if result._chart != "network":
        grows = isinstance(result, experiment.Experiment)
        source = experiment.Growing(result) if grows else Fixed()
        return View(_CHARTS[result._chart](result), source, show=False)
    # No other chart needs NetworkX, or must know the plot's width in order to keep its shape.
    from pgaslab.views.charts.network import ROOM, chart_of

    return View([chart_of(result, pixels or ROOM)], Fixed(), show=False)
