"""What a lab and its PEs say to each other, and where a PE's output goes.

The lab imports this file too, so it may not import what only a PE needs.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from pgaslab.c.binary import Binary
from pgaslab.engine.context import Context
from pgaslab.telemetry.tables import Variable


@dataclass(frozen=True)
class Payload:
    """A value, and the text of the notebook cells that its functions came from.

    `data` is its pickle, followed by one of the `module_globals` that it brings.
    `versions` has the notebook's fingerprint of each global, by name, and each class, by key, that
    loading the pickle would set. It is None for a value that the notebook got from the PEs.
    What is in `named` was asked for by the user, and so replaces whatever a PE has.
    """

    data: bytes
    sources: dict[str, str]
    versions: Mapping[str, bytes | None]
    named: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Cell:
    """Run this text, and answer with the value of its last expression."""

    file: str
    text: str


@dataclass(frozen=True)
class CCell:
    """Run the `main` of this compiled text with `args`, or if it has none define its functions."""

    file: str
    text: str
    binary: Binary
    args: tuple[str, ...]

    @property
    def argv(self) -> tuple[str, ...]:
        return self.file.strip("<>"), *self.args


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
class Assign:
    """Do `array[index] = value` in the shared array that is allocation number `allocation`."""

    allocation: int
    index: Any
    value: Any


@dataclass(frozen=True)
class Pull:
    """Answer with the next `nbytes` of a variable's pickle; `name` starts a new one."""

    name: str | None
    nbytes: int


@dataclass(frozen=True)
class Lookup:
    """Answer one of the questions of `lookup` about the PE's names."""

    question: Callable[..., Any]
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Debug:
    """Answer one command of a post-mortem, in the frames that the last failure left."""

    line: str


Task = Cell | CCell | Call | Transfer | Assign | Pull | Lookup | Debug | None
#: The tasks that run code. A PE keeps the frames of one that fails until the next begins.
Code = Cell | CCell | Call


@dataclass(frozen=True)
class Rerun:
    """How a check runs an answer again. Afterwards the PE's variables are put back as they were.

    `inputs` and `then` are edits to a cell, `steps` is the most that a PE may make, and the names
    in `stale` are hidden.
    """

    inputs: tuple[tuple[str, str], ...]
    then: str
    steps: int
    stale: frozenset[str]


@dataclass(frozen=True)
class Request:
    """One PE's part in a run."""

    #: On a PE, what serves the requests.
    server: ClassVar[Callable[[Request], Reply]]

    run: int
    trace: bool
    task: Task
    pushed: Payload | None
    context: Context | None
    check: bool = False
    shake: int | None = None
    watch: bool = False
    rerun: Rerun | None = None

    def __call__(self) -> Reply:
        """Serve the request. ipyparallel calls this on the PE."""
        return Request.server(self)


@dataclass(frozen=True)
class Failure:
    """An exception as text: its traceback's `frames`, and the `ending` with its message."""

    kind: str
    message: str
    frames: str
    ending: str
    missing_name: str | None
    #: What was given to `exit`, if that is how the code ended.
    status: int | None = None
    #: It only reports that a collective failed on another PE.
    is_echo: bool = False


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
