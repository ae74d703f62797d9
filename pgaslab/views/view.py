"""What the view functions return."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bokeh.layouts import column
from IPython.core.getipython import get_ipython

from pgaslab.views import picture
from pgaslab.views.chart import Chart
from pgaslab.views.feeder import feeder_of
from pgaslab.views.figure import standalone
from pgaslab.views.sources import Focus, Source

if TYPE_CHECKING:
    from pgaslab.views.screen import Screen


class View:
    """A chart, or a dashboard of several, of a lab or a run.

    In a notebook it displays itself when it is made. `figure`, `data` and `save` work anywhere,
    and on a lab they give the present moment.
    """

    def __init__(self, charts: Sequence[Chart], source: Source, choice: str | None = None) -> None:
        self._charts, self._source, self._choice = charts, source, choice
        self._screens: list[Screen] = []
        self._shown_in: str | None = None
        self._figure: tuple[Hashable, Any] = (None, None)
        self._show()

    @property
    def figure(self) -> Any:
        """The Bokeh figure; a dashboard's is a column of them. It stays the same object until
        the data changes, and is yours to restyle, show or embed."""
        moment = (self._source.version(), self._chosen, self._focus)
        if self._figure[0] != moment or self._source.running:
            plots = [standalone(chart, frame) for chart, frame in self._panels()]
            self._figure = moment, plots[0] if len(plots) == 1 else column(*plots)
        return self._figure[1]

    @property
    def data(self) -> Any:
        """The view's table, as a DataFrame; a dashboard's is a dict of them, by chart."""
        tables = {chart.name: frame.table() for chart, frame in self._panels()}
        return tables if len(tables) > 1 else tables[self._charts[0].name]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the view to a .png, .svg or .pdf file. No browser is needed."""
        picture.save(self._panels(), Path(path).expanduser())

    def close(self) -> None:
        """Stop updating the view, and leave its picture in its place."""
        self._choice = self._chosen
        while self._screens:
            feeder_of(get_ipython()).close(self._screens.pop())

    def __repr__(self) -> str:
        return f"<View of {', '.join(chart.name for chart in self._charts)}>"

    def _ipython_display_(self) -> None:
        if not self._show():
            print(repr(self))

    @property
    def _chosen(self) -> str | None:
        return self._screens[-1].choice if self._screens else self._choice

    @property
    def _focus(self) -> Focus:
        """The sliders as they stand. A figure or a file shows the whole, whatever the zoom."""
        return replace(self._screens[-1].widget.focus, zoom=None) if self._screens else Focus()

    def _panels(self) -> list[picture.Panel]:
        tables = replace(self._source.tables(), focus=self._focus)
        return [(chart, chart.frame(tables, self._chosen)) for chart in self._charts]

    def _show(self) -> bool:
        """Display the view, unless this cell has already. False where there is no notebook."""
        shell: Any = get_ipython()
        if not hasattr(shell, "kernel"):
            return False
        request = shell.kernel.get_parent().get("header", {}).get("msg_id")
        if not self._screens or request != self._shown_in:
            self._screens.append(feeder_of(shell).show(self._charts, self._source, self._chosen))
            self._shown_in = request
        return True
