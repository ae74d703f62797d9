"""The exceptions that a failed run raises."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


class PgasError(Exception):
    """A run failed. `pes` are the PEs at fault; `run` is what was recorded until then."""

    def __init__(self, message: str, pes: Iterable[int] = (), run: Any = None) -> None:
        super().__init__(message)
        self.pes: list[int] = sorted(pes)
        self.run = run


class PEError(PgasError):
    """Code on a PE raised."""


class DeadlockError(PgasError):
    """No PE can go on."""


class MismatchError(PgasError):
    """PEs disagree on a collective or a symmetric allocation."""


class PECrashError(PgasError):
    """A PE's process died."""


class RunTimeoutError(PgasError):
    """The run's time limit passed."""


class Cancelled(BaseException):
    """Raised on a PE to end its part in a run. `except Exception` does not catch it."""
