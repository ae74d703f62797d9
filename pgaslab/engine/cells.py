"""A notebook's `%%spmd` cells as one program, with the names and the barriers of a lab."""

from __future__ import annotations

import ast
import builtins
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pgaslab import core, runtime
from pgaslab.c import programs
from pgaslab.c.binary import Binary
from pgaslab.engine.edits import split
from pgaslab.records import Op
from pgaslab.shmem._teams import contexts


@dataclass(frozen=True)
class ScriptCell:
    """`text` has a blank line for the magic's. With `quiet`, its last value is not shown.

    A cell in C has a `binary`, and `args` for its `main`.
    """

    file: str
    text: str
    pushed: Mapping[str, Any]
    quiet: bool
    binary: Binary | None = None
    args: tuple[str, ...] = ()


def run_cells(cells: Sequence[ScriptCell], folder: str, observed: bool = False) -> None:
    """Run the cells among the names of `__main__`, within a run that has begun."""
    # Every script imports this file, and few need IPython and the compiler.
    from pgaslab.engine.namespace import Namespace
    from pgaslab.engine.payloads import register_source

    build: Callable[..., Any] = partial(compile, dont_inherit=True)
    if observed:
        from pgaslab.observer import compile_instrumented as build
    # Jupyter starts a kernel in its notebook's folder.
    os.chdir(folder or os.curdir)
    namespace = Namespace(core.my_pe(), core.n_pes())
    vars(builtins).setdefault("display", _display)
    for cell in cells:
        register_source(cell.file, cell.text)
    for number, cell in enumerate(cells):
        if number:
            _end(cells[number - 1], observed)
        namespace.names.update(cell.pushed)
        try:
            if cell.binary:
                run_c(cell.binary, cell.file, cell.args, namespace.names)
            else:
                _run(cell, namespace.names, build)
        except runtime.GlobalExit as leaving:
            if not leaving.code and cell is not cells[-1]:
                # A lab would go on, and a status of 0 does not tell.
                where = cell.file.strip("<>")
                print(f"global_exit in {where} ends the job: no later cell runs.", file=sys.stderr)
            raise
        namespace.end_run()


def run_c(binary: Binary, file: str, args: Sequence[str], names: dict[str, Any]) -> None:
    """Run a C cell's `main`, or if it has none add its functions to `names`."""
    if binary.has_main:
        programs.run(binary, (file.strip("<>"), *args))
    else:
        from pgaslab.c import kernels

        names.update(kernels.load(binary))


def _end(cell: ScriptCell, observed: bool) -> None:
    """Do what the end of a run does: complete all transfers, meet, and reclaim unused arrays."""
    gather = partial(core.run_group.allgather, Op.END)
    core.runtime_quiet(every_context=True)
    if observed:
        # The checker counts only the program's own calls.
        for context in filter(None, list(contexts.values())):
            context.quiet()
    # Without this, the barrier would pair up with a `barrier_all` that only some PEs call.
    gather(b"")
    # Traces and findings place a call by its frame, which is to be on the cell's last line.
    call = "\n" * cell.text.rstrip().count("\n") + "barrier_all()"
    exec(compile(call, cell.file, "exec"), {"barrier_all": core.barrier_all})
    runtime.current().heap.reclaim(gather)


def _run(cell: ScriptCell, names: dict[str, Any], build: Callable[..., Any]) -> None:
    body, last = split(ast.parse(cell.text, cell.file))
    try:
        exec(build(body, cell.file, "exec"), names)
        value = eval(build(last, cell.file, "eval"), names)
    except SystemExit as leaving:
        if leaving.code or isinstance(leaving, runtime.GlobalExit):
            raise
        # A script would have finished, but the other PEs need this one in the next cell.
        error = RuntimeError("a cell cannot end with sys.exit(). Call shmem.global_exit(0).")
        raise error.with_traceback(leaving.__traceback__) from None
    if value is not None and not cell.quiet:
        _display(value)


def _display(*values: Any, **_: Any) -> None:
    for value in values:
        # One write, which no launcher splits.
        print(f"[PE {core.my_pe()}] {value!r}\n", end="")
