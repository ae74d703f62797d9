"""How a result draws itself, wherever in the package it is defined.

A `Drawable` names its chart, and `views.drawables` draws it. The views lie above some results, such
as the models', and take a second to import. So the package's root hands this module a function that
loads them, and nothing is loaded until something is drawn.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import Any, ClassVar, Protocol


def ipython_shell() -> Any:
    """The IPython shell, if this process has one. Asking does not import IPython."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def notebook_shell() -> Any:
    """The IPython shell, if this process is a Jupyter kernel."""
    shell = ipython_shell()
    return shell if getattr(shell, "kernel", None) is not None else None


class Output:
    """An output of the running cell that can be replaced later, from any thread.

    A reloaded page has forgotten which outputs can be replaced. So a `mirror` gets a copy of each,
    and a view's script finds its place in the notebook by the metadata.
    """

    #: The views set this, once there are any.
    mirror: ClassVar[Callable[[dict[str, Any]], None] | None] = None

    def __init__(self, mirror: Callable[[dict[str, Any]], None] | None = None) -> None:
        self._shell, self._mirror, self._shown = notebook_shell(), mirror, False
        request = self._shell.kernel.get_parent()
        #: The id of the notebook's cell, where the front end says.
        self.cell: str | None = (request.get("metadata") or {}).get("cellId")
        self._tag = {"key": os.urandom(16).hex(), "request": request.get("msg_id")}

    def show(self, data: dict[str, Any], publish: bool = True) -> None:
        """Make or replace the output. Without `publish`, only the mirror hears of it."""
        metadata, transient = {"pgaslab_output": self._tag}, {"display_id": self._tag["key"]}
        if publish:
            self._shell.display_pub.publish(data, metadata, transient=transient, update=self._shown)
        self._shown = True
        if (mirror := self._mirror or Output.mirror) is not None:
            output = {"output_type": "display_data", "data": data, "metadata": metadata}
            mirror({"kind": "output", "cell": self.cell, "output": output})


def is_picture(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith((".png", ".svg", ".pdf"))


def save_picture(result: Any, path: str | os.PathLike[str], width: float | None = None) -> None:
    """Draw a result that names its `_chart`."""
    _load_painter().save(result, path, width)


class Drawable:
    """A result that shows as a chart in a notebook, and as its `repr` elsewhere."""

    #: One of the names in `views.drawables`.
    _chart: ClassVar[str]

    @property
    def figure(self) -> Any:
        """The Bokeh figure, to restyle or embed."""
        return _load_painter().figure(self)

    def save(self, path: str | os.PathLike[str], *, width: float | None = None) -> None:
        """Write the chart to a .png, .svg or .pdf file, `width` inches wide, with no browser."""
        save_picture(self, path, width)

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle leaves out the view that the painter keeps here."""
        return {name: value for name, value in vars(self).items() if name != "_view"}

    def _ipython_display_(self) -> None:
        if notebook_shell() is None:
            print(repr(self))
        else:
            _load_painter().show(self)


class Painter(Protocol):
    """What draws a `Drawable`."""

    def figure(self, result: Drawable) -> Any: ...
    def save(self, result: Drawable, path: str | os.PathLike[str], width: float | None) -> None: ...
    def show(self, result: Drawable) -> None: ...


_load_painter: Callable[[], Painter]


def set_painter(load: Callable[[], Painter]) -> None:
    global _load_painter
    _load_painter = load
