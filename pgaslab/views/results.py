"""The view by which an experiment's result shows itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pgaslab.results.experiments import Result
from pgaslab.views.chart import Chart
from pgaslab.views.charts import scaling, sharing, trials
from pgaslab.views.sources import Source
from pgaslab.views.view import View

_CHARTS: dict[str, Callable[[Any], list[Chart]]] = {
    "Scaling": scaling.charts,
    "FalseSharing": sharing.charts,
    "Trials": trials.charts,
}


class _OnRequest(View):
    """To ask a result for its figure, or to save it, must not display it."""

    _wanted = False

    def _show(self) -> bool:
        return self._wanted and super()._show()

    def _ipython_display_(self) -> None:
        self._wanted = True
        super()._ipython_display_()


def view_of(result: Result) -> View:
    return _OnRequest(_CHARTS[type(result).__name__](result), Source())
