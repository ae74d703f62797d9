"""Showing a run that goes on after its cell has returned."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from pgaslab.display import Output, notebook_shell
from pgaslab.errors import lines
from pgaslab.lab.screen import as_text
from pgaslab.lab.stepping import SteppedRun
from pgaslab.lab.submission import RunFuture
from pgaslab.magics.values import format_values


def follow(future: RunFuture, silent: bool) -> None:
    """Keep the cell's output up to date with its run. In a terminal, print it at the end.

    A `silent` cell's value is not shown.
    """
    heading = f"{future.name.capitalize()} is running in the background."
    if isinstance(future, SteppedRun):
        how = "`%pgas step` and `%pgas continue` move it on"
        heading = f"{future.name.capitalize()} is held after each barrier; {how}."
    write: Callable[[str], None] | None = None
    if notebook_shell() is None:
        print(heading)
    elif isinstance(future, SteppedRun):
        write = future.show_buttons().caption
        write(heading)
    else:
        # Text printed later would land in whichever cell is running then; a display stays put.
        output = Output()

        def write(text: str) -> None:
            output.show({"text/plain": text})

        write(heading)
    arguments = (future, write, heading, silent)
    threading.Thread(target=_follow, args=arguments, name="pgaslab background", daemon=True).start()


def _follow(
    future: RunFuture, write: Callable[[str], None] | None, heading: str, silent: bool
) -> None:
    coloured, name, output = write is not None, future.name.capitalize(), ""
    while True:
        news = future.progress()
        output += as_text(news.output, coloured)
        if news.done:
            break
        if write is not None:
            write(lines(heading, output, news.status))
        time.sleep(0.2)
    if news.error is None:
        values = [] if silent or news.run is None else news.run.values
        text = lines(f"{name} has finished.", output, as_text(format_values(values), coloured))
    else:
        text = lines(f"{name} has ended.", output, f"{type(news.error).__name__}: {news.error}")
    if news.run is not None:
        text = lines(text, news.run.checker_report)
    (write or print)(text)
