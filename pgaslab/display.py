"""Whether this process shows its output in a notebook."""

from __future__ import annotations

import sys
from typing import Any


def notebook_shell() -> Any:
    """The IPython shell, if this process is a Jupyter kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return shell if getattr(shell, "kernel", None) is not None else None
