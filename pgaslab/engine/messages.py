"""What a lab and its PEs say to each other, and where a PE's output goes.

The lab imports this file and `payloads`, so neither may import what only a PE needs.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from pgaslab.telemetry.tables import Variable

#: How many signatures each end remembers, to refuse a replayed message. The encryption refuses
#: those too, and the default of 65,536 would look like a leak for thousands of cells.
DIGESTS = 512


@dataclass(frozen=True)
class Payload:
    """A pickle, and the text of the notebook cells that its functions came from."""

    data: bytes
    sources: dict[str, str]


@dataclass(frozen=True)
class Cell:
    """Run this text, and answer with the value of its last expression."""

    file: str
    text: str


@dataclass(frozen=True)
class Call:
    """Call the function in this payload with the arguments that are packed beside it."""

    payload: Payload


@dataclass(frozen=True)
class Transfer:
    """Issue `shmem.<routine>(variable[index], *values, pe)`."""

    routine: str
    variable: Variable
    index: tuple[Any, ...]
    values: tuple[Any, ...]
    pe: int


@dataclass(frozen=True)
class Pull:
    """Answer with the next `nbytes` of a variable's pickle; `name` starts a new one."""

    name: str | None
    nbytes: int


Task = Cell | Call | Transfer | Pull | None


@dataclass(frozen=True)
class Request:
    """One PE's part in a run. `directory` and `path` are the notebook's, for imports."""

    run: int
    trace: bool
    task: Task
    pushed: Payload | None
    directory: str | None
    path: tuple[str, ...]
    check: bool = False
    shake: int | None = None

    def __call__(self) -> Any:
        """Serve the request. ipyparallel calls this on the PE."""
        return import_module("pgaslab.engine.service").serve(self)


@dataclass(frozen=True)
class Failure:
    """An exception as text: `way` leads to it, and `ending` is its own last lines."""

    kind: str
    message: str
    way: str
    ending: str
    missing_name: str | None


@dataclass(frozen=True)
class Reply:
    """How a PE's part ended. `description` stands in for a value that cannot travel."""

    value: bytes | None = None
    description: str | None = None
    failure: Failure | None = None
    cancelled: bool = False


@dataclass(frozen=True)
class Spool:
    """The files that a PE appends its output to.

    Unlike a message, a file keeps what was printed just before a crash, fills while foreign code
    holds the GIL, and takes what C libraries and child processes write.
    """

    stdout: str
    stderr: str
    displays: str
    crash: str

    @classmethod
    def of(cls, directory: str, pe: int) -> Spool:
        kinds = ("stdout", "stderr", "displays", "crash")
        return cls(*(os.path.join(directory, f"pe-{pe}.{kind}") for kind in kinds))
