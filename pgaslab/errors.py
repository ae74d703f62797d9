"""The exceptions that a failed run raises."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


def lines(*parts: str) -> str:
    """Join those parts of a message that have text."""
    return "\n".join(part.rstrip("\n") for part in parts if part)


def headline(error: str) -> str:
    """Say a run's error in one line: its first, and what the first traceback in it ends with."""
    first, *rest = error.splitlines()
    if any(line.startswith("Traceback") for line in rest):
        others = ("Traceback", "On PE", " ")
        first += " " + next((line for line in rest if line and not line.startswith(others)), "")
    return first if len(first) <= 200 else first[:197] + "..."


def did_you_mean(name: str, names: Iterable[str]) -> str:
    """Give " Did you mean 'x'?" if one of `names` is close to `name`."""
    # Every PE imports this file, and few need this.
    from difflib import get_close_matches

    close = get_close_matches(name, list(names), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


class PgasError(Exception):
    """A run failed. `pes` are the PEs at fault; `run` is what was recorded until then."""

    def __init__(self, message: str, pes: Iterable[int] = (), run: Any = None) -> None:
        super().__init__(message)
        self.pes: list[int] = sorted(pes)
        self.run = run


class PEError(PgasError):
    """Code on a PE raised. The message has each different traceback once, and `pes` raised.

    The other PEs were stopped. The variables and the heap stay, so the next run can use them.
    """


class CompileError(PEError):
    """A C program could not be built, so no PE ran it. The message has the compiler's own."""


class DeadlockError(PgasError):
    """No PE can go on: each waits for something that only another waiting or finished PE could do.

    The message gives each PE's call and line. The variables and the heap stay.
    """


class MismatchError(PgasError):
    """PEs disagree on a collective, a barrier's value or a symmetric allocation.

    The message gives each PE's call and line. The variables and the heap stay.
    """


class PECrashError(PgasError):
    """A PE's process died. `%shmem_get` still reads the heaps; `%pgas restart` gives fresh PEs."""


class RunTimeoutError(PgasError):
    """The run's `timeout` passed. The message says where each PE was. The variables stay."""


class StarvedError(RunTimeoutError):
    """A run in a check has lasted very long without using its own time, as on a busy machine."""


class Cancelled(BaseException):
    """Raised on a PE to end its part in a run. `except Exception` does not catch it."""
