"""Tracebacks that show the user's frames and none of the machinery's."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from operator import attrgetter
from traceback import StackSummary, TracebackException
from typing import TypeVar

from pgaslab.core.frames import is_library, is_ours

_Frame = TypeVar("_Frame")
_MACHINERY = (
    *(f"{os.sep}{name}{os.sep}" for name in ("ipyparallel", "ipykernel", "IPython", "cloudpickle")),
    f"{os.sep}runpy.py",
    f"{os.sep}contextlib.py",
    "<frozen runpy>",
    "<frozen importlib",
)


def format_user_traceback(exc: BaseException) -> str:
    """Format `exc` and its causes as Python would, with only the user's frames."""
    return "".join(split_user_traceback(exc))


def split_user_traceback(exc: BaseException) -> tuple[str, str]:
    """Split that text in two: the frames, and the last lines, which have the error's message."""
    summary = TracebackException.from_exception(exc)
    _prune(summary)
    whole = "".join(summary.format())
    last = list(summary.format_exception_only())
    ending = "".join(last[-1:] if isinstance(exc, SyntaxError) else last)
    return (whole.removesuffix(ending), ending) if whole.endswith(ending) else ("", whole)


def exit_in_words(leaving: SystemExit) -> str:
    """Say which call ended the code, as in "sys.exit(3)"."""
    routine = getattr(leaving, "routine", "sys.exit")
    if routine == "main":
        return f"main returned {leaving.code}"
    return f"{routine}({'' if leaving.code is None else repr(leaving.code)})"


def _prune(summary: TracebackException) -> None:
    summary.stack = StackSummary.from_list(list(user_frames(summary.stack, attrgetter("filename"))))
    for link in ("__cause__", "__context__"):
        earlier = getattr(summary, link)
        if earlier is not None:
            _prune(earlier)
            # An error that never passed through the user's code is a detail of ours.
            if not earlier.stack:
                setattr(summary, link, None)
    for member in summary.exceptions or ():
        _prune(member)


def user_frames(frames: Iterable[_Frame], file_of: Callable[[_Frame], str]) -> Iterable[_Frame]:
    """Keep the user's frames, and those of libraries that the user called rather than we."""
    called_by_user = False
    for frame in frames:
        name = file_of(frame)
        if is_ours(name) or any(part in name for part in _MACHINERY):
            called_by_user = False
        elif called_by_user or not is_library(name):
            called_by_user = True
            yield frame
