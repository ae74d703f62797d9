"""Running a student's answer again for a check: checked, shaken, unseen, and then undone."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pgaslab.engine.messages import CCell, Cell, Rerun
from pgaslab.lab import requests
from pgaslab.lab.lab import Lab
from pgaslab.lab.submission import RunRequest
from pgaslab.results.run import Run


def request_for(
    answer: Run | Callable[..., Any], args: tuple[Any, ...], how: Rerun, check: bool
) -> RunRequest | None:
    """Ask for a call, or for the cell that made a run. Give None if no cell of this process did."""
    make = requests.made_by.get(answer) if isinstance(answer, Run) else None
    if callable(answer):
        make = partial(requests.for_code, code=answer, args=())
    if make is None:
        return None
    request = make(trace=True, timeout=None, check=check, **({"args": args} if args else {}))
    allowed = {"argv"} if isinstance(request.task, CCell) and not args else set()
    if args if isinstance(request.task, Cell) else dict(how.inputs).keys() - allowed or how.then:
        raise TypeError(
            "a Python cell takes `inputs` and `then`, a function takes arguments, "
            "and C takes either arguments or the input `argv`."
        )
    return replace(request, rerun=how)


def perform(lab: Lab, request: RunRequest, seed: int) -> Run:
    """Run `request` under the schedule `seed`. A failed run is returned too, with its `error`."""
    submission = lab._submission(replace(request, shake=seed))
    lab._scheduler.perform(submission)
    if submission.run is None or isinstance(submission.error, KeyboardInterrupt):
        assert submission.error is not None
        raise submission.error
    if lab.status.state == "ready":
        # A run's end frees the arrays that nobody has a name for, and publishes the old names.
        lab._perform(RunRequest(None, trace=False, internal=True))
    return submission.run
