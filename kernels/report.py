"""What every kernel does around its work: check its size, time itself and report."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from pgaslab import shmem
from pgaslab.kernels.spread import gather


class InputError(ValueError):
    """A kernel cannot work with this size, this file or this number of PEs."""


def check_size(size: object, what: str, least: int = 1, most: int = 2**40) -> None:
    """Refuse a `size` that is not a whole number in the range."""
    if not (isinstance(size, Integral) and least <= int(size) <= most):
        limits = f"from {least} to {most:,}"
        raise InputError(f"size is {what}: a whole number {limits}, not {size!r}")


def on_pe_0(step: Callable[..., Any], *arguments: object) -> Any:
    """Have PE 0 alone take a step and get its result. All PEs call, and all share a refusal."""
    result = refusal = None
    if shmem.my_pe() == 0:
        try:
            result = step(*arguments)
        except InputError as error:
            refusal = str(error)
    if refusal := shmem.bcast(refusal):
        raise InputError(refusal)
    return result


class Stopwatch:
    """Times a `with` block that all PEs enter. Afterwards `seconds` is the slowest PE's time."""

    seconds = 0.0

    def __enter__(self) -> Stopwatch:
        shmem.barrier_all()
        self._start = time.perf_counter()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error is None:
            self.seconds = float(gather(time.perf_counter() - self._start).max())


@dataclass(frozen=True, repr=False)
class Report:
    """How a kernel's run went. It is the same on every PE."""

    kernel: str
    size: int | str
    #: The time of the work alone, without set-up, compiling or checking.
    seconds: float
    result: Any
    verified: bool
    #: How many `unit`s of work were done in that time.
    work: float
    unit: str
    #: The optimiser's level, or None if the kernel compiles nothing.
    opt: int | None = None
    compile_seconds: float = 0.0
    #: Further figures, as rows that share their keys, under each table's title.
    tables: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    pes: int = field(default_factory=shmem.n_pes)

    @property
    def rate(self) -> float:
        """`unit`s a second."""
        return self.work / self.seconds

    def show(self) -> None:
        """Print the report on PE 0, and raise there if the answer was wrong."""
        if shmem.my_pe() == 0:
            print(self)
            if not self.verified:
                raise AssertionError(f"{self.kernel} got a wrong answer")

    def __repr__(self) -> str:
        pes = "1 PE" if self.pes == 1 else f"{self.pes} PEs"
        level = "" if self.opt is None else f", opt={self.opt}"
        verdict = "verified" if self.verified else "NOT VERIFIED"
        lines = [
            f"{self.kernel}, size {self.size}, {pes}{level}: {verdict}",
            f"  result     {self.result}",
            f"  time       {_figure(self.seconds)} s",
            f"  rate       {_figure(self.rate)} {self.unit}/s",
        ]
        if self.opt is not None:
            lines.append(f"  compiling  {_figure(self.compile_seconds)} s")
        for title, rows in self.tables.items():
            lines += ["", title, *_aligned(rows)]
        return "\n".join([*lines, *self.notes])


def _figure(value: object) -> str:
    if not isinstance(value, float):
        return "-" if value is None else str(value)
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _aligned(rows: list[dict[str, Any]]) -> list[str]:
    columns = [[key, *(_figure(row[key]) for row in rows)] for key in rows[0]]
    widths = [max(map(len, column)) for column in columns]
    return [
        "  ".join(["", name.ljust(widths[0]), *map(str.rjust, figures, widths[1:])])
        for name, *figures in zip(*columns, strict=True)
    ]
