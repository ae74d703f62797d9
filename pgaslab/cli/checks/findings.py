"""One line of the doctor's report."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum

REINSTALL = "Install pgaslab again; from a checkout, run `make build`."


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    FAIL = "FAIL"


@dataclass(frozen=True)
class Finding:
    level: Level
    subject: str
    text: str
    cure: str = ""


def guarded(subject: str, check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    """Run a check. If it raises, that is its finding, and the other checks still run."""
    try:
        yield from check()
    except Exception as error:
        cure = REINSTALL if isinstance(error, ImportError) else ""
        yield Finding(Level.FAIL, subject, f"{type(error).__name__}: {error}", cure)
