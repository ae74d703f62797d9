"""Showing the checker's report under a cell."""

from __future__ import annotations

from html import escape

from IPython.display import display

from pgaslab.lab.run import Run
from pgaslab.lab.screen import notebook_shell

_MISTAKEN, _UNSURE, _CLEAN = "#d55e00", "#e69f00", "#009e73"


def show_check(run: Run) -> None:
    """Show the report, if the run was checked."""
    check = run._trace.check
    if check is None:
        return
    if notebook_shell() is None:
        print(check)
        return
    colour = _MISTAKEN if check.findings else _UNSURE if check.unseen else _CLEAN
    rows = "".join(
        f'<div style="padding-left: 5ch; text-indent: -5ch">{escape(line)}</div>'
        for line in str(check).splitlines()
    )
    style = (
        f"border-left: 4px solid {colour}; padding: 0.3em 0.8em; white-space: pre-wrap; "
        "font-family: var(--jp-code-font-family, monospace); line-height: 1.5"
    )
    page = f'<div class="pgaslab-check tex2jax_ignore mathjax_ignore" style="{style}">{rows}</div>'
    display({"text/plain": str(check), "text/html": page}, raw=True)
