"""Starting and ending. The library starts itself on first use, so a program may leave these out."""

from __future__ import annotations

import os
from typing import Any, NoReturn

from pgaslab import core, runtime
from pgaslab.core import refusals
from pgaslab.shmem._constants import MAJOR_VERSION, MINOR_VERSION, THREAD, VENDOR_STRING


class _Settings:
    """shmem4py's start-up settings. They are accepted, and only `initialize` has any effect."""

    initialize = True
    threads = False
    thread_level = "multiple"
    finalize: bool | None = None

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("initialize", "threads", "thread_level", "finalize"):
            raise TypeError(f"rc has no setting {name!r}")
        super().__setattr__(name, value)

    def __call__(self, **settings: Any) -> None:
        for name, value in settings.items():
            setattr(self, name, value)

    def __repr__(self) -> str:
        return "<shmem4py.rc>"


rc = _Settings()
# Calls of `init`, less those of `finalize`.
_depth = 0


def _automatic() -> bool:
    word = os.environ.get("SHMEM4PY_RC_INITIALIZE", "").lower()
    return word in ("1", "true", "yes", "on", "y") if word else bool(rc.initialize)


def init() -> None:
    """Start the library, if it has not started. Calls may nest."""
    global _depth
    runtime.current()
    _depth = max(_depth, -_automatic()) + 1


def init_thread(requested: THREAD = THREAD.MULTIPLE) -> THREAD:
    """Do `init`, and return the level of thread support, which is always `THREAD_MULTIPLE`."""
    THREAD(requested)
    init()
    return THREAD.MULTIPLE


def finalize() -> None:
    """Undo one `init`, with a barrier. The heap stays until the process ends."""
    global _depth
    if query_initialized():
        core.runtime_quiet(every_context=True)
        core.barrier_all()
        _depth -= 1


def query_initialized() -> bool:
    """Tell whether the library has been started more often than finalised."""
    return _depth + _automatic() > 0


def query_thread() -> THREAD:
    """Return the level of thread support, which is always `THREAD_MULTIPLE`."""
    return THREAD.MULTIPLE


def global_exit(status: int = 0) -> NoReturn:
    """End the program on every PE, with this exit status."""
    raise runtime.GlobalExit(refusals.integer(status, "status", -(2**31), 2**31 - 1))


def info_get_version() -> tuple[int, int]:
    """Return the version of the OpenSHMEM standard that this library follows."""
    return MAJOR_VERSION, MINOR_VERSION


def info_get_name() -> str:
    """Return the library's name."""
    return VENDOR_STRING
