"""What the view functions return."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

from bokeh.layouts import column

from pgaslab.display import notebook_shell
from pgaslab.views import picture
from pgaslab.views.chart import Chart
from pgaslab.views.feeder import feeder_of
from pgaslab.views.figure import standalone
from pgaslab.views.focus import Focus
from pgaslab.views.moment import panels_of, tables_for
from pgaslab.views.output import LiveOutput
from pgaslab.views.source import Source


class View:
    """A chart, or a dashboard of several, of a lab or a run.

    In a notebook it displays itself when it is made. `figure`, `data` and `save` work anywhere,
    and on a lab they give the present moment. The charts in `front` share one pane.
    """

    def __init__(
        self,
        charts: Sequence[Chart],
        source: Source,
        focus: Focus | None = None,
        *,
        front: Sequence[Chart] = (),
        press: Callable[[str], None] = lambda button: None,
        show: bool = True,
    ) -> None:
        self._charts, self._source, self._focus = charts, source, focus or Focus()
        self._front, self._press = front, press
        self._outputs: list[LiveOutput] = []
        self._shown_in: str | None = None
        self._figure: tuple[Hashable, Any] = (None, None)
        if show:
            self._show()

    @property
    def figure(self) -> Any:
        """The Bokeh figure; a dashboard's is a column of them. It stays the same object until
        the data changes, and is yours to restyle, show or embed."""
        moment = (self._source.version(), self._chosen)
        if self._figure[0] != moment or self._source.running:
            plots = [standalone(chart, frame) for chart, frame in self._panels()]
            self._figure = moment, plots[0] if len(plots) == 1 else column(*plots)
        return self._figure[1]

    @property
    def data(self) -> Any:
        """The view's table, as a DataFrame; a dashboard's is a dict of them, by chart.

        Its `attrs["notes"]` are the notes under the view, which say if it is a sample.
        """
        tables = {}
        for chart, frame in self._panels():
            tables[chart.name] = frame.table().copy()
            tables[chart.name].attrs["notes"] = [*frame.banner, *frame.notes]
        return tables if len(tables) > 1 else tables[self._charts[0].name]

    def save(self, path: str | os.PathLike[str], *, width: float | None = None) -> None:
        """Write the view, as filtered and zoomed, to a .png, .svg or .pdf file, with no browser.

        `width` is in inches, and the text is 7 points high at any width. The default is a paper's
        column, 3.5, or two columns, 7, for a view that lists source.
        """
        picture.save(self._panels(), Path(path).expanduser(), width)

    def close(self) -> None:
        """Stop updating the view, and leave its picture in its place."""
        self._focus = self._chosen
        while self._outputs:
            feeder_of(notebook_shell()).close(self._outputs.pop())

    def __repr__(self) -> str:
        return f"<View of {', '.join(chart.name for chart in self._charts)}>"

    def _ipython_display_(self) -> None:
        if not self._show():
            print(repr(self))

    @property
    def _chosen(self) -> Focus:
        return self._outputs[-1].focus if self._outputs else self._focus

    def _panels(self) -> list[picture.Panel]:
        return panels_of(self._charts, tables_for(self._source, self._chosen))

    def caption(self, text: str) -> None:
        """Show `text` under the view, in place of the last. It outlasts a reload of the page."""
        for output in self._outputs:
            output.write(text)

    def _show(self) -> bool:
        """Display the view, unless this cell has already. False where there is no notebook."""
        if (shell := notebook_shell()) is None:
            return False
        request = shell.kernel.get_parent().get("header", {}).get("msg_id")
        if not self._outputs or request != self._shown_in:
            output = LiveOutput(self._charts, self._source, self._chosen, self._front, self._press)
            feeder_of(shell).show(output)
            self._outputs.append(output)
            self._shown_in = request
        return True
