"""How a model's result shows itself. The views lie above the models, and are slow to import."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from typing import Any


class Drawn:
    """Something that `pgaslab.views.network` can show."""

    def save(self, path: str | os.PathLike[str], *, width: float | None = None) -> None:
        """Write the drawing to a .png, .svg or .pdf file, `width` inches wide, with no browser."""
        import_module("pgaslab.views.charts.network").save(self, path, width)

    def _ipython_display_(self) -> None:
        shell: Any = sys.modules["IPython"].get_ipython()
        if hasattr(shell, "kernel"):
            import_module("pgaslab.views").network(self)
        else:
            print(self)
