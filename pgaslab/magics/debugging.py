"""`%debug` and `%pdb` after a failure on the PEs, which open the PEs' frames instead of ours."""

from __future__ import annotations

import sys
import traceback
from typing import Any

from pgaslab.core.frames import is_ours
from pgaslab.errors import CompileError, PgasError
from pgaslab.lab import Lab, current


def debug(lab: Lab | None, pe: int | None = None, **options: Any) -> None:
    if lab is None:
        print("No lab is running, so there are no frames to look at.")
    else:
        lab.debug(pe, **options)


def extend_debugger(shell: Any) -> None:
    """Both magics call the shell's `debugger`, and IPython has no hook before that."""

    def debugger(force: bool = False) -> None:
        error = getattr(sys, "last_value", None)
        frames = [frame for frame, _ in traceback.walk_tb(getattr(error, "__traceback__", None))]
        in_magic = any(f.f_globals.get("__package__") == __package__ for f in frames)
        from_run = isinstance(error, PgasError) or hasattr(error, "run")
        if not (from_run or (in_magic and is_ours(frames[-1].f_code.co_filename))):
            type(shell).debugger(shell, force)
        elif not from_run or isinstance(error, CompileError):
            print("That error came before anything ran on the PEs, so it has no frames of yours.")
        else:
            owners = (frame.f_locals.get("self") for frame in frames)
            lab = next((each for each in owners if isinstance(each, Lab)), current())
            debug(lab)

    shell.debugger = debugger
