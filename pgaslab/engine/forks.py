"""A child that the user's code forks is no PE: it ends where that code ends."""

from __future__ import annotations

import faulthandler
import functools
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from pgaslab.engine.tracebacks import format_user_traceback


def _exit_without_handlers(status: int) -> NoReturn:
    """Exit as Python does, but for an engine's exit handlers, which would wait for its threads."""
    try:
        threading._shutdown()  # type: ignore[attr-defined]
        for each in gc.get_objects():
            if issubclass(type(each), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
                with suppress(OSError, ValueError):
                    each.flush()
    finally:
        os._exit(status)


@contextmanager
def exit_if_forked(leave: Callable[[int], object] = _exit_without_handlers) -> Iterator[None]:
    """Have a child that is forked in the block call `leave(status)` at the block's end.

    It would otherwise join the run's last barrier, and answer in the PE's name.
    """
    _register_fork_handler()
    pe, status = os.getpid(), 1
    try:
        yield
        status = 0
    except BaseException as error:
        if os.getpid() != pe:
            status = _report(error)
        raise
    finally:
        if os.getpid() != pe:
            leave(status)


def _report(error: BaseException) -> int:
    """Print what Python prints of the exception that ends a program, and give the exit status."""
    if not isinstance(error, SystemExit):
        sys.stderr.write(format_user_traceback(error))
    elif isinstance(error.code, int | None):
        return (error.code or 0) % 256
    else:
        print(error.code, file=sys.stderr)
    return 1


@functools.cache
def _register_fork_handler() -> None:
    os.register_at_fork(after_in_child=_restore_signals)


def _restore_signals() -> None:
    """Let SIGINT interrupt the child, and keep its death out of the PE's crash log."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    faulthandler.unregister(signal.SIGTERM)
    faulthandler.disable()
