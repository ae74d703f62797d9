"""`pgaslab run notebook.ipynb`: on this machine's PEs, or as one rank of `mpiexec` or `srun`."""

from __future__ import annotations

import argparse
import os
import sys
from typing import NoReturn

from pgaslab import core
from pgaslab.cli import notebook
from pgaslab.engine.cells import ScriptCell, run_cells
from pgaslab.engine.script import Program, become_main
from pgaslab.errors import PgasError
from pgaslab.runtime import GlobalExit
from pgaslab.transport import launchers
from pgaslab.units import counted, parse_size

_USUAL_PES = 4
#: The options that need a launcher of ours to watch the PEs.
_LOCAL = ("check", "shake", "trace", "timeout", "emulate", "label", "shmem4py")


def prepare(path: str, args: argparse.Namespace) -> tuple[ScriptCell, ...]:
    """Give the cells, and fill in the options that the notebook's lab has and `args` lack.

    A rank has no PEs to start: it runs the cells itself, and exits.
    """
    if args.words[1:]:
        raise ValueError(f"a notebook takes no arguments. Put {args.words[1]} before its name")
    batch, is_rank = notebook.read(path, args), launchers.stated_size() != 1
    lab = batch.lab
    if (size := lab.pop("-n", "")) and not size.isdecimal():
        raise ValueError(f"{path!r} asks for {size!r} PEs, which is not a whole number")
    heap, network = lab.pop("--heap", None), lab.pop("--emulate", "none")
    args.heap = args.heap or heap
    if args.emulate is None and network.lower() not in ("none", "off"):
        args.emulate = network
    if is_rank:
        args.n = _join(args)
    elif args.n is None:
        args.n = int(size or _USUAL_PES)
    notes = [f"Running {counted(len(batch.cells), '%%spmd cell')} on {counted(args.n, 'PE')}"]
    if size and args.n != int(size):
        notes[0] += f", where the notebook's lab has {size}"
    if batch.left_behind:
        notes.append(f"Left out: {counted(batch.left_behind, 'other code cell')}")
    if lab:
        notes.append(f"The job places the PEs, not the lab's {', '.join(lab)}")
    if not is_rank or not core.my_pe():
        print(". ".join(notes) + ".", file=sys.stderr)
    if is_rank:
        _run_as_rank(path, batch.cells)
    return tuple(batch.cells)


def _join(args: argparse.Namespace) -> int:
    """Join the launcher's job, and give its size."""
    for name in _LOCAL:
        if (value := getattr(args, name)) is not None and value is not False:
            raise ValueError(f"--{name} is for a run on one machine, with no mpiexec or srun")
    if args.heap is not None:
        os.environ["SHMEM_SYMMETRIC_SIZE"] = str(parse_size(args.heap))
    try:
        size: int = core.n_pes()
    except PgasError as error:
        raise ValueError(str(error)) from None
    if args.n not in (None, size):
        raise ValueError(f"the launcher has started {size} PEs, so leave out -n {args.n}")
    return size


def _run_as_rank(path: str, cells: list[ScriptCell]) -> NoReturn:
    become_main(Program(path, (), "", shmem4py=False))
    try:
        run_cells(cells, os.path.dirname(path))
    except GlobalExit:
        raise
    except (Exception, SystemExit) as error:
        # The job's hook names the PE, and ends the other ranks.
        sys.excepthook(type(error), error, error.__traceback__)
    sys.exit(0)
