"""Showing a run that goes on after its cell has returned."""

from __future__ import annotations

import threading
import time
from typing import Any

from IPython.display import display

from pgaslab.display import notebook_shell
from pgaslab.errors import lines
from pgaslab.lab.job import Job
from pgaslab.lab.screen import as_text
from pgaslab.magics.values import said_of


def follow(job: Job, silent: bool) -> None:
    """Keep the cell's output up to date with `job`. In a terminal, print it at the end."""
    running = f"{job.order.name.capitalize()} is running in the background."
    if job.stepper is not None:
        how = "`%pgas step` and `%pgas continue` move it on"
        running = f"{job.order.name.capitalize()} is held after each barrier; {how}."
    handle = None
    if notebook_shell() is None:
        print(running)
    else:
        # Text printed later would land in whichever cell is running then; a display stays put.
        handle = display({"text/plain": running}, raw=True, display_id=True)
    threading.Thread(
        target=_follow, args=(job, handle, running, silent), name="pgaslab background", daemon=True
    ).start()


def _follow(job: Job, handle: Any, running: str, silent: bool) -> None:
    coloured = handle is not None
    output = ""
    while True:
        job.news.wait()
        job.news.clear()
        done = job.done
        output += as_text([job.said.popleft() for _ in range(len(job.said))], coloured)
        if done:
            break
        if handle is not None:
            handle.update({"text/plain": lines(running, output, job.status)}, raw=True)
        time.sleep(0.2)
    name = job.order.name.capitalize()
    if job.error is None:
        values = "" if silent else as_text(said_of(job.values), coloured)
        text = lines(f"{name} has finished.", output, values)
    else:
        text = lines(f"{name} has ended.", output, f"{type(job.error).__name__}: {job.error}")
    if job.run is not None and job.run._trace.check is not None:
        text = lines(text, str(job.run._trace.check))
    if handle is None:
        print(text)
    else:
        handle.update({"text/plain": text}, raw=True)
